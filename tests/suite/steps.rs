//! The layers of steps: the same bytes again, and once for a whole team.

use crate::support::engine::{self, docker, inside};
use crate::support::project::files_below;
use crate::support::{Project, given};

fn id(project: &Project, flags: &str) -> serde_json::Value {
    project.run(&format!("build --format json {flags}")).ok().json()["images"][0]["id"].clone()
}

#[test]
fn steps_give_one_id_and_what_a_later_one_writes_is_newer() {
    let project = given!(engine::with_tools(""));
    let steps = [
        r#"echo "int main(){}" | cc -xc - -o /app; rm -r /var/mail; (sleep 600 >/dev/null 2>&1 &)"#,
        "mkdir /m; cd /m; echo a = 1 | tee kept.py >edited.py; python3 -m compileall -q .",
        "echo a = 2 >/m/edited.py",
    ];
    project.spec(&format!("steps: [{{run: '{}'}}]", steps.join("'}, {run: '")));
    assert_eq!(id(&project, ""), id(&project, "--no-cache"));
    let script = "/app; test ! -e /var/mail; cd /m; test edited.py -nt kept.py; \
                  python3 -Bv -c 'import kept, edited; print(edited.a)' 2>&1 | grep -e '^2' -e 'is stale'";
    assert_eq!(inside(&project.tag("dev"), script), "# bytecode is stale for 'edited'\n2");
}

#[test]
fn make_keeps_no_object_of_an_earlier_source_in_a_cache_folder() {
    let project = given!(engine::project(""));
    let folder = format!("/{}", project.root.file_name().unwrap().display());
    project.write("src/Makefile", &format!("{folder}/out: in\n\tcp in $@; echo >>{folder}/runs"));
    for (runs, text) in ["one", "two", "one", "two"].into_iter().enumerate() {
        project.settings(&format!("build-from-dockerfile: {}", runs > 1));
        project.write("src/in", text);
        let step = format!("{{run: 'make -C /src && cp {folder}/* /', caches: [{folder}]}}");
        project.spec(&format!("steps: [{{copy: {{src: src, dest: /src}}}}, {step}]"));
        project.run("build").ok();
        assert_eq!(inside(&project.tag("dev"), "cat /out; wc -l </runs"), format!("{text}{}", runs % 2 + 1));
    }
}

#[test]
fn a_new_machine_takes_what_the_team_has_made_but_for_secrets() {
    let project = given!(engine::project(""));
    let (registry, address) = given!(engine::registry(&project, ""));
    let random = |file: &str| format!("run: 'od -N16 -x /dev/urandom >{file}'");
    let (open, shared, private) = (random("/open"), random("/shared"), random("/private"));
    let secret = "secrets: [{id: key, file: pinforge.yaml}]";
    project.spec(&format!("steps: [{{{open}}}, {{{shared}, {secret}, share: true}}, {{{private}, {secret}}}]"));
    let made = || ["open", "shared", "private"].map(|name| inside(&project.tag("dev"), &format!("cat /{name}")));
    let on_new_machine = |arguments: &str| {
        docker(&format!("rmi {}", project.tag("dev")));
        project.run("cache prune --all").ok();
        project.run(arguments).ok()
    };
    project.run("build").ok();
    let first = made();
    project.run(&format!("build --cache-to {address}/cache")).ok().says("Sharing the step").never_says("Building");
    project.run(&format!("build --cache-to {address}/cache")).ok().never_says("Sharing");
    on_new_machine(&format!("build --cache-from {address}/absent --cache-from {address}/cache")).never_says("cannot");
    assert!(made()[..2] == first[..2] && made()[2] != first[2]);

    project.settings(&format!("cache-from: {address}/cache"));
    let blobs = project.scratch.path().join("registry/docker/registry/v2/blobs");
    for (path, mut bytes) in files_below(&blobs).into_iter().filter(|(_, bytes)| !bytes.starts_with(b"{")) {
        bytes[20] ^= 1;
        std::fs::write(blobs.join(path), bytes).unwrap();
    }
    on_new_machine("build").says("cannot take the step");
    assert_ne!(made()[0], first[0]);
    drop(registry);
    on_new_machine(&format!("build --cache-to {address}/cache"))
        .says("cannot read the cache")
        .says("cannot write the cache");
}

#[test]
fn a_compiler_cache_lasts_from_one_build_or_run_to_the_next() {
    let project = given!(engine::with_more_tools());
    project.write("a.c", "int a;");
    let compile =
        "ccache -z >/dev/null; cc -c a.c -o /tmp/a.o; ccache --print-stats | grep ^direct_cache_hit | cut -f2";
    for (change, hits) in [("", "0"), ("# again", "1")] {
        project.spec(&format!(
            "compiler-cache: ccache\nsteps: [{{copy: {{src: a.c, dest: /}}}}, {{run: '{compile} >/hits {change}'}}]"
        ));
        project.run("build").ok();
        assert_eq!(project.run(&format!("run dev -- sh -c '{compile}'")).ok().stdout.trim(), hits);
        assert_eq!(
            inside(&project.tag("dev"), "cat /hits; test ! -e /var/cache/compiler; env | grep CCACHE || :"),
            hits
        );
    }
    project.run("cache prune --all").ok();
    project.run("build").ok();
    assert_eq!(inside(&project.tag("dev"), "cat /hits"), "0");
}

#[test]
fn copies_from_another_image_and_with_an_owners_name_come_out_as_from_the_dockerfile_and_the_same_again() {
    let project = given!(engine::project(""));
    project.write("conf/a", "a");
    let make = "mkdir -p /out/lib/private /out/empty; cd /out; echo so >lib/libx.so.1; ln -s libx.so.1 lib/libx.so; ln lib/libx.so.1 hard; \
                chown 7:8 hard; chmod 700 lib/private; ln -s /out/lib /linked; touch -d @1000000000 lib/*.1";
    let copies = [
        "src: /out, dest: /srv/out",
        "src: /linked, dest: /lib/own/, owner: taken",
        "src: /linked/libx.so, dest: /home/taken",
        "src: /out/hard, dest: /new/name, mode: '600', owner: 'taken:users'",
        "src: '/out/lib/*.so.*', dest: /matched/",
    ];
    let copies = copies.map(|copy| format!("{{copy: {{environment: maker, {copy}}}}}")).join(", ");
    let spec = |owner: &str| {
        let steps = format!(
            "[{copies}, {{copy: {{src: conf, dest: /etc/own, owner: {owner}}}}}, {{run: 'ls -R /srv >/seen'}}]"
        );
        project.spec(&format!(
            "steps: {steps}\n---\n  maker: {{base: $BASE, internal: true, steps: [{{run: {make:?}}}]}}"
        ));
    };
    spec("taken");
    assert_eq!(id(&project, ""), id(&project, "--no-cache"));
    crate::support::files::assert_same(&project.tag("dev"), &project.build_plainly("dev", &[]));
    spec("absent");
    project.run("build").ends(1).says("the image's /etc/passwd has no `absent`");
}

#[test]
fn a_step_may_replace_a_wheel_that_is_named_as_unlocked() {
    let project = given!(engine::with_tools("")).with_python_index();
    ["lib 1", "lib 2"].iter().for_each(|line| project.wheel(line, ""));
    let build = |keys: &str| {
        let step = "{run: 'pip install -i $SERVER/simple lib==2', network: true}";
        project.spec(&format!("python: {{from: base, venv: /v, packages: [lib==1], {keys}}}\nsteps: [{step}]"));
        project.run("build --network host")
    };
    build("").ends(1).says("lib is 2, and the lock has 1");
    build("unlocked: [Lib]").ok();
}

#[test]
fn a_steps_user_has_its_secret_its_cache_folder_and_what_it_fetches() {
    let project = given!(engine::project(""));
    project.write("key", "hush");
    project.server.put("note", "fetched");
    let folder = format!("/var/{}", project.root.file_name().unwrap().display());
    let script = format!("touch {folder}/kept; cat /run/secrets/key /tmp/note | wc -c >/tmp/seen");
    let keys = "secrets: [{id: key, file: key}], fetch: [{name: note, url: $SERVER/note, dest: /tmp/note}]";
    project.spec(&format!("steps: [{{run: '{script}', user: '1234', caches: [{folder}], {keys}}}]"));
    for from_dockerfile in [false, true] {
        project.settings(&format!("build-from-dockerfile: {from_dockerfile}"));
        // Docker 20.10's builder leaves the empty folder of any cache.
        let left = if from_dockerfile { format!("{folder}/kept") } else { folder.clone() };
        project.run("build").ok();
        assert_eq!(
            inside(&project.tag("dev"), &format!("cat /tmp/seen; stat -c %u /tmp/seen; id -u; test ! -e {left}")),
            "11\n1234\n0"
        );
    }
}
