//! Reads a file, or the files of a folder, as one split whose position is a [`Ledger`].

mod content;
mod disposal;
mod ledger;
mod lines;
mod listing;
mod pages;
mod reader;
#[cfg(test)]
mod tests;
mod visit;

use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use ml_pulsar_sdk::settings::{Config, Problem};
use ml_pulsar_sdk::source::{Page, Plan};
use ml_pulsar_sdk::{Fault, Source, async_trait};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use self::disposal::Disposal;
use self::ledger::Ledger;
use self::reader::Reader;
use crate::disk::off_thread;
use crate::error::Error;
use crate::settings::SourceSettings;

pub struct FileSource(Arc<Input>);

/// What is read, and how.
struct Input {
    settings: SourceSettings,
    /// The file or the folder, as an absolute path.
    root: PathBuf,
    disposal: Disposal,
}

impl FileSource {
    pub fn new(config: &Config) -> Result<Self, Vec<Problem>> {
        let (settings, root) = SourceSettings::checked(config)?;
        Ok(Self(Arc::new(Input {
            settings,
            root,
            disposal: Disposal::default(),
        })))
    }
}

#[async_trait]
impl Source for FileSource {
    fn concurrent_splits(&self) -> usize {
        1
    }

    fn is_incremental(&self) -> bool {
        true
    }

    async fn open(&self) -> Result<(), Fault> {
        let input = self.0.clone();
        Ok(off_thread(move || listing::check_root(&input)).await?)
    }

    async fn plan(&self, previous: Option<&Plan>) -> Result<Plan, Fault> {
        let ledger = previous.and_then(|plan| plan.splits.first()).cloned();
        Ok(Plan {
            splits: vec![ledger.unwrap_or_else(|| json!(Ledger::default()))],
            ..Plan::default()
        })
    }

    fn read(&self, _run: Value, position: Value) -> BoxStream<'_, Result<Page, Fault>> {
        let (sender, mut drafts) = mpsc::channel(1);
        let reading = async move {
            let result = Reader::run(self.0.clone(), position, sender.clone()).await;
            // Through the channel, so that a fault does not overtake the pages read before it.
            if let Err(error) = result {
                _ = sender.send(Err(error)).await;
            }
        };
        let pages = stream::poll_fn(move |context| drafts.poll_recv(context));
        let pages = pages.map(|draft| Ok(draft?.into_page()));
        stream::select(stream::once(reading).filter_map(|()| ready(None)), pages).boxed()
    }

    async fn committed(&self, plan: &Plan) -> Result<(), Fault> {
        let Some(position) = plan.splits.first().filter(|_| !self.0.settings.keeps()) else {
            return Ok(());
        };
        let ledger = Ledger::deserialize(position).map_err(Error::Position)?;
        let input = self.0.clone();
        Ok(off_thread(move || input.disposal.clear_away(&input, &ledger)).await?)
    }

    fn notices(&self) -> Vec<String> {
        self.0.settings.notices()
    }
}
