//! Downloads, vendor bundles, and the settings that say how to reach a server.

mod download;
pub mod git;
mod http;
mod ranged;
pub mod settings;
mod unhashed;
mod upload;
pub mod vendor;

use crate::cache::Cache;
use crate::fetch::settings::Settings;
pub use download::{Arrival, Wanted, snapshot_turn};
pub use http::{Failure, Request, choose_tls_provider};
pub use upload::Rejection;

/// Everything that the host fetches goes through one of these.
pub struct Fetcher {
    pub settings: Settings,
    pub cache: Cache,
    pub vendor: Option<vendor::Bundle>,
    client: std::sync::OnceLock<Result<reqwest::blocking::Client, String>>,
    /// The files whose hash this process has checked, so that a gigabyte is read for that only once.
    verified: std::sync::Mutex<std::collections::HashSet<std::path::PathBuf>>,
    /// The addresses without a hash that this process has asked for.
    asked: std::sync::Mutex<std::collections::HashSet<String>>,
}

impl Fetcher {
    pub fn new(settings: Settings, vendor: Option<vendor::Bundle>) -> Self {
        let cache = Cache::new(settings.cache_dir.clone(), settings.offline);
        Self {
            cache,
            settings,
            vendor,
            client: Default::default(),
            verified: Default::default(),
            asked: Default::default(),
        }
    }
}
