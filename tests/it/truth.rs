//! Logs of real apiservers, against what each request was set up to do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::harness::{database, fixture, fixture_lines, kafka, run};

const VERSIONS: [&str; 2] = ["v1.23", "v1.34"];

fn truth(version: &str) -> Vec<Value> {
    let rows = fixture_lines(&format!("apiserver/{version}.truth.jsonl"))
        .into_iter()
        .map(|row| serde_json::from_str::<Value>(&row).unwrap());
    rows.collect()
}

/// Each single right of some PolicyRules.
pub fn rights(rules: &Value) -> BTreeSet<String> {
    let mut rights = BTreeSet::new();
    for rule in rules.as_array().into_iter().flatten() {
        let list = |key: &str| {
            rule[key].as_array().map_or(vec![""], |items| items.iter().map(|item| item.as_str().unwrap()).collect())
        };
        let lists = ["verbs", "apiGroups", "resources", "resourceNames", "nonResourceURLs"].map(list);
        rights.extend(lists.iter().fold(vec![String::new()], |sofar, list| {
            sofar.iter().flat_map(|start| list.iter().map(move |item| format!("{start}{item}|"))).collect()
        }));
    }
    rights
}

fn described(row: &Value, fields: &[&str]) -> String {
    let values = fields.iter().map(|field| row[*field].to_string().replace("\\u0000", "\u{fffd}"));
    format!("{} {:?}", values.collect::<Vec<_>>().join(" "), rights(&row["missing"]))
}

#[test]
fn scan_gives_each_denial() {
    let fields = [
        "audit_id",
        "subject",
        "impersonator",
        "cause",
        "verb",
        "api_group",
        "resource",
        "subresource",
        "namespace",
        "name",
        "path",
        "permission",
        "missing_roles",
    ];
    let sorted = |rows: Vec<Value>| {
        let mut rows: Vec<String> = rows.iter().map(|row| described(row, &fields)).collect();
        rows.sort();
        rows
    };
    for version in VERSIONS {
        let ran = run(&["scan", "--output", "denials", &fixture(&format!("apiserver/{version}.audit.jsonl.gz"))]).ok();
        for (found, expected) in sorted(ran.json_lines()).iter().zip(sorted(truth(version))) {
            assert_eq!(*found, expected);
        }
        assert_eq!(ran.json_lines().len(), truth(version).len());
        assert!(!ran.out.contains("hunter2"));
    }
}

#[test]
#[ignore = "needs Kafka"]
fn kafka_gives_each_pattern_in_the_api() {
    let fields = ["subject", "cause", "verb", "api_group", "resource", "subresource", "path", "permission"];
    for version in VERSIONS {
        let (topic, log) =
            (kafka::SHARED.topic("truth", 3), fixture_lines(&format!("apiserver/{version}.audit.jsonl.gz")));
        topic.send(&log);
        let server = topic.consumer(&database(), &[]);
        assert_eq!(server.after_reading(log.len())["rejected"], 0);

        let (mut expected, mut found) = (BTreeMap::new(), BTreeMap::new());
        for mut row in truth(version) {
            if row["subject"].as_str().unwrap().starts_with("system:node:") {
                row["subject"] = "system:node:*".into();
            }
            *expected.entry(described(&row, &fields)).or_insert(0) += 1;
        }
        for pattern in server.items("/patterns") {
            *found.entry(described(&pattern, &fields)).or_insert(0) += pattern["count"].as_u64().unwrap();
            assert!(
                !server.get(&format!("/patterns/{}", pattern["id"].as_str().unwrap())).to_string().contains("hunter2")
            );
        }
        assert_eq!(found, expected);
    }
}
