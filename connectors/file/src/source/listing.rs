//! Finds the files that have something left to read.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Input;
use super::ledger::{Ledger, Stamp, Turn};
use crate::disk::{FileId, nanoseconds};
use crate::error::{Context, Error};
use crate::settings::SourceSettings;

/// Bounds the memory of a listing. Later files are left for the next one.
const MOST_FILES: usize = 50_000;
/// A file that appears during a listing can be missed, and bear a time so much before its start.
const CLOCK_TOLERANCE: i64 = 2_000_000_000;

pub struct Found {
    /// The path below the input folder, which is empty when the input is one file.
    pub name: PathBuf,
    pub id: FileId,
    pub folder: FileId,
    pub turn: Turn,
}

pub struct Listing {
    /// The file whose turn it is comes last.
    pub unread: Vec<Found>,
    /// Whether some were left out.
    pub is_partial: bool,
    /// The ledger's files and folders that are still there.
    pub present: HashSet<FileId>,
    /// The first subfolder or file that could not be looked at.
    pub trouble: Option<Error>,
    first_unread: HashMap<FileId, Turn>,
    /// Files from this turn on may be missing from the listing.
    pub complete_before: Turn,
    now: i64,
}

pub fn check_root(input: &Input) -> Result<(), Error> {
    let root = &input.root;
    let checked = fs::metadata(root).and_then(|metadata| match input.settings.path {
        None => fs::read_dir(root).map(drop),
        Some(_) if metadata.is_file() => File::open(root).map(drop),
        Some(_) if metadata.is_dir() => Err(io::Error::other("a folder needs inputDirectory")),
        Some(_) => Err(io::Error::other("it is not a regular file")),
    });
    checked.trying_to("read", root)
}

impl Listing {
    pub fn take(input: &Input, ledger: &mut Ledger) -> Result<Self, Error> {
        check_root(input)?;
        let now = nanoseconds(SystemTime::now());
        let mut listing = Self {
            unread: Vec::new(),
            is_partial: false,
            present: HashSet::new(),
            trouble: None,
            first_unread: HashMap::new(),
            complete_before: Turn(now - CLOCK_TOLERANCE, 0),
            now,
        };
        let root = fs::metadata(&input.root).trying_to("read", &input.root)?;
        let mut folders = Vec::new();
        match input.settings.path {
            Some(_) => listing.consider(input, ledger, PathBuf::new(), FileId(0, 0), &root),
            None => folders.push((PathBuf::new(), FileId::of(&root))),
        }
        while let Some((name, id)) = folders.pop() {
            match listing.look_into(input, ledger, &name, id, &mut folders) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    listing.postpone(Turn(i64::MIN, 0));
                    let error = Err::<(), _>(error).trying_to("list", &input.root.join(name));
                    listing.trouble = listing.trouble.or(error.err());
                }
                _ => {}
            }
        }
        listing.keep_earliest();
        listing.unread.reverse();
        Ok(listing)
    }

    /// Keeps the horizons from passing a file that is left for a later listing.
    pub fn postpone(&mut self, turn: Turn) {
        self.complete_before = self.complete_before.min(turn);
    }

    /// How far a folder's horizon may move, once the files up to `reached` have had their turn.
    pub fn all_read_before(&self, folder: FileId, reached: Turn) -> Turn {
        let first_unread = self.first_unread.get(&folder);
        let limit = first_unread.map_or(self.complete_before, |first| reached.max(*first));
        limit.min(self.complete_before)
    }

    /// Links are not followed, since they could lead out of the folders that a host allows.
    fn look_into(
        &mut self,
        input: &Input,
        ledger: &mut Ledger,
        folder: &Path,
        id: FileId,
        folders: &mut Vec<(PathBuf, FileId)>,
    ) -> io::Result<()> {
        let settings = &input.settings;
        if ledger.horizons.contains_key(&id) {
            self.present.insert(id);
        }
        let path = folder.as_os_str().as_bytes();
        let filter = settings.path_filter.as_ref();
        let takes_files = path.is_empty() || filter.is_none_or(|it| it.0.is_match(path));
        for entry in fs::read_dir(input.root.join(folder))? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            let is_wanted = match name.as_bytes() {
                [b'.', ..] if settings.ignore_hidden_files => false,
                _ if kind.is_dir() => settings.recurse,
                name => kind.is_file() && takes_files && takes_name(settings, name),
            };
            match is_wanted.then(|| entry.metadata()).transpose() {
                Ok(Some(it)) if it.is_dir() => folders.push((folder.join(name), FileId::of(&it))),
                Ok(Some(it)) => self.consider(input, ledger, folder.join(name), id, &it),
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn consider(
        &mut self,
        Input { settings, .. }: &Input,
        ledger: &mut Ledger,
        name: PathBuf,
        folder: FileId,
        metadata: &Metadata,
    ) {
        let (id, stamp) = (FileId::of(metadata), Stamp::of(metadata));
        let (turn, age) = (stamp.turn(id), stamp.age(self.now));
        let is_passed_over = match ledger.files.get_mut(&id) {
            // A file that has been begun is read to its end, however old or large it gets.
            Some(entry) => {
                self.present.insert(id);
                let has_moved = entry.folder != folder || entry.path() != name;
                // Of a file's several names, the ledger knows one.
                entry.done &= entry.stamp == stamp && (!has_moved || metadata.nlink() > 1);
                entry.done
            }
            None => {
                let oldest = settings.maximum_file_age.map(Duration::from_millis);
                (settings.keeps() && ledger.covers(folder, turn))
                    || stamp.size < settings.minimum_size
                    || settings.maximum_size.is_some_and(|it| stamp.size > it.0)
                    || oldest.is_some_and(|oldest| age > oldest)
            }
        };
        if is_passed_over {
            return;
        }
        if age < Duration::from_millis(settings.minimum_file_age) {
            return self.postpone(turn);
        }
        let first = self.first_unread.entry(folder).or_insert(turn);
        *first = turn.min(*first);
        self.unread.push(Found {
            name,
            id,
            folder,
            turn,
        });
        if self.unread.len() == 2 * MOST_FILES {
            self.keep_earliest();
        }
    }

    fn keep_earliest(&mut self) {
        self.unread.sort_unstable_by_key(|found| found.turn);
        self.is_partial |= self.unread.len() > MOST_FILES;
        self.unread.truncate(MOST_FILES);
    }
}

fn takes_name(settings: &SourceSettings, name: &[u8]) -> bool {
    let suffix = settings.processed_file_suffix.as_ref();
    let is_processed = suffix.is_some_and(|suffix| name.ends_with(suffix.as_bytes()));
    // A name that is not UTF-8 would match no dot of the pattern.
    let name = String::from_utf8_lossy(name);
    !is_processed && settings.file_filter.0.is_match(name.as_bytes())
}
