//! Reads files and folders of records on all cores.

mod json;
mod listing;
mod open;
mod records;

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rampmeter_quota::Pool;
use rayon::prelude::*;

use self::listing::{Listing, name};
use self::open::open;
pub use self::records::Record;
use crate::ledger::{Ledger, Trail};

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

fn progress_bar(bytes: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
