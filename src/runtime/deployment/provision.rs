//! Creates what a connector needs in Pulsar, and removes it again.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use ml_pulsar_sdk::describe;
use serde_json::json;

use super::Deployment;
use crate::broker::{
    self, Access, Admin, Coordinator, Cursor, Namespace, Properties, Reader, Retention, Session,
    StartAt, TopicName,
};
use crate::runtime::journal::Line;
use crate::runtime::pulsar::{append, create_topic, input_partitions};
use crate::runtime::{Error, Flow, Plugin, SinkFlow, Topics, sink, source};

/// Journals have no subscription, so retention alone keeps them: for ever, and the newest bytes.
const JOURNAL_RETENTION: Retention = Retention {
    minutes: -1,
    megabytes: 64,
};
/// A property that tells our subscriptions from those of the Java runtime.
const OURS: &str = "ml-pulsar";
const ADMIN_CALLS_AT_ONCE: usize = 8;

/// Whether deleting a sink also deletes its subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cleanup {
    Never,
    /// Unless it still has a backlog.
    IfEmpty,
    Always,
}

pub async fn prepare_journals(admin: &Admin, journals: &Namespace) -> Result<(), Error> {
    admin.ensure_namespace(journals).await?;
    let policies = admin.policies(journals).await?;
    let keeps_enough = |it: Retention| it.minutes == -1 && it.megabytes != 0;
    if !policies.retention.is_some_and(keeps_enough) {
        admin.set_retention(journals, JOURNAL_RETENTION).await?;
    }
    if policies.deletes_inactive_topics != Some(false) {
        admin.keep_inactive_topics(journals).await?;
    }
    Ok(())
}

impl Deployment {
    /// Creates what is missing for a new connector, and returns what its user should know.
    pub async fn provision(&self, plugin: &Plugin) -> Result<Vec<String>, Error> {
        let session = self.client.session();
        if self.is_transactional() {
            Coordinator::connect(&session)
                .await
                .map_err(|error| match error {
                    broker::Error::TransactionsDisabled => Error::Refused(describe(&error)),
                    error => error.into(),
                })?;
        }
        if let (Flow::Sink(flow), Plugin::Sink(sink)) = (&self.job.flow, plugin) {
            self.create_subscription(&session, flow, sink.takeover_conflict())
                .await?;
        }
        self.create_journals().await?;
        self.create_output(&session).await
    }

    /// Catches up with an update. It creates no journal, since a lost one must not look new.
    pub async fn revise(&self) -> Result<Vec<String>, Error> {
        let notices = self.create_output(&self.client.session()).await?;
        self.delete_journals_from(self.journal_count()).await?;
        Ok(notices)
    }

    /// Removes all but dead letters and, if it is to be kept, the subscription.
    pub async fn remove(&self, cleanup: Cleanup) -> Result<Vec<String>, Error> {
        let mut notices = Vec::new();
        if let Flow::Sink(flow) = &self.job.flow {
            notices.extend(self.remove_subscription(flow, cleanup).await?);
            notices.extend(self.remove_dead_letter_topic(flow).await?);
        }
        self.delete_journals_from(0).await?;
        Ok(notices)
    }

    /// Gives each journal that is missing or empty its checkpoint zero.
    pub(super) async fn create_journals(&self) -> Result<(), Error> {
        let session = self.client.session();
        let zero = Line::Checkpoint(match self.job.flow {
            Flow::Sink(_) => json!(sink::Checkpoint::default()),
            Flow::Source(_) => json!(source::Checkpoint::new(Timestamp::now())),
        });
        for instance in 0..self.journal_count() {
            let topic = self.journal_topic(instance);
            let is_new = self.client.admin().create_topic(&topic).await?;
            if is_new
                || Reader::last_message_id_of(&session, &topic)
                    .await?
                    .is_none()
            {
                let mut journal = self
                    .open_journal(&session, instance, Access::Fencing)
                    .await?;
                append(&mut journal, zero.encode(), None).await?;
            }
        }
        Ok(())
    }

    /// The instances that have a journal.
    pub async fn journals_found(&self) -> Result<Vec<u32>, Error> {
        let topics = self.client.admin().topics(&self.journals).await?;
        let prefix = format!("{}-", self.incarnation);
        let instance = |topic: &TopicName| topic.local_name().strip_prefix(&prefix)?.parse().ok();
        Ok(topics.iter().filter_map(instance).collect())
    }

    async fn delete_journals_from(&self, first: u32) -> Result<(), Error> {
        for instance in self.journals_found().await? {
            if instance >= first {
                let topic = self.journal_topic(instance);
                self.client.admin().delete_topic(&topic).await?;
            }
        }
        Ok(())
    }

    async fn create_subscription(
        &self,
        session: &Session,
        flow: &SinkFlow,
        takeover_conflict: Option<String>,
    ) -> Result<(), Error> {
        for input in &flow.inputs {
            if let Topics::Named(topic) = input {
                create_topic(session, topic).await?;
            }
        }
        let (admin, name) = (self.client.admin(), &flow.subscription);
        let partitions = input_partitions(session, flow).await?;
        if let Some(conflict) = takeover_conflict {
            let found = for_each(&partitions, |it| admin.subscription_properties(it, name)).await?;
            let existing: Vec<Properties> = found.into_iter().flatten().collect();
            if !existing.is_empty() && !existing.iter().any(|it| it.contains_key(OURS)) {
                let problem = format!("the subscription {name} already exists, and {conflict}");
                return Err(Error::Refused(problem));
            }
        }
        let mark = Properties::from([(OURS.to_owned(), self.job.name.clone())]);
        for_each(&partitions, |it| {
            admin.create_subscription(it, name, flow.start_at, &mark)
        })
        .await?;
        Ok(())
    }

    async fn create_output(&self, session: &Session) -> Result<Vec<String>, Error> {
        let topic = match &self.job.flow {
            Flow::Sink(flow) => &flow.dead_letter_topic,
            Flow::Source(flow) => {
                create_topic(session, &flow.destination).await?;
                return Ok(Vec::new());
            }
        };
        let admin = self.client.admin();
        create_topic(session, topic).await?;
        let (partition, name) = (
            self.dead_letter_partition(session).await?,
            self.dead_letter_subscription(),
        );
        admin
            .create_subscription(&partition, &name, StartAt::Earliest, &Properties::new())
            .await?;

        let Err(error) = admin.keep_backlog(topic).await else {
            return Ok(Vec::new());
        };
        let is_at_risk = admin.discards_backlog(topic).await.unwrap_or(true);
        let warning = format!(
            "a message TTL or backlog quota may delete the dead letters in {topic}: {error}"
        );
        Ok(Vec::from_iter(is_at_risk.then_some(warning)))
    }

    /// The subscription's state on each partition that has it.
    pub(super) async fn cursors(&self, flow: &SinkFlow) -> Result<Vec<(TopicName, Cursor)>, Error> {
        let session = self.client.session();
        let mut partitions = Vec::new();
        for input in &flow.inputs {
            let alone = SinkFlow {
                inputs: vec![input.clone()],
                ..flow.clone()
            };
            match input_partitions(&session, &alone).await {
                Err(broker::Error::TopicNotFound(_)) => {}
                found => partitions.extend(found?),
            }
        }
        partitions.sort();
        partitions.dedup();
        let admin = self.client.admin();
        let cursors = for_each(&partitions, |it| admin.cursor(it, &flow.subscription)).await?;
        let pairs = partitions.into_iter().zip(cursors);
        Ok(pairs
            .filter_map(|(topic, cursor)| Some((topic, cursor?)))
            .collect())
    }

    async fn remove_subscription(
        &self,
        flow: &SinkFlow,
        cleanup: Cleanup,
    ) -> Result<Option<String>, Error> {
        if cleanup == Cleanup::Never {
            return Ok(None);
        }
        let (admin, name) = (self.client.admin(), &flow.subscription);
        let cursors = self.cursors(flow).await?;
        let backlog: u64 = cursors.iter().map(|(_, cursor)| cursor.backlog).sum();
        if backlog > 0 && cleanup == Cleanup::IfEmpty {
            return Ok(Some(format!(
                "kept the subscription {name}, which has a backlog of {backlog} entries; a sink of \
                 the same name continues it, and `pulsar-admin topics unsubscribe` drops it"
            )));
        }
        for_each(&cursors, |(topic, _)| {
            admin.delete_subscription(topic, name)
        })
        .await?;
        Ok(None)
    }

    /// Only a topic that was named after this sink, and that holds nothing, is deleted.
    async fn remove_dead_letter_topic(&self, flow: &SinkFlow) -> Result<Option<String>, Error> {
        let (admin, session) = (self.client.admin(), self.client.session());
        let (topic, name) = (&flow.dead_letter_topic, self.dead_letter_subscription());
        let partition = match self.dead_letter_partition(&session).await {
            Err(Error::Broker(broker::Error::TopicNotFound(_))) => return Ok(None),
            partition => partition?,
        };
        if self.dead_letters(0).await?.more {
            return Ok(Some(format!("kept the dead letters in {topic}")));
        }
        let own = topic.as_str() == format!("persistent://{}-DLQ", self.job.name);
        if own
            && !self.has_unreplayed().await?
            && admin
                .subscriptions(&partition)
                .await?
                .iter()
                .all(|it| *it == name)
        {
            match admin.delete_topic(topic).await {
                // Someone else made it for a role that can only produce and consume.
                Err(broker::Error::PermissionRefused { .. }) => {}
                deleted => return Ok(deleted.map(|_| None)?),
            }
        }
        admin.delete_subscription(&partition, &name).await?;
        Ok(None)
    }
}

pub(super) async fn for_each<'a, T, R, F>(
    items: &'a [T],
    call: impl Fn(&'a T) -> F,
) -> broker::Result<Vec<R>>
where
    F: Future<Output = broker::Result<R>>,
{
    let calls: Vec<F> = items.iter().map(call).collect();
    stream::iter(calls)
        .buffered(ADMIN_CALLS_AT_ONCE)
        .try_collect()
        .await
}
