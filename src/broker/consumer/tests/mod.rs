//! Models of what a broker can deliver, against the parsers and state machines that receive it.

mod assembly;
mod flow;
mod hostile;
mod unpacking;

use bytes::Bytes;

use super::delivery::Delivery;
use crate::broker::wire::EntryMetadata;
use crate::broker::{MessageId, TopicName};

fn topic() -> TopicName {
    "orders".parse().unwrap()
}

fn id(entry: u64) -> MessageId {
    MessageId { ledger: 7, entry }
}

fn delivery(entry: u64, metadata: EntryMetadata, payload: &[u8]) -> Delivery {
    Delivery {
        partition: 0,
        id: id(entry),
        metadata,
        payload: Bytes::copy_from_slice(payload),
        unacknowledged: Vec::new(),
        damage: None,
        weight: payload.len(),
    }
}
