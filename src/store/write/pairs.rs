//! Each pattern on each cluster: its totals and samples, and whether it is recurring and active.
//!
//! Those two are derived from a pair's times. Denials that come in order need only its newest spans.
//! Late ones, and newly found restart noise, have it derived again from all its days.

use std::collections::BTreeMap;

use sqlx::PgConnection;
use sqlx::types::Json;

use super::clusters::{Cluster, Clusters};
use super::patterns::Change;
use super::{PairKey, days};
use crate::batch::Entry;
use crate::batch::tally::Tally;
use crate::id::Id;
use crate::limits::Limits;
use crate::pattern::activity::{RECENT_SPANS, Timeline, Times};
use crate::pattern::detail::Detail;
use crate::store::types::{each, from_json, to_json};
use crate::store::{Result, Store};
use crate::thresholds::Thresholds;
use crate::time::{HOUR, Time};

#[derive(Clone, Default, sqlx::FromRow)]
struct Pair {
    cluster: i32,
    pattern: Id,
    count: i64,
    first_seen: Time,
    last_seen: Time,
    recurring_at: Option<Time>,
    recurring_from: Option<Time>,
    run_recurring_at: Option<Time>,
    active: bool,
    sampled: Time,
    recent: Times,
    detail: String,
}

struct Sample<'a> {
    key: PairKey,
    is_recent: bool,
    entry: &'a Entry,
}

pub async fn add(
    db: &mut PgConnection,
    store: &Store,
    tallies: &BTreeMap<PairKey, Tally>,
    clusters: &mut Clusters,
    now: Time,
) -> Result<BTreeMap<Id, Change>> {
    let mut pairs = load(db, tallies, clusters).await?;
    let needs_history = |pair: &&Pair| {
        let cluster = &clusters.by_id[&pair.cluster];
        let has_new_noise = cluster.new_noise.is_some_and(|noise| noise <= pair.last_seen);
        has_new_noise
            || tallies
                .get(&pair.key())
                .is_some_and(|tally| pair.count > 0 && !pair.can_append(tally, cluster, &store.thresholds))
    };
    let keys: Vec<PairKey> = pairs.values().filter(needs_history).map(Pair::key).collect();
    let mut histories = days::times(db, &keys).await?;

    let mut changes = BTreeMap::<Id, Change>::new();
    let (mut counted, mut only_judged, mut samples) = (Vec::new(), Vec::new(), Vec::new());
    for (key, pair) in &mut pairs {
        let Some(cluster) = clusters.by_id.get_mut(&key.0) else { continue };
        let (was_recurring, was_active, has_all_times) =
            (pair.is_recurring(), pair.active, pair.recent.as_slice().len() < RECENT_SPANS);
        let tally = tallies.get(key);
        let detail = match tally {
            Some(tally) => {
                Some(pair.count(tally, &store.rules.limits, changes.entry(key.1).or_default(), &mut samples)?)
            }
            None => None,
        };
        let history = histories.remove(key);
        let was_rewritten = history.is_some();
        pair.judge(history.or_else(|| has_all_times.then(|| pair.recent.clone())), cluster, &store.thresholds);
        let state_changed = (was_recurring, was_active) != (pair.is_recurring(), pair.active);
        if state_changed {
            let change = changes.entry(key.1).or_default();
            change.recurring_clusters += i32::from(pair.is_recurring()) - i32::from(was_recurring);
            change.active_clusters += i32::from(pair.active) - i32::from(was_active);
            change.failing_clusters +=
                i32::from(pair.is_recurring() && pair.active) - i32::from(was_recurring && was_active);
        }
        match detail {
            Some(detail) => counted.push((&*pair, detail)),
            None if state_changed || was_rewritten => only_judged.push(&*pair),
            None => {}
        }
    }
    save_counted(db, &counted, now).await?;
    save_judged(db, &only_judged).await?;
    save_samples(db, &samples, clusters).await?;
    Ok(changes)
}

impl Pair {
    fn key(&self) -> PairKey {
        (self.cluster, self.pattern)
    }

    /// Whether the newest spans and `tally` give the same answer as all the days would.
    fn can_append(&self, tally: &Tally, cluster: &Cluster, thresholds: &Thresholds) -> bool {
        let spans = self.recent.as_slice();
        let is_one_run = |times: &Times| Timeline::new(times, &cluster.restarts).is_one_run(thresholds);
        let goes_on = || {
            self.run_recurring_at.is_some()
                && is_one_run(&self.recent)
                && is_one_run(&self.recent.iter().chain(tally.times().iter()).collect())
        };
        spans.len() < RECENT_SPANS || (spans.last().is_some_and(|newest| newest.first <= tally.seen.first) && goes_on())
    }

    fn is_recurring(&self) -> bool {
        self.recurring_at.is_some()
    }

    fn count<'a>(
        &mut self,
        tally: &'a Tally,
        limits: &Limits,
        change: &mut Change,
        samples: &mut Vec<Sample<'a>>,
    ) -> Result<Detail> {
        let (is_new, recent) = (self.count == 0, &tally.recent_sample);
        if is_new || tally.seen.first <= self.first_seen {
            self.first_seen = tally.seen.first;
            samples.push(Sample { key: self.key(), is_recent: false, entry: &tally.first_sample });
        }
        if is_new || (self.sampled.floor(HOUR), recent.time) <= (recent.time.floor(HOUR), self.sampled) {
            self.sampled = recent.time;
            samples.push(Sample { key: self.key(), is_recent: true, entry: recent });
        }
        self.count += tally.count;
        self.last_seen = self.last_seen.max(tally.seen.last);
        self.recent.merge(&tally.times());
        let mut detail = if is_new { Detail::default() } else { from_json(&self.detail)? };
        detail.merge(&tally.detail, limits);

        change.count += tally.count;
        change.clusters += i32::from(is_new);
        change.seen = Some(change.seen.map_or(tally.seen, |seen| seen.hull(tally.seen)));
        if let Some((least, greatest)) = detail.namespace_range() {
            change.least_namespace = Some(change.least_namespace.as_deref().unwrap_or(least).min(least).to_owned());
            change.greatest_namespace =
                Some(change.greatest_namespace.as_deref().unwrap_or(greatest).max(greatest).to_owned());
        }
        Ok(detail)
    }

    fn judge(&mut self, history: Option<Times>, cluster: &mut Cluster, thresholds: &Thresholds) {
        if let Some(history) = history {
            let recurrence = Timeline::new(&history, &cluster.restarts).recurrence(thresholds);
            (self.recent, self.recurring_at, self.recurring_from, self.run_recurring_at) =
                (history, recurrence.at, recurrence.from, recurrence.run_at);
        }
        self.recent.keep_newest(RECENT_SPANS);
        let active_for =
            Timeline::new(&self.recent, &cluster.restarts).active_for(cluster.last_heard(), &cluster.heard, thresholds);
        let active_for = active_for.filter(|_| cluster.retired_at.is_none());
        self.active = active_for.is_some();
        cluster.review_at =
            active_for.map(|left| cluster.last_heard() + left).into_iter().chain(cluster.review_at).min();
    }
}

/// The pairs that are being added to, and those whose state may have changed without a denial.
async fn load(
    db: &mut PgConnection,
    tallies: &BTreeMap<PairKey, Tally>,
    clusters: &mut Clusters,
) -> Result<BTreeMap<PairKey, Pair>> {
    let (mut reviewed, mut inactive_too) = (Vec::new(), Vec::new());
    for (id, cluster) in &mut clusters.by_id {
        let is_rewritten = cluster.past_changed || cluster.new_noise.is_some();
        if is_rewritten || cluster.review_at.is_some_and(|due| due <= cluster.last_heard()) {
            cluster.review_at = None;
            reviewed.push(*id);
            inactive_too.push(is_rewritten);
        }
    }
    let mut pairs: BTreeMap<_, _> = tallies
        .keys()
        .map(|&(cluster, pattern)| ((cluster, pattern), Pair { cluster, pattern, ..Pair::default() }))
        .collect();
    if pairs.is_empty() && reviewed.is_empty() {
        return Ok(pairs);
    }
    let stored: Vec<Pair> = sqlx::query_as(
        "SELECT stored.* FROM unnest($1::int[], $2::bigint[]) AS wanted (cluster, pattern),
         LATERAL (SELECT cluster, pattern, count, first_seen, last_seen, recurring_at, recurring_from, run_recurring_at, active, sampled, recent, detail FROM pair
                  WHERE (cluster, pattern) = (wanted.cluster, wanted.pattern) OFFSET 0) AS stored
         UNION ALL
         SELECT stored.* FROM unnest($3::int[], $4::boolean[]) AS reviewed (cluster, inactive_too),
         LATERAL (SELECT cluster, pattern, count, first_seen, last_seen, recurring_at, recurring_from, run_recurring_at, active, sampled, recent, '' FROM pair
                  WHERE cluster = reviewed.cluster AND (active OR inactive_too) OFFSET 0) AS stored",
    )
    .bind(each(tallies.keys(), |key| key.0))
    .bind(each(tallies.keys(), |key| key.1))
    .bind(reviewed)
    .bind(inactive_too)
    .fetch_all(db)
    .await?;
    let is_enough = |pair: &Pair| !pair.detail.is_empty() || !tallies.contains_key(&pair.key());
    pairs.extend(stored.into_iter().filter(is_enough).map(|pair| (pair.key(), pair)));
    Ok(pairs)
}

async fn save_counted(db: &mut PgConnection, rows: &[(&Pair, Detail)], now: Time) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "INSERT INTO pair (cluster, pattern, count, first_seen, last_seen, recurring_at, active, sampled, recent, namespaces, detail, recurring_from, run_recurring_at, written_at)
         SELECT *, $14 FROM unnest($1::int[], $2::bigint[], $3::bigint[], $4::timestamptz[], $5::timestamptz[], $6::timestamptz[], $7::boolean[], $8::timestamptz[], $9::bytea[], $10::jsonb[], $11::text[], $12::timestamptz[], $13::timestamptz[])
         ON CONFLICT (cluster, pattern) DO UPDATE SET count = excluded.count, first_seen = excluded.first_seen, last_seen = excluded.last_seen,
             recurring_at = excluded.recurring_at, recurring_from = excluded.recurring_from, run_recurring_at = excluded.run_recurring_at,
 active = excluded.active, sampled = excluded.sampled, recent = excluded.recent,
             namespaces = excluded.namespaces, detail = excluded.detail, written_at = $14",
    )
    .bind(each(rows, |(pair, _)| pair.cluster))
    .bind(each(rows, |(pair, _)| pair.pattern))
    .bind(each(rows, |(pair, _)| pair.count))
    .bind(each(rows, |(pair, _)| pair.first_seen))
    .bind(each(rows, |(pair, _)| pair.last_seen))
    .bind(each(rows, |(pair, _)| pair.recurring_at))
    .bind(each(rows, |(pair, _)| pair.active))
    .bind(each(rows, |(pair, _)| pair.sampled))
    .bind(each(rows, |(pair, _)| &pair.recent))
    .bind(each(rows, |(_, detail)| Json(detail.count_by_namespace())))
    .bind(each(rows, |(_, detail)| to_json(detail)))
    .bind(each(rows, |(pair, _)| pair.recurring_from))
    .bind(each(rows, |(pair, _)| pair.run_recurring_at))
    .bind(now)
    .execute(db)
    .await?;
    Ok(())
}

async fn save_judged(db: &mut PgConnection, rows: &[&Pair]) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "UPDATE pair SET (recurring_at, active, recurring_from, run_recurring_at) = (new.at, new.active, new.began, new.run_at)
         FROM unnest($1::int[], $2::bigint[], $3::timestamptz[], $4::boolean[], $5::timestamptz[], $6::timestamptz[]) AS new (cluster, pattern, at, active, began, run_at)
         WHERE (pair.cluster, pair.pattern) = (new.cluster, new.pattern)",
    )
    .bind(each(rows, |pair| pair.cluster))
    .bind(each(rows, |pair| pair.pattern))
    .bind(each(rows, |pair| pair.recurring_at))
    .bind(each(rows, |pair| pair.active))
    .bind(each(rows, |pair| pair.recurring_from))
    .bind(each(rows, |pair| pair.run_recurring_at))
    .execute(db)
    .await?;
    Ok(())
}

async fn save_samples(db: &mut PgConnection, samples: &[Sample<'_>], clusters: &Clusters) -> Result<()> {
    if samples.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "INSERT INTO sample SELECT * FROM unnest($1::bigint[], $2::int[], $3::boolean[], $4::timestamptz[], $5::text[], $6::text[])
         ON CONFLICT (pattern, cluster, is_recent) DO UPDATE SET time = excluded.time, audit_id = excluded.audit_id, denial = excluded.denial
         WHERE excluded.time <> sample.time OR excluded.audit_id < sample.audit_id",
    )
    .bind(each(samples, |sample| sample.key.1))
    .bind(each(samples, |sample| sample.key.0))
    .bind(each(samples, |sample| sample.is_recent))
    .bind(each(samples, |sample| sample.entry.time))
    .bind(each(samples, |sample| sample.entry.audit_id.as_deref().unwrap_or_default()))
    .bind(each(samples, |sample| to_json(&sample.entry.denial(&clusters.by_id[&sample.key.0].name))))
    .execute(db)
    .await?;
    Ok(())
}
