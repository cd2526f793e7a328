//! NVIDIA's nvcc wheel names neither the versions of its other parts nor the headers that they include.

use crate::model::Number;

pub const NVCC: &str = "nvidia-cuda-nvcc";
/// `cuda_fp16.h` and many other headers of the runtime include its `nv/target`.
pub const CCCL: &str = "nvidia-cuda-cccl";
/// They must be of nvcc's series: a later nvvm writes PTX that nvcc's ptxas cannot read, and CCCL refuses other headers.
const PARTS: [&str; 3] = ["nvidia-nvvm", "nvidia-cuda-crt", "nvidia-cuda-runtime"];

/// What keeps the wheels of a toolkit from compiling.
pub struct WheelToolkit {
    pub series: Number,
    /// The parts of another series, each with that series.
    pub strays: Vec<(&'static str, Number)>,
    pub lacks_cccl: bool,
}

impl WheelToolkit {
    /// `version` gives that of a wheel. `None` without an nvcc.
    pub fn of<'a>(version: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        let series_of = |name: &str| Some(Number::leading(version(name)?)?.cut(2));
        let series = series_of(NVCC)?;
        let parts = PARTS.into_iter().filter_map(|name| Some((name, series_of(name)?)));
        Some(Self {
            strays: parts.filter(|(_, own)| *own != series).collect(),
            lacks_cccl: version(CCCL).is_none(),
            series,
        })
    }

    /// Sets of further requirements that would make it whole, the best first. Any of its parts may be the pinned one.
    pub fn remedies(&self) -> Vec<Vec<String>> {
        let mut all = Vec::from_iter((self.lacks_cccl || !self.strays.is_empty()).then_some(&self.series));
        for (_, series) in &self.strays {
            all.extend((!all.contains(&series)).then_some(series));
        }
        let lines = |series: &Number| {
            let parts = PARTS.into_iter().chain([NVCC]).map(|name| format!("{name}=={series}.*"));
            // CCCL has had version numbers of its own since CUDA 13.3, and none is above its toolkit's.
            parts.chain([format!("{CCCL}<{}.{}", series.major(), series.minor().saturating_add(1))]).collect()
        };
        all.into_iter().map(lines).collect()
    }
}
