//! One build request: BuildKit on Docker, and the engine's own builder on Podman.

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, Write};
use std::path::PathBuf;

use bollard::BollardRequest;
use bollard::models::{BuildInfo, BuildInfoAux};
use bollard::query_parameters::BuildImageOptionsBuilder;
use futures_util::StreamExt;

use super::offer::offering;
use super::stream::{Body, sending};
use super::{Engine, PATIENT, failed};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Platform;

const LINES_KEPT: usize = 25;

pub struct BuildRequest {
    pub target: String,
    pub tag: String,
    pub args: HashMap<String, String>,
    pub labels: HashMap<String, String>,
    pub platform: Platform,
    /// `none`, `host` or `default`.
    pub network: String,
    pub no_cache: bool,
    pub secrets: Vec<(String, Secret)>,
}

#[derive(Clone)]
pub enum Secret {
    Variable(String),
    File(PathBuf),
}

pub enum Event<'a> {
    Instruction(&'a str),
    Output(&'a str),
}

pub enum BuildFailure {
    Step(StepFailure),
    Engine(Diagnostic),
}

/// The build itself failed, for this reason and after these lines.
pub struct StepFailure {
    pub reason: String,
    pub output: Vec<String>,
    pub cause: Option<Cause>,
}

/// What the system's own words in a build's output give away.
#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    OtherProcessor,
    DiskFull,
    NoNetwork,
}

impl BuildFailure {
    /// For a step with secrets, which it may have printed.
    pub fn without_output(mut self) -> Self {
        if let Self::Step(failure) = &mut self {
            failure.output = vec!["(the output of a step with secrets is not shown)".to_owned()];
        }
        self
    }

    pub(super) fn step(reason: &str, output: Vec<String>) -> Self {
        let signs = [
            ("exec format error", Cause::OtherProcessor),
            ("no space left on device", Cause::DiskFull),
            ("resolv", Cause::NoNetwork),
            ("network is unreachable", Cause::NoNetwork),
            ("bad address", Cause::NoNetwork),
            ("failed to connect", Cause::NoNetwork),
            ("unable to look up", Cause::NoNetwork),
            ("name resolution", Cause::NoNetwork),
            ("failed to clone", Cause::NoNetwork),
        ];
        let said = format!("{reason}\n{}", output.join("\n")).to_lowercase();
        let cause = signs.into_iter().find(|(words, _)| said.contains(words)).map(|(_, cause)| cause);
        let exit = ["exit code: ", "exit status "].iter().find_map(|sign| reason.rsplit_once(sign));
        let reason = exit.map_or(reason.to_owned(), |(_, code)| format!("it ended with exit code {code}"));
        Self::Step(StepFailure { reason, output, cause })
    }
}

enum Context {
    Sent(Body),
    /// An address that the engine fetches it from.
    At(String),
}

pub(super) struct Progress<'a> {
    report: &'a mut dyn FnMut(Event),
    announced: HashSet<String>,
    unfinished: Vec<u8>,
    last_lines: VecDeque<String>,
}

impl<'a> Progress<'a> {
    pub fn new(report: &'a mut dyn FnMut(Event)) -> Self {
        Self { report, announced: HashSet::new(), unfinished: Vec::new(), last_lines: VecDeque::new() }
    }

    pub fn failure(mut self, reason: &str) -> BuildFailure {
        self.output(b"\n");
        BuildFailure::step(reason, self.last_lines.into())
    }

    pub fn output(&mut self, bytes: &[u8]) {
        self.unfinished.extend_from_slice(bytes);
        while let Some(end) =
            memchr::memchr2(b'\n', b'\r', &self.unfinished).or((self.unfinished.len() > 4096).then_some(4096))
        {
            let line =
                String::from_utf8_lossy(&self.unfinished.drain(..=end).collect::<Vec<u8>>()).trim_end().to_owned();
            if !line.is_empty() {
                (self.report)(Event::Output(&line));
                self.last_lines.push_back(line);
            }
            if self.last_lines.len() > LINES_KEPT {
                self.last_lines.pop_front();
            }
        }
    }

    fn take(&mut self, info: BuildInfo) {
        self.output(info.stream.unwrap_or_default().as_bytes());
        if let Some(BuildInfoAux::BuildKit(status)) = info.aux {
            for vertex in status
                .vertexes
                .iter()
                .filter(|vertex| vertex.started.is_some() && !vertex.name.starts_with("[internal]"))
            {
                if self.announced.insert(vertex.digest.clone()) {
                    (self.report)(Event::Instruction(&vertex.name));
                }
            }
            status.logs.iter().for_each(|log| self.output(&log.msg));
        }
    }
}

impl Engine {
    /// Builds from the tar archive that `context` writes. On success the image is there under `request.tag`.
    pub fn build(
        &self,
        request: &BuildRequest,
        context: impl Fn(&mut dyn Write) -> io::Result<()> + Send + Sync,
        report: &mut dyn FnMut(Event),
    ) -> Result<(), BuildFailure> {
        let unreadable = |error: io::Error| {
            BuildFailure::Engine(Diagnostic::error(Code::System, format!("cannot send the build's files: {error}")))
        };
        let result = if request.secrets.is_empty() {
            let progress = Progress::new(report);
            let build = |files| self.runtime.block_on(self.stream_build(request, files, progress));
            match self.must_fetch_context().map_err(BuildFailure::Engine)? {
                true => offering(context, |address| build(Context::At(address.to_owned()))),
                false => sending(context, |body| build(Context::Sent(body))),
            }
            .map_err(unreadable)?
        } else {
            let mut bytes = Vec::new();
            context(&mut bytes).map_err(unreadable)?;
            self.runtime.block_on(self.build_with_secrets(request, bytes))
        };
        super::signals::yield_to_clean_up(self);
        result?;
        // A stream that is cut looks like one that has ended, so only the image proves success.
        let lost = || {
            Diagnostic::error(Code::NoEngine, "the engine ended the build without an image")
                .help("run the command again, which resumes from the last finished layer")
        };
        self.image(&request.tag).and_then(|image| image.map(drop).ok_or_else(lost)).map_err(BuildFailure::Engine)
    }

    async fn stream_build(
        &self,
        request: &BuildRequest,
        context: Context,
        mut progress: Progress<'_>,
    ) -> Result<(), BuildFailure> {
        let mut options = BuildImageOptionsBuilder::new()
            .dockerfile("Dockerfile")
            .t(&request.tag)
            .target(&request.target)
            .buildargs(&request.args)
            .labels(&request.labels)
            .nocache(request.no_cache)
            .rm(true)
            .forcerm(true);
        match request.network.as_str() {
            "default" => {}
            // Podman takes any word but its own for the default, which has a network.
            "none" if self.is_podman => options = options.networkmode("NetworkDisabled"),
            network => options = options.networkmode(network),
        }
        if self.platform != Some(request.platform) {
            options = options.platform(&request.platform.to_string());
        }
        let mut docker = self.docker.clone().with_timeout(PATIENT);
        if !self.is_podman {
            docker = docker.with_request_modifier(for_buildkit);
        }
        let (options, body) = match context {
            Context::Sent(body) => (options, bollard::body_try_stream(body)),
            Context::At(address) => (options.remote(&address), bollard::body_full(Default::default())),
        };
        let mut events = docker.build_image(options.build(), None, Some(body));
        while let Some(event) = events.next().await {
            match event {
                Ok(info) => progress.take(info),
                Err(bollard::errors::Error::DockerStreamError { error }) => return Err(progress.failure(error.trim())),
                Err(error) => return Err(BuildFailure::Engine(failed("build")(error))),
            }
        }
        Ok(())
    }
}

/// Makes a build request one for BuildKit. Told so itself, bollard would open a session through `/session` and `/grpc`,
/// which Docker deprecates. None is needed, since the engine has the base and the request has the files.
fn for_buildkit(mut request: BollardRequest) -> BollardRequest {
    let address = request.uri().to_string();
    let Some((path, query)) = address.split_once('?') else { return request };
    let others = query.split('&').filter(|pair| !pair.starts_with("version="));
    // What is left of a valid address, with this pair, is valid.
    if let Ok(changed) = format!("{path}?version=2&{}", crate::model::wording::join(others, "&")).parse() {
        *request.uri_mut() = changed;
    }
    request
}
