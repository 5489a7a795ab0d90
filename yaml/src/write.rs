//! Writes JSON values as block YAML that reads back the same under YAML 1.1 and 1.2.

use serde_json::Value;

use crate::scalar;

#[derive(Clone, Copy, PartialEq)]
enum Style {
    /// Quotes whatever some reader could take for something else.
    Guarded,
    /// Quotes no more than Go's writer does.
    Sparing,
}

/// One document, without a leading `---`.
pub fn write(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0, Style::Guarded);
    out
}

/// The same, as the text of a template. The quoting decides what type a filled-in scalar gets, and
/// whether the template's own quotes are escaped, so it follows the writer that Fleet uses.
pub fn write_template(value: &Value) -> String {
    let mut out = String::new();
    node(&mut out, value, 0, Style::Sparing);
    out
}

/// Continues the current line, which is already indented by `indent` columns.
fn node(out: &mut String, value: &Value, indent: usize, style: Style) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (index, (key, child)) in map.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                inline_string(out, key, style);
                out.push(':');
                let (breaks, inner) = match child {
                    Value::Object(map) => (!map.is_empty(), indent + 2),
                    Value::Array(items) => (!items.is_empty(), indent),
                    _ => (false, indent + 2),
                };
                out.push(if breaks { '\n' } else { ' ' });
                pad(out, if breaks { inner } else { 0 });
                node(out, child, inner, style);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                node(out, item, indent + 2, style);
            }
        }
        Value::String(text) if indent > 0 && suits_block(text, style) => {
            let margin = if text.starts_with([' ', '\t', '\n']) { "2" } else { "" };
            let ending =
                text.strip_suffix('\n').map_or("-", |rest| if rest.ends_with('\n') { "+" } else { "" });
            out.extend(["|", margin, ending, "\n"]);
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => {
            inline_string(out, text, style);
            out.push('\n');
        }
        other => out.extend([other.to_string().as_str(), "\n"]),
    }
}

fn pad(out: &mut String, columns: usize) {
    out.extend(std::iter::repeat_n(' ', columns));
}

/// Whether YAML would refuse or change this character unless it is escaped.
pub fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn suits_block(text: &str, style: Style) -> bool {
    let is_tidy = || {
        !text.starts_with([' ', '\n'])
            && !text.ends_with("\n\n")
            && !text.contains('\t')
            && !text.lines().any(|line| line.ends_with(' '))
    };
    text.contains('\n')
        && !text.trim().is_empty()
        && !text.contains(|c| !matches!(c, '\n' | '\t') && needs_escape(c))
        && (style == Style::Sparing || is_tidy())
}

fn suits_plain(text: &str, style: Style) -> bool {
    let starts_well = match style {
        // A letter rules out numbers, times and YAML's indicators.
        Style::Guarded => text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/'),
        Style::Sparing => {
            !text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
                && !["- ", "? ", "---", "..."].iter().any(|start| text.starts_with(start))
                && !matches!(text, "-" | "?" | "<<")
        }
    };
    starts_well
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
        && matches!(scalar::resolve(text), Ok(Value::String(_)))
}

fn inline_string(out: &mut String, text: &str, style: Style) {
    if suits_plain(text, style) {
        return out.push_str(text);
    } else if style == Style::Sparing && !text.contains(needs_escape) {
        return out.extend(["'", &text.replace('\'', "''"), "'"]);
    }
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            _ if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_block_style_and_quotes_what_would_change_type() {
        let value =
            json!({"list": [{"a": "on", "b": []}, "0644"], "map": {"pem": "one\ntwo\n", "word": "plain"}});
        let expected =
            "list:\n- a: \"on\"\n  b: []\n- \"0644\"\nmap:\n  pem: |\n    one\n    two\n  word: plain\n";
        assert_eq!(write(&value), expected);
    }

    fn any_value() -> impl Strategy<Value = Value> {
        let text = || prop_oneof!["[a-z0-9:# \n\t'\"<~.-]{0,8}", any::<String>(), "(no|On|null|1e3|<<)"];
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            text().prop_map(Value::from),
        ];
        leaf.prop_recursive(4, 32, 5, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

        #[test]
        fn what_is_written_reads_back_the_same(value in any_value()) {
            prop_assert_eq!(crate::read_one(write(&value).as_bytes()).unwrap().0, value.clone());
            prop_assert_eq!(crate::read_one(write_template(&value).as_bytes()).unwrap().0, value);
        }

        #[test]
        fn json_reads_as_itself(value in any_value()) {
            let text = json!({"value": value}).to_string();
            prop_assert_eq!(&crate::read(text.as_bytes()).unwrap()[0].value["value"], &value);
        }

        #[test]
        fn any_text_is_read_or_refused_and_what_is_read_can_be_written(text in "([a-c0-9]|: |- |\n|  |&a |\\*a|<<|[\\[\\]{},'\"#|>?!]|---){0,16}") {
            for document in crate::read(text.as_bytes()).unwrap_or_default() {
                prop_assert_eq!(crate::read_one(write(&document.value).as_bytes()).unwrap().0, document.value);
            }
        }
    }
}
