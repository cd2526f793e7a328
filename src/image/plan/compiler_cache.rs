//! What makes builds go through ccache or sccache. None of it stays in an image but the program.

use super::Plan;
use super::steps::Run;
use crate::model::RuleVariable;
use crate::spec::CompilerCache;

/// Where steps, `run` and `job` have what the program keeps.
pub const FOLDER: &str = "/var/cache/compiler";
/// The distribution's links to ccache, under the names of its compilers.
const LINKS: &str = "/usr/lib/ccache";

impl Plan {
    /// That of the nearest environment of its lineage which names one.
    fn compiler_cache(&self) -> Option<CompilerCache> {
        self.target.lineage().iter().rev().find_map(|one| Some(one.environment.compiler_cache.as_ref()?.value))
    }

    /// The variables of a command that compiles, apart from those that the image sets. Empty with no compiler cache.
    pub fn compiler_cache_variables(&self) -> Vec<(String, String)> {
        let image = &self.locked.variables.all;
        let (program, own) = match self.compiler_cache() {
            None => return Vec::new(),
            // A step's compiler has the time of its layer, whichever version it is.
            Some(CompilerCache::Ccache) => ("ccache", [("CCACHE_DIR", FOLDER), ("CCACHE_COMPILERCHECK", "content")]),
            Some(CompilerCache::Sccache) => ("sccache", [("SCCACHE_DIR", FOLDER), ("RUSTC_WRAPPER", "sccache")]),
        };
        let launchers =
            ["C", "CXX", "CUDA"].map(|language| (format!("CMAKE_{language}_COMPILER_LAUNCHER"), program.to_owned()));
        let of_torch = ("PYTORCH_NVCC".to_owned(), format!("{program} nvcc"));
        let all =
            own.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).chain(launchers).chain([of_torch]);
        let path = image.get(RuleVariable::Path).unwrap_or(crate::ecosystems::system::DEFAULT_PATH);
        let path = (program == "ccache").then(|| ("PATH".to_owned(), format!("{LINKS}:{path}")));
        all.filter(|(name, _)| !image.is_set(name)).chain(path).collect()
    }

    /// The distribution links only to an nvcc of its own.
    pub(super) fn link_to_ccache(&self) -> Option<Run> {
        let script = format!("if command -v nvcc >/dev/null; then ln -sf ../../bin/ccache {LINKS}/nvcc; fi");
        let is_needed =
            matches!(self.compiler_cache(), Some(CompilerCache::Ccache)) && self.locked.layout.gathering().is_some();
        is_needed.then(|| Run { script, may_be_shared: true, ..Run::default() })
    }

    /// The step's own variables win.
    pub(super) fn with_compiler_cache(&self, mut run: Run) -> anyhow::Result<Run> {
        let variables = self.compiler_cache_variables();
        if !variables.is_empty() {
            let checked = variables.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
            run.env.splice(..0, checked.collect::<Result<Vec<_>, String>>().map_err(anyhow::Error::msg)?);
            run.caches.push(FOLDER.parse().map_err(anyhow::Error::msg)?);
        }
        Ok(run)
    }
}
