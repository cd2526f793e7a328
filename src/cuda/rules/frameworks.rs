//! TensorFlow, JAX and PyTorch against CUDA, cuDNN and Python.

use super::{Finding, Rules};
use crate::cuda::stack::Toolkit;
use crate::cuda::tables::FrameworkRow;
use crate::cuda::{Component, ToolkitKind};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::model::wording::join;
use crate::model::{FrameworkName, Number, built_for};
use crate::spec::Framework;

impl<'a> Rules<'a> {
    pub(super) fn frameworks(&mut self) {
        for framework in self.frameworks.clone() {
            let wheel = self.stack.framework_wheel(framework.name);
            if let Some(wheel) = wheel.filter(|wheel| {
                Number::leading(&wheel.version).is_some_and(|locked| locked.against(&framework.version).is_ne())
            }) {
                let message = format!(
                    "the spec declares {framework}, and the requirements lock {} {}",
                    wheel.name, wheel.version
                );
                self.findings.push(Finding::new(
                    Diagnostic::error(Code::SpecInvalid, message)
                        .help("make the two agree, or drop `framework`")
                        .at(&framework.at),
                ));
            }
            // A wheel of torch states all its needs itself, and uv has met them.
            if wheel.is_some()
                && (framework.name == FrameworkName::Torch
                    || self.is_for_cpu(&framework)
                    || self.stack.toolkits.is_empty())
            {
                continue;
            }
            let rows = self.rows(&framework);
            if rows.is_empty() {
                if !self.stack.all(Component::Cudnn).any(|cudnn| self.brings(&framework, &cudnn.package)) {
                    let message = format!(
                        "the tables do not know {framework}, so it was not checked against CUDA, cuDNN and Python"
                    );
                    self.unknown(message, framework.at.as_ref());
                }
                continue;
            }
            if wheel.is_none() {
                self.framework_python(&framework, rows[0]);
            }
            if let Some(row) = self.framework_cuda(&framework, &rows) {
                self.framework_cudnn(&framework, row);
            }
        }
    }

    /// The CUDA majors of JAX's plugins, or of an old jaxlib.
    pub(super) fn plugins(&self) -> impl Iterator<Item = u32> {
        let wheels =
            self.stack.wheels.iter().filter(|wheel| wheel.name.starts_with("jax-cuda") || wheel.name == "jaxlib");
        wheels.filter_map(|wheel| built_for(&wheel.name, &wheel.version))
    }

    /// Whether it is a wheel that never loads CUDA.
    pub(super) fn is_for_cpu(&self, framework: &Framework) -> bool {
        self.stack.framework_wheel(framework.name).is_some_and(|wheel| match framework.name {
            FrameworkName::Jax => self.plugins().next().is_none(),
            FrameworkName::Torch | FrameworkName::Tensorflow => wheel.version.ends_with("+cpu"),
        })
    }

    fn brings(&self, framework: &Framework, wheel: &str) -> bool {
        self.demands.needs.leads(&framework.name.to_string(), wheel)
    }

    /// Whether it is undeclared, and the image's CUDA is there for another wheel. It may well be meant for the CPU.
    fn is_guest(&self, framework: &Framework) -> bool {
        let is_anothers = |toolkit: &Toolkit| {
            self.comes_along(toolkit) && !toolkit.package.as_ref().is_some_and(|wheel| self.brings(framework, wheel))
        };
        framework.name == FrameworkName::Tensorflow
            && self.demands.framework.is_none_or(|declared| declared.name != framework.name)
            && (self.stack.wheel("torch").is_some() || self.stack.toolkits.iter().any(is_anothers))
    }

    /// A mismatch that keeps the framework off the GPU. `take` is what would end it.
    fn mismatch(&self, framework: &Framework, code: Code, message: String, take: String) -> Diagnostic {
        if self.is_guest(framework) {
            let help = "ask for `tensorflow-cpu` if it needs no GPU, and else for `tensorflow[and-cuda]`";
            Diagnostic::warning(code, message).help(help)
        } else if framework.from_source {
            Diagnostic::warning(code, message).help(format!("use {take}"))
        } else {
            Diagnostic::error(code, message)
        }
    }

    /// A patch release takes its minor's rows: those of the nearest release that is not after it. A plugin of JAX's picks among them.
    fn rows(&self, framework: &Framework) -> Vec<&'a FrameworkRow> {
        let minor = || {
            self.tables.frameworks.iter().filter(|row| {
                row.name == framework.name && row.version.cut(2).parts() == framework.version.cut(2).parts()
            })
        };
        let nearest =
            minor().map(|row| &row.version).filter(|version| version.against(&framework.version).is_le()).max();
        let plugins: Vec<u32> = self.plugins().filter(|_| framework.name == FrameworkName::Jax).collect();
        minor()
            .filter(|row| Some(&row.version) == nearest && (plugins.is_empty() || plugins.contains(&row.cuda.major())))
            .collect()
    }

    fn framework_python(&mut self, framework: &Framework, row: &FrameworkRow) {
        let (Some((python, at)), Some(range)) = (&self.demands.python, &row.python) else { return };
        if !range.allows(python) {
            let message =
                format!("{framework} {} Python {range}, and the image has {python}", verb(framework, "is built for"));
            self.findings.push(Finding::new(
                Diagnostic::new(severity(framework), Code::FrameworkPython, message)
                    .help(format!("choose a Python {range}"))
                    .at(*at),
            ));
        }
    }

    /// Returns the row for the image's CUDA.
    fn framework_cuda(&mut self, framework: &Framework, rows: &[&'a FrameworkRow]) -> Option<&'a FrameworkRow> {
        // Up to CUDA 10, the libraries' file names hold the minor too.
        let row_for = |series: &Number| {
            let loads = |row: &&&FrameworkRow| {
                row.cuda.major() == series.major() && (series.major() > 10 || row.cuda.against(series).is_eq())
            };
            rows.iter().filter(loads).min_by_key(|row| row.cuda.minor().abs_diff(series.minor())).copied()
        };
        // A framework finds the libraries of its own major, and the wheels' before the system's.
        let of_kind =
            |wheels: bool| self.stack.toolkits.iter().filter(move |one| (one.kind == ToolkitKind::Wheels) == wheels);
        let toolkit =
            of_kind(true).chain(of_kind(false)).find(|one| row_for(&one.series).is_some()).or(self.stack.toolkit())?;
        let (series, row) = (&toolkit.series, row_for(&toolkit.series));
        let built_for = join(rows.iter().map(|row| &row.cuda), " or ");
        let mismatch = |message| self.mismatch(framework, Code::FrameworkCuda, message, format!("CUDA {built_for}"));
        let is_jax = framework.name == FrameworkName::Jax;
        let diagnostic = match row {
            None => mismatch(format!(
                "{framework} {} CUDA {built_for}, and the image has {series}",
                verb(framework, "needs")
            )),
            Some(row) if is_jax && series.against(&row.cuda).is_lt() => {
                mismatch(format!("{framework} needs CUDA {} or later, and the image has {series}", row.cuda))
            }
            Some(row) if is_jax || row.cuda.against(series).is_eq() || toolkit.kind == ToolkitKind::Wheels => {
                return Some(row);
            }
            Some(row) => {
                let message = format!("{framework} was tested with CUDA {built_for}, not with the image's {series}");
                // Within a major, later libraries serve what was built with earlier ones.
                if series.against(&row.cuda).is_gt() && !framework.from_source {
                    Diagnostic::note(Code::FrameworkCuda, message)
                } else {
                    Diagnostic::warning(Code::FrameworkCuda, message).help(format!("use CUDA {}", row.cuda))
                }
            }
        };
        if self.is_guest(framework) && row.is_none() {
            let package = self.stack.framework_wheel(framework.name).map(|wheel| wheel.name.clone());
            self.findings.push(Finding { package, ..Finding::new(diagnostic) });
            return None;
        }
        self.findings.push(Finding::about(diagnostic, Component::Cuda, toolkit.package.as_deref()));
        row.or(rows.first().copied())
    }

    fn framework_cudnn(&mut self, framework: &Framework, row: &FrameworkRow) {
        let Some(range) = &row.cudnn else { return };
        if self.stack.all(Component::Cudnn).any(|part| range.allows(&part.version)) {
            return;
        }
        let needs = format!("{framework} {} cuDNN {range}", verb(framework, "needs"));
        self.findings.push(match self.stack.part(Component::Cudnn) {
            Some(part) => {
                let message = format!(
                    "{needs}, and the image has {}\nit would install and import, and then fail to use the GPU",
                    part.version
                );
                Finding::on(self.mismatch(framework, Code::FrameworkCudnn, message, format!("cuDNN {range}")), part)
            }
            None => {
                let message = format!("{needs} to use a GPU, and no package or wheel of the image has cuDNN");
                Finding::about(
                    Diagnostic::warning(Code::FrameworkCudnn, message)
                        .help(format!("add cuDNN {range}"))
                        .at(&framework.at),
                    Component::Cudnn,
                    None,
                )
                .absence()
            }
        });
    }
}

fn severity(framework: &Framework) -> Severity {
    if framework.from_source { Severity::Warning } else { Severity::Error }
}

fn verb<'a>(framework: &Framework, for_wheels: &'a str) -> &'a str {
    if framework.from_source { "was tested only with" } else { for_wheels }
}
