//! Sends that await their receipts, bounded in bytes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use pulsar::proto::CommandSendReceipt;
use tokio::sync::Notify;

use crate::broker::connection::{Event, Listener, REQUEST_TIMEOUT};
use crate::broker::{Error, MessageId, Result, TopicName, lock};

const WINDOW_BYTES: usize = 4 << 20;
/// Charged for each entry, so that tiny ones are bounded in number too.
const OVERHEAD_BYTES: usize = 1024;

/// Shared by the partitions of one topic. Its first failure is final.
#[derive(Default)]
pub struct Window {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    bytes: usize,
    last_stored: Option<MessageId>,
    failure: Option<Error>,
}

impl Window {
    pub async fn room(&self, topic: &TopicName) -> Result<()> {
        self.drain_to(WINDOW_BYTES, topic).await
    }

    /// Awaits every receipt, and gives the id in the latest.
    pub async fn flush(&self, topic: &TopicName) -> Result<Option<MessageId>> {
        self.drain_to(0, topic).await?;
        Ok(lock(&self.state).last_stored)
    }

    pub fn fail(&self, failure: Error) -> Error {
        let failure = lock(&self.state).failure.get_or_insert(failure).clone();
        self.changed.notify_one();
        failure
    }

    async fn drain_to(&self, bytes: usize, topic: &TopicName) -> Result<()> {
        loop {
            match &*lock(&self.state) {
                State {
                    failure: Some(failure),
                    ..
                } => return Err(failure.clone()),
                state if state.bytes <= bytes => return Ok(()),
                _ => {}
            }
            let progress = tokio::time::timeout(REQUEST_TIMEOUT, self.changed.notified());
            if progress.await.is_err() {
                return Err(self.fail(Error::Timeout(format!("a message sent to {topic}"))));
            }
        }
    }
}

/// One partition's part of a window. Its receipts come in the order of its sends.
pub struct Receipts {
    pub window: Arc<Window>,
    topic: TopicName,
    /// The sequence id and the charge of each send.
    awaited: Mutex<VecDeque<(u64, usize)>>,
}

impl Receipts {
    pub fn new(window: Arc<Window>, topic: TopicName) -> Arc<Self> {
        let awaited = Mutex::default();
        Arc::new(Self {
            window,
            topic,
            awaited,
        })
    }

    pub fn expect(&self, sequence: u64, bytes: usize) {
        let charge = bytes + OVERHEAD_BYTES;
        lock(&self.window.state).bytes += charge;
        lock(&self.awaited).push_back((sequence, charge));
    }

    fn settle(&self, receipt: &CommandSendReceipt) -> Result<()> {
        let oldest = lock(&self.awaited).pop_front();
        let (_, charge) = oldest
            .filter(|(sequence, _)| *sequence == receipt.sequence_id)
            .ok_or_else(|| {
                Error::Protocol(format!("a receipt from {} is out of turn", self.topic))
            })?;
        // Deduplication answers a sequence id that it has seen before with -1:-1.
        let id = receipt.message_id.as_ref().and_then(MessageId::from_wire);
        let id = id.ok_or_else(|| Error::NotStored(self.topic.to_string()))?;
        let mut state = lock(&self.window.state);
        state.bytes -= charge;
        state.last_stored = Some(id);
        self.window.changed.notify_one();
        Ok(())
    }
}

impl Listener for Receipts {
    fn hear(&self, event: Event) {
        let outcome = match event {
            Event::Receipt(receipt) => self.settle(&receipt),
            Event::Failed(failure) => Err(failure),
            Event::Message(..) => Ok(()),
        };
        if let Err(failure) = outcome {
            self.window.fail(failure);
        }
    }
}
