//! The tables in data/compat, and a project's rows on top of them.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use super::Component;
use super::gpu::GpuRow;
use crate::diagnostic::{Code, Diagnostic, Severity, SourceFile};
use crate::model::{Arch, FrameworkName, Number, Range};

/// A toolkit as NVIDIA releases it, such as 12.3.2.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolkitRelease(pub Number);

/// One component's build within a toolkit, such as ptxas 12.3.107.
#[derive(Clone, Debug, PartialEq)]
pub struct ComponentBuild(pub Number);

pub struct ToolkitRow {
    pub release: ToolkitRelease,
    pub build: Option<ComponentBuild>,
    pub driver: Option<Number>,
    pub cubin_driver: Option<Number>,
}

pub struct HostCompilerRow {
    pub cuda: Number,
    pub gcc: Range,
    pub clang: Range,
}

pub struct GlibcRow {
    pub cuda: Range,
    pub glibc: Range,
    /// One that both declare, in different ways.
    pub function: String,
}

pub struct ArchRow {
    pub arch: Arch,
    pub first: Number,
    pub last: Option<Number>,
    pub clang: Option<u32>,
    pub runs_only_on: Vec<Number>,
}

/// Why a toolkit cannot compile for an architecture.
pub enum Gap<'a> {
    /// It came with this later series.
    Since(&'a Number),
    /// This earlier series was the last to have it.
    Until(&'a Number),
}

impl ArchRow {
    pub fn gap(&self, series: &Number) -> Option<Gap<'_>> {
        if series.against(&self.first).is_lt() {
            return Some(Gap::Since(&self.first));
        }
        self.last.as_ref().filter(|last| series.against(last).is_gt()).map(Gap::Until)
    }
}

pub struct FrameworkRow {
    pub name: FrameworkName,
    pub version: Number,
    pub python: Option<Range>,
    pub cuda: Number,
    pub cudnn: Option<Range>,
}

pub struct KnownBadRow {
    pub component: Component,
    pub affected: Range,
    /// Each with the releases that it is about, or `None` for all.
    pub frameworks: Vec<(FrameworkName, Option<Range>)>,
    pub capability: Option<Range>,
    pub severity: Severity,
    pub fault: String,
    pub fixed_in: String,
}

/// What the files of a wheel's builds for several CUDA majors tell.
pub struct WheelRow {
    /// Its name without `-cu12` or `-cuda12x`.
    pub stem: String,
    pub versions: Option<Range>,
    /// A path that each build writes, with other bytes.
    pub shared_path: Option<String>,
    /// The stem of a library of the toolkit that it loads and does not depend on.
    pub loads: Option<String>,
    /// The versions that name that library in their ELF headers, so that no other major will do.
    pub linked: Option<Range>,
}

/// A project's rows come first, and look-ups take the first row that fits.
pub struct Tables {
    pub toolkits: Vec<ToolkitRow>,
    pub host_compilers: Vec<HostCompilerRow>,
    /// A clang major, and the newest CUDA that it knows.
    pub clang: Vec<(u32, Number)>,
    pub glibc: Vec<GlibcRow>,
    pub archs: Vec<ArchRow>,
    pub gpus: Vec<GpuRow>,
    pub wheels: Vec<WheelRow>,
    /// A cuDNN version, and the lowest capability from that version on.
    pub cudnn: Vec<(Number, Number)>,
    pub frameworks: Vec<FrameworkRow>,
    pub known_bad: Vec<KnownBadRow>,
}

struct Row<'a> {
    columns: &'a [&'a str],
    cells: Vec<&'a str>,
}

impl Row<'_> {
    fn text(&self, column: &str) -> &str {
        self.columns
            .iter()
            .position(|name| *name == column)
            .and_then(|index| self.cells.get(index))
            .map_or("", |cell| cell.trim().trim_matches('"'))
    }

    fn optional<T: FromStr<Err: ToString>>(&self, column: &str) -> Result<Option<T>, String> {
        Some(self.text(column))
            .filter(|cell| !cell.is_empty())
            .map(|cell| cell.parse().map_err(|why: T::Err| format!("`{column}`: {}", why.to_string())))
            .transpose()
    }

    fn get<T: FromStr<Err: ToString>>(&self, column: &str) -> Result<T, String> {
        self.optional(column)?.ok_or(format!("the row has no `{column}`; columns are parted by tabs"))
    }

    fn list(&self, column: &str) -> impl Iterator<Item = &str> {
        self.text(column).split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

fn read<T>(
    folder: Option<&Path>,
    (name, built_in): (&str, &str),
    row: impl Fn(&Row) -> Result<T, String>,
) -> Result<Vec<T>, Diagnostic> {
    let own = folder
        .map(|folder| folder.join(name))
        .filter(|path| path.exists())
        .map(|path| SourceFile::read(&path, name))
        .transpose()?;
    let files: Vec<Arc<SourceFile>> = own.into_iter().chain([SourceFile::inline(name, built_in)]).collect();
    let mut rows = Vec::new();
    for file in &files {
        let mut lines = file.lines().filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
        let columns: Vec<&str> =
            lines.next().map(|(_, header)| header.split('\t').map(str::trim).collect()).unwrap_or_default();
        for (start, line) in lines {
            let invalid = |why| Diagnostic::error(Code::SpecInvalid, why).at(&file.at(start..start + line.len()));
            rows.push(row(&Row { columns: &columns, cells: line.split('\t').collect() }).map_err(invalid)?);
        }
    }
    Ok(rows)
}

macro_rules! table {
    ($name:literal) => {
        ($name, include_str!(concat!("../../data/compat/", $name)))
    };
}

fn known_bad(row: &Row) -> Result<KnownBadRow, String> {
    let framework = |item: &str| {
        let (name, range) = item.split_at(item.find(['<', '>', '=']).unwrap_or(item.len()));
        Ok((name.parse()?, Some(range).filter(|range| !range.is_empty()).map(str::parse).transpose()?))
    };
    let severity = match row.text("action") {
        "reject" => Severity::Error,
        "warn" => Severity::Warning,
        "note" => Severity::Note,
        other => return Err(format!("`action`: `{other}` is not reject, warn or note")),
    };
    let frameworks = row.list("frameworks").map(framework).collect::<Result<_, String>>()?;
    let (fault, fixed_in) = (row.get("fault")?, row.text("fixed-in").to_owned());
    Ok(KnownBadRow {
        component: row.get("component")?,
        affected: row.get("affected")?,
        frameworks,
        capability: row.optional("capability")?,
        severity,
        fault,
        fixed_in,
    })
}

/// A project may also name GPUs in a column `gpus` of its archs.tsv.
fn gpus(folder: Option<&Path>) -> Result<Vec<GpuRow>, Diagnostic> {
    let named = |row: &Row, capability: Number| {
        let line = row.optional("line")?;
        let gpu = |name: &str| GpuRow { name: name.to_owned(), capability: capability.clone(), line };
        Ok(row.list("gpus").map(gpu).collect::<Vec<_>>())
    };
    let by_arch = read(folder, table!("archs.tsv"), |row| {
        named(row, row.get::<Arch>("arch")?.capability().ok_or("`arch` has no capability")?)
    })?;
    let own = read(folder, table!("gpus.tsv"), |row| named(row, row.get("capability")?))?;
    Ok(by_arch.into_iter().chain(own).flatten().collect())
}

impl Tables {
    pub fn load(folder: Option<&Path>) -> Result<Self, Diagnostic> {
        Ok(Self {
            toolkits: read(folder, table!("toolkits.tsv"), |row| {
                let (release, build) =
                    (ToolkitRelease(row.get("release")?), row.optional("build")?.map(ComponentBuild));
                Ok(ToolkitRow {
                    release,
                    build,
                    driver: row.optional("driver")?,
                    cubin_driver: row.optional("cubin-driver")?,
                })
            })?,
            host_compilers: read(folder, table!("host-compilers.tsv"), |row| {
                Ok(HostCompilerRow { cuda: row.get("cuda")?, gcc: row.get("gcc")?, clang: row.get("clang")? })
            })?,
            clang: read(folder, table!("clang.tsv"), |row| Ok((row.get("clang")?, row.get("cuda")?)))?,
            archs: read(folder, table!("archs.tsv"), |row| {
                let runs_only_on = row.list("runs-only-on").map(str::parse).collect::<Result<_, _>>()?;
                Ok(ArchRow {
                    arch: row.get("arch")?,
                    first: row.get("first")?,
                    last: row.optional("last")?,
                    clang: row.optional("clang")?,
                    runs_only_on,
                })
            })?,
            glibc: read(folder, table!("glibc.tsv"), |row| {
                Ok(GlibcRow { cuda: row.get("cuda")?, glibc: row.get("glibc")?, function: row.get("function")? })
            })?,
            gpus: gpus(folder)?,
            wheels: read(folder, table!("wheels.tsv"), |row| {
                Ok(WheelRow {
                    stem: row.get("wheel")?,
                    versions: row.optional("versions")?,
                    shared_path: row.optional("shared-path")?,
                    loads: row.optional("loads")?,
                    linked: row.optional("linked")?,
                })
            })?,
            cudnn: read(folder, table!("cudnn.tsv"), |row| Ok((row.get("cudnn")?, row.get("capability")?)))?,
            frameworks: read(folder, table!("frameworks.tsv"), |row| {
                Ok(FrameworkRow {
                    name: row.get("name")?,
                    version: row.get("version")?,
                    python: row.optional("python")?,
                    cuda: row.get("cuda")?,
                    cudnn: row.optional("cudnn")?,
                })
            })?,
            known_bad: read(folder, table!("known-bad.tsv"), known_bad)?,
        })
    }

    pub fn arch(&self, arch: Arch) -> Option<&ArchRow> {
        self.archs.iter().find(|row| row.arch == Arch { is_ptx: false, ..arch })
    }

    /// Whether a GPU of this compute capability can run code for `arch`.
    pub fn runs(&self, arch: Arch, gpu: &Number) -> bool {
        let (ours, theirs) = ((arch.major, arch.minor), (gpu.major(), gpu.minor()));
        let family = self.arch(arch).map(|row| &row.runs_only_on).filter(|list| !list.is_empty());
        match (arch.suffix, family) {
            (Some('a'), _) => ours == theirs,
            (Some(_), Some(family)) => family.iter().any(|member| member.against(gpu).is_eq()),
            (None, _) if arch.is_ptx => ours <= theirs,
            _ => ours.0 == theirs.0 && ours.1 <= theirs.1,
        }
    }

    pub fn series(&self, series: &Number) -> impl Iterator<Item = &ToolkitRow> {
        self.toolkits.iter().filter(move |row| row.release.0.cut(2).parts() == series.parts())
    }

    /// The releases that ship this build. There can be several, since not every release rebuilds every component.
    pub fn releases_with(&self, build: &ComponentBuild) -> Vec<ToolkitRelease> {
        self.toolkits.iter().filter(|row| row.build.as_ref() == Some(build)).map(|row| row.release.clone()).collect()
    }

    pub fn build_of(&self, release: &ToolkitRelease) -> Option<&ComponentBuild> {
        self.toolkits.iter().find(|row| row.release == *release)?.build.as_ref()
    }

    /// The newest CUDA series that a driver supports, which its branch decides. `None` outside the branches in the tables.
    pub fn cuda_of_driver(&self, driver: &Number) -> Option<Number> {
        let branches = || self.toolkits.iter().filter_map(|row| Some((row.driver.as_ref()?.major(), &row.release.0)));
        let newest = branches().filter(|(branch, _)| *branch <= driver.major()).map(|(_, release)| release).max()?;
        branches().any(|(branch, _)| branch >= driver.major()).then(|| newest.cut(2))
    }
}
