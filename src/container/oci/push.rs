//! Writing blobs and manifests to a registry.
//!
//! A blob goes up in one request, which every registry takes. Artifact Registry takes no other way, and a token only has
//! to hold when the request starts.

use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::packed::{self, Packed};
use super::registry::{DOCKER_LIST, DOCKER_MANIFEST, Registry};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Failure, Rejection, Request};
use crate::host::console;
use crate::host::payload::Payload;
use crate::model::{Platform, Reference, Sha256, redact, wording};

/// The `errors` of a registry's answer, as the distribution specification has them.
fn errors_in(answer: &[u8]) -> Option<String> {
    let answer: Value = serde_json::from_slice(answer).ok()?;
    let text =
        |error: &Value| wording::join(["code", "message", "detail"].iter().filter_map(|key| error[key].as_str()), ": ");
    Some(wording::join(answer["errors"].as_array()?.iter().map(text), "; ")).filter(|text| !text.is_empty())
}

impl Registry<'_> {
    fn refusal(&self, Rejection { failure, explanation }: Rejection) -> anyhow::Error {
        let (said, registry) = (errors_in(&explanation), self.reference.registry());
        let has_login = || super::login(self.fetcher, self.reference).is_some();
        let help = match failure {
            Failure::Local(error) => return error.into(),
            Failure::Denied(..) if !has_login() => Some(format!("log in with `docker login {registry}`")),
            // With a login, a 403 may as well be for a quota or a tag that cannot be replaced.
            Failure::Denied(status, _) if status == StatusCode::UNAUTHORIZED || said.is_none() => {
                Some(format!("check the name, and that the user of `docker login {registry}` may push there"))
            }
            Failure::NotFound => {
                Some("check the name; some registries, such as ECR, need the repository to be created first".to_owned())
            }
            Failure::Transient(..) | Failure::RateLimited(_) => {
                Some("run the command again, which sends only what is missing".to_owned())
            }
            _ => None,
        };
        let said = said.map_or(String::new(), |said| format!("\nthe registry says: {}", console::printable(&said)));
        let refusal =
            Diagnostic::error(Code::Unavailable, redact(&format!("cannot push {}: {failure}{said}", self.reference)));
        help.into_iter().fold(refusal, Diagnostic::help).into()
    }

    /// Sends a request, and once more after answering a challenge.
    fn submit(&self, request: impl Fn() -> Request) -> Result<HeaderMap, Rejection> {
        match self.fetcher.submit(&request()) {
            Err(Rejection { failure: Failure::Denied(_, Some(challenge)), .. }) => {
                self.authorize(&challenge)?;
                self.fetcher.submit(&request())
            }
            other => other,
        }
    }

    /// Repeats `attempt` after transient failures.
    fn retrying<T>(&self, mut attempt: impl FnMut() -> Result<T, Rejection>) -> anyhow::Result<T> {
        let mut explanation = Vec::new();
        let result = self.fetcher.retrying(|| {
            attempt().map_err(|rejection| {
                explanation = rejection.explanation;
                rejection.failure
            })
        });
        result.map_err(|failure| self.refusal(Rejection { failure, explanation }))
    }

    /// An answer to HEAD has no text, so a refusal counts as absence and the write that follows tells why.
    fn has(&self, request: impl Fn() -> Request) -> Result<bool, Rejection> {
        match self.submit(request) {
            Err(Rejection { failure: Failure::NotFound | Failure::Denied(..), .. }) => Ok(false),
            other => other.map(|_| true),
        }
    }

    fn blob_head(&self, sha256: &Sha256) -> Request {
        Request { method: Method::HEAD, ..self.request(&format!("blobs/{}", sha256.digest())) }
    }

    /// Whether this machine gets a connection to the registry, whatever it answers.
    pub fn is_reachable(&self) -> bool {
        self.fetcher.can_connect(&self.manifest_request(Method::HEAD, self.reference.tag()))
    }

    pub fn has_blob(&self, sha256: &Sha256) -> anyhow::Result<bool> {
        self.retrying(|| self.has(|| self.blob_head(sha256)))
    }

    pub fn has_manifest(&self) -> anyhow::Result<bool> {
        self.retrying(|| self.has(|| self.manifest_request(Method::HEAD, self.reference.tag())))
    }

    fn start_upload(&self, query: &str) -> Result<HeaderMap, Rejection> {
        self.submit(|| Request {
            method: Method::POST,
            headers: vec![("Content-Length", "0".to_owned())],
            ..self.request(&format!("blobs/uploads/{query}"))
        })
    }

    /// Asks for a blob of another repository of this registry to be shared. Returns whether it now has the blob.
    pub fn mount(&self, sha256: &Sha256, from: &Reference) -> anyhow::Result<bool> {
        let query = format!("?mount={}&from={}", sha256.digest(), from.repository());
        let is_other = from.registry() == self.reference.registry() && from.repository() != self.reference.repository();
        // A registry may refuse, and the blob is then sent.
        Ok(is_other && self.start_upload(&query).is_ok() && self.has_blob(sha256)?)
    }

    fn upload(&self, sha256: &Sha256, payload: &Payload) -> Result<(), Rejection> {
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
            payload: Some(payload.clone()),
            ..Request::default()
        };
        self.submit(put).map(drop).map_err(|rejection| match rejection.failure {
            Failure::NotFound | Failure::RangeRefused => Rejection {
                failure: Failure::Transient("the registry has lost the upload".to_owned(), None),
                ..rejection
            },
            _ => rejection,
        })
    }

    /// After a break the upload starts anew, unless only the registry's answer was lost.
    pub fn put_blob(&self, sha256: &Sha256, payload: &Payload) -> anyhow::Result<()> {
        let mut is_first = true;
        self.retrying(|| match std::mem::take(&mut is_first) || !self.has(|| self.blob_head(sha256))? {
            true => self.upload(sha256, payload),
            false => Ok(()),
        })
    }

    /// Returns the manifest's digest.
    fn put_manifest(&self, kind: &str, body: Vec<u8>) -> anyhow::Result<Sha256> {
        let put = || Request {
            method: Method::PUT,
            headers: vec![("Content-Type", kind.to_owned())],
            body: body.clone(),
            ..self.request(&format!("manifests/{}", self.reference.tag()))
        };
        self.retrying(|| self.submit(put)).map(|_| Sha256::of(&body))
    }

    /// Gives this reference's tag to an image whose layers the registry has. Until then nobody can pull a part of it.
    pub fn put_image(&self, image: &Packed) -> anyhow::Result<Sha256> {
        let sha256 = Sha256::of(&image.config);
        if !self.has_blob(&sha256)? {
            self.put_blob(&sha256, &Payload::of_bytes(&image.config[..]))?;
        }
        self.put_manifest(packed::MANIFEST, image.manifest())
    }

    /// Puts one index under this reference's tag, over images that were pushed under their own.
    pub fn put_index(&self, images: &[(Platform, Reference)]) -> anyhow::Result<Sha256> {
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
