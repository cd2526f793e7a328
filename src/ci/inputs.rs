//! The `spec` header of a GitLab file: its inputs, filled in wherever the file says `$[[ inputs.NAME ]]`.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::job::Settings;
use super::workflow::unsupported;
use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::formats::shell;
use crate::formats::yaml::{self, Entry, Node, Repeats, Value, invalid};
use crate::model::{limits, wording};

/// Where a file's inputs get their values.
#[derive(Clone, Copy)]
pub enum Given<'a> {
    CommandLine(&'a [(String, String)]),
    /// The `inputs` of the `include` that names the file.
    Include(Option<&'a Node>),
}

/// A file's header, if it has one, and the rest.
pub fn split(file: &Arc<SourceFile>) -> Result<(Option<Node>, Node), Diagnostic> {
    let mut documents = yaml::documents(file, Repeats::LastWins)?;
    let header = documents.first().filter(|_| documents.len() > 1).and_then(|first| first.get("spec")).cloned();
    documents.drain(..usize::from(header.is_some()));
    Ok((header, yaml::only(file, documents)?))
}

fn text_node(text: &str, like: &Node) -> Node {
    Node { value: Value::Text(text.into()), at: like.at.clone(), tag: None }
}

fn value(input: &Entry, given: Given) -> Result<Node, Diagnostic> {
    let (name, kind) = (&*input.key, input.node.text_of("type").unwrap_or("string"));
    let own = match given {
        Given::Include(inputs) => inputs.and_then(|inputs| inputs.get(name)).cloned(),
        Given::CommandLine(pairs) => match pairs.iter().rfind(|(other, _)| other == name) {
            Some((_, text)) if kind == "array" => Some(yaml::parse(&SourceFile::inline("the command line", text))?),
            content => content.map(|(_, text)| text_node(text, &input.node)),
        },
    };
    let wrong =
        |why: String| Diagnostic::error(Code::JobUnsupported, format!("the input `{name}` {why}")).at(&input.at);
    let help = match given {
        Given::CommandLine(_) => format!("give it with `--input {name}=VALUE`"),
        Given::Include(_) => "give it under `inputs` where the file is included".to_owned(),
    };
    let lack = if input.node.get("rules").is_some() {
        "takes its value from `rules`, which are not replayed"
    } else {
        "has no value"
    };
    let node = own.or_else(|| input.node.get("default").cloned()).ok_or_else(|| wrong(lack.to_owned()).help(help))?;
    let text = node.text().unwrap_or_default();
    let has_type = match kind {
        "array" => matches!(node.value, Value::List(_)),
        "number" => text.parse::<f64>().is_ok(),
        "boolean" => ["true", "false"].contains(&text),
        _ => matches!(node.value, Value::Text(_) | Value::Null),
    };
    let options: Vec<&str> =
        input.node.get("options").map_or(&[][..], Node::items).iter().filter_map(Node::text).collect();
    let pattern = input.node.text_of("regex").map(regex::Regex::new).transpose();
    match pattern.map_err(|_| wrong("has a `regex` that is not valid".to_owned()))? {
        _ if !has_type => Err(wrong(format!("must be of the type {kind}"))),
        _ if kind != "array" && !options.is_empty() && !options.contains(&text) => {
            Err(wrong(format!("must be one of {}", wording::quoted(options))))
        }
        Some(pattern) if !pattern.is_match(text) => Err(wrong(format!("must match `{pattern}`"))),
        _ => Ok(node),
    }
}

/// `body` with its inputs filled in. `variables` are what `expand_vars` reads.
pub fn filled(header: Option<&Node>, mut body: Node, given: Given, variables: &Settings) -> Result<Node, Diagnostic> {
    let declared = header.and_then(|header| header.get("inputs")).map_or(&[][..], Node::entries);
    let names: Vec<&str> = match given {
        Given::CommandLine(pairs) => pairs.iter().map(|(name, _)| name.as_str()).filter(|_| header.is_some()).collect(),
        Given::Include(inputs) => inputs.iter().flat_map(|inputs| inputs.entries()).map(|entry| &*entry.key).collect(),
    };
    if let Some(name) = names.into_iter().find(|name| declared.iter().all(|input| &*input.key != *name)) {
        let unknown = Diagnostic::usage(format!("{} declares no input `{name}`", body.at.file.name));
        return Err(unknown.help(wording::suggest(name, declared.iter().map(|input| &*input.key))));
    }
    let Some(header) = header else { return Ok(body) };
    if let Some(other) = header.entries().iter().find(|entry| !["inputs", "description"].contains(&&*entry.key)) {
        let help = "save the full configuration that GitLab's pipeline editor shows, and replay that";
        return Err(unsupported(format!("`spec:{}`", other.key), "", &other.at).help(help));
    }
    let values =
        declared.iter().map(|input| Ok((&*input.key, value(input, given)?))).collect::<Result<_, Diagnostic>>()?;
    Filler { values, variables, budget: limits::TEXT_BYTES as usize }.node(&mut body)?;
    Ok(body)
}

struct Filler<'a> {
    values: BTreeMap<&'a str, Node>,
    variables: &'a Settings,
    /// About how many more bytes may be filled in.
    budget: usize,
}

impl Filler<'_> {
    fn node(&mut self, node: &mut Node) -> Result<(), Diagnostic> {
        let like = Node { value: Value::Null, at: node.at.clone(), tag: None };
        match &mut node.value {
            Value::Null => {}
            Value::Text(text) => node.value = self.text(&text.clone(), &like)?,
            Value::List(items) => {
                // A list that stands as an item gives its own items.
                for mut item in std::mem::take(items) {
                    let was_text = item.text().is_some();
                    self.node(&mut item)?;
                    match item.value {
                        Value::List(inner) if was_text => items.extend(inner),
                        _ => items.push(item),
                    }
                }
            }
            Value::Map(entries) => {
                for entry in entries {
                    let Value::Text(key) = self.text(&entry.key, &like)? else {
                        return Err(invalid("a list cannot be a key", &entry.at));
                    };
                    entry.key = key;
                    self.node(&mut entry.node)?;
                }
            }
        }
        Ok(())
    }

    fn text(&mut self, text: &str, like: &Node) -> Result<Value, Diagnostic> {
        let (mut filled, mut rest) = (String::new(), text);
        while let Some((before, (block, after))) =
            rest.split_once("$[[").and_then(|(before, inner)| Some((before, inner.split_once("]]")?)))
        {
            // The bracket of an index may touch those that close the block.
            let after = after
                .strip_prefix(']')
                .filter(|_| block.matches('[').count() > block.matches(']').count())
                .unwrap_or(after);
            let content = self.block(block, like)?;
            let cost = 64 * content.size() + content.text().map_or(0, str::len);
            self.budget = self
                .budget
                .checked_sub(cost)
                .ok_or_else(|| Diagnostic::exceeded("the inputs make the file too large").at(&like.at))?;
            match content.value {
                Value::Text(_) | Value::Null => filled.extend([before, content.text().unwrap_or_default()]),
                whole if rest == text && before.is_empty() && after.is_empty() => return Ok(whole),
                _ => {
                    return Err(Diagnostic::error(
                        Code::JobUnsupported,
                        "cannot replay a list input within other text",
                    )
                    .at(&like.at));
                }
            }
            rest = after;
        }
        Ok(Value::Text((filled + rest).into()))
    }

    /// What `inputs.NAME[0].key | function` comes to.
    fn block(&self, block: &str, like: &Node) -> Result<Node, Diagnostic> {
        let unknown = |what: &str| {
            Diagnostic::error(Code::JobUnsupported, format!("cannot replay `{what}`")).at(&like.at.narrowed(what))
        };
        let mut parts = block.split('|').map(str::trim);
        let path = parts.next().unwrap_or_default();
        let mut keys = path
            .strip_prefix("inputs.")
            .ok_or_else(|| unknown(path))?
            .split(['.', '[', ']'])
            .filter(|key| !key.is_empty());
        let input = keys.next().and_then(|name| self.values.get(name));
        let step = |node: Option<&'_ Node>, key: &str| {
            node.and_then(|node| key.parse().map_or(node.get(key), |index: usize| node.items().get(index))).cloned()
        };
        let selected = keys.fold(input.cloned(), |node, key| step(node.as_ref(), key));
        let selected =
            selected.ok_or_else(|| invalid(format!("the header declares no `{path}`"), &like.at.narrowed(path)))?;
        parts.try_fold(selected, |node, function| {
            let result = node.text().and_then(|text| self.apply(function, text));
            result.map(|text| text_node(&text, like)).ok_or_else(|| unknown(function))
        })
    }

    fn apply(&self, function: &str, text: &str) -> Option<String> {
        match function {
            "expand_vars" => Some(shell::expand(text, &mut |name| {
                Some(self.variables.get(name).map_or_else(|| format!("${{{name}}}"), |setting| setting.value.clone()))
            })),
            "posix_escape" => Some(
                text.chars()
                    .flat_map(|c| {
                        (!c.is_alphanumeric() && !"_-.,:+/@".contains(c)).then_some('\\').into_iter().chain([c])
                    })
                    .collect(),
            ),
            _ => {
                let (offset, length) = function.strip_prefix("truncate(")?.strip_suffix(')')?.split_once(',')?;
                // A variable that is left for the job to expand cannot be cut here.
                let whole = Some(text).filter(|text| !text.contains("${"))?;
                Some(whole.chars().skip(offset.trim().parse().ok()?).take(length.trim().parse().ok()?).collect())
            }
        }
    }
}
