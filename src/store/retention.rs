//! Deletes what is old, a small step at a time.

use std::time::Duration;

use serde::Deserialize;
use sqlx::AssertSqlSafe;

use super::{Result, Store, begin, lock_clusters};
use crate::time::DAY;

/// The `[retention]` of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub counts: Duration,
    /// Also how long anything is kept after it is written, so that an old log can be studied.
    #[serde(with = "humantime_serde")]
    pub identities: Duration,
}

impl Default for Retention {
    fn default() -> Retention {
        Retention { counts: 400 * DAY, identities: 7 * DAY }
    }
}

/// Each table, and which of its rows are old: `$1` is the horizon of identities, and `$2` that of counts.
const OLD_ROWS: &[(&str, &str)] = &[
    ("seen", "slot < (date_part('epoch', $1) / 10)::bigint - 1 AND written_at < $1"),
    ("restart_sign", "written_at < $1"),
    ("pair_day", "day < $2 - interval '1 day' AND written_at < $1"),
    ("pattern_day", "day < $2 AND count = 0"),
    ("cluster_day", "day < $2 AND count = 0"),
    ("rejected", "at < $1 - interval '23 days'"),
    ("gap", "at < $1 - interval '23 days'"),
    ("outbox", "created_at < $1"),
    ("alert", "resolved_at < $2"),
    ("subject", "NOT EXISTS (SELECT FROM pattern WHERE subject = name) AND name NOT IN (SELECT owner FROM sighting)"),
];

/// A pair goes as a whole, with its share of its pattern's totals.
fn old_pairs() -> String {
    format!(
        "WITH gone AS (DELETE FROM pair WHERE cluster = $3 AND last_seen < $2 AND written_at < $1 RETURNING *),
         {},
         samples AS (DELETE FROM sample WHERE cluster = $3 AND pattern IN (SELECT pattern FROM gone))
         UPDATE pattern SET count = pattern.count - gone.count, clusters = clusters - 1, recurring_clusters = recurring_clusters - recurring::int,
             active_clusters = active_clusters - active::int, failing_clusters = failing_clusters - (recurring AND active)::int
         FROM gone WHERE id = gone.pattern",
        deleted("pair_day", "cluster = $3 AND pattern IN (SELECT pattern FROM gone)")
    )
}

/// The part of a `WITH` that deletes some rows. A pair's days are also taken out of their sums.
fn deleted(table: &str, condition: &str) -> String {
    let sums: &[&str] = if table == "pair_day" { &["cluster", "pattern"] } else { &[] };
    let lessened = sums.iter().map(|by| {
        format!(
            ", {by}_days AS (
                 UPDATE {by}_day AS held SET count = held.count - less.upto[24], upto = ARRAY(SELECT unnest(held.upto) - unnest(less.upto))
                 FROM (SELECT {by}, day, array_agg(total ORDER BY hour) AS upto FROM (
                     SELECT {by}, day, hour, sum(so_far)::bigint AS total FROM deleted, unnest(upto) WITH ORDINALITY AS hours (so_far, hour) GROUP BY 1, 2, 3
                 ) AS hours GROUP BY 1, 2) AS less
                 WHERE (held.{by}, held.day) = (less.{by}, less.day))"
        )
    });
    format!("deleted AS (DELETE FROM {table} WHERE {condition} RETURNING *){}", String::from_iter(lessened))
}

const OLD_CLUSTER: &str = "
    WITH gone AS (DELETE FROM cluster WHERE id = $3 AND retired_at < $1 AND coalesce(last_heard, retired_at) < $2 AND NOT EXISTS (SELECT FROM pair WHERE cluster = $3) RETURNING id),
    sightings AS (DELETE FROM sighting WHERE cluster IN (SELECT id FROM gone)),
    stints AS (DELETE FROM stint WHERE cluster IN (SELECT id FROM gone))
    DELETE FROM inventory WHERE cluster IN (SELECT id FROM gone)";

impl Store {
    pub async fn expire(&self, retention: &Retention) -> Result<()> {
        const STEP: i64 = 5000;
        let (identities, counts) = (self.now() - retention.identities, self.now() - retention.counts);
        let due = sqlx::query_scalar(
            "SELECT cluster FROM pair WHERE last_seen < $2 AND written_at < $1 UNION SELECT id FROM cluster WHERE retired_at < $1 AND coalesce(last_heard, retired_at) < $2",
        );
        let clusters: Vec<i32> =
            self.run(async |db| Ok(due.bind(identities).bind(counts).fetch_all(db).await?)).await?;
        for cluster in clusters {
            self.run(async |connection| {
                let mut transaction = begin(connection).await?;
                lock_clusters(&mut transaction, &[cluster]).await?;
                for statement in [&old_pairs(), OLD_CLUSTER, "DELETE FROM pattern WHERE clusters = 0"] {
                    sqlx::query(AssertSqlSafe(statement.to_owned()))
                        .bind(identities)
                        .bind(counts)
                        .bind(cluster)
                        .execute(&mut *transaction)
                        .await?;
                }
                Ok(transaction.commit().await?)
            })
            .await?;
        }
        for (table, is_old) in OLD_ROWS {
            let some = format!(
                "ctid = ANY(ARRAY(SELECT ctid FROM {table} WHERE {is_old} LIMIT {STEP} FOR UPDATE SKIP LOCKED))"
            );
            let statement = format!("WITH {} SELECT count(*) FROM deleted", deleted(table, &some));
            let step = || sqlx::query_scalar::<_, i64>(AssertSqlSafe(statement.clone())).bind(identities).bind(counts);
            while self.run(async |db| Ok(step().fetch_one(db).await?)).await? == STEP {}
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Bench;
    use crate::testing::events::denied;

    #[tokio::test]
    async fn an_old_log_stays_a_week_and_then_only_the_young_counts_do() {
        const DAY: i64 = 86_400;
        let bench = Bench::new().await;
        let [old, shared, young] =
            [("a:old", 0), ("a:both", 0), ("a:both", 499 * DAY)].map(|(who, second)| denied(who, "get pods", second));
        let after = async |day: i64| {
            bench.set_clock(day * DAY);
            bench.store.retire_silent().await.unwrap();
            bench.store.expire(&Retention::default()).await.unwrap();
            let seen: i64 = sqlx::query_scalar("SELECT count(*) FROM seen").fetch_one(&bench.store.pool).await.unwrap();
            let status = bench.store.status().await.unwrap();
            (
                status.denials,
                status.patterns,
                status.clusters,
                seen,
                bench.store.daily(&Default::default()).await.unwrap().len(),
            )
        };
        bench.set_clock(500 * DAY);
        bench.commit(&[("gone", &old), ("gone", &shared), ("here", &young)]).await;
        assert_eq!(after(506).await, (3, 2, 2, 2, 2));
        assert_eq!(after(508).await, (1, 1, 1, 0, 1));
    }

    #[tokio::test]
    async fn a_day_that_goes_in_parts_keeps_sums_of_what_is_left() {
        const DAY: i64 = 86_400;
        let bench = Bench::new().await;
        let at = |who: &str, second: i64| denied(who, "get pods", second);
        let sums_after = async |day: i64| {
            bench.set_clock(day * DAY);
            bench.store.expire(&Retention::default()).await.unwrap();
            let first_day = |table: &str| {
                format!("(SELECT ARRAY[sum(upto[1]), sum(upto[24]), sum(count)]::bigint[] FROM {table} WHERE day < $1)")
            };
            let query = format!("SELECT {}", ["pair_day", "cluster_day", "pattern_day"].map(first_day).join(", "));
            let sums = sqlx::query_as::<_, ([i64; 3], [i64; 3], [i64; 3])>(AssertSqlSafe(query));
            <[_; 3]>::from(sums.bind(bench.store.now() - 100 * super::DAY).fetch_one(&bench.store.pool).await.unwrap())
        };
        // One pair goes as a whole, and one loses only its first day.
        bench.set_clock(500 * DAY);
        bench.commit(&[("a", &at("x:one", 0)), ("a", &at("x:two", 7200)), ("a", &at("x:two", 499 * DAY))]).await;
        bench.set_clock(505 * DAY);
        bench.commit(&[("b", &at("x:one", 7200)), ("b", &at("x:two", 0)), ("a", &at("x:three", 7200))]).await;
        assert_eq!(sums_after(506).await, [[2, 5, 5]; 3]);
        assert_eq!(sums_after(508).await, [[1, 3, 3]; 3]);
    }
}
