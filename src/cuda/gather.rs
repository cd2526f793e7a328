//! Links that give a toolkit from conda, wheels or Debian the layout of NVIDIA's own, which build files expect.

use std::collections::{BTreeMap, BTreeSet};

use super::stack::without_cuda_suffix;
use super::{Layout, ToolkitKind};
use crate::formats::shell;
use crate::model::wording::join;
use crate::model::{Number, Platform, built_for};

const HOME: &str = "/usr/local/cuda";
/// Where NVIDIA's own packages have `HOME` already.
const SECOND_HOME: &str = "/opt/pinforge/cuda";
/// What NVIDIA's toolkit has in `bin`. conda has them among all its other programs.
const PROGRAMS: [&str; 15] = [
    "__nvcc_device_query",
    "bin2c",
    "compute-sanitizer",
    "crt",
    "cu++filt",
    "cuda-gdb",
    "cudafe++",
    "cuobjdump",
    "fatbinary",
    "nvcc*",
    "nvdisasm",
    "nvlink",
    "nvprune",
    "ptxas",
    "tileiras",
];
const FUNCTION: &str = r#"# link FOLDER FILE...: a later file takes the place of an earlier one's link.
link() {
  into=$home/$1
  shift
  mkdir -p "$into"
  for file; do
    own=$into/${file##*/}
    case $file in */__init__.py | */__pycache__) continue ;; esac
    if [ -e "$file" ] && { [ -L "$own" ] || [ ! -e "$own" ]; }; then ln -sfn "$file" "$own"; fi
  done
}"#;
/// `/usr/include` itself must not be linked: as `-isystem`, it breaks the `#include_next` of the C++ headers.
const OF_DEBIAN: &str = r#"# Debian spreads the toolkit over /usr.
# shellcheck disable=SC2016 # dpkg-query fills these in.
files=$(dpkg-query --show --showformat '${source:Package} ${binary:Package}\n' | sed -n 's/^nvidia-cuda-toolkit //p' | xargs dpkg-query --listfiles)
for file in $(echo "$files" | grep -E '^/usr/(bin|include|lib/[^/]*-linux-gnu)/[^/]*$'); do
  case $file in
    /usr/bin/*) link bin "$file" ;;
    /usr/include/*) link include "$file" ;;
    *.so | *.so.* | *.a | */stubs) link lib64 "$file" ;;
  esac
done"#;
const UNVERSIONED: &str = r#"# A linker looks for libNAME.so.
for file in "$home"/lib64/*.so.*; do
  [ ! -e "$file" ] || [ -e "${file%%.so.*}.so" ] || ln -sfn "${file##*/}" "${file%%.so.*}.so"
done"#;

/// Entries of one folder that get a link in the toolkit's folder.
struct Source {
    folder: String,
    /// A name that ends in `*` stands for all that start so.
    names: &'static [&'static str],
    /// Below the toolkit's folder.
    into: &'static str,
}

pub struct Gathering {
    pub home: &'static str,
    /// The toolkit's own come last, since a later link replaces an earlier one.
    sources: Vec<Source>,
    /// Only dpkg knows its files.
    pub is_of_debian: bool,
    platform: Platform,
}

fn target_folder(platform: Platform) -> &'static str {
    if platform == Platform::Arm64 { "targets/sbsa-linux" } else { "targets/x86_64-linux" }
}

impl Layout {
    /// Whether conda has the toolkit's headers and libraries apart from its others, as conda-forge does from CUDA 12 on.
    pub(super) fn has_conda_target_folder(&self) -> bool {
        self.stack.conda.iter().any(|package| package.name.starts_with("cuda-") && package.name.contains("_linux-"))
    }

    /// The folders of NVIDIA's wheels for one CUDA major.
    fn wheel_folders_for(&self, major: u32) -> BTreeSet<String> {
        let major_of = |name: &str, version: &str| match without_cuda_suffix(name) == name {
            true => {
                self.stack.wheel("nvidia-cuda-runtime").and_then(|own| Some(Number::leading(&own.version)?.major()))
            }
            false => built_for(name, version),
        };
        let own = self.stack.wheels.iter().filter(|wheel| major_of(&wheel.name, &wheel.version) == Some(major));
        own.filter_map(|wheel| self.wheel_folder(&wheel.name)).collect()
    }

    /// `None` if the toolkit has NVIDIA's layout by itself, or is only libraries that their users find.
    pub fn gathering(&self) -> Option<Gathering> {
        let toolkit = self.stack.toolkit()?;
        let (root, mut sources) = (self.root(toolkit)?, Vec::new());
        let mut add = |folder: String, names, into| sources.push(Source { folder, names, into });
        // torch's wheels bring cuBLAS, cuDNN and their headers, which an extension for it needs.
        for folder in self.wheel_folders_for(toolkit.series.major()).into_iter().filter(|folder| *folder != root) {
            add(format!("{folder}/include"), &["*"], "include");
            add(format!("{folder}/lib"), &["*"], "lib64");
        }
        match toolkit.kind {
            ToolkitKind::Nvidia => return None,
            ToolkitKind::Debian => {
                add("/usr/include".to_owned(), &["cub", "cuda", "nv", "thrust"], "include");
                add("/usr/lib/nvidia-cuda-toolkit/bin".to_owned(), &["crt"], "bin");
            }
            ToolkitKind::Conda if self.has_conda_target_folder() => {
                add(format!("{root}/include"), &["cudnn*", "nccl*"], "include");
                add(format!("{root}/lib"), &["libcudnn*", "libnccl*"], "lib64");
                add(format!("{root}/{}/include", target_folder(self.platform)), &["*"], "include");
                add(format!("{root}/{}/lib", target_folder(self.platform)), &["*"], "lib64");
                add(format!("{root}/bin"), &PROGRAMS, "bin");
            }
            ToolkitKind::Conda | ToolkitKind::Wheels if toolkit.has_nvcc => {
                add(format!("{root}/include"), &["*"], "include");
                add(format!("{root}/lib"), &["*"], "lib64");
                add(format!("{root}/bin"), &PROGRAMS, "bin");
            }
            ToolkitKind::Conda | ToolkitKind::Wheels => return None,
        }
        add(root, &["nvvm"], "");
        let is_taken = self.stack.toolkits.iter().any(|other| other.kind == ToolkitKind::Nvidia);
        Some(Gathering {
            home: if is_taken { SECOND_HOME } else { HOME },
            sources,
            is_of_debian: toolkit.kind == ToolkitKind::Debian,
            platform: self.platform,
        })
    }

    /// The folder that `CUDA_HOME` names.
    pub fn home(&self) -> Option<String> {
        self.gathering().map(|gathering| gathering.home.to_owned()).or_else(|| self.root(self.stack.toolkit()?))
    }
}

impl Gathering {
    /// The other names that nvcc's profile and CMake know for its folders, each with its link's target.
    fn aliases(&self) -> Vec<(String, &'static str)> {
        let inner =
            [("bin", "../../bin"), ("include", "../../include"), ("lib", "../../lib64"), ("nvvm", "../../nvvm")];
        let inner = inner.map(|(name, target)| (format!("{}/{name}", target_folder(self.platform)), target));
        [("lib".to_owned(), "lib64")].into_iter().chain(inner).collect()
    }

    pub fn script(&self) -> String {
        let line = |Source { folder, names, into }: &Source| {
            let folder = shell::quote(folder);
            let into = if into.is_empty() { "." } else { into };
            match names {
                [name] => format!("link {into} {folder}/{name}"),
                _ => format!(
                    "(cd {folder} 2>/dev/null || exit 0; for name in {}; do link {into} \"$PWD/$name\"; done)",
                    join(*names, " ")
                ),
            }
        };
        let alias =
            |(path, target): (String, &str)| format!("[ -e \"$home/{path}\" ] || ln -sfn {target} \"$home/{path}\"");
        let start = format!(
            "# shellcheck shell=sh\n# Gives the CUDA toolkit the layout of NVIDIA's own, as links.\nhome={}\nmkdir -p \"$home/{}\"\n\
             find \"$home/\" -xtype l -delete\n\n{FUNCTION}\n",
            self.home,
            target_folder(self.platform)
        );
        let sources = self.sources.iter().map(line).chain(self.is_of_debian.then(|| OF_DEBIAN.to_owned()));
        let aliases = self.aliases().into_iter().map(alias);
        join([start].into_iter().chain(sources).chain([format!("\n{UNVERSIONED}")]).chain(aliases), "\n")
    }

    /// What the script makes in an image that has these paths: each link's path below `home`, and its target.
    pub fn links_among(&self, paths: &BTreeSet<String>) -> BTreeMap<String, String> {
        let mut links = BTreeMap::new();
        for Source { folder, names, into } in &self.sources {
            let start = format!("{}/", folder.trim_start_matches('/'));
            let inside = paths.range(start.clone()..).map_while(|path| path.strip_prefix(&start)?.split('/').next());
            let is_named = |own: &&str| {
                let matches = |name: &&str| name.strip_suffix('*').map_or(name == own, |start| own.starts_with(start));
                names.iter().any(matches) && !own.starts_with('.') && !matches!(*own, "__init__.py" | "__pycache__")
            };
            for name in inside.filter(is_named) {
                links.insert(format!("{into}/{name}").trim_start_matches('/').to_owned(), format!("{folder}/{name}"));
            }
        }
        for path in links.keys().filter(|path| path.starts_with("lib64/")).cloned().collect::<Vec<_>>() {
            if let Some((stem, _)) = path.split_once(".so.") {
                links.entry(format!("{stem}.so")).or_insert_with(|| path["lib64/".len()..].to_owned());
            }
        }
        links.extend(self.aliases().into_iter().map(|(path, target)| (path, target.to_owned())));
        links
    }
}
