//! Cuts a stream into lines as Java's `BufferedReader` does: at LF, CRLF or CR.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use super::ledger::Progress;

const READ_AT_ONCE: usize = 512 * 1024;
const MOST_LINES_AT_ONCE: usize = 8192;
const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

pub struct Lines<R> {
    input: R,
    /// Read and not yet handed out. Lines are slices of it, and so cost no allocation.
    buffer: Bytes,
    is_exhausted: bool,
    is_at_start: bool,
    /// Whether the end of the input also ends a line.
    is_complete: bool,
    longest: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, is_at_start: bool, is_complete: bool, longest: usize) -> Self {
        Self {
            input,
            buffer: Bytes::new(),
            is_exhausted: false,
            is_at_start,
            is_complete,
            longest,
        }
    }

    /// Whether the start of a line is left over.
    pub fn has_rest(&self) -> bool {
        !self.buffer.is_empty()
    }

    /// The next lines, or none at the end. `progress` is moved past them.
    pub fn next(&mut self, progress: &mut Progress) -> io::Result<Vec<Bytes>> {
        loop {
            let lines = self.cut(progress)?;
            if !lines.is_empty() || self.is_exhausted {
                return Ok(lines);
            }
            self.fill()?;
        }
    }

    fn fill(&mut self) -> io::Result<()> {
        let wanted = READ_AT_ONCE.max(self.buffer.len());
        let mut buffer = Vec::with_capacity(self.buffer.len() + wanted);
        buffer.extend_from_slice(&self.buffer);
        let mut input = self.input.by_ref().take(wanted as u64);
        self.is_exhausted = input.read_to_end(&mut buffer)? < wanted;
        buffer.shrink_to_fit();
        self.buffer = buffer.into();
        Ok(())
    }

    fn cut(&mut self, progress: &mut Progress) -> io::Result<Vec<Bytes>> {
        let text = &self.buffer[..];
        let is_final = self.is_exhausted && self.is_complete;
        let mut start = match text {
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] if self.is_at_start => {
                return Err(io::Error::other("it is UTF-16, and must be saved as UTF-8"));
            }
            _ if self.is_at_start && text.starts_with(UTF8_BOM) => UTF8_BOM.len(),
            _ => 0,
        };
        let mut lines = Vec::new();
        let mut unended = progress.unended && !self.is_at_start;
        let mut passed = 0;
        while lines.len() < MOST_LINES_AT_ONCE {
            let found = memchr::memchr2(b'\n', b'\r', &text[start..]);
            let end = found.map_or(text.len(), |length| start + length);
            if end - start > self.longest {
                match lines.is_empty() {
                    true => return Err(self.too_long(progress)),
                    false => break,
                }
            }
            let line_break = match &text[end..] {
                [b'\r', b'\n', ..] => 2,
                [] | [b'\r'] if !is_final => break,
                [] if end == start => {
                    passed = end;
                    break;
                }
                [] => 0,
                _ => 1,
            };
            // The break of a line that has been handed out without it is not an empty line.
            if !(unended && end == start) {
                lines.push(self.buffer.slice(start..end));
            }
            unended = line_break == 0;
            start = end + line_break;
            passed = start;
        }
        if passed > 0 {
            progress.pass(&text[..passed]);
            progress.lines += lines.len() as u64;
            progress.unended = unended;
            self.is_at_start = false;
            self.buffer.advance(passed);
        }
        Ok(lines)
    }

    fn too_long(&self, progress: &Progress) -> io::Error {
        let (line, longest) = (progress.lines + 1, self.longest);
        io::Error::other(format!(
            "line {line} is longer than maxRecordBytes, which is {longest}"
        ))
    }
}
