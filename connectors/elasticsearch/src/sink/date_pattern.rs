//! A name with Java's date patterns in it, each as `%{+PATTERN}`.

use std::fmt::Write;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime};

pub struct DatePattern(Vec<Part>);

enum Part {
    Text(String),
    Number { read: Reader, width: usize },
}

type Reader = fn(DateTime) -> i16;

impl DatePattern {
    /// An error completes a sentence that begins with the setting's key.
    pub fn new(name: &str) -> Result<Self, String> {
        let mut pieces = name.split("%{");
        let mut parts = Vec::from_iter(pieces.next().map(text));
        for piece in pieces {
            let (pattern, after) = piece
                .strip_prefix('+')
                .and_then(|piece| piece.split_once('}'))
                .ok_or("must write each date as %{+PATTERN}")?;
            if pattern.matches('\'').count() % 2 == 1 {
                return Err("has a date pattern with an unclosed quote".to_owned());
            }
            for (number, stretch) in pattern.split('\'').enumerate() {
                match number % 2 {
                    0 => read_letters(stretch, &mut parts)?,
                    _ => parts.push(text(stretch)),
                }
            }
            parts.push(text(after));
        }
        Ok(Self(parts))
    }

    pub fn write(&self, time: DateTime, out: &mut String) {
        for part in &self.0 {
            match *part {
                Part::Text(ref text) => out.push_str(text),
                Part::Number { read, width } => _ = write!(out, "{:0width$}", read(time)),
            }
        }
    }
}

fn text(text: &str) -> Part {
    Part::Text(text.to_owned())
}

fn read_letters(mut pattern: &str, parts: &mut Vec<Part>) -> Result<(), String> {
    while let Some(letter) = pattern.chars().next() {
        let run;
        (run, pattern) = pattern.split_at(pattern.len() - pattern.trim_start_matches(letter).len());
        let width = run.len();
        let read: Reader = match (letter, width) {
            ('y' | 'u', 2) => |time| time.year() % 100,
            ('y' | 'u', ..=4) => DateTime::year,
            ('Y', 2) => |time| end_of_week(time).year() % 100,
            ('Y', ..=4) => |time| end_of_week(time).year(),
            ('Q' | 'q', ..=2) => |time| (i16::from(time.month()) + 2) / 3,
            ('M' | 'L', ..=2) => |time| time.month().into(),
            ('w', ..=2) => |time| (end_of_week(time).day_of_year() + 6) / 7,
            ('D', ..=3) => DateTime::day_of_year,
            ('d', ..=2) => |time| time.day().into(),
            ('H', ..=2) => |time| time.hour().into(),
            ('m', ..=2) => |time| time.minute().into(),
            ('s', ..=2) => |time| time.second().into(),
            ('a'..='z' | 'A'..='Z' | '[' | ']' | '{', _) => {
                return Err(format!(
                    "has {run} in a date pattern, which takes the numbers y, u, Y, Q, M, w, D, d, \
                     H, m and s, and text in single quotes"
                ));
            }
            _ => {
                parts.push(text(run));
                continue;
            }
        };
        parts.push(Part::Number { read, width });
    }
    Ok(())
}

/// In Java's English locale a week ends on Saturday, and belongs to the year in which it ends.
fn end_of_week(time: DateTime) -> Date {
    let days_left = 6 - time.weekday().to_sunday_zero_offset();
    time.date().saturating_add(days_left.days())
}
