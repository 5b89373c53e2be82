//! Subjects, and the operator of each.
//!
//! Counts hold only the subject. Its operator is one row here, found again whenever the rules or an
//! inventory change, so a new rule corrects all history at once.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::PgConnection;
use sqlx::types::Json;

use super::types::each;
use super::{Result, Store, begin};
use crate::denial::subject::SubjectKind;
use crate::operator::{self, Clues, Owners, Rule};

impl Store {
    /// Makes `rules` the ones that every process uses.
    pub async fn set_operator_rules(&self, rules: &[Rule]) -> Result<()> {
        self.run(async |connection| {
            let mut transaction = begin(connection).await?;
            // Waits for the writers that are resolving subjects by the old rules.
            sqlx::query("LOCK subject IN SHARE ROW EXCLUSIVE MODE").execute(&mut *transaction).await?;
            sqlx::query("INSERT INTO setting VALUES ('operators', $1) ON CONFLICT (name) DO UPDATE SET value = $1")
                .bind(Json(rules))
                .execute(&mut *transaction)
                .await?;
            resolve(&mut transaction, None).await?;
            Ok(transaction.commit().await?)
        })
        .await
    }
}

pub(super) async fn create(db: &mut PgConnection, names: BTreeSet<&str>) -> Result<()> {
    let created: Vec<String> = sqlx::query_scalar("INSERT INTO subject (name, kind) SELECT * FROM unnest($1::text[], $2::text[]) ON CONFLICT DO NOTHING RETURNING name")
        .bind(each(&names, |name| *name))
        .bind(each(&names, |name| SubjectKind::of(Some(name))))
        .fetch_all(&mut *db)
        .await?;
    resolve(db, Some(&created)).await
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
    resolve(db, Some(&changed)).await
}

/// Finds the operators of these subjects, or of all.
async fn resolve(db: &mut PgConnection, names: Option<&[String]>) -> Result<()> {
    if names.is_some_and(<[_]>::is_empty) {
        return Ok(());
    }
    let rules: Option<Json<Vec<Rule>>> =
        sqlx::query_scalar("SELECT value FROM setting WHERE name = 'operators'").fetch_optional(&mut *db).await?;
    let owners = Owners::new(&rules.unwrap_or_default());
    let subjects: Vec<(String, Option<String>, Option<String>)> =
        sqlx::query_as("SELECT name, workload, NULL::text FROM subject WHERE $1::text[] IS NULL OR name = ANY($1)")
            .bind(names)
            .fetch_all(&mut *db)
            .await?;
    let found = each(&subjects, |(name, workload, inventory)| {
        owners.resolve(name, Clues { inventory: inventory.as_deref(), workload: workload.as_deref() })
    });
    sqlx::query(
        "UPDATE subject s SET (operator, operator_source, team, runbook) = (new.operator, new.source, new.team, new.runbook)
         FROM unnest($1::text[], $2::text[], $3::text[], $4::text[], $5::text[]) AS new (name, operator, source, team, runbook)
         WHERE s.name = new.name AND (s.operator, s.operator_source, s.team, s.runbook) IS DISTINCT FROM (new.operator, new.source, new.team, new.runbook)",
    )
    .bind(each(&subjects, |(name, ..)| name.as_str()))
    .bind(each(&found, |owner| owner.as_ref().map(|owner| owner.operator.as_str())))
    .bind(each(&found, |owner| owner.as_ref().map(|owner| owner.source)))
    .bind(each(&found, |owner| owner.as_ref().and_then(|owner| owner.team.as_deref())))
    .bind(each(&found, |owner| owner.as_ref().and_then(|owner| owner.runbook.as_deref())))
    .execute(db)
    .await?;
    Ok(())
}
