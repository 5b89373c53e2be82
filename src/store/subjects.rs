//! Subjects, and the operator of each.
//!
//! Counts hold only the subject. Its operator is one row here, found again whenever the rules or an
//! inventory change, so a new rule corrects all history at once.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::PgConnection;
use sqlx::types::Json;

use super::types::each;
use super::{Result, Store, begin, lock_clusters};
use crate::denial::subject::SubjectKind;
use crate::limits::Limits;
use crate::operator::{self, Clues, Owners, Rule};

impl Store {
    /// Makes `rules` the ones that every process uses.
    pub async fn set_operator_rules(&self, rules: &[Rule]) -> Result<()> {
        let changed = self.run(async |connection| {
            let mut transaction = begin(connection).await?;
            // Waits for the writers that are resolving subjects by the old rules.
            sqlx::query("LOCK subject IN SHARE ROW EXCLUSIVE MODE").execute(&mut *transaction).await?;
            sqlx::query("INSERT INTO setting VALUES ('operators', $1) ON CONFLICT (name) DO UPDATE SET value = $1")
                .bind(Json(rules))
                .execute(&mut *transaction)
                .await?;
            let changed = resolve(&mut transaction, None).await?;
            transaction.commit().await?;
            Ok(changed)
        });
        self.follow_operators(&changed.await?).await
    }

    /// The versions in these subjects' user agents now belong to other operators.
    pub(super) async fn follow_operators(&self, subjects: &[String]) -> Result<()> {
        let query = sqlx::query_scalar("SELECT DISTINCT cluster FROM sighting WHERE owner = ANY($1)").bind(subjects);
        let clusters: Vec<i32> = self.run(async |db| Ok(query.fetch_all(db).await?)).await?;
        for clusters in clusters.chunks(200) {
            self.run(async |connection| {
                let mut transaction = begin(connection).await?;
                lock_clusters(&mut transaction, clusters).await?;
                super::write::derive_stints(&mut transaction, clusters).await?;
                Ok(transaction.commit().await?)
            })
            .await?;
        }
        Ok(())
    }
}

/// For accounts that have shown a version and no denial. They may take half of the room for subjects.
pub(super) async fn create_if_room(db: &mut PgConnection, names: BTreeSet<&str>, limits: &Limits) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let held: i64 = sqlx::query_scalar("SELECT count(*) FROM subject").fetch_one(&mut *db).await?;
    create(db, names.into_iter().take((limits.subjects / 2).saturating_sub(held as usize)).collect()).await
}

pub(super) async fn create(db: &mut PgConnection, names: BTreeSet<&str>) -> Result<()> {
    let created: Vec<String> =
        sqlx::query_scalar("INSERT INTO subject (name, kind) SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING RETURNING name")
            .bind(each(&names, |name| *name))
            .bind(each(&names, |name| SubjectKind::of(Some(name))))
            .fetch_all(&mut *db)
            .await?;
    resolve(db, Some(&created)).await.map(drop)
}

/// Keeps the least workload of each subject, which is the same in whatever order they come.
pub(super) async fn note_pods(db: &mut PgConnection, pods: Vec<(String, &str)>) -> Result<()> {
    let mut least = BTreeMap::<String, &str>::new();
    for (subject, pod) in pods {
        let workload = operator::workload(pod);
        least.entry(subject).and_modify(|held| *held = workload.min(held)).or_insert(workload);
    }
    if least.is_empty() {
        return Ok(());
    }
    let changed: Vec<String> = sqlx::query_scalar(
        r#"UPDATE subject SET workload = new.workload FROM unnest($1::text[], $2::text[]) AS new (name, workload)
           WHERE subject.name = new.name AND coalesce(new.workload COLLATE "C" < subject.workload, true) RETURNING subject.name"#,
    )
    .bind(each(least.keys(), String::as_str))
    .bind(each(least.values(), |workload| *workload))
    .fetch_all(&mut *db)
    .await?;
    let renamed = resolve(db, Some(&changed)).await?;
    if !renamed.is_empty() {
        sqlx::query("UPDATE sighting SET is_settled = false WHERE owner = ANY($1)").bind(renamed).execute(db).await?;
    }
    Ok(())
}

/// Finds the operators of these subjects, or of all, and gives the subjects for which that changed.
pub(super) async fn resolve(db: &mut PgConnection, names: Option<&[String]>) -> Result<Vec<String>> {
    if names.is_some_and(<[_]>::is_empty) {
        return Ok(Vec::new());
    }
    let rules: Option<Json<Vec<Rule>>> =
        sqlx::query_scalar("SELECT value FROM setting WHERE name = 'operators'").fetch_optional(&mut *db).await?;
    let owners = Owners::new(&rules.unwrap_or_default());
    let subjects: Vec<(String, Option<String>, Option<String>)> =
        sqlx::query_as("SELECT name, workload, (SELECT min(package) FROM inventory WHERE subject = name) FROM subject WHERE $1::text[] IS NULL OR name = ANY($1)")
            .bind(names)
            .fetch_all(&mut *db)
            .await?;
    let found = each(&subjects, |(name, workload, inventory)| {
        owners.resolve(name, Clues { inventory: inventory.as_deref(), workload: workload.as_deref() })
    });
    let changed = sqlx::query_scalar(
        "UPDATE subject s SET (operator, operator_source, team, runbook, package) = (new.operator, new.source, new.team, new.runbook, new.package)
         FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[], $6::text[]) AS new (name, operator, source, team, runbook, package)
         WHERE s.name = new.name AND (s.operator, s.operator_source, s.team, s.runbook, s.package) IS DISTINCT FROM (new.operator, new.source, new.team, new.runbook, new.package)
         RETURNING s.name",
    )
    .bind(each(&subjects, |(name, ..)| name.as_str()))
    .bind(each(&found, |owner| owner.as_ref().map(|owner| owner.operator.as_str())))
    .bind(each(&found, |owner| owner.as_ref().map(|owner| owner.source)))
    .bind(each(&found, |owner| owner.as_ref().and_then(|owner| owner.team.as_deref())))
    .bind(each(&found, |owner| owner.as_ref().and_then(|owner| owner.runbook.as_deref())))
    .bind(each(&subjects, |(.., package)| package.as_deref()))
    .fetch_all(db)
    .await?;
    Ok(changed)
}
