//! Asking an engine for GPUs, through CDI or NVIDIA's hook, and what its refusal means.

use bollard::models::DeviceRequest;

use super::{Engine, gpus};
use crate::diagnostic::{Code, Diagnostic};
use crate::model::Gpus;

const NVIDIA: &str = "nvidia.com/gpu";
/// Its Docker-compatible API drops every request for a device before this release, and says nothing.
const PODMAN_WITH_CDI: [u32; 2] = [5, 4];

/// Why a container did not get its GPUs.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Obstacle {
    /// The engine has no toolkit, or knows no such device.
    NothingToGive,
    /// The toolkit finds no driver, or the driver no GPU.
    NoDriver,
    Refusal,
}

impl Obstacle {
    /// From the words of moby, Podman, the CDI library and libnvidia-container, which give no other sign.
    fn of(words: &str) -> Option<Self> {
        let signs = [
            ("could not select device driver", Self::NothingToGive),
            ("failed to discover gpu vendor", Self::NothingToGive),
            ("cdi spec not found", Self::NothingToGive),
            ("unresolvable cdi devices", Self::NothingToGive),
            ("unknown device", Self::NothingToGive),
            ("driver not loaded", Self::NoDriver),
            ("load library failed: libnvidia-ml", Self::NoDriver),
            ("error_library_not_found", Self::NoDriver),
            ("no adapters were found", Self::NoDriver),
            ("no cuda-capable device", Self::NoDriver),
            ("failed to stat cdi host device", Self::NoDriver),
            ("nvidia", Self::Refusal),
            ("libcuda", Self::Refusal),
            ("hook", Self::Refusal),
            ("cdi ", Self::Refusal),
        ];
        let words = words.to_lowercase();
        signs.into_iter().find(|(sign, _)| words.contains(sign)).map(|(_, obstacle)| obstacle)
    }
}

/// The names that `nvidia-ctk cdi generate` gives to these GPUs. A count beyond `most` gives one name too many.
fn cdi_names(gpus: &Gpus, most: usize) -> Vec<String> {
    match gpus {
        Gpus::All | Gpus::Auto => vec![format!("{NVIDIA}=all")],
        Gpus::Count(count) => (0..*count).take(most + 1).map(|index| format!("{NVIDIA}={index}")).collect(),
        Gpus::Devices(ids) => ids.split(',').map(|id| format!("{NVIDIA}={}", id.trim())).collect(),
        Gpus::Cdi(devices) => devices.iter().map(ToString::to_string).collect(),
    }
}

impl Engine {
    /// The CDI devices that it lists. Podman, and Docker before 28.2, list none even where they have some.
    pub fn cdi_devices(&self) -> Result<Vec<String>, Diagnostic> {
        let devices = self.info()?.discovered_devices.iter().flatten();
        Ok(devices
            .filter(|device| device.source.as_deref() == Some("cdi"))
            .filter_map(|device| device.id.clone())
            .collect())
    }

    pub(super) fn device_request(&self, gpus: &Gpus) -> Result<DeviceRequest, Diagnostic> {
        const MOST_GPUS: usize = 1024;
        if self.is_podman && !self.is_at_least(PODMAN_WITH_CDI) {
            return Err(Diagnostic::error(Code::NoGpu, format!("Podman {} cannot be asked for a GPU", self.version))
                .help("upgrade to Podman 5.4 or later, or use `podman run --device nvidia.com/gpu=all` on the built image"));
        }
        let names = cdi_names(gpus, MOST_GPUS);
        let is_listed = || self.cdi_devices().map(|listed| names.iter().all(|name| listed.contains(name)));
        let (count, device_ids) = match gpus {
            Gpus::Count(0) => (Some(0), None),
            Gpus::All | Gpus::Auto if !self.is_podman && !is_listed()? => (Some(-1), None),
            Gpus::Count(count) if !self.is_podman && !is_listed()? => (Some(i64::from(*count)), None),
            Gpus::Devices(ids) if !self.is_podman && !is_listed()? => {
                (None, Some(ids.split(',').map(str::to_owned).collect()))
            }
            _ => {
                return Ok(DeviceRequest {
                    driver: Some("cdi".to_owned()),
                    device_ids: Some(names),
                    ..Default::default()
                });
            }
        };
        Ok(DeviceRequest { count, device_ids, capabilities: Some(vec![vec!["gpu".to_owned()]]), ..Default::default() })
    }

    /// What the engine's `words` mean for a container that asked for GPUs, if they are about those.
    pub(super) fn gpu_failure(&self, words: &str) -> Option<Diagnostic> {
        let absent = || {
            Diagnostic::error(Code::NoGpu, format!("the engine has no GPU to give: {words}")).help(
                "install NVIDIA's driver and Container Toolkit on the engine's machine; CDI devices also need `nvidia-ctk cdi generate`",
            )
        };
        let help = match Obstacle::of(words)? {
            Obstacle::NothingToGive => return Some(absent()),
            Obstacle::NoDriver if !self.is_local() || gpus::on_host().is_empty() => return Some(absent()),
            Obstacle::NoDriver => {
                "nvidia-smi finds the driver and the engine does not, as happens where it runs in a snap or a virtual machine"
            }
            Obstacle::Refusal if words.contains("unsatisfied condition") => {
                "the image's NVIDIA_REQUIRE_CUDA asks for more than this machine has: upgrade the driver, or take a base with an older CUDA"
            }
            Obstacle::Refusal => {
                "check that `nvidia-smi` works on the engine's machine; after a change of driver, restart that machine and run `nvidia-ctk cdi generate` again"
            }
        };
        // The hook's own words come last, after those of each program that passed them on.
        let own =
            words.split_once("stderr: ").map(|(_, own)| own.trim()).filter(|own| !own.is_empty()).unwrap_or(words);
        Some(Diagnostic::error(Code::GpuRefused, format!("the container was refused the GPU: {own}")).help(help))
    }
}

#[cfg(test)]
mod tests {
    use super::Obstacle::{self, NoDriver, NothingToGive, Refusal};

    #[test]
    fn a_missing_gpu_is_told_from_one_that_refuses() {
        for (words, meaning) in [
            (r#"could not select device driver "" with capabilities: [[gpu]]"#, Some(NothingToGive)),
            ("failed to discover GPU vendor from CDI: no known GPU vendor found", Some(NothingToGive)),
            ("CDI device injection failed: unresolvable CDI devices nvidia.com/gpu=all", Some(NothingToGive)),
            ("nvidia-container-cli: device error: 999: unknown device", Some(NothingToGive)),
            ("nvidia-container-cli: initialization error: nvml error: driver not loaded", Some(NoDriver)),
            (
                "nvidia-container-cli: initialization error: load library failed: libnvidia-ml.so.1: cannot open",
                Some(NoDriver),
            ),
            (
                "nvidia-container-cli: initialization error: WSL environment detected but no adapters were found",
                Some(NoDriver),
            ),
            ("nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.6", Some(Refusal)),
            ("nvidia-container-cli: initialization error: nvml error: driver/library version mismatch", Some(Refusal)),
            ("nvidia-container-cli: mount error: file creation failed: libnvidia-ml.so.1: file exists", Some(Refusal)),
            ("network absent not found", None),
        ] {
            assert_eq!(Obstacle::of(words), meaning, "{words}");
        }
    }
}
