//! What a signal does once there is an engine: it reaches the command in the foreground, or else ends pinforge after
//! removing its containers.

use std::sync::Mutex;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::UnboundedSender;

use super::Engine;

static CONTAINERS: Mutex<Vec<String>> = Mutex::new(Vec::new());
static FOREGROUND: Mutex<Option<UnboundedSender<&'static str>>> = Mutex::new(None);
/// Held while a container is being created, so that the clean-up cannot run ahead of it.
pub static CREATING: tokio::sync::RwLock<()> = tokio::sync::RwLock::const_new(());

pub fn track(container: &str) {
    drop(CONTAINERS.lock().map(|mut all| all.push(container.to_owned())));
}

pub fn forget(container: &str) {
    drop(CONTAINERS.lock().map(|mut all| all.retain(|other| other != container)));
}

pub fn forward_to(foreground: Option<UnboundedSender<&'static str>>) {
    drop(FOREGROUND.lock().map(|mut current| *current = foreground));
}

pub fn watch(engine: &Engine) {
    let _inside = engine.runtime.enter();
    let kinds = [
        ("INT", SignalKind::interrupt()),
        ("TERM", SignalKind::terminate()),
        ("HUP", SignalKind::hangup()),
        ("QUIT", SignalKind::quit()),
        ("USR1", SignalKind::user_defined1()),
        ("USR2", SignalKind::user_defined2()),
    ];
    for (name, kind) in kinds {
        let (Ok(mut arrivals), docker) = (signal(kind), engine.docker.clone()) else { continue };
        engine.runtime.spawn(async move {
            while arrivals.recv().await.is_some() {
                if FOREGROUND
                    .lock()
                    .is_ok_and(|foreground| foreground.as_ref().is_some_and(|command| command.send(name).is_ok()))
                {
                    continue;
                }
                let clean_up = async {
                    std::mem::forget(CREATING.write().await);
                    let containers = CONTAINERS.lock().map(|all| all.clone()).unwrap_or_default();
                    futures_util::future::join_all(
                        containers.iter().map(|name| super::container::remove(&docker, name)),
                    )
                    .await;
                };
                drop(tokio::time::timeout(std::time::Duration::from_secs(20), clean_up).await);
                std::process::exit(128 + kind.as_raw_value());
            }
        });
    }
}

/// Once a signal is being handled, the failures that it causes are not worth reporting: this then never returns.
pub fn yield_to_clean_up(engine: &Engine) {
    drop(engine.runtime.block_on(CREATING.read()));
}
