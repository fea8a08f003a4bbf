//! Reading a partition without leaving a subscription behind.

use pulsar::proto::command_subscribe::SubType;
use pulsar::proto::{self, CommandSubscribe, MessageIdData};

use super::credit::Unit;
use super::feed::Feed;
use super::inbox::Inbox;
use crate::broker::connection::expected;
use crate::broker::wire::command;
use crate::broker::{Entry, MessageId, Result, Session, TopicName};

/// Bounded by permits alone, so that it never holds up others on its session.
///
/// One that starts inside a chunked message gets the rest of that message as a damaged entry.
pub struct Reader {
    feed: Feed,
    from: MessageId,
}

impl Reader {
    /// Starts at `from`, or at the first entry after it if there is no such entry.
    pub async fn open(session: &Session, topic: &TopicName, from: MessageId) -> Result<Self> {
        let start = match from {
            MessageId::EARLIEST => MessageId {
                ledger: u64::MAX,
                entry: u64::MAX,
            },
            from => from,
        };
        let template = CommandSubscribe {
            subscription: format!("ml-pulsar-reader-{}", uuid::Uuid::new_v4().simple()),
            sub_type: SubType::Exclusive.into(),
            durable: Some(false),
            // The broker starts after the id, unless it points into a batch.
            start_message_id: Some(MessageIdData {
                batch_index: Some(if from == start { 0 } else { -1 }),
                ..start.to_wire()
            }),
            // A partition of an existing topic may not have been used yet.
            force_topic_creation: Some(topic.split_partition().1.is_some()),
            ..Default::default()
        };
        let mut feed = Feed::new(Inbox::new(Unit::Entry, None), true);
        let topics = std::slice::from_ref(topic);
        feed.subscribe(session, topics, &template).await?;
        Ok(Self { feed, from })
    }

    /// Cancel-safe.
    pub async fn receive(&mut self) -> Result<Entry> {
        loop {
            match self.feed.next(true)? {
                Some((Some(entry), _)) if entry.id >= self.from => return Ok(entry),
                Some(_) => {}
                None => self.feed.changed().await,
            }
        }
    }

    /// The last entry before any open transaction. `None` when the topic is empty.
    ///
    /// It may be a transaction's marker or an aborted message, which no reader is ever given.
    pub async fn last_message_id(&self) -> Result<Option<MessageId>> {
        let partition = &self.feed.partitions[0];
        let ask = |request_id| {
            command!(GetLastMessageId, get_last_message_id: proto::CommandGetLastMessageId {
                consumer_id: partition.id,
                request_id,
            })
        };
        let answer = expected(partition.request(ask).await?.get_last_message_id_response)?;
        Ok(MessageId::from_wire(&answer.last_message_id))
    }

    /// The same for a topic that is not being read.
    pub async fn last_message_id_of(
        session: &Session,
        topic: &TopicName,
    ) -> Result<Option<MessageId>> {
        let beyond_the_end = MessageId {
            ledger: i64::MAX as u64,
            entry: i64::MAX as u64,
        };
        let reader = Self::open(session, topic, beyond_the_end).await?;
        reader.last_message_id().await
    }

    pub async fn close(self) -> Result<()> {
        self.feed.close().await
    }
}
