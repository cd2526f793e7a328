//! The scripts that install rpm packages and tell the image's dnf of its sources, and the plain files that they read.

use std::collections::BTreeMap;

use super::source::{Place, Sources, UNKNOWN_RELEASE};
use super::{Layer, Locked, Requests, Source, System};
use crate::ecosystems::{Install, lines};
use crate::model::{Content, Platform, wording};

const PACKAGES: &str = "setup.rpms.sh";
const SOURCES: &str = "setup.repos.sh";

/// The rendered files call the layer by `number`.
pub fn layer(number: usize, layer: Layer, sources: &Sources, system: &System) -> Install {
    let mut install =
        Install::new(wording::count(layer.files().count() + layer.removed().count(), "rpm package"), PACKAGES);
    let folder = &format!("packages/{number}-rpms");
    let listed = lines(
        layer.files().map(|(package, archive)| format!("{} {} {}", package.key(), package.version, archive.sha256)),
    );
    install.add_text(format!("{folder}/locked.txt"), format!("# PACKAGE VERSION SHA256\n{listed}"));
    let addresses = layer.files().map(|(package, archive)| {
        wording::join(
            [package.key(), archive.url.join(&archive.path)].into_iter().chain(sources.fallbacks(archive)),
            " ",
        )
    });
    install.files.insert(format!("{folder}/addresses.txt"), Content::Addresses(lines(addresses)));
    install.files.extend(layer.files().map(|(package, archive)| {
        (format!("{folder}/{}.rpm", package.key()), Content::Download(archive.sha256.clone()))
    }));
    if layer.removed().next().is_some() {
        install.add_text(format!("{folder}/remove.txt"), lines(layer.removed()));
    }
    install.pass(folder);
    install.script.arguments.extend((!system.takes_docs).then(|| "--excludedocs".to_owned()));
    install
}

/// `None` if the spec changes nothing of them. `lineage` has the keys that sources publish, and the streams in use.
pub fn sources<'a>(sources: &Sources, lineage: impl Iterator<Item = &'a Locked>) -> Option<Install> {
    let (mut install, folder) = (Install::new("dnf's sources".to_owned(), SOURCES), "sources");
    let (mut keys, mut streams, mut enabled) = (sources.keys.clone(), BTreeMap::new(), Vec::new());
    for locked in lineage {
        keys.extend(locked.keys.clone());
        streams.extend(locked.streams.clone());
    }
    streams.extend(sources.modules.clone());
    for name in &sources.own {
        let Some(source @ Source { place: Place::Url(url), at: Some(_), .. }) = sources.named(name) else {
            enabled.push(name);
            continue;
        };
        let own: String =
            source.keys.iter().filter_map(|fingerprint| keys.get(fingerprint)).map(String::as_str).collect();
        let key = match source.key_urls.first().filter(|_| own.is_empty()) {
            Some(url) => url.to_string(),
            None => {
                install.add_text(format!("{folder}/pinforge-{name}.asc"), own);
                format!("file:///etc/pki/rpm-gpg/pinforge-{name}.asc")
            }
        };
        let priority = lines(source.priority.map(|number| format!("priority={number}")));
        let text = format!("[pinforge-{name}]\nname={name}\nbaseurl={url}\ngpgcheck=1\ngpgkey={key}\n{priority}");
        install.add_text(format!("{folder}/pinforge-{name}.repo"), text.replace(UNKNOWN_RELEASE, "$releasever"));
    }
    for (name, stream) in streams {
        install.add_text(
            format!("{folder}/{name}.module"),
            format!("[{name}]\nname={name}\nstream={stream}\nprofiles=\nstate=enabled\n"),
        );
    }
    if !enabled.is_empty() {
        install.add_text(format!("{folder}/enable.txt"), lines(enabled));
    }
    install.pass(folder);
    (!install.files.is_empty()).then_some(install)
}

/// A list that the image's own dnf solves.
pub fn list(requests: &Requests, platform: Platform) -> Option<Install> {
    let (mut install, path) = (Install::new("the rpm packages".to_owned(), PACKAGES), "packages/rpms.txt");
    let text = Some(lines(requests.entries(platform).map(|own| &own.text))).filter(|text| !text.is_empty())?;
    install.add_text(path.to_owned(), text);
    install.pass(path);
    install
        .script
        .arguments
        .extend(requests.takes_weak.map(|is_on| format!("--setopt=install_weak_deps={}", u8::from(is_on))));
    Some(install)
}
