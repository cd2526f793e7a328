//! Declared versions, and the CUDA majors of packages.

use super::{Finding, Rules};
use crate::cuda::stack::Toolkit;
use crate::cuda::tables::{ComponentBuild, ToolkitRelease};
use crate::cuda::{Component, Part};
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::system::Version;
use crate::model::wording::join;
use crate::model::{Number, built_for};

impl Rules<'_> {
    pub(super) fn toolkit(&mut self) {
        let toolkit = self.stack.toolkit();
        let cuda = self.demands.cuda;
        let asks = !cuda.archs.is_empty() || !cuda.runs_on.is_empty() || cuda.driver.is_some();
        let to_check = toolkit.filter(|toolkit| asks || !self.comes_along(toolkit));
        if let Some(toolkit) = to_check.filter(|toolkit| self.tables.series(&toolkit.series).next().is_none()) {
            let message = format!(
                "the tables do not know CUDA {}, so its compilers, architectures and driver were not checked",
                toolkit.series
            );
            self.findings.push(Finding { package: toolkit.package.clone(), ..Finding::new(super::unknown(message)) });
        }
        let Some(declared) = &self.demands.cuda.version else { return };
        let as_build = declared.bounds().filter(|bound| bound.major() > 10).find_map(|bound| {
            self.tables.releases_with(&ComponentBuild(bound.clone())).pop().map(|release| (bound, release))
        });
        // One that a wheel brought along does not stand in the way of the declared one.
        let is_declared = |one: &Toolkit| {
            toolkit.is_some_and(|first| first.package == one.package || self.comes_along(first))
                && (declared.allows(one.version()) || one.releases.iter().any(|release| declared.allows(&release.0)))
        };
        let message = match (toolkit, as_build) {
            (_, Some((bound, release))) => {
                let message = format!("{bound} is a build of nvcc and ptxas, not a toolkit release");
                let help = format!("write `version: \"{}\"`, or `ptxas: \"{bound}\"`", release.0);
                return self
                    .findings
                    .push(Finding::new(Diagnostic::error(Code::CudaVersion, message).help(help).at(&declared.at)));
            }
            (None, _) => format!("the spec declares CUDA {}, and the image has no toolkit", declared.value),
            (Some(_), _) if self.stack.toolkits.iter().any(is_declared) => return,
            (Some(toolkit), _) => {
                format!("the spec declares CUDA {}, and the image has {}", declared.value, toolkit.version())
            }
        };
        let package = toolkit.and_then(|toolkit| toolkit.package.as_deref());
        let finding =
            Finding::about(Diagnostic::error(Code::CudaVersion, message).at(&declared.at), Component::Cuda, package);
        self.findings.push(Finding { is_absence: toolkit.is_none(), ..finding });
    }

    pub(super) fn ranges(&mut self) {
        let cuda = self.demands.cuda;
        for (component, range) in [
            (Component::Ptxas, &cuda.ptxas),
            (Component::Cudnn, &cuda.cudnn),
            (Component::Nccl, &cuda.nccl),
            (Component::Tensorrt, &cuda.tensorrt),
        ] {
            let Some(range) = range else { continue };
            let code = if component == Component::Ptxas { Code::PtxasTooOld } else { Code::LibraryRange };
            let as_release = |bound: &Number| {
                self.tables
                    .build_of(&ToolkitRelease(bound.clone()))
                    .filter(|build| build.0 != *bound && bound.parts().get(2) > Some(&0))
                    .map(|build| (bound.clone(), build))
            };
            if let Some((bound, build)) = range.bounds().filter(|_| component == Component::Ptxas).find_map(as_release)
            {
                let message = format!(
                    "{bound} is a toolkit release, and `ptxas` takes builds, so this bound checks less than it seems to"
                );
                self.findings.push(Finding::new(
                    Diagnostic::warning(code, message)
                        .help(format!("CUDA {bound} ships ptxas {}", build.0))
                        .at(&range.at),
                ));
            }
            // Majors of a library are different files, so one that fits is enough. There is only one ptxas on PATH.
            let part = self.stack.part(component);
            let fits = |other: &Part| {
                range.allows(&other.version)
                    && part.is_some_and(|first| {
                        first.package == other.package
                            || (component != Component::Ptxas && first.version.major() != other.version.major())
                    })
            };
            let message = match part {
                _ if self.stack.all(component).any(fits) => continue,
                None => format!("the spec needs {component} {}, and the image has no {component}", range.value),
                Some(part) => match range.least().filter(|least| part.version.against(least).is_lt()) {
                    Some(least) => format!(
                        "{component} {} is older than the {least} that the spec needs\nit comes from {}",
                        part.version, part.package
                    ),
                    None => format!(
                        "{component} {} is outside the declared range {}\nit comes from {}",
                        part.version, range.value, part.package
                    ),
                },
            };
            let finding = Finding::about(
                Diagnostic::error(code, message).at(&range.at),
                component,
                part.map(|part| part.package.as_str()),
            );
            self.findings.push(Finding { is_absence: part.is_none(), ..finding });
        }
    }

    pub(super) fn majors(&mut self) {
        let toolkits = &self.stack.toolkits;
        let all: Vec<u32> = toolkits.iter().map(|toolkit| toolkit.series.major()).collect();
        // A package may serve a program of its own, beside the CUDA that some wheel brings.
        let is_chosen = self.has_chosen_toolkit();
        for (name, Version { full: version, .. }) in &self.stack.packages {
            let Some(major) = built_for(name, version.as_str()).filter(|major| !all.is_empty() && !all.contains(major))
            else {
                continue;
            };
            let theirs = join(&all, " and ");
            let message = format!("{name} {version} was built for CUDA {major}, and the toolkit is CUDA {theirs}");
            let diagnostic = if is_chosen {
                Diagnostic::error(Code::CudaMajorMismatch, message)
            } else {
                Diagnostic::warning(Code::CudaMajorMismatch, message)
                    .help(format!("take its build for CUDA {theirs}, or add CUDA {major}'s libraries"))
            };
            let (component, package) = (Part::component_of(name), Some(name.clone()));
            self.findings.push(Finding { component, package, ..Finding::new(diagnostic) });
        }
    }
}
