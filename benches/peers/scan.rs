//! `scan` against DuckDB's group-by, on a file that is in the page cache.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::{denywatch, folder, run as run_denywatch};
use crate::usage::peak_megabytes;
use crate::{ROUNDS, quantile};

const COLUMNS: &str = "{verb: 'VARCHAR', user: 'STRUCT(username VARCHAR)', objectRef: 'STRUCT(resource VARCHAR, apiGroup VARCHAR, namespace VARCHAR)', responseStatus: 'STRUCT(code INTEGER)'}";
const SHAPE: &str = r#"{"verb": "VARCHAR", "user": {"username": "VARCHAR"}, "objectRef": {"resource": "VARCHAR", "apiGroup": "VARCHAR", "namespace": "VARCHAR"}, "responseStatus": {"code": "INTEGER"}}"#;

pub fn run() {
    for (events, percent, envelope) in [
        (1_000_000, 1, "raw"),
        (1_000_000, 100, "raw"),
        (1_000_000, 1, "openshift"),
        (1_000_000, 1, "eks"),
        (10_000_000, 1, "raw"),
    ] {
        let path = folder().join("audit.log").display().to_string();
        run_denywatch(&[
            "simulate",
            "-o",
            &path,
            "--clusters",
            "200",
            "--history",
            "1h",
            "--events",
            &events.to_string(),
            "--denials",
            &percent.to_string(),
            "--envelope",
            envelope,
        ])
        .ok();
        // Neither side is to pay for writing the file back, or for reading it from the disk.
        let mut file = std::fs::File::open(&path).unwrap();
        file.sync_all().and_then(|()| std::io::copy(&mut file, &mut std::io::sink())).unwrap();
        let mut duckdb = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.cache/duckdb/bin/duckdb"));
        duckdb.args(["-json", "-c", &query(&path, envelope)]);
        let mut commands = [denywatch(&["scan", "-o", "json", &path]), duckdb];
        let rounds = Vec::from_iter(
            (0..if events > 1_000_000 { 1 } else { ROUNDS })
                .map(|_| commands.each_mut().map(|command| measure(command, events / 100 * percent))),
        );
        let [(ours, our_memory), (theirs, their_memory)] =
            [0, 1].map(|side| (quantile(rounds.iter().map(|round| round[side].0), 0.5), rounds[0][side].1));
        let size = std::fs::metadata(&path).unwrap().len() / events;
        println!(
            "{events} {envelope} events of {size} bytes, {percent}% denials: {ours:.2} s and {our_memory:.0} MB; DuckDB {theirs:.2} s and {their_memory:.0} MB; {:.1}x",
            theirs / ours
        );
        std::fs::remove_file(&path).unwrap();
    }
}

fn query(path: &str, envelope: &str) -> String {
    let read = |columns: &str| format!("read_json('{path}', format = 'newline_delimited', columns = {columns})");
    let events = match envelope {
        "eks" => format!(
            "SELECT unnest(json_transform(logged.message, '{SHAPE}')) FROM (SELECT unnest(logEvents) AS logged FROM {}) WHERE contains(logged.message, ':403')",
            read("{logEvents: 'STRUCT(message VARCHAR)[]'}")
        ),
        _ => format!("FROM {}", read(COLUMNS)),
    };
    format!(
        r#"SELECT "user".username, verb, objectRef.resource, objectRef.apiGroup, objectRef.namespace, count(*) AS count FROM ({events}) WHERE responseStatus.code = 403 GROUP BY ALL"#
    )
}

/// Seconds and peak megabytes.
fn measure(command: &mut Command, denials: u64) -> (f64, f64) {
    let out = folder().join("out");
    let (began, mut peak) = (Instant::now(), 0.0);
    let mut child = command.stdout(std::fs::File::create(&out).unwrap()).stderr(Stdio::null()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() {
        peak = peak_megabytes(child.id()).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(4));
    }
    let (seconds, answer) =
        (began.elapsed().as_secs_f64(), serde_json::from_slice::<Value>(&std::fs::read(out).unwrap()).unwrap());
    assert_eq!(
        answer
            .get("items")
            .unwrap_or(&answer)
            .as_array()
            .unwrap()
            .iter()
            .map(|row| row["count"].as_u64().unwrap())
            .sum::<u64>(),
        denials
    );
    (seconds, peak)
}
