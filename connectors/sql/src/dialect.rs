//! What differs in the SQL of each kind of server.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Postgres,
    /// MariaDB too.
    MySql,
    Sqlite,
}

impl Dialect {
    /// One identifier, in its exact letter case. Whatever it holds stays a name.
    pub fn quote(self, name: &str) -> String {
        match self {
            Self::Postgres => format!("\"{}\"", name.replace('"', "\"\"")),
            // SQLite would take a name in double quotes for a string if no column had it.
            Self::MySql | Self::Sqlite => format!("`{}`", name.replace('`', "``")),
        }
    }
}
