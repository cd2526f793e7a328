//! Every kind of record that pinforge keeps, each as the type of its key.
//!
//! A key holds all that the record's maker could see. To reuse a record more often, let its maker see less, or have it
//! note what it really opened. Each key also holds pinforge's version and its kind's, which goes up with each
//! change to what the same key gives.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use serde_json::Value;

use crate::formats::archive::Node;
use crate::model::{FetchForm, Files, KnownVariables, Patch, Platform, Reference, Sha256, Variables};

/// When a kept record may stand in for making it again.
#[derive(Clone, Copy, PartialEq)]
pub enum Policy {
    /// It follows from its key.
    Derived,
    /// It carries what proves it current, such as an ETag or a file's stat, and its reader checks that.
    Validated,
    /// A server said it. It holds until a command asks the servers again.
    UntilRefreshed,
    /// A server said it, and is asked again whenever there is a network.
    OfflineOnly,
    /// It only orders work or words a message, so a wrong one changes no result.
    Hint,
}

pub trait Record: Serialize + Sized {
    const KIND: &'static str;
    const VERSION: u32;
    const POLICY: Policy;

    fn key(&self) -> Sha256 {
        Sha256::of_value(&(Self::KIND, Self::VERSION, env!("CARGO_PKG_VERSION"), self))
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $name:ident, $version:literal, $policy:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Serialize)]
        pub struct $name<'a> {
            $($(#[$about])* pub $field: $type,)*
        }

        impl Record for $name<'_> {
            const KIND: &'static str = stringify!($name);
            const VERSION: u32 = $version;
            const POLICY: Policy = Policy::$policy;
        }
    )*};
}

/// All of an image that a command in it can see.
#[derive(Serialize)]
pub struct ImageView<'a> {
    pub platform: Platform,
    pub layers: Vec<&'a Sha256>,
    pub variables: &'a [String],
    pub workdir: &'a str,
}

/// The links and unusual folders that lie on the way to a layer's files.
pub type PathsBelow = BTreeMap<String, Node>;

/// How a project's images are made.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Method {
    /// The host writes the layers, as far as the image beneath allows.
    Layers,
    Dockerfile,
    /// The host writes the layers, and nothing runs.
    NoEngine,
}

// Images.
records! {
    /// The engine's image after one stage of a plan. The key is the image's name there.
    StageImage, 2, Derived {
        platform: Platform,
        parent: Option<&'a Sha256>,
        /// The image that the stage copies from.
        copied: Option<&'a Sha256>,
        operations: Vec<&'a Sha256>,
        arguments: &'a Variables,
        templates: &'a Sha256,
        /// A project's own Dockerfile template can read more than its stage, so all that it has rendered counts.
        own_rendering: Option<Sha256>,
        method: Method,
    }

    /// A cell's images in a registry. The key is what `{{inputs}}` stands for.
    PublishedImage, 1, Derived {
        /// One for each platform.
        images: &'a [Sha256],
        /// For each of the images, the tests that it passes before it is pushed. `None` if none runs.
        tests: Option<&'a [Sha256]>,
        requires_gpu: bool,
    }

    /// The last image of a plan, whatever its editable packages hold, with the files that their builds have used.
    CheckoutImage, 1, Validated {
        /// As for a [`StageImage`], but of the whole plan and without the files of editable packages.
        plan: &'a Sha256,
    }

    /// The outcomes of tests that share a container.
    TestOutcomes, 1, Derived {
        image_id: &'a str,
        tests: Sha256,
    }
}

// Layers. Each value is a list of layers, whose archives are in the cache by their hashes.
records! {
    /// What a command has changed in a container.
    ScriptLayers, 2, Derived {
        image: ImageView<'a>,
        files: &'a Files,
        command: &'a [String],
        arguments: &'a Variables,
        description: &'a str,
    }

    /// What a step of the spec has changed. Its cache folders, its secrets' values and its network are not looked into.
    StepLayers, 1, Derived {
        image: ImageView<'a>,
        /// Its operation's key, which holds its script, its variables and all that it fetches.
        step: &'a Sha256,
        description: &'a str,
    }

    /// Names the engine's volume for one of the `caches` of steps. It has no value.
    StepFolder, 1, Hint {
        /// pinforge's own, whose pruning removes the volume.
        cache: &'a Path,
        path: &'a str,
    }

    /// That a step's download can be unpacked, and takes its patches.
    FetchUnpacks, 1, Derived {
        download: &'a Option<(Sha256, FetchForm)>,
        patches: &'a [Patch],
    }

    /// The files or the bytecode of wheels that the host unpacks.
    WheelLayers, 2, Derived {
        /// Each with the paths that it leaves to another wheel.
        wheels: Vec<(&'a Sha256, &'a BTreeSet<String>)>,
        /// Where the parts of a wheel go.
        scheme: Sha256,
        below: PathsBelow,
        has_files: bool,
        /// The image that the bytecode is compiled in, and the interpreter there.
        compiler: Option<(ImageView<'a>, String)>,
        description: &'a str,
    }

    /// The files of conda packages, laid out by what their verified archives say.
    CondaLayers, 1, Derived {
        /// Each package's record, which has its hash, with the paths that it leaves to another package.
        packages: Vec<(&'a Value, &'a BTreeSet<String>)>,
        prefix: &'a str,
        /// The prefix's site-packages and bytecode tag, which only a noarch Python package is told.
        python: Option<(&'a Option<String>, &'a Option<String>)>,
        below: PathsBelow,
    }

    ToolLayers, 1, Derived {
        /// The tool's name, hash, kind and destination.
        tool: &'a str,
        below: PathsBelow,
    }

    /// A copy from another environment.
    ImageCopyLayers, 1, Derived {
        /// The layers of the image that is copied from.
        source: &'a [String],
        path: &'a str,
        dest: &'a str,
        owner: Option<(u32, u32)>,
        mode: Option<u32>,
        is_into_folder: bool,
        new_folders: &'a [&'a str],
        below: PathsBelow,
        description: &'a str,
    }

    CopyLayers, 1, Derived {
        files: &'a Files,
        dest: &'a str,
        is_into_folder: bool,
        owner: (u32, u32),
        mode: Option<u32>,
        /// Those on the way to `dest` that the image lacks, which the copy's owner gets.
        new_folders: &'a [&'a str],
        below: PathsBelow,
        description: &'a str,
    }
}

// Python packages from source.
records! {
    /// A built wheel, with all that its build looked for in the image. The next build checks that before it takes the wheel.
    BuiltWheel, 1, Validated {
        platform: Platform,
        /// The package's name, and how it is built.
        build: String,
        /// Its settings, and the files of its own venv.
        instructions: Vec<(&'static str, String)>,
        files: &'a Files,
        /// The rest is checked in the image too. It is here so that the cells of a matrix each keep a wheel.
        interpreter: &'a str,
        variables: &'a KnownVariables,
        build_variables: &'a [(&'a str, String)],
        needed_wheels: &'a [Sha256],
    }

    /// What a package's build says that it needs. For a folder it carries the files that the build has used.
    ComputedMetadata, 2, Validated {
        /// The [`StageImage`] that the build ran in.
        image: &'a Sha256,
        interpreter: &'a str,
        build_variables: &'a [String],
        location: &'a str,
        /// For a folder, so that two checkouts each keep their answer.
        project: Option<&'a Path>,
        archive: Option<&'a Files>,
    }

    /// The hash of each file below a folder of a project, with the file's stat.
    FileHashes, 1, Validated {
        folder: &'a Path,
    }
}

// What was read from a file or an image, by the hash of the bytes that were read.
records! {
    /// The paths, ELF headers, GPU code and imports of a package or an image.
    FileSummary, 2, Derived {
        sha256: &'a Sha256,
    }

    WheelListing, 1, Derived {
        wheel: &'a Sha256,
        scheme: Sha256,
    }

    /// A conda package's `info` folder, from its whole file.
    CondaInfo, 1, Derived {
        package: &'a Sha256,
    }

    /// What activating a conda prefix sets. It is kept only if every package's `info` came from its whole file.
    Activation, 1, Derived {
        platform: Platform,
        prefix: &'a str,
        packages: Vec<&'a Sha256>,
        /// Those of `packages` whose scripts are read.
        added: Vec<&'a Sha256>,
        variables: &'a Variables,
    }

    /// What `check --deep` finds in an image's files.
    Verdict, 2, Derived {
        /// The text of the image's part of the lock.
        lock: &'a str,
        variables: &'a KnownVariables,
        /// The `imports` key of each Python.
        imports: Value,
    }

    /// A base's configuration, and its files that tell of its release and its packages.
    BaseFiles, 2, Derived {
        image: &'a Sha256,
    }

    BaseLibc, 1, Derived {
        image: &'a Sha256,
    }

    /// The folders and links of an image.
    ImageFolders, 1, Derived {
        layers: &'a [Sha256],
    }

    /// The numbers of a copy's owner, from an image's lists of users and groups.
    OwnerIds, 1, Derived {
        layers: Vec<&'a Sha256>,
        owner: &'a str,
    }

    /// Whether an image has the programs with which a container's changes are read out.
    CaptureTools, 1, Derived {
        image_id: &'a str,
    }

    /// The size of each layer of an image.
    LayerSizes, 1, Derived {
        image_id: &'a str,
    }

    /// The files that an engine with the containerd store keeps an image's layers in.
    LayerDescriptors, 1, Derived {
        image_id: &'a str,
    }

    BlobCompression, 1, Derived {
        blob: &'a Sha256,
    }

    /// A layer as it was packed and pushed. The registry is asked whether it still has that.
    PushedLayer, 2, Validated {
        layer: &'a Sha256,
    }

    /// The digest of the manifest that an engine's image was pushed with.
    PushedImage, 1, Derived {
        repository: &'a str,
        image_id: &'a str,
    }

    /// The configuration that pinforge has written for an engine's image, byte for byte.
    ImageDocument, 1, Derived {
        image_id: &'a str,
    }

    /// A layer of the cache, by the hash of its plain archive.
    WrittenLayer, 1, Derived {
        layer: &'a Sha256,
    }

    /// Every path in a layer.
    LayerPaths, 1, Derived {
        layer: &'a Sha256,
    }

    /// A `Packages` file in pinforge's compact form.
    AptIndex, 2, Derived {
        packages: Option<&'a Sha256>,
    }

    /// Which packages of a `Contents` file hold which libraries.
    AptLibraries, 1, Derived {
        platform: Platform,
        contents: &'a Sha256,
    }

    /// The packages of a primary.xml, one on each line.
    RpmIndex, 2, Derived {
        primary: &'a Sha256,
    }

    /// What another index of an rpm source says: its modules, its groups, or who has some paths.
    RpmAnswer, 1, Derived {
        file: &'a Sha256,
        question: Sha256,
    }

    /// That a package's file is what one of these keys has signed.
    RpmSigned, 1, Derived {
        file: &'a Sha256,
        package: &'a str,
        keyring: Sha256,
    }


/// Which packages of a `Contents` file hold some headers.
    AptHeaders, 1, Derived {
        contents: &'a Sha256,
        wanted: Sha256,
    }


/// The key that has signed a Release file, with the time until which that holds.
    AptSigner, 1, Derived {
        release: &'a Sha256,
        signature: Sha256,
        keyring: Sha256,
        verifier: Sha256,
    }
}

// What a server said, by its whole address.
records! {
    RpmRelease, 1, OfflineOnly {
        place: &'a Sha256,
    }

    RpmKey, 1, OfflineOnly {
        url: &'a str,
    }


AptRelease, 1, OfflineOnly {
        url: &'a str,
    }

    AptKey, 1, OfflineOnly {
        url: &'a str,
    }

    /// The manifest that a tag names.
    TaggedManifest, 1, OfflineOnly {
        reference: &'a Reference,
        platform: Platform,
    }

    /// A digest's manifest, whose bytes were checked against the digest.
    PinnedManifest, 1, Derived {
        reference: &'a Reference,
        platform: Platform,
    }

    /// One folder of a conda channel: its validators as a record, and its packages as an index.
    CondaIndex, 2, Validated {
        url: &'a str,
    }

    /// A folder of a conda channel was asked for a package. Either it had that, or its [`CondaIndex`] was read.
    CondaFolderProbed, 1, UntilRefreshed {
        url: &'a str,
    }

    /// A conda package's `info` folder as Range requests gave it, which no hash has checked. It is compared with the
    /// package's file before the package goes into an image.
    UnverifiedCondaInfo, 1, Validated {
        package: &'a Sha256,
    }

    /// The hash of the file at an address that comes with none.
    AddressHash, 1, Validated {
        url: &'a str,
    }

    /// An index page's links to one release.
    ReleaseLinks, 1, UntilRefreshed {
        page: &'a str,
        name: &'a str,
        version: &'a str,
    }

    /// Where these indexes offer a wheel. What comes from there is checked against the wheel's hash.
    WheelAddress, 1, Validated {
        indexes: Vec<String>,
        wheel: &'a Sha256,
    }
}

// Hints.
records! {
    /// The tries of a search that has not ended, with the size and time of the project's files, which its reader checks.
    Journal, 1, Validated {
        project: &'a Path,
        /// The job or the command, with its options.
        check: &'a str,
    }

    /// An operation's layers were made once, so its downloads may not be needed.
    LayersWereMade, 1, Hint {
        operation: &'a Sha256,
    }

    /// The layers of the image that was loaded under a name. The engine is asked before they are relied on.
    LoadedLayers, 2, Hint {
        name: &'a Sha256,
    }

    /// The layers that a [`StageImage`] had when it was last built.
    LastLayers, 1, Hint {
        name: &'a Sha256,
    }

    /// What the sdists need that these indexes have given. Each is read again before it is locked.
    SdistsRead, 1, Hint {
        indexes: &'a [String],
    }

    LayerDescriptions, 1, Hint {
        image_id: &'a str,
    }
}
