//! Steps through a JSON stream of any length in constant memory.
//!
//! serde_json parses slices several times as fast as readers. So this follows only the punctuation
//! of the outer lists and objects, and hands serde_json each value in them as a slice.

use std::io::{self, Read};

use anyhow::{Error, Result, anyhow};
use serde::de::DeserializeOwned;

const CHUNK: usize = 128 << 10;
/// CloudTrail keeps a whole record under 1 MiB.
const MAX_VALUE_BYTES: usize = 16 << 20;

pub struct Json<R> {
    source: R,
    ended: bool,
    window: Vec<u8>,
    /// How much of the window has been consumed.
    at: usize,
    /// Where the window begins in the stream.
    origin: Place,
}

#[derive(Clone, Copy, Default)]
struct Place {
    lines_before: usize,
    bytes_into_line: usize,
}

impl Place {
    fn after(self, bytes: &[u8]) -> Self {
        let lines_before = self.lines_before + memchr::memchr_iter(b'\n', bytes).count();
        let bytes_into_line = match memchr::memrchr(b'\n', bytes) {
            Some(end) => bytes.len() - end - 1,
            None => self.bytes_into_line + bytes.len(),
        };
        Self { lines_before, bytes_into_line }
    }

    fn error(self, cause: &str) -> Error {
        anyhow!("line {}, column {}: {cause}", self.lines_before + 1, self.bytes_into_line + 1)
    }
}

impl Json<io::Empty> {
    pub fn of(text: String) -> Self {
        Self { window: text.into_bytes(), ended: true, ..Self::new(io::empty()) }
    }
}

impl<R: Read> Json<R> {
    pub fn new(source: R) -> Self {
        Self { source, ended: false, window: Vec::new(), at: 0, origin: Place::default() }
    }

    /// An error at the current place.
    pub fn error(&self, cause: &str) -> Error {
        self.origin.after(&self.window[..self.at]).error(cause)
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.window.get(self.at) {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                Some(&byte) => return Ok(Some(byte)),
                None if self.ended => return Ok(None),
                None => self.read_more()?,
            }
        }
    }

    /// Consumes `byte` if it comes next.
    pub fn take(&mut self, byte: u8) -> Result<bool> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    pub fn expect(&mut self, byte: u8) -> Result<()> {
        match self.take(byte)? {
            true => Ok(()),
            false => Err(self.unexpected(&format!("`{}`", char::from(byte)))),
        }
    }

    /// Calls `entry` for each entry of a list or object that has been opened, up to `close`.
    pub fn entries(
        &mut self,
        close: u8,
        mut entry: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let mut more = !self.take(close)?;
        while more {
            entry(self)?;
            more = self.take(b',')?;
            if !more && !self.take(close)? {
                return Err(self.unexpected(&format!("`,` or `{}`", char::from(close))));
            }
        }
        Ok(())
    }

    /// The error for whatever [`Json::peek`] has just found.
    pub fn unexpected(&self, wanted: &str) -> Error {
        match self.window.get(self.at) {
            Some(_) => self.error(&format!("expected {wanted}")),
            None => self.error(CUT_SHORT),
        }
    }

    pub fn value<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.peek()?;
        loop {
            let rest = &self.window[self.at..];
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter();
            let (outcome, length) = (values.next(), values.byte_offset());
            let has_all = self.ended || rest.len() > MAX_VALUE_BYTES;
            match outcome {
                // A number that reaches the end of the window may go on beyond it.
                Some(Ok(value)) if length < rest.len() || self.ended => {
                    self.at += length;
                    return Ok(value);
                }
                _ if !has_all => self.read_more()?,
                Some(Err(error)) if !error.is_eof() => return Err(self.locate(&error)),
                _ if self.ended => return Err(self.origin.after(&self.window).error(CUT_SHORT)),
                _ => return Err(self.error("a value is larger than the limit of 16 MiB")),
            }
        }
    }

    fn locate(&self, error: &serde_json::Error) -> Error {
        let mut place = self.origin.after(&self.window[..self.at]);
        if error.line() > 1 {
            place =
                Place { lines_before: place.lines_before + error.line() - 1, bytes_into_line: 0 };
        }
        place.bytes_into_line += error.column().saturating_sub(1);
        let message = error.to_string();
        let cause = message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause);
        // serde quotes a value of the wrong type, and that may be a token.
        match cause.rsplit_once(", expected ") {
            Some((_, wanted)) => place.error(&format!("expected {wanted}")),
            None => place.error(cause),
        }
    }

    /// Doubles what is left in the window, so that a large value is parsed only a few times.
    fn read_more(&mut self) -> Result<()> {
        self.origin = self.origin.after(&self.window[..self.at]);
        self.window.drain(..self.at);
        self.at = 0;
        let room = MAX_VALUE_BYTES + 1 - self.window.len();
        let wanted = self.window.len().max(CHUNK).min(room);
        self.window.reserve(wanted);
        match self.source.by_ref().take(wanted as u64).read_to_end(&mut self.window) {
            Ok(read) => self.ended = read < wanted,
            Err(error) => return Err(self.origin.after(&self.window).error(&error.to_string())),
        }
        Ok(())
    }
}

const CUT_SHORT: &str = "the JSON ends too early; was it cut short?";
