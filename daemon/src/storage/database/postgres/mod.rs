//! Postgres. Each call is one prepared statement, and a session has no other state, so a pooler that keeps track of
//! those may stand between.

mod connections;
mod tls;

use anyhow::{Context, Result};
use async_trait::async_trait;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use ws_shared::problem::Problem;

use super::{Database, Item, Order, Write, outage};
use connections::{Connections, Query, Row};

const FORMAT: &str = "1";
const SETUP_HINT: &str = "check the URL, that Postgres runs, and that the user may create tables in that database";
const CERTIFICATE_HINT: &str = "give sslrootcert the PEM file of the CA that signed the database's certificate; \
                                with sslmode=verify-full, use a host name that the certificate has";
const POOLER_HINT: &str = "a pooler in transaction mode must keep track of prepared statements: use PgBouncer 1.21 or \
                           later with max_prepared_statements = 200, or use session mode";
/// The codes for a prepared statement that exists already, and for one that does not exist.
const MIXED_UP_STATEMENTS: [&str; 2] = ["42P05", "26000"];
/// sqlx would ignore any other, even a misspelt `sslmode`, and log its value.
const PARAMETERS: &str = "sslmode sslrootcert sslcert sslkey host port dbname user password application_name options";

pub struct Postgres {
    /// For messages: it has no password.
    name: String,
    connections: Connections,
}

impl Postgres {
    pub async fn open(url: &str) -> Result<Self> {
        let options = parse(url)?;
        let database = options.get_database().unwrap_or(options.get_username());
        let name = format!("postgres://{}:{}/{database}", options.get_host(), options.get_port());
        let postgres = Self { name, connections: Connections::new(options) };
        postgres.prepare().await.map_err(|cause| {
            let hint = hint_for(&cause);
            outage::unusable(&postgres.name, cause, hint)
        })?;
        Ok(postgres)
    }

    async fn prepare(&self) -> Result<()> {
        for (setting, needed, hint) in [
            ("server_encoding", "UTF8", "make the database with `createdb --encoding UTF8 --template template0`"),
            (
                "transaction_isolation",
                "read committed",
                "run ALTER ROLE CURRENT_USER SET default_transaction_isolation = 'read committed'",
            ),
        ] {
            let found = self.text(sqlx::query_as("SELECT current_setting($1)").bind(setting)).await?;
            if found != needed {
                let message = format!("{} has {setting} '{found}', and wsd needs '{needed}'", self.name);
                return Err(Problem::failed(message, hint).into());
            }
        }
        self.connections.run::<()>(sqlx::query_as(include_str!("schema.sql"))).await?;
        // A new connection gives its statements the same names again. Behind a pooler that mixes them up, that fails
        // now. Later, one connection might run another's statement.
        self.connections.close().await;
        let format = self.text(sqlx::query_as("SELECT version::text FROM ws_format")).await?;
        Ok(outage::require_format(&self.name, &format, FORMAT)?)
    }

    async fn text(&self, query: Query<'_, (String,)>) -> Result<String> {
        Ok(self.connections.run(query).await?.pop().context("a row is missing")?.0)
    }

    async fn ask<T: Row>(&self, query: Query<'_, T>) -> Result<Vec<T>> {
        self.connections.run(query).await.map_err(|cause| outage::unavailable(&self.name, &cause))
    }
}

fn hint_for(cause: &anyhow::Error) -> &'static str {
    let is_certificate = |error: &std::io::Error| {
        matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(rustls::Error::InvalidCertificate(_)))
    };
    match cause.downcast_ref() {
        Some(sqlx::Error::Database(error))
            if error.code().is_some_and(|code| MIXED_UP_STATEMENTS.contains(&&*code)) =>
        {
            POOLER_HINT
        }
        Some(sqlx::Error::Io(error)) if is_certificate(error) => CERTIFICATE_HINT,
        _ => SETUP_HINT,
    }
}

/// Its errors quote nothing, since any part of a malformed URL may be the password.
fn parse(text: &str) -> Result<PgConnectOptions, Problem> {
    let malformed = || {
        let hint =
            "give postgres://USER:PASSWORD@HOST:PORT/DATABASE, with each of @ / ? # % in a value percent-encoded";
        Problem::invalid("the database's URL is malformed", hint)
    };
    let url = reqwest::Url::parse(text).map_err(|_| malformed())?;
    if url.fragment().is_some() || url.path().contains('@') || url.query().is_some_and(|query| query.contains('@')) {
        return Err(malformed());
    }
    if !url.query_pairs().all(|(name, _)| PARAMETERS.split(' ').any(|known| known == name)) {
        let hint = format!("use only {}", PARAMETERS.replace(' ', ", "));
        return Err(Problem::invalid("the database's URL has a parameter that wsd does not know", hint));
    }
    let options = tls::as_libpq_would(PgConnectOptions::from_url(&url).map_err(|_| malformed())?, &url)?;
    let application = options.get_application_name().unwrap_or("wsd").to_owned();
    // PgBouncer refuses a client that sets the digits.
    Ok(options.application_name(&application).extra_float_digits(None).disable_statement_logging())
}

/// Text in Postgres cannot hold a NUL, so no key does. This bound has none, and lets the same keys through.
fn bound(after: Option<&str>, order: Order) -> String {
    match (after.map(|after| after.split_once('\0').ok_or(after)), order) {
        (None, Order::Ascending) => String::new(),
        (None, Order::Descending) => char::MAX.into(),
        (Some(Err(whole)), _) => whole.into(),
        (Some(Ok((start, _))), Order::Ascending) => start.into(),
        (Some(Ok((start, _))), Order::Descending) => format!("{start}\u{1}"),
    }
}

fn items(rows: Vec<(String, String)>) -> Vec<Item> {
    rows.into_iter().map(|(key, value)| Item { key, value }).collect()
}

#[async_trait]
impl Database for Postgres {
    async fn get(&self, partition: &str, keys: &[String]) -> Result<Vec<Item>> {
        let keys: Vec<_> = keys.iter().filter(|key| !key.contains('\0')).map(String::as_str).collect();
        if keys.is_empty() || partition.contains('\0') {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as("SELECT key, value FROM ws_items WHERE partition = $1 AND key = ANY ($2)");
        self.ask(query.bind(partition).bind(keys)).await.map(items)
    }

    async fn scan(&self, partition: &str, after: Option<&str>, order: Order, limit: usize) -> Result<Vec<Item>> {
        if partition.contains('\0') {
            return Ok(Vec::new());
        }
        let query = sqlx::query_as(match order {
            Order::Ascending => {
                "SELECT key, value FROM ws_items WHERE partition = $1 AND key > $2 ORDER BY key LIMIT $3"
            }
            Order::Descending => {
                "SELECT key, value FROM ws_items WHERE partition = $1 AND key < $2 ORDER BY key DESC LIMIT $3"
            }
        });
        self.ask(query.bind(partition).bind(bound(after, order)).bind(i64::try_from(limit)?)).await.map(items)
    }

    async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        let column = |of: fn(&Write) -> Option<&str>| writes.iter().map(of).collect::<Vec<_>>();
        let query = sqlx::query_as("SELECT ws_transact($1, $2, $3, $4, $5)")
            .bind(column(|write| Some(&write.partition)))
            .bind(column(|write| Some(&write.key)))
            .bind(column(|write| write.value.as_deref()))
            .bind(writes.iter().map(|write| write.expected.is_some()).collect::<Vec<_>>())
            .bind(column(|write| write.expected.as_ref()?.as_deref()));
        Ok(self.ask::<(bool,)>(query).await?.pop().context("a transaction has no outcome")?.0)
    }

    async fn close(&self) {
        self.connections.close().await;
    }
}
