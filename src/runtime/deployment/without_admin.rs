//! Prepares a sink through the binary protocol alone, where the brokers' HTTP service is unknown.

use super::Deployment;
use crate::broker::{Consumer, ConsumerSettings, Sharing, StartAt, TopicName};
use crate::runtime::pulsar::input_partitions;
use crate::runtime::{Error, Flow, Plugin};

const REMEDY: &str = "give --web-service-url, the brokers' HTTP service";

impl Deployment {
    /// Makes the subscriptions by using them, and returns what the user should know.
    pub async fn provision_without_admin(&self, plugin: &Plugin) -> Result<String, Error> {
        let (Flow::Sink(flow), Plugin::Sink(sink), 0) =
            (&self.job.flow, plugin, self.journal_count())
        else {
            return Err(Error::Refused(format!(
                "a source or an EFFECTIVELY_ONCE sink keeps its state in topics that must be set \
                 up first: {REMEDY}"
            )));
        };
        if let Some(conflict) = sink.takeover_conflict() {
            return Err(Error::Refused(format!(
                "if the subscription is a Java sink's, {conflict}; or, to have that checked, {REMEDY}"
            )));
        }
        let session = self.client.session();
        let inputs = input_partitions(&session, flow).await?;
        self.touch(
            flow.subscription.clone(),
            flow.sharing,
            &inputs,
            flow.start_at,
        )
        .await?;
        let letters = [self.dead_letter_partition(&session).await?];
        self.touch(
            self.dead_letter_subscription(),
            Sharing::Shared,
            &letters,
            StartAt::Earliest,
        )
        .await?;
        Ok(format!(
            "a message TTL or backlog quota may delete the dead letters in {}; to exempt them, {REMEDY}",
            flow.dead_letter_topic
        ))
    }

    async fn touch(
        &self,
        subscription: String,
        sharing: Sharing,
        partitions: &[TopicName],
        start_at: StartAt,
    ) -> Result<(), Error> {
        let settings = ConsumerSettings {
            subscription,
            sharing,
            receiver_queue: Some(1),
        };
        let mut consumer = Consumer::new(&self.client, settings);
        consumer.subscribe_all(partitions, start_at).await?;
        Ok(consumer.close().await?)
    }
}
