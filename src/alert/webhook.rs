//! Webhooks, as the Standard Webhooks specification has them, from an outbox in the database.

use std::sync::Arc;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::StatusCode;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use sha2::Sha256;

use super::receiver::TIMEOUT;
use super::{Alerter, Receiver};
use crate::store;
use crate::store::alerts::Alert;
use crate::time::{MINUTE, SECOND, Time};

/// The specification asks for bodies under 20 kB.
const MOST_LISTED: usize = 100;

#[derive(Clone)]
pub struct SigningKey(Arc<Hmac<Sha256>>);

impl SigningKey {
    pub fn parse(secret: &SecretString) -> anyhow::Result<SigningKey> {
        let text = secret.expose_secret().trim();
        let key = BASE64_STANDARD
            .decode(text.strip_prefix("whsec_").unwrap_or(text))
            .ok()
            .filter(|key| (24..=64).contains(&key.len()));
        let key =
            key.context("the webhook secret must be whsec_ and 24 to 64 bytes in base64, as `echo whsec_$(openssl rand -base64 32)` makes")?;
        Ok(SigningKey(Arc::new(Hmac::new_from_slice(&key)?)))
    }

    pub(super) fn sign(&self, id: &str, timestamp: &str, body: &str) -> String {
        let mut mac = Hmac::clone(&self.0);
        mac.update([id, timestamp, body].join(".").as_bytes());
        format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()))
    }
}

pub fn body(event: &str, alert: &Alert, link: &str, now: Time) -> String {
    let listed = Alert {
        clusters: alert.clusters.iter().take(MOST_LISTED).cloned().collect(),
        patterns: alert.patterns.iter().take(MOST_LISTED).copied().collect(),
        ..alert.clone()
    };
    let mut data = json!(listed);
    (data["link"], data["cluster_count"], data["pattern_count"]) =
        (json!(link), json!(alert.clusters.len()), json!(alert.patterns.len()));
    json!({"type": event, "timestamp": now, "data": data}).to_string()
}

impl Alerter {
    /// Sends what is due, until a message fails.
    pub(super) async fn tell_webhook(&self, receiver: &Receiver) -> store::Result<()> {
        while let Some(letter) = self.store.claim_letter(receiver.id, TIMEOUT + 5 * SECOND).await? {
            let (id, timestamp) = (format!("msg_{}", letter.message_id), self.store.now().index(SECOND).to_string());
            let mut request = self
                .http
                .post(receiver.url.expose_secret())
                .header("content-type", "application/json")
                .header("webhook-id", &id)
                .header("webhook-timestamp", &timestamp);
            if let Some(key) = &self.signing_key {
                request = request.header("webhook-signature", key.sign(&id, &timestamp, &letter.body));
            }
            let is_done = receiver
                .send(request.body(letter.body))
                .await
                .is_some_and(|status| status.is_success() || status == StatusCode::GONE);
            let pause = (SECOND * 2_u32.pow(letter.attempts.clamp(1, 10).cast_unsigned())).min(5 * MINUTE);
            self.store.note_letter(letter.id, (!is_done).then_some(pause)).await?;
            if !is_done {
                break;
            }
        }
        Ok(())
    }
}
