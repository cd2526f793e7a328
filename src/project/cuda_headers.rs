//! Which of CUDA's libraries a project's sources use, by the headers that they include.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub struct CudaLibrary {
    /// How the names of its headers start.
    header: &'static str,
    pub conda_package: &'static str,
    /// Without `-cu12`.
    pub wheel: &'static str,
}

const fn library(header: &'static str, conda_package: &'static str, wheel: &'static str) -> CudaLibrary {
    CudaLibrary { header, conda_package, wheel }
}

const LIBRARIES: [CudaLibrary; 16] = [
    library("cublas", "libcublas-dev", "nvidia-cublas"),
    library("cuda_profiler_api", "cuda-profiler-api", "nvidia-cuda-profiler-api"),
    library("cudnn", "cudnn", "nvidia-cudnn"),
    library("cufft", "libcufft-dev", "nvidia-cufft"),
    library("cufile", "libcufile-dev", "nvidia-cufile"),
    library("cupti", "cuda-cupti-dev", "nvidia-cuda-cupti"),
    library("curand", "libcurand-dev", "nvidia-curand"),
    library("cusolver", "libcusolver-dev", "nvidia-cusolver"),
    library("cusparse", "libcusparse-dev", "nvidia-cusparse"),
    library("nccl", "nccl", "nvidia-nccl"),
    library("npp", "libnpp-dev", "nvidia-npp"),
    library("nvJitLink", "libnvjitlink-dev", "nvidia-nvjitlink"),
    library("nvjpeg", "libnvjpeg-dev", "nvidia-nvjpeg"),
    library("nvml", "cuda-nvml-dev", "nvidia-nvml-dev"),
    library("nvrtc", "cuda-nvrtc-dev", "nvidia-cuda-nvrtc"),
    library("nvtx3/", "cuda-nvtx-dev", "nvidia-nvtx"),
];
const ENDINGS: [&str; 8] = ["c", "cc", "cpp", "cu", "cuh", "cxx", "h", "hpp"];
/// A file's includes stand at its start.
const BYTES_SEEN: u64 = 16 << 10;

/// They only go into a first spec, which its user reads. So a file that cannot be read is passed over.
pub fn libraries_of(paths: &[PathBuf]) -> Vec<CudaLibrary> {
    let is_source = |path: &&PathBuf| path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending));
    let mut libraries = BTreeSet::new();
    for path in paths.iter().filter(is_source).filter(|path| path.is_file()) {
        let mut bytes = Vec::new();
        if let Err(error) = fs_err::File::open(path).and_then(|file| file.take(BYTES_SEEN).read_to_end(&mut bytes)) {
            crate::host::console::detail(error.to_string());
        }
        let text = String::from_utf8_lossy(&bytes);
        let directives =
            text.lines().filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include"));
        for header in directives.filter_map(|rest| rest.trim_start().strip_prefix(['<', '"'])) {
            libraries.extend(LIBRARIES.into_iter().filter(|library| header.starts_with(library.header)));
        }
    }
    libraries.into_iter().collect()
}
