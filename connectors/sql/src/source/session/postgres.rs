//! Reads PostgreSQL by binary `COPY`, which costs both sides least.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::ready;
use futures::{StreamExt, TryFutureExt, TryStreamExt};
use ml_pulsar_sdk::async_trait;
use ml_pulsar_sdk::rows::Cell;
use tokio_postgres::SimpleQueryMessage;

use super::postgres_values::{Wire, classify, read_row};
use super::{Batch, Batches, CELL_BYTES, Column, Gathered, Session, gather, on_replica};
use crate::client::postgres::{Connection, Server};
use crate::error::Error;

/// The signature, the flags and the length of an empty extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// The name spares one source waiting for another's snapshot.
const START: &str = "SET default_transaction_read_only = on;
    SELECT set_config('application_name', 'ml-pulsar source', false)
    WHERE current_setting('application_name') = 'ml-pulsar'";

/// Every transaction locks its own virtual id from its start, and any role may see that.
const STAGES: [&str; 2] = [
    "SELECT l.virtualxid || ' of process ' || pid FROM pg_locks l JOIN pg_stat_activity a USING (pid)
     WHERE l.locktype = 'virtualxid' AND l.mode = 'ExclusiveLock' AND pid <> pg_backend_pid()
       AND a.datname = current_database() AND a.usesysid IS NOT NULL
       AND a.application_name NOT IN ('ml-pulsar source', 'pg_dump')",
    "SELECT 'prepared ' || gid FROM pg_prepared_xacts WHERE database = current_database()",
];

pub struct Postgres {
    connection: Connection,
    process: String,
}

struct Rows {
    gathered: Gathered<Bytes>,
    described: Arc<(Vec<Column>, Vec<Wire>)>,
}

impl Postgres {
    pub async fn connect(server: &Server) -> Result<Self, Error> {
        let connection = server.connect().await?;
        connection.batch_execute(START).await?;
        let mut session = Self {
            connection,
            process: String::new(),
        };
        session.process = session.column("SELECT pg_backend_pid()").await?.concat();
        Ok(session)
    }
}

/// The server turns into text whatever has no binary reader here.
fn copy_statement(query: &str, wires: &[Wire]) -> String {
    if wires.iter().all(|wire| wire.cast().is_empty()) {
        return format!("COPY ({query}) TO STDOUT (FORMAT binary)");
    }
    let names = (0..wires.len()).map(|place| format!("c{place}"));
    let casts = (names.clone().zip(wires)).map(|(name, wire)| name + wire.cast());
    let casts = casts.collect::<Vec<_>>().join(", ");
    let names = names.collect::<Vec<_>>().join(", ");
    format!("COPY (SELECT {casts} FROM ({query}) result ({names})) TO STDOUT (FORMAT binary)")
}

#[async_trait]
impl Session for Postgres {
    async fn execute(&mut self, statement: &str) -> Result<(), Error> {
        Ok(self.connection.batch_execute(statement).await?)
    }

    async fn describe(&mut self, query: &str) -> Result<Vec<Column>, Error> {
        let statement = self.connection.prepare(query).await?;
        let given = statement.columns().iter();
        let (tables, numbers): (Vec<_>, Vec<_>) =
            (given.clone().map(|it| (it.table_oid(), it.column_id()))).unzip();
        let origins = "SELECT attname::text
            FROM unnest($1::oid[], $2::int2[]) WITH ORDINALITY c (attrelid, attnum, place)
            LEFT JOIN pg_attribute USING (attrelid, attnum) ORDER BY place";
        let origins = self.connection.query(origins, &[&tables, &numbers]).await?;
        let column = |(given, origin): (_, tokio_postgres::Row)| {
            let origin = origin.try_get(0)?;
            Ok(Column {
                origin,
                ..classify(given).0
            })
        };
        given.zip(origins).map(column).collect()
    }

    fn scan<'a>(&'a mut self, query: &'a str, batch_rows: usize) -> Batches<'a> {
        let client = &self.connection;
        let start = async move {
            let statement = client.prepare(query).await?;
            let described: (Vec<_>, Vec<_>) = statement.columns().iter().map(classify).unzip();
            let messages = client
                .copy_out(&copy_statement(query, &described.1))
                .await?;
            // The server sends one row in each message, and its header along with the first.
            let mut skipped = HEADER.len();
            let rows = Box::pin(messages)
                .map_ok(move |mut message| match std::mem::take(&mut skipped) {
                    0 => message,
                    skipped => message.split_off(skipped.min(message.len())),
                })
                .try_filter(|row| ready(row != TRAILER));
            let (overhead, described) = (CELL_BYTES * described.0.len(), Arc::new(described));
            let batches = gather(rows, batch_rows, move |row| row.len() + overhead);
            Ok::<_, Error>(batches.map_ok(move |gathered| {
                let described = Arc::clone(&described);
                Box::new(Rows {
                    gathered,
                    described,
                }) as Box<dyn Batch>
            }))
        };
        start.try_flatten_stream().boxed()
    }

    async fn multiplies_rows(&mut self, query: &str) -> Result<bool, Error> {
        let explain = format!("EXPLAIN (COSTS OFF) {query}");
        let plan = self.connection.simple_query(&explain).await?;
        Ok(plan.iter().any(|line| {
            matches!(line, SimpleQueryMessage::Row(row)
                if row.get(0).is_some_and(|step| step.ends_with("ProjectSet")))
        }))
    }

    fn activity_query(&self) -> Option<String> {
        Some(format!(
            "SELECT 1 FROM pg_stat_activity WHERE pid = {} AND state = 'active'
               AND wait_event_type IS DISTINCT FROM 'Client'",
            self.process
        ))
    }

    async fn transactions(&mut self, stage: usize) -> Result<Option<Vec<String>>, Error> {
        let Some(query) = STAGES.get(stage) else {
            return Ok(None);
        };
        if self.column("SELECT pg_is_in_recovery()").await? == ["true"] {
            return Err(on_replica());
        }
        self.column(query).await.map(Some)
    }
}

impl Batch for Rows {
    fn columns(&self) -> &[Column] {
        &self.described.0
    }

    fn count(&self) -> usize {
        self.gathered.rows.len()
    }

    fn size(&self) -> usize {
        self.gathered.size
    }

    fn read<'a>(&'a self, row: usize, cells: &mut Vec<Cell<'a>>) -> Result<(), Error> {
        cells.clear();
        read_row(&self.gathered.rows[row], &self.described.1, cells)
            .ok_or_else(|| Error::target("a row from the server does not match its description"))
    }
}
