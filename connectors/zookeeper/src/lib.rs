//! What the HBase and BookKeeper clients of ml-pulsar share.
