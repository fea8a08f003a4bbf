//! Messages of Pulsar's `PROTOBUF_NATIVE` schema.

use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use serde::Deserialize;

use super::{Undecodable, mismatch, unreadable};

/// Fields keep their declared names, and integers are numbers whatever their width.
const AS_DECLARED: SerializeOptions = SerializeOptions::new()
    .use_proto_field_name(true)
    .stringify_64_bit_integers(false)
    .skip_default_fields(false);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Definition {
    file_descriptor_set: String,
    root_message_type_name: String,
}

pub struct MessageType(MessageDescriptor);

impl MessageType {
    pub fn new(definition: &str) -> Result<Self, Undecodable> {
        let definition: Definition = serde_json::from_str(definition).map_err(unreadable)?;
        let files = BASE64_STANDARD.decode(definition.file_descriptor_set);
        let pool = DescriptorPool::decode(&files.map_err(unreadable)?[..]).map_err(unreadable)?;
        let name = definition.root_message_type_name;
        let root = pool.get_message_by_name(&name).map(Self);
        root.ok_or_else(|| unreadable(format!("it does not define {name}")))
    }

    pub fn to_json(&self, bytes: &[u8]) -> Result<Vec<u8>, Undecodable> {
        let message = DynamicMessage::decode(self.0.clone(), bytes).map_err(mismatch)?;
        let mut json = serde_json::Serializer::new(Vec::with_capacity(2 * bytes.len()));
        message
            .serialize_with_options(&mut json, &AS_DECLARED)
            .map_err(mismatch)?;
        Ok(json.into_inner())
    }
}
