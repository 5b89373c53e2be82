//! What every request passes first: its host, its caller, its origin, and the limits on time and concurrency.

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::App;
use super::access::Scope;
use super::caller::Caller;
use super::problem::Problem;

const QUEUE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(55);

/// Apart, so that a flood of one kind leaves room for the other. A write may hold a large body.
static WRITES: Semaphore = Semaphore::const_new(12);
static READS: Semaphore = Semaphore::const_new(24);
/// For the routes that anyone may call.
static STRANGERS: Semaphore = Semaphore::const_new(64);

pub async fn guard(
    State(app): State<App>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Response {
    let path = request.uri().path();
    if matches!(path, "/healthz" | "/readyz") {
        return next.run(request).await;
    }
    let caller = match admit(&app, peer, &request) {
        Ok(caller) => caller,
        Err(problem) if problem.status == 401 && !path.starts_with("/api/") && path != "/metrics" => {
            return (app.sign_in_page)(&app, request.into_parts().0);
        }
        Err(problem) => {
            // Over HTTP/2, an answer to a body that was not read can be lost with its stream.
            timeout(Duration::from_secs(1), axum::body::to_bytes(request.into_body(), 1 << 20)).await.ok();
            return problem.into_response();
        }
    };
    let turns = match Scope::needed(request.method(), request.uri().path()) {
        [] => &STRANGERS,
        [Scope::Read] => &READS,
        _ => &WRITES,
    };
    request.extensions_mut().insert(caller);
    let Ok(_turn) = timeout(QUEUE, turns.acquire()).await else {
        return Problem::new(StatusCode::SERVICE_UNAVAILABLE, "too many requests are under way").into_response();
    };
    timeout(DEADLINE, next.run(request))
        .await
        .unwrap_or_else(|_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the request took too long").into_response())
}

fn admit(app: &App, peer: SocketAddr, request: &Request) -> Result<Caller, Problem> {
    let (headers, forbidden) = (request.headers(), |why: &str| Err(Problem::new(StatusCode::FORBIDDEN, why)));
    let host = request
        .uri()
        .authority()
        .map(|authority| authority.as_str())
        .or_else(|| headers.get(header::HOST)?.to_str().ok())
        .unwrap_or_default();
    if !app.access.allows_host(host) {
        return forbidden("the Host header is not this server's; add the name to allowed_hosts, or give --public-url");
    }
    let (caller, needed) =
        (app.access.caller(headers, peer.ip(), app.store.now()), Scope::needed(request.method(), request.uri().path()));
    // A cookie goes along by itself, so with one the browser must also say that the request is our own page's.
    let is_trusted = is_same_origin(headers, host)
        .unwrap_or(needed.is_empty() || !caller.as_ref().is_some_and(|caller| caller.has_session));
    match caller {
        _ if !request.method().is_safe() && !is_trusted => {
            forbidden("the request did not come from this site's own page")
        }
        caller if needed.is_empty() => Ok(caller.unwrap_or_default()),
        None => Err(Problem::new(StatusCode::UNAUTHORIZED, "a known token is needed, as Authorization: Bearer")),
        Some(caller) if needed.iter().any(|scope| caller.has(*scope)) => Ok(caller),
        Some(_) => forbidden(&format!("this needs the scope {}", needed[0])),
    }
}

/// Browsers say where a request comes from, and pages cannot forge that. Other clients say nothing.
fn is_same_origin(headers: &HeaderMap, host: &str) -> Option<bool> {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let by_origin = || {
        Some(
            text("origin")?
                .split_once("://")
                .is_some_and(|(_, origin)| origin == text("x-forwarded-host").unwrap_or(host)),
        )
    };
    text("sec-fetch-site").map(|site| matches!(site, "same-origin" | "none")).or_else(by_origin)
}
