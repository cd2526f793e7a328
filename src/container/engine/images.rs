//! Looking at, naming, moving and removing images.

use std::io::{self, Read, Write};

use bollard::query_parameters as query;
use futures_util::{StreamExt, TryStreamExt};

use super::stream::{Receiver, sending};
use super::{Engine, PATIENT, failed, is_missing};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::settings::Credential;
use crate::model::{ImageConfig, LayerSize, Platform, Reference, Sha256};

#[derive(Clone)]
pub struct Image {
    pub id: String,
    pub platform: Option<Platform>,
    /// `repository@digest` for each registry that it came from or went to.
    pub repo_digests: Vec<String>,
    pub tags: Vec<String>,
    pub layers: Vec<String>,
    pub config: ImageConfig,
}

impl Image {
    /// The shortest that another program can find it by.
    pub fn name(&self) -> &str {
        self.tags.iter().min_by_key(|tag| tag.len()).unwrap_or(&self.id)
    }
}

impl Engine {
    pub fn image(&self, name: &str) -> Result<Option<Image>, Diagnostic> {
        let inspected = match self.runtime.block_on(self.docker.inspect_image(name)) {
            Err(error) if is_missing(&error) => return Ok(None),
            other => other.map_err(failed(format!("inspect the image {name}")))?,
        };
        let broken = |why: &dyn std::fmt::Display| {
            Diagnostic::error(Code::NoEngine, format!("the engine's answer about {name} cannot be read: {why}"))
        };
        let config = serde_json::to_value(inspected.config).and_then(|config| ImageConfig::from_json(&config));
        Ok(Some(Image {
            id: inspected.id.ok_or_else(|| broken(&"it has no ID"))?,
            platform: inspected.architecture.and_then(|arch| arch.parse().ok()),
            repo_digests: inspected.repo_digests.into_iter().flatten().collect(),
            tags: inspected.repo_tags.into_iter().flatten().collect(),
            layers: inspected.root_fs.and_then(|root| root.layers).into_iter().flatten().collect(),
            config: config.map_err(|error| broken(&error))?,
        }))
    }

    /// The image that was just put into the engine under this name.
    pub fn new_image(&self, name: &str) -> Result<Image, Diagnostic> {
        self.image(name)?.ok_or_else(|| {
            Diagnostic::error(Code::NoEngine, "the image was removed from the engine as it was built")
                .help("run the command again")
        })
    }

    pub fn tag(&self, image: &str, name: &Reference) -> Result<(), Diagnostic> {
        let options = query::TagImageOptionsBuilder::new().repo(name.name()).tag(name.tag()).build();
        self.runtime
            .block_on(self.docker.tag_image(image, Some(options)))
            .map_err(failed(format!("tag the image as {name}")))
    }

    /// Removes a name, and the image with its last one. Returns whether it is gone; one that is in use stays.
    pub fn untag(&self, name: &str) -> bool {
        let removed = self.runtime.block_on(self.docker.remove_image(name, None::<query::RemoveImageOptions>, None));
        removed.as_ref().err().is_none_or(is_missing)
    }

    /// Loads an archive in the format of `docker save`.
    pub fn load(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send) -> anyhow::Result<()> {
        let docker = self.docker.clone().with_timeout(PATIENT);
        let options = query::ImportImageOptionsBuilder::new().quiet(true).build();
        let loaded = sending(write, |body| {
            self.runtime
                .block_on(docker.import_image(options, bollard::body_try_stream(body), None).try_collect::<Vec<_>>())
        });
        super::signals::yield_to_clean_up(self);
        loaded?.map_err(failed("load an image into the engine"))?;
        Ok(())
    }

    /// The hash in each name that [`Reference::layer`] has given.
    pub fn layer_hashes(&self) -> Result<Vec<Sha256>, Diagnostic> {
        let name = Reference::layer(&Sha256::of(""));
        let filters = std::collections::HashMap::from([("reference", vec![name.name()])]);
        let options = query::ListImagesOptionsBuilder::new().filters(&filters).build();
        // The containerd store fails the whole list while another process removes any image.
        let list = || self.runtime.block_on(self.docker.list_images(Some(options.clone())));
        let again = |result: Result<_, _>, round: u64| {
            result.or_else(|_| {
                std::thread::sleep(std::time::Duration::from_millis(100 * round));
                list()
            })
        };
        let images = (0..5).fold(list(), again).map_err(failed("list the images"))?;
        let tags = images.iter().flat_map(|image| &image.repo_tags);
        Ok(tags.filter_map(|tag| tag.strip_prefix(name.name())?.strip_prefix(':')?.parse().ok()).collect())
    }

    /// What made each layer of an image that has any bytes, from the bottom.
    pub fn history(&self, image: &str) -> Result<Vec<LayerSize>, Diagnostic> {
        let all = self.runtime.block_on(self.docker.image_history(image)).map_err(failed("read an image's history"))?;
        let layers = all.into_iter().rev().filter(|entry| entry.size > 0);
        Ok(layers
            .map(|entry| LayerSize {
                description: entry.created_by.trim_end_matches(" # buildkit").to_owned(),
                size: Some(entry.size.unsigned_abs()),
            })
            .collect())
    }

    pub fn save(&self, image: &str) -> Result<impl Read, Diagnostic> {
        let docker = self.docker.clone().with_timeout(PATIENT);
        Receiver::open(self, docker.export_image(image).boxed()).map_err(failed(format!("save the image {image}")))
    }

    /// It fails once the engine has reported nothing for `patience`.
    pub fn push(
        &self,
        name: &Reference,
        credential: Option<Credential>,
        patience: std::time::Duration,
    ) -> Result<(), Diagnostic> {
        let mut credentials =
            bollard::auth::DockerCredentials { serveraddress: Some(name.registry().to_owned()), ..Default::default() };
        match credential {
            Some(Credential::Password { user, password }) => {
                (credentials.username, credentials.password) = (Some(user), Some(password))
            }
            Some(Credential::Token(token)) => credentials.registrytoken = Some(token),
            Some(Credential::Refresh(token)) => credentials.identitytoken = Some(token),
            None => {}
        }
        // bollard encodes this header in plain base64, and the engine decodes it as URL-safe base64.
        let docker = self.docker.clone().with_timeout(PATIENT).with_request_modifier(|mut request| {
            let safe = request
                .headers()
                .get("X-Registry-Auth")
                .and_then(|value| value.to_str().ok()?.replace('+', "-").replace('/', "_").parse().ok());
            safe.map(|value| request.headers_mut().insert("X-Registry-Auth", value));
            request
        });
        let options = query::PushImageOptionsBuilder::new().tag(name.tag()).build();
        let mut reports = docker.push_image(name.name(), Some(options), Some(credentials)).boxed();
        let silent =
            |_| Diagnostic::error(Code::Unavailable, format!("cannot push {name}: the registry has gone silent"));
        self.runtime.block_on(async {
            while let Some(report) = tokio::time::timeout(patience, reports.next()).await.map_err(silent)? {
                report.map_err(failed(format!("push {name}")))?;
            }
            Ok(())
        })
    }
}
