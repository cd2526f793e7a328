//! The settings of TensorFlow's build that follow from a stack, so that nobody types a version twice.

use super::layout::Pairs;
use super::{Component, Layout};
use crate::ecosystems::lines;
use crate::formats::shell;
use crate::model::{Compiler, Number};

/// The versions that TensorFlow's hermetic build lists under another name than their first three parts.
const HERMETIC_NAMES: [(&str, &str); 4] =
    [("11.8.0", "11.8"), ("8.6.0", "8.6"), ("8.9.4", "8.9.4.25"), ("8.9.7", "8.9.7.29")];

fn hermetic(version: &Number) -> String {
    let usual = version.cut(3).to_string();
    HERMETIC_NAMES.iter().find(|(own, _)| *own == usual).map_or(usual.clone(), |(_, name)| (*name).to_owned())
}

impl Layout {
    /// The variables that TensorFlow's build reads as a repository's environment, in the older and the hermetic scheme.
    fn repository_variables(&self) -> Pairs {
        let flag = |on: bool| u8::from(on).to_string();
        let major = |component| self.stack.part(component).map(|part| part.version.major().to_string());
        // configure.py gives up on a library that it is told of and finds no header for.
        let has = |package: &str| self.stack.packages.contains_key(package);
        let is_wheel = self.stack.part(Component::Nccl).is_some_and(|nccl| nccl.is_wheel);
        let nccl = if is_wheel || has("libnccl-dev") { major(Component::Nccl) } else { None };
        let tensorrt =
            if has("libnvinfer-dev") || has("libnvinfer-headers-dev") { major(Component::Tensorrt) } else { None };
        let mut all = Pairs::from([("TF_NEED_CUDA", flag(self.stack.toolkit().is_some()))]);
        let Some((toolkit, root)) = self.stack.toolkit().zip(self.home()) else { return all };
        let cudnn = self.prefix(Component::Cudnn);
        let mut paths: Vec<String> =
            [Some(root.clone()), cudnn.clone(), self.prefix(Component::Nccl), Some("/usr".to_owned())]
                .into_iter()
                .flatten()
                .collect();
        paths.dedup();
        all.extend([
            ("TF_CUDA_VERSION", toolkit.series.to_string()),
            ("TF_CUDA_COMPUTE_CAPABILITIES", self.capabilities()),
            ("TF_CUDA_PATHS", paths.join(",")),
            ("CUDA_TOOLKIT_PATH", root),
            ("TF_NEED_TENSORRT", flag(tensorrt.is_some())),
            ("HERMETIC_CUDA_VERSION", hermetic(toolkit.version())),
            ("HERMETIC_CUDA_COMPUTE_CAPABILITIES", self.capabilities()),
        ]);
        let gcc = self
            .host_compiler
            .into_iter()
            .chain(self.stack.default_gcc())
            .find(|compiler| matches!(compiler, Compiler::Gcc(_)));
        let optional = [
            // Where the spec names no compiler, a project's own `cuda_clang` config decides.
            ("TF_CUDA_CLANG", self.cuda.compiler.as_ref().map(|_| flag(self.clang().is_some()))),
            ("TF_CUDNN_VERSION", major(Component::Cudnn)),
            ("HERMETIC_CUDNN_VERSION", self.stack.part(Component::Cudnn).map(|part| hermetic(&part.version))),
            ("CUDNN_INSTALL_PATH", cudnn),
            ("TF_NCCL_VERSION", nccl),
            ("TF_TENSORRT_VERSION", tensorrt),
            ("GCC_HOST_COMPILER_PATH", gcc.map(|gcc| format!("/usr/bin/{gcc}"))),
            ("CLANG_CUDA_COMPILER_PATH", self.clang().map(|major| format!("/usr/lib/llvm-{major}/bin/clang"))),
        ];
        all.extend(optional.into_iter().filter_map(|(name, value)| Some((name, value?))));
        all
    }

    /// An answer to every prompt of TensorFlow's configure.py. It still prints those whose answer is empty, and takes the
    /// end of its input for that answer.
    fn configure_answers(&self) -> Pairs {
        let clang = self.clang().or(self
            .stack
            .compilers()
            .into_iter()
            .find_map(|compiler| if let Compiler::Clang(major) = compiler { Some(major) } else { None }));
        let mut all = self.repository_variables();
        all.extend([
            ("PYTHON_BIN_PATH", self.python_program()),
            ("PYTHON_LIB_PATH", self.site_packages().unwrap_or("/usr/lib/python3/dist-packages".to_owned())),
            ("TF_NEED_CLANG", u8::from(clang.is_some()).to_string()),
            // No -march=native: what is built here must run on other machines.
            ("CC_OPT_FLAGS", "-Wno-sign-compare".to_owned()),
            ("TF_NEED_ROCM", "0".to_owned()),
            ("TF_NEED_OPENCL_SYCL", "0".to_owned()),
            ("TF_NEED_MPI", "0".to_owned()),
            ("TF_DOWNLOAD_CLANG", "0".to_owned()),
            ("TF_ENABLE_XLA", "1".to_owned()),
            ("TF_SET_ANDROID_WORKSPACE", "0".to_owned()),
        ]);
        all.extend(clang.map(|major| ("CLANG_COMPILER_PATH", format!("/usr/lib/llvm-{major}/bin/clang"))));
        let defaults = [
            ("TF_CUDA_CLANG", "0"),
            ("TF_CUDNN_VERSION", ""),
            ("HERMETIC_CUDNN_VERSION", ""),
            ("TF_NCCL_VERSION", ""),
            ("LOCAL_CUDA_PATH", ""),
            ("LOCAL_CUDNN_PATH", ""),
            ("LOCAL_NCCL_PATH", ""),
        ];
        for (name, value) in defaults {
            if self.stack.toolkit().is_some() && !all.iter().any(|(known, _)| *known == name) {
                all.push((name, value.to_owned()));
            }
        }
        all
    }

    pub fn build_env(&self) -> String {
        let exports =
            self.configure_answers().into_iter().map(|(name, value)| format!("export {name}={}", shell::quote(&value)));
        format!(
            "# shellcheck shell=sh\n# Answers for TensorFlow's configure.py, from the image's lock. Source this, and run ./configure </dev/null.\n{}{}",
            lines(exports),
            "export LD_LIBRARY_PATH=\"${LD_LIBRARY_PATH:-}\"\n"
        )
    }

    pub fn bazelrc(&self) -> String {
        let variables = self.repository_variables().into_iter().chain([("PYTHON_BIN_PATH", self.python_program())]);
        let python = self.python.iter().map(|python| &python.version.number).flat_map(|version| {
            [("TF_PYTHON_VERSION", version.to_string()), ("HERMETIC_PYTHON_VERSION", version.to_string())]
        });
        // TensorFlow's own configs set some of these as an action's variables, which a repository's alone would not override.
        let flags = |(name, value): (&str, String)| {
            let setting = shell::quote(&format!("{name}={value}"));
            format!("build:pinforge --repo_env={setting} --action_env={setting}")
        };
        let header =
            "# The versions and paths of the image's lock. Give --config=pinforge after the project's own CUDA config.";
        format!("{header}\n{}", lines(variables.chain(python).map(flags)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::Stack;
    use crate::cuda::Tables;
    use crate::model::Artifact;
    use crate::model::Ecosystem;
    use crate::model::Origin;
    use crate::spec::Cuda;
    use std::collections::BTreeMap;

    fn variables(packages: &[(&str, &str)]) -> BTreeMap<&'static str, String> {
        let packages: Vec<_> =
            packages.iter().map(|(name, version)| Artifact::new(Ecosystem::Apt, name, version, Origin::Lock)).collect();
        let tables = Tables::load(None).unwrap();
        let stack = Stack::read(packages.iter(), &Default::default(), &tables);
        Layout::new(stack, Cuda::default(), crate::model::Platform::Amd64, None, &Default::default(), &tables)
            .repository_variables()
            .into_iter()
            .collect()
    }

    #[test]
    fn bazel_gets_only_what_tensorflows_build_accepts() {
        let runtime = [
            ("cuda-nvcc-11-8", "11.8.89-1"),
            ("libcudnn8", "8.9.7.29-1"),
            ("libnccl2", "2.16.5-1"),
            ("libnvinfer8", "8.6.1.6-1"),
        ];
        let settings = variables(&runtime);
        assert_eq!(
            ["HERMETIC_CUDA_VERSION", "HERMETIC_CUDNN_VERSION", "TF_NEED_TENSORRT"].map(|name| &settings[name]),
            ["11.8", "8.9.7.29", "0"]
        );
        assert!(!settings.contains_key("TF_NCCL_VERSION") && !settings.contains_key("TF_CUDA_CLANG"));
        let settings =
            variables(&[&runtime[..], &[("libnccl-dev", "2.16.5-1"), ("libnvinfer-dev", "8.6.1.6-1")]].concat());
        assert_eq!(
            ["TF_NCCL_VERSION", "TF_TENSORRT_VERSION", "TF_NEED_TENSORRT"].map(|name| &settings[name]),
            ["2", "8", "1"]
        );
    }
}
