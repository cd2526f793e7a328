//! A job of a GitLab pipeline, with its includes, `default`, `extends` and `!reference` resolved.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::inputs::{self, Given};
use super::job::{Fate, Job, Place, Planned, Setting, Settings, Steps};
use super::session::SCRATCH;
use super::workflow::{self, Choices, Workflow, passed_over, unsupported};
use crate::diagnostic::{Code, Diagnostic, Report};
use crate::formats::shell;
use crate::formats::yaml::{Lists, Node, Value, invalid};
use crate::model::{RunAs, User, limits, wording};
use crate::spec::Root;

const NOT_JOBS: [&str; 11] = [
    "default",
    "include",
    "stages",
    "variables",
    "workflow",
    "image",
    "services",
    "cache",
    "before_script",
    "after_script",
    "spec",
];
const JOB_KEYS: [&str; 19] = [
    "image",
    "variables",
    "before_script",
    "script",
    "after_script",
    "extends",
    "inherit",
    "parallel",
    "stage",
    "tags",
    "rules",
    "only",
    "except",
    "when",
    "interruptible",
    "coverage",
    "resource_group",
    "environment",
    "manual_confirmation",
];

const NOTED_KEYS: [&str; 7] = ["cache", "artifacts", "needs", "dependencies", "allow_failure", "timeout", "retry"];
/// Variables that tell the runner how to make the checkout, which here is the caller's as it is.
const CHECKOUT_VARIABLES: [&str; 4] = ["GIT_STRATEGY", "GIT_SUBMODULE_STRATEGY", "GIT_CLONE_PATH", "GIT_CHECKOUT"];

/// What the runner does before the commands of `script`, and again before those of `after_script`.
const PRELUDE: &str = r#"case $(set -o) in *pipefail*) set -o pipefail ;; esac
set -e
touch "$GITLAB_ENV"
while read -r _line; do export "$_line"; done <"$GITLAB_ENV"
"#;

/// The pipeline with its inputs and its includes.
fn whole(file: &Workflow, choices: &Choices, report: &mut Report) -> Result<Node, Diagnostic> {
    let from_git = |(name, value): (&str, String)| (name.to_owned(), Setting { value, origin: "git".to_owned() });
    let known: Settings = file.checkout.for_gitlab().into_iter().map(from_git).chain(choices.given.clone()).collect();
    let top = inputs::filled(file.header.as_ref(), file.top.clone(), Given::CommandLine(choices.inputs), &known)?;
    with_includes(top, &Root::new(file.folder.clone()), &mut 0, &Choices { given: &known, ..*choices }, report)
}

/// A file on top of those that it includes.
fn with_includes(
    mut top: Node,
    root: &Root,
    opened: &mut usize,
    choices: &Choices,
    report: &mut Report,
) -> Result<Node, Diagnostic> {
    let includes = top.take("include");
    let mut merged = Node { value: Value::Map(Vec::new()), ..top.clone() };
    for include in includes.iter().flat_map(Node::items) {
        let local = include.text().or(include.text_of("local")).filter(|path| {
            !path.contains("://")
                && !path.contains('$')
                && include.entries().iter().all(|entry| ["local", "inputs"].contains(&&*entry.key))
        });
        let Some(pattern) = local.map(|path| path.trim_start_matches('/')) else {
            let what = "an `include` that is not a plain local file";
            report.push(if choices.skips("include") {
                passed_over(what, &include.at)
            } else {
                unsupported(what, "include", &include.at)
            });
            continue;
        };
        let paths = match pattern.split_once('*') {
            None => vec![pattern.to_owned()],
            Some((fixed, _)) => {
                let folder = fixed.rsplit_once('/').map_or("", |(folder, _)| folder);
                let is_deep =
                    |path: &Path| Path::new(folder).join(path).components().count() > pattern.split('/').count();
                let included = crate::host::disk::walk_where(&root.path(folder, &include.at)?, |path| {
                    pattern.contains("**") || !is_deep(path)
                })
                .unwrap_or_default();
                let paths = included.iter().map(|path| Path::new(folder).join(path).to_string_lossy().into_owned());
                paths.filter(|path| wildmatch::WildMatch::new(pattern).matches(path)).collect()
            }
        };
        for path in paths {
            *opened += 1;
            if *opened > limits::INCLUDES {
                return Err(Diagnostic::exceeded(format!(
                    "the pipeline includes more than {} files, or includes itself",
                    limits::INCLUDES
                ))
                .at(&include.at));
            }
            let (header, body) = inputs::split(&root.read(&path, &include.at)?)?;
            let body = inputs::filled(header.as_ref(), body, Given::Include(include.get("inputs")), choices.given)?;
            merged.merge(&with_includes(body, root, opened, choices, report)?, Lists::Replace);
        }
    }
    merged.merge(&top, Lists::Replace);
    Ok(merged)
}

/// Follows `extends` and `!reference`, each of which spends from one budget, so that no cycle or blow-up goes on.
struct Pipeline {
    top: Node,
    budget: usize,
}

impl Pipeline {
    fn spend(&mut self, node: &Node, depth: usize) -> Result<(), Diagnostic> {
        let left = self.budget.checked_sub(node.size()).filter(|_| depth <= limits::CHAIN_DEPTH);
        self.budget = left.ok_or_else(|| {
            Diagnostic::exceeded("`extends` or `!reference` goes in a cycle, or too far").at(&node.at)
        })?;
        Ok(())
    }

    fn extended(&mut self, job: &Node, depth: usize) -> Result<Node, Diagnostic> {
        self.spend(job, depth)?;
        let mut merged = Node { value: Value::Map(Vec::new()), ..job.clone() };
        for name in job.get("extends").map_or(&[][..], Node::items) {
            let parent = self
                .top
                .get(name.text().unwrap_or_default())
                .cloned()
                .ok_or_else(|| invalid("there is no such job to extend", &name.at))?;
            merged.merge(&self.extended(&parent, depth + 1)?, Lists::Replace);
        }
        merged.merge(job, Lists::Replace);
        Ok(merged)
    }

    fn dereferenced(&mut self, node: &Node, depth: usize) -> Result<Node, Diagnostic> {
        if node.tag.as_deref() == Some("reference") {
            let path: Vec<&str> = node.items().iter().filter_map(Node::text).collect();
            let missing = || invalid("this `!reference` names nothing", &node.at);
            let owner = path.first().and_then(|name| self.top.get(name)).cloned().ok_or_else(missing)?;
            let referenced = self.extended(&owner, depth + 1)?.path(&path[1..]).cloned().ok_or_else(missing)?;
            return self.dereferenced(&referenced, depth + 1);
        }
        let mut node = node.clone();
        let inner: Vec<&mut Node> = match &mut node.value {
            Value::List(items) => items.iter_mut().collect(),
            Value::Map(entries) => entries.iter_mut().map(|entry| &mut entry.node).collect(),
            _ => Vec::new(),
        };
        for item in inner {
            *item = self.dereferenced(item, depth)?;
        }
        Ok(node)
    }
}

/// The items of a list and of the lists in it, as anchors and `!reference` nest them.
fn flat(node: &Node) -> Vec<&Node> {
    if matches!(node.value, Value::List(_) | Value::Null) {
        node.items().iter().flat_map(flat).collect()
    } else {
        vec![node]
    }
}

fn commands<'a>(job: &'a Node, sections: &[&str], choices: &Choices) -> Vec<&'a Node> {
    sections
        .iter()
        .filter(|section| job.get(section).is_some() && !choices.skips(section))
        .filter_map(|section| job.get(section))
        .flat_map(flat)
        .collect()
}

/// The sections as one script that shows each command before it runs it. With `checks_each`, a command such as
/// `false && true`, which `set -e` lets pass, ends it too.
fn script(job: &Node, sections: &[&str], checks_each: bool, choices: &Choices) -> Result<Option<String>, Diagnostic> {
    let is_map = |node: &Node| {
        invalid("YAML reads this command as a map", &node.at).help("put quotes around a command that holds `: `")
    };
    let lines = commands(job, sections, choices).into_iter().map(|node| node.text().ok_or_else(|| is_map(node)));
    let lines = lines.collect::<Result<Vec<_>, _>>()?;
    let check = if checks_each { "_status=$?; [ $_status -eq 0 ] || exit $_status\n" } else { "" };
    let shown = lines.iter().map(|command| {
        let headline = shell::quote(&format!("$ {}", wording::headline(command)));
        format!("printf '%s\\n' {headline} >&2\n{}\n{check}", command.trim())
    });
    Ok((!lines.is_empty()).then(|| format!("{PRELUDE}{}", wording::join(shown, ""))))
}

/// Whether `inherit` lets the job take `name` from the pipeline's `default` or `variables`.
fn inherits(job: &Node, kind: &str, name: &str) -> bool {
    job.path(&["inherit", kind])
        .is_none_or(|rule| rule.items().iter().any(|item| item.text() == Some("true") || item.text() == Some(name)))
}

/// The name after a dollar sign, and the text after that. As in Go's `os.Expand`, braces hold only a name, so
/// `${A:-b}` is a variable that is not set.
fn variable_name(text: &str) -> (&str, &str) {
    match text.chars().next() {
        Some('{') => text[1..].split_once('}').unwrap_or(("", &text[1..])),
        Some('*' | '#' | '$' | '@' | '!' | '?' | '-' | '0'..='9') => text.split_at(1),
        _ => text.split_at(text.find(|sign: char| !sign.is_ascii_alphanumeric() && sign != '_').unwrap_or(text.len())),
    }
}

/// Expands each variable from the others, in whatever order they stand. `$$` is a dollar sign.
fn expand(
    mut text: &str,
    raw: &BTreeMap<String, (String, bool)>,
    open: &mut Vec<String>,
    budget: &mut usize,
) -> String {
    let mut lookup = |name: &str| {
        *budget = budget.checked_sub(1)?;
        let (value, expands) =
            raw.get(name).filter(|_| !open.iter().any(|known| known == name) && open.len() < limits::CHAIN_DEPTH)?;
        open.push(name.to_owned());
        let value = if *expands { expand(value, raw, open, budget) } else { value.clone() };
        open.pop();
        Some(value)
    };
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        let (name, rest) = variable_name(after);
        expanded += before;
        expanded +=
            &if name == "$" || rest.len() == after.len() { "$".to_owned() } else { lookup(name).unwrap_or_default() };
        text = rest;
    }
    expanded + text
}

fn job_names(top: &Node) -> impl Iterator<Item = &str> {
    top.entries().iter().map(|entry| &*entry.key).filter(|key| !key.starts_with('.') && !NOT_JOBS.contains(key))
}

/// What stands in the way of an include is told with each job.
pub fn names(file: &Workflow, choices: &Choices) -> Result<Vec<String>, Diagnostic> {
    let top = whole(file, choices, &mut Report::default())?;
    Ok(job_names(&top).map(str::to_owned).collect())
}

fn plan(job: &Node, choices: &Choices) -> Vec<Planned> {
    let sections =
        ["before_script", "script", "after_script"].into_iter().filter_map(|name| Some((name, job.get(name)?)));
    let planned = |(number, (name, node)): (usize, (&str, &Node))| Planned {
        number: number.to_string(),
        label: name.to_owned(),
        script: wording::join(flat(node).into_iter().filter_map(Node::text).map(str::trim_end), "\n"),
        fate: if choices.skips(name) { Fate::Skipped } else { Fate::Runs },
    };
    (1..).zip(sections).map(planned).collect()
}

/// The words of `image:entrypoint` and the user of `image:docker`. They go with the job's own image. With no
/// words, the entry point is that of the image itself.
fn image_keys(
    job: &Node,
    expanded: &dyn Fn(&str) -> String,
    choices: &Choices,
    report: &mut Report,
) -> (Option<Vec<String>>, Option<RunAs>) {
    let is_skipped = choices.skips("entrypoint");
    let Some(image) = job.get("image") else { return (is_skipped.then(Vec::new), None) };
    let words = image.get("entrypoint").map_or(&[][..], Node::items).iter().filter_map(Node::text);
    let mut entrypoint: Vec<String> = words.map(expanded).collect();
    if entrypoint.concat().is_empty() {
        entrypoint.clear();
    }

    if let Some(node) = image.get("entrypoint").filter(|_| !entrypoint.is_empty() && (is_skipped || choices.has_image))
    {
        report.push(passed_over("the entry point of the job's own image", &node.at));
        entrypoint.clear();
    }
    workflow::check_keys(image, &["name", "entrypoint", "docker", "pull_policy"], &["kubernetes"], choices, report);
    image.get("docker").into_iter().for_each(|docker| workflow::check_keys(docker, &["user"], &[], choices, report));
    let user = image.path(&["docker", "user"]).filter(|_| !choices.skips("user")).and_then(|node| {
        let user = expanded(node.text().unwrap_or_default()).parse::<User>();
        report.keep(user.map_err(|why| invalid(why, &node.at)))
    });
    let is_named = image.get("entrypoint").is_some_and(|node| !node.items().is_empty());
    ((is_named || is_skipped).then_some(entrypoint), user.map(RunAs::from))
}

pub fn read(file: &Workflow, name: &str, choices: &Choices, report: &mut Report) -> Result<Job> {
    let folder = &file.folder;
    let mut pipeline = Pipeline { top: whole(file, choices, report)?, budget: limits::YAML_NODES };
    let top = pipeline.top.clone();
    let names = || job_names(&top);
    let own = top
        .get(name)
        .filter(|_| names().any(|known| known == name))
        .ok_or_else(|| workflow::no_such_job(name, names()))?;
    let mut job = pipeline.extended(own, 0)?;
    let legacy = top
        .entries()
        .iter()
        .filter(|entry| matches!(&*entry.key, "image" | "services" | "cache" | "before_script" | "after_script"));
    for entry in top.get("default").map_or(&[][..], Node::entries).iter().chain(legacy) {
        if let (true, Value::Map(entries)) =
            (job.get(&entry.key).is_none() && inherits(&job, "default", &entry.key), &mut job.value)
        {
            entries.push(entry.clone());
        }
    }
    let job = pipeline.dereferenced(&job, 0)?;
    workflow::check_keys(&job, &JOB_KEYS, &NOTED_KEYS, choices, report);
    let shared_rules = top.path(&["workflow", "rules"]).map(|rules| pipeline.dereferenced(rules, 0)).transpose()?;
    let mut rules = job.get("rules").into_iter().chain(&shared_rules).flat_map(flat);
    if !choices.skips("rules")
        && let Some(variables) = rules.find_map(|rule| rule.get("variables"))
    {
        report.push(
            unsupported("`rules` that set variables", "rules", &variables.at)
                .help("give those that apply with `-e`, and pass `--skip rules`"),
        );
    }

    let workspace = folder.to_string_lossy();
    let runner = [
        ("CI", "true"),
        ("GITLAB_CI", "true"),
        ("CI_JOB_NAME", name),
        ("CI_JOB_STAGE", job.text_of("stage").unwrap_or("test")),
        ("CI_PROJECT_DIR", &workspace),
        ("GITLAB_ENV", &format!("{SCRATCH}/gitlab-env")),
    ];
    let mut all: Vec<(String, String, bool, String)> = runner
        .iter()
        .map(|(name, value)| ((*name).to_owned(), (*value).to_owned(), false, "GitLab's runner".to_owned()))
        .collect();
    all.extend(
        file.checkout.for_gitlab().into_iter().map(|(name, value)| (name.to_owned(), value, false, "git".to_owned())),
    );
    let global = top.get("variables").map(|variables| pipeline.dereferenced(variables, 0)).transpose()?;
    let inherited = global.iter().flat_map(Node::entries).filter(|entry| inherits(&job, "variables", &entry.key));
    let variables: Vec<_> = inherited.chain(job.get("variables").map_or(&[][..], Node::entries)).collect();
    for entry in &variables {
        report.extend(
            CHECKOUT_VARIABLES
                .contains(&&*entry.key)
                .then(|| passed_over(format!("what `{}` does to the checkout", entry.key), &entry.at)),
        );
        let value = entry.node.text().or(entry.node.text_of("value")).unwrap_or_default();
        all.push((
            entry.key.to_string(),
            value.to_owned(),
            entry.node.text_of("expand") != Some("false"),
            entry.at.to_string(),
        ));
    }
    if let Some((total, at)) = job.get("parallel").and_then(|node| Some((node.text()?, &node.at))) {
        report.push(passed_over("every part of this job but the first, which `-e CI_NODE_INDEX=N` changes,", at));
        all.extend(
            [("CI_NODE_INDEX", "1"), ("CI_NODE_TOTAL", total)]
                .map(|(name, value)| (name.to_owned(), value.to_owned(), false, at.to_string())),
        );
    }
    if let Some(matrix) = job.path(&["parallel", "matrix"]) {
        let cells = matrix
            .items()
            .iter()
            .map(|axes| workflow::product(axes.entries().iter()))
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        all.extend(
            workflow::choose(cells, choices, &matrix.at)?
                .into_iter()
                .map(|(name, value)| (name, value, true, matrix.at.to_string())),
        );
    }
    let given = choices.given.iter().map(|(name, setting)| (name.clone(), (setting.value.clone(), false)));
    let raw: BTreeMap<String, (String, bool)> =
        all.iter().map(|(name, value, expands, _)| (name.clone(), (value.clone(), *expands))).chain(given).collect();
    let expanded = |text: &str| expand(text, &raw, &mut Vec::new(), &mut limits::YAML_NODES.clone());
    let env: Settings = all
        .into_iter()
        .map(|(name, _, _, origin)| (name.clone(), Setting { value: expanded(&format!("${{{name}}}")), origin }))
        .collect();

    let image = job.get("image").map(|image| image.get("name").unwrap_or(image)).filter(|_| !choices.has_image);
    if let Some(unset) = workflow::unset("", image.into_iter(), |name| raw.contains_key(name)) {
        let help = "give it with `-e NAME=VALUE`, or name the image with --image or --environment";
        report
            .push(Diagnostic::error(Code::JobUnsupported, &unset.message).help(help).at(image.map(|image| &image.at)));
    }
    let read = variables.iter().map(|entry| &entry.node).chain(commands(
        &job,
        &["before_script", "script", "after_script"],
        choices,
    ));
    report.extend(workflow::unset("CI_", read, |name| raw.contains_key(name) || name == "CI_JOB_STATUS"));
    // The runner reads a switch as Go's `strconv.ParseBool` does.
    let switch = |name: &str| match &*expanded(&format!("${name}")) {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    };
    let checks_each = switch("FF_ENABLE_BASH_EXIT_CODE_CHECK") == Some(true);
    let main = script(&job, &["before_script", "script"], checks_each, choices)?
        .ok_or_else(|| invalid(format!("the job `{name}` has no `script`"), &own.at));
    let (entrypoint, user) = image_keys(&job, &expanded, choices, report);
    let steps = Steps::Gitlab {
        entrypoint,
        script: report.keep(main).unwrap_or_default(),
        after: script(&job, &["after_script"], checks_each, choices)?,
        after_may_fail: switch("AFTER_SCRIPT_IGNORE_ERRORS") != Some(false),
        plan: plan(&job, choices),
    };
    Ok(Job {
        name: name.to_owned(),
        place: image.and_then(Node::text).map(|image| Place::Image(expanded(image))),
        folder: folder.to_owned(),
        options: super::session::Options { user, ..Default::default() },
        env_files: Vec::new(),
        env,
        steps,
    })
}
