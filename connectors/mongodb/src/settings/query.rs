//! The settings that hold MongoDB's extended JSON.

use ml_pulsar_sdk::settings::{self, Config, Kind, List, Problem, Setting, Settings, Value};
use mongodb::bson::{Bson, Document};

const FILTERS: &str = "snapshot.collection.filter.overrides";

ml_pulsar_sdk::settings! {
    pub struct SnapshotFilters {
        /// The collections, as `database.collection`, of which a snapshot reads only a part.
        #[key = "snapshot.collection.filter.overrides"]
        collections: List,
        /// The JSON query for each, with its `database.collection` in place of the star.
        #[key = "snapshot.collection.filter.overrides.*"]
        _queries: Option<String>,
    }
}

/// Each collection's full name, with its query.
pub fn snapshot_filters(config: &Config) -> Result<Vec<(String, Document)>, Vec<Problem>> {
    let names = SnapshotFilters::parse(config)?.collections.0.into_iter();
    let filters = names.map(|name| {
        let Query(query) = settings::read(config, &format!("{FILTERS}.{name}"), None)?;
        Ok((name, query))
    });
    filters
        .collect::<Result<_, Problem>>()
        .map_err(|it| vec![it])
}

struct Query(Document);

impl Setting for Query {
    const KIND: Kind = Kind::Text;

    fn parse(value: &Value) -> Result<Self, String> {
        match bson(value)? {
            Bson::Document(query) => Ok(Self(query)),
            _ => Err("must be a JSON object".into()),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pipeline(pub Vec<Document>);

impl Setting for Pipeline {
    const KIND: Kind = Kind::Text;

    fn parse(value: &Value) -> Result<Self, String> {
        let stages = bson(value)?;
        let stages = stages.as_array().and_then(|stages| {
            let stages = stages.iter().map(|stage| stage.as_document().cloned());
            stages.collect()
        });
        stages
            .map(Self)
            .ok_or("must be a JSON array of stages".into())
    }
}

/// Reads JSON that is given as text or in place.
fn bson(value: &Value) -> Result<Bson, String> {
    let parsed = match value {
        Value::String(text) => serde_json::from_str(text),
        _ => serde_json::from_str(&value.to_string()),
    };
    parsed.map_err(|error| format!("is not extended JSON with double quotes: {error}"))
}
