//! Triage and mutes.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;

use super::App;
use super::body::JsonBody;
use super::caller::Caller;
use super::params::{Params, Segment};
use super::problem::{Problem, ensure};
use crate::cluster::Selector;
use crate::id::Id;
use crate::pattern;
use crate::store::page::{Page, Paging};
use crate::store::triage::{Decision, Mute};
use crate::time::Time;
use crate::upgrade::version;

/// Sets a pattern's state. Earlier decisions stay in its history.
#[utoipa::path(put, path = "/patterns/{id}/triage", operation_id = "triage_pattern", params(("id" = Id, Path)), request_body = Decision,
    responses((status = 200, description = "The decision as it was stored", body = Decision)))]
pub async fn decide(
    State(app): State<App>,
    id: Segment,
    caller: Caller,
    JsonBody(decision): JsonBody<Decision>,
) -> Result<Json<Decision>, Problem> {
    let decision = checked_decision(decision, &caller, app.store.now())?;
    if app.store.decide(&[id.id("pattern")?], &decision).await? == 0 {
        Err(id.unknown("pattern"))
    } else {
        Ok(Json(decision))
    }
}

pub fn checked_decision(mut decision: Decision, caller: &Caller, now: Time) -> Result<Decision, Problem> {
    check_remarks(&decision.author, &decision.note, &decision.link)?;
    ensure(
        decision.until.is_none() || matches!(decision.state, pattern::State::Muted | pattern::State::Acknowledged),
        "until goes only with muted or acknowledged",
    )?;
    ensure(decision.fixed_in.len() <= 50, "fixed_in has at most 50 versions")?;
    for fix in &mut decision.fixed_in {
        ensure((1..=253).contains(&fix.component.len()), "each of fixed_in needs a component")?;
        fix.version = version::clean(&fix.version)
            .filter(|version| version.starts_with(|c: char| c.is_ascii_digit()))
            .ok_or_else(|| Problem::bad_request("each of fixed_in needs a version such as 4.5.0"))?
            .to_owned();
    }
    Ok(Decision { author: Some(caller.author(decision.author)), at: Some(now), ..decision })
}

fn check_remarks(author: &Option<String>, note: &Option<String>, link: &Option<String>) -> Result<(), Problem> {
    ensure(
        [author, note, link].into_iter().flatten().all(|text| text.len() <= 4000),
        "author, note and link have at most 4,000 bytes",
    )?;
    ensure(link.as_deref().is_none_or(crate::words::is_web_link), "link must be an http or https URL")
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Ended {
    /// List the mutes that have ended or were deleted instead.
    ended: Option<bool>,
}

/// The mutes by matcher that are in force.
#[utoipa::path(get, path = "/mutes", operation_id = "list_mutes", params(Ended, Paging), responses((status = 200, description = "A page of them", body = Page<Mute>)))]
pub async fn mutes(State(app): State<App>, mut params: Params) -> Result<Json<Page<Mute>>, Problem> {
    Ok(Json(app.store.mutes(params.take::<Ended>()?.ended.unwrap_or(false), &params.last()?).await?))
}

/// Mutes every pattern that matches, now or later.
#[utoipa::path(post, path = "/mutes", operation_id = "create_mute", request_body = Mute, responses((status = 201, description = "The mute", body = Mute)))]
pub async fn mute(
    State(app): State<App>,
    caller: Caller,
    JsonBody(mute): JsonBody<Mute>,
) -> Result<(StatusCode, Json<Mute>), Problem> {
    Ok((StatusCode::CREATED, Json(app.store.mute(&checked_mute(mute, &caller)?).await?)))
}

pub fn checked_mute(mute: Mute, caller: &Caller) -> Result<Mute, Problem> {
    check_remarks(&mute.author, &mute.note, &mute.link)?;
    let texts = Vec::from_iter(
        [&mute.operator, &mute.subject, &mute.verb, &mute.resource, &mute.namespace, &mute.cluster, &mute.selector]
            .into_iter()
            .flatten(),
    );
    ensure(
        !texts.is_empty() || mute.pattern.is_some() || mute.cause.is_some(),
        "a mute needs something to match, such as operator or subject",
    )?;
    ensure(
        texts.iter().all(|text| (1..=512).contains(&text.len()) && text.matches('*').count() <= 5),
        "what a mute matches has 1 to 512 bytes, and at most 5 stars",
    )?;
    if let Some(Err(error)) = mute.selector.as_deref().map(str::parse::<Selector>) {
        return Err(Problem::bad_request(format!("selector: {error}")));
    }
    Ok(Mute { author: Some(caller.author(mute.author)), ..mute })
}

/// Ends a mute.
#[utoipa::path(delete, path = "/mutes/{id}", operation_id = "delete_mute", params(("id" = i64, Path)), responses((status = 204, description = "It has ended")))]
pub async fn unmute(
    State(app): State<App>,
    id: Segment,
    caller: Caller,
    params: Params,
) -> Result<StatusCode, Problem> {
    params.finish()?;
    if app.store.unmute(id.id("mute")?, &caller.author(None)).await? {
        Ok(StatusCode::NO_CONTENT)
    } else {
        Err(id.unknown("mute"))
    }
}
