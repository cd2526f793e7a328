//! What an image's own apt holds against a signature that is good in itself.
//!
//! sqv's dates are those of apt's /usr/share/apt/default-sequoia.config, on top of Sequoia's standard policy.
//! gpgv's limits are apt's `APT::Key::Assert-Pubkey-Algo`.

use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureVersion};
use pgp::ser::Serialize as _;
use pgp::types::PublicParams;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use time::macros::datetime;

use super::certificate::created;

const ALWAYS: OffsetDateTime = OffsetDateTime::UNIX_EPOCH;
const END_OF_SHA1: OffsetDateTime = datetime!(2026-02-01 0:00 UTC);
const END_OF_RSA_2048: OffsetDateTime = datetime!(2030-02-01 0:00 UTC);

/// The program with which an image's apt checks signatures.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Verifier {
    /// In Debian 13 and later.
    Sqv,
    /// In Ubuntu, and in Debian up to 12.
    Gpgv { takes_dsa: bool, least_rsa_bits: u16 },
}

/// Why apt refuses a signature, and from when.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Objection {
    pub flaw: Flaw,
    #[serde(with = "time::serde::timestamp")]
    pub from: OffsetDateTime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
    /// The name of the hash of a self-signature.
    KeyHash(String),
    Sha224,
    Version3,
    Dsa,
    RsaBits(u16),
    NoSelfSignature,
    SelfSignedLater,
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::KeyHash(hash) => write!(f, "the key's self-signature uses {hash}"),
            Self::Sha224 => write!(f, "the Release file's signature uses SHA-224"),
            Self::Version3 => write!(f, "a signature is of OpenPGP's version 3"),
            Self::Dsa => write!(f, "the key is a DSA key"),
            Self::RsaBits(bits) => write!(f, "the key is an RSA key of only {bits} bits"),
            Self::NoSelfSignature => write!(f, "the key has no self-signature"),
            Self::SelfSignedLater => write!(f, "the key's self-signature is newer than the Release file's signature"),
        }
    }
}

impl Objection {
    fn new(flaw: Flaw, from: OffsetDateTime) -> Option<Self> {
        Some(Self { flaw, from })
    }
}

/// Where all must pass: the objection that holds first.
pub fn worst(all: impl IntoIterator<Item = Option<Objection>>) -> Option<Objection> {
    all.into_iter().flatten().min_by_key(|objection| objection.from)
}

/// Where any one will do: the verdict on that which lasts longest. `None` if there are none.
pub fn least(all: impl Iterator<Item = Option<Objection>>) -> Option<Option<Objection>> {
    all.max_by_key(|verdict| (verdict.is_none(), verdict.as_ref().map(|objection| objection.from)))
}

impl Verifier {
    pub(super) fn on_algorithm(self, key: &PublicParams) -> Option<Objection> {
        match (key, self) {
            (PublicParams::DSA(_), Self::Sqv | Self::Gpgv { takes_dsa: false, .. }) => {
                Objection::new(Flaw::Dsa, ALWAYS)
            }
            (PublicParams::RSA(rsa), _) => {
                // The modulus is written first, and starts with its length in bits.
                let bits = u16::from_be_bytes(*rsa.to_bytes().ok()?.first_chunk()?);
                let from = match self {
                    Self::Gpgv { least_rsa_bits, .. } => (bits < least_rsa_bits).then_some(ALWAYS),
                    Self::Sqv if bits < 2048 => Some(ALWAYS),
                    Self::Sqv => (bits < 3072).then_some(END_OF_RSA_2048),
                };
                Objection::new(Flaw::RsaBits(bits), from?)
            }
            _ => None,
        }
    }

    /// On the signature of the Release file, whose hash is none of the broken ones.
    pub(super) fn on_signature(self, signature: &Signature) -> Option<Objection> {
        let objection = self.on_hash(signature)?;
        let flaw = if objection.flaw == Flaw::Version3 { Flaw::Version3 } else { Flaw::Sha224 };
        Objection::new(flaw, objection.from)
    }

    /// sqv takes a key as it was when the Release file was signed, at `signed`.
    pub(super) fn on_self_signature(self, own: &Signature, signed: OffsetDateTime) -> Option<Objection> {
        if self == Self::Sqv && created(own) > Some(signed) {
            return Objection::new(Flaw::SelfSignedLater, ALWAYS);
        }
        self.on_hash(own)
    }

    pub(super) fn on_unbound_key(self) -> Option<Objection> {
        Objection::new(Flaw::NoSelfSignature, ALWAYS).filter(|_| self == Self::Sqv)
    }

    pub(super) fn on_hash(self, signature: &Signature) -> Option<Objection> {
        let hash = |name: &str, from| Objection::new(Flaw::KeyHash(name.to_owned()), from);
        match signature.hash_alg().filter(|_| self == Self::Sqv)? {
            HashAlgorithm::Md5 => hash("MD5", ALWAYS),
            HashAlgorithm::Ripemd160 => hash("RIPEMD-160", ALWAYS),
            HashAlgorithm::Sha1 => hash("SHA-1", END_OF_SHA1),
            HashAlgorithm::Sha224 => hash("SHA-224", END_OF_SHA1),
            _ if signature.version() == SignatureVersion::V3 => Objection::new(Flaw::Version3, END_OF_SHA1),
            _ => None,
        }
    }
}
