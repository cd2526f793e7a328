//! A container in which commands behave as they would on the caller's machine.

use std::io::IsTerminal;

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::account::{Account, HOME, IS_OWN};
use crate::cache::{Area, Cache};
use crate::container::engine::{Bind, Container, ContainerSpec, Engine, Exec, Image, Published};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::settings;
use crate::formats::shell;
use crate::host::console;
use crate::model::{CacheFolder, Gpus, Port, RunAs, Sha256, Size, redact, slug};

/// A folder in the container that every user can write.
pub const SCRATCH: &str = "/tmp/pinforge";

#[derive(Clone, Default)]
pub struct Options {
    /// `None` is the caller.
    pub user: Option<RunAs>,
    pub gpus: Option<Gpus>,
    pub shm_size: Option<Size>,
    pub network: Option<String>,
    pub mounts: Vec<Bind>,
    pub caches: Vec<CacheFolder>,
    pub ports: Vec<Port>,
}

pub struct Session<'a> {
    pub container: Container<'a>,
    /// The user and the variables that every command starts with.
    base: Exec,
    /// That of the image, which no command of the session goes through unasked.
    pub entrypoint: Vec<String>,
    _ports: Vec<Published>,
}

/// The git work tree that holds `folder`, or else `folder` itself.
pub fn checkout(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.join(".git").exists() && above.parent().is_some()).unwrap_or(folder)
}

/// The repository that a worktree or a submodule keeps outside itself.
fn repository_of(checkout: &Path) -> Option<Bind> {
    // git itself says what is wrong with a file that cannot be read.
    let named =
        |file: PathBuf| Some(std::fs::read_to_string(file).ok()?.trim().trim_start_matches("gitdir: ").to_owned());
    let from = |folder: &str, path: String| shell::absolute(&folder.to_owned().into(), &path.into()).to_string();
    let own = from(&checkout.to_string_lossy(), named(checkout.join(".git"))?);
    let common = named(Path::new(&own).join("commondir")).map_or(own.clone(), |path| from(&own, path));
    let host = Path::new(&common)
        .canonicalize()
        .ok()
        .filter(|host| host.join("objects").is_dir() && !host.starts_with(checkout))?;
    Some(Bind { host: host.to_string_lossy().into_owned(), container: common, read_only: false })
}

/// The folders of other repositories whose objects a checkout borrows, as after `git clone --reference`.
fn borrowed_objects(checkout: &Path) -> Result<Vec<Bind>> {
    let list = checkout.join(".git/objects/info/alternates");
    let text = if list.is_file() { fs_err::read_to_string(list)? } else { String::new() };
    let is_of_objects = |path: &&str| {
        let path = Path::new(path);
        path.is_absolute() && path.ends_with("objects") && path.join("pack").is_dir() && !path.starts_with(checkout)
    };
    let bind = |path: &str| Bind { host: path.to_owned(), container: path.to_owned(), read_only: true };
    Ok(text.lines().filter(is_of_objects).map(bind).collect())
}

impl<'a> Session<'a> {
    /// Mounts the checkout that holds `folder` at its own path.
    pub fn start(engine: &'a Engine, cache: &Cache, image: &Image, folder: &Path, options: &Options) -> Result<Self> {
        if !engine.is_local() {
            let message = format!("the engine at {} cannot mount this machine's checkout", redact(&engine.address));
            return Err(Diagnostic::error(Code::NoEngine, message)
                .help("run this on the engine's machine, or use a local engine")
                .into());
        }
        let checkout = checkout(folder);
        if checkout.parent().is_none() {
            return Err(Diagnostic::error(Code::Usage, "the root folder cannot be mounted as a checkout")
                .help("change to the project's folder")
                .into());
        }
        let account = Account::new(engine, image, checkout, options.user.as_ref())?;
        let mut prepare = vec![
            format!("{IS_OWN}\nmkdir -p /tmp {HOME} && mkdir -m 777 {SCRATCH} && is_own {HOME} && chmod 777 {HOME}"),
            account.prepare.clone(),
        ];

        let path = checkout.to_string_lossy().into_owned();
        let mut mounts = vec![Bind { host: path.clone(), container: path, read_only: false }];
        for folder in &options.caches {
            mounts.push(named_cache(cache, checkout, folder, options.user.as_ref())?);
        }
        let is_free = |own: &Bind| !options.mounts.iter().any(|mount| mount.container == own.container);
        let of_git = repository_of(checkout).into_iter().chain(borrowed_objects(checkout)?);
        mounts.extend(of_git.filter(is_free).chain(options.mounts.iter().cloned()));
        for mount in &mut mounts[1..] {
            let place = mount
                .container
                .strip_prefix('~')
                .map_or_else(|| folder.join(&mount.container), |rest| PathBuf::from(format!("{HOME}{rest}")));
            // The engine would make a missing mount point, and the folders above it, as root.
            if place.starts_with(checkout) && !place.exists() && Path::new(&mount.host).is_dir() {
                fs_err::create_dir_all(&place)?;
            }
            let between =
                place.ancestors().skip(1).take_while(|above| above.starts_with(HOME) && *above != Path::new(HOME));
            prepare.extend(
                between.map(|above| format!("is_own {0} && chmod 777 {0}", shell::quote(&above.to_string_lossy()))),
            );
            mount.container = place.to_string_lossy().into_owned();
        }

        let spec = ContainerSpec {
            image: image.id.clone(),
            mounts,
            network: options.network.clone(),
            gpus: options.gpus.clone(),
            shm_size: Some(options.shm_size.unwrap_or(Size::SHARED_MEMORY)),
            prepare: prepare.join("\n"),
            groups: account.groups.clone(),
            ..ContainerSpec::default()
        };
        let container = match engine.start(&spec) {
            Err(refusal) if refusal.code == Code::NoGpu && spec.gpus == Some(Gpus::Auto) => {
                console::status("Note", "the engine has no GPU, so this runs without one");
                engine.start(&ContainerSpec { gpus: None, ..spec })
            }
            started => started,
        }?;
        let (user, name) = account.settled(&container.prepared);
        let (user, names) = (user.to_owned(), ["USER", "LOGNAME"].map(|variable| format!("{variable}={name}")));
        // On the host's network, a port is the host's as it is.
        let is_needed = |port: &&Port| options.network.as_deref() != Some("host") || port.host.port() != port.container;
        let publish = |port: &Port| {
            let published = container.publish(*port)?;
            console::status("Publishing", format!("the port {} at {}", port.container, published.address));
            anyhow::Ok(published)
        };
        let ports = options.ports.iter().filter(is_needed).map(publish).collect::<Result<_>>()?;
        // A named user keeps the image's home for it, unless `~` was given another meaning above.
        let has_own_home = options.user.is_some()
            && !options
                .caches
                .iter()
                .map(|cache| &cache.path)
                .chain(options.mounts.iter().map(|mount| &mount.container))
                .any(|path| path.contains('~'));
        let terminal = std::io::stdout()
            .is_terminal()
            .then(|| settings::variable("TERM"))
            .flatten()
            .map(|name| format!("TERM={name}"));
        let env = (!has_own_home).then(|| format!("HOME={HOME}")).into_iter().chain(terminal).chain(names).collect();
        let entrypoint = image.config.entrypoint.clone();
        Ok(Self { _ports: ports, container, entrypoint, base: Exec { user, env, ..Exec::default() } })
    }

    /// For every command from now on.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.base.env.push(format!("{name}={value}"));
    }

    /// A command with the session's user, and `variables` on top of the session's own.
    pub fn command<'v>(
        &self,
        argv: Vec<String>,
        workdir: &Path,
        variables: impl IntoIterator<Item = (&'v String, &'v String)>,
    ) -> Exec {
        let mut env: Vec<String> = variables.into_iter().map(|(name, value)| format!("{name}={value}")).collect();
        let is_free = |ours: &&String| !env.iter().any(|theirs| theirs.split('=').next() == ours.split('=').next());
        env.extend(self.base.env.iter().filter(is_free).cloned().collect::<Vec<_>>());
        Exec { argv, env, workdir: Some(workdir.to_string_lossy().into_owned()), ..self.base.clone() }
    }
}

/// The words that start bash, or sh where the image has no bash.
pub fn any_shell() -> Vec<String> {
    ["/bin/sh", "-c", r#"exec "$(command -v bash || echo sh)" "$@""#, "sh"].map(str::to_owned).into()
}

/// A named cache is shared between projects, and one without a name is the checkout's own. Each user has its own, so
/// that root's files never stand in the caller's way.
fn named_cache(
    cache: &Cache,
    checkout: &Path,
    CacheFolder { name, path }: &CacheFolder,
    user: Option<&RunAs>,
) -> Result<Bind> {
    let name = match name {
        Some(name) if slug(name) == *name => name.clone(),
        Some(name) => format!("{}-{}", slug(name), Sha256::of(name).short()),
        None => format!("{}-{}", slug(path), Sha256::of_value(&(checkout, path)).short()),
    };
    let folder = cache.claim(
        Area::Named,
        &match user {
            Some(RunAs::Image) => format!("{name}@image"),
            Some(RunAs::Named(user)) => format!("{name}@{}", slug(user)),
            None => name,
        },
    )?;
    fs_err::create_dir_all(&folder)?;
    if user.is_some() {
        fs_err::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o777))?;
    }
    std::fs::File::open(&folder)?.set_modified(std::time::SystemTime::now())?;
    Ok(Bind { host: folder.to_string_lossy().into_owned(), container: path.to_owned(), read_only: false })
}
