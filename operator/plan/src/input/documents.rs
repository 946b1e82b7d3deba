//! From files and folders to untyped documents.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use rampmeter_report::count;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{
    DuplicateKeyPolicy, Error, NonFiniteFloatPolicy, Spanned, UserMessageFormatter,
};
use walkdir::{DirEntry, WalkDir};

use crate::warnings::{Reason, Warnings};

pub const STANDARD_INPUT: &str = "-";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const MAX_FILE_BYTES: usize = 256 << 20;
/// The deepest schemas in real CRDs have about 50 levels.
const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 20_000_000;
const MAX_VALUES_FROM_ALIASES: usize = 1_000_000;

pub struct Document {
    pub line: u64,
    pub value: Value,
}

/// The path itself, or the manifests at any depth in a folder.
pub fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new(STANDARD_INPUT) || !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let is_shown =
        |it: &DirEntry| it.depth() == 0 || !it.file_name().as_encoded_bytes().starts_with(b".");
    let mut files = Vec::new();
    for entry in
        WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown)
    {
        let entry = entry.map_err(|error| anyhow!("{error}"))?;
        let extension = entry.path().extension().unwrap_or_default();
        if entry.file_type().is_file()
            && EXTENSIONS.iter().any(|it| extension.eq_ignore_ascii_case(it))
        {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

pub fn read(path: &Path, name: &str, warnings: &mut Warnings) -> Result<Vec<Document>> {
    let file: Box<dyn Read> = match path == Path::new(STANDARD_INPUT) {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    let text = io::read_to_string(DecodeReaderBytes::new(file).take(MAX_FILE_BYTES as u64 + 1))?;
    ensure!(text.len() <= MAX_FILE_BYTES, "it is larger than the limit of 256 MiB");
    // As for kubectl, JSON may be several objects in a row, which is not valid YAML.
    if text.trim_start().starts_with(['{', '[']) && !text.trim_start().starts_with("{{") {
        return json(&text).or_else(|error| yaml(&text, name, warnings).map_err(|_| error));
    }
    yaml(&text, name, warnings)
}

fn json(text: &str) -> Result<Vec<Document>> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut counted, mut line) = (Vec::new(), 0, 1);
    loop {
        let start = text.len() - text[values.byte_offset()..].trim_start().len();
        let Some(value) = values.next() else { return Ok(documents) };
        line += text[counted..start].matches('\n').count() as u64;
        counted = start;
        documents.push(Document { line, value: value? });
    }
}

fn yaml(text: &str, name: &str, warnings: &mut Warnings) -> Result<Vec<Document>> {
    let parsed = match parse_yaml(text, DuplicateKeyPolicy::Error) {
        // Charts often repeat a label, and Helm lets the last one win. But a repeat in the first
        // column means that a `---` is missing, which would lose a whole object.
        Err(error @ Error::DuplicateMappingKey { location, .. }) if location.column() > 1 => {
            let cause = explain(&error, text);
            let message = format!("{name}: {cause}. Of keys that repeat, the last one counts.");
            warnings.add(Reason::DuplicateKey, message);
            parse_yaml(text, DuplicateKeyPolicy::LastWins)
        }
        parsed => parsed,
    };
    let documents = parsed.map_err(|error| anyhow!(explain(&error, text)))?;
    Ok(documents
        .into_iter()
        .map(|it| Document { line: it.referenced.line(), value: it.value })
        .collect())
}

#[allow(clippy::result_large_err, reason = "the library's type")]
fn parse_yaml(
    text: &str,
    duplicate_keys: DuplicateKeyPolicy,
) -> Result<Vec<Spanned<Value>>, Error> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 3 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_recorded_anchor_events: MAX_VALUES_FROM_ALIASES,
            max_aliases: MAX_VALUES_FROM_ALIASES,
            max_merge_keys: MAX_VALUES_FROM_ALIASES,
            max_total_scalar_bytes: MAX_FILE_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_VALUES_FROM_ALIASES },
        duplicate_keys: duplicate_keys,
        emit_comments: false,
        legacy_octal_numbers: true,
        // An unquoted commit hash may look like a float that is too large.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        // The lines around an error may belong to a Secret.
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
}

fn explain(error: &Error, text: &str) -> String {
    if let Some(limit) = broken_limit(error) {
        return format!("line {}: {limit}", error.location().map_or(1, |it| it.line()));
    }
    let cause = error.render_with_formatter(&UserMessageFormatter);
    let at = error.location().map_or(0, |it| it.line() as usize);
    let has = |line: usize, part: &str| {
        line.checked_sub(1).and_then(|it| text.lines().nth(it)).is_some_and(|it| it.contains(part))
    };
    if has(at, "{{") {
        return format!("{cause}; if this is a chart, pass the output of `helm template`");
    }
    // It makes a key and its value one word, which the parser may notice only a line later.
    match [at.saturating_sub(1), at].into_iter().find(|&line| has(line, "\u{a0}")) {
        Some(line) => format!("{cause}; line {line} has a no-break space, as from a web page"),
        None => cause,
    }
}

/// The library names its own counters, which mean nothing to a user.
fn broken_limit(error: &Error) -> Option<String> {
    use BudgetBreach::{Depth, Nodes, RecordedAnchorEvents};
    let (what, limit) = match error {
        Error::AliasError { error, .. } => return broken_limit(error),
        Error::Budget { breach: Depth { .. }, .. } => ("there are more levels", MAX_DEPTH),
        Error::Budget { breach: Nodes { .. }, .. } => ("there are more values", MAX_VALUES),
        Error::Budget { breach: RecordedAnchorEvents { .. }, .. }
        | Error::AliasReplayLimitExceeded { .. } => {
            ("aliases expand to more values", MAX_VALUES_FROM_ALIASES)
        }
        _ => return None,
    };
    Some(format!("{what} than the limit of {}", count(limit as u64)))
}
