//! The SQL views, the Grafana dashboards and the Prometheus rules. Grafana itself is not run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;
use serde_json::Value;
use sqlx::postgres::PgRow;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};

use crate::harness::{Server, block_on, database, eventually, feed, file, run};

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("dashboards").join(name)
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// A server on a simulated fleet, once it has alerted, and the URL of its database.
fn alerting_fleet() -> (Server, String) {
    let (log, database) = (file("fleet.log", run(&["simulate"]).ok().out), database());
    run(&["import", "--database-url", &database, &log]).ok();
    let server = Server::start(&database, &[]);
    eventually("an alert", || server.items("/alerts").pop());
    (server, database)
}

fn query(db: &mut PgConnection, sql: &str) -> sqlx::Result<Vec<PgRow>> {
    block_on(sqlx::raw_sql(AssertSqlSafe(sql.to_owned())).fetch_all(db))
}

/// What Grafana would send for the last day and all teams.
fn expand(sql: &str) -> String {
    let now = chrono::Utc::now();
    let [from, to] = [now - chrono::TimeDelta::days(1), now].map(|time| format!("'{}'", time.to_rfc3339()));
    let sql = Regex::new(r"\$__timeFilter\((\w+)\)").unwrap().replace_all(sql, format!("$1 BETWEEN {from} AND {to}"));
    sql.replace("$__timeFrom()", &from).replace("$__timeTo()", &to).replace("${team:sqlstring}", "'(none)'")
}

#[test]
fn the_reader_gets_rows_for_every_panel_and_cannot_read_a_table() {
    let (server, database) = alerting_fleet();
    let db = &mut block_on(PgConnection::connect(&database)).unwrap();
    // The second time, the role exists.
    for _ in 0..2 {
        query(db, &text("reader.sql")).unwrap();
    }
    query(db, "SET ROLE denywatch_reader").unwrap();

    let fleet: Value = serde_json::from_str(&text("grafana/fleet.json")).unwrap();
    for variable in fleet["templating"]["list"].as_array().unwrap() {
        assert!(!query(db, variable["query"].as_str().unwrap()).unwrap().is_empty(), "{}", variable["name"]);
    }
    for panel in fleet["panels"].as_array().unwrap() {
        let title = &panel["title"];
        for target in panel["targets"].as_array().unwrap() {
            let sql = expand(target["rawSql"].as_str().unwrap());
            let rows = query(db, &sql).unwrap_or_else(|error| panic!("{title}: {error}"));
            assert!(!rows.is_empty(), "{title} has no rows");
            // A count has a row even when it finds nothing.
            if panel["type"] == "stat" {
                let positive = query(db, &format!("SELECT FROM ({sql}) AS stat (figure) WHERE figure > 0")).unwrap();
                assert_eq!(positive.len(), 1, "{title} is zero");
            }
        }
    }

    for view in ["patterns", "pattern_clusters", "hourly", "daily", "inputs"] {
        let rows = query(db, &format!("SELECT sum(denials)::bigint FROM denywatch_{view}")).unwrap();
        assert_eq!(rows[0].get::<i64, _>(0) as u64, server.denials(), "{view}");
    }
    for row in query(db, "SELECT id FROM denywatch_patterns").unwrap() {
        server.get(&format!("/patterns/{}", row.get::<String, _>(0)));
    }

    for sql in ["SELECT * FROM sample", "DELETE FROM denywatch_clusters"] {
        let error = query(db, sql).unwrap_err();
        assert_eq!(error.as_database_error().unwrap().code().as_deref(), Some("42501"), "{sql}: {error}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn the_rules_pass_their_tests() {
    let ran = feed(Command::new("promtool").args(["test", "rules"]).arg(path("prometheus/rules_test.yml")), b"");
    assert_eq!(ran.code, 0, "{}{}", ran.out, ran.err);
}

#[test]
fn every_metric_of_a_rule_or_panel_exists() {
    let (server, _) = alerting_fleet();
    let (status, metrics) = server.fetch("/metrics");
    assert_eq!(status, 200, "{metrics}");
    let mut served = BTreeSet::new();
    for (family, kind) in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' ')) {
        let suffixes: &[&str] = match kind {
            "counter" => &["_total"],
            "histogram" => &["_bucket", "_sum", "_count"],
            _ => &[""],
        };
        served.extend(suffixes.iter().map(|suffix| format!("{family}{suffix}")));
    }

    let metric = Regex::new(r"denywatch_\w+").unwrap();
    for name in ["prometheus/rules.yml", "grafana/collector.json"] {
        let named: BTreeSet<_> = metric.find_iter(&text(name)).map(|found| found.as_str().to_owned()).collect();
        assert!(!named.is_empty(), "{name} names no metric");
        let missing: Vec<_> = named.difference(&served).collect();
        assert!(missing.is_empty(), "{name} names {missing:?}, which /metrics lacks");
    }
}
