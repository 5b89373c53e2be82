//! Whether a rollout may go on.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Policy;
use crate::id::Id;
use crate::limits::OVERFLOW;
use crate::pattern::Pattern;
use crate::store::reports::Wanted;
use crate::store::upgrades::{Upgrade, UpgradeFilter};
use crate::store::{Result, Store};
use crate::upgrade::report::Class;
use crate::words;

/// The worst of what was found on any cluster.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// It cannot be told yet.
    Unknown,
    Fail,
}

/// The gate's answer.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Judgement {
    pub verdict: Verdict,
    /// Why it cannot be told yet.
    pub doubts: Vec<String>,
    /// The new, active patterns that would alert.
    pub patterns: Vec<Pattern>,
    /// The upgrades that were judged.
    pub upgrades: Vec<Upgrade>,
}

pub async fn judge(store: &Store, policy: &Policy, filter: &UpgradeFilter, soak: Duration) -> Result<Judgement> {
    let in_scope = filter.clusters();
    let (clusters, occasions, mutes) =
        tokio::try_join!(store.clusters_in_service(&in_scope), store.latest_upgrades(filter), store.local_mutes())?;
    let classed = store.classes(&occasions, Wanted::All).await?;
    let mut patterns = store.patterns_by_id(&in_scope, classed.iter().map(|classed| classed.pattern)).await?;
    let by_id = HashMap::<Id, &Pattern>::from_iter(patterns.iter().map(|pattern| (pattern.id, pattern)));

    let (mut doubts, mut failures, mut upgrades) = (Vec::new(), Vec::new(), Vec::new());
    if clusters.is_empty() {
        doubts.push("there is no such cluster".to_owned());
    }
    for (name, labels, last_heard) in &clusters {
        let mut own = occasions.iter().filter(|occasion| occasion.name == *name).peekable();
        if own.peek().is_none() {
            doubts.push(format!("{name}: no such upgrade has been seen"));
        }
        for occasion in own {
            let classed = Vec::from_iter(classed.iter().filter(|classed| classed.upgrade == occasion.upgrade).copied());
            let (outlook, mut doubt) = (store.outlook(occasion), |why: String| {
                doubts.push(format!("{name}, {} {}: {why}", occasion.component, occasion.version))
            });
            upgrades.push(store.summary(occasion, &classed));
            if outlook.watched_before() < policy.watched_before {
                doubt(format!(
                    "it was watched for only {} before the upgrade",
                    words::duration(outlook.watched_before())
                ));
                continue;
            }
            let seen = || {
                classed
                    .iter()
                    .filter(|classed| classed.class != Class::Gone)
                    .filter_map(|classed| Some((classed, *by_id.get(&classed.pattern)?)))
            };
            let fails = seen().filter(|(classed, pattern)| {
                classed.class == Class::New
                    && classed.failing_since.is_some()
                    && policy.alerts_on(pattern)
                    && !pattern.identity.is_overflow()
            });
            failures.extend(fails.map(|(_, pattern)| pattern.id).filter(|id| !mutes.covers(*id, name, labels)));
            if name == OVERFLOW
                || seen()
                    .any(|(_, pattern)| pattern.identity.is_overflow() && pattern.state != crate::pattern::State::Muted)
            {
                doubt("a cap was hit, so a new pattern may be hidden".to_owned());
            }
            // An upgrade that another has followed cannot be watched any longer.
            if outlook.watched_after() < soak
                && (outlook.is_provisional()
                    || occasions.iter().all(|other| other.cluster != occasion.cluster || other.since <= occasion.since))
            {
                let is_silent = last_heard.is_none_or(|heard| store.now().since(heard) > store.thresholds.silent_after);
                doubt(format!(
                    "watched for {} of {}{}",
                    words::duration(outlook.watched_after()),
                    words::duration(soak),
                    if is_silent { ", and the cluster is silent" } else { "" }
                ));
            }
        }
    }
    patterns.retain(|pattern| failures.contains(&pattern.id));
    let verdict = match (patterns.is_empty(), doubts.is_empty()) {
        (false, _) => Verdict::Fail,
        (true, false) => Verdict::Unknown,
        (true, true) => Verdict::Pass,
    };
    Ok(Judgement { verdict, doubts, patterns, upgrades })
}
