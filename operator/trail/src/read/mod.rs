//! Reads files and folders of records on all cores.

mod json;
mod records;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::PoisonError;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rampmeter_quota::Pool;
use rampmeter_report::counted;
use rayon::prelude::*;
use walkdir::WalkDir;

pub use self::records::Record;
use crate::ledger::{Ledger, Trail};

const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 4] = ["json", "jsonl", "ndjson", "gz"];
const GZIP_MAGIC: u8 = 0x1f;
/// Real trails expand 10 to 30 times, and gzip can reach about 1,000.
const MAX_EXPANSION: u64 = 500;
const EXPANSION_ALLOWANCE: u64 = 64 << 20;
/// A thread hands over this many calls at a time, so a huge file is not held twice.
const BATCH: usize = 1 << 16;

pub fn trail(paths: &[PathBuf], pool: &Pool) -> Result<Trail> {
    let Listing { files, bytes, mut notes } = Listing::of(paths)?;
    let progress = progress_bar(bytes)?;
    let ledger = Mutex::new(Ledger::default());
    let hand_over = |batch| ledger.lock().unwrap_or_else(PoisonError::into_inner).absorb(batch);

    let read_file = |path: &PathBuf| -> Result<bool> {
        let mut batch = Ledger::default();
        let has_next_page = records::read(open(path, &progress)?, &mut |record| {
            batch.add(record, pool);
            if batch.len() == BATCH {
                hand_over(std::mem::take(&mut batch));
            }
        })?;
        hand_over(batch);
        Ok(has_next_page)
    };
    let has_next_page: Vec<bool> = files
        .par_iter()
        .map(|it| read_file(it).with_context(|| name(it)))
        .collect::<Result<_>>()?;

    if let Some((path, _)) = files.iter().zip(has_next_page).find(|&(_, more)| more) {
        notes.push(format!(
            "{} ends with a NextToken, so lookup-events had more pages. Unless you gave those too, \
             calls are missing.",
            name(path)
        ));
    }
    let ledger = ledger.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(ledger.close(files.len(), notes))
}

struct Listing {
    files: Vec<PathBuf>,
    /// Unknown for a pipe.
    bytes: Option<u64>,
    notes: Vec<String>,
}

impl Listing {
    fn of(paths: &[PathBuf]) -> Result<Self> {
        let mut listing = Self { files: Vec::new(), bytes: Some(0), notes: Vec::new() };
        for path in paths {
            if path == Path::new(STANDARD_INPUT) {
                ensure!(!listing.files.contains(path), "standard input can be read only once");
                listing.push(path.clone(), None);
            } else {
                listing.walk(path)?;
            }
        }
        Ok(listing)
    }

    fn walk(&mut self, root: &Path) -> Result<()> {
        let (before, mut skipped) = (self.files.len(), Vec::new());
        for entry in WalkDir::new(root).follow_links(true).sort_by_file_name() {
            let entry = entry.map_err(|error| anyhow::anyhow!("{error}"))?;
            let extension = entry.path().extension().unwrap_or_default();
            let is_log = EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it))
                && !entry.file_name().as_encoded_bytes().starts_with(b".");
            if entry.file_type().is_dir() {
                continue;
            } else if is_log || entry.depth() == 0 {
                let metadata = entry.metadata()?;
                self.push(entry.into_path(), metadata.is_file().then_some(metadata.len()));
            } else {
                skipped.push(entry.into_path());
            }
        }
        let wanted = EXTENSIONS.map(|it| format!("*.{it}")).join(", ");
        ensure!(self.files.len() > before, "{}: no file in it is named {wanted}", name(root));
        if let Some(first) = skipped.first() {
            let files = counted(skipped.len() as u64, "file");
            self.notes
                .push(format!("Skipped {files} not named {wanted}, such as {}.", name(first)));
        }
        Ok(())
    }

    fn push(&mut self, path: PathBuf, bytes: Option<u64>) {
        self.files.push(path);
        self.bytes = self.bytes.zip(bytes).map(|(total, bytes)| total + bytes);
    }
}

fn name(path: &Path) -> String {
    match path.to_string_lossy().as_ref() {
        STANDARD_INPUT => "standard input".to_owned(),
        path => path.to_owned(),
    }
}

fn progress_bar(bytes: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

/// The file's text in UTF-8.
fn open(path: &Path, progress: &ProgressBar) -> io::Result<impl Read> {
    let file: Box<dyn Read> = match path == Path::new(STANDARD_INPUT) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    let mut file = BufReader::with_capacity(64 << 10, progress.wrap_read(file));
    // Names cannot tell: a pipe has none, and browsers unpack a download but keep its `.gz`.
    let bytes: Box<dyn Read> = match file.fill_buf()?.first() {
        Some(&GZIP_MAGIC) => {
            Box::new(Gunzip { decoder: MultiGzDecoder::new(file.take(u64::MAX)), expanded: 0 })
        }
        _ => Box::new(file),
    };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Stops a small file from expanding into hours of work.
struct Gunzip<R> {
    /// The `Take` only counts the compressed bytes.
    decoder: MultiGzDecoder<Take<R>>,
    expanded: u64,
}

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let broken = |error| io::Error::other(format!("the gzip data is broken: {error}"));
        let read = self.decoder.read(buffer).map_err(broken)?;
        self.expanded += read as u64;
        let compressed = u64::MAX - self.decoder.get_ref().limit();
        if self.expanded > EXPANSION_ALLOWANCE.max(compressed * MAX_EXPANSION) {
            return Err(io::Error::other(format!(
                "the gzip data expands more than the limit of {MAX_EXPANSION} times; \
                 if that is right, unpack it first"
            )));
        }
        Ok(read)
    }
}
