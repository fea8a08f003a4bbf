//! How instances are doing, here and on other hosts.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::timeout;

use super::catalog::{Assignment, Entry, Slot, Tenure};
use super::{Error, Host};
use crate::definition::{Kind, Name};
use crate::runtime::{Report, State};

/// Status matters most when Pulsar is in trouble, so it does not wait long for the catalog.
const CATALOG_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq)]
pub struct InstanceStatus {
    /// `None` while the instance is stopped, or waits for a host.
    pub host: Option<String>,
    pub report: Report,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LocalReport {
    pub kind: Kind,
    pub name: Name,
    pub index: u32,
    pub report: Report,
}

impl Host {
    /// The instances on this host.
    pub fn local_reports(&self) -> Vec<LocalReport> {
        self.shared.supervisor.reports()
    }

    /// Every instance, in order.
    pub async fn status(&self, kind: Kind, name: &Name) -> Result<Vec<InstanceStatus>, Error> {
        let shared = &self.shared;
        let entry = self.last_known(kind, name).await?;
        let (here, elsewhere): (Vec<_>, _) = entry
            .assignments()
            .map(|(index, to)| (to.host.clone(), Tenure::new(name, index, to)))
            .partition(|(host, _)| *host == shared.identity.host && shared.is_member());
        let mut reports = shared.presence.ask(elsewhere).await;
        for (_, tenure) in here {
            reports.insert(tenure.index, shared.supervisor.report(&tenure));
        }
        let is_in_touch = shared.presence.is_in_touch();
        let status = |(index, slot): (u32, Slot)| InstanceStatus {
            report: reports
                .remove(&index)
                .unwrap_or_else(|| unreported(&slot, is_in_touch)),
            host: slot.assignment.map(|assignment| assignment.host),
        };
        Ok((0..).zip(entry.slots).map(status).collect())
    }

    /// An old copy of the catalog will do to describe a connector, but not to deny that it exists.
    async fn last_known(&self, kind: Kind, name: &Name) -> Result<Entry, Error> {
        let store = &self.shared.store;
        let find = || store.peek().find(kind, name).cloned();
        let is_current = store.check_link().is_ok()
            && timeout(CATALOG_LIMIT, store.catch_up()).await == Ok(Ok(()));
        if !is_current && find().is_err() {
            store.catch_up().await?;
        }
        find()
    }
}

fn unreported(slot: &Slot, is_in_touch: bool) -> Report {
    let state = match &slot.assignment {
        Some(Assignment { host, .. }) => State::Stalled {
            cause: match is_in_touch {
                true => format!("its host {host} does not answer"),
                false => format!("its host {host} cannot be asked while Pulsar is out of reach"),
            },
            since: Timestamp::now(),
        },
        None if slot.stopped => State::Stopped,
        None => State::Starting,
    };
    Report {
        state,
        ..Report::default()
    }
}
