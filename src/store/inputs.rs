//! What each input has brought, and the records that could not be read.

use serde::Serialize;
use sqlx::PgConnection;
use utoipa::ToSchema;

use super::page::{Page, Paging};
use super::types::each;
use super::{Result, Store};
use crate::batch::Batch;
use crate::input::{Input, InputName};
use crate::time::Time;

/// How many rejected records are listed for each input. All are counted.
const MOST_LISTED: i64 = 1000;

/// The totals, and the state of each input.
#[derive(Debug, Serialize, ToSchema)]
pub struct Status {
    /// All the denials that are stored.
    pub denials: i64,
    /// Records that could not be read.
    pub rejected: i64,
    pub clusters: i64,
    pub patterns: i64,
    /// Of the latest denial.
    pub last_seen: Option<Time>,
    pub inputs: Vec<Input>,
}

/// A record that could not be read.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct RejectedRecord {
    pub input: String,
    pub position: String,
    pub reason: String,
    pub at: Time,
}

/// Records that were lost from a topic before they were read.
#[derive(sqlx::FromRow)]
pub struct Gap {
    pub input: String,
    pub partition: i32,
    pub reason: String,
    pub from_offset: i64,
    pub to_offset: i64,
    pub at: Time,
}

/// What the metrics have beyond the status.
#[derive(sqlx::FromRow)]
pub struct Health {
    pub failing_patterns: i64,
    pub silent_clusters: i64,
    pub evaluated_at: i64,
    pub outbox: i64,
    pub firing: Vec<super::alerts::AlertKind>,
}

impl Store {
    pub async fn status(&self) -> Result<Status> {
        let inputs = self.inputs().await?;
        let totals = "SELECT coalesce(sum(count), 0)::bigint, count(*), (SELECT count(*) FROM cluster WHERE retired_at IS NULL), max(last_seen) FROM pattern";
        let (denials, patterns, clusters, last_seen) =
            self.run(async |db| Ok(sqlx::query_as(totals).fetch_one(db).await?)).await?;
        Ok(Status {
            denials,
            rejected: inputs.iter().map(|input| input.rejected).sum(),
            clusters,
            patterns,
            last_seen,
            inputs,
        })
    }

    pub async fn health(&self) -> Result<Health> {
        let query = sqlx::query_as(
            "SELECT (SELECT count(*) FROM patterns_at($1) WHERE failing_clusters > 0 AND state <> 'muted') AS failing_patterns,
                 (SELECT count(*) FROM cluster WHERE retired_at IS NULL AND last_heard < $2 AND input IS DISTINCT FROM 'import') AS silent_clusters,
                 (SELECT coalesce(date_part('epoch', evaluated_at), 0)::bigint FROM evaluator) AS evaluated_at,
                 (SELECT count(*) FROM outbox) AS outbox, ARRAY(SELECT kind FROM alert WHERE resolved_at IS NULL) AS firing",
        );
        self.run(async |db| {
            Ok(query.bind(self.now()).bind(self.now() - self.thresholds.silent_after).fetch_one(db).await?)
        })
        .await
    }

    /// The latest, newest first.
    pub async fn gaps(&self) -> Result<Vec<Gap>> {
        self.fetch(super::sql::Sql::new("SELECT * FROM gap ORDER BY id DESC LIMIT 50")).await
    }

    pub async fn inputs(&self) -> Result<Vec<Input>> {
        // Only the group and the Kafka cluster that read the topic last are looked at.
        let query = sqlx::query_as(
            "SELECT input.*, reader.*, (SELECT count(*) FROM gap WHERE gap.input = input.name) AS gaps
             FROM input LEFT JOIN LATERAL (
                 SELECT sum(lag)::bigint AS lag, min(checked_at) AS checked_at,
                     CASE WHEN count(caught_up_at) = count(*) THEN min(caught_up_at) END AS caught_up_at
                 FROM kafka_offset WHERE 'kafka:' || topic = input.name
                 GROUP BY kafka_cluster, group_id ORDER BY max(checked_at) DESC NULLS LAST LIMIT 1
             ) reader ON true ORDER BY name",
        );
        let mut inputs: Vec<Input> = self.run(async |db| Ok(query.fetch_all(db).await?)).await?;
        for input in &mut inputs {
            input.state = input.judge(self.now(), self.thresholds.silent_after);
        }
        Ok(inputs)
    }

    /// Says that a consumer wants these topics, and what, if anything, keeps it from each.
    pub async fn want_topics(&self, topics: &[(String, Option<String>)], denials_only: bool) -> Result<()> {
        let query = sqlx::query(
            "INSERT INTO input (name, kind, error, denials_only, created_at, wanted_at)
             SELECT name, 'kafka', error, $3, $4, $4 FROM unnest($1::text[], $2::text[]) AS wanted (name, error) ORDER BY name COLLATE \"C\"
             ON CONFLICT (name) DO UPDATE SET error = excluded.error, denials_only = $3, wanted_at = $4",
        )
        .bind(each(topics, |(topic, _)| InputName::topic(topic).name))
        .bind(each(topics, |(_, error)| error.as_deref()))
        .bind(denials_only)
        .bind(self.now());
        self.run(async |db| Ok(query.execute(db).await.map(drop)?)).await
    }

    /// A pattern of topics is listed only while there is no topic to list in its place.
    pub async fn forget_topic_pattern(&self, pattern: &str) -> Result<()> {
        let query = sqlx::query("DELETE FROM input WHERE name = $1").bind(InputName::topic(pattern).name);
        self.run(async |db| Ok(query.execute(db).await.map(drop)?)).await
    }

    pub async fn rejected(&self, input: Option<&str>, paging: &Paging) -> Result<Page<RejectedRecord>> {
        let mut sql = super::sql::Sql::new("SELECT *, ARRAY[-id] AS rank, '' AS tie FROM rejected");
        if let Some(input) = input {
            sql.text(" WHERE input = ").value(input);
        }
        self.page(sql, paging).await
    }
}

/// `added` is how many denials of each batch were new.
pub(super) async fn add(db: &mut PgConnection, batches: &[(InputName, Batch)], added: &[i64], now: Time) -> Result<()> {
    let mut rows: Vec<_> = batches
        .iter()
        .zip(added)
        .filter(|((_, batch), _)| batch.read.understood() + batch.read.skipped + batch.read.rejected > 0)
        .collect();
    rows.sort_by_key(|((input, _), _)| input);
    if rows.is_empty() {
        return Ok(());
    }
    let counts =
        |count: fn(&crate::batch::Read) -> u64| each(&rows, |((_, batch), _)| count(&batch.read).cast_signed());
    sqlx::query(
        "INSERT INTO input AS held (name, kind, events, log_lines, denials, duplicates, skipped, rejected, future_times, formats, created_at, last_record_at, unreadable_since)
         SELECT name, kind, events, log_lines, added, denials - added, skipped, rejected, future_times, string_to_array(formats, ','), $11, $11,
             CASE WHEN events + log_lines < rejected OR events + log_lines = 0 THEN $11 END
         FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bigint[], $8::bigint[], $9::bigint[], $10::text[])
             AS new (name, kind, events, log_lines, added, denials, skipped, rejected, future_times, formats)
         ON CONFLICT (name) DO UPDATE SET events = held.events + excluded.events, log_lines = held.log_lines + excluded.log_lines,
             denials = held.denials + excluded.denials, duplicates = held.duplicates + excluded.duplicates, skipped = held.skipped + excluded.skipped,
             rejected = held.rejected + excluded.rejected, future_times = held.future_times + excluded.future_times, last_record_at = $11,
             formats = ARRAY(SELECT DISTINCT unnest(held.formats || excluded.formats) ORDER BY 1),
             unreadable_since = CASE WHEN excluded.unreadable_since IS NOT NULL THEN coalesce(held.unreadable_since, $11) END",
    )
    .bind(each(&rows, |((input, _), _)| input.name.as_str()))
    .bind(each(&rows, |((input, _), _)| input.kind))
    .bind(counts(|read| read.events))
    .bind(counts(|read| read.log_lines))
    .bind(each(&rows, |(_, added)| **added))
    .bind(counts(|read| read.denials))
    .bind(counts(|read| read.skipped))
    .bind(counts(|read| read.rejected))
    .bind(counts(|read| read.future_times))
    .bind(each(&rows, |((_, batch), _)| Vec::from_iter(batch.read.formats.iter().copied()).join(",")))
    .bind(now)
    .execute(&mut *db)
    .await?;

    for (input, batch) in batches.iter().filter(|(_, batch)| !batch.rejected.is_empty()) {
        sqlx::query(
            "WITH listed AS (INSERT INTO rejected (input, position, reason, at) SELECT $1, *, $4 FROM unnest($2::text[], $3::text[]))
             DELETE FROM rejected WHERE input = $1 AND id <= (SELECT id FROM rejected WHERE input = $1 ORDER BY id DESC OFFSET $5 - cardinality($2) LIMIT 1)",
        )
        .bind(&input.name)
        .bind(each(&batch.rejected, |record| record.position.as_str()))
        .bind(each(&batch.rejected, |record| record.reason.as_str()))
        .bind(now)
        .bind(MOST_LISTED)
        .execute(&mut *db)
        .await?;
    }
    Ok(())
}
