//! All that pinforge asks of its own machine beyond POSIX. Every other module is the same on Linux and macOS.

pub use own::{AUTHORITIES, CONDA_SYSTEM, distribution, name_file, unnamed_file};

/// The permissions that this process withholds from new files. It is read off a new folder, since the system call
/// for it would change it for a moment, for all threads.
pub fn umask() -> u32 {
    static UMASK: std::sync::LazyLock<Option<u32>> = std::sync::LazyLock::new(|| {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o777)).tempdir().ok()?;
        Some(!folder.path().metadata().ok()?.permissions().mode() & 0o777)
    });
    // If it cannot be read, no private file is taken for one that the umask has closed.
    UMASK.unwrap_or(0)
}

/// Lets this process open as many files as the system allows. macOS starts it with 256, which is enough for one build at a time.
pub fn allow_more_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // macOS refuses more than this, whatever maximum it names.
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < WANTED) {
        let current = Some(maximum.map_or(WANTED, |maximum| maximum.min(WANTED)));
        if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current, maximum }) {
            super::console::detail(format!("the limit on open files stays: {error}"));
        }
    }
}

#[cfg(target_os = "linux")]
mod own {
    use std::fs::File;
    use std::os::fd::AsRawFd;
    use std::path::Path;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    /// The file with the certificates that the system trusts.
    pub const AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";
    /// How conda's names of platforms start.
    pub const CONDA_SYSTEM: &str = "linux-";

    /// What /etc/os-release says, where there is one.
    pub fn distribution() -> Option<crate::model::Os> {
        std::fs::read_to_string("/etc/os-release").ok().map(|text| crate::model::Os::parse(&text))
    }

    /// A file that vanishes with this process unless it is given a name. `None` where the file system has no such thing.
    pub fn unnamed_file(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
        Path::new(&own_path(&file)).exists().then_some(file)
    }

    pub fn name_file(file: &File, path: &Path) -> std::io::Result<()> {
        Ok(rustix::fs::linkat(CWD, own_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
    }

    fn own_path(file: &File) -> String {
        format!("/proc/self/fd/{}", file.as_raw_fd())
    }
}

#[cfg(not(target_os = "linux"))]
mod own {
    use std::fs::File;
    use std::path::Path;

    pub const AUTHORITIES: &str = "/etc/ssl/cert.pem";
    pub const CONDA_SYSTEM: &str = "osx-";

    pub fn distribution() -> Option<crate::model::Os> {
        None
    }

    pub fn unnamed_file(_folder: &Path, _mode: u32) -> Option<File> {
        None
    }

    pub fn name_file(_file: &File, _path: &Path) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}
