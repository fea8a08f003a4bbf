//! What a database's error says, and whose fault it is.

use std::fmt::Display;

use ml_pulsar_sdk::{Fault, describe, shorten};
use rusqlite::ErrorCode;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub blame: Blame,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// A value or a constraint. The same row would fail again.
    Row,
    /// A deadlock or a lock held by another. The transaction may succeed if it is run again.
    Contention,
    /// All else: an outage, a refused login, a missing table, a full disk.
    Target,
}

impl Error {
    pub fn new(blame: Blame, message: impl Display) -> Self {
        Self {
            blame,
            message: shorten(&message.to_string()),
        }
    }

    pub fn target(message: impl Display) -> Self {
        Self::new(Blame::Target, message)
    }

    /// Says what was being done, such as "boundingQuery failed".
    #[must_use]
    pub fn during(mut self, step: impl Display) -> Self {
        self.message = format!("{step}: {}", self.message);
        self
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.message)
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(reply) = error.as_db_error() else {
            return Self::target(describe(&error));
        };
        let state = reply.code().code();
        let blame = match state {
            "40001" | "40P01" | "55P03" => Blame::Contention,
            // A trigger's `RAISE`, a view's check option, and a row too large for its index.
            "P0001" | "44000" | "54000" => Blame::Row,
            _ => blame_by_class(state),
        };
        let detail = reply.detail().map(|detail| format!(". {detail}"));
        let (message, detail) = (reply.message(), detail.unwrap_or_default());
        Self::new(blame, format!("{message} (SQLSTATE {state}){detail}"))
    }
}

impl From<mysql_async::Error> for Error {
    fn from(error: mysql_async::Error) -> Self {
        let reply = match error {
            mysql_async::Error::Server(reply) => reply,
            mysql_async::Error::Io(mysql_async::IoError::Io(cause)) => return Self::target(cause),
            mysql_async::Error::Driver(cause) => return Self::target(cause),
            other => return Self::target(other),
        };
        let blame = match reply.code {
            // A lock wait timed out, a deadlock, and a row changed since the snapshot.
            1205 | 1213 | 1020 => Blame::Contention,
            // These have a general SQLSTATE: a truncated value, no value for a column without a
            // default, a value of the wrong kind, no partition for a value, a trigger's `SIGNAL`,
            // and a failed `CHECK`.
            1265 | 1364 | 1366 | 1526 | 1644 | 3819 => Blame::Row,
            // An ambiguous column name, which has the SQLSTATE of a broken constraint.
            1052 => Blame::Target,
            _ => blame_by_class(&reply.state),
        };
        Self::new(blame, format!("{} (error {})", reply.message, reply.code))
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        let blame = match error.sqlite_error_code() {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch | ErrorCode::TooBig) => {
                Blame::Row
            }
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Blame::Contention,
            _ => Blame::Target,
        };
        match error {
            // Its own text repeats the whole statement.
            rusqlite::Error::SqlInputError { msg, .. } => Self::new(blame, msg),
            other => Self::new(blame, other),
        }
    }
}

/// The standard's classes: 22 is a data exception, and 23 a broken constraint.
fn blame_by_class(state: &str) -> Blame {
    match state.get(..2) {
        Some("22" | "23") => Blame::Row,
        _ => Blame::Target,
    }
}
