//! uv asks a Python about itself before it solves. This answers for the image's, so the host needs none, and the one
//! that it has steers nothing.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use crate::cache::{Area, Cache};
use crate::ecosystems::python::Interpreter;
use crate::formats::shell;
use crate::host::disk;
use crate::model::Sha256;

/// Answers uv's call of an sdist's `prepare_metadata_for_build_wheel` with no more than the sdist's name, version and
/// Pythons. The script that uv passes names the build's folder in uv's cache, which each release of uv escapes otherwise.
/// uv unpacks an sdist into `NAME/VERSION/ID/src`.
const IN_PLACE_OF_BUILD: &str = r#"if [ "$1" = -c ]; then
  own=${2%/metadata_directory*} release=${PWD%/*/src}
  for own in "$UV_CACHE_DIR"/builds-v*/"${own##*/}"; do folder=$own/metadata_directory/unread.dist-info; done
  mkdir "$folder" || exit
  if [ -f PKG-INFO ]; then
    tr -d '\r' <PKG-INFO | sed -nE '/^$/q; /^(Metadata-Version|Name|Version|Requires-Python):/p'
  else
    printf 'Metadata-Version: 1.0\nName: %s\nVersion: %s\n' "$(basename "${release%/*}")" "${release##*/}"
  fi >"$folder/METADATA"
  printf unread.dist-info >"$own/prepare_metadata_for_build_wheel.txt"
  exit
fi"#;

/// The path of a program that prints what uv's own query would. It runs no package's code, so uv takes an sdist that it
/// would have to build for one that needs nothing.
pub fn describe(interpreter: &Interpreter, cache: &Cache) -> Result<PathBuf> {
    let markers = interpreter.markers().map_err(anyhow::Error::msg)?;
    let (version, machine) = (&interpreter.version, interpreter.platform.machine());
    let name = Sha256::of_value(&(env!("CARGO_PKG_VERSION"), &markers, version.to_string(), &cache.root));
    let (folder, program) = (cache.folder(Area::Work), cache.claim(Area::Work, &format!("python-{}", name.short()))?);
    // The platform and the libc are given to uv as a flag, which takes the place of these.
    let system = json!({"name": "manylinux", "major": 2, "minor": 28});
    let scheme = json!({"platlib": "lib", "purelib": "lib", "include": "include", "scripts": "bin", "data": ""});
    let answer = json!({
        "result": "success",
        "markers": markers,
        "sys_base_prefix": folder, "sys_base_exec_prefix": folder, "sys_prefix": folder, "stdlib": folder,
        "sys_base_executable": program, "sys_executable": program,
        "sys_path": [], "site_packages": [], "file_inputs": [], "extension_suffixes": [".so"],
        "standalone": false,
        "scheme": scheme, "virtualenv": scheme,
        "os": system, "arch": machine, "platform": {"os": system, "arch": machine},
        "cpu_info": {"detected": {"kind": "flags", "flags": ""}},
        "manylinux_compatible": true,
        "gil_disabled": version.is_free_threaded,
        "debug_enabled": false,
        "pointer_size": "64",
    });
    let text = format!("#!/bin/sh\n{IN_PLACE_OF_BUILD}\nprintf '%s\\n' {}\n", shell::quote(&answer.to_string()));
    if disk::if_present(fs_err::read(&program))?.as_deref() != Some(text.as_bytes()) {
        disk::write_with(&program, 0o755, |file| Ok(std::io::Write::write_all(file, text.as_bytes())?))?;
    }
    Ok(program)
}
