//! Writes all of a batch or none of it, and finds each row that the database refuses.

use ml_pulsar_sdk::sink::{Outcome, Progress, Verdict};

use super::layout::Layout;
use super::position::Claim;
use super::row::{Rejection, Rows};
use super::session::Session;
use crate::dialect::Dialect;
use crate::error::{Blame, Error};

pub struct Transaction<'a> {
    pub session: &'a mut dyn Session,
    pub layout: &'a Layout,
    pub progress: Option<(&'a Claim, Progress<'a>)>,
    pub rows: &'a Rows<'a>,
}

impl Transaction<'_> {
    pub async fn run(&mut self) -> Result<Outcome, Error> {
        let count = self.rows.count();
        let Some(reason) = refusal(self.write_whole().await)? else {
            return Ok(Outcome::Written);
        };
        self.session.roll_back().await?;
        if count == 1 {
            return Ok(Outcome::Refused(Verdict::Rejected(reason)));
        }
        let outcome = match self.write_sifted().await {
            Ok(rejections) if rejections.is_empty() => return Ok(Outcome::Written),
            Ok(rejections) => rejecting(rejections, count),
            // SQLite names no row when it checks at the commit, or ends the transaction itself.
            Err(error) if error.blame == Blame::Row => {
                Outcome::Refused(Verdict::Rejected(error.message))
            }
            Err(error) => return Err(error),
        };
        self.session.roll_back().await?;
        Ok(outcome)
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.session.begin().await?;
        match self.progress {
            Some((claim, progress)) => claim.advance(self.session, progress).await,
            None => Ok(()),
        }
    }

    async fn write_whole(&mut self) -> Result<(), Error> {
        self.begin().await?;
        let runs = self.rows.runs(0..self.rows.count());
        self.session.apply(self.layout, &runs).await?;
        self.session.command("COMMIT").await
    }

    /// Writes stretch after stretch, each behind a savepoint, so that one pass finds all bad rows
    /// and each row meets the good ones before it. Commits if no row fails alone.
    async fn write_sifted(&mut self) -> Result<Vec<Rejection>, Error> {
        self.begin().await?;
        if self.layout.dialect == Dialect::Postgres {
            self.session
                .command("SET CONSTRAINTS ALL IMMEDIATE")
                .await?;
        }
        self.session.command("SAVEPOINT good").await?;
        let (mut search, mut rejections) = (Search::new(self.rows.count()), Vec::new());
        while let Some(stretch) = search.stretch() {
            let runs = self.rows.runs(stretch);
            let Some(reason) = refusal(self.session.apply(self.layout, &runs).await)? else {
                self.session
                    .command("RELEASE SAVEPOINT good; SAVEPOINT good")
                    .await?;
                search.passed();
                continue;
            };
            if self
                .session
                .command("ROLLBACK TO SAVEPOINT good")
                .await
                .is_err()
            {
                return Err(Error::new(Blame::Row, reason));
            }
            rejections.extend(search.failed().map(|place| (place, reason)));
        }
        if rejections.is_empty() {
            self.session.command("COMMIT").await?;
        }
        Ok(rejections)
    }
}

/// The reason, if a row is to blame for the failure.
fn refusal(result: Result<(), Error>) -> Result<Option<String>, Error> {
    match result {
        Err(error) if error.blame == Blame::Row => Ok(Some(error.message)),
        other => other.map(|()| None),
    }
}

/// Nothing was written, and the rest of the batch is good to come again.
pub fn rejecting(rejections: Vec<Rejection>, count: usize) -> Outcome {
    let mut verdicts = vec![Verdict::Written; count];
    for (place, reason) in rejections {
        verdicts[place] = Verdict::Rejected(reason);
    }
    Outcome::Each(verdicts)
}

/// Halves a stretch that fails, and expects the next bad row as far ahead as the last one was.
#[derive(Debug)]
pub struct Search {
    count: usize,
    next: usize,
    stride: usize,
    /// The end of the last stretch that failed, while its bad row is still to be found.
    failed_before: usize,
    good_since: usize,
}

impl Search {
    /// All the rows together have failed.
    pub fn new(count: usize) -> Self {
        Self {
            count,
            next: 0,
            stride: count / 2,
            failed_before: count,
            good_since: 0,
        }
    }

    pub fn stretch(&self) -> Option<std::ops::Range<usize>> {
        (self.next < self.count).then(|| self.next..self.end())
    }

    fn end(&self) -> usize {
        self.count.min(self.next + self.stride.max(1))
    }

    pub fn passed(&mut self) {
        self.next = self.end();
        self.stride = match self.failed_before.saturating_sub(self.next) {
            0 => self.stride.max(1) * 2,
            suspects => suspects / 2,
        };
    }

    /// Returns the row, if it failed alone.
    pub fn failed(&mut self) -> Option<usize> {
        let (first, end) = (self.next, self.end());
        if end - first > 1 {
            (self.failed_before, self.stride) = (end, (end - first) / 2);
            return None;
        }
        (self.failed_before, self.stride) = (0, first - self.good_since);
        (self.next, self.good_since) = (end, end);
        Some(first)
    }
}
