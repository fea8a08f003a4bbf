//! Finds the field updates that add up when they are repeated.

use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A `match` nested deeper than this is assumed to add up, which bounds the work.
const DEEPEST_MATCH: usize = 8;

pub fn accumulating_field(fields: &str) -> Option<String> {
    let mut fields = members(fields).into_iter();
    let found = fields.find(|(name, change)| accumulates(change, name.ends_with(']'), 0));
    found.map(|(name, _)| name)
}

/// Removing an array's element by its index takes another one each time.
fn accumulates(change: &RawValue, is_by_index: bool, depth: usize) -> bool {
    let is_replace =
        |(name, value): &(String, &RawValue)| name == "operation" && value.get() == "\"replace\"";
    let mut operations = members(change.get()).into_iter();
    operations.any(|(operation, operand)| match operation.as_str() {
        "increment" | "decrement" | "multiply" | "divide" => true,
        // Weighted sets and tensors take an object, whose entries replace.
        "add" => operand.get().starts_with('['),
        "remove" => is_by_index,
        "modify" => !members(operand.get()).iter().any(is_replace),
        "match" => depth == DEEPEST_MATCH || accumulates(operand, true, depth + 1),
        _ => false,
    })
}

/// An object's members, with those of a repeated name. Any other value has none.
fn members(json: &str) -> Vec<(String, &RawValue)> {
    let mut reader = serde_json::Deserializer::from_str(json);
    reader.deserialize_map(Members).unwrap_or_default()
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
