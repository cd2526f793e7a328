//! micromamba as the judge of the conda solver and of the prefixes that the host lays out.

use std::collections::BTreeSet;

use crate::support::channel::builds;
use crate::support::{Project, Ran, given, kept, need, tool};

/// What the stand-in base has.
const GLIBC: &str = "2.36";

fn micromamba(project: &Project, channel: &str, arguments: &[String]) -> Ran {
    let mut command = project.program("micromamba");
    command
        .env("MAMBA_ROOT_PREFIX", kept("micromamba"))
        .env("CONDA_OVERRIDE_GLIBC", GLIBC)
        .env("CONDA_OVERRIDE_CUDA", "");
    Ran::of(
        command
            .args(["create", "--yes", "--json", "--no-rc", "--override-channels", "--channel", channel])
            .args(arguments),
    )
}

/// Each package as `name=version=build`, or `None` if there is no solution.
fn theirs(project: &Project, channel: &str, requests: &[String]) -> Option<BTreeSet<String>> {
    let ran = micromamba(project, channel, &[&["--dry-run".to_owned(), "--name=judge".to_owned()], requests].concat());
    let exact = |one: &serde_json::Value| ["name", "version", "build"].map(|key| one[key].as_str().unwrap()).join("=");
    let is_refusal = ["solver_problems", "Could not solve"]
        .iter()
        .any(|sign| ran.stdout.contains(sign) || ran.stderr.contains(sign));
    (!is_refusal).then(|| ran.ok().json()["actions"]["LINK"].as_array().unwrap().iter().map(exact).collect())
}

fn ours(project: &Project, requests: &[String]) -> Option<BTreeSet<String>> {
    project.spec(&format!("conda: {{packages: {requests:?}}}"));
    let ran = project.run("export cyclonedx");
    drop(std::fs::remove_file(project.root.join("pinforge.lock")));
    if ran.code == Some(1)
        && ["conflict", "version-missing"].iter().any(|code| ran.stderr.contains(&format!("[{code}]")))
    {
        return None;
    }
    let exact = |one: &serde_json::Value| {
        let build = one["purl"].as_str()?.strip_prefix("pkg:conda/")?.split_once("build=")?.1.split('&').next()?;
        Some(format!("{}={}={build}", one["name"].as_str()?, one["version"].as_str()?))
    };
    Some(ran.ok().json()["components"].as_array().unwrap().iter().filter_map(exact).collect())
}

/// Both must agree on whether there is a solution, and micromamba must take pinforge's as it is. Returns whether there
/// is one, and if so whether both chose the same versions of what was asked for.
fn judge(project: &Project, channel: &str, requests: &[String]) -> Option<bool> {
    let (ours, free) = (ours(project, requests), theirs(project, channel, requests));
    assert_eq!(ours.is_some(), free.is_some(), "{requests:?}");
    let (ours, free) = (ours?, free?);
    let pinned = theirs(project, channel, &requests.iter().chain(&ours).cloned().collect::<Vec<_>>());
    assert_eq!(pinned.as_ref(), Some(&ours), "{requests:?}");
    let asked = |all: &BTreeSet<String>| -> Vec<String> {
        let is_asked = |one: &&String| {
            requests.iter().any(|request| request.split(['=', '<', '>']).next() == one.split('=').next())
        };
        all.iter().filter(is_asked).map(|one| one.rsplit_once('=').unwrap().0.to_owned()).collect()
    };
    Some(asked(&ours) == asked(&free))
}

#[test]
fn seeded_requests_on_toy_channels() {
    given!(need("micromamba"));
    let project = Project::on_stand_in(&format!("libc6 {GLIBC}-9"), "");
    let mut verdicts = Vec::new();
    for seed in 0..4 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let range = |rng: &mut fastrand::Rng, space: &str| {
            format!("p{}{}", rng.u8(..8), ["", "_>=2", "_<3", "_==1", "_>=3"][rng.usize(..5)].replace('_', space))
        };
        let mut index = String::new();
        for (name, version) in (0..8).flat_map(|name| (1..4).map(move |version| (name, version))) {
            let needs = (0..rng.u8(..3))
                .map(|_| format!("; {}{}", ["", "", "?"][rng.usize(..3)], range(&mut rng, " ")))
                .collect::<Vec<_>>();
            let mut seen = BTreeSet::from([b'0' + name]);
            let others = needs.into_iter().filter(|need| seen.insert(need.as_bytes()[need.find('p').unwrap() + 1]));
            index += &format!("p{name} {version}{}\n", others.collect::<String>());
        }
        let name = format!("toy{seed}");
        project.channel(&name, &builds(&index));
        project.channel("conda-forge", &builds(&index));
        for _ in 0..6 {
            let mut requests: Vec<String> = (0..rng.u8(1..4)).map(|_| range(&mut rng, "")).collect();
            requests.sort();
            requests.dedup_by_key(|request| request[..2].to_owned());
            verdicts.push(judge(&project, &project.server.url(&format!("channels/{name}")), &requests));
        }
    }
    assert!(verdicts.contains(&None) && verdicts.contains(&Some(true)), "{verdicts:?}");
}

const REAL: [&str; 32] = [
    "python=3.10",
    "python=3.11",
    "python=3.12",
    "python=3.13",
    "numpy",
    "numpy<2",
    "numpy>=2.3",
    "scipy",
    "pandas<2.2",
    "pandas",
    "scikit-learn",
    "matplotlib-base",
    "h5py",
    "pyarrow",
    "numba",
    "pillow",
    "cython",
    "pybind11",
    "cmake",
    "ninja",
    "gxx_linux-64=12",
    "gxx_linux-64",
    "cuda-nvcc=12.4",
    "cuda-nvcc",
    "cuda-version=12.6",
    "cudnn=9",
    "nccl",
    "openmpi",
    "libopenblas",
    "protobuf<5",
    "ruff",
    "pytest",
];

#[test]
#[ignore = "heavy: 300 solves of conda-forge"]
fn a_hundred_seeded_requests_on_conda_forge() {
    given!(need("micromamba"));
    let project = Project::on_stand_in(&format!("libc6 {GLIBC}-9"), "").with_conda_forge();
    let verdict = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.usize(1..6);
        let mut requests: Vec<String> = rng.choose_multiple(REAL, count).into_iter().map(str::to_owned).collect();
        requests.sort();
        requests.dedup_by_key(|request| request.split(['=', '<', '>']).next().unwrap().to_owned());
        judge(&project, "conda-forge", &requests)
    };
    let verdicts: Vec<Option<bool>> = (0..100).map(verdict).collect();
    let count = |wanted| verdicts.iter().filter(|verdict| **verdict == wanted).count();
    eprintln!(
        "no solution: {}, the same versions: {}, other versions: {}",
        count(None),
        count(Some(true)),
        count(Some(false))
    );
    assert!(count(Some(true)) >= 95);
}

#[test]
#[ignore = "heavy: solves of conda-forge"]
fn real_requests_with_no_solution() {
    given!(need("micromamba"));
    let project = Project::on_stand_in(&format!("libc6 {GLIBC}-9"), "").with_conda_forge();
    for requests in [["numpy>=2.3", "python=3.10"], ["cuda-nvcc=12.4", "cuda-version=12.6"]] {
        assert_eq!(judge(&project, "conda-forge", &requests.map(str::to_owned)), None);
    }
}

#[test]
fn a_real_prefix_has_the_files_that_micromamba_writes_and_micromamba_can_change_it() {
    given!(need("micromamba"));
    let project = Project::on_stand_in(&format!("libc6 {GLIBC}-9"), "").with_conda_forge();
    let top = tempfile::Builder::new().prefix("pinforge").tempdir().unwrap();
    let path = |name: &str| top.path().join(name).to_str().unwrap().to_owned();
    project.spec(&format!("conda: {{packages: [python=3.12, tqdm], prefix: {}}}", path("env")));
    project.run("render").ok();
    let explicit = project.root.join("docker/dev/conda/1/explicit.txt").to_str().unwrap().to_owned();
    micromamba(
        &project,
        "conda-forge",
        &[format!("--prefix={}", path("env")), format!("--file={explicit}"), "--no-pyc".to_owned()],
    )
    .ok();
    std::fs::rename(path("env"), path("theirs")).unwrap();
    tool(
        "tar",
        &[
            "--extract",
            "--directory",
            "/",
            "--file",
            project.root.join("docker/dev/conda/1/prefix.tar").to_str().unwrap(),
        ],
    );
    let mut compare = project.program("diff");
    let differences = Ran::of(compare.args([
        "--recursive",
        "--brief",
        "--no-dereference",
        "--exclude=conda-meta",
        &path("env"),
        &path("theirs"),
    ]));
    // Each installer writes entry points in its own words.
    let is_entry_point = |line: &&str| {
        ["pip", "pip3", "tqdm", "wheel"].iter().any(|name| line.ends_with(&format!("/theirs/bin/{name} differ")))
    };
    assert_eq!(differences.stdout.lines().filter(|line| !is_entry_point(line)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(tool(&path("env/bin/python"), &["-Bc", "import ssl, sys; print(sys.prefix)"]).trim(), path("env"));
    tool(&path("env/bin/tqdm"), &["--version"]);
    let mut remove = project.program("micromamba");
    Ran::of(remove.env("MAMBA_ROOT_PREFIX", kept("micromamba")).args([
        "remove",
        "--yes",
        "--prefix",
        &path("env"),
        "tqdm",
    ]))
    .ok();
    assert!(!top.path().join("env/bin/tqdm").exists() && top.path().join("env/bin/python").exists());
}
