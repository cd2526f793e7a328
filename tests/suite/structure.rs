//! The layers of src/lib.rs: a module names only those that stand below it there.

use std::path::PathBuf;

use regex::Regex;

use crate::support::project::files_below;
use crate::support::top;

fn sources() -> Vec<(PathBuf, String)> {
    files_below(&top().join("src")).into_iter().map(|(path, bytes)| (path, String::from_utf8(bytes).unwrap())).collect()
}

/// The first name of each path that starts with `prefix`, inside braces too.
fn named_after(prefix: &str, source: &str) -> Vec<String> {
    let first_name = |text: &str| text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    let mut names = Vec::new();
    for (start, _) in source.match_indices(prefix) {
        let rest = &source[start + prefix.len()..];
        if !rest.starts_with('{') {
            names.push(first_name(rest));
            continue;
        }
        let mut depth = 0;
        for (place, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (c, depth) {
                (_, 0) => break,
                ('{' | ',', 1) => names.push(first_name(&rest[place + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// `path` is below the module that `group` names, such as `crate::image::`, whose modules are `layers`.
fn breaches(group: &str, layers: &[String], path: &str, source: &str) -> Vec<String> {
    let place = |name: &str| layers.iter().position(|layer| layer == name);
    let Some(own) = place(path.split(['/', '.']).next().unwrap()) else { return Vec::new() };
    // `super::` as often as the file is deep leads to the group as well.
    let depth = path.trim_end_matches("/mod.rs").split('/').count();
    let named = [group.to_owned(), "super::".repeat(depth)].map(|prefix| named_after(&prefix, source));
    let above = named.into_iter().flatten().filter(|name| place(name).is_some_and(|other| other < own));
    above.map(|name| format!("{path} names {name}")).collect()
}

fn declared_modules(file: &str) -> Vec<String> {
    let text = std::fs::read_to_string(top().join("src").join(file)).unwrap();
    Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap().captures_iter(&text).map(|name| name[1].to_owned()).collect()
}

#[test]
fn imports_point_down() {
    let layers = declared_modules("lib.rs");
    assert_eq!(layers[..2], ["cli", "commands"]);
    let planted = "use crate::{model::{commands, X}, cli};\nfn f() { super::super::image::g() }";
    assert_eq!(breaches("crate::", &layers, "lock/v2.rs", planted), ["lock/v2.rs names cli", "lock/v2.rs names image"]);
    let (sources, mut all) = (sources(), Vec::new());
    for (path, source) in &sources {
        all.extend(breaches("crate::", &layers, path.to_str().unwrap(), source));
    }
    for group in ["image", "container", "formats", "host"] {
        let layers = declared_modules(&format!("{group}/mod.rs"));
        for (path, source) in sources.iter().filter_map(|(path, text)| Some((path.strip_prefix(group).ok()?, text))) {
            all.extend(breaches(&format!("crate::{group}::"), &layers, path.to_str().unwrap(), source));
        }
    }
    assert!(all.is_empty(), "{all:#?}");
}

#[test]
fn no_ecosystem_knows_another() {
    let sources = sources();
    let folder =
        |path: &PathBuf| Some(path.strip_prefix("ecosystems").ok()?.parent()?.iter().next()?.to_str()?.to_owned());
    // A base is what the ecosystems find in an image, and `system` stands for whichever package manager it has.
    let folder = |path: &PathBuf| folder(path).filter(|name| name != "base" && name != "system");
    let ecosystems: Vec<String> = sources.iter().filter_map(|(path, _)| folder(path)).collect();
    assert!(ecosystems.contains(&"apt".to_owned()));
    for (path, source) in &sources {
        let Some(own) = folder(path) else { continue };
        let named = named_after("ecosystems::", source);
        let others: Vec<_> = named.iter().filter(|name| **name != own && ecosystems.contains(name)).collect();
        assert!(others.is_empty(), "{} names {others:?}", path.display());
    }
}

#[test]
fn the_model_does_no_input_or_output() {
    for (path, source) in sources().iter().filter(|(path, _)| path.starts_with("model")) {
        let used = ["fs::", "fs_err", "std::env", "std::process", "std::net::Tcp", "reqwest"]
            .map(|word| source.contains(word));
        assert!(!used.contains(&true), "{}", path.display());
    }
}

/// A second package manager then needs a variant in the seam, and changes little else.
#[test]
fn apt_is_reached_through_the_system_seam() {
    let allowed = [
        "ecosystems/apt/",
        "ecosystems/system/",
        "lock/resolve/system/",
        // The lock's file and the spec have apt's name in their syntax.
        "lock/v1.rs",
        "lock/v2.rs",
        "spec/",
        // A Dockerfile calls apt itself.
        "dockerfile/",
        // It unpacks packages in dpkg's place.
        "image/build/layers/packages.rs",
    ];
    let names_apt =
        Regex::new(r"\bapt::|::apt\b|\.apt\b|\.apt_\w+|(Database|Locked|Sources|Layer|File)::Apt\b").unwrap();
    assert!(names_apt.is_match("entry.system.apt().debs()") && !names_apt.is_match("// as apt does"));
    let paths: Vec<String> = sources()
        .into_iter()
        .filter(|(_, source)| names_apt.is_match(source))
        .map(|(path, _)| path.to_str().unwrap().to_owned())
        .collect();
    let breaches: Vec<_> = paths.iter().filter(|path| !allowed.iter().any(|place| path.starts_with(place))).collect();
    assert!(breaches.is_empty(), "{breaches:#?}");
    let unused: Vec<_> = allowed.iter().filter(|place| !paths.iter().any(|path| path.starts_with(**place))).collect();
    assert!(unused.is_empty(), "these need no exception: {unused:#?}");
}
