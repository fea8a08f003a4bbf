"""ml-pulsar beside Pulsar's Java runtime, on one broker and one counting target."""
