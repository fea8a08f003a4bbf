//! A place in rows that are sorted by an incremental column, exact even among equal values.

use jiff::Timestamp;
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How many rows of one value are remembered. Each checkpoint holds them.
pub const REMEMBERED: usize = 4096;

/// The last value read, and the rows that share it.
///
/// At one snapshot, a count of those rows says where to go on. A later snapshot may hold more of
/// them, anywhere in the order, so all are read again and known ones are told by their fingerprints.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ties {
    /// Null before the first row, and throughout where there is no incremental column.
    pub value: Value,
    /// How many rows of this value have been passed at this snapshot.
    pub passed: u64,
    /// Whether the rest of this value's rows are to be skipped.
    pub closed: bool,
    /// The first of the passed rows.
    known: Vec<u64>,
    /// Rows that were published at an earlier snapshot and have not come by at this one. Sorted.
    awaited: Vec<u64>,
}

impl Ties {
    /// Passes the next row, and says whether it is new.
    pub fn pass(&mut self, value: &Value, row: &[u8]) -> bool {
        if !is_same(&self.value, value) {
            *self = Self::default();
            self.value = value.clone();
        }
        self.passed += 1;
        let fingerprint = fingerprint(row);
        if self.known.len() < REMEMBERED {
            self.known.push(fingerprint);
        }
        let awaited = self.awaited.binary_search(&fingerprint);
        awaited.map(|index| self.awaited.remove(index)).is_err()
    }

    pub fn are_all_remembered(&self) -> bool {
        self.passed <= REMEMBERED as u64
    }

    /// Starts this value's rows again, for a new snapshot.
    pub fn rewind(&mut self) {
        self.awaited.append(&mut self.known);
        self.awaited.sort_unstable();
        (self.passed, self.closed) = (0, false);
    }
}

/// One instant can be written in many time zones.
fn is_same(a: &Value, b: &Value) -> bool {
    let instant = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
    a == b || instant(a).is_some_and(|a| instant(b) == Some(a))
}

/// 53 bits, which any reader of JSON keeps exact.
fn fingerprint(row: &[u8]) -> u64 {
    (u128::from_be_bytes(Md5::digest(row).into()) >> 75) as u64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        /// Each round adds rows at or above the last value, then reads some at a new snapshot.
        #[test]
        fn every_row_is_published_once(
            rounds in prop::collection::vec((prop::collection::vec((0..2u64, 0..4u8), 0..6), 0..9usize), 1..8),
        ) {
            let (mut table, mut published, mut ties) = (Vec::new(), Vec::new(), Ties::default());
            for (added, reads) in rounds.into_iter().chain([(Vec::new(), usize::MAX)]) {
                let last = ties.value.as_u64().unwrap_or(0);
                table.extend(added.into_iter().map(|(rise, content)| (last + rise, content)));
                table.sort_unstable();
                ties.rewind();
                for &(value, content) in table.iter().filter(|row| row.0 >= last).take(reads) {
                    if ties.pass(&value.into(), &[content]) {
                        published.push((value, content));
                    }
                }
            }
            published.sort_unstable();
            prop_assert_eq!(published, table);
        }
    }
}
