//! Writes each message as one document, a batch to a bulk request.

mod bulk;
mod date_pattern;
mod document;
mod fraction;
mod id;
mod index_name;
mod indices;
mod json;
mod line;

use ml_pulsar_sdk::settings::{Config, Problem, Problems, Settings};
use ml_pulsar_sdk::sink::{Batch, Item, Limits, Outcome, Repeats, Verdict};
use ml_pulsar_sdk::{Decoding, Fault, Origin, Record, Sink, Times, async_trait};

use crate::client::Client;
use crate::error::{Blame, Error, Refusal};
use crate::settings::{DocumentSettings, MalformedAction, NullAction, SinkSettings, notices};
use bulk::{Action, Address, Body};
use index_name::IndexName;
use indices::Indices;

pub struct BulkSink {
    client: Client,
    index_name: IndexName,
    indices: Indices,
    documents: DocumentSettings,
    limits: Limits,
    notices: Vec<String>,
}

/// Why a record cannot be sent.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Flaw {
    #[error("the message has a null value, and nullValueAction is not DELETE")]
    Null,
    #[error("the message has a null value, but no key that names a document to delete")]
    NothingToDelete,
    #[error("the message has no usable event time, which the date in indexName needs")]
    NoEventTime,
    #[error("the payload is not JSON, and schemaEnable must be true to decode it by its schema")]
    NeedsDecoding,
    #[error("the document is malformed: {0}")]
    Malformed(String),
}

impl From<serde_json::Error> for Flaw {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(ml_pulsar_sdk::shorten(&error.to_string()))
    }
}

/// An item that is in the request, and its place in the batch.
struct Sent<'a> {
    place: usize,
    action: Action,
    address: Address<'a>,
}

impl BulkSink {
    pub fn new(config: &Config) -> Result<Self, Vec<Problem>> {
        let settings = SinkSettings::parse(config)?;
        let mut problems = Problems::default();
        let client = problems.check_all(Client::new(&settings.connection));
        let index_name = problems.check(IndexName::new(settings.index.name.as_deref()));
        let mut notices = notices(config, &settings);
        notices.extend(client.as_ref().and_then(Client::notice));
        let limit = |count: i64| usize::try_from(count).ok().filter(|count| *count > 0);
        let bulk = &settings.bulk;
        let limits = Limits {
            batch_records: limit(bulk.records).unwrap_or(usize::MAX),
            batch_bytes: limit(bulk.mebibytes.saturating_mul(1 << 20)).unwrap_or(usize::MAX),
            concurrent_writes: bulk.concurrent_requests.max(1) as usize,
        };
        problems.finish(|| {
            Some(Self {
                client: client?,
                index_name: index_name?,
                indices: Indices::new(&settings.index),
                documents: settings.documents,
                limits,
                notices,
            })
        })
    }

    /// The text of the record's [`Address`].
    fn address(&self, record: &Record, origin: &Origin) -> Result<String, Flaw> {
        if record.value.is_none() && self.documents.on_null != Some(NullAction::Delete) {
            return Err(Flaw::Null);
        }
        let mut address = String::with_capacity(Address::USUAL_BYTES);
        self.index_name.write(record, origin, &mut address)?;
        address.push(Address::SEPARATOR);
        match id::of(record, &self.documents)? {
            Some(id) => address.push_str(&id),
            None if record.value.is_none() => return Err(Flaw::NothingToDelete),
            None => id::write_derived(origin, &mut address),
        }
        Ok(address)
    }

    fn add<'a>(&self, item: &'a Item, body: &mut Body) -> Result<(Action, Address<'a>), Flaw> {
        let Some(address) = Address::parse(&item.identity) else {
            let flaw = self.address(&item.record, &item.origin).err();
            return Err(flaw.unwrap_or(Flaw::Null));
        };
        if item.record.value.is_none() {
            body.add(Action::Delete, address, |_| Ok(()))?;
            return Ok((Action::Delete, address));
        }
        let action = match self.indices.is_data_stream(address.index) {
            true => Action::Create,
            false => Action::Index,
        };
        let source = |out: &mut _| document::write(&item.record, &self.documents, out);
        body.add(action, address, source)?;
        Ok((action, address))
    }

    fn judge_flaw(&self, flaw: &Flaw) -> Verdict {
        let reason = flaw.to_string();
        match (flaw, self.documents.on_null) {
            (Flaw::Malformed(_), _) => self.malformed(reason),
            (Flaw::Null, Some(NullAction::Ignore)) => Verdict::Ignored(reason),
            (Flaw::Null, Some(NullAction::Fail)) => Verdict::Blocked(reason),
            _ => Verdict::Rejected(reason),
        }
    }

    fn malformed(&self, reason: String) -> Verdict {
        match self.documents.on_malformed {
            None => Verdict::Rejected(reason),
            Some(MalformedAction::Ignore) => Verdict::Ignored(reason),
            Some(MalformedAction::Warn) => {
                tracing::warn!(reason, "dropping a malformed document");
                Verdict::Ignored(reason)
            }
            Some(MalformedAction::Fail) => Verdict::Blocked(reason),
        }
    }

    /// An error means that the server is at fault.
    fn judge(
        &self,
        sent: &Sent<'_>,
        origin: &Origin,
        refusal: Refusal,
    ) -> Result<Verdict, Refusal> {
        let is_settled = match sent.action {
            Action::Delete => refusal.kind == "index_not_found_exception",
            // Only this very message has that id, so this is a replay.
            Action::Create => refusal.status == 409 && id::is_derived(sent.address.id, origin),
            Action::Index if refusal.names_a_data_stream() => {
                self.indices.note_data_stream(sent.address.index);
                return Ok(Verdict::Retry(refusal.to_string()));
            }
            Action::Index => false,
        };
        match refusal.blame() {
            _ if is_settled => Ok(Verdict::Written),
            Blame::Document => Ok(self.malformed(refusal.to_string())),
            Blame::Unknown => Ok(Verdict::Retry(refusal.to_string())),
            Blame::Server => Err(refusal),
        }
    }

    async fn store(&self, items: &[Item]) -> Result<Outcome, Error> {
        if self.indices.are_created() {
            let written = items.iter().filter(|item| item.record.value.is_some());
            for address in written.filter_map(|item| Address::parse(&item.identity)) {
                self.indices.create(address.index, &self.client).await?;
            }
        }
        let mut verdicts = vec![Verdict::Written; items.len()];
        let mut sent = Vec::with_capacity(items.len());
        let mut body = Body::for_items(items);
        for (place, item) in items.iter().enumerate() {
            match self.add(item, &mut body) {
                Ok((action, address)) => sent.push(Sent {
                    place,
                    action,
                    address,
                }),
                Err(flaw) => verdicts[place] = self.judge_flaw(&flaw),
            }
        }
        if sent.is_empty() {
            return Ok(Outcome::Each(verdicts));
        }

        let reply = self.client.bulk(body.into_bytes()).await?;
        let mut waiting = 0;
        for (number, refusal) in bulk::refusals(&reply, sent.len())? {
            let place = sent[number].place;
            verdicts[place] = match self.judge(&sent[number], &items[place].origin, refusal) {
                Ok(verdict) => verdict,
                // When nothing gets through, the whole sink slows down.
                Err(refusal) if waiting + 1 == items.len() => return Err(refusal.into()),
                // Not `Retry`, which would let an overload use up the record's tries.
                Err(refusal) => {
                    waiting += 1;
                    Verdict::Blocked(refusal.to_string())
                }
            };
        }
        Ok(Outcome::Each(verdicts))
    }
}

#[async_trait]
impl Sink for BulkSink {
    fn repeats(&self) -> Repeats {
        match self.index_name.follows_the_clock() {
            true => Repeats::Duplicate(
                "the date math in indexName would send a replay to another index".to_owned(),
            ),
            false => Repeats::Overwrite,
        }
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn decoding(&self) -> Decoding {
        match self.documents.by_schema {
            true => Decoding::Json(Times::Numbers),
            false => Decoding::Raw,
        }
    }

    async fn open(&self) -> Result<(), Fault> {
        self.client.check().await?;
        Ok(())
    }

    fn identify(&self, record: &Record, origin: &Origin) -> Result<String, String> {
        self.address(record, origin).or_else(|flaw| {
            let has_policy = match flaw {
                Flaw::Malformed(_) => self.documents.on_malformed.is_some(),
                Flaw::Null => self.documents.on_null.is_some(),
                _ => false,
            };
            // Only `write` can ignore a record or stall on it, so it gets an identity of its own.
            match has_policy {
                true => Ok(origin.id().to_string()),
                false => Err(flaw.to_string()),
            }
        })
    }

    async fn write(&self, Batch { items, .. }: Batch<'_>) -> Result<Outcome, Fault> {
        match self.store(items).await {
            Err(Error::Refused(refusal)) if refusal.status == 413 => {
                let reason = refusal.to_string();
                Ok(Outcome::Refused(match items {
                    [_] => self.malformed(reason),
                    _ => Verdict::Retry(reason),
                }))
            }
            Err(Error::Refused(it)) if it.kind == "action_request_validation_exception" => {
                Ok(Outcome::Refused(Verdict::Suspect(it.to_string())))
            }
            result => Ok(result?),
        }
    }

    fn notices(&self) -> Vec<String> {
        self.notices.clone()
    }
}

#[cfg(test)]
mod tests;
