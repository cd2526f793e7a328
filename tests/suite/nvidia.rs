//! NVIDIA's apt repositories, their keys and their keyring package, on stand-ins.

use crate::support::engine::{self, buildkit, inside};
use crate::support::{Package, Project, Ran, given, image};

const REPOSITORIES: &str = "https://developer.download.nvidia.com/compute/cuda/repos";

fn unlocked(base: &str, keys: &str) -> Project {
    let mut project = Project::new("");
    project.base = base.to_owned();
    project.spec(keys);
    project.run("render --no-lock").ok();
    project
}

/// What the rendered setup.sources.sh fetches and writes on this release. Its functions only print their arguments.
fn sources_on(project: &Project, id: &str, version: &str) -> String {
    let script = project
        .read("docker/dev/setup.sources.sh")
        .replace(". /etc/os-release", &format!("ID={id} VERSION_ID={version}"))
        .replace("[ ! -s /etc/ssl/certs/ca-certificates.crt ]", "false")
        .replace("\nmkdir -p /etc/apt/keyrings", "")
        .replace("\nfetch \"", "\necho \"")
        .replace("\nadd_source ", "\necho ");
    Ran::of(project.program("sh").args(["-c", &script])).ok().stdout
}

#[test]
fn an_unlocked_render_takes_the_key_of_the_images_release() {
    let project = unlocked("example.com/any:1", "apt: {sources: [{preset: nvidia-cuda}]}");
    for (id, version, repository, file, fingerprint) in [
        ("debian", "12", "debian12", "3bf863cc", "EB693B3035CD5710E231E123A4B469963BF863CC"),
        ("debian", "13", "debian13", "8793F200", "02182E60104FCDC26EAE1B8597A5D4CB8793F200"),
        ("ubuntu", "24.04", "ubuntu2404", "3bf863cc", "EB693B3035CD5710E231E123A4B469963BF863CC"),
        ("ubuntu", "26.04", "ubuntu2604", "60DF8A40", "14BAFBC7562AD710CA04E69905FBB6DA60DF8A40"),
    ] {
        let said = sources_on(&project, id, version);
        assert!(said.starts_with(&format!("{REPOSITORIES}/{repository}/x86_64/{file}.pub ")), "{said}");
        assert!(said.contains(fingerprint), "{said}");
    }
}

#[test]
fn a_preset_at_another_address_takes_the_key_of_that_repository() {
    for (folder, file) in
        [("debian12", "3bf863cc"), ("ubuntu2604", "60DF8A40"), ("wsl-ubuntu", "3bf863cc"), ("mirror", "8793F200")]
    {
        let source = format!("apt: {{sources: [{{preset: nvidia-cuda, url: '$SERVER/{folder}/x86_64'}}]}}");
        let mut project = unlocked("debian:13", &source);
        let path = format!("{folder}/x86_64/{file}.pub");
        let said = sources_on(&project, "debian", "13");
        assert!(said.starts_with(&project.server.url(&path)), "{said}");

        project.serve_base("", image::TRIXIE);
        project.spec(&source);
        project.server.put(&path, project.repository.public_key());
        project.run("check").ends(1).says("does not hold the key").says(&file.to_uppercase());
        assert_eq!(project.server.requests(&path).len(), 1);
    }
}

#[test]
fn an_unlocked_render_sets_the_paths_of_what_the_lists_name() {
    let dockerfile = |base, keys| unlocked(base, keys).read("docker/dev/Dockerfile");
    for (package, root) in [
        ("cuda-nvcc-13-1", "/usr/local/cuda-13.1"),
        ("cuda-toolkit-12-6=12.6.3-1", "/usr/local/cuda-12.6"),
        ("cuda-toolkit", "/usr/local/cuda"),
    ] {
        let text = unlocked("debian:13", &format!("apt: {{packages: [{package}]}}")).read("docker/dev/Dockerfile");
        assert!(
            [format!("CUDA_HOME=\"{root}\""), format!("{root}/bin:"), format!("{root}/lib64")]
                .iter()
                .all(|part| text.contains(part)),
            "{text}"
        );
    }
    let libraries = dockerfile("debian:13", "apt: {packages: [cuda-libraries-12-8]}");
    assert!(libraries.contains("/usr/local/cuda-12.8/lib64") && !libraries.contains("CUDA_HOME"), "{libraries}");
    assert!(
        !dockerfile("debian:13", "apt: {packages: [cuda-keyring, cuda-drivers, cuda-nvcc-12-6-]}")
            .contains("CUDA_HOME")
    );
    assert!(
        !dockerfile("nvidia/cuda:12.3.1-devel-ubuntu22.04", "apt: {packages: [cuda-cudart-11-8]}")
            .contains("CUDA_HOME")
    );
    let extra = "python: {version: 3.12, packages: ['cuda-toolkit[cudart, nvcc]==12.9.1']}";
    assert!(dockerfile("debian:13", extra).contains("python3.12/site-packages/nvidia/cuda_nvcc/bin"));
    let wheels = "python: {packages: [nvidia-cuda-nvcc==13.0.88, nvidia-cudnn-cu13]}";
    let project = unlocked("{bootstrap: debian/trixie}", wheels);
    let text = project.read("docker/dev/Dockerfile") + &project.read("docker/dev/steps/gather-cuda.sh");
    assert!(
        text.contains("python3.13/site-packages/nvidia/cu13")
            && text.contains("/usr/local/cuda/bin:")
            && text.contains("nvidia/cudnn/lib"),
        "{text}"
    );
    assert!(!dockerfile("debian:13", wheels).contains("site-packages"));
}

#[test]
fn a_keyring_package_takes_over_the_line_of_its_source() {
    let project = given!(engine::project(""));
    let keyring =
        Package::new("cuda-keyring 1").file("usr/share/keyrings/cuda.asc", project.repository.public_key()).file(
            "etc/apt/sources.list.d/cuda.list",
            project.filled("deb [signed-by=/usr/share/keyrings/cuda.asc] $SERVER/toy stable main\n"),
        );
    project.repository.publish(&project.server, &[keyring, Package::new("later 1")]);
    project.repository.publish_as("other", &project.server, &[]);
    let sources = "sources: [$TOY, {name: other, url: $SERVER/other, suite: stable, key: toy.asc}]";
    let lists = "apt-get update -qq --error-on any && cd /etc/apt/sources.list.d && echo *";
    let expected = "cuda.list pinforge-other-stable-main.sources";

    project.spec(&format!(
        "apt: {{{sources}}}\n---\n  child: {{base: {{environment: dev}}, apt: {{packages: [cuda-keyring]}}}}"
    ));
    project.run("build child").ok();
    assert_eq!(inside(&project.tag("child"), lists), expected);

    project.write("first.txt", "cuda-keyring");
    project.spec(&format!("apt: {{{sources}, manifests: [first.txt], packages: [later]}}"));
    project.run("render --no-lock").ok();
    let tag = project.tag("plain");
    Ran::of(buildkit().args(["build", "--network", "host", "--tag", &tag]).arg(project.root.join("docker/dev"))).ok();
    assert_eq!(inside(&tag, lists), expected);
}

#[test]
fn the_keyring_package_is_warned_of_where_the_base_has_the_source_under_another_key() {
    let mut project = Project::new("");
    project.repository.suite = "/".to_owned();
    project.offer("cuda-keyring 1");
    project.settings(&format!("mirrors: {{'{REPOSITORIES}/debian12/x86_64': $SERVER/toy}}"));
    for (key, clashes) in [("etc/apt/keyrings/cuda.asc", true), ("usr/share/keyrings/cuda-archive-keyring.gpg", false)]
    {
        let layer = image::layer(&[
            ("var/lib/dpkg/status", &image::status(&crate::support::repository::packages("ca-certificates 1"))),
            ("etc/apt/sources.list", &format!("deb [signed-by=/{key}] {REPOSITORIES}/debian12/x86_64 /")),
            (key, &project.repository.public_key()),
        ]);
        project.base = image::serve(&project.server, "base", &[layer], &[]);
        project.spec("apt: {packages: [cuda-keyring]}");
        let ran = project.run("check").ok();
        assert_eq!(
            ran.stderr.contains("warning[source-invalid]: cuda-keyring adds a second line"),
            clashes,
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn a_dockerfile_gets_the_repository_that_its_keyring_package_came_from() {
    let project = Project::on_stand_in("", "");
    // Whatever is asked of NVIDIA stays on this server, which has none of it.
    project.settings(&format!("mirrors: {{'{REPOSITORIES}': $SERVER/nvidia}}"));
    let package = format!("{REPOSITORIES}/${{DISTRO}}/x86_64/cuda-keyring_1.1-1_all.deb");
    let install = "RUN apt-get update && apt-get install -y cuda-nvcc-12-6";
    for (adds, distribution, key) in [
        (format!("RUN wget {package} && dpkg -i cuda-keyring_1.1-1_all.deb"), "ubuntu2004", "3bf863cc"),
        (format!("RUN curl -fsSLO {package}\nRUN dpkg -i cuda-keyring*.deb"), "debian13", "8793F200"),
        (format!("RUN curl -o /tmp/key.deb {package} && dpkg -i /tmp/key.deb"), "ubuntu2404", "3bf863cc"),
        (
            format!("ADD {package} .\nRUN apt-get update && apt-get install -y ./cuda-keyring_1.1-1_all.deb"),
            "ubuntu2604",
            "60DF8A40",
        ),
    ] {
        project.write("Dockerfile", &format!("FROM $BASE\nARG DISTRO={distribution}\n{adds}\n{install}\n"));
        let warning = format!("warning[source-other-release]: the source `nvidia-cuda` is for {distribution}");
        project.run("check Dockerfile").says(&warning);
        assert!(!project.server.requests(&format!("/nvidia/{distribution}/x86_64/{key}.pub")).is_empty());
    }
    project.run("init --from Dockerfile").ok();
    assert!(project.read("pinforge.yaml").contains(&format!("url: {REPOSITORIES}/ubuntu2604/x86_64")));
}
