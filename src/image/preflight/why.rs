//! Which artifacts hold a file or a library, which copy the loader takes, and who needs it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::files::{Debs, Summaries};
use crate::ecosystems::base::Locator;
use crate::formats::contents::{Entry, loader};
use crate::image::plan::Plan;
use crate::model::{Ecosystem, wording};

/// Whether what was typed names a file, and no package.
pub fn is_file(name: &str) -> bool {
    name.contains('/')
        || name.ends_with(".so")
        || name.contains(".so.")
        || [".h", ".py", ".a"].iter().any(|ending| name.ends_with(ending))
}

/// The ecosystem, name and version of the package whose copy of a library a program gets, or else of any that has one.
pub fn provider(locator: Locator, plan: &Plan, library: &str) -> Result<Option<(Ecosystem, String, String)>> {
    let summaries = Summaries::of(locator, plan, &plan.locked, Debs::NamedLikeLibraries)?;
    let files = summaries.assemble(&plan.locked);
    let taken = files.loader(&plan.locked, None).search(library, None, &[]);
    let path = taken.or_else(|| files.image.real(files.image.copies(library).next()?));
    let part = path.and_then(|path| files.parts.get(files.image.get(&path)?.0));
    Ok(part.and_then(|part| Some((part.ecosystem?, part.name.clone(), part.version.clone()))))
}

/// Empty if the image has no such file, and nothing needs one.
pub fn file(locator: Locator, plan: &Plan, name: &str) -> Result<Vec<String>> {
    let known = &plan.locked;
    let summaries = Summaries::of(locator, plan, known, Debs::All)?;
    let files = summaries.assemble(known);
    let (image, ending) = (&files.image, format!("/{}", name.trim_start_matches('/')));
    let whole = name
        .rsplit_once('/')
        .filter(|_| name.starts_with('/'))
        .and_then(|(folder, own)| Some(format!("{}/{own}", image.real(folder)?)));
    let mut paths: BTreeSet<&str> = image.copies(name).collect();
    paths.extend(
        image
            .all()
            .map(|(path, ..)| path)
            .filter(|path| whole.as_ref().map_or(path.ends_with(&ending), |whole| path == whole)),
    );
    // A link and its target are one copy.
    let is_target = |path: &str| paths.iter().any(|other| *other != path && image.real(other).as_deref() == Some(path));
    let held = paths.iter().filter(|path| !is_target(path));
    let mut lines: Vec<String> = held.take(20).map(|path| format!("{} holds /{path}", files.owner_of(path))).collect();
    let replaced = image.overwritten.iter().filter(|(path, ..)| paths.contains(path.as_str()));
    lines.extend(
        replaced.map(|(path, first, _)| format!("{} has another /{path}, which is overwritten", files.parts[*first])),
    );

    let library = name.rsplit('/').next().unwrap_or(name);
    let loader = files.loader(known, known.inventory.pythons.first());
    let taken = |copy: Option<String>| match copy {
        Some(path) => format!("gets /{path}, of {}", files.owner_of(&path)),
        None if loader::is_of_the_driver(library) => "gets the host's, which the container's runtime brings".to_owned(),
        None if paths.is_empty() => "finds none".to_owned(),
        None => "finds none, unless a copy has been loaded by its path before".to_owned(),
    };
    let mut needing: BTreeMap<(usize, Option<String>), Vec<&str>> = BTreeMap::new();
    for (path, owner, entry) in image.all() {
        if let Entry::File(file) = entry
            && let Some(elf) = file.elf.as_deref().filter(|elf| elf.needed.iter().any(|own| own == library))
        {
            needing
                .entry((owner, loader.search(library, Some((path, elf)), &[])))
                .or_default()
                .push(path.rsplit('/').next().unwrap_or(path));
        }
    }
    if library.contains(".so") && !(lines.is_empty() && needing.is_empty()) {
        lines.push(format!("a program that opens it by name {}", taken(loader.search(library, None, &[]))));
    }
    let more = needing.len().saturating_sub(20);
    for ((owner, copy), names) in needing.into_iter().take(20) {
        lines.push(format!("{} needs it for {}, and {}", files.parts[owner], wording::some_of(names, 2), taken(copy)));
    }
    lines.extend((more > 0).then(|| format!("and so do {more} more")));
    Ok(lines)
}
