//! Deletes or renames the files whose records are committed.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use super::Input;
use super::ledger::{Entry, Ledger, Stamp};
use crate::disk::{FileId, sync_folder_of};
use crate::error::{Context, Error};

#[derive(Default)]
pub struct Disposal {
    /// The files that are gone and that the reader may still list.
    gone: Mutex<Vec<(FileId, Stamp)>>,
    /// Why the last clearing left a file behind.
    obstacle: Mutex<Option<String>>,
    pub has_run: Notify,
}

impl Disposal {
    /// Goes on after a file that cannot be removed, and reports the first such.
    pub fn clear_away(&self, input: &Input, committed: &Ledger) -> Result<(), Error> {
        let mut gone = self.gone();
        let (mut result, mut folders) = (Ok(()), BTreeMap::new());
        for (&id, entry) in committed.files.iter().filter(|(_, entry)| entry.done) {
            let path = input.root.join(entry.path());
            match remove(input, &path, id, entry) {
                Ok(false) => {}
                Ok(true) => {
                    gone.push((id, entry.stamp));
                    folders.insert(entry.folder, path);
                }
                Err(error) => result = result.and(Err(error).trying_to("remove", &path)),
            }
        }
        // A file that came back after a loss of power would be read again.
        for path in folders.values() {
            result = result.and(sync_folder_of(path).trying_to("remove", path));
        }
        *self.obstacle() = result.as_ref().err().map(Error::to_string);
        self.has_run.notify_one();
        result
    }

    pub fn obstacle(&self) -> MutexGuard<'_, Option<String>> {
        self.obstacle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes removed files out of the ledger, and says whether there were any.
    pub fn forget(&self, ledger: &mut Ledger) -> bool {
        let before = ledger.files.len();
        for (id, stamp) in self.gone().drain(..) {
            if ledger.files.get(&id).is_some_and(|it| it.stamp == stamp) {
                ledger.files.remove(&id);
            }
        }
        ledger.files.len() < before
    }

    fn gone(&self) -> MutexGuard<'_, Vec<(FileId, Stamp)>> {
        self.gone.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Leaves a file that has changed since it was read.
fn remove(input: &Input, path: &Path, id: FileId, entry: &Entry) -> io::Result<bool> {
    let processed = input.settings.processed_file_suffix.as_ref();
    match fs::symlink_metadata(path) {
        Ok(now) if (FileId::of(&now), Stamp::of(&now)) == (id, entry.stamp) => {}
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => return Ok(false),
    }
    match processed {
        None => fs::remove_file(path)?,
        Some(suffix) => {
            let mut renamed = path.as_os_str().to_owned();
            renamed.push(suffix);
            fs::rename(path, renamed)?;
        }
    }
    Ok(true)
}
