//! `.fleetignore`: shell globs, tested against base names only.

use glob::Pattern;

pub(crate) struct Ignore {
    names: Vec<Pattern>,
    /// From `name/*`, which excludes any directory of exactly that name.
    directories: Vec<String>,
    /// Those with a path, which no base name can match.
    pub idle_lines: Vec<usize>,
}

impl Ignore {
    /// The error is the line of a pattern that is no glob.
    pub(crate) fn parse(text: &str) -> Result<Self, usize> {
        let mut ignore = Self { names: Vec::new(), directories: Vec::new(), idle_lines: Vec::new() };
        for (number, line) in (1usize..).zip(text.lines()) {
            let trimmed = line.trim_end();
            let line =
                if trimmed.ends_with('\\') { line.get(..=trimmed.len()).unwrap_or(trimmed) } else { trimmed };
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            ignore.idle_lines.extend(line.trim_end_matches("/*").contains('/').then_some(number));
            match line.strip_suffix("/*") {
                Some(name) => ignore.directories.push(name.into()),
                None => ignore.names.push(pattern(line).ok_or(number)?),
            }
        }
        Ok(ignore)
    }

    pub(crate) fn excludes(&self, name: &str, is_directory: bool) -> bool {
        self.names.iter().any(|pattern| pattern.matches(name))
            || is_directory && self.directories.iter().any(|other| other == name)
    }
}

/// The glob crate has no backslash, negates a class with `!`, and gives `**` a meaning.
fn pattern(text: &str) -> Option<Pattern> {
    let (mut converted, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => converted.push_str(&Pattern::escape(&chars.next()?.to_string())),
            '*' if converted.ends_with('*') => {}
            '!' if converted.ends_with('[') => converted.extend(['\0', '!']),
            '^' if converted.ends_with('[') => converted.push('!'),
            _ => converted.push(c),
        }
    }
    Pattern::new(&converted).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_see_only_base_names() {
        let ignore = Ignore::parse(
            "# note\r\n*.md  \r\n\r\ndocs/*\nsub/deep.yaml\n\\#odd\n**.bak\ntest*/*\n[!a].txt\n",
        )
        .unwrap();
        for (name, is_directory, expected) in [
            ("README.md", false, true),
            ("docs", true, true),
            ("docs", false, false),
            ("deep.yaml", false, false),
            ("#odd", false, true),
            ("tests", true, false),
            ("a.txt", false, true),
            ("b.txt", false, false),
            ("a.bak", false, true),
        ] {
            assert_eq!(ignore.excludes(name, is_directory), expected, "{name}");
        }
        assert_eq!(Ignore::parse("fine\n[open\n").err(), Some(2));
    }
}
