//! What is said about clusters from outside their events: labels, versions, heartbeats, inventories, retirement.

use serde::Deserialize;
use sqlx::types::Json;
use utoipa::ToSchema;

use super::types::each;
use super::write::Commit;
use super::{Result, Store, begin, subjects};
use crate::batch::Batch;
use crate::cluster::Labels;
use crate::input::InputName;
use crate::spans::Span;
use crate::time::{MINUTE, SECOND, Time};
use crate::upgrade::sighting::{Evidence, Sighting};

/// What to change about a cluster. What is left out stays as it is.
#[derive(Clone, Debug, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClusterUpdate {
    pub name: String,
    pub display_name: Option<String>,
    /// They replace all its labels.
    pub labels: Option<Labels>,
    #[serde(default, deserialize_with = "super::types::null_as_default")]
    pub versions: Vec<VersionReport>,
    /// Its denials have been sent from then until now.
    pub watched_since: Option<Time>,
    /// It is alive, and its denials are being sent.
    #[serde(default)]
    pub heartbeat: bool,
}

/// That a component runs a version.
#[derive(Clone, Debug, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionReport {
    /// `kubernetes`, `openshift` or an operator's name.
    pub component: String,
    pub version: String,
    /// Since when. The default is now.
    pub at: Option<Time>,
}

impl VersionReport {
    pub fn sighting(&self) -> Option<Sighting<&str>> {
        Sighting::new(Evidence::Declared, &self.component, &self.version)
    }
}

impl Store {
    /// Creates the clusters that are new.
    pub async fn update_clusters(&self, updates: &[ClusterUpdate]) -> Result<()> {
        let (now, names) = (self.now(), each(updates, |update| update.name.as_str()));
        // While its topic is stalled, a heartbeat must not make a cluster's silence look like a fix.
        let by_input =
            sqlx::query_scalar("SELECT cluster.name FROM cluster JOIN input ON input.name = cluster.input WHERE denials_only AND cluster.name = ANY($1)")
                .bind(&names);
        let heard_by_input: Vec<String> = self.run(async |db| Ok(by_input.fetch_all(db).await?)).await?;
        let mut batch = Batch::default();
        for update in updates {
            let cluster = batch.clusters.entry(update.name.clone()).or_default();
            let heartbeat = (update.heartbeat && !heard_by_input.contains(&update.name)).then_some(now);
            cluster
                .heard
                .extend(update.watched_since.or(heartbeat).map(|first| Span { first: first.min(now), last: now }));
            for report in &update.versions {
                report
                    .sighting()
                    .into_iter()
                    .for_each(|sighting| cluster.versions.add(sighting, report.at.unwrap_or(now)));
            }
        }
        self.commit(&Commit::of(InputName::http(), batch)).await?;
        self.run(async |connection| {
            let mut transaction = begin(connection).await?;
            sqlx::query("SELECT FROM cluster WHERE name = ANY($1) ORDER BY id FOR UPDATE")
                .bind(&names)
                .execute(&mut *transaction)
                .await?;
            sqlx::query(
                "UPDATE cluster SET display_name = nullif(coalesce(new.display_name, cluster.display_name), ''), labels = coalesce(new.labels, cluster.labels),
                     heartbeat_at = CASE WHEN new.heartbeat THEN $5 ELSE heartbeat_at END, retired_at = NULL
                 FROM unnest($1::text[], $2::text[], $3::jsonb[], $4::boolean[]) AS new (name, display_name, labels, heartbeat) WHERE cluster.name = new.name",
            )
            .bind(&names)
            .bind(each(updates, |update| update.display_name.as_deref()))
            .bind(each(updates, |update| update.labels.as_ref().map(Json)))
            .bind(each(updates, |update| update.heartbeat))
            .bind(now)
            .execute(&mut *transaction)
            .await?;
            Ok(transaction.commit().await?)
        })
        .await
    }

    /// Replaces what the cluster's inventory says: each account with its OLM package.
    pub async fn set_inventory(&self, cluster: &str, accounts: &[(String, String)]) -> Result<()> {
        let changed = self.run(async |connection| {
            let mut transaction = begin(connection).await?;
            let old = sqlx::query_scalar(
                "DELETE FROM inventory WHERE cluster = (SELECT id FROM cluster WHERE name = $1 FOR UPDATE) RETURNING subject",
            );
            let mut touched: Vec<String> = old.bind(cluster).fetch_all(&mut *transaction).await?;
            sqlx::query("INSERT INTO inventory SELECT subject, id, package FROM cluster, unnest($2::text[], $3::text[]) AS new (subject, package) WHERE name = $1 ON CONFLICT DO NOTHING")
                .bind(cluster)
                .bind(each(accounts, |(subject, _)| subject.as_str()))
                .bind(each(accounts, |(_, package)| package.as_str()))
                .execute(&mut *transaction)
                .await?;
            touched.extend(accounts.iter().map(|(subject, _)| subject.clone()));
            let changed = subjects::resolve(&mut transaction, Some(&touched)).await?;
            transaction.commit().await?;
            Ok(changed)
        });
        self.follow_operators(&changed.await?).await
    }

    /// Says whether there is such a cluster. It comes back if it is heard again.
    pub async fn retire(&self, name: &str) -> Result<bool> {
        let query = sqlx::query_scalar(
            "UPDATE cluster SET retired_at = greatest($2, last_heard), review_at = 'epoch' WHERE name = $1 RETURNING name",
        );
        self.review(query.bind(name).bind(self.now())).await
    }

    /// An old log that was only just imported is left a week to be studied.
    pub async fn retire_silent(&self) -> Result<bool> {
        let query = sqlx::query_scalar(
            "UPDATE cluster SET retired_at = $1, review_at = 'epoch'
             WHERE retired_at IS NULL AND coalesce(last_heard, written_at) < $2 AND written_at < $1 - interval '7 days' RETURNING name",
        );
        self.review(query.bind(self.now()).bind(self.now() - self.thresholds.retire_after)).await
    }

    /// Has the patterns of the clusters that `query` names judged again.
    async fn review(
        &self,
        query: sqlx::query::QueryScalar<'_, sqlx::Postgres, String, sqlx::postgres::PgArguments>,
    ) -> Result<bool> {
        let names = self.run(async |db| Ok(query.fetch_all(db).await?)).await?;
        self.hear(names.into_iter().map(|name| (name, None))).await
    }

    /// On a topic of only denials, a cluster has been heard for as far as the topic has been read, or its heartbeats go.
    pub async fn hear_quiet_clusters(&self) -> Result<()> {
        let inputs = self.inputs().await?;
        let quiet = Vec::from_iter(inputs.iter().filter(|input| input.denials_only));
        let read_to = |input: &crate::input::Input| {
            input.caught_up_at.filter(|_| input.state != crate::input::InputState::Unreadable)
        };
        // A cluster that has never had a denial could be on any of the topics.
        let all_read_to = quiet
            .iter()
            .map(|input| read_to(input))
            .min()
            .flatten()
            .filter(|_| inputs.iter().all(|input| input.denials_only || input.events == 0));
        let query = sqlx::query_as(
            "SELECT name, first, last FROM (
                 SELECT cluster.name, first_heard, last_heard, least(first_heard, (SELECT min(since) FROM stint WHERE cluster = id)) AS first,
                     least(topic.read_to, heartbeat_at + $4) AS last
                 FROM cluster JOIN unnest($1::text[] || '{NULL}', $2::timestamptz[] || $3::timestamptz) AS topic (name, read_to) ON topic.name IS NOT DISTINCT FROM cluster.input
                 WHERE retired_at IS NULL AND read_to IS NOT NULL) AS due
             WHERE first <= last AND (last_heard IS NULL OR last_heard < last - $5 OR first < first_heard)",
        )
        .bind(each(&quiet, |input| input.name.as_str()))
        .bind(each(&quiet, |input| read_to(input)))
        .bind(all_read_to)
        .bind(5 * MINUTE)
        .bind(15 * SECOND);
        let due: Vec<(String, Time, Time)> = self.run(async |db| Ok(query.fetch_all(db).await?)).await?;
        self.hear(due.into_iter().map(|(name, first, last)| (name, Some(Span { first, last })))).await.map(drop)
    }

    async fn hear(&self, clusters: impl Iterator<Item = (String, Option<Span>)>) -> Result<bool> {
        let mut batch = Batch::default();
        clusters.for_each(|(name, span)| batch.clusters.entry(name).or_default().heard.extend(span));
        if batch.clusters.is_empty() {
            return Ok(false);
        }
        self.commit(&Commit::of(InputName::http(), batch)).await.map(|_| true)
    }
}
