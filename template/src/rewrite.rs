//! Checks the names in a parse tree, and routes reading, printing and looping through our functions.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use gotmpl::parse::{
    ActionNode, BranchNode, CommandNode, Expr, ListNode, Node, Number, PipeNode, Pos, SmolStr,
};

use crate::functions::{self, PRINT, READ, ROUND};
use crate::syntax::refuse;
use crate::{ITEM_BYTES, Result, mutation};

pub fn rewrite(mut body: ListNode) -> Result<ListNode> {
    let mut rewriter = Rewriter { scopes: vec![["$".into()].into()], loops: 0, bytes: 0 };
    rewriter.round(&mut body)?;
    Ok(body)
}

/// Whether a rewritten body has more than white space after the action that counts it.
pub fn has_content(body: &ListNode) -> bool {
    !body.nodes.iter().skip(1).all(gotmpl::parse::is_empty_tree)
}

struct Rewriter {
    scopes: Vec<BTreeSet<SmolStr>>,
    loops: usize,
    /// The cost of running everything seen so far once.
    bytes: usize,
}

impl Rewriter {
    /// A body that can run many times pays for itself each time.
    fn round(&mut self, body: &mut ListNode) -> Result<()> {
        let (before, pos) = (self.bytes, body.pos);
        self.list(body)?;
        let cost = Expr::Number(pos, Number::Int((self.bytes - before) as i64));
        body.nodes.insert(0, Node::Action(ActionNode { pos, pipe: call(pos, ROUND, vec![cost]) }));
        Ok(())
    }

    fn list(&mut self, list: &mut ListNode) -> Result<()> {
        self.scopes.push(BTreeSet::new());
        list.nodes.iter_mut().try_for_each(|node| self.node(node))?;
        self.scopes.pop();
        Ok(())
    }

    fn node(&mut self, node: &mut Node) -> Result<()> {
        self.bytes += ITEM_BYTES;
        match node {
            Node::Action(ActionNode { pos, pipe }) => {
                let is_encoded = Expr::Bool(*pos, encodes(pipe));
                self.pipe(pipe)?;
                if pipe.decl.is_empty() {
                    pipe.commands.extend(call(*pos, PRINT, vec![is_encoded]).commands);
                }
            }
            Node::If(block) | Node::With(block) => self.block(block, Self::list)?,
            Node::Range(block) => {
                self.block(block, |this, body| {
                    this.loops += 1;
                    this.round(body).map(|()| this.loops -= 1)
                })?;
                // gotmpl gives this `else` no scope of its own; an `if true` does.
                if let Some(body) = block.else_body.take() {
                    let (pos, pipe) = (body.pos, pipeline(body.pos, vec![Expr::Bool(body.pos, true)]));
                    let nodes = vec![Node::If(BranchNode { pos, pipe, body, else_body: None })];
                    block.else_body = Some(ListNode { pos, nodes });
                }
            }
            Node::Template(template) => {
                self.bytes += template.name.len();
                template.name = format!("{:?}", template.name).into();
                match &mut template.pipe {
                    Some(pipe) => self.pipe(pipe)?,
                    // Go passes nil, where gotmpl would pass the dot.
                    None => template.pipe = Some(call(template.pos, "coalesce", vec![])),
                }
            }
            Node::Break(pos) | Node::Continue(pos) if self.loops == 0 => {
                return refuse(*pos, "`break` and `continue` belong inside a `range`");
            }
            Node::List(list) => self.list(list)?,
            Node::Text(_) | Node::Define(_) | Node::Break(_) | Node::Continue(_) => {}
        }
        Ok(())
    }

    fn block(
        &mut self,
        block: &mut BranchNode,
        body: fn(&mut Self, &mut ListNode) -> Result<()>,
    ) -> Result<()> {
        self.scopes.push(BTreeSet::new());
        self.pipe(&mut block.pipe)?;
        body(self, &mut block.body)?;
        block.else_body.iter_mut().try_for_each(|list| self.list(list))?;
        self.scopes.pop();
        Ok(())
    }

    fn pipe(&mut self, pipe: &mut PipeNode) -> Result<()> {
        let mutated = mutated_variable(pipe)?;
        for command in &mut pipe.commands {
            command.args.iter_mut().try_for_each(|arg| self.expr(arg))?;
        }
        if let Some((at, variable)) = mutated {
            let (pos, commands) = (pipe.pos, pipe.commands.drain(..=at).collect());
            let assign = PipeNode { pos, decl: vec![variable], commands, is_assign: true };
            pipe.commands.insert(0, CommandNode { pos, args: vec![Expr::Pipe(pos, assign)] });
        }
        for name in &pipe.decl {
            if let (false, Some(scope)) = (pipe.is_assign, self.scopes.last_mut()) {
                scope.insert(name.clone());
            }
            self.variable(pipe.pos, name)?;
        }
        Ok(())
    }

    fn variable(&mut self, pos: Pos, name: &SmolStr) -> Result<()> {
        self.bytes += name.len();
        let declared = self.scopes.iter().any(|scope| scope.contains(name));
        if declared { Ok(()) } else { refuse(pos, format!("undefined variable {name}")) }
    }

    fn expr(&mut self, expr: &mut Expr) -> Result<()> {
        self.bytes += ITEM_BYTES;
        let pos = expr.pos();
        let (base, label, fields) = match expr {
            Expr::Dot(_) => (Expr::Dot(pos), "".into(), vec![]),
            Expr::Field(_, fields) => (Expr::Dot(pos), "".into(), take(fields)),
            Expr::Variable(_, name, fields) => {
                self.variable(pos, name)?;
                (Expr::Variable(pos, name.clone(), vec![]), name.clone(), take(fields))
            }
            Expr::Chain(_, inner, fields) => {
                self.expr(inner)?;
                (replace(&mut **inner, Expr::Nil(pos)), "(...)".into(), take(fields))
            }
            Expr::Identifier(_, name) => {
                return functions::absence(name).map_or(Ok(()), |why| refuse(pos, why));
            }
            Expr::Pipe(_, pipe) => return self.pipe(pipe),
            Expr::String(_, text) => {
                self.bytes += text.len();
                return Ok(());
            }
            Expr::Number(..) | Expr::Bool(..) | Expr::Nil(_) => return Ok(()),
        };
        self.bytes += fields.iter().map(|field| ITEM_BYTES + field.len()).sum::<usize>();
        let path = [label].into_iter().chain(fields).map(|name| Expr::String(pos, name.as_str().into()));
        *expr = Expr::Pipe(pos, call(pos, READ, [base].into_iter().chain(path).collect()));
        Ok(())
    }
}

/// Whether a pipeline ends by writing its value as YAML.
fn encodes(pipe: &PipeNode) -> bool {
    const ENCODERS: &str =
        "quote squote toJson toRawJson toPrettyJson mustToJson mustToRawJson mustToPrettyJson nindent";
    // After these, YAML is still YAML.
    const NEUTRAL: [&str; 6] = ["default", "indent", "lower", "replace", "trim", "upper"];

    for command in pipe.commands.iter().rev() {
        match &command.args[..] {
            [Expr::Identifier(_, name), Expr::String(_, format), ..] if name == "printf" => {
                return &format[..] == "%q";
            }
            [Expr::Identifier(_, name), ..] if NEUTRAL.contains(&name.as_str()) => {}
            [Expr::Identifier(_, name), ..] => return ENCODERS.split(' ').any(|encoder| name == encoder),
            [Expr::Pipe(_, inner)] => return encodes(inner),
            _ => return false,
        }
    }
    false
}

/// The first command that changes a variable's dict, and that variable.
fn mutated_variable(pipe: &PipeNode) -> Result<Option<(usize, SmolStr)>> {
    let mut first = None;
    for (at, command) in pipe.commands.iter().enumerate() {
        let [Expr::Identifier(pos, function), target, ..] = &command.args[..] else { continue };
        match target {
            _ if !mutation::mutates(function) => {}
            Expr::Variable(_, name, fields) if fields.is_empty() && name != "$" => {
                first.get_or_insert((at, name.clone()));
            }
            _ if pipe.decl == ["$_"] && at + 1 == pipe.commands.len() => {
                let advice =
                    format!("write `$d := deepCopy ...`, then `$_ := {function} $d ...`, and use $d");
                return refuse(
                    *pos,
                    format!("{function} can change only a plain variable in place; {advice}"),
                );
            }
            _ => {}
        }
    }
    Ok(first)
}

fn call(pos: Pos, function: &str, mut args: Vec<Expr>) -> PipeNode {
    args.insert(0, Expr::Identifier(pos, function.into()));
    pipeline(pos, args)
}

fn pipeline(pos: Pos, args: Vec<Expr>) -> PipeNode {
    PipeNode { pos, decl: vec![], commands: vec![CommandNode { pos, args }], is_assign: false }
}
