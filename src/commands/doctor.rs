//! The facts that a bug report asks for.

use anyhow::Result;

use super::{Context, Findings};
use crate::container::engine::{Engine, LazyEngine, gpus};
use crate::cuda::Component;
use crate::lock::inventory::Inspector;
use crate::model::{redact, wording};
use crate::project::Project;

pub type Facts = Vec<(&'static str, String)>;

const NONE: &str = "none";

pub fn of_machine(engine: &LazyEngine) -> Facts {
    let describe = |engine: &Engine| {
        let devices = match engine.cdi_devices() {
            Ok(devices) if devices.is_empty() => String::new(),
            Ok(devices) => format!(", with {}", wording::some_of(devices, 4)),
            Err(failure) => format!(", but {}", failure.message),
        };
        format!(
            "{} {} at {}{devices}",
            if engine.is_podman { "Podman" } else { "Docker" },
            engine.version,
            redact(&engine.address)
        )
    };
    let os = crate::host::system::distribution().map_or(std::env::consts::OS.to_owned(), |os| os.to_string());
    let gpus = gpus::on_host();
    let model = |gpu: &gpus::Gpu| {
        format!(
            "{}, {}{}",
            gpu.name,
            gpu.memory,
            gpu.capability.as_ref().map_or(String::new(), |number| format!(", compute capability {number}"))
        )
    };
    vec![
        ("pinforge", env!("CARGO_PKG_VERSION").to_owned()),
        ("Host", format!("{os}, {}", std::env::consts::ARCH)),
        ("Engine", engine.get().map_or_else(|diagnostic| diagnostic.message.clone(), describe)),
        ("GPU", if gpus.is_empty() { NONE.to_owned() } else { wording::join(gpus.iter().map(model), "; ") }),
        ("Driver", gpus.first().map_or(NONE.to_owned(), |gpu| gpu.driver.to_string())),
    ]
}

/// The programs are asked in the image itself. CUDA's parts are the lock's, which the smoke tests hold the image to.
pub fn of_environment(context: &Context, name: &str, findings: &mut Findings) -> Result<Facts> {
    let (plan, image) = super::build::image(context, &Project::nearest()?, name, findings)?;
    let (inspector, layout) = (Inspector::new(context.engine.get()?, &image)?, Some(&plan.locked.layout));
    let ask = |programs: &str, otherwise: &str| -> Result<String> {
        // Two names of one program are asked once.
        let script = format!(
            r#"for name in {programs}; do
                 path=$(command -v $name) && path=$(readlink -f "$path") || continue
                 case " ${{seen:-}} " in *" $path "*) continue ;; esac
                 seen="${{seen:-}} $path"
                 timeout 20 $name --version 2>/dev/null | grep -m1 . || echo '{otherwise}'
               done"#
        );
        Ok(inspector
            .ask(&script)?
            .map(|said| wording::join(said.lines(), "; "))
            .filter(|said| !said.is_empty())
            .unwrap_or(NONE.to_owned()))
    };
    // A compiler that a list names with its version has no plain name.
    let locked = layout.iter().flat_map(|layout| layout.stack.compilers()).map(|compiler| format!(" {compiler}"));
    let compilers = format!("gcc clang{}", wording::join(locked, ""));
    let mut facts = vec![
        ("Environment", format!("{} on {}", plan.target.environment.id, plan.target.platform)),
        ("Image", image.id.clone()),
        ("OS", inspector.os()?.map_or(NONE.to_owned(), |os| os.to_string())),
        ("Compiler", ask(&compilers, "")?),
        ("Python", ask("python3", "")?),
        ("Bazel", ask("bazel", "bazelisk, which takes the version from .bazelversion")?),
    ];
    if let Some(stack) = layout.map(|layout| &layout.stack) {
        facts.push(("CUDA", stack.toolkit().map_or(NONE.to_owned(), |toolkit| toolkit.version().to_string())));
        let parts = [
            ("ptxas", Component::Ptxas),
            ("cuDNN", Component::Cudnn),
            ("NCCL", Component::Nccl),
            ("TensorRT", Component::Tensorrt),
        ];
        facts.extend(parts.map(|(name, component)| {
            (name, stack.part(component).map_or(NONE.to_owned(), |part| format!("{} ({})", part.version, part.package)))
        }));
    }
    Ok(facts)
}
