//! The layers that the host lays out: the same files as the Dockerfile's, the same bytes again, and what a change costs.

use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::support::channel::{Build, PLACEHOLDER};
use crate::support::engine::{self, docker, inside};
use crate::support::files::assert_same;
use crate::support::{Fault, Package, Project, given, gzip, noise, sha256, tar, wait_until};

/// Enough for a layer of its own.
fn large() -> String {
    "0123456789abcdef".repeat(1 << 20)
}

fn layers(image: &str) -> Vec<String> {
    serde_json::from_str(&docker(&format!("inspect --format '{{{{json .RootFS.Layers}}}}' {image}"))).unwrap()
}

fn id(project: &Project, flags: &str) -> Value {
    project.run(&format!("build --format json {flags}")).ok().json()["images"][0]["id"].clone()
}

/// A package that the host may unpack. Nothing reads its list of hashes but `dpkg --verify`.
fn plain(line: &str) -> Package {
    Package::new(line).control_file("md5sums", "")
}

#[test]
fn debian_packages_come_out_as_from_the_dockerfile_and_the_same_again() {
    let mut project = given!(engine::project(""));
    let watcher = plain("watcher 1").control_file("triggers", "interest-noawait /usr/share/watched\n");
    let below =
        [watcher.postinst("ls /usr/share/watched >/var/seen 2>&1 || :"), plain("old 1").file("usr/share/moved", "old")];
    let own = [
        plain("data 1 amd64; Multi-Arch: same")
            .file("usr/share/watched/big", noise(1, 3 << 20))
            .file("usr/share/man/man1/data.1", "page"),
        plain("linked 1; Depends: early").file("bin/linked", "#!/bin/sh"),
        plain("early 1; Pre-Depends: first").control_file("preinst", "#!/bin/sh -e\ntest -e /var/first"),
        plain("first 1")
            .postinst("useradd --system first; install -o first -m 4750 /dev/null /var/first; rm -r /usr/games"),
        plain("taker 1; Replaces: old").file("usr/share/moved", "new"),
        plain("diverted 1").file("usr/bin/theirs", "theirs"),
    ];
    project.repository.publish(&project.server, &[&below[..], &own].concat());
    let slim = "printf 'path-exclude /usr/share/man/*\\n' >/etc/dpkg/dpkg.cfg.d/slim; mkdir /usr/share/man; dpkg-divert --no-rename --add /usr/bin/theirs";
    project.spec(&format!("apt: {{sources: [$TOY], packages: [watcher, old]}}\nsteps: [{{run: {slim:?}}}]"));
    project.run(&format!("build --tag {}", project.tag("below"))).ok();
    project.base = project.tag("below");

    project.spec("apt: {packages: [data, linked, taker, diverted]}");
    project
        .run("build --verbose")
        .ok()
        .says("the host has unpacked 3 of 6 packages")
        .never_says("itself, since")
        .never_says("its Dockerfile");
    assert_same(&project.tag("dev"), &project.build_plainly("dev", &[]));
    assert_eq!(
        inside(
            &project.tag("dev"),
            "cat /var/seen; apt-mark showauto first linked; apt-get purge -y data >&2; ls /usr/share/toy/data || :"
        ),
        "big\nfirst"
    );
    assert_eq!(id(&project, ""), id(&project, "--no-cache"));
}

#[test]
fn wheels_conda_tools_and_copies_come_out_as_from_the_dockerfile() {
    let project = given!(engine::with_tools("")).with_python_index();
    let points = "[console_scripts]\ngreet = app:main [extra]\n[gui_scripts]\nwindow=app:App.run\n[other]\nx = y\n";
    let more = [
        ("$INFO/entry_points.txt", points),
        ("$DATA/scripts/own", "#!python -u\nprint('own')\n"),
        ("$DATA/scripts/greet", "stale"),
        ("$DATA/headers/app.h", "int app;"),
        ("$DATA/data/share/app/a, b.txt", "data"),
        ("$DATA/purelib/inner/__init__.py", "x = {'a', 'b', 'c'}; y = 'a' in {'a', 'b', 'c'}"),
        ("inner/broken.py", "print 'two'"),
        ("tests/__init__.py", "whose = 'app'"),
    ];
    project.wheel_with("app 1", "def main(): print('hello')", &more);
    project.wheel_with("zeta 1", "", &[("zeta.bin", &large()), ("tests/__init__.py", "whose = 'zeta'")]);
    project.channel(
        "conda-forge",
        &[
            Build::new("lib 1").file("share/both", "lib").file("lib/lib.pc", format!("prefix={PLACEHOLDER}")),
            Build::new("top 1; lib")
                .file("share/both", "top")
                .file("bin/.top-post-link.sh", "echo $PKG_NAME >$PREFIX/linked"),
        ],
    );
    project.settings("python-index: $SERVER/simple");
    let archive = gzip(&tar(&[("kit-1/bin/kit".to_owned(), "kit".into(), 0o750)]));
    let (kit, one) = (sha256(&archive), sha256("one"));
    project.server.put("kit.tar.gz", archive);
    project.server.put("one", "one");
    project.write("conf/inner/a", "a");
    std::os::unix::fs::symlink("inner/a", project.root.join("conf/link")).unwrap();
    project.spec(&format!(
        "python: {{from: base, venv: /home/taken/venv, packages: [app, zeta]}}\nconda: {{packages: [top]}}\n\
         tools: [{{name: kit, url: $SERVER/kit.tar.gz, sha256: {kit}, extract: true, strip: 1, dest: /opt/kit}}, {{name: one, url: $SERVER/one, sha256: {one}, dest: /bin/}}]\n\
         workdir: /srv/new\nenv: {{PATH: '/opt/kit/bin:$PATH'}}\nuser: taken\nentrypoint: [env]\n\
         steps: [{{copy: {{src: conf, dest: here}}}}, {{copy: {{src: conf/inner/a, dest: /home/taken}}}}, {{copy: {{src: conf/inner/a, dest: /sbin/b}}}}]"
    ));
    project.run("build --verbose").ok().never_says("its Dockerfile");
    let tag = project.tag("dev");
    assert_same(&tag, &project.build_plainly("dev", &["PIP_INDEX_URL=$SERVER/simple".to_owned()]));
    let compiled = "python -B -v -c 'import app' 2>&1 | grep -c 'code object from .*app.cpython'";
    assert_eq!(inside(&tag, &format!("greet; {compiled}; cat /opt/conda/share/both")), "hello\n1\ntop");
    let uninstall = "pip uninstall -qy app zeta; cd /home/taken/venv; find . -name 'app' -o -name 'app[.-]*' -o -name 'zeta*' -o -name greet";
    assert_eq!(docker(&format!("run --rm --user root {tag} sh -ec {uninstall:?}")), "");
}

#[test]
fn a_change_makes_only_the_layers_that_depend_on_it() {
    let project = given!(engine::with_tools("extra 1")).with_python_index();
    project.wheel_with("heavy 1", "", &[("heavy.bin", &large())]);
    ["one 1", "two 1"].iter().for_each(|line| project.wheel(line, ""));
    let build = |keys: &str| {
        project.spec(keys);
        (project.run("build --verbose").ok(), layers(&project.tag("dev")))
    };
    let new = |before: &[String], after: &[String]| after.iter().filter(|layer| !before.contains(layer)).count();
    let (ran, first) = build("apt: {sources: [$TOY]}\npython: {from: base, venv: /v, packages: [heavy, one]}");
    assert_eq!(ran.stderr.matches("  Fetching ").count(), 1, "{}", ran.stderr);
    ran.says("Built dev").says("MB  heavy 1");
    // The other new layer has the lock.
    let (ran, second) = build("apt: {sources: [$TOY]}\npython: {from: base, venv: /v, packages: [heavy, one, two]}");
    ran.never_says("heavy 1 (");
    assert_eq!(new(&first, &second), 2);
    let (ran, third) =
        build("apt: {sources: [$TOY], packages: [extra]}\npython: {from: base, venv: /v, packages: [heavy, one, two]}");
    ran.never_says("heavy 1 (");
    assert_eq!(new(&second, &third), 2);
    let count = layers(&project.base).len() + 1;
    assert_eq!(first[..count], third[..count], "the large wheel lies directly on the base");

    let step = "steps: [{run: 'cat /proc/sys/kernel/random/uuid >/id'}]";
    let (ran, _) = build(&format!(
        "apt: {{sources: [$TOY], packages: [extra]}}\npython: {{from: base, venv: /v, packages: [heavy, one, two]}}\n{step}"
    ));
    ran.never_says("heavy 1 (").never_says("laid out the venv");
    project
        .run("build --no-cache")
        .ok()
        .says("differs from the last build of the same inputs, first in the layer of the step `cat");
}

#[test]
fn a_large_wheel_is_loaded_while_another_file_is_still_awaited() {
    let project = given!(engine::with_tools("")).with_python_index();
    project.wheel_with("heavy 1", "", &[("heavy.bin", &large())]);
    project.server.put("late", "late");
    project.server.fail("late", Fault::Stall, usize::MAX);
    project.spec(&format!(
"python: {{from: base, venv: /v, packages: [heavy]}}\ntools: [{{name: late, url: $SERVER/late, sha256: {}, dest: /bin/}}]",
sha256("late")
));
    let (_build, count) = (engine::Daemon::start(&mut project.command("build")), layers(&project.base).len());
    let images = format!("images --quiet --filter label={}", project.label.as_ref().unwrap());
    wait_until("the wheel lies on the base", || docker(&images).lines().any(|id| layers(id).len() == count + 1));
}

#[test]
fn a_damaged_layer_is_made_again_and_prune_bounds_the_layers() {
    let project = given!(engine::project(""));
    project.write("note", "the note");
    let spec =
        |label| project.spec(&format!("labels: {{round: {label}}}\nsteps: [{{copy: {{src: note, dest: /note}}}}]"));
    spec(1);
    project.run("build").ok();
    docker(&format!("rmi --force {}", docker(&format!("images --quiet {}", project.tag("dev")))));
    for file in std::fs::read_dir(project.cache.join("layers")).unwrap() {
        let (path, mut bytes) = file.map(|file| (file.path(), std::fs::read(file.path()).unwrap())).unwrap();
        *bytes.last_mut().unwrap() = 1;
        std::fs::write(path, bytes).unwrap();
    }
    project.run("build --verbose").ok().says("is damaged, so it is made again");
    assert_eq!(inside(&project.tag("dev"), "cat /note"), "the note");
    project.run("cache prune --max-size 1k").ok();
    assert_eq!(std::fs::read_dir(project.cache.join("layers")).unwrap().count(), 0);
    spec(2);
    project.run("build").ok();
}

#[test]
fn a_base_without_gnu_tar_is_built_from_the_dockerfile() {
    let mut project = given!(engine::project("extra 1"));
    engine::derive(&project.tag("bare"), &format!("FROM {}\nRUN rm /usr/bin/tar", project.base));
    project.base = project.tag("bare");
    project.spec("apt: {sources: [$TOY]}");
    project
        .run("build --verbose")
        .ok()
        .says("dev is built from its Dockerfile, since the image needs GNU's find and tar");
    assert!(inside(&project.tag("dev"), "cat /etc/apt/sources.list.d/*").contains("toy"));
}

#[test]
fn the_cells_of_a_rendering_share_their_large_files() {
    let project = Project::on_stand_in("libc6 2.36", "");
    project.channel("conda-forge", &[Build::new("lib 1")]);
    project.spec("matrix: {n: [1, 2]}\nconda: {packages: [lib]}\nenv: {N: '{{n}}'}");
    for _ in 0..2 {
        project.run("render").ok();
        let [one, two] =
            [1, 2].map(|cell| project.root.join(format!("docker/dev/{cell}/conda/1/prefix.tar")).metadata().unwrap());
        assert_eq!((one.ino(), one.nlink()), (two.ino(), 2));
    }
}

#[test]
#[ignore = "heavy: builds every environment that can be built here twice"]
fn each_shipped_environment_is_the_same_both_ways() {
    let project = given!(crate::debian::this_project());
    let arguments = given!(crate::debian::build_arguments());
    let chosen =
        std::env::var("PINFORGE_TEST_ENVIRONMENTS").unwrap_or("devel wheel cuda-wheels cuda-debian".to_owned());
    for name in chosen.split(' ') {
        project.run(&format!("build {name} --verbose")).ok().never_says("itself, since").never_says("its Dockerfile");
        project.run(&format!("render {name}")).ok();
        // The machine's index may have an authority that the image does not trust.
        let python = project.root.join(format!("docker/{name}/python/1"));
        if python.exists() {
            project.bring_wheels(&python);
        }
        let count = assert_same(&project.tag(name), &project.build_rendered(name, &arguments));
        eprintln!("{name}: {count} paths are the same");
    }
}
