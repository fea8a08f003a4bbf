//! Puts chunked messages together, and knows where an acknowledgement would cut one.
//!
//! Chunks of different messages interleave, even those of one producer. No wall clock expires a
//! message, because a slow target would then destroy messages that are whole in the topic.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use foldhash::HashMap;

use super::acks::Receipt;
use super::delivery::Delivery;
use crate::broker::MessageId;

const MAX_OPEN: usize = 1000;
/// A message is given up after this many seconds in which the consumer had nothing else to do,
pub const IDLE_SECONDS: u32 = 60;
/// or when the partition has moved on by this much, on the clock of any one producer.
pub const STREAM_MILLISECONDS: u64 = 10 * 60 * 1000;
const MAX_CLOCKS: usize = 16;
const REMEMBERED: usize = 256;

/// A whole entry, a damaged one, or none where chunks only repeated an earlier message.
#[derive(Debug)]
pub struct Assembled {
    pub delivery: Option<Delivery>,
    pub receipt: Receipt,
}

pub struct Assembler {
    /// Whether each partition's entries arrive in order, so that a missing chunk cannot follow.
    in_order: bool,
    budget: usize,
    held: usize,
    /// The one that has waited longest comes first.
    open: Vec<Assembly>,
    /// The latest completed messages, whose chunks a reconnecting producer may send again.
    completed: VecDeque<Identity>,
    latest: HashMap<usize, MessageId>,
    ready: VecDeque<Assembled>,
}

#[derive(PartialEq)]
struct Identity {
    partition: usize,
    uuid: Vec<u8>,
    /// A restarted producer can reuse a uuid, which is only its name and a sequence id.
    publish_time: u64,
}

struct Assembly {
    identity: Identity,
    is_repeat: bool,
    chunks: BTreeMap<i32, Bytes>,
    earlier_ids: Vec<MessageId>,
    last: Delivery,
    weight: usize,
    idle_seconds: u32,
    /// The first publish time of each producer since the last chunk.
    clocks: Vec<(Vec<u8>, u64)>,
}

impl Assembler {
    pub fn new(in_order: bool, budget: usize) -> Self {
        Self {
            in_order,
            budget,
            held: 0,
            open: Vec::new(),
            completed: VecDeque::new(),
            latest: HashMap::default(),
            ready: VecDeque::new(),
        }
    }

    pub fn pop(&mut self) -> Option<Assembled> {
        self.ready.pop_front()
    }

    pub fn is_waiting(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn push(&mut self, delivery: Delivery) {
        self.give_up("the rest never came", |open| open.is_outrun_by(&delivery));
        self.latest.insert(delivery.partition, delivery.id);
        if !delivery.is_chunk() {
            let receipt = self.receipt(&delivery, Vec::new());
            let delivery = Some(delivery);
            return self.ready.push_back(Assembled { delivery, receipt });
        }
        self.add_chunk(delivery);
        while self.held > self.budget || self.open.len() > MAX_OPEN {
            let oldest = self.open.remove(0);
            let limit = self.budget >> 20;
            let cause = format!("at most {limit} MiB in {MAX_OPEN} messages are assembled at once");
            self.close(oldest, Some(&cause));
        }
    }

    /// Counts a second in which the broker could have sent more, and did not.
    pub fn note_idle_second(&mut self) {
        self.give_up("the rest never came", |open| {
            open.idle_seconds += 1;
            open.idle_seconds > IDLE_SECONDS
        });
    }

    fn add_chunk(&mut self, chunk: Delivery) {
        let (index, count) = (chunk.metadata.chunk_index, chunk.metadata.chunk_count);
        let identity = Identity {
            partition: chunk.partition,
            uuid: chunk.metadata.uuid.to_vec(),
            publish_time: chunk.metadata.publish_time,
        };
        let (payload, weight) = (chunk.payload.clone(), chunk.weight);
        let mut assembly = match self.open.iter().position(|open| open.identity == identity) {
            Some(place) => self.open.remove(place).continued_by(chunk),
            None => {
                let is_repeat = index > 0 && self.completed.contains(&identity);
                Assembly::new(identity, is_repeat, chunk)
            }
        };
        if let Entry::Vacant(place) = assembly.chunks.entry(index) {
            place.insert(payload);
            assembly.weight += weight;
            self.held += weight;
        }
        let is_last = index == count - 1;
        if assembly.chunks.len() == count as usize && assembly.chunks.keys().copied().eq(0..count) {
            self.close(assembly, None);
        } else if is_last && (self.in_order || assembly.is_repeat) {
            self.close(assembly, Some("the others are not in the subscription"));
        } else {
            self.open.push(assembly);
        }
    }

    fn give_up(&mut self, cause: &str, mut is_hopeless: impl FnMut(&mut Assembly) -> bool) {
        let mut place = 0;
        while let Some(assembly) = self.open.get_mut(place) {
            if is_hopeless(assembly) {
                let assembly = self.open.remove(place);
                self.close(assembly, Some(cause));
            } else {
                place += 1;
            }
        }
    }

    fn close(&mut self, assembly: Assembly, failure: Option<&str>) {
        self.held -= assembly.weight;
        let mut whole = assembly.last;
        let receipt = self.receipt(&whole, assembly.earlier_ids);
        let (found, count) = (assembly.chunks.len(), whole.metadata.chunk_count);
        whole.damage = failure
            .map(|cause| format!("it is {found} of a message's {count} chunks, and {cause}"));
        let mut payload = Vec::with_capacity(assembly.chunks.values().map(Bytes::len).sum());
        for chunk in assembly.chunks.into_values() {
            payload.extend_from_slice(&chunk);
        }
        whole.payload = payload.into();
        if failure.is_none() {
            self.completed.truncate(REMEMBERED - 1);
            self.completed.push_front(assembly.identity);
        }
        let delivery = (failure.is_none() || !assembly.is_repeat).then_some(whole);
        self.ready.push_back(Assembled { delivery, receipt });
    }

    fn receipt(&self, delivery: &Delivery, earlier_chunks: Vec<MessageId>) -> Receipt {
        let partition = delivery.partition;
        let is_inside = self.open.iter().any(|one| one.last.partition == partition);
        Receipt {
            partition,
            id: delivery.id,
            earlier_chunks,
            through: self.latest.get(&partition).copied().filter(|_| !is_inside),
        }
    }
}

impl Assembly {
    fn new(identity: Identity, is_repeat: bool, first: Delivery) -> Self {
        Self {
            identity,
            is_repeat,
            chunks: BTreeMap::new(),
            earlier_ids: Vec::new(),
            last: first,
            weight: 0,
            idle_seconds: 0,
            clocks: Vec::new(),
        }
    }

    fn continued_by(mut self, chunk: Delivery) -> Self {
        self.earlier_ids.push(self.last.id);
        self.last = chunk;
        self.idle_seconds = 0;
        self.clocks.clear();
        self
    }

    /// Times of different producers are never compared, since their clocks may be far apart.
    fn is_outrun_by(&mut self, later: &Delivery) -> bool {
        if later.partition != self.last.partition {
            return false;
        }
        let (producer, time) = (&later.metadata.producer_name, later.metadata.publish_time);
        if later.metadata.uuid == self.identity.uuid {
            return time != self.identity.publish_time;
        }
        if let Some((_, since)) = self.clocks.iter().find(|(name, _)| name == producer) {
            return time.saturating_sub(*since) > STREAM_MILLISECONDS;
        }
        self.clocks.truncate(MAX_CLOCKS - 1);
        self.clocks.push((producer.to_vec(), time));
        false
    }
}
