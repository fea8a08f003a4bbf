//! What the HBase and BookKeeper clients of ml-pulsar share: both find their servers in ZooKeeper,
//! and call them in length-prefixed frames.

mod connection;
mod pool;
mod session;

pub use connection::{CallError, Connection, Protocol};
pub use pool::Pool;
pub use session::{Session, SessionError, Znode};
pub use zookeeper_client as zk;
