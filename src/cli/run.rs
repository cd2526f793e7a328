use anyhow::Result;

use super::Output;
use crate::ci::job::{Setting, Settings};
use crate::ci::session;
use crate::commands::{self, Context};
use crate::container::engine::Bind;
use crate::diagnostic::Diagnostic;
use crate::model::{CacheFolder, Gpus, RunAs, Size};

#[derive(clap::Args)]
pub struct Arguments {
    /// Default: the only one
    #[arg(value_name = "ENV", conflicts_with = "image")]
    environment: Option<String>,
    /// Default: a shell
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    container: Container,
}

/// What `run` and `job` take alike.
#[derive(clap::Args)]
pub struct Container {
    /// Run in this image, such as the one that CI used, and build nothing
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// Set a variable, or with no value let the host's in
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// `root`, `image` for the image's own user, or a name or uid (default: the caller)
    #[arg(long, short)]
    user: Option<crate::model::User>,
    /// `all`, a count, `device=0,1`, CDI devices as `nvidia.com/gpu=0,1`, or `auto` for all if there are any
    #[arg(long, num_args = 0..=1, default_missing_value = "all")]
    gpus: Option<Gpus>,
    /// Reach a TCP port of the container from the host, on loopback unless an address is given
    #[arg(long, short, value_name = "[ADDRESS:][HOST:]PORT")]
    publish: Vec<crate::model::Port>,
    /// The size of /dev/shm, as `2g` (default: `16g`)
    #[arg(long, value_name = "SIZE")]
    shm_size: Option<Size>,
    /// Mount another folder of the host
    #[arg(long, value_name = "HOST[:CONTAINER][:ro]")]
    mount: Vec<String>,
    /// A folder that lasts between runs; with a name, also between projects
    #[arg(long, value_name = "[NAME:]PATH")]
    cache: Vec<CacheFolder>,
    /// The engine's network to join, such as `none` or `host`
    #[arg(long)]
    network: Option<String>,
}

impl Container {
    pub fn request(&self) -> Result<commands::run::Container> {
        let here = std::env::current_dir()?;
        let options = session::Options {
            user: self.user.clone().map(RunAs::from),
            gpus: self.gpus.clone(),
            shm_size: self.shm_size,
            network: self.network.clone(),
            mounts: self
                .mount
                .iter()
                .map(|text| Bind::of(&text.parse().map_err(Diagnostic::usage)?, &here))
                .collect::<Result<_, _>>()?,
            caches: self.cache.clone(),
            ports: self.publish.clone(),
        };
        Ok(commands::run::Container { image: self.image.clone(), variables: self.variables()?, options })
    }

    fn variables(&self) -> Result<Settings> {
        let mut given = Settings::new();
        for text in &self.env {
            let (name, value) = text.split_once('=').map_or_else(
                || (text.as_str(), std::env::var(text).ok()),
                |(name, value)| (name, Some(value.to_owned())),
            );
            name.parse::<crate::model::VariableName>().map_err(Diagnostic::usage)?;
            given.extend(value.map(|value| (name.to_owned(), Setting { value, origin: "the caller's -e".to_owned() })));
        }
        Ok(given)
    }
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        out.code = commands::run::run(
            context,
            self.environment.as_deref(),
            &self.command,
            &self.container.request()?,
            &mut out.findings,
        )?;
        Ok(())
    }
}
