//! A channel as people name it, and where its files are.

use crate::fetch::settings::Settings;
use crate::model::{Address, checked_string, has_query, made_of};

checked_string!(
    /// A name such as `conda-forge` or `nvidia/label/cuda-12.4.0`, or an address.
    Channel,
    |text| match text.split_once("://") {
        Some(_) if has_query(text) => {
            Err("this channel's address holds a token or a query, which would reach the lock; put it in your settings".to_owned())
        }
        Some(_) => text.parse::<Address>().map(drop),
        None if text.starts_with(['.', '/', '~']) || text.contains("..") => {
            Err(format!("`{text}` is a folder; serve it over HTTP, and name its address"))
        }
        None => made_of(text, "._-/", "a channel"),
    }
);

/// Where Anaconda's own channels are, which `defaults` stands for.
const ANACONDA: &str = "https://repo.anaconda.com";

impl Channel {
    /// The channels that one entry of a list stands for.
    pub fn expand(text: &str) -> Result<Vec<Self>, String> {
        match text.trim().trim_end_matches('/') {
            "nodefaults" => Ok(Vec::new()),
            "defaults" | "default" => ["pkgs/main", "pkgs/r"].map(str::parse).into_iter().collect(),
            other => Ok(vec![other.parse()?]),
        }
    }

    /// By its name, if it is where every conda program looks for that name.
    pub fn at_address(address: &str) -> Result<Self, String> {
        let below = |origin: &str| address.strip_prefix(origin.trim_end_matches('/'))?.strip_prefix('/');
        let of_anaconda = below(ANACONDA).filter(|name| name.starts_with("pkgs/"));
        below(&crate::fetch::settings::default_channel_alias()).or(of_anaconda).unwrap_or(address).parse()
    }

    pub fn conda_forge() -> Self {
        Self("conda-forge".to_owned())
    }

    pub fn is_anacondas(&self) -> bool {
        self.starts_with("pkgs/")
    }

    /// The address that every conda program knows it by, without a last slash.
    pub fn url(&self) -> String {
        self.below(&crate::fetch::settings::default_channel_alias())
    }

    /// Where this user finds it, before any mirror.
    pub fn url_for(&self, settings: &Settings) -> String {
        // `nvidia/label/x` lies below the place of `nvidia`.
        let places = settings.condarc.iter().flat_map(|condarc| &condarc.places);
        let own = places.filter_map(|(name, place)| {
            let rest = self.strip_prefix(name).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
            Some((rest.len(), format!("{}{rest}", place.trim_end_matches('/'))))
        });
        own.min().map_or_else(|| self.below(&settings.conda_channel_alias), |(_, address)| address)
    }

    fn below(&self, alias: &str) -> String {
        match self {
            _ if self.contains("://") => self.to_string(),
            _ if self.is_anacondas() => format!("{ANACONDA}/{self}"),
            _ => format!("{}/{self}", alias.trim_end_matches('/')),
        }
    }
}
