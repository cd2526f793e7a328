//! Which of CUDA's libraries a project's sources use, by the headers that they include.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

/// How the names of each conda package's headers start.
const HEADERS: [(&str, &str); 16] = [
    ("cublas", "libcublas-dev"),
    ("cuda_profiler_api", "cuda-profiler-api"),
    ("cudnn", "cudnn"),
    ("cufft", "libcufft-dev"),
    ("cufile", "libcufile-dev"),
    ("cupti", "cuda-cupti-dev"),
    ("curand", "libcurand-dev"),
    ("cusolver", "libcusolver-dev"),
    ("cusparse", "libcusparse-dev"),
    ("nccl", "nccl"),
    ("npp", "libnpp-dev"),
    ("nvJitLink", "libnvjitlink-dev"),
    ("nvjpeg", "libnvjpeg-dev"),
    ("nvml", "cuda-nvml-dev"),
    ("nvrtc", "cuda-nvrtc-dev"),
    ("nvtx3/", "cuda-nvtx-dev"),
];
const ENDINGS: [&str; 8] = ["c", "cc", "cpp", "cu", "cuh", "cxx", "h", "hpp"];
/// A file's includes stand at its start.
const BYTES_SEEN: u64 = 16 << 10;

/// The packages only go into a first spec, which its user reads. So a file that cannot be read is passed over.
pub fn packages_for(paths: &[PathBuf]) -> Vec<&'static str> {
    let is_source = |path: &&PathBuf| path.extension().is_some_and(|own| ENDINGS.iter().any(|ending| own == *ending));
    let mut packages = BTreeSet::new();
    for path in paths.iter().filter(is_source).filter(|path| path.is_file()) {
        let mut bytes = Vec::new();
        if let Err(error) = fs_err::File::open(path).and_then(|file| file.take(BYTES_SEEN).read_to_end(&mut bytes)) {
            crate::host::console::detail(error.to_string());
        }
        let text = String::from_utf8_lossy(&bytes);
        let directives =
            text.lines().filter_map(|line| line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include"));
        for header in directives.filter_map(|rest| rest.trim_start().strip_prefix(['<', '"'])) {
            packages.extend(HEADERS.iter().filter(|(start, _)| header.starts_with(start)).map(|(_, package)| *package));
        }
    }
    packages.into_iter().collect()
}
