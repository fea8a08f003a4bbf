//! Pulsar's transactions as far as the journal relies on them: readers stop before an open one,
//! fencing does not touch them, and the coordinator commits whatever happened to arrive.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use ml_pulsar_sdk::Record;
use serde_json::Value;
use tokio::time::Instant;

use super::{Chance, Fate};
use crate::broker::{Error, MessageId, Result, TransactionId};
use crate::runtime::journal::{Line, Link};

#[derive(Clone, Copy, PartialEq)]
enum Status {
    OpenUntil(Instant),
    Committed,
    Aborted,
}

type Log<T> = Vec<(T, Option<TransactionId>)>;

#[derive(Default)]
struct State {
    journal: Log<Bytes>,
    output: Log<Record>,
    transactions: Vec<Status>,
    epoch: u64,
}

impl State {
    fn status(&self, transaction: Option<TransactionId>) -> Status {
        match transaction.map(|id| self.transactions[id.number as usize]) {
            Some(Status::OpenUntil(end)) if end <= Instant::now() => Status::Aborted,
            Some(status) => status,
            None => Status::Committed,
        }
    }

    /// The messages that a reader gets, with their places.
    fn visible<'a, T>(&'a self, log: &'a Log<T>) -> impl Iterator<Item = (u64, &'a T)> {
        let messages = (0..).zip(log);
        messages
            .map(|(place, (message, within))| (place, message, self.status(*within)))
            .take_while(|(.., status)| !matches!(status, Status::OpenUntil(_)))
            .filter(|(.., status)| *status == Status::Committed)
            .map(|(place, message, _)| (place, message))
    }

    fn end(&mut self, id: TransactionId, status: Status) -> Result<()> {
        if !matches!(self.status(Some(id)), Status::OpenUntil(_)) {
            return Err(Error::TransactionNotFound(id.to_string()));
        }
        self.transactions[id.number as usize] = status;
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
            lost_a_send: false,
            next_line: 0,
        }
    }

    /// What a consumer of the output sees.
    pub fn published(&self) -> Vec<Record> {
        let state = self.state();
        let visible = state.visible(&state.output);
        visible.map(|(_, record)| record.clone()).collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

pub struct ModelLink {
    cluster: Cluster,
    epoch: u64,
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
        self.request(|state| state.end(id, Status::Committed)).await
    }

    async fn abort(&mut self, id: TransactionId) -> Result<()> {
        self.request(|state| state.end(id, Status::Aborted)).await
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
            let last = state.visible(&state.journal).last();
            Ok(last.map(|(entry, _)| MessageId { ledger: 0, entry }))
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
                let mut lines = state.visible(&state.journal);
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
