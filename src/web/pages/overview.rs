//! The first page: what is broken, whose it is, and whether an upgrade did it.

use axum::response::Response;

use crate::api::problem::Problem;
use crate::input::{Input, InputState};
use crate::spans::Span;
use crate::store::alerts::{AlertFilter, AlertState};
use crate::store::filter::Filter;
use crate::store::history::Step;
use crate::store::page::Paging;
use crate::store::patterns::Sort;
use crate::store::upgrades::UpgradeFilter;
use crate::time::DAY;
use crate::web::chart::Chart;
use crate::web::frame::Frame;
use crate::web::layout::{Card, Snippet, View};
use crate::web::rows;
use crate::web::table::{Cell, Table};
use crate::words::counted;

pub async fn page(frame: Frame) -> Response {
    frame.show(view(&frame)).await
}

async fn view(frame: &Frame) -> Result<View, Problem> {
    let (store, filter, status) = (&frame.store, frame.filter()?, frame.store.status().await?);
    if status.clusters == 0 && status.denials == 0 {
        return Ok(getting_started().card(blind_spots(frame, &status.inputs, &filter).await?));
    }
    let firing =
        AlertFilter { state: Some(AlertState::Firing), selector: filter.selector.clone(), ..AlertFilter::default() };
    let upgrades = UpgradeFilter { selector: filter.selector.clone(), ..UpgradeFilter::default() };
    let (ten, four) = (Paging::first(10), Paging::first(4));
    let last = status.last_seen.unwrap_or(frame.now);
    let period = Span { first: filter.since.unwrap_or(last - 29 * DAY), last };
    let trend = Filter { since: Some(period.first), ..filter.clone() };
    let ((alerts, mut rollouts, days), table, blind_spots) = tokio::try_join!(
        async {
            Ok(tokio::try_join!(store.alerts(&firing, &ten), store.rollouts(&upgrades, &four), store.daily(&trend))?)
        },
        top_failures(frame, &filter),
        blind_spots(frame, &status.inputs, &filter)
    )?;
    rollouts
        .items
        .retain(|rollout| frame.now.since(rollout.last_at) < if rollout.pending.is_empty() { DAY } else { 14 * DAY });
    let lead = format!(
        "{} in {} are stored, from {}.",
        counted(status.denials, "denial"),
        counted(status.patterns, "pattern"),
        counted(status.clusters, "cluster")
    );
    Ok(View::new("Overview")
        .scoped()
        .lead(&lead)
        .card(
            Card::new("Firing alerts", rows::alerts(frame, &alerts.items).or("No alert is firing."))
                .link("All alerts", frame.link("alerts", &[])),
        )
        .card(blind_spots)
        .card(
            Card::new("Rollouts in progress", rows::rollouts(frame, &rollouts.items).or("No rollout is in progress."))
                .link("All rollouts", frame.link("rollouts", &[]))
                .half(),
        )
        .card(Card::new("Denials by day", Chart::new(&days, Step::Day, period)).half())
        .card(
            Card::new("Top failures", table.or("No service account has been denied anything."))
                .link("All patterns", frame.link("patterns", &[])),
        ))
}

async fn top_failures(frame: &Frame, filter: &Filter) -> Result<Table, Problem> {
    let signal = Filter { noise: Some(false), ..filter.clone() };
    let mut patterns = frame.store.patterns(&signal, Sort::Rank, &Paging::first(10)).await?.items;
    // A short log has nothing recurring, and then the rest is worth showing.
    if patterns.first().is_some_and(|top| top.recurring) {
        patterns.retain(|pattern| pattern.recurring);
    }
    rows::patterns(frame, "Top failures", &patterns, filter, false).await
}

async fn blind_spots(frame: &Frame, inputs: &[Input], filter: &Filter) -> Result<Option<Card>, Problem> {
    let troubled = inputs.iter().filter(|input| input.state != InputState::Ok || input.gaps > 0).take(5).map(|input| {
        let trouble =
            if input.state == InputState::Ok { "has lost records".to_owned() } else { format!("is {}", input.state) };
        vec![
            Cell::link(format!("The input {} {trouble}", input.name), frame.link("inputs", &[]))
                .note(input.error.as_deref().unwrap_or_default()),
        ]
    });
    let mut spots = Vec::from_iter(troubled);
    for (what, clusters) in frame.store.blind_spots(filter).await? {
        let examples = Vec::from_iter(clusters.iter().take(5).map(String::as_str)).join(", ");
        spots.push(vec![
            Cell::link(format!("{}: {what}", counted(clusters.len(), "cluster")), frame.item("clusters", &clusters[0]))
                .note(examples),
        ]);
    }
    Ok((!spots.is_empty())
        .then(|| Card::new("Blind spots", Table::new("Blind spots", "~What denywatch cannot see", spots))))
}

fn getting_started() -> View {
    let card = |title, words, code| Card::new(title, Snippet::new(words, code));
    View::new("Nothing has arrived yet")
        .lead("denywatch reads the apiserver's audit events. Send it some in one of these ways; this page refreshes by itself.")
        .card(card(
            "From Kafka",
            "Start it with your brokers and topics. Run check with the same flags to see what they hold.",
            "denywatch serve --kafka-brokers kafka:9092 --kafka-topic '^audit-.*'",
        ))
        .card(card(
            "Over HTTP",
            "Aim the apiserver's audit webhook at this route, with the cluster's name last, or post a file.",
            "curl --data-binary @audit.log http://127.0.0.1:8403/api/v1/ingest/my-cluster",
        ))
        .card(card(
            "From files",
            "Import audit logs, pod logs or a must-gather, with the same --database-url or --data-dir.",
            "denywatch import --cluster my-cluster must-gather.tar.gz",
        ))
}
