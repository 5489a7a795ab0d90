//! Text for people to read. Whatever came from a cluster or a bundle stays text: a terminal obeys none of it.
//!
//! The crate is internal and offers no stable API.

mod screen;

use std::borrow::Cow;

pub use clap_complete::Shell;
pub use screen::{Cell, Screen, Tone};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// How to print it
    #[arg(long = "output", short = 'o', value_name = "FORMAT", default_value = "text")]
    format: Format,
}

impl Output {
    pub fn is_json(self) -> bool {
        self.format == Format::Json
    }

    /// The value as JSON, or as `draw` shows it.
    pub fn show<T: serde::Serialize>(self, value: &T, draw: impl FnOnce(&mut Screen, &T)) -> String {
        if self.is_json() {
            return plain(&serde_json::to_string_pretty(value).unwrap_or_default()).into_owned() + "\n";
        }
        let mut screen = Screen::for_stdout();
        draw(&mut screen, value);
        screen.into_text()
    }
}

/// Control characters, and those that turn the direction of writing.
fn is_obeyed(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells those out as JSON does, so that JSON keeps its meaning.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_obeyed) {
        return text.into();
    }
    text.chars().map(|c| if is_obeyed(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Such as `1 cluster` and `3,000 clusters`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(0);
    format!("{} {noun}{}", digits(number), if number == 1 { "" } else { "s" })
}

pub fn digits(number: impl TryInto<u64>) -> String {
    match number.try_into().unwrap_or(0) {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", digits(large / 1000), large % 1000),
    }
}

/// A time in RFC 3339, such as `5m ago` or `in 3d`. Anything else stays as it is.
pub fn relative(time: &str) -> String {
    let Ok(then) = time.parse::<jiff::Timestamp>() else { return time.into() };
    let seconds = jiff::Timestamp::now().as_second() - then.as_second();
    let units = [("d", 86_400), ("h", 3600), ("m", 60)];
    let (unit, size) = units.into_iter().find(|(_, size)| seconds.abs() >= 2 * size).unwrap_or(("s", 1));
    if seconds < 0 {
        format!("in {}{unit}", -seconds / size)
    } else {
        format!("{}{unit} ago", seconds / size)
    }
}

/// The script that makes a shell complete a program's arguments.
pub fn completion(shell: Shell, mut command: clap::Command) -> String {
    let (name, mut script) = (command.get_name().to_owned(), Vec::new());
    clap_complete::generate(shell, &mut command, &name, &mut script);
    // For bash, clap_complete spells a dash in the program's name in two ways, and so never finds a subcommand.
    String::from_utf8_lossy(&script).replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_that_a_terminal_obeys_gets_through_and_json_keeps_its_meaning() {
        let text = "a\u{1b}[2J\u{9b}31m\r\u{7}\u{7f}\u{202e}ø\tb\n";
        assert_eq!(plain(text), "a\\u001b[2J\\u009b31m\\u000d\\u0007\\u007f\\u202eø\tb\n");
        let json = Output { format: Format::Json }.show(&text, |_, _| {});
        assert!(!json.contains(is_obeyed));
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }

    #[test]
    fn counts_read_as_people_write_them() {
        assert_eq!(
            [0, 1, 3000, 1_000_012].map(|n| count(n, "bundle")),
            ["0 bundles", "1 bundle", "3,000 bundles", "1,000,012 bundles"]
        );
    }
}
