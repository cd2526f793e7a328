//! The stable codes. `pinforge explain` and docs/codes.md are both made from this table.

use std::fmt;

use crate::model::as_string;

/// Whose fault an error is, which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Blame {
    Usage,
    Project,
    Outside,
}

impl Blame {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Project => 1,
            Self::Usage => 2,
            Self::Outside => 3,
        }
    }
}

macro_rules! codes {
    ($($variant:ident $name:literal $blame:ident $meaning:literal $remedy:literal)*) => {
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

            pub fn remedy(self) -> &'static str {
                match self { $(Self::$variant => $remedy),* }
            }
        }
    };
}

codes! {
    Usage "usage" Usage
        "The command line is wrong, or names an environment, cell or job that the spec lacks."
        "Read the command's `--help`. The message lists the names that there are."
    SpecInvalid "spec-invalid" Project
        "The spec or the user's settings have bad YAML, an unknown or repeated key, a bad value or a cycle."
        "Mend the line that the message points to. [The spec](spec.md) has every key."
    FileUnreadable "file-unreadable" Project
        "A named file is missing, is not text, or lies outside the project."
        "Correct the path, which starts at the folder of pinforge.yaml, or save the file as UTF-8."
    ManifestInvalid "manifest-invalid" Project
        "A line of a package list is not a name, a pin or a range."
        "Write the entry as `name`, `name=1.2-3`, `name=1.2*` or `name>=1.2,<2`, and take apt's options out."
    LimitExceeded "limit-exceeded" Project
        "An input is past one of the [limits](limits.md)."
        "Split the input or make it smaller."
    TemplateInvalid "template-invalid" Project
        "A project's template does not parse, names an unknown variable, includes itself, or drops a stage that `build` needs."
        "Mend the template, or remove it to get the built-in one. [Rendering](rendering.md) lists the variables."
    LockInvalid "lock-invalid" Project
        "The lock or vendor bundle is damaged, has merge conflicts, or has a newer format."
        "Run `pinforge lock`, which mends a lock that it can read. For a newer format, upgrade pinforge."
    LockStale "lock-stale" Project
        "The lock is missing, or the spec or a list has changed since it was written."
        "Run `pinforge lock`, and commit the lock."
    RenderStale "render-stale" Project
        "The rendered files differ from what `pinforge render` writes now."
        "Run `pinforge render`, and commit the files."
    PackageUnknown "package-unknown" Project
        "No source has a package of this name. pinforge never reads a name as a regular expression, as apt does."
        "Correct the name, or add the source or channel that has the package."
    PackageRenamed "package-renamed" Project
        "The name is gone, and another package has taken its place."
        "Take the new name. `pinforge check --fix` writes it."
    PackageVirtual "package-virtual" Project
        "Several packages provide this name."
        "Name one of the packages that the message lists."
    VersionMissing "version-missing" Project
        "No version on offer matches the pin: it has left the archive, lacks its epoch or revision, or was not built for this platform."
        "Pin a version that is on offer, which `pinforge check --fix` does, or set `apt.snapshot` to a day when the old one was there."
    PinsDisagree "pins-disagree" Project
        "Two entries ask for versions of one package that exclude each other. apt would silently take one."
        "Remove one of the two entries, or make them agree."
    ForeignArchitecture "foreign-architecture" Project
        "An entry asks for a package of another architecture than the image's."
        "Move the entry to a list with `platforms`, or take its architecture off."
    HeldPackage "held-package" Project
        "The request changes a package that the base holds."
        "Pin the held version, or name the package in `apt.allow-held-change`."
    Downgrade "downgrade" Project
        "The request needs an older version than the base has."
        "Pin the base's version, or name the package in `apt.allow-downgrade`."
    BaseNewerThanSources "base-newer-than-sources" Project
        "The base has a newer version of a package than any source offers, and the request needs the older one. A source of updates is usually missing."
        "Add the source of updates that the base was built with, or take an older base."
    Conflict "conflict" Project
        "The requested packages cannot be installed together. The message gives the chain of relations."
        "Loosen or remove one of the pins in the chain."
    PackageRemoved "package-removed" Project
        "Installing the request removes a package of the base."
        "If that is meant, list the package as `name-`. If not, take a package that does not conflict with it."
    CompanionPins "companion-pins" Project
        "Plain apt needs more pins than the list has, because it tries only the newest version of each dependency. The lock does not."
        "Add the pins that the message lists, which `pinforge check --fix` does. Only those who install the list with apt need them."
    PinRedundant "pin-redundant" Project
        "The base already has what this pin asks for, so the pin may be an old workaround."
        "Remove the pin, unless you want it to guard against a change of the base."
    StepRunsApt "step-runs-apt" Project
        "A step installs or removes packages behind the lock's back."
        "Move the packages to a list, or name them in `apt.unlocked` or `rpm.unlocked`."
    AptCall "apt-call" Project
        "An install by apt or dnf in a Dockerfile lacks `-y`, or apt's lacks an `apt-get update` before it."
        "Add `-y`. Run `apt-get update` in the same RUN as the install."
    PythonCall "python-call" Project
        "A Dockerfile runs pip on a Python that its distribution manages, or makes a venv without the package for that."
        "Make a venv and use its pip. On Debian and Ubuntu, install `python3-venv` first."
    NotFollowed "not-followed" Project
        "Part of a Dockerfile, a .bazelrc, a test file or a CI job could not be followed, so it was not checked or run."
        "Look at that part yourself. For a Dockerfile, `--build-arg` gives the values that it lacks."
    SourceInvalid "source-invalid" Project
        "A source is declared wrongly, or lacks the component or architecture asked of it."
        "Correct the source's address, suite and components."
    SourceOtherRelease "source-other-release" Project
        "A source is for another release than the base. A floating base tag may have moved on."
        "Take the source's suite for the base's release, or pin the base's tag."
    SuiteMissing "suite-missing" Project
        "The server has no such suite. Releases move to an archive host when their support ends."
        "Correct the suite, or point the source at the archive host."
    StanzaSkipped "stanza-skipped" Project
        "An index has a broken entry, which was left out."
        "Tell the source's owner if you need that package. The others are not affected."
    KeyInvalid "key-invalid" Project
        "A key file is not an OpenPGP public key, is revoked, may not sign, or has not the expected fingerprint."
        "Fetch the public key from the source's owner again, and compare its fingerprint."
    KeyUnknown "key-unknown" Project
        "The source is signed with a key that is not trusted for it. Its owner may have rotated the key."
        "Fetch the owner's new key, compare its fingerprint, and name its file in the source's `key`."
    KeyExpired "key-expired" Project
        "The key that signed the source has expired."
        "Fetch the renewed key from the source's owner."
    KeyExpiring "key-expiring" Project
        "The key that signed the source expires within 30 days, or the image's apt will then refuse it."
        "Fetch the renewed key before that day."
    KeyRefused "key-refused" Project
        "The image's own apt will [refuse the source's key](checking.md#keys), so `apt-get update` fails there. Locked packages still install."
        "Ask the source's owner for a stronger key. Until then, do not run `apt-get update` in the image."
    SignatureMissing "signature-missing" Project
        "The source is not signed. pinforge reads only signed sources."
        "Sign the repository, or declare the files under `tools` with their hashes."
    SignatureBad "signature-bad" Project
        "The source's signature does not match its Release file, uses a broken hash, has expired, or is older than its key."
        "Try another mirror. If they all fail, tell the source's owner."
    BaseMissing "base-missing" Project
        "The registry has no such image, tag or platform."
        "Correct the name or tag. For a private image, log in with `docker login`."
    BaseUnsupported "base-unsupported" Project
        "The base lacks what a key needs: dpkg and apt for `apt`, rpm for `rpm`, glibc for `conda`, or a Python for `from: base`."
        "Take another base, or get the packages from where the base allows, such as `from: conda` for Python."
    BaseMoved "base-moved" Project
        "The base's tag now names another image than the locked one, or none."
        "Run `pinforge update` to take the new image. Builds use the locked one as long as the registry has it."
    LockedFileGone "locked-file-gone" Project
        "A locked file has left its source."
        "Run `pinforge vendor` while a cache has the file, or `pinforge update --missing` to move on."
    LockedFileChanged "locked-file-changed" Project
        "An index lists a locked version with other bytes. The lock keeps the first ones until `pinforge update NAME` takes the new."
        "Find out why it changed. `pinforge update NAME` then takes the new bytes."
    ToolMismatch "tool-mismatch" Project
        "A tool's address is gone, or serves bytes that have not the SHA-256 in the spec."
        "Correct the address. Change the hash only when you know why the file has changed."
    FetchInvalid "fetch-invalid" Project
        "What a step fetches is not at its address, cannot be unpacked, or does not take a patch."
        "Correct the entry, or the patch. [Fetching](fetching.md) describes both."
    StepUnlocked "step-unlocked" Project
        "A step has a network, so what it downloads is not in the lock."
        "List the downloads under the step's `fetch`, and drop `network`."
    RequirementInvalid "requirement-invalid" Project
        "A line of a requirements file is not valid, or cannot be locked without running code."
        "Mend the line. [Python](python.md) says which forms can be locked."
    PythonUnsolvable "python-unsolvable" Project
        "uv found no set of versions that meets the requirements."
        "Loosen one of the requirements that the message names, or settle it in `python.overrides`."
    PackageReplaced "package-replaced" Project
        "A wheel would take the place of a package of conda's, or of one that the base was built around."
        "Name the version that is meant in `python.overrides`. In a Dockerfile, install the packages in one call."
    ReleaseYanked "release-yanked" Project
        "The index has withdrawn a locked release. It still installs, and its makers advise against it."
        "Move to another release with `pinforge update NAME`."
    NoWheel "no-wheel" Project
        "A requirement has no wheel for the image's Python, platform or glibc. If it has an sdist, that is built, and this is a warning."
        "Take a release or a Python that has a wheel, or name the package in `python.from-source`."
    LibraryMissing "library-missing" Project
        "An imported package or a copied program needs a shared library, and nothing in the image has it."
        "Add the package that the message names, which `pinforge check --deep --fix` does."
    SymbolVersion "symbol-version" Project
        "An imported package or a copied program needs a newer glibc or C++ library than the image has."
        "Take a newer base, or an older release of the package."
    ExecutableStack "executable-stack" Project
        "Importing a package loads a file that asks for an executable stack, which glibc refuses from 2.41 on."
        "Take a newer release of the package, or a base with an older glibc such as bookworm."
    PathClash "path-clash" Project
        "Two packages write the same module or library with other bytes."
        "Keep one of the two packages."
    CompilerMissing "compiler-missing" Project
        "A package compiles code when it is built or first used, and the image has no compiler or lacks Python's headers."
        "Add a compiler and Python's headers, which `pinforge check --deep --fix` does."
    ArtifactDamaged "artifact-damaged" Project
        "A locked file has its hash, and yet it cannot be unpacked, or a library in it is broken."
        "Pin another release, and tell the package's makers."
    CudaVersion "cuda-version" Project
        "The toolkit is absent, or is not the release that `cuda.version` declares."
        "Install that toolkit, or correct `cuda.version`."
    PtxasTooOld "ptxas-too-old" Project
        "ptxas is absent, or outside the range that `cuda.ptxas` or the framework asks for."
        "Pin a newer nvcc, which `pinforge check --fix` does."
    PtxasKnownBad "ptxas-known-bad" Project
        "This ptxas build is known to be faulty."
        "Pin the build that the message names, which `pinforge check --fix` does."
    KnownBad "known-bad" Project
        "This release of CUDA, cuDNN or NCCL is known to be faulty."
        "Move to the release that mends it. If the fault does not touch you, [allow it](cuda.md) with a reason."
    LibraryRange "library-range" Project
        "cuDNN, NCCL or TensorRT is absent, or outside its declared range."
        "Pin a version inside the range, which `pinforge check --fix` does."
    CudaMajorMismatch "cuda-major-mismatch" Project
        "A library was built for another CUDA major than the toolkit's, or a copied program for another than the image's."
        "Take the library's build for the toolkit's major."
    CpuFramework "cpu-framework" Project
        "The environment has a `cuda` key, and its torch, JAX or TensorFlow would run only on the CPU."
        "Ask for the framework's build for CUDA, or accept the finding with `allow`."
    FrameworkCuda "framework-cuda" Project
        "The framework was built for another CUDA release."
        "Take the toolkit that the framework was built with, or the framework's build for your toolkit."
    FrameworkCudnn "framework-cudnn" Project
        "The framework needs another cuDNN major, or a later minor."
        "Pin a cuDNN inside the range that the message gives."
    FrameworkPython "framework-python" Project
        "The framework has no build for this Python."
        "Set `python.version` to one that the framework supports."
    WheelCudaMismatch "wheel-cuda-mismatch" Project
        "Wheels for two CUDA majors write one path, a wheel needs a major that the image lacks, or nvcc's wheels do not go together."
        "Keep the wheels of one CUDA major, such as only those that end in `-cu12`."
    HostCompiler "host-compiler" Project
        "nvcc cannot work with its host compiler or C library, or the compiler is absent or cannot see a package's headers."
        "Take the compiler or base that the message names. `cuda.host-compiler` chooses among several compilers."
    ClangCuda "clang-cuda" Project
        "clang is the CUDA compiler, and it is absent or does not know this toolkit or architecture."
        "Install a clang that knows this toolkit, or compile with nvcc."
    ArchUnsupported "arch-unsupported" Project
        "The toolkit cannot compile for a declared architecture."
        "Take the architecture out of `cuda.archs`, or take a toolkit that has it."
    GpuNotCovered "gpu-not-covered" Project
        "No declared architecture, or not this cuDNN, runs on a GPU of `cuda.runs-on`."
        "Add the GPU's architecture to `cuda.archs`, or take a build of the library that has code for it."
    DriverTooOld "driver-too-old" Project
        "The driver cannot run this toolkit's code, or cannot compile its PTX."
        "Update the driver, take an older toolkit, or list the GPU's own architecture so that no PTX is compiled."
    NvidiaRequire "nvidia-require" Project
        "The image's `NVIDIA_REQUIRE_*` variables keep its container from starting with this driver or GPU."
        "Update the driver, or take an image of an older CUDA."
    StubsOnLoaderPath "stubs-on-loader-path" Project
        "CUDA's stub libraries are on the loader's path, where they hide the real driver."
        "Take the `stubs` folder out of LD_LIBRARY_PATH. The linker finds it through LIBRARY_PATH."
    CompatUnknown "compat-unknown" Project
        "The tables do not know this release, architecture or GPU, so it was not checked."
        "Upgrade pinforge, or add a row to your project's [own tables](cuda.md#the-tables)."
    BazelrcMismatch "bazelrc-mismatch" Project
        "A version or capability in a .bazelrc differs from the lock's."
        "Make the .bazelrc and the spec agree."
    StepFailed "step-failed" Project
        "A step of the build failed."
        "Read the step's last lines. The printed `pinforge run --image` command opens a shell in the last good image."
    TestFailed "test-failed" Project
        "A smoke test failed or ran past its time limit, so the image was not tagged."
        "Read the test's last lines. The printed `pinforge run --image` command opens a shell in the image."
    TestPrivileged "test-privileged" Project
        "A test file asks for privileges, host mounts or host variables."
        "Read the test file. If you trust it, pass `--trust-tests`."
    BisectInconclusive "bisect-inconclusive" Project
        "The command does not pass with the older lock and fail with the newer one, is flaky, or cannot be tried between some changes."
        "Read the output in the message. [Finding a bad update](bisect.md) says what each case means."
    UpdateHeld "update-held" Project
        "A package stays at its version: a pin or another package holds it, or a job fails with the newer one."
        "Read the reason in the message. Change the pin, or update the packages together."
    JobUnsupported "job-unsupported" Project
        "A CI job uses something that cannot be replayed."
        "Leave the step out with `--skip`, or hand the job to act with `--act`."
    JobDrift "job-drift" Project
        "A job has installed packages by itself, so its result depends on the day on which it runs."
        "Put them into the image's lists, where they are locked."
VariableOrder "variable-order" Project
        "An env file reads a variable that is only set, or is overridden, later."
        "Put the file that sets the variable first in `env-files`."
    Unavailable "unavailable" Outside
        "A server is down, limits the rate, refuses the credentials, or is needed under `--offline`. No pin is at fault."
        "Try again later, or set a mirror or credentials in your [settings](settings.md)."
    MirrorOutOfStep "mirror-out-of-step" Outside
        "A server sent an index or a file that does not match its hash."
        "Try again later, or use another mirror."
    ReleaseExpired "release-expired" Outside
        "A Release file is past its Valid-Until date: the mirror has stopped updating, or this machine's clock is wrong."
        "Set the clock, or use another mirror."
    NoEngine "no-engine" Outside
        "No container engine answers, or it went away or refused a request."
        "Start Docker or Podman, and check DOCKER_HOST. `pinforge doctor` shows what answers."
    PlatformUnsupported "platform-unsupported" Outside
        "The engine cannot run programs of the image's platform."
        "Build on a machine of that platform, or install emulation on the engine's machine."
    NoUv "no-uv" Outside
        "Locking Python requirements needs uv, which could neither be found nor set up."
        "Put uv on PATH."
    NoGpu "no-gpu" Outside
        "A GPU was asked for, and the engine has none to give."
        "Install NVIDIA's container toolkit, or pass `--gpus auto` to go on without a GPU."
    GpuRefused "gpu-refused" Outside
        "The engine has a GPU, and NVIDIA's hook or its CDI file would not start the container with it."
        "Read the hook's reason in the message. It is most often a driver that is too old for the image."
    System "system" Outside
        "This machine failed pinforge: a full disk, a folder that cannot be written, or the like."
        "Read the system's own words in the message. `pinforge cache prune` frees disk space."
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
            match crate::model::wording::closest(text, Self::ALL.iter().map(|code| code.name())) {
                Some(near) => format!("there is no code `{text}`; did you mean `{near}`?"),
                None => format!("there is no code `{text}`; docs/codes.md lists them"),
            }
        })
    }
}

as_string!(Code);
