//! Hides secrets in what is shown, and puts them back when the masks return.

use std::sync::LazyLock;

use ml_pulsar_sdk::settings::{Field, Kind, Secret};
use regex::Regex;
use serde_json::Value;

use super::build::is_reference;
use super::invalid::Findings;
use super::{Map, entries, is_blank};

const MASK: &str = Secret::MASK;
const SECRET_WORDS: &str = r"passw|passphrase|pass\b|pwd|secret|token|credential|auth[-_.]?param|authorization|(?:api|access|private|cloud)[-_.]?key";

static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| pattern(SECRET_WORDS));

/// Each captures what comes before a credential and after it.
static CREDENTIALS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    let name = format!("[a-z0-9_.-]*(?:{SECRET_WORDS})[a-z0-9_.-]*");
    [
        // Users leave `/` and `@` unescaped in passwords, so this runs to the last `@`.
        pattern(r"(://[^ :/@]*:)\S*(@)"),
        pattern(r"(://)[^ :/@]+(@)"),
        // `user:password@host`, but not the XPath `ns:order/@id` or `ns:order[@id]`.
        pattern(r#"((?:^|["'])[^ :/@"']+:)[^ /]\S*[^ /\[](@)"#),
        pattern(&format!(r"((?:^|[?&;]|-D){name}=)[^&; ]+()")),
        pattern(&format!(r#"("{name}" *: *")(?:[^"\\]|\\.)+(")"#)),
    ]
});

/// In a JDBC URL only `&` ends a property, so a password may hold `@`, `;` and blanks.
static JDBC_CREDENTIALS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let name = format!("[a-z0-9_.-]*(?:{SECRET_WORDS})[a-z0-9_.-]*");
    [
        pattern(&format!(r"([?&]{name}=)[^&]+()")),
        pattern(r"^([^?]*?//[^:/?]*:)[^?]*(@)"),
    ]
});

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?i){source}")).expect("the patterns are fixed, and tested")
}

/// Masks the credentials inside URLs, connection strings, JVM flags and JSON text.
pub(super) fn in_text(text: &str) -> String {
    let mut text = text.to_owned();
    // Spares most commands the time that compiling the patterns takes.
    if text.contains(['@', '=', '"']) {
        let scheme = text.trim_start().get(..5);
        let credentials = match scheme.is_some_and(|it| it.eq_ignore_ascii_case("jdbc:")) {
            true => &JDBC_CREDENTIALS[..],
            false => &CREDENTIALS[..],
        };
        for credential in credentials {
            text = credential
                .replace_all(&text, format!("${{1}}{MASK}${{2}}"))
                .into_owned();
        }
    }
    text
}

/// A config as it may be shown. Without the connector's fields, any setting may be a secret.
pub(super) fn config(config: &Map, fields: Option<&[Field]>) -> Map {
    let setting = |key: &str, value: &Value| match fields
        .map(|fields| fields.iter().find(|field| field.key == key))
    {
        Some(Some(field)) if field.kind != Kind::Secret => within(value),
        Some(None) => guessed(key, value),
        _ => hidden(value),
    };
    let show = |key: &str, value: &Value| match key {
        "configs" => map_entries(value, setting),
        "secrets" => map_entries(value, |_, secret| hidden(secret)),
        // The keys here are topics, whose names say nothing about secrets.
        "inputSpecs" => map_entries(value, |_, spec| within(spec)),
        _ => within(value),
    };
    let shown = config.iter();
    shown
        .map(|(key, value)| (key.clone(), show(key, value)))
        .collect()
}

fn map_entries(object: &Value, show: impl Fn(&str, &Value) -> Value) -> Value {
    entries(object)
        .map(|(key, value)| (key.clone(), show(key, value)))
        .collect()
}

fn hidden(value: &Value) -> Value {
    match is_blank(value) || value.as_str().is_some_and(is_reference) {
        true => value.clone(),
        false => MASK.into(),
    }
}

fn guessed(key: &str, value: &Value) -> Value {
    match SECRET_KEY.is_match(key) {
        true => hidden(value),
        false => within(value),
    }
}

fn within(value: &Value) -> Value {
    match value {
        Value::String(text) if !is_reference(text) => in_text(text).into(),
        Value::Array(items) => items.iter().map(within).collect(),
        Value::Object(_) => map_entries(value, guessed),
        _ => value.clone(),
    }
}

/// Replaces each value that came back as it was `shown` with the `stored` one.
pub(super) fn restore(changes: &mut Map, shown: &Map, stored: &Map) {
    for (key, value) in changes {
        match (value, shown.get(key), stored.get(key)) {
            (value, Some(shown), Some(stored)) if value == shown => *value = stored.clone(),
            (Value::Object(inner), Some(Value::Object(shown)), Some(Value::Object(stored))) => {
                restore(inner, shown, stored);
            }
            _ => {}
        }
    }
}

/// Whether a mask stands where a secret should. A row of stars in a query's comment is no mask.
pub(super) fn is_within(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let blanked = text.replace(MASK, "x");
            text == MASK || (blanked != *text && in_text(&blanked) != blanked)
        }
        Value::Array(items) => items.iter().any(is_within),
        Value::Object(map) => map.values().any(is_within),
        _ => false,
    }
}

/// A mask that nothing was restored for would be sent to the target as a password.
pub(super) fn refuse_masks(config: &Map, findings: &mut Findings) {
    for (section, at) in [("configs", ""), ("secrets", "secrets.")] {
        let settings = config.get(section).into_iter().flat_map(entries);
        for (key, _) in settings.filter(|(_, value)| is_within(value)) {
            findings.refuse(format!(
                "{at}{key} holds the mask {MASK}: give the secret itself"
            ));
        }
    }
}
