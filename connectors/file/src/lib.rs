//! The file source and sink and the data generator of ml-pulsar.
