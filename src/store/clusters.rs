//! The list of clusters, with their totals and coverage.

use serde::Serialize;
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{FromRow, Row};
use utoipa::ToSchema;

use super::filter::Filter;
use super::page::{Page, Paging};
use super::patterns::Sort;
use super::{Result, Store};
use crate::cluster::{Labels, NameSource, Shown};
use crate::time::Time;

/// A cluster, and the totals of its denials.
#[derive(Debug, Serialize, ToSchema)]
pub struct Cluster {
    pub name: String,
    pub display_name: Option<String>,
    pub labels: Labels,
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
}

impl Store {
    /// Clusters without denials are listed too, unless the filter asks for certain denials.
    pub async fn clusters(&self, filter: &Filter, sort: Sort, paging: &Paging) -> Result<Page<Cluster>> {
        let mut sql = filter.relations();
        sql.text(
            ", totals AS (
                 SELECT cluster, sum(count)::bigint AS count, count(*) AS pattern_count, min(first_seen) AS first_seen, max(last_seen) AS last_seen,
                     count(*) FILTER (WHERE recurring AND active AND pattern NOT IN (SELECT id FROM pattern_owner WHERE state = 'muted')) AS failing_pattern_count
                 FROM pairs WHERE true",
        );
        sql.optional(" AND recurring = ", filter.recurring).optional(" AND active = ", filter.active).text(
            " GROUP BY cluster),
             described AS (
                 SELECT cluster.name, display_name, labels, name_source, input, shown, first_heard, last_heard, first_seen, last_seen, 1::bigint AS cluster_count,
                     coalesce(count, 0) AS count, coalesce(pattern_count, 0) AS pattern_count, coalesce(failing_pattern_count, 0) AS failing_pattern_count,
                     coalesce(input.denials_only, false) AS denials_only
                 FROM cluster LEFT JOIN totals ON totals.cluster = id LEFT JOIN input ON input.name = cluster.input WHERE true",
        );
        filter.cluster_conditions(&mut sql);
        if filter.narrows_patterns() {
            sql.text(" AND count > 0");
        }
        sql.text(") SELECT *, name AS tie, ")
            .text(sort.column("ARRAY[-failing_pattern_count, -count]"))
            .text(" AS rank FROM described");
        Ok(self.page(sql, paging).await?.within(filter.window()))
    }
}

impl FromRow<'_, PgRow> for Cluster {
    fn from_row(row: &PgRow) -> sqlx::Result<Cluster> {
        Ok(Cluster {
            name: row.try_get("name")?,
            display_name: row.try_get("display_name")?,
            labels: row.try_get::<Json<Labels>, _>("labels")?.0,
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
                missing: Shown(row.try_get("shown")?).missing(false, row.try_get("denials_only")?),
            },
        })
    }
}
