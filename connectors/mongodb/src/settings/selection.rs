//! What is captured.

use ml_pulsar_sdk::settings::List;

ml_pulsar_sdk::settings! {
    pub struct Selection {
        /// Patterns of the databases to capture.
        #[key = "database.include.list"]
        databases: List,
        /// Or of those to leave out.
        #[key = "database.exclude.list"]
        not_databases: List,
        /// Patterns of the collections to capture, as `database.collection`.
        #[key = "collection.include.list"]
        collections: List,
        /// Or of those to leave out.
        #[key = "collection.exclude.list"]
        not_collections: List,
        /// Whether those four hold regular expressions or plain names.
        #[key = "filters.match.mode", default = "regex"]
        match_mode: MatchMode,
        /// Patterns of the captured collections that a snapshot reads, if not all.
        #[key = "snapshot.include.collection.list"]
        snapshot_collections: List,
        /// The one `database` or `database.collection` to watch, for a user who may read no more.
        #[key = "capture.target"]
        target: Option<String>,
        /// What `capture.target` names.
        #[key = "capture.scope", default = "deployment"]
        scope: Scope,
        /// Changes to leave out: any of `c`, `u` and `d`.
        #[key = "skipped.operations"]
        skipped: List,
        /// Fields to remove, as `database.collection.field.inner`. The first two parts may hold `*`.
        #[key = "field.exclude.list"]
        removed_fields: List,
        /// Fields to rename, in the same form and followed by `:newName`.
        #[key = "field.renames"]
        renamed_fields: List,
        /// The older name of `database.include.list`.
        #[key = "database.whitelist"]
        older_databases: List,
        /// The older name of `database.exclude.list`.
        #[key = "database.blacklist"]
        older_not_databases: List,
        /// The older name of `collection.include.list`.
        #[key = "collection.whitelist"]
        older_collections: List,
        /// The older name of `collection.exclude.list`.
        #[key = "collection.blacklist"]
        older_not_collections: List,
        /// The older name of `field.exclude.list`.
        #[key = "field.blacklist"]
        older_removed_fields: List,
    }
}

ml_pulsar_sdk::choice! {
    pub enum MatchMode {
        Regex = "regex",
        Literal = "literal",
    }
}

ml_pulsar_sdk::choice! {
    pub enum Scope {
        Deployment = "deployment",
        Database = "database",
        Collection = "collection",
    }
}
