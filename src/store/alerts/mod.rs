//! Alerts: their list, what an evaluation reads and writes, and the queues of their receivers.

pub mod delivery;
pub mod pass;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use utoipa::{IntoParams, ToSchema};

use super::filter::Filter;
use super::page::{Page, Paging};
use super::sql::Sql;
use super::{Result, Store};
use crate::cluster::{Labels, Selector};
use crate::id::Id;
use crate::time::Time;

/// What an alert is about.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    ToSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertKind {
    NewAfterUpgrade,
    NewPattern,
    Regressed,
    ClusterSilent,
    InputStalled,
}

/// Whether an alert is still going on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum AlertState {
    Firing,
    Resolved,
}

/// One alert, from when it fired to when it was resolved.
#[derive(Clone, Debug, Serialize, ToSchema, sqlx::FromRow)]
pub struct Alert {
    pub id: i64,
    pub kind: AlertKind,
    pub state: AlertState,
    pub summary: String,
    pub description: String,
    pub operator: Option<String>,
    pub team: Option<String>,
    pub runbook: Option<String>,
    pub component: Option<String>,
    pub version: Option<String>,
    /// As Alertmanager gets them. They never change.
    #[sqlx(json)]
    pub labels: Labels,
    /// The names of the clusters that it is on, or last was.
    pub clusters: Vec<String>,
    pub patterns: Vec<Id>,
    pub started_at: Time,
    pub resolved_at: Option<Time>,
    #[serde(skip)]
    pub key: String,
    #[serde(skip)]
    pub told: Vec<Id>,
}

const COLUMNS: &str = "alert.*, CASE WHEN resolved_at IS NULL THEN 'firing' ELSE 'resolved' END AS state,
    labels ->> 'operator' AS operator, labels ->> 'team' AS team, labels ->> 'component' AS component, labels ->> 'version' AS version";

fn select() -> Sql {
    let mut sql = Sql::new("SELECT ARRAY[(resolved_at IS NOT NULL)::int, -id] AS rank, '' AS tie, ");
    sql.text(COLUMNS).text(" FROM alert WHERE true");
    sql
}

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AlertFilter {
    pub state: Option<AlertState>,
    pub kind: Option<AlertKind>,
    pub operator: Option<String>,
    pub team: Option<String>,
    /// Alerts that have this pattern.
    pub pattern: Option<Id>,
    /// Alerts that are on this cluster.
    pub cluster: Option<String>,
    /// Alerts that are on a cluster with these labels.
    #[param(value_type = Option<String>)]
    pub selector: Option<Selector>,
}

impl Store {
    /// The firing ones first, and then the newest.
    pub async fn alerts(&self, filter: &AlertFilter, paging: &Paging) -> Result<Page<Alert>> {
        let mut sql = select();
        sql.optional(" AND (resolved_at IS NULL) = ", filter.state.map(|state| state == AlertState::Firing))
            .optional(" AND kind = ", filter.kind)
            .optional(" AND labels ->> 'operator' = ", filter.operator.as_deref())
            .optional(" AND labels ->> 'team' = ", filter.team.as_deref())
            .optional(" AND told @> ", filter.pattern.map(|pattern| [pattern]));
        if filter.cluster.is_some() || filter.selector.is_some() {
            let clusters =
                Filter { cluster: filter.cluster.clone(), selector: filter.selector.clone(), ..Filter::default() };
            clusters.cluster_conditions(sql.text(" AND clusters && ARRAY(SELECT name FROM cluster WHERE true"));
            sql.text(")");
        }
        self.page(sql, paging).await
    }

    pub async fn alert(&self, id: i64) -> Result<Option<Alert>> {
        let mut sql = select();
        sql.text(" AND id = ").value(id);
        Ok(self.fetch(sql).await?.pop())
    }
}
