//! Writes flat JSON objects as the Avro record that describes them demands, in JSON or in Avro.

use std::sync::Arc;

use foldhash::HashMap;
use ml_pulsar_sdk::Schema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::runtime::SchemaType;
use crate::runtime::json::{Object, not_json, quote, unquote};

/// The name of an Avro record, and the type of each field.
pub fn parse(definition: &str) -> Result<(String, Object<'static>), String> {
    #[derive(Deserialize)]
    struct Definition {
        name: String,
        fields: Vec<Field>,
    }
    #[derive(Deserialize)]
    struct Field {
        name: String,
        r#type: Value,
    }
    let Definition { name, fields } = serde_json::from_str(definition).map_err(not_json)?;
    let member = |field: Field| (field.name.into(), field.r#type.to_string().into());
    Ok((name, Object(fields.into_iter().map(member).collect())))
}

pub struct Rows {
    pub schema: Arc<Schema>,
    columns: Vec<Column>,
    /// By the name that the source gives it.
    places: HashMap<String, usize>,
}

struct Column {
    name: String,
    kind: Kind,
    nullable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    /// Takes any JSON, which is how a decimal keeps its digits.
    String,
}

impl Rows {
    pub fn new(name: &str, types: &Object<'_>, schema_type: SchemaType) -> Result<Self, String> {
        let (mut columns, mut fields) = (Vec::new(), Vec::new());
        let mut originals = HashMap::default();
        for (original, given) in &types.0 {
            let name = avro_name(original);
            if let Some(other) = originals.insert(name.clone(), original) {
                return Err(format!(
                    "has the fields {other} and {original}, which are both {name} in Avro: rename one"
                ));
            }
            let given: Value = serde_json::from_str(given).map_err(not_json)?;
            let nullable = given[0] == "null" && given[2].is_null();
            let kind = Kind::deserialize(if nullable { &given[1] } else { &given });
            let kind =
                kind.map_err(|_| format!("gives {original} the unsupported type {given}"))?;
            fields.push(match nullable {
                true => json!({"name": name, "type": given, "default": null}),
                false => json!({"name": name, "type": given}),
            });
            columns.push(Column {
                name,
                kind,
                nullable,
            });
        }
        let definition = json!({"type": "record", "name": avro_name(name), "fields": fields});
        let names = types.0.iter().map(|(name, _)| name.to_string());
        Ok(Self {
            schema: Arc::new(match schema_type {
                SchemaType::Avro => Schema::Avro(definition.to_string()),
                _ => Schema::Json(definition.to_string()),
            }),
            columns,
            places: names.zip(0..).collect(),
        })
    }

    pub fn encode(&self, json: &[u8]) -> Result<Vec<u8>, String> {
        let row = Object::parse(json)?;
        let mut cells = vec![None; self.columns.len()];
        for (name, cell) in row.0.iter().filter(|(_, cell)| cell != "null") {
            let place = self.places.get(&**name);
            cells[*place
                .ok_or_else(|| format!("has a field {name} that its definition lacks"))?] =
                Some(&**cell);
        }
        // Writing the datum also checks each cell's type.
        let mut datum = Vec::with_capacity(json.len());
        for (column, cell) in self.columns.iter().zip(&cells) {
            let Column { name, kind, .. } = column;
            let misfit = || format!("has a field {name} that is not of the type {kind:?}");
            column.put(&mut datum, *cell).ok_or_else(misfit)?;
        }
        if let Schema::Avro(_) = *self.schema {
            return Ok(datum);
        }
        let members = self.columns.iter().zip(cells).map(|(column, cell)| {
            let cell = match cell {
                Some(json) if column.kind == Kind::String && !json.starts_with('"') => {
                    quote(json).into()
                }
                cell => cell.unwrap_or("null").into(),
            };
            (column.name.as_str().into(), cell)
        });
        Ok(Object(members.collect()).to_json().into_bytes())
    }
}

impl Column {
    fn put(&self, datum: &mut Vec<u8>, cell: Option<&str>) -> Option<()> {
        if self.nullable {
            put_long(datum, cell.is_some().into());
        }
        let Some(cell) = cell else {
            return self.nullable.then_some(());
        };
        // A number may come as a string, as infinity must.
        let text = unquote(cell).ok()?;
        match self.kind {
            Kind::Boolean => datum.push(text.parse::<bool>().ok()?.into()),
            Kind::Int => put_long(datum, text.parse::<i32>().ok()?.into()),
            Kind::Long => put_long(datum, text.parse().ok()?),
            Kind::Float => datum.extend(text.parse::<f32>().ok()?.to_le_bytes()),
            Kind::Double => datum.extend(text.parse::<f64>().ok()?.to_le_bytes()),
            Kind::String => {
                put_long(datum, text.len().try_into().ok()?);
                datum.extend(text.as_bytes());
            }
        }
        Some(())
    }
}

fn put_long(datum: &mut Vec<u8>, value: i64) {
    prost::encoding::encode_varint(((value << 1) ^ (value >> 63)).cast_unsigned(), datum);
}

/// The broker refuses a name with anything but letters, digits and `_`, or with a digit first.
fn avro_name(name: &str) -> String {
    let name = name.replace(|it: char| !it.is_alphabetic() && !it.is_ascii_digit(), "_");
    match name.starts_with(|it: char| !it.is_ascii_digit()) {
        true => name,
        false => format!("_{name}"),
    }
}
