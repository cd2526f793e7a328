//! Toy wheels on a loopback index.

use super::{Project, kept, sha256};

/// A zip archive with nothing packed.
pub fn zip(files: &[(String, String)]) -> Vec<u8> {
    zip_with(files, 0, &<[u8]>::to_vec)
}

/// `pack` compresses by the zip method with this number.
pub fn zip_with(files: &[(String, impl AsRef<[u8]>)], method: u8, pack: &dyn Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for (name, bytes) in files {
        let (bytes, packed) = (bytes.as_ref(), pack(bytes.as_ref()));
        let shared = [
            &[20, 0, 0, 0, method, 0, 0, 0, 0x21, 0][..],
            &crc32fast::hash(bytes).to_le_bytes(),
            &(packed.len() as u32).to_le_bytes(),
            &(bytes.len() as u32).to_le_bytes(),
            &(name.len() as u16).to_le_bytes(),
            &[0, 0],
        ]
        .concat();
        directory.extend(
            [b"PK\x01\x02\x14\x00", &shared[..], &[0; 10], &(body.len() as u32).to_le_bytes(), name.as_bytes()]
                .concat(),
        );
        body.extend([b"PK\x03\x04", &shared[..], name.as_bytes(), &packed].concat());
    }
    let count = (files.len() as u16).to_le_bytes();
    let end = [
        &b"PK\x05\x06\0\0\0\0"[..],
        &count,
        &count,
        &(directory.len() as u32).to_le_bytes(),
        &(body.len() as u32).to_le_bytes(),
        &[0, 0],
    ]
    .concat();
    [body, directory, end].concat()
}

impl Project {
    /// Points it at a Python index on its own server. Its cache becomes the kept one, so that uv is set up only once.
    pub fn with_python_index(mut self) -> Self {
        static HAS_UV: std::sync::Once = std::sync::Once::new();
        HAS_UV.call_once(|| {
            let mut first = Project::on_stand_in("python3 3.11\npython3-venv 3.11", "");
            first.cache = kept("cache");
            first.spec("python: {packages: [--no-index, nothing]}");
            first.run("check").says("error[python-unsolvable]");
        });
        self.cache = kept("cache");
        self.settings("python-index: $SERVER/simple");
        self
    }

    /// Gives its cache the uv of another, since the toy index has none.
    pub fn take_uv_from(&self, cache: &std::path::Path) {
        std::fs::create_dir_all(self.cache.join("work")).unwrap();
        let programs = std::fs::read_dir(cache.join("work")).unwrap().map(|entry| entry.unwrap().file_name());
        for name in programs.filter(|name| name.to_string_lossy().starts_with("uv-0")) {
            std::fs::copy(cache.join("work").join(&name), self.cache.join("work").join(name)).unwrap();
        }
    }

    /// Adds `name version [tag][; Field: value]...`, whose module holds `code`.
    pub fn wheel(&self, line: &str, code: &str) {
        self.wheel_with(line, code, &[]);
    }

    /// The same with more files. `$INFO` and `$DATA` in a path stand for its .dist-info and .data folders.
    pub fn wheel_with(&self, line: &str, code: &str, more: &[(&str, &str)]) {
        let mut parts = line.split("; ");
        let words: Vec<&str> = parts.next().unwrap().split(' ').collect();
        let (name, version, tag) = (words[0], words[1], words.get(2).unwrap_or(&"py3-none-any"));
        let (module, fields) = (
            name.replace('-', "_"),
            parts.map(|field| format!("{}\n", field.replace(" if ", "; "))).collect::<String>(),
        );
        let info = |file: &str, text: String| (format!("{module}-{version}.dist-info/{file}"), text);
        let files = [
            (
                format!("{module}.py"),
                format!("__version__ = '{version}'\n{code}\n# Served by {}\n", self.server.address),
            ),
            info("METADATA", format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{fields}")),
            info("WHEEL", format!("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n")),
            info("RECORD", String::new()),
        ];
        let place = |path: &str| {
            path.replace("$INFO", &format!("{module}-{version}.dist-info"))
                .replace("$DATA", &format!("{module}-{version}.data"))
        };
        let files: Vec<_> =
            files.into_iter().chain(more.iter().map(|(path, text)| (place(path), (*text).to_owned()))).collect();
        self.python_file(name, &format!("{module}-{version}-{tag}.whl"), zip(&files));
    }

    pub fn python_file(&self, name: &str, file: &str, bytes: Vec<u8>) {
        let page = format!("simple/{name}/");
        let before = self.server.state().files.get(&format!("/{page}")).map(|page| page.to_vec()).unwrap_or_default();
        self.server.put(
            &page,
            [before, format!("<a href=\"/files/{file}#sha256={}\">{file}</a>\n", sha256(&bytes)).into()].concat(),
        );
        self.server.put(&format!("files/{file}"), bytes);
    }
}
