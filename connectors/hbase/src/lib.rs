//! The HBase sink of ml-pulsar.
