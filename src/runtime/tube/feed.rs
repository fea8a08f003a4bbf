//! The output of a source that is joined to a sink.

use async_trait::async_trait;
use jiff::Timestamp;
use ml_pulsar_sdk::Record;
use serde_json::Value;

use super::destination::in_memory;
use super::link::{Sender, delivery};
use super::store::{Mark, Store};
use crate::broker::TopicName;
use crate::runtime::ports::{Delivery, Output};
use crate::runtime::sink::weight;
use crate::runtime::{Error, Guarantee};

/// The sink driver's bounds hold to within one delivery.
const DELIVERY_BYTES: usize = 256 << 10;
const SPOOL_BYTES: usize = 8 << 20;

pub struct Feed<'a> {
    source: &'a str,
    connector: &'a str,
    /// That of records without a destination.
    topic: &'a TopicName,
    store: &'a Store,
    link: Sender,
    /// Under `EFFECTIVELY_ONCE`, the records that wait for their commit.
    held: Option<Vec<Vec<Record>>>,
    held_bytes: usize,
}

impl<'a> Feed<'a> {
    pub fn new(
        (source, connector): (&'a str, &'a str),
        topic: &'a TopicName,
        guarantee: Guarantee,
        store: &'a Store,
        link: Sender,
    ) -> Self {
        Self {
            source,
            connector,
            topic,
            store,
            link,
            held: (guarantee == Guarantee::EffectivelyOnce).then(Vec::new),
            held_bytes: 0,
        }
    }

    /// Cuts a page into deliveries, and gives each its origin.
    fn deliveries(&self, page: Vec<Record>) -> Vec<Delivery> {
        let now = Timestamp::now().as_millisecond().unsigned_abs();
        let (mut records, mut deliveries) = (page.into_iter(), Vec::new());
        while let Some(first) = records.as_slice().first() {
            let destination = first.destination.as_deref().map(String::as_str);
            let origin = self
                .store
                .next_origin(in_memory(self.topic.as_str(), destination));
            let count = count_alike(first, records.as_slice());
            let alike = records.by_ref().take(count).map(|record| Record {
                destination: None,
                ..record
            });
            deliveries.push(delivery(origin, now, alike));
        }
        deliveries
    }
}

/// How many of the records can share a delivery with the first of them.
fn count_alike(first: &Record, records: &[Record]) -> usize {
    let mut bytes = 0;
    let fits = |record: &&Record| {
        let has_room = bytes < DELIVERY_BYTES;
        bytes += weight(record);
        has_room && record.destination == first.destination && record.schema == first.schema
    };
    records.iter().take_while(fits).count()
}

#[async_trait]
impl Output for Feed<'_> {
    async fn publish(&mut self, records: Vec<Record>) -> Result<(), Error> {
        if let Some(held) = &mut self.held {
            self.held_bytes += records.iter().map(weight).sum::<usize>();
            held.push(records);
            return Ok(());
        }
        for delivery in self.deliveries(records) {
            self.link.send(vec![delivery]).await?;
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.held_bytes >= SPOOL_BYTES
    }

    async fn commit(&mut self, checkpoint: Option<Value>) -> Result<(), Error> {
        let mark = Mark {
            source: self.source.to_owned(),
            connector: self.connector.to_owned(),
            checkpoint: checkpoint.unwrap_or_default(),
        };
        let pages = self.held.as_mut().map(std::mem::take).unwrap_or_default();
        self.held_bytes = 0;
        self.link.all_confirmed().await?;
        // Origins are given within the turn, so that the sink gets them in rising order.
        let mut turn = self.store.turn().await;
        if pages.is_empty() {
            return turn.save(mark).await;
        }
        let deliveries = pages.into_iter().flat_map(|page| self.deliveries(page));
        let deliveries: Vec<Delivery> = deliveries.collect();
        turn.spool(&mark, &deliveries).await?;
        self.link.hand_over(deliveries).await?;
        turn.save_spooled(mark).await
    }
}
