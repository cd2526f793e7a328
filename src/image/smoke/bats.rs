//! bats files: what goes into the container with one, and its TAP output as outcomes.

use std::path::Path;

use anyhow::Result;

use super::{File, Outcome, Status};
use crate::container::engine::Output;
use crate::diagnostic::{Diagnostic, SourceFile};
use crate::formats::shell;
use crate::host::disk;
use crate::model::limits;

/// The file's name, and the files that it may `load` or read: its folder, or at the project's top only the `.bash` files.
pub fn files(file: &SourceFile, root: &Path) -> Result<(String, Vec<File>)> {
    let real = fs_err::canonicalize(&file.path)?;
    let (folder, name) =
        (real.parent().unwrap_or(root), real.file_name().unwrap_or_default().to_string_lossy().into_owned());
    let is_helper = |path: &Path| path.extension().is_some_and(|ending| ending == "bash");
    let is_taken = |path: &Path| !path.ends_with(".git") && (folder != root || is_helper(path));
    let (mut outcomes, mut budget) =
        (vec![(name.clone(), file.text.replace("\r\n", "\n").into_bytes())], limits::METADATA_BYTES);
    for path in disk::walk_where(folder, is_taken)? {
        let full = folder.join(&path);
        if full != real && fs_err::symlink_metadata(&full)?.is_file() {
            let too_large = |_| {
                Diagnostic::exceeded(format!(
                    "the folder of {} holds more than {} MiB",
                    file.name,
                    limits::METADATA_BYTES >> 20
                ))
            };
            let bytes = limits::read_all(fs_err::File::open(&full)?, budget).map_err(too_large)?;
            budget -= bytes.len() as u64;
            outcomes.push((path.to_string_lossy().into_owned(), bytes));
        }
    }
    Ok((name, outcomes))
}

pub fn script(path: &str) -> String {
    let missing = "the image has no bats: add it to the packages or the tools";
    format!("command -v bats >/dev/null || {{ echo '{missing}'; exit 127; }}; bats --tap {}", shell::quote(path))
}

/// `ended` is how the run as a whole went, which counts where no single test explains a failure.
pub fn outcomes(file: &str, output: &Output, ended: Result<(), String>) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    for line in output.stdout.lines() {
        let result = [("ok ", Status::Passed), ("not ok ", Status::Failed)]
            .into_iter()
            .find_map(|(word, status)| Some((line.strip_prefix(word)?, status)));
        match (result, outcomes.last_mut()) {
            (Some((rest, status)), _) => {
                let title = rest.split_once(' ').map_or(rest, |(_, title)| title);
                outcomes.push(match title.split_once(" # skip") {
                    Some((title, why)) => Outcome::new(&format!("{file}: {title}"), Status::Skipped, why.trim()),
                    None => Outcome::new(&format!("{file}: {title}"), status, ""),
                });
            }
            (None, Some(last)) if last.status == Status::Failed => {
                last.detail = format!("{}\n{}", last.detail, line.trim_start_matches(['#', ' '])).trim().to_owned()
            }
            _ => {}
        }
    }
    match ended {
        Err(why) if output.code.is_none() || outcomes.iter().all(|outcome| outcome.status != Status::Failed) => {
            outcomes.push(Outcome::new(file, Status::Failed, why))
        }
        Ok(()) if outcomes.is_empty() => outcomes.push(Outcome::new(file, Status::Skipped, "the file has no tests")),
        _ => {}
    }
    outcomes
}
