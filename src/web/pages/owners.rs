//! Operators and service accounts.

use axum::response::Response;

use super::patterns::{self, Filters};
use crate::api::params::Segment;
use crate::api::problem::Problem;
use crate::denial::subject::SERVICE_ACCOUNT_PREFIX;
use crate::store::filter::Filter;
use crate::store::page::Paging;
use crate::store::patterns::Sort;
use crate::store::totals::Total;
use crate::store::upgrades::UpgradeFilter;
use crate::web::frame::Frame;
use crate::web::layout::{Card, View};
use crate::web::rows;
use crate::web::table::{Cell, Table, Tone};
use crate::words::counted;

pub fn failing(count: i64) -> Cell {
    if count == 0 { "none".into() } else { Cell::default().badge(Tone::Bad, counted(count, "pattern")) }
}

fn table(frame: &Frame, list: &str, totals: &[Total]) -> Table {
    let is_operators = list == "operators";
    let row = |total: &Total| {
        let owner = if is_operators {
            Cell::maybe(total.team.as_deref())
        } else {
            rows::operator(frame, total.operator.as_deref(), None)
        };
        let name = Cell::link(total.name.trim_start_matches(SERVICE_ACCOUNT_PREFIX), frame.item(list, &total.name));
        vec![
            name,
            owner,
            failing(total.failing_pattern_count),
            Cell::number(total.pattern_count),
            Cell::number(total.cluster_count),
            Cell::number(total.count),
            Cell::time(frame, total.last_seen),
        ]
    };
    let columns = format!(
        "~Name, ?{}, Failing now, ?#Patterns, #Clusters, ?#Denials, ?Last seen",
        if is_operators { "Team" } else { "Operator" }
    );
    Table::new(list, &columns, totals.iter().map(row)).or("None has a denial that matches.")
}

async fn list(frame: &Frame, list: &str, title: &str) -> Result<View, Problem> {
    let (filter, sort, paging) = frame.listing()?;
    let page = if list == "operators" {
        frame.store.operators(&filter, sort, &paging).await?
    } else {
        frame.store.service_accounts(&filter, sort, &paging).await?
    };
    let card = Card::new("With denials", Filters::new(frame))
        .and(table(frame, list, &page.items).sortable(frame).paged(frame, page.next_cursor.as_deref()));
    let card = if list == "operators" { card.link("Heat map by version", frame.link("heat-map", &[])) } else { card };
    Ok(View::new(title)
        .scoped()
        .lead("A pattern is failing now if it is recurring, active and not muted.")
        .card(card.link("CSV", frame.csv(list, &filter))))
}

pub async fn operators(frame: Frame) -> Response {
    frame.show(list(&frame, "operators", "Operators")).await
}

pub async fn service_accounts(frame: Frame) -> Response {
    frame.show(list(&frame, "service-accounts", "Service accounts")).await
}

fn heading(frame: &Frame, name: &str, total: Option<&Total>) -> View {
    let view = View::new(name).scoped();
    let Some(total) = total else { return view.lead("It has no denials on the clusters and in the time asked for.") };
    view.fact("Failing now", failing(total.failing_pattern_count))
        .fact(
            "Operator",
            rows::operator(frame, total.operator.as_deref(), None)
                .note(total.operator_source.map(|source| format!("source: {source}")).unwrap_or_default()),
        )
        .fact("Team", Cell::maybe(total.team.as_deref()))
        .fact("Denials", Cell::number(total.count).note(format!("on {}", counted(total.cluster_count, "cluster"))))
        .fact("Last seen", Cell::time(frame, total.last_seen))
        .fact("Runbook", Cell::outside(total.runbook.as_deref()))
}

pub async fn operator(frame: Frame, Segment(name): Segment) -> Response {
    let view = async {
        let (store, filter, paging) =
            (&frame.store, Filter { operator: Some(name.clone()), ..frame.filter()? }, Paging::first(20));
        let own = UpgradeFilter {
            component: Some(name.clone()),
            selector: filter.selector.clone(),
            ..UpgradeFilter::default()
        };
        let (totals, accounts, rollouts) = tokio::try_join!(
            store.operators(&filter, Sort::Rank, &paging),
            store.service_accounts(&filter, Sort::Rank, &paging),
            store.rollouts(&own, &paging)
        )?;
        Ok(heading(&frame, &name, totals.items.first())
            .card(patterns::of(&frame, &filter, ("operator", &name)).await?)
            .card(
                (!rollouts.items.is_empty())
                    .then(|| Card::new("Its rollouts", rows::rollouts(&frame, &rollouts.items))),
            )
            .card(Card::new("Its service accounts", table(&frame, "service-accounts", &accounts.items))))
    };
    frame.show(view).await
}

pub async fn service_account(frame: Frame, Segment(name): Segment) -> Response {
    let view = async {
        let filter = Filter { subject: Some(name.clone()), ..frame.filter()? };
        let totals = frame.store.service_accounts(&filter, Sort::Rank, &Paging::first(1)).await?;
        Ok(heading(&frame, &name, totals.items.first())
            .card(patterns::of(&frame, &filter, ("subject", &name)).await?)
            .card(super::pattern::fix(&frame, &filter).await?))
    };
    frame.show(view).await
}
