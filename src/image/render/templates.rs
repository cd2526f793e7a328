//! The built-in templates, a project's replacements for them, and the helpers that keep text as text.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use handlebars::{Handlebars, handlebars_helper};

use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::formats::shell::Piece;
use crate::host::disk;
use crate::model::{Sha256, limits, wording};
use crate::project::Project;

macro_rules! built_in {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../../../templates/", $name, ".hbs")))),*] };
}

const BUILT_IN: [(&str, &str); 19] = built_in!(
    "Dockerfile" "setup.bootstrap.sh" "setup.sources.sh" "setup.packages.sh" "setup.python.sh" "setup.tools.sh"
    "setup.conda.sh" "setup.source.sh" "setup.rpms.sh" "setup.repos.sh"
    "partials/bootstrap" "partials/script" "partials/step" "partials/finish" "partials/fetch" "partials/tidy" "partials/source"
    "partials/pip" "partials/rpmdb"
);

/// What `render --no-lock` takes in place of the built-in template of the same name.
const FOR_NO_LOCK: [(&str, &str); 5] = built_in!(
    "no-lock/setup.packages.sh" "no-lock/setup.python.sh" "no-lock/setup.conda.sh" "no-lock/setup.source.sh"
    "no-lock/setup.rpms.sh"
);

pub struct Templates {
    registry: Handlebars<'static>,
    /// The project's own, by name.
    own: BTreeMap<String, Arc<SourceFile>>,
}

fn escaped(text: &str, special: impl Fn(char) -> bool) -> String {
    text.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect()
}

fn is_special_in_quotes(c: char) -> bool {
    matches!(c, '\\' | '"' | '$')
}

/// `text` for a Dockerfile, with only its variable references left to expand.
fn expandable(text: &str, special: fn(char) -> bool) -> String {
    let piece = |piece| match piece {
        Piece::Text(text) => escaped(text, special),
        // Inside the braces the quotes around the value no longer protect anything.
        Piece::Variable { name, modifier } => {
            let (sign, word) = modifier.split_at_checked(2).unwrap_or_default();
            format!("${{{name}{sign}{}}}", expandable(word, |c| is_special_in_quotes(c) || matches!(c, '\'' | '}')))
        }
    };
    crate::formats::shell::pieces(text).into_iter().map(piece).collect()
}

pub fn json_list(words: &[impl serde::Serialize]) -> String {
    format!("[{}]", wording::join(words.iter().map(|word| serde_json::json!(word)), ", "))
}

handlebars_helper!(shell: |value: str| crate::formats::shell::quote(value));
handlebars_helper!(json: |words: array| json_list(words));
handlebars_helper!(literal: |value: str| format!("\"{}\"", escaped(value, is_special_in_quotes)));
handlebars_helper!(expanding: |value: str| format!("\"{}\"", expandable(value, is_special_in_quotes)));
handlebars_helper!(variable: |name: str, default: str| format!("${{{name}:-{default}}}"));

impl Templates {
    pub fn load(project: &Project) -> Result<Self, Diagnostic> {
        let mut own = BTreeMap::new();
        let unreadable = |error: std::io::Error| Diagnostic::error(Code::FileUnreadable, error.to_string());
        for path in disk::if_present(disk::walk(&project.templates)).map_err(unreadable)?.into_iter().flatten() {
            let name = path.to_str().and_then(|name| name.strip_suffix(".hbs"));
            if let Some(name) =
                name.filter(|name| name.starts_with("partials/") || BUILT_IN.iter().any(|(known, _)| known == name))
            {
                let full = project.templates.join(&path);
                let shown = full.strip_prefix(&project.root.0).unwrap_or(Path::new(name));
                let real = disk::inside(&project.root.0, shown)
                    .map_err(|error| Diagnostic::error(Code::FileUnreadable, error.to_string()))?;
                let file = SourceFile::read(&real, &shown.to_string_lossy())?;
                // A copy that nobody has changed is still the built-in one.
                if !BUILT_IN.contains(&(name, &file.text.replace("\r\n", "\n"))) {
                    own.insert(name.trim_start_matches("partials/").to_owned(), file);
                }
            }
        }
        let mut sources: BTreeMap<&str, String> = BUILT_IN
            .iter()
            .chain(&FOR_NO_LOCK)
            .map(|(name, text)| (name.trim_start_matches("partials/"), (*text).to_owned()))
            .collect();
        sources.extend(own.iter().map(|(name, file)| (name.as_str(), file.text.replace("\r\n", "\n"))));
        for (name, file) in &own {
            bounded(name, &sources, 0, &mut 0)
                .map_err(|why| Diagnostic::error(Code::TemplateInvalid, why).at(&file.at(0..0)))?;
        }
        let mut registry = Handlebars::new();
        registry.set_strict_mode(true);
        registry.register_escape_fn(handlebars::no_escape);
        registry.register_helper("shell", Box::new(shell));
        registry.register_helper("json", Box::new(json));
        registry.register_helper("literal", Box::new(literal));
        registry.register_helper("expanding", Box::new(expanding));
        registry.register_helper("variable", Box::new(variable));
        for (name, source) in &sources {
            registry
                .register_template_string(name, source)
                .map_err(|error| invalid(error.reason(), place(&own, Some(name), error.pos().map(|(line, _)| line))))?;
        }
        Ok(Self { registry, own })
    }

    /// A hash of every template's text.
    pub fn identity(&self) -> Sha256 {
        Sha256::of_value(&(BUILT_IN, self.own.iter().map(|(name, file)| (name, &file.text)).collect::<Vec<_>>()))
    }

    /// The name of one template that the project has of its own.
    pub fn any_own(&self) -> Option<&str> {
        self.own.values().next().map(|file| &*file.name)
    }

    /// Whether the project has a template of its own for the Dockerfile or a part of it.
    pub fn replaces_dockerfile(&self) -> bool {
        ["Dockerfile", "bootstrap", "script", "step", "finish"].iter().any(|name| self.own.contains_key(*name))
    }

    /// The error for a template of the project's that leaves out a stage, or gives it another name or parent.
    pub fn check_stages(&self) -> Result<(), Diagnostic> {
        let place = super::values::Place { name: "the-stage", from: "its-parent", copied: None, folder: "" };
        let stages = [super::values::of(&super::Stage::default(), &place)];
        let text = self.render(
            "Dockerfile",
            true,
            serde_json::json!({"environment": "", "platform": "", "bases": [], "stages": stages}),
        )?;
        if text.contains(place.name) && text.contains(place.from) {
            return Ok(());
        }
        Err(Diagnostic::error(Code::TemplateInvalid, "the Dockerfile's template drops the stages that `build` needs")
            .help("keep `FROM {{from}} AS {{name}}` for each of `stages`")
            .at(self.own.get("Dockerfile").map(|file| file.at(0..0)).as_ref()))
    }

    pub fn render(&self, name: &str, is_locked: bool, mut values: serde_json::Value) -> Result<String, Diagnostic> {
        values["locked"] = is_locked.into();
        let for_no_lock = format!("no-lock/{name}");
        let has_other = !is_locked && !self.own.contains_key(name) && self.registry.has_template(&for_no_lock);
        let mut out = Bounded(Vec::new());
        match self.registry.render_to_write(if has_other { &for_no_lock } else { name }, &values, &mut out) {
            Ok(()) => Ok(String::from_utf8_lossy(&out.0).into_owned()),
            Err(error) => Err(invalid(
                error.reason(),
                place(&self.own, error.template_name.as_deref().or(Some(name)), error.line_no),
            )),
        }
    }
}

fn invalid(reason: impl std::fmt::Display, at: Option<Position>) -> Diagnostic {
    Diagnostic::error(Code::TemplateInvalid, format!("a template cannot be rendered: {reason}"))
        .help("docs/rendering.md lists the variables and helpers")
        .at(at.as_ref())
}

fn place(own: &BTreeMap<String, Arc<SourceFile>>, name: Option<&str>, line: Option<usize>) -> Option<Position> {
    let file = own.get(name?)?;
    let (start, text) = file.lines().nth(line.unwrap_or(1).saturating_sub(1)).unwrap_or_default();
    Some(file.at(start..start + text.len()))
}

/// handlebars sets no limit on nesting or on partials that include each other, so both are checked before it runs.
fn bounded(name: &str, sources: &BTreeMap<&str, String>, mut depth: usize, included: &mut usize) -> Result<(), String> {
    let mut loops = Vec::new();
    for tag in sources.get(name).into_iter().flat_map(|source| source.split("{{").skip(1)) {
        let tag = tag.split("}}").next().unwrap_or_default().trim_matches(['~', ' ', '{']);
        let after_sign = tag.get(1..).unwrap_or_default().trim_start();
        match tag.chars().next() {
            Some('#') if after_sign.starts_with(['*', '>']) => {
                return Err("inline and block partials are not supported; use a file in partials/".to_owned());
            }
            Some('#' | '^') => loops.push(after_sign.starts_with("each")),
            Some('/') => drop(loops.pop()),
            Some('>') => {
                let partial = after_sign.split_whitespace().next().unwrap_or_default().trim_matches(['"', '\'']);
                *included += 1;
                if !sources.contains_key(partial) {
                    return Err(format!("there is no partial `{partial}`"));
                }
                if depth >= limits::TEMPLATE_DEPTH || *included > limits::TEMPLATE_PARTIALS {
                    return Err(format!("the partial `{partial}` includes itself, or too many others"));
                }
                bounded(partial, sources, depth + loops.len() + 1, included)?;
            }
            _ => {}
        }
        // A chain of `else if` nests as deeply as it is long.
        depth += usize::from(tag.starts_with("else "));
        if depth + loops.len() + tag.matches('(').count() > 2 * limits::TEMPLATE_DEPTH
            || loops.iter().filter(|is_loop| **is_loop).count() > 4
        {
            return Err("the template nests too deeply (see docs/limits.md)".to_owned());
        }
    }
    Ok(())
}

struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() + bytes.len() > limits::RENDERED_BYTES {
            return Err(std::io::Error::other("its output is larger than the limit (see docs/limits.md)"));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
