//! On a Debian machine, its own apt sources serve as the mirror of Debian's archive.

use std::path::PathBuf;

use super::{preset, sources_list};
use crate::host::disk;

use crate::fetch::settings::Settings;

/// Adds them to `settings`, with the credentials in their addresses. What the user may not read is passed over.
pub fn add_to(settings: &mut Settings) {
    let Some(os) = crate::host::system::distribution().filter(|os| os.id == "debian") else { return };
    let paths =
        [PathBuf::from("/etc/apt/sources.list")].into_iter().chain(disk::readable_entries("/etc/apt/sources.list.d"));
    let read =
        |path: PathBuf| Some(sources_list::parse(&path.to_string_lossy(), &std::fs::read_to_string(&path).ok()?));
    let mut entries: Vec<_> = paths.filter_map(read).flatten().collect();
    entries.retain(|entry| {
        entry.components.iter().any(|name| name == "main")
            && entry.signed_by.as_ref().is_none_or(|key| key.contains("debian-archive"))
    });
    // A vendor's source may use Debian's suite names too, but has no `-updates` beside them.
    let has_updates = |url: &str| entries.iter().any(|entry| entry.url == url && entry.suite.ends_with("-updates"));

    for (origin, suffix) in [(preset::DEBIAN, ""), (preset::DEBIAN_SECURITY, "-security")] {
        let suites = [os.codename.as_str(), "stable", "oldstable", "testing"].map(|suite| format!("{suite}{suffix}"));
        let entry =
            entries.iter().filter(|entry| suites.contains(&entry.suite)).min_by_key(|entry| !has_updates(&entry.url));
        if let (Ok(origin), Some(entry)) = (origin.parse(), entry) {
            settings.add_machine_mirror(origin, &entry.url);
        }
    }
}
