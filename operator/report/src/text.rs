//! Tables and paragraphs for a terminal. Whatever goes into them is made safe on the way.

use std::fmt;

use comfy_table::{ContentArrangement, presets};

const WIDEST: usize = 100;
const NARROWEST: usize = 40;

/// The columns that a report may fill.
pub fn width() -> usize {
    let columns = console::Term::stdout().size_checked().map(|(_, columns)| columns.into());
    columns.unwrap_or(WIDEST).clamp(NARROWEST, WIDEST)
}

/// Spells out the characters with which text could move the cursor, or reorder what is shown.
pub fn safe(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A line that opens a section, after an empty one.
pub fn heading(text: &str) -> String {
    format!("\n{}\n", console::style(safe(text)).bold())
}

pub fn paragraph(text: &str) -> String {
    wrapped(text, "", "")
}

pub fn bullet(text: &str) -> String {
    wrapped(text, "- ", "  ")
}

fn wrapped(text: &str, first: &str, rest: &str) -> String {
    let options = textwrap::Options::new(width())
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    textwrap::fill(&safe(text), options) + "\n"
}

/// A table without borders, as kubectl prints them. It displays with a final line end.
pub struct Table(comfy_table::Table);

impl Table {
    pub fn new(header: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut table = comfy_table::Table::new();
        table
            .load_style(presets::NOTHING)
            .set_content_arrangement(ContentArrangement::Disabled)
            .set_header(cells(header));
        table.column_iter_mut().for_each(|column| {
            column.set_padding((0, 2));
        });
        Self(table)
    }

    pub fn row(&mut self, row: impl IntoIterator<Item = impl AsRef<str>>) {
        self.0.add_row(cells(row));
    }
}

fn cells(row: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    row.into_iter().map(|cell| safe(cell.as_ref())).collect()
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.0.trim_fmt())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_direction_marks_are_spelled_out() {
        assert_eq!(safe("café\x1b[2J\r\n\u{202e}"), r"café\u{1b}[2J\r\n\u{202e}");
    }

    #[test]
    fn a_table_aligns_its_columns_and_keeps_a_cell_on_one_line() {
        let mut table = Table::new(["NAME", "PODS"]);
        table.row(["check\nout", "3"]);
        assert_eq!(table.to_string(), "NAME        PODS\ncheck\\nout  3\n");
    }
}
