//! HTTP digest authentication (RFC 7616) as MarkLogic asks for it: MD5, with `qop=auth`.

use std::sync::atomic::{AtomicU32, Ordering};

use md5::{Digest, Md5};
use ml_pulsar_sdk::settings::Secret;
use uuid::Uuid;

use crate::multipart::parameters;

/// A server's challenge, which serves many requests.
#[derive(Debug)]
pub struct Nonce {
    realm: String,
    value: String,
    opaque: Option<String>,
    client_nonce: String,
    uses: AtomicU32,
}

impl Nonce {
    /// Reads a `WWW-Authenticate` header, if it offers this kind of digest.
    pub fn parse(header: &str) -> Option<Self> {
        let start = header.to_ascii_lowercase().find("digest ")? + "digest ".len();
        let fields: Vec<_> = parameters(&header[start..], ',').collect();
        let field = |wanted: &str| {
            let mut named = fields.iter();
            let found = named.find(|(name, _)| name.eq_ignore_ascii_case(wanted));
            found.map(|(_, value)| value.clone())
        };
        let is_md5 = field("algorithm").is_none_or(|name| name.eq_ignore_ascii_case("MD5"));
        let offers_auth = field("qop")?.split(',').any(|qop| qop.trim() == "auth");
        (is_md5 && offers_auth).then_some(Self {
            realm: field("realm")?,
            value: field("nonce")?,
            opaque: field("opaque"),
            client_nonce: Uuid::new_v4().simple().to_string(),
            uses: AtomicU32::new(0),
        })
    }

    /// The `Authorization` header for a request, whose `target` is its encoded path and query.
    pub fn answer(&self, user: &str, password: &Secret, method: &str, target: &str) -> String {
        let (nonce, client_nonce) = (&self.value, &self.client_nonce);
        let count = self.uses.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        let count = format!("{count:08x}");
        let login = hash(&[user, &self.realm, password.expose()]);
        let request = hash(&[method, target]);
        let response = hash(&[&login, nonce, &count, client_nonce, "auth", &request]);
        let mut header = format!(
            "Digest username={}, realm={}, nonce={}, uri=\"{target}\", response=\"{response}\", \
             qop=auth, nc={count}, cnonce=\"{client_nonce}\"",
            quote(user),
            quote(&self.realm),
            quote(nonce),
        );
        if let Some(opaque) = &self.opaque {
            header += &format!(", opaque={}", quote(opaque));
        }
        header
    }
}

fn hash(fields: &[&str]) -> String {
    hex::encode(Md5::digest(fields.join(":")))
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_the_example_of_rfc_2617() {
        let header = r#"Digest realm="testrealm@host.com", qop="auth,auth-int",
            nonce="dcd98b7102dd2f0e8b11d0f600bfb0c093", opaque="5ccc069c""#;
        let nonce = Nonce {
            client_nonce: "0a4f113b".to_owned(),
            ..Nonce::parse(header).unwrap()
        };
        let answer = || {
            nonce.answer(
                "Mufasa",
                &Secret::new("Circle Of Life"),
                "GET",
                "/dir/index.html",
            )
        };
        assert!(answer().contains("response=\"6629fae49393a05397450978507c4ef1\""));
        assert!(answer().contains("nc=00000002"));
    }

    #[test]
    fn passes_over_other_challenges() {
        assert!(Nonce::parse(r#"Basic realm="public""#).is_none());
        let sha = r#"Digest realm="r", qop="auth", nonce="n", algorithm=SHA-256"#;
        assert!(Nonce::parse(sha).is_none());
    }
}
