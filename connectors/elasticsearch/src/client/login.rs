//! The three ways to log in, of which one may be set.

use base64::prelude::{BASE64_STANDARD, Engine};
use ml_pulsar_sdk::settings::{Problem, Secret};
use reqwest::header::HeaderValue;

use crate::settings::Connection;

pub fn authorization(connection: &Connection) -> Result<Option<HeaderValue>, Problem> {
    let basic = match (&connection.username, &connection.password) {
        (Some(user), Some(password)) => {
            Some(BASE64_STANDARD.encode(format!("{user}:{}", password.expose())))
        }
        (Some(_), None) => return Err(Problem::new("password", "is required with username")),
        (None, Some(_)) => return Err(Problem::new("username", "is required with password")),
        (None, None) => None,
    };
    let logins = [
        ("username", "Basic", basic.as_deref()),
        (
            "token",
            "Bearer",
            connection.token.as_ref().map(Secret::expose),
        ),
        (
            "apiKey",
            "ApiKey",
            connection.api_key.as_ref().map(Secret::expose),
        ),
    ];
    let mut given = logins
        .into_iter()
        .filter_map(|(key, scheme, credential)| Some((key, scheme, credential?)));
    let Some((key, scheme, credential)) = given.next() else {
        return Ok(None);
    };
    if let Some((other, ..)) = given.next() {
        let complaint = format!("is another login than {key}: set only one of them");
        return Err(Problem::new(other, complaint));
    }
    let mut header = HeaderValue::try_from(format!("{scheme} {}", credential.trim()))
        .map_err(|_| Problem::new(key, "holds a line break or another control character"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}
