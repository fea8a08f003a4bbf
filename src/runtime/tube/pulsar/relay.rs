//! Carries the entries of one consumer to the sink, and acknowledges those that it confirms.

use std::collections::VecDeque;

use crate::runtime::ports::{Delivery, Input};
use crate::runtime::tube::destination::unpack;
use crate::runtime::tube::link::Sender;
use crate::runtime::{Error, Monitor};

pub struct Relay<'a> {
    pub link: Sender,
    pub acknowledges_first: bool,
    pub unpacks_destinations: bool,
    /// For each entry: how many deliveries had been sent by its end, and its number of records.
    pub unconfirmed: VecDeque<(usize, usize)>,
    pub monitor: &'a Monitor,
}

impl Relay<'_> {
    /// Returns once all that was taken is confirmed, with `None` if the input ended first.
    pub async fn run<T>(
        &mut self,
        input: &mut dyn Input,
        until: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        let mut until = std::pin::pin!(until);
        let ending = loop {
            let awaited = self.unconfirmed.front().map_or(usize::MAX, |&(end, _)| end);
            tokio::select! {
                biased;
                ending = &mut until => break Some(ending?),
                confirmed = self.link.confirmed_reaches(awaited) => {
                    self.settle(input, confirmed?).await?;
                }
                entries = input.receive() => match entries? {
                    none if none.is_empty() => break None,
                    entries => self.forward(input, entries).await?,
                },
            }
        };
        self.link.all_confirmed().await?;
        self.settle(input, self.link.sent()).await?;
        Ok(ending)
    }

    async fn forward(
        &mut self,
        input: &mut dyn Input,
        entries: Vec<Delivery>,
    ) -> Result<(), Error> {
        input.check_held()?;
        if self.acknowledges_first {
            input.acknowledge_confirmed(entries.len()).await?;
        }
        let (mut deliveries, mut received) = (Vec::with_capacity(entries.len()), 0);
        for entry in entries {
            let records = entry.messages.len();
            match self.unpacks_destinations {
                true => deliveries.extend(unpack(entry)),
                false => deliveries.push(entry),
            }
            self.unconfirmed
                .push_back((self.link.sent() + deliveries.len(), records));
            received += records;
        }
        self.monitor.count_received(received);
        self.link.send(deliveries).await
    }

    async fn settle(&mut self, input: &mut dyn Input, confirmed: usize) -> Result<(), Error> {
        let count = self
            .unconfirmed
            .partition_point(|&(end, _)| end <= confirmed);
        let records: usize = self
            .unconfirmed
            .drain(..count)
            .map(|(_, records)| records)
            .sum();
        self.monitor.edit(|report| report.written += records as u64);
        match self.acknowledges_first {
            true => Ok(()),
            false => input.acknowledge(count).await,
        }
    }
}
