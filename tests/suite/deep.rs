//! `check --deep`, the import tests and `why FILE`, on toy wheels with real shared objects.

use std::io::Write;

use crate::support::channel::Build;
use crate::support::{Package, Project, Ran, engine, given, need};

const PYTHON: &str = "python3 3.11.2-1\npython3-venv 3.11.2-1";

/// A shared object of this C source. `flags` may name files that `library` has made before.
fn library(project: &Project, name: &str, source: &str, flags: &str) -> Vec<u8> {
    project.write(&format!("{name}.c"), source);
    let own = format!("-shared -fPIC -nostdlib -Wl,--no-as-needed,-soname,{name} -o {name} {name}.c {flags}");
    Ran::of(project.program("gcc").args(own.split_whitespace())).ok();
    std::fs::read(project.root.join(name)).unwrap()
}

/// Version 1 of a package, whose `Requires-Dist` lines are `needs`.
fn wheel(project: &Project, name: &str, needs: &[&str], files: &[(&str, &[u8])]) {
    let needs: String = needs.iter().map(|need| format!("Requires-Dist: {need}\n")).collect();
    let metadata = format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1\n{needs}");
    let info = [
        ("METADATA", &*metadata),
        ("WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"),
        ("RECORD", ""),
    ];
    let info = info.map(|(file, text)| (format!("{name}-1.dist-info/{file}"), text.as_bytes()));
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (path, bytes) in files.iter().map(|(path, bytes)| ((*path).to_owned(), *bytes)).chain(info) {
        zip.start_file(path, zip::write::SimpleFileOptions::DEFAULT).unwrap();
        zip.write_all(bytes).unwrap();
    }
    project.python_file(name, &format!("{name}-1-py3-none-any.whl"), zip.finish().unwrap().into_inner());
}

/// A package whose import loads `extension`.
fn with_extension(project: &Project, name: &str, needs: &[&str], extension: &[u8]) {
    wheel(
        project,
        name,
        needs,
        &[(&format!("{name}/__init__.py"), b"from . import core"), (&format!("{name}/core.abi3.so"), extension)],
    );
}

fn stand_in(glibc: &str) -> Option<Project> {
    need("gcc").and(need("python3"))?;
    let project = Project::on_stand_in(&format!("libc6 {glibc}-1\n{PYTHON}"), "").with_python_index();
    project.write("apt.txt", "");
    project.spec("apt: {manifests: [apt.txt]}\npython: {requirements: [r.txt]}");
    Some(project)
}

fn deep(project: &Project, requirements: &str) -> Ran {
    project.write("r.txt", requirements);
    project.run("check --deep --deny warnings")
}

#[test]
fn a_missing_library_is_told_at_its_line_and_fixed_with_its_package() {
    let project = given!(stand_in("2.36"));
    let deeper = library(&project, "libdeeper.so.2", "", "");
    let first = library(&project, "libfirst.so.1", "", "libdeeper.so.2");
    with_extension(&project, "native", &[], &library(&project, "core", "", "libfirst.so.1"));
    wheel(&project, "user", &["native"], &[("user/__init__.py", b"import native")]);
    let packages = [
        Package::new("libfirst1 1").file("usr/lib/libfirst.so.1", first),
        Package::new("libdeeper2t64 1").file("usr/lib/libdeeper.so.2", deeper),
    ];
    project.repository.publish(&project.server, &packages);
    deep(&project, "\nuser")
        .ends(1)
        .says("error[library-missing]: `import user` would fail: nothing in the image has libfirst.so.1")
        .says("r.txt:2");
    project.run("check").ok();
    project.run("build").ends(1).says("add `libfirst1` to apt.txt").never_says("no-engine");
    project.run("check --deep --fix").ok();
    assert_eq!(project.read("apt.txt").trim(), "libfirst1\nlibdeeper2t64");
    project
        .run("why libfirst.so.1")
        .ok()
        .says("libfirst1 1 holds /usr/lib/libfirst.so.1")
        .says("native 1 needs it for core.abi3.so, and gets /usr/lib/libfirst.so.1");

    project.write("apt.txt", "");
    project.spec("python: {requirements: [r.txt], imports: {user: []}}");
    deep(&project, "user").ok();
}

#[test]
fn what_an_import_does_not_need_or_the_driver_or_another_wheel_brings_is_not_missed() {
    let project = given!(stand_in("2.36"));
    let [_, _, brought] =
        ["libcuda.so.1", "libplugin.so.1", "libbrought.so"].map(|name| library(&project, name, "", ""));
    let (core, plugin) = (
        library(&project, "core", "", "libcuda.so.1 libbrought.so"),
        library(&project, "plugin", "", "libplugin.so.1"),
    );
    let init = b"from . import core\ntry:\n    from . import plugin\nexcept ImportError:\n    pass\ndef late():\n    from . import plugin\n";
    wheel(
        &project,
        "native",
        &["bringer"],
        &[("native/__init__.py", init), ("native/core.so", &core), ("native/plugin.so", &plugin)],
    );
    wheel(&project, "bringer", &[], &[("bringer/lib/libbrought.so", &brought)]);
    deep(&project, "native").ok();
    project.spec("python: {requirements: [r.txt], imports: {native: [native.plugin]}}");
    deep(&project, "native").ends(1).says("`import native.plugin` would fail");
}

#[test]
fn a_symbol_version_is_looked_for_in_the_copy_that_the_loader_takes() {
    let project = given!(stand_in("2.36"));
    let version = |name: &str| {
        project.write("map", &format!("{name} {{ global: f; }};"));
        library(&project, "libstdc++.so.6", "void f(void) {}", "-Wl,--version-script=map")
    };
    let (old, new) = (version("GLIBCXX_3.4.30"), version("GLIBCXX_3.4.32"));
    with_extension(
        &project,
        "native",
        &[],
        &library(&project, "core", "void f(void); void g(void) { f(); }", "libstdc++.so.6"),
    );
    project.repository.publish(&project.server, &[Package::new("libstdc++6 12").file("usr/lib/libstdc++.so.6", old)]);
    project.write("apt.txt", "libstdc++6");
    deep(&project, "native")
        .ends(1)
        .says("error[symbol-version]")
        .says("GLIBCXX_3.4.32")
        .says("of libstdc++6 12, goes up to GLIBCXX_3.4.30");
    project.channel("conda-forge", &[Build::new("libstdcxx 14").file("lib/libstdc++.so.6", new)]);
    let keys = "apt: {manifests: [apt.txt]}\npython: {requirements: [r.txt]}\nconda: {packages: [libstdcxx]}";
    project.spec(keys);
    deep(&project, "native").ends(1).says("error[symbol-version]");
    project.spec(&format!("{keys}\nenv: {{LD_LIBRARY_PATH: /opt/conda/lib}}"));
    deep(&project, "native").ok();
}

#[test]
fn an_executable_stack_is_refused_only_by_a_new_glibc() {
    for (glibc, code) in [("2.36", 0), ("2.41", 1)] {
        let project = given!(stand_in(glibc));
        with_extension(&project, "native", &[], &library(&project, "core", "", "-Wl,-z,execstack"));
        let ran = deep(&project, "native").ends(code);
        assert_eq!(ran.stderr.contains("error[executable-stack]"), code == 1);
    }
}

#[test]
fn two_wheels_that_write_one_module_are_named() {
    let project = given!(stand_in("2.36"));
    for (name, code, namespace) in [("one", "a = 1", ""), ("same", "a = 1", "# shared"), ("other", "a = 2", "")] {
        wheel(
            &project,
            name,
            &[],
            &[
                ("common/a.py", code.as_bytes()),
                ("common/__init__.py", namespace.as_bytes()),
                ("tests/a.py", name.as_bytes()),
            ],
        );
    }
    deep(&project, "one\nsame").ok();
    project.write("r.txt", "one\nother");
    project
        .run("check --deep")
        .ok()
        .says("warning[path-clash]: one 1 and other 1 write the same files")
        .says("common/a.py");
}

#[test]
fn gpu_code_is_read_from_any_wheel() {
    let project = given!(stand_in("2.36"));
    let entry = ".short 2, 0x101; .long 64; .quad 0; .zero 12; .long 80; .zero 32";
    let section = format!(
        r#"__asm__(".section .nv_fatbin,\"a\"; .balign 8; .long 0xba55ed50; .short 1, 16; .quad 64; {entry}; .text");"#
    );
    with_extension(&project, "native", &[], &library(&project, "core", &section, ""));
    project.write("r.txt", "native");
    project.spec("python: {requirements: [r.txt]}\ncuda: {runs-on: [A10G, H100]}");
    project
        .run("check --deep")
        .ends(1)
        .says("error[gpu-not-covered]: native 1 has no code for H100 (compute capability 9.0)\n")
        .says("sm_80");
}

#[test]
fn a_package_that_compiles_on_first_use_wants_a_compiler_and_headers() {
    let project = given!(stand_in("2.36"));
    project
        .offer("gcc 12\nlibc6-dev 2.36\npython3-dev 3.11.2-1; Depends: libpython3.11-dev\nlibpython3.11-dev 3.11.2-1");
    ["triton 1", "torchy 1; Requires-Dist: triton"].iter().for_each(|wheel| project.wheel(wheel, ""));
    deep(&project, "torchy").ok().says("note[compiler-missing]");
    project.write("r.txt", "triton");
    project
        .run("check --deep")
        .ok()
        .says("warning[compiler-missing]")
        .says("add `gcc`, `libc6-dev`, `python3-dev` to apt.txt");
    project.run("check --deep --fix --deny warnings").ok();
}

#[test]
fn a_damaged_wheel_or_library_is_a_finding() {
    let project = given!(stand_in("2.36"));
    with_extension(&project, "cut", &[], &library(&project, "core", "", "")[..600]);
    deep(&project, "cut").ends(1).says("error[artifact-damaged]").says("is damaged");
    wheel(&project, "escaping", &[], &[("../../outside.py", b"")]);
    deep(&project, "escaping").ends(1).says("error[artifact-damaged]").says("leads out of the archive");
}

#[test]
fn an_import_that_fails_in_the_image_fails_the_build_with_its_cause() {
    let project = given!(engine::with_tools("")).with_python_index();
    ["numpy 1.26", "numpy 2.0"].iter().for_each(|wheel| project.wheel(wheel, ""));
    project.wheel(
        "old 1; Requires-Dist: numpy",
        "raise ValueError('numpy.dtype size changed, may indicate binary incompatibility')",
    );
    project.wheel("careless 1", "import undeclared");
    project.write("r.txt", "\nold\ncareless");
    project.spec("python: {requirements: [r.txt]}");
    let ran = project.run("build").ends(1).says("r.txt:2").says("add `numpy<2` to r.txt, which solves");
    ran.says("r.txt:3").says("No module named 'undeclared'").says("`imports: {old: []}`");
    project.spec("python: {requirements: [r.txt], imports: {old: [], careless: [json]}}");
    project.run("build").ok();
}

#[test]
fn only_the_failed_statements_own_need_for_a_gpu_or_a_screen_excuses_an_import() {
    let project = given!(engine::with_tools("")).with_python_index();
    let load = "import ctypes\ndef load():\n ctypes.CDLL('libcuda.so.1')";
    let probe = format!("{load}\ndef has_gpu():\n try: return not load()\n except OSError: return False");
    let connect = "import os, socket\ndef connect():\n host, number = os.environ['DISPLAY'].split(':')\n \
                   socket.create_connection((host, 6000 + int(number))).recv(1)[0]";
    project.wheel("framework 1", &format!("{probe}\nhas_gpu()"));
    let packages = [
        ("kernels", format!("{load}\nload()"), "skipped"),
        ("wrapped", format!("{load}\ntry: load()\nexcept OSError: raise RuntimeError('sorry') from None"), "skipped"),
        ("asking", format!("{probe}\nif not has_gpu():\n raise RuntimeError('sorry')"), "skipped"),
        ("window", format!("{connect}\nconnect()"), "skipped"),
        (
            "picky",
            format!("{connect}\ntry: connect()\nexcept Exception as e: why = repr(e)\nraise OSError(why)"),
            "skipped",
        ),
        ("checking", format!("{probe}\nfound = has_gpu()\nif not found:\n raise RuntimeError('sorry')"), "skipped"),
        ("other", format!("{probe}\nfound = has_gpu()\nif __name__:\n raise RuntimeError('sorry')"), "failed"),
        ("later", format!("{probe}\ndef start():\n has_gpu()\n import undeclared\nstart()"), "failed"),
        ("above", "from framework import nothing".to_owned(), "failed"),
        ("plots", format!("{connect}\ntry: connect()\nexcept Exception: pass\nimport undeclared"), "failed"),
        ("wordy", "raise ImportError('libcuda.so.1: no GPU, no DISPLAY')".to_owned(), "failed"),
        ("configured", "import os; os.environ['ITS_TOKEN']".to_owned(), "failed"),
        ("leaving", "raise SystemExit(0)".to_owned(), "failed"),
    ];
    packages.iter().for_each(|(name, code, _)| project.wheel(&format!("{name} 1; Requires-Dist: framework"), code));
    project.write("r.txt", &packages.iter().map(|(name, ..)| format!("{name}\n")).collect::<String>());
    project.spec("python: {requirements: [r.txt]}");
    let ran = project.run("build").ends(1);
    for (name, _, status) in &packages {
        let told =
            if *status == "skipped" { format!("Skipped {name} imports") } else { format!("`{name} imports` failed") };
        assert!(ran.stderr.contains(&told), "{told}\n{}", ran.stderr);
    }
}

#[test]
fn a_conflict_that_a_step_causes_fails_the_build_unless_it_is_overridden() {
    let project = given!(engine::with_tools("")).with_python_index();
    ["app 1; Requires-Dist: lib<2; Requires-Dist: other if os_name == 'nt'", "lib 1", "lib 2"]
        .iter()
        .for_each(|wheel| project.wheel(wheel, ""));
    let install = "d=$(echo /opt/venv/lib/*/site-packages); rm -r $d/pip $d/pip-*; mkdir $d/added-1.dist-info; \
                   (echo Name:added; echo Version:1; echo 'Requires-Dist:lib>=3') >$d/added-1.dist-info/METADATA";
    project.spec(&format!("python: {{packages: [app]}}\nsteps: [{{run: \"{install}\"}}]"));
    project.run("build").ends(1).says("added 1 needs lib>=3, and lib 1 is installed").never_says("app 1 needs");
    project.spec(&format!("python: {{packages: [app], overrides: [lib==2]}}\nsteps: [{{run: \"{install}\"}}]"));
    project.run("build").ok();
}

#[test]
fn only_what_could_bring_the_library_softens_its_absence() {
    let project = given!(stand_in("2.36"));
    project.offer("python3-dev 3.11.2-1");
    let needed = library(&project, "libneeded.so.1", "", "");
    with_extension(&project, "native", &[], &library(&project, "core", "", "libneeded.so.1"));
    project.write_bytes("vendored/renamed", &needed);
    project.write("notes/libneeded.so.1", "no library");
    project.write("own/pyproject.toml", "[project]\nname = 'own'\nversion = '1'\n[build-system]\nrequires = []");
    let tool =
        |dest: &str| format!("tools: [{{name: t, url: '$SERVER/t', sha256: '{}', dest: {dest}}}]", "a".repeat(64));
    for (packages, keys, code) in [
        ("native", "steps: [{run: echo hello}]", 0),
        ("native", "steps: [{copy: {src: vendored, dest: /srv}}]", 0),
        ("native", "steps: [{copy: {src: notes, dest: /usr/lib}}]", 1),
        ("native", &tool("/usr/lib/libneeded.so.1"), 0),
        ("native", &tool("/usr/lib/libother.so.1"), 1),
        ("native, ./own", "", 1),
        ("native, ./own", "env: {LD_LIBRARY_PATH: /opt/venv/lib}", 0),
    ] {
        project.spec(&format!("python: {{packages: [{packages}]}}\n{keys}"));
        project.run("check --deep").ends(code).says("[library-missing]");
    }
}

#[test]
fn a_packages_module_is_found_by_its_name_and_its_imports() {
    let project = given!(stand_in("2.36"));
    library(&project, "libneeded.so.1", "", "");
    let core = library(&project, "core", "", "libneeded.so.1");
    wheel(&project, "tools", &[], &[("tools/__init__.py", b"from . import core"), ("tools/core.so", &core)]);
    deep(&project, "tools").ends(1).says("`import tools` would fail");
    let checks: [(&str, &[u8]); 3] =
        [("checks/__init__.py", b""), ("checks/a.py", b"import bs4"), ("checks/b.py", b"")];
    let code: [(&str, &[u8]); 2] = [("bs4/__init__.py", b"from . import core"), ("bs4/core.so", &core)];
    wheel(&project, "soup", &[], &[&checks[..], &code].concat());
    deep(&project, "soup").ends(1).says("`import bs4` would fail");
}

#[test]
fn a_dockerfiles_missing_library_is_an_error_unless_something_may_have_brought_it() {
    let project = given!(stand_in("2.36"));
    library(&project, "libgone.so.1", "int gone(void) { return 1; }", "");
    let extension = library(&project, "core.so", "int gone(void); int f(void) { return gone(); }", "libgone.so.1");
    with_extension(&project, "needy", &[], &extension);
    let after = |rest: &str| {
        project
            .write("Dockerfile", &format!("FROM $BASE\nRUN python3 -m venv /v && /v/bin/pip install needy\n{rest}\n"));
        project.run("check Dockerfile --deep")
    };
    after("RUN useradd ci\nCOPY . /app/lib").ends(1).says("libgone.so.1");
    for rest in
        ["RUN installer", "COPY . /usr/local", "COPY --from=example.org/tools /out /x\nENV LD_LIBRARY_PATH=/x/y"]
    {
        after(rest).ok().says("libgone.so.1");
    }
}

#[test]
fn a_library_that_is_opened_by_name_is_foretold_also_below_an_empty_top() {
    let project = given!(stand_in("2.36"));
    project.offer("libanswer1 1");
    let opens = b"import ctypes\nctypes.CDLL('libanswer.so.1')\n";
    let optional = b"import ctypes\ntry: ctypes.CDLL('libanswer.so.1')\nexcept OSError: pass\n";
    wheel(
        &project,
        "hollow",
        &[],
        &[("hollow/__init__.py", b"__version__ = '1'"), ("hollow/hollow.py", opens), ("hollow/x.py", b"")],
    );
    wheel(&project, "careful", &[], &[("careful/__init__.py", optional), ("careful/careful.py", opens)]);
    deep(&project, "careful").ok();
    deep(&project, "hollow").ends(1).says("`import hollow.hollow` would fail").says("add `libanswer1` to apt.txt");
}
