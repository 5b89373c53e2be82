//! The dashboard in a real browser. The tests themselves are in `tools/browser`.

use std::process::Command;

#[test]
#[ignore = "needs Chromium"]
fn the_dashboard_works_in_chromium() {
    let output = Command::new("node")
        .args(["--test", "tools/browser/dashboard.test.js"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .env("DENYWATCH", env!("CARGO_BIN_EXE_denywatch"))
        .output()
        .expect("node should start: run `tools/install browser`");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{stdout}{stderr}");
}
