//! Publishing. Nothing is ever sent twice: after an error, a producer only repeats that error.

pub(super) mod packing;
mod routing;
mod schemas;
mod window;

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use ml_pulsar_sdk::{Record, Schema};
use prost::Message;
use pulsar::proto::{self, MessageMetadata, ProducerAccessMode};

use super::connection::{Attachment, Connection, Role, expected};
use super::frame::encode_message_head;
use super::wire::command;
use super::{Batching, Compression, Error, MessageId, Result, Session, TopicName, TransactionId};
use packing::{Batch, Packed, packed_size};
pub use routing::TopicProducer;
use window::{Receipts, Window};

/// Small chunks keep the window, and consumers' queues, close to their bounds.
const CHUNK_BYTES: usize = 1 << 20;
/// Room for the fields that mark a chunk, apart from the producer's name in its uuid.
const CHUNK_FIELDS_BYTES: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct ProducerSettings {
    /// The broker makes one up if there is none.
    pub name: Option<String>,
    pub access: Access,
    pub compression: Compression,
    pub batching: Batching,
    /// Shown to the broker on opening. Each record is still sent with its own.
    pub schema: Option<Arc<Schema>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Shared,
    /// Refused while another producer is connected, or if the topic's epoch has moved on.
    Exclusive { epoch: u64 },
    /// Evicts every other producer, and raises the topic's epoch.
    Fencing,
}

/// Publishes to one partition. Dropping it closes it on the broker.
pub struct Producer {
    attachment: Attachment,
    receipts: Arc<Receipts>,
    name: String,
    epoch: Option<u64>,
    compression: Compression,
    batching: Batching,
    next_sequence: u64,
    batch: Batch,
    /// That of the open batch and of what is sent next.
    transaction: Option<TransactionId>,
    /// Likewise, as the records name it and as the registry does.
    schema: (Option<Arc<Schema>>, Option<Vec<u8>>),
    schema_versions: HashMap<Arc<Schema>, Result<Option<Vec<u8>>>>,
}

impl Producer {
    pub async fn open(
        session: &Session,
        partition: &TopicName,
        settings: &ProducerSettings,
    ) -> Result<Self> {
        Self::open_in(&Arc::default(), session, partition, settings).await
    }

    async fn open_in(
        window: &Arc<Window>,
        session: &Session,
        partition: &TopicName,
        settings: &ProducerSettings,
    ) -> Result<Self> {
        let receipts = Receipts::new(window.clone(), partition.clone());
        let open = |connection: Arc<Connection>| async {
            let attachment = connection.attach(Role::Producer, partition, receipts.clone());
            let reply = attachment.request(|id| opening(&attachment, settings, id));
            let opened = expected(reply.await?.producer_success)?;
            Ok((attachment, opened))
        };
        let (attachment, opened) = session.on_owner(partition, open).await?;
        // Half the limit leaves room for metadata, and for data that grows when compressed.
        let max_bytes = attachment.connection.max_message_bytes / 2;
        Ok(Self {
            schema: (None, None),
            schema_versions: HashMap::default(),
            attachment,
            receipts,
            next_sequence: opened.last_sequence_id().cast_unsigned().wrapping_add(1),
            name: opened.producer_name,
            epoch: opened.topic_epoch,
            compression: settings.compression,
            batching: Batching {
                max_bytes: settings.batching.max_bytes.min(max_bytes),
                ..settings.batching
            },
            batch: Batch::default(),
            transaction: None,
        })
    }

    /// The topic's epoch, which an exclusive producer needs in order to come back.
    pub fn epoch(&self) -> Option<u64> {
        self.epoch
    }

    /// Sends all of `records`, waiting only while too many bytes lack their receipts.
    ///
    /// If it is cancelled, an unknown part has been sent, and the producer must be dropped.
    pub async fn send(
        &mut self,
        records: &[Record],
        transaction: Option<TransactionId>,
    ) -> Result<()> {
        self.transaction = transaction;
        if let [record] = records {
            self.switch_schema(record).await?;
            return self.publish(Packed::single(record)).await;
        }
        for record in in_packing_order(records, self.batching) {
            self.add(record).await?;
        }
        self.seal().await
    }

    /// Awaits every receipt, and gives the id of the last entry that this producer has stored.
    pub async fn flush(&mut self) -> Result<Option<MessageId>> {
        self.receipts.window.flush(&self.attachment.topic).await
    }

    /// Fails if the broker has begun to unload the partition since this producer was opened.
    ///
    /// It refuses a lookup from that moment on, and closes the producer only some time later.
    pub async fn confirm_served(&self) -> Result<()> {
        let topic = &self.attachment.topic;
        let ask = |request_id| {
            command!(Lookup, lookup_topic: proto::CommandLookupTopic {
                topic: topic.to_string(),
                request_id,
                ..Default::default()
            })
        };
        self.attachment.request(ask).await?;
        self.receipts.window.room(topic).await
    }

    /// Says whether an entry was sent.
    async fn add(&mut self, record: &Record) -> Result<bool> {
        let (size, limits) = (packed_size(record), self.batching);
        let before = self.next_sequence;
        self.switch_schema(record).await?;
        if self.batch.count() >= limits.max_records
            || self.batch.bytes() + size > limits.max_bytes
            || (limits.by_key && self.batch.key != record.key)
        {
            self.seal().await?;
        }
        if limits.max_records <= 1 || size > limits.max_bytes {
            self.publish(Packed::single(record)).await?;
        } else {
            if limits.by_key && self.batch.count() == 0 {
                self.batch.key.clone_from(&record.key);
            }
            self.batch.add(record, self.next_sequence);
        }
        Ok(self.next_sequence != before)
    }

    /// An entry has one schema.
    async fn switch_schema(&mut self, record: &Record) -> Result<()> {
        if record.schema != self.schema.0 {
            self.seal().await?;
            self.schema = (record.schema.clone(), self.register(&record.schema).await?);
        }
        Ok(())
    }

    async fn seal(&mut self) -> Result<()> {
        match self.batch.take() {
            Some(batch) => self.publish(batch).await,
            None => Ok(()),
        }
    }

    async fn publish(&mut self, packed: Packed) -> Result<()> {
        let plain_bytes = packed.payload.len();
        if i32::try_from(plain_bytes).is_err() {
            return Err(self.too_large("Pulsar cannot carry 2 GiB or more"));
        }
        let metadata = self.stamp(packed.metadata, plain_bytes);
        let compressed = self.compression.compress(packed.payload);
        let payload = compressed.map_err(|error| self.too_large(&error.to_string()))?;
        let limit = self.attachment.connection.max_message_bytes;
        let room = limit.saturating_sub(metadata.encoded_len());
        if payload.len() < room {
            return self.write(&metadata, payload).await;
        }
        match room.saturating_sub(CHUNK_FIELDS_BYTES + self.name.len()) {
            // Every chunk repeats the metadata, so it must leave room for a fair part of the value.
            room if room < limit / 16 => Err(self.too_large(&format!(
                "its key and properties fill the broker's limit of {limit} bytes"
            ))),
            room => {
                self.write_chunks(metadata, payload, room.clamp(1, CHUNK_BYTES))
                    .await
            }
        }
    }

    fn stamp(&mut self, mut metadata: MessageMetadata, plain_bytes: usize) -> MessageMetadata {
        metadata.producer_name.clone_from(&self.name);
        metadata.publish_time = jiff::Timestamp::now().as_millisecond().cast_unsigned();
        metadata.schema_version.clone_from(&self.schema.1);
        metadata.sequence_id = self.next_sequence;
        self.next_sequence += metadata.num_messages_in_batch() as u64;
        let highest = self.next_sequence - 1;
        metadata.highest_sequence_id = metadata.num_messages_in_batch.map(|_| highest);
        metadata.uncompressed_size = Some(plain_bytes as u32);
        if self.compression != Compression::None {
            metadata.set_compression(self.compression.to_wire());
        }
        metadata.txnid_most_bits = self.transaction.map(|id| id.coordinator.into());
        metadata.txnid_least_bits = self.transaction.map(|id| id.number);
        metadata
    }

    async fn write_chunks(
        &self,
        mut metadata: MessageMetadata,
        mut payload: Bytes,
        chunk_bytes: usize,
    ) -> Result<()> {
        let count = payload.len().div_ceil(chunk_bytes) as i32;
        metadata.uuid = Some(format!("{}-{}", self.name, metadata.sequence_id));
        metadata.num_chunks_from_msg = Some(count);
        metadata.total_chunk_msg_size = Some(payload.len() as i32);
        for index in 0..count {
            metadata.chunk_id = Some(index);
            let chunk = payload.split_to(chunk_bytes.min(payload.len()));
            self.write(&metadata, chunk).await?;
        }
        Ok(())
    }

    async fn write(&self, metadata: &MessageMetadata, payload: Bytes) -> Result<()> {
        self.receipts.window.room(&self.attachment.topic).await?;
        let command = command!(Send, send: proto::CommandSend {
            producer_id: self.attachment.id,
            sequence_id: metadata.sequence_id,
            highest_sequence_id: metadata.highest_sequence_id,
            num_messages: metadata.num_messages_in_batch,
            txnid_most_bits: metadata.txnid_most_bits,
            txnid_least_bits: metadata.txnid_least_bits,
            is_chunk: metadata.chunk_id.map(|_| true),
            marker: None,
        });
        let head = encode_message_head(&command, metadata, &payload);
        let bytes = head.len() + payload.len();
        self.receipts.expect(metadata.sequence_id, bytes);
        self.attachment.connection.write([head, payload]);
        Ok(())
    }

    fn too_large(&self, cause: &str) -> Error {
        self.receipts.window.fail(Error::TooLarge {
            subject: self.attachment.topic.to_string(),
            cause: cause.to_owned(),
        })
    }
}

fn opening(
    attachment: &Attachment,
    settings: &ProducerSettings,
    request_id: u64,
) -> proto::BaseCommand {
    let (mode, topic_epoch) = match settings.access {
        Access::Shared => (ProducerAccessMode::Shared, None),
        Access::Exclusive { epoch } => (ProducerAccessMode::Exclusive, Some(epoch)),
        Access::Fencing => (ProducerAccessMode::ExclusiveWithFencing, None),
    };
    command!(Producer, producer: proto::CommandProducer {
        topic: attachment.topic.to_string(),
        producer_id: attachment.id,
        request_id,
        producer_name: settings.name.clone(),
        user_provided_producer_name: Some(settings.name.is_some()),
        producer_access_mode: Some(mode.into()),
        topic_epoch,
        schema: settings.schema.as_deref().map(super::schema::to_wire),
        // Some brokers then wait until the topic has recovered its transactions; 4.2.4 does not.
        txn_enabled: Some(true),
        ..Default::default()
    })
}

/// Brings equal keys together when entries are made by key. Each key keeps its order.
fn in_packing_order(records: &[Record], batching: Batching) -> Vec<&Record> {
    let mut records: Vec<_> = records.iter().collect();
    if batching.by_key {
        records.sort_by_key(|record| record.key.as_ref().map(ml_pulsar_sdk::Key::as_bytes));
    }
    records
}
