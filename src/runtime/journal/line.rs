//! The messages of a journal. This is a stored format.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::broker::TransactionId;
use crate::runtime::Error;

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Line {
    /// A plain message that names a transaction before it is used, so that a successor can end it.
    Begin(TransactionId),
    /// Marks the end of all that a predecessor could have written.
    Barrier(Uuid),
    Checkpoint(Value),
}

#[derive(Deserialize)]
struct Envelope {
    version: u32,
    #[serde(default)]
    line: Value,
}

impl Line {
    pub fn encode(&self) -> Bytes {
        json!({"version": VERSION, "line": self}).to_string().into()
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Error> {
        match serde_json::from_slice(bytes)? {
            Envelope {
                version: VERSION,
                line,
            } => Ok(serde_json::from_value(line)?),
            Envelope { version, .. } => Err(Error::UnreadableJournal(format!(
                "its format is version {version}, not {VERSION}"
            ))),
        }
    }
}
