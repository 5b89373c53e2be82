//! Counts by the day and hour: for each pair, and their sums by cluster and by pattern.

use std::collections::BTreeMap;

use sqlx::PgConnection;
use sqlx::types::Json;

use super::PairKey;
use crate::batch::tally::{Day, Tally};
use crate::id::Id;
use crate::limits::Limits;
use crate::pattern::activity::Times;
use crate::pattern::detail::Counts;

use crate::store::Result;
use crate::store::history::hours_of;
use crate::store::types::each;
use crate::time::Time;

/// The running totals of every row, one after the other: `unnest` cannot take arrays of arrays.
fn running_totals<'a>(days: impl Iterator<Item = &'a [i64; 24]>) -> Vec<i64> {
    days.flat_map(|hours| {
        hours.iter().scan(0, |sum, count| {
            *sum += count;
            Some(*sum)
        })
    })
    .collect()
}

pub async fn add_to_pairs(
    db: &mut PgConnection,
    tallies: &BTreeMap<PairKey, Tally>,
    limits: &Limits,
    now: Time,
) -> Result<()> {
    let mut days: BTreeMap<(i32, Id, Time), Day> = tallies
        .iter()
        .flat_map(|(&(cluster, pattern), tally)| {
            tally.days.iter().map(move |(day, counts)| ((cluster, pattern, *day), counts.clone()))
        })
        .collect();
    if days.is_empty() {
        return Ok(());
    }
    let (clusters, patterns, dates) =
        (each(days.keys(), |key| key.0), each(days.keys(), |key| key.1), each(days.keys(), |key| key.2));
    type Row = (i32, Id, Time, [i64; 24], Times, Json<Counts>);
    let stored: Vec<Row> = sqlx::query_as(
        "SELECT stored.* FROM unnest($1::int[], $2::bigint[], $3::timestamptz[]) AS wanted (cluster, pattern, day),
         LATERAL (SELECT cluster, pattern, day, upto, times, namespaces FROM pair_day
                  WHERE (cluster, pattern, day) = (wanted.cluster, wanted.pattern, wanted.day) OFFSET 0) AS stored",
    )
    .bind(&clusters)
    .bind(&patterns)
    .bind(&dates)
    .fetch_all(&mut *db)
    .await?;
    for (cluster, pattern, date, upto, times, Json(namespaces)) in stored {
        days.entry((cluster, pattern, date)).and_modify(|day| {
            let more = std::mem::replace(day, Day { hours: hours_of(&upto), times, namespaces });
            day.merge(&more, limits);
        });
    }
    sqlx::query(
        "INSERT INTO pair_day
         SELECT cluster, pattern, day, ($8::bigint[])[n * 24], first_seen, last_seen, $9, ($8::bigint[])[n * 24 - 23 : n * 24], times, namespaces
         FROM unnest($1::int[], $2::bigint[], $3::timestamptz[], $4::timestamptz[], $5::timestamptz[], $6::bytea[], $7::jsonb[])
             WITH ORDINALITY AS new (cluster, pattern, day, first_seen, last_seen, times, namespaces, n)
         ON CONFLICT (cluster, pattern, day) DO UPDATE SET count = excluded.count, first_seen = excluded.first_seen, last_seen = excluded.last_seen,
             written_at = $9, upto = excluded.upto, times = excluded.times, namespaces = excluded.namespaces",
    )
    .bind(&clusters)
    .bind(&patterns)
    .bind(&dates)
    .bind(each(days.values(), |day| day.times.first()))
    .bind(each(days.values(), |day| day.times.last()))
    .bind(each(days.values(), |day| &day.times))
    .bind(each(days.values(), |day| Json(&day.namespaces)))
    .bind(running_totals(days.values().map(|day| &day.hours)))
    .bind(now)
    .execute(db)
    .await?;
    Ok(())
}

pub async fn add_to_clusters(db: &mut PgConnection, tallies: &BTreeMap<PairKey, Tally>) -> Result<()> {
    add_sums(db, tallies, "cluster", |(cluster, _)| cluster.into()).await
}

pub async fn add_to_patterns(db: &mut PgConnection, tallies: &BTreeMap<PairKey, Tally>) -> Result<()> {
    add_sums(db, tallies, "pattern", |(_, pattern)| pattern.0).await
}

async fn add_sums(
    db: &mut PgConnection,
    tallies: &BTreeMap<PairKey, Tally>,
    by: &'static str,
    key: fn(PairKey) -> i64,
) -> Result<()> {
    let mut days = BTreeMap::<(i64, Time), [i64; 24]>::new();
    for (pair, tally) in tallies {
        for (date, day) in &tally.days {
            days.entry((key(*pair), *date))
                .or_default()
                .iter_mut()
                .zip(day.hours)
                .for_each(|(held, more)| *held += more);
        }
    }
    if days.is_empty() {
        return Ok(());
    }
    let statement = format!(
        "INSERT INTO {by}_day AS held SELECT key, day, ($3::bigint[])[n * 24], ($3::bigint[])[n * 24 - 23 : n * 24]
         FROM unnest($1::bigint[], $2::timestamptz[]) WITH ORDINALITY AS new (key, day, n)
         ON CONFLICT ({by}, day) DO UPDATE SET count = held.count + excluded.count, upto = ARRAY(SELECT unnest(held.upto) + unnest(excluded.upto))"
    );
    sqlx::query(sqlx::AssertSqlSafe(statement))
        .bind(each(days.keys(), |key| key.0))
        .bind(each(days.keys(), |key| key.1))
        .bind(running_totals(days.values()))
        .execute(db)
        .await?;
    Ok(())
}

/// All the stored times of each pair.
pub async fn times(db: &mut PgConnection, pairs: &[PairKey]) -> Result<BTreeMap<PairKey, Times>> {
    let mut times = BTreeMap::<PairKey, Times>::new();
    if pairs.is_empty() {
        return Ok(times);
    }
    let rows: Vec<(i32, Id, Times)> = sqlx::query_as(
        "SELECT cluster, pattern, times FROM unnest($1::int[], $2::bigint[]) AS wanted (cluster, pattern),
         LATERAL (SELECT times FROM pair_day WHERE (cluster, pattern) = (wanted.cluster, wanted.pattern) ORDER BY day) AS stored",
    )
    .bind(each(pairs, |key| key.0))
    .bind(each(pairs, |key| key.1))
    .fetch_all(db)
    .await?;
    for (cluster, pattern, day) in rows {
        times.entry((cluster, pattern)).or_default().merge(&day);
    }
    Ok(times)
}
