//! A driver's properties, from a URL's query or from a list of their own.

use std::path::PathBuf;

use ml_pulsar_sdk::settings::{Kind, Secret, Setting, Value};

/// Every property that names a file on the host.
const FILES: [&str; 8] = [
    "sslrootcert",
    "sslcert",
    "sslkey",
    "serverSslCert",
    "trustCertificateKeyStoreUrl",
    "clientCertificateKeyStoreUrl",
    "trustStore",
    "keyStore",
];

/// Names are matched in any letter case. As a setting it is `name=value;name=value`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Properties(Vec<(String, Secret)>);

impl Setting for Properties {
    const KIND: Kind = Kind::Secret;

    fn parse(value: &Value) -> Result<Self, String> {
        let mut properties = Self::default();
        let text = String::parse(value)?;
        for pair in text.split(';').filter(|pair| !pair.trim().is_empty()) {
            let (name, value) =
                (pair.split_once('=')).ok_or("must be pairs such as name=value;name=value")?;
            properties.set(name.trim(), value.trim().to_owned())?;
        }
        Ok(properties)
    }

    fn unset() -> Option<Self> {
        Some(Self::default())
    }

    fn files(value: &Value) -> Vec<PathBuf> {
        Self::parse(value).unwrap_or_default().paths().collect()
    }
}

impl Properties {
    pub fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
        if name.is_empty() || !name.chars().all(is_plain) {
            return Err("has a property whose name is not a plain word".into());
        }
        self.take(name);
        self.0.push((name.to_owned(), Secret::new(value)));
        Ok(())
    }

    /// Adds those of `other`, which win.
    pub fn overlay(mut self, other: Self) -> Self {
        for (name, value) in other.0 {
            self.take(&name);
            self.0.push((name, value));
        }
        self
    }

    /// Removes a property, so that those which nothing reads are left over.
    pub fn take(&mut self, name: &str) -> Option<String> {
        let place = (self.0.iter()).position(|(given, _)| given.eq_ignore_ascii_case(name))?;
        Some(self.0.remove(place).1.expose().to_owned())
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        self.take(name).filter(|value| !value.is_empty())
    }

    pub fn secret(&mut self, name: &str) -> Secret {
        Secret::new(self.take(name).unwrap_or_default())
    }

    pub fn file(&mut self, name: &str) -> Option<PathBuf> {
        debug_assert!(FILES.contains(&name), "{name} escapes the host's check");
        self.text(name).as_deref().map(file_of)
    }

    pub fn number(&mut self, name: &str) -> Result<Option<u32>, String> {
        let number = self.text(name).map(|text| text.parse()).transpose();
        number.map_err(|_| format!("needs a whole number for {name}"))
    }

    /// A name without a value is true.
    pub fn flag(&mut self, name: &str) -> Result<Option<bool>, String> {
        let flag = |text: String| match text.to_ascii_lowercase().as_str() {
            "" | "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("needs true or false for {name}")),
        };
        self.take(name).map(flag).transpose()
    }

    /// Matches in any letter case, and `-` as `_`.
    pub fn choice<T: Copy>(
        &mut self,
        name: &str,
        options: &[(&str, T)],
    ) -> Result<Option<T>, String> {
        let plain = |text: &str| text.trim().to_ascii_lowercase().replace('_', "-");
        let choose = |text: String| {
            let found = options.iter().find(|(word, _)| plain(word) == plain(&text));
            found.map(|&(_, option)| option).ok_or_else(|| {
                let words: Vec<&str> = options.iter().map(|&(word, _)| word).collect();
                format!("needs one of {} for {name}", words.join(", "))
            })
        };
        self.text(name).map(choose).transpose()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let is_file = |name: &str| FILES.iter().any(|file| file.eq_ignore_ascii_case(name));
        let given = self.0.iter();
        given
            .filter(move |(name, value)| is_file(name) && !value.expose().is_empty())
            .map(|(_, value)| file_of(value.expose()))
    }
}

/// Java's key stores are named by a path or by a `file:` URL.
fn file_of(text: &str) -> PathBuf {
    let path = text.strip_prefix("file://").or(text.strip_prefix("file:"));
    path.unwrap_or(text).into()
}
