//! Reads files of any size on every core. One thread reads and splits; all of them decode.

mod kind;
mod report;
mod walk;

use std::io::Read;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, SyncSender, TrySendError, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indicatif::ProgressBar;

pub use report::Report;
use walk::Skip;

use crate::batch::Batch;
use crate::cluster::NameSource;
use crate::decode::split::{Piece, Splitter, entry};
use crate::decode::{Context, Decoder, Place, Rules};
use crate::time::Time;

/// Small enough to stay in a core's cache from being read to being decoded.
const CHUNK_BYTES: usize = 256 << 10;

pub struct Job<'a> {
    pub paths: &'a [PathBuf],
    pub cluster: Option<&'a str>,
    pub rules: Arc<Rules>,
    pub progress: ProgressBar,
}

/// Whole records of one file.
struct Chunk {
    file: usize,
    path: Arc<str>,
    bytes: Vec<u8>,
    pieces: Vec<Piece>,
}

struct Work<'a> {
    job: &'a Job<'a>,
    sink: &'a (dyn Fn(Batch) -> Result<()> + Sync),
    report: Mutex<Report>,
    spare_buffers: Mutex<Vec<Vec<u8>>>,
    failure: Mutex<Option<anyhow::Error>>,
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Job<'_> {
    /// Gives batches to `sink` from several threads, in no certain order. Fails if nothing could be read.
    pub fn run(&self, sink: &(dyn Fn(Batch) -> Result<()> + Sync)) -> Result<Report> {
        let work = Work {
            job: self,
            sink,
            report: Mutex::default(),
            spare_buffers: Mutex::default(),
            failure: Mutex::default(),
        };
        let helpers = std::thread::available_parallelism().map_or(0, |cores| cores.get() - 1);
        let (sender, receiver) = sync_channel(2 * helpers);
        let receiver = Mutex::new(receiver);
        std::thread::scope(|threads| {
            for _ in 0..helpers {
                threads.spawn(|| work.help(&receiver));
            }
            let sender = sender;
            walk::walk(self.paths, self.rules.limits.unpacked_bytes, &self.progress, &mut |path, content| {
                work.file(path, content, &sender)
            })
        })?;
        self.progress.finish_and_clear();
        match locked(&work.failure).take() {
            Some(failure) => Err(failure),
            None => std::mem::take(&mut *locked(&work.report)).checked(),
        }
    }
}

impl Work<'_> {
    fn help(&self, chunks: &Mutex<Receiver<Chunk>>) {
        let next = || locked(chunks).recv().ok();
        while let Some(chunk) = next() {
            self.decode(chunk);
        }
    }

    fn file(&self, path: &str, content: walk::Content<'_>, helpers: &SyncSender<Chunk>) {
        match content {
            Ok(reader) => {
                let file = locked(&self.report).begin(path);
                if let Err(error) = self.split(file, path.into(), reader, helpers) {
                    locked(&self.report).trouble(path, format!("it stops early: {error}"));
                }
            }
            Err(Skip::Unreadable(reason)) => locked(&self.report).trouble(path, reason),
            Err(Skip::PassedOver) => locked(&self.report).passed_over += 1,
        }
    }

    /// What was read before an error is still decoded.
    fn split(
        &self,
        file: usize,
        path: Arc<str>,
        reader: &mut dyn Read,
        helpers: &SyncSender<Chunk>,
    ) -> std::io::Result<()> {
        let mut splitter = Splitter::new(self.job.rules.limits.record_bytes);
        let (mut bytes, mut filled) = (self.buffer(0), 0);
        while locked(&self.failure).is_none() {
            let outcome = fill(reader, &mut bytes, &mut filled);
            let is_last = filled < bytes.len();
            let mut pieces = Vec::new();
            let mut done = splitter.split(&bytes[..filled], is_last, |piece| pieces.push(piece));
            // The parts of one line must reach one decoder.
            let whole = pieces
                .iter()
                .rposition(|piece| !entry::is_partial(&bytes[piece.range.clone()]))
                .map_or(0, |last| last + 1);
            if let Some(first_part) = pieces
                .get(whole)
                .filter(|part| !is_last && filled - part.range.start <= self.job.rules.limits.record_bytes)
            {
                splitter.go_back_to(first_part);
                done = first_part.range.start;
                pieces.truncate(whole);
            }
            let mut next = self.buffer(filled - done);
            next[..filled - done].copy_from_slice(&bytes[done..filled]);
            filled -= done;
            let chunk = Chunk { file, path: path.clone(), bytes: std::mem::replace(&mut bytes, next), pieces };
            if let Err(TrySendError::Full(chunk) | TrySendError::Disconnected(chunk)) = helpers.try_send(chunk) {
                self.decode(chunk);
            }
            if is_last {
                self.recycle(bytes);
                return outcome;
            }
        }
        Ok(())
    }

    /// A buffer with room for `kept` bytes and as many again, so a long record is scanned only a few times.
    fn buffer(&self, kept: usize) -> Vec<u8> {
        let spare = (2 * kept <= CHUNK_BYTES).then(|| locked(&self.spare_buffers).pop()).flatten();
        spare.unwrap_or_else(|| vec![0; CHUNK_BYTES.max(2 * kept)])
    }

    fn recycle(&self, buffer: Vec<u8>) {
        if buffer.len() == CHUNK_BYTES {
            locked(&self.spare_buffers).push(buffer);
        }
    }

    fn decode(&self, chunk: Chunk) {
        let mut decoder = Decoder::new(self.job.rules.clone(), Time::now());
        for piece in &chunk.pieces {
            let context = Context::new(Place::File { path: &chunk.path, line: piece.line });
            decoder.file_piece(piece, &chunk.bytes, context.named(self.job.cluster, NameSource::Caller));
        }
        self.recycle(chunk.bytes);
        let batch = decoder.finish();
        // A file that is no log at all is skipped as a whole, and leaves no rejected records.
        let is_log = locked(&self.report).add(chunk.file, &batch);
        if is_log && let Err(error) = (self.sink)(batch) {
            locked(&self.failure).get_or_insert(error);
        }
    }
}

/// Reads until `buffer` is full, or the stream ends or fails.
fn fill(reader: &mut dyn Read, buffer: &mut [u8], filled: &mut usize) -> std::io::Result<()> {
    while *filled < buffer.len() {
        match reader.read(&mut buffer[*filled..]) {
            Ok(0) => break,
            Ok(count) => *filled += count,
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
