//! rpm packages: solved as dnf does, checked against their keys, and installed by the image's own rpm.

use crate::support::engine::{self, docker, inside};
use crate::support::yum::{SOURCE, Yum};
use crate::support::{Project, Ran, given, need};

const OWN_SOURCE: (&str, &str) = (
    "etc/yum.repos.d/own.repo",
    "[own]\nmirrorlist=$SERVER/mirrors/$releasever-$basearch$kind\npassword=hush\ngpgkey=file:///etc/pki/rpm-gpg/toy\nexclude=barred*\n",
);

const PLAIN_SOURCE: (&str, &str) =
    ("etc/yum.repos.d/own.repo", "[own]\nbaseurl=$SERVER/yum\ngpgkey=file:///etc/pki/rpm-gpg/toy");

fn yum(packages: &str) -> Option<Yum> {
    Yum::new(Project::new(""), packages)
}

#[test]
fn rich_weak_and_file_dependencies_and_obsoletes_are_followed() {
    let packages = "lib 1.0\nlib 2.0\napp 1; Requires: lib < 2; Requires: (extra if old); Requires: /usr/share/data.txt; Recommends: nice
        extra 1\ndata 1\nnice 1\nplugin 1; Supplements: (app and data)\nold 1\nnew 1; Obsoletes: old < 2; Provides: thing = 3";
    let yum = given!(yum(packages)).on_base(&["old-1"], &[]);
    assert_eq!(yum.locks("app"), "app=1 data=1 extra=1 lib=1.0 nice=1 plugin=1");
    yum.project.run("why nice").ok().says("rpms.txt:1").says("app recommends nice");
    yum.project.run("lock --check --offline").ok();
    yum.project.run("export cyclonedx dev").ok().says("pkg:rpm/almalinux/lib@1.0-1?arch=noarch");
    assert_eq!(yum.locks("thing >= 3, li*"), "lib=2.0 new=1");
    assert_eq!(yum.locks("old"), "new=1");
    yum.project.spec(&format!("rpm: {{sources: [{SOURCE}], packages: [app], weak: false}}"));
    yum.project.run("lock").ok();
    assert_eq!(yum.locked(), "app=1 data=1 extra=1 lib=1.0");
}

#[test]
fn a_wrong_entry_is_told_at_its_line_and_mended() {
    let yum = given!(yum("lib 1.0\nlib 2.0\nlib-devel 1.0; Requires: lib = 1.0-1\nbroken 1; Requires: absent"))
        .on_base(&[], &[]);
    let ran = yum.wants("lib-dev, broken, lib-1.5-1").run("check").ends(1);
    ran.says("did you mean `lib-devel`?")
        .says("requires absent, which nothing provides")
        .says("rpms.txt:3")
        .says("write `lib-2.0-1`");
    yum.wants("lib-devel, lib-2.0  # why").run("check").ends(1).says("error[conflict]").says("rpms.txt:2");
    yum.project.run("check --fix").ok();
    assert_eq!(yum.project.read("rpms.txt"), "lib-devel\nlib-1.0-1  # why");
    yum.project.spec("apt: {packages: [make]}");
    yum.project.run("check").ends(1).says("under `rpm`");
}

#[test]
fn a_lock_stays_until_it_is_updated_and_outlasts_its_source() {
    let yum = given!(yum("lib 1.0\napp 1.0; Requires: lib\nother 1")).on_base(&[], &[]);
    yum.locks("app-1.0-1");
    yum.add("lib 2.0\napp 2.0; Requires: lib");
    let after = |command: &str| {
        yum.project.run(command).ok();
        yum.locked()
    };
    assert_eq!(after("add rpm:other"), "app=1.0 lib=1.0 other=1");
    assert_eq!(after("remove rpm:other"), "app=1.0 lib=1.0");
    yum.project.run("vendor --to bundle").ok();
    assert_eq!(after("update lib"), "app=1.0 lib=2.0");

    let old = yum.shell("base64 -w0 www/noarch/app-1.0-1.noarch.rpm && rm www/noarch/app-1.0-*");
    yum.publish("");
    yum.project.clear_cache();
    yum.project.run("check").ok().says("warning[locked-file-gone]");
    yum.project.run("vendor --to again").ends(1).says("error[locked-file-gone]");
    yum.project.server.put(
        "vault/noarch/app-1.0-1.noarch.rpm",
        base64::Engine::decode(&base64::prelude::BASE64_STANDARD, old).unwrap(),
    );
    yum.project.settings("snapshots: true");
    yum.project
        .write("pinforge.yaml", &yum.project.read("pinforge.yaml").replace("key:", "vaults: [$SERVER/vault], key:"));
    yum.project.run("vendor --to again").ok();
    assert_eq!(after("update --pins"), "app=2.0 lib=2.0");
    assert_eq!(yum.project.read("rpms.txt").trim(), "app-2.0-1");
}

#[test]
fn the_bases_own_sources_settings_and_modules_count() {
    let files =
        [OWN_SOURCE, ("etc/dnf/vars/kind", "-beta\n"), ("etc/dnf/plugins/versionlock.list", "held-0:1.0-1.*\n")];
    let yum = given!(yum("held 1.0\nheld 2.0\nbarred 1\nnode 16.0\nnode 20.0")).on_base(&[], &files);
    let (project, module) = (&yum.project, "{name: node, stream: 20.10, artifacts: {rpms: [node-0:20.0-1.noarch]}}");
    yum.publish(&format!("echo '{{document: modulemd, version: 2, data: {module}}}' >m.yaml; modifyrepo_c --mdtype modules m.yaml www/repodata"));
    project.server.put("mirrors/9-x86_64-beta", project.filled("# near\n$SERVER/down\n$SERVER/yum\n"));
    let lock = |keys: &str| {
        project.spec(&format!("rpm: {{{keys}}}"));
        project.run("lock")
    };
    lock("packages: [held, node]").ok();
    assert_eq!(yum.locked(), "held=1.0 node=16.0");
    lock("packages: [barred, node-20.0]")
        .ends(1)
        .says("settings for dnf exclude it")
        .says("enable the module `node:20.10`");
    lock("packages: [node], modules: ['node:20.10']").ok();
    assert_eq!(yum.locked(), "node=20.0");
    assert!(!project.read("pinforge.lock").contains("hush"));

    project.write("Dockerfile", "FROM $BASE\nRUN if [ -f /etc/redhat-release ]; then dnf -y install held-2.0; fi\nRUN yum module enable -y node:20.10 && microdnf install node-20.0\n");
    project.run("check Dockerfile").ends(1).says("Dockerfile:2").says("versionlock").never_says("Dockerfile:3");
    std::fs::remove_file(project.root.join("pinforge.yaml")).unwrap();
    project.write(
        "Dockerfile",
        "FROM $BASE\nRUN dnf module enable -y node:20.10 && dnf install -y node held && dnf clean all\n",
    );
    project.run("init --from Dockerfile").ok().never_says("warning");
    project.run("lock").ok();
    assert_eq!(yum.locked(), "held=1.0 node=20.0");
}

#[test]
fn an_address_may_name_the_release_which_without_a_lock_is_left_to_dnf() {
    let yum = given!(yum("lib 1")).on_base(&[], &[]);
    let project = &yum.project;
    project
        .spec("rpm: {sources: [{name: a, url: '$SERVER/el$releasever/${basearch}', key: rpm.asc}], packages: [lib]}");
    project.run("check").ends(1).says("/el9/x86_64 has no repodata");

    project.write("pinforge.yaml", include_str!("../../examples/manylinux/pinforge.yaml"));
    project.write("cuda.rpms.txt", include_str!("../../examples/manylinux/cuda.rpms.txt"));
    project.run("render --no-lock").ok();
    assert!(project.read("docker/wheels/sources/pinforge-nvidia-cuda.repo").contains("/rhel$releasever/x86_64\n"));
    assert!(project.read("docker/wheels/packages/rpms.txt").ends_with("1+cuda12.8\ngcc-toolset-13\n"));
}

#[test]
fn the_scripts_pass_shellcheck() {
    let yum = given!(yum("lib 1")).on_base(&[], &[]);
    yum.wants("lib").run("render").ok();
    given!(need("shellcheck"));
    Ran::of(yum.project.program("sh").args(["-ec", "shellcheck docker/dev/setup.rpms.sh docker/dev/setup.repos.sh"]))
        .ok();
}

#[test]
fn what_is_altered_or_unsigned_is_not_locked() {
    let yum = given!(yum("good 1\nbare 1; Unsigned\nforged 1")).on_base(&[], &[]);
    yum.wants("good, bare").run("lock").ends(1).says("error[signature-missing]").says("rpms.txt:2");
    yum.shell("printf x >>www/noarch/forged-1-1.noarch.rpm");
    yum.publish("");
    yum.wants("forged").run("lock").ends(1).says("error[signature-bad]").says("its files differ");
    yum.project.server.put("yum/repodata/repomd.xml", yum.shell("cat www/repodata/repomd.xml") + "\n");
    yum.wants("good").run("lock").ends(1).says("error[signature-bad]").says("repomd.xml");
    yum.publish("sed -i 's,<size>,<size>99999999,' www/repodata/repomd.xml");
    yum.project.clear_cache();
    yum.project.run("lock").ends(1).says("error[limit-exceeded]");
    yum.publish("");
    yum.project.server.remove("repomd.xml.asc");
    yum.project.write("rpm.asc", &yum.project.read("toy.asc"));
    yum.project.run("lock").ends(1).says("error[key-unknown]");
    assert!(!yum.project.root.join("pinforge.lock").exists());
}

#[test]
fn the_cuda_rules_know_nvidias_rpms_and_the_toolsets() {
    let packages = "cuda-nvcc-12-4 12.4.131\nlibnccl 2.21.5+cuda12.4\nlibnccl 2.27.7+cuda13.0
        gcc-toolset-13 13.0; Requires: gcc-toolset-13-gcc\ngcc-toolset-13-gcc 13.3.1\ngcc-toolset-14 14.0; Requires: gcc-toolset-14-gcc\ngcc-toolset-14-gcc 14.2.1";
    let yum = given!(yum(packages)).on_base(&[], &[]);
    assert!(yum.locks("cuda-nvcc-12-4, libnccl, gcc-toolset-13").contains("libnccl=2.21.5"));
    yum.project.run("render").ok();
    assert!(yum.project.read("docker/dev/Dockerfile").contains("/opt/rh/gcc-toolset-13/root/usr/bin:"));
    yum.wants("cuda-nvcc-12-4, gcc-toolset-14")
        .run("check")
        .ends(1)
        .says("error[host-compiler]")
        .says("write `gcc-toolset-13`");
    yum.wants("cuda-nvcc-12-4, libnccl-2.27.7+cuda13.0")
        .run("check")
        .says("cuda-major-mismatch")
        .says("write `libnccl-2.21.5+cuda12.4-1`");

    let yum = yum.on_base(&[], &[PLAIN_SOURCE]);
    let calls = "RUN dnf install -y cuda-nvcc-12-4 libnccl\nRUN dnf install -y gcc-toolset-14";
    yum.project.write("Dockerfile", &format!("FROM $BASE\n{calls}"));
    let said = yum.project.run("check Dockerfile").says("Dockerfile:2").never_says("host-compiler").stderr;
    assert_eq!(said.matches("[cuda-major-mismatch]").count(), 1);
}

#[test]
fn the_images_own_rpm_installs_the_same_image_twice_and_a_breaking_update_is_found() {
    let yum = given!(Yum::new(given!(engine::with_rpm()), "lib 1.0\nother 1.0\napp 1; Requires: lib; Requires: other"));
    let project = yum.wants("app");
    let image = project.run("build").ok().says("Passed the installed packages equal the lock").stdout;
    let id = || docker(&format!("inspect --format {{{{.Id}}}} {}", image.trim()));
    assert_eq!(
        inside(image.trim(), "app && rpm --verify app lib && rpm --erase app && grep -c gpgcheck=1 /etc/yum.repos.d/*")
            .trim(),
        "app 1\n1"
    );
    assert_eq!(project.run("run dev --user 4242 -- rpm -q lib").ok().stdout, "lib-1.0-1.noarch\n");
    let first = id();
    project.run("build --no-cache").ok();
    assert_eq!(id(), first);

    project.write("good.lock", &project.read("pinforge.lock"));
    yum.add("lib 2.0\nother 2.0");
    project.run("update").ok();
    let found = project.run("bisect good.lock --format json -- sh -c 'lib | grep 1.0'").ok().json();
    assert_eq!(Vec::from_iter(found["changes"].as_array().unwrap().iter().map(|own| &own["name"])), ["lib"]);
}

/// It has a layer that installs, and one that only removes.
fn gives_one_id_and_a_sound_database(project: Project) {
    let yum = given!(Yum::new(project, "lib 1\nsmall 1\napp 1; Requires: lib"));
    let above = "above: {base: {environment: dev}, rpm: {packages: [small-]}}";
    yum.project.spec(&format!("rpm: {{sources: [{SOURCE}], packages: [app, small]}}\n---\n  {above}"));
    let image = yum.project.tag("above");
    let built = |command: &str| {
        yum.project.run(command).ok();
        docker(&format!("inspect --format {{{{.Id}}}} {image}"))
    };
    assert_eq!(built("build"), built("build --no-cache"));
    let script = "rpmdb --verifydb && rpm --verify --all && rpm --query --file /usr/bin/lib /usr/bin/app \
        --queryformat '%{NAME} %{INSTALLTIME}, ' && ! rpm --erase lib && rpm --erase app lib && rpm --query --all";
    assert_eq!(inside(&image, script).trim(), "lib 315532800, app 315532800,");
    assert_eq!(yum.project.run("run above --user 4242 -- rpm -q lib").ok().stdout, "lib-1-1.noarch\n");
}

#[test]
fn an_rpm_that_takes_its_time_from_the_clock_gives_the_same_image_twice() {
    let project = given!(engine::with_rpm());
    let wrapper = r#"'#!/bin/sh\n[ "$1" != --upgrade ] || unset SOURCE_DATE_EPOCH\nexec /usr/bin/rpm "$@"\n'"#;
    let script = format!("printf {wrapper} >/usr/local/bin/rpm && chmod +x /usr/local/bin/rpm");
    engine::derive(&project.base, &format!("FROM {}\nRUN {script}", project.base));
    gives_one_id_and_a_sound_database(project);
}

#[test]
#[ignore = "heavy: two bases with bullseye's rpm"]
fn rpm_4_16_gives_the_same_image_twice_with_either_database() {
    for backend in ["bdb", "sqlite"] {
        gives_one_id_and_a_sound_database(given!(engine::with_old_rpm(backend)));
    }
}

#[test]
fn a_step_that_changes_packages_is_told_before_the_build() {
    let yum = given!(yum("lib 1")).on_base(&[], &[]);
    let check = |script: &str, keys: &str| {
        yum.project.spec(&format!("rpm: {{sources: [{SOURCE}]{keys}}}\nsteps: [{{run: '{script}'}}]"));
        yum.project.run("check").ok()
    };
    for script in ["dnf -y install lib", "yum update -y", "rpm -ivh a.rpm", "rpm --nodeps -e lib"] {
        check(script, "").says("warning[step-runs-apt]").says("`rpm.unlocked`");
        check(script, ", unlocked: [lib]").never_says("warning");
    }
    check("dnf clean all; rpm -q -i lib; rpm -qi lib; rpm --import key; rpm -E %rhel", "").never_says("warning");
    check("which apt-get && apt-get install lib", "").never_says("warning");
    yum.project.spec("steps: [{run: dnf -y install lib}]");
    yum.project.run("check").ok().never_says("warning");
}

#[test]
fn a_converted_step_may_change_packages() {
    let yum = given!(yum("lib 1")).on_base(&[], &[PLAIN_SOURCE]);
    let project = &yum.project;
    let either = "if curl -f $SERVER; then apt-get remove -y lib; else dnf remove -y lib; fi";
    for script in [
        "dnf remove -y lib",
        "dnf install -y --allowerasing lib",
        "for a in 1 2; do dnf update -y | tee log; done",
        either,
    ] {
        project.write("Dockerfile", &format!("FROM $BASE\nRUN {script}\n"));
        project.run("init --from Dockerfile").ok().says("`rpm.unlocked`");
        let spec: serde_yaml::Value = serde_yaml::from_str(&project.read("pinforge.yaml")).unwrap();
        assert_eq!(spec["environments"]["devel"]["rpm"]["unlocked"][0], "*");
        project.run("lock").ok().never_says("step-runs-apt");
        ["pinforge.yaml", "pinforge.lock"]
            .iter()
            .for_each(|file| std::fs::remove_file(project.root.join(file)).unwrap());
    }
}

#[test]
fn a_python_comes_from_the_distributions_package() {
    let yum = given!(yum("python3.11 3.11.9\npython3.12 3.12.1")).on_base(&[], &[]);
    let lock = |version: &str| {
        yum.project.spec(&format!("rpm: {{sources: [{SOURCE}]}}\npython: {{{version}}}"));
        yum.project.run("lock")
    };
    lock("").ends(1).says("no rpm source has a default Python").says("`3.11`");
    lock("version: '3.13'").ends(1).says("no rpm source has a Python 3.13");
    lock("version: '3.11'").ok();
    assert_eq!(yum.locked(), "python3.11=3.11.9");
    yum.project.run("lock --check").ok();
}

#[test]
fn a_dockerfiles_pip_and_venv_get_the_python_of_the_base_or_of_dnf() {
    let checked = |project: &Project, script: &str| {
        project.write("Dockerfile", &format!("FROM $BASE\nRUN {script}\n"));
        project.run("check Dockerfile")
    };
    let on_base = |files: &[(&str, &str)]| {
        let yum = Yum::new(Project::on_stand_in("", "").with_python_index(), "python3.12 3.12.1")?;
        yum.file("/usr/bin/python3", "");
        yum.add("python3.9 3.9.18; File: /usr/bin/python3\npython3.11 3.11.9; File: /usr/bin/python3");
        yum.project.wheel("modern 1; Requires-Python: >=3.11", "");
        Some(yum.on_base(&[], &[&[PLAIN_SOURCE], files].concat()))
    };
    let bare = given!(on_base(&[]));
    checked(&bare.project, "dnf -y install python3.9 && pip3 install modern").ends(1).says("3.9");
    checked(&bare.project, "dnf -y install python3.9 python3.12 && python3.12 -m venv /v && /v/bin/pip install modern")
        .ok()
        .never_says("not-followed");
    checked(&bare.project, "dnf -y install python3.11 && pip3 install modern").ok().never_says("not-followed");
    bare.project.run("check --deep Dockerfile").ok().never_says("warning");
    checked(&bare.project, "dnf -y install python3.9 python3.11 && pip3 install modern")
        .ok()
        .says("no Python was seen");

    let with_python = given!(on_base(&[("usr/bin/python3", "ELF"), ("usr/lib64/python3.9/os.py", "")]));
    checked(&with_python.project, "python3 -m venv /v").ok().never_says("ensurepip");
    checked(&with_python.project, "python3 -m pip install modern").ends(1).says("3.9");
    let switch = "dnf -y install python3.12 && alternatives --install /usr/bin/python3 python3 /usr/bin/python3.12 1";
    checked(&with_python.project, &format!("{switch} && python3 -m pip install modern"))
        .ok()
        .never_says("not-followed");
}

#[test]
fn a_call_of_dnf_that_nothing_answers_is_told() {
    let asks = |yum: &Yum, script: &str| {
        yum.project.write("Dockerfile", &format!("FROM $BASE\nRUN {script}\n"));
        yum.project.run("check Dockerfile").ok().stderr.contains("warning[apt-call]")
    };
    let plain = given!(yum("lib 1\nold 1")).on_base(&["old-1"], &[PLAIN_SOURCE]);
    assert!(asks(&plain, "yum install lib"));
    for script in [
        "dnf -qy install lib",
        "dnf install old",
        "yes | dnf install lib",
        "microdnf install lib",
        "echo assumeyes=True >>/etc/dnf/dnf.conf\nRUN dnf install lib",
    ] {
        assert!(!asks(&plain, script), "{script}");
    }
    let settings = ("etc/dnf/dnf.conf", "[main]\nassumeyes=True\n");
    assert!(!asks(&given!(yum("lib 1")).on_base(&[], &[PLAIN_SOURCE, settings]), "dnf install lib"));
    let turned_off = ("etc/dnf/dnf.conf", "[main]\n# assumeyes=True\nassumeyes=False\n");
    assert!(asks(&given!(yum("lib 1")).on_base(&[], &[PLAIN_SOURCE, turned_off]), "dnf install lib"));
}

#[test]
fn a_conversion_gives_pip_the_python_that_dnf_installs() {
    let yum = given!(yum("lib 1")).on_base(&[], &[PLAIN_SOURCE]);
    let project = &yum.project;
    for (packages, pip, version) in [
        ("python39 python39-pip", "python3 -m pip", Some("3.9")),
        ("python39 python3.12-pip", "pip3", Some("3.12")),
        ("python3-pip python3.12", "pip3", None),
        ("python3-pip python3.12", "python3.12 -m pip", Some("3.12")),
    ] {
        project
            .write("Dockerfile", &format!("FROM $BASE AS a\nRUN dnf install -y {packages}\nRUN {pip} install six\n"));
        project.run("init --from Dockerfile").ok().says("go into a venv");
        let spec: serde_yaml::Value = serde_yaml::from_str(&project.read("pinforge.yaml")).unwrap();
        let python = &spec["environments"]["a"]["python"];
        assert_eq!((python["from"].as_str(), python["version"].as_str()), (Some("apt"), version), "{packages}");
        std::fs::remove_file(project.root.join("pinforge.yaml")).unwrap();
        std::fs::remove_dir_all(project.root.join("packages")).unwrap();
    }
}

#[test]
fn a_package_in_the_way_is_named_and_can_be_removed() {
    let packages = "small 1; Provides: fetcher\nfull 1; Provides: fetcher; Conflicts: small\nuser 1; Requires: fetcher
        app 1; Recommends: nice\nnice 1";
    let yum = given!(yum(packages)).on_base(&["small-1", "user-1"], &[PLAIN_SOURCE]);
    let project = &yum.project;
    yum.wants("full").run("lock").ends(1).says("the image has small-1-1").says("add `small-` to a list");
    yum.wants("small-, full-").run("lock").ends(1).says("cannot do without `small`").says("or add `user-`");
    assert_eq!(yum.locks("full, small-, app, nice-, absent-"), "app=1 full=1");
    project.run("lock --check --offline").ok();
    project.run("export cyclonedx dev").ok().says("/user@").never_says("/small@");
    project.write("pinforge.lock", &project.read("pinforge.lock").replace("- small\n", "- --all\n"));
    project.run("render --locked").ends(1).says("error[lock-invalid]");

    project.write("Dockerfile", "FROM $BASE\nRUN dnf install -y full");
    project.run("check Dockerfile").ends(1).says("--allowerasing");
    project.write("Dockerfile", "FROM $BASE\nRUN dnf install -y --allowerasing full\nRUN dnf install -y small");
    project.run("check Dockerfile").ends(1).says("the image has full-1-1").never_says("Dockerfile:2");
}

#[test]
fn the_sources_that_a_package_brings_are_read() {
    let (yum, more) = (given!(yum("lib 1")), given!(yum("tool 1; Requires: lib\nother 1")));
    let repo = "[more]\nbaseurl=$SERVER/$folder\ngpgkey=file:///etc/pki/rpm-gpg/more\n[off]\nbaseurl=$SERVER/none\nenabled=0\n";
    yum.file("/etc/yum.repos.d/more.repo", &more.project.filled(repo));
    yum.file("/etc/yum.repos.d/odd.repo", &more.project.filled("[odd]\nbaseurl=$SERVER/$token\ngpgkey=$SERVER/key\n"));
    yum.file("/etc/pki/rpm-gpg/more", &more.project.read("rpm.asc"));
    yum.add(
        "more-release 1; Requires: more-keys; File: /etc/yum.repos.d/more.repo\nmore-keys 1; File: /etc/pki/rpm-gpg/more
        odd-release 1; File: /etc/yum.repos.d/odd.repo",
    );
    let yum = yum.on_base(&[], &[PLAIN_SOURCE, ("etc/dnf/vars/folder", "yum"), ("etc/dnf/vars/token", "hush")]);
    let project = &yum.project;
    yum.wants("tool").run("lock").ends(1).says("no source has `tool`");
    assert_eq!(yum.locks("more-release, tool"), "lib=1 more-keys=1 more-release=1 tool=1");
    assert!(!project.read("pinforge.lock").contains("hush"));
    project.spec("rpm: {packages: [more-release]}\n---\n  above: {base: {environment: dev}, rpm: {packages: [other]}}");
    project.run("lock").ok();
    project.clear_cache();
    project.run("vendor --locked --to bundle").ok();
    assert!(yum.locked().contains("other=1"));
    yum.wants("odd-release").run("check").ok().says("`odd`, since its address needs the variable `token`");

    let check = |calls: &str| {
        project.write("Dockerfile", &format!("FROM $BASE\nRUN dnf install -y {calls}"));
        project.run("check Dockerfile")
    };
    check("more-release && dnf install -y tool").ok().never_says("not-followed");
    check("more-release && dnf install -y tool-2").ends(1).says("write `tool-1-1`");
    // dnf reads its sources before it installs anything.
    check("more-release tool").ends(1).says("no source has `tool`");
    check("odd-release && dnf install -y unheard").ok().says("not-followed");
    project.server.remove("more-release");
    project.clear_cache();
    check("more-release && dnf install -y tool").ok().says("not-followed").says("cannot fetch more-release");
}

#[test]
fn each_list_is_a_layer_that_outlasts_the_lists_after_it() {
    let packages = "lib 1\nnice 1\nbig 1; Requires: lib; Recommends: nice\nsmall 1; File: /etc/shared\napp 1
        full 1; Conflicts: small; File: /etc/shared";
    let yum = given!(Yum::new(given!(engine::with_rpm()), "first 1"));
    yum.file("/etc/shared", "old");
    yum.add(packages.rsplit_once('\n').unwrap().0);
    yum.file("/etc/shared", "new");
    yum.add(packages.rsplit_once('\n').unwrap().1);
    let project = &yum.project;
    project.write("large.txt", "big");
    let build = |own: &str, above: &str| {
        let above = format!("above: {{base: {{environment: dev}}, rpm: {{packages: [{above}]}}}}");
        project
            .spec(&format!("rpm: {{sources: [{SOURCE}], manifests: [large.txt], packages: [{own}]}}\n---\n  {above}"));
        project.run("build").ok().says("Passed the installed packages equal the lock");
        docker(&format!(
            "inspect --format '{{{{range .RootFS.Layers}}}}{{{{println .}}}}{{{{end}}}}' {}",
            project.tag("dev")
        ))
    };
    let (one, other) = (build("small", "big-"), build("small, app, lib", "full, small-"));
    // The last list's layer changes, and the one with pinforge's own record of the image.
    assert_eq!(one.lines().zip(other.lines()).filter(|(old, new)| old != new).count(), 2, "{one}\n{other}");
    let script = "rpm --verify --all; cat /etc/shared; rpm -q small || test ! -e /usr/bin/small";
    assert_eq!(inside(&project.tag("above"), script), "newpackage small is not installed");
    let plain = project.build_plainly("above", &[]);
    let names = |folder: &str| {
        let text = project.read(&format!("docker/dev/packages/{folder}/locked.txt"));
        Vec::from_iter(text.lines().skip(1).filter_map(|line| line.split(' ').next())).join(" ")
    };
    project.run("render dev").ok();
    assert_eq!([names("1-rpms"), names("2-rpms")], ["big lib nice", "app small"]);
    assert_eq!(inside(&plain, script), "newpackage small is not installed");
}

#[test]
#[ignore = "heavy: a base with dnf"]
fn the_images_own_dnf_goes_on_from_a_lock_and_does_without_one() {
    let packages = "lib 1\nsmall 1\nfull 1; Conflicts: small\napp 1; Requires: lib\nlater 1; Requires: lib";
    let yum = given!(Yum::new(given!(engine::with_dnf()), packages));
    let (project, names) =
        (&yum.project, "rpm --query --all --queryformat '%{NAME}\\n' | grep -v gpg-pubkey | sort | xargs");
    yum.wants("app, small").run("build").ok();
    let script = format!("(dnf check && dnf install -y later && dnf remove -y app) >&2; {names}");
    assert_eq!(inside(&project.tag("dev"), &script), "later lib small");

    let own = format!("rpm: {{sources: [{SOURCE}], packages: [full, small-, app-]}}");
    project.write(
        "pinforge.yaml",
        &format!("version: 1\nenvironments: {{above: {{base: '{}', {own}}}}}", project.tag("dev")),
    );
    project.run("render --no-lock").ok();
    assert_eq!(inside(&project.build_rendered("above", &[]), names), "full lib");
}
