//! The hidden file beside a sink's output: a lock, and a state that is replaced atomically.
//!
//! Each state is a line of JSON added to the end, and the last whole line counts. That takes one
//! sync where writing a new file and renaming it takes two, and keeps the lock on one inode.

use std::fs::{File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

const SHORTENED_ABOVE: usize = 32 * 1024;
const LONGEST_WAIT_FOR_LOCK: Duration = Duration::from_secs(10);

pub struct Logbook {
    file: File,
    end: u64,
}

impl Logbook {
    /// Also returns the last state. The lock is held until the logbook is dropped.
    pub fn lock<T: DeserializeOwned>(path: &Path) -> io::Result<(Self, Option<T>)> {
        if path.is_symlink() {
            return Err(io::Error::other("it is a symbolic link"));
        }
        let mut options = File::options();
        let mut file = options.read(true).write(true).create(true).open(path)?;
        let deadline = Instant::now() + LONGEST_WAIT_FOR_LOCK;
        while let Err(error) = file.try_lock() {
            match error {
                TryLockError::Error(error) => return Err(error),
                _ if Instant::now() > deadline => {
                    return Err(io::Error::other("another process keeps it locked"));
                }
                _ => std::thread::sleep(Duration::from_millis(2)),
            }
        }

        let mut text = Vec::new();
        file.read_to_end(&mut text)?;
        let line_start = |before| memchr::memrchr(b'\n', &text[..before]).map_or(0, |at| at + 1);
        let mut end = line_start(text.len());
        let start = line_start(end.saturating_sub(1));
        let last = &text[start..end];
        let state = (end > 0).then(|| serde_json::from_slice(last));
        let state = state.transpose()?;
        if start > SHORTENED_ABOVE.max(last.len()) {
            file.write_all_at(last, 0)?;
            file.sync_data()?;
            end = last.len();
        }
        if end < text.len() {
            file.set_len(end as u64)?;
            file.sync_data()?;
        }
        let end = end as u64;
        Ok((Self { file, end }, state))
    }

    /// Outlives the process, and after [`sync`](Self::sync) also a loss of power.
    pub fn note(&mut self, state: &impl Serialize) -> io::Result<()> {
        let mut line = serde_json::to_vec(state)?;
        line.push(b'\n');
        self.file.write_all_at(&line, self.end)?;
        self.end += line.len() as u64;
        Ok(())
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
