//! The stages that install packages, and the plain lists that their scripts read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::image_sources::{argument, variables};
use super::unpack::Unpacked;
use super::{Deb, Layer, List, Source};
use crate::ecosystems::{Install, lines};
use crate::model::{Content, Platform, wording};
use crate::spec;

fn add_layer(install: &mut Install, folder: &str, layer: &Layer, sources: &[Source], unpacked: &Unpacked) {
    let variables = variables(sources);
    let variable = |name: &str| variables.get(name).map_or(name.to_owned(), String::clone);
    let header = "# source NAME URL | install PACKAGE VERSION SHA256 SOURCE PATH | remove PACKAGE | manual PACKAGE";
    let addresses =
        lines(used(layer, sources).map(|source| format!("source {} {}", variable(&source.line.name), source.line.url)));
    let packages = lines(layer.install.iter().map(|deb| {
        let (control, archive) = (&deb.control, &deb.archive);
        format!(
            "install {} {} {} {} {}",
            control.name,
            control.version,
            archive.sha256,
            variable(&archive.source),
            archive.path.trim_start_matches("./")
        )
    }));
    let removals = lines(layer.remove.iter().map(|name| format!("remove {name}")));
    let marks = lines(layer.requested.iter().map(|name| format!("manual {name}")));
    let triggers = lines(unpacked.triggers.iter().map(|path| format!("trigger {path}")));
    install.add_text(
        format!("{folder}/locked.txt"),
        format!("{header}\n{addresses}{packages}{removals}{marks}{triggers}"),
    );
    install.files.extend(layer.install.iter().map(|deb| match unpacked.stanzas.get(&*deb.control.name) {
        Some(stanza) => (format!("{folder}/{}.unpacked", deb.control.name), Content::text(stanza.clone())),
        None => (format!("{folder}/{}.deb", deb.control.name), Content::Download(deb.archive.sha256.clone())),
    }));
}

/// The sources that a layer's files come from, one for each name.
fn used<'a>(layer: &Layer, sources: &'a [Source]) -> impl Iterator<Item = &'a Source> + use<'a> {
    let is_used = |source: &&Source| layer.install.iter().any(|deb| deb.archive.source == source.line.name);
    let by_name: BTreeMap<_, _> =
        sources.iter().rev().filter(is_used).map(|source| (&source.line.name, source)).collect();
    by_name.into_values()
}

/// The script that has dpkg install the first layer of a bootstrapped base over that layer's own files.
pub fn bootstrap_script(layer: &Layer, sources: &[Source]) -> Install {
    let mut install = Install::new("the base".to_owned(), "setup.bootstrap.sh");
    add_layer(&mut install, "bootstrap/packages", layer, sources, &Unpacked::default());
    install.pass("bootstrap/packages");
    install
}

/// The files of a bootstrap's packages, in which dpkg then runs.
pub fn rootfs(layer: &Layer, platform: Platform) -> Content {
    Content::Rootfs(layer.install.iter().map(|deb| deb.archive.sha256.clone()).collect(), platform)
}

/// Both, for a Dockerfile.
pub fn bootstrap(layer: &Layer, sources: &[Source], platform: Platform) -> Install {
    let mut install = bootstrap_script(layer, sources);
    install.files.insert("bootstrap/rootfs.tar".to_owned(), rootfs(layer, platform));
    install
}

/// The packages of `unpacked` are in place already, and are only configured.
pub fn layer(number: usize, layer: &Layer, sources: &[Source], has_certificates: bool, unpacked: &Unpacked) -> Install {
    let description = match layer.install.len() {
        0 => format!("apt's records for `{}`", layer.name),
        count => format!("{} of `{}`", wording::count(count, "package"), layer.name),
    };
    let (mut install, folder) =
        (Install::new(description, "setup.packages.sh"), format!("packages/{number}-{}", layer.name));
    add_layer(&mut install, &folder, layer, sources, unpacked);
    let snapshot = |deb: &Arc<Deb>| {
        let addresses =
            sources.iter().rfind(|source| source.line.name == deb.archive.source)?.snapshots_of(&deb.archive);
        (!addresses.is_empty()).then(|| format!("{} {}", deb.control.name, addresses.join(" ")))
    };
    let snapshots = lines(layer.install.iter().filter_map(snapshot));
    if !snapshots.is_empty() {
        install.files.insert(format!("{folder}/snapshots.txt"), Content::Addresses(snapshots));
    }
    let variables = variables(sources);
    install.script.build_arguments =
        used(layer, sources).map(|source| argument(&variables[&*source.line.name])).collect();
    install.pass(&folder);
    if !has_certificates {
        install.bring_certificates(used(layer, sources).map(|source| &source.line.url));
    }
    install
}

/// A list that plain apt solves.
pub fn list(number: usize, list: &List, spec: &spec::Apt) -> Install {
    let mut install = Install::new(format!("the packages of `{}`", list.name), "setup.packages.sh");
    let path = format!("packages/{number}-{}.packages.txt", list.name);
    let origin = list.file.as_ref().map_or(spec::FILE_NAME.to_owned(), |file| file.name.escape_debug().to_string());
    install.add_text(path.clone(), format!("# From {origin}\n{}", lines(list.requests.iter())));
    install.pass(&path);
    let opt_ins =
        [(&spec.allow_downgrade, "--allow-downgrades"), (&spec.allow_held_change, "--allow-change-held-packages")];
    install
        .script
        .arguments
        .extend(opt_ins.iter().filter(|(names, _)| !names.is_empty()).map(|(_, flag)| (*flag).to_owned()));
    install
}
