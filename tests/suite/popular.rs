//! `check --deep` on real packages on a bare base, with the real import as its judge.

use std::collections::BTreeSet;

use crate::support::{Ran, engine, given, kept, need, tool, top};

#[test]
#[ignore = "heavy: 1.5 GB of wheels"]
fn no_package_that_imports_is_blamed_and_most_that_lack_a_library_are() {
    let mut project = given!(engine::on_debian());
    let name = project.root.file_name().unwrap().to_str().unwrap().to_owned();
    project.label = Some(format!("pinforge.test={name}"));
    let project = project.pruned();
    let (mut outcomes, mut false_alarms) = (std::collections::BTreeMap::<(&str, bool), Vec<String>>::new(), Vec::new());
    for group in
        std::fs::read_to_string(top().join("tests/popular.txt")).unwrap().lines().filter(|line| !line.starts_with('#'))
    {
        let packages: Vec<&str> = group.split(' ').collect();
        project.write("r.txt", &packages.join("\n"));
        let spec = |more: &str| {
            let keys = format!(
                "base: {{bootstrap: debian/bookworm}}, labels: {{pinforge.test: {name}}}, python: {{requirements: [r.txt]}}{more}"
            );
            project.write("pinforge.yaml", &format!("version: 1\nenvironments: {{dev: {{{keys}}}}}"));
        };
        spec("");
        let report = project.run("check --deep --format json").json();
        let errors: Vec<_> =
            report["diagnostics"].as_array().unwrap().iter().filter(|one| one["severity"] == "error").collect();
        assert!(errors.iter().all(|one| one["message"].as_str().unwrap().contains("would fail")), "{errors:#?}");
        spec(", allow: [{code: library-missing, reason: judged}, {code: symbol-version, reason: judged}]");
        let built = project.run("build --format json").json();
        let tests = built["images"][0]["tests"].as_array().unwrap_or_else(|| panic!("{built:#}"));
        for (line, package) in (1..).zip(packages) {
            let test = tests.iter().find(|test| test["name"] == format!("{package} imports"));
            let detail = test.map_or("", |test| test["detail"].as_str().unwrap_or(""));
            // A fault is told once, so a package counts as blamed if any finding names what it lacks.
            let lacking =
                detail.split([' ', '\n']).filter_map(|word| word.strip_suffix(':')).find(|word| word.contains(".so"));
            let is_blamed = errors.iter().any(|one| {
                one["line"] == line || lacking.is_some_and(|name| one["message"].as_str().unwrap().contains(name))
            });
            let outcome = match test.map(|test| test["status"].as_str().unwrap()) {
                Some("passed") => "imports",
                // On a bare base, each of these packages that fails does so for a library.
                Some("failed") => "lacks a library",
                _ => "not imported",
            };
            false_alarms.extend((is_blamed && outcome == "imports").then_some(package.to_owned()));
            outcomes.entry((outcome, is_blamed)).or_default().push(package.to_owned());
        }
        let failures = built["diagnostics"].as_array().unwrap().iter().filter(|one| one["severity"] != "note");
        failures.for_each(|one| eprintln!("{}\n  help: {}", one["message"].as_str().unwrap(), one["help"]));
    }
    for ((outcome, is_blamed), packages) in &outcomes {
        eprintln!(
            "{outcome}, {}blamed: {} {:?}",
            if *is_blamed { "" } else { "not " },
            packages.len(),
            &packages[..packages.len().min(20)]
        );
    }
    let count = |is_blamed| outcomes.get(&("lacks a library", is_blamed)).map_or(0, Vec::len);
    assert!(false_alarms.is_empty(), "{false_alarms:?}");
    assert!(count(true) >= 2 * count(false));
}

#[test]
#[ignore = "heavy: 4 GB of wheels"]
fn the_gpu_code_of_torch_and_nvidias_libraries_is_what_cuobjdump_lists() {
    given!(need("micromamba").and(need("unzip")));
    let project = given!(engine::on_debian()).with_conda_forge().pruned();
    let tools = kept("cuobjdump").join("env");
    let create = ["create", "--yes", "--channel", "conda-forge", "--prefix", tools.to_str().unwrap(), "cuda-cuobjdump"];
    if !tools.exists() {
        tool("micromamba", &create);
    }
    // No package has code for so old a GPU, so each is told with all that it does have.
    let keys = "python: {version: '3.12', from: conda, packages: [torch==2.8.0]}, cuda: {runs-on: ['3.0']}";
    let allow = "allow: [{code: gpu-not-covered, reason: judged}]";
    project.write(
        "pinforge.yaml",
        &format!("version: 1\nenvironments: {{dev: {{base: {{bootstrap: debian/bookworm}}, {keys}, {allow}}}}}"),
    );
    let (report, bom) =
        (project.run("check --deep --format json").ok().json(), project.run("export cyclonedx").ok().json());
    for name in ["torch", "nvidia-cublas-cu12", "nvidia-cudnn-cu12", "nvidia-nccl-cu12"] {
        let mut messages = report["diagnostics"].as_array().unwrap().iter().map(|one| one["message"].as_str().unwrap());
        let told = messages.find_map(|message| {
            message.strip_prefix(&format!("{name} "))?.split_once("its files have ")?.1.split_once(", so")
        });
        let ours: BTreeSet<&str> = told.unwrap().0.split(", ").collect();
        let wheel = bom["components"].as_array().unwrap().iter().find(|one| one["name"] == name).unwrap();
        let file = project.cache.join("files").join(wheel["hashes"][0]["content"].as_str().unwrap());
        let script = r#"unzip -qjo "$0" '*.so*' -d libraries; for file in libraries/*; do "$1" "$file" 2>/dev/null; done; rm -r libraries"#;
        let listed =
            Ran::of(project.program("sh").args(["-c", script]).arg(file).arg(tools.join("bin/cuobjdump"))).ok().stdout;
        // These headers have the `f` of a family's code, which the names of `--list-elf` lack.
        let target = |entry: &str| {
            let digits = entry.split_once("arch = sm_")?.1.lines().next()?;
            Some(format!("{}_{digits}", if entry.starts_with("ptx") { "compute" } else { "sm" }))
        };
        let theirs: BTreeSet<String> = listed.split("Fatbin ").filter_map(target).collect();
        eprintln!("{name}: {ours:?}");
        assert_eq!(ours, theirs.iter().map(String::as_str).collect(), "{name}");
    }
}
