//! The sink for Elasticsearch 7 and 8 and for OpenSearch, which share one bulk API.

mod client;
mod error;
mod settings;
mod sink;

use std::sync::Arc;

use ml_pulsar_sdk::settings::Settings;
use ml_pulsar_sdk::{Connector, Role};

pub const CONNECTOR: Connector = Connector {
    name: "elastic_search",
    description: "Writes messages to Elasticsearch or OpenSearch as documents",
    sink: Some(Role {
        java_class: "org.apache.pulsar.io.elasticsearch.ElasticSearchSink",
        fields: settings::SinkSettings::fields,
        build: |config| Ok(Arc::new(sink::BulkSink::new(config)?)),
    }),
    source: None,
};
