//! Waiting for a condition.

use std::time::{Duration, Instant};

/// Generous, because tests share a small machine.
pub const PATIENCE: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);

/// Asks until `probe` gives a value. Its last error explains a failure.
pub async fn until<T>(what: &str, probe: impl AsyncFnMut() -> Result<T, String>) -> T {
    within(PATIENCE, what, probe).await
}

pub async fn within<T>(
    patience: Duration,
    what: &str,
    mut probe: impl AsyncFnMut() -> Result<T, String>,
) -> T {
    let start = Instant::now();
    loop {
        match probe().await {
            Ok(value) => return value,
            Err(state) => {
                assert!(start.elapsed() < patience, "gave up waiting for {what}:\n{state}")
            }
        }
        tokio::time::sleep(POLL).await;
    }
}
