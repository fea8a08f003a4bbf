//! The body of a bulk write: each document's content and metadata.

use ml_pulsar_sdk::Record;
use ml_pulsar_sdk::settings::Problem;
use ml_pulsar_sdk::sink::Item;
use serde_json::{Map, Value, json};

use crate::client::Body;
use crate::settings::{Format, Problems, SinkSettings};

const CAPABILITIES: [&str; 5] = ["read", "update", "insert", "execute", "node-update"];

pub struct Documents {
    /// A whole header line, or nothing.
    content_type: String,
    collections: Vec<String>,
    permissions: Vec<Value>,
    topic_as_collection: bool,
    properties_as_metadata: bool,
}

impl Documents {
    pub fn new(settings: &SinkSettings) -> Result<Self, Vec<Problem>> {
        let mut problems = Problems::default();
        let content_type = problems.check(content_type(settings));
        let permissions = problems.check(permissions(&settings.permissions.0));
        problems.finish(|| {
            Some(Self {
                content_type: content_type?
                    .map_or_else(String::new, |it| format!("Content-Type: {it}\r\n")),
                collections: settings.collections.0.clone(),
                permissions: permissions?,
                topic_as_collection: settings.topic_as_collection,
                properties_as_metadata: settings.properties_as_metadata,
            })
        })
    }

    /// Metadata is stored as XML, which cannot hold every character.
    pub fn check(&self, record: &Record) -> Result<(), String> {
        let is_unfit =
            |text: &str| text.contains(|it| it < ' ' && !matches!(it, '\t' | '\n' | '\r'));
        let mut properties = record.properties.iter();
        if self.properties_as_metadata
            && properties.any(|(name, value)| name.is_empty() || is_unfit(name) || is_unfit(value))
        {
            return Err("a property has no name or holds a control character".to_owned());
        }
        Ok(())
    }

    /// The items that have a value. A default metadata part goes wherever the metadata changes.
    pub fn body(&self, items: &[Item], boundary: &str) -> Body {
        let opening = format!(
            "--{boundary}\r\n{}Content-Disposition: attachment; filename=\"",
            self.content_type
        );
        let part_bytes = opening.len() + items.first().map_or(0, |it| it.identity.len()) + 16;
        let mut body = Body::with_capacity(part_bytes * items.len() + 512, items.len());
        for run in items.chunk_by(|a, b| self.share_metadata(a, b)) {
            body.add_text(&self.metadata_part(run, boundary));
            for item in run {
                if let Some(content) = &item.record.value {
                    body.add_text(&opening);
                    body.add_text(&item.identity);
                    body.add_text("\"\r\n\r\n");
                    body.add_document(content.clone());
                    body.add_text("\r\n");
                }
            }
        }
        body.add_text(&format!("--{boundary}--\r\n"));
        body
    }

    fn share_metadata(&self, a: &Item, b: &Item) -> bool {
        let (from_a, from_b) = (&a.origin.entry, &b.origin.entry);
        let same_partition =
            || from_a.partition == from_b.partition && from_a.topic == from_b.topic;
        (!self.topic_as_collection || same_partition())
            && (!self.properties_as_metadata || a.record.properties == b.record.properties)
    }

    fn metadata_part(&self, run: &[Item], boundary: &str) -> String {
        let Some(Item { record, origin, .. }) = run.iter().find(|it| it.record.value.is_some())
        else {
            return String::new();
        };
        let mut collections = self.collections.clone();
        if self.topic_as_collection {
            let entry = &origin.entry;
            collections.push(entry.topic.to_string());
            // The Java connector's documents have only this one, so existing queries name it.
            collections.extend(entry.partition.map(|_| entry.partition_name()));
        }
        // Empty lists are left out, so that the user's default collections still apply.
        let mut metadata = Map::new();
        if !collections.is_empty() {
            metadata.insert("collections".to_owned(), collections.into());
        }
        if !self.permissions.is_empty() {
            metadata.insert("permissions".to_owned(), self.permissions.clone().into());
        }
        if self.properties_as_metadata && !record.properties.is_empty() {
            let values = record.properties.iter().cloned().collect();
            metadata.insert("metadataValues".to_owned(), values);
        }
        format!(
            "--{boundary}\r\nContent-Type: application/json\r\n\
             Content-Disposition: inline; category=metadata\r\n\r\n{}\r\n",
            Value::Object(metadata)
        )
    }
}

fn permissions(items: &[String]) -> Result<Vec<Value>, Problem> {
    let problem = |complaint: String| Err(Problem::new("mlDocumentPermissions", complaint));
    let (pairs, []) = items.as_chunks() else {
        return problem("must hold pairs of a role and a capability".to_owned());
    };
    let permission = |[role, written]: &[String; 2]| {
        let capability = written.to_ascii_lowercase().replace('_', "-");
        if !CAPABILITIES.contains(&capability.as_str()) {
            let known = CAPABILITIES.join(", ");
            return Err(format!("must give {role} one of {known}, not {written:?}"));
        }
        Ok(json!({"role-name": role, "capabilities": [capability]}))
    };
    pairs
        .iter()
        .map(permission)
        .collect::<Result<_, _>>()
        .or_else(problem)
}

/// The format that MarkLogic gives a document for its URI's sake, whatever the request says.
fn format_by_suffix(settings: &SinkSettings) -> Option<Format> {
    let suffix = settings
        .uri
        .suffix
        .as_ref()
        .filter(|_| settings.transfer.transform.is_none());
    match suffix?.rsplit_once('.')?.1 {
        "json" => Some(Format::Json),
        "xml" => Some(Format::Xml),
        "txt" => Some(Format::Text),
        _ => None,
    }
}

fn format_by_type(mime_type: &str) -> Option<Format> {
    let essence = mime_type.split(';').next()?.trim().to_ascii_lowercase();
    match essence.rsplit(['/', '+']).next()? {
        "json" => Some(Format::Json),
        "xml" => Some(Format::Xml),
        _ => essence.starts_with("text/").then_some(Format::Text),
    }
}

/// Whether MarkLogic refuses every document that is not JSON.
pub fn is_parsed_as_json(settings: &SinkSettings) -> bool {
    format_by_suffix(settings) == Some(Format::Json)
}

/// Nothing tells MarkLogic the format, so it stores JSON and XML without parsing or indexing them.
pub fn binary_notice(settings: &SinkSettings) -> Option<String> {
    let notice = "without mlDocumentFormat or mlDocumentURISuffix, MarkLogic stores a document as \
                  an unchecked binary unless its id has a known extension";
    let suffix = settings.uri.suffix.as_deref().unwrap_or_default();
    let is_untold = settings.format == Format::Unknown && settings.mime_type.is_none();
    (is_untold && !suffix.contains('.')).then(|| notice.to_owned())
}

fn content_type(settings: &SinkSettings) -> Result<Option<&str>, Problem> {
    let mime_type = settings.mime_type.as_deref();
    let is_well_formed =
        |it: &str| it.contains('/') && it.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !mime_type.is_none_or(is_well_formed) {
        let complaint = "must be a MIME type, such as application/json";
        return Err(Problem::new("mlDocumentMimeType", complaint));
    }
    let usual = match settings.format {
        Format::Json => "application/json",
        Format::Xml => "application/xml",
        Format::Text => "text/plain",
        Format::Binary => "application/octet-stream",
        Format::Unknown => return Ok(mime_type),
    };
    for (key, implied) in [
        ("mlDocumentURISuffix", format_by_suffix(settings)),
        ("mlDocumentMimeType", mime_type.and_then(format_by_type)),
    ] {
        if implied.is_some_and(|implied| implied != settings.format) {
            let complaint =
                format!("contradicts {key}, from which MarkLogic would take the format");
            return Err(Problem::new("mlDocumentFormat", complaint));
        }
    }
    Ok(mime_type.or(Some(usual)))
}
