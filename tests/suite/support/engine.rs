//! Projects on the machine's own engine. Nothing is ever pulled: the base is bootstrapped by pinforge itself.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use super::{Project, Ran, kept, mirror, skip, tool};

/// They have no sources, so that no test reads Debian's indexes by the way, and few files, since some engines walk
/// them all for every layer.
const BASES: &str = "version: 1
environments:
  slim:
    base: {bootstrap: debian/bookworm}
    tag: pinforge-test-base:slim
    labels: {pinforge.test: base}
    apt: {packages: [make]}
    steps:
      - run: rm -r /etc/apt/sources.list.d/* /usr/share/doc /usr/share/man /usr/share/locale && useradd --uid 4242 --create-home taken
  tools:
    extends: slim
    tag: pinforge-test-base:tools
    apt: {packages: [bats, gcc, libc6-dev, python3-venv]}
  more:
    extends: tools
    tag: pinforge-test-base:more
    apt: {packages: [ccache, git]}
  rpm:
    extends: slim
    tag: pinforge-test-base:rpm
    apt: {packages: [rpm]}
";

pub fn docker(arguments: &str) -> String {
    tool("docker", &shlex::split(arguments).unwrap().iter().map(String::as_str).collect::<Vec<_>>()).trim().to_owned()
}

pub fn socket() -> String {
    docker("context inspect --format {{.Endpoints.docker.Host}}").replace("unix://", "")
}

fn answers() -> Option<()> {
    let is_up = Command::new("docker").arg("version").output().is_ok_and(|output| output.status.success());
    if is_up {
        client().map(drop).or_else(|| skip("the docker client has no buildx"))
    } else {
        skip("no engine answers to `docker version`")
    }
}

/// A project with no base yet, whose cache is kept between runs.
pub fn on_debian() -> Option<Project> {
    answers()?;
    let mut project = Project::new("");
    (project.engine, project.cache) = (None, kept("cache"));
    Some(project)
}

pub fn project(index: &str) -> Option<Project> {
    on_base("slim", index)
}

/// With a C compiler, Python and bats in its base.
pub fn with_tools(index: &str) -> Option<Project> {
    on_base("tools", index)
}

/// With git and ccache too.
pub fn with_more_tools() -> Option<Project> {
    on_base("more", "")
}

/// A stand-in for AlmaLinux: a Debian with rpm, an empty database of it, and no dpkg.
pub fn with_rpm() -> Option<Project> {
    as_almalinux(on_base("rpm", "")?, "pinforge-test-base:rpm")
}

/// The same with dnf.
pub fn with_dnf() -> Option<Project> {
    with_other_rpm("{packages: [dnf, rpm]}", "mkdir -p /etc/dnf/vars && echo 9 >/etc/dnf/vars/releasever")
}

/// The same with bullseye's rpm 4.16, whose `backend` is `bdb` as on EL8 or `sqlite` as on EL9.
pub fn with_old_rpm(backend: &str) -> Option<Project> {
    let source = format!("{{name: old, url: '{}', suite: bullseye, key: debian.gpg}}", mirror(false)?);
    with_other_rpm(
        &format!("{{sources: [{source}], packages: ['rpm<4.17']}}"),
        &format!("mkdir -p /etc/rpm && echo %_db_backend {backend} >/etc/rpm/macros.backend"),
    )
}

fn with_other_rpm(apt: &str, script: &str) -> Option<Project> {
    let (project, builder) = (on_base("rpm", "")?, on_debian()?);
    let (tag, label) = (project.tag("rpm"), project.label.as_ref()?.replace('=', ": "));
    let keys = format!("tag: '{tag}', labels: {{{label}}}, apt: {apt}, steps: [{{run: '{script}'}}]");
    builder.write_bytes("debian.gpg", include_bytes!("../../../data/keys/debian-archive.gpg"));
    builder.write(
        "pinforge.yaml",
        &format!("version: 1\nenvironments: {{rpm: {{base: {{bootstrap: debian/bookworm}}, {keys}}}}}"),
    );
    builder.run("build").ok();
    as_almalinux(project, &tag)
}

fn as_almalinux(project: Project, debian: &str) -> Option<Project> {
    let script = r"rm -r /var/lib/dpkg /etc/apt /etc/pinforge /usr/bin/dpkg* /usr/bin/apt* && mkdir -p /etc/rpm \
&& echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros && rpm --initdb && printf 'ID=almalinux\nVERSION_ID=9.4\n' >/usr/lib/os-release";
    derive(&project.base, &format!("FROM {debian}\nLABEL {}\nRUN {script}", project.label.as_ref()?));
    Some(project)
}

/// Its base is a shared one with a label of its own, which every image on top of it inherits.
fn on_base(base: &str, index: &str) -> Option<Project> {
    static BUILT: OnceLock<()> = OnceLock::new();
    let builder = on_debian()?;
    BUILT.get_or_init(|| {
        builder.write("pinforge.yaml", BASES);
        builder.run("build").ok();
    });
    let mut project = Project::new(index);
    let name = project.root.file_name().unwrap().to_str().unwrap().to_owned();
    (project.engine, project.base, project.label) =
        (None, format!("{name}-base:1"), Some(format!("pinforge.test={name}")));
    derive(&project.base, &format!("FROM pinforge-test-base:{base}\nLABEL pinforge.test={name}"));
    Some(project)
}

/// Builds a Dockerfile that needs no files.
pub fn derive(tag: &str, dockerfile: &str) {
    let mut child = buildkit()
        .args(["build", "--network", "host", "--tag", tag, "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(dockerfile.as_bytes()).unwrap();
    Ran::from(child.wait_with_output().unwrap()).ok();
}

fn with_buildkit(client: &str) -> Command {
    let mut command = Command::new(client);
    command.env("DOCKER_BUILDKIT", "1");
    command
}

/// A docker client that can use BuildKit: one with buildx, or one old enough not to need it.
fn client() -> Option<&'static str> {
    static CLIENT: OnceLock<Option<&str>> = OnceLock::new();
    let works = |client: &&str| {
        with_buildkit(client)
            .args(["build", "--help"])
            .output()
            .is_ok_and(|help| String::from_utf8_lossy(&help.stdout).contains("--secret"))
    };
    *CLIENT.get_or_init(|| ["docker", "/usr/bin/docker"].into_iter().find(works))
}

pub fn buildkit() -> Command {
    with_buildkit(client().unwrap())
}

impl Project {
    /// The default name of an environment's image.
    pub fn tag(&self, environment: &str) -> String {
        format!("{}-{environment}:latest", self.root.file_name().unwrap().to_str().unwrap())
    }

    /// It gets a cache of its own, so that pruning removes just its images.
    pub fn pruned(mut self) -> Pruned {
        self.cache = self.scratch.path().join("cache");
        Pruned(self)
    }

    pub fn containers(&self) -> String {
        docker(&format!("ps --all --quiet --filter label={}", self.label.as_ref().unwrap()))
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // An image cannot go before those on top of it, so it may take a second round.
        let script = "for round in 1 2 3; do docker images --all --quiet --filter \"label=$0\" | uniq | xargs -r docker rmi --force; done";
        self.label.iter().for_each(|label| drop(Command::new("sh").args(["-c", script, label]).output()));
    }
}

/// A project whose downloads and layers go when it does.
pub struct Pruned(Project);

impl std::ops::Deref for Pruned {
    type Target = Project;
    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Drop for Pruned {
    fn drop(&mut self) {
        let name = self.root.file_name().unwrap().to_str().unwrap();
        let remove =
            format!("docker images --format '{{{{.Repository}}}}:{{{{.Tag}}}}' '{name}-*' | xargs -r docker rmi");
        drop(Command::new("sh").args(["-c", &remove]).output());
        self.run("cache prune --all");
    }
}

pub fn has_image(name: &str) -> bool {
    Ran::of(Command::new("docker").args(["image", "inspect", name])).code == Some(0)
}

/// What a script prints in an image, with the host's network.
pub fn inside(image: &str, script: &str) -> String {
    tool("docker", &["run", "--rm", "--pull", "never", "--network", "host", "--entrypoint", "sh", image, "-ec", script])
        .trim()
        .to_owned()
}

pub const PACKAGES: &str = "dpkg-query --show";

/// A server of this test's own, which ends with it.
pub struct Daemon(pub std::process::Child);

impl Daemon {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

pub fn free_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// Debian's docker-registry on loopback, and its address. `more` is added to its configuration.
pub fn registry(project: &Project, more: &str) -> Option<(Daemon, String)> {
    super::need("docker-registry")?;
    let address = free_address();
    let (folder, config) = (project.scratch.path().join("registry"), project.scratch.path().join("registry.yaml"));
    std::fs::write(
        &config,
        format!(
            "version: 0.1\nstorage: {{filesystem: {{rootdirectory: {}}}}}\nhttp: {{addr: '{address}'}}\n{more}",
            folder.display()
        ),
    )
    .unwrap();
    let daemon = Daemon::start(Command::new("docker-registry").arg("serve").arg(config));
    super::wait_until("the registry listens", || std::net::TcpStream::connect(&address).is_ok());
    Some((daemon, address))
}
