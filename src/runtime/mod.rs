//! Moves records between a connector and Pulsar, under a guarantee.

mod job;
mod monitor;
mod schedule;

pub use job::{Flow, Guarantee, Job, Plugin, SinkFlow, SourceFlow, Topics};
pub use monitor::{Incident, Incidents, Monitor, Report, RunOutcome, RunRecord, State};
pub use schedule::{InvalidSchedule, Schedule};
