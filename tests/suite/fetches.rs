//! What steps fetch: locked at first sight, and there for one step with no network.

use crate::support::engine::{self, inside};
use crate::support::files::assert_same;
use crate::support::project::files_below;
use crate::support::{Project, Ran, given, gzip, need, sha256, tar};

/// Runs a script in the repository `name`, commits what it leaves, tags that `v1`, and serves it. Returns the commit.
fn publish(project: &Project, name: &str, script: &str) -> String {
    let all = format!(
        "git init -q -b main {name}; cd {name}; {script}; git add . 2>/dev/null; git -c user.name=t -c user.email=t@example.com \
         -c commit.gpgsign=false commit -qm one; git tag -f v1 >/dev/null; git update-server-info; git rev-parse HEAD"
    );
    let commit = Ran::of(project.program("sh").current_dir(project.scratch.path()).args(["-ec", &all])).ok().stdout;
    for (path, bytes) in files_below(&project.scratch.path().join(name).join(".git")) {
        let path = format!("{name}.git/{}", path.display());
        project.server.put(&format!("{path}?service=git-upload-pack"), bytes.clone());
        project.server.put(&path, bytes);
    }
    commit.trim().to_owned()
}

/// `lib`, with the submodule `inner`.
fn publish_both(project: &Project, value: &str) -> String {
    let inner = publish(project, "inner", &format!("echo inner-{value} >value"));
    let module = r#"printf '[submodule "in"]\npath = third/in\nurl = ../inner.git\n' >.gitmodules"#;
    let link = format!("mkdir -p third/in; git update-index --add --cacheinfo 160000,{inner},third/in");
    publish(
        project,
        "lib",
        &format!("echo {value} >value; ln -sf value link; echo : >run; chmod +x run; {module}; {link}"),
    )
}

fn archive(files: &[(&str, &str)]) -> Vec<u8> {
    gzip(&tar(&files
        .iter()
        .map(|(path, text)| (path.to_string(), text.as_bytes().to_vec(), 0o644))
        .collect::<Vec<_>>()))
}

const LIB: &str = "name: lib, git: $SERVER/lib.git, ref: v1";
const PATCH: &str = "--- a/value\n+++ b/value\n@@ -1 +1 @@\n-1\n+7";

#[test]
fn a_tag_stays_at_its_commit_until_it_is_updated() {
    let project = given!(need("git").map(|()| Project::on_stand_in("libc6 2.36", "")));
    let first = publish_both(&project, "1");
    project.spec(&format!("steps: [{{run: make, fetch: [{{{LIB}, dest: /src}}]}}]"));
    project.run("lock").ok();
    let second = publish_both(&project, "2");
    project.spec(&format!("steps: [{{run: make, fetch: [{{{LIB}}}]}}]\n---\n  other: {{extends: dev}}"));
    project.run("check").ok();
    project.run("lock").ok();
    // Another machine makes the same archive of that commit.
    project.clear_cache();
    project.run("vendor --locked --to bundle").ok();
    assert_eq!(project.run("list other --format json").ok().listed(), [format!("lib={first}")]);
    project.run("why lib dev").ok().says("has a step fetch lib");
    project.run("export cyclonedx dev").ok().says(&format!("pkg:generic/lib@{first}?vcs_url="));
    project.write("old.lock", &project.read("pinforge.lock"));

    project.run("update lib").ok().says(&second);
    project.run("diff old.lock pinforge.lock").says(&first).says(&second);
    project.write("pinforge.lock", &project.read("pinforge.lock").replace(&second, &first));
    project.run("lock --check").ends(1).says("the record of lib was altered");
}

#[test]
fn what_cannot_be_used_is_told_before_any_build() {
    let project = given!(need("git").map(|()| Project::on_stand_in("libc6 2.36", "")));
    publish_both(&project, "1");
    let crafted = |entries: &[(&str, Option<&str>)]| {
        let mut archive = tar::Builder::new(Vec::new());
        for (path, target) in entries {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
            header.set_size(0);
            header.set_mode(0o644);
            header.set_entry_type(if target.is_some() { tar::EntryType::Symlink } else { tar::EntryType::Regular });
            target.iter().for_each(|target| header.set_link_name(target).unwrap());
            header.set_cksum();
            archive.append(&header, &[][..]).unwrap();
        }
        archive.into_inner().unwrap()
    };
    project.server.put("up.tar", crafted(&[("../a", None)]));
    project.server.put("top.tar", crafted(&[("/a", None)]));
    project.server.put("link.tar", crafted(&[("out", Some("/etc")), ("out/a", None)]));
    project.server.put("page", "<html>".repeat(200));
    project.write("wrong.patch", &PATCH.replace("-1\n", "-5\n"));
    project.write("crlf.patch", &PATCH.replace('\n', "\r\n"));
    let unpacked = |file: &str| format!("name: a, url: $SERVER/{file}, dest: /a, extract: true");
    for (entry, says) in [
        (unpacked("up.tar"), "`../a` leads out of the archive"),
        (unpacked("top.tar"), "`/a` leads out of the archive"),
        (unpacked("link.tar"), "`out/a` leads out of the archive, through a link"),
        (unpacked("page"), "it is no whole tar or zip archive"),
        (unpacked("absent"), "error[fetch-invalid]"),
        (unpacked("link.tar") + ", strip: 3", "`strip` drops all of it"),
        (unpacked("up.tar") + ", sha256: " + &"a".repeat(64), "what its makers publish"),
        (format!("{LIB}, dest: /a, patches: [wrong.patch]"), "the patch wrong.patch does not apply"),
        (format!("{LIB}, dest: /a, patches: [crlf.patch]"), "its lines end in CRLF"),
        (format!("{LIB}, patches: [wrong.patch]"), "no folder for them"),
        (format!("{LIB}, cargo: Cargo.lock"), "it has no file Cargo.lock"),
        (format!("{LIB}0"), "has no `v10`"),
        (format!("{LIB}}}, {{{LIB}"), "is declared at"),
        ("name: a, git: 'https://me:hush@example.com/a'".to_owned(), "cannot hold a secret"),
    ] {
        project.spec(&format!("steps: [{{run: make, fetch: [{{{entry}}}]}}]"));
        project.run("check").ends(1).says(says).says("pinforge.yaml:5").never_says("hush");
    }
    let script = "git clone $SERVER/lib.git && git clone https://example.com/one.git";
    project.spec(&format!("steps: [{{run: '{script}', network: true, fetch: [{{{LIB}}}]}}]"));
    project
        .run("check --deny warnings")
        .ok()
        .says("note[step-unlocked]")
        .says("{name: one, git: \"https://example.com/one.git\"");
}

#[test]
fn other_bytes_at_an_address_are_an_error_and_its_token_is_not_locked() {
    let project = Project::on_stand_in("libc6 2.36", "");
    let serve = |text: &str| ["file", "file?token=hush"].iter().for_each(|path| project.server.put(path, text));
    serve("one");
    project.spec("steps: [{run: make, fetch: [{name: file, url: '$SERVER/file?token=hush', dest: /a}]}]");
    project.run("lock").ok().never_says("hush");
    assert!(project.read("pinforge.lock").contains(&sha256("one")) && !project.read("pinforge.lock").contains("hush"));
    serve("two");
    project.clear_cache();
    project.run("render").ends(1).says("error[locked-file-changed]").says("pinforge update file").never_says("hush");
    project.run("update file").ok();
    project.run("render").ok();
    assert!(project.read("pinforge.lock").contains(&sha256("two")));
    assert!(project.read("docker/dev/.gitignore").contains("/fetch/*/files.tar"));
    project.server.remove("file");
    project.run("check").ok().says("warning[locked-file-gone]");
}

#[test]
fn a_step_has_its_files_for_itself_as_from_the_dockerfile_and_from_a_bundle() {
    let project = given!(need("git").and_then(|()| engine::project("")));
    publish_both(&project, "1");
    project.server.put("a.tgz", archive(&[("a-1/value", "1\n"), ("a-1/sub/other", "other")]));
    project.write("seven.patch", &format!("\u{feff}{PATCH}"));
    let entries = [
        &format!("{LIB}, dest: /src/deep/lib, patches: [seven.patch]"),
        "name: a, url: $SERVER/a.tgz, dest: ., extract: true, strip: 1, patches: [seven.patch]",
        "name: whole, url: $SERVER/a.tgz, dest: /opt/",
    ];
    let script =
        "cd /src/deep/lib; ./run; touch made; cat link third/in/value /w/value /w/sub/other >/seen; test -s /opt/a.tgz";
    project.spec(&format!("workdir: /w\nsteps: [{{run: '{script}', fetch: [{{{}}}]}}]", entries.join("}, {")));
    project.run("vendor --to bundle").ok();
    project.server.stop();
    project.clear_cache();
    project.run("build --offline --vendor bundle").ok();
    let left = "cat /seen; find /w /opt /tmp -mindepth 1; test ! -e /src";
    assert_eq!(inside(&project.tag("dev"), left), "7\ninner-1\n7\nother");
    project.run("render --offline --vendor bundle").ok();
    assert_same(&project.tag("dev"), &project.build_rendered("dev", &[]));

    project.write("pinforge.yaml", &project.read("pinforge.yaml").replace("dest: /opt/", "dest: /etc/passwd"));
    project.run("build --offline --vendor bundle").ends(1).says("/etc/passwd exists already");
}

#[test]
fn git_in_a_step_gets_the_locked_commits_and_a_conversion_says_so() {
    let project = given!(need("git").and_then(|()| engine::with_more_tools()));
    let first = publish_both(&project, "1");
    let script = format!(
        "git clone -q --recursive --depth 1 -b v1 $SERVER/lib /a; git clone -q --filter=blob:none $SERVER/lib.git /b; git -C /b checkout -q {first}; \
         cd /src; git submodule update --init --recursive; git describe --tags --dirty >/seen; cat /a/third/in/value /b/value >>/seen"
    );
    project.spec(&format!("steps: [{{run: '{script}', fetch: [{{{LIB}, dest: /src}}]}}]"));
    project.run("lock").ok();
    publish_both(&project, "2");
    project.run("build").ok();
    assert_eq!(inside(&project.tag("dev"), "cat /seen"), "v1\ninner-1\n1");
    project.spec("steps: [{run: 'git clone $SERVER/inner.git'}]");
    project.run("build").ends(1).says(&project.filled("- {name: inner, git: \"$SERVER/inner.git\""));

    project.server.put("a.tgz", archive(&[("a/value", "of a")]));
    project.server.put("note", "of note");
    let runs = [
        "git clone $SERVER/lib.git /lib-src",
        "cd /lib-src && git checkout $TAG",
        "curl -fsSL $SERVER/a.tgz | tar -xz -C /opt && wget -q $SERVER/note",
        "git clone $SERVER/inner.git /whole && git -C /whole log",
    ];
    project.write("Dockerfile", &format!("FROM $BASE\nARG TAG=v1\nRUN {}\n", runs.join("\nRUN ")));
    ["pinforge.yaml", "pinforge.lock"].iter().for_each(|name| std::fs::remove_file(project.root.join(name)).unwrap());
    project.run("init --from Dockerfile").ok();
    let spec: serde_json::Value = serde_yaml::from_str(&project.read("pinforge.yaml")).unwrap();
    let steps = spec["environments"]["devel"]["steps"].as_array().unwrap();
    assert_eq!(steps[0]["fetch"][0]["ref"], "v1");
    let has = |key: &str| steps.iter().map(|step| !step[key].is_null()).collect::<Vec<_>>();
    assert_eq!([has("fetch"), has("network")], [[true, false, true, false], [false, true, false, true]]);
    project.run("build --network host").ok();
    assert_eq!(inside(&project.tag("devel"), "cat /lib-src/value /opt/a/value /note"), "2\nof aof note");
}

/// What the project's program prints, built by this machine's cargo from what `render` has written for the step.
fn cargo_run(project: &Project) -> String {
    let script = "rm -rf ../step; mkdir ../step; tar -xf docker/dev/fetch/1/files.tar -C ../step; \
                  sed -i \"s|/tmp/pinforge-fetch|${PWD%/*}/step|\" ../step/cargo.toml; \
                  cargo run -q --offline --locked --target-dir target --config ../step/cargo.toml";
    Ran::of(project.program("sh").args(["-ec", script])).ok().stdout
}

#[test]
fn cargo_builds_from_the_crates_of_a_cargo_lock() {
    let project = given!(need("cargo").map(|()| Project::on_stand_in("libc6 2.36", "")));
    let manifest = |name: &str| format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n");
    let dep = archive(&[("dep-1.0.0/Cargo.toml", &manifest("dep")), ("dep-1.0.0/src/lib.rs", "pub const A: u8 = 7;")]);
    let source = "registry+https://github.com/rust-lang/crates.io-index";
    let lock = format!(
        "version = 3\n[[package]]\nname = 'dep'\nversion = '1.0.0'\nsource = '{source}'\nchecksum = '{}'\n\
         [[package]]\nname = 'own'\nversion = '1.0.0'\ndependencies = ['dep']\n",
        sha256(&dep)
    );
    project.server.put("crates/dep/1.0.0/download", dep);
    project.server.put("own.tgz", archive(&[("own/Cargo.lock", &lock)]));
    project.server.put("rust-lang/crates.io-index/master/config.json", project.filled(r#"{"dl": "$SERVER/crates"}"#));
    project.settings("mirrors: {'https://raw.githubusercontent.com': $SERVER}");
    project.write("Cargo.lock", &lock);
    project.write("Cargo.toml", &(manifest("own") + "[dependencies]\ndep = '1'\n[workspace]"));
    project.write("src/main.rs", "fn main() { print!(\"{}\", dep::A) }");
    for source in ["", "url: $SERVER/own.tgz, extract: true, strip: 1, dest: /a,"] {
        project.spec(&format!("steps: [{{run: cargo build, fetch: [{{name: own, {source} cargo: Cargo.lock}}]}}]"));
        project.run("render").ok();
        assert_eq!(cargo_run(&project), "7");
        project.clear_cache();
        project.server.remove("config.json");
        project.settings("crate-downloads: $SERVER/crates");
    }
    project.spec("steps: [{run: cargo build, fetch: [{name: own, cargo: Cargo.lock}]}]");
    project.run("lock").ok();
    project.write("Cargo.lock", &lock.replace("1.0.0", "1.0.1"));
    project.run("lock --check").ends(1).says("fetch: added own");
    project.write("Cargo.lock", &lock.replace(source, "registry+https://example.com/index"));
    project.run("lock").ends(1).says("only crates.io is read");
}

#[test]
fn cargo_builds_from_the_members_of_a_workspace_in_a_repository() {
    let project = given!(need("cargo").and(need("git")).map(|()| Project::on_stand_in("libc6 2.36", "")));
    let member = |name: &str, rest: &str, code: &str| {
        format!(
            "mkdir -p rust/all/{name}/src; echo '{code}' >rust/all/{name}/src/lib.rs; \
             printf '[package]\\nname = \"{name}\"\\nversion.workspace = true\\nedition = \"2021\"\\n{rest}' >rust/all/{name}/Cargo.toml"
        )
    };
    let files = [
        member("outer", r#"[dependencies]\ninner.path = "../inner""#, "pub use inner::A;"),
        member("inner", "", r#"pub const A: &str = include_str!("../../../../value");"#),
        r#"printf '[workspace]\nmembers = ["all/*"]\npackage.version = "2.0.0"' >rust/Cargo.toml; printf 8 >value"#
            .to_owned(),
    ];
    let source = project.filled(&format!("git+$SERVER/lib.git?tag=v1#{}", publish(&project, "lib", &files.join("; "))));
    project.write(
        "Cargo.lock",
        &format!(
            "version = 3\n[[package]]\nname = 'inner'\nversion = '2.0.0'\nsource = '{source}'\n\
             [[package]]\nname = 'outer'\nversion = '2.0.0'\nsource = '{source}'\ndependencies = ['inner']\n\
             [[package]]\nname = 'own'\nversion = '1.0.0'\ndependencies = ['outer']\n"
        ),
    );
    let needs = "[dependencies]\nouter = {git = '$SERVER/lib.git', tag = 'v1'}\n[workspace]";
    project.write("Cargo.toml", &format!("[package]\nname = 'own'\nversion = '1.0.0'\nedition = '2021'\n{needs}"));
    project.write("src/main.rs", "fn main() { print!(\"{}\", outer::A) }");
    project.spec("steps: [{run: cargo build, fetch: [{name: own, cargo: Cargo.lock}]}]");
    project.run("lock").ok();
    project.clear_cache();
    project.run("render").ok();
    assert_eq!(cargo_run(&project), "8");
    project.run("export cyclonedx").ok().says("pkg:cargo/inner?vcs_url=");
}

#[test]
fn a_dockerfiles_install_of_a_clone_is_checked() {
    let project =
        given!(need("git").map(|()| Project::on_stand_in("libc6 2.36", "python3 3.11.2\npython3-venv 3.11.2")))
            .with_python_index();
    publish(
        &project,
        "lib",
        r#"mkdir -p py; printf '[project]\nname = "own"\nversion = "1"\ndependencies = ["absent"]' >py/pyproject.toml"#,
    );
    let calls = "apt-get update && apt-get install -y python3 python3-venv && python3 -m venv /v && git clone -b v1 $SERVER/lib.git && /v/bin/pip install ./lib/py";
    project.write("Dockerfile", &format!("FROM $BASE\nRUN {calls}"));
    project.run("check Dockerfile").ok().says("absent").says("may change its clone first");
}

#[test]
fn a_repository_can_stay_without_its_submodules_and_knows_its_default_branch() {
    let project = given!(need("git").and_then(|()| engine::with_more_tools()));
    publish_both(&project, "1");
    project.server.remove("inner.git/info/refs?service=git-upload-pack");
    let script = "git clone -q $SERVER/lib.git /tmp/a; git -C /tmp/a branch --show-current >/src/branch; rm -r /tmp/a";
    project.spec(&format!("steps: [{{run: '{script}', fetch: [{{name: lib, git: $SERVER/lib.git, submodules: false, dest: /src, keep: true}}]}}]"));
    project.run("build").ok();
    assert_eq!(
        inside(&project.tag("dev"), "cat /src/value /src/branch; ls -A /src/third/in; test ! -e /src/.git"),
        "1\nmain"
    );
}

#[test]
fn exclude_leaves_out_what_a_repositorys_package_needs() {
    let project = given!(need("git").and_then(|()| engine::with_tools(""))).with_python_index();
    let table = r#"[build-system]\nrequires = []\n[project]\nname = "own"\nversion = "1"\ndependencies = ["absent"]"#;
    publish(&project, "lib", &format!("printf '{table}' >pyproject.toml"));
    project.spec("python: {packages: ['git+$SERVER/lib.git']}");
    project.run("lock").ends(1).says("absent");
    project.spec("python: {packages: ['git+$SERVER/lib.git'], exclude: ['own/*']}");
    project.run("lock").ok();
}
