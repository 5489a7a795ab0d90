//! Lines and tables, in colour only on a terminal.

use std::io::IsTerminal;

use anstyle::{AnsiColor, Style};

use crate::plain;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    Good,
    Busy,
    Bad,
}

/// A piece of one line.
pub struct Cell(String, Tone);

impl Tone {
    pub fn of(self, text: impl ToString) -> Cell {
        Cell(plain(&text.to_string()).replace('\n', "\\n"), self)
    }

    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => Style::new().bold(),
            Self::Faint => Style::new().dimmed(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Busy => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Tone::Plain.of(text)
    }
}

/// Cells from a mix of cells and plain text.
#[macro_export]
macro_rules! cells {
    ($($cell:expr),* $(,)?) => { vec![$($crate::Cell::from($cell)),*] };
}

pub struct Screen {
    text: String,
    has_colour: bool,
}

impl Screen {
    pub fn for_stdout() -> Self {
        let is_unwanted = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        Self { text: String::new(), has_colour: std::io::stdout().is_terminal() && !is_unwanted }
    }

    pub fn line(&mut self, cells: Vec<Cell>) {
        let mut line = String::new();
        for Cell(text, tone) in cells.iter().filter(|cell| !cell.0.is_empty()) {
            let style = if self.has_colour { tone.style() } else { Style::new() };
            line += &format!("{style}{text}{style:#}");
        }
        self.text += line.trim_end_matches(' ');
        self.text.push('\n');
    }

    /// It sets itself off from what is above.
    pub fn heading(&mut self, title: impl ToString) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(vec![Tone::Strong.of(title)]);
    }

    /// A heading and an indented table, unless that has no rows.
    pub fn section(&mut self, title: impl ToString, rows: impl IntoIterator<Item = Vec<Cell>>) {
        let rows = Vec::from_iter(rows);
        if !rows.is_empty() {
            self.heading(title);
            self.table("  ", rows);
        }
    }

    /// The last cell of a row may have any length, and widens no column.
    pub fn table(&mut self, indent: &str, rows: Vec<Vec<Cell>>) {
        let (mut widths, width) = (Vec::new(), |cell: &Cell| cell.0.chars().count());
        for row in &rows {
            widths.resize(widths.len().max(row.len()), 0);
            row.iter()
                .zip(&mut widths)
                .take(row.len().saturating_sub(1))
                .for_each(|(cell, most)| *most = width(cell).max(*most));
        }
        for row in rows {
            let spaced = row.into_iter().zip(&widths).flat_map(|(cell, most)| {
                let gap = if *most == 0 { 0 } else { most.saturating_sub(width(&cell)) + 2 };
                [cell, " ".repeat(gap).into()]
            });
            self.line(std::iter::once(indent.into()).chain(spaced).collect());
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_stays_on_its_line_and_only_our_own_colours_show() {
        let draw = |has_colour| {
            let mut screen = Screen { text: String::new(), has_colour };
            screen.section("Title", [cells![Tone::Bad.of("a"), "x\ny\u{1b}[0m"], cells!["long", "z"]]);
            screen.into_text()
        };
        assert_eq!(draw(false), "Title\n  a     x\\ny\\u001b[0m\n  long  z\n");
        assert!(draw(true).contains("\u{1b}[31ma\u{1b}[0m     x\\ny\\u001b[0m\n"));
    }
}
