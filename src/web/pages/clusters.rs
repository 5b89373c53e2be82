//! Clusters.

use axum::response::Response;

use super::owners::failing;
use super::patterns::{self, Filters};
use crate::api::params::Segment;
use crate::store::clusters::Cluster;
use crate::store::filter::Filter;
use crate::store::page::Paging;
use crate::store::patterns::Sort;
use crate::store::upgrades::UpgradeFilter;
use crate::upgrade::{KUBERNETES, OPENSHIFT};
use crate::web::frame::Frame;
use crate::web::layout::{Card, View};
use crate::web::rows;
use crate::web::table::{Cell, Table, Tone};

fn labels(cluster: &Cluster) -> String {
    Vec::from_iter(cluster.labels.iter().map(|(key, value)| format!("{key}={value}"))).join(", ")
}

fn coverage(frame: &Frame, cluster: &Cluster) -> Cell {
    let is_silent =
        cluster.coverage.last_heard.is_none_or(|heard| frame.now.since(heard) > frame.store.thresholds.silent_after);
    let (tone, word) = match () {
        () if cluster.retired_at.is_some() => (Tone::Plain, "retired"),
        () if cluster.coverage.input.as_deref() == Some("import") => (Tone::Plain, "imported"),
        () if is_silent => (Tone::Warn, "silent"),
        () if cluster.coverage.missing.is_empty() => (Tone::Good, "full"),
        () => (Tone::Warn, "partial"),
    };
    Cell::default().badge(tone, word).note(cluster.coverage.missing.join(", "))
}

pub async fn list(frame: Frame) -> Response {
    let view = async {
        let ((filter, sort, paging), retired) = (frame.listing()?, frame.param("retired") == "true");
        let page = frame.store.clusters(&filter, retired, sort, &paging).await?;
        let row = |cluster: &Cluster| {
            let name = Cell::link(
                cluster.display_name.as_ref().unwrap_or(&cluster.name),
                frame.item("clusters", &cluster.name),
            )
            .note(labels(cluster));
            let platform = [OPENSHIFT, KUBERNETES]
                .iter()
                .find_map(|component| Some(format!("{component} {}", cluster.versions.get(*component)?)));
            vec![
                name,
                Cell::maybe(platform.as_deref()),
                failing(cluster.failing_pattern_count),
                Cell::number(cluster.count),
                coverage(&frame, cluster),
                Cell::time(&frame, cluster.coverage.last_heard),
            ]
        };
        let table = Table::new(
            "Clusters",
            "~Name, ?Platform, Failing now, ?#Denials, Coverage, ?Last heard",
            page.items.iter().map(row),
        )
        .or("No cluster matches.");
        let card = Card::new("The fleet", Filters::new(&frame))
            .and(table.sortable(&frame).paged(&frame, page.next_cursor.as_deref()));
        let card = card
            .tab("In service", frame.with("retired", ""), !retired)
            .tab("Retired", frame.with("retired", "true"), retired)
            .link("CSV", frame.csv("clusters", &filter));
        let lead = filter.pattern.map_or("Coverage says how much of each denywatch can see.".to_owned(), |id| {
            format!("Those that have had the pattern {id}.")
        });
        Ok(View::new("Clusters").scoped().lead(&lead).card(card))
    };
    frame.show(view).await
}

pub async fn page(frame: Frame, name: Segment) -> Response {
    let view = async {
        let (filter, paging) =
            (Filter { cluster: Some(name.0.clone()), selector: None, ..frame.filter()? }, Paging::first(10));
        let own = UpgradeFilter { cluster: filter.cluster.clone(), ..UpgradeFilter::default() };
        let (mut clusters, upgrades) = tokio::try_join!(
            frame.store.clusters(&filter, false, Sort::Name, &paging),
            frame.store.upgrades(&own, &paging)
        )?;
        let cluster = clusters.items.pop().ok_or_else(|| name.unknown("cluster"))?;
        let versions =
            cluster.versions.iter().map(|(component, version)| vec![rows::rollout_link(&frame, component, version)]);
        Ok(View::new(cluster.display_name.as_ref().unwrap_or(&cluster.name))
            .fact("Failing now", failing(cluster.failing_pattern_count))
            .fact("Coverage", coverage(&frame, &cluster))
            .fact("Name", Cell::from(&cluster.name).note(format!("from {}", cluster.coverage.name_source.phrase())))
            .fact("Labels", labels(&cluster))
            .fact("Input", Cell::maybe(cluster.coverage.input.as_deref()))
            .fact("First heard", Cell::time(&frame, cluster.coverage.first_heard))
            .fact("Last heard", Cell::time(&frame, cluster.coverage.last_heard))
            .card(patterns::of(&frame, &filter, ("cluster", &name.0)).await?)
            .card(Card::new("Its upgrades", rows::upgrades(&frame, &upgrades.items)))
            .card(Card::new(
                "What it runs",
                Table::new("What it runs", "~Version", versions).or("No version has been seen."),
            )))
    };
    frame.show(view).await
}
