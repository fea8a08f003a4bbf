//! The producers of a source's records, or of a sink's dead letters.

use std::borrow::Cow;

use foldhash::HashMap;
use futures::future::try_join_all;
use ml_pulsar_sdk::Record;

use super::partitions::create_topic;
use crate::broker::{
    self, Namespace, ProducerSettings, Session, TopicName, TopicProducer, TransactionId,
};
use crate::runtime::Error;
use crate::runtime::dead_letter::enclose_schema;
use crate::runtime::journal::{Destination, IfAbsent};

pub struct OutputSettings {
    pub producer: ProducerSettings,
    /// Whether every record for the instance's own output has the producer's schema.
    pub knows_schema: bool,
    pub for_dead_letters: bool,
    /// That of destinations which name none.
    pub namespace: Namespace,
}

pub struct Outputs {
    session: Session,
    settings: OutputSettings,
    /// The instance's own, and then those that records have named.
    topics: Vec<OpenTopic>,
    /// Places in `topics`. Several spellings may share one.
    places: HashMap<Destination, usize>,
}

struct OpenTopic {
    partitions: Vec<TopicName>,
    producer: TopicProducer,
}

impl Outputs {
    pub async fn open(
        session: &Session,
        partitions: &[TopicName],
        settings: OutputSettings,
    ) -> broker::Result<Self> {
        let (producer, knows_schema) = (settings.producer.clone(), settings.knows_schema);
        let own = OpenTopic::open(session, partitions.into(), producer, knows_schema, None).await?;
        Ok(Self {
            session: session.clone(),
            settings,
            topics: vec![own],
            places: HashMap::default(),
        })
    }

    pub async fn add(&mut self, destination: &Destination, absent: IfAbsent) -> Result<(), Error> {
        if self.places.contains_key(destination) {
            return Ok(());
        }
        let topic = self.resolve(destination)?;
        if absent == IfAbsent::Create {
            create_topic(&self.session, &topic).await?;
        }
        let partitions = match self.session.partitions(&topic).await {
            Err(broker::Error::TopicNotFound(_)) if absent == IfAbsent::Skip => return Ok(()),
            partitions => partitions?,
        };
        let is_it = |open: &OpenTopic| open.partitions[0] == partitions[0];
        let place = self.topics.iter().position(is_it);
        let place = place.unwrap_or(self.topics.len());
        if place == self.topics.len() {
            let settings = ProducerSettings {
                schema: None,
                ..self.settings.producer.clone()
            };
            let beside = Some(&self.topics[0].producer);
            let opening = OpenTopic::open(&self.session, partitions, settings, false, beside);
            self.topics.push(opening.await?);
        }
        self.places.insert(destination.clone(), place);
        Ok(())
    }

    fn resolve(&self, destination: &str) -> Result<TopicName, Error> {
        let topic = match destination.contains('/') {
            true => destination.parse().ok().filter(TopicName::is_persistent),
            false => Some(self.settings.namespace.topic(destination)),
        };
        topic.ok_or_else(|| Error::Refused(format!("{destination} is no persistent topic's name")))
    }

    pub fn close_destinations(&mut self) {
        self.topics.truncate(1);
        self.places.clear();
    }

    pub fn own_partitions(&self) -> &[TopicName] {
        &self.topics[0].partitions
    }

    pub fn partitions(&self) -> impl Iterator<Item = &TopicName> {
        self.topics.iter().flat_map(|topic| &topic.partitions)
    }

    pub fn partitions_of(&self, destinations: &[Destination]) -> Vec<TopicName> {
        let topics = self.others(destinations);
        topics.flat_map(|it| &it.partitions).cloned().collect()
    }

    fn others(&self, destinations: &[Destination]) -> impl Iterator<Item = &OpenTopic> {
        let places = destinations.iter().filter_map(|it| self.places.get(it));
        places.map(|&place| &self.topics[place])
    }

    fn producer(&mut self, record: &Record) -> broker::Result<&mut TopicProducer> {
        let place = match &record.destination {
            None => 0,
            Some(destination) => *(self.places.get(destination))
                .ok_or_else(|| broker::Error::Closed(destination.to_string()))?,
        };
        Ok(&mut self.topics[place].producer)
    }

    pub async fn register_schema(&mut self, record: &Record) -> broker::Result<()> {
        self.producer(record)?.register(&record.schema).await
    }

    pub async fn send(
        &mut self,
        records: &[Record],
        within: Option<TransactionId>,
    ) -> broker::Result<()> {
        let mut records = Cow::from(records);
        // Inputs need not agree on a schema, and a letter must go out whatever its topic has seen.
        if self.settings.for_dead_letters {
            for letter in records.to_mut() {
                match self.register_schema(letter).await {
                    Err(broker::Error::IncompatibleSchema { .. }) => enclose_schema(letter),
                    registered => registered?,
                }
            }
        }
        for alike in records.chunk_by(|one, next| one.destination == next.destination) {
            self.producer(&alike[0])?.send(alike, within).await?;
        }
        Ok(())
    }

    pub async fn flush(&mut self) -> broker::Result<()> {
        for topic in &mut self.topics[1..] {
            topic.producer.seal().await?;
        }
        // All share one window, so this awaits every topic's receipts.
        self.topics[0].producer.flush().await.map(drop)
    }

    pub async fn confirm_served(&self, others: &[Destination]) -> broker::Result<()> {
        let topics = self.topics[..1].iter().chain(self.others(others));
        let checks: Vec<_> = topics.map(|it| it.producer.confirm_served()).collect();
        try_join_all(checks).await.map(drop)
    }
}

impl OpenTopic {
    async fn open(
        session: &Session,
        partitions: Vec<TopicName>,
        mut settings: ProducerSettings,
        knows_schema: bool,
        beside: Option<&TopicProducer>,
    ) -> broker::Result<Self> {
        let producer = match TopicProducer::open(session, &partitions, &settings, beside).await {
            // Schema validation demands a schema before any record has come: show the topic's own.
            Err(broker::Error::IncompatibleSchema { .. }) if !knows_schema => {
                settings.schema = session.schema(&partitions[0], None).await?.map(Into::into);
                TopicProducer::open(session, &partitions, &settings, beside).await?
            }
            producer => producer?,
        };
        Ok(Self {
            partitions,
            producer,
        })
    }
}
