//! The clusters of a commit: locked, told what was heard, and saved.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use sqlx::PgConnection;

use super::{Commit, Fresh};
use crate::batch::ClusterBatch;
use crate::cluster::NameSource;
use crate::limits::{Limits, OVERFLOW};
use crate::pattern::activity::Heard;
use crate::pattern::restart::{self, Restarts, Signs};
use crate::store::Result;
use crate::store::types::each;
use crate::thresholds::Thresholds;
use crate::time::{SECOND, Time};

/// Older silences and restarts than this many are forgotten.
const MOST_SPANS: usize = 2000;

#[derive(sqlx::FromRow)]
pub struct Cluster {
    id: i32,
    pub name: String,
    name_source: NameSource,
    input: Option<String>,
    shown: i32,
    pub heard: Heard,
    pub restarts: Restarts,
    pub review_at: Option<Time>,
    pub retired_at: Option<Time>,
    /// A silence was filled in, which can change whether any of its patterns is active.
    #[sqlx(skip)]
    pub past_changed: bool,
    /// The start of the earliest restart that this commit found.
    #[sqlx(skip)]
    pub new_noise: Option<Time>,
}

pub struct Clusters {
    pub by_id: BTreeMap<i32, Cluster>,
    ids: HashMap<String, i32>,
}

pub async fn lock(db: &mut PgConnection, commit: &Commit, limits: &Limits, now: Time) -> Result<Clusters> {
    let names: BTreeSet<&str> =
        commit.batches.iter().flat_map(|(_, batch)| batch.clusters.keys()).map(String::as_str).collect();
    let mut names = Vec::from_iter(names);
    let unknown: Vec<String> =
        sqlx::query_scalar("SELECT name FROM unnest($1::text[]) AS wanted (name) WHERE NOT EXISTS (SELECT FROM cluster WHERE name = wanted.name)")
            .bind(&names)
            .fetch_all(&mut *db)
            .await?;
    if !unknown.is_empty() {
        let held: i64 = sqlx::query_scalar("SELECT count(*) FROM cluster").fetch_one(&mut *db).await?;
        let room = limits.clusters.saturating_sub(held as usize);
        let overflow = (unknown.len() > room).then_some(OVERFLOW);
        let admitted: Vec<&str> = unknown.iter().take(room).map(String::as_str).chain(overflow).collect();
        names.extend(overflow);
        sqlx::query("INSERT INTO cluster (name, written_at) SELECT name, $2 FROM unnest($1::text[]) AS name ORDER BY name ON CONFLICT DO NOTHING")
            .bind(admitted)
            .bind(now)
            .execute(&mut *db)
            .await?;
    }
    let rows: Vec<Cluster> =
        sqlx::query_as("SELECT id, name, name_source, input, shown, heard, restarts, review_at, retired_at FROM cluster WHERE name = ANY($1) ORDER BY id FOR UPDATE")
            .bind(&names)
            .fetch_all(db)
            .await?;
    let ids = rows.iter().map(|cluster| (cluster.name.clone(), cluster.id)).collect();
    let mut clusters = Clusters { ids, by_id: rows.into_iter().map(|cluster| (cluster.id, cluster)).collect() };
    for (input, batch) in &commit.batches {
        for (name, news) in &batch.clusters {
            let id = clusters.id(name)?;
            clusters.by_id.entry(id).and_modify(|cluster| cluster.hear(news, &input.name));
        }
    }
    Ok(clusters)
}

impl Cluster {
    fn hear(&mut self, news: &ClusterBatch, input: &str) {
        let is_known = |span: crate::spans::Span| match (self.heard.around(span.first), self.heard.last()) {
            (Some(held), last) => held.contains(span.last) || Some(held.last) == last,
            (None, last) => last.is_none_or(|last| span.first > last),
        };
        self.past_changed |= !news.heard.iter().all(is_known);
        if news.heard.last() >= self.heard.last() && news.shown.0 != 0 {
            self.input = Some(input.to_owned());
        }
        self.past_changed |= self.retired_at.take_if(|retired| news.heard.last() > Some(*retired)).is_some();
        self.heard.merge(&news.heard);
        self.heard.keep_newest(MOST_SPANS);
        self.shown |= news.shown.0;
        self.name_source = self.name_source.max(news.name_source);
    }

    pub fn last_heard(&self) -> Time {
        self.heard.last().unwrap_or_default()
    }
}

impl Clusters {
    /// Fails only if retention has just deleted the cluster, and then a retry creates it again.
    pub fn id(&self, name: &str) -> sqlx::Result<i32> {
        self.ids.get(name).or_else(|| self.ids.get(OVERFLOW)).copied().ok_or(sqlx::Error::RowNotFound)
    }

    /// A burst may be split over batches, so its signs are stored and read back with their neighbours.
    pub async fn note_restarts(
        &mut self,
        db: &mut PgConnection,
        fresh: &[Fresh<'_>],
        thresholds: &Thresholds,
        now: Time,
    ) -> Result<()> {
        let mut counts = BTreeMap::<(i32, Time), i64>::new();
        for sign in fresh.iter().filter(|fresh| restart::is_sign(&fresh.entry.refusal.denial)) {
            *counts.entry((sign.cluster, sign.entry.time.floor(SECOND))).or_default() += 1;
        }
        if counts.is_empty() {
            return Ok(());
        }
        let (clusters, seconds): (Vec<i32>, Vec<Time>) = counts.keys().copied().unzip();
        sqlx::query(
            "INSERT INTO restart_sign SELECT *, $4 FROM unnest($1::int[], $2::timestamptz[], $3::bigint[])
             ON CONFLICT (cluster, second) DO UPDATE SET count = restart_sign.count + excluded.count, written_at = $4",
        )
        .bind(&clusters)
        .bind(&seconds)
        .bind(each(counts.values(), |count| *count))
        .bind(now)
        .execute(&mut *db)
        .await?;
        let nearby: Vec<(i32, Time, i64)> = sqlx::query_as(
            "SELECT sign.cluster, sign.second, sign.count
             FROM unnest($1::int[], $2::timestamptz[]) AS new (cluster, second)
             JOIN restart_sign sign ON sign.cluster = new.cluster AND sign.second BETWEEN new.second - $3 AND new.second + $3",
        )
        .bind(&clusters)
        .bind(&seconds)
        .bind(restart::BURST)
        .fetch_all(db)
        .await?;

        let mut signs = BTreeMap::<i32, Signs>::new();
        for (cluster, second, count) in nearby {
            signs.entry(cluster).or_default().insert(second, count);
        }
        for (id, cluster) in &mut self.by_id {
            let Some(signs) = signs.get(id) else { continue };
            let before = cluster.restarts.clone();
            cluster.restarts.extend(restart::moments(signs, thresholds.restart_watches));
            cluster.new_noise = cluster
                .restarts
                .iter()
                .find(|moment| before.around(moment.first) != Some(*moment))
                .map(|moment| moment.first);
            cluster.restarts.keep_newest(MOST_SPANS);
        }
        Ok(())
    }

    pub async fn save(&self, db: &mut PgConnection, now: Time) -> Result<()> {
        let rows = || self.by_id.values();
        sqlx::query(
            "UPDATE cluster SET name_source = new.name_source, input = new.input, shown = new.shown, heard = new.heard,
                 first_heard = least(cluster.first_heard, new.first_heard), last_heard = new.last_heard,
                 restarts = new.restarts, review_at = new.review_at, retired_at = new.retired_at, written_at = $11
             FROM unnest($1::int[], $2::text[], $3::text[], $4::int[], $5::bytea[], $6::timestamptz[], $7::timestamptz[], $8::bytea[], $9::timestamptz[], $10::timestamptz[])
                 AS new (id, name_source, input, shown, heard, first_heard, last_heard, restarts, review_at, retired_at)
             WHERE cluster.id = new.id",
        )
        .bind(each(rows(), |cluster| cluster.id))
        .bind(each(rows(), |cluster| cluster.name_source))
        .bind(each(rows(), |cluster| cluster.input.as_deref()))
        .bind(each(rows(), |cluster| cluster.shown))
        .bind(each(rows(), |cluster| &cluster.heard))
        .bind(each(rows(), |cluster| cluster.heard.first()))
        .bind(each(rows(), |cluster| cluster.heard.last()))
        .bind(each(rows(), |cluster| &cluster.restarts))
        .bind(each(rows(), |cluster| cluster.review_at))
        .bind(each(rows(), |cluster| cluster.retired_at))
        .bind(now)
        .execute(db)
        .await?;
        Ok(())
    }
}
