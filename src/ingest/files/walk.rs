//! Finds the streams of records in what the user named.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::ProgressBar;

/// A stream of records, or the reason that there is none.
pub type Content<'a> = Result<&'a mut dyn Read, String>;

pub fn walk(paths: &[PathBuf], progress: &ProgressBar, visit: &mut dyn FnMut(&str, Content<'_>)) -> Result<()> {
    let mut files = Vec::new();
    for path in paths {
        progress.inc_length(fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?.len());
        files.push((
            path.display().to_string(),
            File::open(path).with_context(|| format!("cannot read {}", path.display()))?,
        ));
    }
    for (name, file) in files {
        let mut reader = BufReader::new(progress.wrap_read(file));
        if reader.fill_buf().is_ok_and(|start| start.starts_with(&[0x1f, 0x8b])) {
            visit(&name, Ok(&mut flate2::bufread::MultiGzDecoder::new(reader)));
        } else {
            visit(&name, Ok(&mut reader));
        }
    }
    Ok(())
}
