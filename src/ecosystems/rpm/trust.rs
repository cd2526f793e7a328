//! The signatures of a source's metadata and of its packages.

use std::collections::BTreeMap;
use std::io::BufReader;
use std::path::Path;

use anyhow::Result;
use base64::Engine as _;
use time::OffsetDateTime;

use super::source::Sources;
use super::{Archive, Package, Source, database};
use crate::cache::{Area, records};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Fetcher};
use crate::formats::openpgp::{self, Keyring, Refusal, Verifier};
use crate::formats::rpm::Start;

use crate::model::{Sha256, limits, wording};

/// rpm asks no more of a key than pinforge itself does.
const VERIFIER: Verifier = Verifier::Gpgv { takes_dsa: true, least_rsa_bits: 0 };
/// The tags of a header's signature: one with RSA, one of any other kind, and a list of them in Base64.
const SIGNATURES: [u32; 2] = [268, 267];
const LISTED_SIGNATURES: u32 = 278;
const PAYLOAD_DIGEST: u32 = 5092;

pub fn keyring_of<'a>(armoured: impl IntoIterator<Item = &'a String>) -> Result<Keyring, Diagnostic> {
    let mut all = Keyring::default();
    for key in armoured {
        all.extend(&Keyring::parse(key.as_bytes()).map_err(|why| Diagnostic::error(Code::KeyInvalid, why))?);
    }
    Ok(all)
}

/// A source's keys. Those at an address are fetched, unless the source names one that `known` or `kept` has.
pub fn keyring(
    fetcher: &Fetcher,
    source: &Source,
    known: &BTreeMap<String, String>,
    kept: &BTreeMap<String, String>,
) -> Result<Keyring, Diagnostic> {
    let mut all = keyring_of(source.keys.iter().filter_map(|own| known.get(own).or(kept.get(own))))?;
    let is_pinned = source.at.is_some();
    if is_pinned && !all.is_empty() {
        return Ok(all);
    }
    for url in &source.key_urls {
        let (key, what) = (records::RpmKey { url }, format!("the key of {source}"));
        let bytes = match fetcher.settings.offline {
            true => fetcher.cache.load(Area::Records, &key).ok_or(Failure::Offline),
            false => {
                fetcher.get(url, limits::TEXT_BYTES).and_then(|bytes| openpgp::whole(bytes).ok_or(Failure::Incomplete))
            }
        };
        let bytes = bytes.map_err(|failure| failure.outage_at(&what, url))?;
        let fetched =
            Keyring::parse(&bytes).map_err(|why| Diagnostic::error(Code::KeyInvalid, format!("{what}: {why}")))?;
        fetcher.cache.store(Area::Records, &key, &bytes).map_err(|error| Diagnostic::from(&error))?;
        all.extend(&if is_pinned {
            fetched.only(&Vec::from_iter(source.keys.iter().map(String::as_str)))
        } else {
            fetched
        });
    }
    match all.is_empty() {
        true => Err(Diagnostic::error(
            Code::KeyInvalid,
            format!("the published key of {source} is not the one that pinforge knows"),
        )
        .help("save its key in the project, and name that file under `key`")),
        false => Ok(all),
    }
}

fn refused(what: &str, refusal: Refusal) -> Diagnostic {
    let bad = |why: String| Diagnostic::error(Code::SignatureBad, format!("the signature of {what} {why}"));
    match refusal {
        Refusal::UnknownKeys(keys) if keys.is_empty() => bad("cannot be read".to_owned()),
        Refusal::UnknownKeys(keys) => Diagnostic::error(
            Code::KeyUnknown,
            format!("{what} is signed by {}, which is no key of its source", wording::some_of(keys, 3)),
        )
        .help("get that key from the source's makers, and declare the source under `rpm.sources` with it"),
        Refusal::Mismatch => {
            bad("does not fit it".to_owned()).help("the file was altered, or a mirror is in the middle of an update")
        }
        Refusal::WeakHash => bad("uses a hash that can be forged".to_owned()),
        Refusal::BeforeItsKey(key) => bad(format!("is older than {key}")),
        Refusal::SignatureExpired(end) => bad(format!("expired on {}", end.date())),
        Refusal::NotForSigning(key) | Refusal::NoBackSignature(key) => bad(format!("is by {key}, which may not sign")),
        Refusal::Revoked(key) => bad(format!("is by {key}, which was revoked")),
        Refusal::Expired(key, end) => bad(format!("is by {key}, which had expired on {}", end.date())),
    }
}

/// rpm goes on taking what a key signed before it expired, and distributions rely on that.
fn verify(keyring: &Keyring, signature: &[u8], data: &[u8]) -> Result<(), Refusal> {
    let signatures = openpgp::signatures(signature);
    let made = signatures.iter().filter_map(openpgp::time_of).max().unwrap_or_else(OffsetDateTime::now_utc);
    keyring.verify(&signatures, data, VERIFIER, made).map(drop)
}

/// A source of the base may sign its repomd.xml with a key that the base lacks, since dnf does not look by default. Its
/// packages are checked all the same.
pub fn check_metadata(
    source: &Source,
    keyring: &Keyring,
    text: &[u8],
    signature: Option<Vec<u8>>,
) -> Result<(), Diagnostic> {
    let what = format!("the repomd.xml of {source}");
    match signature.map(|signature| verify(keyring, &signature, text)) {
        None if source.signs_metadata => {
            Err(Diagnostic::error(Code::SignatureMissing, format!("{what} is not signed, which its settings ask for")))
        }
        Some(Err(Refusal::UnknownKeys(_))) if source.at.is_none() && !source.signs_metadata => Ok(()),
        Some(Err(refusal)) => Err(refused(&what, refusal)),
        None | Some(Ok(())) => Ok(()),
    }
}

fn damaged(package: &Package, why: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(Code::SignatureBad, format!("{package} is not what its signature is for: {why}"))
        .help("the file was altered before its source listed it; tell the source's makers")
}

fn check_start(package: &Package, start: &Start, keyring: &Keyring) -> Result<(), Diagnostic> {
    let listed = start.signatures().texts(LISTED_SIGNATURES);
    let listed = listed.iter().filter_map(|text| base64::engine::general_purpose::STANDARD.decode(text).ok()).flatten();
    let signature: Vec<u8> =
        SIGNATURES.iter().filter_map(|tag| start.signatures().bytes(*tag)).flatten().copied().chain(listed).collect();
    if signature.is_empty() {
        return Err(Diagnostic::error(Code::SignatureMissing, format!("{package} is not signed"))
            .help("have its source sign it, with `rpmsign --addsign`"));
    }
    verify(keyring, &signature, &start.signed).map_err(|refusal| refused(&package.to_string(), refusal))?;
    match database::package_of(start.header()) {
        Some(own) if own.is_same(package) => Ok(()),
        _ => Err(damaged(package, "it holds another package")),
    }
}

/// Checks a whole file. An old package has no hash of its payload, and rpm then checks each file's as it installs.
pub fn check_file(
    fetcher: &Fetcher,
    package: &Package,
    archive: &Archive,
    path: &Path,
    keyring: &Keyring,
) -> Result<()> {
    let key = records::RpmSigned { file: &archive.sha256, package: &package.to_string(), keyring: keyring.digest() };
    fetcher.cache.remember(&key, || {
        let mut file = BufReader::with_capacity(256 << 10, fs_err::File::open(path)?);
        let start = Start::read(&mut file).map_err(|error| damaged(package, error))?;
        check_start(package, &start, keyring)?;
        match start.header().text(PAYLOAD_DIGEST).and_then(|text| text.parse::<Sha256>().ok()) {
            Some(signed) if signed != Sha256::of_reader(&mut file)? => Err(damaged(package, "its files differ").into()),
            _ => Ok(()),
        }
    })
}

/// Checks a package that is about to be locked. Of a large one only the start is fetched, and a build checks the rest.
pub fn check_new(
    fetcher: &Fetcher,
    sources: &Sources,
    package: &Package,
    archive: &Archive,
    keyring: &Keyring,
) -> Result<()> {
    const LARGE: u64 = 4 << 20;
    let wanted = sources.download(fetcher, package, archive);
    let ranged = (archive.size > LARGE && !fetcher.seems_present(&archive.sha256)).then(|| fetcher.ranged(&wanted));
    // A server that gives no ranges, and a start that cannot be read, are left to the whole file.
    if let Some(Ok(start)) = ranged.flatten().map(|mut parts| Start::read(&mut parts)) {
        return Ok(check_start(package, &start, keyring)?);
    }
    let path = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&wanted.label, &wanted.request.url))?;
    check_file(fetcher, package, archive, &path, keyring)
}
