//! The hash by which every file, image and cache entry is known.

use std::io::{self, Read};

use sha2::Digest;

use super::checked_string;

checked_string!(
    /// A SHA-256 in lower-case hex. It is safe as a file name.
    Sha256,
    |text| match text.len() == 64 && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f')) {
        true => Ok(()),
        false => Err(format!("`{}` is not a SHA-256: 64 lower-case hex digits are needed", text.escape_debug())),
    }
);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(sha2::Sha256::digest(bytes)))
    }

    /// The hash of a value's JSON form. JSON cannot hold every value, such as a path that is not UTF-8, so what it
    /// refuses gets a hash that no other value has, and can only miss a cache.
    pub fn of_value(value: &impl serde::Serialize) -> Self {
        use std::hash::BuildHasher;
        serde_json::to_vec(value)
            .map_or_else(|_| Self::of(std::hash::RandomState::new().hash_one(0).to_le_bytes()), Self::of)
    }

    pub fn of_reader(mut reader: impl Read) -> io::Result<Self> {
        let (mut hasher, mut buffer) = (Hasher::default(), vec![0; 256 << 10]);
        loop {
            match reader.read(&mut buffer)? {
                0 => return Ok(hasher.finish()),
                length => hasher.update(&buffer[..length]),
            }
        }
    }

    /// As an OCI digest.
    pub fn digest(&self) -> String {
        format!("sha256:{self}")
    }

    /// Reads an OCI digest, `sha256:...`.
    pub fn from_digest(digest: &str) -> Result<Self, String> {
        digest
            .strip_prefix("sha256:")
            .and_then(|hex| hex.parse().ok())
            .ok_or_else(|| format!("`{digest}` is not a SHA-256 digest"))
    }

    pub fn short(&self) -> &str {
        &self[..12]
    }
}

/// For files and layers. On processors without SHA instructions, ring takes half the time of sha2.
pub struct Hasher(ring::digest::Context);

impl Default for Hasher {
    fn default() -> Self {
        Self(ring::digest::Context::new(&ring::digest::SHA256))
    }
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Sha256 {
        Sha256(hex::encode(self.0.finish()))
    }
}
