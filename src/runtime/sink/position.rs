//! The position that a sink stores in its target, for a target that cannot overwrite.

use std::collections::BTreeMap;

use ml_pulsar_sdk::{Fault, Origin};
use serde::{Deserialize, Serialize};

/// The last record written from each partition. This is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Changes when the sink is created anew or its offsets are reset, which voids the position.
    lineage: String,
    partitions: BTreeMap<String, (u64, u32)>,
}

impl Position {
    pub fn resume(stored: Option<&[u8]>, lineage: String) -> Result<Self, Fault> {
        let stored: Option<Self> =
            stored
                .map(serde_json::from_slice)
                .transpose()
                .map_err(|error| {
                    Fault::new(format!("the position in the target is unreadable: {error}"))
                })?;
        let partitions = BTreeMap::new();
        let current = stored.filter(|position| position.lineage == lineage);
        Ok(current.unwrap_or(Self {
            lineage,
            partitions,
        }))
    }

    pub fn covers(&self, origin: &Origin) -> bool {
        let last = self.partitions.get(&origin.entry.partition_name());
        last.is_some_and(|&last| place(origin) <= last)
    }

    pub fn advanced(&self, origins: impl Iterator<Item = Origin>) -> Self {
        let mut position = self.clone();
        let places = origins.map(|origin| (origin.entry.partition_name(), place(&origin)));
        position.partitions.extend(places);
        position
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::json!(self).to_string().into_bytes()
    }
}

fn place(origin: &Origin) -> (u64, u32) {
    (origin.entry.sequence, origin.index.unwrap_or(0))
}
