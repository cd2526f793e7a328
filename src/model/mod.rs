//! Checked values that every other module shares. Nothing here reads a file or asks a server.

mod address;
mod arch;
mod artifact;
mod checked;
mod compiler;
mod context;
mod digest;
mod fetches;
mod framework;
mod image;
pub mod limits;
mod name;
mod number;
mod os;
mod platform;
mod python;
mod reference;
mod resources;
mod secret;
mod timestamp;
mod variables;
pub mod wording;

pub use address::{Address, is_loopback};
pub use arch::{Arch, built_for};
pub use artifact::{Artifact, Ecosystem, Origin};
pub use checked::made_of;
pub(crate) use checked::{as_string, checked_string};
pub use compiler::Compiler;
pub use context::{CondaPrefix, Content, FileMode, Files, Ownership};
pub use digest::{Hasher, Sha256};
pub use fetches::{
    CargoRefKind, Crate, FetchForm, GitAddress, GitCrates, GitRef, LockedGitCrates, Patch, StepFetch, StepFetches,
    Submodules,
};
pub use framework::{FrameworkName, is_cpu_build_of_conda};
pub use image::{Blob, ImageConfig, ImageRecord, LayerSize, Manifest, Packaging};
pub use name::{
    ImagePath, Line, Name, PackageName, Suite, UnlockedName, User, VariableName, Variables, distinct, is_variable_name,
    slug,
};
pub use number::{Number, Operator, Range};
pub use os::{Os, Release};
pub use platform::Platform;
pub use python::{Exclusion, Installation, Libc, Provider, PythonVersion, distribution_of};
pub use reference::Reference;
pub use resources::{CacheFolder, Gpus, Mount, Port, RunAs, Size};
pub use secret::{KnownSecrets, has_credentials, has_query, mask, redact, without_credentials};
pub use timestamp::Timestamp;
pub use variables::{KnownVariables, RuleVariable};
