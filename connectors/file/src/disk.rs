//! What the source and the sink both need from the file system.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use crc32fast::Hasher;
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// Marks a stored format, so that a later one is refused rather than misread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    #[serde(rename = "1")]
    First,
}

/// Follows a file through renames: its inode, and its birth time where the file system has one,
/// since inodes are used again. A device's number is left out, as it changes between mounts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FileId(pub u64, pub i64);

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self(metadata.ino(), metadata.created().map_or(0, nanoseconds))
    }
}

/// Since the Unix epoch.
pub fn nanoseconds(time: SystemTime) -> i64 {
    let since = time.duration_since(UNIX_EPOCH).unwrap_or_default();
    i64::try_from(since.as_nanos()).unwrap_or(i64::MAX)
}

pub fn folder_of(path: &Path) -> &Path {
    let parent = path.parent().filter(|it| !it.as_os_str().is_empty());
    parent.unwrap_or(Path::new("."))
}

/// Makes the name of a new file durable.
pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// Adds up to `length` bytes to a checksum, and returns how many there were.
pub fn digest(input: impl Read, length: u64, sum: &mut Hasher) -> io::Result<u64> {
    let mut input = BufReader::with_capacity(64 * 1024, input.take(length));
    while let bytes @ [_, ..] = input.fill_buf()? {
        let count = bytes.len();
        sum.update(bytes);
        input.consume(count);
    }
    Ok(length - input.into_inner().limit())
}

/// Keeps a slow disk from holding up the thread that other connectors share.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.unwrap_or(Err(Error::Interrupted))
}

/// Stores bytes that are mostly text, such as a file's name, so that an operator can read them.
pub mod as_text {
    use percent_encoding::{CONTROLS, percent_decode_str, percent_encode};
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&percent_encode(bytes, &const { CONTROLS.add(b'%') }))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        Ok(percent_decode_str(&String::deserialize(deserializer)?).collect())
    }
}
