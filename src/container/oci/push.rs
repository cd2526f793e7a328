//! Writing blobs and manifests to a registry.

use std::path::Path;

use reqwest::Method;
use reqwest::header::{HeaderMap, LOCATION};
use serde_json::{Value, json};

use super::packed::{self, Packed};
use super::registry::{DOCKER_LIST, DOCKER_MANIFEST, Registry};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Request};
use crate::model::{Platform, Reference, Sha256};

impl Registry<'_> {
    fn refusal(&self, failure: Failure) -> Diagnostic {
        Diagnostic::error(Code::Unavailable, format!("cannot push {}: {failure}", self.reference))
            .help(format!("check the name, and your login: `docker login {}`", self.reference.registry()))
    }

    pub fn has_blob(&self, sha256: &Sha256) -> Result<bool, Diagnostic> {
        match self.call(|| Request { method: Method::HEAD, ..self.request(&format!("blobs/{}", sha256.digest())) }) {
            Err(Failure::NotFound) => Ok(false),
            other => other.map(|_| true).map_err(|failure| self.refusal(failure)),
        }
    }

    pub fn has_manifest(&self) -> Result<bool, Diagnostic> {
        match self.call(|| self.manifest_request(Method::HEAD, self.reference.tag())) {
            Err(Failure::NotFound) => Ok(false),
            other => other.map(|_| true).map_err(|failure| self.refusal(failure)),
        }
    }

    fn start_upload(&self, query: &str) -> Result<HeaderMap, Failure> {
        let post = || Request {
            method: Method::POST,
            headers: vec![("Content-Length", "0".to_owned())],
            ..self.request(&format!("blobs/uploads/{query}"))
        };
        Ok(self.call(post)?.1)
    }

    /// Asks for a blob of another repository of this registry to be shared. Returns whether it now has the blob.
    pub fn mount(&self, sha256: &Sha256, from: &Reference) -> Result<bool, Diagnostic> {
        let query = format!("?mount={}&from={}", sha256.digest(), from.repository());
        // A registry may refuse, and the blob is then sent.
        if from.registry() != self.reference.registry() || self.start_upload(&query).is_err() {
            return Ok(false);
        }
        self.has_blob(sha256)
    }

    fn upload(&self, sha256: &Sha256, body: Request) -> Result<(), Failure> {
        let (headers, own) = (self.start_upload("")?, url::Url::parse(&self.request("blobs/uploads/").url).ok());
        let place = headers.get(LOCATION).and_then(|place| own.as_ref()?.join(place.to_str().ok()?).ok());
        let mut place =
            place.ok_or_else(|| Failure::Refused("the registry names no place for the upload".to_owned()))?;
        place.query_pairs_mut().append_pair("digest", &sha256.digest());
        let is_own = own.is_some_and(|own| own.origin() == place.origin());
        let put = || Request {
            method: Method::PUT,
            url: place.to_string(),
            headers: vec![("Content-Type", "application/octet-stream".to_owned())],
            credential: self.request("").credential.filter(|_| is_own),
            ..body.clone()
        };
        self.call(put).map(drop)
    }

    pub fn put_blob(&self, sha256: &Sha256, file: &Path) -> Result<(), Diagnostic> {
        self.upload(sha256, Request { file: Some(file.to_owned()), ..Request::default() })
            .map_err(|failure| self.refusal(failure))
    }

    fn put_manifest(&self, kind: &str, body: Vec<u8>) -> Result<(), Diagnostic> {
        let put = || Request {
            method: Method::PUT,
            headers: vec![("Content-Type", kind.to_owned())],
            body: body.clone(),
            ..self.request(&format!("manifests/{}", self.reference.tag()))
        };
        self.call(put).map(drop).map_err(|failure| self.refusal(failure))
    }

    /// Gives this reference's tag to an image whose layers the registry has. Until then nobody can pull a part of it.
    pub fn put_image(&self, image: &Packed) -> Result<(), Diagnostic> {
        let sha256 = Sha256::of(&image.config);
        if !self.has_blob(&sha256)? {
            self.upload(&sha256, Request { body: image.config.clone(), ..Request::default() })
                .map_err(|failure| self.refusal(failure))?;
        }
        self.put_manifest(packed::MANIFEST, image.manifest())
    }

    /// Puts one index under this reference's tag, over images that were pushed under their own.
    pub fn put_index(&self, images: &[(Platform, Reference)]) -> Result<(), Diagnostic> {
        let mut entries = Vec::new();
        for (platform, image) in images {
            let bytes = self.raw_manifest(image.tag())?;
            let kind = serde_json::from_slice::<Value>(&bytes)
                .ok()
                .and_then(|manifest| Some(manifest["mediaType"].as_str()?.to_owned()));
            let mut entry = packed::describe(kind.as_deref().unwrap_or(packed::MANIFEST), &bytes);
            entry["platform"] = json!({"os": "linux", "architecture": platform.arch()});
            entries.push(entry);
        }
        let kind =
            if entries.iter().all(|entry| entry["mediaType"] == DOCKER_MANIFEST) { DOCKER_LIST } else { packed::INDEX };
        self.put_manifest(
            kind,
            json!({"schemaVersion": 2, "mediaType": kind, "manifests": entries}).to_string().into_bytes(),
        )
    }
}
