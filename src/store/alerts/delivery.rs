//! What is due to each receiver. Claiming a delivery puts off its next try, so replicas do not both
//! make it, and one that dies in the middle only delays it.

use std::time::Duration;

use super::{Alert, select};
use crate::id::Id;
use crate::store::{Result, Store};
use crate::time::{MINUTE, Time};

#[derive(sqlx::FromRow)]
pub struct Letter {
    pub id: i64,
    pub message_id: String,
    pub body: String,
    pub attempts: i32,
}

impl Store {
    /// If this Alertmanager is due: the firing alerts, and the resolved ones that it may not know of.
    pub async fn claim_alertmanager(&self, receiver: Id, next_in: Duration) -> Result<Option<Vec<Alert>>> {
        let claim = sqlx::query_scalar(
            "INSERT INTO alertmanager VALUES ($1, $3, $2) ON CONFLICT (receiver) DO UPDATE SET due_at = $3 WHERE alertmanager.due_at <= $2 RETURNING delivered_at",
        );
        let claim = claim.bind(receiver).bind(self.now()).bind(self.now() + next_in);
        let Some(delivered_at): Option<Time> = self.run(async |db| Ok(claim.fetch_optional(db).await?)).await? else {
            return Ok(None);
        };
        let mut sql = select();
        sql.text(" AND (resolved_at IS NULL OR resolved_at >= ").value(delivered_at - 5 * MINUTE).text(") ORDER BY id");
        self.fetch(sql).await.map(Some)
    }

    /// Notes a delivery, or with `retry_in` a failure.
    pub async fn note_alertmanager(&self, receiver: Id, retry_in: Option<Duration>) -> Result<()> {
        let query = sqlx::query(
            "UPDATE alertmanager SET due_at = least(due_at, $3), delivered_at = CASE WHEN $3 IS NULL THEN $2 ELSE delivered_at END WHERE receiver = $1",
        );
        let query = query.bind(receiver).bind(self.now()).bind(retry_in.map(|pause| self.now() + pause));
        self.run(async |db| Ok(query.execute(db).await.map(drop)?)).await
    }

    /// The next message for a webhook. Those of one alert go in order.
    pub async fn claim_letter(&self, receiver: Id, lease: Duration) -> Result<Option<Letter>> {
        let query = sqlx::query_as(
            "UPDATE outbox SET due_at = $3, attempts = attempts + 1 WHERE id = (
                 SELECT id FROM outbox o WHERE receiver = $1 AND due_at <= $2 AND NOT EXISTS (SELECT FROM outbox WHERE (receiver, alert) = (o.receiver, o.alert) AND id < o.id)
                 ORDER BY due_at, id LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING id, message_id::text, body, attempts",
        );
        let query = query.bind(receiver).bind(self.now()).bind(self.now() + lease);
        self.run(async |db| Ok(query.fetch_optional(db).await?)).await
    }

    /// Removes a message, or with `retry_in` keeps it for another try.
    pub async fn note_letter(&self, id: i64, retry_in: Option<Duration>) -> Result<()> {
        let query = match retry_in {
            Some(pause) => sqlx::query("UPDATE outbox SET due_at = $2 WHERE id = $1").bind(id).bind(self.now() + pause),
            None => sqlx::query("DELETE FROM outbox WHERE id = $1").bind(id),
        };
        self.run(async |db| Ok(query.execute(db).await.map(drop)?)).await
    }
}
