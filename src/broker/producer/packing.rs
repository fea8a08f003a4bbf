//! Records into the metadata and payload of entries.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ml_pulsar_sdk::{Key, Record};
use pulsar::proto::{KeyValue, MessageMetadata, SingleMessageMetadata};

use crate::broker::frame::put_sized;

/// An entry before it is numbered and compressed.
pub struct Packed {
    pub metadata: MessageMetadata,
    pub payload: Bytes,
}

impl Packed {
    pub fn single(record: &Record) -> Self {
        let (partition_key, partition_key_b64_encoded) = key_fields(record.key.as_ref());
        let metadata = MessageMetadata {
            partition_key,
            partition_key_b64_encoded,
            properties: properties(record),
            event_time: record.event_time,
            null_value: record.value.is_none().then_some(true),
            ..Default::default()
        };
        let payload = record.value.clone().unwrap_or_default();
        Self { metadata, payload }
    }
}

#[derive(Default)]
pub struct Batch {
    payload: Vec<u8>,
    count: usize,
    /// The key of all its records, when entries are made by key.
    pub key: Option<Key>,
    /// The size of the previous batch, which saves growing the buffer step by step.
    expected_bytes: usize,
}

impl Batch {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn bytes(&self) -> usize {
        self.payload.len()
    }

    /// `first_sequence` is the sequence id of the batch's first record.
    pub fn add(&mut self, record: &Record, first_sequence: u64) {
        if self.count == 0 {
            self.payload.reserve(self.expected_bytes);
        }
        let value = record.value.as_deref();
        let (partition_key, partition_key_b64_encoded) = key_fields(record.key.as_ref());
        let member = SingleMessageMetadata {
            partition_key,
            partition_key_b64_encoded,
            properties: properties(record),
            event_time: record.event_time,
            null_value: value.is_none().then_some(true),
            payload_size: value.map_or(0, <[u8]>::len) as i32,
            sequence_id: Some(first_sequence + self.count as u64),
            ..Default::default()
        };
        put_sized(&mut self.payload, &member);
        self.payload.extend_from_slice(value.unwrap_or_default());
        self.count += 1;
    }

    pub fn take(&mut self) -> Option<Packed> {
        if self.count == 0 {
            return None;
        }
        let batch = std::mem::take(self);
        self.expected_bytes = batch.bytes() + batch.bytes() / 16;
        let (partition_key, partition_key_b64_encoded) = key_fields(batch.key.as_ref());
        let metadata = MessageMetadata {
            partition_key,
            partition_key_b64_encoded,
            num_messages_in_batch: Some(batch.count as i32),
            ..Default::default()
        };
        let payload = batch.payload.into();
        Some(Packed { metadata, payload })
    }
}

/// At least as much as a record adds to a batch.
pub fn packed_size(record: &Record) -> usize {
    let base64_growth = record
        .key
        .as_ref()
        .map_or(0, |key| key.as_bytes().len() / 3);
    record.size() + base64_growth + 18 * record.properties.len() + 48
}

/// A key as the protocol carries it, and as routing hashes it.
pub fn key_text(key: &Key) -> Cow<'_, str> {
    match key {
        Key::Text(text) => text.into(),
        Key::Binary(bytes) => BASE64_STANDARD.encode(bytes).into(),
    }
}

fn key_fields(key: Option<&Key>) -> (Option<String>, Option<bool>) {
    let is_base64 = matches!(key, Some(Key::Binary(_))).then_some(true);
    (key.map(|key| key_text(key).into_owned()), is_base64)
}

fn properties(record: &Record) -> Vec<KeyValue> {
    let pairs = record.properties.iter().cloned();
    pairs.map(|(key, value)| KeyValue { key, value }).collect()
}
