//! Printing that survives a closed pipe, and on which other people's text stays text.

use std::fmt::Write as _;
use std::io::{self, ErrorKind, Write};

use console::{Alignment, Style, measure_text_width, pad_str};
use serde::Serialize;

use crate::analysis::verdict::{State, Trouble};

/// A longer cell shifts its own row, and does not widen the column for all.
const WIDEST_COLUMN: usize = 60;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();

pub fn colour(state: State) -> Style {
    match state {
        State::Page => Style::new().red().bold(),
        State::Ticket => Style::new().yellow(),
        State::Unknown => Style::new().magenta(),
        State::Ok => Style::new().green(),
        State::Off => DIM,
    }
}

/// A reader that has seen enough, such as `head`, is no failure: the exit code keeps its meaning.
pub fn print(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Writes to standard error. If that fails there is nowhere left to say so.
pub fn complain(text: &str) {
    writeln!(io::stderr(), "queuewatch: {}", printable(text)).ok();
}

/// JSON escapes only the first 32 control characters. The rest can stand only inside strings,
/// where an escape means the same.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string_pretty(value)? + "\n";
    print(&escape(&json, |character, out| match character {
        '\n' => out.write_char('\n'),
        _ => write!(out, "\\u{:04x}", u32::from(character)),
    }))
}

/// Spells out the characters that a terminal would act on.
pub fn printable(text: &str) -> String {
    escape(text, |character, out| write!(out, "{}", character.escape_default()))
}

fn escape(text: &str, spell: impl Fn(char, &mut String) -> std::fmt::Result) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        // Besides the controls: what reorders a line, breaks it, or hides in it.
        let acts = matches!(character, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}'
            | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}');
        if acts || character.is_control() {
            spell(character, &mut out).ok();
        } else {
            out.push(character);
        }
    }
    out
}

/// Text that is safe to print, in its colour. A `Screen` takes nothing else.
pub struct Span(String);

impl Span {
    pub fn new(text: impl AsRef<str>, style: Style) -> Self {
        Self(style.apply_to(printable(text.as_ref())).to_string())
    }
}

impl<T: AsRef<str>> From<T> for Span {
    fn from(text: T) -> Self {
        Self(printable(text.as_ref()))
    }
}

/// One row of a table, and the lines under it.
pub struct Row<const N: usize> {
    pub cells: [Span; N],
    pub notes: Vec<Span>,
}

/// A command's output.
#[derive(Default)]
pub struct Screen(String);

impl Screen {
    pub fn line(&mut self, indent: usize, text: impl Into<Span>) {
        self.0.extend([&" ".repeat(indent), &text.into().0, "\n"]);
    }

    pub fn labelled(&mut self, indent: usize, label: Span, text: impl Into<Span>) {
        self.line(indent, Span(format!("{} {}", label.0, text.into().0)));
    }

    /// Starts a paragraph.
    pub fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub fn trouble(&mut self, indent: usize, trouble: &Trouble) {
        self.line(indent, Span::new(&trouble.summary, colour(trouble.state)));
        trouble.cause.iter().for_each(|cause| self.line(indent + 2, cause));
        trouble.fix.iter().for_each(|fix| self.fix(indent + 2, fix));
    }

    /// A fix can be several statements. None is wrapped, so that each can be pasted.
    pub fn fix(&mut self, indent: usize, fix: &str) {
        let mut lines = fix.lines();
        self.labelled(indent, Span::new("Fix:", BOLD), lines.next().unwrap_or_default());
        lines.for_each(|line| self.line(indent + "Fix: ".len(), line));
    }

    /// A row's notes start under its second column.
    pub fn table<const N: usize>(&mut self, columns: [(&str, Alignment); N], rows: Vec<Row<N>>) {
        let heading = Row { cells: columns.map(|(name, _)| Span::new(name, DIM)), notes: vec![] };
        let rows: Vec<_> = [heading].into_iter().chain(rows).collect();
        let widths: [usize; N] = std::array::from_fn(|column| {
            let widths = rows.iter().map(|row| measure_text_width(&row.cells[column].0));
            widths.filter(|&width| width <= WIDEST_COLUMN).max().unwrap_or(0)
        });
        self.gap();
        for Row { cells, notes } in rows {
            let cells: [_; N] =
                std::array::from_fn(|n| pad_str(&cells[n].0, widths[n], columns[n].1, None));
            self.line(0, Span(cells.join("  ").trim_end().to_owned()));
            notes.into_iter().for_each(|note| self.line(widths[0] + 2, note));
        }
    }

    pub fn print(&self) -> io::Result<()> {
        print(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_character_reaches_the_terminal_as_a_control() {
        let every: String = (char::MIN..=char::MAX).collect();
        assert!(!printable(&every).contains(char::is_control));
        assert_eq!(printable("a\x1b[2J\r\n\u{9b}\u{202e}é注"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é注");
    }
}
