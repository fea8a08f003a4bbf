//! The Avro definition of a plan's rows, learnt from the types of their cells.

use std::collections::BTreeMap;
use std::sync::Arc;

use ml_pulsar_sdk::Schema;
use serde_json::json;

use super::table::Row;

/// A null cell has no type, so a column joins with its first value. As every field is optional,
/// each such version is compatible with the others.
#[derive(Default)]
pub struct Definition {
    types: BTreeMap<String, &'static str>,
    schema: Option<Arc<Schema>>,
}

impl Definition {
    /// Describes these rows, and all earlier ones.
    pub fn of(&mut self, rows: &[Row]) -> Arc<Schema> {
        for (column, kind) in rows.iter().flat_map(Row::types) {
            if !self.types.contains_key(column) {
                self.types.insert(column.to_owned(), avro_type(kind));
                self.schema = None;
            }
        }
        let describe = || {
            let fields = self.types.iter();
            let fields = fields.map(|(name, kind)| json!({"name": name, "type": ["null", kind]}));
            let record = json!({"type": "record", "name": "Row", "fields": Vec::from_iter(fields)});
            Arc::new(Schema::Json(record.to_string()))
        };
        self.schema.get_or_insert_with(describe).clone()
    }
}

/// A decimal has no fixed scale and a time may lack its zone, so only a string holds them whole.
fn avro_type(kind: &str) -> &'static str {
    match kind.strip_prefix("xs:").unwrap_or_default() {
        "boolean" => "boolean",
        "int" | "short" | "byte" | "unsignedShort" | "unsignedByte" => "int",
        "long" | "integer" | "unsignedInt" => "long",
        "float" => "float",
        "double" => "double",
        _ => "string",
    }
}
