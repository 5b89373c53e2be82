//! The page of one pattern.

use axum::response::Response;
use strum::VariantArray;

use crate::api::params::Segment;
use crate::api::problem::Problem;
use crate::denial::subject::SubjectKind;
use crate::fix::Choices;
use crate::fix::format::Format;
use crate::pattern::course;
use crate::spans::Span;
use crate::store::alerts::{AlertFilter, AlertState};
use crate::store::filter::Filter;
use crate::store::page::Paging;
use crate::store::pattern_detail::{Named, PatternDetail};
use crate::store::triage::Decision;
use crate::time::DAY;
use crate::web::chart::Chart;
use crate::web::forms::TriageForm;
use crate::web::frame::Frame;
use crate::web::layout::{Card, Snippet, View};
use crate::web::rows;
use crate::web::table::{Cell, Table};
use crate::words::{counted, number, printable};

const MOST_ROWS: usize = 12;

pub async fn page(frame: Frame, id: Segment) -> Response {
    frame.show(view(&frame, &id)).await
}

async fn view(frame: &Frame, id: &Segment) -> Result<View, Problem> {
    let filter = frame.filter()?.of_pattern(id.id("pattern")?);
    let firing = AlertFilter { pattern: filter.pattern, state: Some(AlertState::Firing), ..AlertFilter::default() };
    let (detail, alerts, fix, by_label) = tokio::try_join!(
        async { Ok(frame.store.pattern(&filter).await?) },
        async { Ok(frame.store.alerts(&firing, &Paging::first(5)).await?.items) },
        fix(frame, &filter),
        by_label(frame, &filter)
    )?;
    let detail = detail.ok_or_else(|| {
        Problem::not_found(format!("There is no pattern {} on the clusters and in the time asked for.", id.0))
    })?;
    let (pattern, subject) = (&detail.pattern, detail.pattern.identity.subject.as_deref().unwrap_or_default());
    let source = pattern.operator_source.map(|source| format!("source: {source}")).unwrap_or_default();
    let view = View::new(&printable(&pattern.summary))
        .lead(pattern.identity.cause.explanation())
        .fact("State", rows::state(pattern))
        .fact("Operator", rows::operator(frame, pattern.operator.as_deref(), None).note(source))
        .fact("Team", Cell::maybe(pattern.team.as_deref()))
        .fact(
            "Subject",
            if pattern.subject_kind == SubjectKind::ServiceAccount {
                Cell::link(
                    subject.trim_start_matches("system:serviceaccount:"),
                    frame.item("service-accounts", subject),
                )
            } else {
                subject.into()
            },
        )
        .fact("Denials", Cell::number(pattern.count).note(format!("on {}", counted(pattern.cluster_count, "cluster"))))
        .fact("First seen", Cell::time(frame, pattern.first_seen))
        .fact("Last seen", Cell::time(frame, pattern.last_seen))
        .fact("Missing roles", detail.missing_roles.join(", "))
        .fact("Runbook", Cell::outside(pattern.runbook.as_deref()));
    let on_version = |on: &crate::store::rollouts::OnVersion| {
        vec![rows::rollout_link(frame, &on.component, &on.version), rows::share(on.affected, on.observed)]
    };
    Ok(view
        .card((!alerts.is_empty()).then(|| Card::new("Firing alerts", rows::alerts(frame, &alerts))))
        .card(Card::new("Triage", TriageForm { frame, pattern: filter.pattern }).and(decisions(frame, &detail.triage)))
        .card(timeline(frame, &detail).await?)
        .card(
            Card::new(
                "By version",
                Table::new(
                    "By version",
                    "~Version, Affected of those that ran it",
                    detail.versions.iter().take(MOST_ROWS).map(on_version),
                )
                .or("No version has been seen."),
            )
            .half(),
        )
        .card(by_label)
        .card(if pattern.subject_kind == SubjectKind::ServiceAccount {
            fix.link("For the whole account", frame.item("service-accounts", subject) + "#the-fix")
        } else {
            fix
        })
        .card(clusters(frame, &detail))
        .card(details(&detail))
        .card(samples(&detail)))
}

async fn timeline(frame: &Frame, detail: &PatternDetail) -> Result<Card, Problem> {
    let pattern = &detail.pattern;
    let period = Span {
        first: pattern.first_seen - detail.history_step.duration(),
        last: frame.now.min(pattern.last_seen + 2 * DAY).max(pattern.last_seen),
    };
    let mut chart = Chart::new(&detail.history, detail.history_step, period);
    for (component, version, since) in frame.store.upgrade_marks(pattern).await? {
        chart.mark(since, &format!("{component} {version}"));
    }
    Ok(Card::new("Timeline", chart))
}

async fn by_label(frame: &Frame, filter: &Filter) -> Result<Card, Problem> {
    let labels = frame.store.label_names().await?;
    let label = labels
        .iter()
        .find(|label| *label == frame.param("by"))
        .or(labels.iter().find(|label| *label == "env"))
        .or(labels.first());
    let values = match label {
        Some(label) => frame.store.on_label(filter, label).await?,
        None => Vec::new(),
    };
    let rows = values
        .iter()
        .take(MOST_ROWS)
        .map(|on| vec![on.value.as_deref().unwrap_or("(not set)").into(), rows::share(on.affected, on.observed)]);
    let card = Card::new(
        "By label",
        Table::new("By label", "~Value, Clusters affected", rows)
            .or("No cluster has labels. PUT /api/v1/clusters sets them."),
    )
    .half();
    Ok(labels
        .iter()
        .take(8)
        .fold(card, |card, name| card.tab(name, frame.with("by", name) + "#by-label", Some(name) == label)))
}

pub async fn fix(frame: &Frame, filter: &Filter) -> Result<Card, Problem> {
    let format =
        Format::VARIANTS.iter().copied().find(|format| format.to_string() == frame.param("format")).unwrap_or_default();
    let choices: Choices = frame.params().take()?;
    let text = format.write(&frame.store.cases(filter, format == Format::Markdown).await?.unwrap_or_default(), choices);
    let mut card = Card::new(
        "The fix",
        Snippet::new("Read it before you apply it: a denial may be the system working as meant.", &text),
    );
    for (other, name) in Format::VARIANTS.iter().zip(["RBAC", "OLM", "kubebuilder", "Bug report"]) {
        card = card.tab(name, frame.with("format", &other.to_string()) + "#the-fix", *other == format);
    }
    for (name, flag, is_on, words) in [
        ("include_risky", "--include-risky", choices.include_risky, "Include risky rights"),
        ("cluster_wide", "--cluster-wide", choices.cluster_wide, "In every namespace"),
    ] {
        if is_on || text.contains(flag) {
            card = card.tab(words, frame.with(name, if is_on { "" } else { "true" }) + "#the-fix", is_on);
        }
    }
    Ok(card)
}

fn clusters(frame: &Frame, detail: &PatternDetail) -> Card {
    let rows = detail.clusters.iter().take(MOST_ROWS).map(|on| {
        vec![
            Cell::link(on.display_name.as_ref().unwrap_or(&on.name), frame.item("clusters", &on.name)),
            rows::course(course(on.recurring, on.active)),
            Cell::number(on.count),
            Cell::time(frame, on.first_seen),
        ]
    });
    let all = frame.link("clusters", &[("pattern", &detail.pattern.id.to_string())]);
    Card::new("Affected clusters", Table::new("Affected clusters", "~Cluster, State, #Denials, ?First seen", rows))
        .link(&format!("All {}", number(detail.clusters.len())), all)
        .half()
}

fn details(detail: &PatternDetail) -> Card {
    let named = |kind: &'static str, items: &[Named]| {
        Vec::from_iter(
            items
                .iter()
                .take(MOST_ROWS)
                .map(|item| vec![kind.into(), item.name.as_str().into(), Cell::number(item.count)]),
        )
    };
    let pods = detail.pods.iter().take(4).map(|pod| vec!["Pod".into(), pod.into(), Cell::default()]).collect();
    let rows = [named("Namespace", &detail.namespaces), named("Object", &detail.names), pods].into_iter().flatten();
    Card::new(
        "Namespaces and names",
        Table::new("Namespaces and names", "Kind, ~Name, #Denials", rows)
            .or("The requests were for the whole cluster."),
    )
    .half()
}

fn samples(detail: &PatternDetail) -> Option<Card> {
    let mut snippets = detail.samples.iter().take(2).map(|sample| {
        let audit_id = sample.audit_id.as_deref().map(|id| format!(", audit ID {id}")).unwrap_or_default();
        Snippet::new(
            format!("{} on {}{audit_id}", sample.time, sample.cluster),
            sample.message.as_deref().unwrap_or("No message was logged."),
        )
    });
    let first = Card::new("Samples", snippets.next()?);
    Some(snippets.fold(first, Card::and))
}

fn decisions(frame: &Frame, decisions: &[Decision]) -> Table {
    let row = |decision: &Decision| {
        let fixes = decision.fixed_in.iter().map(|fix| format!("fixed in {} {}", fix.component, fix.version));
        let terms =
            Vec::from_iter(decision.until.map(|until| format!("ends {}", frame.ago(until))).into_iter().chain(fixes))
                .join(", ");
        let state = Cell::from(decision.state.to_string()).note(terms);
        vec![
            state,
            Cell::maybe(decision.author.as_deref()),
            Cell::maybe(decision.note.as_deref()),
            Cell::outside(decision.link.as_deref()),
            Cell::time(frame, decision.at),
        ]
    };
    Table::new("Triage history", "Set to, By, ~Note, ~Link, When", decisions.iter().map(row)).or("")
}
