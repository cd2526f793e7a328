//! The steps of a conversion: a COPY, and what is left of a RUN once its packages have become keys.

use std::path::Path;

use serde_yaml::Value;

use super::action::{Action, Event};
use super::convert::{Converter, map, value};
use super::convert_fetches::Called;
use super::files::Files;
use super::parts::Parts;
use super::python_action::PythonAction;
use super::secrets;
use super::syntax::{Copy, Run};

use crate::diagnostic::{Code, Diagnostic, Position};
use crate::formats::shell;
use crate::image::plan::Ignore;
use crate::model::{Address, FileMode, User, slug, wording};

/// A user with their group, as a word for chown.
fn owner(user: &str) -> String {
    let name = shell::quote(user);
    if user.contains(':') { name } else { format!("{name}:\"$(id -g {name} 2>/dev/null || echo 0)\"") }
}

impl Converter<'_> {
    /// The environment that stands for the stage or the image of a `--from`.
    fn environment_for(&mut self, from: &str) -> String {
        if let Some(index) = self.dockerfile.stage(from, self.index) {
            return self.names[index].clone();
        }
        let image = shell::expand(from, &mut |name| self.dockerfile.arguments.get(name).cloned());
        let whole = slug(&image).replace('.', "-");
        let name = format!("from-{}", whole[whole.len().saturating_sub(48)..].trim_start_matches('-'));
        self.keys.images.entry(image).or_insert(name).clone()
    }

    /// Whether Docker would copy a repository's history with this folder.
    fn has_copied_history(&self, folder: &Path) -> bool {
        let (context, history) = (&self.follower.files.context, folder.join(".git"));
        let is_ignored = |inner| Ignore::read(context).is_ok_and(|rules| rules.excludes(inner));
        history.exists() && !history.strip_prefix(&context.0).is_ok_and(is_ignored)
    }

    /// A spec makes a venv or a prefix as root, and before all steps.
    pub(super) fn keep_owner(&mut self, action: &PythonAction, at: &Position) {
        let folder = match action {
            PythonAction::Venv(venv) => &venv.folder,
            PythonAction::Conda(conda) if conda.creates => &conda.prefix,
            _ => return,
        };
        let Some(user) = &self.user else { return };
        // A home that is there already does not get its user from useradd.
        let home = folder.strip_prefix("/home/").and_then(|rest| Some(format!("/home/{}", rest.split_once('/')?.0)));
        self.keys.steps.push(map([(
            "run",
            format!("chown -R {} {}", owner(user), shell::quote(home.as_ref().unwrap_or(folder))).into(),
        )]));
        let message = format!(
            "{folder} and the folders above it are made before all steps, as root; a step then gives it to {user}"
        );
        self.report.push(Diagnostic::warning(Code::NotFollowed, message).at(at));
    }

    pub(super) fn workdir(&mut self, folder: &str) {
        // Docker gives a folder that it makes to the user of the moment.
        if let Some(user) = &self.user {
            let (folder, owner) = (shell::quote(folder), owner(user));
            let script = format!("[ -e {folder} ] || {{ mkdir -p {folder} && chown {owner} {folder}; }}");
            self.keys.steps.push(map([("run", script.into())]));
        }
        self.keys.steps.push(map([("workdir", folder.into())]));
    }

    pub(super) fn copy(&mut self, copy: &Copy, at: &Position) {
        // A relative one stays so, since the base may have a working folder of its own.
        let dest = self.follower.expanded(&copy.dest).replace("/./", "/");
        let dest = if dest == "." { "./".to_owned() } else { dest };
        let dest = dest.strip_suffix("/.").map_or(dest.clone(), |folder| format!("{folder}/"));
        let environment = copy.stage.as_ref().map(|name| self.environment_for(name));
        let (owner, mode) = (copy.owner.as_ref(), copy.mode.as_ref());
        let owner = owner.map(|text| self.follower.expanded(text)).filter(|text| text.parse::<User>().is_ok());
        let mode = mode.map(|text| self.follower.expanded(text)).filter(|text| text.parse::<FileMode>().is_ok());
        let is_kept = (owner.is_some(), mode.is_some()) == (copy.owner.is_some(), copy.mode.is_some());
        if copy.is_special || !is_kept {
            self.lost("what this does beyond a plain copy from the project or a stage", at);
        }
        for source in copy.sources.iter().filter(|source| !source.contains("://")) {
            let copied: Vec<Option<String>> = match environment {
                Some(_) => vec![Some(self.follower.expanded(source))],
                None => {
                    let paths = self.follower.matches(source, at);
                    if paths.iter().any(|path| self.has_copied_history(path)) {
                        self.lost("the folder .git, which pinforge never copies,", at);
                    }
                    paths.iter().map(|path| self.relative(path)).collect()
                }
            };
            if copied.is_empty() && !source.contains(['*', '?']) {
                self.lost(&format!("`{source}`, which is not in the build context,"), at);
            }
            for src in copied {
                match src {
                    Some(src) => {
                        let keys = [
                            ("environment", value(&environment)),
                            ("src", src.into()),
                            ("dest", value(&dest)),
                            ("owner", value(&owner)),
                            ("mode", value(&mode)),
                        ];
                        self.keys.steps.push(map([("copy", map(keys))]))
                    }
                    None => self.lost(&format!("`{source}`, which is not in the project,"), at),
                }
            }
        }
    }

    /// Copies a file of the project that a RUN mounts, and gives its path if it must go again afterwards.
    fn mounted_file(&mut self, mount: &Copy, before: &Files, at: &Position) -> Option<String> {
        let dest = self.follower.expanded(&mount.dest);
        let path = shell::absolute(&self.follower.workdir.to_string_lossy().into(), &dest.clone().into());
        let source = mount.sources.iter().flat_map(|source| self.follower.matches(source, at)).next();
        let source = source.filter(|_| mount.stage.is_none());
        match (
            source.as_deref().filter(|source| source.is_file()).and_then(|file| self.relative(file)),
            before.real(&path),
        ) {
            (_, there @ Some(_)) if there == source => None,
            (Some(src), None) => {
                self.keys.steps.push(map([("copy", map([("src", src.into()), ("dest", value(&dest))]))]));
                Some(dest)
            }
            _ => {
                self.lost(&format!("the mount at {dest}, which is no new file from the project,"), at);
                None
            }
        }
    }

    /// Takes the understood commands out of a plain chain. Any other script stays whole.
    pub(super) fn run(&mut self, run: &Run, mut events: Vec<Event>, before: &Files, at: &Position) {
        let Run { script, offset, .. } = run;
        let parts = Parts::of(script);
        let (mut kept, mut called) = (Vec::new(), std::mem::take(&mut self.follower.seen.called));
        // An address that is made of a secret has been followed without it.
        if self.secrets.iter().any(|name| script.contains(name))
            || events.iter().any(|own| matches!(own.action, Action::Unread(_)))
        {
            called.iter_mut().for_each(Called::obscure);
        }
        let (mut script, mut fillers) = (script.clone(), Vec::new());
        if !parts.is_chain()
            && let Some(commands) = package_commands(run, &events, at)
        {
            let roots: Vec<usize> = events.iter().map(|event| event.root).collect();
            if self.can_take(&events) {
                self.take(std::mem::take(&mut events));
                called.retain(|own| !roots.contains(&own.root));
                // The blanks keep every other command at its place.
                for range in commands {
                    fillers.push(format!("{:1$}", ":", range.len()));
                    script.replace_range(range, &fillers[fillers.len() - 1]);
                }
                fillers.sort_by_key(|own| std::cmp::Reverse(own.len()));
                if !self.follower.seen.has_written && called.is_empty() {
                    return;
                }
            }
        }
        let (script, first_number) = (&script, self.keys.steps.len());
        for range in parts.ranges.iter().cloned() {
            let actions: Vec<Event> = events.extract_if(.., |event| range.contains(&event.root)).collect();
            let is_script = actions.iter().any(|event| event.at.file.name != at.file.name);
            let changed: Vec<_> = actions.iter().filter_map(|event| event.action.changed_system()).collect();
            let place = at.file.at(offset + range.start..offset + range.end);
            let calls_pip = actions
                .iter()
                .any(|event| matches!(&event.action, Action::Python(own) if !matches!(own, PythonAction::Activate(_))));
            let obstacle = self.obstacle(&actions).unwrap_or("it is a part of a larger script");
            if parts.is_chain() && !actions.is_empty() && self.take(actions) {
                if is_script {
                    self.lost("whatever this script does beside installing packages", &place);
                }
                continue;
            }
            self.unlock(&changed, &place);
            let unlocked = Diagnostic::warning(
                Code::NotFollowed,
                format!("this stays a step, whose packages are not locked: {obstacle}"),
            );
            self.report.extend(calls_pip.then(|| unlocked.at(&place)));
            let (fetcher, report) = (self.locator.fetcher, &mut *self.report);
            let mut is_gone = |url: &Address| {
                let is_gone = matches!(fetcher.exists(url), Ok(false));
                let message = format!("its server has no {url}, so this download stays in a step, which will fail");
                report.extend(is_gone.then(|| Diagnostic::warning(Code::NotFollowed, message).at(&place)));
                is_gone
            };
            kept.push(self.keys.fetches.part(first_number, script, range, &called, &mut is_gone));
        }
        let kept: Vec<&str> = kept.iter().map(String::as_str).collect();
        // Alone, these leave nothing behind.
        let is_idle = |command: &&str| {
            let is_plain = !command.contains(['(', '`', '>', '|', ';', '&', '\n']);
            is_plain
                && (["set ", "export ", "cd "].iter().any(|start| command.starts_with(start))
                    || command.ends_with("/activate")
                    || command.ends_with("/conda.sh"))
        };
        if kept.iter().all(is_idle) {
            return;
        }
        if run.has_other_options {
            self.lost("an option of this RUN that is no cache or bind mount", at);
        }
        let mounted: Vec<String> = run.mounts.iter().filter_map(|mount| self.mounted_file(mount, before, at)).collect();
        let cache =
            |folder: &String| self.follower.workdir.join(self.follower.expanded(folder)).to_string_lossy().into_owned();
        let caches: Vec<String> = run.caches.iter().map(cache).collect();
        let script = fillers.iter().fold(parts.as_step(&kept), |script, filler| script.replace(filler, ":"));
        // Docker gives a RUN every argument that has a value, and any program that it starts may read them.
        let is_given = |(name, value): &(&String, &String)| {
            self.secrets.contains(*name) || (!value.is_empty() && !self.follower.variables.contains_key(*name))
        };
        let used = self.follower.arguments.iter().filter(is_given);
        let (secret, plain): (Vec<_>, Vec<_>) = used.partition(|(name, _)| self.secrets.contains(*name));
        let secret: Vec<&String> = secret.into_iter().map(|(name, _)| name).collect();
        let step = map([
            ("run", secrets::with_variables(&secret, &script).into()),
            ("user", value(&self.user)),
            // Any RUN of a Dockerfile has a network.
            ("network", true.into()),
            ("env", Value::Mapping(plain.into_iter().map(|(name, new)| (value(name), value(new))).collect())),
            ("secrets", value(secret)),
            ("caches", value(caches)),
        ]);
        self.keys.fetches.move_to(first_number, self.keys.steps.len());
        self.keys.steps.push(step);
        let mounted = wording::join(mounted.iter().map(|path| shell::quote(path)), " ");
        self.keys.steps.extend((!mounted.is_empty()).then(|| map([("run", format!("rm {mounted}").into())])));
    }
}

/// Where the commands stand that have led to `events`, in a script with conditions or loops. `None` unless each of them
/// only deals with packages, and could be left out without a change to the rest.
fn package_commands(run: &Run, events: &[Event], at: &Position) -> Option<Vec<std::ops::Range<usize>>> {
    let is_pipe = |signs: &mut dyn Iterator<Item = char>| signs.take_while(|sign| *sign == '|').count() == 1;
    let command = |event: &Event| {
        let is_plain = match &event.action {
            Action::Python(action) => {
                matches!(action, PythonAction::Pip(_) | PythonAction::Venv(_) | PythonAction::Conda(_))
            }
            action => matches!(
                action,
                Action::Install(_) | Action::Dnf(_) | Action::Indexes(_) | Action::Upkeep | Action::Upgrade(_)
            ),
        };
        let range = event.at.range.start.checked_sub(run.offset)?..event.at.range.end.checked_sub(run.offset)?;
        let (before, after) = (run.script.get(..range.start)?, run.script.get(range.end..)?);
        let is_alone = !is_pipe(&mut before.trim_end().chars().rev()) && !is_pipe(&mut after.trim_start().chars());
        let is_own = event.at.file.name == at.file.name && range.start == event.root && !range.is_empty();
        (is_plain && is_own && is_alone && !event.at.text().contains(['<', '`'])).then_some(range)
    };
    events.iter().map(command).collect::<Option<Vec<_>>>().filter(|all| !all.is_empty())
}
