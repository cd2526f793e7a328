//! The package to add for a library that a copied program lacks.

use anyhow::Result;

use crate::diagnostic::{Code, Diagnostic};
use crate::host::console;
use crate::image::plan::Plan;
use crate::image::plan::steps::Copy;
use crate::image::preflight::{self, Context};
use crate::image::smoke::copied;
use crate::lock::resolve::{self, Additions, Mode};
use crate::model::{Ecosystem, wording};
use crate::project::Project;
use crate::project::edit::{Lists, Package};

/// The finding for a copy whose test has failed with `output`, with the packages that solve.
pub(super) fn explain(context: Context, plan: &Plan, copy: &Copy, output: &str, mut failure: Diagnostic) -> Diagnostic {
    let libraries = copied::absent_libraries(output);
    let code = if output.contains("symbol version") && libraries.is_empty() {
        Code::SymbolVersion
    } else {
        Code::LibraryMissing
    };
    let builder = plan.copied.iter().find(|other| Some(&other.target) == copy.environment());
    let mut additions = Additions::new(context.project, context.locator, context.lock, &plan.target);
    let (mut packages, mut unknown) = (Vec::new(), Vec::new());
    for library in libraries {
        // A suggestion is no more than help, so an error in finding one is only logged.
        let of_builder = builder.map(|builder| as_in_builder(context, plan, builder, library)).transpose();
        let of_builder = of_builder.inspect_err(|error| console::detail(format!("{error:#}"))).ok().flatten().flatten();
        match of_builder.map(|package| vec![package]).or_else(|| Some(additions.library(library)?.as_arguments())) {
            Some(own) => packages.extend(own.into_iter().filter(|one| !packages.contains(one)).collect::<Vec<_>>()),
            None => unknown.push(library),
        }
    }
    let help = [
        (!packages.is_empty()).then(|| {
            format!("run `pinforge add {} -e {}`, which solves", packages.join(" "), plan.target.environment.name)
        }),
        (!unknown.is_empty()).then(|| format!("no source has {}: copy it in too", wording::some_of(&unknown, 5))),
        (code == Code::SymbolVersion).then(|| "take a base that is as new as the one that it was built on".to_owned()),
        Some("if the file is never loaded, add `allow: [{code: library-missing, reason: ...}]`".to_owned()),
    ];
    failure.code = code;
    failure.help(wording::join(help.into_iter().flatten(), "\n"))
}

/// The conda package or wheel that has the library in the builder, as an argument of `add`, if that solves in `plan`.
fn as_in_builder(context: Context, plan: &Plan, builder: &Plan, library: &str) -> Result<Option<String>> {
    let argument = match preflight::why::provider(context.locator, builder, library)? {
        // conda-forge keeps the files of `cuda-cudart` in `cuda-cudart_linux-64`.
        Some((Ecosystem::Conda, name, _)) => format!("conda:{}", name.split("_linux-").next().unwrap_or(&name)),
        Some((Ecosystem::Python, name, version)) => format!("pip:{name}=={version}"),
        _ => return Ok(None),
    };
    let (package, name) = (argument.parse::<Package>().map_err(anyhow::Error::msg)?, &plan.target.environment.name);
    let mut root = context.project.root.clone();
    root.1.edit(&Vec::from_iter(Lists::of(context.project, name)?.add(&package)?))?;
    let project = Project::at(root)?;
    let targets: Vec<_> = project.targets().filter(|target| *target == plan.target).collect();
    let solved = resolve::resolve(&project, context.locator, context.lock, &targets, &Mode::Trust);
    Ok((!targets.is_empty() && !solved.report.has_errors()).then_some(argument))
}
