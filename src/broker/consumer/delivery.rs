//! An entry as it arrives, and its unpacking into records.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use ml_pulsar_sdk::{Key, Record};

use crate::broker::compression::decompress;
use crate::broker::frame::{take_checksum, take_sized};
use crate::broker::wire::{EntryMetadata, MemberMetadata, Property};
use crate::broker::{Entry, Message, MessageId, TopicName};

const MAX_BATCH_MESSAGES: u32 = 1_000_000;
const MAX_BATCH_PROPERTIES: usize = 1_000_000;
/// About what an entry costs in memory beyond its frame.
const OVERHEAD_BYTES: usize = 384;
/// About what a batch spends on a message beyond its content.
const MEMBER_BYTES: usize = 64;

#[derive(Clone, Debug)]
pub struct Delivery {
    /// The partition's place among its consumer's.
    pub partition: usize,
    pub id: MessageId,
    pub metadata: EntryMetadata,
    /// Still compressed.
    pub payload: Bytes,
    /// A bit for each message of the batch that is not yet acknowledged. Empty means all.
    pub unacknowledged: Vec<i64>,
    pub damage: Option<String>,
    /// The memory that it holds.
    pub weight: usize,
}

impl Delivery {
    /// `message` is what follows the command in its frame.
    pub fn parse(partition: usize, id: MessageId, ack_set: Vec<i64>, mut message: Bytes) -> Self {
        let frame_bytes = message.len();
        let mut damage = take_checksum(&mut message).err();
        let mut payload = message.clone();
        let metadata = take_sized(&mut payload).unwrap_or_else(|| {
            damage.get_or_insert("its metadata is corrupt");
            payload = message;
            EntryMetadata::default()
        });
        let weight = frame_bytes + size_of_val(&metadata.properties[..]) + OVERHEAD_BYTES;
        Self {
            partition,
            id,
            metadata,
            payload,
            unacknowledged: ack_set,
            damage: damage.map(str::to_owned),
            weight,
        }
    }

    /// The permits that the broker charged for it.
    pub fn permits(&self) -> u32 {
        self.metadata.batch_size.unwrap_or(1).max(1).cast_unsigned()
    }

    pub fn is_encrypted(&self) -> bool {
        self.damage.is_none() && !self.metadata.encryption_keys.is_empty()
    }

    pub fn is_chunk(&self) -> bool {
        self.damage.is_none() && self.metadata.chunk_count > 1
    }

    /// `None` when no message of a batch is left to deliver.
    pub fn unpack(mut self, topic: &TopicName) -> Option<Entry> {
        let messages = match self.damage.take() {
            Some(damage) => Err(damage),
            None => self.messages(),
        };
        let (messages, damage) = match messages {
            Ok(messages) => (messages, None),
            Err(damage) => (vec![self.single(Some(self.payload.clone()))], Some(damage)),
        };
        let version = &self.metadata.schema_version;
        (!messages.is_empty()).then(|| Entry {
            topic: topic.clone(),
            id: self.id,
            producer_name: text(&self.metadata.producer_name),
            publish_time: self.metadata.publish_time,
            // A slice would keep its whole read buffer for as long as the schema is cached.
            schema_version: (!version.is_empty()).then(|| Bytes::copy_from_slice(version)),
            messages,
            damage,
        })
    }

    fn messages(&mut self) -> Result<Vec<Message>, String> {
        let metadata = &self.metadata;
        let size = metadata.uncompressed_size as usize;
        self.payload = decompress(metadata.compression, &self.payload, size)?;
        let Some(count) = metadata.batch_size else {
            let value = (!metadata.null_value).then(|| self.payload.clone());
            return Ok(vec![self.single(value)]);
        };
        match count.cast_unsigned() {
            count @ 1..=MAX_BATCH_MESSAGES => self.batch(count),
            // Compaction leaves such a batch when it removes every message.
            0 if self.payload.is_empty() => Ok(Vec::new()),
            _ => Err(format!(
                "its batch claims {count} messages, and the limit is {MAX_BATCH_MESSAGES}"
            )),
        }
    }

    fn single(&self, value: Option<Bytes>) -> Message {
        let metadata = &self.metadata;
        let record = Record {
            key: key(metadata.key.as_deref(), metadata.key_is_base64),
            value,
            properties: properties(&metadata.properties),
            event_time: event_time(metadata.event_time),
            schema: None,
            destination: None,
        };
        Message {
            index: None,
            record,
        }
    }

    fn batch(&self, count: u32) -> Result<Vec<Message>, String> {
        const CORRUPT: &str = "its batch is corrupt";
        let mut rest = self.payload.clone();
        let (mut property_count, mut used) = (0, 0);
        let mut messages = Vec::with_capacity((count as usize).min(rest.len() / 4));
        for index in 0..count {
            let member: MemberMetadata = take_sized(&mut rest).ok_or(CORRUPT)?;
            property_count += member.properties.len();
            if property_count > MAX_BATCH_PROPERTIES {
                return Err(format!(
                    "its batch has more than {MAX_BATCH_PROPERTIES} properties"
                ));
            }
            let size = member.payload_size as usize;
            let value = (size <= rest.len())
                .then(|| rest.split_to(size))
                .ok_or(CORRUPT)?;
            if member.compacted_out || self.is_acknowledged(index as usize) {
                continue;
            }
            let record = Record {
                key: key(member.key.as_deref(), member.key_is_base64),
                value: (!member.null_value).then_some(value),
                properties: properties(&member.properties),
                event_time: event_time(member.event_time),
                schema: None,
                destination: None,
            };
            used += record.size() + MEMBER_BYTES;
            let index = Some(index);
            messages.push(Message { index, record });
        }
        // Budgets count records, so little content must not keep a large buffer.
        if self.payload.len() > 2 * used {
            for Message { record, .. } in &mut messages {
                record.value = record.value.as_deref().map(Bytes::copy_from_slice);
            }
            messages.shrink_to_fit();
        }
        Ok(messages)
    }

    fn is_acknowledged(&self, index: usize) -> bool {
        let word = self.unacknowledged.get(index / 64).copied().unwrap_or(0);
        !self.unacknowledged.is_empty() && (word >> (index % 64)) & 1 == 0
    }
}

fn key(bytes: Option<&[u8]>, is_base64: bool) -> Option<Key> {
    let bytes = bytes?;
    if is_base64 && let Ok(binary) = BASE64_STANDARD.decode(bytes) {
        return Some(Key::Binary(binary.into()));
    }
    Some(match String::from_utf8(bytes.to_vec()) {
        Ok(text) => Key::Text(text),
        Err(error) => Key::Binary(error.into_bytes().into()),
    })
}

fn properties(properties: &[Property]) -> Vec<(String, String)> {
    let pairs = properties.iter();
    pairs
        .map(|one| (text(&one.key), text(&one.value)))
        .collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn event_time(milliseconds: u64) -> Option<u64> {
    (milliseconds != 0).then_some(milliseconds)
}
