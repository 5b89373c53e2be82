//! PostgreSQL: all of the SQL, one file to a subject.

pub mod alerts;
mod cases;
pub mod clusters;
pub mod filter;
pub mod fleet;
pub mod history;
pub mod inputs;
pub mod local;
pub mod offsets;
mod overview;
pub mod page;
pub mod pattern_detail;
pub mod patterns;
pub mod reports;
pub mod retention;
pub mod rollouts;
mod sql;
mod subjects;
pub mod totals;
pub mod triage;
mod types;
pub mod upgrades;
pub mod write;

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};

use crate::decode::Rules;
use crate::thresholds::Thresholds;
use crate::time::{Clock, Time};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// sqlx has no timeouts of its own, and a silent failover would hang a query for ever.
const QUERY_TIMEOUT: Duration = Duration::from_secs(20);

/// Compiling a query takes longer than running it. A merge join sorts all pairs, and with the page cost that many servers
/// have for SSDs they are read through an index. Either takes thrice the time of a plain scan.
const PLANNING: &str = "SET jit = off; SET enable_mergejoin = off; SET random_page_cost = 4";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("another consumer has moved the offset of {topic}, partition {partition}")]
    Fenced { topic: String, partition: i32 },
    #[error("PostgreSQL did not answer in time")]
    Timeout,
    #[error("PostgreSQL: {0}")]
    Database(sqlx::Error),
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Error {
        Error::Database(error)
    }
}

impl Error {
    fn code(&self) -> Option<String> {
        match self {
            Error::Database(error) => Some(error.as_database_error()?.code()?.into_owned()),
            _ => None,
        }
    }

    /// Whether the database is away or overloaded, as opposed to refusing the statement.
    pub fn is_outage(&self) -> bool {
        match (self, self.code()) {
            (_, Some(code)) => {
                ["08", "25", "28", "3D", "40", "53", "55", "57", "58"].iter().any(|class| code.starts_with(class))
            }
            (Error::Database(error), None) => !matches!(
                error,
                sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) | sqlx::Error::ColumnNotFound(_)
            ),
            (other, None) => matches!(other, Error::Timeout),
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    pub rules: Arc<Rules>,
    pub thresholds: Arc<Thresholds>,
    pub clock: Clock,
}

impl Store {
    /// Connects, and migrates the database if it is new or old.
    pub async fn open(
        url: &SecretString,
        rules: Arc<Rules>,
        thresholds: Thresholds,
        clock: Clock,
    ) -> anyhow::Result<Store> {
        let options = connect_options(url)?;
        let place = format!("{}:{}", options.get_host(), options.get_port());
        let connecting = async {
            tokio::time::timeout(CONNECT_TIMEOUT, options.connect())
                .await
                .map_err(|_| Error::Timeout)?
                .map_err(Error::from)
        };
        let mut connection = connecting.await.with_context(|| format!("cannot connect to the database at {place}"))?;
        let encoding: String =
            sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut connection).await.map_err(Error::from)?;
        if encoding != "UTF8" {
            bail!("the database at {place} has the encoding {encoding}; denywatch needs UTF8");
        }
        // A failed migration keeps its lock until its connection closes, so it gets one of its own.
        let migrated = sqlx::migrate!().run(&mut connection).await;
        connection.close().await.ok();
        if let Err(sqlx::migrate::MigrateError::VersionMissing(version)) = migrated {
            bail!("the database at {place} was written by a newer denywatch (migration {version})");
        }
        migrated.with_context(|| format!("cannot migrate the database at {place}"))?;

        let pool = PgPoolOptions::new()
            .max_connections(16)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .after_connect(|connection, _| {
                Box::pin(async move { sqlx::raw_sql(PLANNING).execute(connection).await.map(drop) })
            })
            .connect_lazy_with(options);
        Ok(Store { pool, rules, thresholds: Arc::new(thresholds), clock })
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub async fn ping(&self) -> Result<()> {
        let mut lease = self.lease().await?;
        let outcome = within(Duration::from_millis(1500), async { Ok(lease.connection().ping().await?) }).await;
        lease.finish(outcome)
    }

    /// Runs `work` on one connection, with a deadline.
    async fn run<T>(&self, work: impl AsyncFnOnce(&mut PgConnection) -> Result<T>) -> Result<T> {
        let mut lease = self.lease().await?;
        let outcome = within(QUERY_TIMEOUT, work(lease.connection())).await;
        lease.finish(outcome)
    }

    async fn lease(&self) -> Result<Lease> {
        Ok(Lease { connection: self.pool.acquire().await?, is_sound: false })
    }
}

async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(deadline, work).await.map_err(|_| Error::Timeout)?
}

/// A connection that goes back to the pool only if its work ended well. One that was abandoned in
/// the middle of a query may never answer again.
struct Lease {
    connection: sqlx::pool::PoolConnection<sqlx::Postgres>,
    is_sound: bool,
}

impl Lease {
    fn connection(&mut self) -> &mut PgConnection {
        &mut self.connection
    }

    fn finish<T>(mut self, outcome: Result<T>) -> Result<T> {
        self.is_sound = outcome.is_ok();
        outcome
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if !self.is_sound {
            self.connection.close_on_drop();
        }
    }
}

/// Begins a transaction whose locks a frozen process cannot keep for long.
async fn begin(connection: &mut PgConnection) -> Result<sqlx::PgTransaction<'_>> {
    Ok(connection
        .begin_with("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '15s'")
        .await?)
}

/// Whoever changes what belongs to clusters locks them first, and in this order.
async fn lock_clusters(db: &mut PgConnection, ids: &[i32]) -> Result<()> {
    sqlx::query("SELECT FROM cluster WHERE id = ANY($1) ORDER BY id FOR UPDATE").bind(ids).execute(db).await?;
    Ok(())
}

/// Errors never quote the URL, which holds the password.
fn connect_options(url: &SecretString) -> anyhow::Result<PgConnectOptions> {
    let url = url.expose_secret();
    let is_postgres = url.starts_with("postgres://") || url.starts_with("postgresql://");
    let Some(options) = PgConnectOptions::from_str(url).ok().filter(|_| is_postgres) else {
        bail!("the database URL is not of the form postgres://user:password@host:port/database");
    };
    Ok(options.application_name("denywatch").extra_float_digits(None).disable_statement_logging())
}
