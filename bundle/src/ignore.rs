//! `.fleetignore`: patterns as in `.gitignore`, except that `name/*` means a folder of that name at any depth.

use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use pinnace_crds::FLEET_FILES;

pub(crate) const FILE_NAME: &str = ".fleetignore";

pub(crate) struct Ignore(Gitignore);

impl Ignore {
    /// The error is the line of a pattern that is no glob.
    pub(crate) fn parse(text: &str) -> Result<Self, usize> {
        let has_exceptions = text.lines().any(|line| line.starts_with('!'));
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);

        for (number, line) in (1usize..).zip(text.lines()) {
            let line = tidy(line);
            let pattern = match line.trim_end().strip_suffix("/*") {
                Some(name) if name.is_empty() || name.contains('/') || name.starts_with(['#', '!']) => line,
                Some(name) if has_exceptions => format!("**/{name}/*"),
                // The folder itself too, which may be a link or a submodule that leads nowhere.
                Some(name) => format!("{name}/"),
                None => line,
            };
            builder.add_line(None, &pattern).map_err(|_| number)?;
        }
        builder.build().map(Self).map_err(|_| 1)
    }

    /// For a file above the folder `bundle`: the patterns that name a path inside it.
    ///
    /// The others are there to keep nested bundles' files out of their parent, and must not empty those bundles.
    pub(crate) fn parse_from_above(text: &str, bundle: &Path) -> Result<Self, usize> {
        let reaches_inside = |line: &&str| {
            let is_path = line.trim_end().trim_end_matches("/*").trim_matches('/').contains('/');
            let hides_the_bundle = || {
                Self::parse(line)
                    .is_ok_and(|it| it.excludes(&bundle.join(FLEET_FILES[0]), false) == Some(true))
            };
            is_path && !line.starts_with('#') && !hides_the_bundle()
        };
        let lines = text.lines().map(|line| Some(line).filter(reaches_inside).unwrap_or_default());
        Self::parse(&Vec::from_iter(lines).join("\n"))
    }

    /// None if no pattern says either way. The path starts at the file's folder.
    pub(crate) fn excludes(&self, path: &Path, is_directory: bool) -> Option<bool> {
        match self.0.matched(path, is_directory) {
            Match::None => None,
            Match::Ignore(_) => Some(true),
            Match::Whitelist(_) => Some(false),
        }
    }
}

/// People also indent patterns, start them with `./`, and write paths as Windows does. To git, those match nothing.
fn tidy(line: &str) -> String {
    let line = line.trim_start();
    let mut tidy = String::new();
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        let is_separator = c == '\\' && chars.peek().is_some_and(|next| next.is_alphanumeric());
        tidy.push(if is_separator { '/' } else { c });
    }

    match tidy.strip_prefix("./") {
        Some(rest) => format!("/{rest}"),
        None => tidy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_names_and_paths() {
        let text =
            "# note\r\n*.md  \r\n\r\ndocs/*\nsub/deep.yaml\n\\#odd\n**.bak\n./top.yaml\nwin\\a.yaml\nout/\n";
        let ignore = Ignore::parse(text).unwrap();
        for (path, is_directory, expected) in [
            ("a/README.md", false, true),
            ("docs", true, true),
            ("a/docs", true, true),
            ("docs", false, false),
            ("sub/deep.yaml", false, true),
            ("deep.yaml", false, false),
            ("a/sub/deep.yaml", false, false),
            ("#odd", false, true),
            ("a.bak", false, true),
            ("top.yaml", false, true),
            ("a/top.yaml", false, false),
            ("win/a.yaml", false, true),
            ("out", true, true),
        ] {
            assert_eq!(ignore.excludes(Path::new(path), is_directory) == Some(true), expected, "{path}");
        }
        assert_eq!(Ignore::parse("fine\n[open\n").err(), Some(2));
    }

    #[test]
    fn an_exception_brings_a_file_back() {
        let ignore = Ignore::parse("test/*\n!test/keep.yaml\n").unwrap();
        let excludes = |path: &str| ignore.excludes(Path::new(path), !path.contains('.'));
        assert_eq!(["test", "test/a.yaml", "test/keep.yaml"].map(excludes), [None, Some(true), Some(false)]);
    }
}
