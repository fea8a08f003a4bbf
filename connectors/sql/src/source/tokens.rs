//! Cuts SQL into words and marks, so that comments and quoted text are not taken for either.

use std::ops::Range;

use crate::dialect::Dialect;

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
    /// How many brackets are around it. A bracket is outside its own pair.
    pub depth: usize,
}

impl Token<'_> {
    /// Whether it is one of these words or marks, in any letter case.
    pub fn is(&self, words: &str) -> bool {
        (words.split(' ')).any(|word| word.eq_ignore_ascii_case(self.text))
    }

    /// The name that it spells, if it could be one.
    pub fn name(&self) -> Option<String> {
        match self.text.chars().next()? {
            quote @ ('"' | '`' | '[') => {
                let inner = &self.text[1..self.text.len() - 1];
                Some(inner.replace(&format!("{quote}{quote}"), &quote.to_string()))
            }
            first => is_in_word(first).then(|| self.text.to_owned()),
        }
    }
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_$".contains(character) || !character.is_ascii()
}

/// `None` if a quote, a comment or a bracket lacks its other half.
pub fn tokens(sql: &str, dialect: Dialect) -> Option<Vec<Token<'_>>> {
    let (mut found, mut depth, mut start) = (Vec::<Token<'_>>::new(), 0usize, 0);
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        if let Some(length) = blank(rest, dialect)? {
            start += length;
            continue;
        }
        let follows_e = (found.last()).is_some_and(|it| it.is("E") && it.span.end == start);
        let length = match (first, dialect) {
            ('\'' | '"', Dialect::MySql) => quoted(rest, first, true)?,
            ('\'', Dialect::Postgres) => quoted(rest, first, follows_e)?,
            ('\'' | '"' | '`', _) => quoted(rest, first, false)?,
            ('[', Dialect::Sqlite) => rest.find(']')? + 1,
            ('$', Dialect::Postgres) if let Some(tag) = dollar_tag(rest) => {
                rest[tag.len()..].find(tag)? + 2 * tag.len()
            }
            _ if is_in_word(first) => rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()),
            _ => 1,
        };
        depth = depth.checked_sub((first == ')').into())?;
        found.push(Token {
            text: &rest[..length],
            span: start..start + length,
            depth,
        });
        depth += usize::from(first == '(');
        start += length;
    }
    (depth == 0).then_some(found)
}

/// The length of the white space or the comment that the text begins with, if it does.
fn blank(text: &str, dialect: Dialect) -> Option<Option<usize>> {
    let is_line_comment = match (text.strip_prefix("--"), dialect) {
        (Some(rest), Dialect::MySql) => rest.chars().next().is_none_or(char::is_whitespace),
        (None, Dialect::MySql) => text.starts_with('#'),
        (rest, _) => rest.is_some(),
    };
    if is_line_comment {
        return Some(Some(text.find('\n').unwrap_or(text.len())));
    }
    if !text.starts_with("/*") {
        return Some(text.as_bytes()[0].is_ascii_whitespace().then_some(1));
    }
    let (mut open, mut end) = (1, 2);
    while open > 0 {
        match text.as_bytes().get(end..end + 2)? {
            b"*/" => (open, end) = (open - 1, end + 2),
            b"/*" if dialect == Dialect::Postgres => (open, end) = (open + 1, end + 2),
            _ => end += 1,
        }
    }
    Some(Some(end))
}

fn quoted(text: &str, quote: char, has_escapes: bool) -> Option<usize> {
    let mut characters = text.char_indices().skip(1).peekable();
    loop {
        let (place, character) = characters.next()?;
        if character == '\\' && has_escapes {
            characters.next();
        } else if character == quote && characters.next_if(|next| next.1 == quote).is_none() {
            return Some(place + 1);
        }
    }
}

/// PostgreSQL's `$tag$`, which opens a text that runs to the same again.
fn dollar_tag(text: &str) -> Option<&str> {
    let end = 1 + text[1..].find(|it| it == '$' || !is_in_word(it))?;
    text[end..].starts_with('$').then(|| &text[..=end])
}
