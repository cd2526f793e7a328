//! The tests that follow from a locked CUDA stack, for whichever parts it has.

use super::{CANNOT_RUN, Expect, FILES, File, Test};
use crate::cuda::{Component, Layout, Part, ToolkitKind};
use crate::formats::shell;
use crate::model::wording::join;
use crate::model::{Arch, Number};

macro_rules! probe {
    ($name:literal) => {
        ($name.to_owned(), include_bytes!(concat!("../../../data/probes/", $name)).to_vec())
    };
}

pub fn tests(layout: &Layout) -> Vec<Test> {
    let stack = &layout.stack;
    let mut tests = Vec::new();
    if let Some((toolkit, build)) = stack.toolkit().and_then(|toolkit| Some((toolkit, toolkit.ptxas.as_ref()?))) {
        let expect =
            Expect::Version { after: ", V", locked: build.0.clone(), range: layout.cuda.ptxas.as_deref().cloned() };
        tests.push(Test::built_in(format!("ptxas is {}", build.0), "ptxas --version", expect));
        let libdevice = layout.home().map(|root| format!("ls {}/nvvm/libdevice/libdevice*.bc", shell::quote(&root)));
        // conda has it in a package that ptxas alone does not need.
        let should_have_it = toolkit.kind != ToolkitKind::Conda || toolkit.has_nvcc;
        tests.extend(
            libdevice
                .filter(|_| should_have_it)
                .map(|script| Test::built_in("libdevice is found", script, Expect::Success)),
        );
        tests.extend(layout.cuda.archs.iter().map(|arch| compiles(layout, arch.value)));
    }
    tests.extend(as_projects_build(layout));
    let cudnn = stack.part(Component::Cudnn);
    tests.extend(cudnn.into_iter().flat_map(|cudnn| cudnn_versions(layout, cudnn)));
    for framework in stack.frameworks(None) {
        let script = format!(
            "{} -c 'import {name}; print({name}.__version__)'",
            shell::quote(&layout.python_program()),
            name = framework.name
        );
        tests.push(Test::built_in(format!("{} imports", framework.name), script, Expect::Success));
    }

    let archs: Vec<Arch> = layout.cuda.archs.iter().map(|arch| arch.value).collect();
    if let Some(compile) = compiler(layout, &archs) {
        let on_gpu = |name: &str, source: File, flags: String| {
            let script = format!("{compile} -o probe {FILES}/{}{flags} && ./probe", source.0);
            Test {
                gpu: true,
                files: vec![source],
                ..Test::built_in(name, script, Expect::Holds("results are right".to_owned()))
            }
        };
        tests.push(on_gpu("a kernel runs on the GPU", probe!("kernel.cu"), String::new()));
        if let Some(cudnn) = cudnn.filter(|cudnn| has_header(layout, cudnn)) {
            let prefix = layout.prefix(Component::Cudnn).filter(|prefix| prefix != "/usr");
            let paths = join(
                prefix
                    .map(|prefix| format!(" -I {0}/include -L {0}/lib -Xlinker -rpath={0}/lib", shell::quote(&prefix))),
                "",
            );
            let flags = format!("{paths} -Xlinker -l:libcudnn.so.{}", cudnn.version.major());
            tests.push(on_gpu("a cuDNN convolution runs on the GPU", probe!("convolution.cu"), flags));
        }
    }
    tests
}

/// What the build files of projects do with a toolkit. An nvcc that JAX brings for its ptxas is left alone.
fn as_projects_build(layout: &Layout) -> Vec<Test> {
    let (stack, arch) = (&layout.stack, layout.cuda.archs.first().map(|arch| arch.value));
    let is_chosen = stack.toolkit().is_some_and(|toolkit| toolkit.kind != ToolkitKind::Wheels || arch.is_some());
    // Among NVIDIA's packages, the runtime's headers have one of their own.
    let has_headers = stack.toolkit().is_some_and(|toolkit| toolkit.kind != ToolkitKind::Nvidia)
        || stack.packages.keys().any(|name| name.starts_with("cuda-cudart-dev"));
    let Some(compile) =
        compiler(layout, arch.as_slice()).filter(|_| is_chosen && has_headers && layout.host_compiler.is_some())
    else {
        return Vec::new();
    };
    let test = |name: &str, file: File, script: String| Test {
        files: vec![file],
        ..Test::built_in(name, script, Expect::Success)
    };
    let link = format!(
        r#"cc=${{CC:-cc}}; command -v "${{cc%% *}}" >/dev/null || {{ echo 'it needs a `cc` in the image'; exit {CANNOT_RUN}; }}
           $cc -I"$CUDA_HOME/include" {FILES}/host.c -L"$CUDA_HOME/lib64" -lcudart ${{LDFLAGS:-}} -o host && ./host"#
    );
    let mut tests = vec![
        test(
            "half precision compiles",
            probe!("half.cu"),
            format!("{compile} -I\"$CUDA_HOME/include\" -c -o half.o {FILES}/half.cu"),
        ),
        test("a host program links to cudart in $CUDA_HOME", probe!("host.c"), link),
    ];
    let of_others = stack.conda.iter().chain(&stack.wheels).filter(|package| package.name == "cmake");
    let mut versions =
        of_others.map(|package| &package.version).chain(stack.packages.get("cmake").map(|own| &own.upstream));
    // CMake has had the module since 3.17.
    if versions
        .next()
        .and_then(|version| Number::leading(version))
        .is_some_and(|own| (own.major(), own.minor()) >= (3, 17))
    {
        let script = format!(
            r"command -v make >/dev/null || export CMAKE_GENERATOR=Ninja
              command -v make >/dev/null || command -v ninja >/dev/null || {{ echo 'it needs make or ninja in the image'; exit {CANNOT_RUN}; }}
              printf '%s\n' 'cmake_minimum_required(VERSION 3.17)' 'project(probe C)' 'find_package(CUDAToolkit REQUIRED)' >CMakeLists.txt
              cmake -B build ."
        );
        tests.push(Test::built_in("CMake finds the toolkit", script, Expect::Success));
    }
    tests
}

/// The command that compiles and links CUDA for these architectures, if the image has a whole compiler.
fn compiler(layout: &Layout, archs: &[Arch]) -> Option<String> {
    layout.stack.toolkit().filter(|toolkit| toolkit.has_nvcc)?;
    let Some(major) = layout.clang() else {
        let flags = archs.iter().map(|arch| format!(" -gencode arch=compute_{},code={arch}", arch.digits()));
        return Some(format!("nvcc{}", join(flags, "")));
    };
    let root = shell::quote(&layout.home()?);
    let flags = archs.iter().map(|arch| {
        format!(" --cuda-gpu-arch=sm_{0}{1}", arch.digits(), if arch.is_ptx { " --cuda-include-ptx=all" } else { "" })
    });
    Some(format!(
        "clang++-{major} --cuda-path={root} -L {root}/lib64 -L {root}/lib -Wl,--no-as-needed -lcudart{}",
        join(flags, "")
    ))
}

fn compiles(layout: &Layout, arch: Arch) -> Test {
    let name = format!("a kernel compiles for {arch}");
    match compiler(layout, &[arch]) {
        Some(compile) => Test {
            files: vec![probe!("kernel.cu")],
            ..Test::built_in(name, format!("{compile} -o probe {FILES}/kernel.cu"), Expect::Success)
        },
        // ptxas alone, as in the wheels before CUDA 13, takes PTX for the oldest target that it knows.
        None => {
            let ptx = r"printf '.version 6.3\n.target sm_50\n.address_size 64\n.visible .entry probe() { ret; }\n' >probe.ptx";
            Test::built_in(
                name,
                format!("{ptx} && ptxas --gpu-name sm_{} --output-file probe.cubin probe.ptx", arch.digits()),
                Expect::Success,
            )
        }
    }
}

fn has_header(layout: &Layout, cudnn: &Part) -> bool {
    let stem = format!("libcudnn{}-", cudnn.version.major());
    cudnn.is_wheel
        || (cudnn.prefix.is_some() && cudnn.package == "cudnn")
        || layout.stack.packages.keys().any(|name| {
            name.strip_prefix(&stem).is_some_and(|rest| rest.starts_with("dev") || rest.starts_with("headers"))
        })
}

fn cudnn_versions(layout: &Layout, cudnn: &Part) -> Vec<Test> {
    let (version, major) = (cudnn.version.cut(3), cudnn.version.major());
    let expect = || Expect::Version { after: "", locked: version.clone(), range: None };
    // A conda prefix is not on the loader's path: what is built there names it.
    let library =
        format!("{}libcudnn.so.{major}", join(cudnn.prefix.iter().map(|prefix| format!("{prefix}/lib/")), ""));
    let load = format!(
        "if command -v python3 >/dev/null && python3 -c 'import ctypes' 2>/dev/null; then python3 {FILES}/cudnn_version.py {library}
         elif command -v cc >/dev/null && [ -e /usr/include/dlfcn.h ]; then cc -o load {FILES}/cudnn_version.c -ldl && ./load {library}
         else echo 'loading it needs Python or a C compiler in the image'; exit {CANNOT_RUN}; fi"
    );
    let files = vec![probe!("cudnn_version.py"), probe!("cudnn_version.c")];
    let mut tests = vec![Test { files, ..Test::built_in(format!("cuDNN {version} loads"), load, expect()) }];
    if has_header(layout, cudnn)
        && let Some(prefix) = layout.prefix(Component::Cudnn)
    {
        let include = shell::quote(&format!("{prefix}/include"));
        let script = format!(
            r"for header in {include}/cudnn_version.h {include}/*-linux-gnu/cudnn_version.h {include}/cudnn.h; do [ ! -e $header ] || break; done
              sed -nE 's/^#define CUDNN_(MAJOR|MINOR|PATCHLEVEL) +([0-9]+).*/\2/p' $header | paste -sd ."
        );
        tests.push(Test::built_in(format!("cuDNN's header is {version}"), script, expect()));
    }
    tests
}
