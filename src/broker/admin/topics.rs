//! Creating, listing and deleting topics.

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Admin, Call, found, segment};
use crate::broker::{Namespace, Result, TopicName};

impl Admin {
    /// Creates a topic without partitions. Says `false` if a topic of either kind has the name.
    pub async fn create_topic(&self, topic: &TopicName) -> Result<bool> {
        self.create(topic_path(topic)?, json!({})).await
    }

    /// Says `false` if a topic of either kind has the name.
    pub async fn create_partitioned_topic(&self, topic: &TopicName, count: u32) -> Result<bool> {
        let path = format!("{}/partitions", topic_path(topic)?);
        self.create(path, json!(count)).await
    }

    /// Deletes a topic of either kind, even one in use. Says whether it was there.
    pub async fn delete_topic(&self, topic: &TopicName) -> Result<bool> {
        #[derive(Deserialize)]
        struct Metadata {
            partitions: u32,
        }
        let path = topic_path(topic)?;
        match found(self.get(format!("{path}/partitions")).await)? {
            None => Ok(false),
            Some(Metadata { partitions: 0 }) => self.delete(format!("{path}?force=true")).await,
            Some(_) => self.delete(format!("{path}/partitions?force=true")).await,
        }
    }

    /// The namespace's persistent topics. A partitioned one appears as its partitions.
    pub async fn topics(&self, namespace: &Namespace) -> Result<Vec<TopicName>> {
        let names: Vec<String> = self.get(format!("persistent/{namespace}")).await?;
        Ok(names.iter().filter_map(|name| name.parse().ok()).collect())
    }

    /// The TTL that applies, whether the topic, its namespace or the broker sets it.
    pub async fn message_ttl_seconds(&self, topic: &TopicName) -> Result<Option<u64>> {
        let path = format!("{}/messageTTL?applied=true", topic_path(topic)?);
        let seconds: Option<u64> = self.get(path).await?;
        Ok(seconds.filter(|seconds| *seconds > 0))
    }

    /// Needs topic-level policies, which brokers have on by default.
    pub async fn disable_topic_ttl(&self, topic: &TopicName) -> Result<()> {
        let path = format!("{}/messageTTL?messageTTL=0", topic_path(topic)?);
        self.run(&Call::new(Method::POST, path)).await.map(drop)
    }
}

pub(super) fn topic_path(topic: &TopicName) -> Result<String> {
    let domain = match topic.is_persistent() {
        true => "persistent",
        false => "non-persistent",
    };
    let (namespace, name) = (topic.namespace(), segment(topic.local_name())?);
    Ok(format!("{domain}/{namespace}/{name}"))
}
