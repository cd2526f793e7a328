//! The user's `.condarc` files: more channels, and where channels are.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Credential, credentials, home, user_folder, variable};
use crate::diagnostic::{Code, Diagnostic, SourceFile};
use crate::formats::yaml::{self, Node};
use crate::host::disk;
use crate::model::Address;

#[derive(Default)]
pub struct Condarc {
    /// Names, and addresses without their secrets. The most preferred comes first.
    pub channels: Vec<String>,
    /// The channels that each name of `custom_multichannels` stands for.
    pub groups: BTreeMap<String, Vec<String>>,
    /// The address of each channel that is not below the alias, by the channel's name.
    pub places: BTreeMap<String, Address>,
    pub(super) alias: Option<Address>,
    /// Each address without its token, and with it.
    pub(super) tokens: Vec<(Address, Address)>,
    pub(super) credentials: Vec<(String, Credential)>,
}

/// Where conda and mamba look. A later file wins.
fn paths() -> Vec<PathBuf> {
    let of_variable = |name| variable(name).map(PathBuf::from);
    let folders = [
        Some("/etc/conda".into()),
        Some("/var/lib/conda".into()),
        of_variable("CONDA_EXE").and_then(|program| Some(program.parent()?.parent()?.to_owned())),
        of_variable("CONDA_ROOT"),
        of_variable("MAMBA_ROOT_PREFIX"),
        user_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("conda")),
        home().map(|home| home.join(".conda")),
    ];
    let in_folder = |folder: PathBuf| {
        let mut more = disk::readable_entries(folder.join("condarc.d"));
        more.retain(|path| path.extension().is_some_and(|ending| ending == "yml" || ending == "yaml"));
        [".condarc", "condarc", ".mambarc"].map(|name| folder.join(name)).into_iter().chain(more)
    };
    let of_home = home().into_iter().flat_map(|home| [home.join(".condarc"), home.join(".mambarc")]);
    let named = ["CONDARC", "MAMBARC"].into_iter().filter_map(of_variable);
    folders
        .into_iter()
        .flatten()
        .flat_map(in_folder)
        .chain(of_home)
        .chain(named)
        .filter(|path| path.is_file())
        .collect()
}

/// conda fills in `$NAME` and `${NAME}`, and leaves one that is not set as it is.
fn with_variables(text: &str) -> String {
    let mut parts = text.split('$');
    let first = parts.next().unwrap_or(text).to_owned();
    parts.fold(first, |done, part| {
        let plain = || part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()));
        let (name, rest) = part.strip_prefix('{').and_then(|inner| inner.split_once('}')).unwrap_or_else(plain);
        let value = if name.is_empty() || name.contains(['=', '\0']) { None } else { variable(name) };
        done + &value.map_or(format!("${part}"), |value| value + rest)
    })
}

fn without_token(address: &str) -> String {
    match address.split_once("/t/") {
        Some((before, rest)) => format!("{before}{}", rest.find('/').map_or("", |end| &rest[end..])),
        None => address.to_owned(),
    }
}

impl Condarc {
    pub(super) fn load() -> Result<Self, Diagnostic> {
        let mut all = Self::default();
        for path in paths() {
            let file = SourceFile::read(&path, &path.to_string_lossy())?;
            // conda takes the last of two equal keys, and a file with none.
            yaml::documents(&file, yaml::Repeats::LastWins)?.iter().try_for_each(|top| all.add(top))?;
        }
        Ok(all)
    }

    fn add(&mut self, top: &Node) -> Result<(), Diagnostic> {
        let items = |key: &str| top.get(key).map_or(&[][..], Node::items);
        let entries = |key: &str| top.get(key).map_or(&[][..], Node::entries);
        let channels = self.channels_of(items("channels"))?;
        self.channels.splice(0..0, channels);
        if let Some(alias) = items("channel_alias").first() {
            self.alias = Some(self.address(alias, "")?);
        }
        for entry in entries("custom_channels") {
            let place = self.address(&entry.node, &format!("/{}", entry.key))?;
            self.places.insert(entry.key.to_string(), place);
        }
        for entry in entries("mirrored_channels") {
            if let Some(first) = entry.node.items().first() {
                let place = self.address(first, "")?;
                self.places.insert(entry.key.to_string(), place);
            }
        }
        for entry in entries("custom_multichannels") {
            let members = self.channels_of(entry.node.items())?;
            self.groups.insert(entry.key.to_string(), members);
        }
        let defaults = self.channels_of(items("default_channels"))?;
        self.add_defaults(defaults);
        Ok(())
    }

    /// A mirror of one of Anaconda's two channels keeps that channel's name, so that the lock does not hold the mirror.
    fn add_defaults(&mut self, mut defaults: Vec<String>) {
        for channel in &mut defaults {
            let own = ["pkgs/main", "pkgs/r"].into_iter().find(|name| channel.ends_with(&name["pkgs".len()..]));
            if let Some((name, place)) = own.zip(channel.parse().ok()) {
                self.places.insert(name.to_owned(), place);
                *channel = name.to_owned();
            }
        }
        self.groups.extend((!defaults.is_empty()).then(|| ("defaults".to_owned(), defaults)));
    }

    /// A folder is left out: it is on this machine alone, so nobody else could build the lock.
    fn channels_of(&mut self, items: &[Node]) -> Result<Vec<String>, Diagnostic> {
        let mut all = Vec::new();
        for (item, text) in items.iter().filter_map(|item| Some((item, with_variables(item.text()?)))) {
            if text.starts_with("http://") || text.starts_with("https://") {
                all.push(self.address(item, "")?.to_string());
            } else if !text.contains("://") && !text.starts_with(['/', '.', '~']) && text != "local" {
                all.push(text);
            }
        }
        Ok(all)
    }

    /// Keeps the address's token and password for the requests that go there.
    fn address(&mut self, node: &Node, ending: &str) -> Result<Address, Diagnostic> {
        let invalid = |why: String| Diagnostic::error(Code::SourceInvalid, why).at(&node.at);
        let text = format!("{}{ending}", with_variables(node.text().unwrap_or("")).trim_end_matches('/'));
        let (whole, credential) = credentials::split(&text).map_err(invalid)?;
        let plain: Address = without_token(whole.trim_end_matches('/')).parse().map_err(invalid)?;
        self.credentials.extend(credential.map(|credential| (whole.to_string(), credential)));
        self.tokens.extend((*plain != *whole.trim_end_matches('/')).then(|| (plain.clone(), whole)));
        Ok(plain)
    }
}
