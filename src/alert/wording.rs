//! An alert's labels and words.

use std::collections::BTreeSet;

use crate::cluster::Labels;
use crate::input::{Input, InputState};
use crate::pattern::Pattern;
use crate::store::alerts::AlertKind;
use crate::store::alerts::pass::Draft;
use crate::time::Time;
use crate::words::{counted, printable};

pub const OWN_LABELS: &[&str] =
    &["alertname", "kind", "severity", "operator", "team", "component", "version", "cluster", "input"];
const MOST_NAMED: usize = 8;

/// A cluster label's name as Alertmanager accepts it.
pub fn label_name(label: &str) -> String {
    let name = label.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

/// What there is one alert for. A change of team does not start another.
pub fn key(draft: &Draft) -> String {
    serde_json::Value::from_iter(
        draft.labels.iter().filter(|(name, _)| *name != "team").map(|(name, value)| (name.as_str(), value.as_str())),
    )
    .to_string()
}

fn draft(
    kind: AlertKind,
    mut labels: Labels,
    own: &[(&str, Option<&str>)],
    summary: String,
    description: String,
) -> Draft {
    let name = match kind {
        AlertKind::NewAfterUpgrade => "DenywatchNewAfterUpgrade",
        AlertKind::NewPattern => "DenywatchNewPattern",
        AlertKind::Regressed => "DenywatchRegressed",
        AlertKind::ClusterSilent => "DenywatchClusterSilent",
        AlertKind::InputStalled => "DenywatchInputStalled",
    };
    let severity =
        if matches!(kind, AlertKind::NewAfterUpgrade | AlertKind::InputStalled) { "critical" } else { "warning" };
    let fixed = [("alertname", Some(name)), ("kind", Some(kind.into())), ("severity", Some(severity))];
    labels.extend(fixed.iter().chain(own).filter_map(|(name, value)| Some((name.to_string(), (*value)?.to_owned()))));
    Draft {
        kind,
        labels,
        summary: printable(&summary),
        description,
        runbook: None,
        clusters: Vec::new(),
        patterns: Vec::new(),
    }
}

fn some_of(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = items.len().saturating_sub(MOST_NAMED);
    Vec::from_iter(
        items.take(MOST_NAMED).map(|item| printable(&item)).chain((more > 0).then(|| format!("and {more} more"))),
    )
    .join(separator)
}

pub fn about_patterns(
    kind: AlertKind,
    operator: Option<&str>,
    upgrade: Option<(&str, &str)>,
    group: Labels,
    patterns: &[&Pattern],
    clusters: &BTreeSet<&str>,
) -> Draft {
    let first = patterns.iter().map(|pattern| pattern.summary.as_str()).min().unwrap_or_default();
    let others = if patterns.len() > 1 {
        format!(" (and {})", counted(patterns.len() - 1, "other denial"))
    } else {
        String::new()
    };
    let when = match (kind, upgrade) {
        (_, Some((component, version))) => format!("since {component} {version}"),
        (AlertKind::Regressed, _) => "again, after it was resolved".to_owned(),
        _ => "which is new".to_owned(),
    };
    let summary = format!("{first}{others}, {when}, on {}", counted(clusters.len(), "cluster"));
    let lines = patterns.iter().map(|pattern| {
        format!("{} [{}]", pattern.summary, pattern.identity.subject.as_deref().unwrap_or("no subject"))
    });
    let description =
        format!("{}\nClusters: {}", some_of(lines, "\n"), some_of(clusters.iter().map(|name| name.to_string()), ", "));
    let team = patterns.iter().find_map(|pattern| pattern.team.as_deref());
    let own = [
        ("operator", operator),
        ("team", team),
        ("component", upgrade.map(|upgrade| upgrade.0)),
        ("version", upgrade.map(|upgrade| upgrade.1)),
    ];
    Draft {
        runbook: patterns.iter().find_map(|pattern| pattern.runbook.clone()),
        clusters: clusters.iter().map(|name| name.to_string()).collect(),
        patterns: patterns.iter().map(|pattern| pattern.id).collect(),
        ..draft(kind, group, &own, summary, description)
    }
}

pub fn about_cluster(name: &str, last_heard: Time, group: Labels) -> Draft {
    let description =
        format!("Its last audit event is from {last_heard}. Until it is heard again, its denials cannot be seen.");
    Draft {
        clusters: vec![name.to_owned()],
        ..draft(
            AlertKind::ClusterSilent,
            group,
            &[("cluster", Some(name))],
            format!("The cluster {name} has gone silent"),
            description,
        )
    }
}

pub fn about_input(input: &Input, mut clusters: Vec<String>) -> Draft {
    clusters.sort();
    let cause = match input.state {
        InputState::Unreadable => "Records arrive, and none of them is an audit event.",
        InputState::Behind => "It is read more slowly than it is written.",
        InputState::Silent => "Nothing arrives on it any more.",
        _ => input.error.as_deref().unwrap_or("No consumer is reading it."),
    };
    let description = format!("{cause}\nThe denials of {} cannot be seen.", counted(clusters.len(), "cluster"));
    Draft {
        clusters,
        ..draft(
            AlertKind::InputStalled,
            Labels::new(),
            &[("input", Some(&input.name))],
            format!("The input {} is {}", input.name, input.state),
            description,
        )
    }
}
