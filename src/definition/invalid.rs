//! What is wrong with a definition, and what is only worth a notice.

use super::mask;

/// Each notice becomes a log line and a reply header, and HTTP clients accept only so many.
const MAX_NOTICES: usize = 40;

/// Every problem found, each a sentence that names its key and quotes no secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("; "))]
pub struct Invalid(Vec<String>);

impl Invalid {
    pub fn new(problem: impl AsRef<str>) -> Self {
        Self(vec![printable(problem.as_ref())])
    }

    pub fn problems(&self) -> &[String] {
        &self.0
    }
}

/// Messages quote what users wrote, which may hold line breaks or a URL with a password.
fn printable(message: &str) -> String {
    mask::in_text(message).replace(char::is_control, " ")
}

/// Collects problems, so that one answer can name them all.
#[derive(Default)]
pub(super) struct Findings {
    problems: Vec<String>,
    notices: Vec<String>,
}

impl Findings {
    pub fn refuse(&mut self, problem: impl AsRef<str>) {
        self.problems.push(printable(problem.as_ref()));
    }

    pub fn notice(&mut self, notice: impl AsRef<str>) {
        self.notices.push(printable(notice.as_ref()));
    }

    /// Takes the value, or notes the problems.
    pub fn keep<T>(&mut self, result: Result<T, Invalid>) -> Option<T> {
        result.map_err(|more| self.problems.extend(more.0)).ok()
    }

    /// The problems so far, when there is no going on.
    pub fn give_up(&mut self) -> Invalid {
        Invalid(std::mem::take(&mut self.problems))
    }

    /// The notices, if there was no problem.
    pub fn finish(mut self) -> Result<Vec<String>, Invalid> {
        if self.notices.len() > MAX_NOTICES {
            let more = self.notices.drain(MAX_NOTICES - 1..).count();
            self.notices
                .push(format!("{more} more notices are left out"));
        }
        match self.problems.is_empty() {
            true => Ok(self.notices),
            false => Err(Invalid(self.problems)),
        }
    }
}
