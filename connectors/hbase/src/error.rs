//! Why a call did not succeed, and whose fault that is.

use ml_pulsar_sdk::http::HttpError;
use ml_pulsar_sdk::{Fault, describe, shorten};
use ml_pulsar_zookeeper::{CallError, SessionError};
use reqwest::StatusCode;

use crate::settings::Target;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    ZooKeeper(#[from] SessionError),
    #[error("ZooKeeper has no {0}: HBase is not up, or zookeeperZnodeParent is not its znode")]
    NoZnode(String),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error("the table {0} does not exist")]
    NoTable(String),
    #[error("the table {table} has no column family {family}")]
    NoFamily { table: String, family: String },
    #[error("a region of the table {0} is on no server")]
    Unassigned(String),
    #[error("HBase answered {class}: {message}{}", advice(class))]
    Exception { class: String, message: String },
    #[error("HBase's reply cannot be read: {0}")]
    Garbled(String),
    #[error("no answer from the REST gateway: {0}")]
    Http(String),
    #[error("the REST gateway answered {status}{detail}")]
    Status { status: StatusCode, detail: String },
    #[error("the REST gateway is too old to take keys in base64, which clearing a column needs")]
    OldGateway,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// Some row of the call, and HBase does not say which.
    Row,
    /// Something before the gateway finds the request too large.
    Size,
    /// The region is no longer where it was.
    Location,
    Target,
}

impl Error {
    /// From a Java class's name and a stack trace.
    pub fn exception(class: &str, trace: &str) -> Self {
        let line = trace.lines().next().unwrap_or_default();
        let message = line.strip_prefix(class).unwrap_or(line);
        Self::Exception {
            class: class.rsplit('.').next().unwrap_or(class).to_owned(),
            message: shorten(message.trim_start_matches([':', ' '])),
        }
    }

    /// Only a Java exception is quoted, since a proxy's page may echo the request's headers.
    pub fn status(status: StatusCode, body: &[u8]) -> Self {
        let body = String::from_utf8_lossy(body);
        let is_exception = |line: &&str| line.starts_with("org.") || line.starts_with("java.");
        let detail = match (body.lines().find(is_exception), status.as_u16()) {
            (Some(line), _) => format!(": {}", shorten(line)),
            (None, 401) => ": check restUser and restPassword".into(),
            (None, _) => String::new(),
        };
        Self::Status { status, detail }
    }

    pub fn no_family(target: &Target) -> Self {
        Self::NoFamily {
            table: target.table.to_string(),
            family: target.family.0.clone(),
        }
    }

    pub fn is(&self, exception: &str) -> bool {
        match self {
            Self::Exception { class, .. } => class == exception,
            Self::Status { detail, .. } => detail.contains(exception),
            _ => false,
        }
    }

    pub fn blame(&self) -> Blame {
        let is_oversize = |text: &str| {
            text.contains("KeyValue size too large")
                || (text.contains("Cell") && text.contains("exceeds limit of"))
        };
        let has_moved = [
            "NotServingRegionException",
            "RegionMovedException",
            "WrongRegionException",
        ];
        match self {
            _ if self.is("ConstraintException") => Blame::Row,
            Self::Exception { message: text, .. } | Self::Status { detail: text, .. }
                if is_oversize(text) =>
            {
                Blame::Row
            }
            Self::Status { status, .. } if matches!(status.as_u16(), 413 | 414) => Blame::Size,
            Self::Exception { class, .. } if has_moved.contains(&&**class) => Blame::Location,
            _ => Blame::Target,
        }
    }
}

fn advice(class: &str) -> &'static str {
    match class {
        "NotServingRegionException" => " (the region is moving, or its table is disabled)",
        "AccessDeniedException" => " (check hbaseUser; a cluster with Kerberos needs restUrl)",
        _ => "",
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::Garbled(error.to_string())
    }
}

impl From<HttpError> for Error {
    fn from(error: HttpError) -> Self {
        Self::Http(describe(&error))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::from_error(&error)
    }
}
