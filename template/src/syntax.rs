//! Parses a template, and refuses what gotmpl's parser would let through or overflow on.

use gotmpl::TemplateError;
use gotmpl::parse::{DefineNode, ListNode, Node, Parser, Pos};

use crate::{Error, MAX_ELSE_IFS, Result, budget};

pub fn refuse<T>(pos: Pos, message: impl Into<String>) -> Result<T> {
    Err(Error::Syntax { line: pos.line.max(1), message: message.into() })
}

pub fn parse(text: &str, delimiters @ (open, close): (&str, &str)) -> Result<(ListNode, Vec<DefineNode>)> {
    let chained = |rest: &&str| ["if", "with"].iter().any(|word| rest.trim_start().starts_with(word));
    budget::at_most(text.split("else").skip(1).filter(chained).count(), MAX_ELSE_IFS, "uses of `else if`")?;
    let parsed = tree(text, delimiters)?;

    // gotmpl forgives a missing `end`, and drops all that follows a stray one. In neither case
    // does an action added at the very end come out on the top level.
    let line = match tree(&format!("{text}{open}0{close}"), delimiters)?.0.nodes.last() {
        Some(Node::Action(action)) if action.pos.offset >= text.len() => return Ok(parsed),
        Some(Node::If(block) | Node::Range(block) | Node::With(block)) => block.pos.line,
        Some(Node::Action(action)) => action.pos.line,
        Some(Node::Text(last)) => {
            text.bytes().take(last.pos.offset + last.text.len()).filter(|&byte| byte == b'\n').count() + 1
        }
        _ => 1,
    };
    refuse(Pos::new(0, line), "an `end` is missing, or an `end` or `else` belongs to no block")
}

fn tree(text: &str, (open, close): (&str, &str)) -> Result<(ListNode, Vec<DefineNode>)> {
    Parser::new(text, open, close).and_then(Parser::parse).or_else(|error| match error {
        TemplateError::Parse { line, message, .. } | TemplateError::Lex { line, message, .. } => {
            refuse(Pos::new(0, line), message)
        }
        other => refuse(Pos::new(0, 1), other.to_string()),
    })
}
