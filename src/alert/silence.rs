//! The two alerts about not hearing: a silent cluster, and a stalled input.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use super::{Policy, findings, wording};
use crate::input::{Input, InputKind, InputState};
use crate::store::alerts::pass::{Draft, LiveCluster, Pass};
use crate::store::alerts::{Alert, AlertKind, AlertState};
use crate::time::{MINUTE, Time};

/// How long clusters get to be heard again, after their input or denywatch itself was away.
pub const GRACE: Duration = Duration::from_secs(300);
/// A cluster has sent steadily if it was heard for this long without a break.
const STEADY: Duration = Duration::from_secs(600);
/// Fewer unusable records than this are a slip, and not a stream in the wrong format.
const UNREADABLE_RECORDS: i64 = 10;

pub fn drafts(
    pass: &Pass<'_>,
    policy: &Policy,
    inputs: &[Input],
    clusters: &HashMap<i32, LiveCluster>,
    alerts: &[Alert],
) -> Vec<Draft> {
    let (now, patience) = (pass.now, pass.store.thresholds.silent_after);
    let about = |kind: AlertKind, label: &str, state: Option<AlertState>| {
        let alerts = alerts.iter().filter(|alert| alert.kind == kind && state.is_none_or(|state| alert.state == state));
        HashSet::<&str>::from_iter(alerts.filter_map(|alert| Some(alert.labels.get(label)?.as_str())))
    };
    let (was_stalled, is_silent) = (
        about(AlertKind::InputStalled, "input", None),
        about(AlertKind::ClusterSilent, "cluster", Some(AlertState::Firing)),
    );
    let mut members = HashMap::<Option<&str>, Vec<&LiveCluster>>::new();
    clusters.values().for_each(|cluster| members.entry(cluster.input.as_deref()).or_default().push(cluster));

    let mut drafts = Vec::new();
    for input in inputs.iter().filter(|input| input.kind != InputKind::Import).map(Some).chain([None]) {
        let members = members.remove(&input.map(|input| input.name.as_str())).unwrap_or_default();
        let lately_stalled = input.is_some_and(|input| was_stalled.contains(input.name.as_str()));
        if let Some(input) = input.filter(|input| {
            is_stalled(
                input,
                &members,
                now,
                patience,
                if lately_stalled { Duration::MAX } else { policy.history },
                policy,
            )
        }) {
            drafts.push(wording::about_input(input, members.iter().map(|cluster| cluster.name.clone()).collect()));
            continue;
        }
        // While the input itself may be at fault, no cluster is newly blamed.
        let is_doubtful = |input: &Input| {
            let is_lagging =
                input.kind == InputKind::Kafka && input.caught_up_at.is_none_or(|time| now.since(time) > 2 * MINUTE);
            is_lagging
                || (!input.denials_only && input.last_record_at.is_none_or(|time| now.since(time) > patience / 2))
        };
        let is_held = lately_stalled
            || input.is_some_and(is_doubtful)
            || pass.resumed_at.is_some_and(|time| now.since(time) < GRACE);
        for cluster in members {
            let Some(last) = cluster.heard.as_slice().last().filter(|last| now.since(last.last) >= patience) else {
                continue;
            };
            if is_silent.contains(cluster.name.as_str())
                || (!is_held && last.length() >= STEADY && now.since(last.last) < policy.history)
            {
                drafts.push(wording::about_cluster(&cluster.name, last.last, findings::group(policy, cluster)));
            }
        }
    }
    drafts
}

/// `memory` is how long ago its last record may have been.
fn is_stalled(
    input: &Input,
    members: &[&LiveCluster],
    now: Time,
    patience: Duration,
    memory: Duration,
    policy: &Policy,
) -> bool {
    let age = |time: Option<Time>| now.since(time.unwrap_or(input.created_at));
    // A topic that no consumer has asked for in a day was taken out of the settings.
    let is_wanted = input.kind != InputKind::Kafka || age(input.wanted_at) < policy.history;
    is_wanted
        && match input.state {
            InputState::Ok | InputState::Waiting => false,
            InputState::Behind | InputState::Unreachable => age(input.caught_up_at) > patience,
            InputState::Unreadable => {
                input.rejected + input.skipped >= UNREADABLE_RECORDS && age(input.last_record_at) < policy.history
            }
            InputState::Silent => {
                age(input.last_record_at) < memory
                    && members.iter().any(|cluster| cluster.heard.iter().any(|last| last.length() >= STEADY))
            }
        }
}
