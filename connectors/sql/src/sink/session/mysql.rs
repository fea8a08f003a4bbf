//! MariaDB takes a prepared statement's rows in bulk, and MySQL gets statements of many rows.
//!
//! `LOAD DATA LOCAL` is not used: it turns bad values and broken constraints into warnings.

use ml_pulsar_sdk::async_trait;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Params, Row, Value as Bound};
use uuid::Uuid;

use super::{Session, select};
use crate::client::mysql::Server;
use crate::error::{Blame, Error};
use crate::sink::layout::{Action, Layout};
use crate::sink::row::Run;
use crate::sink::statement::{GREATEST_INTEGER, Statement};
use crate::sink::table::{Column, Storage, Table, unique_keys};
use crate::sink::value::{Kind, Moment, Value};

/// Whatever the server's own mode is, a value is stored as it is or refused.
const SESSION: &str = "SET sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,NO_ENGINE_SUBSTITUTION', \
    autocommit = 1, completion_type = 0";
const MAX_MARKS: usize = 65_535;
const ROWS_PER_STATEMENT: usize = 512;
/// The most that a packet spends on a value beside its content.
const VALUE_OVERHEAD: usize = 16;
const OUT_OF_RANGE: u16 = 1690;

const TABLE: &str = "
    SELECT table_schema, table_name, t.engine, transactions
    FROM information_schema.tables t LEFT JOIN information_schema.engines e ON e.engine = t.engine
    WHERE table_schema = COALESCE(NULLIF(?, ''), DATABASE()) AND table_name = ?";

const COLUMNS: &str = "
    SELECT column_name, data_type, column_type, character_maximum_length,
        COALESCE(numeric_scale, datetime_precision), is_nullable, column_default IS NOT NULL, extra
    FROM information_schema.columns
    WHERE table_schema = ? AND table_name = ? AND COALESCE(generation_expression, '') = ''
    ORDER BY ordinal_position";

const UNIQUE_KEYS: &str = "
    SELECT index_name, column_name FROM information_schema.statistics
    WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY 1";

pub struct MySql {
    connection: Conn,
    takes_bulk: bool,
    packet_bytes: usize,
}

impl MySql {
    pub async fn connect(server: &Server) -> Result<Self, Error> {
        let mut connection = server.connect().await?;
        connection.query_drop(SESSION).await?;
        let facts = "SELECT VERSION() LIKE '%MariaDB%', @@max_allowed_packet";
        let (takes_bulk, packet_bytes) = connection.query_first(facts).await?.unwrap_or_default();
        Ok(Self {
            connection,
            takes_bulk,
            packet_bytes,
        })
    }

    async fn send(&mut self, statement: &Statement<'_>, run: Run<'_>) -> mysql_async::Result<()> {
        if self.takes_bulk || run.shape.action == Action::Update {
            let rows: Vec<_> = run.rows().map(bind).collect();
            return self
                .connection
                .exec_batch(statement.with_marks(1), rows)
                .await;
        }
        let width = run.shape.columns.len();
        let mut values = run.values;
        while !values.is_empty() {
            // Powers of two keep the prepared statements few.
            let most = ROWS_PER_STATEMENT.min(values.len().min(MAX_MARKS) / width);
            let rows = 1 << most.ilog2();
            let (first, rest) = values.split_at(rows * width);
            self.connection
                .exec_drop(statement.with_marks(rows), bind(first))
                .await?;
            values = rest;
        }
        Ok(())
    }
}

#[async_trait]
impl Session for MySql {
    async fn describe(&mut self, name: &str) -> Result<Option<Table>, Error> {
        let mut found = select(self, TABLE, &["", name]).await?.pop();
        if let (None, Some((schema, name))) = (&found, name.split_once('.')) {
            found = select(self, TABLE, &[schema, name]).await?.pop();
        }
        let Some([schema, name, engine, transactions]) = found else {
            return Ok(None);
        };
        let columns = select(self, COLUMNS, &[&schema, &name]).await?;
        let indexes = select(self, UNIQUE_KEYS, &[&schema, &name]).await?;
        Ok(Some(Table {
            schema,
            name,
            columns: columns.into_iter().map(column).collect(),
            unique_keys: (!engine.is_empty()).then(|| unique_keys(&indexes)),
            storage: match (&*engine, &*transactions) {
                (_, "YES") => Storage::Transactional,
                ("", _) => Storage::Irrevocable("is a view, whose engines are unknown".into()),
                _ => Storage::Irrevocable(format!("has the engine {engine}")),
            },
            takes_copy: false,
        }))
    }

    async fn command(&mut self, sql: &str) -> Result<(), Error> {
        Ok(self.connection.query_drop(sql).await?)
    }

    async fn execute(&mut self, sql: &str, parameters: &[&str]) -> Result<u64, Error> {
        self.connection.exec_drop(sql, parameters.to_vec()).await?;
        Ok(self.connection.affected_rows())
    }

    async fn query(&mut self, sql: &str, parameters: &[&str]) -> Result<Vec<Vec<String>>, Error> {
        let text = |value| match value {
            Bound::NULL => String::new(),
            Bound::Bytes(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            number => number.as_sql(true),
        };
        let texts = |row: Row| row.unwrap_raw().into_iter().flatten().map(text).collect();
        Ok(self
            .connection
            .exec_map(sql, parameters.to_vec(), texts)
            .await?)
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.command("BEGIN").await
    }

    async fn apply(&mut self, layout: &Layout, runs: &[Run<'_>]) -> Result<(), Error> {
        for &run in runs {
            // The server would hang up. Blaming the rows has them sent in smaller parts.
            if VALUE_OVERHEAD + run.values.iter().map(size).sum::<usize>() > self.packet_bytes {
                let limit = self.packet_bytes;
                let reason = format!("it is larger than max_allowed_packet, which is {limit}");
                return Err(Error::new(Blame::Row, reason));
            }
            let shape = run.shape;
            let statement = Statement { layout, shape };
            self.send(&statement, run).await.map_err(explain)?;
        }
        Ok(())
    }

    async fn evict(&mut self, incarnation: Uuid) -> Result<(), Error> {
        let lock = format!("ml-pulsar {incarnation}");
        let other = "SELECT NULLIF(IS_USED_LOCK(?), CONNECTION_ID())";
        let holder: Option<Option<u64>> = self.connection.exec_first(other, (&lock,)).await?;
        if let Some(id) = holder.flatten() {
            self.command(&format!("KILL {id}")).await?;
        }
        match &select(self, "SELECT GET_LOCK(?, 5)", &[&lock]).await?[..] {
            [[granted]] if granted == "1" => Ok(()),
            _ => Err(Error::target("the last writer's session has not ended yet")),
        }
    }
}

fn explain(error: mysql_async::Error) -> Error {
    match &error {
        mysql_async::Error::Server(reply)
            if reply.code == OUT_OF_RANGE && reply.message.contains(GREATEST_INTEGER) =>
        {
            Error::new(
                Blame::Row,
                "a row with another key has the same value in a unique index",
            )
        }
        _ => error.into(),
    }
}

fn bind(values: &[Value<'_>]) -> Params {
    let bound = values.iter().map(|value| match value {
        Value::Null => Bound::NULL,
        Value::Integer(whole) => Bound::Int(*whole),
        Value::Float(float) => Bound::Double(*float),
        Value::Text(text) => Bound::Bytes(text.as_bytes().into()),
        Value::Bytes(bytes) => Bound::Bytes(bytes.clone()),
    });
    Params::Positional(bound.collect())
}

fn size(value: &Value<'_>) -> usize {
    VALUE_OVERHEAD
        + match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
}

fn column(
    [
        name,
        base,
        declared,
        length,
        scale,
        nullable,
        has_default,
        extra,
    ]: [String; 8],
) -> Column {
    let digits = scale.parse().unwrap_or(0);
    let kind = match &*base.to_ascii_lowercase() {
        "bigint" if declared.contains("unsigned") => Kind::Unsigned,
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => Kind::Integer,
        "year" => Kind::Year,
        "decimal" => Kind::Decimal(scale.parse().unwrap_or(0)),
        float @ ("float" | "double") => Kind::Float {
            single: float == "float",
            scale: scale.parse().ok(),
        },
        "bit" => Kind::Bits,
        "enum" | "set" => Kind::Members(declared),
        "date" => Kind::Time(Moment::Date),
        "time" => Kind::Time(Moment::TimeOfDay(digits)),
        "datetime" | "timestamp" => Kind::Time(Moment::DateTime(digits)),
        other if is_binary(other) => Kind::Bytes,
        _ => length.parse().map_or(Kind::Text, Kind::Limited),
    };
    Column {
        name,
        kind,
        cast: String::new(),
        not_null: nullable == "NO",
        has_default: has_default == "1",
        is_serial: extra.contains("auto_increment"),
    }
}

fn is_binary(base: &str) -> bool {
    let parts = [
        "blob",
        "binary",
        "geom",
        "point",
        "linestring",
        "polygon",
        "vector",
    ];
    parts.iter().any(|part| base.contains(part))
}
