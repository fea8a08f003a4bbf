//! One connection, with what it knows of the table.

use std::time::{Duration, Instant};

use ml_pulsar_sdk::sink::{Batch, Outcome, Owner, Verdict};

use super::layout::Layout;
use super::position::Claim;
use super::row::Rows;
use super::session::{self, Session};
use super::settings::SinkSettings;
use super::table::Storage;
use super::transaction::{Transaction, rejecting};
use crate::client::Database;
use crate::error::Error;

/// The table is looked at again this often while rows flow, so that `ALTER TABLE` needs no restart.
const DESCRIPTION_LASTS: Duration = Duration::from_secs(2);
/// Bounds the memory for a batch of short records in a wide table.
const MAX_VALUES: usize = 250_000;

pub struct Writer {
    session: Box<dyn Session>,
    layout: Layout,
    described_at: Instant,
    claim: Option<Claim>,
}

impl Writer {
    pub async fn connect(database: &Database, settings: &SinkSettings) -> Result<Self, Error> {
        let mut session = session::connect(database).await?;
        Ok(Self {
            layout: describe(&mut *session, settings).await?,
            session,
            described_at: Instant::now(),
            claim: None,
        })
    }

    pub fn check_atomic(&self) -> Result<(), Error> {
        self.layout.table.check_atomic()
    }

    pub async fn claim(
        &mut self,
        settings: &SinkSettings,
        owner: &Owner,
    ) -> Result<Option<Vec<u8>>, Error> {
        self.check_atomic()?;
        let table = &settings.position_table;
        let (claim, position) = Claim::make(&mut *self.session, &self.layout, table, owner).await?;
        self.claim = Some(claim);
        Ok(position)
    }

    pub async fn write(
        &mut self,
        settings: &SinkSettings,
        batch: Batch<'_>,
    ) -> Result<Outcome, Error> {
        if self.described_at.elapsed() > DESCRIPTION_LASTS {
            self.layout = describe(&mut *self.session, settings).await?;
            self.described_at = Instant::now();
        }
        let progress = match (batch.progress, &self.claim) {
            (None, _) => None,
            (Some(progress), Some(claim)) => {
                self.check_atomic().map(|()| Some((claim, progress)))?
            }
            (Some(_), None) => return Err(Error::target("the claim ended with its connection")),
        };
        let table = &self.layout.table;
        let most_rows = match table.storage {
            Storage::Irrevocable(_) => 1,
            _ => MAX_VALUES / table.columns.len().max(1),
        };
        if batch.items.len() > most_rows {
            return Ok(Outcome::Refused(Verdict::Retry(
                "the batch is too large".into(),
            )));
        }
        let records = batch.items.iter().map(|item| &item.record);
        let rows = match Rows::read(records, &self.layout, settings) {
            Ok(rows) => rows,
            Err(rejections) => return Ok(rejecting(rejections, batch.items.len())),
        };
        let mut transaction = Transaction {
            session: &mut *self.session,
            layout: &self.layout,
            progress,
            rows: &rows,
        };
        transaction.run().await
    }
}

async fn describe(session: &mut dyn Session, settings: &SinkSettings) -> Result<Layout, Error> {
    let name = &settings.table;
    let missing = || {
        Error::target(format!(
            "the table {name} does not exist, or the user cannot see it"
        ))
    };
    Layout::new(session.describe(name).await?.ok_or_else(missing)?, settings)
}
