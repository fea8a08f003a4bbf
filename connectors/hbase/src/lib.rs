//! The HBase sink, which speaks the region servers' own protocol or that of the REST gateway.

mod client;
mod clock;
mod error;
mod row;
mod settings;
mod sink;

use std::sync::Arc;

use ml_pulsar_sdk::settings::Settings;
use ml_pulsar_sdk::{Connector, Role};

pub const CONNECTOR: Connector = Connector {
    name: "hbase",
    description: "Writes each message to a row of an HBase table",
    sink: Some(Role {
        java_class: "org.apache.pulsar.io.hbase.sink.HbaseGenericRecordSink",
        fields: settings::SinkSettings::fields,
        build: |config| Ok(Arc::new(sink::TableSink::new(config)?)),
    }),
    source: None,
};
