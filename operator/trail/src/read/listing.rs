//! The files that the user's paths stand for.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rampmeter_report::counted;
use walkdir::WalkDir;

pub const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 4] = ["json", "jsonl", "ndjson", "gz"];

pub struct Listing {
    pub files: Vec<PathBuf>,
    /// Unknown for a pipe.
    pub bytes: Option<u64>,
    pub notes: Vec<String>,
}

impl Listing {
    pub fn of(paths: &[PathBuf]) -> Result<Self> {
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

pub fn name(path: &Path) -> String {
    match path.to_string_lossy().as_ref() {
        STANDARD_INPUT => "standard input".to_owned(),
        path => path.to_owned(),
    }
}
