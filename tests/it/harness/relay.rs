//! A TCP relay in front of PostgreSQL, which can make it misbehave.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Pass,
    /// It swallows everything, and closes nothing.
    Hang,
    /// The next commit that moves an offset goes through, and its answer does not.
    LoseCommitAnswer,
}

pub struct Relay {
    pub url: String,
    mode: Arc<Mutex<Mode>>,
}

impl Relay {
    pub fn to(database: &str) -> Relay {
        let (listener, mode) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Mode::Pass)));
        let mut url = url::Url::parse(database).unwrap();
        let (port, shared) = (url.port().unwrap(), mode.clone());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        std::thread::spawn(move || {
            listener
                .incoming()
                .flatten()
                .for_each(|client| link(client, TcpStream::connect(("127.0.0.1", port)).unwrap(), &shared))
        });
        Relay { url: url.to_string(), mode }
    }

    pub fn set(&self, mode: Mode) {
        *self.mode.lock().unwrap() = mode;
    }

    pub fn mode(&self) -> Mode {
        *self.mode.lock().unwrap()
    }
}

fn link(client: TcpStream, server: TcpStream, mode: &Arc<Mutex<Mode>>) {
    let has = |bytes: &[u8], word: &[u8]| memchr::memmem::find(bytes, word).is_some();
    let is_moving_offsets = Arc::new(AtomicBool::new(false));
    for (mut from, mut to, is_answer) in
        [(client.try_clone().unwrap(), server.try_clone().unwrap(), false), (server, client, true)]
    {
        let (mode, is_moving_offsets) = (mode.clone(), is_moving_offsets.clone());
        to.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let mut buffer = vec![0; 65536];
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let (bytes, now) = (&buffer[..length], *mode.lock().unwrap());
                is_moving_offsets.fetch_or(has(bytes, b"RETURNING held.topic"), Ordering::SeqCst);
                if now == Mode::LoseCommitAnswer
                    && is_answer
                    && has(bytes, b"COMMIT")
                    && is_moving_offsets.load(Ordering::SeqCst)
                {
                    *mode.lock().unwrap() = Mode::Pass;
                    break;
                }
                if now != Mode::Hang && to.write_all(bytes).is_err() {
                    break;
                }
            }
            to.shutdown(Shutdown::Both).ok();
        });
    }
}
