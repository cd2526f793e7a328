//! The downloads of a conversion's steps as `fetch` entries.
//!
//! A `git clone` stays in its script, since the step's git is sent to the locked commit. A call of curl or wget becomes a
//! `cat` of the locked file. Whatever is not wholly understood stays as it is, and keeps its network.

use std::ops::Range;

use serde_yaml::{Mapping, Value};

use super::convert::{map, value};
use super::line::Line;
use crate::ecosystems::fetches::name_for;
use crate::formats::archive::{clean_path, is_below};
use crate::formats::shell::{self, Call};
use crate::model::{Address, GitAddress, GitRef, has_query};

/// Where a converted step finds its files.
const FOLDER: &str = "/tmp/downloads-of-this-step";
/// Programs that have no way to reach a network, or to start a program that has. After any other, a step keeps its network.
#[rustfmt::skip]
const WITHOUT_NETWORK: &[&str] = &[
    "cc", "chmod", "chown", "cp", "cut", "g++", "gcc", "grep", "gunzip", "gzip", "install", "ldconfig", "ln", "ls", "mkdir",
    "mktemp", "mv", "nproc", "nvcc", "patch", "rm", "sed", "sha256sum", "sha512sum", "sort", "tar", "touch", "unzip", "xz",
];

/// Asks an address whether its file is gone, in which case nothing could be locked.
type IsGone<'a> = &'a mut dyn FnMut(&Address) -> bool;

/// A program that a RUN has called.
#[derive(Clone)]
pub struct Called {
    /// Where the command that led to it starts in the RUN's own script.
    pub root: usize,
    program: Option<String>,
    /// Of git, curl and wget, if all are known.
    words: Option<Words>,
    directory: Option<String>,
}

#[derive(Clone)]
struct Words {
    /// Each with its value, if it takes one.
    options: Vec<(String, String)>,
    operands: Vec<String>,
}

impl Words {
    fn of(call: &Call) -> Option<Self> {
        let with_value: &[&str] = match call.program()? {
            "git" => &["-C", "-b", "-B", "--branch", "--depth", "-j", "--jobs", "-o", "-c"],
            program => &Downloader::named(program).map(|own| [own.output, own.with_value].concat())?,
        };
        call.arguments.iter().try_for_each(|word| word.known().map(drop))?;
        let line = Line::new(call, with_value);
        let options = line.options().map(|(name, value)| (name.to_owned(), value.to_string())).collect();
        Some(Self { options, operands: line.words().map(ToString::to_string).collect() })
    }

    fn value(&self, names: &[&str]) -> Option<&str> {
        self.options.iter().rfind(|(name, _)| names.contains(&&**name)).map(|(_, value)| &**value)
    }
}

/// The options of curl or wget with which a download is still a plain one.
struct Downloader {
    output: &'static [&'static str],
    with_value: &'static [&'static str],
    harmless: &'static [&'static str],
}

impl Downloader {
    fn named(program: &str) -> Option<Self> {
        match program {
            "curl" => Some(Self {
                output: &["-o", "--output"],
                with_value: &["--retry", "--retry-delay", "--proto", "--connect-timeout"],
                harmless: &[
                    "-f",
                    "-s",
                    "-S",
                    "-L",
                    "-k",
                    "-#",
                    "--fail",
                    "--silent",
                    "--show-error",
                    "--location",
                    "--tlsv1.2",
                ],
            }),
            "wget" => Some(Self {
                output: &["-O", "--output-document"],
                with_value: &["-t", "--tries", "-T", "--timeout", "--progress"],
                harmless: &[
                    "-q",
                    "-n",
                    "-v",
                    "-c",
                    "--quiet",
                    "--no-verbose",
                    "--show-progress",
                    "--no-check-certificate",
                ],
            }),
            _ => None,
        }
    }
}

impl Called {
    pub fn of(call: &Call, root: usize) -> Self {
        Self {
            root,
            program: call.program().map(str::to_owned),
            words: Words::of(call),
            directory: call.directory.known().map(str::to_owned),
        }
    }

    /// It counts as not understood.
    pub fn obscure(&mut self) {
        (self.program, self.words) = (None, None);
    }

    fn path(&self, written: &str) -> Option<String> {
        Some(clean_path(&if written.starts_with('/') {
            written.to_owned()
        } else {
            format!("{}/{written}", self.directory.as_ref()?)
        }))
    }
}

#[derive(Clone)]
struct Cloned {
    step: usize,
    url: GitAddress,
    reference: Option<GitRef>,
    folder: String,
    /// Something needs more of it than one commit.
    needs_history: bool,
}

#[derive(Clone, Default)]
pub struct Fetches {
    clones: Vec<Cloned>,
    /// Each with its step and its name.
    files: Vec<(usize, String, Address)>,
    /// The steps that may download something else.
    online: Vec<usize>,
}

/// The address of a plain download, and the file that it goes to. `-` is the standard output.
fn plain_download(program: &str, Words { options, operands }: &Words) -> Option<(Address, String)> {
    let Downloader { output, with_value, harmless } = Downloader::named(program)?;
    let [url] = &operands[..] else { return None };
    let own_name = url.rsplit('/').next().filter(|name| !name.is_empty() && !name.contains('%'));
    let mut file = if program == "curl" { Some("-") } else { own_name };
    for (name, value) in options {
        match &**name {
            name if output.contains(&name) => file = Some(value),
            "-O" | "--remote-name" => file = own_name,
            name if with_value.contains(&name) || harmless.contains(&name) => {}
            _ => return None,
        }
    }
    Some((url.parse().ok().filter(|_| !has_query(url))?, file?.to_owned()))
}

impl Fetches {
    /// Takes note of a call of git, for [`Self::requirement_at`].
    pub fn follow(&mut self, called: &Called) {
        if called.program.as_deref() == Some("git") {
            self.git(0, called);
        }
    }

    /// The line with which pip would get the package that a clone has put at `path`.
    pub fn requirement_at(&self, path: &str) -> Option<String> {
        let path = clean_path(path);
        let clone = self.clones.iter().rfind(|own| is_below(&path, &own.folder))?;
        let reference = clone.reference.as_ref().map_or(String::new(), |own| format!("@{own}"));
        let inner = path
            .strip_prefix(&clone.folder)?
            .strip_prefix('/')
            .map_or(String::new(), |own| format!("#subdirectory={own}"));
        (!clone.needs_history && clone.url.contains("://")).then(|| format!("git+{}{reference}{inner}", clone.url))
    }

    /// Takes note of what the part `range` of `script` calls, and gives the text that stands for it in the step.
    pub fn part(
        &mut self,
        step: usize,
        script: &str,
        range: Range<usize>,
        called: &[Called],
        is_gone: IsGone,
    ) -> String {
        let mut text = script[range.clone()].trim().to_owned();
        for (place, own) in called.iter().filter(|own| range.contains(&own.root)).enumerate() {
            let is_offline = match own.program.as_deref() {
                Some("git") => self.git(step, own).is_some(),
                Some(program)
                    if place == 0
                        && let Some(new) = self.download(step, program, own, &text, is_gone) =>
                {
                    text = new;
                    true
                }
                program => program.is_some_and(|program| WITHOUT_NETWORK.contains(&program)),
            };
            self.online.extend((!is_offline).then_some(step));
        }
        text
    }

    /// `text` with a `cat` in place of the download that it starts with.
    fn download(&mut self, step: usize, program: &str, called: &Called, text: &str, is_gone: IsGone) -> Option<String> {
        let (url, file) = plain_download(program, called.words.as_ref()?)?;
        let end = text.find(['|', '>']).unwrap_or(text.len());
        let is_alone = !text[..end].contains(['&', ';', '(', '`', '<']) && shlex::split(&text[..end]).is_some();
        let ends_with_stream = text[end..].starts_with('>') && text[..end].ends_with(|c: char| c.is_ascii_digit());
        (is_alone && !ends_with_stream && text.starts_with(&format!("{program} ")) && !is_gone(&url)).then_some(())?;
        let name = self.free_name(&url);
        let to = if file == "-" { String::new() } else { format!(" >{}", shell::quote(&file)) };
        let new = format!("cat {FOLDER}/{name}{to} {}", &text[end..]);
        self.files.push((step, name, url));
        Some(new.trim_end().to_owned())
    }

    fn free_name(&self, url: &str) -> String {
        let is_taken = |name: &String| {
            self.files.iter().any(|(_, own, _)| own == name)
                || self.clones.iter().any(|own| name_for(&own.url) == *name)
        };
        let names = (1..).map(|number| if number == 1 { name_for(url) } else { format!("{}-{number}", name_for(url)) });
        names.into_iter().find(|name| !is_taken(name)).unwrap_or_default()
    }

    /// `None` if the call may need a network.
    fn git(&mut self, step: usize, called: &Called) -> Option<()> {
        let unknown = Words { options: Vec::new(), operands: Vec::new() };
        let words = called.words.as_ref().unwrap_or(&unknown);
        let (folder, mut operands) =
            (called.path(words.value(&["-C"]).unwrap_or(".")), words.operands.iter().map(String::as_str));
        let (verb, operands) = (operands.next().unwrap_or(""), Vec::from_iter(operands));
        if verb == "clone" {
            let url: GitAddress = operands.first()?.parse().ok()?;
            let own_name = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']).next()?;
            let folder = called.path(operands.get(1).unwrap_or(&own_name))?;
            let reference = words.value(&["-b", "--branch"]).map(str::parse).transpose().ok()?;
            self.clones.push(Cloned { step, url, reference, folder, needs_history: false });
            return Some(());
        }
        let is_within = |own: &&mut Cloned| {
            folder.as_ref().is_none_or(|folder| *folder == own.folder || is_below(folder, &own.folder))
        };
        let clone = self.clones.iter_mut().rfind(is_within)?;
        let is_at_top = folder.as_ref() == Some(&clone.folder);
        let named = |name: &str| name.trim_start_matches("tags/").trim_start_matches("origin/").parse::<GitRef>().ok();
        match (verb, &operands[..]) {
            ("apply" | "config" | "rev-parse" | "status" | "diff", _) => {}
            ("submodule", _) if words.value(&["--remote"]).is_none() => {
                return (clone.step == step).then_some(());
            }
            ("checkout" | "reset" | "switch", [name])
                if is_at_top && clone.reference.is_none() && words.value(&["--"]).is_none() =>
            {
                clone.reference = named(name);
                clone.needs_history |= clone.reference.is_none();
            }
            ("checkout", [name]) if is_at_top && clone.reference == named(name) => {}
            _ => clone.needs_history = true,
        }
        (!clone.needs_history).then_some(())
    }

    /// For a step that others have been put in front of.
    pub fn move_to(&mut self, old: usize, new: usize) {
        let steps = self.clones.iter_mut().map(|own| &mut own.step).chain(self.files.iter_mut().map(|(step, ..)| step));
        steps.chain(&mut self.online).filter(|step| **step == old).for_each(|step| *step = new);
    }

    /// Gives a step its entries, and takes its network away if nothing that it calls needs one.
    pub fn finish(&self, number: usize, step: &mut Mapping) {
        let files = self.files.iter().filter(|(own, ..)| *own == number);
        let files = files.map(|(_, name, url)| {
            map([("name", value(name)), ("url", value(url)), ("dest", value(format!("{FOLDER}/{name}")))])
        });
        let own = || self.clones.iter().enumerate().filter(|(_, own)| own.step == number);
        let clones = own().filter(|(_, own)| !own.needs_history).map(|(place, Cloned { url, reference, .. })| {
            let name = name_for(url);
            let is_taken = self.clones[..place].iter().any(|other| name_for(&other.url) == name)
                || self.files.iter().any(|(_, own, _)| *own == name);
            let name = if is_taken { format!("{name}-git-{}", place + 1) } else { name };
            map([("name", value(name)), ("git", value(url)), ("ref", value(reference))])
        });
        let entries: Vec<Value> = clones.chain(files).collect();
        if !entries.is_empty() {
            if !self.online.contains(&number) && own().all(|(_, own)| !own.needs_history) {
                step.shift_remove("network");
            }
            step.insert("fetch".into(), entries.into());
        }
    }
}
