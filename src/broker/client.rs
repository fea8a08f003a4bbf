//! One Pulsar cluster, and how to reach it.

use ml_pulsar_sdk::tls::TlsSettings;

use super::Auth;

#[derive(Clone, Debug)]
pub struct ClientSettings {
    /// `pulsar://` or `pulsar+ssl://`, then one or more hosts divided by commas.
    pub service_url: String,
    /// `http://` or `https://`, then one or more hosts divided by commas.
    pub web_service_url: String,
    pub tls: TlsSettings,
    pub auth: Auth,
}
