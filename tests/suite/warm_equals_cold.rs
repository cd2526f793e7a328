//! After any edits, a build with the old cache gives what a build with an empty one gives.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::support::channel::Build;
use crate::support::engine::{self, docker};
use crate::support::files::assert_same;
use crate::support::{Package, Project, Ran, given, sha256};

/// A build backend that acts as a compiler does: it searches for a header, and reads what the image has.
const BACKEND: &str = r#"import glob, importlib.util, os, zipfile
def build_wheel(folder, *more, **named):
    places = ["first", "/usr/local/include", "/opt/conda/include", "/usr/include"]
    headers = [path for place in places for path in [place + "/toy.h"] if os.path.exists(path)]
    version = __import__("lib").__version__ if importlib.util.find_spec("lib") else None
    seen = [open(path).read() for path in headers[:1] + ["value.inl"]], version, os.environ.get("FLAVOUR")
    with zipfile.ZipFile(folder + "/own-1-py3-none-any.whl", "w") as wheel:
        def add(name, text): wheel.writestr(zipfile.ZipInfo(name), text)
        for path in sorted(glob.glob("own/*.py")): add(path, open(path).read())
        add("own/built.py", f"seen = {seen!r}")
        add("own-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: own\nVersion: 1\n")
        add("own-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any")
        add("own-1.dist-info/RECORD", "")
    return "own-1-py3-none-any.whl"
"#;
const PYPROJECT: &str = "[project]\nname = 'own'\nversion = '1'\n\
                         [build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";

/// All that an edit can change. Each has a value from 0 to 2, where 0 mostly means that it is absent.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
enum Input {
    ParentHeader,
    ParentVariable,
    ParentPackage,
    ListedPackage,
    Wheel,
    OtherWheel,
    Venv,
    CondaPackage,
    Tool,
    SourcePackage,
    SourceModule,
    SourceInclude,
    SourceHeader,
    CopiedText,
    CopiedMode,
    CopyOwner,
    CopyDestination,
    Step,
    Label,
    /// What the servers offer: newer releases, and other bytes at one address.
    Releases,
}

use Input::*;

const INPUTS: [Input; 20] = [
    ParentHeader,
    ParentVariable,
    ParentPackage,
    ListedPackage,
    Wheel,
    OtherWheel,
    Venv,
    CondaPackage,
    Tool,
    SourcePackage,
    SourceModule,
    SourceInclude,
    SourceHeader,
    CopiedText,
    CopiedMode,
    CopyOwner,
    CopyDestination,
    Step,
    Label,
    Releases,
];

struct World {
    project: Project,
    values: BTreeMap<Input, usize>,
    /// The newest release of each package that has no pin.
    release: usize,
}

impl World {
    fn choose<T: Copy>(&self, input: Input, choices: [T; 3]) -> T {
        choices[self.values[&input]]
    }

    fn publish(&mut self) {
        self.release += 1;
        let (project, release) = (&self.project, self.release);
        let header = |name: &str, version: usize| {
            Package::new(&format!("{name} {version}")).file("usr/include/toy.h", format!("{name} {version}"))
        };
        let script = "cat /usr/local/include/toy.h >/var/seen 2>&1 || :";
        let moving = (1..=release).map(|version| Package::new(&format!("moving {version}")).postinst(script));
        let debs: Vec<Package> = moving.chain([header("headers", 1), header("headers", 2)]).collect();
        project.repository.publish(&project.server, &debs);
        project.wheel(&format!("other {release}"), "");
        let conda = (1..=release).map(|version| Build::new(&format!("data {version}")));
        let conda: Vec<Build> = conda.chain([Build::new("kit 1").file("include/toy.h", "conda")]).collect();
        project.channel("conda-forge", &conda);
        project.wheel_with("direct 1", &format!("release = {release}"), &[]);
    }

    fn write_file(&self, path: &str, text: Option<String>) {
        match text {
            Some(text) => self.project.write(path, &text),
            None => drop(std::fs::remove_file(self.project.root.join(path))),
        }
    }

    /// Edits keep a file's length, and come faster than a coarse clock ticks.
    fn write(&self) {
        let project = &self.project;
        let text = |input: Input| format!("value = {} # {input:?}", self.values[&input]);
        let if_present = |input: Input| (self.values[&input] > 0).then(|| text(input));
        self.write_file("parent/toy.h", if_present(ParentHeader));
        self.write_file("ext/own/more.py", if_present(SourceModule));
        self.write_file("ext/first/toy.h", if_present(SourceHeader).filter(|_| self.values[&SourceHeader] == 2));
        project.write("ext/value.inl", &text(SourceInclude));
        project.write("conf/file", &text(CopiedText));
        let mode = std::fs::Permissions::from_mode(self.choose(CopiedMode, [0o644, 0o755, 0o600]));
        std::fs::set_permissions(project.root.join("conf/file"), mode).unwrap();
        project.write("packages.txt", self.choose(ListedPackage, ["", "moving", "moving=1"]));
        let requirements = [
            self.choose(Wheel, ["", "lib==1", "lib==2"]),
            self.choose(OtherWheel, ["", "other", "direct @ $SERVER/files/direct-1-py3-none-any.whl"]),
            self.choose(SourcePackage, ["./ext", "./ext", "-e ./ext"]),
        ];
        project.write("requirements.txt", &requirements.join("\n"));
        let tool = text(Tool);
        project.server.put("tool", tool.clone());
        let spec = format!(
            "version: 1
environments:
  parent:
    base: $BASE
    apt: {{sources: [$TOY], packages: [{}]}}
    env: {{{}}}
    steps: [{{copy: {{src: parent, dest: /usr/local/include}}}}]
  dev:
    base: {{environment: parent}}
    apt: {{manifests: [packages.txt]}}
    {}
    python: {{{}, requirements: [requirements.txt]}}
    tools: [{{name: tool, url: $SERVER/tool, sha256: {}, dest: /bin/}}]
    labels: {{round: '{}'}}
    steps: [{{copy: {{src: conf, dest: {}{}}}}}, {}]",
            self.choose(ParentPackage, ["", "headers=1", "headers=2"]),
            self.choose(ParentVariable, ["", "FLAVOUR: a", "FLAVOUR: b"]),
            self.choose(CondaPackage, ["", "conda: {packages: [data]}", "conda: {packages: [data, kit]}"]),
            self.choose(Venv, ["from: base", "from: base", "venv: /v"]),
            sha256(tool),
            self.values[&Label],
            self.choose(CopyDestination, ["/conf", "/srv/conf", "/lib/conf"]),
            self.choose(CopyOwner, ["", ", owner: '4242:4242'", ", mode: '640'"]),
            self.choose(Step, ["", "", "{run: 'cat /usr/share/toy/* /bin/tool >/step 2>&1 || :'}"]),
        );
        project.write("pinforge.yaml", &spec);
    }

    /// Returns the lock and the image's ID.
    fn build(&self, cache: &Path, is_update: bool, flags: &str) -> (String, String) {
        let run = |arguments: &str| Ran::of(self.project.command(arguments).env("PINFORGE_CACHE_DIR", cache)).ok();
        if is_update {
            run("update");
        }
        let built = run(&format!("build dev --format json {flags}")).json();
        (self.project.read("pinforge.lock"), built["images"][0]["id"].as_str().unwrap().to_owned())
    }

    fn compare(&self, empty: &Path, is_update: bool) {
        let (project, cold) = (&self.project, self.project.scratch.path().join("cold"));
        let (warm_tag, cold_tag) = (project.tag("warm"), project.tag("cold"));
        let old_lock = project.read("pinforge.lock");
        let (warm_lock, warm_id) = self.build(&project.cache, is_update, &format!("--tag {warm_tag}"));
        project.write_bytes("pinforge.lock", old_lock.as_bytes());
        Ran::of(project.program("cp").arg("-al").arg(empty).arg(&cold)).ok();
        // The engine keeps images by their keys too, and `--no-cache` passes those by.
        let (cold_lock, cold_id) = self.build(&cold, is_update, &format!("--no-cache --tag {cold_tag}"));
        assert_eq!(warm_lock, cold_lock);
        if warm_id != cold_id {
            assert_same(&warm_tag, &cold_tag);
        }
        std::fs::remove_dir_all(cold).unwrap();
        docker(&format!("rmi --no-prune {warm_tag} {cold_tag}"));
    }
}

fn play(seed: u64, rounds: usize) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut project = given!(engine::with_tools("")).with_python_index();
    // A Python of the base's own, which takes packages without a venv too.
    let python = "RUN python3 -m venv /opt/python\nENV PATH=/opt/python/bin:$PATH";
    engine::derive(&project.base, &format!("FROM {}\n{python}", project.base));
    let (uv, empty) = (project.cache.clone(), project.scratch.path().join("empty"));
    // The cache that counts as empty has uv, and what was read of the base.
    project.cache = empty.clone();
    project.take_uv_from(&uv);
    project.wheel("first 1", "");
    project.spec("python: {from: base, packages: [first]}");
    project.run("build").ok();
    project.run("check --deep").ok();
    project.cache = project.scratch.path().join("warm");
    Ran::of(project.program("cp").arg("-a").arg(&empty).arg(&project.cache)).ok();

    ["lib 1", "lib 2"].iter().for_each(|wheel| project.wheel(wheel, ""));
    for (path, text) in [("ext/pyproject.toml", PYPROJECT), ("ext/backend.py", BACKEND), ("ext/own/__init__.py", "")] {
        project.write(path, text);
    }
    ["parent/other.h", "ext/first/other.h"].iter().for_each(|path| project.write(path, ""));
    let mut world = World { project, values: INPUTS.map(|input| (input, random.usize(..3))).into(), release: 0 };
    world.publish();
    world.write();
    world.project.run("build dev").ok();
    for round in 1..=rounds {
        let edited: Vec<Input> = (0..random.usize(1..=3)).map(|_| INPUTS[random.usize(..INPUTS.len())]).collect();
        for input in &edited {
            world.values.insert(*input, (world.values[input] + random.usize(1..3)) % 3);
        }
        let is_update = edited.contains(&Releases);
        if is_update {
            world.publish();
        }
        world.write();
        println!("seed {seed}, round {round}: {edited:?}");
        world.compare(&empty, is_update);
    }
}

#[test]
fn a_few_rounds() {
    play(1, 4);
}

#[test]
#[ignore = "heavy: 1,000 builds"]
fn five_hundred_rounds() {
    let first = std::env::var("PINFORGE_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    std::thread::scope(|scope| {
        for half in 0..2 {
            scope.spawn(move || (first + half..first + 20).step_by(2).for_each(|seed| play(seed, 25)));
        }
    });
}
