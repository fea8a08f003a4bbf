//! Lays flags over the keys of a file.

use ml_pulsar_sdk::settings::Config;
use serde::Serialize;

use super::error::Error;

/// The flags that were given, under the keys that they serialize as.
pub fn given(flags: &impl Serialize) -> Result<Config, Error> {
    let mut keys: Config = serde_json::to_value(flags)
        .and_then(serde_json::from_value)
        .map_err(Error::usage)?;
    keys.retain(|_, value| !value.is_null());
    Ok(keys)
}
