//! What one call of conda, mamba or micromamba asks for.

use super::action::Action;
use super::line::Line;
use super::python_action::{Conda, PythonAction};
use super::walk::Walk;
use crate::formats::shell::{Argument, Call, Certainty, Text};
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
    fn root_prefix(&self, variable: &dyn Fn(&str) -> Option<String>, program: &Text) -> String {
        let above = |folder: &str| {
            let is_condas = ["conda", "mamba", "forge"].iter().any(|sign| folder.contains(sign));
            let own = folder.strip_suffix("/bin").or(folder.strip_suffix("/condabin")).filter(|_| is_condas)?;
            Some(own.split("/envs/").next()?.to_owned())
        };
        let named = ["MAMBA_ROOT_PREFIX", "CONDA_DIR"].into_iter().find_map(variable);
        named
            .or_else(|| above(program.known()?.rsplit_once('/')?.0))
            .or_else(|| variable("PATH")?.split(':').find_map(above))
            .unwrap_or(spec::Conda::DEFAULT_PREFIX.to_owned())
    }

    /// The prefix of an environment's name or path.
    pub fn prefix_named(&self, variable: &dyn Fn(&str) -> Option<String>, program: &Text, name: &Text) -> Text {
        let root = Text::from(self.root_prefix(variable, program));
        match name.known() {
            _ if name.start().starts_with('/') => name.trim_end_matches('/'),
            Some("base" | "root") => root,
            _ => Text::joined([&root, name], "/envs/"),
        }
    }

    pub fn conda(&mut self, call: &Call) {
        let line = Line::new(call, &WITH_VALUE);
        let prefix_of = |walk: &Self, line: &Line, name: &Text| {
            let path = line.value(&["-p", "--prefix"]).map(|path| line.path(path));
            let name = path.as_ref().or(line.value(&["-n", "--name"])).unwrap_or(name);
            walk.prefix_named(call.variable, call.name.written(), name)
        };
        let (words, base) = (line.known_words(), Text::from("base"));
        let (creates, count) = match words[..] {
            [Some("create"), ..] => (true, 1),
            [Some("env"), Some("create"), ..] => (true, 2),
            [Some("install"), ..] => (false, 1),
            [Some("env"), Some("update"), ..] => (false, 2),
            [Some("activate"), ..] => {
                let prefix = prefix_of(self, &line, line.words().nth(1).unwrap_or(&base));
                self.follower.seen.pythons.active = Some(prefix.clone());
                return self.add_python(PythonAction::Activate(prefix));
            }
            [Some("run"), _, ..] => {
                let is_program = |word: &Argument| std::ptr::eq(word, line.operands[1]);
                let Some(start) = call.arguments.iter().position(is_program) else { return };
                let own = Call { arguments: &call.arguments[..start], ..*call };
                let chosen = prefix_of(self, &Line::new(&own, &WITH_VALUE), &base);
                let outer = self.follower.seen.pythons.active.replace(chosen);
                self.program(&Call { name: &call.arguments[start], arguments: &call.arguments[start + 1..], ..*call });
                return self.follower.seen.pythons.active = outer;
            }
            [Some("config"), .., Some("channels"), channel]
                if !line.has(&["--remove"]) && !words.contains(&Some("remove")) =>
            {
                let pythons = &mut self.follower.seen.pythons;
                let Some(channel) = channel else { return pythons.has_condarc = true };
                let is_last = line.has(&["--append"]) || words.contains(&Some("append"));
                return pythons.channels.insert(if is_last { pythons.channels.len() } else { 0 }, channel.to_owned());
            }
            [Some("clean"), ..] => return self.add(Action::Upkeep),
            _ => return,
        };
        let text = |value: &str| Spanned { value: value.to_owned(), at: self.at.narrowed(value) };
        let mut named: Vec<&str> = line.values(&["-f", "--file"]).filter_map(Text::known).collect();
        named.extend((count == 2 && named.is_empty()).then_some("environment.yml"));
        let file =
            |name: &&str| Some((self.follower.files.source_at(&line.path(&name.into()))?, self.at.narrowed(name)));
        let files: Option<Vec<_>> = named.iter().map(file).collect();
        let is_known = call.arguments.iter().all(|word| word.known().is_some())
            && !line.has(&["--clone", "--no-deps", "--offline"]);
        let Some(files) = files.filter(|_| is_known) else {
            return self.add_python(PythonAction::Lost(
                "some of these packages come from a file or a value that is not known here",
            ));
        };
        let in_file = files.iter().find_map(|(file, _)| Some(yaml::parse(file).ok()?.text_of("name")?.to_owned()));
        let pythons = &self.follower.seen.pythons;
        let otherwise = in_file.filter(|_| creates || count == 2).map(Text::from).or(pythons.active.clone());
        let Some(prefix) = prefix_of(self, &line, &otherwise.unwrap_or(base)).known().map(str::to_owned) else {
            return self.add_python(PythonAction::Lost("it is not known which environment this installs into"));
        };
        let is_exclusive = line.has(&["--override-channels"]);
        let mut channels: Vec<_> = line.values(&["-c", "--channel"]).filter_map(Text::known).map(text).collect();
        channels.extend(pythons.channels.iter().filter(|_| !is_exclusive).map(|channel| text(channel)));
        // Anaconda's own conda reads `defaults` unless it is told otherwise, and the others conda-forge.
        let reads_defaults = call.program() == Some("conda") && !pythons.is_forge && !is_exclusive;
        channels.extend((reads_defaults && channels.is_empty() && files.is_empty()).then(|| text("defaults")));
        channels.extend((!reads_defaults && !is_exclusive && files.is_empty()).then(|| text("conda-forge")));
        let conda = Conda {
            // micromamba's base starts empty.
            creates: creates || (call.program() == Some("micromamba") && !pythons.folders.contains(&prefix)),
            prefix,
            channels,
            packages: line.operands[count..]
                .iter()
                .filter_map(|word| Some(Spanned { value: word.known()?.to_owned(), at: self.written_at(word) }))
                .collect(),
            files: files.into_iter().map(|(file, at)| Spanned { value: file.path.clone(), at }).collect(),
            environment: None,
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
