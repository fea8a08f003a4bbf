//! The HTTP client of every connector.

use std::io::{self, Write};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::{Client, ClientBuilder, Response};

use crate::tls::{TlsError, TlsSettings};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Transport(reqwest::Error),
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        // A URL can be long, and can hold a secret.
        Self::Transport(error.without_url())
    }
}

/// A client that sends credentials only where it is told: it follows no redirect and ignores the
/// environment's proxies. `None` means the default [`TlsSettings`], which cost nothing until used.
pub fn client(tls: Option<&TlsSettings>) -> Result<Client, HttpError> {
    Ok(builder(tls)?.build()?)
}

/// The same as [`client`], for further settings.
pub fn builder(tls: Option<&TlsSettings>) -> Result<ClientBuilder, TlsError> {
    let tls = tls.unwrap_or(&TlsSettings::default()).client_config()?;
    Ok(Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("ml-pulsar/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connect_timeout(CONNECT_TIMEOUT))
}

/// Reads a reply's whole body, unless it has more than `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Bytes, HttpError> {
    let announced = response.content_length().unwrap_or(0);
    if announced > limit as u64 {
        return Err(HttpError::TooLarge(limit));
    }
    let mut body = BytesMut::with_capacity(announced as usize);
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(HttpError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.freeze())
}

/// A request's body for `Content-Encoding: gzip`. It is compressed off the runtime's threads.
pub async fn gzip(body: Bytes) -> io::Result<Bytes> {
    let compress = move || {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&body)?;
        encoder.finish().map(Bytes::from)
    };
    tokio::task::spawn_blocking(compress).await?
}
