//! What the standard library does in the image, as far as finding and opening a library takes it.

use super::super::Entry;
use super::super::loader::{Fault, is_of_the_driver};
use super::evaluate::{joined, parent};
use super::state::{Miss, Value};
use super::{Exit, Follower, Surroundings};

pub fn is_module(name: &str) -> bool {
    include_str!("../../../../data/python/standard-modules.txt")
        .lines()
        .skip(1)
        .flat_map(str::split_whitespace)
        .any(|own| own == name)
}

pub fn built_in(name: &str) -> Option<Value> {
    Some(match name {
        "None" => Value::None,
        "True" | "False" => Value::Bool(name == "True"),
        "str" | "list" | "tuple" | "len" | "print" | "Exception" | "BaseException" | "SystemExit" => {
            Value::Standard(name.into())
        }
        _ if name.ends_with("Error") && name.starts_with(char::is_uppercase) => Value::Standard(name.into()),
        _ => return None,
    })
}

pub fn member(above: &str, name: &str) -> Value {
    match (above, name) {
        ("sys", "platform") => Value::text("linux"),
        ("os", "name") => Value::text("posix"),
        ("os" | "os.path", "sep") => Value::text("/"),
        ("typing", "TYPE_CHECKING") => Value::Bool(false),
        _ if above.len() > 200 => Value::Unknown,
        _ => Value::Standard(format!("{above}.{name}").into()),
    }
}

impl Surroundings<'_> {
    /// Whether no Python of the image could find a top-level module, whatever its search path is.
    pub(super) fn is_absent(&self, module: &str) -> bool {
        let stems = || {
            let names = self.search.image.all().flat_map(|(path, ..)| path.split('/'));
            names.filter_map(|name| name.split('.').next()).collect()
        };
        self.has_all_modules && !is_module(module) && !self.stems.get_or_init(stems).contains(module)
    }
}

impl Follower<'_, '_> {
    pub(super) fn is_unset(&self, variable: &str) -> bool {
        let is_from_engine = matches!(variable, "HOME" | "HOSTNAME" | "USER" | "PATH" | "TERM");
        !is_from_engine
            && !self.image.variables.is_set(variable)
            && self.state.as_ref().is_some_and(|state| !state.has_set_variables)
    }

    pub(super) fn note_new_variable(&mut self) {
        self.state.iter_mut().for_each(|state| state.has_set_variables = true);
    }

    pub(super) fn resolved(&self, path: &str) -> Option<String> {
        Some(format!("/{}", self.image.search.image.real(path).filter(|_| path.starts_with('/'))?))
    }

    /// All the files of a Python's packages are known. Elsewhere, a script of the system may have made more.
    pub(super) fn exists(&self, path: &str, takes_folder: bool) -> Option<Value> {
        let (search, real) = (self.image.search, self.resolved(path)?);
        let is_there = matches!(search.image.get(&real[1..]), Some((_, Entry::File(_))))
            || (takes_folder && search.image.below(&real[1..]).next().is_some());
        let is_known = search.folders.iter().any(|folder| real[1..].starts_with(&format!("{folder}/")));
        (is_there || is_known).then_some(Value::Bool(is_there))
    }

    pub(super) fn call_standard(&mut self, name: &str, arguments: &[Value]) -> Option<Value> {
        Some(match (name, arguments) {
            (
                "ctypes.CDLL" | "ctypes.PyDLL" | "ctypes.cdll.LoadLibrary" | "ctypes.pydll.LoadLibrary",
                [library, ..],
            ) => self.open(library)?,
            ("ctypes.util.find_library", [Value::Text(stem)]) => self.find_library(stem)?,
            ("platform.system", []) => Value::text("Linux"),
            ("platform.machine", []) => Value::text(self.image.platform.machine()),
            ("os.environ.get" | "os.getenv", [Value::Text(variable), default @ ..]) if self.is_unset(variable) => {
                default.first().cloned().unwrap_or(Value::None)
            }
            ("os.environ.setdefault" | "os.environ.update" | "os.putenv", _) => {
                self.note_new_variable();
                return None;
            }
            ("str" | "os.fspath", [path]) => Value::text(path.as_path()?),
            ("list" | "tuple", [list @ Value::List(_)]) => list.clone(),
            ("len", [Value::List(items)]) => Value::Number(items.len().try_into().ok()?),
            ("pathlib.Path", [path]) => Value::Path(path.as_path()?.into()),
            ("os.path.dirname", [path]) => Value::text(parent(path.as_path()?)),
            ("os.path.abspath" | "os.path.realpath" | "os.path.normpath" | "os.path.expanduser", [path]) => {
                Value::text(self.resolved(path.as_path()?)?)
            }
            ("os.path.join", _) => {
                Value::text(arguments.iter().try_fold(String::new(), |all, part| Some(joined(&all, part.as_path()?)))?)
            }
            ("os.path.exists" | "os.path.isfile", [path]) => self.exists(path.as_path()?, name == "os.path.exists")?,
            ("sys.exit", _) => {
                self.leave(Exit::Raise(Some("SystemExit".to_owned())));
                Value::Unknown
            }
            _ => return None,
        })
    }

    fn note_miss(&mut self, file: Option<String>, fault: Fault, exactness: u8) {
        let own = self.frame.scopes.first().and_then(|scope| self.state.as_ref()?.get(*scope, "__file__")?.as_path());
        let file = file.or(own.map(|path| path.trim_start_matches('/').to_owned()));
        if let Some((state, file)) = self.state.as_mut().zip(file)
            && state.miss.as_ref().is_none_or(|known| known.exactness < exactness)
        {
            state.miss = Some(Miss { file, fault, exactness });
        }
    }

    /// Known only if the image has no such library in any version or folder.
    fn find_library(&mut self, stem: &str) -> Option<Value> {
        let library = format!("lib{stem}");
        if self.image.search.image.has_library_named(&format!("{library}."))
            || is_of_the_driver(&format!("{library}.so"))
        {
            return None;
        }
        let is_for_linux = !stem.contains(['/', '\\']) && !stem.ends_with(".dll") && !stem.ends_with(".dylib");
        is_for_linux.then(|| self.note_miss(None, Fault::Missing { library }, 0));
        Some(Value::None)
    }

    /// cffi also takes what `find_library` takes.
    pub(super) fn open_with_cffi(&mut self, library: &Value) -> Option<Value> {
        if let Some(stem) = library.as_path().filter(|name| !name.contains(".so") && !name.contains('/')) {
            self.find_library(stem)?;
        }
        self.open(library)
    }

    fn open(&mut self, library: &Value) -> Option<Value> {
        let (image, loader) = (self.image.search.image, self.image.loader);
        let name = library.as_path().filter(|name| !name.is_empty())?;
        let file_name = name.rsplit('/').next()?;
        match loader.search(name, None, &[]) {
            _ if is_of_the_driver(file_name) => return None,
            Some(path) => match loader.load(&[path]).into_iter().next() {
                Some((file, fault)) => self.note_miss(Some(file), fault, 3),
                None => {
                    self.state.iter_mut().for_each(|state| state.miss = None);
                    return Some(Value::Library);
                }
            },
            None if image.copies(file_name).next().is_some() => return None,
            None if file_name.contains(".so") => {
                self.note_miss(
                    None,
                    Fault::Missing { library: file_name.to_owned() },
                    1 + u8::from(file_name.contains(".so.")),
                );
            }
            None => {}
        }
        self.leave(Exit::Raise(Some("OSError".to_owned())));
        Some(Value::Library)
    }
}
