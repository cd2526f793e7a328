use super::super::{Elf, Entry, File, Image, Summary};
use super::*;

const SITE: &str = "venv/site-packages";

/// The library that `import own` is blamed for, where the image has libhere.so.1, and `own` a library that needs libgomp.
fn blamed(source: &str) -> Option<String> {
    let module = |text: &str| Entry::File(File { text: Some(text.to_owned()), ..File::default() });
    let library = |needed: &[&str]| {
        let elf = Elf { needed: needed.iter().map(|name| (*name).to_owned()).collect(), ..Elf::default() };
        Entry::File(File { elf: Some(Box::new(elf)), ..File::default() })
    };
    let start = "import ctypes, ctypes.util, os, sys, platform, contextlib, pathlib\nfrom ctypes import *\n";
    let summary = Summary(
        [
            (format!("{SITE}/own/__init__.py"), module(&format!("{start}{source}\n"))),
            (
                format!("{SITE}/own/loader.py"),
                module("import ctypes\ndef load(name='libgone.so.2'): return ctypes.CDLL(name)\n"),
            ),
            (format!("{SITE}/own/lib/libown.so"), library(&["libgomp.so.1"])),
            (format!("{SITE}/other.py"), Entry::File(File::default())),
            ("usr/lib/libhere.so.1".to_owned(), library(&[])),
        ]
        .into(),
    );
    let mut image = Image::default();
    image.add(0, &summary, &|path| Some(path.to_owned()));
    let variables = KnownVariables::from(crate::model::Variables::from([("SET".to_owned(), "1".to_owned())]));
    let search = Search { image: &image, folders: vec![SITE.to_owned()], endings: Vec::new() };
    let loader = Loader::new(&image, "", &variables, Platform::Amd64, None);
    let (platform, stems) = (Platform::Amd64, OnceCell::new());
    let surroundings = Surroundings {
        search: &search,
        loader: &loader,
        variables: &variables,
        platform,
        has_all_modules: true,
        stems,
    };
    surroundings
        .fault_of("own")
        .map(|(_, fault)| if let Fault::Missing { library } = fault { library } else { format!("{fault:?}") })
}

#[test]
fn a_library_is_blamed_where_every_way_fails() {
    for (source, library) in [
        ("lib = CDLL('libgone.so.2', mode=ctypes.RTLD_GLOBAL)", "libgone.so.2"),
        ("from . import loader\nlib = loader.load()", "libgone.so.2"),
        ("from .loader import load as open_it\nopen_it(name='lib%s.so.3' % 'x')", "libx.so.3"),
        ("path = ctypes.util.find_library('gone')\nif path is None: raise ImportError('no')", "libgone"),
        ("name = 'a.dll' if os.name == 'nt' else f'lib{__name__}.so.1'\nffi.dlopen(name)", "libown.so.1"),
        (
            "for name in ('a.dylib', 'liba.so', 'liba.so.1'):\n try:\n  CDLL(name); break\n except OSError: pass\nelse: raise X()",
            "liba.so.1",
        ),
        (
            "try: import absent\nexcept ImportError: cdll.LoadLibrary(os.environ.get('UNSET') or 'liba.so.1')",
            "liba.so.1",
        ),
        ("try: CDLL('liba.so.1')\nexcept ImportError: pass", "liba.so.1"),
        (
            "def names():\n yield 'x.dll'\n yield 'liba.so.1'\nfor name in names():\n with contextlib.suppress(OSError): lib = CDLL(name)\nsys.exit(1)",
            "liba.so.1",
        ),
        (
            "here = pathlib.Path(__file__).resolve()\nall = [str(p) for p in [here.parent / 'x.so', here.parents[0] / 'lib' / 'libown.so'] if p.is_file()]\nCDLL(all[0])",
            "libgomp.so.1",
        ),
        (
            "LIB = None\ndef load():\n global LIB\n if not LIB: LIB = CDLL('liba.so.1')\nif other(): x = 1\nload()",
            "liba.so.1",
        ),
    ] {
        assert_eq!(blamed(source).as_deref(), Some(library), "{source}");
    }
}

#[test]
fn none_is_blamed_where_a_way_may_succeed() {
    for source in [
        "CDLL('libhere.so.1')",
        "CDLL('libcuda.so.1')",
        "def later(): CDLL('liba.so.1')\nclass A:\n def f(self): later()",
        "try: CDLL('liba.so.1')\nexcept (ImportError, IOError): pass",
        "try: CDLL('liba.so.1')\nexcept other.Error: pass",
        "try: CDLL('liba.so.1')\nexcept OSError: CDLL('libhere.so.1')",
        "if sys.platform.startswith('win') or platform.system() == 'Darwin': CDLL('liba.so.1')",
        "if not os.getenv('SET'): CDLL('liba.so.1')",
        "os.environ['UNSET'] = 'x'\nCDLL(os.environ.get('UNSET', 'liba.so.1'))",
        "try: import other\nexcept ImportError: CDLL('liba.so.1')",
        "with optional(): CDLL('liba.so.1')",
        "def load():\n if other(): return\n CDLL('liba.so.1')\nload()",
        "def load():\n try: CDLL('liba.so.1')\n finally: return\nload()",
        "name = 'liba.so.1'\nfor own in other(): name = own\nCDLL(name)",
        "names = ['liba.so.1']\nother.change(names)\nCDLL(names[0])",
        "def add(names): names.insert(0, 'libhere.so.1')\nnames = ['liba.so.1']\nadd(names)\nCDLL(names[0])",
        "if not ctypes.util.find_library('here'): raise OSError()",
        "@lazy\ndef load(): CDLL('liba.so.1')\nload()",
        "if __name__ == '__main__': CDLL('liba.so.1')",
        "raise ImportError('for another reason')",
    ] {
        assert_eq!(blamed(source), None, "{source}");
    }
}

#[test]
fn no_text_makes_it_panic_or_go_on_for_ever() {
    let parts: Vec<&str> =
        "( ) [ ] { } : = , . * + - x x f 'a' CDLL def if else for in try except while not lambda yield return \n \n\t"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        blamed(
            &(0..random.usize(..40)).map(|_| format!("{} ", parts[random.usize(..parts.len())])).collect::<String>(),
        );
    }
    for source in [
        "(".repeat(100_000),
        "not ".repeat(100_000),
        format!("x{}", ".a".repeat(100_000)),
        "def f(): f(); f()\nf()".to_owned(),
    ] {
        assert_eq!(blamed(&source), None);
    }
}
