//! What a sink's journal holds.

use std::collections::VecDeque;

use foldhash::HashSet;
use ml_pulsar_sdk::Origin;
use serde::{Deserialize, Serialize};

/// How many dead letters a checkpoint remembers.
pub const REMEMBERED_LETTERS: usize = 20_000;

/// Names a dead letter by where its record was read.
pub fn letter_id(read_at: &Origin) -> u64 {
    let (high, low) = read_at.id().as_u64_pair();
    high ^ low
}

/// This is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Checkpoint {
    /// The latest dead letters, oldest first. One that is listed is not published again.
    dead_letters: VecDeque<u64>,
    /// How often the offsets were reset.
    pub rewinds: u64,
}

impl Checkpoint {
    /// Lists the letters, and keeps those that were not listed before.
    pub fn list_new<T>(&mut self, letters: &mut Vec<(u64, T)>) {
        let mut listed: HashSet<u64> = self.dead_letters.iter().copied().collect();
        letters.retain(|&(id, _)| listed.insert(id));
        self.dead_letters.extend(letters.iter().map(|&(id, _)| id));
        let excess = self.dead_letters.len().saturating_sub(REMEMBERED_LETTERS);
        self.dead_letters.drain(..excess);
    }

    /// One checkpoint with the latest dead letters of all, for when partitions change hands.
    pub fn merge(all: &[Self]) -> Self {
        let mut by_age: Vec<(u64, usize)> = all
            .iter()
            .flat_map(|each| each.dead_letters.iter().rev().copied().zip(0..))
            .collect();
        by_age.sort_by_key(|&(_, age)| std::cmp::Reverse(age));
        let mut merged = Self {
            rewinds: all.iter().map(|each| each.rewinds).max().unwrap_or(0),
            ..Self::default()
        };
        merged.list_new(&mut by_age);
        merged
    }
}
