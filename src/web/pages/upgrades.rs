//! Rollouts, upgrades' reports, and the heat map of operators by version.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axum::response::Response;

use crate::api::params::Segment;
use crate::api::problem::Problem;
use crate::store::filter::Filter;
use crate::store::page::Paging;
use crate::store::upgrades::UpgradeFilter;
use crate::upgrade::{KUBERNETES, OPENSHIFT, version};
use crate::web::frame::Frame;
use crate::web::layout::{Card, View};
use crate::web::rows;
use crate::web::table::{Cell, Table, Tone};
use crate::words::{self, counted, number};

pub async fn rollouts(frame: Frame) -> Response {
    let view = async {
        let page = frame
            .store
            .rollouts(&frame.params().take()?, &Paging { limit: Paging::first(15).limit, ..frame.paging()? })
            .await?;
        let table = rows::rollouts(&frame, &page.items)
            .or("No upgrade has been seen.")
            .paged(&frame, page.next_cursor.as_deref());
        Ok(View::new("Rollouts")
            .lead("Each is all the upgrades to one version of one component.")
            .card(Card::new("The latest first", table).link("Heat map by version", frame.link("heat-map", &[]))))
    };
    frame.show(view).await
}

pub async fn rollout(frame: Frame) -> Response {
    let view = async {
        let filter: UpgradeFilter = frame.params().take()?;
        let (component, to) = filter
            .component
            .as_ref()
            .zip(filter.to.as_ref())
            .ok_or_else(|| Problem::bad_request("A rollout is named by the parameters component and to."))?;
        let (one, paging) = (Paging::first(1), Paging { limit: Paging::first(20).limit, ..frame.paging()? });
        let (mut rollouts, upgrades) =
            tokio::try_join!(frame.store.rollouts(&filter, &one), frame.store.upgrades(&filter, &paging))?;
        let view = View::new(&format!("{component} {to}"));
        let Some(rollout) = rollouts.items.pop() else {
            return Ok(
                view.lead("No upgrade to this version was seen. Clusters ran it already when they were first heard.")
            );
        };
        let new = rollout.new.iter().map(|new| {
            let pattern = &new.pattern;
            let owner = rows::operator(&frame, pattern.operator.as_deref(), pattern.team.as_deref());
            vec![
                Cell::link(&pattern.summary, frame.item("patterns", pattern.id)),
                owner,
                rows::state(pattern),
                rows::share(new.affected as i64, rollout.cluster_count),
            ]
        });
        let pending = rollout.pending.iter().take(20).map(|name| vec![Cell::link(name, frame.item("clusters", name))]);
        Ok(view
            .fact("Upgraded", counted(rollout.cluster_count, "cluster"))
            .fact("Yet to upgrade", counted(rollout.pending.len(), "cluster"))
            .fact("Began", Cell::time(&frame, rollout.first_at))
            .fact("Last upgrade", Cell::time(&frame, rollout.last_at))
            .card(Card::new(
                "What it brought",
                Table::new("What it brought", "~Denial, ?Operator, State, New on", new).or("No new pattern."),
            ))
            .card(Card::new(
                "Its upgrades",
                rows::upgrades(&frame, &upgrades.items).paged(&frame, upgrades.next_cursor.as_deref()),
            ))
            .card(Card::new("Yet to upgrade", Table::new("Yet to upgrade", "~Cluster (the first 20)", pending))))
    };
    frame.show(view).await
}

pub async fn report(frame: Frame, id: Segment) -> Response {
    let view = async {
        let report = frame.store.report(id.id("upgrade")?).await?.ok_or_else(|| id.unknown("upgrade"))?;
        let (upgrade, watched) = (&report.upgrade, |seconds| words::duration(Duration::from_secs(seconds)));
        let mut view = View::new(&format!("{} on {}", rows::upgrade_name(upgrade), upgrade.cluster))
            .lead(if upgrade.provisional {
                "This report is provisional: the cluster is still being watched."
            } else {
                "This report is final."
            })
            .fact("Cluster", Cell::link(&upgrade.cluster, frame.item("clusters", &upgrade.cluster)))
            .fact("Rollout", rows::rollout_link(&frame, &upgrade.component, &upgrade.to))
            .fact("Began", Cell::time(&frame, upgrade.at))
            .fact("Watched before", watched(upgrade.watched_before_seconds))
            .fact("Watched after", watched(upgrade.watched_after_seconds));
        let on_cluster = Filter { cluster: Some(upgrade.cluster.clone()), ..Filter::default() };
        for (title, patterns) in [
            ("New and recurring", &report.new),
            ("Gone", &report.gone),
            ("Unchanged", &report.unchanged),
            ("Transient", &report.transient),
        ] {
            view = view.card(Card::new(
                title,
                rows::patterns(&frame, title, &patterns[..patterns.len().min(100)], &on_cluster, false).await?,
            ));
        }
        Ok(view)
    };
    frame.show(view).await
}

pub async fn heat_map(frame: Frame) -> Response {
    const MOST_VERSIONS: usize = 8;
    let view = async {
        let components = frame.store.components().await?;
        let component = [frame.param("component"), OPENSHIFT, KUBERNETES]
            .into_iter()
            .find(|name| components.iter().any(|known| known == name))
            .unwrap_or(KUBERNETES);
        let cells = frame.store.heat(&frame.filter()?, component).await?;
        let mut versions = Vec::from_iter(cells.iter().filter(|cell| cell.operator.is_none()));
        versions.sort_by_key(|cell| version::order(&cell.version));
        let versions = &versions[versions.len().saturating_sub(MOST_VERSIONS)..];
        let affected = BTreeMap::from_iter(
            cells.iter().filter_map(|cell| Some(((cell.operator.as_deref()?, cell.version.as_str()), cell.clusters))),
        );
        let row = |operator: &str| {
            let heat = versions.iter().map(|all| match affected.get(&(operator, all.version.as_str())) {
                Some(count) => Cell::default().badge(
                    if 2 * count >= all.clusters { Tone::Bad } else { Tone::Warn },
                    format!("{} of {}", number(count), number(all.clusters)),
                ),
                None => "0".into(),
            });
            [rows::operator(&frame, Some(operator), None)].into_iter().chain(heat).collect()
        };
        let columns =
            Vec::from_iter(["~Operator"].into_iter().chain(versions.iter().map(|all| all.version.as_str()))).join(", ");
        let table = Table::new(
            "Heat map",
            &columns,
            BTreeSet::from_iter(affected.keys().map(|(operator, _)| *operator)).into_iter().map(row),
        )
        .or("No recurring pattern on a known version.");
        let card = components.iter().take(12).fold(Card::new("Heat map", table), |card, name| {
            card.tab(name, frame.with("component", name), name == component)
        });
        Ok(View::new("Operators by version")
            .lead("Of the clusters that have run each version, how many had a recurring failure of each operator while they did.")
            .card(card))
    };
    frame.show(view).await
}
