//! A sink's dead letters, as lines of JSON in a file. This is a stored format.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::*;
use foldhash::HashSet;
use jiff::Timestamp;
use ml_pulsar_sdk::{Origin, Record};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use uuid::Uuid;
use uuid::fmt::Hyphenated;

use super::disk::{self, about, off_thread};
use crate::runtime::Error;
use crate::runtime::dead_letter::DeadLetter;
use crate::runtime::ports::{Delivery, Output};
use crate::runtime::sink::{Checkpoint, REMEMBERED_LETTERS};

/// Each line begins with this, and then the id of its record's origin.
const OPENING: &[u8] = br#"{"format":1,"id":""#;

#[derive(Clone)]
pub struct LetterFile {
    path: PathBuf,
    file: Arc<File>,
}

impl LetterFile {
    pub async fn open(path: &Path) -> Result<Self, Error> {
        let path = path.to_owned();
        off_thread(move || {
            let file = Arc::new(disk::open_locked(&path)?);
            Ok(Self { path, file })
        })
        .await
    }

    /// The file is its own journal. Of the letters in it, these are not written again: those of the
    /// `spooled` deliveries, and the latest, which a subscription may deliver once more.
    pub async fn resume(&self, sink: &str, spooled: &[Delivery]) -> Result<Letters, Error> {
        let spooled = origins(spooled).map(|origin| origin.id());
        let (spooled, Self { path, file }) = (spooled.collect(), self.clone());
        let written = off_thread(move || recall(&file, &spooled).map_err(about(&path)));
        Ok(Letters {
            file: self.clone(),
            sink: sink.to_owned(),
            written: written.await?,
            lines: Vec::new(),
        })
    }
}

fn origins(deliveries: &[Delivery]) -> impl Iterator<Item = Origin> {
    deliveries.iter().flat_map(|delivery| {
        delivery.messages.iter().map(move |message| Origin {
            entry: delivery.entry.clone(),
            index: message.index,
        })
    })
}

/// Finds the ids that could come again, and cuts off a line that a crash has torn.
fn recall(mut file: &File, spooled: &HashSet<Uuid>) -> io::Result<HashSet<Uuid>> {
    let (mut written, mut latest) = (HashSet::default(), VecDeque::new());
    file.rewind()?;
    let (mut reader, mut line, mut length) = (BufReader::new(file), Vec::new(), 0);
    for number in 1_u64.. {
        line.clear();
        if reader.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if is_torn(&line) {
            file.set_len(length)?;
            break;
        }
        length += line.len() as u64;
        if line.trim_ascii().is_empty() {
            continue;
        }
        let foreign = || io::Error::other(format!("line {number} is not a dead letter"));
        let id = id_in(&line).ok_or_else(foreign)?;
        written.extend(spooled.get(&id));
        if latest.len() == REMEMBERED_LETTERS {
            latest.pop_front();
        }
        latest.push_back(id);
        if !line.ends_with(b"\n") {
            file.write_all(b"\n")?;
            break;
        }
    }
    // What a killed process wrote may not be on the disk yet.
    file.sync_data()?;
    written.extend(latest);
    Ok(written)
}

/// A loss of power can leave zeros where a line was to go.
fn is_torn(line: &[u8]) -> bool {
    let is_ours = |(&byte, &opening)| byte == opening || byte == 0;
    !line.ends_with(b"\n")
        && line.iter().zip(OPENING).all(is_ours)
        && serde_json::from_slice::<IgnoredAny>(line).is_err()
}

fn id_in(line: &[u8]) -> Option<Uuid> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    Uuid::try_parse_ascii(line.strip_prefix(OPENING)?.get(..Hyphenated::LENGTH)?).ok()
}

pub struct Letters {
    file: LetterFile,
    sink: String,
    written: HashSet<Uuid>,
    lines: Vec<u8>,
}

impl Letters {
    /// Lists the `spooled` records that are dead letters already, and so must not be written too.
    pub fn checkpoint(&self, spooled: &[Delivery]) -> Checkpoint {
        Checkpoint::of_letters(origins(spooled).filter(|it| self.written.contains(&it.id())))
    }
}

#[async_trait]
impl Output for Letters {
    async fn publish(&mut self, records: Vec<Record>) -> Result<(), Error> {
        let open = |record| DeadLetter::open(record, &self.sink);
        for letter in records.into_iter().filter_map(open) {
            if !self.written.contains(&letter.origin.id()) {
                let line = describe(&letter, &self.sink, Timestamp::now());
                self.lines.extend(format!("{line}\n").as_bytes());
            }
        }
        Ok(())
    }

    async fn commit(&mut self, _checkpoint: Option<Value>) -> Result<(), Error> {
        let (lines, LetterFile { path, file }) =
            (std::mem::take(&mut self.lines), self.file.clone());
        // Not off the thread: an append must not outlive a driver that is dropped.
        (&*file).write_all(&lines).map_err(about(&path))?;
        off_thread(move || file.sync_data().map_err(about(&path))).await
    }
}

fn describe(letter: &DeadLetter, sink: &str, time: Timestamp) -> Value {
    let record = &letter.record;
    let mut line = json!({
        "format": 1,
        "id": letter.origin.id(),
        "time": time,
        "sink": sink,
        "topic": letter.topic(),
        "reason": letter.reason,
    });
    let key = record.key.as_ref().map(|key| key.as_bytes());
    for (name, bytes) in [("key", key), ("value", record.value.as_deref())] {
        match bytes.map(std::str::from_utf8).transpose() {
            Ok(text) => line[name] = json!(text),
            Err(_) => {
                line[format!("{name}Base64")] = json!(bytes.map(|it| BASE64_STANDARD.encode(it)))
            }
        }
    }
    line["properties"] = Value::Object(
        record
            .properties
            .iter()
            .map(|(name, value)| (name.clone(), json!(value)))
            .collect(),
    );
    line["eventTime"] = json!(record.event_time);
    line["schema"] = json!(record.schema);
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = r#"{"format":1,"id":"00000000-0000-0000-0000-000000000001","value":"é"}"#;

    fn recalled(content: &[u8]) -> io::Result<(usize, Vec<u8>)> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("letters");
        std::fs::write(&path, content)?;
        let written = recall(&disk::open_locked(&path).unwrap(), &HashSet::default())?;
        Ok((written.len(), std::fs::read(&path)?))
    }

    #[test]
    fn a_line_that_is_torn_anywhere_is_cut_off() {
        let whole = format!("{LINE}\n").into_bytes();
        for cut in 0..=LINE.len() {
            let content = [&whole, &whole[..cut]].concat();
            let lines = 1 + usize::from(cut == LINE.len());
            assert_eq!(recalled(&content).unwrap(), (1, whole.repeat(lines)));
        }
        assert_eq!(recalled(&[0; 99]).unwrap(), (0, Vec::new()));
    }

    #[test]
    fn a_file_of_anything_else_is_refused() {
        for content in ["notes", "notes\n", r#"{"format":2}"#] {
            let error = recalled(content.as_bytes()).unwrap_err();
            assert_eq!(error.to_string(), "line 1 is not a dead letter");
        }
    }
}
