//! The drivers' ports, on a real Pulsar.

mod input;
mod link;
mod partitions;
mod schemas;
mod stored;

pub use input::{Replay, TopicInput};
pub use link::{Outputs, PlainOutput, PulsarLink, append};
pub use partitions::{Share, changed, input_partitions, partitions_of};
pub use stored::{Stored, last_checkpoint};
