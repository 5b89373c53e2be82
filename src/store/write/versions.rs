//! Stores sightings of versions, and derives a cluster's stints again when they may have changed.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::PgConnection;

use super::Commit;
use super::clusters::Clusters;
use crate::limits::Limits;
use crate::operator;
use crate::store::types::each;
use crate::store::{Result, subjects};
use crate::upgrade::is_platform;
use crate::upgrade::sighting::{Episodes, Evidence, Sighting};
use crate::upgrade::stint::{Seen, stints};

/// Of one sighting. Past it the oldest go, but for the very first.
const MOST_EPISODES: usize = 200;
/// Of one account's user agents on one cluster, and of one component's others.
const MOST_SIGHTINGS: i64 = 200;

#[derive(sqlx::FromRow)]
struct Row {
    cluster: i32,
    component: String,
    owner: String,
    version: String,
    evidence: Evidence,
    episodes: Episodes,
    is_settled: bool,
    #[sqlx(default)]
    operator: Option<String>,
}

impl Row {
    fn sighting(&self) -> Sighting {
        Sighting {
            component: self.component.clone(),
            owner: self.owner.clone(),
            version: self.version.clone(),
            evidence: self.evidence,
        }
    }
}

pub async fn add(db: &mut PgConnection, commit: &Commit, clusters: &Clusters, limits: &Limits) -> Result<()> {
    let mut news = BTreeMap::<(i32, Sighting), Episodes>::new();
    for (name, cluster) in commit.batches.iter().flat_map(|(_, batch)| &batch.clusters) {
        for (sighting, episodes) in cluster.versions.iter() {
            news.entry((clusters.id(name)?, sighting.clone())).or_default().merge(episodes);
        }
    }
    let mut accounts = BTreeSet::from_iter(
        news.keys()
            .filter(|(_, sighting)| sighting.evidence == Evidence::Agent)
            .map(|(_, sighting)| sighting.owner.clone()),
    );
    accounts.retain(|account| !operator::is_platform(account));
    news.retain(|(_, sighting), _| sighting.evidence != Evidence::Agent || accounts.contains(&sighting.owner));
    if news.is_empty() {
        return Ok(());
    }
    let keys = news.keys().cloned().collect::<Vec<_>>();
    let with_keys = |query| {
        sqlx::query_as::<_, Row>(query)
            .bind(each(&keys, |(cluster, _)| *cluster))
            .bind(each(&keys, |(_, sighting)| sighting.component.as_str()))
            .bind(each(&keys, |(_, sighting)| sighting.owner.as_str()))
            .bind(each(&keys, |(_, sighting)| sighting.version.as_str()))
            .bind(each(&keys, |(_, sighting)| sighting.evidence))
    };
    let stored = with_keys(
        "SELECT stored.* FROM unnest($1::int[], $2::text[], $3::text[], $4::text[], $5::text[]) AS wanted (c, n, o, v, e),
         LATERAL (SELECT * FROM sighting WHERE (cluster, component, owner, version, evidence) = (c, n, o, v, e) OFFSET 0) AS stored",
    );
    let mut unsettled = BTreeSet::from_iter(keys.iter().cloned());
    for row in stored.fetch_all(&mut *db).await? {
        let key = (row.cluster, row.sighting());
        let Some(episodes) = news.get_mut(&key) else { continue };
        if row.is_settled && row.episodes.as_slice().last().is_some_and(|newest| Some(newest.first) <= episodes.first())
        {
            unsettled.remove(&key);
        }
        episodes.merge(&row.episodes);
        let first = episodes.iter().next();
        episodes.keep_newest(MOST_EPISODES);
        episodes.extend(first);
    }
    with_keys(
        "INSERT INTO sighting SELECT * FROM unnest($1::int[], $2::text[], $3::text[], $4::text[], $5::text[], $6::bytea[], $7::timestamptz[])
         ON CONFLICT (cluster, component, owner, version, evidence) DO UPDATE SET episodes = excluded.episodes, last_seen = excluded.last_seen",
    )
    .bind(each(news.values(), |episodes| episodes))
    .bind(each(news.values(), Episodes::last))
    .fetch_all(&mut *db)
    .await?;

    let agents = unsettled.iter().filter(|(_, sighting)| sighting.evidence == Evidence::Agent);
    subjects::create_if_room(db, agents.map(|(_, sighting)| sighting.owner.as_str()).collect(), limits).await?;
    derive(db, &Vec::from_iter(BTreeSet::from_iter(unsettled.iter().map(|(cluster, _)| *cluster)))).await
}

/// The caller has locked the clusters.
pub async fn derive(db: &mut PgConnection, clusters: &[i32]) -> Result<()> {
    if clusters.is_empty() {
        return Ok(());
    }
    sqlx::query(
        "DELETE FROM sighting WHERE ctid = ANY(ARRAY(SELECT ctid FROM (
             SELECT ctid, row_number() OVER (PARTITION BY cluster, evidence, CASE evidence WHEN 'agent' THEN owner ELSE component END ORDER BY last_seen DESC) AS age
             FROM sighting WHERE cluster = ANY($1)) AS aged WHERE age > $2))",
    )
    .bind(clusters)
    .bind(MOST_SIGHTINGS)
    .execute(&mut *db)
    .await?;
    let names: Vec<(i32, String)> =
        sqlx::query_as("SELECT id, name FROM cluster WHERE id = ANY($1)").bind(clusters).fetch_all(&mut *db).await?;
    let rows: Vec<Row> = sqlx::query_as(
        "SELECT sighting.*, coalesce(package, operator) AS operator FROM sighting LEFT JOIN subject ON evidence = 'agent' AND name = owner
         WHERE cluster = ANY($1) ORDER BY cluster, component, owner, version, evidence",
    )
    .bind(clusters)
    .fetch_all(&mut *db)
    .await?;
    let mut seen = BTreeMap::<i32, Vec<Seen>>::new();
    for row in rows {
        let component = if row.evidence == Evidence::Agent {
            row.operator.clone().filter(|operator| !is_platform(operator))
        } else {
            Some(row.component.clone())
        };
        seen.entry(row.cluster).or_default().extend(component.map(|component| Seen {
            sighting: row.sighting(),
            episodes: row.episodes,
            component,
        }));
    }
    let rows = Vec::from_iter(names.iter().flat_map(|(id, name)| {
        stints(name, seen.get(id).map_or(&[], Vec::as_slice)).into_iter().map(|stint| (*id, stint))
    }));

    sqlx::query("DELETE FROM stint WHERE cluster = ANY($1)").bind(clusters).execute(&mut *db).await?;
    sqlx::query("INSERT INTO stint SELECT * FROM unnest($1::int[], $2::text[], $3::text[], $4::text[], $5::timestamptz[], $6::timestamptz[], $7::bigint[], $8::text[])")
        .bind(each(&rows, |(cluster, _)| *cluster))
        .bind(each(&rows, |(_, stint)| stint.component.as_str()))
        .bind(each(&rows, |(_, stint)| stint.version.as_str()))
        .bind(each(&rows, |(_, stint)| stint.from.as_deref()))
        .bind(each(&rows, |(_, stint)| stint.since))
        .bind(each(&rows, |(_, stint)| stint.until))
        .bind(each(&rows, |(_, stint)| stint.upgrade))
        .bind(each(&rows, |(_, stint)| stint.namespace.as_deref()))
        .execute(&mut *db)
        .await?;
    // Settled is the present version, and one that no stint has and so is not believed.
    sqlx::query(
        "UPDATE sighting s SET is_settled = NOT is_settled WHERE cluster = ANY($1) AND is_settled <> coalesce(
             (SELECT bool_or(until IS NULL) FROM stint WHERE stint.cluster = s.cluster AND stint.version = s.version
                  AND stint.component = CASE s.evidence WHEN 'agent' THEN (SELECT coalesce(package, operator) FROM subject WHERE name = s.owner) ELSE s.component END),
             s.evidence = 'agent')",
    )
    .bind(clusters)
    .execute(db)
    .await?;
    Ok(())
}
