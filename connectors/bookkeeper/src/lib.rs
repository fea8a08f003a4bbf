//! The BookKeeper source and sink of ml-pulsar.
