//! pixi, other tools' conda locks, `.condarc`, and the newer forms of a channel.

use serde_json::{Value, json};

use crate::support::channel::builds;
use crate::support::server::Fault;
use crate::support::{Project, Ran, given, need, sha256};

const CHANNEL: &str =
    "app 1; data\napp 2; data\ndata 1\ndata 2\ndata 2 arm\nextra 1 noarch\npython 3.12.1\npip 24 noarch; python";

fn project() -> Project {
    let project = Project::on_stand_in("libc6 2.36", "");
    project.channel("conda-forge", &builds(CHANNEL));
    project
}

/// The address and hash of a file of the toy conda-forge.
fn file(project: &Project, name: &str) -> (String, String) {
    let path = format!("channels/conda-forge/linux-64/{name}-h0_0.conda");
    (project.server.url(&path), sha256(&project.server.state().files[&format!("/{path}")][..]))
}

fn edit_index(project: &Project, change: impl FnOnce(&mut Value)) {
    let path = "channels/conda-forge/linux-64/repodata.json";
    let mut index = serde_json::from_slice(&project.server.state().files[&format!("/{path}")]).unwrap();
    change(&mut index);
    project.server.put(path, index.to_string());
}

#[track_caller]
fn locks(project: &Project, expected: &str) {
    drop(std::fs::remove_file(project.root.join("pinforge.lock")));
    project.run("lock --deny warnings").ok();
    assert_eq!(project.listed().join(" "), expected);
    project.run("check --deny warnings").ok();
    project.run("lock --check").ok();
}

#[test]
fn an_explicit_list_and_a_conda_lock_are_taken_as_they_are() {
    let project = project();
    let [(app, app_hash), (data, data_hash)] = ["app-1", "data-1"].map(|name| file(&project, name));
    // Since the project was locked, the channel has withdrawn one file and changed what the other needs.
    edit_index(&project, |index| {
        index["packages.conda"].as_object_mut().unwrap().remove("data-1-h0_0.conda");
        index["packages.conda"]["app-1-h0_0.conda"]["depends"] = json!(["data >=2"]);
    });
    project.write("explicit.txt", &format!("# platform: linux-64\r\n@EXPLICIT\r\n{app}#{app_hash}\r\n{data}\r\n"));
    project.spec("conda: {files: [explicit.txt]}");
    locks(&project, "app=1 data=1");
    project.run("update").ok();
    project.run("add conda:extra").ok();
    assert_eq!(project.listed().join(" "), "app=1 data=1 extra=1");
    assert!(project.read("pinforge.yaml").contains("extra"));
    project.spec("platforms: [linux/arm64]\nconda: {files: [explicit.txt]}");
    project.run("check").ends(1).says("explicit.txt has no packages for linux/arm64");
    project.write("explicit.txt", &format!("@EXPLICIT\n{app}#{data_hash}\n"));
    project.spec("conda: {files: [explicit.txt]}");
    project.run("check").ends(1).says("error[locked-file-changed]").says("explicit.txt:2");

    let entry = |name: &str, url: &str, hash: &str, category: &str| {
        format!(
            "- {{name: {name}, manager: conda, platform: linux-64, url: '{url}', hash: {{sha256: {hash}}}, category: {category}}}\n"
        )
    };
    let packages = entry("app", &app, &app_hash, "main")
        + &entry("data", &data, &data_hash, "dev")
        + &entry("more", "none", "none", "docs");
    project.write("conda-lock.yml", &format!("version: 1\nmetadata: {{}}\npackage:\n{packages}"));
    project.spec("conda: {files: [conda-lock.yml]}");
    locks(&project, "app=1 data=1");
}

const PIXI: &str = r#"[workspace]
channels = ["$SERVER/channels/conda-forge"]
platforms = ["linux-64"]
[dependencies]
data = "2.*"
[target.linux-64.dependencies]
data = "1.*"
[target.win-64.dependencies]
absent = "*"
[feature.more.dependencies]
app = {version = "<2", build = "h0*"}
[environments]
test = ["more"]
"#;

#[test]
fn a_pixi_environment_is_what_pixi_lists() {
    given!(need("pixi"));
    let project = project();
    let by_pixi = |environment: &str| {
        let mut command = project.program("pixi");
        command
            .args(["list", "--json", "--no-install", "--environment", environment])
            .env("PIXI_CACHE_DIR", project.scratch.path().join("pixi"));
        let line = |own: &Value| format!("{}={}", own["name"].as_str().unwrap(), own["version"].as_str().unwrap());
        Ran::of(&mut command).ok().json().as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(" ")
    };
    project.write("pixi.toml", PIXI);
    project.spec("conda: {files: [pixi.toml], environment: test}");
    locks(&project, "app=1 data=1");
    assert_eq!([by_pixi("default"), by_pixi("test")], ["data=1", "app=1 data=1"]);

    // pixi has written its lock, which a newer release does not move.
    project.channel("conda-forge", &builds(&format!("{CHANNEL}\ndata 1.5")));
    locks(&project, "app=1 data=1");
    project.run("why data").ok().says("pixi.toml:7");
    project.write("pixi.toml", &PIXI.replace("<2", ">=2"));
    project.run("check").ends(1).says("error[lock-stale]: pixi.lock is out of date").says("pixi.toml:11");
    project.spec("conda: {files: [pixi.toml], environment: tset}");
    project.run("check").ends(1).says("did you mean `test`?");
}

#[test]
fn tool_pixi_gives_conda_packages_and_wheels() {
    given!(need("python3"));
    let project = project().with_python_index();
    ["lib 1", "lib 2", "tester 1"].iter().for_each(|line| project.wheel(line, ""));
    let text = "[project]\nname = 'own'\nrequires-python = '>= 3.12'\ndependencies = ['lib<2']\n[dependency-groups]\ntest = ['tester']\n\
                [tool.pixi.workspace]\nchannels = ['conda-forge']\n[tool.pixi.dependencies]\ndata = '*'\n[tool.pixi.environments]\ndefault = {features = ['test']}\n";
    project.write("pyproject.toml", text);
    project.spec("conda: {files: [pyproject.toml]}");
    locks(&project, "data=2 pip=24 python=3.12.1 lib=1 tester=1");
}

#[test]
fn a_condarc_adds_channels_and_tokens_and_a_colleague_without_it_keeps_the_lock() {
    let project = project();
    project.channel("t/secret/team", &builds("inhouse 1; data"));
    project.channel("elsewhere/conda-forge", &builds("data 3"));
    project.write("environment.yml", "channels: [conda-forge]\ndependencies: [inhouse]\n");
    project.spec("conda: {files: [environment.yml]}");
    project.run("lock").ends(1).says("error[package-unknown]");
    let settings =
        "channels: ['$SERVER/channels/t/${TOKEN}/team']\ncustom_channels: {conda-forge: $SERVER/channels/elsewhere}\n";
    project.write("condarc", settings);
    let run = |arguments: &str| Ran::of(project.command(arguments).env("CONDARC", "condarc").env("TOKEN", "secret"));
    run("vendor --verbose --to bundle").ok().never_says("secret");
    assert_eq!(project.listed().join(" "), "data=3 inhouse=1");
    assert!(!project.read("pinforge.lock").contains("secret") && !project.read("pinforge.lock").contains("elsewhere"));
    project.run("lock --check").ok();

    project.write("environment.yml", "channels: [conda-forge, nodefaults]\ndependencies: [inhouse, data]\n");
    run("lock").ends(1).says("error[package-unknown]");
    project.write("condarc", "channels: [\n");
    run("lock").ends(1).says("condarc:");
}

#[test]
fn a_channel_may_keep_its_files_elsewhere_list_them_under_v3_and_refuse_the_packed_index() {
    let project = project();
    let moved: Vec<_> = project
        .server
        .state()
        .files
        .extract_if(|path, _| path.contains("linux-64") && path.ends_with(".conda"))
        .collect();
    moved.iter().for_each(|(path, bytes)| {
        project.server.put(&format!("pool/{}", path.rsplit('/').next().unwrap()), bytes.to_vec())
    });
    edit_index(&project, |index| {
        let mut record = index["packages.conda"].as_object_mut().unwrap().remove("app-2-h0_0.conda").unwrap();
        record["depends"] = json!(["data[version=\"<2\"]", "extra[when=\"data<2\"]", "absent[when=\"python\"]"]);
        index["v3"] = json!({"conda": {"app-2-h0_0": record}, "whl": {}});
        index["info"]["base_url"] = json!("../../../pool/");
    });
    project.server.fail("repodata.json.zst", Fault::Status(403), usize::MAX);
    project.spec("conda: {packages: [app]}");
    locks(&project, "app=2 data=1 extra=1");
    project.clear_cache();
    project.run("vendor --to bundle").ok();
}
