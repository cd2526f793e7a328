//! Loads the repositories of sources, each once for all targets.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::repository::Repository;
use super::{Keyring, Source, System, Trust, preset};
use crate::cache::Area;
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic, Position, Report};
use crate::fetch::{Failure, Fetcher};
use crate::host::parallel;
use crate::model::{Os, Platform, Sha256, Timestamp, limits};

/// The presets' keys that these sources use.
pub fn published_keys(sources: &[Source], keys: &BTreeMap<String, String>) -> BTreeMap<String, String> {
    let used = |fingerprint: &str| {
        sources.iter().any(|source| matches!(&source.trust, Trust::Published { fingerprint: theirs, .. } if *theirs == fingerprint && !source.in_base))
    };
    keys.iter()
        .filter(|(fingerprint, _)| used(fingerprint))
        .map(|(fingerprint, key)| (fingerprint.clone(), key.clone()))
        .collect()
}

/// The sources of one image, and what is needed to read them.
pub struct Sources<'a> {
    pub list: &'a [Source],
    pub system: &'a System,
    pub os: &'a Os,
    pub platform: Platform,
    pub snapshot: Option<&'a Timestamp>,
    /// Where the base is named, which stands for its own sources.
    pub base_at: &'a Position,
}

pub struct Loader<'a> {
    fetcher: &'a Fetcher,
    loaded: HashMap<Sha256, Result<Arc<Repository>, Diagnostic>>,
}

impl<'a> Loader<'a> {
    pub fn new(fetcher: &'a Fetcher) -> Self {
        Self { fetcher, loaded: HashMap::new() }
    }

    /// All the repositories, or `None` with every failure reported. Keys that had to be fetched are added to `keys`.
    pub fn load(
        &mut self,
        of: &Sources,
        keys: &mut BTreeMap<String, String>,
        report: &mut Report,
    ) -> Option<Vec<Arc<Repository>>> {
        let Sources { list: sources, system, os, platform, snapshot, base_at } = *of;
        let verifier = system.verifier(os);
        // Declaring a source of the base again replaces it, which is how a project supplies its new key.
        let is_replaced = |index: usize| {
            let line = &sources[index].line;
            sources[index + 1..].iter().any(|later| {
                later.line.is_same_suite(line) && line.components.iter().all(|one| later.line.components.contains(one))
            })
        };
        let (mut jobs, mut complete) = (Vec::new(), true);
        for source in (0..sources.len()).filter(|index| !is_replaced(*index)).map(|index| &sources[index]) {
            match self.keyring(source, system, keys) {
                Ok(keyring) => jobs.push((
                    Sha256::of_value(&(
                        &source.line,
                        keyring.digest(),
                        verifier,
                        platform,
                        snapshot,
                        &source.snapshots,
                    )),
                    source,
                    keyring,
                )),
                Err(refusal) => {
                    report.push(refusal.at(source.at.as_ref().unwrap_or(base_at)));
                    complete = false;
                }
            }
        }
        let new: Vec<_> = jobs.iter().filter(|(key, ..)| !self.loaded.contains_key(key)).collect();
        if !new.is_empty() && !self.fetcher.settings.offline {
            crate::host::console::status(
                "Reading",
                format!("{} for {platform}", crate::model::wording::count(new.len(), "source")),
            );
        }
        let fetcher = self.fetcher;
        let results = parallel::map(&new, 6, |(key, source, keyring)| {
            (key.clone(), Repository::load(fetcher, source, keyring, verifier, platform, snapshot).map(Arc::new))
        });
        self.loaded.extend(results);
        let mut repositories = Vec::new();
        for (key, source, _) in &jobs {
            let at = source.at.as_ref().unwrap_or(base_at);
            let repository = report.keep(self.loaded.get(key)?.clone().map_err(|reported| reported.at(at)));
            report.extend(
                repository.iter().flat_map(|repository| &repository.warnings).map(|reported| reported.clone().at(at)),
            );
            complete &= repository.is_some();
            repositories.extend(repository);
        }
        complete.then_some(repositories)
    }

    fn keyring(
        &self,
        source: &Source,
        system: &System,
        keys: &mut BTreeMap<String, String>,
    ) -> Result<Keyring, Diagnostic> {
        let mut keyring = system.keyring(&source.line).map_err(|why| {
            Diagnostic::error(Code::KeyInvalid, format!("a key of the base for {source} cannot be read: {why}"))
        })?;
        match &source.trust {
            Trust::Base => {}
            Trust::Debian => keyring.extend(&preset::DEBIAN_KEYS),
            Trust::Keys(own) => keyring = own.clone(),
            Trust::Published { fingerprint, .. }
                if !keys.contains_key(*fingerprint) && !keyring.only(&[fingerprint]).is_empty() =>
            {
                keys.insert(fingerprint.to_string(), keyring.only(&[fingerprint]).armoured());
            }
            Trust::Published { urls, fingerprint } => {
                let bytes = keys
                    .get(*fingerprint)
                    .map_or_else(|| self.published(urls, source), |key| Ok(key.clone().into_bytes()))?;
                let own = Keyring::parse(&bytes)
                    .map(|reported| reported.only(&[fingerprint]))
                    .ok()
                    .filter(|own| !own.is_empty());
                let wrong = || {
                    Diagnostic::error(
                        Code::KeyInvalid,
                        format!("{} does not hold the key {fingerprint}", urls.join(" or ")),
                    )
                    .help("if its owner has rotated the key, name the new one as this source's `key`")
                };
                let own = own.ok_or_else(wrong)?;
                keys.entry(fingerprint.to_string()).or_insert_with(|| own.armoured());
                keyring.extend(&own);
            }
        }
        Ok(keyring)
    }

    fn published(&self, urls: &[String], source: &Source) -> Result<Vec<u8>, Diagnostic> {
        let (cache, settings) = (&self.fetcher.cache, &self.fetcher.settings);
        for url in urls {
            let key = records::AptKey { url };
            if let Some(kept) = cache.load(Area::Records, &key) {
                return Ok(kept);
            }
            let mirrored = settings.mirrored(url);
            match self
                .fetcher
                .get(url, limits::TEXT_BYTES)
                .and_then(|bytes| crate::formats::openpgp::whole(bytes).ok_or(Failure::Incomplete))
            {
                Ok(bytes) => {
                    return cache
                        .store(Area::Records, &key, &bytes)
                        .map(|()| bytes)
                        .map_err(|error| Diagnostic::from(&error));
                }
                Err(Failure::NotFound | Failure::Offline) if Some(url) != urls.last() => {}
                Err(Failure::NotFound) if mirrored == *url => {}
                Err(failure) => return Err(failure.outage_at(format!("the key of {source}"), &mirrored)),
            }
        }
        Err(Diagnostic::error(Code::KeyInvalid, format!("the key of {source} is not at {}", urls.join(" or ")))
            .help("name the source's current key as its `key`"))
    }
}
