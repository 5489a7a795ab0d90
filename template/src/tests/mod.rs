mod errors;
mod limits;
mod oracle;

use serde_json::json;

use crate::{Data, Error, Template};

fn data() -> serde_json::Value {
    json!({"s": "secret", "n": 3, "f": 1.5, "big": 12_345_678, "list": ["a", 2, "c"], "map": {"a": 1, "sub": {"x": "y"}}})
}

fn render(text: &str) -> Result<String, Error> {
    Template::parse(text)?.render(&Data::from(&data()))
}
