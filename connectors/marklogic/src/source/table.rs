//! A reply of `/v1/rows`. Values stay as the server wrote them, so long numbers keep every digit.

use std::collections::BTreeMap;

use ml_pulsar_sdk::{Key, Record};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::settings::OpticSettings;

/// A double, and so JavaScript, keeps this many characters of a number exact.
const EXACT_DIGITS: usize = 15;

#[derive(Default, Deserialize)]
pub struct Table {
    #[serde(default)]
    columns: Vec<Column>,
    pub rows: Vec<Row>,
    #[serde(skip)]
    pub bytes: usize,
    #[serde(skip)]
    pub timestamp: String,
}

#[derive(Deserialize)]
struct Column {
    name: String,
}

/// By each column's full name.
#[derive(Deserialize)]
pub struct Row(BTreeMap<String, Cell>);

#[derive(Serialize, Deserialize)]
struct Cell {
    #[serde(rename = "type")]
    kind: String,
    value: Option<Box<RawValue>>,
}

impl Table {
    pub fn column_names(&self) -> Vec<&str> {
        match self.rows.first() {
            Some(row) if self.columns.is_empty() => row.0.keys().map(String::as_str).collect(),
            _ => self.columns.iter().map(|it| it.name.as_str()).collect(),
        }
    }

    /// Whole documents and other nodes have no order.
    pub fn is_sortable(&self, column: &str) -> bool {
        let mut cells = self.rows.iter().filter_map(|row| row.0.get(column));
        cells.all(|cell| cell.kind.contains(':') || cell.value.is_none())
    }
}

/// Whether a column's full name is `written`, or ends in it.
pub fn is_named(name: &str, written: &str) -> bool {
    let qualifier = name.strip_suffix(written);
    qualifier.is_some_and(|it| it.is_empty() || it.ends_with('.'))
}

impl Row {
    /// A value as a plan can take it back: a long number becomes text.
    pub fn value(&self, column: &str) -> Option<Value> {
        let text = self.0.get(column)?.value.as_ref()?.get();
        match serde_json::from_str(text) {
            Ok(Value::Number(_)) if text.len() > EXACT_DIGITS => Some(text.into()),
            value => value.ok(),
        }
    }

    /// The name and type of each column that has a value.
    pub fn types(&self) -> impl Iterator<Item = (&str, &str)> {
        let cells = self.0.iter().filter(|(_, cell)| cell.value.is_some());
        cells.map(|(name, cell)| (name.as_str(), cell.kind.as_str()))
    }

    pub fn record(&self, settings: &OpticSettings) -> serde_json::Result<Record> {
        let key = settings.key_column.as_ref().and_then(|written| {
            match self.value(self.0.keys().find(|name| is_named(name, written))?)? {
                Value::String(text) => Some(text),
                value => Some(value.to_string()),
            }
        });
        let content = if settings.column_types {
            serde_json::to_vec(&self.0)?
        } else {
            let values = self.0.iter().map(|(name, cell)| (name, &cell.value));
            serde_json::to_vec(&values.collect::<BTreeMap<_, _>>())?
        };
        Ok(Record {
            key: key.map(Key::Text),
            value: Some(content.into()),
            ..Record::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::settings::parsed;

    #[test]
    fn long_numbers_keep_every_digit() {
        let row = r#"{
            "v.id": {"type": "xs:long", "value": 9007199254740993},
            "v.paid": {"type": "null", "value": null},
            "v.sum": {"type": "xs:decimal", "value": 123456789012345678.90}
        }"#;
        let row: Row = serde_json::from_str(row).unwrap();
        let record = row
            .record(&parsed(json!({"mlOpticKeyColumn": "id"})))
            .unwrap();
        let content = r#"{"v.id":9007199254740993,"v.paid":null,"v.sum":123456789012345678.90}"#;
        assert_eq!(record.value.unwrap(), content);
        assert_eq!(record.key.unwrap().as_bytes(), b"9007199254740993");
        assert_eq!(row.value("v.sum"), Some(json!("123456789012345678.90")));
        assert_eq!(row.value("v.paid"), None);
    }
}
