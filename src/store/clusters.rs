//! The list of clusters, with their totals and coverage.

use serde::Serialize;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{FromRow, Row};
use utoipa::ToSchema;

use super::filter::Filter;
use super::page::{Page, Paging};
use super::patterns::Sort;
use super::sql::Sql;
use super::types::each;
use super::{Result, Store};
use crate::cluster::{Labels, NameSource, Shown};
use crate::time::Time;
use crate::upgrade::is_platform;

/// A cluster, and the totals of its denials.
#[derive(Debug, Serialize, ToSchema)]
pub struct Cluster {
    pub name: String,
    pub display_name: Option<String>,
    pub labels: Labels,
    /// The present version of each component.
    pub versions: Labels,
    pub retired_at: Option<Time>,
    pub count: i64,
    pub pattern_count: i64,
    /// Its patterns that are recurring and active, and not muted.
    pub failing_pattern_count: i64,
    /// Of its denials.
    pub first_seen: Option<Time>,
    pub last_seen: Option<Time>,
    pub coverage: Coverage,
}

/// How well denywatch can see a cluster.
#[derive(Debug, Serialize, ToSchema)]
pub struct Coverage {
    pub name_source: NameSource,
    pub input: Option<String>,
    pub first_heard: Option<Time>,
    pub last_heard: Option<Time>,
    /// What is not seen, such as "no reads seen".
    pub missing: Vec<String>,
    pub denials_only: bool,
    #[serde(skip)]
    shown: Shown,
}

impl Store {
    /// Clusters without denials are listed too, unless the filter asks for certain denials.
    pub async fn clusters(&self, filter: &Filter, retired: bool, sort: Sort, paging: &Paging) -> Result<Page<Cluster>> {
        let mut sql = filter.relations(self.now());
        sql.text(", totals AS (SELECT cluster, ");
        if !filter.window().is_open() && !filter.narrows_patterns() {
            filter.day_count(sql.text("(SELECT sum("));
            filter.day_conditions(sql.text(")::bigint FROM cluster_day WHERE cluster = pairs.cluster"));
            sql.text(")");
        } else {
            sql.text("sum(count)::bigint");
        }
        sql.text(
            " AS count, count(*) AS pattern_count, min(first_seen) AS first_seen, max(last_seen) AS last_seen,
                     count(*) FILTER (WHERE recurring AND active AND pattern NOT IN (SELECT id FROM chosen WHERE state = 'muted')) AS failing_pattern_count
                 FROM pairs WHERE true",
        );
        sql.optional(" AND recurring = ", filter.recurring).optional(" AND active = ", filter.active).text(
            " GROUP BY cluster),
             described AS (
                 SELECT retired_at, cluster.name, display_name, labels, name_source, input, shown, first_heard, last_heard, first_seen, last_seen, 1::bigint AS cluster_count,
                     coalesce(count, 0) AS count, coalesce(pattern_count, 0) AS pattern_count, coalesce(failing_pattern_count, 0) AS failing_pattern_count,
                     coalesce(input.denials_only, false) AS denials_only
                 FROM cluster LEFT JOIN totals ON totals.cluster = id LEFT JOIN input ON input.name = cluster.input WHERE true",
        );
        filter.cluster_conditions(&mut sql);
        if filter.cluster.is_none() {
            sql.text(" AND (retired_at IS NOT NULL) = ").value(retired);
        }
        if filter.narrows_patterns() {
            sql.text(" AND count > 0");
        }
        sql.text(") SELECT *, name AS tie, ")
            .text(sort.column("ARRAY[-failing_pattern_count, -count]"))
            .text(" AS rank FROM described");
        let mut page: Page<Cluster> = self.page(sql, paging).await?;
        let mut sql = Sql::new(
            "SELECT name, component, version FROM stint JOIN cluster ON id = cluster WHERE until IS NULL AND name = ANY(",
        );
        sql.value(each(&page.items, |cluster| cluster.name.as_str())).text(")");
        let mut versions = std::collections::HashMap::<String, Labels>::new();
        for (name, component, version) in self.fetch::<(String, String, String)>(sql).await? {
            versions.entry(name).or_default().insert(component, version);
        }
        for cluster in &mut page.items {
            cluster.versions = versions.remove(&cluster.name).unwrap_or_default();
            cluster.coverage.missing = cluster.coverage.shown.missing(
                cluster.versions.keys().any(|component| is_platform(component)),
                cluster.coverage.denials_only,
            );
        }
        Ok(page.within(filter.window()))
    }

    /// The name, labels and last time heard of each.
    pub async fn clusters_in_service(&self, filter: &Filter) -> Result<Vec<(String, Labels, Option<Time>)>> {
        let mut sql = Sql::new("SELECT name, labels, last_heard FROM cluster WHERE retired_at IS NULL");
        filter.cluster_conditions(&mut sql);
        sql.text(" ORDER BY name");
        Ok(self.fetch(sql).await?.into_iter().map(|(name, Json(labels), heard)| (name, labels, heard)).collect())
    }
}

impl FromRow<'_, PgRow> for Cluster {
    fn from_row(row: &PgRow) -> sqlx::Result<Cluster> {
        Ok(Cluster {
            name: row.try_get("name")?,
            display_name: row.try_get("display_name")?,
            labels: row.try_get::<Json<Labels>, _>("labels")?.0,
            versions: Labels::new(),
            retired_at: row.try_get("retired_at")?,
            count: row.try_get("count")?,
            pattern_count: row.try_get("pattern_count")?,
            failing_pattern_count: row.try_get("failing_pattern_count")?,
            first_seen: row.try_get("first_seen")?,
            last_seen: row.try_get("last_seen")?,
            coverage: Coverage {
                name_source: row.try_get("name_source")?,
                input: row.try_get("input")?,
                first_heard: row.try_get("first_heard")?,
                last_heard: row.try_get("last_heard")?,
                missing: Vec::new(),
                shown: Shown(row.try_get("shown")?),
                denials_only: row.try_get("denials_only")?,
            },
        })
    }
}
