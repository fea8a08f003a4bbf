//! The MongoDB change capture source of ml-pulsar.
