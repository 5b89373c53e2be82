//! Alerts and mutes.

use axum::response::Response;

use crate::api::params::Segment;
use crate::fix::Choices;
use crate::fix::format::Format;
use crate::pattern::State;
use crate::store::filter::Filter;
use crate::store::patterns::Sort;
use crate::store::triage::Mute;
use crate::web::forms::{EndButton, MuteForm};
use crate::web::frame::Frame;
use crate::web::layout::{Card, Snippet, View};
use crate::web::rows;
use crate::web::table::{Cell, Table};
use crate::words::counted;

pub async fn list(frame: Frame) -> Response {
    let view = async {
        let page = frame.store.alerts(&frame.params().take()?, &frame.paging()?).await?;
        let card = Card::new(
            "The firing first",
            rows::alerts(&frame, &page.items).or("There has been no alert.").paged(&frame, page.next_cursor.as_deref()),
        );
        Ok(View::new("Alerts").card(card.link("Mutes", frame.link("mutes", &[]))))
    };
    frame.show(view).await
}

pub async fn page(frame: Frame, id: Segment) -> Response {
    const MOST_FIXED: usize = 20;
    let view = async {
        let (store, all) = (&frame.store, Filter::default());
        let alert = store.alert(id.id("alert")?).await?.ok_or_else(|| id.unknown("alert"))?;
        let patterns = store.patterns_by_id(&all, alert.patterns.iter().copied().take(100)).await?;
        let mut view = View::new(&alert.summary)
            .fact("State", rows::alert_state(&alert))
            .fact("Operator", rows::operator(&frame, alert.operator.as_deref(), alert.team.as_deref()))
            .fact(
                "Rollout",
                alert
                    .component
                    .as_ref()
                    .zip(alert.version.as_ref())
                    .map(|(component, to)| rows::rollout_link(&frame, component, to))
                    .unwrap_or_default(),
            )
            .fact("Started", Cell::time(&frame, alert.started_at))
            .fact("Resolved", Cell::time(&frame, alert.resolved_at))
            .fact("Runbook", Cell::outside(alert.runbook.as_deref()));
        if patterns.is_empty() {
            view = view.lead(&alert.description);
        } else {
            let mut cases = Vec::new();
            for pattern in patterns.iter().take(MOST_FIXED) {
                cases.extend(store.cases(&all.clone().of_pattern(pattern.id), false).await?.unwrap_or_default());
            }
            let fix = Snippet::new(
                format!("For {}. Each pattern's page has the other formats.", counted(cases.len(), "pattern")),
                Format::Rbac.write(&cases, Choices::default()),
            );
            view = view
                .card(Card::new("Its patterns", rows::patterns(&frame, "Patterns", &patterns, &all, false).await?))
                .card(Card::new("The fix", fix));
        }
        let clusters = alert.clusters.iter().take(30).map(|name| vec![Cell::link(name, frame.item("clusters", name))]);
        Ok(view.card(Card::new(
            "Its clusters",
            Table::new("Its clusters", &format!("~{} (up to 30 are listed)", alert.clusters.len()), clusters),
        )))
    };
    frame.show(view).await
}

pub async fn mutes(frame: Frame) -> Response {
    let view = async {
        let (muted, paging, many) = (
            Filter { state: Some(State::Muted), ..Filter::default() },
            frame.paging()?,
            crate::store::page::Paging::default(),
        );
        let (mutes, patterns) =
            tokio::try_join!(frame.store.mutes(false, &paging), frame.store.patterns(&muted, Sort::Rank, &many))?;
        let row = |mute: &Mute| {
            let ends = if mute.until.is_some() { Cell::time(&frame, mute.until) } else { "never".into() };
            vec![
                Cell::from(matcher(mute)).note(mute.note.as_deref().unwrap_or_default()),
                Cell::maybe(mute.author.as_deref()),
                ends,
                Cell::drawing(&EndButton { action: frame.item("mutes", mute.id) }),
            ]
        };
        let table = Table::new("Mutes", "~Matches, By, Ends, Action", mutes.items.iter().map(row))
            .paged(&frame, mutes.next_cursor.as_deref());
        Ok(View::new("Mutes")
            .lead("A muted pattern is still counted. It does not alert, and does not fail the gate.")
            .card(Card::new("By matcher", table).and(MuteForm { frame: &frame }))
            .card(Card::new(
                "Muted patterns",
                rows::patterns(&frame, "Muted patterns", &patterns.items, &muted, false).await?,
            )))
    };
    frame.show(view).await
}

fn matcher(mute: &Mute) -> String {
    let fields = serde_json::json!(mute);
    let names = ["pattern", "operator", "subject", "cause", "verb", "resource", "namespace", "cluster", "selector"];
    Vec::from_iter(names.iter().filter_map(|name| Some(format!("{name} {}", fields[name].as_str()?)))).join(", ")
}
