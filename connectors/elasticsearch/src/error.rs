//! What can go wrong in a call, and who is to blame for it.

use std::fmt;

use ml_pulsar_sdk::http::HttpError;
use ml_pulsar_sdk::{Fault, describe, shorten};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the request to {node} failed: {cause}")]
    Transport { node: String, cause: String },
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("the reply is not one of Elasticsearch or OpenSearch: {0}")]
    Unexpected(String),
    #[error("cannot compress the request: {0}")]
    Compression(#[from] std::io::Error),
}

impl Error {
    pub fn transport(node: &url::Url, error: &HttpError) -> Self {
        let cause = describe(error);
        let advice = [
            (
                "UnknownIssuer",
                " (name its authority in ssl.truststorePath)",
            ),
            ("CertificateRequired", " (set ssl.keystorePath)"),
            ("InvalidContentType", " (the port does not speak TLS)"),
        ];
        let advice = advice.iter().find(|(symptom, _)| cause.contains(symptom));
        Self::Transport {
            node: node.origin().ascii_serialization(),
            cause: cause + advice.map_or("", |(_, advice)| advice),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

/// The failure of a request, or of one item in it.
#[derive(Debug, thiserror::Error)]
pub struct Refusal {
    pub status: u16,
    /// Such as `mapper_parsing_exception`. Empty when a proxy answered.
    pub kind: String,
    /// With its causes.
    pub reason: String,
}

/// Who must change for a refused item to be written.
#[derive(Debug, PartialEq, Eq)]
pub enum Blame {
    Document,
    Server,
    Unknown,
}

impl Refusal {
    pub fn of_request(status: u16, body: &[u8]) -> Self {
        #[derive(Default, Deserialize)]
        struct Body {
            error: Value,
        }
        let body: Body = serde_json::from_slice(body).unwrap_or_default();
        Self::new(status, &body.error)
    }

    pub fn new(status: u16, error: &Value) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.get("caused_by"));
        let reasons = causes.filter_map(|cause| cause.as_str().or(cause["reason"].as_str()));
        Self {
            status,
            kind: shorten(error["type"].as_str().unwrap_or_default()),
            reason: shorten(&reasons.collect::<Vec<_>>().join(": ")),
        }
    }

    /// The status alone does not tell: a closed index and a wrong field are both 400.
    pub fn blame(&self) -> Blame {
        // A reason can quote the document, so only its opening words count.
        const OF_THE_SERVER: [&str; 5] = [
            "pipeline with id [",
            "no write index is defined",
            "Validation Failed: 1: this action would add",
            "index_template [",
            "unknown setting [",
        ];
        match (self.status, self.kind.as_str()) {
            (_, "fail_processor_exception") => Blame::Document,
            (
                _,
                "index_closed_exception"
                | "invalid_index_name_exception"
                | "invalid_alias_name_exception"
                | "validation_exception",
            ) => Blame::Server,
            (400, _) if OF_THE_SERVER.iter().any(|it| self.reason.starts_with(it)) => Blame::Server,
            (400 | 409 | 413, _) => Blame::Document,
            (401..=429 | 502..=504, _) => Blame::Server,
            _ => Blame::Unknown,
        }
    }

    /// Whether the name that was taken for an index is that of a data stream.
    pub fn names_a_data_stream(&self) -> bool {
        let reason = &self.reason;
        self.kind == "illegal_argument_exception"
            && (reason.starts_with("only write ops with an op_type of create")
                || reason.starts_with("cannot create index") && reason.contains("data streams"))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the server answered {}", self.status)?;
        if !self.kind.is_empty() {
            write!(formatter, " {}", self.kind)?;
        }
        match (self.reason.as_str(), self.status) {
            ("", 413) => write!(formatter, ": the request is larger than it allows"),
            ("", _) => Ok(()),
            (reason, _) => write!(formatter, ": {reason}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_fault_of_the_document_is_blamed_on_it() {
        for (status, kind, reason, blame) in [
            (400, "mapper_parsing_exception", "", Blame::Document),
            (
                400,
                "illegal_argument_exception",
                "Limit of total fields",
                Blame::Document,
            ),
            (
                400,
                "document_parsing_exception",
                "in 'pipeline with id ['",
                Blame::Document,
            ),
            (
                400,
                "illegal_argument_exception",
                "pipeline with id [a]",
                Blame::Server,
            ),
            (400, "index_closed_exception", "", Blame::Server),
            (403, "security_exception", "", Blame::Server),
            (404, "index_not_found_exception", "", Blame::Server),
            (429, "es_rejected_execution_exception", "", Blame::Server),
            (503, "unavailable_shards_exception", "", Blame::Server),
            (500, "null_pointer_exception", "", Blame::Unknown),
        ] {
            let refusal = Refusal::new(status, &json!({"type": kind, "reason": reason}));
            assert_eq!(refusal.blame(), blame, "{refusal}");
        }
    }
}
