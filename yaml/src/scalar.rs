//! What an unquoted scalar means.

use serde_json::{Number, Value};

/// `.inf` or `.nan`, which JSON cannot hold.
pub(crate) struct NotFinite;

pub(crate) fn resolve(text: &str) -> Result<Value, NotFinite> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        ".nan" | ".NaN" | ".NAN" => return Err(NotFinite),
        _ if matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => return Err(NotFinite),
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).map(Number::from).or_else(|| float(&text))
}

fn integer(text: &str) -> Option<i64> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned(text).starts_with('0') => (8, unsigned(text)),
        _ => (10, unsigned(text)),
    };
    if digits.starts_with(['+', '-']) {
        return None;
    }
    let size = i128::from_str_radix(digits, radix).ok()?;
    i64::try_from(if text.starts_with('-') { -size } else { size }).ok()
}

fn float(text: &str) -> Option<Number> {
    let value: f64 = text.parse().ok()?;
    // Kubernetes goes through JSON, where a whole float has no fraction and reads back as an integer.
    if value.fract() == 0.0 && value.abs() < i64::MAX as f64 {
        return Some(Number::from(value as i64));
    }
    Number::from_f64(value)
}
