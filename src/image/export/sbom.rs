//! Bills of materials: the base's packages and all that the lock adds, each with its package URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::ecosystems::fetches;
use crate::lock::Locked;
use crate::lock::inventory::Inventory;
use crate::model::{Artifact, Crate, Ecosystem, LockedGitCrates, Os, Sha256, wording};

const IN_PURL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub struct Component {
    name: String,
    version: String,
    purl: String,
    /// Of its file. The base's packages came without one.
    sha256: Option<Sha256>,
}

impl Component {
    fn of(artifact: &Artifact, os: &Os) -> Self {
        let Artifact { name, version, architecture, sha256, .. } = artifact;
        let own = wording::join(
            artifact.qualifiers.iter().map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, IN_PURL))),
            "&",
        );
        let own = if own.is_empty() { own } else { format!("?{own}") };
        let (kind, qualifiers) = match artifact.ecosystem {
            Ecosystem::Apt => (
                format!("deb/{}", os.id),
                format!("?arch={}&distro={}-{}", architecture.as_deref().unwrap_or("all"), os.id, os.version),
            ),
            Ecosystem::Rpm => {
                let epoch = version.split_once(':').map_or(String::new(), |(epoch, _)| format!("&epoch={epoch}"));
                (
                    format!("rpm/{}", os.id),
                    format!(
                        "?arch={}&distro={}-{}{epoch}",
                        architecture.as_deref().unwrap_or("noarch"),
                        os.id,
                        os.version
                    ),
                )
            }
            Ecosystem::Conda => ("conda".to_owned(), own),
            Ecosystem::Python => ("pypi".to_owned(), own),
            Ecosystem::Fetch => ("generic".to_owned(), own),
            Ecosystem::Tool => (
                "generic".to_owned(),
                wording::join(sha256.iter().map(|sha256| format!("?checksum=sha256:{sha256}")), ""),
            ),
        };
        let plain = version
            .split_once(':')
            .filter(|_| artifact.ecosystem == Ecosystem::Rpm)
            .map_or(&**version, |(_, rest)| rest);
        let at_version =
            if plain.is_empty() { String::new() } else { format!("@{}", utf8_percent_encode(plain, IN_PURL)) };
        let purl = format!("pkg:{kind}/{}{at_version}{qualifiers}", utf8_percent_encode(name, IN_PURL));
        Self { name: name.clone(), version: version.clone(), purl, sha256: sha256.clone() }
    }
}

/// The crates that a step is given, which end up inside the programs that it builds.
fn crates(fetch: &fetches::Locked) -> impl Iterator<Item = Component> {
    let encoded = |text: &str| utf8_percent_encode(text, IN_PURL).to_string();
    let published = fetch.crates.iter().map(move |Crate { name, version, sha256 }| Component {
        name: name.to_string(),
        version: version.to_string(),
        purl: format!("pkg:cargo/{}@{}", encoded(name), encoded(version)),
        sha256: Some(sha256.clone()),
    });
    let of_repositories = fetch.git_crates.iter().flat_map(move |LockedGitCrates { source, .. }| {
        source.names.iter().map(move |name| Component {
            name: name.to_string(),
            version: source.commit.to_string(),
            purl: format!(
                "pkg:cargo/{}?vcs_url={}",
                encoded(name),
                encoded(&format!("git+{}@{}", source.git, source.commit))
            ),
            sha256: None,
        })
    });
    published.chain(of_repositories)
}

pub fn components(locked: &Locked) -> Vec<Component> {
    let artifacts = Inventory::of_locked(locked).artifacts;
    let mut all: Vec<Component> = artifacts.iter().map(|artifact| Component::of(artifact, &locked.base.os)).collect();
    all.extend(locked.lineage().into_iter().flat_map(|one| &one.fetches).flat_map(crates));
    all.sort_by(|a, b| a.purl.cmp(&b.purl));
    all.dedup_by(|a, b| a.purl == b.purl);
    all
}

/// CycloneDX 1.5.
pub fn cyclonedx(image: &str, os: &Os, components: &[Component]) -> Value {
    let component = |one: &Component| {
        let hashes: Vec<Value> = one.sha256.iter().map(|sha256| json!({"alg": "SHA-256", "content": sha256})).collect();
        json!({"bom-ref": one.purl, "type": "library", "name": one.name, "version": one.version, "purl": one.purl, "hashes": hashes})
    };
    let os = json!({"bom-ref": "os", "type": "operating-system", "name": os.id, "version": os.version});
    json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.5",
        "version": 1,
        "metadata": {
            "tools": {"components": [{"type": "application", "name": "pinforge", "version": env!("CARGO_PKG_VERSION")}]},
            "component": {"bom-ref": "image", "type": "container", "name": image},
        },
        "components": components.iter().map(component).chain([os]).collect::<Vec<_>>(),
    })
}

/// SPDX 2.3, which needs a time: SOURCE_DATE_EPOCH, or else now.
pub fn spdx(image: &str, components: &[Component]) -> anyhow::Result<Value> {
    let epoch = crate::fetch::settings::variable("SOURCE_DATE_EPOCH")
        .and_then(|text| time::OffsetDateTime::from_unix_timestamp(text.parse().ok()?).ok());
    let created = epoch
        .unwrap_or_else(time::OffsetDateTime::now_utc)
        .replace_nanosecond(0)?
        .format(&time::format_description::well_known::Rfc3339)?;
    let id = |index: usize| format!("SPDXRef-Package-{index}");
    let package = |(index, one): (usize, &Component)| {
        json!({
            "SPDXID": id(index),
            "name": one.name,
            "versionInfo": one.version,
            "downloadLocation": "NOASSERTION",
            "filesAnalyzed": false,
            "checksums": one.sha256.iter().map(|sha256| json!({"algorithm": "SHA256", "checksumValue": sha256})).collect::<Vec<_>>(),
            "externalRefs": [{"referenceCategory": "PACKAGE-MANAGER", "referenceType": "purl", "referenceLocator": one.purl}],
        })
    };
    let relation = |from: &str, kind: &str, to: &str| json!({"spdxElementId": from, "relationshipType": kind, "relatedSpdxElement": to});
    let whole = json!({"SPDXID": "SPDXRef-Image", "name": image, "downloadLocation": "NOASSERTION", "filesAnalyzed": false, "primaryPackagePurpose": "CONTAINER"});
    let contains = (0..components.len()).map(|index| relation("SPDXRef-Image", "CONTAINS", &id(index)));
    let identity = Sha256::of_value(&(image, &created, components.iter().map(|one| &one.purl).collect::<Vec<_>>()));
    Ok(json!({
        "spdxVersion": "SPDX-2.3",
        "dataLicense": "CC0-1.0",
        "SPDXID": "SPDXRef-DOCUMENT",
        "name": image,
        "documentNamespace": format!("https://spdx.org/spdxdocs/pinforge-{identity}"),
        "creationInfo": {"created": created, "creators": [concat!("Tool: pinforge-", env!("CARGO_PKG_VERSION"))]},
        "packages": std::iter::once(whole).chain(components.iter().enumerate().map(package)).collect::<Vec<_>>(),
        "relationships": std::iter::once(relation("SPDXRef-DOCUMENT", "DESCRIBES", "SPDXRef-Image")).chain(contains).collect::<Vec<_>>(),
    }))
}
