use std::error::Error;

const MESSAGE_LIMIT: usize = 600;

/// A fault of the target rather than of a record: an outage, a refused login, a missing table.
///
/// The runtime shows the text in the connector's status and tries again for as long as it takes,
/// so the text should name the cause and must hold no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Fault(String);

impl Fault {
    pub fn new(cause: impl Into<String>) -> Self {
        Self(cause.into())
    }

    pub fn from_error(error: &dyn Error) -> Self {
        Self(describe(error))
    }
}

/// An error and its causes on one line.
pub fn describe(error: &dyn Error) -> String {
    let mut line = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        // Some errors already print their cause.
        if !line.contains(&cause) {
            line = format!("{line}: {cause}");
        }
    }
    line
}

/// A server's message on one line. It can quote a whole document.
pub fn shorten(message: &str) -> String {
    let kept = &message[..message.floor_char_boundary(MESSAGE_LIMIT)];
    let ellipsis = if kept.len() < message.len() {
        "…"
    } else {
        ""
    };
    kept.replace(char::is_control, " ") + ellipsis
}
