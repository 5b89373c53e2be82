//! Keeps another site's page from changing anything through its reader's browser.

use axum::http::{HeaderMap, header};

/// Browsers say where a request comes from, and pages cannot forge that. Other clients say nothing.
pub fn is_cross_site(headers: &HeaderMap) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    match (text("sec-fetch-site"), text(header::ORIGIN.as_str())) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => {
            origin.split_once("://").map(|(_, host)| host) != text("x-forwarded-host").or(text(header::HOST.as_str()))
        }
        (None, None) => false,
    }
}
