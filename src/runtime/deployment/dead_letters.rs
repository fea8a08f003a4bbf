//! Shows a sink's dead letters. The sink's subscription on their topic marks those not yet replayed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Deployment;
use crate::broker::{MessageId, Reader, ResetTo, Session, TopicName};
use crate::runtime::Error;
use crate::runtime::dead_letter::DeadLetter;
use crate::runtime::pulsar::Stored;

const PREVIEW_BYTES: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetterPage {
    pub topic: String,
    /// Oldest first.
    pub letters: Vec<DeadLetterSummary>,
    /// Whether the limit left some out.
    pub more: bool,
    /// Where the topic ended, as `ledger:entry`. A discard through it spares later letters.
    pub end: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeadLetterSummary {
    pub rejected_at: Timestamp,
    pub reason: String,
    pub origin_topic: String,
    pub origin_message_id: String,
    pub key: Option<String>,
    pub size: usize,
    /// The start of the payload, as text.
    pub preview: Option<String>,
}

impl DeadLetterSummary {
    fn new(letter: DeadLetter, publish_time: u64) -> Self {
        let text = |bytes: &[u8]| {
            String::from_utf8_lossy(&bytes[..bytes.len().min(PREVIEW_BYTES)]).into_owned()
        };
        let record = &letter.record;
        Self {
            rejected_at: Timestamp::from_millisecond(publish_time.cast_signed())
                .unwrap_or_default(),
            origin_topic: letter.topic(),
            origin_message_id: letter.message_id(),
            key: record.key.as_ref().map(|key| text(key.as_bytes())),
            size: record.value.as_ref().map_or(0, |value| value.len()),
            preview: record.value.as_deref().map(text),
            reason: letter.reason,
        }
    }
}

impl Deployment {
    /// The oldest dead letters that have not been replayed.
    pub async fn dead_letters(&self, limit: usize) -> Result<DeadLetterPage, Error> {
        let mut page = DeadLetterPage {
            topic: self.sink_flow()?.dead_letter_topic.to_string(),
            ..DeadLetterPage::default()
        };
        let Some(mut entries) = self.unreplayed().await? else {
            return Ok(page);
        };
        page.end = Some(entries.last.to_string());
        while let Some(entry) = entries.next().await? {
            let records = entry.messages.into_iter().map(|message| message.record);
            let letters = records.filter_map(|record| DeadLetter::open(record, &self.job.name));
            page.letters
                .extend(letters.map(|it| DeadLetterSummary::new(it, entry.publish_time)));
            if page.letters.len() > limit {
                page.letters.truncate(limit);
                page.more = true;
                break;
            }
        }
        Ok(page)
    }

    /// Whether the dead-letter topic holds unreplayed messages, whoever wrote them.
    pub(super) async fn has_unreplayed(&self) -> Result<bool, Error> {
        match self.unreplayed().await? {
            Some(mut entries) => Ok(entries.next().await?.is_some()),
            None => Ok(false),
        }
    }

    async fn unreplayed(&self) -> Result<Option<Stored>, Error> {
        let session = self.client.session();
        let topic = &self.dead_letter_partition(&session).await?;
        let Some(last) = Reader::last_message_id_of(&session, topic).await? else {
            return Ok(None);
        };
        let first = self.first_pending_letter(topic).await?;
        Ok(Some(Stored::open(&session, topic, first, last).await?))
    }

    /// Where a replay that is asked for now ends. `None` when there is nothing to replay.
    pub async fn last_dead_letter(&self) -> Result<Option<MessageId>, Error> {
        let session = self.client.session();
        let topic = self.dead_letter_partition(&session).await?;
        let last = Reader::last_message_id_of(&session, &topic).await?;
        let pending = self.dead_letters(0).await?.more;
        Ok(last.filter(|_| pending))
    }

    /// Moves the sink's subscription past them, and never back. Every instance must be stopped.
    /// `false` if it was past them already.
    pub async fn discard_dead_letters(&self, through: MessageId) -> Result<bool, Error> {
        let topic = self.dead_letter_partition(&self.client.session()).await?;
        if self.first_pending_letter(&topic).await? > through {
            return Ok(false);
        }
        let (admin, name) = (self.client.admin(), self.dead_letter_subscription());
        let place = ResetTo::After(through);
        admin.reset_subscription(&topic, &name, place).await?;
        Ok(true)
    }

    pub(super) fn dead_letter_subscription(&self) -> String {
        format!("{}/dead-letters", self.job.name)
    }

    pub(super) async fn dead_letter_partition(
        &self,
        session: &Session,
    ) -> Result<TopicName, Error> {
        let topic = &self.sink_flow()?.dead_letter_topic;
        let first = self.output_partitions(session).await?.pop();
        Ok(first.unwrap_or_else(|| topic.clone()))
    }

    pub(super) async fn first_pending_letter(&self, topic: &TopicName) -> Result<MessageId, Error> {
        let name = self.dead_letter_subscription();
        let cursor = self.client.admin().cursor(topic, &name).await?;
        Ok(cursor.map_or(MessageId::EARLIEST, |cursor| cursor.pending_from))
    }
}
