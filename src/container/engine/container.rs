//! Containers that cannot outlive pinforge.
//!
//! A container's first process is a shell that only waits on pinforge's connection, and commands run beside it. However
//! pinforge ends, even by SIGKILL, the connection closes, the shell exits and the engine removes the container.

use std::collections::HashMap;
use std::io::Read;
use std::pin::Pin;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::{self, ContainerCreateBody, ExecConfig, HostConfig};
use bollard::{Docker, query_parameters as query};
use futures_util::{Stream, StreamExt};
use tokio::io::AsyncWrite;

use super::stream::Receiver;
use super::{Bind, Engine, cause, failed, is_missing, signals};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::{Gpus, Sha256, Size, limits};

const LABEL: &str = "pinforge.container";
const LINKS_FOLLOWED: usize = 16;
const OUTPUT_KEPT: usize = 4 << 20;
pub(super) const PID_FILE: &str = "/dev/shm/.pinforge-pid";

#[derive(Clone, Default)]
pub struct ContainerSpec {
    pub image: String,
    pub mounts: Vec<Bind>,
    pub volumes: Vec<Volume>,
    /// A folder that is on no disk.
    pub in_memory: Option<String>,
    pub network: Option<String>,
    pub gpus: Option<Gpus>,
    pub shm_size: Option<Size>,
    pub privileged: bool,
    pub capabilities: Vec<String>,
    /// A script that runs as root before any command.
    pub prepare: String,
    pub hostname: Option<String>,
    /// Every command is in these groups too.
    pub groups: Vec<u32>,
}

/// A folder that the engine keeps.
#[derive(Clone)]
pub struct Volume {
    /// What it is known by. With none, it goes with the container.
    pub hash: Option<Sha256>,
    pub path: String,
}

fn volume_name(hash: &Sha256) -> String {
    format!("pinforge-{hash}")
}

#[derive(Clone, Default)]
pub struct Exec {
    pub argv: Vec<String>,
    /// `NAME=value`, on top of the image's.
    pub env: Vec<String>,
    /// Empty for root.
    pub user: String,
    pub workdir: Option<String>,
    pub tty: bool,
}

impl Exec {
    pub fn script(script: &str) -> Self {
        Self { argv: ["/bin/sh", "-ec", script].map(str::to_owned).into(), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Output {
    /// `None` if it ran past its time limit.
    pub code: Option<i64>,
    pub stdout: String,
    pub stderr: String,
}

pub(super) type Input = Pin<Box<dyn AsyncWrite + Send>>;
pub(super) type Frames = Pin<Box<dyn Stream<Item = Result<LogOutput, Error>> + Send>>;

pub struct Container<'a> {
    pub(super) engine: &'a Engine,
    pub(super) name: String,
    /// What its `prepare` script printed.
    pub prepared: String,
    /// `NAME=value` for every command, below its own.
    device_env: Vec<String>,
    /// The connection to the waiting shell, which takes the names of signals to pass on.
    pub(super) line: std::sync::Mutex<Option<(Input, Frames)>>,
}

pub(super) async fn remove(docker: &Docker, name: &str) {
    let options = query::RemoveContainerOptionsBuilder::new().force(true).v(true).build();
    // The engine refuses while it is removing the container itself, so ask until it is gone.
    for _ in 0..200 {
        match docker.remove_container(name, Some(options.clone())).await {
            Err(Error::DockerResponseServerError { status_code: 409, .. }) => {
                tokio::time::sleep(Duration::from_millis(20)).await
            }
            _ => return,
        }
    }
}

impl Engine {
    /// A container that is not started, whose files can be read.
    pub fn create(&self, spec: &ContainerSpec) -> Result<Container<'_>, Diagnostic> {
        let container = Container {
            engine: self,
            name: super::unique_name(),
            prepared: String::new(),
            device_env: Vec::new(),
            line: None.into(),
        };
        let script = format!(
            "{}\necho ready\nwhile read -r name; do read -r pid <{PID_FILE} && kill -s \"$name\" -- \"-$pid\" 2>/dev/null || kill -s \"$name\" \"$pid\"; done >/dev/null 2>&1",
            spec.prepare
        );
        let body = ContainerCreateBody {
            image: Some(spec.image.clone()),
            entrypoint: Some(vec!["/bin/sh".to_owned(), "-c".to_owned(), script]),
            cmd: Some(Vec::new()),
            user: Some("0:0".to_owned()),
            hostname: spec.hostname.clone(),
            labels: Some(HashMap::from([(LABEL.to_owned(), String::new())])),
            open_stdin: Some(true),
            stdin_once: Some(true),
            attach_stdin: Some(true),
            healthcheck: Some(models::HealthConfig { test: Some(vec!["NONE".to_owned()]), ..Default::default() }),
            host_config: Some(self.host_config(spec)?),
            ..Default::default()
        };
        let options = query::CreateContainerOptionsBuilder::new().name(&container.name).build();
        let created = self.runtime.block_on(async {
            let _creating = signals::CREATING.read().await;
            signals::track(&container.name);
            self.docker.create_container(Some(options), body).await
        });
        created.map(|_| container).map_err(self.refused(spec, "create a container"))
    }

    /// Docker looks for the GPUs when it starts a container, and Podman at an earlier step.
    fn refused(&self, spec: &ContainerSpec, action: &str) -> impl Fn(Error) -> Diagnostic {
        move |error| {
            let is_answer = spec.gpus.is_some() && matches!(error, Error::DockerResponseServerError { .. });
            is_answer.then(|| self.gpu_failure(&cause(&error))).flatten().unwrap_or_else(|| failed(action)(error))
        }
    }

    fn host_config(&self, spec: &ContainerSpec) -> Result<HostConfig, Diagnostic> {
        let bind = |mount: &Bind| models::Mount {
            typ: Some(models::MountType::BIND),
            source: Some(mount.host.clone()),
            target: Some(mount.container.clone()),
            read_only: Some(mount.read_only),
            ..Default::default()
        };
        let volume = |own: &Volume| models::Mount {
            typ: Some(models::MountType::VOLUME),
            source: own.hash.as_ref().map(volume_name),
            target: Some(own.path.clone()),
            volume_options: Some(models::MountVolumeOptions { no_copy: Some(true), ..Default::default() }),
            ..Default::default()
        };
        let devices = spec.gpus.as_ref().map(|gpus| self.device_request(gpus)).transpose()?;
        Ok(HostConfig {
            auto_remove: Some(true),
            // Something must reap what a command leaves behind. Podman often lacks its init program.
            init: Some(!self.is_podman),
            mounts: Some(spec.mounts.iter().map(bind).chain(spec.volumes.iter().map(volume)).collect()),
            tmpfs: spec.in_memory.clone().map(|path| HashMap::from([(path, "mode=755".to_owned())])),
            network_mode: spec.network.clone(),
            device_requests: devices.map(|request| vec![request]),
            shm_size: spec.shm_size.map(|size| size.0),
            // SELinux would keep the container out of the user's folders, and relabelling them would change them.
            security_opt: (!spec.mounts.is_empty()).then(|| vec!["label=disable".to_owned()]),
            privileged: Some(spec.privileged),
            cap_add: Some(spec.capabilities.clone()),
            group_add: Some(spec.groups.iter().map(u32::to_string).collect()),
            ..Default::default()
        })
    }

    pub fn start(&self, spec: &ContainerSpec) -> Result<Container<'_>, Diagnostic> {
        let mut container = self.create(spec)?;
        let options =
            query::AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true).build();
        let line = self.runtime.block_on(async {
            let mut line = self
                .docker
                .attach_container(&container.name, Some(options))
                .await
                .map_err(self.refused(spec, "attach to a container"))?;
            self.docker
                .start_container(&container.name, None::<query::StartContainerOptions>)
                .await
                .map_err(self.refused(spec, "start a container"))?;
            let mut said = String::new();
            while !said.ends_with("ready\n") {
                let Some(Ok(frame)) = line.output.next().await else {
                    let code = if said.contains("exec format error") || said.contains("Exec format error") {
                        Code::PlatformUnsupported
                    } else {
                        Code::NoEngine
                    };
                    return Err(Diagnostic::error(
                        code,
                        format!("a container of this image cannot run /bin/sh: {}", said.trim()),
                    ));
                };
                said += &frame.to_string();
            }
            Ok((said, (line.input, line.output)))
        });
        signals::yield_to_clean_up(self);
        let (said, line) = line?;
        (container.prepared, container.line) = (said, Some(line).into());
        if spec.gpus.is_some() {
            container.device_env = container.first_variables()?;
        }
        Ok(container)
    }

    /// Returns whether the engine has no such volume now; one that is in use stays.
    pub fn remove_volume(&self, hash: &Sha256) -> bool {
        let removed =
            self.runtime.block_on(self.docker.remove_volume(&volume_name(hash), None::<query::RemoveVolumeOptions>));
        removed.as_ref().err().is_none_or(is_missing)
    }

    /// Removes containers that a killed pinforge created and never started, the one case that the engine does not clear.
    pub fn sweep(&self) -> Result<(), Diagnostic> {
        let filters = HashMap::from([("label", vec![LABEL]), ("status", vec!["created"])]);
        let options = query::ListContainersOptionsBuilder::new().all(true).filters(&filters).build();
        let an_hour_ago = time::OffsetDateTime::now_utc().unix_timestamp() - 3600;
        self.runtime.block_on(async {
            let all = self.docker.list_containers(Some(options)).await.map_err(failed("list the containers"))?;
            for id in all.iter().filter(|one| one.created < Some(an_hour_ago)).filter_map(|one| one.id.as_ref()) {
                remove(&self.docker, id).await;
            }
            Ok(())
        })
    }
}

impl<'a> Container<'a> {
    /// Engines give the variables of a CDI device to the first process alone, and commands run beside that.
    fn first_variables(&self) -> Result<Vec<String>, Diagnostic> {
        let output = self.run(&Exec::script("cat /proc/1/environ"), Duration::from_secs(60))?;
        if output.code != Some(0) {
            crate::host::console::status(
                "Note",
                format!("the devices' variables are not set: {}", output.stderr.trim()),
            );
        }
        // HOME is root's there, and follows the user of each command.
        let pairs = output.stdout.split('\0').filter(|pair| pair.contains('=') && !pair.starts_with("HOME="));
        Ok(pairs.map(str::to_owned).collect())
    }

    /// A tar archive of the file or folder at `path`, if there is one.
    pub fn download(&self, path: &str) -> Result<Option<impl Read + use<'a>>, Diagnostic> {
        let options = query::DownloadFromContainerOptionsBuilder::new().path(path).build();
        match Receiver::open(self.engine, self.engine.docker.download_from_container(&self.name, Some(options)).boxed())
        {
            Err(error) if is_missing(&error) || cause(&error).contains("not a directory") => Ok(None),
            other => other.map(Some).map_err(failed(format!("read {path} from a container"))),
        }
    }

    /// The bytes of the file at `path`, through links, if there is one.
    pub fn read(&self, path: &str, limit: u64) -> anyhow::Result<Option<Vec<u8>>> {
        let mut path = std::path::PathBuf::from(path);
        for _ in 0..LINKS_FOLLOWED {
            let Some(mut archive) = self.download(&path.to_string_lossy())?.map(tar::Archive::new) else { break };
            let Some(entry) = archive.entries()?.next().transpose()? else { break };
            match entry.link_name()? {
                Some(target) => path = path.with_file_name("").join(target),
                None if entry.header().entry_type().is_file() => {
                    return Ok(Some(limits::read_all(entry, limit)?));
                }
                None => break,
            }
        }
        Ok(None)
    }

    /// Writes files, given by absolute path, that every user can read.
    pub fn upload(&self, files: &[(String, Vec<u8>)]) -> anyhow::Result<()> {
        self.unpack("/", |out| {
            let mut archive = tar::Builder::new(out);
            for (path, bytes) in files {
                let mut header = crate::formats::archive::tar_header(bytes.len() as u64, 0o755);
                archive.append_data(&mut header, path.trim_start_matches('/'), &bytes[..])?;
            }
            archive.finish()
        })
    }

    pub(super) async fn begin(&self, exec: &Exec, stdin: bool) -> Result<(String, Input, Frames), Diagnostic> {
        let tty = exec.tty;
        let is_free = |ours: &&String| !exec.env.iter().any(|own| own.split('=').next() == ours.split('=').next());
        let config = ExecConfig {
            cmd: Some(exec.argv.clone()),
            env: Some(self.device_env.iter().filter(is_free).chain(&exec.env).cloned().collect()),
            user: Some(exec.user.clone()),
            working_dir: exec.workdir.clone(),
            attach_stdin: Some(stdin),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            tty: Some(tty),
            ..Default::default()
        };
        let docker = &self.engine.docker;
        let id = docker.create_exec(&self.name, config).await.map_err(failed("run a command in a container"))?.id;
        let options = StartExecOptions { detach: false, tty, output_capacity: Some(64 << 10) };
        match docker.start_exec(&id, Some(options)).await.map_err(failed("run a command in a container"))? {
            StartExecResults::Attached { output, input } => Ok((id, input, output)),
            StartExecResults::Detached => {
                Err(Diagnostic::error(Code::NoEngine, "the engine would not attach to a command"))
            }
        }
    }

    pub(super) async fn exit_code(&self, id: &str) -> Result<i64, Diagnostic> {
        loop {
            let state = self.engine.docker.inspect_exec(id).await.map_err(failed("learn how a command ended"))?;
            match (state.running, state.exit_code) {
                (Some(true), _) | (_, None) => tokio::time::sleep(Duration::from_millis(5)).await,
                (_, Some(code)) => return Ok(code),
            }
        }
    }

    /// Runs a command and keeps the end of its output.
    pub fn run(&self, exec: &Exec, limit: Duration) -> Result<Output, Diagnostic> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let whole = async {
            let (id, _input, mut frames) = self.begin(exec, false).await?;
            while let Some(frame) = frames.next().await {
                let frame = frame.map_err(failed("read a command's output"))?;
                let kept = if matches!(frame, LogOutput::StdErr { .. }) { &mut stderr } else { &mut stdout };
                kept.extend_from_slice(frame.as_ref());
                if kept.len() > 2 * OUTPUT_KEPT {
                    kept.drain(..kept.len() - OUTPUT_KEPT);
                }
            }
            self.exit_code(&id).await
        };
        let code = self.engine.runtime.block_on(async { tokio::time::timeout(limit, whole).await }).ok();
        signals::yield_to_clean_up(self.engine);
        Ok(Output {
            code: code.transpose()?,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr: String::from_utf8_lossy(&stderr).into_owned(),
        })
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        self.engine.runtime.block_on(remove(&self.engine.docker, &self.name));
        signals::forget(&self.name);
    }
}
