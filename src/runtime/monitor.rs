//! What an instance says about itself.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const INCIDENTS_KEPT: usize = 10;

/// An instance's status. Counters start at zero when a host takes the instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub state: State,
    /// How often the instance has started again from its journal or subscription.
    pub restarts: u64,
    pub received: u64,
    /// Confirmed by the target (a sink) or committed to the topic (a source).
    pub written: u64,
    pub retries: u64,
    pub dead_letters: u64,
    /// Delivered again, yet already behind the position that the target stores.
    pub skipped: u64,
    pub last_received: Option<Timestamp>,
    /// Trouble with Pulsar.
    pub system_errors: Incidents,
    /// Trouble with the target, and rejected records.
    pub connector_errors: Incidents,
    pub next_run: Option<Timestamp>,
    /// A source's current run, or else its last one.
    pub run: Option<RunRecord>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum State {
    #[default]
    Starting,
    Running,
    /// Held up by something that it keeps trying.
    Stalled {
        cause: String,
        since: Timestamp,
    },
    /// Ended by something that only an operator can mend.
    Failed {
        cause: String,
    },
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incidents {
    pub count: u64,
    /// Oldest first.
    pub latest: Vec<Incident>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    pub text: String,
    pub at: Timestamp,
}

impl Incidents {
    pub(super) fn note(&mut self, text: &str) {
        self.count += 1;
        self.latest.retain(|incident| incident.text != text);
        if self.latest.len() == INCIDENTS_KEPT {
            self.latest.remove(0);
        }
        let (text, at) = (text.to_owned(), Timestamp::now());
        self.latest.push(Incident { text, at });
    }
}

/// One run of a source. It is stored in the journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    /// Counts from 1.
    pub number: u64,
    /// The last of [`Orders::triggers`](super::Orders::triggers) that this run answers.
    pub trigger: u64,
    pub started: Timestamp,
    pub ended: Option<Timestamp>,
    pub records: u64,
    pub estimate: Option<u64>,
    pub outcome: RunOutcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunOutcome {
    Running,
    Completed,
    /// Ended by a reset of the source's offsets.
    Abandoned,
}

/// Written by an instance, read by whoever runs it.
#[derive(Clone, Debug, Default)]
pub struct Monitor(Arc<Mutex<Report>>);

impl Monitor {
    pub fn report(&self) -> Report {
        self.edit().clone()
    }

    pub fn fail(&self, cause: String) {
        tracing::error!("failed: {cause}");
        self.edit().state = State::Failed { cause };
    }

    pub(super) fn edit(&self) -> MutexGuard<'_, Report> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Logs the start of an outage and each change of its cause, not every retry.
    pub(super) fn stall(&self, cause: &str) {
        let mut report = self.edit();
        let since = match &report.state {
            State::Stalled { cause: known, .. } if known == cause => return,
            State::Stalled { since, .. } => *since,
            _ => Timestamp::now(),
        };
        tracing::warn!("stalled: {cause}");
        let cause = cause.to_owned();
        report.state = State::Stalled { cause, since };
    }

    pub(super) fn flow(&self) {
        let before = std::mem::replace(&mut self.edit().state, State::Running);
        if before != State::Running {
            tracing::info!("running");
        }
    }
}
