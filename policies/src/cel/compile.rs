//! Turns the parser's tree into ours: resolves every name, and notes what the expression reads.

use std::sync::Arc;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SourceInfo};

use super::{ArgRead, Constant, Definitions, Error, Expression, Kind, Loop, Node, Operator, Reads, Variable};
use super::{TYPES, VARIABLES, functions};
use crate::diagnostic::suggestion;
use crate::json::Json;
use crate::number;

const MAX_SOURCE: usize = 16 * 1024;
const MAX_NESTING: u16 = 32;
const MAX_HEIGHT: usize = 8;

const OPERATORS: [(&str, Operator); 12] = [
    ("_==_", Operator::Equal),
    ("_!=_", Operator::NotEqual),
    ("_<_", Operator::Less),
    ("_<=_", Operator::LessOrEqual),
    ("_>_", Operator::Greater),
    ("_>=_", Operator::GreaterOrEqual),
    ("@in", Operator::In),
    ("_+_", Operator::Add),
    ("_-_", Operator::Subtract),
    ("_*_", Operator::Multiply),
    ("_/_", Operator::Divide),
    ("_%_", Operator::Remainder),
];

/// The functions that the compiler handles itself.
const FORMS: [&str; 8] = ["has", "all", "exists", "exists_one", "map", "filter", "seen", "trusted"];

type Result<T> = std::result::Result<T, Error>;

/// A path into `args`.
type Path = Option<Vec<String>>;

pub fn compile(source: &str, definitions: &Definitions) -> Result<Expression> {
    if source.len() > MAX_SOURCE {
        let help = Some("move long lists to `lists`".to_owned());
        return Err(Error { offset: 0, message: "is longer than 16 KiB".to_owned(), help });
    }
    let (tree, places) = parse(source)?;
    let mut compiler =
        Compiler { source, places, definitions, locals: Vec::new(), blind: false, reads: Reads::default() };
    let root = Arc::new(compiler.node(&tree)?);
    Ok(Expression { source: source.into(), reads: Arc::new(compiler.reads), memory: "".into(), root })
}

/// Parses without macros, so that loops stay as they were written.
fn parse(source: &str) -> Result<(IdedExpr, SourceInfo)> {
    let attempt = |text: &str| {
        let parser = cel::Env::default().parser().max_recursion_depth(MAX_NESTING);
        parser.enable_optional_syntax(false).parse_with_source_info(text).map_err(|failure| failure.errors)
    };
    let offset = |(line, column): (isize, isize)| {
        let start: usize = source.split_inclusive('\n').take(line.unsigned_abs().saturating_sub(1)).map(str::len).sum();
        let mut rest = source.get(start..).unwrap_or_default().char_indices();
        rest.nth(column.unsigned_abs().saturating_sub(1)).map_or(source.len(), |(offset, _)| start + offset)
    };
    // The parser refuses an integer beyond 64 bits. Literals are read from the source anyway, so such a one
    // only needs to pass for a fraction of the same length.
    let retry = |errors: Vec<cel::ParseError>| {
        let mut text = source.to_owned();
        for start in errors.iter().filter(|error| error.msg == "invalid int literal").map(|error| offset(error.pos)) {
            if text.get(start..start + 2).is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_digit())) {
                text.replace_range(start + 1..start + 2, ".");
            }
        }
        attempt(&text)
    };
    attempt(source).or_else(retry).map_err(|errors| {
        let (position, problem) = errors.first().map_or(((1, 1), ""), |error| (error.pos, &error.msg));
        if problem.contains("Recursion limit") {
            let help = Some("give its parts names under `expressions`".to_owned());
            return Error { offset: 0, message: format!("nests more than {MAX_NESTING} levels deep"), help };
        }
        let problem = problem.trim_start_matches("Syntax error: ").split(" expecting ").next().unwrap_or_default();
        let help = "compare with `==`, join with `&&` and `||`, negate with `!`, and put text in quotes".to_owned();
        Error { offset: offset(position), message: format!("is not valid CEL: {problem}"), help: Some(help) }
    })
}

struct Compiler<'a> {
    source: &'a str,
    places: SourceInfo,
    definitions: &'a Definitions,
    locals: Vec<(&'a str, Path)>,
    /// Whether the value being compiled goes straight to `seen` or `trusted`.
    blind: bool,
    reads: Reads,
}

impl<'a> Compiler<'a> {
    /// Compiles an expression whose whole value is used.
    fn node(&mut self, tree: &'a IdedExpr) -> Result<Node> {
        let blind = std::mem::take(&mut self.blind);
        let (node, path) = self.path(tree)?;
        self.note(tree, path, blind);
        Ok(node)
    }

    fn nodes<const N: usize>(&mut self, trees: [&'a IdedExpr; N]) -> Result<Box<[Node; N]>> {
        let nodes = trees.iter().map(|tree| self.node(tree)).collect::<Result<Vec<_>>>()?;
        nodes.try_into().map_err(|_| Error {
            offset: 0,
            message: "has an operator without its operands".to_owned(),
            help: None,
        })
    }

    /// Compiles an expression of which only a part may be used.
    fn path(&mut self, tree: &'a IdedExpr) -> Result<(Node, Path)> {
        let kind = match &tree.expr {
            Expr::Ident(name) => return self.name(tree, name),
            Expr::Select(select) => return self.field(tree, &select.operand, &select.field),
            Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
                ("_[_]", [of, IdedExpr { expr: Expr::Literal(LiteralValue::String(key)), .. }]) => {
                    return self.field(tree, of, key.inner());
                }
                ("_[_]", [of, key]) => {
                    let (of, path) = self.path(of)?;
                    let label = extend(&of.label, "[…]");
                    return Ok((Node { kind: Kind::Index(Box::new([of, self.node(key)?])), label }, step(path, "*")));
                }
                _ => self.call(tree, call)?,
            },
            Expr::Literal(literal) => self.literal(tree, literal)?,
            Expr::List(list) => {
                let items = list.elements.iter().map(|item| self.node(item)).collect::<Result<Vec<_>>>()?;
                match items.iter().map(|item| Some(constant(item)?.clone())).collect() {
                    Some(values) => Kind::Constant(Constant::new(Json::Array(values))),
                    None => Kind::List(items),
                }
            }
            Expr::Map(map) => {
                let pairs = map
                    .entries
                    .iter()
                    .filter_map(|entry| if let EntryExpr::MapEntry(pair) = &entry.expr { Some(pair) } else { None });
                Kind::Map(pairs.map(|pair| Ok(*self.nodes([&pair.key, &pair.value])?)).collect::<Result<_>>()?)
            }
            _ => return Err(self.error(tree, "builds a message, which policies cannot do", None)),
        };
        Ok((Node { kind, label: String::new() }, None))
    }

    fn name(&mut self, tree: &IdedExpr, name: &str) -> Result<(Node, Path)> {
        let found = |kind, path| Ok((Node { kind, label: name.to_owned() }, path));
        if let Some((index, (_, path))) = self.locals.iter().rev().enumerate().find(|(_, (local, _))| *local == name) {
            return found(Kind::Local(index), path.clone());
        }
        if let Some(&(_, variable)) = VARIABLES.iter().find(|(known, _)| *known == name) {
            self.reads.late |= matches!(variable, Variable::Now | Variable::Facts);
            self.reads.any_fact |= variable == Variable::Facts;
            self.reads.agent |= variable == Variable::Agent;
            self.reads.call |= matches!(variable, Variable::Run | Variable::Binds);
            if let (Variable::Tool, skipped @ 1.., Some(substring)) =
                (variable, self.definitions.tool_prefix.chars().count(), functions::find("substring"))
            {
                let operands = [Kind::Variable(variable), Kind::Number((skipped as u64).into())];
                return found(
                    Kind::Call(substring, operands.map(|kind| Node { kind, label: String::new() }).into()),
                    None,
                );
            }
            return found(Kind::Variable(variable), (variable == Variable::Args).then(Vec::new));
        }
        if let Some((_, kind)) = TYPES.iter().find(|(known, _)| *known == name) {
            return found(Kind::Type(kind), None);
        }
        if name == "lists" {
            let lists = self.definitions.lists.iter().map(|(name, list)| (name, list.value.clone()));
            return found(
                Kind::Constant(self.definitions.every_list.get_or_init(|| Constant::new(lists.collect())).clone()),
                None,
            );
        }
        let Some(shared) = self.definitions.expressions.get(name) else {
            let variables = VARIABLES.iter().map(|(name, _)| *name).chain(["lists"]);
            let help = suggestion(name, variables.chain(self.definitions.expressions.keys().map(String::as_str)));
            return Err(self.error(tree, &format!("reads `{name}`, which is not defined"), help));
        };
        self.include(tree, &shared.reads)?;
        found(Kind::Shared(shared.root.clone()), None)
    }

    /// Makes what a named expression reads this one's own, at the place of the name.
    fn include(&mut self, tree: &IdedExpr, shared: &Reads) -> Result<()> {
        if shared.height >= MAX_HEIGHT {
            return Err(self.error(tree, "nests named expressions more than 8 deep", None));
        }
        let (offset, reads) = (self.offset(tree), &mut self.reads);
        reads.args.extend(shared.args.iter().map(|read| ArgRead { offset, ..read.clone() }));
        reads.args.sort();
        reads.args.dedup_by(|a, b| (&a.path, a.blind) == (&b.path, b.blind));
        reads.fields.extend(shared.fields.iter().cloned());
        reads.fields.sort();
        reads.fields.dedup();
        for seen in &shared.seen {
            if !reads.seen.iter().any(|known| Arc::ptr_eq(known, seen)) {
                reads.seen.push(seen.clone());
            }
        }
        reads.names.extend(shared.names.iter().map(|(variable, name, _)| (*variable, name.clone(), offset)));
        reads.names.sort();
        reads.names.dedup_by(|a, b| (a.0, &a.1) == (b.0, &b.1));
        reads.facts.extend(shared.facts.iter().map(|(name, _)| (name.clone(), offset)));
        reads.facts.sort();
        reads.facts.dedup_by(|a, b| a.0 == b.0);
        reads.any_fact |= shared.any_fact;
        reads.late |= shared.late;
        reads.agent |= shared.agent;
        reads.call |= shared.call;
        reads.trusted |= shared.trusted;
        reads.asks_seen |= shared.asks_seen;
        reads.height = reads.height.max(shared.height + 1);
        Ok(())
    }

    fn field(&mut self, tree: &IdedExpr, of: &'a IdedExpr, name: &str) -> Result<(Node, Path)> {
        let constants = match &of.expr {
            Expr::Ident(root) if self.locals.iter().any(|(local, _)| local == root) => None,
            Expr::Ident(root) if root == "lists" => Some((root, &self.definitions.lists)),
            Expr::Ident(root) if root == "params" => Some((root, &self.definitions.params)),
            _ => None,
        };
        if let Some((root, constants)) = constants {
            let label = format!("{root}.{name}");
            let unknown = || {
                self.error(
                    tree,
                    &format!("reads `{label}`, which is not defined"),
                    suggestion(name, constants.keys().map(String::as_str)),
                )
            };
            return Ok((Node { kind: Kind::Constant(constants.get(name).ok_or_else(unknown)?.clone()), label }, None));
        }
        let (of, path) = self.path(of)?;
        if matches!(of.kind, Kind::Variable(variable) if !matches!(variable, Variable::Args | Variable::Binds | Variable::Facts))
        {
            return Err(self.error(tree, &format!("reads `{0}.{name}`, but `{0}` has no fields", of.label), None));
        }
        if matches!(of.kind, Kind::Variable(Variable::Facts)) {
            self.reads.facts.push((name.to_owned(), self.offset(tree)));
        }
        self.reads.fields.push(name.to_owned());
        let label = extend(&of.label, &format!(".{name}"));
        Ok((Node { kind: Kind::Field(Box::new(of), name.to_owned()), label }, step(path, name)))
    }

    fn literal(&self, tree: &IdedExpr, literal: &LiteralValue) -> Result<Kind> {
        let value = match literal {
            LiteralValue::Int(number) => return Ok(Kind::Number((*number.inner()).into())),
            LiteralValue::UInt(number) => return Ok(Kind::Number((*number.inner()).into())),
            LiteralValue::Double(rounded) => {
                let token = self
                    .places
                    .offset_for(tree.id)
                    .and_then(|(start, last)| self.source.get(start as usize..=last as usize));
                let exact = token
                    .and_then(number::parse)
                    .ok_or_else(|| self.error(tree, "has a number that is too large", None))?;
                return Ok(Kind::Number(if rounded.inner().is_sign_negative() { -exact } else { exact }));
            }
            LiteralValue::Boolean(flag) => Json::Bool(*flag.inner()),
            LiteralValue::String(text) => Json::String(text.inner().to_owned()),
            LiteralValue::Null => Json::Null,
            LiteralValue::Bytes(_) => {
                return Err(self.error(tree, "has a bytes literal, which JSON has no match for", None));
            }
        };
        Ok(Kind::Constant(Constant::new(value)))
    }

    fn call(&mut self, tree: &'a IdedExpr, call: &'a CallExpr) -> Result<Kind> {
        let name = call.func_name.as_str();
        // `x.f(y)` and `f(x, y)` are the same call.
        let operands: Vec<&IdedExpr> = call.target.as_deref().into_iter().chain(&call.args).collect();
        if let (Some(&(_, operator)), &[left, right]) =
            (OPERATORS.iter().find(|(known, _)| *known == name), operands.as_slice())
        {
            let operands = self.nodes([left, right])?;
            if matches!(operator, Operator::Equal | Operator::NotEqual | Operator::In) {
                self.note_names(right, &operands);
            }
            return Ok(Kind::Binary(operator, operands));
        }
        Ok(match (name, operands.as_slice()) {
            ("_&&_" | "_||_", &[left, right]) => Kind::Logic(name == "_||_", self.nodes([left, right])?),
            ("_?_:_", &[test, yes, no]) => Kind::If(self.nodes([test, yes, no])?),
            ("!_", &[operand]) => Kind::Not(Box::new(self.node(operand)?)),
            ("-_", &[operand]) => {
                let zero = Node { kind: Kind::Number(0.into()), label: String::new() };
                Kind::Binary(Operator::Subtract, Box::new([zero, self.node(operand)?]))
            }
            ("has", &[operand]) => {
                let (Node { kind: Kind::Field(of, name), .. }, path) = self.path(operand)? else {
                    return Err(self.error(
                        tree,
                        "gives `has` something that is no field",
                        Some("write `has(args.name)`".to_owned()),
                    ));
                };
                self.note(operand, path, true);
                self.reads.fields.pop();
                Kind::Has(of, name)
            }
            ("all", &[range, local, test]) => self.repeat(Loop::All, range, local, Some(test), None)?,
            ("exists", &[range, local, test]) => self.repeat(Loop::Exists, range, local, Some(test), None)?,
            ("exists_one" | "existsOne", &[range, local, test]) => {
                self.repeat(Loop::ExistsOne, range, local, Some(test), None)?
            }
            ("filter", &[range, local, test]) => self.repeat(Loop::Collect, range, local, Some(test), None)?,
            ("map", &[range, local, result]) => self.repeat(Loop::Collect, range, local, None, Some(result))?,
            ("map", &[range, local, test, result]) => {
                self.repeat(Loop::Collect, range, local, Some(test), Some(result))?
            }
            ("seen" | "trusted", &[operand]) => self.history(name, operand)?,
            _ => self.function(tree, name, &operands)?,
        })
    }

    fn repeat(
        &mut self,
        kind: Loop,
        range: &'a IdedExpr,
        local: &'a IdedExpr,
        test: Option<&'a IdedExpr>,
        result: Option<&'a IdedExpr>,
    ) -> Result<Kind> {
        let Expr::Ident(name) = &local.expr else {
            return Err(self.error(
                local,
                "has a loop without a variable",
                Some("write `list.all(item, …)`".to_owned()),
            ));
        };
        let (range_node, path) = self.path(range)?;
        self.note(range, path.clone(), true);
        self.locals.push((name, step(path, "*")));
        let mut part = |tree: Option<&'a IdedExpr>| tree.map(|tree| self.node(tree).map(Box::new)).transpose();
        let (test, result) = (part(test)?, part(result)?);
        self.locals.pop();
        Ok(Kind::Loop { kind, range: Box::new(range_node), test, result })
    }

    fn history(&mut self, name: &str, operand: &'a IdedExpr) -> Result<Kind> {
        self.blind = true;
        let operand = self.node(operand)?;
        if matches!(operand.kind, Kind::Field(..)) {
            self.reads.fields.pop();
        }
        self.reads.late = true;
        if name == "trusted" {
            self.reads.trusted = true;
            return Ok(Kind::Trusted(Box::new(operand)));
        }
        self.reads.asks_seen = true;
        let operand = Arc::new(operand);
        if self.locals.is_empty() {
            self.reads.seen.push(operand.clone());
        }
        Ok(Kind::Seen(operand))
    }

    fn function(&mut self, tree: &IdedExpr, name: &str, operands: &[&'a IdedExpr]) -> Result<Kind> {
        let Some(function) = functions::find(name) else {
            return Err(match FORMS.contains(&name) {
                true => self.error(tree, &format!("gives `{name}` the wrong number of arguments"), None),
                false => self.error(
                    tree,
                    &format!("calls `{name}`, which is no function"),
                    suggestion(name, functions::names().chain(FORMS)),
                ),
            });
        };
        if !function.arity.contains(&operands.len()) {
            return Err(self.error(
                tree,
                &format!("gives `{name}` the wrong number of arguments"),
                Some(format!("write `{}`", function.usage)),
            ));
        }
        let mut nodes = operands.iter().map(|operand| self.node(operand)).collect::<Result<Vec<_>>>()?;
        let literal = nodes.last().and_then(constant).and_then(Json::as_str).map(str::to_owned);
        let refuse =
            |problem: String| self.error(operands.last().unwrap_or(&tree), &format!("cannot work: {problem}"), None);
        match literal {
            Some(pattern) if name == "matches" => {
                let pattern = functions::regex(&pattern).map_err(|error| {
                    refuse(error.to_string().lines().last().unwrap_or_default().replacen(
                        "error:",
                        "its pattern has",
                        1,
                    ))
                })?;
                let width = functions::width(pattern.as_str());
                return Ok(Kind::Matches(Box::new(nodes.swap_remove(0)), pattern, width));
            }
            Some(literal) => functions::check_literal(function, nodes.len(), &literal).map_err(refuse)?,
            None => {}
        }
        Ok(Kind::Call(function, nodes))
    }

    fn note(&mut self, tree: &IdedExpr, path: Path, blind: bool) {
        let offset = self.offset(tree);
        self.reads.args.extend(path.map(|path| ArgRead { path, blind, offset }));
    }

    fn note_names(&mut self, tree: &IdedExpr, [left, right]: &[Node; 2]) {
        let offset = self.offset(tree);
        for (variable, other) in [(left, right), (right, left)] {
            if let (Kind::Variable(variable), Some(value)) = (&variable.kind, constant(other)) {
                let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                self.reads
                    .names
                    .extend(values.iter().filter_map(Json::as_str).map(|name| (*variable, name.to_owned(), offset)));
            }
        }
    }

    /// Where an expression begins; the parser puts a field at its dot.
    fn offset(&self, tree: &IdedExpr) -> usize {
        match &tree.expr {
            Expr::Select(select) => self.offset(&select.operand),
            _ => self.places.offset_for(tree.id).map_or(0, |(start, _)| start as usize),
        }
    }

    fn error(&self, tree: &IdedExpr, message: &str, help: Option<String>) -> Error {
        Error { offset: self.offset(tree), message: message.to_owned(), help }
    }
}

fn constant(node: &Node) -> Option<&Json> {
    if let Kind::Constant(constant) = &node.kind { Some(&constant.value) } else { None }
}

fn step(mut path: Path, name: &str) -> Path {
    path.iter_mut().for_each(|path| path.push(name.to_owned()));
    path
}

fn extend(label: &str, more: &str) -> String {
    if label.is_empty() { String::new() } else { format!("{label}{more}") }
}
