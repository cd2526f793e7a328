//! The keys of `pinforge.yaml`. The JSON Schema and docs/spec.md are generated from these types and their comments.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Text;
use crate::diagnostic::Code;
use crate::formats::yaml::de::{Either, Ordered, Spanned};
use crate::model::{
    Address, Arch, FrameworkName, ImagePath, Line, Name, Number, PackageName, Platform, Provider, PythonVersion, Range,
    Reference, Release, Sha256, Suite, Timestamp, UnlockedName, User, VariableName,
};

/// The top of the file.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[expect(
    dead_code,
    reason = "the version and the environments are read from the tree first, and stand here for the schema"
)]
pub struct Spec {
    /// The format of this file: 1.
    pub version: Spanned<u32>,
    /// The environments, by name.
    #[serde(default)]
    pub environments: Ordered<Name, Environment>,
    /// The jobs that `pinforge job` runs, by name.
    #[serde(default)]
    pub jobs: Ordered<Name, Job>,
    /// The folder whose templates replace the built-in ones. Default: `templates`.
    pub templates: Option<Text>,
    /// A folder of CUDA tables whose rows extend the built-in ones.
    pub tables: Option<Text>,
}

/// One image, or with `matrix` several.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Environment {
    /// Another environment whose keys this one starts with. Lists append, maps merge, other values replace, and null removes. `tag` and `internal` are not inherited, and `base` is replaced whole.
    pub extends: Option<Name>,
    /// Axes and their values. Each combination is a cell, and `{{axis}}` in any value stands for the cell's. A value may be a map with a `name`, read as `{{axis.key}}`. `exclude` lists combinations to drop.
    #[schemars(with = "Option<std::collections::BTreeMap<String, Option<Vec<serde_json::Value>>>>")]
    pub matrix: Option<serde::de::IgnoredAny>,
    /// A Linux image, or a map. `apt` needs one with dpkg, such as Debian or Ubuntu, and `rpm` one with rpm, such as AlmaLinux.
    pub base: Option<Spanned<Either<Reference, Base>>>,
    /// `linux/amd64` (the default) and `linux/arm64`.
    pub platforms: Vec<Platform>,
    /// Only a stage for other environments: never tagged or pushed alone.
    pub internal: bool,
    /// The image's name. Default: `<project folder>-<environment>`, with the cell or `latest` as its tag.
    pub tag: Option<Spanned<Reference>>,
    /// The framework that must run here, as `tensorflow==2.17.0`, or a map. Default: read from the locked wheels.
    pub framework: Option<Spanned<Either<String, Framework>>>,
    /// Debian packages and their sources.
    pub apt: Apt,
    /// rpm packages and their sources.
    pub rpm: Option<Spanned<Rpm>>,
    /// conda packages and their channels.
    pub conda: Option<Spanned<Conda>>,
    /// One Python, or a list of them with the first on PATH.
    #[schemars(schema_with = "one_or_many::<Python>")]
    pub python: Vec<Spanned<Python>>,
    /// Files to download by hash.
    pub tools: Vec<Spanned<Tool>>,
    /// What the CUDA stack must be, and where it must run.
    pub cuda: Option<Spanned<Cuda>>,
    /// Findings to accept.
    pub allow: Vec<Spanned<Allow>>,
    /// Variables of the image, set in this order before the steps. `$NAME` and `${NAME}` expand as in a Dockerfile; `\$` is a dollar sign.
    pub env: Ordered<VariableName, Spanned<Line>>,
    /// The working directory of the steps and of the image.
    pub workdir: Option<ImagePath>,
    /// The image's user, set after the steps, which run as root. Default: the base's.
    pub user: Option<User>,
    /// The image's labels.
    pub labels: Ordered<Line, Line>,
    /// The image's entrypoint: a list of words, or text for `sh -c`.
    pub entrypoint: Option<Either<String, Vec<String>>>,
    /// The image's default command: a list of words, or text for `sh -c`.
    pub cmd: Option<Either<String, Vec<String>>>,
    /// Install `ccache` or `sccache`, have steps, `run` and `job` compile through it, and keep its folder.
    pub compiler_cache: Option<Spanned<CompilerCache>>,
    /// What to do after the packages, wheels and tools are installed.
    pub steps: Vec<Spanned<Step>>,
    /// What must hold before the image is tagged.
    pub tests: Vec<Spanned<Test>>,
}

fn one_or_many<T: JsonSchema>(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    generator.subschema_for::<Option<Either<T, Vec<T>>>>()
}

/// A base that is not an image. Give one key.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Base {
    /// `debian/bookworm` or `debian/trixie`, made from the archive alone.
    pub bootstrap: Option<Release>,
    /// Another environment's finished image, as `NAME` or `NAME:cell`.
    pub environment: Option<String>,
}

/// A framework in full.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Framework {
    /// `tensorflow`, `jax` or `torch`.
    pub name: FrameworkName,
    /// Its release.
    pub version: Number,
    /// `source` if it is compiled here, which turns its errors into warnings. Default: `wheel`.
    #[serde(default)]
    pub from: FrameworkOrigin,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum FrameworkOrigin {
    #[default]
    Wheel,
    Source,
}

/// The `apt` key of an environment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Apt {
    /// Repositories beside those of the base. One over HTTPS adds ca-certificates, so that the image can read it.
    pub sources: Vec<Spanned<Source>>,
    /// Package lists, as paths or maps. Each becomes a layer, in this order, and all are solved together.
    pub manifests: Vec<Spanned<Either<String, Manifest>>>,
    /// More entries, written as in a list. They make the last package layer.
    pub packages: Vec<Text>,
    /// Packages that may go below the base's version.
    pub allow_downgrade: Vec<PackageName>,
    /// Packages that may change although the base holds them.
    pub allow_held_change: Vec<PackageName>,
    /// Packages that a step changes, so that the image may differ from the lock in them. `"*"` stands for all.
    pub unlocked: Vec<UnlockedName>,
    /// A time such as `20250520T000000Z`. Sources that have a snapshot service are read as they were then.
    pub snapshot: Option<Timestamp>,
}

/// The `rpm` key of an environment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Rpm {
    /// Repositories beside those of the base.
    pub sources: Vec<Spanned<RpmSource>>,
    /// Sources that the base has and leaves disabled, such as `powertools` or `crb`.
    pub enable: Vec<Text>,
    /// Package lists, as paths or maps, with entries as dnf takes them. Each becomes a layer, in this order, and all are solved together.
    pub manifests: Vec<Spanned<Either<String, Manifest>>>,
    /// More entries, written as in a list. They make the last package layer.
    pub packages: Vec<Text>,
    /// The streams of modules, each as `NAME:STREAM`.
    pub modules: Vec<Text>,
    /// Install what packages only recommend. Default: as the base's dnf does.
    pub weak: Option<bool>,
    /// Packages that a step changes, so that the image may differ from the lock in them. `"*"` stands for all.
    pub unlocked: Vec<UnlockedName>,
}

/// A repository of rpms: a preset, or a name, an address and a key.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RpmSource {
    /// `nvidia-cuda`. `url` and `key` override the preset's.
    pub preset: Option<Spanned<Name>>,
    /// What the lock calls it. It takes the place of a source of the base that has this name.
    pub name: Option<Name>,
    /// The folder that holds `repodata`. It may name `$releasever` and `$basearch`.
    pub url: Option<String>,
    /// A file of the project with the public keys that sign its packages.
    pub key: Option<Text>,
    /// A package of a source with a lower number wins, even over a newer one. Default: 99.
    pub priority: Option<u32>,
    /// Addresses that keep the files which it drops, under the same paths.
    pub vaults: Vec<Address>,
}

/// A repository: a preset, or a name, an address, a suite and a key.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Source {
    /// `nvidia-cuda`, `deadsnakes`, `llvm-N`, `debian-non-free` or `debian-backports`. Other keys override the preset's.
    pub preset: Option<Spanned<Name>>,
    /// What the lock calls it.
    pub name: Option<Name>,
    /// Its address, without credentials.
    pub url: Option<Address>,
    /// A suite under `dists/`, or a folder ending in `/` for a flat repository.
    pub suite: Option<Suite>,
    /// The components of a suite. Default: `main`.
    pub components: Vec<Suite>,
    /// The project's file with the public key that signs it, armoured or binary.
    pub key: Option<Text>,
    /// A snapshot service that keeps its old files, under `<address>/<time>/`.
    pub snapshots: Option<Address>,
}

/// A package list for some platforms only.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    /// The list's file.
    pub path: Text,
    /// The platforms that take it. Default: all.
    #[serde(default)]
    pub platforms: Vec<Platform>,
}

/// The `conda` key of an environment.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Conda {
    /// environment.yml files, whose `pip:` parts are locked as Python requirements, or lists with one request a line. Also a pixi.toml or pyproject.toml of pixi, a conda-lock.yml, and `@EXPLICIT` lists.
    pub files: Vec<Text>,
    /// The environment to take from a pixi workspace among `files`. Default: `default`.
    pub environment: Option<Text>,
    /// Names or addresses, the most preferred first. Those of `files` come after them. Default: `conda-forge`.
    pub channels: Vec<Text>,
    /// More requests, such as `cuda-nvcc=12.9`.
    pub packages: Vec<Text>,
    /// The folder that they go to, which is put on PATH. Default: `/opt/conda`.
    pub prefix: Option<Text>,
}

/// An interpreter, and its locked packages.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Python {
    /// Such as `3.11`, or `3.13t` for a free-threaded build. Default: the one that `from` gives.
    pub version: Option<Spanned<PythonVersion>>,
    /// `apt` for the distribution's package, also where that is an rpm; `conda`; or `base` for the Python on the base's PATH, whose packages stay wherever they fit. Default: `conda` if the `conda` key brings a Python, and else `apt`.
    pub from: Option<Spanned<Provider>>,
    /// A folder with a pyproject.toml, a setup.py or a setup.cfg. Its uv.lock or poetry.lock, or its uv workspace's lock, decides the versions.
    pub project: Option<Text>,
    /// The project's dependency groups to install.
    pub groups: Vec<Text>,
    /// The project's extras to install.
    pub extras: Vec<Text>,
    /// Requirements files as pip reads them, and pylock.toml files.
    pub requirements: Vec<Text>,
    /// More requirements. `git+URL@ref`, `./folder` and `-e ./folder` are built in the image.
    pub packages: Vec<Text>,
    /// Requirements that replace whatever else asks for their packages.
    pub overrides: Vec<Text>,
    /// Packages that are never installed, whatever needs them. `NAME/*` installs NAME without its needs, as `--no-deps` does.
    pub exclude: Vec<crate::model::Exclusion>,
    /// More indexes.
    pub indexes: Vec<Spanned<Index>>,
    /// Packages that a step replaces, so that the image may differ from the lock in them.
    pub unlocked: Vec<Name>,
    /// A date such as `2026-06-01`, or a time. Files that were uploaded later are not chosen.
    pub exclude_newer: Option<Text>,
    /// For a package, the modules that `check --deep` follows and `build` imports, or `[]` for none. Default: one module of each requested package.
    pub imports: Ordered<Name, Vec<Text>>,
    /// Packages to build from their sdist even if they have a wheel. Such a build sees all the locked wheels.
    pub from_source: Vec<Name>,
    /// The folder of a venv. Default for apt's Python: `/opt/venv`, and `/opt/venv-<version>` for further ones. Any other Python gets a venv only if this is set.
    pub venv: Option<ImagePath>,
}

/// A Python index.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Index {
    /// Its address, without credentials.
    pub url: Address,
    /// The packages that come from it and from no other. Default: it is searched for every package.
    #[serde(default)]
    pub packages: Vec<Name>,
}

/// A program or an archive from an address.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tool {
    /// What the lock calls it.
    pub name: Name,
    /// Its version, for `list` and SBOMs.
    pub version: Option<Name>,
    /// Its address, if one file serves every platform.
    pub url: Option<Address>,
    /// That file's hash.
    pub sha256: Option<Sha256>,
    /// A file for each platform.
    #[serde(default)]
    pub platforms: Ordered<Platform, Download>,
    /// Unpack it, as a tar or zip archive, into the folder `dest`.
    #[serde(default)]
    pub extract: bool,
    /// How many leading folders to drop from the archive's paths.
    #[serde(default)]
    pub strip: u32,
    /// Where it goes. A file is made executable.
    pub dest: ImagePath,
}

/// One platform's file of a tool.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Download {
    /// Its address.
    pub url: Address,
    /// Its hash.
    pub sha256: Sha256,
}

/// The `cuda` key of an environment. Each key is optional.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Cuda {
    /// The toolkit's release, as `12.3`, `12.3.2` or a range.
    pub version: Option<Spanned<Range>>,
    /// The range of ptxas builds, as `>=12.3.107`.
    pub ptxas: Option<Spanned<Range>>,
    /// The range of cuDNN versions.
    pub cudnn: Option<Spanned<Range>>,
    /// The range of NCCL versions.
    pub nccl: Option<Spanned<Range>>,
    /// The range of TensorRT versions.
    pub tensorrt: Option<Spanned<Range>>,
    /// `nvcc` (the default) or `clang-N`.
    pub compiler: Option<Spanned<crate::model::Compiler>>,
    /// The compiler that nvcc calls, as `gcc-12` or `clang-17`. Default: the image's `gcc`.
    pub host_compiler: Option<Spanned<crate::model::Compiler>>,
    /// What to compile for, as `sm_80` or `compute_90`.
    pub archs: Vec<Spanned<Arch>>,
    /// The GPUs where it must run, by name or compute capability.
    pub runs_on: Vec<Text>,
    /// The oldest driver there.
    pub driver: Option<Spanned<Number>>,
}

/// A finding that the project accepts. It is then shown as a note.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Allow {
    /// Its [code](codes.md). An error that leaves nothing to lock cannot be allowed.
    pub code: Code,
    /// Why it does no harm here.
    pub reason: String,
}

/// A step of the build: `run`, `copy` or `workdir`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Step {
    /// A script for `sh -e`.
    pub run: Option<Text>,
    /// Files to copy into the image.
    pub copy: Option<Copy>,
    /// The folder that later steps and the image start in. It is made if it is missing.
    pub workdir: Option<ImagePath>,
    /// Who runs the script, as `USER` or `USER:GROUP`, by number or by name. The default is root.
    pub user: Option<crate::model::User>,
    /// Give the script a network.
    pub network: bool,
    /// Variables for this script alone, taken as they are written.
    pub env: Ordered<VariableName, Line>,
    /// Folders that last between builds, and stay out of the image.
    pub caches: Vec<ImagePath>,
    /// Secrets, each a name or a map, readable at `/run/secrets/<id>` during this script alone. A name is read from the host's variable of that name.
    pub secrets: Vec<Either<VariableName, Secret>>,
    /// Let `build --cache-to` write this step's layer although the step has `secrets`.
    pub share: bool,
    /// Repositories, files and crates that are locked, and that this script alone is given.
    pub fetch: Vec<Spanned<Fetch>>,
}

/// Something that a step needs from elsewhere: `git`, `url`, or `cargo` alone.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Fetch {
    /// What the lock and `update` call it.
    pub name: Name,
    /// A repository's address. It comes with its submodules, and a `git clone` of it in the step needs no network.
    pub git: Option<crate::model::GitAddress>,
    /// Its branch, tag or commit. Default: its head.
    pub r#ref: Option<crate::model::GitRef>,
    /// `false` leaves its submodules out.
    pub submodules: Option<bool>,
    /// A file's address.
    pub url: Option<Address>,
    /// That file's hash. Default: that of the file which is found when it is first locked.
    pub sha256: Option<Sha256>,
    /// Unpack the file, as a tar or zip archive.
    #[serde(default)]
    pub extract: bool,
    /// How many leading folders to drop from the archive's paths.
    #[serde(default)]
    pub strip: u32,
    /// Where the step finds it. It is removed after the step.
    pub dest: Option<ImagePath>,
    /// Leave `dest` in the image, as the step leaves it and without git's own folders.
    #[serde(default)]
    pub keep: bool,
    /// Patches of the project, which are applied to `dest` in this order as by `git apply`.
    #[serde(default)]
    pub patches: Vec<Text>,
    /// A Cargo.lock whose crates are fetched too: a path in the repository or archive, or with neither, in the project.
    pub cargo: Option<Text>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum CompilerCache {
    Ccache,
    Sccache,
}

/// What a `copy` step copies.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Copy {
    /// A file or folder of the project, without what its `.dockerignore` excludes and the files that steps take as secrets; or of `environment`.
    pub src: Text,
    /// Where it goes, as in a Dockerfile's COPY.
    pub dest: ImagePath,
    /// The environment to copy from, as `NAME` or `NAME:cell`.
    pub environment: Option<Text>,
    /// Who owns what is copied, as `USER` or `USER:GROUP`, by number or by name. The default is root.
    pub owner: Option<crate::model::User>,
    /// The mode of all that is copied, folders too, in octal. By default a file of the project gets 644 or 755, and 600 or 700 if other users cannot read it.
    pub mode: Option<crate::model::FileMode>,
}

/// A secret in full.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    /// Its name in the build.
    pub id: Name,
    /// The host's variable that holds it. Default: the id.
    pub env: Option<VariableName>,
    /// Or the project's file that holds it.
    pub file: Option<Text>,
}

/// A smoke test: `run`, `bats` or `structure-test`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
pub struct Test {
    /// What reports call it. Default: its command or file.
    pub name: Option<Line>,
    /// A script for `sh -e` that must succeed. It runs as the image's user in an empty folder.
    pub run: Option<String>,
    /// Text that its standard output must hold.
    pub stdout: Option<String>,
    /// A bats file of the project. The image must have bats.
    pub bats: Option<Text>,
    /// A container-structure-test 2.0.0 file of the project.
    pub structure_test: Option<Text>,
    /// It needs a GPU, and is skipped without one.
    pub gpu: bool,
    /// Give it a network.
    pub network: bool,
    /// Its time limit in seconds. Default: 300.
    pub timeout: Option<u32>,
}

/// A command that `pinforge job` runs on the checkout.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Job {
    /// The image to run in, as `NAME` or `NAME:cell`.
    pub environment: Text,
    /// A script for `bash -e`, run in the project's folder.
    pub run: String,
    /// bash files that are sourced in this order inside the container.
    #[serde(default)]
    pub env_files: Vec<Text>,
    /// Variables that override the files, taken as they are written.
    #[serde(default)]
    pub env: Ordered<VariableName, String>,
    /// The host's variables to let in. `*` matches any run of characters.
    #[serde(default)]
    pub pass_env: Vec<String>,
    /// Folders that last between runs, as `PATH` or `NAME:PATH`. `~` is the home folder in the container.
    #[serde(default)]
    pub caches: Vec<String>,
    /// More of the host's folders, as `HOST[:CONTAINER][:ro]`.
    #[serde(default)]
    pub mounts: Vec<Text>,
    /// `all`, a count, `device=0,1`, CDI devices as `nvidia.com/gpu=0,1`, or `auto` for all if there are any.
    pub gpus: Option<crate::model::Gpus>,
    /// TCP ports to reach from the host, each as `[ADDRESS:][HOST:]PORT`. The address is loopback unless one is given.
    #[serde(default)]
    #[schemars(extend("items" = {"type": ["integer", "string"]}))]
    pub ports: Vec<Text>,
    /// The size of /dev/shm, as `2g`. Default: `16g`.
    pub shm_size: Option<crate::model::Size>,
    /// `root`, `image` for the image's own user, or a name or uid. Default: the caller.
    pub user: Option<User>,
    /// The engine's network to join, such as `none` or `host`.
    pub network: Option<String>,
    /// The labels or tags of the runner that it needs in an exported workflow or pipeline, such as `[self-hosted, gpu]`.
    #[serde(default)]
    pub runner: Vec<Line>,
}
