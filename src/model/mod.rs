//! Readings and the snapshot, for any system. Plain data, with unknown as `None`.

/// Defines a closed set of label values: an enum with `ALL` and `as_str`.
macro_rules! label_values {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

mod error;
mod inspection;
mod queue;
mod reading;
mod snapshot;

pub use error::*;
pub use inspection::*;
pub use queue::*;
pub use reading::*;
pub use snapshot::*;

/// A queue, owner or reason. Shared, because every snapshot repeats it.
pub type Name = std::sync::Arc<str>;

/// One moment on two clocks. Intervals use `uptime`, so that a jump of the wall clock moves none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Now {
    pub uptime: std::time::Duration,
    /// Seconds since the Unix epoch.
    pub unix: f64,
}
