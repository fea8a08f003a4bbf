//! The Vespa sink, which speaks `/document/v1`.

mod client;
mod error;
mod operation;
mod settings;
mod sink;

use std::sync::Arc;

use ml_pulsar_sdk::settings::Settings;
use ml_pulsar_sdk::{Connector, Role};

pub const CONNECTOR: Connector = Connector {
    name: "vespa",
    description: "Feeds messages to Vespa as documents or as document operations",
    sink: Some(Role {
        java_class: "com.vinted.kafka.connect.vespa.VespaSinkConnector",
        fields: settings::SinkSettings::fields,
        build: |config| Ok(Arc::new(sink::FeedSink::new(config)?)),
    }),
    source: None,
};
