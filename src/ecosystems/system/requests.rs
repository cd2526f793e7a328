//! What an environment asks of the system's package manager: its own lists, and what its other keys need.

use super::Sources;
use crate::diagnostic::{Position, Report};
use crate::ecosystems::apt::{self, Constraint, List, Request};
use crate::ecosystems::rpm;
use crate::model::{Platform, PythonVersion};
use crate::spec::{self, Root};

/// The name of the list that has the distribution's Pythons.
pub const PYTHON_LIST: &str = "python";

/// The spec is read before the base is, so there are requests for each package manager.
pub struct Requests {
    apt: apt::Requests,
    rpm: rpm::Requests,
    /// All the sources of an image whose packages are given.
    pub(super) given: Option<Sources>,
    /// Where the user would ask for one more package, in words.
    pub place_for_more: &'static str,
}

/// What an environment's tools and Pythons need of the system. Each package manager has its own names for that.
pub struct Needs {
    /// The formats of the archives that tools come in, and where each tool is declared.
    pub unpackers: Vec<(Compression, Position)>,
    pub pythons: Vec<PythonNeed>,
    pub compiler_cache: Option<(spec::CompilerCache, Position)>,
}

/// A format that tar and gzip, which every base has, cannot unpack alone.
#[derive(Clone, Copy)]
pub enum Compression {
    Zip,
    Xz,
    Bzip2,
    Zstd,
}

/// One of the distribution's Pythons, able to make a venv.
pub struct PythonNeed {
    /// `None` for the distribution's default.
    pub version: Option<PythonVersion>,
    /// Such a build may need its headers.
    pub builds_from_source: bool,
    /// Whether it is known from the spec alone to be the distribution's.
    pub is_listed: bool,
    pub at: Position,
}

impl PythonNeed {
    /// The Debian package of the interpreter.
    pub fn apt_name(&self) -> String {
        self.version.as_ref().map_or("python3".to_owned(), |version| format!("python{version}"))
    }

    /// By its programs, since each release has its own names for the packages.
    pub fn rpm_requests(&self) -> impl Iterator<Item = rpm::Request> {
        let (interpreter, headers) = match &self.version {
            Some(version) => (format!("/usr/bin/python{version}"), format!("/usr/bin/python{version}-config")),
            None => ("python3".to_owned(), "python3-devel".to_owned()),
        };
        let entries = [interpreter].into_iter().chain(self.builds_from_source.then_some(headers));
        entries.map(|entry| rpm::Request::implied(&entry, &self.at))
    }

    pub fn apt_list<'a>(needs: impl IntoIterator<Item = &'a Self>) -> List {
        let packages = |need: &Self| {
            let name = need.apt_name();
            [format!("{name}-venv"), name]
                .into_iter()
                .filter_map(|name| Request::implied(&name, &need.at))
                .collect::<Vec<_>>()
        };
        List::new(PYTHON_LIST, needs.into_iter().flat_map(packages).collect(), None)
    }
}

impl Needs {
    fn rpm_requests(&self) -> Vec<rpm::Request> {
        let unpackers = self.unpackers.iter().map(|(format, at)| match format {
            Compression::Zip => ("unzip", at),
            Compression::Xz => ("xz", at),
            Compression::Bzip2 => ("bzip2", at),
            Compression::Zstd => ("zstd", at),
        });
        let compiler_cache = self.compiler_cache.iter().map(|(program, at)| match program {
            spec::CompilerCache::Ccache => ("ccache", at),
            spec::CompilerCache::Sccache => ("sccache", at),
        });
        unpackers.chain(compiler_cache).map(|(name, at)| rpm::Request::implied(name, at)).collect()
    }

    fn apt_lists(&self) -> Vec<List> {
        let unpacker = |(format, at): &(Compression, Position)| {
            let name = match format {
                Compression::Zip => "unzip",
                Compression::Xz => "xz-utils",
                Compression::Bzip2 => "bzip2",
                Compression::Zstd => "zstd",
            };
            Request::implied(name, at)
        };
        let unpackers = List::new("unpackers", self.unpackers.iter().filter_map(unpacker).collect(), None);
        let compiler_cache = self.compiler_cache.iter().filter_map(|(program, at)| match program {
            spec::CompilerCache::Ccache => Request::implied("ccache", at),
            spec::CompilerCache::Sccache => Request::implied("sccache", at),
        });
        vec![
            unpackers,
            PythonNeed::apt_list(&self.pythons),
            List::new("compiler-cache", compiler_cache.collect(), None),
        ]
    }
}

/// Reads each list's file once, however many environments name it.
pub struct Reader<'a> {
    root: &'a Root,
    apt: apt::ListReader<'a>,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a Root) -> Self {
        Self { root, apt: apt::ListReader::new(root) }
    }

    pub fn requests(&mut self, spec: &spec::Environment, needs: &Needs, report: &mut Report) -> Requests {
        Requests {
            apt: self.apt.requests(&spec.apt, needs.apt_lists(), report),
            rpm: spec
                .rpm
                .as_ref()
                .map(|own| rpm::Requests::read(self.root, own, needs.rpm_requests(), report))
                .unwrap_or_default(),
            given: None,
            place_for_more: if spec.rpm.is_some() { "`rpm.packages`" } else { "`apt.packages`" },
        }
    }
}

impl Requests {
    /// For an image whose packages another program has installed, from `sources`.
    pub fn given(sources: Sources, place_for_more: &'static str) -> Self {
        Self { apt: apt::Requests::default(), rpm: rpm::Requests::default(), given: Some(sources), place_for_more }
    }

    /// Whether the image's packages are given, so that there is nothing to solve.
    pub fn are_given(&self) -> bool {
        self.given.is_some()
    }

    pub fn apt(&self) -> &apt::Requests {
        &self.apt
    }

    pub fn rpm(&self) -> &rpm::Requests {
        &self.rpm
    }

    /// What puts the gcc-toolset that the lists ask for in the place of the system's compiler, in the syntax of `env`.
    pub fn variables(&self, platform: Platform) -> Vec<(String, String)> {
        let Some(major) = self.rpm.toolset(platform) else { return Vec::new() };
        let root = format!("/opt/rh/gcc-toolset-{major}/root/usr");
        let libraries = format!("{root}/lib64${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}");
        vec![("PATH".to_owned(), format!("{root}/bin:$PATH")), ("LD_LIBRARY_PATH".to_owned(), libraries)]
    }

    /// The project's own entries for the rpm package `name`, each with its place.
    pub fn rpm_entries_for(&self, name: &str, platform: Platform) -> Vec<(String, Position)> {
        let named = self.rpm.entries(platform).filter(|own| !own.implied && rpm::name_in(&own.text) == name);
        named.map(|own| (own.text.clone(), own.at.clone())).collect()
    }

    /// The project's own entries for the package `name`, each with its place.
    pub fn entries_for(&self, name: &str, platform: Platform) -> Vec<(String, Position)> {
        let entries = self.apt.lists(platform).flat_map(|list| list.requests.iter());
        let named = entries.filter(|entry| !entry.implied && *entry.name == *name);
        named.map(|entry| (entry.to_string(), entry.at.clone())).collect()
    }

    /// The packages that the lists name, apart from those that they remove.
    pub fn names(&self, platform: Platform) -> impl Iterator<Item = &str> {
        let entries = self.apt.lists(platform).flat_map(|list| list.requests.iter());
        entries
            .filter(|entry| entry.constraint != Constraint::Absent)
            .map(|entry| &*entry.name)
            .chain(self.rpm.wanted(platform).map(|own| rpm::name_in(&own.text)))
    }

    /// The packages with headers that the project's own lists name, apart from the C library's, each with its place.
    pub fn header_packages(&self, platform: Platform) -> Vec<(String, &Position)> {
        let entries = self.apt.lists(platform).flat_map(|list| list.requests.iter());
        let asked = entries.filter(|entry| !entry.implied && entry.constraint != Constraint::Absent);
        let is_of_library =
            |name: &str| name.ends_with("-dev") && !matches!(name, "libc6-dev" | "libc-dev" | "dpkg-dev");
        asked.filter(|entry| is_of_library(&entry.name)).map(|entry| (entry.name.to_string(), &entry.at)).collect()
    }

    /// Whether an edit at `at` changes one of the lists.
    pub fn are_read_from(&self, at: &Position, platform: Platform) -> bool {
        let is_near =
            |own: &rpm::Request| own.at == *at || (own.at.file.name == at.file.name && at.file.name != spec::FILE_NAME);
        self.rpm.entries(platform).any(is_near)
            || self.apt.lists(platform).any(|list| match &list.file {
                Some(file) => file.name == at.file.name,
                None => list.requests.iter().any(|request| request.at == *at),
            })
    }
}
