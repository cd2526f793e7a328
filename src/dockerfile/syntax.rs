//! A Dockerfile's stages, with the instructions that matter here and their positions.

use std::ops::Range;
use std::sync::Arc;

use parse_dockerfile as parser;
use parse_dockerfile::{Command, Instruction};

use super::documents::{self, Documents};
use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::formats::shell::{self, Mode};
use crate::formats::yaml::de::Either;
use crate::model::Variables;

pub struct Stage {
    pub name: Option<String>,
    /// With its arguments filled in.
    pub from: String,
    pub at: Position,
    pub items: Vec<(Item, Position)>,
}

pub enum Item {
    Arg(String),
    Env(String),
    Label(String),
    Workdir(String),
    User(String),
    Entrypoint(Either<String, Vec<String>>),
    Cmd(Either<String, Vec<String>>),
    Copy(Copy),
    Run(Run),
    Shell(Vec<String>),
    /// An instruction that no spec key stands for.
    Other,
}

pub struct Run {
    pub script: String,
    /// Where the script starts in the file.
    pub offset: usize,
    /// The program and options that read the script, where they are not those of SHELL.
    pub shell: Option<Vec<String>>,
    /// What it has bind-mounted.
    pub mounts: Vec<Copy>,
    /// The folders that it mounts as caches.
    pub caches: Vec<String>,
    /// It has an option that is no cache or bind mount.
    pub has_other_options: bool,
}

/// A here-document that a COPY writes.
pub struct Document {
    pub text: String,
    pub expands: bool,
}

#[derive(Default)]
pub struct Copy {
    pub stage: Option<String>,
    pub sources: Vec<String>,
    pub documents: Vec<Document>,
    pub dest: String,
    /// It does more than copy: it unpacks, holds a here-document, or has an option that is not kept here.
    pub is_special: bool,
    /// It is an ADD of an archive or an address.
    pub unpacks: bool,
    pub owner: Option<String>,
    pub mode: Option<String>,
}

pub struct Dockerfile {
    /// The arguments before the first stage, with their values.
    pub arguments: Variables,
    pub stages: Vec<Stage>,
}

/// The `NAME=value` pairs of an ENV or LABEL. The old form is a name, a space and the rest of the line.
pub fn pairs(text: &str, mode: Mode, lookup: shell::Lookup) -> Vec<(String, Option<String>)> {
    let words: Vec<String> = shell::words(text, mode, lookup).into_iter().map(|word| word.text).collect();
    match &words[..] {
        [name, value @ ..] if !name.contains('=') && !value.is_empty() => vec![(name.clone(), Some(value.join(" ")))],
        _ => words.iter().map(|word| pair(word)).collect(),
    }
}

/// The names that an ARG declares, each with its default.
pub fn declared(text: &str, lookup: shell::Lookup) -> Vec<(String, Option<String>)> {
    shell::words(text, Mode::Dockerfile, lookup).iter().map(|word| pair(&word.text)).collect()
}

fn pair(word: &str) -> (String, Option<String>) {
    word.split_once('=').map_or((word.to_owned(), None), |(name, value)| (name.to_owned(), Some(value.to_owned())))
}

/// A Dockerfile's continued lines as one, with nothing between them. Blanks for the marks and comments follow at the end
/// of the word, so that every later offset stays.
pub fn joined(text: &str, escape: char) -> String {
    let (mut result, mut owed, mut quote, mut is_escaped) = (String::new(), 0, None, false);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let is_dropped = index > 0 && (line.trim().is_empty() || line.trim_start().starts_with('#'));
        let kept = if is_dropped { "" } else { line.trim_end().strip_suffix(escape).unwrap_or(line.trim_end()) };
        let mut ends_word = result.ends_with(' ') && quote.is_none();
        for sign in kept.chars() {
            let was_between_words = ends_word;
            ends_word = sign.is_whitespace() && quote.is_none() && !is_escaped;
            if ends_word || was_between_words {
                result += &" ".repeat(std::mem::take(&mut owed));
            }
            match (sign, quote) {
                _ if is_escaped => {}
                ('"' | '\'', None) => quote = Some(sign),
                (_, Some(open)) if open == sign => quote = None,
                _ => {}
            }
            is_escaped = sign == '\\' && !is_escaped && quote != Some('\'');
            result.push(sign);
        }
        owed += line.len() - kept.len();
    }
    result + &" ".repeat(owed)
}

impl Dockerfile {
    pub fn read(file: &Arc<SourceFile>, given: &Variables) -> Result<Self, Diagnostic> {
        let (text, documents) = documents::hidden(file);
        let parsed = parser::parse(&text).map_err(|error| {
            let (start, line) = file.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
            Diagnostic::error(Code::NotFollowed, format!("this is not a valid Dockerfile: {error}"))
                .at(&file.at(start..start + line.len()))
        })?;
        let reader = Reader {
            file,
            documents,
            escape: parsed.parser_directives.escape.as_ref().map_or('\\', |directive| directive.value.value),
        };
        let mut arguments = given
            .iter()
            .filter(|(name, _)| name.starts_with("TARGET"))
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect::<Variables>();
        for argument in parsed.global_args() {
            for (name, default) in
                declared(&reader.line(&argument.arguments.span), &mut |name| arguments.get(name).cloned())
            {
                arguments.extend(given.get(&name).cloned().or(default).map(|value| (name, value)));
            }
        }
        let stage = |stage: parser::Stage| Stage {
            name: stage.from.as_.as_ref().map(|(_, name)| name.value.to_lowercase()),
            from: shell::words(&stage.from.image.value, Mode::Dockerfile, &mut |name| arguments.get(name).cloned())
                .into_iter()
                .map(|word| word.text)
                .collect(),
            at: file.at(stage.from.image.span.clone()),
            items: stage.instructions.iter().filter_map(|instruction| reader.item(instruction)).collect(),
        };
        Ok(Self { stages: parsed.stages().map(stage).collect(), arguments })
    }

    /// The place of the stage that a FROM or `--from` of stage `before` names, by its name or number.
    pub fn stage(&self, name: &str, before: usize) -> Option<usize> {
        let by_name =
            self.stages.iter().take(before).position(|stage| stage.name.as_deref() == Some(&name.to_lowercase()));
        by_name.or_else(|| name.parse().ok().filter(|number| *number < before))
    }
}

fn mount_field(flag: &parser::Flag, names: &[&str]) -> Option<String> {
    let mut fields = flag.value.as_ref()?.value.split(',').filter_map(|field| field.split_once('='));
    fields.find(|(name, _)| names.contains(name)).map(|(_, value)| value.trim_matches('"').to_owned())
}

/// The folder of a `--mount` of this type.
fn mount_target(flag: &parser::Flag, kind: &str) -> Option<String> {
    let is_of_kind = mount_field(flag, &["type"]).as_deref().unwrap_or("bind") == kind;
    mount_field(flag, &["target", "dst", "destination"]).filter(|_| is_of_kind)
}

struct Reader<'a> {
    file: &'a Arc<SourceFile>,
    documents: Vec<Documents>,
    escape: char,
}

impl Reader<'_> {
    fn line(&self, span: &Range<usize>) -> String {
        joined(self.file.at(span.clone()).text(), self.escape)
    }

    fn command(&self, command: &Command) -> Either<String, Vec<String>> {
        match command {
            Command::Exec(words) => Either::Long(words.value.iter().map(|word| word.value.to_string()).collect()),
            Command::Shell(script)
                if self.line(&script.span).strip_prefix('[').is_some_and(documents::is_empty_list) =>
            {
                Either::Long(Vec::new())
            }
            Command::Shell(script) => Either::Short(self.line(&script.span)),
            _ => Either::Long(Vec::new()),
        }
    }

    fn run(&self, run: &parser::RunInstruction) -> Item {
        let start = match &run.arguments {
            Command::Shell(script) => script.span.start,
            Command::Exec(words) => words.span.start,
            _ => run.run.span.end,
        };
        let documents = self.documents.iter().find(|documents| documents.line.contains(&start));
        let (script, offset, shell) = match (self.command(&run.arguments), documents) {
            // Alone on its line, the document is the script.
            (Either::Short(line), Some(Documents { first, .. }))
                if line.replace("<< ", "<<").split_whitespace().count() == 1 =>
            {
                let body = self.file.at(first.clone()).text().to_owned();
                let program = body.lines().next().and_then(|line| line.strip_prefix("#!"));
                let program = program.map(|line| line.split_whitespace().map(str::to_owned).collect());
                (body, first.start, program)
            }
            (Either::Short(line), Some(documents)) => {
                let rest = self.file.at(start + line.len()..documents.end);
                (line + rest.text(), start, None)
            }
            (Either::Short(line), None) => (line, start, None),
            (Either::Long(words), _) => {
                let script = crate::model::wording::join(words.iter().map(|word| shell::quote(word)), " ");
                (script, start, Some(vec!["sh".to_owned()]))
            }
        };
        let bind = |flag: &parser::Flag| {
            Some(Copy {
                dest: mount_target(flag, "bind")?,
                stage: mount_field(flag, &["from"]),
                sources: vec![mount_field(flag, &["source", "src"]).unwrap_or(".".to_owned())],
                is_special: true,
                ..Copy::default()
            })
        };
        let caches: Vec<String> = run.options.iter().filter_map(|flag| mount_target(flag, "cache")).collect();
        Item::Run(Run {
            script,
            offset,
            shell,
            mounts: run.options.iter().filter_map(bind).collect(),
            has_other_options: run.options.len() > caches.len() + run.options.iter().filter_map(bind).count(),
            caches,
        })
    }

    fn item(&self, instruction: &Instruction) -> Option<(Item, Position)> {
        let copy =
            |options: &[parser::Flag], sources: &[parser::Source], dest: &parser::UnescapedString, is_add: bool| {
                let paths: Vec<String> = sources
                    .iter()
                    .filter_map(|source| {
                        if let parser::Source::Path(path) = source { Some(path.value.to_string()) } else { None }
                    })
                    .collect();
                let option = |name: &str| {
                    let flag = options.iter().find(|flag| flag.name.value == name)?;
                    Some(flag.value.as_ref()?.value.to_string())
                };
                let unpacks = is_add
                    && paths.iter().any(|path| path.contains("://") || path.contains(".tar") || path.ends_with(".tgz"));
                let is_special = unpacks
                    || paths.len() < sources.len()
                    || options.iter().any(|flag| !matches!(&*flag.name.value, "from" | "link" | "chown" | "chmod"));
                let document = |source: &parser::Source| match source {
                    parser::Source::HereDoc(document) => {
                        Some(Document { text: document.value.to_string(), expands: document.expand })
                    }
                    _ => None,
                };
                let documents = sources.iter().filter_map(document).collect();
                Item::Copy(Copy {
                    stage: option("from"),
                    owner: option("chown"),
                    mode: option("chmod"),
                    sources: paths,
                    documents,
                    dest: dest.value.to_string(),
                    is_special,
                    unpacks,
                })
            };
        let (item, keyword) = match instruction {
            Instruction::Arg(it) => (Item::Arg(self.line(&it.arguments.span)), &it.arg),
            Instruction::Env(it) => (Item::Env(self.line(&it.arguments.span)), &it.env),
            Instruction::Label(it) => (Item::Label(self.line(&it.arguments.span)), &it.label),
            Instruction::Workdir(it) => (Item::Workdir(it.arguments.value.to_string()), &it.workdir),
            Instruction::User(it) => (Item::User(it.arguments.value.to_string()), &it.user),
            Instruction::Entrypoint(it) => (Item::Entrypoint(self.command(&it.arguments)), &it.entrypoint),
            Instruction::Cmd(it) => (Item::Cmd(self.command(&it.arguments)), &it.cmd),
            Instruction::Copy(it) => (copy(&it.options, &it.src, &it.dest, false), &it.copy),
            Instruction::Add(it) => (copy(&it.options, &it.src, &it.dest, true), &it.add),
            Instruction::Run(it) => (self.run(it), &it.run),
            Instruction::Expose(it) => (Item::Other, &it.expose),
            Instruction::Healthcheck(it) => (Item::Other, &it.healthcheck),
            Instruction::Onbuild(it) => (Item::Other, &it.onbuild),
            Instruction::Shell(it) => {
                (Item::Shell(it.arguments.iter().map(|word| word.value.to_string()).collect()), &it.shell)
            }
            Instruction::Stopsignal(it) => (Item::Other, &it.stopsignal),
            Instruction::Volume(it) => (Item::Other, &it.volume),
            _ => return None,
        };
        Some((item, self.file.at(keyword.span.clone())))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn continued_lines_have_nothing_between_them_and_later_words_keep_their_place() {
        let text = "A=/a:\\\n/b \\\n# note\nB=\"c \\\n d\" last";
        let joined = super::joined(text, '\\');
        assert_eq!(shlex::split(&joined).unwrap(), ["A=/a:/b", "B=c  d", "last"]);
        assert_eq!([joined.find("B="), joined.find("last")], [text.find("B="), text.find("last")]);
    }
}
