//! A path to one place in an object: the part of kubectl's JSONPath that names a single one.

use serde_json::{Value, json};

const MAX_STEPS: usize = 32;

#[derive(Clone, Debug, PartialEq)]
pub struct Path(Vec<Step>);

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Key(String),
    Index(usize),
    /// The first entry of a list whose key has this text.
    Where(String, String),
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

fn is_plain(key: &str) -> bool {
    !key.is_empty() && !key.contains(|c: char| c.is_whitespace() || "*[]{}()@!<>=,'\"".contains(c))
}

/// What is between two square brackets.
fn bracketed(inner: &str) -> Option<Step> {
    if let Some(key) = unquoted(inner) {
        return Some(Step::Key(key.into()));
    } else if let Ok(index) = inner.parse() {
        return Some(Step::Index(index));
    }
    let (key, wanted) = match inner.strip_prefix("?(@.") {
        Some(filter) => filter.strip_suffix(')')?.split_once("==")?,
        None => inner.split_once('=')?,
    };
    let (key, wanted) = (key.trim(), wanted.trim());
    let wanted = unquoted(wanted).or(is_plain(wanted).then_some(wanted))?;
    (is_plain(key) && !key.contains('.')).then(|| Step::Where(key.into(), wanted.into()))
}

fn steps(text: &str) -> Option<Vec<Step>> {
    let text = text.strip_prefix('{').map_or(Some(text), |rest| rest.strip_suffix('}'))?.trim();
    let (mut rest, mut steps) = (text.strip_prefix('$').unwrap_or(text), Vec::new());
    while !rest.is_empty() {
        if let Some((inner, after)) =
            rest.trim_start_matches('.').strip_prefix('[').and_then(|it| it.split_once(']'))
        {
            steps.push(bracketed(inner.trim())?);
            rest = after;
            continue;
        }
        rest = rest.strip_prefix('.').or(steps.is_empty().then_some(rest))?;
        let is_end = |(at, c): &(usize, char)| {
            ".[".contains(*c) && !rest.get(..*at).is_some_and(|head| head.ends_with('\\'))
        };
        let (key, after) =
            rest.split_at_checked(rest.char_indices().find(is_end).map_or(rest.len(), |(at, _)| at))?;
        steps.push(is_plain(key).then(|| Step::Key(key.replace("\\.", ".")))?);
        rest = after;
    }
    Some(steps)
}

impl Step {
    fn position(&self, items: &[Value]) -> Option<usize> {
        match self {
            Self::Key(_) => None,
            Self::Index(index) => (*index < items.len()).then_some(*index),
            Self::Where(key, wanted) => items.iter().position(|item| match item.get(key) {
                Some(Value::String(text)) => text == wanted,
                other => {
                    other.is_some_and(|other| wanted.parse::<Value>().is_ok_and(|wanted| *other == wanted))
                }
            }),
        }
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self, String> {
        steps(text.trim()).filter(|steps| (1..=MAX_STEPS).contains(&steps.len())).map(Self).ok_or_else(|| {
            format!(r"{text:?} is not a path to one place, such as spec.ports[0].port, env[name=HOST].value or data.tls\.crt")
        })
    }

    /// Each step's key, or nothing for an entry of a list.
    pub fn keys(&self) -> Vec<&str> {
        self.0.iter().map(|step| if let Step::Key(key) = step { key.as_str() } else { "" }).collect()
    }

    /// Refuses what no ConfigMap or Secret can have, where a dot in a key is an easy slip.
    pub fn fit(self, kind: &str) -> Result<Self, String> {
        match self.keys().as_slice() {
            _ if !["ConfigMap", "Secret"].contains(&kind) => Ok(()),
            [part @ ("data" | "stringData" | "binaryData"), key @ ..] if key.len() > 1 => Err(format!(
                "{part} has only text under its keys; for a key with dots, write {part}['{}']",
                key.join(".")
            )),
            ["data" | "stringData" | "binaryData" | "metadata" | "type" | "immutable", ..] => Ok(()),
            keys => Err(format!("a {kind} has no field {}", keys.join("."))),
        }
        .map(|()| self)
    }

    /// A null counts as nothing.
    pub fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        let found = self.0.iter().try_fold(root, |value, step| match step {
            Step::Key(key) => value.get(key),
            _ => value.get(step.position(value.as_array()?)?),
        });
        found.filter(|value| !value.is_null())
    }

    /// It makes the maps on the way, and a list's next entry. An entry that is named by a key must be there, so that a slip shows.
    pub(crate) fn set(&self, root: &mut Value, new: Value) -> Result<(), String> {
        let mut here = root;
        for step in &self.0 {
            if here.is_null() {
                *here = if matches!(step, Step::Key(_)) { json!({}) } else { json!([]) };
            }
            here = match (step, here) {
                (Step::Key(key), Value::Object(map)) => map.entry(key).or_insert(Value::Null),
                (Step::Key(key), _) => return Err(format!("what comes before {key:?} is not a map")),
                (_, Value::Array(items)) => {
                    items.extend((*step == Step::Index(items.len())).then_some(Value::Null));
                    let (length, place) = (items.len(), step.position(items));
                    place.and_then(|place| items.get_mut(place)).ok_or_else(|| match step {
                        Step::Where(key, wanted) => format!("the list has no entry whose {key} is {wanted}"),
                        _ => format!("the list has only {length} entries"),
                    })?
                }
                _ => return Err("what comes before the brackets is not a list".into()),
            };
        }
        *here = new;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn object() -> Value {
        json!({"data": {"tls.crt": "c", "none": null}, "ports": [{"name": "a", "port": 1}, {"name": "b b", "port": 2}]})
    }

    #[test]
    fn kubectls_spellings_find_the_same_place() {
        let found = |text: &str| Path::parse(text).unwrap().get(&object()).cloned();
        for text in [r".data.tls\.crt", r"{.data.tls\.crt}", "data['tls.crt']", r#"$.data.["tls.crt"]"#] {
            assert_eq!(found(text), Some(json!("c")), "{text}");
        }
        for text in [
            ".ports[1].port",
            r#".ports[?(@.name == "b b")].port"#,
            "ports[name='b b'].port",
            "ports[port=2].port",
        ] {
            assert_eq!(found(text), Some(json!(2)), "{text}");
        }
        for text in ["data.none", "ports[2]", "ports.name", "data[0]", "ports[name=c]"] {
            assert_eq!(found(text), None, "{text}");
        }
    }

    #[test]
    fn what_could_name_several_places_is_refused() {
        for text in [
            "",
            ".",
            "..a",
            "a..b",
            "a.",
            "a[*]",
            "a.*",
            "a[0:2]",
            "a[-1]",
            "a[?(@.b>1)]",
            "a[0]b",
            "a[0",
            "{.a}{.b}",
        ] {
            assert!(Path::parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn setting_replaces_nothing_on_the_way() {
        for (text, why) in [
            ("ports[name=c].port", "no entry whose name is c"),
            ("ports[3]", "only 2 entries"),
            ("ports.a", "not a map"),
            ("data[0]", "not a list"),
        ] {
            let mut value = object();
            assert!(
                Path::parse(text).unwrap().set(&mut value, json!(1)).unwrap_err().contains(why),
                "{text}"
            );
            assert_eq!(value, object());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn what_is_set_is_found_again(text in r"(data|ports|é|\.|\\|\[0\]|\[2\]|\[name=a\]|\['x'\]|\[|\]){1,6}") {
            let mut value = object();
            if let Ok(path) = Path::parse(&text) && path.set(&mut value, json!("new")).is_ok() {
                prop_assert_eq!(path.get(&value), Some(&json!("new")));
            }
        }
    }
}
