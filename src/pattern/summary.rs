//! A pattern with its totals, as the API, the pages and `scan` show it.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use super::Identity;
use crate::denial::subject::SubjectKind;
use crate::id::Id;
use crate::operator::OwnerSource;
use crate::time::Time;

/// What people have decided about a pattern.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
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
pub enum State {
    #[default]
    Open,
    Acknowledged,
    Muted,
    Resolved,
}

/// The denials that one change would fix.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pattern {
    pub id: Id,
    /// The pattern in one sentence.
    pub summary: String,
    #[serde(flatten)]
    pub identity: Identity,
    pub subject_kind: SubjectKind,
    pub operator: Option<String>,
    pub operator_source: Option<OwnerSource>,
    pub team: Option<String>,
    pub runbook: Option<String>,
    pub count: i64,
    pub cluster_count: i64,
    /// The clusters on which it is both recurring and active.
    pub failing_cluster_count: i64,
    pub first_seen: Time,
    pub last_seen: Time,
    /// Whether it has recurred on any cluster.
    pub recurring: bool,
    /// Whether it is still going on, on any cluster.
    pub active: bool,
    pub state: State,
}

impl Pattern {
    /// How it is going, in a word.
    pub fn course(&self) -> &'static str {
        course(self.recurring, if self.recurring { self.failing_cluster_count > 0 } else { self.active })
    }

    /// Sorts what matters most first. A broken informer retries only once or twice a minute, so
    /// volume comes last.
    pub fn rank(&self) -> impl Ord + use<> {
        let is_account = self.subject_kind == SubjectKind::ServiceAccount;
        (
            Reverse((self.recurring, is_account, self.failing_cluster_count, self.cluster_count, self.count)),
            self.id.0.cast_unsigned(),
        )
    }
}

pub fn course(recurring: bool, active: bool) -> &'static str {
    match (recurring, active) {
        (true, true) => "recurring",
        (true, false) => "stopped",
        (false, true) => "recent",
        (false, false) => "brief",
    }
}
