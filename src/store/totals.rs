//! Totals for each service account and each operator.

use serde::Serialize;
use utoipa::ToSchema;

use super::filter::Filter;
use super::page::{Page, Paging};
use super::patterns::Sort;
use super::{Result, Store};
use crate::denial::subject::SubjectKind;
use crate::operator::OwnerSource;
use crate::time::Time;

/// The totals of a service account or an operator.
#[derive(Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct Total {
    pub name: String,
    pub count: i64,
    pub pattern_count: i64,
    /// Its patterns that are recurring and active on some cluster, and not muted.
    pub failing_pattern_count: i64,
    pub cluster_count: i64,
    pub first_seen: Time,
    pub last_seen: Time,
    pub operator: Option<String>,
    pub operator_source: Option<OwnerSource>,
    pub team: Option<String>,
    pub runbook: Option<String>,
}

impl Store {
    pub async fn service_accounts(&self, filter: &Filter, sort: Sort, paging: &Paging) -> Result<Page<Total>> {
        let filter =
            Filter { subject_kind: filter.subject_kind.or(Some(SubjectKind::ServiceAccount)), ..filter.clone() };
        self.totals_by("subject", &filter, sort, paging).await
    }

    pub async fn operators(&self, filter: &Filter, sort: Sort, paging: &Paging) -> Result<Page<Total>> {
        self.totals_by("operator", filter, sort, paging).await
    }

    async fn totals_by(
        &self,
        column: &'static str,
        filter: &Filter,
        sort: Sort,
        paging: &Paging,
    ) -> Result<Page<Total>> {
        let mut sql = filter.relations(self.now());
        sql.text(", named AS MATERIALIZED (SELECT ").text(column).text(
            " AS name, id, count, failing_cluster_count, state, first_seen, last_seen, operator, operator_source, team, runbook FROM matching),
             totals AS (
                 SELECT name, sum(count)::bigint AS count, count(*) AS pattern_count,
                     count(*) FILTER (WHERE failing_cluster_count > 0 AND state <> 'muted') AS failing_pattern_count,
                     min(first_seen) AS first_seen, max(last_seen) AS last_seen, min(operator) AS operator, min(team) AS team, min(runbook) AS runbook,
                     (ARRAY['rule', 'inventory', 'builtin', 'guess'])[min(array_position(ARRAY['rule', 'inventory', 'builtin', 'guess'], operator_source))] AS operator_source
                 FROM named WHERE name IS NOT NULL GROUP BY name),
             spread AS (SELECT name, count(*) AS cluster_count FROM (SELECT DISTINCT name, cluster FROM pairs JOIN named ON id = pattern) AS touched GROUP BY name)
             SELECT *, name AS tie, ",
        );
        sql.text(sort.column("ARRAY[-failing_pattern_count, -cluster_count, -count]"))
            .text(" AS rank FROM totals JOIN spread USING (name)");
        Ok(self.page(sql, paging).await?.within(filter.window()))
    }
}
