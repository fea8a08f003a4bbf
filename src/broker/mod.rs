//! The Pulsar protocol. Nothing else in the project knows it.

mod options;
mod topic;

pub use options::{Batching, Compression, Sharing, StartAt};
pub use topic::{InvalidName, Namespace, TopicName, TopicPattern};
