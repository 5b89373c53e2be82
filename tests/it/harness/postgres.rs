//! One real PostgreSQL for all the tests of a process, and a schema for each.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use secrecy::ExposeSecret;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::local::LocalPostgres;

/// A folder that is removed soon after this process ends, however it ends.
pub static SCRATCH: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let folder = tempfile::Builder::new().prefix("denywatch-test-").tempdir().unwrap().keep();
    let mut janitor = Command::new("sh");
    janitor
        .args(["-c", r#"read -r _; sleep 5; rm -rf "$0""#])
        .arg(&folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    (folder, janitor.spawn().unwrap())
});

/// The URL of an empty schema.
pub async fn new_schema() -> String {
    static SERVER: LazyLock<LocalPostgres> =
        LazyLock::new(|| LocalPostgres::start(&SCRATCH.0.join("postgres")).unwrap());
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let (url, schema) = (SERVER.url.expose_secret(), format!("test_{}", COUNT.fetch_add(1, Ordering::Relaxed)));
    let mut connection = PgConnection::connect(url).await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {schema}"))).execute(&mut connection).await.unwrap();
    format!("{url}?options=-csearch_path%3D{schema}")
}
