//! Stored counts of days and fractions of seconds, as ISO 8601.

use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};
use ml_pulsar_sdk::Times;

use super::{Undecodable, put};

pub const MILLISECOND: i128 = 1_000_000;
pub const MICROSECOND: i128 = 1000;
pub const NANOSECOND: i128 = 1;
pub const DAY: i128 = 86_400_000 * MILLISECOND;

/// What a count since the epoch, or since midnight, stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Date,
    TimeOfDay,
    Instant,
    LocalDateTime,
}

/// Appends `count` of a unit of so many nanoseconds. What has no ISO 8601 form stays a number.
pub fn put_time(
    json: &mut Vec<u8>,
    (meaning, unit): (Meaning, i128),
    count: i128,
    times: Times,
) -> Result<(), Undecodable> {
    let nanoseconds = count.checked_mul(unit).filter(|_| times == Times::Text);
    match nanoseconds.and_then(|nanoseconds| text(meaning, nanoseconds)) {
        Some(text) => put(json, &text),
        None => put(json, &count),
    }
}

fn text(meaning: Meaning, nanoseconds: i128) -> Option<String> {
    let since_epoch = SignedDuration::try_from_nanos_i128(nanoseconds)?;
    let instant = Timestamp::UNIX_EPOCH.checked_add(since_epoch).ok()?;
    let civil = Offset::UTC.to_datetime(instant);
    match meaning {
        Meaning::Date => Some(civil.date().to_string()),
        Meaning::TimeOfDay => (0..DAY)
            .contains(&nanoseconds)
            .then(|| civil.time().to_string()),
        Meaning::Instant => Some(instant.to_string()),
        Meaning::LocalDateTime => Some(civil.to_string()),
    }
}
