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

/// The path of a program that prints what uv's own query would.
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
    let text = format!("#!/bin/sh\nprintf '%s\\n' {}\n", shell::quote(&answer.to_string()));
    if disk::if_present(fs_err::read(&program))?.as_deref() != Some(text.as_bytes()) {
        disk::write_with(&program, 0o755, |file| Ok(std::io::Write::write_all(file, text.as_bytes())?))?;
    }
    Ok(program)
}
