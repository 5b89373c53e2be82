//! Alerts. Each pass works out which should be firing, and tells receivers what changed.

mod alertmanager;
mod findings;
pub mod gate;
mod receiver;
mod silence;
#[cfg(test)]
mod tests;
mod webhook;
mod wording;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tokio_util::sync::CancellationToken;

pub use receiver::Receiver;
pub use webhook::SigningKey;

use crate::denial::Cause;
use crate::denial::subject::SubjectKind;
use crate::pattern::{Pattern, State};
use crate::store::alerts::pass::{Draft, Pass};
use crate::store::alerts::{Alert, AlertState};
use crate::store::{self, Store};
use crate::time::{DAY, MINUTE, SECOND};

/// The `[alerts]` of the configuration.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub group_by: Vec<String>,
    pub subject_kinds: Vec<SubjectKind>,
    pub ignored_causes: Vec<Cause>,
    #[serde(with = "humantime_serde")]
    pub watched_before: Duration,
    #[serde(with = "humantime_serde")]
    pub first_day: Duration,
    #[serde(with = "humantime_serde")]
    pub history: Duration,
    #[serde(with = "humantime_serde")]
    pub every: Duration,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy {
            group_by: Vec::new(),
            subject_kinds: vec![SubjectKind::ServiceAccount],
            ignored_causes: vec![Cause::Quota, Cause::Admission, Cause::Node, Cause::NamespaceTerminating],
            watched_before: 10 * MINUTE,
            first_day: DAY,
            history: DAY,
            every: 5 * SECOND,
        }
    }
}

impl Policy {
    pub fn alerts_on(&self, pattern: &Pattern) -> bool {
        self.subject_kinds.contains(&pattern.subject_kind)
            && !self.ignored_causes.contains(&pattern.identity.cause)
            && pattern.state != State::Muted
    }

    pub fn validate(&self) -> anyhow::Result<()> {
        match self
            .group_by
            .iter()
            .find(|label| wording::OWN_LABELS.contains(&wording::label_name(label).as_str()) || label.is_empty())
        {
            Some(label) => anyhow::bail!("alerts.group_by: {label:?} is one of the labels that alerts have already"),
            None => Ok(()),
        }
    }
}

#[derive(Clone)]
pub struct Alerter {
    pub store: Store,
    pub policy: Policy,
    /// Where the dashboard is, for links.
    pub public_url: String,
    pub alertmanagers: Vec<Receiver>,
    pub webhooks: Vec<Receiver>,
    pub signing_key: Option<SigningKey>,
    pub http: reqwest::Client,
}

impl Alerter {
    /// Each receiver has its own loop, so one that is down slows nothing else.
    pub async fn run(self, stop: CancellationToken) {
        let this = &self;
        let evaluating = repeat("evaluate alerts", self.policy.every.max(SECOND), || this.evaluate());
        let alertmanagers = self
            .alertmanagers
            .iter()
            .map(|receiver| repeat("deliver alerts", SECOND, move || this.tell_alertmanager(receiver)));
        let webhooks =
            self.webhooks.iter().map(|receiver| repeat("deliver alerts", SECOND, move || this.tell_webhook(receiver)));
        stop.run_until_cancelled(async {
            tokio::join!(
                evaluating,
                futures_util::future::join_all(alertmanagers),
                futures_util::future::join_all(webhooks)
            )
        })
        .await;
    }

    async fn evaluate(&self) -> store::Result<()> {
        let (began, inputs) = (std::time::Instant::now(), self.store.inputs().await?);
        self.store
            .evaluate(async |pass| {
                let (clusters, alerts) = (pass.clusters().await?, pass.alerts(pass.now - silence::GRACE).await?);
                let mut drafts = findings::drafts(pass, &self.policy, &clusters).await?;
                drafts.extend(silence::drafts(pass, &self.policy, &inputs, &clusters, &alerts));
                self.reconcile(pass, drafts, &alerts).await
            })
            .await
            .inspect(|()| crate::metrics::PROCESS.evaluation_duration.observe(began.elapsed().as_secs_f64()))
    }

    async fn reconcile(&self, pass: &mut Pass<'_>, drafts: Vec<Draft>, alerts: &[Alert]) -> store::Result<()> {
        let mut firing = BTreeMap::from_iter(
            alerts.iter().filter(|alert| alert.state == AlertState::Firing).map(|alert| (alert.key.as_str(), alert)),
        );
        let mut news = Vec::new();
        for draft in &drafts {
            let key = wording::key(draft);
            let known = firing.remove(key.as_str());
            if known.is_some_and(|known| {
                (&known.summary, &known.description, &known.clusters, &known.patterns)
                    == (&draft.summary, &draft.description, &draft.clusters, &draft.patterns)
            }) {
                continue;
            }
            let event = match known {
                None => Some("alert.firing"),
                Some(known) => {
                    draft.patterns.iter().any(|pattern| !known.told.contains(pattern)).then_some("alert.updated")
                }
            };
            let saved = pass.save(&key, draft).await?;
            news.extend(event.into_iter().zip(saved));
        }
        news.extend(
            pass.resolve(firing.values().map(|alert| alert.id).collect())
                .await?
                .into_iter()
                .map(|alert| ("alert.resolved", alert)),
        );
        let webhooks = Vec::from_iter(self.webhooks.iter().map(|receiver| receiver.id));
        for (event, alert) in news {
            tracing::info!("{event}: {}", alert.summary);
            pass.announce(alert.id, &webhook::body(event, &alert, &self.link(&alert), pass.now), &webhooks).await?;
        }
        Ok(())
    }

    fn link(&self, alert: &Alert) -> String {
        format!("{}/alerts/{}", self.public_url.trim_end_matches('/'), alert.id)
    }
}

/// A failure is logged when it begins, and not on every try.
pub async fn repeat<Work: Future<Output = store::Result<()>>>(what: &str, period: Duration, work: impl Fn() -> Work) {
    let mut was_failing = false;
    loop {
        let outcome = work().await;
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::warn!("cannot {what}: {error}");
        }
        was_failing = outcome.is_err();
        tokio::time::sleep(period).await;
    }
}
