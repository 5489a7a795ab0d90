//! Where a `fleet.yaml` has its fields, for messages.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use pinnace_yaml::KeyLines;

use crate::ReadError;

#[derive(Default)]
pub(crate) struct Places {
    file: PathBuf,
    lines: KeyLines,
    /// How many of a Bundle's targets come from `targets`. Those of `targetCustomizations` follow them.
    pub listed_as_targets: usize,
}

impl Places {
    pub(crate) fn new(file: &Path, lines: KeyLines) -> Self {
        Self { file: file.into(), lines, listed_as_targets: 0 }
    }

    /// The line of the field, or of the nearest one above it that the file spells out.
    pub(crate) fn line(&self, field: &str) -> usize {
        if let Some(line) = self.lines.get(field) {
            return *line;
        }

        let leads_there = |path: &str| {
            field.split_at_checked(path.len()).is_some_and(|(head, rest)| {
                head.eq_ignore_ascii_case(path) && (rest.is_empty() || rest.starts_with(['.', '[']))
            })
        };
        let above = self.lines.iter().filter(|(path, _)| leads_there(path));
        above.max_by_key(|(path, _)| path.len()).map_or(1, |(_, line)| *line)
    }

    /// The path of an option of the Bundle's target with this index, or of the bundle's own.
    pub(crate) fn option(&self, target: Option<usize>, field: &str) -> String {
        let Some(index) = target else { return field.into() };
        match index.checked_sub(self.listed_as_targets) {
            Some(index) => format!("targetCustomizations[{index}].{field}"),
            None => format!("targets[{index}].{field}"),
        }
    }

    /// The file's name and the line, which are the same on any machine.
    pub(crate) fn portable(&self, field: &str) -> String {
        format!("{}:{}", self.file.file_name().unwrap_or_default().display(), self.line(field))
    }

    pub(crate) fn say(&self, field: &str, message: impl Display) -> String {
        format!("{}:{}: {message}", self.file.display(), self.line(field))
    }

    pub(crate) fn refuse(&self, field: &str, message: impl Display) -> ReadError {
        ReadError(self.say(field, message))
    }
}
