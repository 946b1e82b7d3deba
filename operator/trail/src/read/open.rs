//! From a file to its text, whatever its compression and encoding.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Take};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use super::listing::STANDARD_INPUT;

const GZIP_MAGIC: u8 = 0x1f;
/// Real trails expand 10 to 30 times, and gzip can reach about 1,000.
const MAX_EXPANSION: u64 = 500;
const EXPANSION_ALLOWANCE: u64 = 64 << 20;

/// The file's text in UTF-8.
pub fn open(path: &Path, progress: &ProgressBar) -> io::Result<impl Read> {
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
