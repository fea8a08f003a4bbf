//! Takes the nodes in turn, and passes over one that has failed lately.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ml_pulsar_sdk::settings::Problem;
use url::Url;

const KEY: &str = "elasticSearchUrl";
const REST: Duration = Duration::from_secs(30);

/// Never empty.
pub struct Nodes {
    all: Vec<Node>,
    turn: AtomicUsize,
    dropped_url_parts: bool,
}

pub struct Node {
    pub url: Url,
    rests_until: Mutex<Instant>,
}

impl Nodes {
    /// An error does not quote the URLs, which may hold a password.
    pub fn new(urls: &str) -> Result<Self, Problem> {
        let faulty = || {
            Problem::new(
                KEY,
                "must begin each URL with http:// or https:// and a host",
            )
        };
        let (mut all, mut dropped_url_parts) = (Vec::new(), false);
        for written in urls.split(',').filter(|url| !url.trim().is_empty()) {
            let whole = Url::parse(written).map_err(|_| faulty())?;
            let url = Url::parse(&whole.origin().ascii_serialization()).ok();
            let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
            let url = url.ok_or_else(faulty)?;
            dropped_url_parts |= url != whole;
            let rests_until = Mutex::new(Instant::now());
            all.push(Node { url, rests_until });
        }
        if all.is_empty() {
            return Err(faulty());
        }
        Ok(Self {
            all,
            turn: AtomicUsize::new(0),
            dropped_url_parts,
        })
    }

    pub fn notice(&self) -> Option<String> {
        self.dropped_url_parts.then(|| {
            format!("{KEY} holds a path or a login, which has no effect, as in the Java sink")
        })
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// If all are resting, the one that failed longest ago.
    pub fn next(&self) -> &Node {
        let now = Instant::now();
        let turn = self.turn.fetch_add(1, Ordering::Relaxed) % self.all.len();
        let (before, after) = self.all.split_at(turn);
        let in_turn = after.iter().chain(before);
        let soonest = in_turn.min_by_key(|node| node.rests_until().max(now));
        soonest.unwrap_or(&self.all[turn])
    }
}

impl Node {
    pub fn rest(&self) {
        *self.rests_until() = Instant::now() + REST;
    }

    fn rests_until(&self) -> std::sync::MutexGuard<'_, Instant> {
        let locked = self.rests_until.lock();
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}
