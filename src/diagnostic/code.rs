//! The stable codes. docs/codes.md is generated from this table.

use std::fmt;

use crate::model::as_string;

/// Whose fault an error is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    Usage,
    Project,
    Outside,
}

macro_rules! codes {
    ($($variant:ident $name:literal $blame:ident $meaning:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Code] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub fn blame(self) -> Blame {
                match self { $(Self::$variant => Blame::$blame),* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$variant => $meaning),* }
            }
        }
    };
}

codes! {
    Usage "usage" Usage "The command line is wrong, or names an environment, cell or job that the spec lacks."
    SpecInvalid "spec-invalid" Project "The spec or the user's settings have bad YAML, an unknown or repeated key, a bad value or a cycle."
    FileUnreadable "file-unreadable" Project "A named file is missing, is not text, or lies outside the project."
    ManifestInvalid "manifest-invalid" Project "A line of a package list is not a name, a pin or a range. apt options do not belong in a list."
    LimitExceeded "limit-exceeded" Project "An input is past one of the [limits](limits.md)."
    TemplateInvalid "template-invalid" Project "A project's template does not parse, names an unknown variable, includes itself, or drops a stage that `build` needs."
    LockInvalid "lock-invalid" Project "The lock or vendor bundle is damaged, has merge conflicts, or has a newer format. `pinforge lock` mends a lock that it can read."
    LockStale "lock-stale" Project "The lock is missing, or the spec or a list has changed since it was written. Run `pinforge lock`."
    RenderStale "render-stale" Project "The rendered files differ from what `pinforge render` writes now."
    PackageUnknown "package-unknown" Project "No source has a package of this name. pinforge never reads a name as a regular expression, as apt does."
    PackageRenamed "package-renamed" Project "The name is gone, and another package has taken its place."
    PackageVirtual "package-virtual" Project "Several packages provide this name. Choose one."
    VersionMissing "version-missing" Project "No version on offer matches the pin: it has left the archive, lacks its epoch or revision, or was not built for this platform."
    PinsDisagree "pins-disagree" Project "Two entries ask for versions of one package that exclude each other. apt would silently take one."
    ForeignArchitecture "foreign-architecture" Project "An entry asks for a package of another architecture than the image's. Limit its list with `platforms`."
    HeldPackage "held-package" Project "The request changes a package that the base holds. Pin the held version, or name the package in `apt.allow-held-change`."
    Downgrade "downgrade" Project "The request needs an older version than the base has. Pin the base's version, or name the package in `apt.allow-downgrade`."
    BaseNewerThanSources "base-newer-than-sources" Project "The base has a newer version of a package than any source offers, and the request needs the older one. A source of updates is usually missing."
    Conflict "conflict" Project "The requested packages cannot be installed together. The message gives the chain of relations."
    PackageRemoved "package-removed" Project "Installing the request removes a package of the base."
    CompanionPins "companion-pins" Project "Plain apt needs more pins than the list has, because it tries only the newest version of each dependency. The lock does not."
    PinRedundant "pin-redundant" Project "The base already has what this pin asks for, so the pin may be an old workaround."
    StepRunsApt "step-runs-apt" Project "A step installs or removes packages behind the lock's back. Move them to a list, or name them in `apt.unlocked`."
    AptCall "apt-call" Project "An `apt-get install` in a Dockerfile lacks `-y`, or an `apt-get update` before it."
    PythonCall "python-call" Project "A Dockerfile runs pip on a Python that its distribution manages, or makes a venv without the package for that."
    NotFollowed "not-followed" Project "Part of a Dockerfile, a .bazelrc, a test file or a CI job could not be followed, so it was not checked or run."
    SourceInvalid "source-invalid" Project "A source is declared wrongly, or lacks the component or architecture asked of it."
    SourceOtherRelease "source-other-release" Project "A source is for another release than the base. A floating base tag may have moved on."
    SuiteMissing "suite-missing" Project "The server has no such suite. Releases move to an archive host when their support ends."
    StanzaSkipped "stanza-skipped" Project "An index has a broken entry, which was left out."
    KeyInvalid "key-invalid" Project "A key file is not an OpenPGP public key, is revoked, may not sign, or has not the expected fingerprint."
    KeyUnknown "key-unknown" Project "The source is signed with a key that is not trusted for it. Its owner may have rotated the key."
    KeyExpired "key-expired" Project "The key that signed the source has expired."
    KeyExpiring "key-expiring" Project "The key that signed the source expires within 30 days, or the image's apt will then refuse it."
    KeyRefused "key-refused" Project "The image's own apt will [refuse the source's key](checking.md#keys), so `apt-get update` fails there. Locked packages still install."
    SignatureMissing "signature-missing" Project "The source is not signed. pinforge reads only signed sources."
    SignatureBad "signature-bad" Project "The source's signature does not match its Release file, uses a broken hash, has expired, or is older than its key."
    BaseMissing "base-missing" Project "The registry has no such image, tag or platform."
    BaseUnsupported "base-unsupported" Project "The base lacks what a key needs: dpkg and apt for `apt`, glibc for `conda`, or a Python for `from: base`."
    BaseMoved "base-moved" Project "The base's tag now names another image than the locked one, or none."
    LockedFileGone "locked-file-gone" Project "A locked file has left its source. Vendor it while a cache has it, or run `pinforge update --missing`."
    LockedFileChanged "locked-file-changed" Project "An index lists a locked version with other bytes. The lock keeps the first ones until `pinforge update NAME` takes the new."
    ToolMismatch "tool-mismatch" Project "A tool's address is gone, or serves bytes that have not the SHA-256 in the spec."
    RequirementInvalid "requirement-invalid" Project "A line of a requirements file is not valid, or cannot be locked without running code."
    PythonUnsolvable "python-unsolvable" Project "uv found no set of versions that meets the requirements."
    PackageReplaced "package-replaced" Project "A wheel would take the place of a package of conda's, or of one that the base was built around. `python.overrides` says which version is meant."
    ReleaseYanked "release-yanked" Project "The index has withdrawn a locked release. It still installs, and its makers advise against it."
    NoWheel "no-wheel" Project "A requirement has no wheel for the image's Python, platform or glibc."
    LibraryMissing "library-missing" Project "Importing a package loads a file that needs a shared library, and nothing in the image has it."
    SymbolVersion "symbol-version" Project "Importing a package loads a file that needs a newer glibc or C++ library than the image has."
    ExecutableStack "executable-stack" Project "Importing a package loads a file that asks for an executable stack, which glibc refuses from 2.41 on."
    PathClash "path-clash" Project "Two packages write the same module or library with other bytes."
    CompilerMissing "compiler-missing" Project "A package compiles C when it is first used, and the image has no compiler or lacks Python's headers."
    ArtifactDamaged "artifact-damaged" Project "A locked file has its hash, and yet it cannot be unpacked, or a library in it is broken."
    CudaVersion "cuda-version" Project "The toolkit is absent, or is not the release that `cuda.version` declares."
    PtxasTooOld "ptxas-too-old" Project "ptxas is absent, or outside the range that `cuda.ptxas` or the framework asks for."
    PtxasKnownBad "ptxas-known-bad" Project "This ptxas build is known to be faulty."
    KnownBad "known-bad" Project "This release of CUDA, cuDNN or NCCL is known to be faulty."
    LibraryRange "library-range" Project "cuDNN, NCCL or TensorRT is absent, or outside its declared range."
    CudaMajorMismatch "cuda-major-mismatch" Project "A library was built for another CUDA major than the toolkit's."
    FrameworkCuda "framework-cuda" Project "The framework was built for another CUDA release."
    FrameworkCudnn "framework-cudnn" Project "The framework needs another cuDNN major, or a later minor."
    FrameworkPython "framework-python" Project "The framework has no build for this Python."
    WheelCudaMismatch "wheel-cuda-mismatch" Project "Wheels for two CUDA majors write one path, or a wheel needs the libraries of a major that the image lacks."
    HostCompiler "host-compiler" Project "nvcc refuses the host compiler that it will use, or that compiler is not installed."
    ClangCuda "clang-cuda" Project "clang is the CUDA compiler, and it is absent or does not know this toolkit or architecture."
    ArchUnsupported "arch-unsupported" Project "The toolkit cannot compile for a declared architecture."
    GpuNotCovered "gpu-not-covered" Project "No declared architecture, or not this cuDNN, runs on a GPU of `cuda.runs-on`."
    DriverTooOld "driver-too-old" Project "The driver cannot run this toolkit's code, or cannot compile its PTX."
    NvidiaRequire "nvidia-require" Project "The image's `NVIDIA_REQUIRE_*` variables keep its container from starting with this driver or GPU."
    StubsOnLoaderPath "stubs-on-loader-path" Project "CUDA's stub libraries are on the loader's path, where they hide the real driver."
    CompatUnknown "compat-unknown" Project "The tables do not know this release, architecture or GPU, so it was not checked. A project can [extend them](cuda.md#the-tables)."
    BazelrcMismatch "bazelrc-mismatch" Project "A version or capability in a .bazelrc differs from the lock's."
    StepFailed "step-failed" Project "A step of the build failed."
    TestFailed "test-failed" Project "A smoke test failed or ran past its time limit, so the image was not tagged."
    TestPrivileged "test-privileged" Project "A test file asks for privileges, host mounts or host variables. `--trust-tests` grants them."
    JobUnsupported "job-unsupported" Project "A CI job uses something that cannot be replayed. `--skip` leaves a step out."
    VariableOrder "variable-order" Project "An env file reads a variable that is only set, or is overridden, later."
    Unavailable "unavailable" Outside "A server is down, limits the rate, refuses the credentials, or is needed under `--offline`. No pin is at fault."
    MirrorOutOfStep "mirror-out-of-step" Outside "A server sent an index or a file that does not match its hash. Try again later, or use another mirror."
    ReleaseExpired "release-expired" Outside "A Release file is past its Valid-Until date: the mirror has stopped updating, or this machine's clock is wrong."
    NoEngine "no-engine" Outside "No container engine answers, or it went away or refused a request."
    PlatformUnsupported "platform-unsupported" Outside "The engine cannot run programs of the image's platform."
    NoUv "no-uv" Outside "Locking Python requirements needs uv, which could neither be found nor set up."
    NoGpu "no-gpu" Outside "A GPU was asked for, and the engine has none to give."
    GpuRefused "gpu-refused" Outside "The engine has a GPU, and NVIDIA's hook or its CDI file would not start the container with it."
    System "system" Outside "This machine failed pinforge: a full disk, a folder that cannot be written, or the like."
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.name().fmt(f)
    }
}

impl std::str::FromStr for Code {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.iter().copied().find(|code| code.name() == text).ok_or_else(|| {
            match crate::wording::closest(text, Self::ALL.iter().map(|code| code.name())) {
                Some(near) => format!("there is no code `{text}`; did you mean `{near}`?"),
                None => format!("there is no code `{text}`; docs/codes.md lists them"),
            }
        })
    }
}

as_string!(Code);
