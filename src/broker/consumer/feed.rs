//! What consumers and readers share: subscribing, permits, and the way from inbox to entry.

use std::sync::Arc;
use std::time::Duration;

use pulsar::proto::{self, CommandSubscribe};
use tokio::time::Instant;

use super::acks::Receipt;
use super::chunks::Assembler;
use super::inbox::Inbox;
use crate::broker::connection::{Attachment, Connection, Role};
use crate::broker::frame::MAX_MESSAGE_BYTES;
use crate::broker::session::side_by_side;
use crate::broker::wire::command;
use crate::broker::{Entry, Error, MessageId, Result, Session, TopicName};

pub struct Feed {
    pub inbox: Arc<Inbox>,
    pub partitions: Vec<Attachment>,
    /// The id of what left the inbox last.
    pub latest: Option<MessageId>,
    assembler: Assembler,
    next_idle_second: Instant,
    /// Nothing after an encrypted entry is delivered, but what came before can be acknowledged.
    blocked: Option<Error>,
}

impl Feed {
    pub fn new(inbox: Arc<Inbox>, in_order: bool) -> Self {
        Self {
            inbox,
            partitions: Vec::new(),
            latest: None,
            assembler: Assembler::new(in_order, MAX_MESSAGE_BYTES),
            next_idle_second: Instant::now(),
            blocked: None,
        }
    }

    /// Subscribes to all of `topics` or none. `template` lacks only the topic and the ids.
    pub async fn subscribe(
        &mut self,
        session: &Session,
        topics: &[TopicName],
        template: &CommandSubscribe,
    ) -> Result<()> {
        let places = (self.partitions.len()..).zip(topics);
        let requests = places.map(|(place, topic)| self.attach(session, place, topic, template));
        for partition in side_by_side(requests.collect()).await? {
            grant(&partition, self.inbox.add_partition());
            self.partitions.push(partition);
        }
        Ok(())
    }

    async fn attach(
        &self,
        session: &Session,
        place: usize,
        topic: &TopicName,
        template: &CommandSubscribe,
    ) -> Result<Attachment> {
        let subscribe = |connection: Arc<Connection>| async move {
            let attachment = connection.attach(Role::Consumer, topic, self.inbox.slot(place));
            let ask = |request_id| {
                command!(Subscribe, subscribe: CommandSubscribe {
                    topic: topic.to_string(),
                    consumer_id: attachment.id,
                    request_id,
                    ..template.clone()
                })
            };
            attachment.request(ask).await?;
            Ok(attachment)
        };
        session.on_owner(topic, subscribe).await
    }

    /// The next thing to acknowledge, with its entry unless there is nothing in it to deliver.
    ///
    /// `is_idle` says that the owner is waiting for the broker, and not for anything of its own.
    pub fn next(&mut self, is_idle: bool) -> Result<Option<(Option<Entry>, Receipt)>> {
        loop {
            if let Some(assembled) = self.assembler.pop() {
                let topic = &self.partitions[assembled.receipt.partition].topic;
                let entry = assembled.delivery.and_then(|whole| whole.unpack(topic));
                return Ok(Some((entry, assembled.receipt)));
            }
            if let Some(error) = &self.blocked {
                return Err(error.clone());
            }
            if let Some((delivery, permits)) = self.inbox.take()? {
                let partition = &self.partitions[delivery.partition];
                grant(partition, permits);
                self.latest = Some(delivery.id);
                if delivery.is_encrypted() {
                    self.blocked = Some(Error::Encrypted(partition.topic.to_string()));
                } else {
                    self.assembler.push(delivery);
                }
            } else if self.assembler.is_waiting() && Instant::now() >= self.next_idle_second {
                self.next_idle_second = Instant::now() + Duration::from_secs(1);
                if is_idle {
                    self.assembler.note_idle_second();
                }
            } else {
                return Ok(None);
            }
        }
    }

    /// Returns once `next` may have something new to say. Cancel-safe.
    pub async fn changed(&self) {
        if self.assembler.is_waiting() {
            let _ = tokio::time::timeout_at(self.next_idle_second, self.inbox.changed()).await;
        } else {
            self.inbox.changed().await;
        }
    }

    pub async fn close(self) -> Result<()> {
        let closes = self.partitions.into_iter().map(Attachment::close);
        futures::future::try_join_all(closes).await?;
        self.inbox.check()
    }
}

fn grant(partition: &Attachment, permits: Option<u32>) {
    if let Some(message_permits) = permits {
        let flow = proto::CommandFlow {
            consumer_id: partition.id,
            message_permits,
        };
        partition.connection.send(&command!(Flow, flow: flow));
    }
}
