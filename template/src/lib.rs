//! Runs Go templates between `${` and `}`, with the commonly used functions of Sprig, as Fleet does.
//!
//! A template is parsed once and rendered for each cluster inside the server, so its result depends
//! only on its data, and its cost is bounded. The crate is internal and offers no stable API.

mod budget;
mod functions;
mod mutation;
mod print;
mod rewrite;
mod syntax;
#[cfg(test)]
mod tests;
mod trace;

use std::fmt;
use std::sync::LazyLock;

use gotmpl::{MissingKey, TemplateError, Value};

pub use budget::{
    ITEM_BYTES, MAX_DEPTH, MAX_ELSE_IFS, MAX_OUTPUT_BYTES, MAX_PATTERN_BYTES, MAX_ROUNDS, MAX_VALUE_BYTES,
    MAX_WIDTH, MAX_WORK_BYTES,
};
pub use trace::{Span, Trace};

type Result<T, E = Error> = std::result::Result<T, E>;

/// No message quotes data, which can be secret, except the text given to `fail`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The template is wrong whatever the data. Lines count from 1.
    #[error("{message}")]
    Syntax { line: usize, message: String },
    /// The template does not work with this data.
    #[error("{0}")]
    Failed(String),
    /// The template went beyond one of this crate's limits.
    #[error("{0}")]
    Limit(String),
}

fn failed<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Failed(message.into()))
}

/// What `.` stands for. Every number is a float, as Go's `encoding/json` makes it.
pub struct Data(Value);

impl From<&serde_json::Value> for Data {
    fn from(json: &serde_json::Value) -> Self {
        Self(functions::json::to_value(json))
    }
}

/// Whether a version meets a constraint, as Helm judges it. One that cannot be read meets none.
pub fn satisfies(version: &str, constraint: &str) -> bool {
    functions::versions::is_within(version, constraint)
}

/// The highest of the versions that meet a constraint, the first of equals. The error is that the constraint cannot be read.
pub fn highest<'a>(versions: impl Iterator<Item = &'a str>, constraint: &str) -> Result<Option<&'a str>> {
    functions::versions::highest(versions, constraint)
}

pub struct Template(gotmpl::Template);

/// Clones of this share its table of functions.
static BLANK: LazyLock<gotmpl::Template> =
    LazyLock::new(|| gotmpl::Template::new("").missing_key(MissingKey::Error).funcs(functions::for_engine()));

/// The names of `define`s are stored in quotes, so none can clash with this.
const MAIN: &str = "main";

impl Template {
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_between(text, ("${", "}"))
    }

    /// The same with Go's usual `{{ }}`.
    pub fn parse_usual(text: &str) -> Result<Self> {
        Self::parse_between(text, ("{{", "}}"))
    }

    fn parse_between(text: &str, delimiters: (&str, &str)) -> Result<Self> {
        let (main, defines) = syntax::parse(text, delimiters)?;
        let mut engine = BLANK.clone().add_parse_tree(MAIN, rewrite::rewrite(main)?);
        for define in defines {
            let name = format!("{:?}", define.name);
            let (taken, empty) =
                (engine.lookup(&name).is_some_and(rewrite::has_content), define.body.is_empty_tree());
            if taken && !empty {
                return syntax::refuse(define.pos, format!("template {name} is defined twice"));
            } else if !taken {
                engine = engine.add_parse_tree(&name, rewrite::rewrite(define.body)?);
            }
        }
        Ok(Self(engine))
    }

    /// Renders it, and says what its actions printed. The work and the size of the output are added to `cost`.
    pub fn render_traced(&self, data: &Data, cost: &mut usize) -> Result<(String, Trace)> {
        trace::start();
        let output = self.render(data);
        let trace = trace::finish();

        *cost += budget::spent().min(MAX_WORK_BYTES) + output.as_ref().map_or(0, String::len);
        output.map(|text| (text, trace))
    }

    pub fn render(&self, data: &Data) -> Result<String> {
        budget::reset();
        let mut output = Output(String::new());
        let result = self.0.execute_template_fmt(&mut output, MAIN, &data.0);
        mutation::reset();
        result.map(|()| output.0).map_err(explain)
    }
}

struct Output(String);

impl fmt::Write for Output {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        trace::record(|trace| trace.length += text.len());
        (self.0.len() + text.len() <= MAX_OUTPUT_BYTES).then(|| self.0.push_str(text)).ok_or(fmt::Error)
    }
}

fn explain(error: TemplateError) -> Error {
    match error {
        TemplateError::Io(ours) => ours.downcast().unwrap_or_else(|other| Error::Failed(other.to_string())),
        TemplateError::Write => Error::Limit(format!("the output is larger than {MAX_OUTPUT_BYTES} bytes")),
        TemplateError::RecursionLimit => Error::Limit("blocks and template calls nest too deeply".into()),
        // These two would quote data.
        TemplateError::FuncPanic { name, .. } => Error::Failed(format!("{name}: internal error")),
        TemplateError::Exec(message) if message.starts_with("can't use") => {
            Error::Failed("a range over a number takes one variable".into())
        }
        TemplateError::Exec(message) => Error::Failed(message),
        other => Error::Failed(other.to_string()),
    }
}
