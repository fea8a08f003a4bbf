//! Takes the files of each listing in turn, and keeps the ledger within its bounds.

use std::collections::HashMap;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ml_pulsar_sdk::source::IDLE_PAGE_EVERY;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep_until, timeout};

use super::Input;
use super::ledger::{Entry, Ledger, Turn};
use super::listing::{Found, Listing};
use super::pages::{Draft, Pages, Sender};
use super::visit::Visit;
use crate::disk::{FileId, off_thread};
use crate::error::{Context, Error};

const MOST_HORIZONS: usize = 10_000;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(1);

pub struct Reader {
    input: Arc<Input>,
    ledger: Ledger,
    pages: Pages,
}

/// One pass over a listing.
struct Round {
    listing: Listing,
    /// The files that have left, by the names that they had.
    vanished: HashMap<Vec<u8>, FileId>,
    /// How long until the files that were still being written may have settled.
    settles_in: Option<Duration>,
    /// Whether a new file was passed over, because the ledger was full.
    is_crowded: bool,
}

impl Reader {
    pub async fn run(input: Arc<Input>, position: Value, sender: Sender) -> Result<(), Error> {
        let settings = &input.settings;
        let interval = Duration::from_millis(settings.polling_interval.get().into());
        let mut reader = Self {
            input: input.clone(),
            ledger: Ledger::deserialize(position)?,
            pages: Pages::new(sender.clone()),
        };
        let mut has_waited = false;
        let mut idle_page_at = Instant::now();
        loop {
            let mut round;
            (reader, round) = off_thread(|| reader.begin_round().map(|it| (reader, it))).await?;
            loop {
                let reading = || reader.go_on(&mut round).map(|()| (reader, round));
                (reader, round) = off_thread(reading).await?;
                if round.listing.unread.is_empty() {
                    break;
                }
                let removal = input.disposal.has_run.notified();
                round.is_crowded = timeout(WAIT_FOR_ROOM, removal).await.is_err();
            }
            if let Some(trouble) = round.listing.trouble {
                return Err(trouble);
            }
            let obstacle = input.disposal.obstacle().clone();
            if let Some(cause) = obstacle.filter(|_| round.is_crowded) {
                return Err(Error::Unremoved(cause));
            }
            let pause = match round.settles_in {
                _ if round.is_crowded => WAIT_FOR_ROOM,
                _ if round.listing.is_partial => Duration::ZERO,
                settles_in if settings.follows() => interval.min(settles_in.unwrap_or(interval)),
                // A file that keeps growing must not keep the run from ending.
                Some(settles_in) if !std::mem::replace(&mut has_waited, true) => settles_in,
                _ => return Ok(()),
            };
            let wake_at = Instant::now() + pause;
            while idle_page_at <= wake_at {
                sleep_until(idle_page_at).await;
                let idle = Draft::idle(&reader.ledger);
                _ = sender.send(Ok(idle)).await;
                idle_page_at = Instant::now() + IDLE_PAGE_EVERY;
            }
            sleep_until(wake_at).await;
        }
    }

    fn begin_round(&mut self) -> Result<Round, Error> {
        self.pages.has_news |= self.input.disposal.forget(&mut self.ledger);
        let listing = Listing::take(&self.input, &mut self.ledger)?;
        if !self.input.settings.keeps() {
            // Either they are gone, or the next commit must try again to remove them.
            self.pages.has_news |= self.ledger.files.values().any(|entry| entry.done);
            let files = &mut self.ledger.files;
            files.retain(|id, entry| !entry.done || listing.present.contains(id));
        }
        let files = self.ledger.files.iter();
        let vanished = files.filter(|(id, _)| !listing.present.contains(id));
        let vanished = vanished.map(|(&id, entry)| (entry.name.clone(), id));
        Ok(Round {
            vanished: vanished.filter(|_| self.input.settings.keeps()).collect(),
            listing,
            settles_in: None,
            is_crowded: false,
        })
    }

    /// Reads until the listing ends, or until files must be removed to make room for more.
    fn go_on(&mut self, round: &mut Round) -> Result<(), Error> {
        self.pages.has_news |= self.input.disposal.forget(&mut self.ledger);
        while let Some(found) = round.listing.unread.pop() {
            if self.pages.is_abandoned() {
                return Err(Error::Interrupted);
            }
            if !self.ledger.files.contains_key(&found.id) && !self.make_room(round, found.turn)? {
                let awaits_removal = self.ledger.files.values().any(|entry| entry.done);
                if awaits_removal && !self.input.settings.keeps() && !round.is_crowded {
                    round.listing.unread.push(found);
                    break;
                }
                round.is_crowded = true;
                continue;
            }
            let path = match self.input.settings.path {
                Some(_) => self.input.root.clone(),
                None => self.input.root.join(&found.name),
            };
            if let Err(error) = self.visit(&path, &found, round).trying_to("read", &path) {
                round.listing.trouble.get_or_insert(error);
            }
        }
        self.pages.flush(&self.ledger);
        Ok(())
    }

    fn make_room(&mut self, round: &mut Round, reached: Turn) -> Result<bool, Error> {
        let (Ledger { files, .. }, listing) = (&mut self.ledger, &round.listing);
        let remembered = self.input.settings.remembered_files.get() as usize;
        if files.len() < 2 * remembered {
            return Ok(true);
        }
        if round.is_crowded {
            return Ok(false);
        }
        // Until now they were listed in case they came back, as when a volume is mounted late.
        files.retain(|id, _| listing.present.contains(id));
        if self.input.settings.keeps() {
            if self.ledger.horizons.len() > MOST_HORIZONS {
                let is_there = |id: &FileId| listing.present.contains(id);
                self.ledger.horizons.retain(|id, _| is_there(id));
            }
            if self.ledger.horizons.len() > MOST_HORIZONS {
                return Err(Error::TooManyFolders(MOST_HORIZONS));
            }
            let limit = |folder| listing.all_read_before(folder, reached);
            self.ledger.sum_up(remembered, limit);
            // No horizon can move until this file has been read, so it must not wait for room.
            if reached < listing.complete_before {
                return Ok(self.ledger.files.len() < 3 * remembered);
            }
        }
        Ok(self.ledger.files.len() < 2 * remembered)
    }

    fn visit(&mut self, path: &Path, found: &Found, round: &mut Round) -> io::Result<()> {
        let (settings, files) = (&self.input.settings, &mut self.ledger.files);
        let name = found.name.as_os_str().as_bytes();
        let known = files.get(&found.id).cloned();
        // An editor or rsync puts a new file, with all the old lines, in the place of the old.
        let earlier = (known.clone()).or_else(|| files.remove(&round.vanished.remove(name)?));
        let entry = Entry {
            name: name.to_vec(),
            folder: found.folder,
            done: false,
            stamp: earlier.as_ref().map(|it| it.stamp).unwrap_or_default(),
            read: earlier.map(|it| it.read).unwrap_or_default(),
        };
        files.insert(found.id, entry);
        round.listing.present.insert(found.id);

        let visit = Visit {
            settings,
            ledger: &mut self.ledger,
            pages: &mut self.pages,
            id: found.id,
            may_have_grown: known.is_some(),
        };
        let settles_in = visit.read(path);
        self.pages.has_news |= self.ledger.files.get(&found.id) != known.as_ref();
        round.settles_in = round.settles_in.max(settles_in?);
        Ok(())
    }
}
