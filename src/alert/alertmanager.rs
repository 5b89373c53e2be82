//! Alertmanager keeps nothing across a restart, so every firing alert is sent again each minute.

use secrecy::ExposeSecret;
use serde_json::json;

use super::{Alerter, Receiver};
use crate::store;
use crate::store::alerts::Alert;
use crate::time::{MINUTE, SECOND};

impl Alerter {
    pub(super) async fn tell_alertmanager(&self, receiver: &Receiver) -> store::Result<()> {
        let Some(alerts) = self.store.claim_alertmanager(receiver.id, MINUTE).await? else { return Ok(()) };
        let base = receiver.url.expose_secret().trim_end_matches('/');
        let url = format!("{}/api/v2/alerts", base.trim_end_matches("/api/v2/alerts"));
        // An alert that has fired again has the labels of its resolved forerunner, which would end it.
        let latest = std::collections::BTreeMap::from_iter(alerts.iter().map(|alert| (&alert.labels, alert)));
        let mut is_delivered = true;
        for alerts in Vec::from_iter(latest.into_values()).chunks(200) {
            let body = Vec::from_iter(alerts.iter().map(|alert| self.postable(alert)));
            is_delivered = is_delivered
                && receiver.send(self.http.post(&url).json(&body)).await.is_some_and(|status| status.is_success());
        }
        self.store.note_alertmanager(receiver.id, (!is_delivered).then_some(10 * SECOND)).await
    }

    fn postable(&self, alert: &Alert) -> serde_json::Value {
        let link = self.link(alert);
        let mut annotations = json!({"summary": alert.summary, "description": alert.description, "link": link, "clusters": alert.clusters.len().to_string()});
        if let Some(runbook) = &alert.runbook {
            annotations["runbook_url"] = json!(runbook);
        }
        let ends_at = alert.resolved_at.unwrap_or(self.store.now() + 4 * MINUTE);
        json!({"labels": alert.labels, "annotations": annotations, "startsAt": alert.started_at, "endsAt": ends_at, "generatorURL": link})
    }
}
