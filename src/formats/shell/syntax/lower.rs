//! brush-parser's commands into the evaluator's.

use std::sync::Arc;

use brush_parser::ast::{self, CommandPrefixOrSuffixItem as Item, CompoundCommand as Compound, SourceLocation};
use brush_parser::{ParserOptions, SourceSpan};

use super::word::Words;
use super::{
    Arm, Assigned, Assignment, Link, Node, Operand, Part, Redirect, Simple, Test, Unary, Word, guard, restored,
};
use crate::formats::shell::world::{Gap, Place};
use crate::model::limits;

pub fn script(text: &str, place: &Place, depth: usize) -> Result<Node, Gap> {
    let syntax = |error: &dyn std::fmt::Display| Gap::Syntax(error.to_string());
    guard::check_text(text)?;
    let tokens =
        brush_parser::uncached_tokenize_str(&format!("{text}\n"), &ParserOptions::default().tokenizer_options())
            .map_err(|error| syntax(&error))?;
    guard::check_tokens(&tokens)?;
    let program = brush_parser::parse_tokens(&tokens, &ParserOptions::default()).map_err(|error| syntax(&error))?;
    let offsets = place.text().find(text).map(|start| {
        text.char_indices().map(|(at, _)| at).chain([text.len()]).map(|at| place.range.start + start + at).collect()
    });
    let lower = Lower { place, offsets: offsets.unwrap_or_default() };
    Ok(sequence(program.complete_commands.iter().map(|list| lower.list(list, depth)).collect::<Result<_, _>>()?))
}

fn sequence(nodes: Vec<Node>) -> Node {
    <[Node; 1]>::try_from(nodes).map_or_else(Node::Sequence, |[only]| only)
}

struct Lower<'a> {
    place: &'a Place,
    /// Where each character stands in the source. Empty for text that was computed.
    offsets: Vec<usize>,
}

impl Lower<'_> {
    fn place(&self, span: Option<&SourceSpan>) -> Place {
        let offset = |index: usize| self.offsets.get(index).or(self.offsets.last()).copied();
        let range = span.and_then(|span| Some(offset(span.start.index)?..offset(span.end.index)?));
        let mut place = Place { range: range.unwrap_or(self.place.range.clone()), ..self.place.clone() };
        // A token starts at the line continuations before it.
        let text = place.text();
        let mut rest = text.trim_start();
        while let Some(after) = rest.strip_prefix("\\\n") {
            rest = after.trim_start();
        }
        place.range.start += text.len() - rest.len();
        place
    }

    fn word(&self, word: &ast::Word, depth: usize) -> Word {
        Words { place: &self.place(word.loc.as_ref()), depth }.word(&word.value)
    }

    fn list(&self, list: &ast::CompoundList, depth: usize) -> Result<Node, Gap> {
        if depth > limits::SHELL_DEPTH {
            return Err(Gap::Limit);
        }
        let item = |ast::CompoundListItem(chain, separator): &ast::CompoundListItem| {
            let link = |next: &ast::AndOr| match next {
                ast::AndOr::And(pipeline) => Ok((Link::And, self.pipeline(pipeline, depth)?)),
                ast::AndOr::Or(pipeline) => Ok((Link::Or, self.pipeline(pipeline, depth)?)),
            };
            let first = self.pipeline(&chain.first, depth)?;
            let rest: Vec<_> = chain.additional.iter().map(link).collect::<Result<_, Gap>>()?;
            let node = if rest.is_empty() { first } else { Node::Chain(Box::new(first), rest) };
            Ok(match separator {
                ast::SeparatorOperator::Async => Node::Subshell(Box::new(node)),
                ast::SeparatorOperator::Sequence => node,
            })
        };
        list.0.iter().map(item).collect::<Result<_, _>>().map(sequence)
    }

    fn pipeline(&self, pipeline: &ast::Pipeline, depth: usize) -> Result<Node, Gap> {
        let nodes: Vec<Node> =
            pipeline.seq.iter().map(|command| self.command(command, depth + 1)).collect::<Result<_, _>>()?;
        let node = if nodes.len() > 1 { Node::Pipeline(nodes) } else { sequence(nodes) };
        Ok(if pipeline.bang { Node::Not(Box::new(node)) } else { node })
    }

    fn command(&self, command: &ast::Command, depth: usize) -> Result<Node, Gap> {
        let redirected = |node, redirects: &Option<ast::RedirectList>| {
            let Some(ast::RedirectList(all)) = redirects else { return Ok(node) };
            let all = all.iter().filter_map(|redirect| self.redirect(redirect, depth).transpose());
            Ok(Node::Redirected(
                Box::new(node),
                all.collect::<Result<_, Gap>>()?,
                self.place(command.location().as_ref()),
            ))
        };
        match command {
            ast::Command::Simple(simple) => self.simple(simple, depth).map(Node::Simple),
            ast::Command::Compound(compound, redirects) => redirected(self.compound(compound, depth)?, redirects),
            ast::Command::ExtendedTest(test, redirects) => {
                redirected(Node::Test(self.test(&test.expr, depth)?), redirects)
            }
            ast::Command::Function(ast::FunctionDefinition { fname, body }) => {
                Ok(Node::Function(fname.value.clone(), Arc::new(redirected(self.compound(&body.0, depth)?, &body.1)?)))
            }
        }
    }

    fn compound(&self, compound: &Compound, depth: usize) -> Result<Node, Gap> {
        let list = |list| self.list(list, depth).map(Box::new);
        let words = |words: &[ast::Word]| words.iter().map(|word| self.word(word, depth)).collect();
        let arithmetic = |text: &str, span| {
            let place = self.place(Some(span));
            Node::Arithmetic(Word {
                parts: Words { place: &place, depth }.document(text),
                alternatives: Vec::new(),
                place,
            })
        };
        Ok(match compound {
            Compound::Arithmetic(command) => arithmetic(&command.expr.value, &command.loc),
            Compound::ArithmeticForClause(clause) => {
                let [start, condition, step] = [&clause.initializer, &clause.condition, &clause.updater].map(|part| {
                    let text = part.as_ref().map(|part| part.value.as_str()).filter(|text| !text.is_empty());
                    Box::new(arithmetic(text.unwrap_or("1"), &clause.loc))
                });
                let start = Node::If(vec![(*start, sequence(Vec::new()))], Box::new(sequence(Vec::new())));
                Node::Sequence(vec![start, Node::While { condition, body: list(&clause.body.list)?, step: Some(step) }])
            }
            Compound::BraceGroup(group) => *list(&group.list)?,
            Compound::Subshell(subshell) => Node::Subshell(list(&subshell.list)?),
            Compound::ForClause(clause) => {
                // The parser gives `for x in; do` and `for x; do` the same tree.
                let place = self.place(Some(&clause.loc));
                let has_in = place.text().split([' ', ';', '\n']).filter(|word| !word.is_empty()).nth(2) == Some("in");
                let values = clause.values.as_deref().map(words).or(has_in.then(Vec::new));
                Node::For { name: clause.variable_name.clone(), values, body: list(&clause.body.list)? }
            }
            Compound::CaseClause(clause) => {
                let arm = |item: &ast::CaseItem| {
                    let body = item.cmd.as_ref().map_or(Ok(sequence(Vec::new())), |body| self.list(body, depth))?;
                    Ok(Arm { patterns: words(&item.patterns), body, then: item.post_action.clone() })
                };
                Node::Case(self.word(&clause.value, depth), clause.cases.iter().map(arm).collect::<Result<_, Gap>>()?)
            }
            Compound::IfClause(clause) => {
                let mut arms = vec![(*list(&clause.condition)?, *list(&clause.then)?)];
                let mut otherwise = Box::new(sequence(Vec::new()));
                for other in clause.elses.iter().flatten() {
                    match &other.condition {
                        Some(condition) => arms.push((*list(condition)?, *list(&other.body)?)),
                        None => otherwise = list(&other.body)?,
                    }
                }
                Node::If(arms, otherwise)
            }
            Compound::WhileClause(clause) => {
                Node::While { condition: list(&clause.0)?, body: list(&clause.1.list)?, step: None }
            }
            Compound::UntilClause(clause) => Node::While {
                condition: Box::new(Node::Not(list(&clause.0)?)),
                body: list(&clause.1.list)?,
                step: None,
            },
            Compound::Coprocess(_) => return Err(Gap::Syntax("`coproc` is not supported".to_owned())),
        })
    }

    fn simple(&self, simple: &ast::SimpleCommand, depth: usize) -> Result<Simple, Gap> {
        let name = simple.word_or_name.as_ref();
        let declares =
            name.is_some_and(|name| ["export", "local", "declare", "typeset", "readonly"].contains(&&*name.value));
        let (prefix, suffix) =
            (simple.prefix.iter().flat_map(|all| &all.0), simple.suffix.iter().flat_map(|all| &all.0));
        let (mut assignments, mut redirects) = (Vec::new(), Vec::new());
        let mut words: Vec<Operand> = name.map(|name| Operand::Word(self.word(name, depth))).into_iter().collect();
        let mut spans: Vec<&SourceSpan> = name.and_then(|name| name.loc.as_ref()).into_iter().collect();
        for (item, is_prefix) in prefix.map(|item| (item, true)).chain(suffix.map(|item| (item, false))) {
            if let Item::Word(word)
            | Item::AssignmentWord(_, word)
            | Item::IoRedirect(
                ast::IoRedirect::File(
                    _,
                    _,
                    ast::IoFileRedirectTarget::Filename(word) | ast::IoFileRedirectTarget::Duplicate(word),
                )
                | ast::IoRedirect::OutputAndError(word, _)
                | ast::IoRedirect::HereString(_, word),
            ) = item
            {
                spans.extend(&word.loc);
            }
            match item {
                Item::IoRedirect(redirect) => redirects.extend(self.redirect(redirect, depth)?),
                Item::AssignmentWord(assignment, _) if is_prefix => {
                    assignments.push(self.assignment(assignment, depth))
                }
                Item::AssignmentWord(assignment, word) if declares && !self.has_braces(assignment, word, depth) => {
                    words.push(Operand::Assignment(self.assignment(assignment, depth)))
                }
                Item::Word(word) | Item::AssignmentWord(_, word) => words.push(Operand::Word(self.word(word, depth))),
                Item::ProcessSubstitution(_, subshell) => {
                    words.push(Operand::Stream(self.stream(subshell, depth)?));
                }
            }
        }
        let start = spans.iter().map(|span| &span.start).min_by_key(|start| start.index);
        let end = spans.iter().map(|span| &span.end).max_by_key(|end| end.index);
        let span = start.zip(end).map(|(start, end)| SourceSpan { start: start.clone(), end: end.clone() });
        Ok(Simple { assignments, words, redirects, place: self.place(span.as_ref()) })
    }

    /// Braces turn `export a={b,c}` into plain words.
    fn has_braces(&self, assignment: &ast::Assignment, word: &ast::Word, depth: usize) -> bool {
        let is_plain = matches!(assignment.value, ast::AssignmentValue::Scalar(_)) && !word.value.contains(['(', '`']);
        is_plain && !self.word(word, depth).alternatives.is_empty()
    }

    fn stream(&self, subshell: &ast::SubshellCommand, depth: usize) -> Result<Word, Gap> {
        let parts = vec![Part::Stream(self.list(&subshell.list, depth)?)];
        Ok(Word { parts, alternatives: Vec::new(), place: self.place(Some(&subshell.loc)) })
    }

    fn assignment(&self, assignment: &ast::Assignment, depth: usize) -> Assignment {
        let place = self.place(Some(&assignment.loc));
        let words = Words { place: &place, depth };
        let (name, value) = match (&assignment.name, &assignment.value) {
            (ast::AssignmentName::ArrayElementName(name, _), _) => (name, Assigned::Keyed),
            (ast::AssignmentName::VariableName(name), ast::AssignmentValue::Scalar(word)) => (
                name,
                Assigned::Scalar(Word {
                    parts: words.parts(&word.value),
                    alternatives: Vec::new(),
                    place: place.clone(),
                }),
            ),
            (ast::AssignmentName::VariableName(name), ast::AssignmentValue::Array(items)) => {
                let items: Option<_> =
                    items.iter().map(|(key, word)| key.is_none().then(|| words.word(&word.value))).collect();
                (name, items.map_or(Assigned::Keyed, Assigned::Array))
            }
        };
        Assignment { name: name.clone(), value, appends: assignment.append }
    }

    /// `None` for one that touches neither the input nor the output.
    fn redirect(&self, redirect: &ast::IoRedirect, depth: usize) -> Result<Option<Redirect>, Gap> {
        use ast::{IoFileRedirectKind as Kind, IoFileRedirectTarget as Target, IoRedirect as Io};
        Ok(Some(match redirect {
            Io::File(None | Some(0), Kind::Read, Target::Filename(path)) => Redirect::Read(self.word(path, depth)),
            Io::File(None | Some(0), Kind::Read, Target::ProcessSubstitution(_, subshell)) => {
                Redirect::Input(self.stream(subshell, depth)?)
            }
            Io::File(None | Some(1), kind @ (Kind::Write | Kind::Append | Kind::Clobber), Target::Filename(path)) => {
                Redirect::Write { path: self.word(path, depth), appends: matches!(kind, Kind::Append) }
            }
            Io::File(None | Some(1), Kind::Write | Kind::Append | Kind::DuplicateOutput, _) => Redirect::Away,
            Io::OutputAndError(path, appends) => Redirect::Write { path: self.word(path, depth), appends: *appends },
            Io::HereString(None | Some(0), word) => {
                let mut word = self.word(word, depth);
                word.parts.push(Part::Literal("\n".into()));
                Redirect::Input(word)
            }
            Io::HereDocument(None | Some(0), document) => {
                let (place, text) = (self.place(document.doc.loc.as_ref()), &document.doc.value);
                let parts = match document.requires_expansion {
                    true => Words { place: &place, depth }.document(&text.replace("\\\n", "")),
                    false => vec![Part::Literal(restored(text))],
                };
                Redirect::Input(Word { parts, alternatives: Vec::new(), place })
            }
            _ => return Ok(None),
        }))
    }

    fn test(&self, test: &ast::ExtendedTestExpr, depth: usize) -> Result<Test, Gap> {
        use ast::ExtendedTestExpr as Expr;
        let inner =
            |test| if depth > limits::SHELL_DEPTH { Err(Gap::Limit) } else { self.test(test, depth + 1).map(Box::new) };
        Ok(match test {
            Expr::And(left, right) => Test::And(inner(left)?, inner(right)?),
            Expr::Or(left, right) => Test::Or(inner(left)?, inner(right)?),
            Expr::Not(test) => Test::Not(inner(test)?),
            Expr::Parenthesized(test) => *inner(test)?,
            Expr::UnaryTest(operator, word) => {
                Test::Unary(Unary::named(&operator.to_string()).unwrap_or(Unary::Other), self.word(word, depth))
            }
            Expr::BinaryTest(operator, left, right) => {
                Test::Binary(self.word(left, depth), operator.to_string(), self.word(right, depth))
            }
        })
    }
}
