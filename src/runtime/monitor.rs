//! What an instance says about itself.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use ml_pulsar_sdk::Fault;
use serde::{Deserialize, Serialize};
use tracing::Instrument;

use super::backoff::{Backoff, Patience};
use super::measures::{Counts, Measures, Minute};
pub(super) use super::outage::Side;
use super::outage::{Outage, RELAPSE};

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
    /// Dropped because the settings say so.
    pub ignored: u64,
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
    /// When a source last completed a run.
    pub last_success: Option<Timestamp>,
}

impl Report {
    pub fn totals(&self) -> Counts {
        Counts {
            received: self.received,
            written: self.written,
            system_errors: self.system_errors.count,
            connector_errors: self.connector_errors.count,
        }
    }
}

impl Report {
    /// Whether it is a source that has read to its end, and that only a trigger will run again.
    pub fn is_finished(&self) -> bool {
        let outcome = self.run.as_ref().map(|run| run.outcome);
        outcome == Some(RunOutcome::Completed) && self.next_run.is_none()
    }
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
pub struct Monitor(Arc<Mutex<Observed>>);

#[derive(Debug, Default)]
struct Observed {
    report: Report,
    /// At most one for each side. The latest is shown, as the other may have passed unseen.
    outages: Vec<Outage>,
    measures: Measures,
    minute: Minute,
    seen: Option<Instant>,
}

impl Monitor {
    pub fn report(&self) -> Report {
        self.lock().report.clone()
    }

    pub fn measures(&self) -> Measures {
        let observed = self.lock();
        Measures {
            this_minute: observed.minute.share_of(observed.report.totals()),
            ..observed.measures.clone()
        }
    }

    pub(super) fn time_write(&self, took: Duration) {
        self.lock().measures.write.add(took);
    }

    pub(super) fn time_commit(&self, took: Duration) {
        self.lock().measures.commit.add(took);
    }

    pub fn fail(&self, cause: String) {
        tracing::error!("failed: {cause}");
        self.lock().report.state = State::Failed { cause };
    }

    pub(super) fn edit(&self, change: impl FnOnce(&mut Report)) {
        change(&mut self.lock().report);
    }

    pub(super) fn count_received(&self, records: usize) {
        self.edit(|report| {
            report.received += records as u64;
            report.last_received = Some(Timestamp::now());
        });
    }

    /// Logs the start of an outage, not every retry.
    pub(super) fn stall(&self, side: Side, cause: &str) {
        let mut observed = self.lock();
        let incidents = match side {
            Side::Pulsar => &mut observed.report.system_errors,
            Side::Target => &mut observed.report.connector_errors,
        };
        incidents.note(cause);
        let known = observed.outages.extract_if(.., |it| it.side == side).next();
        let mut outage = known.unwrap_or_else(|| Outage::begin(side, cause));
        outage.note(cause);
        observed.outages.push(outage);
        observed.derive_state();
    }

    pub(super) fn clear(&self, side: Side) {
        let mut observed = self.lock();
        let mut outages = observed.outages.iter_mut();
        if let Some(outage) = outages.find(|it| it.side == side && it.eased.is_none()) {
            outage.eased = Some(tokio::time::Instant::now());
            tokio::spawn(self.clone().end_outages().in_current_span());
        }
        observed.derive_state();
    }

    async fn end_outages(self) {
        tokio::time::sleep(RELAPSE).await;
        let outages = &mut self.lock().outages;
        let over = outages.extract_if(.., |outage| outage.is_over());
        over.for_each(Outage::end);
    }

    /// Calls the connector until it succeeds, and shows the instance as stalled until then.
    pub(super) async fn insist<T, F>(&self, mut call: impl FnMut() -> F) -> T
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let (mut backoff, mut patience) = (Backoff::default(), Patience::default());
        loop {
            match patience.bear(call()).await {
                Ok(value) => {
                    self.clear(Side::Target);
                    return value;
                }
                Err(fault) => self.stall(Side::Target, &fault.to_string()),
            }
            backoff.wait().await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Observed> {
        let mut observed = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        observed.catch_up();
        observed
    }
}

impl Observed {
    fn derive_state(&mut self) {
        let present = || self.outages.iter().filter(|it| it.eased.is_none());
        let since = present().map(|outage| outage.since).min();
        self.report.state = match present().next_back().zip(since) {
            Some((latest, since)) => State::Stalled {
                cause: latest.cause.clone(),
                since,
            },
            None => State::Running,
        };
    }

    /// Brings up to date what depends on the time. It must precede any change.
    fn catch_up(&mut self) {
        let now = Instant::now();
        self.minute.turn(now, self.report.totals());
        if let (Some(last), State::Stalled { .. }) = (self.seen.replace(now), &self.report.state) {
            self.measures.stalled += now - last;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn trouble_that_returns_at_once_is_the_same_outage() {
        let monitor = Monitor::default();
        monitor.stall(Side::Target, "full");
        let first = monitor.report().state;
        for (pause, is_same) in [(RELAPSE / 2, true), (RELAPSE * 2, false)] {
            monitor.clear(Side::Target);
            tokio::time::sleep(pause).await;
            monitor.stall(Side::Target, "full");
            tokio::time::sleep(RELAPSE * 2).await;
            assert_eq!(monitor.report().state == first, is_same);
        }
    }

    #[tokio::test]
    async fn status_names_the_latest_obstacle_that_is_not_cleared() {
        for [first, second] in [[Side::Pulsar, Side::Target], [Side::Target, Side::Pulsar]] {
            let monitor = Monitor::default();
            let shown = || match monitor.report().state {
                State::Stalled { cause, .. } => Some(cause),
                _ => None,
            };
            monitor.stall(first, "earlier");
            monitor.stall(second, "later");
            assert_eq!(shown().as_deref(), Some("later"));
            monitor.clear(second);
            assert_eq!(shown().as_deref(), Some("earlier"));
            monitor.clear(first);
            assert_eq!(shown(), None);
        }
    }
}
