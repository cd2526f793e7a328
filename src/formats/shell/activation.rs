//! What conda's activation scripts do to the environment, worked out without running them.

use std::collections::{BTreeMap, BTreeSet};

use super::eval::{Dialect, Shell};
use super::text::{Status, Text};
use super::world::{Call, FileTest, Gap, Outcome, Place, Site, World, Write};
use crate::model::{Platform, Variables, wording};

pub struct Activation {
    /// The exported variables that were added or changed.
    pub variables: Variables,
    /// A script's path, and a sentence on what could not be followed in it and which variables that affects.
    pub unknown: Vec<(String, String)>,
    /// The variables whose earlier values, or whose being set, could change the result.
    pub read: BTreeSet<String>,
}

/// Sources `scripts`, each a path and its text, in order. `exists` answers for absolute paths in the conda prefix.
///
/// A variable that a script leaves unknown keeps the value that it had before that script.
pub fn activate(
    before: &Variables,
    scripts: &[(String, String)],
    platform: Platform,
    exists: &dyn Fn(&str) -> bool,
) -> Activation {
    let doubts = std::cell::RefCell::new(Doubts::default());
    let prefix = before.get("CONDA_PREFIX").map(|prefix| format!("{}/", prefix.trim_end_matches('/')));
    let mut world = Prefix { prefix, platform, exists, scripts, changed: BTreeSet::new(), doubts: &doubts };
    let mut shell = Shell::new(&mut world, Dialect::Bash, before, Text::unknown());
    let (mut unknown, mut saved) = (Vec::new(), BTreeSet::new());
    for (path, text) in scripts {
        let earlier = shell.environment();
        shell.run(&Place::whole(path, text));
        shell.set_open(false);
        let mut affected = Vec::new();
        for (name, _) in shell.environment().into_iter().filter(|(_, value)| value.known().is_none()) {
            shell.export(&name, earlier.get(&name).cloned());
            affected.push(name);
        }
        let now = shell.environment();
        saved.retain(|name| now.get(name).zip(earlier.get(name)).is_some_and(|(new, old)| new.looks_like(old)));
        saved.extend(saved_values(&earlier, &now, &affected).into_iter().filter(|name| !before.contains_key(name)));
        unknown.extend(doubts.take().sentence(&affected).map(|sentence| (path.clone(), sentence)));
    }
    let known = shell.environment().into_iter().filter_map(|(name, value)| Some((name, value.known()?.to_owned())));
    let variables = known.filter(|(name, value)| before.get(name) != Some(value) && !saved.contains(name)).collect();
    Activation { variables, unknown, read: shell.inherited_names() }
}

/// The variables in which a script has saved values for its deactivation. Each is named after a variable that the script
/// has changed, and holds what that one held before. `affected` are those that the script has left unknown.
fn saved_values(earlier: &BTreeMap<String, Text>, now: &BTreeMap<String, Text>, affected: &[String]) -> Vec<String> {
    let is_changed =
        |name: &&String| earlier.get(*name).zip(now.get(*name)).is_none_or(|(old, new)| !old.looks_like(new));
    let changed: Vec<&String> = now.keys().chain(earlier.keys()).filter(is_changed).chain(affected).collect();
    let saves = |name: &String, value: &Text, other: &String| {
        name != other
            && name.to_ascii_uppercase().contains(&other.to_ascii_uppercase())
            && earlier.get(other).map_or(value.is(""), |old| old.looks_like(value))
    };
    let is_saved = |(name, value): &(&String, &Text)| {
        changed.contains(name) && changed.iter().any(|other| saves(name, value, other))
    };
    now.iter().filter(is_saved).map(|(name, _)| name.clone()).collect()
}

/// What one script met that is not known.
#[derive(Default)]
struct Doubts {
    /// Code that was not evaluated, which may set anything.
    gaps: Vec<String>,
    /// Programs and files, which matter only if a variable depends on them.
    questions: Vec<String>,
}

fn note(list: &mut Vec<String>, text: String) {
    if list.len() < 16 && !list.contains(&text) {
        list.push(text);
    }
}

impl Doubts {
    fn sentence(&self, affected: &[String]) -> Option<String> {
        let causes = match &self.questions[..] {
            [] => "something that is known only when it runs".to_owned(),
            questions => wording::some_of(questions, 3),
        };
        let gap = self.gaps.first().map(|gap| format!("{gap}, so any variable that it sets may be missing"));
        let values = (!affected.is_empty())
            .then(|| format!("it depends on {causes}, so its changes to {} are left out", wording::quoted(affected)));
        [gap, values].into_iter().flatten().reduce(|gap, values| format!("{gap}; {values}"))
    }
}

struct Prefix<'a> {
    /// With a slash at its end.
    prefix: Option<String>,
    platform: Platform,
    exists: &'a dyn Fn(&str) -> bool,
    scripts: &'a [(String, String)],
    /// Paths that a script would have made or removed.
    changed: BTreeSet<String>,
    doubts: &'a std::cell::RefCell<Doubts>,
}

impl Prefix<'_> {
    fn ask(&self, question: String) {
        note(&mut self.doubts.borrow_mut().questions, question);
    }
}

impl World for Prefix<'_> {
    fn platform(&self) -> Platform {
        self.platform
    }

    fn test(&mut self, path: &str, test: FileTest) -> Option<bool> {
        let is_inside = self.prefix.as_ref().is_some_and(|prefix| format!("{path}/").starts_with(prefix));
        let exists = (is_inside && !self.changed.contains(path))
            .then(|| self.prefix.as_deref() == Some(&format!("{path}/")) || (self.exists)(path));
        let answer = exists.filter(|exists| !exists || test != FileTest::Other);
        if answer.is_none() {
            self.ask(format!("the file {path}"));
        }
        answer
    }

    fn read(&mut self, path: &str) -> Text {
        let script = self.scripts.iter().find(|(name, _)| name == path);
        script.map(|(_, text)| Text::from(text)).unwrap_or_else(|| {
            self.ask(format!("the file {path}"));
            Text::unknown()
        })
    }

    fn write(&mut self, write: &Write) {
        self.changed.extend(write.path.known().map(str::to_owned));
    }

    fn run(&mut self, call: &Call) -> Outcome {
        if let Some("mkdir" | "ln" | "cp" | "mv" | "rm" | "touch" | "chmod") = call.program() {
            self.changed.extend(call.arguments.iter().filter_map(|word| Some(word.known()?.to_owned())));
            return Outcome { status: Status::Presumed, output: Text::default() };
        }
        self.ask(format!("the program {}", call.name.written().file_name()));
        Outcome { status: Status::Unknown, output: Text::unknown() }
    }

    fn gap(&mut self, gap: Gap, site: &Site) {
        let line =
            if matches!(gap, Gap::Syntax(_)) { String::new() } else { format!("at line {}, ", site.place.line()) };
        note(&mut self.doubts.borrow_mut().gaps, format!("{line}{gap}"));
    }
}
