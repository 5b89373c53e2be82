//! The list of patterns, with its filters and bulk triage.

use askama::Template;
use axum::response::Response;
use strum::VariantArray;

use crate::api::problem::Problem;
use crate::denial::Cause;
use crate::denial::subject::SubjectKind;
use crate::pattern::State;
use crate::store::filter::Filter;
use crate::store::patterns::Sort;
use crate::web::forms::TriageForm;
use crate::web::frame::Frame;
use crate::web::layout::{Card, View};
use crate::web::rows;

const TEXTS: [(&str, &str); 9] = [
    ("operator", "Operator"),
    ("team", "Team"),
    ("subject", "Subject"),
    ("cluster", "Cluster"),
    ("namespace", "Namespace"),
    ("verb", "Verb"),
    ("resource", "Resource"),
    ("since", "Since (RFC 3339)"),
    ("until", "Until (RFC 3339)"),
];

#[derive(Template)]
#[template(path = "filters.html")]
pub struct Filters<'a> {
    frame: &'a Frame,
    choices: [(&'static str, &'static str, Vec<&'static str>); 5],
    carried: Vec<(&'a str, &'a str)>,
    is_narrowed: bool,
}

impl Filters<'_> {
    pub fn new(frame: &Frame) -> Filters<'_> {
        fn names<T: VariantArray + Copy + Into<&'static str>>() -> Vec<&'static str> {
            T::VARIANTS.iter().map(|variant| (*variant).into()).collect()
        }
        let choices = [
            ("cause", "Cause", names::<Cause>()),
            ("state", "State", names::<State>()),
            ("subject_kind", "Kind of subject", names::<SubjectKind>()),
            ("recurring", "Recurring", vec!["true", "false"]),
            ("active", "Active", vec!["true", "false"]),
        ];
        let mut own = Vec::from_iter(TEXTS.iter().map(|(name, _)| *name).chain(choices.iter().map(|(name, ..)| *name)));
        let is_narrowed = own.iter().any(|name| !frame.param(name).is_empty());
        own.push("q");
        Filters { frame, choices, carried: frame.others(&own).collect(), is_narrowed }
    }
}

pub async fn list(frame: Frame) -> Response {
    frame
        .show(async {
            Ok(View::new("Patterns")
                .scoped()
                .lead("Each is the denials that one change would fix. A recurring one has stopped once it is no longer seen; one that never recurred is recent or brief.")
                .card(card(&frame).await?))
        })
        .await
}

async fn card(frame: &Frame) -> Result<Card, Problem> {
    let (mut filter, sort, paging) = frame.listing()?;
    // Whoever searches or picks a kind means to find it, noise or not.
    let is_searching =
        ["q", "subject", "subject_kind", "cause", "state"].iter().any(|name| !frame.param(name).is_empty());
    filter.noise = filter.noise.or((!is_searching).then_some(false));
    let page = frame.store.patterns(&filter, sort, &paging).await?;
    let table = rows::patterns(frame, "Patterns", &page.items, &filter, true)
        .await?
        .or("No pattern matches. There may be some under Noise.");
    let card = Card::new("Matching patterns", Filters::new(frame))
        .and(table.sortable(frame).paged(frame, page.next_cursor.as_deref()))
        .and(TriageForm { frame, pattern: None });
    let card = card.tab("Failures", frame.with("noise", "false"), filter.noise == Some(false)).tab(
        "Noise",
        frame.with("noise", "true"),
        filter.noise == Some(true),
    );
    Ok(card.link("CSV", frame.csv("patterns", &filter)))
}

/// The patterns of one operator, account or cluster.
pub async fn of(frame: &Frame, filter: &Filter, narrowing: (&str, &str)) -> Result<Card, Problem> {
    let page = frame.store.patterns(filter, Sort::Rank, &frame.paging()?).await?;
    let table = rows::patterns(frame, "Patterns", &page.items, filter, false)
        .await?
        .or("No denials.")
        .paged(frame, page.next_cursor.as_deref());
    Ok(Card::new("Its patterns", table).link("Filter and triage", frame.link("patterns", &[narrowing])))
}
