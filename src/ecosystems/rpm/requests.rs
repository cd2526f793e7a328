//! What an environment's `rpm` key asks for.

use std::sync::Arc;

use super::Request;
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::formats::openpgp::Keyring;
use crate::formats::yaml::invalid;
use crate::model::{Platform, limits};
use crate::spec::{self, Root, Text};

#[derive(Default)]
pub struct Requests {
    /// The place of the key. `None` if the environment has none.
    pub at: Option<Position>,
    pub sources: Vec<Declared>,
    pub enable: Vec<Text>,
    /// Each a name and a stream.
    pub modules: Vec<(String, String, Position)>,
    pub takes_weak: Option<bool>,
    /// Each with the platforms that it is for, or with none for all.
    lists: Vec<(Vec<Request>, Vec<Platform>)>,
    /// The last list that is a file for all platforms, where a fix can add a line.
    pub last_file: Option<Arc<SourceFile>>,
}

pub struct Declared {
    pub spec: spec::RpmSource,
    /// What its `key` file holds.
    pub keyring: Option<Keyring>,
}

fn keyring(root: &Root, key: &Text) -> Result<Keyring, Diagnostic> {
    let unreadable = |error| {
        Diagnostic::error(Code::FileUnreadable, format!("cannot read the key {}: {error}", key.value)).at(&key.at)
    };
    let bytes =
        std::fs::File::open(root.path(key, &key.at)?).and_then(|file| limits::read_all(file, limits::TEXT_BYTES));
    Keyring::parse(&bytes.map_err(unreadable)?)
        .map_err(|why| Diagnostic::error(Code::KeyInvalid, format!("{}: {why}", key.value)).at(&key.at))
}

impl Requests {
    /// `implied` are the packages that the environment's other keys need.
    pub fn read(root: &Root, spec: &spec::Rpm, implied: Vec<Request>, report: &mut Report) -> Self {
        let mut all =
            Self { at: Some(spec.at.clone()), enable: spec.enable.clone(), takes_weak: spec.weak, ..Self::default() };
        for (path, platforms) in &spec.manifests {
            if let Some(file) = report.keep(root.read(path, &path.at)) {
                all.lists.push((Request::of_file(&file, report), platforms.clone()));
                all.last_file = platforms.is_empty().then_some(file).or(all.last_file);
            }
        }
        let own =
            spec.packages.iter().flat_map(|line| Request::of_line(line, |_, entry| line.at.narrowed(entry), report));
        all.lists.push((own.chain(implied).collect(), Vec::new()));
        for source in &spec.sources {
            let keyring = report.keep(source.key.as_ref().map(|key| keyring(root, key)).transpose());
            all.sources.extend(keyring.map(|keyring| Declared { spec: source.clone(), keyring }));
        }
        for text in &spec.modules {
            let is_valid = |(name, stream): &(&str, &str)| {
                [name, stream].iter().all(|own| super::package::is_word(own) && !own.contains(':'))
            };
            let module = text
                .split_once(':')
                .filter(is_valid)
                .ok_or_else(|| invalid("a module is written as `NAME:STREAM`", &text.at));
            all.modules.extend(
                report.keep(module).map(|(name, stream)| (name.to_owned(), stream.to_owned(), text.at.clone())),
            );
        }
        all
    }

    /// The lists in their order. The last has the spec's own entries.
    pub fn lists(&self, platform: Platform) -> impl Iterator<Item = &[Request]> {
        let own = self.lists.iter().filter(move |(_, only)| only.is_empty() || only.contains(&platform));
        own.map(|(requests, _)| &requests[..])
    }

    pub fn entries(&self, platform: Platform) -> impl Iterator<Item = &Request> {
        self.lists(platform).flatten()
    }

    /// The entries apart from those that remove.
    pub fn wanted(&self, platform: Platform) -> impl Iterator<Item = &Request> {
        self.entries(platform).filter(|own| own.unwanted().is_none())
    }

    /// The newest gcc-toolset whose compiler an entry asks for.
    pub fn toolset(&self, platform: Platform) -> Option<u32> {
        let of_entry = |request: &Request| {
            let rest = super::name_in(&request.text).strip_prefix("gcc-toolset-")?;
            let (number, part) = rest.split_once('-').unwrap_or((rest, "gcc"));
            number.parse().ok().filter(|_| part.starts_with("gcc") || part == "toolchain" || part == "*")
        };
        self.wanted(platform).filter_map(of_entry).max()
    }
}
