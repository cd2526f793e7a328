//! The headers of the system that the build of an sdist cannot do without, as far as its files show.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufReader;

use anyhow::Result;

use super::source::{Declared, Language};
use super::{Requests, Wheel, download, normal_name};
use crate::fetch::Fetcher;
use crate::formats::archive;
use crate::model::limits;

/// What a file includes outside any condition but its own guard.
fn includes(text: &str) -> Vec<String> {
    let directives = text.lines().filter_map(|line| line.trim_start().strip_prefix('#')).map(str::trim_start);
    let directives: Vec<&str> = directives.collect();
    let name = |directive: &str| directive.split_whitespace().nth(1).map(str::to_owned);
    let has_guard = matches!(directives[..], [test, set, ..] if test.starts_with("ifndef") && set.starts_with("define") && name(test) == name(set));
    let (mut depth, mut all) = (-i32::from(has_guard), Vec::new());
    for directive in directives {
        depth += i32::from(directive.starts_with("if")) - i32::from(directive.starts_with("endif"));
        let path = directive.strip_prefix("include").and_then(|rest| rest.split(['<', '>', '"']).nth(1));
        all.extend(path.filter(|_| depth <= 0).map(str::to_owned));
    }
    all
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Of `files`, each with what it includes, the headers from elsewhere that most of the sources which `setup` names lead
/// to. A file for one platform alone, and what it needs, is in the minority.
fn needed(files: &BTreeMap<String, Vec<String>>, setup: &str) -> BTreeSet<String> {
    let is_named = |name: &&String| {
        Language::of_file(name).is_some() && ['"', '\''].iter().any(|quote| setup.contains(&format!("{name}{quote}")))
    };
    let sources: Vec<&String> = files.keys().filter(is_named).collect();
    let mut counts = BTreeMap::<&str, usize>::new();
    for source in &sources {
        let (mut seen, mut open) = (BTreeSet::new(), vec![source.as_str()]);
        while let Some(path) = open.pop() {
            match files.get(file_name(path)) {
                _ if !seen.insert(path) => {}
                Some(own) => open.extend(own.iter().map(String::as_str)),
                None => *counts.entry(path).or_default() += 1,
            }
        }
    }
    counts.into_iter().filter(|(_, count)| 2 * count > sources.len()).map(|(path, _)| path.to_owned()).collect()
}

/// Each as the sources write it. Those that the build gets from wheels are left out.
pub fn of_sdist(fetcher: &Fetcher, requests: &Requests, sdist: &Wheel) -> Result<BTreeSet<String>> {
    if sdist.file.ends_with(".zip") {
        return Ok(BTreeSet::new());
    }
    let wanted = download::wanted(fetcher, requests, sdist);
    let path = fetcher.fetch(&wanted).map_err(|failure| failure.outage_at(&*sdist.file, &wanted.request.url))?;
    let plain = archive::decompressed(BufReader::new(fs_err::File::open(&path)?))?;
    let (mut files, mut setup) = (BTreeMap::new(), String::new());
    for entry in tar::Archive::new(limits::capped(plain, limits::LAYER_BYTES)).entries()? {
        let entry = entry?;
        let inner = entry.path()?.to_string_lossy().into_owned();
        let is_setup = inner.split_once('/').is_some_and(|(_, own)| ["setup.py", "pyproject.toml"].contains(&own));
        let is_code = Language::of_file(&inner).is_some() || inner.ends_with(".h") || inner.ends_with(".hpp");
        if (is_setup || is_code) && entry.size() <= limits::TEXT_BYTES {
            let text = String::from_utf8_lossy(&limits::read_all(entry, limits::TEXT_BYTES)?).into_owned();
            match is_setup {
                true => setup += &text,
                false => drop(files.insert(file_name(&inner).to_owned(), includes(&text))),
            }
        }
    }
    let wheels: Vec<String> =
        Declared::of_archive(&path, None)?.all_build_requires().map(|line| normal_name(&line)).collect();
    let is_of_wheel =
        |header: &String| header.split_once('/').is_some_and(|(top, _)| wheels.contains(&normal_name(top)));
    Ok(needed(&files, &setup).into_iter().filter(|header| !is_of_wheel(header)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_most_sources_include_without_a_condition_is_needed() {
        let shared = "#ifndef DB_H\n#define DB_H\n# include <db/api.h>\n#ifdef _WIN32\n#include <io.h>\n#endif\n#endif";
        let files = [
            ("db.h", shared),
            ("one.c", "#include \"src/db.h\""),
            ("two.c", "#include \"db.h\""),
            ("bsd.c", "#include <kvm.h>"),
            ("test.c", "#include <check.h>"),
        ];
        let files = files.map(|(name, text)| (name.to_owned(), includes(text))).into();
        assert_eq!(needed(&files, "['one.c', 'src/two.c'] + ['bsd.c']"), ["db/api.h".to_owned()].into());
    }
}
