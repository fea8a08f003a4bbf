//! The SQL source and sinks of ml-pulsar.
