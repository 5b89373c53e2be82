//! Logs, on standard error.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

pub fn start(format: LogFormat) {
    let wanted =
        std::env::var("DENYWATCH_LOG").or_else(|_| std::env::var("RUST_LOG")).unwrap_or_else(|_| "info".to_owned());
    // These libraries log URLs and their parameters, which can be secrets.
    let filter = EnvFilter::new(format!(
        "{wanted},sqlx=off,sqlx_core=off,sqlx_postgres=off,reqwest=off,hyper_util=off,rdkafka=off,librdkafka=off"
    ));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .with_target(false);
    match format {
        LogFormat::Text => logs.init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
}
