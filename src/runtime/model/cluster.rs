//! Pulsar's transactions as far as the journal relies on them: readers stop before an open one,
//! fencing does not touch them, and the coordinator commits whatever happened to arrive. It
//! skips the marker of a topic that is being unloaded, which later aborts what was left open.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use ml_pulsar_sdk::{Record, Schema};
use serde_json::Value;
use tokio::time::Instant;

use super::{Chance, Fate};
use crate::broker::{Error, Marker, MessageId, Result, Trace, TransactionId};
use crate::runtime::journal::{Line, Link};

#[derive(Clone, Copy, PartialEq)]
enum Status {
    OpenUntil(Instant),
    Committed,
    Aborted,
}

impl Status {
    fn is_open(self) -> bool {
        matches!(self, Self::OpenUntil(_))
    }
}

type Log<T> = Vec<(T, Option<TransactionId>)>;

const JOURNAL: usize = 0;
const OUTPUT: usize = 1;

#[derive(Default)]
struct State {
    journal: Log<Bytes>,
    output: Log<Record>,
    transactions: Vec<Status>,
    /// By transaction and topic, the markers that the coordinator skipped, and any written since.
    skipped: BTreeMap<(u64, usize), Option<Status>>,
    unloads: u64,
    epoch: u64,
    /// Whether every transaction stays in the middle of its commit.
    jammed: bool,
}

impl State {
    fn status(&self, number: u64) -> Status {
        match self.transactions[number as usize] {
            Status::OpenUntil(end) if end <= Instant::now() => Status::Aborted,
            status => status,
        }
    }

    /// `None` while the topic has no marker for the transaction.
    fn marker(&self, topic: usize, transaction: Option<TransactionId>) -> Option<Status> {
        let Some(TransactionId { number, .. }) = transaction else {
            return Some(Status::Committed);
        };
        let usual = Some(self.status(number)).filter(|status| !status.is_open());
        *self.skipped.get(&(number, topic)).unwrap_or(&usual)
    }

    fn trace<T>(&self, topic: usize, log: &Log<T>, id: TransactionId) -> Trace {
        let marker = self.marker(topic, Some(id));
        Trace {
            open: marker.is_none() && log.iter().any(|(_, within)| *within == Some(id)),
            aborted: marker == Some(Status::Aborted),
        }
    }

    /// The messages that a reader gets, with their places.
    fn visible<'a, T>(
        &'a self,
        topic: usize,
        log: &'a Log<T>,
    ) -> impl Iterator<Item = (u64, &'a T)> {
        let messages = (0..).zip(log);
        messages
            .map_while(move |(place, (it, within))| Some((place, it, self.marker(topic, *within)?)))
            .filter(|(.., status)| *status == Status::Committed)
            .map(|(place, message, _)| (place, message))
    }

    fn end(&mut self, id: TransactionId, status: Status, chance: &Chance) -> Result<()> {
        if self.jammed {
            let (subject, cause) = (id.to_string(), "it is committing".into());
            return Err(Error::InvalidTransactionStatus { subject, cause });
        }
        if !self.status(id.number).is_open() {
            return Err(Error::TransactionNotFound(id.to_string()));
        }
        self.transactions[id.number as usize] = status;
        for topic in [JOURNAL, OUTPUT] {
            if chance.fault(30) {
                self.skipped.insert((id.number, topic), None);
                self.unloads += 1;
            }
        }
        // As if another producer ended a transaction on each topic at once.
        let all = 0..self.transactions.len() as u64;
        let low_water = all.take_while(|&it| !self.status(it).is_open()).count() as u64;
        for (_, marker) in self.skipped.range_mut(..(low_water, JOURNAL)) {
            marker.get_or_insert(Status::Aborted);
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Cluster {
    state: Arc<Mutex<State>>,
    chance: Chance,
}

impl Cluster {
    pub fn new(chance: &Chance, checkpoint_zero: Value) -> Self {
        let journal = vec![(Line::Checkpoint(checkpoint_zero).encode(), None)];
        let state = State {
            journal,
            ..State::default()
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            chance: chance.clone(),
        }
    }

    /// Opens the producers, which fences all earlier ones.
    pub fn link(&self) -> ModelLink {
        let mut state = self.state();
        state.epoch += 1;
        ModelLink {
            cluster: self.clone(),
            epoch: state.epoch,
            unloads: state.unloads,
            lost_a_send: false,
            next_line: 0,
        }
    }

    pub fn jam(&self) {
        self.state().jammed = true;
    }

    /// What a consumer of the output sees.
    pub fn published(&self) -> Vec<Record> {
        let state = self.state();
        let visible = state.visible(OUTPUT, &state.output);
        visible.map(|(_, record)| record.clone()).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub struct ModelLink {
    cluster: Cluster,
    epoch: u64,
    unloads: u64,
    lost_a_send: bool,
    next_line: u64,
}

fn lost() -> Error {
    Error::Closed("the model".into())
}

impl ModelLink {
    async fn request<T>(&self, effect: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let fate = self.cluster.chance.travel().await;
        if fate == Fate::Lost {
            return Err(lost());
        }
        let reply = effect(&mut self.cluster.state());
        if fate == Fate::ReplyLost {
            Err(lost())
        } else {
            reply
        }
    }

    async fn produce(&self, effect: impl FnOnce(&mut State)) -> Result<()> {
        let unless_fenced = |state: &mut State| {
            let fenced = state.epoch != self.epoch;
            (!fenced).then(|| effect(state)).ok_or_else(lost)
        };
        self.request(unless_fenced).await
    }
}

#[async_trait]
impl Link for ModelLink {
    async fn register_schema(&mut self, _: &Option<Arc<Schema>>) -> Result<()> {
        Ok(())
    }

    async fn begin(&mut self, timeout: Duration) -> Result<TransactionId> {
        self.request(|state| {
            let number = state.transactions.len() as u64;
            state
                .transactions
                .push(Status::OpenUntil(Instant::now() + timeout));
            Ok(TransactionId {
                coordinator: 0,
                number,
            })
        })
        .await
    }

    async fn register(&mut self, _: TransactionId) -> Result<()> {
        self.request(|_| Ok(())).await
    }

    async fn commit(&mut self, id: TransactionId) -> Result<()> {
        self.request(|state| state.end(id, Status::Committed, &self.cluster.chance))
            .await
    }

    async fn abort(&mut self, id: TransactionId) -> Result<()> {
        self.request(|state| state.end(id, Status::Aborted, &self.cluster.chance))
            .await
    }

    async fn confirm_served(&mut self) -> Result<()> {
        self.request(|state| {
            (state.unloads == self.unloads)
                .then_some(())
                .ok_or_else(lost)
        })
        .await
    }

    async fn traces(&mut self, id: TransactionId) -> Result<Vec<Trace>> {
        let journal = self.request(|state| Ok(state.trace(JOURNAL, &state.journal, id)));
        let output = self.request(|state| Ok(state.trace(OUTPUT, &state.output, id)));
        Ok(vec![journal.await?, output.await?])
    }

    async fn mark(&mut self, topic: usize, id: TransactionId, with: Marker) -> Result<()> {
        self.request(|state| {
            let marker = state.skipped.entry((id.number, topic)).or_default();
            match with {
                Marker::Commit => marker.get_or_insert(Status::Committed),
                Marker::Abort => marker.insert(Status::Aborted),
            };
            Ok(())
        })
        .await
    }

    async fn send(&mut self, records: &[Record], within: Option<TransactionId>) -> Result<()> {
        let messages = records.iter().map(|record| (record.clone(), within));
        let sent = self.produce(|state| state.output.extend(messages)).await;
        self.lost_a_send |= sent.is_err();
        Ok(())
    }

    async fn flush(&mut self) -> Result<()> {
        if self.lost_a_send {
            Err(lost())
        } else {
            Ok(())
        }
    }

    async fn append(&mut self, line: Bytes, within: Option<TransactionId>) -> Result<()> {
        self.produce(|state| state.journal.push((line, within)))
            .await
    }

    async fn last_line_id(&mut self) -> Result<Option<MessageId>> {
        self.request(|state| {
            let last = state.visible(JOURNAL, &state.journal).last();
            Ok(last.map(|(entry, _)| MessageId { ledger: 0, entry }))
        })
        .await
    }

    async fn lines(&mut self, start: MessageId, last: MessageId) -> Result<Vec<Bytes>> {
        self.request(|state| {
            let lines = state.visible(JOURNAL, &state.journal);
            let wanted = lines.filter(|(place, _)| (start.entry..=last.entry).contains(place));
            Ok(wanted.map(|(_, line)| line.clone()).collect())
        })
        .await
    }

    async fn read_from(&mut self, start: Option<MessageId>) -> Result<()> {
        self.next_line = start.map_or(0, |id| id.entry);
        self.request(|_| Ok(())).await
    }

    async fn read(&mut self) -> Result<Bytes> {
        loop {
            let next = {
                let state = self.cluster.state();
                let mut lines = state.visible(JOURNAL, &state.journal);
                let next = lines.find(|&(place, _)| place >= self.next_line);
                next.map(|(place, line)| (place, line.clone()))
            };
            if let Some((place, line)) = next {
                self.next_line = place + 1;
                return Ok(line);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }
}
