//! The three alerts about patterns. A finding says why one pattern on one cluster is news, and an
//! alert is the unmuted findings that share an operator and a reason.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Policy, wording};
use crate::cluster::Labels;
use crate::id::Id;
use crate::pattern::State;
use crate::pattern::activity::Timeline;
use crate::spans::Span;
use crate::store::Result;
use crate::store::alerts::AlertKind;
use crate::store::alerts::pass::{Draft, Finding, LiveCluster, Pass};
use crate::time::{HOUR, Time};
use crate::upgrade::OPENSHIFT;
use crate::upgrade::version::has_fix;

type Clusters = HashMap<i32, LiveCluster>;

pub async fn drafts(pass: &mut Pass<'_>, policy: &Policy, clusters: &Clusters) -> Result<Vec<Draft>> {
    let old = pass.findings().await?;
    let (mut found, explained) = after_upgrades(pass, policy, &old).await?;
    found.extend(novelties(pass, policy, clusters, &old, &explained).await?);
    found.extend(regressions(pass, policy, &old).await?);

    let patterns = pass.patterns(found.iter().map(|finding| finding.pattern)).await?;
    // A pattern that was marked resolved is known. It can only be news as a regression.
    found.retain(|finding| {
        finding.kind == AlertKind::Regressed
            || old.contains(finding)
            || patterns.get(&finding.pattern).is_some_and(|pattern| pattern.state != State::Resolved)
    });
    pass.replace_findings(&old, &found).await?;

    let mutes = pass.local_mutes().await?;
    let mut groups = BTreeMap::<_, (BTreeSet<Id>, BTreeSet<&str>)>::new();
    for finding in &found {
        let Some((pattern, cluster)) = patterns.get(&finding.pattern).zip(clusters.get(&finding.cluster)) else {
            continue;
        };
        if policy.alerts_on(pattern) && !mutes.covers(pattern.id, &cluster.name, &cluster.labels) {
            let operator = pattern.operator.as_deref().or(pattern.identity.subject.as_deref());
            let (patterns, clusters) = groups
                .entry((finding.kind, operator, &finding.component, &finding.version, group(policy, cluster)))
                .or_default();
            patterns.insert(pattern.id);
            clusters.insert(&cluster.name);
        }
    }
    let drafts = groups.into_iter().map(|((kind, operator, component, version, group), (ids, clusters))| {
        let patterns = Vec::from_iter(ids.iter().map(|id| &patterns[id]));
        wording::about_patterns(
            kind,
            operator,
            component.as_deref().zip(version.as_deref()),
            group,
            &patterns,
            &clusters,
        )
    });
    Ok(drafts.collect())
}

/// The cluster's values of the `group_by` labels.
pub fn group(policy: &Policy, cluster: &LiveCluster) -> Labels {
    policy
        .group_by
        .iter()
        .filter_map(|label| Some((wording::label_name(label), cluster.labels.get(label)?.clone())))
        .collect()
}

fn plain(cluster: i32, pattern: Id, kind: AlertKind) -> Finding {
    Finding { cluster, pattern, kind, component: None, version: None }
}

/// Also gives every pair that an upgrade explains, whether or not it alerts.
async fn after_upgrades(
    pass: &mut Pass<'_>,
    policy: &Policy,
    old: &BTreeSet<Finding>,
) -> Result<(BTreeSet<Finding>, HashSet<(i32, Id)>)> {
    let horizon = pass.now - policy.history;
    let (occasions, classed) = pass.upgrades(horizon - pass.store.thresholds.report_window).await?;
    let by_id = HashMap::<Id, _>::from_iter(occasions.iter().map(|occasion| (occasion.upgrade, occasion)));
    let mut suspects = BTreeMap::<(i32, Id), Vec<_>>::new();
    for new in &classed {
        suspects.entry((by_id[&new.upgrade].cluster, new.pattern)).or_default().push((by_id[&new.upgrade], new));
    }

    // A finding outlasts its upgrade's report. While the report is looked at, late events can still take it back.
    let reviewed = HashSet::<(i32, &str, &str)>::from_iter(
        occasions.iter().map(|occasion| (occasion.cluster, &*occasion.component, &*occasion.version)),
    );
    let stands = |finding: &&Finding| {
        let (Some(component), Some(version)) = (&finding.component, &finding.version) else { return false };
        !reviewed.contains(&(finding.cluster, component, version))
            || suspects.contains_key(&(finding.cluster, finding.pattern))
    };
    let mut found = BTreeSet::from_iter(old.iter().filter(stands).cloned());
    let known = HashSet::<(i32, Id)>::from_iter(found.iter().map(|finding| (finding.cluster, finding.pattern)));
    for (&(cluster, pattern), suspects) in suspects.iter().filter(|(pair, _)| !known.contains(pair)) {
        let is_news = |since: Time| since >= horizon;
        let fit = suspects.iter().filter(|(occasion, new)| {
            new.failing_since.is_some_and(is_news)
                && pass.store.outlook(occasion).watched_before() >= policy.watched_before
        });
        // Of upgrades within an hour of each other, the pattern's own operator is blamed first, then OpenShift.
        let latest = fit.clone().map(|(occasion, _)| occasion.since).max().unwrap_or_default();
        let blamed = fit
            .filter(|(occasion, _)| occasion.since + HOUR >= latest)
            .max_by_key(|(occasion, new)| (new.is_own, occasion.component == OPENSHIFT, occasion.since));
        found.extend(blamed.map(|(occasion, _)| Finding {
            component: Some(occasion.component.clone()),
            version: Some(occasion.version.clone()),
            ..plain(cluster, pattern, AlertKind::NewAfterUpgrade)
        }));
    }
    Ok((found, suspects.into_keys().chain(known).collect()))
}

async fn novelties(
    pass: &mut Pass<'_>,
    policy: &Policy,
    clusters: &Clusters,
    old: &BTreeSet<Finding>,
    explained: &HashSet<(i32, Id)>,
) -> Result<BTreeSet<Finding>> {
    let horizon = pass.now - policy.history;
    let mut found = BTreeSet::from_iter(
        old.iter()
            .filter(|finding| {
                finding.kind == AlertKind::NewPattern && !explained.contains(&(finding.cluster, finding.pattern))
            })
            .cloned(),
    );
    let group_of = |cluster: i32| clusters.get(&cluster).map(|cluster| group(policy, cluster)).unwrap_or_default();
    // Whether a pattern is news to a group is settled by the first cluster on which it recurred, or by an alert that is still going.
    let mut is_news = HashMap::<(Id, Labels), bool>::from_iter(
        found.iter().map(|finding| ((finding.pattern, group_of(finding.cluster)), true)),
    );
    for onset in pass.onsets(horizon).await? {
        let is_explained = explained.contains(&(onset.cluster, onset.pattern));
        let first_heard = clusters.get(&onset.cluster).and_then(|cluster| cluster.first_heard);
        let is_novel = onset.recurring_at >= horizon
            && !is_explained
            && first_heard.is_some_and(|first| onset.recurring_from >= first + policy.first_day);
        if *is_news.entry((onset.pattern, group_of(onset.cluster))).or_insert(is_novel) && onset.active && !is_explained
        {
            found.insert(plain(onset.cluster, onset.pattern, AlertKind::NewPattern));
        }
    }
    Ok(found)
}

async fn regressions(pass: &mut Pass<'_>, policy: &Policy, old: &BTreeSet<Finding>) -> Result<BTreeSet<Finding>> {
    let mut found = BTreeSet::new();
    for relapse in pass.relapses().await? {
        let fixed =
            relapse.versions.iter().filter(|(component, version, _)| has_fix(&relapse.fixed_in, component, version));
        let Some(fixed_since) =
            fixed.map(|(.., since)| *since).min().or(relapse.fixed_in.is_empty().then_some(Time::MIN))
        else {
            continue;
        };
        let since = Timeline::new(&relapse.recent, &relapse.restarts)
            .within(Span { first: fixed_since.max(relapse.resolved_at), last: Time::MAX });
        let finding = plain(relapse.cluster, relapse.pattern, AlertKind::Regressed);
        let is_news =
            since.recurrence(&pass.store.thresholds).at.is_some() && since.last() >= Some(pass.now - policy.history);
        if is_news || (old.contains(&finding) && since.last().is_some()) {
            found.insert(finding);
        }
    }
    Ok(found)
}
