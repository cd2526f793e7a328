//! The names of finished images, and pushing them.

use anyhow::Result;

use crate::container::oci::login;
use crate::container::oci::registry::Registry;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Locator;
use crate::host::console;
use crate::model::{Platform, Reference, slug, wording};
use crate::project::{Project, Target};

/// The one name of all a cell's platforms: `given`, else its `tag`, else one made from the project's folder.
pub fn shared_name(project: &Project, target: &Target, given: Option<&str>) -> Result<Reference, Diagnostic> {
    let environment = &target.environment;
    let name = match (given, &environment.tag) {
        (Some(given), _) => {
            let values = environment.cell.values().chain([("environment", &*environment.name)]);
            values.fold(given.to_owned(), |name, (axis, value)| name.replace(&format!("{{{{{axis}}}}}"), value))
        }
        (None, Some(tag)) => return Ok(tag.clone()),
        (None, None) => {
            let folder = project.root.0.file_name().map_or("project".into(), |name| name.to_string_lossy());
            let cell = Some(environment.cell.name())
                .filter(|name| !name.is_empty())
                .map_or("latest".to_owned(), |name| slug(&name));
            format!("{}:{cell}", slug(&format!("{folder} {}", environment.name).replace('.', "-")))
        }
    };
    name.parse().map_err(|why: String| Diagnostic::error(Code::Usage, why))
}

/// What the engine calls one platform's image. Among several, only the engine's own platform has the shared name.
pub fn local_name(shared: &Reference, target: &Target, native: Option<Platform>) -> Reference {
    if target.environment.platforms.len() > 1 && native != Some(target.platform) {
        shared.for_platform(target.platform)
    } else {
        shared.clone()
    }
}

/// Gives the engine's image this name, and pushes it.
pub fn push_from_engine(locator: Locator, id: &str, name: &Reference) -> Result<()> {
    let engine = locator.engine.get()?;
    engine.tag(id, name)?;
    Ok(engine.push(name, login(locator.fetcher, name)).map_err(|mut diagnostic| {
        diagnostic.code = Code::Unavailable;
        diagnostic.help(format!("check the name, and your login: `docker login {}`", name.registry()))
    })?)
}

/// Pushes a cell's images with `send`. Those of a cell with several platforms go under one index.
pub fn push<T>(
    locator: Locator,
    shared: &Reference,
    images: &[(Target, T)],
    send: impl Fn(&T, &Reference) -> Result<()>,
) -> Result<()> {
    if locator.fetcher.settings.offline {
        return Err(Diagnostic::error(Code::Usage, "--push needs a network, and --offline is set").into());
    }
    let send = |image: &T, name: &Reference| {
        console::status("Pushing", name);
        send(image, name)
    };
    let platforms = images.first().map_or(&[][..], |(target, _)| &target.environment.platforms);
    if let ([(_, id)], [_]) = (images, platforms) {
        return send(id, shared);
    }
    images.iter().try_for_each(|(target, id)| send(id, &shared.for_platform(target.platform)))?;
    // Another machine may have pushed the platforms that this one cannot build.
    let all: Vec<(Platform, Reference)> =
        platforms.iter().map(|platform| (*platform, shared.for_platform(*platform))).collect();
    match Registry::origin(locator.fetcher, shared).put_index(&all) {
        Err(diagnostic) if diagnostic.code == Code::BaseMissing && images.len() < all.len() => {
            console::status("Waiting", format!("{shared} gets its index once every platform is pushed"))
        }
        other => other.map(|()| {
            console::status("Pushed", format!("{shared}, an index of {}", wording::join(platforms, " and ")))
        })?,
    }
    Ok(())
}
