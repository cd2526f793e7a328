//! Which toolkits suit a GPU and its driver.

use super::Tables;
use crate::model::{Arch, FrameworkName, Number};

/// The oldest major whose compiler conda-forge has.
const OLDEST_MAJOR: u32 = 12;

impl Tables {
    /// The series that compile for `arch` and that `driver` runs, the best first. That is the newest which a known
    /// driver runs. With any driver in mind, it is the newest of the oldest major, which the most drivers run.
    pub fn series_for(&self, arch: Arch, driver: Option<&Number>) -> Vec<Number> {
        let (row, newest) = (self.arch(arch), driver.and_then(|driver| self.cuda_of_driver(driver)));
        let all = self
            .toolkits
            .iter()
            .map(|toolkit| toolkit.release.0.cut(2))
            .filter(|series| series.major() >= OLDEST_MAJOR);
        let compiling = all.filter(|series| row.is_some_and(|row| row.gap(series).is_none()));
        let mut fitting: Vec<Number> =
            compiling.filter(|series| newest.as_ref().is_none_or(|newest| series <= newest)).collect();
        fitting.sort_by_key(|series| (driver.is_none().then(|| series.major()), std::cmp::Reverse(series.clone())));
        fitting.dedup();
        fitting
    }

    /// The newest major of gcc that nvcc takes.
    pub fn newest_gcc(&self, series: &Number) -> Option<u32> {
        let range = &self.host_compilers.iter().find(|row| row.cuda == *series)?.gcc;
        range.bounds().filter(|bound| range.allows(bound)).map(Number::major).max()
    }

    /// The releases of torch that have a build for a CUDA that `fits`, the newest first.
    pub fn torch_releases(&self, fits: impl Fn(&Number) -> bool) -> Vec<Number> {
        let rows = self.frameworks.iter().filter(|row| row.name == FrameworkName::Torch && fits(&row.cuda));
        let releases: std::collections::BTreeSet<Number> = rows.map(|row| row.version.clone()).collect();
        releases.into_iter().rev().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_best_series_follows_from_the_gpu_and_the_driver() {
        let tables = Tables::load(None).unwrap();
        let best = |arch: &str, driver: &str| {
            tables.series_for(arch.parse().unwrap(), driver.parse().ok().as_ref()).first().map(ToString::to_string)
        };
        assert_eq!(best("sm_90", "").unwrap(), "12.9");
        assert_eq!(best("sm_90", "550.54.14").unwrap(), "12.4");
        assert_eq!(best("sm_90", "580.65.06").unwrap(), "13.0");
        assert_eq!(best("sm_70", "580.65.06").unwrap(), "12.9");
        assert_eq!((best("sm_37", ""), best("sm_120", "550.54.14")), (None, None));
        assert_eq!(tables.newest_gcc(&"12.9".parse().unwrap()), Some(14));
    }
}
