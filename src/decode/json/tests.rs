//! The block reader against serde_json.

use serde_json::{Value, json};

use super::*;

/// Mostly of the bytes that matter to the reader, and long enough for them to fall on every edge of a block.
fn words(rng: &mut fastrand::Rng) -> String {
    let parts = ["\"", "\\", "\\\\", "{", "}", "[", "]", ":", ",", "n", "\n", "/", "é", "plain text "];
    let rare = if rng.u8(..8) == 0 { "\t\u{1}" } else { "" };
    String::from_iter((0..rng.usize(..40)).map(|_| parts[rng.usize(..parts.len())])) + rare
}

fn value(rng: &mut fastrand::Rng, depth: u8) -> Value {
    let size = rng.usize(..5);
    match rng.u8(..5).max(depth) {
        0 => Value::from_iter((0..size).map(|_| (words(rng), value(rng, depth + 1)))),
        1 => Value::from_iter((0..size).map(|_| value(rng, depth + 1))),
        2 => json!(rng.i32(..)),
        _ => json!(words(rng)),
    }
}

fn read(json: &str) -> Value {
    match json.as_bytes()[0] {
        b'{' => {
            let object = Object::parse(json).unwrap();
            let key = |member: &Member<'_>| string(&format!("\"{}\"", text(member.key()))).unwrap().to_string();
            object.members().map(|member| (key(&member), read(member.value()))).collect()
        }
        b'[' => items(json).unwrap().map(read).collect(),
        b'"' => json!(string(json).unwrap().0),
        _ => json.parse().unwrap(),
    }
}

#[test]
fn it_reads_what_serde_json_writes() {
    let mut rng = fastrand::Rng::with_seed(64);
    for _ in 0..3000 {
        let value = value(&mut rng, 0);
        for json in [format!("{value}"), format!("{value:#}")] {
            assert_eq!(read(&json), value, "{json}");
        }
    }
}

#[test]
fn a_cut_object_is_never_taken_for_whole_when_another_follows_it() {
    let mut rng = fastrand::Rng::with_seed(65);
    for _ in 0..3000 {
        let whole = json!({"a": value(&mut rng, 0), "b": words(&mut rng)}).to_string();
        let glued = format!("{}{whole}", &whole[..whole.floor_char_boundary(rng.usize(1..=whole.len()))]);
        assert!(Object::parse(&glued).is_none(), "{glued}");
    }
}

#[test]
fn keys_are_found_through_escapes_and_dots() {
    let object = Object::parse(r#"{"labels": {"app.k8s.io\/name": "a"}, "labels.none": null}"#).unwrap();
    assert_eq!((object.get("labels.app.k8s.io/name"), object.get("labels.none")), (Some(r#""a""#), None));
    for damaged in [r#"{"a":1 "b":2}"#, r#"{"a",1}"#, r#"{"a":1,}"#, r#"{"a"}"#, r#"{"a":"}"#, "[]"] {
        assert!(Object::parse(damaged).is_none(), "{damaged}");
    }
}
