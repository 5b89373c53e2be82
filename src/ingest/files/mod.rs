//! Reads files of any size on every core. One thread reads and splits; all of them decode.

mod kind;
mod report;
mod walk;

use std::io::Read;
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, TrySendError, sync_channel};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use indicatif::ProgressBar;

pub use report::Report;
use walk::Skip;

use super::locked;
use crate::batch::Batch;
use crate::cluster::NameSource;
use crate::decode::split::{Piece, Splitter, entry};
use crate::decode::{Context, Decoder, Place, Rules};
use crate::time::Time;

/// Small enough to stay in a core's cache from being read to being decoded.
const CHUNK_BYTES: usize = 256 << 10;
/// A batch starts each cluster anew, so it ends only at one of these, or with its file.
const BATCH_CHUNKS: usize = 256;
const BATCH_DENIALS: u64 = 1000;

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

/// What one thread has decoded of one file, and not yet handed on.
struct Worker<'a> {
    work: &'a Work<'a>,
    decoder: Decoder,
    file: usize,
    chunks: usize,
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
                threads.spawn(|| Worker::new(&work).help(&receiver));
            }
            let (sender, mut own) = (sender, Worker::new(&work));
            // When the helpers are all busy, the thread that reads decodes too.
            let mut decode = |chunk| {
                if let Err(TrySendError::Full(chunk) | TrySendError::Disconnected(chunk)) = sender.try_send(chunk) {
                    own.decode(chunk);
                }
            };
            walk::walk(self.paths, self.rules.limits.unpacked_bytes, &self.progress, &mut |path, content| {
                work.file(path, content, &mut decode)
            })
            .map(|()| own.hand_on())
        })?;
        self.progress.finish_and_clear();
        match locked(&work.failure).take() {
            Some(failure) => Err(failure),
            None => std::mem::take(&mut *locked(&work.report)).checked(),
        }
    }
}

impl Work<'_> {
    fn file(&self, path: &str, content: walk::Content<'_>, decode: &mut dyn FnMut(Chunk)) {
        match content {
            Ok(reader) => {
                let file = locked(&self.report).begin(path);
                if let Err(error) = self.split(file, path.into(), reader, decode) {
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
        decode: &mut dyn FnMut(Chunk),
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
            decode(Chunk { file, path: path.clone(), bytes: std::mem::replace(&mut bytes, next), pieces });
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
}

impl<'a> Worker<'a> {
    fn new(work: &'a Work<'a>) -> Worker<'a> {
        Worker { work, decoder: Decoder::new(work.job.rules.clone(), Time::now()), file: 0, chunks: 0 }
    }

    fn help(mut self, chunks: &Mutex<Receiver<Chunk>>) {
        let next = || locked(chunks).recv().ok();
        while let Some(chunk) = next() {
            self.decode(chunk);
        }
        self.hand_on();
    }

    fn decode(&mut self, chunk: Chunk) {
        if chunk.file != self.file {
            self.hand_on();
        }
        (self.file, self.chunks, self.decoder.now) = (chunk.file, self.chunks + 1, Time::now());
        for piece in &chunk.pieces {
            let context = Context::new(Place::File { path: &chunk.path, line: piece.line });
            self.decoder.file_piece(piece, &chunk.bytes, context.named(self.work.job.cluster, NameSource::Caller));
        }
        self.decoder.give_up_on_parts();
        self.work.recycle(chunk.bytes);
        if self.chunks >= BATCH_CHUNKS || self.decoder.batch().read.denials >= BATCH_DENIALS {
            self.hand_on();
        }
    }

    fn hand_on(&mut self) {
        if std::mem::take(&mut self.chunks) == 0 {
            return;
        }
        let (Work { report, sink, failure, .. }, batch) = (self.work, self.decoder.finish());
        // A file that is no log at all is skipped as a whole, and leaves no rejected records.
        let is_log = locked(report).add(self.file, &batch);
        if is_log && let Err(error) = sink(batch) {
            locked(failure).get_or_insert(error);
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
