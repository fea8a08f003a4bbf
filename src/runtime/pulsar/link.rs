//! An instance's producers, with and without a journal.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use ml_pulsar_sdk::{Record, Schema};
use serde_json::Value;

use crate::broker::{
    self, Coordinator, Marker, MessageId, Producer, Reader, Session, TopicName, TopicProducer,
    Trace, TransactionId,
};
use crate::runtime::Error;
use crate::runtime::dead_letter::enclose_schema;
use crate::runtime::journal::Link;
use crate::runtime::ports::Output;

/// The producers of a source's records, or of a sink's dead letters.
pub struct Outputs {
    pub producer: TopicProducer,
    pub for_dead_letters: bool,
}

impl Outputs {
    async fn send(
        &mut self,
        records: &[Record],
        within: Option<TransactionId>,
    ) -> broker::Result<()> {
        let mut records = Cow::from(records);
        // Inputs need not agree on a schema, and a letter must go out whatever its topic has seen.
        if self.for_dead_letters {
            for letter in records.to_mut() {
                match self.producer.register(&letter.schema).await {
                    Err(broker::Error::IncompatibleSchema { .. }) => enclose_schema(letter),
                    registered => registered?,
                }
            }
        }
        self.producer.send(&records, within).await
    }
}

pub struct PulsarLink {
    session: Session,
    journal: Producer,
    outputs: Outputs,
    /// The journal's topic, then the output partitions.
    topics: Vec<TopicName>,
    coordinator: Option<Coordinator>,
    reader: Option<Reader>,
}

impl PulsarLink {
    pub fn new(
        session: Session,
        (journal_topic, journal): (TopicName, Producer),
        (partitions, outputs): (&[TopicName], Outputs),
    ) -> Self {
        Self {
            session,
            journal,
            outputs,
            topics: [&[journal_topic], partitions].concat(),
            coordinator: None,
            reader: None,
        }
    }

    async fn coordinator(&mut self) -> broker::Result<&mut Coordinator> {
        let coordinator = match self.coordinator.take() {
            Some(coordinator) => coordinator,
            None => Coordinator::connect(&self.session).await?,
        };
        Ok(self.coordinator.insert(coordinator))
    }
}

#[async_trait]
impl Link for PulsarLink {
    async fn begin(&mut self, timeout: Duration) -> broker::Result<TransactionId> {
        self.coordinator().await?.begin(timeout).await
    }

    async fn register(&mut self, transaction: TransactionId) -> broker::Result<()> {
        let topics = self.topics.clone();
        let coordinator = self.coordinator().await?;
        coordinator.add_partitions(transaction, &topics).await
    }

    async fn commit(&mut self, transaction: TransactionId) -> broker::Result<()> {
        self.coordinator().await?.commit(transaction).await
    }

    async fn abort(&mut self, transaction: TransactionId) -> broker::Result<()> {
        self.coordinator().await?.abort(transaction).await
    }

    async fn confirm_served(&mut self) -> broker::Result<()> {
        let outputs = self.outputs.producer.confirm_served();
        tokio::try_join!(self.journal.confirm_served(), outputs).map(drop)
    }

    async fn traces(&mut self, transaction: TransactionId) -> broker::Result<Vec<Trace>> {
        self.session.admin().traces(&self.topics, transaction).await
    }

    async fn mark(&mut self, topic: usize, id: TransactionId, with: Marker) -> broker::Result<()> {
        self.session.mark(&self.topics[topic], id, with).await
    }

    async fn send(
        &mut self,
        records: &[Record],
        within: Option<TransactionId>,
    ) -> broker::Result<()> {
        self.outputs.send(records, within).await
    }

    async fn register_schema(&mut self, schema: &Option<Arc<Schema>>) -> broker::Result<()> {
        self.outputs.producer.register(schema).await
    }

    async fn flush(&mut self) -> broker::Result<()> {
        self.outputs.producer.flush().await.map(drop)
    }

    async fn append(&mut self, line: Bytes, within: Option<TransactionId>) -> broker::Result<()> {
        append(&mut self.journal, line, within).await
    }

    async fn last_line_id(&mut self) -> broker::Result<Option<MessageId>> {
        Reader::last_message_id_of(&self.session, &self.topics[0]).await
    }

    async fn lines(&mut self, start: MessageId, last: MessageId) -> broker::Result<Vec<Bytes>> {
        let mut reader = Reader::open(&self.session, &self.topics[0], start).await?;
        let mut lines = Vec::new();
        while let Some(entry) = reader.receive_through(last).await? {
            lines.push(super::stored::line_of(entry));
        }
        Ok(lines)
    }

    async fn read_from(&mut self, start: Option<MessageId>) -> broker::Result<()> {
        self.reader = match start {
            Some(start) => Some(Reader::open(&self.session, &self.topics[0], start).await?),
            None => None,
        };
        Ok(())
    }

    async fn read(&mut self) -> broker::Result<Bytes> {
        match &mut self.reader {
            Some(reader) => Ok(super::stored::line_of(reader.receive().await?)),
            None => Err(broker::Error::Closed(self.topics[0].to_string())),
        }
    }
}

/// Sends one line to a journal, in an entry of its own, and waits for the receipt.
pub async fn append(
    journal: &mut Producer,
    line: Bytes,
    within: Option<TransactionId>,
) -> broker::Result<()> {
    let record = Record {
        value: Some(line),
        ..Record::default()
    };
    journal.send(&[record], within).await?;
    journal.flush().await.map(drop)
}

/// The dead letters of a sink that has no journal.
pub struct PlainOutput(pub Outputs);

#[async_trait]
impl Output for PlainOutput {
    async fn publish(&mut self, records: Vec<Record>) -> Result<(), Error> {
        Ok(self.0.send(&records, None).await?)
    }

    async fn commit(&mut self, _checkpoint: Option<Value>) -> Result<(), Error> {
        self.0.producer.flush().await?;
        Ok(())
    }
}
