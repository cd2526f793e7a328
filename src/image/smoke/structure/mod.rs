//! Runs container-structure-test files.

mod pattern;
mod schema;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::{Outcome, ended_with, last_lines};
use crate::container::engine::{Bind, Container, ContainerSpec, Engine, Exec, Image};
use crate::diagnostic::{Code, Diagnostic, Position, SourceFile};
use crate::formats::shell;
use crate::formats::yaml::{self, de};
use crate::model::{ImageConfig, Variables, limits, wording};
use pattern::Pattern;
use schema::{Variable, Who};

type Verdict = Result<(), String>;

#[derive(Debug)]
pub struct File {
    name: String,
    keys: schema::Keys,
}

fn all(verdicts: impl IntoIterator<Item = Verdict>) -> Verdict {
    let failures: Vec<String> = verdicts.into_iter().filter_map(Result::err).collect();
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n")) }
}

fn holds(condition: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if condition { Ok(()) } else { Err(otherwise()) }
}

fn matches(what: &str, actual: &str, expected: &[Pattern], excluded: &[Pattern]) -> Verdict {
    let lacking = expected
        .iter()
        .map(|Pattern(pattern)| holds(pattern.is_match(actual), || format!("{what} does not match `{pattern}`")));
    let having = excluded
        .iter()
        .map(|Pattern(pattern)| holds(!pattern.is_match(actual), || format!("{what} matches `{pattern}`")));
    all(lacking.chain(having)).map_err(|why| format!("{why}\n{}", last_lines(actual)))
}

fn with(mut variables: Variables, more: &[Variable]) -> Variables {
    for Variable { key, value, .. } in more {
        variables.insert(key.clone(), expanded(value, &variables));
    }
    variables
}

fn expanded(word: &str, variables: &Variables) -> String {
    shell::expand(word, &mut |name| variables.get(name).cloned())
}

impl File {
    pub fn read(file: &Arc<SourceFile>, trusted: bool) -> Result<Self> {
        let top = yaml::parse(file)?;
        let keys: schema::Keys = de::read(&top)?;
        if keys.schema_version != "2.0.0" {
            return Err(
                yaml::invalid("this is no container-structure-test file of `schemaVersion: 2.0.0`", &top.at).into()
            );
        }
        if !trusted && let Some(options) = &keys.container_run_options {
            let asked = [
                ("privileges", options.privileged || !options.capabilities.is_empty()),
                ("host mounts", !options.bind_mounts.is_empty()),
                ("host variables", !options.env_vars.is_empty() || options.env_file.is_some()),
            ];
            let asked = wording::join(asked.iter().filter(|(_, is_asked)| *is_asked).map(|(what, _)| what), " and ");
            if !asked.is_empty() {
                let refusal = Diagnostic::error(Code::TestPrivileged, format!("{} asks for {asked}", file.name));
                return Err(refusal.help("read the file, and pass --trust-tests to grant them").at(&options.at).into());
            }
        }
        Ok(Self { name: file.name.clone(), keys })
    }

    pub fn run(&self, engine: &Engine, image: &Image, spec: &ContainerSpec, limit: Duration) -> Result<Vec<Outcome>> {
        let (keys, mut spec) = (&self.keys, spec.clone());
        let (mut variables, mut user) =
            (with(image.config.variables(), &keys.global_env_vars), image.config.user.clone());
        if let Some(options) = &keys.container_run_options {
            (spec.privileged, spec.capabilities) = (options.privileged, options.capabilities.clone());
            spec.mounts = options
                .bind_mounts
                .iter()
                .map(|text| Ok(Bind::of(&text.parse().map_err(Diagnostic::usage)?, &std::env::current_dir()?)?))
                .collect::<Result<_>>()?;
            let listed = options.env_file.as_ref().map(|path| SourceFile::read(path.as_ref(), path)).transpose()?;
            let lines = listed.iter().flat_map(|file| file.lines()).filter(|(_, line)| !line.starts_with('#'));
            variables.extend(
                lines
                    .filter_map(|(_, line)| line.split_once('='))
                    .map(|(name, value)| (name.to_owned(), value.to_owned())),
            );
            variables
                .extend(options.env_vars.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?))));
            user = options.user.clone().unwrap_or(user);
        }
        let mut outcomes = Vec::new();
        let mut record = |name: &str, at: &Position, verdict| {
            outcomes
                .push(Outcome { at: Some(at.clone()), ..Outcome::judged(&format!("{}: {name}", self.name), verdict) })
        };
        for test in &keys.command_tests {
            let tty = keys.container_run_options.as_ref().is_some_and(|options| options.allocate_tty);
            record(
                &test.name,
                &test.at,
                command(
                    &engine.start(&spec)?,
                    test,
                    &with(variables.clone(), &test.env_vars),
                    &Exec { user: user.clone(), tty, ..Exec::default() },
                    limit,
                )?,
            );
        }
        let untouched = engine.create(&ContainerSpec { image: spec.image.clone(), ..ContainerSpec::default() })?;
        for test in &keys.file_existence_tests {
            record(&test.name, &test.at, existence(&untouched, &expanded(&test.path, &variables), test)?);
        }
        for test in &keys.file_content_tests {
            let actual = contents(&untouched, &test.path)?.ok_or_else(|| format!("there is no file {}", test.path));
            record(
                &test.name,
                &test.at,
                actual
                    .and_then(|actual| matches(&test.path, &actual, &test.expected_contents, &test.excluded_contents)),
            );
        }
        for test in &keys.license_tests {
            record("licences", &test.at, licences(&engine.start(&spec)?, test, limit)?);
        }
        keys.metadata_test.iter().for_each(|test| record("metadata", &test.at, metadata(&image.config, test)));
        outcomes.extend(
            outcomes.is_empty().then(|| Outcome::new(&self.name, super::Status::Skipped, "the file has no tests")),
        );
        Ok(outcomes)
    }
}

fn command(
    container: &Container,
    test: &schema::Command,
    variables: &Variables,
    base: &Exec,
    limit: Duration,
) -> Result<Verdict> {
    let run = |argv: Vec<String>| {
        let env = variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        container.run(&Exec { argv, env, ..base.clone() }, limit)
    };
    // As in container-structure-test, only the command itself is expanded, and only it can fail the test.
    let mut failed_setup = Vec::new();
    for words in test.setup.iter().filter(|words| !words.is_empty()) {
        let why = ended_with(&run(words.clone())?, 0, limit).err();
        failed_setup.extend(why.map(|why| format!("\nbefore it, the setup `{}` failed: {why}", words.join(" "))));
    }
    let output = run([&test.command].into_iter().chain(&test.args).map(|word| expanded(word, variables)).collect())?;
    test.teardown.iter().filter(|words| !words.is_empty()).try_for_each(|words| run(words.clone()).map(drop))?;
    let verdict = ended_with(&output, test.exit_code, limit).and_then(|()| {
        let stdout = matches("its output", &output.stdout, &test.expected_output, &test.excluded_output);
        all([stdout, matches("its error output", &output.stderr, &test.expected_error, &test.excluded_error)])
    });
    Ok(verdict.map_err(|why| why + &failed_setup.concat()))
}

/// A mode as Go prints it, such as `drwxr-xr-x`, `Lrwxrwxrwx` or `urwxr-xr-x`.
fn go_mode(kind: tar::EntryType, mode: u32) -> String {
    let is_device = kind.is_block_special() || kind.is_character_special();
    let marks = [
        (kind.is_dir(), 'd'),
        (kind.is_symlink(), 'L'),
        (is_device, 'D'),
        (kind.is_fifo(), 'p'),
        (mode & 0o4000 != 0, 'u'),
        (mode & 0o2000 != 0, 'g'),
        (kind.is_character_special(), 'c'),
        (mode & 0o1000 != 0, 't'),
    ];
    let marks: String = marks.iter().filter(|(is_set, _)| *is_set).map(|(_, mark)| mark).collect();
    let bits: String = "rwxrwxrwx"
        .chars()
        .enumerate()
        .map(|(place, letter)| if mode & (0o400 >> place) == 0 { '-' } else { letter })
        .collect();
    format!("{}{bits}", if marks.is_empty() { "-" } else { &marks })
}

fn existence(container: &Container, path: &str, test: &schema::Existence) -> Result<Verdict> {
    let mut archive = container.download(path)?.map(tar::Archive::new);
    let header = archive
        .as_mut()
        .map(|archive| archive.entries()?.next().transpose())
        .transpose()?
        .flatten()
        .map(|entry| entry.header().clone());
    let header = match (header, test.should_exist.unwrap_or(true)) {
        (Some(header), true) => header,
        (None, false) => return Ok(Ok(())),
        (Some(_), false) => return Ok(Err(format!("{path} exists"))),
        (None, true) => return Ok(Err(format!("{path} does not exist"))),
    };
    let (mode, shown) = (header.mode()?, go_mode(header.entry_type(), header.mode()?));
    let owner = |what: &str, wanted: Option<i64>, actual: u64| {
        holds(wanted.is_none_or(|id| id < 0 || id.unsigned_abs() == actual), || {
            format!("the {what} of {path} is {actual}")
        })
    };
    let mask = test.is_executable_by.map(|who| match who {
        Who::Owner => 0o100,
        Who::Group => 0o010,
        Who::Other => 0o001,
        Who::Any => 0o111,
    });
    let is_right =
        test.permissions.as_ref().is_none_or(|wanted| *wanted == shown) && mask.is_none_or(|mask| mode & mask != 0);
    Ok(all([
        holds(is_right, || format!("{path} has the permissions {shown}")),
        owner("uid", test.uid, header.uid()?),
        owner("gid", test.gid, header.gid()?),
    ]))
}

/// The text of a file, through links.
fn contents(container: &Container, path: &str) -> Result<Option<String>> {
    Ok(container.read(path, limits::METADATA_BYTES)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Each package has a copyright file, and neither those nor the named files hold a licence that the tool's authors forbid.
fn licences(container: &Container, test: &schema::Licences, limit: Duration) -> Result<Verdict> {
    let packages = "for folder in /usr/share/doc/*/; do case $folder in */libgnutls30/) ;; *) set -- \"$@\" \"${folder}copyright\" ;; esac; done";
    let check = "for file; do [ -r \"$file\" ] || echo \"$file is missing\"; ! grep -qsiE 'AGPL|WTFPL' \"$file\" || echo \"$file names the AGPL or the WTFPL\"; done";
    let files = wording::join(test.files.iter().map(|path| shell::quote(path)), " ");
    let output = container
        .run(&Exec::script(&format!("set -- {files}\n{}\n{check}", if test.debian { packages } else { "" })), limit)?;
    Ok(ended_with(&output, 0, limit).and_then(|()| holds(output.stdout.is_empty(), || last_lines(&output.stdout))))
}

fn metadata(config: &ImageConfig, test: &schema::Metadata) -> Verdict {
    let variables = config.variables();
    let has = |what: &str, map: &Variables, wanted: &Variable| {
        let fits = |actual: &String| {
            if wanted.is_regex {
                wanted.value.parse().is_ok_and(|Pattern(pattern)| pattern.is_match(actual))
            } else {
                *actual == wanted.value
            }
        };
        let actual = map.get(&wanted.key);
        holds(actual.is_some_and(fits), || {
            format!(
                "the {what} {} is {}",
                wanted.key,
                actual.map_or("not set".to_owned(), |value| format!("`{value}`"))
            )
        })
    };
    let ports: Vec<String> = config
        .ports
        .iter()
        .flat_map(|port| [port.as_str(), port.split('/').next().unwrap_or_default()])
        .map(str::to_owned)
        .collect();
    let mut verdicts: Vec<Verdict> = test.env_vars.iter().map(|wanted| has("variable", &variables, wanted)).collect();
    verdicts.extend(test.labels.iter().map(|wanted| has("label", &config.labels, wanted)));
    verdicts.extend(test.unbound_env_vars.iter().map(|unbound| {
        holds(!variables.contains_key(&unbound.key), || format!("the variable {} is set", unbound.key))
    }));
    for (what, actual, present, absent) in [
        ("port", &ports, &test.exposed_ports, &test.unexposed_ports),
        ("volume", &config.volumes, &test.volumes, &test.unmounted_volumes),
    ] {
        verdicts.extend(
            present.iter().map(|one| holds(actual.contains(one), || format!("the image lacks the {what} {one}"))),
        );
        verdicts.extend(
            absent.iter().map(|one| holds(!actual.contains(one), || format!("the image has the {what} {one}"))),
        );
    }
    for (what, actual, wanted) in
        [("entrypoint", &config.entrypoint, &test.entrypoint), ("cmd", &config.cmd, &test.cmd)]
    {
        verdicts
            .push(holds(wanted.as_ref().is_none_or(|wanted| wanted == actual), || format!("the {what} is {actual:?}")));
    }
    for (what, actual, wanted) in [("workdir", &config.workdir, &test.workdir), ("user", &config.user, &test.user)] {
        verdicts.push(holds(wanted.is_empty() || wanted == actual, || format!("the {what} is `{actual}`")));
    }
    all(verdicts)
}
