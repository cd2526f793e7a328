//! The host compiler under nvcc, and clang as the CUDA compiler.

use super::{Finding, Rules};
use crate::cuda::tables::HostCompilerRow;
use crate::cuda::{Stack, Tables, ToolkitKind};
use crate::diagnostic::{Code, Diagnostic, Severity};
use crate::model::{Compiler, KnownVariables, Number, Range, RuleVariable};
use crate::spec::Cuda;

fn accepts(row: &HostCompilerRow, compiler: Compiler) -> bool {
    let within = |range: &Range, major: u32| major.to_string().parse().is_ok_and(|major: Number| range.allows(&major));
    match compiler {
        Compiler::Gcc(major) => within(&row.gcc, major),
        Compiler::Clang(major) => within(&row.clang, major),
        Compiler::Nvcc => false,
    }
}

fn row<'a>(stack: &Stack, tables: &'a Tables) -> Option<&'a HostCompilerRow> {
    tables
        .host_compilers
        .iter()
        .find(|row| stack.toolkit().is_some_and(|toolkit| row.cuda.parts() == toolkit.series.parts()))
}

/// The compiler that nvcc will call: the declared one, else one that its variables name, else its default.
pub fn host_compiler(stack: &Stack, cuda: &Cuda, variables: &KnownVariables, tables: &Tables) -> Option<Compiler> {
    let words = [RuleVariable::NvccAppendFlags, RuleVariable::NvccPrependFlags, RuleVariable::NvccHostCompiler]
        .into_iter()
        .filter_map(|name| variables.get(name))
        .flat_map(|value| value.split([' ', '=']));
    let named = || words.filter_map(|word| word.rsplit('/').next()?.parse().ok()).next();
    // Debian's nvcc goes through a wrapper that takes the newest compiler which it supports.
    let wrapped = || {
        let row = row(stack, tables)
            .filter(|_| stack.toolkit().is_some_and(|toolkit| toolkit.kind == ToolkitKind::Debian))?;
        stack
            .compilers()
            .into_iter()
            .filter(|compiler| accepts(row, *compiler))
            .min_by_key(|compiler| matches!(compiler, Compiler::Clang(_)))
    };
    cuda.host_compiler.as_ref().map(|declared| declared.value).or_else(named).or_else(wrapped).or(stack.default_gcc())
}

impl Rules<'_> {
    pub(super) fn compilers(&mut self) {
        let cuda = self.demands.cuda;
        for (code, declared) in [(Code::ClangCuda, &cuda.compiler), (Code::HostCompiler, &cuda.host_compiler)] {
            let Some(declared) = declared else { continue };
            let (message, add) = match (code, declared.value) {
                (Code::ClangCuda, Compiler::Gcc(_)) => (
                    "gcc cannot compile CUDA: `compiler` takes nvcc or clang-N, and gcc belongs under `host-compiler`"
                        .to_owned(),
                    None,
                ),
                (Code::HostCompiler, Compiler::Nvcc) => ("`host-compiler` takes gcc-N or clang-N".to_owned(), None),
                (_, Compiler::Nvcc) if self.stack.toolkits.iter().any(|toolkit| toolkit.has_nvcc) => continue,
                (_, Compiler::Nvcc) => {
                    ("the spec declares nvcc as the compiler, and the image has none".to_owned(), None)
                }
                (_, compiler) if self.stack.packages.contains_key(&compiler.package()) => continue,
                (_, compiler) if self.stack.condas_gcc().is_some_and(|(own, _)| own == compiler) => continue,
                (_, compiler) => (
                    format!("the spec declares {compiler}, and the package {} is not installed", compiler.package()),
                    Some(compiler.package()),
                ),
            };
            let code = if declared.value == Compiler::Nvcc { Code::HostCompiler } else { code };
            self.findings.push(Finding {
                add: add.into_iter().collect(),
                is_absence: declared.value == Compiler::Nvcc,
                ..Finding::new(Diagnostic::error(code, message).at(&declared.at))
            });
        }
        match cuda.compiler.as_ref().map(|declared| declared.value) {
            Some(Compiler::Clang(major)) => self.clang(major),
            _ => self.under_nvcc(),
        }
    }

    fn under_nvcc(&mut self) {
        let (cuda, variables) = (self.demands.cuda, self.demands.variables);
        let Some(toolkit) = self.stack.toolkit().filter(|toolkit| toolkit.has_nvcc) else { return };
        let (Some(row), Some(compiler)) =
            (row(self.stack, self.tables), host_compiler(self.stack, cuda, variables, self.tables))
        else {
            return;
        };
        if accepts(row, compiler) || compiler == Compiler::Nvcc {
            return;
        }
        let overridden = [RuleVariable::NvccAppendFlags, RuleVariable::NvccPrependFlags]
            .into_iter()
            .any(|flags| variables.get(flags).is_some_and(|flags| flags.contains("-allow-unsupported-compiler")));
        // JAX, for one, brings nvcc's wheel only for its ptxas.
        let may_go_unused = self.comes_along(toolkit)
            && cuda.archs.is_empty()
            && cuda.compiler.is_none()
            && cuda.host_compiler.is_none();
        let severity = if overridden || may_go_unused { Severity::Warning } else { Severity::Error };
        let (family, range) =
            if matches!(compiler, Compiler::Clang(_)) { ("clang", &row.clang) } else { ("gcc", &row.gcc) };
        let role = if cuda.host_compiler.is_some() {
            "the declared host compiler"
        } else {
            "the host compiler that it will call"
        };
        let message = format!("nvcc {} refuses {compiler}, {role}\nit takes {family} {range}", toolkit.series);
        let mut diagnostic = Diagnostic::new(severity, Code::HostCompiler, message)
            .at(cuda.host_compiler.as_ref().map(|declared| &declared.at));
        let newest = row.gcc.bounds().map(Number::major).max().unwrap_or(0);
        let usable: Vec<Compiler> =
            (newest.saturating_sub(3)..=newest).rev().map(Compiler::Gcc).filter(|one| accepts(row, *one)).collect();
        if let Some((_, package)) = self.stack.condas_gcc().filter(|(own, _)| *own == compiler) {
            let diagnostic = diagnostic.help(format!("ask conda for `{package}={newest}`"));
            return self.findings.push(Finding { package: Some(package.to_owned()), ..Finding::new(diagnostic) });
        }
        if let Some(best) = usable.iter().find(|one| self.stack.packages.contains_key(&one.package())) {
            diagnostic = diagnostic.help(format!("set `cuda.host-compiler: {best}`, which is installed"));
        } else {
            diagnostic =
                diagnostic.help(format!("install gcc-{newest} or an older one, and name it in `cuda.host-compiler`"));
            return self.findings.push(Finding {
                add: usable.iter().map(|one| one.package()).collect(),
                package: Some("g++".to_owned()),
                ..Finding::new(diagnostic)
            });
        }
        self.findings.push(Finding { package: Some("g++".to_owned()), ..Finding::new(diagnostic) });
    }

    fn clang(&mut self, major: u32) {
        let (cuda, Some(toolkit)) = (self.demands.cuda, self.stack.toolkit()) else { return };
        let at = cuda.compiler.as_ref().map(|declared| &declared.at);
        match self.tables.clang.iter().find(|(theirs, _)| *theirs == major) {
            None => self.unknown(format!("the tables do not know clang-{major} as a CUDA compiler"), at),
            Some((_, newest)) if toolkit.series.against(newest).is_gt() => {
                let message = format!(
                    "clang-{major} knows CUDA up to {newest}, and the image has {}\nclang only warns of this, but the pair is untested",
                    toolkit.series
                );
                let better = self
                    .tables
                    .clang
                    .iter()
                    .filter(|(_, known)| toolkit.series.against(known).is_le())
                    .map(|(major, _)| major)
                    .min();
                let help = better.map_or(format!("compile with nvcc, or use CUDA {newest}"), |better| {
                    format!("use clang-{better}, which knows it")
                });
                self.findings.push(Finding::new(Diagnostic::warning(Code::ClangCuda, message).help(help).at(at)));
            }
            Some(_) => {}
        }
        for arch in &cuda.archs {
            if let Some(first) = self.tables.arch(arch.value).and_then(|row| row.clang).filter(|first| *first > major) {
                let message = format!("clang-{major} cannot compile for {}", arch.value);
                self.findings.push(Finding::new(
                    Diagnostic::error(Code::ClangCuda, message)
                        .help(format!("use clang-{first} or later, or drop it"))
                        .at(&arch.at),
                ));
            }
        }
    }
}
