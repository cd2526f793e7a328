//! What steps and tools put into an image. The lock does not list those files, and they may mend a fault of its own.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use super::ImportFault;
use crate::formats::contents::Elf;
use crate::formats::contents::loader::Fault;
use crate::host::{console, disk};
use crate::image::plan::Plan;
use crate::spec::{CopyFrom, Step};

/// Whether the image gets files that only a build shows: from a command, an archive or another environment.
pub fn has_unknown_files(plan: &Plan) -> bool {
    let is_unknown = |step: &Step| match step {
        Step::Run(_) => true,
        Step::Workdir(_) => false,
        Step::Copy(copy) => matches!(copy.from, CopyFrom::Environment { .. }),
    };
    plan.target.lineage().iter().any(|one| {
        one.environment.steps.iter().any(is_unknown) || one.environment.tools.iter().any(|tool| tool.strip.is_some())
    })
}

pub struct UnlockedFiles {
    may_hold_anything: bool,
    /// The file names and sonames by which the loader could take a copied file or a tool.
    libraries: HashSet<String>,
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl UnlockedFiles {
    pub fn of(plan: &Plan) -> Self {
        let mut all = Self { may_hold_anything: has_unknown_files(plan), libraries: HashSet::new() };
        for target in plan.target.lineage() {
            all.libraries.extend(target.tools().iter().map(|tool| file_name(&tool.dest()).to_owned()));
            for step in &target.environment.steps {
                if let Step::Copy(copy) = step
                    && let CopyFrom::Project(path) = &copy.from
                    && !all.may_hold_anything
                    && let Err(error) = all.add_copy(plan, path, &copy.dest)
                {
                    console::detail(format!("{} may hold any library: {error}", path.display()));
                    all.may_hold_anything = true;
                }
            }
        }
        all
    }

    fn add_copy(&mut self, plan: &Plan, source: &Path, dest: &str) -> io::Result<()> {
        if source.is_dir() {
            return disk::walk(source)?
                .iter()
                .try_for_each(|path| self.add_file(plan, &source.join(path), &Path::new(dest).join(path)));
        }
        // The destination of one file may be its new name, or its folder.
        self.add_file(plan, source, Path::new(dest))?;
        self.add_file(plan, source, &Path::new(dest).join(source.file_name().unwrap_or(source.as_os_str())))
    }

    fn add_file(&mut self, plan: &Plan, source: &Path, dest: &Path) -> io::Result<()> {
        let (kind, name) = (fs_err::symlink_metadata(source)?, dest.file_name().and_then(|name| name.to_str()));
        if kind.is_symlink() {
            self.libraries.extend(name.map(str::to_owned));
        } else if kind.is_file() {
            // A module that is copied over a package's own changes what importing the package loads.
            let mut pythons = plan.locked.inventory.pythons.iter();
            self.may_hold_anything |= dest.extension().is_some_and(|ending| ending == "py" || ending == "pth")
                && pythons.any(|python| dest.starts_with(&python.site_packages));
            if let Some(elf) = Elf::read(&object::ReadCache::new(fs_err::File::open(source)?)) {
                self.libraries.extend(name.map(str::to_owned).into_iter().chain(elf.soname));
            }
        }
        Ok(())
    }

    pub fn may_mend(&self, found: &ImportFault) -> bool {
        let needed = match &found.fault {
            Fault::Missing { library } | Fault::Version { name: library, .. } => Some(library),
            Fault::ExecutableStack | Fault::Damaged(_) => None,
        };
        self.may_hold_anything
            || found.is_in_reach_of_source
            || needed.into_iter().chain([&found.file]).any(|path| {
                // A module may look for a library by a name without its version.
                let versions = format!("{}.", file_name(path));
                self.libraries.iter().any(|own| own == file_name(path) || own.starts_with(&versions))
            })
    }
}
