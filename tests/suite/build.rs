//! `build` on the real engine.

use crate::support::engine::{self, PACKAGES, docker, has_image, inside};
use crate::support::repository::packages;
use crate::support::{Fault, Package, Project, Ran, given, gzip, sha256, tar, wait_until, wheels};

const INDEX: &str = "app 1; Pre-Depends: lib (= 1)\nlib 1\nlib 2\nextra 1";

#[test]
fn builds_tests_and_tags_and_then_has_nothing_to_do() {
    let project = given!(engine::project(INDEX));
    project.spec(
        "apt: {sources: [$TOY], packages: [app]}\ntests: [{name: has lib, run: cat /usr/share/toy/lib, stdout: '1'}]",
    );
    let first = project.run("build --format json --junit report.xml").ok().json();
    let (image, tag) = (&first["images"][0], project.tag("dev"));
    assert_eq!(
        (&image["environment"], &image["platform"], &image["tag"]),
        (&"dev".into(), &"linux/amd64".into(), &tag.as_str().into())
    );
    assert_eq!(
        image["tests"].as_array().unwrap().iter().map(|test| &test["status"]).collect::<Vec<_>>(),
        ["passed"; 3]
    );
    assert_eq!(docker(&format!("inspect --format '{{{{.Id}}}}' {tag}")), image["id"].as_str().unwrap());
    assert_eq!(docker(&format!("inspect --format '{{{{index .Config.Labels \"pinforge.inputs\"}}}}' {tag}")).len(), 64);
    assert!(project.read("report.xml").contains(r#"<testcase name="has lib""#));

    assert!(!project.read("pinforge.lock").contains("digest:"), "no registry has this base");
    assert_eq!(inside(&tag, "cat /etc/pinforge/pinforge.lock"), project.read("pinforge.lock").trim());
    assert_eq!(inside(&tag, "find / -xdev -name '*.deb' -o -path '/var/lib/apt/lists/*' -o -name 'setup.*.sh'"), "");
    assert_eq!(inside(&tag, "apt-mark showauto app lib"), "lib");
    assert_eq!(inside(&tag, "apt-get update >&2; apt-get install -y extra >&2; cat /usr/share/toy/extra"), "1");

    project.server.stop();
    let again = project.run("build").ok().says("as recorded").never_says("Building");
    assert_eq!(again.stdout, format!("{tag}\n"));
    project.run("test").ok().says("Passed has lib");
    assert_eq!(project.containers(), "");
}

#[test]
fn an_added_package_builds_only_its_own_layer() {
    let project = given!(engine::project(INDEX));
    project.write("list.txt", "app");
    project
        .spec("apt: {sources: [$TOY], manifests: [list.txt]}\n---\n  child: {extends: dev, apt: {packages: [extra]}}");
    project.run("build dev").ok().says("2 packages of `list`");
    project.run("build child").ok().says("child: 1 package of `packages`").never_says("child: 2 packages");
}

#[test]
fn plain_docker_build_of_the_rendering_gives_the_same_packages() {
    let project = given!(engine::project(INDEX));
    project.server.put("tool.sh", "#!/bin/sh\necho tool");
    let tool = format!(
        "tools: [{{name: tool, url: $SERVER/tool.sh, sha256: {}, dest: /usr/local/bin/tool}}]",
        sha256("#!/bin/sh\necho tool")
    );
    project.spec(&format!("apt: {{sources: [$TOY], packages: [app, lib<2]}}\n{tool}\n---\n  top: {{base: {{environment: dev}}, apt: {{packages: [extra]}}}}"));
    project.run("build top").ok();
    for (flag, folder) in [("", "locked"), ("--no-lock", "unlocked")] {
        project.run(&format!("render top {flag} --to {folder}")).ok();
        let (tag, context) = (project.tag(folder), project.root.join(folder).join("top"));
        Ran::of(engine::buildkit().args(["build", "--network", "host", "--tag", &tag]).arg(context)).ok();
        assert_eq!(inside(&tag, PACKAGES), inside(&project.tag("top"), PACKAGES));
        assert_eq!(inside(&tag, "tool"), "tool");
    }

    let bare = format!(
        "run --rm --network host --volume {}/locked/top/environments/dev:/setup:ro --workdir /setup {}",
        project.root.display(),
        project.base
    );
    let scripts = "./setup.packages.sh packages/1-* >&2 && ./setup.sources.sh && ./setup.tools.sh tools >&2 && cat /usr/share/toy/lib";
    assert_eq!(docker(&format!("{bare} sh -c '{scripts}'")), "1");

    project.server.fail("app_1", Fault::WrongBytes, 99);
    Ran::of(engine::buildkit().args(["build", "--no-cache", "--network", "host"]).arg(project.root.join("locked/top")))
        .ends(1)
        .says("Hash Sum mismatch");
}

#[test]
fn a_failing_step_shows_its_place_and_last_output() {
    let project = given!(engine::project(""));
    project.spec("steps:\n  - run: echo first\n  - run: echo the $((6 * 7))nd line; exit 7");
    project
        .run("build")
        .ends(1)
        .says("error[step-failed]")
        .says("exit code 7")
        .says("the 42nd line")
        .says("pinforge.yaml:7");
    assert!(!has_image(&project.tag("dev")));
}

#[test]
fn only_a_step_that_asks_has_a_network() {
    let project = given!(engine::project(""));
    project.server.put("hello", "hello");
    let fetch = "/usr/lib/apt/apt-helper download-file $SERVER/hello /tmp/hello";
    project.spec(&format!("steps: [{{run: {fetch}}}]"));
    project.run("build --network host").ends(1);
    project.spec(&format!("steps: [{{run: {fetch}, network: true}}]"));
    project.run("build --network host").ok();
}

#[test]
fn a_package_with_the_wrong_bytes_reaches_neither_cache_nor_engine() {
    let project = given!(engine::project(INDEX));
    project.spec("apt: {sources: [$TOY], packages: [extra]}");
    project.server.fail("extra_1", Fault::WrongBytes, 99);
    project.run("build").ends(3).says("do not match the hash").never_says("Building");
    project.server.mend();
    project.run("build").ok();
}

#[test]
fn holds_removals_and_downgrades_come_out_as_locked() {
    let mut project = given!(engine::project("held 1\nheld 2\nold 1\nnew 1; Conflicts: old"));
    project.spec("apt: {sources: [$TOY], packages: [held, old]}\nsteps: [{run: apt-mark hold held}]\nuser: taken");
    project.run("build").ok();
    project.base = project.tag("held");
    docker(&format!("tag {} {}", project.tag("dev"), project.base));
    project.spec("apt: {packages: [held=1, new], allow-held-change: [held], allow-downgrade: [held]}");
    project.run("build").ok().says("old 1 is removed");
    assert_eq!(
        inside(&project.tag("dev"), "apt-mark showhold; ls /usr/share/toy; cat /usr/share/toy/held; id -un"),
        "held\nheld\nnew\n1taken"
    );
}

#[test]
fn tools_copies_and_builder_stages_end_up_in_place() {
    let project = given!(engine::with_tools(""));
    let script = "#!/bin/sh\nunpack";
    let (archive, zip) = (
        gzip(&tar(&[("kit-1/bin/kit".to_owned(), script.into(), 0o755)])),
        wheels::zip(&[("top/note".to_owned(), "zipped".to_owned())]),
    );
    // Stands in for unzip, which the base lacks.
    let unzip = Package::new("unzip 6").file("usr/bin/unzip", "#!/bin/sh\nexec python3 -m zipfile -e \"$2\" \"$4\"");
    project.repository.publish(&project.server, &[unzip]);
    let tool = |name: &str, bytes: Vec<u8>| {
        let entry = format!(
            "  - {{name: {name}, url: $SERVER/{name}, sha256: {}, extract: true, strip: 1, dest: /opt/my tools}}",
            sha256(&bytes)
        );
        project.server.put(name, bytes);
        entry
    };
    project.write("ci/make it.sh", "echo made >\"$1\"");
    project.write("data/inner/file", "data");
    let steps =
        "steps:\n  - copy: {environment: builder, src: /out, dest: /opt/}\n  - copy: {src: data, dest: /opt/data}";
    let builder = "  builder:\n    base: $BASE\n    internal: true\n    steps:\n      - copy: {src: ci/make it.sh, dest: /tmp/}\n      - {run: sh '/tmp/make it.sh' /out, caches: [/var/cache/mine]}";
    project.spec(&format!(
        "apt: {{sources: [$TOY]}}\ntools:\n{}\n{}\n{steps}\n---\n{builder}",
        tool("kit.tar.gz", archive),
        tool("note.zip", zip)
    ));
    project.run("build").ok();
    assert_eq!(
        inside(&project.tag("dev"), "cd /opt; cat out data/inner/file 'my tools/note'; test -x 'my tools/bin/kit'"),
        "made\ndatazipped"
    );
    assert!(!has_image(&project.tag("builder")));

    project.write("data/inner/file", "changed");
    project.run("build").ok().says("the copy to /opt/data").never_says("the tools");
    project.spec(&format!("tools: [{{name: kit, url: $SERVER/kit.tar.gz, sha256: {}, dest: /kit}}]", sha256("other")));
    project.run("build").ends(1).says("error[tool-mismatch]: cannot fetch the tool `kit`");
}

#[test]
fn users_text_arrives_as_the_same_text() {
    let project = given!(engine::project(""));
    let text = r#"a "b" 'c' `id` $(id) \n \\ %s {{x}} # é \"#;
    let quoted = serde_json::to_string(text).unwrap();
    let step = format!(
        "steps: [{{run: \"printf %s \\\"$OWN\\\" >/own\\nprintf %s '$HOME \\\\' >/script\", env: {{OWN: {quoted}}}}}]"
    );
    let env =
        format!("env: {{TEXT: {quoted}, PATH: '/x:$PATH', OTHER: '${{UNSET:+${{UNSET}}:}}${{UNSET:-it''s}} \\$PATH'}}");
    project.spec(&format!(
        "{env}\nlabels: {{{quoted}: {quoted}, dollar: $PATH}}\ncmd: [echo, {quoted}]\nworkdir: /my work\n{step}"
    ));
    project.run("build").ok();
    let tag = project.tag("dev");
    let config: serde_json::Value =
        serde_json::from_str(&docker(&format!("inspect --format '{{{{json .Config}}}}' {tag}"))).unwrap();
    assert_eq!(
        [&config["Labels"][text], &config["Cmd"][1], &config["Labels"]["dollar"], &config["WorkingDir"]],
        [text, text, "$PATH", "/my work"]
    );
    assert_eq!(
        inside(&tag, r#"printf '%s|' "$TEXT" "$(cat /own)" "$(cat /script)" "$OTHER" "${PATH%%:/usr*}""#),
        format!("{text}|{text}|$HOME \\|it's $PATH|/x|")
    );
    project.run(&format!("diff dev {tag} --exit-code")).ok();
}

#[test]
fn a_secret_reaches_its_step_and_nothing_else() {
    let project = given!(engine::project(""));
    for settings in ["", "build-from-dockerfile: true"] {
        project.settings(settings);
        let spec =
            |last: &str| project.spec(&format!("steps: [{{run: 'cat /run/secrets/TOKEN; {last}', secrets: [TOKEN]}}]"));
        spec("false");
        Ran::of(project.command("build").env("TOKEN", "hunter2")).ends(1).says("is not shown").never_says("hunter2");
        spec("sha256sum </run/secrets/TOKEN >/seen");
        project.run("build").ends(1).says("the secret `TOKEN` has no value");
        Ran::of(project.command("build --verbose").env("TOKEN", "hunter2")).ok().never_says("hunter2");
        let tag = project.tag("dev");
        assert_eq!(inside(&tag, "cut -c-64 /seen; ls /run/secrets/* 2>/dev/null || :"), sha256("hunter2"));
        assert!(!(docker(&format!("history --no-trunc {tag}")) + &project.read("pinforge.lock")).contains("hunter2"));
    }
}

#[test]
fn a_secret_and_the_hosts_network_are_refused_together_only_in_a_dockerfile() {
    let project = given!(engine::project(""));
    project.spec("steps: [{run: 'true', secrets: [PATH], network: true}]");
    project.run("build --network host").ok();
    project.settings("build-from-dockerfile: true");
    project.run("build --network host").ends(2).says("only the engine's default network");
}

#[test]
fn a_matrix_shares_layers_and_goes_on_past_failed_cells() {
    let project = given!(engine::project("shared 1\ngood 1\nworse 1"));
    project.write("list.txt", "shared");
    project.spec("matrix: {one: [bad, good, worse]}\napt: {sources: [$TOY], manifests: [list.txt], packages: ['{{one}}']}\ntests: [{run: test ! -e /usr/share/toy/worse}]");
    let ran = project.run("build --jobs 3").ends(1);
    assert_eq!(ran.stderr.matches(": 1 package of `list`").count(), 1);
    let results: Vec<&str> = ran.stdout.lines().skip(2).map(|row| row.split('|').nth(2).unwrap().trim()).collect();
    assert_eq!(results, ["package-unknown", "ok", "test-failed"]);
    assert!(has_image(&project.tag("dev").replace("latest", "good")));
}

#[test]
fn an_interrupt_leaves_no_container() {
    let project = given!(engine::project(""));
    project.spec("tests: [{run: sleep 600}]");
    let child = project.spawn("build");
    wait_until("the test runs", || {
        project
            .containers()
            .lines()
            .any(|id| Ran::of(project.program("docker").args(["top", id])).stdout.contains("sleep 600"))
    });
    crate::support::tool("kill", &["-INT", &child.id().to_string()]);
    Ran::from(child.wait_with_output().unwrap()).ends(130);
    assert_eq!(project.containers(), "");
}

#[test]
fn with_no_engine_it_locks_and_says_how_to_get_one() {
    let project = Project::on_stand_in("", INDEX);
    project.spec("apt: {packages: [extra]}");
    let report = project.run("build --format json").ends(3).says("docs.docker.com").json();
    assert_eq!((&report["diagnostics"][0]["code"], &report["images"]), (&"no-engine".into(), &serde_json::json!([])));
    project.run("lock --check").ok();
}

#[test]
fn a_projects_template_is_the_one_that_is_built() {
    let project = given!(engine::project(""));
    project.repository.publish(&project.server, &packages("extra 1"));
    project.spec("apt: {sources: [$TOY], packages: [extra]}");
    project.write("templates/partials/finish.hbs", "RUN echo {{shell @root.environment}} >/mine\n");
    project.run("build").ok();
    assert_eq!(inside(&project.tag("dev"), "cat /mine"), "dev");
}
