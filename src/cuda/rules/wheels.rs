//! Wheels of several CUDA majors in one image. They live side by side, unless two write one path or one lacks its libraries.

use super::{Finding, Rules};
use crate::cuda::ToolkitKind;
use crate::cuda::stack::without_cuda_suffix;
use crate::cuda::tables::WheelRow;
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::model::wording::join;
use crate::model::{Artifact, Number, Range, built_for};

/// `cupy` of `cupy-cuda12x`, and `cudf` of `cudf-cu12`.
fn stem(name: &str) -> &str {
    let is_major = |rest: &str| rest.trim_end_matches('x').parse::<u32>().is_ok();
    name.rsplit_once("-cuda").filter(|(_, rest)| is_major(rest)).map_or(without_cuda_suffix(name), |(stem, _)| stem)
}

fn major(wheel: &Artifact) -> Option<u32> {
    built_for(&wheel.name, &wheel.version)
}

fn is_within(wheel: &Artifact, range: &Range) -> bool {
    Number::leading(&wheel.version).is_some_and(|version| range.allows(&version))
}

fn describes(row: &WheelRow, wheel: &Artifact) -> bool {
    row.stem == stem(&wheel.name) && row.versions.as_ref().is_none_or(|range| is_within(wheel, range))
}

impl Rules<'_> {
    pub(super) fn wheels(&mut self) {
        self.shared_paths();
        self.missing_libraries();
        self.extensions();
    }

    /// One finding names every pair, since one choice of requirements brought them all.
    fn shared_paths(&mut self) {
        let (mut lines, mut first) = (Vec::new(), None);
        for row in &self.tables.wheels {
            let builds: Vec<&Artifact> =
                self.stack.wheels.iter().filter(|wheel| major(wheel).is_some() && describes(row, wheel)).collect();
            if let (Some(path), [one, other, ..]) = (&row.shared_path, &builds[..]) {
                lines.push(format!("{} write {path}", join(&builds, " and ")));
                first.get_or_insert((*one, *other));
            }
        }
        let Some((one, other)) = first else { return };
        let message = format!(
            "builds for two CUDA majors overwrite each other's files\n{}\nthe one that is installed last serves the users of both",
            lines.join("\n")
        );
        let help = format!(
            "`pinforge why {}` and `pinforge why {}` show what brings each: take releases or extras for one CUDA major, or part them into two environments",
            one.name, other.name
        );
        let has_runtime = |wheel: &Artifact| major(wheel).is_some_and(|major| self.majors_present().contains(&major));
        let stray = if has_runtime(one) && !has_runtime(other) { other } else { one };
        let diagnostic = Diagnostic::warning(Code::WheelCudaMismatch, message).help(help);
        self.findings.push(Finding { package: Some(stray.name.clone()), ..Finding::new(diagnostic) });
    }

    /// The majors whose run-time libraries the image has. Old builds of torch hold them inside.
    fn majors_present(&self) -> Vec<u32> {
        let inside_torch = self.stack.wheel("torch").and_then(major);
        let mut all: Vec<u32> = self.stack.toolkits.iter().map(|one| one.series.major()).chain(inside_torch).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// From CUDA 13 on, the toolkit's wheels have the major in their version and not in their name.
    fn has_library(&self, stem: &str, major: u32) -> bool {
        let unsuffixed = self.stack.wheel(stem).and_then(|wheel| Number::leading(&wheel.version));
        self.stack.wheel(&format!("{stem}-cu{major}")).is_some() || unsuffixed.is_some_and(|own| own.major() == major)
    }

    /// A major in a wheel's name proves nothing: many link CUDA statically, or are one of several builds that their user picks from.
    fn missing_libraries(&mut self) {
        let present = self.majors_present();
        let Some(instead) = present.last() else { return };
        for wheel in &self.stack.wheels {
            let Some(wanted) = major(wheel).filter(|major| !present.contains(major)) else { continue };
            let mut rows = self.tables.wheels.iter().filter(|row| describes(row, wheel));
            let (severity, why) = match rows.find_map(|row| Some((row.loads.as_ref()?, &row.linked))) {
                Some((library, _)) if self.has_library(library, wanted) => continue,
                Some((library, Some(linked))) if is_within(wheel, linked) => {
                    // What brought it may never use it, and beside other wheels' CUDA the rest of it may be enough.
                    let is_sure = self.has_chosen_toolkit() && !self.demands.needs.comes_along(&wheel.name);
                    let severity = if is_sure { Severity::Error } else { Severity::Warning };
                    (severity, format!("it is linked to the {library} of CUDA {wanted}, and will fail to load that"))
                }
                Some((library, _)) => (Severity::Warning, format!("it looks for the {library} of CUDA {wanted}")),
                None if wheel.version.contains("+cu") => {
                    (Severity::Warning, format!("such a build usually loads CUDA {wanted}'s libraries"))
                }
                None => continue,
            };
            let message = format!(
                "the wheel {wheel} was built for CUDA {wanted}, and the image has CUDA {}\n{why}",
                join(&present, " and ")
            );
            let help =
                format!("take its build for CUDA {instead}, or add CUDA {wanted}'s libraries as wheels or packages");
            let diagnostic = Diagnostic::new(severity, Code::WheelCudaMismatch, message).help(help);
            self.findings.push(Finding { package: Some(wheel.name.clone()), ..Finding::new(diagnostic) });
        }
    }

    fn extensions(&mut self) {
        let Some(nvcc) = self.stack.toolkit().filter(|one| one.has_nvcc && one.kind != ToolkitKind::Wheels) else {
            return;
        };
        let of_wheels = || self.stack.toolkits.iter().filter(|one| one.kind == ToolkitKind::Wheels);
        let is_other = of_wheels().all(|one| one.series.major() != nvcc.series.major());
        let Some(theirs) = of_wheels().next().filter(|_| is_other) else { return };
        let message = format!(
            "the wheels bring CUDA {}, and the image's toolkit is CUDA {}\nthe wheels run, but an extension for them needs an nvcc of their major",
            theirs.series.major(),
            nvcc.series.major()
        );
        let diagnostic = Diagnostic::note(Code::WheelCudaMismatch, message);
        self.findings.push(Finding { package: theirs.package.clone(), ..Finding::new(diagnostic) });
    }
}
