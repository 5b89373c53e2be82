//! Signing in to the dashboard with a token.

use askama::Template;
use axum::body::Body;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{Html, IntoResponse, Redirect, Response};

use super::forms::Fields;
use super::frame::Frame;
use super::layout::{Card, View};
use crate::api::App;
use crate::api::access::COOKIE;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct Form<'a> {
    root: &'a str,
    back: &'a str,
}

fn form(frame: &Frame, lead: &str, back: &str) -> Response {
    let view = View::new("Sign in").lead(lead).card(Card::new("With a token", Form { root: &frame.root, back }));
    (
        StatusCode::UNAUTHORIZED,
        [(header::CONTENT_SECURITY_POLICY, super::POLICY), (header::WWW_AUTHENTICATE, "Bearer")],
        Html(view.html(frame)),
    )
        .into_response()
}

/// Stands in for any page, until its reader has signed in.
pub fn page(app: &App, request: Parts) -> Response {
    let frame = Frame::new(&request, app);
    form(
        &frame,
        "You need a token that has the scope read.",
        &if request.method.is_safe() { frame.here() } else { String::new() },
    )
}

pub async fn sign_in(State(app): State<App>, frame: Frame, headers: HeaderMap, body: Body) -> Response {
    let fields = match Fields::read(body).await {
        Ok(fields) => fields,
        Err(problem) => return frame.problem(&problem),
    };
    let Some(session) = app.access.session(&fields.get("token").unwrap_or_default(), frame.now) else {
        return form(
            &frame,
            "That token is not known, or lacks the scope read.",
            &fields.get("back").unwrap_or_default(),
        );
    };
    let is_https = app.access.is_tls || headers.get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
    // With no Path, the cookie is for the folder of this route, which is the path prefix.
    (
        [(
            header::SET_COOKIE,
            format!("{COOKIE}={session}; HttpOnly; SameSite=Lax{}", if is_https { "; Secure" } else { "" }),
        )],
        fields.back(&frame),
    )
        .into_response()
}

pub async fn sign_out(frame: Frame) -> Response {
    ([(header::SET_COOKIE, format!("{COOKIE}=; Max-Age=0"))], Redirect::to(&frame.root)).into_response()
}
