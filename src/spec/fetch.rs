//! The `fetch` key of a step.

use super::{Root, Step, Text, schema};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::formats::archive;
use crate::formats::cargo_lock::CargoLock;
use crate::formats::yaml::de::Spanned;
use crate::formats::yaml::invalid;
use crate::model::{Address, GitAddress, GitRef, ImagePath, Name, Patch, Sha256, Submodules, limits};

#[derive(Clone, Debug)]
pub struct Fetch {
    pub name: Name,
    pub source: FetchSource,
    pub dest: Option<ImagePath>,
    /// `dest` stays in the image.
    pub keep: bool,
    /// For an archive that is unpacked, how many leading folders to drop.
    pub strip: Option<u32>,
    pub patches: Vec<Patch>,
    /// The path of a Cargo.lock among its files.
    pub cargo_lock: Option<String>,
    pub at: Position,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FetchSource {
    Git {
        url: GitAddress,
        reference: Option<GitRef>,
        submodules: Submodules,
    },
    Address {
        url: Address,
        sha256: Option<Sha256>,
    },
    /// Those of a Cargo.lock of the project.
    Crates(CargoLock),
}

fn patch(root: &Root, name: &Text) -> Result<Patch, Diagnostic> {
    let read = fs_err::File::open(root.existing(name)?).and_then(|file| limits::read_all(file, limits::METADATA_BYTES));
    let bytes = read.map_err(|error| Diagnostic::error(Code::FileUnreadable, error.to_string()).at(&name.at))?;
    // Editors add the one and drop the other, and git takes either for damage.
    let mut bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec();
    bytes.extend((!bytes.ends_with(b"\n")).then_some(b'\n'));
    Ok(Patch { name: name.value.clone(), bytes })
}

impl Fetch {
    pub(super) fn check(root: &Root, Spanned { value: keys, at }: Spanned<schema::Fetch>) -> Result<Self, Diagnostic> {
        let wrong = |why: &str, help: &str| Err(invalid(format!("the fetch `{}` {why}", keys.name), &at).help(help));
        let has_folder = keys.dest.is_some() && (keys.git.is_some() || keys.extract);
        let source = match (keys.git.clone(), keys.url.clone(), &keys.cargo) {
            (None, _, _) if keys.r#ref.is_some() => return wrong("has `ref` but no `git`", "drop `ref`"),
            (None, _, _) if keys.submodules.is_some() => {
                return wrong("has `submodules` but no `git`", "drop `submodules`");
            }
            _ if keys.keep && keys.dest.is_none() => return wrong("has `keep` but no `dest`", "say where it stays"),
            (_, None, _) if keys.extract || keys.sha256.is_some() => {
                return wrong("has `extract` or `sha256` but no `url`", "drop them");
            }
            _ if keys.strip > 0 && !keys.extract => {
                return wrong("has `strip` but is not unpacked", "add `extract: true`");
            }
            (_, Some(_), _) if keys.dest.is_none() => return wrong("has no `dest`", "say where the step finds it"),
            _ if !keys.patches.is_empty() && !has_folder => {
                return wrong("has `patches` but no folder for them", "add `dest`, and for an archive `extract: true`");
            }
            (None, Some(_), Some(_)) if !keys.extract => {
                return wrong("has `cargo` but is not unpacked", "add `extract: true`");
            }
            (Some(url), None, _) => {
                let submodules = if keys.submodules == Some(false) { Submodules::LeftOut } else { Submodules::Taken };
                FetchSource::Git { url, reference: keys.r#ref.clone(), submodules }
            }
            (None, Some(url), _) => FetchSource::Address { url, sha256: keys.sha256.clone() },
            (None, None, Some(file)) if keys.dest.is_none() => {
                let crates = CargoLock::parse(&root.read_lock(file, &file.at)?.text);
                FetchSource::Crates(crates.map_err(|why| invalid(format!("{}: {why}", file.value), &file.at))?)
            }
            _ => return wrong("needs either `git`, `url`, or `cargo` alone", "see docs/fetching.md"),
        };
        let inner =
            |file: &Text| archive::inner_path(file.as_bytes()).map_err(|why| invalid(why.to_string(), &file.at));
        let cargo_lock =
            keys.cargo.as_ref().filter(|_| !matches!(source, FetchSource::Crates(_))).map(inner).transpose()?;
        let patches = keys.patches.iter().map(|name| patch(root, name)).collect::<Result<_, _>>()?;
        let strip = keys.extract.then_some(keys.strip);
        Ok(Self { name: keys.name, source, dest: keys.dest, keep: keys.keep, strip, patches, cargo_lock, at })
    }

    /// Several steps may fetch one thing under one name. An error for each name that stands for two things.
    pub(super) fn clashes(steps: &[Step]) -> Vec<Diagnostic> {
        let of_steps = steps.iter().filter_map(Step::as_run).enumerate();
        let all: Vec<_> = of_steps.flat_map(|(step, run)| run.fetches.iter().map(move |own| (step, own))).collect();
        let clash = |(place, (step, own)): (usize, &(usize, &Self))| {
            let is_same = |other: &Self| {
                (&other.source, &other.cargo_lock) == (&own.source, &own.cargo_lock)
                    && (own.cargo_lock.is_none() || other.strip == own.strip)
            };
            let (_, first) = all[..place]
                .iter()
                .find(|(theirs, other)| other.name == own.name && (theirs == step || !is_same(other)))?;
            let message = format!("the fetch `{}` is declared at {} too", own.name, first.at);
            Some(invalid(message, &own.at).help("give each its own name"))
        };
        all.iter().enumerate().filter_map(clash).collect()
    }
}
