//! Other engines than the machine's own, and other ways to reach it.

use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::engine::{self, Daemon, docker};
use crate::support::project::BINARY;
use crate::support::{Project, Ran, given, need, skip, tool, wait_until};

/// Passes connections on to the machine's engine until `is_cut` says otherwise for what the client has sent.
pub fn relay(is_cut: impl Fn(&[u8]) -> bool + Send + Sync + Copy + 'static) -> String {
    use std::io::{Read, Write};
    use std::sync::atomic::{AtomicBool, Ordering};
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, is_gone) = (listener.local_addr().unwrap(), std::sync::Arc::new(AtomicBool::new(false)));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten().take_while(|_| !is_gone.load(Ordering::SeqCst)) {
            let mut engine = UnixStream::connect(engine::socket()).unwrap();
            let (mut back, mut from, is_gone) =
                (client.try_clone().unwrap(), engine.try_clone().unwrap(), is_gone.clone());
            std::thread::spawn(move || {
                let mut buffer = vec![0; 65536];
                while let Ok(length @ 1..) = from.read(&mut buffer) {
                    back.write_all(&buffer[..length])?;
                }
                back.shutdown(std::net::Shutdown::Both)
            });
            std::thread::spawn(move || {
                let mut buffer = vec![0; 65536];
                while let Ok(length @ 1..) = client.read(&mut buffer) {
                    if is_gone.fetch_or(is_cut(&buffer[..length]), Ordering::SeqCst)
                        || is_cut(&buffer[..length])
                        || engine.write_all(&buffer[..length]).is_err()
                    {
                        return engine.shutdown(std::net::Shutdown::Both);
                    }
                }
                engine.shutdown(std::net::Shutdown::Write)
            });
        }
    });
    format!("tcp://{address}")
}

#[test]
fn the_engine_is_found_through_a_docker_context() {
    let project = given!(engine::project(""));
    let (config, address) = (project.root.join("config"), relay(|_| false));
    docker(&format!("--config {} context create far --docker host={address}", config.display()));
    docker(&format!("--config {} context use far", config.display()));
    project.spec("");
    let run = |arguments| Ran::of(project.command(arguments).env_remove("DOCKER_HOST").env("DOCKER_CONFIG", &config));
    run("doctor").ok().says(&address);
    run("build").ok();
}

#[test]
fn an_engine_of_api_1_53_is_asked_for_nothing_that_it_deprecates() {
    let mut project = given!(engine::project(""));
    let (asked, deprecated) = std::sync::mpsc::channel();
    let mut about: serde_json::Value = serde_json::from_str(&docker("version --format '{{json .Server}}'")).unwrap();
    about["ApiVersion"] = "1.53".into();
    project.behind_proxy(move |request| match request.split([' ', '?']).nth(1)? {
        "/version" => Some((200, about.clone())),
        path @ ("/session" | "/grpc") => asked.send(path.to_owned()).ok().map(|()| (404, "gone".into())),
        _ => None,
    });
    project.settings("build-from-dockerfile: true");
    project.spec("steps: [{run: 'echo plain >/plain'}, {run: 'wc -c </run/secrets/TOKEN >/seen', secrets: [TOKEN]}]");
    Ran::of(project.command("build").env("TOKEN", "hunter2")).ok();
    assert_eq!(engine::inside(&project.tag("dev"), "cat /plain /seen"), "plain\n7");
    assert_eq!(deprecated.try_recv().ok(), None);
}

/// Stands in for an engine's own TLS port, and asks for the client's certificate as that does.
const TLS_RELAY: &str = "import asyncio, ssl, sys
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
        await writer.drain()
    writer.close()
async def relay(reader, writer):
    answers, requests = await asyncio.open_unix_connection(sys.argv[2])
    await asyncio.gather(copy(reader, requests), copy(answers, writer))
async def main():
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='ca.pem')
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain('cert.pem', 'key.pem')
    await (await asyncio.start_server(relay, '127.0.0.1', sys.argv[1], ssl=tls)).serve_forever()
asyncio.run(main())";

#[test]
#[ignore = "heavy: needs sshd"]
fn builds_and_tests_on_an_engine_behind_tls_and_behind_ssh() {
    let mut project = given!(engine::project("lib 1\nlib 2"));
    given!(need("python3").and(need("/usr/sbin/sshd")));
    let (root, ports) = (project.root.display().to_string(), [engine::free_address(), engine::free_address()]);
    let port = |index: usize| ports[index].rsplit(':').next().unwrap();
    project.certificates();
    let keys = "ssh-keygen -qN '' -t ed25519 -f host && ssh-keygen -qN '' -t ed25519 -f client && mkdir -p /run/sshd && chmod +x bin/ssh";
    project.write(
        "bin/ssh",
        &format!(
            "#!/bin/sh\nexec /usr/bin/ssh -F /dev/null -i {root}/client -o UserKnownHostsFile={root}/known \"$@\""
        ),
    );
    Ran::of(project.program("sh").args(["-c", keys])).ok();
    project.write("known", &format!("[127.0.0.1]:{} {}", port(1), project.read("host.pub")));
    project.write("sshd", &format!("ListenAddress {}\nHostKey {root}/host\nAuthorizedKeysFile {root}/client.pub\nStrictModes no\nPidFile none\nUsePAM yes\nSetEnv DOCKER_HOST=unix://{}", ports[1], engine::socket()));
    let _servers = [
        Daemon::start(project.program("python3").args(["-c", TLS_RELAY, port(0), &engine::socket()])),
        Daemon::start(project.program("/usr/sbin/sshd").args(["-D", "-f", &format!("{root}/sshd")])),
    ];
    wait_until("both listen", || ports.iter().all(|address| std::net::TcpStream::connect(address).is_ok()));
    for (version, address) in [(1, format!("tcp://{}", ports[0])), (2, format!("ssh://{}", ports[1]))] {
        project.engine = Some(address);
        project.spec(&format!("apt: {{sources: [$TOY], packages: [lib={version}]}}"));
        let path = format!("{root}/bin:/usr/bin:/bin");
        let run = |arguments| {
            Ran::of(project.command(arguments).envs([
                ("DOCKER_TLS_VERIFY", "1"),
                ("DOCKER_CERT_PATH", &root),
                ("PATH", &path),
            ]))
        };
        run("doctor").ok().says("| Docker ");
        run("build").ok().says("Building").says("2 passed");
    }
}

/// A project on a Podman service of its own, whose base comes from a registry.
pub struct Podman {
    servers: Vec<Daemon>,
    pub project: Project,
    /// The uid and gid that it runs as, if not ours.
    ids: Option<(u32, u32)>,
}

impl Podman {
    pub fn start(ids: Option<(u32, u32)>) -> Option<Self> {
        need("podman")?;
        let mut project = engine::project("extra 1")?;
        let (registry, address) = engine::registry(&project, "")?;
        docker(&format!("tag {} {address}/base:1", project.base));
        docker(&format!("push {address}/base:1"));
        let (top, socket) = (project.scratch.path().to_owned(), project.scratch.path().join("podman.sock"));
        (project.engine, project.base) = (Some(format!("unix://{}", socket.display())), format!("{address}/base:1"));
        project.spec("");
        let limits = "[containers]\ndefault_ulimits = [\"nofile=1024:1024\", \"nproc=4096:4096\"]\n";
        // Debian's package has this policy in /etc, and conda-forge's has none.
        std::fs::create_dir_all(top.join(".config/containers")).unwrap();
        let policy = r#"{"default": [{"type": "insecureAcceptAnything"}]}"#;
        std::fs::write(top.join(".config/containers/policy.json"), policy).unwrap();
        project.write("cdi/README", "");
        let devices = format!("[engine]\ncdi_spec_dirs = [{:?}]\n", project.root.join("cdi"));
        std::fs::write(top.join("containers.conf"), [limits, &devices].concat()).unwrap();
        if let Some((uid, gid)) = ids {
            std::fs::copy(BINARY, top.join("pinforge")).unwrap();
            tool("chown", &["-R", &format!("{uid}:{gid}"), top.to_str().unwrap()]);
        }
        let mut podman = Self { servers: vec![registry], project, ids };
        let address = podman.project.engine.clone().unwrap();
        podman.servers.push(Daemon::start(podman.command().args(["system", "service", "--time", "0", &address])));
        wait_until("Podman listens", || UnixStream::connect(&socket).is_ok());
        Some(podman)
    }

    fn as_its_user(&self, program: impl AsRef<std::path::Path>) -> Command {
        let (mut command, top) = (self.project.program(program), self.project.scratch.path());
        if let Some((uid, gid)) = self.ids {
            command.uid(uid).gid(gid).env("HOME", top).env("XDG_RUNTIME_DIR", top).env("PATH", "/usr/sbin:/usr/bin");
        }
        command
    }

    fn command(&self) -> Command {
        let (mut command, top) = (self.as_its_user("podman"), self.project.scratch.path());
        command.env("CONTAINERS_CONF", top.join("containers.conf")).env("HOME", top);
        command.args("--runtime runc --cgroup-manager cgroupfs --storage-driver vfs".split(' '));
        command.arg("--root").arg(top.join("root")).arg("--runroot").arg(top.join("run"));
        command
    }
}

impl Drop for Podman {
    fn drop(&mut self) {
        // A rootless service is a child of the process that was started, and leaves another that holds its namespace.
        let script = "pkill -P $0; kill $(cat $1/libpod/tmp/pause.pid)";
        let service = self.servers.last().unwrap().0.id().to_string();
        drop(Command::new("sh").args(["-c", script, &service]).arg(self.project.scratch.path()).output());
    }
}

#[test]
#[ignore = "heavy: needs Podman"]
fn builds_tests_and_runs_on_podman() {
    let podman = given!(Podman::start(None));
    let project = &podman.project;
    project.spec("apt: {sources: [$TOY], packages: [extra]}\nenv: {A: 'a \"b\"'}\nsteps: [{run: echo $A >/a}]\ntests: [{run: cat /a, stdout: 'a \"b\"'}]");
    project.run("doctor").ok().says("Podman");
    project.run("build --verbose").ok().says("3 passed").never_says("its Dockerfile");
    project.run("test").ok().says("3 passed");
    assert_eq!(project.run("run dev --network none -- sh -c 'cat /usr/share/toy/extra; exit 3'").ends(3).stdout, "1");
    project.server.put("hello", "hello");
    let fetch = "/usr/lib/apt/apt-helper download-file $SERVER/hello /tmp/hello";
    project.spec(&format!("steps: [{{run: {fetch}}}]"));
    project.run("build").ends(1).says("error[step-failed]");
    project.spec(&format!("steps: [{{run: {fetch}, network: true}}]\ntests: [{{run: 'false', gpu: true}}]"));
    project.run("build --network host").ok().says("1 skipped");
    project.spec("steps: [{run: echo $((6 * 7)); exit 7}]");
    project.run("build").ends(1).says("exit code 7").says("42");
    assert_eq!(Ran::of(podman.command().args(["ps", "--all", "--quiet"])).ok().stdout, "");
}

#[test]
#[ignore = "heavy: needs Podman, root, and a user in /etc/subuid"]
fn under_rootless_podman_the_callers_files_stay_the_callers() {
    let listed = std::fs::read_to_string("/etc/subuid").unwrap_or_default();
    let user =
        given!(listed.split(':').next().filter(|name| !name.is_empty()).or_else(|| skip("/etc/subuid has no user")));
    let [uid, gid] = ["-u", "-g"].map(|flag| tool("id", &[flag, user]).trim().parse().unwrap());
    let podman = given!(Podman::start(Some((uid, gid))));
    let mut command = podman.as_its_user(podman.project.scratch.path().join("pinforge"));
    Ran::of(command.args("run dev --network none --cache cached -- touch made cached/file".split(' '))).ok();
    let [root, cache] = [&podman.project.root, &podman.project.cache].map(|folder| folder.to_str().unwrap());
    assert!(podman.project.root.join("made").exists());
    assert_eq!(tool("find", &[root, cache, "!", "-uid", &uid.to_string()]), "");
}
