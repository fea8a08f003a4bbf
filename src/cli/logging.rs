//! The log of `serve` and `localrun`, on stderr.

use std::io::{self, IsTerminal};

use ml_pulsar_sdk::settings::Setting;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::error::Error;

const VARIABLE: &str = "ML_PULSAR_LOG_LEVEL";

ml_pulsar_sdk::choice! {
    pub enum LogLevel {
        Error = "error",
        Warn = "warn",
        Info = "info",
        Debug = "debug",
        Trace = "trace",
    }
}

impl LogLevel {
    /// For `localrun`, whose `--log-level` is a field of the sink's config.
    pub fn from_environment() -> Result<Self, Error> {
        let level = std::env::var(VARIABLE)
            .ok()
            .filter(|level| !level.is_empty());
        let level = level.map_or(Ok(Self::Info), |level| Self::parse(&level.into()));
        level.map_err(|complaint| Error::usage(format!("{VARIABLE} {complaint}")))
    }
}

pub fn start(level: LogLevel) {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
        LogLevel::Trace => Level::TRACE,
    };
    // Below warnings, libraries print whole requests, credentials included. The prefix covers
    // the connector crates too.
    let filter = Targets::new()
        .with_default(level.min(Level::WARN))
        .with_target("ml_pulsar", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(io::stderr().is_terminal())
        .with_target(false)
        .log_internal_errors(false);
    // A custom binary may have installed a subscriber of its own, which then stays.
    let _ = tracing_subscriber::registry()
        .with(filter)
        .with(lines)
        .try_init();
}
