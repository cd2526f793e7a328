//! Release files: fetching them, checking their signature and date, and reading them.

use std::collections::BTreeMap;

use pgp::composed::{CleartextSignedMessage, Deserializable, DetachedSignature};
use time::OffsetDateTime;

use crate::cache::Area;
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::apt::{Keyring, Source, Trust, Verifier, deb822};
use crate::fetch::{Failure, Fetcher};
use crate::formats::openpgp::{self, Flaw, Objection, Refusal, Signer};
use crate::model::{Address, Sha256, Timestamp, limits, wording};

const KEY_NOTICE: time::Duration = time::Duration::days(30);

pub struct Release {
    pub origin: String,
    pub label: String,
    pub suite: String,
    pub codename: String,
    pub version: String,
    pub date: Option<OffsetDateTime>,
    /// apt's default priority for its packages.
    pub priority: i32,
    pub by_hash: bool,
    /// Whether packages for all architectures have an index of their own.
    pub separate_all: bool,
    /// The hash and size of each Packages file.
    pub files: BTreeMap<String, (Sha256, u64)>,
    valid_until: Option<OffsetDateTime>,
}

impl Release {
    pub(super) fn parse(text: &str) -> Self {
        let stanza = deb822::stanzas(text).next().unwrap_or_default();
        let field = |name| stanza.text(name).to_owned();
        let file = |line: &str| {
            let mut words = line.split_whitespace();
            let (hash, size, path) = (words.next()?, words.next()?, words.next()?);
            Some((path.trim_start_matches("./").to_owned(), (hash.to_lowercase().parse().ok()?, size.parse().ok()?)))
        };
        Self {
            origin: field("Origin"),
            label: field("Label"),
            suite: field("Suite"),
            codename: field("Codename"),
            version: field("Version"),
            date: stanza.get("Date").and_then(date),
            valid_until: stanza.get("Valid-Until").map(|text| date(text).unwrap_or(OffsetDateTime::UNIX_EPOCH)),
            priority: match (stanza.is_yes("NotAutomatic"), stanza.is_yes("ButAutomaticUpgrades")) {
                (false, _) => 500,
                (true, true) => 100,
                (true, false) => 1,
            },
            by_hash: stanza.is_yes("Acquire-By-Hash"),
            separate_all: stanza.words("Architectures").any(|arch| arch == "all")
                && stanza.get("No-Support-for-Architecture-all").is_none(),
            files: stanza
                .text("SHA256")
                .lines()
                .filter(|line| line.contains("Packages") || line.contains("Contents-a"))
                .filter_map(file)
                .collect(),
        }
    }
}

/// RFC 2822, but Debian writes `UTC` for the zone and Ubuntu pads the hour with a space.
fn date(text: &str) -> Option<OffsetDateTime> {
    let word = |word: &str| match word {
        "UTC" | "Z" => "+0000".to_owned(),
        _ if word.find(':') == Some(1) => format!("0{word}"),
        _ => word.to_owned(),
    };
    OffsetDateTime::parse(
        &wording::join(text.split_whitespace().map(word), " "),
        &time::format_description::well_known::Rfc2822,
    )
    .ok()
}

/// A Release file as it came: an InRelease, or a Release with its detached signature.
pub struct Signed {
    body: Vec<u8>,
    detached: Vec<u8>,
}

impl Signed {
    pub fn fetch(fetcher: &Fetcher, source: &Source, address: &Address) -> Result<Self, Diagnostic> {
        let (folder, what) = (address.join(&source.line.folder()), format!("the Release file of {source}"));
        let mirrored = fetcher.settings.mirrored(&folder);
        let outage = |failure: Failure| failure.outage_at(&what, &mirrored);
        let signed = |body: Vec<u8>, detached| match body.trim_ascii_start() {
            [b'<', ..] => {
                Err(outage(Failure::Refused("a web page came in its place, perhaps from a proxy".to_owned())))
            }
            _ => Ok(Self { body, detached }),
        };
        let whole = |bytes| openpgp::whole(bytes).ok_or_else(|| outage(Failure::Incomplete));
        // A mirror that lacks a file says nothing about the source itself.
        let lacking = |fault: Diagnostic| if mirrored == folder { fault } else { outage(Failure::NotFound) };
        if fetcher.settings.offline {
            let kept = fetcher
                .cache
                .load(Area::Records, &records::AptRelease { url: &folder })
                .ok_or_else(|| outage(Failure::Offline))?;
            let end = memchr::memchr(0, &kept).ok_or_else(|| outage(Failure::Offline))?;
            return Ok(Self { body: kept[..end].to_vec(), detached: kept[end + 1..].to_vec() });
        }
        let get =
            |name: &str| fetcher.get(&address.join(&format!("{}{name}", source.line.folder())), limits::METADATA_BYTES);
        // Object stores answer 403 for a file that they lack.
        match get("InRelease") {
            Ok(body) => return signed(whole(body)?, Vec::new()),
            Err(Failure::NotFound | Failure::Denied(..)) => {}
            Err(failure) => return Err(outage(failure)),
        }
        let body = get("Release").map_err(|failure| {
            if matches!(failure, Failure::NotFound) { lacking(suite_missing(source)) } else { outage(failure) }
        })?;
        if !body.ends_with(b"\n") && Release::parse(&String::from_utf8_lossy(&body)).files.is_empty() {
            return Err(outage(Failure::Incomplete));
        }
        match get("Release.gpg") {
            Ok(detached) => signed(body, whole(detached)?),
            Err(Failure::NotFound | Failure::Denied(..)) => Err(lacking(unsigned(source))),
            Err(failure) => Err(outage(failure)),
        }
    }

    pub fn keep(&self, fetcher: &Fetcher, source: &Source, address: &Address) -> anyhow::Result<()> {
        match fetcher.settings.offline {
            true => Ok(()),
            false => fetcher.cache.store(
                Area::Records,
                &records::AptRelease { url: &address.join(&source.line.folder()) },
                &[&self.body[..], &[0], &self.detached].concat(),
            ),
        }
    }

    /// Reads only the text that a good signature covers.
    pub fn verify(
        &self,
        source: &Source,
        address: &Address,
        keyring: &Keyring,
        verifier: Verifier,
        fetcher: &Fetcher,
    ) -> Result<(Release, Vec<Diagnostic>), Diagnostic> {
        let cache = &fetcher.cache;
        let body = String::from_utf8_lossy(&self.body);
        let damaged = |_| Diagnostic::error(Code::SignatureBad, format!("the signature of {source} cannot be read"));
        let (signatures, data) = if !self.detached.is_empty() {
            let (signatures, _) = DetachedSignature::from_reader_many(&self.detached[..]).map_err(damaged)?;
            (signatures.map_while(Result::ok).map(|one| one.signature).collect(), self.body.clone())
        } else if body.starts_with("-----BEGIN PGP SIGNED MESSAGE-----") {
            let (message, _) = CleartextSignedMessage::from_string(&body).map_err(damaged)?;
            (message.signatures().to_vec(), message.signed_text().into_bytes())
        } else {
            return Err(unsigned(source));
        };
        let now = OffsetDateTime::now_utc();
        // RSA is half the work of a warm run, and the very same bytes and keys give the same answer.
        let key = records::AptSigner {
            release: &Sha256::of(&self.body),
            signature: Sha256::of(&self.detached),
            keyring: keyring.digest(),
            verifier: Sha256::of_value(&verifier),
        };
        let signer = match cache.recall(&key).filter(|known: &Signer| known.will_last(now)) {
            Some(known) => known,
            None => {
                let signer = keyring.verify(&signatures, &data, verifier, now).map_err(|refusal| match refusal {
                    Refusal::Mismatch if !data.ends_with(b"\n") && !self.detached.is_empty() => Failure::Incomplete
                        .outage_at(format!("the Release file of {source}"), &fetcher.settings.mirrored(address)),
                    _ => refused(source, keyring, refusal),
                })?;
                cache.record(&key, &signer).map_err(|error| Diagnostic::from(&error))?;
                signer
            }
        };
        let release = Release::parse(&String::from_utf8_lossy(&data));
        let is_snapshot = address.place().split('/').any(|part| part.parse::<Timestamp>().is_ok());
        if let Some(end) = release.valid_until.filter(|end| *end < now && !is_snapshot && !source.line.may_expire) {
            let message = format!("the Release file of {source} was valid until {} (its Valid-Until)", end.date());
            let mirrored = fetcher.settings.mirrored(address);
            let message =
                if mirrored == **address { message } else { format!("{message}\nit came from the mirror {mirrored}") };
            return Err(Diagnostic::error(Code::ReleaseExpired, message)
                .help("fetch it anew or set another mirror; for a past state, use `apt.snapshot`"));
        }
        let expiring = signer.expires.as_ref().filter(|(end, _)| *end - now < KEY_NOTICE).map(|(end, key)| {
            let message = format!("{key} that signs {source} expires on {}", end.date());
            Diagnostic::warning(Code::KeyExpiring, message).help(new_key_help(source))
        });
        let objection = signer.objection.as_ref().filter(|objection| objection.from - now < KEY_NOTICE);
        let objected = objection.map(|objection| objected(source, &signer, objection, verifier, now));
        Ok((release, expiring.into_iter().chain(objected).collect()))
    }
}

/// A warning, since locked packages are installed from their files, and only `apt-get update` reads the source.
fn objected(
    source: &Source,
    signer: &Signer,
    objection: &Objection,
    verifier: Verifier,
    now: OffsetDateTime,
) -> Diagnostic {
    let (code, when) = match objection.from <= now {
        true => (Code::KeyRefused, String::new()),
        false => (Code::KeyExpiring, format!(" from {}", objection.from.date())),
    };
    let program = if verifier == Verifier::Sqv { "sqv" } else { "gpgv" };
    let message = format!(
        "the image's apt will refuse {source}{when}: {}\nit is signed with {}; apt checks that with {program}, so `apt-get update` will fail",
        objection.flaw, signer.name
    );
    let help = match objection.flaw {
        Flaw::Sha224 | Flaw::Version3 | Flaw::SelfSignedLater => {
            "have its owner sign the Release file anew with a current GnuPG, or take a base of an older release"
        }
        _ => {
            "use the owner's repository for the base's release, or a renewed key as this source's `key`; else take a base of an older release"
        }
    };
    Diagnostic::warning(code, message).help(help)
}

fn unsigned(source: &Source) -> Diagnostic {
    Diagnostic::error(Code::SignatureMissing, format!("{source} is not signed"))
        .help("have its owner sign the Release file; an unsigned index cannot be trusted")
}

fn suite_missing(source: &Source) -> Diagnostic {
    let message = format!("the server has no suite `{}` for the source {source}", source.line.suite);
    let help = "check the address and the suite. A release whose support has ended moves to archive.debian.org or old-releases.ubuntu.com: \
                take a newer base, or set that host as the mirror";
    Diagnostic::error(Code::SuiteMissing, message).help(help)
}

fn new_key_help(source: &Source) -> &'static str {
    match source.trust {
        Trust::Base => "take a newer base image, or declare this source in `apt.sources` with its current key",
        Trust::Debian => "upgrade pinforge, or declare this source in `apt.sources` with Debian's current key",
        Trust::Keys(_) | Trust::Published { .. } => {
            "get the current key from the source's owner, check its fingerprint, and name it as this source's `key`"
        }
    }
}

fn refused(source: &Source, keyring: &Keyring, refusal: Refusal) -> Diagnostic {
    let (code, message) = match refusal {
        Refusal::UnknownKeys(signers) => {
            let trusted = Some(wording::some_of(keyring.fingerprints(), 2))
                .filter(|list| !list.is_empty())
                .unwrap_or("no key".to_owned());
            (
                Code::KeyUnknown,
                format!(
                    "{source} is signed with a key that is not trusted for it\nsigned with {}\ntrusted: {trusted}",
                    signers.join(", ")
                ),
            )
        }
        Refusal::Expired(key, end) => {
            (Code::KeyExpired, format!("{key} that signs {source} expired on {}", end.date()))
        }
        Refusal::Revoked(key) => (Code::KeyInvalid, format!("{key} that signs {source} has been revoked")),
        Refusal::NotForSigning(key) => {
            (Code::KeyInvalid, format!("{key} that signs {source} is not a key for signing"))
        }
        Refusal::NoBackSignature(key) => (
            Code::KeyInvalid,
            format!("{key} that signs {source} has no back-signature, so nothing shows that it belongs to that key"),
        ),
        Refusal::SignatureExpired(end) => {
            return Diagnostic::error(
                Code::SignatureBad,
                format!("the signature of {source} expired on {}", end.date()),
            )
            .help("have its owner sign it again, or set a mirror that is up to date");
        }
        Refusal::BeforeItsKey(key) => {
            let message = format!("the signature of {source} is dated before {key} was made");
            return Diagnostic::error(Code::SignatureBad, message)
                .help("have its owner set the clock and sign it again");
        }
        Refusal::WeakHash => {
            return Diagnostic::error(
                Code::SignatureBad,
                format!("the signature of {source} uses a broken hash such as SHA-1"),
            )
            .help("have its owner sign it with SHA-256");
        }
        Refusal::Mismatch => {
            let message = format!("the signature of {source} does not match its Release file");
            return Diagnostic::error(Code::SignatureBad, message).help(
                "the file was changed after it was signed; do not use this server until its owner has signed it again",
            );
        }
    };
    Diagnostic::error(code, message).help(new_key_help(source))
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_the_dates_that_archives_write() {
        for text in [
            "Thu, 01 Feb 2024 09:00:00 +0000",
            "Thu, 01 Feb 2024 09:00:00 UTC",
            "Thu, 1 Feb 2024  9:00:00 UTC",
            "Thu, 01 Feb 2024 09:00:00 GMT",
        ] {
            assert_eq!(super::date(text).map(|time| time.unix_timestamp()), Some(1_706_778_000), "{text}");
        }
    }
}
