//! `/metrics`. No label takes its values from an audit event.

use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use strum::VariantArray;

use super::App;
use crate::input::{Input, InputState};
use crate::limits::OVERFLOW;
use crate::metrics::{Labels, PROCESS};
use crate::store::alerts::AlertKind;
use crate::store::inputs::{Health, Status};

const MOST_INPUTS: usize = 100;

pub async fn measure(request: Request, next: Next) -> Response {
    let (route, began) =
        (request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned(), Instant::now());
    let response = next.run(request).await;
    PROCESS
        .request_duration
        .get_or_create(&vec![("route", route), ("status", response.status().as_str().to_owned())])
        .observe(began.elapsed().as_secs_f64());
    response
}

pub async fn metrics(State(app): State<App>) -> Response {
    let mut registry = Registry::with_prefix("denywatch");
    PROCESS.register(&mut registry);
    let stored = tokio::time::timeout(Duration::from_secs(4), async {
        tokio::try_join!(app.store.status(), app.store.health())
    })
    .await
    .ok()
    .and_then(Result::ok);
    registry.register("database_up", "Whether PostgreSQL answers", ConstGauge::new(i64::from(stored.is_some())));
    if let Some((status, health)) = stored {
        register_fleet(&mut registry, &status, &health);
        register_inputs(&mut registry, status.inputs);
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).ok();
    ([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text).into_response()
}

fn register_fleet(registry: &mut Registry, status: &Status, health: &Health) {
    for (name, help, value) in [
        ("denials", "The denials that are stored", status.denials),
        ("patterns", "The patterns that are stored", status.patterns),
        ("failing_patterns", "Patterns that are recurring, active and not muted", health.failing_patterns),
        ("clusters", "Clusters in service", status.clusters),
        ("silent_clusters", "Clusters in service that are not being heard", health.silent_clusters),
        ("last_evaluation_timestamp_seconds", "When alerts were last evaluated", health.evaluated_at),
        ("outbox_messages", "Messages that wait for a webhook", health.outbox),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    let firing = Family::<Labels, Gauge>::default();
    for kind in AlertKind::VARIANTS {
        firing
            .get_or_create(&vec![("kind", kind.to_string())])
            .set(health.firing.iter().filter(|firing| *firing == kind).count() as i64);
    }
    registry.register("alerts_firing", "The alerts that are firing", firing);
}

fn register_inputs(registry: &mut Registry, mut inputs: Vec<Input>) {
    let [states, lag] = [(); 2].map(|()| Family::<Labels, Gauge>::default());
    let [records, denials, gaps] = [(); 3].map(|()| Family::<Labels, Counter>::default());
    for state in InputState::VARIANTS {
        states
            .get_or_create(&vec![("state", state.to_string())])
            .set(inputs.iter().filter(|input| input.state == *state).count() as i64);
    }
    // The oldest keep their own label, so that no series moves when a topic is added.
    inputs.sort_by_key(|input| input.created_at);
    for (index, input) in inputs.iter().enumerate() {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || ".:_-".contains(c);
        let labels = vec![(
            "input",
            if index < MOST_INPUTS { input.name.replace(|c| !is_plain(c), "_") } else { OVERFLOW.to_owned() },
        )];
        for (outcome, count) in [
            ("event", input.events),
            ("log_line", input.log_lines),
            ("skipped", input.skipped),
            ("rejected", input.rejected),
        ] {
            records
                .get_or_create(&[labels.clone(), vec![("outcome", outcome.to_owned())]].concat())
                .inc_by(count.cast_unsigned());
        }
        denials.get_or_create(&labels).inc_by(input.denials.cast_unsigned());
        gaps.get_or_create(&labels).inc_by(input.gaps.cast_unsigned());
        lag.get_or_create(&labels).inc_by(input.lag.unwrap_or(0));
    }
    registry.register("inputs", "Inputs by their state", states);
    registry.register("input_lag_records", "Records on a topic that are not read yet", lag);
    registry.register("input_records", "Records by what became of them", records);
    registry.register("input_denials", "Denials that were counted", denials);
    registry.register("input_gaps", "Times that records were lost from a topic before they were read", gaps);
}
