//! What an environment asks of one conda prefix.

use std::sync::Arc;

use rattler_conda_types::MatchSpec;

use super::Channel;
use super::environment_file::EnvironmentFile;
use super::package::{match_spec, name_in};
use super::pinned::PinnedFile;
use crate::diagnostic::{Code, Diagnostic, Edit, Position, Report};
use crate::fetch::settings::Settings;
use crate::formats::yaml::de::Spanned;
use crate::model::{Line, Platform, PythonVersion, VariableName};
use crate::spec::{self, Root, Text};

#[derive(Clone, Debug)]
pub struct Request {
    /// As it is written, with single spaces.
    pub text: String,
    pub name: String,
    pub spec: MatchSpec,
    pub at: Position,
    /// Another key of the spec or another tool's lock needs it, so no fix can rewrite it.
    pub is_implied: bool,
    /// `None` for all.
    pub platform: Option<Platform>,
    /// The very file that the project's own lock names.
    pub file: Option<Arc<PinnedFile>>,
}

#[derive(Clone, Debug)]
pub struct Requests {
    /// An absolute path that needs no quoting in a list of folders.
    pub prefix: String,
    /// The most preferred first.
    pub channels: Vec<Spanned<Channel>>,
    pub users_channels: UsersChannels,
    /// A package comes from the first channel that has any version of it, as with pixi.
    pub takes_first_channel: bool,
    pub packages: Vec<Request>,
    /// They hold for a package that something else brings.
    pub constraints: Vec<Request>,
    /// The `pip:` parts of its files.
    pub pip: Vec<Text>,
    /// The Python packages of the project's own lock, which has all that they need.
    pub locked_pip: Vec<Text>,
    /// In the syntax of `env`.
    pub variables: Vec<(VariableName, Spanned<Line>)>,
    pub at: Position,
}

/// Where the channels of the user's `.condarc` stand among the project's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UsersChannels {
    /// The project names none.
    First,
    Last,
    Nowhere,
}

impl Request {
    pub fn parse(text: &str, at: &Position) -> Result<Self, Diagnostic> {
        let text = crate::model::wording::join(text.split_whitespace(), " ");
        let invalid = |why: &str| {
            Diagnostic::error(Code::ManifestInvalid, format!("`{text}` is no request for a conda package: {why}"))
                .help("write it as `name`, `name=1.2`, `name>=1,<2` or `name=1.2=build`")
                .at(at)
        };
        if text.contains("://") {
            // Pointing at the line could print a password.
            let message = format!("the conda package at {at} is named by an address");
            return Err(
                Diagnostic::error(Code::ManifestInvalid, message).help("list its channel, and name the package")
            );
        }
        let mut spec = match_spec(&text).map_err(|why| invalid(&why))?;
        let name = name_in(&text).to_lowercase();
        name.parse::<super::package::Word>().map_err(|why| invalid(&why))?;
        // `defaults` is two channels, which stand in the list.
        spec.channel.take_if(|_| text.starts_with("defaults::"));
        Ok(Self { text, name, spec, at: at.clone(), is_implied: false, platform: None, file: None })
    }

    pub fn implied(text: &str, at: &Position) -> Option<Self> {
        Some(Self { is_implied: true, ..Self::parse(text, at).ok()? })
    }

    /// The same name and channel, with another version or with none.
    pub fn with_version(&self, version: Option<&str>) -> Result<Self, Diagnostic> {
        let channel = self.text.split_once("::").map_or(String::new(), |(channel, _)| format!("{channel}::"));
        let version = version.map_or(String::new(), |version| format!("={version}"));
        Ok(Self {
            is_implied: self.is_implied,
            platform: self.platform,
            ..Self::parse(&format!("{channel}{}{version}", self.name), &self.at)?
        })
    }

    pub fn is_for(&self, platform: Platform) -> bool {
        self.platform.is_none_or(|own| own == platform)
    }

    pub fn is_pinned(&self) -> bool {
        self.spec.version.is_some() || self.spec.build.is_some()
    }

    /// Whether it names this very version, as `numpy=1.26.4` does and `python=3.12` does not.
    pub fn is_exact(&self, version: &str) -> bool {
        self.text.split(['=', ' ']).any(|part| part == version) && !self.text.contains(['<', '>', '!', '~'])
    }

    /// The edit that puts `new` in its place, if it stands in its file as it was read.
    pub fn rewrite(&self, new: &Self) -> Option<Edit> {
        let at = self.at.narrowed(&self.text);
        (!self.is_implied && at.text() == self.text).then(|| Edit::Replace { at, text: new.text.clone() })
    }
}

impl Requests {
    pub fn load(root: &Root, spec: &spec::Conda, report: &mut Report) -> Self {
        let mut all = EnvironmentFile { channels: spec.channels.clone(), ..EnvironmentFile::default() };
        for path in &spec.files {
            let own = EnvironmentFile::read(root, path, spec.environment.as_ref(), report);
            all.channels.extend(own.channels);
            all.has_all_channels |= own.has_all_channels || own.requests.iter().any(|request| request.file.is_some());
            all.takes_first_channel |= own.takes_first_channel;
            all.requests.extend(own.requests);
            all.pip.extend(own.pip);
            all.locked_pip.extend(own.locked_pip);
            all.variables.extend(own.variables);
        }
        all.requests.extend(spec.packages.iter().filter_map(|text| report.keep(Request::parse(text, &text.at))));
        let users_channels = match &all.channels[..] {
            listed if all.has_all_channels || listed.iter().any(|text| text.value == "nodefaults") => {
                UsersChannels::Nowhere
            }
            [] => UsersChannels::First,
            _ => UsersChannels::Last,
        };
        let mut requests = Self {
            users_channels,
            takes_first_channel: all.takes_first_channel,
            packages: all.requests,
            pip: all.pip,
            locked_pip: all.locked_pip,
            variables: all.variables,
            ..Self::empty(&spec.prefix, &spec.at)
        };
        requests.channels = requests.channels(&all.channels, report);
        requests
    }

    /// Of conda-forge.
    pub fn empty(prefix: &str, at: &Position) -> Self {
        Self {
            prefix: prefix.to_owned(),
            channels: vec![Spanned { value: Channel::conda_forge(), at: at.clone() }],
            users_channels: UsersChannels::Last,
            takes_first_channel: false,
            locked_pip: Vec::new(),
            packages: Vec::new(),
            constraints: Vec::new(),
            pip: Vec::new(),
            variables: Vec::new(),
            at: at.clone(),
        }
    }

    /// Those that are listed, or else the default, and then those that only a request names.
    fn channels(&self, listed: &[Text], report: &mut Report) -> Vec<Spanned<Channel>> {
        let named = self.packages.iter().filter_map(|request| {
            let (channel, _) =
                request.text.split_once("::").filter(|_| request.spec.channel.is_some() || !self.has_files())?;
            let subdir = request.spec.subdir.as_ref().and_then(|subdir| channel.strip_suffix(&format!("/{subdir}")));
            Some(Spanned { value: subdir.unwrap_or(channel).to_owned(), at: request.at.clone() })
        });
        let mut read = |text: &Text| {
            // Pointing at the line could print a password.
            let invalid = |why| Diagnostic::error(Code::SourceInvalid, format!("{}: {why}", text.at));
            let channels = report.keep(Channel::expand(text).map_err(invalid)).into_iter().flatten();
            channels.map(|value| Spanned { value, at: text.at.clone() }).collect::<Vec<_>>()
        };
        let mut all: Vec<Spanned<Channel>> = listed.iter().flat_map(&mut read).collect();
        if listed.iter().any(|text| text.value == "nodefaults") {
            all.retain(|channel| !channel.is_anacondas());
        }
        let of_file =
            |request: &Request| Some(Spanned { value: request.file.as_ref()?.channel.clone(), at: request.at.clone() });
        all.extend(self.packages.iter().filter_map(of_file));
        if all.is_empty() {
            all = self.channels.clone();
        }
        all.extend(named.flat_map(|text| read(&text)));
        let mut seen = std::collections::HashSet::new();
        all.retain(|channel| seen.insert(channel.value.clone()));
        all
    }

    /// The project's channels with the user's, and then those that `locked` packages have from someone else's.
    pub fn channels_for<'a>(
        &self,
        settings: &Settings,
        locked: impl Iterator<Item = &'a Channel>,
    ) -> Result<Vec<Spanned<Channel>>, Diagnostic> {
        let condarc = settings.condarc.as_ref().map_err(Clone::clone)?;
        let expand = |text: &str, at: &Position| {
            let members = condarc.groups.get(text).map_or(vec![text], |own| own.iter().map(String::as_str).collect());
            let mut all = Vec::new();
            for member in members {
                let alias = settings.conda_channel_alias.trim_end_matches('/');
                let name = member.strip_prefix(alias).and_then(|rest| rest.strip_prefix('/')).unwrap_or(member);
                let invalid =
                    |why| Diagnostic::error(Code::SourceInvalid, format!("a channel of your .condarc: {why}"));
                all.extend(
                    Channel::expand(name).map_err(invalid)?.into_iter().map(|value| Spanned { value, at: at.clone() }),
                );
            }
            Ok::<_, Diagnostic>(all)
        };
        let mut all = Vec::new();
        for channel in &self.channels {
            let group = if channel.at.text() == "defaults" { "defaults" } else { &*channel.value };
            all.extend(if condarc.groups.contains_key(group) {
                expand(group, &channel.at)?
            } else {
                vec![channel.clone()]
            });
        }
        let mut users = Vec::new();
        for text in condarc.channels.iter().filter(|_| self.users_channels != UsersChannels::Nowhere) {
            users.extend(expand(text, &self.at)?);
        }
        let place = if self.users_channels == UsersChannels::First { 0 } else { all.len() };
        all.splice(place..place, users);
        all.extend(locked.map(|channel| Spanned { value: channel.clone(), at: self.at.clone() }));
        let mut seen = std::collections::HashSet::new();
        all.retain(|channel| seen.insert(channel.value.clone()));
        Ok(all)
    }

    /// Whether the project's own lock names the files.
    pub fn has_files(&self) -> bool {
        self.packages.iter().any(|request| request.file.is_some())
    }

    pub fn packages_for(&self, platform: Platform) -> impl Iterator<Item = &Request> {
        self.packages.iter().filter(move |request| request.is_for(platform))
    }

    pub fn names(&self, name: &str) -> Option<&Request> {
        self.packages.iter().find(|request| request.name == name)
    }

    /// Holds its Python to `version`. With `is_needed` it gets one, whether or not a package asks for it.
    pub fn want_python(&mut self, version: Option<&Spanned<PythonVersion>>, is_needed: bool, at: &Position) {
        if let Some(Spanned { value: version, at }) = version {
            let abi =
                format!("cp{}{}{}", version.major(), version.minor(), if version.is_free_threaded { "t" } else { "" });
            let list = if is_needed || version.is_free_threaded { &mut self.packages } else { &mut self.constraints };
            let build = if version.is_free_threaded { format!(".*=*_{abi}") } else { String::new() };
            list.extend(Request::implied(&format!("python={}{build}", version.number), at));
            self.constraints.extend(Request::implied(&format!("python_abi=*=*_{abi}"), at));
        } else if is_needed && self.names("python").is_none() {
            self.packages.extend(Request::implied("python", at));
        }
    }
}
