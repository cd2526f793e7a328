//! Compares the CUDA versions and capabilities that a .bazelrc has typed by hand with a lock's.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cuda::{Component, Layout};
use crate::diagnostic::{Code, Diagnostic, Position, Report, SourceFile};
use crate::formats::shell;
use crate::model::{Arch, Number, limits};

/// One word of a `build` line, and the config that it belongs to.
struct Flag {
    config: String,
    text: String,
    at: Position,
}

/// The lines, each with those that a backslash joins to it.
fn lines(file: &Arc<SourceFile>) -> Vec<Position> {
    let all: Vec<(usize, &str)> = file.lines().collect();
    let whole = |parts: &[(usize, &str)]| {
        Some(file.at(parts.first()?.0..parts.last().map(|(start, line)| start + line.len())?))
    };
    all.split_inclusive(|(_, line)| !line.ends_with('\\')).filter_map(whole).collect()
}

fn flags(file: &Arc<SourceFile>, opened: &mut usize, report: &mut Report) -> Vec<Flag> {
    let mut all = Vec::new();
    for line in lines(file) {
        let mut words = shell::words(line.text(), shell::Mode::Dockerfile, &mut |_| None);
        words.truncate(words.iter().take_while(|word| !line.text()[word.range.clone()].starts_with('#')).count());
        let Some((first, words)) = words.split_first() else { continue };
        if !matches!(&*first.text, "import" | "try-import") {
            let config = first.text.split_once(':').map_or("", |(_, config)| config);
            all.extend(words.iter().map(|word| Flag {
                config: config.to_owned(),
                text: word.text.clone(),
                at: file.at(line.range.start + word.range.start..line.range.start + word.range.end),
            }));
            continue;
        }
        *opened += 1;
        let path =
            file.path.with_file_name(words.first().map_or("", |word| word.text.trim_start_matches("%workspace%/")));
        match SourceFile::read(&path, &path.to_string_lossy()) {
            Ok(imported) if *opened <= limits::CHAIN_DEPTH => all.extend(flags(&imported, opened, report)),
            Err(_) if first.text == "try-import" => {}
            _ => report.push(Diagnostic::warning(Code::NotFollowed, "this import was not checked").at(&line)),
        }
    }
    all
}

/// `8.0` stands for both machine code and PTX, and `compute_80` for machine code too, as TensorFlow reads them.
fn capabilities(list: &str) -> BTreeSet<String> {
    let digits = |entry: &str| entry.parse::<Arch>().map_or_else(|_| entry.replace('.', ""), Arch::digits);
    list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(digits).collect()
}

/// With `configs`, only those and what they include count. `name` is the environment's.
pub fn check(file: &Arc<SourceFile>, configs: &[String], layout: &Layout, name: &str, report: &mut Report) {
    let flags = flags(file, &mut 0, report);
    let mut active: Vec<&str> = configs.iter().map(String::as_str).chain([""]).collect();
    while let Some(more) = flags
        .iter()
        .filter(|flag| active.contains(&&*flag.config))
        .filter_map(|flag| flag.text.strip_prefix("--config="))
        .find(|config| !active.contains(config))
    {
        active.push(more);
    }
    let (stack, mut compared) = (&layout.stack, 0);
    let toolkit = stack.toolkit().map(|toolkit| toolkit.version());
    for flag in flags.iter().filter(|flag| configs.is_empty() || active.contains(&&*flag.config)) {
        let setting = flag.text.strip_prefix("--").and_then(|rest| Some(rest.split_once('=')?.1)).unwrap_or(&flag.text);
        let Some((variable, typed)) = setting.split_once('=').filter(|(_, typed)| !typed.is_empty()) else { continue };
        let part = |component| stack.part(component).map(|part| &part.version);
        let (what, locked, number) = match variable.trim_start_matches("TF_").trim_start_matches("HERMETIC_") {
            "CUDA_VERSION" => ("CUDA", toolkit, typed),
            "CUDA_TOOLKIT_PATH" if typed.contains("cuda-") => {
                ("CUDA", toolkit, typed.rsplit("cuda-").next().unwrap_or_default())
            }
            "CUDNN_VERSION" => ("cuDNN", part(Component::Cudnn), typed),
            "NCCL_VERSION" => ("NCCL", part(Component::Nccl), typed),
            "TENSORRT_VERSION" => ("TensorRT", part(Component::Tensorrt), typed),
            "CUDA_COMPUTE_CAPABILITIES" if !layout.cuda.archs.is_empty() => {
                compared += 1;
                let declared = layout.capabilities();
                report.extend(
                    (capabilities(typed) != capabilities(&declared))
                        .then(|| mismatch(flag, typed, &format!("`{name}` declares {declared}"), &declared)),
                );
                continue;
            }
            _ => continue,
        };
        compared += 1;
        match (locked, Number::leading(number)) {
            (Some(locked), Some(own)) if own.against(locked).is_ne() => {
                let right = typed.replace(&own.to_string(), &locked.cut(own.parts().len()).to_string());
                report.push(mismatch(flag, typed, &format!("`{name}` has {what} {locked}"), &right));
            }
            (None, _) => report.push(
                Diagnostic::warning(
                    Code::BazelrcMismatch,
                    format!("{variable} is {typed}, and `{name}` has no {what}"),
                )
                .at(&flag.at),
            ),
            _ => {}
        }
    }
    if compared == 0 {
        report.push(Diagnostic::note(
            Code::NotFollowed,
            format!("{} sets no CUDA version or capability to compare", file.name),
        ));
    }
}

fn mismatch(flag: &Flag, typed: &str, locked: &str, right: &str) -> Diagnostic {
    let (config, others) = match flag.config.as_str() {
        "" => ("the file".to_owned(), ""),
        config => (format!("the config `{config}`"), "; if it is for another image, choose configs with `--config`"),
    };
    let mismatch = Diagnostic::error(Code::BazelrcMismatch, format!("{config} has {typed}, and {locked}"))
        .at(&flag.at.narrowed(typed));
    mismatch.help(format!("write {right}, or import /etc/pinforge/bazelrc and add --config=pinforge{others}"))
}
