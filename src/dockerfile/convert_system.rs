//! What a conversion needs to know of a stage's distribution: its kind of packages, and where its Python comes from.

use std::sync::Arc;

use anyhow::Result;

use crate::diagnostic::{Code, Diagnostic, Report};
use crate::ecosystems::base::{Locator, Record};
use crate::ecosystems::python::Installed;
use crate::ecosystems::{apt, rpm};
use crate::model::{Ecosystem, Platform, PythonVersion};

/// The image at the bottom of a stage. It is read only when something is asked of it.
#[derive(Clone, Copy)]
pub struct Bottom<'a> {
    pub locator: Locator<'a>,
    pub image: &'a str,
}

impl Bottom<'_> {
    fn record(self) -> Result<Arc<Record>> {
        let reference = self.image.parse().map_err(anyhow::Error::msg)?;
        Ok(self.locator.current(&reference, Platform::Amd64, false)?.record)
    }

    pub fn system(self) -> Result<Ecosystem> {
        Ok(if self.record()?.has_rpms() { Ecosystem::Rpm } else { Ecosystem::Apt })
    }

    /// The Python of this version that its PATH leads to.
    fn python(self, version: Option<&PythonVersion>) -> Result<Option<Installed>> {
        let record = self.record()?;
        let Some(image) = &record.image else { return Ok(None) };
        Ok(Installed::in_image(&self.locator.summary(image, Platform::Amd64)?, &record.env, version, &|_| None))
    }
}

/// The Python that a call finds on the PATH.
pub enum SystemPython {
    OfBase,
    /// A package that the Dockerfile installs. Without a version, it is the distribution's default.
    Packaged(Option<PythonVersion>),
}

/// The Pythons that a stage, and those below it, install from their distribution.
#[derive(Clone, Default)]
pub struct PackagedPythons {
    has_apts: bool,
    /// `None` is the default one.
    of_dnf: Vec<Option<PythonVersion>>,
}

impl PackagedPythons {
    pub fn note_deb(&mut self, request: &apt::Request) {
        self.has_apts |= request.name.starts_with("python3") || &*request.name == "python-is-python3";
    }

    /// Python 3.9's packages start with `python39` or `python3.9`.
    pub fn note_rpm(&mut self, request: &rpm::Request) {
        let minor =
            |rest: &str| rest.trim_start_matches('.').chars().take_while(char::is_ascii_digit).collect::<String>();
        self.of_dnf.extend(request.text.strip_prefix("python3").map(|rest| format!("3.{}", minor(rest)).parse().ok()));
    }

    /// `version` is the one that the call names, as `python3.11` does.
    pub fn on_path(&self, bottom: Bottom, version: Option<&PythonVersion>, report: &mut Report) -> SystemPython {
        if !self.has_apts && self.of_dnf.is_empty() {
            return SystemPython::OfBase;
        }
        let of_base = bottom.python(version).unwrap_or_else(|error| {
            let (manager, image) = (if self.has_apts { "apt" } else { "dnf" }, bottom.image);
            let message =
                format!("{manager}'s Python is taken for the one on the PATH, since {image} cannot be read: {error:#}");
            report.push(
                Diagnostic::warning(Code::NotFollowed, message).help("if the base has its own, write `from: base`"),
            );
            None
        });
        // Debian's own Python takes no packages outside a venv, and that of an rpm distribution does.
        if of_base.is_some_and(|own| !self.has_apts || !own.installation.program.starts_with("/usr/bin/")) {
            return SystemPython::OfBase;
        }
        // `python3` leads to the default Python if that is installed, and else to the newest.
        let numbered: Option<Vec<&PythonVersion>> = self.of_dnf.iter().map(Option::as_ref).collect();
        let newest = numbered.and_then(|all| all.into_iter().max_by_key(|own| &own.number));
        SystemPython::Packaged(version.or(newest).cloned())
    }
}
