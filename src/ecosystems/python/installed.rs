//! A Python that an image has already, and its packages.

use std::collections::BTreeMap;

use super::wheel::Word;
use super::{Below, normal_name};
use crate::formats::contents::{Entry, Summary};
use crate::model::{
    Installation, KnownVariables, Name, Number, Provider, PythonVersion, RuleVariable, distribution_of,
};

#[derive(Clone)]
pub struct Installed {
    pub from: Provider,
    pub installation: Installation,
    pub patch: u32,
    /// A venv on top of one would not see its packages.
    pub is_venv: bool,
    pub packages: BTreeMap<Name, Distribution>,
}

#[derive(Clone)]
pub struct Distribution {
    pub version: Word,
    /// Its `Requires-Dist` lines, where they are known.
    pub requires: Vec<String>,
    /// The conda package that it is a part of.
    pub owner: Option<String>,
}

impl Distribution {
    /// `None` for a name or version that no requirement could match.
    pub fn named(name: &str, version: &str) -> Option<(Name, Self)> {
        let version = version.replace('_', "+").parse::<pep440_rs::Version>().ok()?.to_string().parse().ok()?;
        Some((normal_name(name).parse().ok()?, Self { version, requires: Vec::new(), owner: None }))
    }
}

impl Installed {
    pub fn below(&self) -> Below {
        let Installation { folder, program, site_packages, .. } = self.installation.clone();
        let packages = self.packages.iter().map(|(name, own)| (name.clone(), own.version.clone())).collect();
        Below { from: self.from, folder, program, site_packages, patch: self.patch, packages }
    }

    /// The first CPython on the PATH of an image, or the first of `wanted`. `patch` knows the distribution's own.
    pub fn in_image(
        files: &Summary,
        variables: &KnownVariables,
        wanted: Option<&PythonVersion>,
        patch: &dyn Fn(&PythonVersion) -> Option<u32>,
    ) -> Option<Self> {
        let path = variables.get(RuleVariable::Path).unwrap_or(crate::ecosystems::system::DEFAULT_PATH);
        let names: Vec<String> = ["python3".to_owned(), "python".to_owned()]
            .into_iter()
            .chain(wanted.map(|version| format!("python{version}")))
            .collect();
        let programs = path
            .split(':')
            .filter(|folder| folder.starts_with('/'))
            .flat_map(|folder| names.iter().map(move |name| format!("{}/{name}", folder.trim_end_matches('/'))));
        let mut all = programs.filter_map(|program| Self::at(files, &program, variables, patch));
        all.find(|own| wanted.is_none_or(|wanted| own.installation.version == *wanted))
    }

    fn at(
        files: &Summary,
        program: &str,
        variables: &KnownVariables,
        debians_patch: &dyn Fn(&PythonVersion) -> Option<u32>,
    ) -> Option<Self> {
        let above = |path: &str| Some(path.rsplit_once("/bin/")?.0.to_owned());
        files.file(program)?.elf.as_ref()?;
        let real = format!("/{}", files.real(program)?);
        let venv = above(program).and_then(|folder| Some((files.text(&format!("{folder}/pyvenv.cfg"))?, folder)));
        let setting = |key: &str| {
            venv.as_ref()?
                .0
                .lines()
                .find_map(|line| Some(line.strip_prefix(key)?.trim_start().strip_prefix('=')?.trim()))
        };
        let home = setting("home").and_then(|home| above(&format!("/{}/", files.real(home)?))).or(above(&real))?;
        let has_library = |version: &PythonVersion| {
            ["lib", "lib64"].iter().any(|lib| files.file(&format!("{home}/{lib}/python{version}/os.py")).is_some())
        };
        let named: Option<PythonVersion> = real.rsplit_once("/python").and_then(|(_, version)| version.parse().ok());
        let guesses = (6..40)
            .rev()
            .flat_map(|minor| [format!("3.{minor}"), format!("3.{minor}t")])
            .filter_map(|text| text.parse().ok());
        let threaded = named.iter().map(|version| PythonVersion { is_free_threaded: true, ..version.clone() });
        let version = named.iter().cloned().chain(threaded).chain(guesses).find(has_library)?;

        let site = |folder: &str, lib: &str| format!("{folder}/{lib}/python{version}/site-packages");
        let is_debians = home == "/usr" && files.file("/usr/bin/dpkg").is_some();
        let (folder, mut sites) = match (is_debians, &*home) {
            (true, _) => (
                "/usr/local".to_owned(),
                vec![
                    format!("/usr/local/lib/python{version}/dist-packages"),
                    "/usr/lib/python3/dist-packages".to_owned(),
                ],
            ),
            (_, "/usr") => (
                "/usr/local".to_owned(),
                [("/usr/local", "lib"), ("/usr/local", "lib64"), ("/usr", "lib64"), ("/usr", "lib")]
                    .map(|(folder, lib)| site(folder, lib))
                    .into(),
            ),
            _ => (home.clone(), vec![site(&home, "lib")]),
        };
        if let Some((_, own)) = &venv {
            sites.retain(|_| setting("include-system-site-packages") == Some("true"));
            sites.insert(0, site(own, "lib"));
        }
        let header =
            files.text(&format!("{home}/include/python{version}/patchlevel.h")).and_then(|line| line.split('"').nth(1));
        let stated = [header, setting("version"), setting("version_info"), variables.get(RuleVariable::PythonVersion)];
        let stated = stated.into_iter().flatten().filter_map(Number::leading).find(|own| own.cut(2) == version.number);
        let patch = stated.and_then(|own| own.parts().get(2).copied()).or_else(|| debians_patch(&version)).unwrap_or(0);
        // The earlier folder hides the later one.
        let packages = sites.iter().rev().flat_map(|site| distributions(files, site)).collect();
        let installation = Installation {
            program: if venv.is_some() || above(program) == Some(home.clone()) {
                program.to_owned()
            } else {
                real.clone()
            },
            folder: venv.as_ref().map_or(folder, |(_, own)| own.clone()),
            site_packages: sites.swap_remove(0),
            version,
        };
        Some(Self { from: Provider::Base, installation, patch, is_venv: venv.is_some(), packages })
    }
}

fn distributions(files: &Summary, site: &str) -> Vec<(Name, Distribution)> {
    let Some(site) = files.real(site) else { return Vec::new() };
    let of = |(path, entry): (&str, &Entry)| {
        let own = path.get(site.len() + 1..)?;
        let folder = own.strip_suffix("/METADATA").or(own.strip_suffix("/PKG-INFO")).unwrap_or(own);
        let (name, version) = distribution_of(folder).filter(|_| !folder.contains('/'))?;
        let (name, mut distribution) = Distribution::named(name, version)?;
        if let Entry::File(file) = entry {
            let lines = file.text.iter().flat_map(|text| text.lines());
            distribution.requires =
                lines.filter_map(|line| Some(line.strip_prefix("Requires-Dist:")?.trim().to_owned())).collect();
        }
        Some((name, distribution))
    };
    files.below(&site).filter_map(of).collect()
}
