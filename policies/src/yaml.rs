//! YAML as a tree in which every node knows its place and every number keeps its digits.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use proto::PolicyFile;
use saphyr_parser::{Event, Marker, Parser, ScalarStyle, Span};

use crate::Diagnostic;
use crate::json::Json;
use crate::number::{self, Decimal};

const MAX_DEPTH: usize = 64;
/// With aliases expanded, counting 16 bytes of text as a node.
const MAX_NODES: usize = 2_000_000;

pub type Result<T> = std::result::Result<T, Diagnostic>;

#[derive(Clone)]
pub struct Node {
    file: Rc<PolicyFile>,
    start: Marker,
    kind: Rc<Kind>,
}

enum Kind {
    Scalar(String, ScalarStyle),
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

/// A mapping whose keys are all known.
#[derive(Clone)]
pub struct Fields {
    pub node: Node,
    what: String,
}

/// Reads the one document of a file. An empty file is null.
pub fn parse(file: &PolicyFile) -> Result<Node> {
    let shared = Rc::new(file.clone());
    let mut builder = Builder {
        parser: Parser::new_from_str(&file.text),
        file: shared,
        anchors: HashMap::new(),
        nodes: 0,
        deepest: 0,
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd, span) => return Ok(root.unwrap_or_else(|| builder.null(span))),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _) => {}
            (event, span) => match builder.node(event, span, 0)? {
                node if node.is_null() => {}
                node if root.is_some() => {
                    return Err(node.error("a second YAML document begins here").help("remove the `---` above it"));
                }
                node => root = Some(node),
            },
        }
    }
}

impl Node {
    /// A value that came from no file, such as a field of a request.
    pub fn from_json(value: &Json) -> Self {
        let text = |text: &str| Self::from_json(&text.into());
        let kind = match value {
            Json::String(text) => Kind::Scalar(text.clone(), ScalarStyle::Literal),
            Json::Array(items) => Kind::List(items.iter().map(Self::from_json).collect()),
            Json::Object(fields) => {
                Kind::Map(fields.iter().map(|(key, value)| (text(key), Self::from_json(value))).collect())
            }
            plain => Kind::Scalar(plain.to_string(), ScalarStyle::Plain),
        };
        Self { file: Rc::default(), start: Marker::default(), kind: Rc::new(kind) }
    }

    pub fn error(&self, message: impl Into<String>) -> Diagnostic {
        let (file, line, column) = (self.file.name.clone(), self.start.line(), self.start.col() + 1);
        Diagnostic { file, line, column, ..Diagnostic::new(message) }
    }

    /// An error at a byte of this scalar's text. Folding and indentation change only white space, so the
    /// place is found by counting everything else.
    pub fn error_within(&self, offset: usize, message: impl Into<String>) -> Diagnostic {
        let mut error = self.error(message);
        let Kind::Scalar(text, style) = &*self.kind else { return error };
        let quote = matches!(style, ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted);
        let before = text.get(..offset).unwrap_or_default().chars().filter(|c| !c.is_whitespace()).count();
        // A block scalar begins with the line that has its `|` or `>`.
        let header = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
        let lines = (1..).zip(self.file.text.lines()).skip(error.line.saturating_sub(1) + usize::from(header));
        let places = lines.flat_map(|(line, text)| (1..).zip(text.chars()).map(move |(column, c)| (line, column, c)));
        let mut places =
            places.filter(|&(line, column, c)| (line, column) >= (error.line, error.column) && !c.is_whitespace());
        if let Some((line, column, _)) = places.nth(before + usize::from(quote)) {
            (error.line, error.column) = (line, column);
        }
        error
    }

    pub fn is_null(&self) -> bool {
        matches!(&*self.kind, Kind::Scalar(text, ScalarStyle::Plain) if ["", "~", "null", "Null", "NULL"].contains(&text.as_str()))
    }

    /// This mapping with the pairs of another in the place of its own, or beside them.
    pub fn overlaid(&self, over: &Self) -> Result<Self> {
        let kept = self.pairs()?.iter().filter(|(key, _)| over.get(key.name()).is_none());
        Ok(Self { kind: Rc::new(Kind::Map(kept.chain(over.pairs()?).cloned().collect())), ..self.clone() })
    }

    pub fn is_map(&self) -> bool {
        matches!(*self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(*self.kind, Kind::List(_))
    }

    pub fn text(&self) -> Result<&str> {
        match &*self.kind {
            Kind::Scalar(text, _) if !self.is_null() => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        self.text()?.to_ascii_lowercase().parse().map_err(|_| self.expected("`true` or `false`"))
    }

    pub fn number(&self) -> Result<Decimal> {
        let number = self.text().ok().and_then(|text| number::parse(text.trim()));
        number.ok_or_else(|| self.expected("a number").help("write plain digits, such as 1500 or 0.25"))
    }

    /// A whole number from 1.
    pub fn count(&self) -> Result<u32> {
        self.text()?.parse().ok().filter(|count| *count > 0).ok_or_else(|| self.expected("a whole number above 0"))
    }

    pub fn duration(&self) -> Result<i64> {
        let text = self.text()?;
        proto::time::duration(text).map_err(|help| self.error(format!("`{text}` is not a duration")).help(help))
    }

    /// One of a few words, in any letter case.
    pub fn choice<T: Copy>(&self, what: &str, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim())).map(|(_, value)| *value);
        found.ok_or_else(|| {
            self.error(format!("`{text}` cannot be {what}")).suggest(text, choices.iter().map(|(name, _)| *name))
        })
    }

    /// The items of a list. One scalar stands for a list of itself, and null for an empty one.
    pub fn items(&self) -> Result<&[Node]> {
        match &*self.kind {
            Kind::List(items) => Ok(items),
            Kind::Scalar(..) if self.is_null() => Ok(&[]),
            Kind::Scalar(..) => Ok(std::slice::from_ref(self)),
            Kind::Map(_) => Err(self.expected("a list").help("begin each item with `- `")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>> {
        self.items()?.iter().map(|item| Ok(item.text()?.trim().to_owned())).collect()
    }

    /// The keys and values of a mapping. Null stands for an empty one.
    pub fn pairs(&self) -> Result<&[(Node, Node)]> {
        match &*self.kind {
            Kind::Map(pairs) => Ok(pairs),
            _ if self.is_null() => Ok(&[]),
            _ => Err(self.expected("`key: value` pairs")),
        }
    }

    /// A key's text.
    pub fn name(&self) -> &str {
        if let Kind::Scalar(text, _) = &*self.kind { text } else { "" }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.pairs().ok()?.iter().find(|(name, _)| name.name() == key).map(|(_, value)| value)
    }

    /// Refuses any key that is not `known`. `what` names the mapping in messages.
    pub fn fields(&self, what: impl Into<String>, known: &[&str]) -> Result<Fields> {
        let what = what.into();
        match self.pairs()?.iter().find(|(key, _)| !known.contains(&key.name())) {
            Some((key, _)) => Err(key
                .error(format!("{what} has an unknown key `{}`", key.name()))
                .suggest(key.name(), known.iter().copied())),
            None => Ok(Fields { node: self.clone(), what }),
        }
    }

    /// A plain scalar is a number only if JSON would read it as one, so `0x1f` and `007` stay strings.
    pub fn to_json(&self) -> Json {
        match &*self.kind {
            _ if self.is_null() => Json::Null,
            Kind::Scalar(text, ScalarStyle::Plain) => match (self.flag(), text.parse()) {
                (Ok(flag), _) => Json::Bool(flag),
                (_, Ok(number)) if number::is_in_range(text) => Json::Number(number),
                _ => Json::String(text.clone()),
            },
            Kind::Scalar(text, _) => Json::String(text.clone()),
            Kind::List(items) => items.iter().map(Self::to_json).collect(),
            Kind::Map(pairs) => pairs.iter().map(|(key, value)| (key.name(), value.to_json())).collect(),
        }
    }

    fn expected(&self, expected: &str) -> Diagnostic {
        let found = match &*self.kind {
            _ if self.is_null() => "nothing".to_owned(),
            Kind::Scalar(text, _) => format!("`{}`", proto::text::shorten(text, 60)),
            Kind::List(_) => "a list".to_owned(),
            Kind::Map(_) => "`key: value` pairs".to_owned(),
        };
        self.error(format!("expected {expected}, and found {found}"))
    }
}

impl Fields {
    pub fn what(&self) -> &str {
        &self.what
    }

    /// A key with no value is there: leaving out a condition by accident must not loosen anything.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.node.get(key)
    }

    pub fn need(&self, key: &str) -> Result<&Node> {
        self.get(key).ok_or_else(|| self.node.error(format!("{} needs `{key}`", self.what)))
    }

    pub fn read<'a, T>(&'a self, key: &str, read: impl FnOnce(&'a Node) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn text(&self, key: &str) -> Result<String> {
        Ok(self.read(key, Node::text)?.unwrap_or_default().trim().to_owned())
    }
}

/// For a text that does not parse. Web pages and word processors put these where spaces were typed.
pub fn no_break_space(text: &str) -> Option<String> {
    let line = text.lines().position(|line| line.contains('\u{a0}'))? + 1;
    Some(format!("line {line} has a no-break space (U+00A0), which YAML does not take for a space"))
}

struct Builder<'a> {
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    file: Rc<PolicyFile>,
    /// Each with its size and height.
    anchors: HashMap<usize, (Node, usize, usize)>,
    nodes: usize,
    deepest: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Span)> {
        self.parser.next_event().unwrap_or(Ok((Event::StreamEnd, Span::default()))).map_err(|error| {
            let place = self.null(Span::empty(*error.marker()));
            if error.info().contains("recursion limit") {
                return too_deep(&place);
            }
            let error = place.error(format!("this is not valid YAML: {}", error.info()));
            if let Some(hint) = no_break_space(&self.file.text) {
                return error.help(hint);
            }
            error.help("indent with spaces, and put quotes around text that holds `: ` or begins with `!`, `*`, `[` or a quote")
        })
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Result<Node> {
        let (before, deepest) = (self.nodes, std::mem::replace(&mut self.deepest, depth));
        self.grow(span, 1, depth)?;
        let (kind, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let known = self.anchors.get(&anchor).cloned();
                let (node, size, height) = known.ok_or_else(|| self.null(span).error("this alias refers to itself"))?;
                self.deepest = deepest;
                return self.grow(span, size, depth + height).map(|()| node);
            }
            Event::Scalar(text, style, anchor, tag) => {
                self.grow(span, text.len() / 16, depth)?;
                (Kind::Scalar(text.into_owned(), style), anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (Kind::List(self.children(depth)?), anchor, tag),
            Event::MappingStart(anchor, tag) => (Kind::Map(pair_up(self.children(depth)?)?), anchor, tag),
            _ => return Err(self.null(span).error("this is not valid YAML: a value is missing")),
        };
        let node = Node { kind: Rc::new(kind), ..self.null(span) };
        if tag.is_some() {
            // Otherwise `when: ! args.ok` would silently lose its `!`.
            return Err(node.error("YAML reads a leading `!` as a tag").help("put the whole value in quotes"));
        }
        if anchor > 0 {
            self.anchors.insert(anchor, (node.clone(), self.nodes - before, self.deepest - depth));
        }
        self.deepest = self.deepest.max(deepest);
        Ok(node)
    }

    fn children(&mut self, depth: usize) -> Result<Vec<Node>> {
        let mut children = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, span) => children.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn grow(&mut self, span: Span, nodes: usize, depth: usize) -> Result<()> {
        self.nodes += nodes;
        self.deepest = self.deepest.max(depth);
        match (self.nodes > MAX_NODES, depth > MAX_DEPTH) {
            (true, _) => {
                Err(self.null(span).error("the file has more than 2,000,000 values, with its aliases expanded"))
            }
            (_, true) => Err(too_deep(&self.null(span))),
            _ => Ok(()),
        }
    }

    fn null(&self, span: Span) -> Node {
        Node {
            file: self.file.clone(),
            start: span.start,
            kind: Rc::new(Kind::Scalar(String::new(), ScalarStyle::Plain)),
        }
    }
}

fn too_deep(place: &Node) -> Diagnostic {
    place.error(format!("the file nests more than {MAX_DEPTH} levels deep"))
}

/// Makes pairs of alternating keys and values, refuses a repeated key, and applies merge keys (`<<`).
fn pair_up(nodes: Vec<Node>) -> Result<Vec<(Node, Node)>> {
    let (mut pairs, mut merged, mut lines) = (Vec::new(), Vec::new(), HashMap::new());
    let mut nodes = nodes.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        if !matches!(*key.kind, Kind::Scalar(..)) {
            return Err(key.expected("a name as the key"));
        }
        if let Some(first) = lines.insert(key.name().to_owned(), key.start.line()) {
            return Err(key
                .error(format!("`{}` is given twice", key.name()))
                .help(format!("the first is on line {first}; join them")));
        }
        match key.name() {
            "<<" if value.is_list() => merged.extend_from_slice(value.items()?),
            "<<" => merged.push(value),
            _ => pairs.push((key, value)),
        }
    }
    let mut taken: HashSet<String> = lines.into_keys().collect();
    for source in merged {
        pairs.extend(source.pairs()?.iter().filter(|(key, _)| taken.insert(key.name().to_owned())).cloned());
    }
    Ok(pairs)
}
