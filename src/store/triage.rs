//! What people decide about patterns: triage, and mutes by matcher.

use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use utoipa::ToSchema;

use super::page::{Page, Paging};
use super::sql::Sql;
use super::{Result, Store, begin};
use crate::denial::Cause;
use crate::id::Id;
use crate::pattern::State;
use crate::time::Time;
use crate::upgrade::version::FixedIn;

/// A decision about a pattern.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub state: State,
    /// It is ignored when the caller is signed in.
    pub author: Option<String>,
    pub note: Option<String>,
    /// An http or https URL, such as that of a bug.
    pub link: Option<String>,
    /// When a muted or acknowledged pattern opens again.
    pub until: Option<Time>,
    /// For a resolved pattern: one version for each minor stream.
    #[serde(default, deserialize_with = "super::types::null_as_default")]
    #[sqlx(json)]
    pub fixed_in: Vec<FixedIn>,
    /// When it was made. It is set by the server.
    #[serde(default)]
    #[schema(read_only)]
    pub at: Option<Time>,
}

/// Silences the patterns that match all its given fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, sqlx::FromRow)]
#[serde(deny_unknown_fields)]
pub struct Mute {
    #[serde(default)]
    #[schema(read_only, required = false)]
    pub id: i64,
    pub pattern: Option<Id>,
    pub operator: Option<String>,
    /// The full user name, or namespace:name. `*` stands for any text.
    pub subject: Option<String>,
    pub cause: Option<Cause>,
    pub verb: Option<String>,
    pub resource: Option<String>,
    /// It matches a pattern that is in this namespace and no other.
    pub namespace: Option<String>,
    /// With a cluster or a selector, it holds back alerts there, and the pattern's state stays as it is.
    pub cluster: Option<String>,
    pub selector: Option<String>,
    /// It is ignored when the caller is signed in.
    pub author: Option<String>,
    pub note: Option<String>,
    pub link: Option<String>,
    pub until: Option<Time>,
    #[serde(default)]
    #[schema(read_only)]
    pub created_at: Option<Time>,
    #[serde(default)]
    #[schema(read_only)]
    pub deleted_by: Option<String>,
}

impl Store {
    /// Says how many of the patterns there are.
    pub async fn decide(&self, patterns: &[Id], decision: &Decision) -> Result<u64> {
        self.run(async |connection| {
            let mut transaction = begin(connection).await?;
            sqlx::query("LOCK triage IN EXCLUSIVE MODE").execute(&mut *transaction).await?;
            sqlx::query("UPDATE triage SET is_current = false WHERE pattern = ANY($1) AND is_current")
                .bind(patterns)
                .execute(&mut *transaction)
                .await?;
            let added =
                sqlx::query("INSERT INTO triage (pattern, is_current, state, author, note, link, until, fixed_in, at) SELECT id, true, $2, $3, $4, $5, $6, $7, $8 FROM pattern WHERE id = ANY($1)")
                    .bind(patterns)
                    .bind(decision.state)
                    .bind(&decision.author)
                    .bind(&decision.note)
                    .bind(&decision.link)
                    .bind(decision.until)
                    .bind(Json(&decision.fixed_in))
                    .bind(self.now())
                    .execute(&mut *transaction)
                    .await?;
            transaction.commit().await?;
            Ok(added.rows_affected())
        })
        .await
    }

    /// Newest first.
    pub async fn decisions(&self, pattern: Id) -> Result<Vec<Decision>> {
        let mut sql = Sql::new("SELECT * FROM triage WHERE pattern = ");
        sql.value(pattern).text(" ORDER BY id DESC LIMIT 100");
        self.fetch(sql).await
    }

    pub async fn mute(&self, mute: &Mute) -> Result<Mute> {
        let query = sqlx::query_as(
            "INSERT INTO mute (pattern, operator, subject, cause, verb, resource, namespace, cluster, selector, author, note, link, until, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14) RETURNING *",
        );
        let query = query.bind(mute.pattern).bind(&mute.operator).bind(&mute.subject).bind(mute.cause);
        let texts = [
            &mute.verb,
            &mute.resource,
            &mute.namespace,
            &mute.cluster,
            &mute.selector,
            &mute.author,
            &mute.note,
            &mute.link,
        ];
        let query = texts.into_iter().fold(query, |query, text| query.bind(text)).bind(mute.until).bind(self.now());
        self.run(async |db| Ok(query.fetch_one(db).await?)).await
    }

    /// Those in force, or those that have `ended`. Newest first.
    pub async fn mutes(&self, ended: bool, paging: &Paging) -> Result<Page<Mute>> {
        let mut sql = Sql::new("SELECT *, ARRAY[-id] AS rank, '' AS tie FROM mute WHERE coalesce(until <= ");
        sql.value(self.now()).text(", false) = ").value(ended);
        self.page(sql, paging).await
    }

    /// Says whether there was such a mute in force.
    pub async fn unmute(&self, id: i64, author: &str) -> Result<bool> {
        let query =
            sqlx::query("UPDATE mute SET until = $2, deleted_by = $3 WHERE id = $1 AND coalesce(until > $2, true)")
                .bind(id)
                .bind(self.now())
                .bind(author);
        self.run(async |db| Ok(query.execute(db).await?.rows_affected() > 0)).await
    }

    /// The mutes in force that hold only on some clusters, by pattern.
    pub async fn local_mutes(&self) -> Result<LocalMutes> {
        self.run(async |db| local_mutes(db, self.now()).await).await
    }
}

type Place = (Option<String>, Option<crate::cluster::Selector>);

pub struct LocalMutes(std::collections::HashMap<Id, Vec<Place>>);

impl LocalMutes {
    pub fn covers(&self, pattern: Id, cluster: &str, labels: &crate::cluster::Labels) -> bool {
        let mut mutes = self.0.get(&pattern).into_iter().flatten();
        mutes.any(|(name, selector)| {
            name.as_ref().is_none_or(|name| name == cluster)
                && selector.as_ref().is_none_or(|selector| selector.matches(labels))
        })
    }
}

pub(super) async fn local_mutes(db: &mut sqlx::PgConnection, now: Time) -> Result<LocalMutes> {
    let query = sqlx::query_as(
        "SELECT pattern, cluster, selector FROM muted WHERE until > $1 AND (cluster IS NOT NULL OR selector IS NOT NULL)",
    );
    let rows: Vec<(Id, Option<String>, Option<String>)> = query.bind(now).fetch_all(db).await?;
    let mut mutes = LocalMutes(std::collections::HashMap::new());
    for (pattern, cluster, selector) in rows {
        mutes.0.entry(pattern).or_default().push((cluster, selector.and_then(|selector| selector.parse().ok())));
    }
    Ok(mutes)
}
