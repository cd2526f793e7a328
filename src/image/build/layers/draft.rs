//! An image that is being made: a base, the layers on it, and its settings.

use std::sync::Arc;

use super::stored::Layers;
use crate::cache::records;
use crate::container::oci;
use crate::model::{ImageConfig, ImageRecord, LayerSize, Manifest, Platform, Sha256};

/// Where the layers below pinforge's own are.
pub enum Origin {
    Scratch,
    /// By the image's ID.
    Engine(String),
    Registry(ImageRecord, Manifest),
}

pub struct Base {
    pub origin: Origin,
    /// The hashes of their plain archives.
    pub layers: Vec<Sha256>,
}

#[derive(Clone)]
pub struct ImageDraft {
    pub platform: Platform,
    pub base: Arc<Base>,
    pub layers: Layers,
    pub config: ImageConfig,
}

impl ImageDraft {
    pub fn hashes(&self) -> Vec<&Sha256> {
        self.base.layers.iter().chain(self.layers.iter().map(|layer| &layer.sha256)).collect()
    }

    /// All that a command in it can see.
    pub fn view(&self) -> records::ImageView<'_> {
        let (variables, workdir) = (&self.config.env, &self.config.workdir);
        records::ImageView { platform: self.platform, layers: self.hashes(), variables, workdir }
    }

    /// A path in the image, which may be relative to its working folder.
    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.config.workdir) }
    }

    pub fn with(&self, layers: &Layers) -> Self {
        Self { layers: [&self.layers[..], layers].concat(), ..self.clone() }
    }

    pub fn descriptions(&self) -> impl Iterator<Item = &str> {
        self.base.layers.iter().map(|_| "the base").chain(self.layers.iter().map(|layer| &*layer.description))
    }

    /// The image's configuration, whose hash is its ID.
    pub fn document(&self) -> Vec<u8> {
        oci::config(
            self.platform,
            &self.config,
            &self.hashes().into_iter().zip(self.descriptions()).collect::<Vec<_>>(),
        )
    }

    pub fn sizes(&self) -> Vec<LayerSize> {
        let base = self.base.layers.first().map(|_| LayerSize { description: "the base".to_owned(), size: None });
        let own = self
            .layers
            .iter()
            .map(|layer| LayerSize { description: layer.description.clone(), size: Some(layer.size) });
        base.into_iter().chain(own).collect()
    }
}
