//! The rows that the whole fleet shares: new patterns, and each pattern's totals.

use std::collections::{BTreeMap, HashMap};

use sqlx::PgConnection;
use sqlx::types::Json;

use super::Fresh;
use crate::decode::Rules;
use crate::denial::Denial;
use crate::id::Id;
use crate::pattern::Identity;
use crate::pattern::cap::Census;
use crate::spans::Span;
use crate::store::types::each;
use crate::store::{Result, subjects};
use crate::time::{DAY, Time};

/// Creates the patterns that are new. Gives, for each that a cap turned away, the one to count it under.
pub async fn admit(db: &mut PgConnection, fresh: &[Fresh<'_>], rules: &Rules, now: Time) -> Result<HashMap<Id, Id>> {
    let mut examples = foldhash::HashMap::<Id, &Denial>::default();
    let mut pods = foldhash::HashSet::default();
    for Fresh { entry, .. } in fresh {
        examples.entry(entry.refusal.pattern).or_insert(&entry.refusal.denial);
        pods.extend(entry.refusal.denial.subject.as_deref().zip(entry.pod.as_deref()));
    }
    if examples.is_empty() {
        return Ok(HashMap::new());
    }
    let unknown: Vec<Id> =
        sqlx::query_scalar("SELECT id FROM unnest($1::bigint[]) AS wanted (id) WHERE NOT EXISTS (SELECT FROM pattern WHERE id = wanted.id) ORDER BY id")
            .bind(each(examples.keys(), |id| *id))
            .fetch_all(&mut *db)
            .await?;
    let mut moved = HashMap::new();
    if !unknown.is_empty() {
        let wanted: Vec<Identity> = unknown.iter().map(|id| Identity::of(examples[id], &rules.folds)).collect();
        let mut census = census(db, &wanted, now).await?;
        let mut admitted = BTreeMap::new();
        for (id, identity) in unknown.into_iter().zip(wanted) {
            let identity = census.admit(identity, &rules.limits);
            moved.insert(id, identity.id());
            admitted.insert(identity.id(), identity);
        }
        subjects::create(db, admitted.values().map(subject).collect()).await?;
        insert(db, &admitted).await?;
    }
    subjects::note_pods(
        db,
        pods.into_iter().map(|(subject, pod)| (rules.folds.subject(subject).into_owned(), pod)).collect(),
    )
    .await?;
    Ok(moved)
}

fn subject(identity: &Identity) -> &str {
    identity.subject.as_deref().unwrap_or_default()
}

/// Replicas count apart, so together they can pass a cap by a little. A pattern that nothing was written to for two weeks gives up its place.
async fn census(db: &mut PgConnection, wanted: &[Identity], now: Time) -> Result<Census> {
    let counts: Vec<(String, i64)> = sqlx::query_as(
        "SELECT name, (SELECT count(*) FROM pattern WHERE subject = name AND EXISTS (SELECT FROM pair WHERE pair.pattern = id AND written_at > $2))
         FROM subject WHERE name = ANY($1)",
    )
    .bind(Vec::from_iter(std::collections::BTreeSet::from_iter(wanted.iter().map(subject))))
    .bind(now - 14 * DAY)
    .fetch_all(&mut *db)
    .await?;
    let subjects: i64 = sqlx::query_scalar("SELECT count(*) FROM subject").fetch_one(db).await?;
    Ok(Census {
        patterns_by_subject: counts.into_iter().map(|(subject, count)| (subject, count as usize)).collect(),
        subjects: subjects as usize,
    })
}

async fn insert(db: &mut PgConnection, patterns: &BTreeMap<Id, Identity>) -> Result<()> {
    let rows = || patterns.values();
    sqlx::query(
        "INSERT INTO pattern (id, subject, cause, verb, api_group, resource, subresource, path, permission, policy, missing, scope)
         SELECT * FROM unnest($1::bigint[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[], $7::text[], $8::text[], $9::text[], $10::text[], $11::jsonb[], $12::text[])
         ON CONFLICT DO NOTHING",
    )
    .bind(each(patterns.keys(), |id| *id))
    .bind(each(rows(), subject))
    .bind(each(rows(), |pattern| pattern.cause))
    .bind(each(rows(), |pattern| pattern.verb.as_deref()))
    .bind(each(rows(), |pattern| pattern.api_group.as_deref()))
    .bind(each(rows(), |pattern| pattern.resource.as_deref()))
    .bind(each(rows(), |pattern| pattern.subresource.as_deref()))
    .bind(each(rows(), |pattern| pattern.path.as_deref()))
    .bind(each(rows(), |pattern| pattern.permission.as_deref()))
    .bind(each(rows(), |pattern| pattern.policy.as_deref()))
    .bind(each(rows(), |pattern| pattern.missing.as_ref().map(Json)))
    .bind(each(rows(), |pattern| pattern.scope))
    .execute(db)
    .await?;
    Ok(())
}

/// How a commit changes one pattern's totals.
#[derive(Default)]
pub struct Change {
    pub count: i64,
    pub clusters: i32,
    pub recurring_clusters: i32,
    pub active_clusters: i32,
    pub failing_clusters: i32,
    pub seen: Option<Span>,
    pub least_namespace: Option<String>,
    pub greatest_namespace: Option<String>,
}

pub async fn add_totals(db: &mut PgConnection, changes: &BTreeMap<Id, Change>) -> Result<()> {
    if changes.is_empty() {
        return Ok(());
    }
    let (ids, rows) = (each(changes.keys(), |id| *id), || changes.values());
    sqlx::query("SELECT count(*) FROM (SELECT FROM pattern WHERE id = ANY($1) ORDER BY id FOR UPDATE) AS locked")
        .bind(&ids)
        .execute(&mut *db)
        .await?;
    let updated = sqlx::query(
        r#"UPDATE pattern p SET count = p.count + new.count, clusters = p.clusters + new.clusters,
             recurring_clusters = p.recurring_clusters + new.recurring, active_clusters = p.active_clusters + new.active,
             failing_clusters = p.failing_clusters + new.failing,
             first_seen = least(p.first_seen, new.first_seen), last_seen = greatest(p.last_seen, new.last_seen),
             least_namespace = least(p.least_namespace, new.least_namespace COLLATE "C"),
             greatest_namespace = greatest(p.greatest_namespace, new.greatest_namespace COLLATE "C")
         FROM unnest($1::bigint[], $2::bigint[], $3::int[], $4::int[], $5::int[], $6::int[], $7::timestamptz[], $8::timestamptz[], $9::text[], $10::text[])
             AS new (id, count, clusters, recurring, active, failing, first_seen, last_seen, least_namespace, greatest_namespace)
         WHERE p.id = new.id"#,
    )
    .bind(&ids)
    .bind(each(rows(), |change| change.count))
    .bind(each(rows(), |change| change.clusters))
    .bind(each(rows(), |change| change.recurring_clusters))
    .bind(each(rows(), |change| change.active_clusters))
    .bind(each(rows(), |change| change.failing_clusters))
    .bind(each(rows(), |change| change.seen.map(|seen| seen.first)))
    .bind(each(rows(), |change| change.seen.map(|seen| seen.last)))
    .bind(each(rows(), |change| change.least_namespace.as_deref()))
    .bind(each(rows(), |change| change.greatest_namespace.as_deref()))
    .execute(db)
    .await?;
    // Retention has deleted one of them since it was looked up. A retry creates it again.
    if updated.rows_affected() != ids.len() as u64 {
        return Err(sqlx::Error::RowNotFound.into());
    }
    Ok(())
}
