//! Schemas as the broker's registry holds them.

use bytes::{Buf, BufMut};
use ml_pulsar_sdk::Schema;
use pulsar::proto::schema::Type;
use pulsar::proto::{self, KeyValue};

type Constructor = fn(String) -> Schema;

/// The protocol's number for each kind of schema but a pair, and Java's name for it.
const KINDS: [(Type, &str, Constructor); 21] = [
    (Type::None, "BYTES", |_| Schema::Bytes),
    (Type::None, "NONE", |_| Schema::Bytes),
    (Type::String, "STRING", |_| Schema::Text),
    (Type::Bool, "BOOLEAN", |_| Schema::Boolean),
    (Type::Int8, "INT8", |_| Schema::Int8),
    (Type::Int16, "INT16", |_| Schema::Int16),
    (Type::Int32, "INT32", |_| Schema::Int32),
    (Type::Int64, "INT64", |_| Schema::Int64),
    (Type::Float, "FLOAT", |_| Schema::Float),
    (Type::Double, "DOUBLE", |_| Schema::Double),
    (Type::Date, "DATE", |_| Schema::Date),
    (Type::Time, "TIME", |_| Schema::Time),
    (Type::Timestamp, "TIMESTAMP", |_| Schema::Timestamp),
    (Type::Instant, "INSTANT", |_| Schema::Instant),
    (Type::LocalDate, "LOCAL_DATE", |_| Schema::LocalDate),
    (Type::LocalTime, "LOCAL_TIME", |_| Schema::LocalTime),
    (Type::LocalDateTime, "LOCAL_DATE_TIME", |_| {
        Schema::LocalDateTime
    }),
    (Type::Json, "JSON", Schema::Json),
    (Type::Avro, "AVRO", Schema::Avro),
    (
        Type::ProtobufNative,
        "PROTOBUF_NATIVE",
        Schema::ProtobufNative,
    ),
    (Type::Protobuf, "PROTOBUF", Schema::Protobuf),
];

const ENCODING: &str = "kv.encoding.type";

/// `None` for a kind that this release does not know.
pub fn from_wire(schema: &proto::Schema) -> Option<Schema> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let kind = Type::try_from(schema.r#type).ok()?;
    if kind != Type::KeyValue {
        let (.., make) = KINDS.iter().find(|(number, ..)| *number == kind)?;
        return Some(make(text(&schema.schema_data)));
    }
    let property = |name: &str| {
        let found = schema.properties.iter().find(|it| it.key == name);
        found.map(|it| it.value.as_str())
    };
    let mut definitions = &schema.schema_data[..];
    let mut half = |name: &str| {
        let length = usize::try_from(definitions.try_get_i32().ok()?).unwrap_or(0);
        let definition = text(definitions.split_off(..length)?);
        let kind = property(&format!("{name}.schema.type")).unwrap_or("BYTES");
        let (.., make) = KINDS.iter().find(|(_, name, _)| *name == kind)?;
        Some(Box::new(make(definition)))
    };
    Some(Schema::KeyValue {
        key: half("key")?,
        value: half("value")?,
        separated: property(ENCODING) == Some("SEPARATED"),
    })
}

pub fn to_wire(schema: &Schema) -> proto::Schema {
    let mut wire = proto::Schema::default();
    let Schema::KeyValue {
        key,
        value,
        separated,
    } = schema
    else {
        let (kind, _, definition) = parts(schema);
        wire.set_type(kind);
        wire.schema_data = definition.into();
        return wire;
    };
    wire.set_type(Type::KeyValue);
    let encoding = if *separated { "SEPARATED" } else { "INLINE" };
    let mut properties = vec![(ENCODING.to_owned(), encoding)];
    for (name, half) in [("key", key), ("value", value)] {
        let (_, kind, definition) = parts(half);
        wire.schema_data.put_u32(definition.len() as u32);
        wire.schema_data.put_slice(definition.as_bytes());
        for (property, text) in [("name", name), ("type", kind), ("properties", "{}")] {
            properties.push((format!("{name}.schema.{property}"), text));
        }
    }
    let pair = |(key, value): (String, &str)| KeyValue {
        key,
        value: value.to_owned(),
    };
    wire.properties = properties.into_iter().map(pair).collect();
    wire
}

fn parts(schema: &Schema) -> (Type, &'static str, &str) {
    let definition = schema.definition().unwrap_or_default();
    let found = KINDS
        .iter()
        .find(|(.., make)| make(definition.into()) == *schema);
    let (kind, name, _) = found.unwrap_or(&KINDS[0]);
    (*kind, name, definition)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_schema_survives_the_registry() {
        for (.., make) in KINDS {
            let schema = make("{}".into());
            let pair = Schema::KeyValue {
                key: Box::new(Schema::Int32),
                value: Box::new(schema.clone()),
                separated: true,
            };
            for schema in [schema, pair] {
                assert_eq!(from_wire(&to_wire(&schema)), Some(schema));
            }
        }
    }
}
