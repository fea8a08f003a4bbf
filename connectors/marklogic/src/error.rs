//! What can go wrong in a call, and who is to blame for it.

use std::fmt;

use ml_pulsar_sdk::http::HttpError;
use ml_pulsar_sdk::sink::Verdict;
use ml_pulsar_sdk::{Fault, describe, shorten};
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The request never left, so another host may take it.
    #[error("cannot reach MarkLogic at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// The request may have been carried out.
    #[error("the connection to MarkLogic failed: {0}")]
    Interrupted(String),
    #[error("cannot log in to MarkLogic: {0}")]
    Login(String),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("MarkLogic's reply was cut short")]
    Cut,
    #[error("MarkLogic's reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("MarkLogic's reply cannot be used: {0}")]
    Unexpected(String),
}

impl Error {
    /// Whether the host is to blame, so that another might do better.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::Interrupted(_) => true,
            Self::Refused(refusal) => refusal.is_outage(),
            _ => false,
        }
    }

    /// Whether the server, or a proxy before it, does not offer this call to this user.
    pub fn is_withheld(&self) -> bool {
        matches!(self, Self::Refused(refusal)
            if matches!(refusal.status, 403..=406 | 501) || refusal.code.starts_with("REST-"))
    }

    pub fn is_expired_snapshot(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.code == "XDMP-OLDSTAMP")
    }
}

impl From<HttpError> for Error {
    fn from(error: HttpError) -> Self {
        match error {
            HttpError::TooLarge(limit) => Self::TooLarge(limit),
            error => Self::Interrupted(describe(&error)),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        if error.is_eof() {
            return Self::Cut;
        }
        Self::Unexpected(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}

/// An error reply.
#[derive(Debug, thiserror::Error)]
pub struct Refusal {
    pub status: u16,
    /// Such as `XDMP-JSONDOC`. Empty when a proxy answered.
    code: String,
    message: String,
    /// The snapshot at which the request was answered.
    pub timestamp: Option<String>,
}

impl Refusal {
    pub fn new(status: u16, body: &[u8], timestamp: Option<String>) -> Self {
        let text = String::from_utf8_lossy(body);
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let field = |json_name: &str, xml_name: &str| {
            let in_xml = || {
                Some(
                    text.split_once(&format!("<{xml_name}>"))?
                        .1
                        .split_once('<')?
                        .0,
                )
            };
            let in_json = json["errorResponse"][json_name].as_str();
            in_json.or_else(in_xml).unwrap_or_default().trim()
        };
        let mut message = field("message", "message");
        // Under "INTERNAL ERROR", the real code opens the message.
        let opening = message.split([':', ' ']).next().unwrap_or_default();
        let code = [field("messageCode", "message-code"), opening]
            .into_iter()
            .find(|code| is_code(code))
            .unwrap_or_default();
        if message.is_empty() && matches!(status, 400 | 403) && text.contains("HTTPS") {
            message = "the port expects TLS; set mlSSL";
        }
        Self {
            status,
            code: code.to_owned(),
            message: shorten(message),
            timestamp,
        }
    }

    /// The verdict on a record whose write, alone, gets this reply. `None` blames the target.
    ///
    /// The code decides, since a misspelt role and a malformed document have the same status.
    pub fn verdict(&self) -> Option<Verdict> {
        let verdict = match self.code.as_str() {
            "XDMP-DOCNOTFOUND" => Verdict::Suspect,
            code if code.starts_with("XDMP-JSON") || code.starts_with("XDMP-DOC") => {
                Verdict::Rejected
            }
            "XDMP-DUPATTR" | "XDMP-MULTIROOT" | "XDMP-URI" | "XDMP-DIRURI" | "XDMP-RANGEINDEX"
            | "XDMP-LEXVAL" | "XDMP-FRAGTOOLARGE" | "TEMPORAL-NOVALID" | "TEMPORAL-PROTECTED" => {
                Verdict::Rejected
            }
            "RESTAPI-SRVEXERR" if self.is_outage() => return None,
            "JS-JAVASCRIPT"
            | "SEC-PERMDENIED"
            | "SEC-URIPRIV"
            | "REST-INVALIDPARAM"
            | "RESTAPI-INVALIDCONTENT"
            | "RESTAPI-CONTENTWRONGVERSION"
            | "RESTAPI-SRVEXERR" => Verdict::Suspect,
            // A transform can give two documents one URI. Apart, both are written.
            "XDMP-CONFLICTINGUPDATES" => Verdict::Suspect,
            "XDMP-EXTIME" | "SVC-EXTIME" | "XDMP-EXPNTREECACHEFULL" => Verdict::Retry,
            code if code.starts_with("XDMP-INMM") && code.ends_with("FULL") => Verdict::Retry,
            _ if matches!(self.status, 413 | 414) => Verdict::Suspect,
            _ => return None,
        };
        Some(verdict(self.to_string()))
    }

    fn is_outage(&self) -> bool {
        matches!(self.status, 502..=504)
    }

    fn advice(&self) -> Option<&'static str> {
        Some(match (self.code.as_str(), self.status) {
            ("SEC-ROLEDNE", _) => "check the roles in mlDocumentPermissions",
            ("XDMP-MUSTHAVEUPDATE", _) => "add an update permission to mlDocumentPermissions",
            ("XDMP-NOSUCHDB", _) => "check mlDatabase",
            ("XDMP-NOSUCHFOREST", _) => "if the forest is gone, reset the source's offsets",
            ("RESTAPI-INVALIDREQ" | "XDMP-MODNOTFOUND", _) => {
                "check that the transform or Data Hub is installed on this port"
            }
            ("TEMPORAL-COLLECTIONNOTFOUND", _) => "check mlTemporalCollection",
            ("XDMP-URILXCNNOTFOUND", _) => "turn on the database's URI lexicon",
            ("SEC-PRIV", _) => "grant the user this privilege",
            ("", 404) => "check that mlConnectionPort and mlBasePath lead to a REST app server",
            _ => return None,
        })
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "MarkLogic answered {}", self.status)?;
        if !self.message.starts_with(&self.code) {
            write!(formatter, " {}", self.code)?;
        }
        if !self.message.is_empty() {
            write!(formatter, ": {}", self.message)?;
        }
        match self.advice() {
            Some(advice) => write!(formatter, " ({advice})"),
            None => Ok(()),
        }
    }
}

fn is_code(text: &str) -> bool {
    let is_word = |word: &str| {
        let in_code = |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
        !word.is_empty() && word.bytes().all(in_code)
    };
    text.contains('-') && text.split('-').all(is_word)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(status: u16, code: Option<&str>, message: &str) -> Refusal {
        let body = json!({"errorResponse": {"messageCode": code, "message": message}});
        Refusal::new(status, body.to_string().as_bytes(), None)
    }

    #[test]
    fn the_code_decides_wherever_it_is() {
        let xml = b"<error-response><message-code>XDMP-DOCUNEOF</message-code></error-response>";
        for refusal in [
            refusal(400, Some("XDMP-JSONDOC"), "Document is not JSON"),
            refusal(500, Some("INTERNAL ERROR"), "XDMP-DOCBADCHAR: bad"),
            refusal(500, None, "XDMP-FRAGTOOLARGE: big"),
            Refusal::new(400, xml, None),
        ] {
            let verdict = refusal.verdict();
            assert!(matches!(verdict, Some(Verdict::Rejected(_))), "{refusal}");
        }
    }

    #[test]
    fn faults_of_the_target_are_no_verdict() {
        for refusal in [
            refusal(400, Some("SEC-ROLEDNE"), "no role XDMP-JSONDOC"),
            refusal(400, Some("RESTAPI-INVALIDREQ"), "no transform"),
            refusal(400, Some("XDMP-NEVERSEEN"), ""),
            refusal(500, Some("INTERNAL ERROR"), "XDMP-MUSTHAVEUPDATE: no"),
            refusal(503, Some("RESTAPI-SRVEXERR"), "later"),
            Refusal::new(400, b"<html>Bad Request</html>", None),
        ] {
            assert_eq!(refusal.verdict(), None, "{refusal}");
        }
    }

    #[test]
    fn a_batch_that_is_too_much_is_halved() {
        let slow = refusal(500, None, "XDMP-EXTIME: Time limit exceeded");
        assert!(matches!(slow.verdict(), Some(Verdict::Retry(_))));
        let large = Refusal::new(413, b"", None);
        assert!(matches!(large.verdict(), Some(Verdict::Suspect(_))));
    }

    #[test]
    fn a_message_is_one_short_line_with_its_code() {
        let text = refusal(400, Some("XDMP-JSONDOC"), &"é\n".repeat(9000)).to_string();
        assert!(text.starts_with("MarkLogic answered 400 XDMP-JSONDOC: é é"));
        assert!(text.len() < 700);
    }
}
