//! The rules. They are pure: a stack and what the spec asks of it go in, and findings come out.
//!
//! An error needs proof that something will fail. A warning needs an action that ends it. The rest is a note, or nothing.

mod compilers;
mod cpu_builds;
mod driver;
mod faults;
mod frameworks;
mod hardware;
mod start;
mod toolchain;
mod versions;
mod wheels;

use super::stack::Toolkit;
use super::{Component, Needs, Part, Stack, Tables, ToolkitKind};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::model::{KnownVariables, Number, Platform};
use crate::spec::{Cuda, Framework};
pub use compilers::host_compiler;
pub use driver::check_driver;
pub use start::check_start;

/// What the spec says beside the packages.
pub struct Demands<'a> {
    pub cuda: &'a Cuda,
    /// Whether the spec has a `cuda` key.
    pub is_for_gpu: bool,
    pub platform: Platform,
    pub framework: Option<&'a Framework>,
    /// The first Python's version, and where it is set.
    pub python: Option<(Number, &'a Position)>,
    /// The image's variables as they end up.
    pub variables: &'a KnownVariables,
    /// Folders of stubs that reach the loader, each with where it comes from.
    pub stubs: Vec<(String, &'a Position)>,
    /// Of the first Python's wheels.
    pub needs: Needs,
    /// The `-dev` packages that the lists ask the system for, each with its place.
    pub system_headers: &'a [(String, &'a Position)],
    /// The CUDA major of the environments that it copies from, and the place of such a copy.
    pub built_with: Option<(u32, &'a Position)>,
}

pub struct Finding {
    /// It has no position when the pin of `package`, if there is one, is the best place.
    pub diagnostic: Diagnostic,
    /// What a fix would have to change.
    pub component: Option<Component>,
    pub package: Option<String>,
    /// A package whose addition is part of the fix.
    pub add: Vec<String>,
    /// It says that the image lacks something, which a request that failed may have been about to bring.
    pub is_absence: bool,
}

impl Finding {
    fn new(diagnostic: Diagnostic) -> Self {
        Self { diagnostic, component: None, package: None, add: Vec::new(), is_absence: false }
    }

    fn absence(self) -> Self {
        Self { is_absence: true, ..self }
    }

    fn about(diagnostic: Diagnostic, component: Component, package: Option<&str>) -> Self {
        Self { component: Some(component), package: package.map(str::to_owned), ..Self::new(diagnostic) }
    }

    fn on(diagnostic: Diagnostic, part: &Part) -> Self {
        Self::about(diagnostic, part.component, Some(&part.package))
    }

    /// Whether both are the same complaint, perhaps about other versions.
    pub fn is_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.diagnostic, &other.diagnostic);
        (ours.code, ours.severity, self.component) == (theirs.code, theirs.severity, other.component)
            && (self.component.is_some() || self.package == other.package)
    }
}

struct Rules<'a> {
    stack: &'a Stack,
    demands: &'a Demands<'a>,
    tables: &'a Tables,
    frameworks: Vec<Framework>,
    findings: Vec<Finding>,
}

impl Rules<'_> {
    /// Whether a toolkit is there only because a wheel depends on it.
    fn comes_along(&self, toolkit: &Toolkit) -> bool {
        let wheel = if toolkit.kind == ToolkitKind::Wheels { toolkit.package.as_ref() } else { None };
        wheel.is_some_and(|wheel| self.demands.needs.comes_along(wheel))
    }

    fn has_chosen_toolkit(&self) -> bool {
        self.stack.toolkits.iter().any(|toolkit| !self.comes_along(toolkit))
    }

    fn unknown(&mut self, message: String, at: Option<&Position>) {
        self.findings.push(Finding::new(unknown(message).at(at)));
    }
}

fn unknown(message: String) -> Diagnostic {
    Diagnostic::warning(Code::CompatUnknown, message)
        .help("upgrade pinforge, or add a row to the project's `tables` (docs/cuda.md)")
}

pub fn check(stack: &Stack, demands: &Demands, tables: &Tables) -> Vec<Finding> {
    let mut rules =
        Rules { stack, demands, tables, frameworks: stack.frameworks(demands.framework), findings: Vec::new() };
    rules.toolkit();
    rules.ranges();
    rules.majors();
    rules.wheels();
    rules.known_bad();
    rules.frameworks();
    rules.cpu_builds();
    rules.compilers();
    rules.c_library();
    rules.headers_out_of_sight();
    rules.whole_wheel_toolkit();
    rules.major_of_builder();
    rules.archs();
    rules.gpus();
    rules.driver();
    // Other libraries have folders of that name too, and they hide nothing.
    let has_cuda = stack.toolkits.iter().any(|toolkit| toolkit.kind != ToolkitKind::Wheels);
    for (folder, at) in demands.stubs.iter().filter(|(folder, _)| has_cuda || folder.contains("cuda")) {
        let message = format!(
            "the stubs in {folder} are on the loader's path\nprograms would load the stub libcuda in place of the driver, and find no GPU"
        );
        let help = "stubs are for linking only: take the folder off LD_LIBRARY_PATH and ld.so.conf, and put it in LIBRARY_PATH";
        let stubs = Diagnostic::error(Code::StubsOnLoaderPath, message).help(help).at(*at);
        rules.findings.push(Finding::new(if has_cuda {
            stubs
        } else {
            stubs.doubted("no toolkit was seen in the image")
        }));
    }
    rules.findings
}
