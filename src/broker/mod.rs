//! The Pulsar protocol. Nothing else in the project knows it.

mod auth;
mod client;
mod entry;
mod error;
mod options;
mod topic;

pub use auth::Auth;
pub use client::ClientSettings;
pub use entry::{Entry, Message, MessageId};
pub use error::{Error, Result};
pub use options::{Batching, Compression, Sharing, StartAt};
pub use topic::{InvalidName, Namespace, TopicName, TopicPattern};
