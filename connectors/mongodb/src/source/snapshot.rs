//! Reads whole collections, and goes on after any document.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::TryStreamExt;
use ml_pulsar_sdk::Record;
use mongodb::bson::{Document, RawDocument, RawDocumentBuf, Timestamp, doc};
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};

use super::position::{Encoded, LastRead, Progress};
use super::{ChangeSource, Server};
use crate::client::documents;
use crate::error::Result;
use crate::event::{Change, Envelopes, Topic, id_in};

pub struct Snapshot<'a> {
    source: &'a ChangeSource,
    server: &'a Server,
    progress: Progress,
    /// Databases and collections that are not yet begun.
    waiting: VecDeque<(String, String)>,
    scan: Option<Scan>,
}

/// The reading of one collection.
struct Scan {
    names: (String, String),
    topic: Arc<Topic>,
    cursor: RawBatchCursor,
    batch: Option<RawBatch>,
    /// How many of the batch's documents are done with.
    taken: usize,
}

impl<'a> Snapshot<'a> {
    pub async fn open(
        source: &'a ChangeSource,
        server: &'a Server,
        progress: Progress,
    ) -> Result<Self> {
        let mut names = source.collections().await?;
        if let Some(LastRead {
            database,
            collection,
            ..
        }) = &progress.last
        {
            names.retain(|it| (&it.0, &it.1) >= (database, collection));
        }
        names.sort();
        Ok(Self {
            source,
            server,
            progress,
            waiting: names.into(),
            scan: None,
        })
    }

    /// The next page, and the progress after it unless it is the last.
    ///
    /// A page ends only before a further document, so that the very last one can be marked.
    pub async fn next(&mut self) -> Result<(Vec<Record>, Option<Progress>)> {
        let mut page = Envelopes::new(&self.source.format, self.progress.started);
        loop {
            let Some(scan) = &mut self.scan else {
                let Some(names) = self.waiting.pop_front() else {
                    page.end_snapshot();
                    return Ok((page.into_records(), None));
                };
                self.scan = Some(self.begin(names).await?);
                continue;
            };
            if scan.fill(
                &mut page,
                &mut self.progress,
                self.source.capture.batch_size.get(),
            )? {
                return Ok((page.into_records(), Some(self.progress.clone())));
            }
            // A reply can have 16 MB, so the old one goes first.
            (scan.batch, scan.taken) = (None, 0);
            scan.batch = scan.cursor.try_next().await?;
            self.scan.take_if(|scan| scan.batch.is_none());
        }
    }

    async fn begin(&mut self, (database, collection): (String, String)) -> Result<Scan> {
        let (source, full_name) = (self.source, format!("{database}.{collection}"));
        let filter = source.snapshot_filters.iter().find(|it| it.0 == full_name);
        let batch_size = match source.capture.fetch_size {
            0 => source.capture.batch_size.get(),
            size => size,
        };
        let not_before = Timestamp::from(self.progress.not_before);
        let mut find = doc! {
            "find": &collection,
            "filter": filter.map_or_else(Document::new, |it| it.1.clone()),
            "sort": {"_id": 1},
            "hint": {"_id": 1},
            "batchSize": i64::from(batch_size),
            // A write that is later rolled back must not be seen, as no event would undo it.
            "readConcern": {"level": "majority", "afterClusterTime": not_before},
        };
        let last = self.progress.last.as_ref();
        let last = last.filter(|it| it.database == database && it.collection == collection);
        if let Some(last) = last {
            // As an expression, since the query operator would find only ids of the same type.
            let id = last.id.document()?.remove("_id");
            let later = doc! {"$expr": {"$gt": ["$_id", {"$literal": id}]}};
            let filter = find.remove("filter");
            find.insert("filter", doc! {"$and": [filter, later]});
        }
        Ok(Scan {
            cursor: source
                .client
                .cursor(&database, find, batch_size, None)
                .await?,
            topic: Arc::new(
                source
                    .format
                    .topic(&self.server.replica_set, &database, &collection),
            ),
            names: (database, collection),
            batch: None,
            taken: 0,
        })
    }
}

impl Scan {
    /// Moves documents from the batch to the page, and says whether some are left.
    fn fill(
        &mut self,
        page: &mut Envelopes<'_>,
        progress: &mut Progress,
        most: u32,
    ) -> Result<bool> {
        let Some(batch) = &self.batch else {
            return Ok(false);
        };
        let (mut last, mut some_are_left) = (None, false);
        for document in documents(batch, self.taken)? {
            if page.is_full(most) {
                some_are_left = true;
                break;
            }
            let document = document?;
            self.taken += 1;
            let read = Change {
                operation: Some('r'),
                key: Some(document),
                after: Some(document),
                cluster_time: Some(progress.not_before.into()),
                ..Change::default()
            };
            page.add(&self.topic, &read, false)?;
            last = Some(document);
        }
        if let Some(document) = last {
            let ((database, collection), id) = (self.names.clone(), id_of(document)?);
            progress.last = Some(LastRead {
                database,
                collection,
                id,
            });
        }
        Ok(some_are_left)
    }
}

fn id_of(document: &RawDocument) -> Result<Encoded> {
    let (id, mut alone) = (id_in(document)?, RawDocumentBuf::new());
    alone.append(id.key(), id.value_utf8_lossy()?);
    Ok(Encoded::new(&alone))
}

impl ChangeSource {
    /// Those that a snapshot reads and that the user may see. Views have no changes.
    async fn collections(&self) -> Result<Vec<(String, String)>> {
        let driver = self.client.driver().await?;
        let mut databases = match &self.filter.database {
            Some(name) => vec![name.clone()],
            None => {
                driver
                    .list_database_names()
                    .authorized_databases(true)
                    .await?
            }
        };
        let mut found = Vec::new();
        databases.retain(|it| self.filter.has_database(it));
        for name in &databases {
            let database = driver.database(name);
            let listing = database
                .list_collection_names()
                .authorized_collections(true);
            let mut names = listing.filter(doc! {"type": "collection"}).await?;
            names.retain(|it| self.filter.is_in_snapshot(name, it));
            found.extend(names.into_iter().map(|it| (name.clone(), it)));
        }
        Ok(found)
    }
}
