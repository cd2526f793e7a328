//! Editable packages of the real setuptools, in `run`.

use crate::support::{Project, Ran, engine, given, kept};

fn project() -> Option<Project> {
    let mut project = engine::with_tools("")?;
    project.cache = kept("cache");
    Some(project)
}

fn package(project: &Project, name: &str, settings: &str, files: &[(&str, &str)]) {
    let system = "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'";
    let metadata = format!("[project]\nname = '{name}'\nversion = '1'\n{system}\n{settings}\n");
    project.write(&format!("{name}/pyproject.toml"), &metadata);
    files.iter().for_each(|(path, text)| project.write(&format!("{name}/{path}"), text));
}

/// Runs a program outside the checkout, where Python does not find its modules by itself.
fn python(project: &Project, program: &str) -> Ran {
    Ran::of(project.command("run dev -- sh -c 'cd / && python -c \"$0\"'").arg(program))
}

#[test]
fn every_layout_follows_the_checkout_with_no_rebuild() {
    let project = given!(project());
    package(&project, "one", "", &[("src/company/one/__init__.py", "x = 1"), ("src/company/one/old.py", "")]);
    package(&project, "two", "", &[("src/company/two.py", "x = 1")]);
    let mapped = "[tool.setuptools]\npackages = ['renamed']\npackage-dir = {renamed = 'lib'}\npackage-data = {renamed = ['*.txt']}";
    package(&project, "mapped", mapped, &[("lib/__init__.py", "x = 1"), ("lib/table.txt", "1")]);
    package(
        &project,
        "single",
        "[tool.setuptools]\npy-modules = ['single']",
        &[("single.py", "x = 1"), ("other.py", "")],
    );
    project.spec("python: {packages: [-e ./one, -e ./two, -e ./mapped, -e ./single]}");
    let values = "import company.one as a, company.two as b, renamed as c, single as d, importlib.resources as r\n\
                  print(a.x, b.x, c.x, d.x, r.files(c).joinpath('table.txt').read_text())";
    assert_eq!(python(&project, values).ok().stdout, "1 1 1 1 1\n");

    for path in
        ["one/src/company/one/__init__.py", "two/src/company/two.py", "mapped/lib/__init__.py", "single/single.py"]
    {
        project.write(path, "x = 22");
    }
    project.write("mapped/lib/table.txt", "22");
    let folder = project.root.join("one/src/company/one");
    std::fs::rename(folder.join("old.py"), folder.join("new.py")).unwrap();
    assert_eq!(python(&project, values).ok().never_says("Building").stdout, "22 22 22 22 22\n");
    let modules = "import company.one as a, pkgutil; print([one.name for one in pkgutil.iter_modules(a.__path__)])";
    assert_eq!(python(&project, modules).ok().stdout, "['new']\n");
    python(&project, "import company.one.old").ends(1).says("No module named 'company.one.old'");
    python(&project, "import other").ends(1).says("No module named 'other'");
}

#[test]
fn compiled_parts_follow_every_file_that_the_compiler_read_or_sought() {
    let project = given!(project());
    let setup = "from setuptools import setup, Extension\n\
                 setup(packages=['native'], ext_modules=[Extension('native.lib', ['lib.c'], include_dirs=['first', 'second'])])";
    let module = "import ctypes, glob, os\n\
                  value = ctypes.CDLL(glob.glob(os.path.dirname(__file__) + '/lib.*.so')[0]).value()\n";
    let files = [
        ("setup.py", setup),
        ("lib.c", "#include <value.inl>\nint value(void) { return VALUE; }\n"),
        ("first/unused.h", ""),
        ("second/value.inl", "#define VALUE 1\n"),
        ("native/__init__.py", module),
    ];
    package(&project, "native", "", &files);
    project.spec("python: {packages: [-e ./native]}");
    let value = || python(&project, "import native; print(native.value)").ok();
    assert_eq!(value().stdout, "1\n");

    project.write("native/native/__init__.py", &format!("{module}value += 10\n"));
    project.write("native/first/unused.h", "#error\n");
    assert_eq!(value().never_says("Building").stdout, "11\n");
    project.write("native/second/value.inl", "#define VALUE 2\n");
    assert_eq!(value().stdout, "12\n");
    project.write("native/first/value.inl", "#define VALUE 3\n");
    assert_eq!(value().stdout, "13\n");
}
