//! What goes to a registry: the bytes of layers, and pushes that meet trouble.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::support::channel::Build;
use crate::support::engine::{self, docker, inside};
use crate::support::project::{BINARY, files_below};
use crate::support::registry::{Reaction, Registry};
use crate::support::{Project, Ran, given, sha256, top, wait_until};

/// Bytes that no library has a say in.
fn pattern(length: u32) -> Vec<u8> {
    (0..length)
        .map(|place| (place.wrapping_mul(2_654_435_761) >> 13) as u8 ^ (place.wrapping_mul(place) >> 23) as u8)
        .collect()
}

/// A wheel that is large enough for a layer of its own. Its deflate streams compress nothing, so every zlib writes the same.
fn heavy_wheel() -> Vec<u8> {
    let info = |name: &str, text: &str| (format!("heavy-1.dist-info/{name}"), text.as_bytes().to_vec());
    let files = [
        ("heavy/data.bin".to_owned(), pattern(17_000_000)),
        ("heavy/__init__.py".to_owned(), b"def main(): print('heavy')\n".to_vec()),
        (format!("heavy/{}", "long".repeat(40)), Vec::new()),
        ("heavy-1.data/scripts/own".to_owned(), b"#!python\n".to_vec()),
        info("METADATA", "Metadata-Version: 2.1\nName: heavy\nVersion: 1\n"),
        info("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"),
        info("entry_points.txt", "[console_scripts]\nheavy = heavy:main\n"),
        info("RECORD", ""),
    ];
    let deflate = |bytes: &[u8]| {
        let block = |part: &[u8], last: u8| {
            [&[last][..], &(part.len() as u16).to_le_bytes(), &(!(part.len() as u16)).to_le_bytes(), part].concat()
        };
        bytes.chunks(60_000).flat_map(|part| block(part, 0)).chain(block(&[], 1)).collect()
    };
    crate::support::wheels::zip_with(&files, 8, &deflate)
}

fn unpacked(layer: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::MultiGzDecoder::new(layer).read_to_end(&mut plain).unwrap();
    plain
}

fn copying() -> Project {
    let project = Project::on_stand_in("libc6 2.36", "");
    project.write_bytes("weights", &crate::support::noise(1, 8 << 20));
    project.spec("steps: [{copy: {src: weights, dest: /}}]");
    project
}

fn push(project: &Project, registry: &Registry) -> Ran {
    project.run(&format!("build --no-engine --push --tag {}/dev:1", registry.address))
}

/// Registries and engines share these layers between images of any age, so no release may change a digest.
#[test]
fn a_large_packages_layer_has_the_digest_of_the_fixture_whatever_is_beside_it() {
    let project = Project::on_stand_in("libc6 2.36", "").with_python_index();
    project.python_file("heavy", "heavy-1-py3-none-any.whl", heavy_wheel());
    project.wheel("light 1", "");
    let large = Build::new("bulk 1")
        .file("share/noise", crate::support::noise(1, 17_000_000))
        .file("share/pattern", pattern(3_000_000));
    project.channel("conda-forge", &[large, Build::new("small 1"), Build::new("python 3.11.0")]);
    project.settings("python-index: $SERVER/simple");
    let expected = std::fs::read_to_string(top().join("tests/formats/layers.txt")).unwrap();
    for (wheels, conda) in [("heavy", "bulk"), ("heavy, light", "bulk, small")] {
        let registry = Registry::start(|_| None);
        project.spec(&format!("python: {{venv: /v, packages: [{wheels}]}}\nconda: {{packages: [python, {conda}]}}"));
        push(&project, &registry).ok();
        let mut layers = registry.layers("1");
        layers.retain(|layer| layer.len() > 16_000_000);
        let digests: String =
            layers.iter().map(|layer| format!("{} {}\n", sha256(layer), sha256(unpacked(layer)))).collect();
        assert_eq!(digests, expected);
    }
}

#[test]
fn a_wheel_is_kept_once_and_damage_to_it_never_reaches_a_registry() {
    let mut project = given!(engine::with_tools("")).with_python_index();
    let with_uv = std::mem::replace(&mut project.cache, project.scratch.path().join("cache"));
    project.take_uv_from(&with_uv);
    let (_registry, address) = given!(engine::registry(&project, ""));
    project.python_file("heavy", "heavy-1-py3-none-any.whl", heavy_wheel());
    project.spec("python: {from: base, venv: /v, packages: [heavy]}");
    project.run("build").ok();
    let layers = files_below(&project.cache.join("layers"));
    let of_wheel = layers.iter().filter(|(_, bytes)| memchr::memmem::find(bytes, b"heavy/data.bin").is_some());
    assert!(matches!(of_wheel.map(|(_, bytes)| bytes.len()).collect::<Vec<_>>()[..], [..100_000]));

    let mut wheel =
        std::fs::OpenOptions::new().write(true).open(project.cache.join("files").join(sha256(heavy_wheel()))).unwrap();
    wheel.write_all(&[0; 100_000]).unwrap();
    let pushed = project.run(&format!("build --push --format json --tag {address}/dev:1")).ok().json();
    docker(&format!("rmi --force {}", pushed["images"][0]["id"].as_str().unwrap()));
    project.run("cache prune --all").ok();
    let name = format!("{address}/dev@{}", pushed["images"][0]["digest"].as_str().unwrap());
    docker(&format!("pull {name}"));
    assert_eq!(
        inside(&name, "heavy; sha256sum /v/lib/python3*/site-packages/heavy/data.bin")[..70],
        format!("heavy\n{}", sha256(pattern(17_000_000)))
    );
}

#[test]
fn packages_go_up_while_the_tests_run_and_no_tag_unless_those_pass() {
    let project = given!(engine::with_tools("")).with_python_index();
    project.python_file("heavy", "heavy-1-py3-none-any.whl", heavy_wheel());
    project.write("private", "not for the registry");
    project.spec("python: {from: base, venv: /v, packages: [heavy]}\nsteps: [{copy: {src: private, dest: /}}]\ntests: [{run: 'sleep 6; false'}]");
    let registry = Registry::start(|_| None);
    let build = project.spawn(&format!("build --push --tag {}/dev:1", registry.address));
    wait_until("the wheel is there", || !registry.received.lock().unwrap().files.is_empty());
    Ran::from(build.wait_with_output().unwrap()).ends(1).says("Working testing: sleep 6");
    let files = &registry.received.lock().unwrap().files;
    assert!(files.len() == 1 && files.values().all(|layer| layer.len() > 17_000_000));
}

#[test]
fn an_upload_that_breaks_or_is_lost_starts_again() {
    let (is_cut, is_lost) = (AtomicBool::new(false), AtomicBool::new(false));
    let registry = Registry::start(move |head| match head.contains("content-length: 8") && head.starts_with("put") {
        true if !is_cut.swap(true, Ordering::Relaxed) => Some(Reaction::Cut),
        true if !is_lost.swap(true, Ordering::Relaxed) => Some(Reaction::Answer(416, String::new(), String::new())),
        _ => None,
    });
    push(&copying(), &registry).ok();
    assert!(registry.layers("1").iter().any(|layer| layer.len() > 8 << 20));
    assert_eq!(registry.count("post"), registry.count("put /v2/uploads"));
    assert_eq!(registry.count("post"), registry.layers("1").len() + 3);
}

#[test]
fn a_silent_registry_ends_the_push() {
    let (project, registry) = (copying(), Registry::start(|head| head.starts_with("put").then_some(Reaction::Silence)));
    project.settings("timeout: 1");
    push(&project, &registry).ends(3).says("silent for 1 second").never_says("login");
    assert_eq!(registry.count("put /v2/dev/manifests"), 0);
}

#[test]
fn the_first_token_allows_pushing_and_a_login_is_blamed_only_when_it_is_at_fault() {
    let project = copying();
    let guarded = |refusal: Option<(u16, &'static str)>| {
        Registry::start(move |head| {
            let host = head.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
            let challenge = format!(
                "WWW-Authenticate: Bearer realm=\"http://{host}/token\",service=\"toy\",scope=\"repository:dev:pull\"\r\n"
            );
            let answer = |status, headers: &str, text: String| Some(Reaction::Answer(status, headers.to_owned(), text));
            match refusal.filter(|_| head.starts_with("put /v2/dev/manifests")) {
                _ if head.starts_with("get /token") => {
                    answer(200, "", format!(r#"{{"token": "{}"}}"#, head.contains("scope=repository:dev:pull,push ")))
                }
                _ if !head.contains("authorization: bearer true") => answer(401, &challenge, String::new()),
                Some((status, message)) => {
                    answer(status, "", format!(r#"{{"errors": [{{"code": "DENIED", "message": "{message}"}}]}}"#))
                }
                None => None,
            }
        })
    };
    push(&project, &guarded(None)).ok();
    push(&project, &guarded(Some((403, "no access")))).ends(3).says("DENIED: no access").says("docker login");
    push(&project, &guarded(Some((400, "the tag is immutable"))))
        .ends(3)
        .says("the tag is immutable")
        .never_says("login");
    let full = guarded(Some((403, "the quota is used up")));
    project.settings(&format!("credentials: [{{url: 'http://{}', username: me, password-env: HOME}}]", full.address));
    push(&project, &full).ends(3).says("the registry says: DENIED: the quota is used up").never_says("login");
}

#[test]
fn a_build_needs_no_more_than_256_open_files() {
    let project = given!(engine::with_tools("")).with_python_index();
    let names: Vec<String> = (0..300).map(|number| format!("p{number}")).collect();
    let debs = names.iter().map(|name| {
        crate::support::Package::new(&format!("{name} 1"))
            .control_file("md5sums", "")
            .file(&format!("usr/share/{name}"), crate::support::noise(1, 8000))
    });
    project.repository.publish(&project.server, &debs.collect::<Vec<_>>());
    names.iter().for_each(|name| project.wheel(&format!("{name} 1"), ""));
    project.wheel(&format!("all 1; Requires-Dist: {}", names.join("; Requires-Dist: ")), "");
    project.spec(&format!(
        "apt: {{sources: [$TOY], packages: [{}]}}\npython: {{from: base, venv: /v, packages: [all]}}",
        names.join(", ")
    ));
    Ran::of(project.program("sh").args(["-c", "ulimit -n 256 && exec \"$0\" build", BINARY])).ok();
}
