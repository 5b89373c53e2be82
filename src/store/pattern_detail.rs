//! Everything about one pattern.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::filter::{Filter, Window};
use super::history::{Bucket, Step};
use super::page::Paging;
use super::patterns::Sort;
use super::rollouts::{OnLabel, OnVersion};
use super::triage::Decision;
use super::types::from_json;
use super::{Result, Store};
use crate::denial::Denial;
use crate::limits::Limits;
use crate::pattern::Pattern;
use crate::pattern::detail::Detail;
use crate::time::{DAY, Time};

const MOST_SAMPLES: i64 = 10;

/// A pattern, with where and when it was seen.
#[derive(Debug, Serialize, ToSchema)]
pub struct PatternDetail {
    #[serde(flatten)]
    pub pattern: Pattern,
    pub clusters: Vec<OnCluster>,
    /// For the platform and the pattern's own operator, the newest version first.
    pub versions: Vec<OnVersion>,
    /// By the values of the cluster label that `by` names.
    pub by: Option<Vec<OnLabel>>,
    /// Newest first.
    pub triage: Vec<Decision>,
    /// Namespaces, names and pods cover all that is stored, whatever the times asked for.
    pub namespaces: Vec<Named>,
    /// The objects that were asked for, or a cloud's resources.
    pub names: Vec<Named>,
    /// The pods that were refused last. For nodes, the nodes.
    pub pods: Vec<String>,
    pub api_versions: Vec<String>,
    /// Roles that a binding of the subject points to, and that do not exist.
    pub missing_roles: Vec<String>,
    /// Newest first.
    pub samples: Vec<Denial>,
    /// The hours or days that have denials.
    pub history: Vec<Bucket>,
    pub history_step: Step,
    #[serde(flatten)]
    pub window: Window,
}

/// A pattern on one cluster.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct OnCluster {
    pub name: String,
    pub display_name: Option<String>,
    pub count: i64,
    pub first_seen: Time,
    pub last_seen: Time,
    pub recurring: bool,
    pub active: bool,
    #[serde(skip)]
    detail: String,
}

/// A count under a name. `(overflow)` stands for the names past a cap.
#[derive(Debug, Serialize, ToSchema)]
pub struct Named {
    pub name: String,
    pub count: i64,
}

impl Store {
    /// `filter` names the pattern.
    pub async fn pattern(&self, filter: &Filter) -> Result<Option<PatternDetail>> {
        let Some(pattern) = self.patterns(filter, Sort::Name, &Paging::first(1)).await?.items.pop() else {
            return Ok(None);
        };
        let (versions, triage, clusters, samples, (history, history_step)) = tokio::try_join!(
            self.on_versions(filter, &pattern),
            self.decisions(pattern.id),
            self.on_clusters(filter),
            self.samples(filter),
            self.history(filter, &pattern)
        )?;
        let mut detail = Detail::default();
        let limits = Limits { namespaces: 1000, names: 100, ..Limits::default() };
        for cluster in &clusters {
            detail.merge(&from_json(&cluster.detail)?, &limits);
        }
        detail.namespaces.retain(|namespace, _| filter.namespace.as_ref().is_none_or(|wanted| wanted == namespace));
        Ok(Some(PatternDetail {
            pattern,
            clusters,
            versions,
            by: None,
            triage,
            namespaces: by_count(&detail.count_by_namespace()),
            names: by_count(detail.namespaces.values().flatten()),
            pods: detail.pods.into_keys().collect(),
            api_versions: detail.api_versions.into_iter().collect(),
            missing_roles: detail.missing_roles.into_keys().collect(),
            samples,
            history,
            history_step,
            window: filter.window(),
        }))
    }

    async fn on_clusters(&self, filter: &Filter) -> Result<Vec<OnCluster>> {
        let mut sql = filter.relations(self.now());
        sql.text(
            "SELECT name, display_name, pairs.*, detail FROM pairs JOIN pair USING (cluster, pattern) JOIN cluster ON cluster.id = pairs.cluster
             ORDER BY pairs.recurring AND pairs.active DESC, pairs.count DESC, name",
        );
        self.fetch(sql).await
    }

    pub(super) async fn samples(&self, filter: &Filter) -> Result<Vec<Denial>> {
        let mut sql = filter.relations(self.now());
        sql.text("SELECT denial FROM sample JOIN pairs USING (cluster, pattern) WHERE true")
            .optional(" AND pattern = ", filter.pattern);
        sql.text(" ORDER BY time DESC, cluster, is_recent LIMIT ").value(MOST_SAMPLES);
        let mut samples = self
            .fetch::<(String,)>(sql)
            .await?
            .iter()
            .map(|(json,)| from_json(json))
            .collect::<sqlx::Result<Vec<Denial>>>()?;
        samples.dedup();
        Ok(samples)
    }

    async fn history(&self, filter: &Filter, pattern: &Pattern) -> Result<(Vec<Bucket>, Step)> {
        let first = filter.since.unwrap_or(Time::MIN).max(pattern.first_seen);
        let last = filter.until.unwrap_or(Time::MAX).min(pattern.last_seen);
        if filter.namespace.is_some() || last.since(first) > 7 * DAY {
            return Ok((self.daily(filter).await?, Step::Day));
        }
        Ok((self.hourly(filter, &[pattern.id]).await?.into_values().flatten().collect(), Step::Hour))
    }
}

fn by_count<'a>(counts: impl IntoIterator<Item = (&'a String, &'a i64)>) -> Vec<Named> {
    let mut totals = BTreeMap::<&str, i64>::new();
    for (name, count) in counts.into_iter().filter(|(name, _)| !name.is_empty()) {
        *totals.entry(name).or_default() += count;
    }
    let mut named: Vec<Named> =
        totals.into_iter().map(|(name, count)| Named { name: name.to_owned(), count }).collect();
    named.sort_by_key(|named| Reverse(named.count));
    named
}
