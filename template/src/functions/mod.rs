//! The table of functions, and what every call shares: counting arguments, paying, naming errors.

mod args;
mod builtins;
mod dicts;
mod encodings;
pub mod json;
mod lists;
mod maths;
mod regexes;
mod strings;
pub mod versions;
mod words;

use std::ops::RangeInclusive;
use std::sync::Arc;

use gotmpl::{FuncMap, TemplateError, Value, ValueFunc};

use crate::{Error, ITEM_BYTES, Result, budget, failed, mutation, print, trace};
use args::Args;

/// A name, how many arguments it takes, and what it does.
type Function = (&'static str, RangeInclusive<usize>, fn(Args) -> Result<Value>);
const MANY: usize = usize::MAX;

const TABLES: [&[Function]; 10] = [
    builtins::TABLE,
    dicts::TABLE,
    encodings::TABLE,
    json::TABLE,
    lists::TABLE,
    maths::TABLE,
    regexes::TABLE,
    strings::TABLE,
    versions::TABLE,
    words::TABLE,
];

/// These also go by a name such as `mustAppend`.
const WITH_MUST: &str = "append chunk compact deepCopy first has initial last merge mergeOverwrite prepend \
    regexFind regexFindAll regexMatch regexReplaceAll regexReplaceAllLiteral regexSplit rest reverse slice \
    toJson toPrettyJson toRawJson uniq without";

/// These neither walk nor build a list or dict, so they do not pay for its size.
const LOOKUPS: [&str; 11] =
    ["coalesce", "default", "dig", "empty", "first", "get", "hasKey", "index", "last", "len", "not"];

// Only the rewriter can call these: a template cannot spell their names.
pub const PRINT: &str = "@print";
pub const READ: &str = "@read";
pub const ROUND: &str = "@round";

fn named() -> impl Iterator<Item = (String, &'static Function)> {
    TABLES.into_iter().flatten().flat_map(|function @ (name, ..)| {
        let must = WITH_MUST.split(' ').any(|other| other == *name);
        let alias = must.then(|| format!("must{}", words::title(name)));
        alias.into_iter().chain([name.to_string()]).map(move |name| (name, function))
    })
}

/// The engine itself evaluates `and` and `or`, lazily.
pub fn names() -> impl Iterator<Item = String> {
    named().map(|(name, _)| name).chain(["and".into(), "or".into()])
}

pub fn for_engine() -> FuncMap {
    // `Io` is the engine's only error that can carry one of ours.
    fn adapt(function: impl Fn(&[Value]) -> Result<Value> + Send + Sync + 'static) -> ValueFunc {
        Arc::new(move |args| function(args).map_err(|error| TemplateError::Io(std::io::Error::other(error))))
    }
    let public = named().map(|(name, function)| {
        let lookup = LOOKUPS.contains(&function.0);
        let measure = if lookup { glance } else { budget::weigh };
        (name.clone(), adapt(move |args| call(function, measure, args).map_err(|error| blame(&name, error))))
    });
    let hidden = [(PRINT, adapt(show)), (READ, adapt(read)), (ROUND, adapt(round))];
    public.chain(hidden.map(|(name, function)| (name.into(), function))).collect()
}

fn call((_, arity, run): &Function, measure: fn(&[Value]) -> Result<usize>, args: &[Value]) -> Result<Value> {
    if !arity.contains(&args.len()) {
        return failed(match (arity.start(), *arity.end(), args.len()) {
            (least, MANY, given) => format!("takes at least {least} arguments, not {given}"),
            (least, most, given) if *least == most => format!("takes {least} arguments, not {given}"),
            (least, most, given) => format!("takes {least} to {most} arguments, not {given}"),
        });
    }
    let taken = measure(args)?;
    budget::spend(taken)?;
    let result = run(Args(args))?;
    budget::spend(measure(std::slice::from_ref(&result))?.saturating_sub(taken))?;
    Ok(result)
}

fn blame(name: &str, error: Error) -> Error {
    match error {
        Error::Failed(message) => Error::Failed(format!("{name}: {message}")),
        Error::Limit(message) => Error::Limit(format!("{name}: {message}")),
        syntax => syntax,
    }
}

/// Measures only the top level of each value.
fn glance(values: &[Value]) -> Result<usize> {
    values.iter().try_for_each(mutation::check_current)?;
    Ok(values.iter().map(|value| ITEM_BYTES + value.as_str().map_or(0, str::len)).sum())
}

/// Takes whether the action encodes its result as YAML, and that result.
fn show(args: &[Value]) -> Result<Value> {
    let (is_encoded, value) = match args {
        [is_encoded, value] => (is_encoded.is_truthy(), value),
        _ => return Ok(Value::Nil),
    };

    match value {
        Value::Nil => trace::record(|trace| trace.add_text("<no value>")),
        Value::String(text) if is_encoded => trace::record(|trace| trace.add_literal(text)),
        Value::String(text) => trace::record(|trace| trace.add_text(text)),
        _ => return show_other(value),
    }
    Ok(value.clone())
}

fn show_other(value: &Value) -> Result<Value> {
    budget::spend(budget::weigh(std::slice::from_ref(value))?)?;
    let text = print::text(value).into_owned();

    trace::record(|trace| match value {
        Value::Map(dict) if versions::text_of(dict).is_some() => trace.add_text(&text),
        Value::Map(_) => trace.has_collection = true,
        // Without a second item, Go's notation is YAML's.
        Value::List(items) if items.len() > 1 || text.contains("map[") => trace.has_collection = true,
        _ => trace.add_literal(&text),
    });
    Ok(text.into())
}

/// Takes a value, what the template calls it, and the keys to follow.
fn read(args: &[Value]) -> Result<Value> {
    let Some((mut value, names)) = args.split_first() else { return Ok(Value::Nil) };
    for (at, key) in names.iter().enumerate().skip(1) {
        mutation::check_current(value)?;
        let Some(found) = value.field(&print::text(key)) else {
            let path = names.iter().take(at + 1).map(print::text).collect::<Vec<_>>().join(".");
            return failed(match value {
                Value::Map(_) => format!("{path} is not set"),
                other => format!("{path} is not set: its parent is {}, not a map", other.type_name()),
            });
        };
        value = found;
    }
    mutation::check_current(value).map(|()| value.clone())
}

fn round(args: &[Value]) -> Result<Value> {
    budget::start_round(Args(args).count(0)?).map(|()| "".into())
}

/// Why a template cannot use this name, if it cannot.
pub fn absence(name: &str) -> Option<String> {
    static KNOWN: std::sync::LazyLock<std::collections::BTreeSet<String>> =
        std::sync::LazyLock::new(|| names().collect());
    const UNSTABLE: &str = "uuidv4 shuffle now ago htpasswd bcrypt encryptAES htmlDate htmlDateInZone toDate \
        mustToDate mustDateModify must_date_modify unixEpoch durationRound";
    let family = |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let unstable = UNSTABLE.split(' ').any(|other| other == name)
        || ["rand", "gen", "date"].into_iter().any(family)
        || matches!(name, "date" | "date_in_zone" | "date_modify");
    let why = match name {
        _ if KNOWN.contains(name) => return None,
        _ if unstable => {
            "is refused: it uses chance or time, and the result must be the same each time".into()
        }
        "env" | "expandenv" | "getHostByName" => {
            "is refused: the result must not depend on the upstream's host".into()
        }
        "toYaml" => {
            "belongs to Helm and is absent here, as under Fleet; use toJson, which gives valid YAML".into()
        }
        "include" | "tpl" | "required" | "lookup" | "fromYaml" | "fromYamlArray" | "fromJsonArray"
        | "toToml" | "fromToml" | "toYamlPretty" | "mustToYaml" => {
            "belongs to Helm and is absent here, as under Fleet".into()
        }
        "call" => "is of no use: no value here is a function".into(),
        _ => format!(
            "is unknown; for the literal text ${{{name}}}, write ${{`${{{name}}}`}} or set helm.disablePreProcess"
        ),
    };
    Some(format!("function {name:?} {why}"))
}
