//! YAML as a tree that keeps positions and the text of every scalar, so that an unquoted `3.10` stays `3.10`.

pub mod de;
pub mod edit;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use saphyr_parser::{Event, Parser, ScalarStyle, Span};

use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::model::limits;

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub at: Position,
    /// A tag such as GitLab's `!reference`, without its `!`.
    pub tag: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Text(Arc<str>),
    List(Vec<Node>),
    Map(Vec<Entry>),
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub key: Arc<str>,
    pub at: Position,
    pub node: Node,
}

/// How [`Node::merge`] treats two lists.
#[derive(Clone, Copy, PartialEq)]
pub enum Lists {
    Append,
    Replace,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn entries(&self) -> &[Entry] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The items of a list. Any other value counts as a list of itself, and null as an empty one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            Value::Null => &[],
            _ => std::slice::from_ref(self),
        }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries().iter().find(|entry| &*entry.key == key).map(|entry| &entry.node)
    }

    pub fn path(&self, keys: &[&str]) -> Option<&Node> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    pub fn text_of(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn take(&mut self, key: &str) -> Option<Node> {
        let Value::Map(entries) = &mut self.value else { return None };
        Some(entries.remove(entries.iter().position(|entry| &*entry.key == key)?).node)
    }

    /// Lays `over` on this node: maps merge, null removes, and other values replace.
    pub fn merge(&mut self, over: &Node, lists: Lists) {
        match (&mut self.value, &over.value) {
            (Value::Map(entries), Value::Map(theirs)) => {
                for new in theirs {
                    match (entries.iter().position(|old| old.key == new.key), &new.node.value) {
                        (Some(index), Value::Null) => drop(entries.remove(index)),
                        (Some(index), _) => entries[index].node.merge(&new.node, lists),
                        (None, _) => entries.push(new.clone()),
                    }
                }
                self.at = over.at.clone();
            }
            (Value::List(items), Value::List(theirs)) if lists == Lists::Append => items.extend(theirs.iter().cloned()),
            _ => *self = over.clone(),
        }
    }

    pub fn size(&self) -> usize {
        1 + match &self.value {
            Value::List(items) => items.iter().map(Node::size).sum(),
            Value::Map(entries) => entries.iter().map(|entry| entry.node.size()).sum(),
            // Long text counts for more, so that aliases cannot multiply it without bound.
            Value::Text(text) => text.len() / 64,
            Value::Null => 0,
        }
    }

    fn depth(&self) -> usize {
        1 + match &self.value {
            Value::List(items) => items.iter().map(Node::depth).max().unwrap_or(0),
            Value::Map(entries) => entries.iter().map(|entry| entry.node.depth()).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// What a key means that a map has twice, by itself or through `<<`.
#[derive(Clone, Copy, PartialEq)]
pub enum Repeats {
    /// A map's own keys stand once, and win over merged ones.
    Refused,
    LastWins,
}

/// Parses a file of one document, with aliases and `<<` merges expanded.
pub fn parse(file: &Arc<SourceFile>) -> Result<Node, Diagnostic> {
    only(file, documents(file, Repeats::Refused)?)
}

pub fn only(file: &Arc<SourceFile>, mut documents: Vec<Node>) -> Result<Node, Diagnostic> {
    if let Some(second) = documents.get(1) {
        return Err(invalid("the file holds a second YAML document", &second.at));
    }
    Ok(documents.pop().unwrap_or(Node { value: Value::Null, at: file.at(0..0), tag: None }))
}

/// For another tool's lock, which may have as many values as it has bytes.
pub fn parse_large(file: &Arc<SourceFile>) -> Result<Node, Diagnostic> {
    only(file, read_documents(file, Repeats::Refused, file.text.len().max(limits::YAML_NODES))?)
}

/// The file's documents, without empty ones.
pub fn documents(file: &Arc<SourceFile>, repeats: Repeats) -> Result<Vec<Node>, Diagnostic> {
    read_documents(file, repeats, limits::YAML_NODES)
}

/// The text with more blanks before each line within `[...]` or `{...}` that is not indented beyond its key, and the byte
/// offset in `text` of each of its characters. YAML forbids such lines, and the readers of GitHub and GitLab take them.
fn indented(text: &str) -> (String, Vec<usize>) {
    const MOST_LINES: usize = 512;
    let mut characters: Vec<(usize, char)> = text.char_indices().collect();
    let joined = |characters: &[(usize, char)]| characters.iter().map(|(_, character)| character).collect::<String>();
    for _ in 0..MOST_LINES {
        let now = joined(&characters);
        let fault =
            Parser::new_from_str(&now).find_map(Result::err).filter(|error| UNDER_ITS_KEY.contains(&error.info()));
        let Some(place) = fault.map(|error| error.marker().index()) else { break };
        let Some(&(offset, _)) = characters.get(place) else { break };
        characters.splice(place..place, [(offset, ' '); 32]);
    }
    (joined(&characters), characters.into_iter().map(|(offset, _)| offset).collect())
}

/// What the parser says of such a line.
const UNDER_ITS_KEY: [&str; 2] = ["invalid indentation", "invalid indentation in flow construct"];

fn read_documents(file: &Arc<SourceFile>, repeats: Repeats, most_nodes: usize) -> Result<Vec<Node>, Diagnostic> {
    let offsets =
        if file.text.is_ascii() { Vec::new() } else { file.text.char_indices().map(|(offset, _)| offset).collect() };
    match read_text(file, &file.text, offsets, repeats, most_nodes) {
        Err(fault) if UNDER_ITS_KEY.iter().any(|words| fault.message.ends_with(words)) => {
            let (text, offsets) = indented(&file.text);
            read_text(file, &text, offsets, repeats, most_nodes).map_err(|_| fault)
        }
        read => read,
    }
}

fn read_text(
    file: &Arc<SourceFile>,
    text: &str,
    offsets: Vec<usize>,
    repeats: Repeats,
    most_nodes: usize,
) -> Result<Vec<Node>, Diagnostic> {
    let mut reader = Reader {
        file,
        parser: Parser::new_from_str(text),
        repeats,
        offsets,
        anchors: HashMap::new(),
        nodes: 0,
        most_nodes,
    };
    let mut all = Vec::new();
    loop {
        match reader.next()? {
            (Event::StreamEnd, _) => return Ok(all),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing, _) => {}
            (event, at) => {
                all.extend(Some(reader.node(event, at, 0)?).filter(|node| !matches!(node.value, Value::Null)))
            }
        }
    }
}

pub fn invalid(message: impl Into<String>, at: &Position) -> Diagnostic {
    Diagnostic::error(Code::SpecInvalid, message).at(at)
}

struct Reader<'a> {
    file: &'a Arc<SourceFile>,
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    repeats: Repeats,
    /// The byte offset of each character, since the parser counts characters. Empty for ASCII.
    offsets: Vec<usize>,
    anchors: HashMap<usize, Node>,
    nodes: usize,
    most_nodes: usize,
}

impl<'a> Reader<'a> {
    fn position(&self, span: Span) -> Position {
        let offset = |index: usize| {
            if self.offsets.is_empty() {
                index
            } else {
                self.offsets.get(index).copied().unwrap_or(self.file.text.len())
            }
        };
        self.file.at(offset(span.start.index())..offset(span.end.index()))
    }

    fn next(&mut self) -> Result<(Event<'a>, Position), Diagnostic> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, self.position(span))),
            Some(Err(error)) => {
                let at = self.position(Span::empty(*error.marker()));
                let diagnostic = invalid(format!("this is not valid YAML: {}", error.info()), &at);
                let line = self.file.text[at.line_start()..].lines().next().unwrap_or_default();
                Err(if line.contains('\t') { diagnostic.help("indent with spaces, not tabs") } else { diagnostic })
            }
            None => Ok((Event::StreamEnd, self.file.at(0..0))),
        }
    }

    fn count(&mut self, nodes: usize, depth: usize, at: &Position) -> Result<(), Diagnostic> {
        self.nodes += nodes;
        if depth > limits::YAML_DEPTH {
            return Err(
                Diagnostic::exceeded(format!("the YAML nests deeper than {} levels", limits::YAML_DEPTH)).at(at)
            );
        }
        if self.nodes > self.most_nodes {
            return Err(Diagnostic::exceeded(format!(
                "with its aliases expanded, the YAML has more than {} values",
                self.most_nodes
            ))
            .at(at));
        }
        Ok(())
    }

    fn node(&mut self, event: Event<'a>, at: Position, depth: usize) -> Result<Node, Diagnostic> {
        self.count(1, depth, &at)?;
        let (value, anchor, tag) = match event {
            Event::Alias(anchor) => {
                let known = self
                    .anchors
                    .get(&anchor)
                    .ok_or_else(|| invalid("this alias stands inside the value that it names", &at))?;
                let node = known.clone();
                self.count(node.size(), depth + node.depth(), &at)?;
                return Ok(node);
            }
            Event::Scalar(text, ..) if text.contains('\u{fffd}') => {
                return Err(invalid("this value is not valid UTF-8", &at).help("save the file as UTF-8"));
            }
            Event::Scalar(text, style, anchor, tag) => {
                let null = style == ScalarStyle::Plain && matches!(&*text, "" | "~" | "null" | "Null" | "NULL");
                (if null { Value::Null } else { Value::Text(text.into()) }, anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd, _) => break (Value::List(items), anchor, tag),
                        (event, at) => items.push(self.node(event, at, depth + 1)?),
                    }
                }
            }
            Event::MappingStart(anchor, tag) => (Value::Map(self.entries(depth)?), anchor, tag),
            _ => return Err(invalid("the YAML ends in the middle of a value", &at)),
        };
        // A block map has no mark of its own, so its first key stands for it.
        let at = match &value {
            Value::Map(entries) => entries.first().map_or(at, |entry| entry.at.clone()),
            _ => at,
        };
        let node =
            Node { value, at, tag: tag.filter(|tag| !tag.is_yaml_core_schema()).map(|tag| tag.suffix.as_str().into()) };
        if anchor > 0 {
            self.count(node.size(), 0, &node.at)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn entries(&mut self, depth: usize) -> Result<Vec<Entry>, Diagnostic> {
        let (mut entries, mut merged, mut seen) = (Vec::<Entry>::new(), Vec::new(), HashSet::new());
        loop {
            let key = match self.next()? {
                (Event::MappingEnd, _) => break,
                (event, at) => self.node(event, at, depth + 1)?,
            };
            let Value::Text(name) = key.value else {
                return Err(invalid("a key must be plain text", &key.at)
                    .help("put quotes around a value that starts with `{{`"));
            };
            let (event, at) = self.next()?;
            let mut node = self.node(event, at, depth + 1)?;
            if matches!(node.value, Value::Null) {
                node.at = key.at.clone();
            }
            if self.repeats == Repeats::LastWins {
                match &*name {
                    // Within one list of maps, the first wins.
                    "<<" => entries.extend(node.items().iter().rev().flat_map(Node::entries).cloned()),
                    _ => entries.push(Entry { key: name, at: key.at, node }),
                }
            } else if &*name == "<<" {
                merged.extend(node.items().iter().flat_map(Node::entries).cloned());
            } else if seen.insert(name.clone()) {
                entries.push(Entry { key: name, at: key.at, node });
            } else {
                let first = entries.iter().find(|entry| entry.key == name).map_or(0, |entry| entry.at.line());
                return Err(invalid(format!("the key `{name}` is repeated"), &key.at)
                    .help(format!("it first stands on line {first}; join the two")));
            }
        }
        if self.repeats == Repeats::LastWins {
            entries.reverse();
            entries.retain(|entry| seen.insert(entry.key.clone()));
            entries.reverse();
        }
        merged.retain(|entry| seen.insert(entry.key.clone()));
        merged.extend(entries);
        Ok(merged)
    }
}
