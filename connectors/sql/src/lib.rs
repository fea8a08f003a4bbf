//! The SQL source and sinks, for PostgreSQL, MySQL, MariaDB and SQLite.

pub mod client;
pub mod dialect;
pub mod error;
pub mod url;
