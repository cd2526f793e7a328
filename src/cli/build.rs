use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Output, output};
use crate::commands::build::{Built, Pipeline};
use crate::commands::{self, Context};
use crate::host::{console, disk};
use crate::image::build;
use crate::image::smoke::{Outcome, Status, junit};
use crate::model::wording;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").multiple(true))]
pub struct Arguments {
    /// Default: all that are not internal
    #[arg(value_name = "ENV")]
    environments: Vec<String>,
    /// The image's name in place of the spec's; `{{environment}}`, `{{axis}}` and `{{inputs}}`, a hash of all that goes in, are filled in
    #[arg(long, short, value_name = "NAME")]
    tag: Vec<String>,
    /// Push each image that passes, several platforms under one index
    #[arg(long, group = "destination")]
    push: bool,
    /// Build nothing for an image whose name has `{{inputs}}` and is in its registry already
    #[arg(long, conflicts_with_all = ["archive", "no_cache"], requires = "tag")]
    reuse: bool,
    /// Write the images that pass to an OCI archive, which Docker, Podman and Apptainer read
    #[arg(long, value_name = "FILE", group = "destination")]
    archive: Option<PathBuf>,
    /// Use no engine, and run no test: for images that only add files to a registry's base
    #[arg(long, requires = "destination")]
    pub no_engine: bool,
    /// How many images to build at once
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: std::num::NonZeroUsize,
    /// Build every layer again
    #[arg(long)]
    no_cache: bool,
    /// Write the layers that took work, and built wheels, to a team's cache in this repository
    #[arg(long, value_name = "REPOSITORY")]
    cache_to: Option<crate::model::Reference>,
    /// The engine's network for steps that ask for one, such as `host`
    #[arg(long)]
    network: Option<String>,
    #[command(flatten)]
    testing: Testing,
}

#[derive(clap::Args)]
pub struct Testing {
    /// Fail, and do not skip, a test that needs a GPU where there is none
    #[arg(long)]
    require_gpu: bool,
    /// Let test files have privileges, host mounts and host variables
    #[arg(long)]
    trust_tests: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl Testing {
    pub fn options(&self) -> commands::build::Testing {
        commands::build::Testing { require_gpu: self.require_gpu, trust_tests: self.trust_tests }
    }

    pub fn report(&self, rows: &[Built], out: &mut Output) -> Result<()> {
        rows.iter().for_each(|row| out.findings.report.extend(row.failures.clone()));
        let image = |row: &Built| {
            let fields = json!({"environment": null, "cell": null, "platform": null, "id": row.id, "digest": row.digest.as_ref().map(|digest| digest.digest()), "tag": row.tags.first(), "tags": row.tags, "tests": row.outcomes, "layers": row.layers});
            row.target.as_ref().map_or(fields.clone(), |target| output::about(target, fields))
        };
        out.field("images", rows.iter().map(image).collect::<Vec<_>>());
        let line = |row: &Built| {
            let result = row.failures.first().map_or("ok".to_owned(), |diagnostic| diagnostic.code.to_string());
            vec![row.label.clone(), result, row.counts(), format!("{} s", row.seconds), wording::join(&row.tags, " ")]
        };
        match rows {
            [one] => one.tags.iter().for_each(|tag| out.text(format!("{tag}\n"))),
            _ => out.text(console::table(
                &["Environment", "Result", "Tests", "Time", "Tag"],
                &rows.iter().map(line).collect::<Vec<_>>(),
            )),
        }
        let Some(path) = &self.junit else { return Ok(()) };
        // A build that failed must not look like a suite with nothing wrong.
        let unbuilt = |row: &Built| Outcome {
            name: "the image builds".to_owned(),
            status: Status::Failed,
            detail: row.failures.to_string(),
            seconds: 0.0,
            at: None,
        };
        let suites: Vec<Vec<Outcome>> = rows
            .iter()
            .map(|row| if row.outcomes.is_empty() { vec![unbuilt(row)] } else { row.outcomes.clone() })
            .collect();
        let images: Vec<_> = rows.iter().zip(&suites).map(|(row, outcomes)| (&*row.label, &**outcomes)).collect();
        disk::write(path, junit::report(&images).as_bytes())
    }
}

impl Arguments {
    pub fn run(&self, context: &Context, out: &mut Output) -> Result<()> {
        let cache_to = self.cache_to.clone().or(context.fetcher.settings.cache_to.clone());
        let options =
            build::Options { no_cache: self.no_cache, network: self.network.clone(), cache_to, early_uploads: None };
        let pipeline = Pipeline { options, testing: self.testing.options(), jobs: self.jobs.get(), reuse: true };
        let request = commands::build::Request {
            environments: &self.environments,
            tags: &self.tag,
            push: self.push,
            reuse: self.reuse,
            archive: self.archive.as_deref(),
            no_engine: self.no_engine,
            pipeline,
        };
        let built = commands::build::build(context, &request, &mut out.findings)?;
        self.testing.report(&built, out)
    }
}
