//! OpenPGP keys, and which of a file's signatures they vouch for.

mod certificate;
mod policy;

use std::sync::Arc;

use pgp::composed::{Deserializable, SignedPublicKey};
use pgp::packet::{Packet, PacketParser, Signature};
use pgp::types::KeyDetails;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::model::Sha256;
use certificate::Certificate;
pub use policy::{Flaw, Objection, Verifier};

#[derive(Clone, Default)]
pub struct Keyring(Vec<Arc<Key>>);

struct Key {
    signed: SignedPublicKey,
    fingerprint: String,
    /// The hash of the file that it was read from.
    origin: Sha256,
}

impl std::fmt::Debug for Keyring {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.fingerprints().fmt(f)
    }
}

/// A primary key, or one of its subkeys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeyName {
    primary: String,
    subkey: Option<String>,
}

impl std::fmt::Display for KeyName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.subkey {
            Some(subkey) => write!(f, "the subkey {subkey} of the key {}", self.primary),
            None => write!(f, "the key {}", self.primary),
        }
    }
}

/// The key behind a good signature.
#[derive(Serialize, Deserialize)]
pub struct Signer {
    pub name: KeyName,
    /// When the first of the primary key and the subkey ends, and which that is.
    pub expires: Option<(OffsetDateTime, KeyName)>,
    signature_ends: Option<OffsetDateTime>,
    /// What the image's apt has against it, now or later.
    pub objection: Option<Objection>,
}

impl Signer {
    /// When the image's apt stops taking the signature.
    fn end(&self) -> Option<OffsetDateTime> {
        let of_key = self.expires.as_ref().map(|(end, _)| *end);
        [of_key, self.signature_ends, self.objection.as_ref().map(|objection| objection.from)]
            .into_iter()
            .flatten()
            .min()
    }

    /// Whether that is far off. Only otherwise can another signature be a better one.
    pub fn will_last(&self, now: OffsetDateTime) -> bool {
        self.end().is_none_or(|end| end - now > time::Duration::days(365))
    }
}

/// Why no signature counts, from the least telling cause to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    UnknownKeys(Vec<String>),
    WeakHash,
    Mismatch,
    BeforeItsKey(KeyName),
    SignatureExpired(OffsetDateTime),
    NotForSigning(KeyName),
    NoBackSignature(KeyName),
    Revoked(KeyName),
    Expired(KeyName, OffsetDateTime),
}

const ARMOUR: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";

impl Keyring {
    pub const EMPTY: Self = Self(Vec::new());

    /// Reads binary keys, or any number of armoured blocks.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let mut keys = Vec::new();
        for block in text.split(ARMOUR).skip(1) {
            let block = format!("{ARMOUR}{}\n", crate::model::wording::join(block.lines().map(str::trim), "\n"));
            keys.extend(
                SignedPublicKey::from_string_many(&block).into_iter().flat_map(|(keys, _)| keys).map_while(Result::ok),
            );
        }
        if !text.contains(ARMOUR) {
            // gpg and apt-key put trust packets between a key's parts, and the crate's key parser stops at the first.
            let is_part =
                |packet: &Packet| !matches!(packet, Packet::Trust(_) | Packet::Marker(_) | Packet::Padding(_));
            let parts = PacketParser::new(bytes).take(1_000_000).flatten().filter(is_part);
            keys.extend(SignedPublicKey::from_packets(parts.map(Ok).peekable()).take(10_000).flatten());
        }
        if keys.is_empty() {
            return Err("it holds no OpenPGP public key; export one with `gpg --export --armor`".to_owned());
        }
        let origin = Sha256::of(bytes);
        let key = |signed: SignedPublicKey| {
            Arc::new(Key { fingerprint: fingerprint(&signed.primary_key), origin: origin.clone(), signed })
        };
        Ok(Self(keys.into_iter().map(key).collect()))
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn fingerprints(&self) -> Vec<String> {
        self.0.iter().map(|key| key.fingerprint.clone()).collect()
    }

    /// Only the keys whose primary key or a subkey has one of these fingerprints.
    pub fn only(&self, wanted: &[&str]) -> Self {
        let is_wanted =
            |theirs: String| wanted.iter().any(|one| one.trim_end_matches('!').eq_ignore_ascii_case(&theirs));
        let fits = |key: &&Arc<Key>| {
            is_wanted(key.fingerprint.clone())
                || key.signed.public_subkeys.iter().any(|sub| is_wanted(fingerprint(&sub.key)))
        };
        // A copy that lacks the subkey may still hold the key's revocation.
        let chosen: Vec<&String> = self.0.iter().filter(fits).map(|key| &key.fingerprint).collect();
        Self(self.0.iter().filter(|key| chosen.contains(&&key.fingerprint)).cloned().collect())
    }

    /// Changes with any part of any key, such as a revocation.
    pub fn digest(&self) -> Sha256 {
        Sha256::of_value(&self.0.iter().map(|key| &key.origin).zip(self.fingerprints()).collect::<Vec<_>>())
    }

    pub fn armoured(&self) -> String {
        self.0.iter().filter_map(|key| key.signed.to_armored_string(Default::default()).ok()).collect()
    }

    /// As in apt, one good signature is enough, whatever others stand beside it.
    pub fn verify(
        &self,
        signatures: &[Signature],
        data: &[u8],
        verifier: Verifier,
        now: OffsetDateTime,
    ) -> Result<Signer, Refusal> {
        let keys: Vec<&SignedPublicKey> = self.0.iter().map(|key| &key.signed).collect();
        let mut refusal = Refusal::UnknownKeys(signatures.iter().filter_map(issuer).collect());
        let mut best: Option<Signer> = None;
        for signature in signatures {
            for (certificate, subkey) in Certificate::named_by(signature, &keys) {
                match certificate.check(subkey, signature, data, verifier, now) {
                    Err(cause) => refusal = refusal.max(cause),
                    Ok(signer) if signer.will_last(now) => return Ok(signer),
                    Ok(signer) => best = best.into_iter().chain([signer]).max_by_key(Signer::end),
                }
            }
        }
        best.ok_or(refusal)
    }
}

fn fingerprint(key: &impl KeyDetails) -> String {
    hex::encode_upper(key.fingerprint().as_bytes())
}

fn issuer(signature: &Signature) -> Option<String> {
    let long = signature.issuer_fingerprint().first().map(|fingerprint| hex::encode_upper(fingerprint.as_bytes()));
    long.or_else(|| signature.issuer_key_id().first().map(hex::encode_upper))
}

/// The signatures in a file or a header, armoured or not. Empty if it holds none.
pub fn signatures(bytes: &[u8]) -> Vec<Signature> {
    let all = pgp::composed::DetachedSignature::from_reader_many(bytes).into_iter().flat_map(|(all, _)| all);
    all.map_while(Result::ok).map(|one| one.signature).take(100).collect()
}

/// When a signature was made.
pub fn time_of(signature: &Signature) -> Option<OffsetDateTime> {
    certificate::created(signature)
}

/// A download of keys or signatures, unless it is empty or its armour breaks off.
pub fn whole(bytes: Vec<u8>) -> Option<Vec<u8>> {
    const START: &[u8] = b"-----BEGIN PGP";
    let is_armoured = START.starts_with(&bytes) || bytes.starts_with(START);
    let last = bytes.trim_ascii_end().rsplit(|byte| *byte == b'\n').next();
    let ends = memchr::memmem::find(&bytes, b"-----END PGP").is_some()
        && last.is_some_and(|line| !line.starts_with(b"-----END") || line.ends_with(b"-----"));
    (!is_armoured || ends).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use pgp::ser::Serialize as _;

    use super::*;

    #[test]
    fn the_trust_packets_of_gpgs_own_keyrings_hide_nothing() {
        let exported = &include_bytes!("../../../data/keys/debian-archive.gpg")[..];
        let mut with_trust = Vec::new();
        for packet in PacketParser::new(exported) {
            packet.unwrap().to_writer(&mut with_trust).unwrap();
            with_trust.extend([0xb0, 2, 0, 0]);
        }
        let keyring = Keyring::parse(&with_trust).unwrap();
        assert!(keyring.0.iter().any(|key| !key.signed.public_subkeys.is_empty()));
        assert!(keyring.armoured() == Keyring::parse(exported).unwrap().armoured());
    }
}
