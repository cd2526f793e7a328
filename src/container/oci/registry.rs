//! The part of the OCI distribution API that pinforge needs: manifests, blobs and token authentication.

use std::sync::{Mutex, MutexGuard, PoisonError};

use reqwest::Method;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::login;
use super::packed::{INDEX as OCI_INDEX, MANIFEST as OCI_MANIFEST};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::settings::Credential;
use crate::fetch::{Failure, Fetcher, Request, Wanted};
use crate::model::{Blob, Manifest, Platform, Reference, Sha256, is_loopback, limits, redact};

pub(super) const DOCKER_LIST: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
pub(super) const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

pub struct Registry<'a> {
    pub(super) fetcher: &'a Fetcher,
    pub(super) reference: &'a Reference,
    base_url: String,
    /// What each token is asked for.
    actions: &'static str,
    authorization: Mutex<Option<Credential>>,
}

/// Plain HTTP is for loopback alone.
pub(super) fn address(reference: &Reference) -> String {
    match reference.registry() {
        _ if reference.is_on_docker_hub() => "https://registry-1.docker.io".to_owned(),
        host if is_loopback(host) => format!("http://{host}"),
        host => format!("https://{host}"),
    }
}

impl<'a> Registry<'a> {
    /// For reading, through the user's mirror of the registry if there is one.
    pub fn new(fetcher: &'a Fetcher, reference: &'a Reference) -> Self {
        let mirror = fetcher
            .settings
            .registry_mirrors
            .get(reference.registry())
            .map(|mirror| mirror.trim_end_matches('/').to_owned());
        Self { base_url: mirror.unwrap_or_else(|| address(reference)), ..Self::origin(fetcher, reference) }
    }

    pub fn origin(fetcher: &'a Fetcher, reference: &'a Reference) -> Self {
        Self { fetcher, reference, base_url: address(reference), actions: "pull", authorization: Mutex::default() }
    }

    /// Its first token already allows pushing, since Quay creates a repository only for such a token.
    pub fn for_pushing(fetcher: &'a Fetcher, reference: &'a Reference) -> Self {
        Self { actions: "pull,push", ..Self::origin(fetcher, reference) }
    }

    fn authorization(&self) -> MutexGuard<'_, Option<Credential>> {
        self.authorization.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_mirror(&self) -> bool {
        self.base_url != address(self.reference)
    }

    pub(super) fn request(&self, path: &str) -> Request {
        let url = format!("{}/v2/{}/{path}", self.base_url, self.reference.repository());
        Request { credential: self.authorization().clone(), ..Request::get(url) }
    }

    /// Sends a request, and once more after answering a challenge.
    pub(super) fn call(&self, request: impl Fn() -> Request) -> Result<(Vec<u8>, HeaderMap), Failure> {
        let send = || self.fetcher.bytes(&request(), limits::METADATA_BYTES);
        match send() {
            Err(Failure::Denied(_, Some(challenge))) => self.authorize(&challenge).and_then(|()| send()),
            other => other,
        }
    }

    pub(super) fn authorize(&self, challenge: &str) -> Result<(), Failure> {
        // A mirror is another host, and does not get the origin's login.
        let own = || {
            if self.base_url == address(self.reference) {
                login(self.fetcher, self.reference)
            } else {
                self.fetcher.settings.credential(&self.base_url)
            }
        };
        let parameter =
            |name: &str| challenge.split_once(&format!("{name}=\"")).and_then(|(_, rest)| rest.split('"').next());
        let Some(realm) = parameter("realm").filter(|_| challenge.to_lowercase().starts_with("bearer")) else {
            *self.authorization() = own();
            return Ok(());
        };
        let mut url = url::Url::parse(realm)
            .map_err(|error| Failure::Refused(format!("the registry names a broken token address: {error}")))?;
        let own_scope = format!("repository:{}:{}", self.reference.repository(), self.actions);
        let is_other = |scope: &&str| {
            !scope.is_empty() && !scope.starts_with(&format!("repository:{}:", self.reference.repository()))
        };
        let asked: Vec<&str> = parameter("scope").into_iter().flat_map(|all| all.split(' ')).collect();
        let scopes: Vec<&str> = match self.actions {
            "pull" if !asked.is_empty() => asked,
            _ => [&*own_scope].into_iter().chain(asked.into_iter().filter(is_other)).collect(),
        };
        let scopes = scopes.into_iter().map(|scope| ("scope", scope));
        let pairs: Vec<_> = [("service", parameter("service").unwrap_or(""))].into_iter().chain(scopes).collect();
        let is_private = url.scheme() == "https" || is_loopback(url.authority());
        let request = match is_private.then(own).flatten() {
            Some(Credential::Refresh(token)) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "pinforge"), ("refresh_token", &token)];
                let body = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(pairs)
                    .extend_pairs(grant)
                    .finish()
                    .into_bytes();
                Request {
                    method: Method::POST,
                    headers: vec![("Content-Type", "application/x-www-form-urlencoded".to_owned())],
                    body,
                    ..Request::get(url)
                }
            }
            credential => {
                Request { credential, ..Request::get(url.query_pairs_mut().extend_pairs(pairs).finish().as_str()) }
            }
        };
        let (answer, _) = self.fetcher.bytes(&request, 1 << 20).map_err(|failure| match failure {
            Failure::Denied(status, _) => Failure::Denied(status, None),
            Failure::RateLimited(_) => failure,
            _ => Failure::Refused(format!("the registry gave no token: {failure}")),
        })?;
        let answer: Value = serde_json::from_slice(&answer)
            .map_err(|error| Failure::Refused(format!("the registry's token cannot be read: {error}")))?;
        let token = answer["token"]
            .as_str()
            .or(answer["access_token"].as_str())
            .ok_or_else(|| Failure::Refused("the registry gave no token".to_owned()))?;
        *self.authorization() = Some(Credential::Token(token.to_owned()));
        Ok(())
    }

    /// A registry refuses strangers and limits their rate, and a login mends both.
    fn outage(&self, failure: &Failure, what: String) -> Diagnostic {
        let is_mirror = self.is_mirror();
        let outage = if is_mirror { failure.outage_at(what, &self.base_url) } else { failure.outage(what) };
        let log_in = match is_mirror {
            true => {
                let address = redact(&self.base_url);
                let host = address.split('/').nth(2).unwrap_or(&address);
                format!("log in to the mirror {host} with `credentials` in your settings (docs/settings.md)")
            }
            false if self.reference.is_on_docker_hub() => "log in with `docker login`".to_owned(),
            false => format!("log in with `docker login {}`", self.reference.registry()),
        };
        match failure {
            Failure::Denied(..) => outage.help(format!("{log_in}, as a user who may pull it")),
            Failure::RateLimited(_) => {
                let mirror = if is_mirror { "take another mirror" } else { "set a mirror (docs/settings.md)" };
                outage.help(format!("{log_in}, which raises the limit; or {mirror}, or try again later"))
            }
            _ => outage,
        }
    }

    pub(super) fn manifest_request(&self, method: Method, name: &str) -> Request {
        let accept = [OCI_INDEX, DOCKER_LIST, OCI_MANIFEST, DOCKER_MANIFEST].join(", ");
        Request { method, headers: vec![("Accept", accept)], ..self.request(&format!("manifests/{name}")) }
    }

    fn manifest_name(&self) -> String {
        self.reference.digest().map_or(self.reference.tag().to_owned(), |digest| format!("sha256:{digest}"))
    }

    /// The digest of what the reference names. Docker Hub counts a GET against the user's pulls, and a HEAD not.
    pub fn digest(&self, platform: Platform) -> Result<Sha256, Diagnostic> {
        let told = |(_, headers): (_, HeaderMap)| {
            Sha256::from_digest(headers.get("Docker-Content-Digest")?.to_str().ok()?).ok()
        };
        match self.call(|| self.manifest_request(Method::HEAD, &self.manifest_name())).ok().and_then(told) {
            Some(digest) => Ok(digest),
            None => Ok(self.manifest(platform)?.digest),
        }
    }

    pub(super) fn raw_manifest(&self, name: &str) -> Result<Vec<u8>, Diagnostic> {
        let missing = |help: &str| {
            Diagnostic::error(Code::BaseMissing, format!("the registry has no image {}", self.reference)).help(help)
        };
        match self.call(|| self.manifest_request(Method::GET, name)).map(|(bytes, _)| bytes) {
            Ok(bytes) if name.starts_with("sha256:") && name != format!("sha256:{}", Sha256::of(&bytes)) => {
                Err(Failure::WrongBytes(Some(Sha256::of(&bytes))).outage(format!("the manifest of {}", self.reference)))
            }
            Ok(bytes) => Ok(bytes),
            Err(Failure::NotFound) => Err(missing("check its name and tag; NVIDIA, among others, deletes old tags")),
            // Docker Hub answers so for a repository that does not exist.
            Err(Failure::Denied(..)) if self.reference.is_on_docker_hub() && !self.is_mirror() => {
                Err(missing("check its name, or log in with `docker login` if it is private"))
            }
            Err(failure) => Err(self.outage(&failure, format!("the image {}", self.reference))),
        }
    }

    pub fn manifest(&self, platform: Platform) -> Result<Manifest, Diagnostic> {
        let broken = || {
            self.outage(
                &Failure::Refused("the registry's answer is no image manifest".to_owned()),
                format!("the image {}", self.reference),
            )
        };
        let parse = |bytes: &[u8]| serde_json::from_slice::<Value>(bytes).map_err(|_| broken());
        let bytes = self.raw_manifest(&self.manifest_name())?;
        let blob = |descriptor: &Value| {
            Some(Blob {
                sha256: Sha256::from_digest(descriptor["digest"].as_str()?).ok()?,
                size: descriptor["size"].as_u64()?,
            })
        };
        // An index may hold others, which need not name a platform. The first image that fits is taken, depth first.
        let (mut pending, mut read) = (vec![(parse(&bytes)?, true)], 0);
        let manifest = loop {
            let (mut next, is_fetched) = pending.pop().ok_or_else(|| no_platform(self.reference, platform))?;
            if !is_fetched {
                read += 1;
                if read > limits::CHAIN_DEPTH {
                    return Err(Diagnostic::exceeded(format!(
                        "the index of {} leads to too many others",
                        self.reference
                    )));
                }
                next = parse(&self.raw_manifest(&format!("sha256:{}", blob(&next).ok_or_else(broken)?.sha256))?)?;
            }
            let Some(entries) = next["manifests"].as_array() else { break next };
            let mut fitting: Vec<(u8, &Value)> =
                entries.iter().filter_map(|entry| Some((rank(entry, platform)?, entry))).collect();
            fitting.sort_by_key(|(rank, _)| *rank);
            pending.extend(fitting.into_iter().rev().map(|(_, entry)| (entry.clone(), false)));
        };
        let layers =
            manifest["layers"].as_array().and_then(|layers| layers.iter().map(blob).collect()).ok_or_else(broken)?;
        Ok(Manifest { digest: Sha256::of(&bytes), config: blob(&manifest["config"]).ok_or_else(broken)?, layers })
    }

    pub fn blobs(&self, blobs: &[Blob]) -> Result<Vec<std::path::PathBuf>, Diagnostic> {
        let label = |blob: &Blob| format!("layer {} of {}", blob.sha256.short(), self.reference);
        if let Some(huge) = blobs.iter().find(|blob| blob.size > limits::LAYER_BYTES) {
            return Err(Diagnostic::exceeded(format!(
                "{} is larger than {} GiB",
                label(huge),
                limits::LAYER_BYTES >> 30
            )));
        }
        let attempt = || {
            let wanted = |blob: &Blob| {
                let request = self.request(&format!("blobs/sha256:{}", blob.sha256));
                Wanted {
                    label: label(blob),
                    sha256: blob.sha256.clone(),
                    size: Some(blob.size),
                    request,
                    fallback: Vec::new(),
                }
            };
            let results = self.fetcher.fetch_all(&blobs.iter().map(wanted).collect::<Vec<_>>());
            results
                .into_iter()
                .zip(blobs)
                .filter_map(|(result, blob)| Some(result?.map_err(|failure| (failure, blob))))
                .collect::<Result<Vec<_>, _>>()
        };
        // A token can run out during a long download, and then again. A new one is asked for as long as the last got further.
        let (mut result, mut reached) = (attempt(), None);
        while let Err((Failure::Denied(_, Some(challenge)), _)) = &result {
            let now = Some(blobs.iter().map(|blob| self.fetcher.bytes_held(&blob.sha256)).sum::<u64>());
            if now <= reached || self.authorize(challenge).is_err() {
                break;
            }
            (result, reached) = (attempt(), now);
        }
        result.map_err(|(failure, blob)| self.outage(&failure, label(blob)))
    }

    pub fn blob(&self, blob: &Blob) -> Result<std::path::PathBuf, Diagnostic> {
        self.blobs(std::slice::from_ref(blob))?
            .pop()
            .ok_or_else(|| Failure::NotFound.outage(format!("a file of {}", self.reference)))
    }
}

pub fn no_platform(reference: &Reference, platform: Platform) -> Diagnostic {
    Diagnostic::error(Code::BaseMissing, format!("{reference} has no image for {platform}"))
        .help("drop that platform, or choose another base")
}

/// How well an entry of an index suits `platform`, the best lowest. The plainest variant runs on the most machines.
fn rank(entry: &Value, platform: Platform) -> Option<u8> {
    let theirs = &entry["platform"];
    if theirs.is_null() {
        return matches!(entry["mediaType"].as_str(), Some(OCI_INDEX | DOCKER_LIST)).then_some(1);
    }
    let rank = match (platform, theirs["variant"].as_str()) {
        (_, None | Some("")) | (Platform::Amd64, Some("v1")) | (Platform::Arm64, Some("v8" | "v8.0")) => 0,
        (Platform::Amd64, Some("v2")) => 2,
        (Platform::Amd64, Some("v3")) => 3,
        _ => 4,
    };
    (theirs["os"] == "linux" && theirs["architecture"] == platform.arch()).then_some(rank)
}
