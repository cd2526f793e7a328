//! Why a release is taken as its sdist although it has wheels: those are for another Python, C library or platform.

use std::collections::BTreeSet;

use super::{Interpreter, Wheel};
use crate::model::wording;

/// The tags of a release's compiled wheels for Linux.
pub struct OtherWheels(Vec<Tags>);

struct Tags {
    /// The minor of its CPython. `None` if it is for any.
    python: Option<u32>,
    /// It also fits later Pythons.
    is_stable: bool,
    platforms: String,
}

impl Tags {
    fn of(file: &str) -> Option<Self> {
        let [platforms, abi, python] = file.strip_suffix(".whl")?.rsplit('-').take(3).collect::<Vec<_>>()[..] else {
            return None;
        };
        let minor = python.strip_prefix("cp3").and_then(|minor| minor.split('.').next()?.parse().ok());
        let is_usable =
            platforms.contains("linux") && (minor.is_some() || python.contains("py3")) && !abi.ends_with('t');
        is_usable.then(|| Self { python: minor, is_stable: abi.starts_with("abi3"), platforms: platforms.to_owned() })
    }

    fn fits_python(&self, minor: u32) -> bool {
        self.python.is_none_or(|own| own == minor || (self.is_stable && own < minor))
    }
}

impl OtherWheels {
    pub fn of<'a>(files: impl Iterator<Item = &'a str>) -> Self {
        Self(files.filter_map(Tags::of).collect())
    }

    fn on_platform(&self, interpreter: &Interpreter) -> impl Iterator<Item = &Tags> {
        self.0.iter().filter(|tags| tags.platforms.contains(interpreter.platform.machine()))
    }

    /// The minors of the other Pythons for which it has a wheel on this platform.
    pub fn pythons(&self, interpreter: &Interpreter) -> BTreeSet<u32> {
        let minors = self.on_platform(interpreter).filter_map(|tags| tags.python);
        minors.filter(|minor| *minor != interpreter.version.minor() || interpreter.version.is_free_threaded).collect()
    }

    /// A headline and its help. `None` if the release has no compiled wheel for Linux at all.
    pub fn cause(&self, sdist: &Wheel, interpreter: &Interpreter) -> Option<(String, String)> {
        self.0.first()?;
        let version = &interpreter.version;
        Some(if self.on_platform(interpreter).next().is_none() {
            (
                format!("no wheel fits the platform {}", interpreter.platform),
                format!("choose a release of {} that has one", sdist.name),
            )
        } else if !version.is_free_threaded
            && self.on_platform(interpreter).any(|tags| tags.fits_python(version.minor()))
        {
            let libc = interpreter.libc.glibc().map_or("musl".to_owned(), |minor| format!("glibc 2.{minor}"));
            (
                format!("no wheel fits the image's {libc}"),
                "choose a newer base, or an older version of the package".to_owned(),
            )
        } else {
            let pythons = wording::join(self.pythons(interpreter).iter().map(|minor| format!("3.{minor}")), ", ");
            (format!("no wheel fits Python {version}"), format!("{sdist} has wheels for Python {pythons}"))
        })
    }
}
