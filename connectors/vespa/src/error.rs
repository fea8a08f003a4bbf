//! Why a request did not succeed, and whose fault that is.

use http::StatusCode;
use ml_pulsar_sdk::shorten;
use serde_json::Value;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The request never left, so another endpoint may take it.
    #[error("cannot reach {0}")]
    Unreachable(String),
    #[error("no answer from {0}")]
    Unanswered(String),
    #[error("Vespa answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
    /// Its body is not quoted, since a proxy may echo the request's headers.
    #[error("{endpoint} answered {status}{}", advice(*status))]
    Foreign {
        endpoint: String,
        status: StatusCode,
    },
    #[error("Vespa stored nothing, since no content cluster's selection accepts the document")]
    Unselected,
    #[error("the id or the condition is too long for a request")]
    TooLong,
    #[error("a stored position is no number: vespa.position.field must be a map<string, long>")]
    Incomparable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    Record,
    /// Something before Vespa's document API finds the request too large.
    Size,
    /// The server failed on this operation, and may or may not on others.
    Either,
    Overload,
    Target,
}

impl Error {
    /// From the body of a reply by Vespa's document API, which may be cut short.
    pub fn refused(status: StatusCode, body: &[u8]) -> Self {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = match reply["message"].as_str() {
            Some(message) => shorten(message),
            None => shorten(&String::from_utf8_lossy(body)),
        };
        Self::Refused { status, message }
    }

    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } | Self::Foreign { status, .. } => Some(status.as_u16()),
            _ => None,
        }
    }

    pub fn blame(&self) -> Blame {
        match (self, self.status()) {
            (Self::Unselected | Self::TooLong, _) => Blame::Record,
            (Self::Refused { .. }, Some(400 | 412 | 413)) => Blame::Record,
            (Self::Refused { .. }, Some(500)) => Blame::Either,
            (_, Some(413 | 414 | 431)) => Blame::Size,
            (_, Some(429)) => Blame::Overload,
            _ => Blame::Target,
        }
    }

    pub fn is_false_condition(&self) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == StatusCode::PRECONDITION_FAILED)
    }

    /// Vespa's reason for finding the request malformed.
    pub fn complaint(&self) -> Option<&str> {
        match self {
            Self::Refused { status, message } if *status == StatusCode::BAD_REQUEST => {
                Some(message)
            }
            _ => None,
        }
    }

    pub fn may_be_applied(&self) -> bool {
        matches!(self, Self::Unanswered(_)) || matches!(self.status(), Some(500 | 502 | 504))
    }
}

fn advice(status: StatusCode) -> &'static str {
    match status.as_u16() {
        401 | 403 => ": check vespa.cloud.token or vespa.tls.certificate",
        404 | 405 => ": check vespa.endpoint, and that the container has <document-api/>",
        _ => ", and not as Vespa's document API does",
    }
}
