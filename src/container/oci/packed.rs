//! An image as the documents and files that registries and archives hold.

use std::io::{self, Read};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::host::payload::Payload;
use crate::model::{ImageConfig, Platform, Sha256};

pub const INDEX: &str = "application/vnd.oci.image.index.v1+json";
pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// Every image that pinforge assembles has this date, so that its ID does not tell when it was built.
const CREATED: &str = "1980-01-01T00:00:00Z";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}

impl Compression {
    pub fn of(start: &[u8]) -> Self {
        match start {
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ => Self::None,
        }
    }

    pub fn of_file(file: &Payload) -> io::Result<Self> {
        Ok(Self::of(&crate::model::limits::read_all(file.open()?.take(4), 4)?))
    }
}

/// How a manifest names a layer's file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Descriptor {
    pub sha256: Sha256,
    pub size: u64,
    pub compression: Compression,
}

#[derive(Clone)]
pub struct PackedLayer {
    pub descriptor: Descriptor,
    /// `None` for one that its receiver has.
    pub file: Option<Payload>,
}

#[derive(Clone)]
pub struct Packed {
    pub platform: Platform,
    pub config: Vec<u8>,
    pub layers: Vec<PackedLayer>,
}

/// The configuration of an image with these layers, each as the hash of its plain archive and what it holds.
pub fn config(platform: Platform, config: &ImageConfig, layers: &[(&Sha256, &str)]) -> Vec<u8> {
    let history: Vec<_> = layers.iter().map(|(_, what)| json!({"created": CREATED, "created_by": what})).collect();
    let rootfs =
        json!({"type": "layers", "diff_ids": layers.iter().map(|(hash, _)| hash.digest()).collect::<Vec<_>>()});
    let all = json!({"architecture": platform.arch(), "os": "linux", "created": CREATED, "config": config.to_json(), "history": history, "rootfs": rootfs});
    all.to_string().into_bytes()
}

pub(super) fn describe(kind: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": kind, "digest": Sha256::of(bytes).digest(), "size": bytes.len()})
}

impl Packed {
    pub fn manifest(&self) -> Vec<u8> {
        let layer = |PackedLayer { descriptor, .. }: &PackedLayer| {
            let ending = match descriptor.compression {
                Compression::None => "",
                Compression::Gzip => "+gzip",
                Compression::Zstd => "+zstd",
            };
            let kind = format!("application/vnd.oci.image.layer.v1.tar{ending}");
            json!({"mediaType": kind, "digest": descriptor.sha256.digest(), "size": descriptor.size})
        };
        let config = describe("application/vnd.oci.image.config.v1+json", &self.config);
        let layers: Vec<_> = self.layers.iter().map(layer).collect();
        json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": layers}).to_string().into_bytes()
    }
}
