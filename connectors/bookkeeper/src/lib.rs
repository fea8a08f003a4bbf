//! The BookKeeper source and sink, on a client of their own.

mod client;
mod error;
mod settings;
mod sink;
mod source;

use std::sync::Arc;

use ml_pulsar_sdk::settings::Settings;
use ml_pulsar_sdk::{Connector, Role};

pub const CONNECTOR: Connector = Connector {
    name: "bookkeeper",
    description: "Reads the entries of BookKeeper ledgers, and writes messages as entries",
    sink: Some(Role {
        java_class: "onyx.plugin.bookkeeper/write-ledger",
        fields: settings::SinkSettings::fields,
        build: |config| Ok(Arc::new(sink::LedgerSink::new(config)?)),
    }),
    source: Some(Role {
        java_class: "onyx.plugin.bookkeeper/read-ledgers",
        fields: settings::SourceSettings::fields,
        build: |config| Ok(Arc::new(source::LedgerSource::new(config)?)),
    }),
};
