//! The life of a command that runs until it is told to stop.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::error::Error;

/// Runs `work`, whose token the first SIGTERM or SIGINT cancels. A second one abandons it.
pub fn run_until_stopped(
    work: impl AsyncFnOnce(CancellationToken) -> Result<(), Error>,
) -> Result<(), Error> {
    let runtime = tokio::runtime::Runtime::new().map_err(Error::System)?;
    let stop = CancellationToken::new();
    let result = runtime.block_on(async {
        tokio::select! {
            // The handlers must be in place before the work begins.
            biased;
            result = watch(&stop) => result,
            result = work(stop.clone()) => result,
        }
    });
    // A name lookup that hangs must not hold the exit up.
    runtime.shutdown_background();
    result
}

async fn watch(stop: &CancellationToken) -> Result<(), Error> {
    let mut terminate = signal(SignalKind::terminate()).map_err(Error::System)?;
    let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::System)?;
    loop {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        if stop.is_cancelled() {
            return Err(Error::Interrupted);
        }
        tracing::info!("draining; a second signal stops at once");
        stop.cancel();
    }
}
