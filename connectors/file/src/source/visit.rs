//! Reads what is new in one file, and keeps its entry in step with the pages.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;

use super::content::{Check, Content, Ending};
use super::ledger::{Ledger, Progress, Stamp};
use super::pages::{Excerpt, Label, Pages};
use crate::disk::{FileId, nanoseconds};
use crate::settings::{ReadMode, SourceSettings};

/// Up to this much of a growing file is compared with what was read of it.
const CHECKED_IN_FULL: u64 = 16 * 1024 * 1024;

pub struct Visit<'a> {
    pub settings: &'a SourceSettings,
    /// Has an entry for the file, which is not done.
    pub ledger: &'a mut Ledger,
    pub pages: &'a mut Pages,
    pub id: FileId,
    /// Whether the entry comes from this very file, and not from one that it has replaced.
    pub may_have_grown: bool,
}

impl Visit<'_> {
    /// Returns when to come back, unless the file is done.
    pub fn read(self, path: &Path) -> io::Result<Option<Duration>> {
        let (settings, id) = (self.settings, self.id);
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Some(Duration::ZERO));
            }
            opened => opened?,
        };
        let metadata = file.metadata()?;
        let entry = self.ledger.files.get(&id);
        let Some(entry) = entry.filter(|_| FileId::of(&metadata) == id) else {
            return Ok(Some(Duration::ZERO));
        };
        let (stamp, before) = (Stamp::of(&metadata), entry.read);
        let has_grown = self.may_have_grown && stamp.size > entry.stamp.size;
        let check = match stamp == entry.stamp {
            true => Check::Nothing,
            false if has_grown && settings.keeps() && before.bytes > CHECKED_IN_FULL => Check::Head,
            false => Check::All,
        };
        let age = stamp.age(nanoseconds(SystemTime::now()));
        let settles_in = settings.settles_after().saturating_sub(age);

        let label = settings.includes_metadata().then(|| label(path, stamp));
        let mut deliver = |values: Vec<Bytes>, read: Progress| {
            if let Some(entry) = self.ledger.files.get_mut(&id) {
                (entry.stamp, entry.read) = (stamp, read);
            }
            let first_line = read.lines + 1 - values.len() as u64;
            let excerpt = Excerpt {
                label: label.clone(),
                first_line: (settings.read_mode == ReadMode::Lines).then_some(first_line),
                values,
            };
            self.pages.add(excerpt, self.ledger)
        };
        let mut content = Content {
            settings,
            file: &file,
            size: stamp.size,
            is_settled: settles_in.is_zero(),
            deliver: &mut deliver,
        };
        let mut ending = content.read(before, check)?;
        if ending == Ending::Replaced {
            ending = content.read(Progress::default(), Check::Nothing)?;
        }

        // A file that is still being written must not be removed.
        let is_done = ending == Ending::Done && (settings.keeps() || settles_in.is_zero());
        if let Some(entry) = self.ledger.files.get_mut(&id).filter(|_| is_done) {
            (entry.stamp, entry.done) = (stamp, true);
        }
        Ok((!is_done).then_some(settles_in))
    }
}

fn label(path: &Path, stamp: Stamp) -> Arc<Label> {
    let name = path.file_name().unwrap_or_default();
    Arc::new(Label {
        name: name.to_string_lossy().into_owned(),
        path: path.to_string_lossy().into_owned(),
        modified: (stamp.modified / 1_000_000).to_string(),
    })
}
