//! JSON as Go's `encoding/json` reads and writes it.

use gotmpl::Value;
use serde_json::Value as Json;

use super::args::ok;
use super::{Function, versions};
use crate::budget::{push, room_for};
use crate::mutation::Dict;
use crate::print::scientific;
use crate::{ITEM_BYTES, Result, failed};

pub const TABLE: &[Function] = &[
    ("toJson", 1..=1, |a| ok(escape_html(encode(a.any(0), None)?))),
    ("toPrettyJson", 1..=1, |a| ok(escape_html(encode(a.any(0), Some(0))?))),
    ("toRawJson", 1..=1, |a| ok(encode(a.any(0), None)?)),
    ("fromJson", 1..=1, |a| ok(decode(a.str(0)?)?)),
    ("mustFromJson", 1..=1, |a| decode(a.str(0)?)?.map_or_else(|| failed("the text is not JSON"), Ok)),
];

pub fn to_value(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(bool) => Value::Bool(*bool),
        Json::Number(number) => number.as_f64().map_or(Value::Nil, Value::Float),
        Json::String(string) => string.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(to_value).collect()),
        Json::Object(object) => {
            object.iter().map(|(key, item)| (key.as_str().into(), to_value(item))).collect::<Dict>().into()
        }
    }
}

fn decode(text: &str) -> Result<Option<Value>> {
    // Every item follows one of these, so this bounds the result before it is made.
    room_for(text.matches([',', '[', '{', ':']).count() * ITEM_BYTES)?;
    Ok(serde_json::from_str(text).ok().map(|json| to_value(&json)))
}

fn escape_html(json: String) -> String {
    json.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026")
}

/// `level` is that of the indentation, if there is to be any.
fn encode(value: &Value, level: Option<usize>) -> Result<String> {
    let mut out = String::new();
    write(&mut out, value, level).map(|()| out)
}

fn write(out: &mut String, value: &Value, level: Option<usize>) -> Result<()> {
    let (open, close, entries): (_, _, Vec<_>) = match value {
        Value::List(items) => ("[", "]", items.iter().map(|item| (None, item)).collect()),
        Value::Map(dict) => match versions::text_of(dict) {
            Some(version) => return write(out, version, level),
            None => ("{", "}", dict.iter().map(|(key, item)| (Some(key), item)).collect()),
        },
        Value::Nil => return push(out, "null"),
        Value::String(string) => return push(out, &quote(string)),
        Value::Float(float) => return push(out, &number(*float)?),
        other => return push(out, &other.to_string()),
    };
    let new_line =
        |level: Option<usize>| level.map(|level| format!("\n{}", "  ".repeat(level))).unwrap_or_default();
    let inner = level.map(|level| level + 1);
    out.push_str(open);
    for (at, (key, item)) in entries.iter().enumerate() {
        out.push_str(if at == 0 { "" } else { "," });
        out.push_str(&new_line(inner));
        if let Some(key) = key {
            out.push_str(&quote(key));
            out.push_str(if level.is_some() { ": " } else { ":" });
        }
        write(out, item, inner)?;
    }
    out.push_str(&new_line(level.filter(|_| !entries.is_empty())));
    push(out, close)
}

fn quote(string: &str) -> String {
    Json::from(string).to_string().replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

fn number(float: f64) -> Result<String> {
    match scientific(float) {
        Some((_, -6..21)) => Ok(float.to_string()),
        Some((digits, exponent)) => Ok(format!("{digits}e{exponent:+}")),
        None => failed("JSON has no infinity or NaN"),
    }
}
