//! Turns values into text as Go's `fmt` does. gotmpl's own printing differs on floats and has no bound.

use std::borrow::Cow;
use std::sync::LazyLock;

use gotmpl::Value;

use crate::budget::{MAX_WIDTH, at_most, push, spend, weigh};
use crate::functions::versions;
use crate::{Error, ITEM_BYTES, Result, failed, trace};

/// Go's `%v`.
pub fn text(value: &Value) -> Cow<'_, str> {
    match value {
        Value::String(string) => Cow::Borrowed(string),
        Value::Float(float) => float_text(*float).into(),
        Value::List(items) => format!("[{}]", items.iter().map(text).collect::<Vec<_>>().join(" ")).into(),
        Value::Map(dict) => versions::text_of(dict).map(text).unwrap_or_else(|| {
            let entries: Vec<_> = dict.iter().map(|(key, item)| format!("{key}:{}", text(item))).collect();
            format!("map[{}]", entries.join(" ")).into()
        }),
        other => other.to_string().into(),
    }
}

fn float_text(float: f64) -> String {
    match scientific(float) {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            let text = format!("{digits}e{exponent:+03}");
            if exponent > 0 {
                trace::record(|trace| trace.exponents.push(text.clone()));
            }
            text
        }
        None if float.is_infinite() => if float > 0.0 { "+Inf" } else { "-Inf" }.into(),
        _ => float.to_string(),
    }
}

/// The shortest digits of a finite float, and its power of ten.
pub fn scientific(float: f64) -> Option<(String, i32)> {
    let text = format!("{float:e}");
    let (digits, exponent) = text.split_once('e')?;
    Some((digits.into(), exponent.parse().ok()?))
}

/// Go's `Sprint`, which puts a space only between two values that are not strings.
pub fn print(values: &[Value]) -> String {
    let mut out = String::new();
    let mut after_string = true;
    for value in values {
        let is_string = value.as_str().is_some();
        out.push_str(if after_string || is_string { "" } else { " " });
        out.push_str(&text(value));
        after_string = is_string;
    }
    out
}

/// Go's `%q`.
pub fn quote(text: &str) -> String {
    // Rust and Go agree on what is printable, except for a combining mark at the very start.
    let printable = |c: char| matches!(c, ' '..='~') || format!(" {c}").escape_debug().count() == 2;
    let mut out = String::from('"');
    for c in text.chars() {
        match (c, u32::from(c)) {
            ('"' | '\\', _) => out.extend(['\\', c]),
            (_, code @ 7..=13) => {
                out.extend(['\\'].into_iter().chain("abtnvfr".chars().nth(code as usize - 7)))
            }
            _ if printable(c) => out.push(c),
            (_, code @ ..0x80) => out += &format!("\\x{code:02x}"),
            (_, code @ ..0x10000) => out += &format!("\\u{code:04x}"),
            (_, code) => out += &format!("\\U{code:08x}"),
        }
    }
    out + "\""
}

/// Goes verb by verb, so that it can stop as soon as the result is too large.
pub fn printf(mut format: &str, values: &[Value]) -> Result<String> {
    let (mut out, mut next, mut reordered) = (String::new(), 0, false);
    while let Some((plain, rest)) = format.split_once('%') {
        push(&mut out, plain)?;
        let mut spec = String::from("%");
        let mut chars = rest.chars();
        let verb = loop {
            match chars.next() {
                Some('[') => {
                    let index: String = chars.by_ref().take_while(|&c| c != ']').collect();
                    let Ok(index @ 1..) = index.parse::<usize>() else { return failed("bad argument index") };
                    (next, reordered) = (index - 1, true);
                }
                Some('*') => {
                    let Some(Value::Int(width)) = values.get(next) else { return failed("* needs an int") };
                    push(&mut spec, &width.to_string())?;
                    next += 1;
                }
                Some(flag @ ('0'..='9' | '+' | '-' | '#' | ' ' | '.')) => spec.push(flag),
                Some(verb) => break verb,
                None => return failed("the format ends in the middle of a verb"),
            }
        };
        format = chars.as_str();
        match values.get(next) {
            _ if verb == '%' => out.push('%'),
            Some(value) => push(&mut out, &one_verb(&spec, verb, value)?).map(|()| next += 1)?,
            None => push(&mut out, &format!("%!{verb}(MISSING)"))?,
        }
    }
    push(&mut out, format)?;
    if !reordered && let Some(extra @ [_, ..]) = values.get(next..) {
        out += &format!("%!(EXTRA {})", extra.iter().map(typed).collect::<Vec<_>>().join(", "));
    }
    Ok(out)
}

fn typed(value: &Value) -> String {
    if *value == Value::Nil { "<nil>".into() } else { format!("{}={}", value.type_name(), text(value)) }
}

fn one_verb(spec: &str, verb: char, value: &Value) -> Result<String> {
    static PRINTF: LazyLock<gotmpl::Result<gotmpl::Template>> =
        LazyLock::new(|| gotmpl::Template::new("").parse("{{printf (index . 0) (index . 1)}}"));

    // One argument can be formatted many times, and a precision can hide its size.
    spend(weigh(std::slice::from_ref(value))? + 4 * ITEM_BYTES)?;
    for number in spec.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()) {
        at_most(number.parse().unwrap_or(usize::MAX), MAX_WIDTH, "for a width or precision")?;
    }
    let (width, precision) = spec.split_once('.').unwrap_or((spec, ""));
    let (verb, value) = match (verb, value) {
        ('s' | 'v', Value::String(string)) if spec == "%" => return Ok(string.to_string()),
        ('q', Value::String(string)) if !spec.contains(['#', '+', '.']) => ('s', quote(string).into()),
        // gotmpl ignores an int's precision.
        ('d', Value::Int(int)) if let Ok(digits) = precision.parse::<usize>() => {
            let sign = if *int < 0 {
                "-"
            } else if spec.contains('+') {
                "+"
            } else {
                ""
            };
            let text = format!("{sign}{:0digits$}", int.unsigned_abs());
            return one_verb(&width.replace("%0", "%"), 's', &text.into());
        }
        ('v', _) if spec.contains('#') => return failed("%#v is not supported; use toJson"),
        ('T', _) => return failed("%T is not supported; use kindOf"),
        ('v', Value::Int(_)) => ('d', value.clone()),
        ('v', Value::Float(_)) if spec.contains('.') => ('g', value.clone()),
        ('v', _) | ('s', Value::List(_) | Value::Map(_)) => ('s', text(value).as_ref().into()),
        ('d' | 'c' | 'o' | 's' | 'q' | 't', Value::Float(_)) | ('e' | 'f' | 'g', Value::Int(_)) => {
            return Ok(format!("%!{verb}({})", typed(value)));
        }
        _ => (verb, value.clone()),
    };
    // gotmpl pads only numbers with zeros.
    if let ('s', Value::String(string), Some(Ok(width))) =
        (verb, &value, spec.strip_prefix("%0").map(str::parse::<usize>))
    {
        return Ok(format!("{string:0>width$}"));
    }
    let data = vec![format!("{spec}{verb}").into(), value].into();
    let text = PRINTF.as_ref().ok().and_then(|printf| printf.execute_to_string(&data).ok());
    text.ok_or_else(|| Error::Failed("the value cannot be formatted".into()))
}
