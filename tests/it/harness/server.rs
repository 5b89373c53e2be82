//! A running `denywatch serve`.

use std::path::PathBuf;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

use super::{denywatch, eventually, folder};

pub struct Server {
    pub url: String,
    child: Child,
    log: PathBuf,
    client: Client,
}

impl Server {
    pub fn start(database: &str, args: &[&str]) -> Server {
        Server::of(denywatch(&["serve", "--database-url", database, "--listen", "127.0.0.1:0"]).args(args))
    }

    pub fn of(command: &mut Command) -> Server {
        let log = folder().join("log");
        let file = std::fs::File::create(&log).unwrap();
        let child = command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap();
        #[expect(deprecated, reason = "it is the provider that sqlx brings")]
        rustls::crypto::ring::default_provider().install_default().ok();
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
        let mut server = Server { url: String::new(), child, log, client };
        server.url = eventually("the server to listen", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the server has stopped");
            Some(server.log().split_once("listening on ")?.1.split_once('\n')?.0.to_owned())
        });
        server
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url))
    }

    /// The status and text of any path.
    pub fn fetch(&self, path: &str) -> (u16, String) {
        let response = self.request(Method::GET, path).send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    }

    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        let (status, text) = self.fetch(&format!("/api/v1{route}"));
        assert_eq!(status, 200, "{route}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    #[track_caller]
    pub fn items(&self, route: &str) -> Vec<Value> {
        self.get(route)["items"].as_array().unwrap().clone()
    }

    /// The status and body of a request with a JSON body.
    pub fn send(&self, method: Method, route: &str, body: &Value) -> (u16, Value) {
        let response = self.request(method, &format!("/api/v1{route}")).json(body).send().unwrap();
        (response.status().as_u16(), response.json().unwrap_or_default())
    }

    pub fn ingest(&self, cluster: &str, events: &[String]) {
        assert_eq!(
            self.request(Method::POST, &format!("/api/v1/ingest/{cluster}"))
                .body(events.join("\n"))
                .send()
                .unwrap()
                .status(),
            200
        );
    }

    /// Each item's `name` and `count`.
    #[track_caller]
    pub fn counts(&self, route: &str) -> Vec<(String, u64)> {
        let mut counts: Vec<_> = self
            .items(route)
            .iter()
            .map(|item| (item["name"].as_str().unwrap().to_owned(), item["count"].as_u64().unwrap()))
            .collect();
        counts.sort();
        counts
    }

    pub fn denials(&self) -> u64 {
        self.get("/status")["denials"].as_u64().unwrap()
    }

    /// Waits until this many records of the inputs have been dealt with, and gives the status.
    #[track_caller]
    pub fn after_reading(&self, records: usize) -> Value {
        eventually("the records to be read", || {
            let (code, text) = self.fetch("/api/v1/status");
            let status: Value = serde_json::from_str(&text).ok().filter(|_| code == 200)?;
            let counts = status["inputs"].as_array()?.iter().flat_map(|input| {
                ["events", "log_lines", "skipped", "rejected"].map(|kind| input[kind].as_u64().unwrap())
            });
            (counts.sum::<u64>() >= records as u64).then_some(status)
        })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.id() as i32), signal).unwrap();
    }

    /// Asks it to stop, and expects a clean exit.
    pub fn stop(mut self, signal: Signal) {
        self.signal(signal);
        assert!(self.child.wait().unwrap().success());
    }
}

/// Dropping it is `kill -9`.
impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.log());
        }
    }
}
