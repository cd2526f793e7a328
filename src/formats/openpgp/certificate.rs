//! Whether a key vouches for a signature: the bindings, expiry and revocation that the `pgp` crate leaves to its caller.

use pgp::composed::SignedPublicKey;
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{KeyFlags, PublicKey, PublicSubkey, Signature, SignatureType};
use pgp::types::{KeyDetails, Tag};
use time::{Duration, OffsetDateTime};

use super::policy::{Objection, Verifier, least, worst};
use super::{KeyName, Refusal, Signer, fingerprint};

/// Every copy of one key. A file may hold several, and what any of them says counts.
pub struct Certificate<'a> {
    primary: &'a PublicKey,
    copies: Vec<&'a SignedPublicKey>,
}

impl<'a> Certificate<'a> {
    /// Those among `keys` that `signature` names, each with the subkey that it names.
    pub fn named_by(signature: &Signature, keys: &[&'a SignedPublicKey]) -> Vec<(Self, Option<&'a PublicSubkey>)> {
        let mut named: Vec<(&PublicKey, Option<&PublicSubkey>)> = Vec::new();
        for key in keys {
            let subkeys = key.public_subkeys.iter().map(|sub| &sub.key).filter(|sub| is_issuer(signature, *sub));
            for subkey in subkeys.map(Some).chain(is_issuer(signature, &key.primary_key).then_some(None)) {
                if !named.contains(&(&key.primary_key, subkey)) {
                    named.push((&key.primary_key, subkey));
                }
            }
        }
        let merged = |primary: &'a PublicKey| {
            let wanted = primary.fingerprint();
            Self { primary, copies: keys.iter().copied().filter(|key| key.fingerprint() == wanted).collect() }
        };
        named.into_iter().map(|(primary, subkey)| (merged(primary), subkey)).collect()
    }

    pub fn check(
        &self,
        subkey: Option<&PublicSubkey>,
        signature: &Signature,
        data: &[u8],
        verifier: Verifier,
        now: OffsetDateTime,
    ) -> Result<Signer, Refusal> {
        let primary = KeyName { primary: fingerprint(self.primary), subkey: None };
        let name = KeyName { subkey: subkey.map(fingerprint), ..primary.clone() };
        let (made, signature_ends) = self.check_signature(subkey, signature, data, &name, now)?;
        let mut revocations = self.copies.iter().flat_map(|copy| &copy.details.revocation_signatures);
        if revocations.any(|revocation| revocation.verify_key(self.primary).is_ok()) {
            return Err(Refusal::Revoked(primary));
        }

        let (by_users, direct) = self.self_signatures(now);
        let newest = by_users.first().or(direct.first());
        let mut expires = newest.and_then(|own| end_of(self.primary, own)).map(|end| (end, primary));
        let bound = by_users.iter().chain(&direct).map(|own| verifier.on_self_signature(own, made));
        let mut objections = vec![
            verifier.on_signature(signature),
            verifier.on_algorithm(self.primary.public_params()),
            least(bound).unwrap_or_else(|| verifier.on_unbound_key()),
        ];
        match subkey {
            // A key from before key flags has none, and may do anything.
            None if newest
                .map(|own| own.key_flags())
                .is_some_and(|flags| flags != KeyFlags::default() && !flags.sign()) =>
            {
                return Err(Refusal::NotForSigning(name));
            }
            None => {}
            Some(subkey) => {
                let bindings = self.bindings(subkey, &name, now)?;
                let end = bindings.first().and_then(|(binding, _)| end_of(subkey, binding));
                expires = expires.into_iter().chain(end.map(|end| (end, name.clone()))).min();
                let bound = bindings
                    .iter()
                    .map(|(binding, back)| worst([verifier.on_self_signature(binding, made), verifier.on_hash(back)]));
                objections.extend([verifier.on_algorithm(subkey.public_params()), least(bound).flatten()]);
            }
        }
        let objection: Option<Objection> = worst(objections);
        match expires {
            Some((end, part)) if end <= now => Err(Refusal::Expired(part, end)),
            _ => Ok(Signer { name, expires, signature_ends, objection }),
        }
    }

    /// What can be told of the signature without the key's history. Gives when it was made, and when it ends.
    fn check_signature(
        &self,
        subkey: Option<&PublicSubkey>,
        signature: &Signature,
        data: &[u8],
        name: &KeyName,
        now: OffsetDateTime,
    ) -> Result<(OffsetDateTime, Option<OffsetDateTime>), Refusal> {
        use HashAlgorithm::{Md5, Ripemd160, Sha1};
        if matches!(signature.hash_alg(), None | Some(Md5 | Sha1 | Ripemd160)) {
            return Err(Refusal::WeakHash);
        }
        let (verified, key_made) = match subkey {
            Some(subkey) => (signature.verify(subkey, data), subkey.created_at()),
            None => (signature.verify(self.primary, data), self.primary.created_at()),
        };
        verified.map_err(|_| Refusal::Mismatch)?;
        let made = created(signature).filter(|made| *made >= time_of(key_made));
        let made = made.ok_or_else(|| Refusal::BeforeItsKey(name.clone()))?;
        match signature_end(signature) {
            Some(end) if end <= now => Err(Refusal::SignatureExpired(end)),
            end => Ok((made, end)),
        }
    }

    /// The primary key's good signatures on its user IDs, and those on itself. Each list has the newest first.
    fn self_signatures(&self, now: OffsetDateTime) -> (Vec<&'a Signature>, Vec<&'a Signature>) {
        let (primary, details) = (self.primary, || self.copies.iter().map(|copy| &copy.details));
        let by_users = details().flat_map(|details| &details.users).flat_map(|user| {
            user.signatures.iter().filter(move |own| {
                own.typ() != Some(SignatureType::CertRevocation)
                    && is_issuer(own, primary)
                    && own.verify_certification(primary, Tag::UserId, &user.id).is_ok()
            })
        });
        let direct = details().flat_map(|details| &details.direct_signatures);
        (in_force(by_users, now), in_force(direct.filter(|own| own.verify_key(primary).is_ok()), now))
    }

    /// The signatures that make `subkey` a signing key of this one, newest first, each with the subkey's own consent.
    /// Without that back-signature, anyone could claim another's subkey and so the signatures that it has made.
    fn bindings(
        &self,
        subkey: &PublicSubkey,
        name: &KeyName,
        now: OffsetDateTime,
    ) -> Result<Vec<(&'a Signature, &'a Signature)>, Refusal> {
        let wanted = subkey.fingerprint();
        let copies = self.copies.iter().flat_map(|copy| &copy.public_subkeys);
        let (revocations, bindings): (Vec<_>, Vec<_>) = copies
            .filter(|copy| copy.key.fingerprint() == wanted)
            .flat_map(|copy| &copy.signatures)
            .filter(|own| own.verify_subkey_binding(self.primary, subkey).is_ok())
            .partition(|own| own.typ() == Some(SignatureType::SubkeyRevocation));
        if !revocations.is_empty() {
            return Err(Refusal::Revoked(name.clone()));
        }
        let bindings = in_force(bindings.into_iter(), now);
        if !bindings.first().is_some_and(|newest| newest.key_flags().sign()) {
            return Err(Refusal::NotForSigning(name.clone()));
        }
        let with_consent = |binding: &'a Signature| {
            let back = binding.embedded_signature().filter(|back| back.typ() == Some(SignatureType::KeyBinding))?;
            back.verify_primary_key_binding(subkey, self.primary).is_ok().then_some((binding, back))
        };
        let agreed: Vec<_> = bindings.into_iter().filter_map(with_consent).collect();
        if agreed.is_empty() { Err(Refusal::NoBackSignature(name.clone())) } else { Ok(agreed) }
    }
}

fn is_issuer(signature: &Signature, key: &impl KeyDetails) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

/// Newest first, and without those that have expired, unless all have: [`end_of`] then ends the key with the newest.
fn in_force<'a>(signatures: impl Iterator<Item = &'a Signature>, now: OffsetDateTime) -> Vec<&'a Signature> {
    let (expired, live): (Vec<_>, Vec<_>) =
        signatures.partition(|own| signature_end(own).is_some_and(|end| end <= now));
    let mut kept = if live.is_empty() { expired } else { live };
    kept.sort_by_key(|own| std::cmp::Reverse(created(own)));
    kept
}

/// OpenPGP counts seconds in 32 bits, so no sum of two is out of range.
fn time_of(time: pgp::types::Timestamp) -> OffsetDateTime {
    OffsetDateTime::UNIX_EPOCH + Duration::seconds(time.as_secs().into())
}

pub(super) fn created(signature: &Signature) -> Option<OffsetDateTime> {
    signature.created().map(time_of)
}

fn signature_end(signature: &Signature) -> Option<OffsetDateTime> {
    Some(created(signature)? + Duration::seconds(signature.signature_expiration_time()?.as_secs()?.into()))
}

/// When the key ends, according to one of its self-signatures.
fn end_of(key: &impl KeyDetails, own: &Signature) -> Option<OffsetDateTime> {
    let life = own.key_expiration_time().and_then(|life| life.as_secs());
    life.map(|life| time_of(key.created_at()) + Duration::seconds(life.into()))
        .into_iter()
        .chain(signature_end(own))
        .min()
}
