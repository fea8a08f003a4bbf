//! Where hosts keep their state in Pulsar.
//!
//! Retention is a namespace's policy, so each kind of state has a namespace of its own.

use std::time::Duration;

use uuid::Uuid;

use super::Error;
use crate::broker::{self, Client, Namespace, Retention, TopicName};
use crate::definition::Name;
use crate::runtime::{Backoff, Deployment, Job, prepare_journals};

pub const DEFAULT_STATE_NAMESPACE: &str = "ml-pulsar/default";

/// Short, so that after an outage all hosts are back at about the same time.
pub const RECONNECT: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));

const KEEP_ALL: Retention = Retention {
    minutes: -1,
    megabytes: -1,
};
const KEEP_NOTHING: Retention = Retention {
    minutes: 0,
    megabytes: 0,
};

#[derive(Clone)]
pub struct Topics {
    pub client: Client,
    state: Namespace,
}

impl Topics {
    pub fn new(client: Client, state: Namespace) -> Self {
        Self { client, state }
    }

    pub fn catalog(&self) -> TopicName {
        self.state.topic("catalog")
    }

    pub fn presence(&self) -> TopicName {
        self.state.with_suffix("-presence").topic("presence")
    }

    pub fn deployment(&self, incarnation: Uuid, job: Job) -> Deployment {
        Deployment::new(self.client.clone(), self.journals(), incarnation, job)
    }

    /// A connector's own namespace must exist, as in Java. A host that may not look takes it that
    /// it does, since the connector may well use no topic there.
    pub async fn check_home(&self, name: &Name) -> Result<(), Error> {
        let admin = self.client.admin();
        let home = format!("{}/{}", name.tenant, name.namespace).parse::<Namespace>();
        let home = home.map_err(|error| Error::Invalid(error.to_string()))?;
        let missing = match admin.namespace_exists(&home).await {
            Ok(true) | Err(broker::Error::PermissionRefused { .. }) => return Ok(()),
            Ok(false) if admin.tenant_exists(&name.tenant).await? => "Namespace",
            Ok(false) => "Tenant",
            Err(error) => return Err(error.into()),
        };
        Err(Error::Invalid(format!("{missing} does not exist")))
    }

    /// Creates what is missing. It changes nothing that is right already, and then needs few rights.
    pub async fn prepare(&self) -> Result<(), Error> {
        self.prepare_topic(&self.catalog(), KEEP_ALL).await?;
        tokio::try_join!(self.prepare_presence(), self.prepare_journals()).map(drop)
    }

    pub async fn prepare_presence(&self) -> Result<(), Error> {
        self.prepare_topic(&self.presence(), KEEP_NOTHING).await
    }

    pub async fn prepare_journals(&self) -> Result<(), Error> {
        Ok(prepare_journals(self.client.admin(), &self.journals()).await?)
    }

    fn journals(&self) -> Namespace {
        self.state.with_suffix("-journals")
    }

    async fn prepare_topic(&self, topic: &TopicName, retention: Retention) -> Result<(), Error> {
        let (admin, namespace) = (self.client.admin(), topic.namespace());
        admin.ensure_namespace(&namespace).await?;
        let policies = admin.policies(&namespace).await?;
        if policies.retention != Some(retention) {
            self.require_unshared(topic).await?;
            admin.set_retention(&namespace, retention).await?;
        }
        if policies.deletes_inactive_topics != Some(false) {
            admin.keep_inactive_topics(&namespace).await?;
        }
        // A reader is a subscription too, and a TTL would move a slow one past unread messages.
        if policies.message_ttl_seconds != Some(0) {
            admin.disable_namespace_ttl(&namespace).await?;
        }
        if !admin.topics(&namespace).await?.contains(topic) {
            admin.create_topic(topic).await?;
        }
        Ok(())
    }

    /// Changing the retention of other people's topics would fill disks or lose their messages.
    async fn require_unshared(&self, ours: &TopicName) -> Result<(), Error> {
        let namespace = ours.namespace();
        let topics = self.client.admin().topics(&namespace).await?;
        let is_foreign =
            |topic: &&TopicName| *topic != ours && !topic.local_name().starts_with("__");
        match topics.iter().find(is_foreign) {
            Some(topic) => Err(Error::Invalid(format!(
                "the namespace {namespace} is in use by {topic}; the hosts need a state namespace of their own"
            ))),
            None => Ok(()),
        }
    }
}
