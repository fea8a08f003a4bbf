//! The drivers' ports, on a real Pulsar.

mod input;
mod link;
mod partitions;
mod stored;

pub use input::{Replay, TopicInput};
pub use link::{PlainOutput, PulsarLink, append};
pub use partitions::{Share, changed, input_partitions};
pub use stored::{Stored, last_checkpoint};
