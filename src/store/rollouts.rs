//! The fleet's view of versions: rollouts, and where a pattern is by version and by label.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use utoipa::ToSchema;

use super::filter::Filter;
use super::page::{Page, Paging};
use super::reports::{OCCASIONS, Occasion, Wanted};
use super::sql::Sql;
use super::types::each;
use super::upgrades::UpgradeFilter;
use super::{Result, Store};
use crate::id::Id;
use crate::pattern::Pattern;
use crate::time::Time;
use crate::upgrade::{is_platform, version};

/// All upgrades to one version of one component.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct Rollout {
    pub component: String,
    #[sqlx(rename = "version")]
    pub to: String,
    pub cluster_count: i64,
    pub first_at: Time,
    pub last_at: Time,
    /// The patterns that were new on any of its clusters.
    #[sqlx(skip)]
    pub new: Vec<NewInRollout>,
    /// The clusters in service that still run an older version.
    #[sqlx(skip)]
    pub pending: Vec<String>,
}

/// A pattern that a rollout brought.
#[derive(Debug, Serialize, ToSchema)]
pub struct NewInRollout {
    #[serde(flatten)]
    pub pattern: Pattern,
    /// On how many of the rollout's clusters it was new.
    pub affected: usize,
}

/// Of the clusters that have run a version, how many had a pattern while they did.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct OnVersion {
    pub component: String,
    pub version: String,
    pub affected: i64,
    pub observed: i64,
}

/// Of the clusters with a label's value, how many have had a pattern.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct OnLabel {
    pub value: Option<String>,
    pub affected: i64,
    pub observed: i64,
    pub count: i64,
}

/// Whether the `patterns` of `had`, with their first and last time on a cluster, had denials in `stint`. The last of
/// an old pod, in the first minutes, do not count.
pub(super) const IN_STINT: &str = "had.first_seen < coalesce(until, 'infinity') AND (had.first_seen >= since OR (had.last_seen >= since + interval '5 minutes'
    AND (had.last_seen < coalesce(until, 'infinity') OR EXISTS (SELECT FROM unnest(patterns) AS one, LATERAL (
        SELECT FROM pair_day d WHERE (d.cluster, d.pattern) = (had.cluster, one) AND day > since - interval '1 day' AND day < until
            AND d.last_seen >= since + interval '5 minutes' AND d.first_seen < until LIMIT 1) AS found))))";

impl Store {
    /// The one with the latest upgrade first.
    pub async fn rollouts(&self, filter: &UpgradeFilter, paging: &Paging) -> Result<Page<Rollout>> {
        let mut sql = Sql::new(
            "SELECT component, version, count(DISTINCT stint.cluster) AS cluster_count, min(since) AS first_at, max(since) AS last_at,
                 ARRAY[-(date_part('epoch', max(since)) * 1e6)::bigint] AS rank, component || ' ' || version AS tie
             FROM stint JOIN cluster ON cluster.id = stint.cluster WHERE upgrade IS NOT NULL",
        );
        filter.conditions(&mut sql);
        sql.text(" GROUP BY component, version");
        let mut page: Page<Rollout> = self.page(sql, paging).await?;
        let components = each(&page.items, |rollout| rollout.component.clone());

        let mut sql = Sql::new("SELECT ");
        sql.text(OCCASIONS)
            .text(" AND (component, version) IN (SELECT * FROM unnest(")
            .value(&components)
            .text(", ")
            .value(each(&page.items, |rollout| rollout.to.as_str()))
            .text("))");
        filter.conditions(&mut sql);
        let mut running = Sql::new(
            "SELECT component, version, array_agg(name) FROM stint JOIN cluster ON id = cluster WHERE until IS NULL AND retired_at IS NULL AND component = ANY(",
        );
        filter.clusters().cluster_conditions(running.value(&components).text(")"));
        running.text(" GROUP BY 1, 2");
        let (occasions, running) =
            tokio::try_join!(self.fetch::<Occasion>(sql), self.fetch::<(String, String, Vec<String>)>(running))?;

        let by_id: HashMap<Id, &Occasion> = occasions.iter().map(|occasion| (occasion.upgrade, occasion)).collect();
        let mut affected = BTreeMap::<(&str, &str, Id), BTreeSet<i32>>::new();
        for classed in self.classes(&occasions, Wanted::OnlyNew).await? {
            let occasion = by_id[&classed.upgrade];
            affected
                .entry((&occasion.component, &occasion.version, classed.pattern))
                .or_default()
                .insert(occasion.cluster);
        }
        let patterns = self.patterns_by_id(&filter.clusters(), affected.keys().map(|key| key.2)).await?;
        for rollout in &mut page.items {
            let new = |pattern: &Pattern| {
                Some(NewInRollout {
                    affected: affected.get(&(&rollout.component, &rollout.to, pattern.id))?.len(),
                    pattern: pattern.clone(),
                })
            };
            rollout.new = patterns.iter().filter_map(new).collect();
            let older = running.iter().filter(|(component, version, _)| {
                *component == rollout.component && version::order(version) < version::order(&rollout.to)
            });
            rollout.pending = older.flat_map(|(.., clusters)| clusters.clone()).collect();
            rollout.pending.sort();
        }
        Ok(page)
    }

    /// For the platform and the pattern's own operator, the newest version first.
    pub(super) async fn on_versions(&self, filter: &Filter, pattern: &Pattern) -> Result<Vec<OnVersion>> {
        let mut sql = Sql::new(
            "SELECT component, version, count(DISTINCT stint.cluster) AS observed, count(DISTINCT stint.cluster) FILTER (WHERE ",
        );
        sql.text(IN_STINT)
            .text(") AS affected FROM stint JOIN cluster ON cluster.id = stint.cluster JOIN subject ON subject.name = ")
            .value(pattern.identity.subject.as_deref().unwrap_or_default());
        sql.text(" LEFT JOIN (SELECT *, ARRAY[pattern] AS patterns FROM pair) AS had ON had.cluster = stint.cluster AND had.pattern = ")
            .value(pattern.id);
        sql.text(" WHERE (component IN ('kubernetes', 'openshift') OR is_own(stint.*, subject.*))");
        filter.cluster_conditions(&mut sql);
        sql.text(" GROUP BY component, version");
        let mut versions: Vec<OnVersion> = self.fetch(sql).await?;
        versions.sort_by_cached_key(|row| {
            (is_platform(&row.component), row.component.clone(), std::cmp::Reverse(version::order(&row.version)))
        });
        Ok(versions)
    }

    pub async fn on_label(&self, filter: &Filter, label: &str) -> Result<Vec<OnLabel>> {
        let mut sql = filter.relations(self.now());
        sql.text("SELECT labels ->> ").value(label).text(
            " AS value, count(pattern) AS affected, count(*) AS observed, coalesce(sum(count), 0)::bigint AS count
             FROM cluster LEFT JOIN pairs ON pairs.cluster = cluster.id WHERE (retired_at IS NULL OR pattern IS NOT NULL)",
        );
        filter.cluster_conditions(&mut sql);
        sql.text(" GROUP BY 1 ORDER BY affected DESC, value");
        self.fetch(sql).await
    }
}
