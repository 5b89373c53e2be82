//! One evaluation of the alerts: a transaction that only one replica can be in.

use std::collections::{BTreeSet, HashMap};

use sqlx::PgConnection;
use sqlx::types::Json;

use super::{Alert, AlertKind, COLUMNS, select};
use crate::cluster::Labels;
use crate::id::Id;
use crate::pattern::Pattern;
use crate::pattern::activity::{Heard, Times};
use crate::pattern::restart::Restarts;
use crate::store::filter::Filter;
use crate::store::reports::{Classed, OCCASIONS, Occasion, Wanted};
use crate::store::sql::Sql;
use crate::store::triage::{LocalMutes, local_mutes};
use crate::store::types::each;
use crate::store::{Result, Store, begin, patterns};
use crate::time::{MINUTE, Time};
use crate::upgrade::version::FixedIn;

pub struct Pass<'a> {
    pub store: &'a Store,
    db: &'a mut PgConnection,
    pub now: Time,
    /// When evaluation last went on after a pause.
    pub resumed_at: Option<Time>,
}

/// Why a pattern on a cluster is news.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
pub struct Finding {
    pub cluster: i32,
    pub pattern: Id,
    pub kind: AlertKind,
    pub component: Option<String>,
    pub version: Option<String>,
}

#[derive(sqlx::FromRow)]
pub struct LiveCluster {
    pub id: i32,
    pub name: String,
    #[sqlx(json)]
    pub labels: Labels,
    pub input: Option<String>,
    pub first_heard: Option<Time>,
    /// Only its newest span.
    pub heard: Heard,
}

#[derive(sqlx::FromRow)]
pub struct Onset {
    pub cluster: i32,
    pub pattern: Id,
    pub recurring_at: Time,
    pub recurring_from: Time,
    pub active: bool,
}

/// An active pair of a pattern that was marked resolved.
#[derive(sqlx::FromRow)]
pub struct Relapse {
    pub cluster: i32,
    pub pattern: Id,
    pub resolved_at: Time,
    #[sqlx(json)]
    pub fixed_in: Vec<FixedIn>,
    pub recent: Times,
    pub restarts: Restarts,
    /// The cluster's present versions: component, version and since when.
    #[sqlx(json)]
    pub versions: Vec<(String, String, Time)>,
}

/// An alert as it should now be.
#[derive(Debug)]
pub struct Draft {
    pub kind: AlertKind,
    pub labels: Labels,
    pub summary: String,
    pub description: String,
    pub runbook: Option<String>,
    pub clusters: Vec<String>,
    pub patterns: Vec<Id>,
}

impl Store {
    /// Does nothing if another replica is evaluating.
    pub async fn evaluate(&self, work: impl AsyncFnOnce(&mut Pass<'_>) -> Result<()>) -> Result<()> {
        self.run(async |connection| {
            let (mut transaction, now) = (begin(connection).await?, self.now());
            let claim = sqlx::query_scalar(
                "UPDATE evaluator SET evaluated_at = $1, resumed_at = CASE WHEN evaluated_at < $2 THEN $1 ELSE resumed_at END
                 WHERE ctid = (SELECT ctid FROM evaluator FOR UPDATE SKIP LOCKED) RETURNING resumed_at",
            );
            if let Some(resumed_at) = claim.bind(now).bind(now - 5 * MINUTE).fetch_optional(&mut *transaction).await? {
                work(&mut Pass { store: self, db: &mut transaction, now, resumed_at }).await?;
            }
            Ok(transaction.commit().await?)
        })
        .await
    }
}

impl Pass<'_> {
    pub async fn clusters(&mut self) -> Result<HashMap<i32, LiveCluster>> {
        let query = sqlx::query_as(
            "SELECT id, name, labels, input, first_heard, substr(heard, length(heard) - 15) AS heard FROM cluster WHERE retired_at IS NULL",
        );
        Ok(query
            .fetch_all(&mut *self.db)
            .await?
            .into_iter()
            .map(|cluster: LiveCluster| (cluster.id, cluster))
            .collect())
    }

    /// Those of the last pass whose pair is still active.
    pub async fn findings(&mut self) -> Result<BTreeSet<Finding>> {
        sqlx::query("DELETE FROM finding WHERE NOT EXISTS (SELECT FROM pair WHERE (cluster, pattern) = (finding.cluster, finding.pattern) AND active AND recurring)")
            .execute(&mut *self.db)
            .await?;
        Ok(sqlx::query_as("SELECT * FROM finding").fetch_all(&mut *self.db).await?.into_iter().collect())
    }

    pub async fn replace_findings(&mut self, old: &BTreeSet<Finding>, new: &BTreeSet<Finding>) -> Result<()> {
        let changes = [
            (
                "DELETE FROM finding WHERE (cluster, pattern, kind) IN (SELECT c, p, k FROM unnest($1::int[], $2::bigint[], $3::text[], $4::text[], $5::text[]) AS old (c, p, k))",
                old,
                new,
            ),
            (
                "INSERT INTO finding SELECT * FROM unnest($1::int[], $2::bigint[], $3::text[], $4::text[], $5::text[]) ON CONFLICT DO NOTHING",
                new,
                old,
            ),
        ];
        for (statement, these, without) in changes {
            let rows = || these.difference(without);
            let query = sqlx::query(statement)
                .bind(each(rows(), |row| row.cluster))
                .bind(each(rows(), |row| row.pattern))
                .bind(each(rows(), |row| row.kind));
            query
                .bind(each(rows(), |row| row.component.as_deref()))
                .bind(each(rows(), |row| row.version.as_deref()))
                .execute(&mut *self.db)
                .await?;
        }
        Ok(())
    }

    /// The upgrades from `since` on, and their new patterns.
    pub async fn upgrades(&mut self, since: Time) -> Result<(Vec<Occasion>, Vec<Classed>)> {
        let mut sql = Sql::new("SELECT ");
        sql.text(OCCASIONS).text(" AND retired_at IS NULL AND since >= ").value(since);
        let occasions = sql.fetch(self.db).await?;
        let classed = self.store.classify(self.db, &occasions, Wanted::OnlyNew).await?;
        Ok((occasions, classed))
    }

    /// Every recurring pair of the patterns that have become recurring anywhere since then.
    pub async fn onsets(&mut self, since: Time) -> Result<Vec<Onset>> {
        let query = sqlx::query_as(
            "SELECT cluster, pattern, recurring_at, recurring_from, active FROM pair
             WHERE recurring AND pattern = ANY(ARRAY(SELECT DISTINCT pattern FROM pair WHERE active AND recurring_at >= $1)) ORDER BY recurring_at, cluster",
        );
        Ok(query.bind(since).fetch_all(&mut *self.db).await?)
    }

    pub async fn relapses(&mut self) -> Result<Vec<Relapse>> {
        let query = sqlx::query_as(
            "SELECT pair.cluster, pair.pattern, at AS resolved_at, fixed_in, recent, restarts,
                 (SELECT coalesce(jsonb_agg(jsonb_build_array(component, version, since)), '[]') FROM stint WHERE stint.cluster = pair.cluster AND stint.until IS NULL) AS versions
             FROM triage JOIN pair USING (pattern) JOIN cluster ON cluster.id = pair.cluster
             WHERE is_current AND state = 'resolved' AND active AND recurring AND last_seen > at",
        );
        Ok(query.fetch_all(&mut *self.db).await?)
    }

    pub async fn patterns(&mut self, ids: impl Iterator<Item = Id>) -> Result<HashMap<Id, Pattern>> {
        let patterns: Vec<Pattern> = patterns::by_id(&Filter::default(), ids, self.now).fetch(self.db).await?;
        Ok(patterns.into_iter().map(|pattern| (pattern.id, pattern)).collect())
    }

    pub async fn local_mutes(&mut self) -> Result<LocalMutes> {
        local_mutes(self.db, self.now).await
    }

    /// The firing alerts, and those resolved since then.
    pub async fn alerts(&mut self, since: Time) -> Result<Vec<Alert>> {
        let mut sql = select();
        sql.text(" AND (resolved_at IS NULL OR resolved_at >= ").value(since).text(")");
        sql.fetch(self.db).await
    }

    /// Starts the alert of this key, or brings its text up to date. Its labels stay as they began.
    pub async fn save(&mut self, key: &str, draft: &Draft) -> Result<Vec<Alert>> {
        let mut sql = Sql::new(
            "INSERT INTO alert (key, kind, labels, summary, description, runbook, clusters, patterns, told, started_at) VALUES (",
        );
        sql.value(key)
            .text(", ")
            .value(draft.kind)
            .text(", ")
            .value(Json(&draft.labels))
            .text(", ")
            .value(&draft.summary)
            .text(", ")
            .value(&draft.description)
            .text(", ");
        sql.value(&draft.runbook)
            .text(", ")
            .value(&draft.clusters)
            .text(", ")
            .value(&draft.patterns)
            .text(", ")
            .value(&draft.patterns)
            .text(", ")
            .value(self.now)
            .text(
                ") ON CONFLICT (md5(key)) WHERE resolved_at IS NULL DO UPDATE SET summary = excluded.summary, description = excluded.description, runbook = excluded.runbook,
                 clusters = excluded.clusters, patterns = excluded.patterns, told = ARRAY(SELECT DISTINCT unnest(alert.told || excluded.told)) RETURNING ",
            );
        sql.text(COLUMNS);
        sql.fetch(self.db).await
    }

    pub async fn resolve(&mut self, ids: Vec<i64>) -> Result<Vec<Alert>> {
        let mut sql = Sql::new("UPDATE alert SET resolved_at = greatest(started_at, ");
        sql.value(self.now).text(") WHERE id = ANY(").value(ids).text(") RETURNING ").text(COLUMNS);
        sql.fetch(self.db).await
    }

    /// Queues a message for each webhook, and makes the Alertmanagers due.
    pub async fn announce(&mut self, alert: i64, body: &str, webhooks: &[Id]) -> Result<()> {
        let query = sqlx::query(
            "WITH due AS (UPDATE alertmanager SET due_at = least(due_at, $4))
             INSERT INTO outbox (receiver, alert, body, due_at, created_at) SELECT unnest($1::bigint[]), $2, $3, $4, $4",
        );
        Ok(query.bind(webhooks).bind(alert).bind(body).bind(self.now).execute(&mut *self.db).await.map(drop)?)
    }
}
