use std::sync::Arc;

label_values! {
    /// Why a read failed: the `error` label.
    ErrorKind {
        Timeout = "timeout",
        /// Name resolution, TCP or TLS.
        Connection = "connection",
        /// No credential, or one that was refused.
        Unauthenticated = "unauthenticated",
        /// A good credential without the needed right.
        Denied = "denied",
        Throttled = "throttled",
        NotFound = "not_found",
        InvalidReply = "invalid_reply",
        Server = "server",
        /// The database refused or cancelled a statement.
        Query = "query",
        /// A stated limit or a budget was passed.
        Limit = "limit",
        /// The value cannot be read, or not safely, from this kind of queue.
        Unsupported = "unsupported",
        Internal = "internal",
    }
}

/// A failed read. Its text reaches logs and the status page, so it must hold no secret, payload,
/// message id or reply body.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[error("{message}")]
pub struct SourceError {
    pub kind: ErrorKind,
    pub message: Arc<str>,
    /// What the user can do about it.
    pub fix: Option<Arc<str>>,
}

impl SourceError {
    pub fn new(kind: ErrorKind, message: impl Into<Arc<str>>) -> Self {
        Self { kind, message: message.into(), fix: None }
    }

    #[must_use]
    pub fn with_fix(mut self, fix: impl Into<Arc<str>>) -> Self {
        self.fix = Some(fix.into());
        self
    }
}
