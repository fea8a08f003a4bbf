//! The SQL source and sinks, for PostgreSQL, MySQL, MariaDB and SQLite.

pub mod client;
pub mod dialect;
pub mod error;
mod sink;
pub mod url;

pub use sink::{MARIADB_SINK, POSTGRES_SINK, SQLITE_SINK};
