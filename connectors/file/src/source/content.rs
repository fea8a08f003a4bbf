//! Reads the records of one file, from where an earlier reading ended.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use bytes::Bytes;
use crc32fast::Hasher;
use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

use super::ledger::Progress;
use super::lines::Lines;
use crate::disk::digest;
use crate::settings::{ReadMode, SourceSettings};

/// How to make sure that a file still begins with what has been read of it.
#[derive(Clone, Copy, PartialEq)]
pub enum Check {
    Nothing,
    /// For a large file that grows, which cannot be read again at each look.
    Head,
    All,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Done,
    /// The rest can be read only when the file has settled.
    Unsettled,
    /// It no longer begins with what had been read.
    Replaced,
}

pub struct Content<'a> {
    pub settings: &'a SourceSettings,
    pub file: &'a File,
    /// Its size when it was opened. What is added later waits for the next look.
    pub size: u64,
    pub is_settled: bool,
    /// Takes records, and the progress after them.
    pub deliver: &'a mut dyn FnMut(Vec<Bytes>, Progress) -> io::Result<()>,
}

/// Reads past the records of an earlier reading.
struct Replay {
    left: u64,
    sum: Hasher,
    expected: u32,
}

impl Replay {
    fn of(progress: Progress) -> Self {
        Self {
            left: progress.bytes,
            sum: Hasher::new(),
            expected: progress.checksum,
        }
    }

    /// Returns how many bytes of this input it took.
    fn skip(&mut self, input: impl Read) -> io::Result<u64> {
        let skipped = digest(input, self.left, &mut self.sum)?;
        self.left -= skipped;
        Ok(skipped)
    }

    fn matches(&self) -> bool {
        self.left == 0 && self.sum.clone().finalize() == self.expected
    }
}

impl Content<'_> {
    pub fn read(&mut self, progress: Progress, check: Check) -> io::Result<Ending> {
        let mut magic = [0; 4];
        self.file.read_at(&mut magic, 0)?;
        self.file.rewind()?;
        match (self.settings.read_mode, magic) {
            (ReadMode::Whole, _)
            | (_, [0x1F, 0x8B, ..] | [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6])
                if !self.is_settled =>
            {
                Ok(Ending::Unsettled)
            }
            (ReadMode::Whole, _) => self.whole(progress),
            (_, [0x1F, 0x8B, ..]) => self.gzip(progress),
            (_, [b'P', b'K', 3, 4] | [b'P', b'K', 5, 6]) => self.zip(progress),
            _ => self.plain(progress, check),
        }
    }

    fn longest(&self) -> usize {
        self.settings.max_record_bytes.get() as usize
    }

    fn whole(&mut self, before: Progress) -> io::Result<Ending> {
        let longest = self.longest();
        if self.size > longest as u64 {
            let cause = format!("it is larger than maxRecordBytes, which is {longest}");
            return Err(io::Error::other(cause));
        }
        let mut bytes = Vec::with_capacity(self.size as usize);
        self.file.take(self.size).read_to_end(&mut bytes)?;
        let mut progress = Progress::default();
        progress.pass(&bytes);
        progress.lines = 1;
        if progress != before {
            (self.deliver)(vec![bytes.into()], progress)?;
        }
        Ok(Ending::Done)
    }

    fn plain(&mut self, mut progress: Progress, check: Check) -> io::Result<Ending> {
        let checked = match check {
            Check::Nothing => Progress::default(),
            Check::Head if progress.bytes > Progress::HEAD => Progress {
                bytes: Progress::HEAD,
                checksum: progress.head,
                ..progress
            },
            _ => progress,
        };
        let mut replay = Replay::of(checked);
        replay.skip(self.file)?;
        let Some(rest) = (self.size.checked_sub(progress.bytes)).filter(|_| replay.matches())
        else {
            return Ok(Ending::Replaced);
        };
        self.file.seek(SeekFrom::Start(progress.bytes))?;
        self.lines(self.file.take(rest), progress.bytes == 0, &mut progress)
    }

    fn gzip(&mut self, mut progress: Progress) -> io::Result<Ending> {
        let mut text = MultiGzDecoder::new(self.file.take(self.size));
        let mut replay = Replay::of(progress);
        let skipped = replay.skip(&mut text)?;
        match replay.matches() {
            true => self.lines(text, skipped == 0, &mut progress),
            false => Ok(Ending::Replaced),
        }
    }

    fn zip(&mut self, mut progress: Progress) -> io::Result<Ending> {
        let mut archive = ZipArchive::new(BufReader::new(self.file))?;
        let mut replay = Replay::of(progress);
        for index in 0..archive.len() {
            let mut text = archive.by_index(index)?;
            // The Finder adds each file's attributes there.
            if text.name_raw().starts_with(b"__MACOSX/") {
                continue;
            }
            let skipped = replay.skip(&mut text)?;
            if replay.matches() {
                self.lines(text, skipped == 0, &mut progress)?;
            } else if replay.left == 0 {
                break;
            }
        }
        Ok(match replay.matches() {
            true => Ending::Done,
            false => Ending::Replaced,
        })
    }

    fn lines(
        &mut self,
        text: impl Read,
        is_at_start: bool,
        progress: &mut Progress,
    ) -> io::Result<Ending> {
        let mut lines = Lines::new(text, is_at_start, self.is_settled, self.longest());
        loop {
            let records = lines.next(progress)?;
            let is_last = records.is_empty();
            (self.deliver)(records, *progress)?;
            match is_last {
                true if lines.has_rest() => return Ok(Ending::Unsettled),
                true => return Ok(Ending::Done),
                false => {}
            }
        }
    }
}
