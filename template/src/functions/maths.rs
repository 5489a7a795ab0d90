//! Arithmetic, and conversion to numbers. What is no number counts as zero, and ints wrap around.
//!
//! The results are Sprig's. Where one is not the number that a text spells, the trace says so.

use gotmpl::Value;

use super::args::{Args, ok};
use super::{Function, MANY};
use crate::print::{scientific, text};
use crate::{Result, failed, trace};

pub const TABLE: &[Function] = &[
    ("atoi", 1..=1, |a| ok(saturating(a.str(0)?))),
    ("int", 1..=1, |a| ok(to_int(a.any(0)))),
    ("int64", 1..=1, |a| ok(to_int(a.any(0)))),
    ("float64", 1..=1, |a| ok(to_float(a.any(0)))),
    ("toDecimal", 1..=1, |a| ok(octal(&text(a.any(0))))),
    ("add", 0..=MANY, |a| ints(a, i64::wrapping_add)),
    ("add1", 1..=1, |a| ok(to_int(a.any(0)).wrapping_add(1))),
    ("sub", 2..=2, |a| ints(a, i64::wrapping_sub)),
    ("mul", 1..=MANY, |a| ints(a, i64::wrapping_mul)),
    ("div", 2..=2, |a| divide(a, i64::wrapping_div)),
    ("mod", 2..=2, |a| divide(a, i64::wrapping_rem)),
    ("max", 1..=MANY, |a| ints(a, i64::max)),
    ("min", 1..=MANY, |a| ints(a, i64::min)),
    ("addf", 0..=MANY, |a| decimals(a, Decimal::add, |x, y| x + y)),
    ("subf", 1..=MANY, |a| decimals(a, |x, y| x.add(Decimal(-y.0, y.1)), |x, y| x - y)),
    ("mulf", 1..=MANY, |a| decimals(a, Decimal::multiply, |x, y| x * y)),
    ("divf", 1..=MANY, |a| decimals(a, Decimal::divide, |x, y| x / y)),
    ("maxf", 1..=MANY, |a| ok(a.0.iter().map(to_float).reduce(f64::max))),
    ("minf", 1..=MANY, |a| ok(a.0.iter().map(to_float).reduce(f64::min))),
    ("floor", 1..=1, |a| ok(to_float(a.any(0)).floor())),
    ("ceil", 1..=1, |a| ok(to_float(a.any(0)).ceil())),
    ("round", 2..=3, |a| {
        let scale = 10f64.powf(a.int(1)? as f64);
        let scaled = to_float(a.any(0)) * scale;
        ok(if scaled.fract() >= a.0.get(2).map_or(0.5, to_float) { scaled.ceil() } else { scaled.floor() }
            / scale)
    }),
];

/// Empty text is left out: it is what `get` gives for a missing key, and zero lets `default` take over.
fn note_misread(text: &str) {
    if !text.is_empty() {
        trace::record(|trace| trace.misread_at = trace.misread_at.or(Some(trace.length)));
    }
}

fn octal(digits: &str) -> i64 {
    i64::from_str_radix(digits, 8).inspect_err(|_| note_misread(digits)).unwrap_or(0)
}

fn saturating(digits: &str) -> i64 {
    digits.parse::<i64>().inspect_err(|_| note_misread(digits)).unwrap_or_else(|error| match error.kind() {
        std::num::IntErrorKind::PosOverflow => i64::MAX,
        std::num::IntErrorKind::NegOverflow => i64::MIN,
        _ => 0,
    })
}

pub fn to_int(value: &Value) -> i64 {
    match value {
        Value::String(string) => {
            let int = int_literal(string);
            if int.is_none() || string.parse::<i64>().is_ok_and(|decimal| Some(decimal) != int) {
                note_misread(string);
            }
            int.unwrap_or(0)
        }
        Value::Bool(bool) => (*bool).into(),
        other => other.as_int().unwrap_or(0),
    }
}

/// Reads Go's literals, where `010` is 8, and allows a fraction of zeros.
fn int_literal(literal: &str) -> Option<i64> {
    let whole = match literal.split_once('.') {
        Some((whole, zeros)) if !zeros.is_empty() && zeros.bytes().all(|byte| byte == b'0') => whole,
        _ => literal,
    };
    let (sign, digits) = whole.split_at(usize::from(whole.starts_with(['+', '-'])));
    let (radix, digits) = match digits.split_at_checked(2) {
        _ if digits.starts_with('_') || digits.ends_with('_') || digits.contains("__") => return None,
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    i64::from_str_radix(&format!("{}{}", if sign == "-" { '-' } else { '+' }, digits.replace('_', "")), radix)
        .ok()
}

fn to_float(value: &Value) -> f64 {
    match value {
        Value::String(string) => {
            let float =
                string.replace('_', "").parse().ok().filter(|_| !string.split('_').any(str::is_empty));
            if float.is_none() {
                note_misread(string);
            }
            float.unwrap_or(0.0)
        }
        other => other.as_float().unwrap_or_else(|| to_int(other) as f64),
    }
}

fn ints(a: Args, operation: fn(i64, i64) -> i64) -> Result<Value> {
    ok(a.0.iter().map(to_int).reduce(operation).unwrap_or(0))
}

fn divide(a: Args, operation: fn(i64, i64) -> i64) -> Result<Value> {
    if to_int(a.any(1)) == 0 { failed("division by zero") } else { ints(a, operation) }
}

/// Sprig calculates in decimal, so that 0.1 and 0.2 make 0.3. Floats take over beyond 38 digits.
fn decimals(
    a: Args,
    exact: fn(Decimal, Decimal) -> Option<Decimal>,
    rough: fn(f64, f64) -> f64,
) -> Result<Value> {
    let floats = || a.0.iter().map(to_float);
    let decimal = floats().map(Decimal::new).reduce(|x, y| exact(x?, y?)).flatten();
    let float = decimal.and_then(|Decimal(digits, exponent)| format!("{digits}e{exponent}").parse().ok());
    match float.or_else(|| floats().reduce(rough)).unwrap_or(0.0) {
        result if result.is_finite() => ok(result),
        _ => failed("division by zero, or a number out of range"),
    }
}

/// Digits and their power of ten.
#[derive(Clone, Copy)]
struct Decimal(i128, i32);

impl Decimal {
    fn new(float: f64) -> Option<Self> {
        let (digits, exponent) = scientific(float)?;
        let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        Some(Self(digits.replace('.', "").parse().ok()?, exponent - places as i32))
    }

    fn digits_at(self, exponent: i32) -> Option<i128> {
        self.0.checked_mul(10i128.checked_pow(self.1.abs_diff(exponent))?)
    }

    fn add(self, other: Self) -> Option<Self> {
        let exponent = self.1.min(other.1);
        Some(Self(self.digits_at(exponent)?.checked_add(other.digits_at(exponent)?)?, exponent))
    }

    fn multiply(self, other: Self) -> Option<Self> {
        Some(Self(self.0.checked_mul(other.0)?, self.1.checked_add(other.1)?))
    }

    /// Rounds to 16 places, halves away from zero.
    fn divide(self, other: Self) -> Option<Self> {
        let dividend = self.multiply(Self(2, 16))?;
        let exponent = dividend.1.min(other.1);
        let doubled = dividend.digits_at(exponent)?.checked_div(other.digits_at(exponent)?)?;
        Some(Self(doubled / 2 + doubled % 2, -16))
    }
}
