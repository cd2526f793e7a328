//! What one call of conda, mamba or micromamba asks for.

use super::action::Action;
use super::programs::Line;
use super::python_action::{Conda, PythonAction};
use super::walk::Walk;
use crate::formats::shell::{Call, Certainty};
use crate::formats::yaml;
use crate::formats::yaml::de::Spanned;
use crate::spec;

const WITH_VALUE: [&str; 16] = [
    "-n",
    "--name",
    "-p",
    "--prefix",
    "-c",
    "--channel",
    "-f",
    "--file",
    "-r",
    "--root-prefix",
    "--solver",
    "--clone",
    "--repodata-fn",
    "--cwd",
    "--channel-priority",
    "--log-level",
];

impl Walk<'_> {
    /// The prefix that conda calls `base`.
    fn root_prefix(&self, variable: &dyn Fn(&str) -> Option<String>, program: &str) -> String {
        let above = |folder: &str| {
            let is_condas = ["conda", "mamba", "forge"].iter().any(|sign| folder.contains(sign));
            let own = folder.strip_suffix("/bin").or(folder.strip_suffix("/condabin")).filter(|_| is_condas)?;
            Some(own.split("/envs/").next()?.to_owned())
        };
        let named = ["MAMBA_ROOT_PREFIX", "CONDA_DIR"].into_iter().find_map(variable);
        named
            .or_else(|| above(program.rsplit_once('/')?.0))
            .or_else(|| variable("PATH")?.split(':').find_map(above))
            .unwrap_or(spec::Conda::DEFAULT_PREFIX.to_owned())
    }

    /// The prefix of an environment's name or path.
    pub fn prefix_named(&self, variable: &dyn Fn(&str) -> Option<String>, program: &str, name: &str) -> String {
        match name {
            _ if name.starts_with('/') => name.trim_end_matches('/').to_owned(),
            "base" | "root" => self.root_prefix(variable, program),
            _ => format!("{}/envs/{name}", self.root_prefix(variable, program)),
        }
    }

    pub fn conda(&mut self, call: &Call) {
        let line = Line::new(call, &WITH_VALUE);
        let prefix_of = |walk: &Self, line: &Line, name: Option<&str>| {
            let path = line.value(&["-p", "--prefix"]).map(|path| line.path(path));
            Some(walk.prefix_named(
                call.variable,
                call.name.written(),
                path.as_deref().or(line.value(&["-n", "--name"])).or(name)?,
            ))
        };
        let words: Vec<&str> = line.words().collect();
        let (creates, count) = match words[..] {
            ["create", ..] => (true, 1),
            ["env", "create", ..] => (true, 2),
            ["install", ..] => (false, 1),
            ["env", "update", ..] => (false, 2),
            ["activate", ref name @ ..] => {
                let Some(prefix) = prefix_of(self, &line, name.first().copied().or(Some("base"))) else { return };
                self.follower.seen.pythons.active = Some(prefix.clone());
                return self.add_python(PythonAction::Activate(prefix));
            }
            ["run", program, ..] => {
                let Some(start) = call.arguments.iter().position(|word| word.written() == program) else { return };
                let own = Call { arguments: &call.arguments[..start], ..*call };
                let chosen = prefix_of(self, &Line::new(&own, &WITH_VALUE), Some("base"));
                let outer = std::mem::replace(&mut self.follower.seen.pythons.active, chosen);
                self.program(&Call { name: &call.arguments[start], arguments: &call.arguments[start + 1..], ..*call });
                return self.follower.seen.pythons.active = outer;
            }
            ["config", .., "channels", channel] if !line.has(&["--remove"]) && !words.contains(&"remove") => {
                let channels = &mut self.follower.seen.pythons.channels;
                let is_last = line.has(&["--append"]) || words.contains(&"append");
                return channels.insert(if is_last { channels.len() } else { 0 }, channel.to_owned());
            }
            ["clean", ..] => return self.add(Action::Upkeep),
            _ => return,
        };
        let text = |value: &str| Spanned { value: value.to_owned(), at: self.at.narrowed(value) };
        let mut named: Vec<&str> = line.values(&["-f", "--file"]).collect();
        named.extend((count == 2 && named.is_empty()).then_some("environment.yml"));
        let file = |name: &&str| Some((self.follower.files.source_at(&line.path(name))?, self.at.narrowed(name)));
        let files: Option<Vec<_>> = named.iter().map(file).collect();
        let is_known = !call.arguments.iter().any(|word| word.written().contains('\0'))
            && !line.has(&["--clone", "--no-deps", "--offline"]);
        let Some(files) = files.filter(|_| is_known) else {
            return self.add_python(PythonAction::Lost(
                "some of these packages come from a file or a value that is not known here",
            ));
        };
        let in_file = files.iter().find_map(|(file, _)| Some(yaml::parse(file).ok()?.text_of("name")?.to_owned()));
        let pythons = &self.follower.seen.pythons;
        let otherwise =
            in_file.filter(|_| creates || count == 2).or(pythons.active.clone()).unwrap_or("base".to_owned());
        let Some(prefix) = prefix_of(self, &line, Some(&otherwise)) else { return };
        let is_exclusive = line.has(&["--override-channels"]);
        let mut channels: Vec<_> = line.values(&["-c", "--channel"]).map(text).collect();
        channels.extend(pythons.channels.iter().filter(|_| !is_exclusive).map(|channel| text(channel)));
        // Anaconda's own conda reads `defaults` unless it is told otherwise, and the others conda-forge.
        let reads_defaults = call.program() == "conda" && !pythons.is_forge && !is_exclusive;
        channels.extend((reads_defaults && channels.is_empty() && files.is_empty()).then(|| text("defaults")));
        channels.extend((!reads_defaults && !is_exclusive && files.is_empty()).then(|| text("conda-forge")));
        let conda = Conda {
            // micromamba's base starts empty.
            creates: creates || (call.program() == "micromamba" && !pythons.folders.contains(&prefix)),
            prefix,
            channels,
            packages: line.operands[count..]
                .iter()
                .map(|word| Spanned { value: word.written().to_owned(), at: self.written_at(word) })
                .collect(),
            files: files.into_iter().map(|(file, at)| Spanned { value: file.path.clone(), at }).collect(),
            may_have_other_channels: !is_exclusive && (reads_defaults || pythons.has_condarc),
            is_conditional: self.certainty != Certainty::Sure,
        };
        if conda.creates || conda.packages.iter().any(|package| package.split(['=', '<', '>']).next() == Some("python"))
        {
            self.follower.seen.pythons.folders.insert(conda.prefix.clone());
        }
        self.add_python(PythonAction::Conda(conda));
    }
}
