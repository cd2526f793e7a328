//! The frameworks that the CUDA tables know.

use std::fmt;

use super::as_string;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FrameworkName {
    Tensorflow,
    Jax,
    Torch,
}

impl std::str::FromStr for FrameworkName {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "tensorflow" => Ok(Self::Tensorflow),
            "jax" | "jaxlib" => Ok(Self::Jax),
            "torch" | "pytorch" => Ok(Self::Torch),
            _ => Err(format!(
                "`{text}` is not a known framework; {}",
                crate::model::wording::suggest(text, ["tensorflow", "jax", "torch"])
            )),
        }
    }
}

/// Also the name of its Python module.
impl fmt::Display for FrameworkName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Tensorflow => "tensorflow",
            Self::Jax => "jax",
            Self::Torch => "torch",
        })
    }
}

as_string!(FrameworkName);

/// Whether a conda package is torch, JAX or TensorFlow in a build without CUDA. Their makers say so in the build's name.
pub fn is_cpu_build_of_conda(name: &str, build: &str) -> bool {
    matches!(name, "pytorch" | "jaxlib" | "tensorflow-base") && build.split('_').any(|part| part == "cpu")
}
