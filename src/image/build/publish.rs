//! The names of finished images, and pushing them.

use anyhow::Result;

use super::layers;
use super::outgoing::{EngineImage, Outgoing};
use super::push::Pusher;
use crate::cache::records;
use crate::container::oci::login;
use crate::container::oci::registry::Registry;
use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::base::Locator;
use crate::host::console;
use crate::model::{Platform, Reference, Sha256, slug, wording};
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

/// Pushes an image of the engine from the host, which has most of its layers. Returns its digest, if that is known.
pub fn push_from_engine(locator: Locator, image: &EngineImage, name: &Reference) -> Result<Option<Sha256>> {
    let (engine, fetcher) = (locator.engine.get()?, locator.fetcher);
    engine.tag(image.id, name)?;
    if !Pusher::new(fetcher, name).is_reachable() {
        // The engine may be on another machine, or have its own certificates and insecure registries.
        console::status(
            "Note",
            format!("this machine gets no connection to {}, so the engine pushes", name.registry()),
        );
        let _shown = console::ticker(&format!("pushing {name}"));
        let pushed = engine.push(name, login(fetcher, name), fetcher.settings.timeout);
        return Ok(pushed.map(|()| None).map_err(|refusal| Diagnostic::error(Code::Unavailable, &refusal.message))?);
    }
    // A damaged layer leaves the cache, and is then taken from the engine.
    let digest = layers::retry_if_cache_damaged(|| {
        let pusher = Pusher::new(fetcher, name);
        pusher.push(&Outgoing::of_engine(locator, image, &|layer| pusher.sent(layer))?)
    })?;
    fetcher.cache.record(&records::PushedImage { repository: name.name(), image_id: image.id }, &digest)?;
    Ok(Some(digest))
}

/// Pushes a cell's images with `send`. Those of a cell with several platforms go under one index. Returns the
/// digest that the shared name then has.
pub fn push<T>(
    locator: Locator,
    shared: &Reference,
    images: &[(Target, T)],
    send: impl Fn(&T, &Reference) -> Result<Option<Sha256>>,
) -> Result<Option<Sha256>> {
    if locator.fetcher.settings.offline {
        return Err(Diagnostic::error(Code::Usage, "--push needs a network, and --offline is set").into());
    }
    let send = |image: &T, name: &Reference| {
        console::status("Pushing", name);
        send(image, name).inspect(|digest| digest.iter().for_each(|digest| console::status("Pushed", name.at(digest))))
    };
    let platforms = images.first().map_or(&[][..], |(target, _)| &target.environment.platforms);
    if let ([(_, id)], [_]) = (images, platforms) {
        return send(id, shared);
    }
    images.iter().try_for_each(|(target, id)| send(id, &shared.for_platform(target.platform)).map(drop))?;
    // Another machine may have pushed the platforms that this one cannot build.
    let all: Vec<(Platform, Reference)> =
        platforms.iter().map(|platform| (*platform, shared.for_platform(*platform))).collect();
    match Registry::for_pushing(locator.fetcher, shared).put_index(&all) {
        Err(error) if Diagnostic::from(&error).code == Code::BaseMissing && images.len() < all.len() => {
            console::status("Waiting", format!("{shared} gets its index once every platform is pushed"));
            Ok(None)
        }
        other => other.map(Some).inspect(|_| {
            console::status("Pushed", format!("{shared}, an index of {}", wording::join(platforms, " and ")))
        }),
    }
}
