//! The tables that several pages show.

use super::chart::Chart;
use super::frame::Frame;
use super::table::{Cell, Table, Tone};
use crate::api::problem::Problem;
use crate::pattern::{Pattern, State};
use crate::spans::Span;
use crate::store::alerts::{Alert, AlertState};
use crate::store::filter::Filter;
use crate::store::history::Step;
use crate::store::rollouts::Rollout;
use crate::store::upgrades::Upgrade;
use crate::time::HOUR;
use crate::words::{counted, number};

pub fn course(word: &'static str) -> Cell {
    Cell::default().badge(if word == "recurring" { Tone::Bad } else { Tone::Plain }, word)
}

pub fn state(pattern: &Pattern) -> Cell {
    match pattern.state {
        State::Open => course(pattern.course()),
        State::Muted => Cell::default().badge(Tone::Plain, State::Muted),
        State::Resolved => course(pattern.course()).badge(Tone::Good, State::Resolved),
        State::Acknowledged => course(pattern.course()).badge(Tone::Warn, State::Acknowledged),
    }
}

pub fn operator(frame: &Frame, operator: Option<&str>, team: Option<&str>) -> Cell {
    operator.map_or_else(Cell::default, |name| {
        Cell::link(name, frame.item("operators", name))
            .note(team.map(|team| format!("team {team}")).unwrap_or_default())
    })
}

/// "3 of 15", with a bar.
pub fn share(part: i64, whole: i64) -> Cell {
    #[derive(askama::Template)]
    #[template(
        ext = "html",
        source = r#"<meter max="{{ whole }}" value="{{ part }}" aria-hidden="true"></meter> {{ words }}"#
    )]
    struct Share {
        part: i64,
        whole: i64,
        words: String,
    }
    Cell::drawing(&Share { part, whole, words: format!("{} of {}", number(part), number(whole)) })
}

/// With boxes to tick if `is_triage`.
pub async fn patterns(
    frame: &Frame,
    name: &str,
    patterns: &[Pattern],
    filter: &Filter,
    is_triage: bool,
) -> Result<Table, Problem> {
    // An old log is drawn up to its own end.
    let last = patterns
        .iter()
        .map(|pattern| pattern.last_seen)
        .max()
        .unwrap_or(frame.now)
        .min(filter.until.unwrap_or(frame.now + HOUR));
    let period = Span { first: last - 47 * HOUR, last };
    let histories = frame
        .store
        .hourly(
            &Filter { since: Some(period.first), ..filter.clone() },
            &Vec::from_iter(patterns.iter().map(|pattern| pattern.id)),
        )
        .await?;
    let row = |pattern: &Pattern| {
        let cells = [
            Cell::link(&pattern.summary, frame.item("patterns", pattern.id))
                .note(pattern.identity.cause.name().replace('_', " ")),
            operator(frame, pattern.operator.as_deref(), pattern.team.as_deref()),
            state(pattern),
            Cell::drawing(
                &Chart::new(histories.get(&pattern.id).map_or(&[], Vec::as_slice), Step::Hour, period).small(),
            ),
            Cell::number(pattern.cluster_count),
            Cell::number(pattern.count),
            Cell::time(frame, pattern.last_seen),
        ];
        is_triage.then(|| Cell::choice(pattern.id, &pattern.summary)).into_iter().chain(cells).collect()
    };
    let columns = format!(
        "{}~Denial, ?Operator, State, ?48 hours, #Clusters, ?#Denials, ?Last seen",
        if is_triage { "Pick, " } else { "" }
    );
    Ok(Table::new(name, &columns, patterns.iter().map(row)))
}

pub fn alert_state(alert: &Alert) -> Cell {
    Cell::default().badge(if alert.state == AlertState::Firing { Tone::Bad } else { Tone::Good }, alert.state)
}

pub fn alerts(frame: &Frame, alerts: &[Alert]) -> Table {
    let row = |alert: &Alert| {
        let summary =
            Cell::link(&alert.summary, frame.item("alerts", alert.id)).note(alert.kind.to_string().replace('_', " "));
        vec![
            alert_state(alert),
            summary,
            operator(frame, alert.operator.as_deref(), alert.team.as_deref()),
            Cell::time(frame, alert.started_at),
        ]
    };
    Table::new("Alerts", "State, ~Alert, ?Operator, ?Started", alerts.iter().map(row))
}

pub fn rollout_link(frame: &Frame, component: &str, version: &str) -> Cell {
    Cell::link(format!("{component} {version}"), frame.link("rollout", &[("component", component), ("to", version)]))
}

fn brought(new: usize) -> Cell {
    if new == 0 {
        Cell::default().badge(Tone::Good, "nothing new")
    } else {
        Cell::default().badge(Tone::Bad, counted(new, "new pattern"))
    }
}

pub fn rollouts(frame: &Frame, rollouts: &[Rollout]) -> Table {
    let row = |rollout: &Rollout| {
        let name = rollout_link(frame, &rollout.component, &rollout.to)
            .note(format!("last upgrade {}", frame.ago(rollout.last_at)));
        vec![
            name,
            share(rollout.cluster_count, rollout.cluster_count + rollout.pending.len() as i64),
            brought(rollout.new.len()),
        ]
    };
    Table::new("Rollouts", "~Rollout, Upgraded, Failures", rollouts.iter().map(row))
}

pub fn upgrades(frame: &Frame, upgrades: &[Upgrade]) -> Table {
    let row = |upgrade: &Upgrade| {
        let name = Cell::link(upgrade_name(upgrade), frame.item("upgrades", upgrade.id));
        let cluster = Cell::link(&upgrade.cluster, frame.item("clusters", &upgrade.cluster));
        let outcome = if upgrade.provisional {
            brought(upgrade.counts.new).badge(Tone::Plain, "provisional")
        } else {
            brought(upgrade.counts.new)
        };
        vec![name, cluster, outcome, Cell::number(upgrade.counts.gone), Cell::time(frame, upgrade.at)]
    };
    Table::new("Upgrades", "~Report, Cluster, Failures, ?#Gone, ?Began", upgrades.iter().map(row))
        .or("No upgrade has been seen.")
}

pub fn upgrade_name(Upgrade { component, from, to, rollback, .. }: &Upgrade) -> String {
    match from {
        None => format!("{component} {to} installed"),
        Some(from) => format!("{component} {from} {}to {to}", if *rollback { "back " } else { "" }),
    }
}
