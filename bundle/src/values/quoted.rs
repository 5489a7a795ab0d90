//! Keeps a `${ }` value that was written in quotes as text, so that the label `0012` does not become 10.
//!
//! A Bundle holds its values as JSON, where quotes mean nothing. So reading a file ends each quoted template with
//! a comment, and a value with that mark runs as a template of its own. A value without it means what it does
//! under Fleet.

use pinnace_template::{Data, MAX_WORK_BYTES, Template, Trace};
use pinnace_yaml::{Budget, Document};
use serde_json::Value;

use super::{ValuesError, output};

const MARK: &str = "${/* quoted */}";
/// With a number after it, this holds a quoted value's place while the others are filled in.
const PLACEHOLDER: &str = "\u{e000}quoted-";

/// Marks the quoted templates in the documents of a values file, which were read from `bytes`.
pub(crate) fn keep_quotes(bytes: &[u8], documents: &mut [Document]) {
    for (document, quoting) in documents.iter_mut().zip(read_quoting(bytes)) {
        mark(&mut document.value, &quoting.value);
    }
}

/// Marks the quoted templates among the Helm values of a `fleet.yaml`, which was read from `bytes`.
pub(crate) fn keep_quotes_in_fleet_file(bytes: &[u8], file: &mut Value) {
    if let Some(quoting) = read_quoting(bytes).first() {
        mark_in_options(file, &quoting.value);
    }
}

/// The same documents, with `true` for each scalar that has quotes. They have been read once, within a budget.
fn read_quoting(bytes: &[u8]) -> Vec<Document> {
    if !bytes.contains(&b'$') {
        return Vec::new();
    }
    pinnace_yaml::read_quoting(bytes, &mut Budget::default()).unwrap_or_default()
}

fn mark_in_options(options: &mut Value, quoting: &Value) {
    for (key, field) in options.as_object_mut().into_iter().flatten() {
        let quoting = &quoting[key];
        match (key.to_lowercase().as_str(), field) {
            ("targets" | "targetcustomizations", Value::Array(targets)) => {
                for (index, target) in targets.iter_mut().enumerate() {
                    mark_in_options(target, &quoting[index]);
                }
            }
            ("helm", Value::Object(helm)) => {
                for (key, field) in helm {
                    match key.to_lowercase().as_str() {
                        "values" => mark(field, &quoting[key]),
                        // Its keys are not templates.
                        "templatevalues" => {
                            let entries = field.as_object_mut().into_iter().flatten();
                            entries.for_each(|(name, entry)| mark(entry, &quoting[key][name]));
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
}

fn mark(value: &mut Value, quoting: &Value) {
    match value {
        Value::String(text) if *quoting == true => mark_text(text),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(index, item)| mark(item, &quoting[index]));
        }
        Value::Object(map) => {
            for (mut key, mut child) in std::mem::take(map) {
                mark(&mut child, &quoting[&key]);
                // A key is text with or without quotes.
                mark_text(&mut key);
                map.insert(key, child);
            }
        }
        _ => {}
    }
}

/// Several lines are a block of text already. A block such as `if` may also start in one value and end in another.
fn mark_text(text: &mut String) {
    if text.contains("${") && !text.contains('\n') && !is_marked(text) && Template::parse(text).is_ok() {
        text.push_str(MARK);
    }
}

/// A template, or JSON with templates in it, as its author wrote it.
pub(crate) fn without_marks(text: &str) -> String {
    text.replace(MARK, "")
}

pub(super) fn is_marked(text: &str) -> bool {
    text.ends_with(MARK)
}

/// Takes the marks out, for values that are not templated.
pub(super) fn unmark(values: &mut Value) {
    let Ok(()) = replace_strings::<std::convert::Infallible>(values, &mut String::new(), &mut |text, _| {
        Ok(text.strip_suffix(MARK).map(Value::from))
    });
}

/// The quoted templates of one set of values.
#[derive(Default)]
pub(super) struct Quoted {
    /// Each with the path of its value.
    templates: Vec<(String, Template)>,
}

impl Quoted {
    /// Leaves a placeholder for each marked key and value.
    pub(super) fn take_from(values: &mut Value) -> Result<Self, ValuesError> {
        let mut templates = Vec::new();
        replace_strings(values, &mut "helm.values".into(), &mut |text, place| {
            let Some(text) = text.strip_suffix(MARK) else { return Ok(None) };
            let place = place.replace(MARK, "");
            let template =
                Template::parse(text).map_err(|cause| ValuesError { place: place.clone(), cause })?;

            templates.push((place, template));
            Ok(Some(format!("{PLACEHOLDER}{}", templates.len() - 1).into()))
        })?;
        Ok(Self { templates })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.templates.is_empty()
    }

    /// Replaces the placeholders. Together, the templates may take as much work as one.
    pub(super) fn fill(&self, values: &mut Value, data: &Data, cost: &mut usize) -> Result<(), ValuesError> {
        if self.is_empty() {
            return Ok(());
        }

        let limit = cost.saturating_add(MAX_WORK_BYTES);
        replace_strings(values, &mut String::new(), &mut |text, _| {
            let index = text.strip_prefix(PLACEHOLDER).and_then(|index| index.parse::<usize>().ok());
            let Some((place, template)) = index.and_then(|index| self.templates.get(index)) else {
                return Ok(None);
            };

            let output = output::Output::of(template, data, cost, place)?;
            if *cost > limit {
                return Err(ValuesError::new(place, "the templates take too much work"));
            }
            if is_text(&output.text, &output.trace) { output.into_text() } else { output.into_yaml() }
                .map(Some)
        })
    }
}

/// Whether a quoted template's output is text. It is not if all of it is a value that had another type to begin
/// with, or that a function such as `quote` or `toJson` wrote as YAML.
pub(super) fn is_text(output: &str, trace: &Trace) -> bool {
    if trace.texts.iter().any(|text| !text.is_empty()) {
        return true;
    }
    match trace.literals.as_slice() {
        // The branches of an `if` may spell one out.
        [] => {
            !matches!(output, "true" | "false")
                && !output.parse::<i64>().is_ok_and(|it| it.to_string() == output)
        }
        [literal] => literal.trim() != output.trim(),
        _ => true,
    }
}

type Replace<'a, E> = dyn FnMut(&str, &str) -> Result<Option<Value>, E> + 'a;

/// Shows `replace` each key and string with its path, and puts what it returns in that place.
fn replace_strings<E>(value: &mut Value, path: &mut String, replace: &mut Replace<'_, E>) -> Result<(), E> {
    let parent = path.len();
    match value {
        Value::String(text) => {
            if let Some(new) = replace(text, path)? {
                *value = new;
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                path.push_str(&format!("[{index}]"));
                replace_strings(item, path, replace)?;
                path.truncate(parent);
            }
        }
        Value::Object(map) => {
            for (key, mut child) in std::mem::take(map) {
                path.extend([".", &key]);
                replace_strings(&mut child, path, replace)?;
                let key = match replace(&key, path)? {
                    Some(Value::String(new)) => new,
                    Some(other) => other.to_string(),
                    None => key,
                };
                path.truncate(parent);
                map.insert(key, child);
            }
        }
        _ => {}
    }
    Ok(())
}
