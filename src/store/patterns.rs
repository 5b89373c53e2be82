//! The list of patterns.

use serde::{Deserialize, Serialize};
use sqlx::postgres::PgRow;
use sqlx::types::Json;
use sqlx::{FromRow, Row};
use utoipa::ToSchema;

use super::filter::Filter;
use super::page::{Page, Paging};
use super::sql::Sql;
use super::{Result, Store};
use crate::id::Id;
use crate::pattern::{Identity, Pattern};
use crate::time::Time;

/// The order of a list. All but `id` and `name` put the greatest or newest first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Sort {
    /// What recurs, for service accounts, on the most clusters.
    #[default]
    Rank,
    Count,
    #[serde(alias = "clusters")]
    ClusterCount,
    LastSeen,
    FirstSeen,
    /// By id or name, which no new denial can change.
    #[serde(alias = "id")]
    #[value(alias = "id")]
    Name,
}

impl Sort {
    /// The `rank` column, given the list's own idea of importance.
    pub(super) fn column(self, importance: &'static str) -> &'static str {
        match self {
            Sort::Rank => importance,
            Sort::Count => "ARRAY[-count]",
            Sort::ClusterCount => "ARRAY[-cluster_count]",
            Sort::LastSeen => "ARRAY[-coalesce(date_part('epoch', last_seen) * 1e6, 0)::bigint]",
            Sort::FirstSeen => "ARRAY[-coalesce(date_part('epoch', first_seen) * 1e6, 0)::bigint]",
            Sort::Name => "ARRAY[0::bigint]",
        }
    }
}

impl Store {
    pub async fn patterns(&self, filter: &Filter, sort: Sort, paging: &Paging) -> Result<Page<Pattern>> {
        // The same order as `Pattern::rank`.
        const IMPORTANCE: &str = "ARRAY[-recurring::int, -(subject_kind = 'service_account')::int, -failing_cluster_count, -cluster_count, -count]";
        let mut sql = filter.relations(self.now());
        sql.text("SELECT *, lpad(to_hex(id), 16, '0') AS tie, ")
            .text(sort.column(IMPORTANCE))
            .text(" AS rank FROM matching");
        Ok(self.page(sql, paging).await?.within(filter.window()))
    }

    /// The most important first.
    pub async fn patterns_by_id(&self, filter: &Filter, ids: impl Iterator<Item = Id>) -> Result<Vec<Pattern>> {
        let mut patterns: Vec<Pattern> = self.fetch(by_id(filter, ids, self.now())).await?;
        patterns.sort_by_key(Pattern::rank);
        Ok(patterns)
    }
}

pub(super) fn by_id(filter: &Filter, ids: impl Iterator<Item = Id>, now: Time) -> Sql {
    let among = Some(Vec::from_iter(std::collections::BTreeSet::from_iter(ids)));
    let mut sql = Filter { among, ..filter.clone() }.relations(now);
    sql.text("SELECT * FROM matching");
    sql
}

impl FromRow<'_, PgRow> for Identity {
    fn from_row(row: &PgRow) -> sqlx::Result<Identity> {
        Ok(Identity {
            subject: Some(row.try_get::<String, _>("subject")?).filter(|subject| !subject.is_empty()),
            cause: row.try_get("cause")?,
            verb: row.try_get("verb")?,
            api_group: row.try_get("api_group")?,
            resource: row.try_get("resource")?,
            subresource: row.try_get("subresource")?,
            path: row.try_get("path")?,
            permission: row.try_get("permission")?,
            policy: row.try_get("policy")?,
            missing: row.try_get::<Option<Json<_>>, _>("missing")?.map(|Json(rules)| rules),
            scope: row.try_get("scope")?,
        })
    }
}

impl FromRow<'_, PgRow> for Pattern {
    fn from_row(row: &PgRow) -> sqlx::Result<Pattern> {
        let identity = Identity::from_row(row)?;
        let (least, greatest): (Option<&str>, Option<&str>) =
            (row.try_get("least_namespace")?, row.try_get("greatest_namespace")?);
        Ok(Pattern {
            id: row.try_get("id")?,
            summary: identity.sentence(least.filter(|_| least == greatest)),
            identity,
            subject_kind: row.try_get("subject_kind")?,
            operator: row.try_get("operator")?,
            operator_source: row.try_get("operator_source")?,
            team: row.try_get("team")?,
            runbook: row.try_get("runbook")?,
            count: row.try_get("count")?,
            cluster_count: row.try_get("cluster_count")?,
            failing_cluster_count: row.try_get("failing_cluster_count")?,
            first_seen: row.try_get("first_seen")?,
            last_seen: row.try_get("last_seen")?,
            recurring: row.try_get("recurring")?,
            active: row.try_get("active")?,
            state: row.try_get("state")?,
        })
    }
}
