//! Where a locked wheel can be had. That depends on the user's index, so it lives in the cache and not in the lock.

use anyhow::Result;

use super::uv::{Query, Uv};
use super::{Interpreter, Requests, Wheel};
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Fetcher, Wanted};
use crate::model::{Sha256, without_credentials};

pub(super) fn remember(fetcher: &Fetcher, sha256: &Sha256, url: &str) -> Result<()> {
    fetcher.cache.record(&("wheel", sha256), &without_credentials(url))
}

pub fn known_address(fetcher: &Fetcher, wheel: &Wheel) -> Option<String> {
    wheel.url.as_ref().map(ToString::to_string).or_else(|| fetcher.cache.recall(&("wheel", &wheel.sha256)))
}

pub(super) fn wanted(fetcher: &Fetcher, wheel: &Wheel) -> Wanted {
    // One with no address is in the cache or a bundle, or cannot be had offline anyway.
    fetcher.wanted(&wheel.file, &wheel.sha256, wheel.size, known_address(fetcher, wheel).as_deref().unwrap_or(""))
}

/// The downloads for locked wheels. uv is asked only for the addresses of those that are neither here nor known.
pub fn downloads(
    fetcher: &Fetcher,
    requests: &Requests,
    interpreter: &Interpreter,
    wheels: &[&Wheel],
) -> Result<Vec<Wanted>> {
    let is_lost = |wheel: &&Wheel| {
        !fetcher.settings.offline && known_address(fetcher, wheel).is_none() && fetcher.present(&wheel.sha256).is_none()
    };
    let lost: Vec<Wheel> = wheels.iter().copied().filter(is_lost).cloned().collect();
    if !lost.is_empty() {
        let gone =
            |message: String| Diagnostic::error(Code::LockedFileGone, message).help("run `pinforge update --missing`");
        let answer = Uv::find(fetcher)?.compile(&Query::of_files(requests, interpreter, &lost))?;
        let solution =
            answer.map_err(|refusal| gone(format!("the index no longer has every locked wheel\n{refusal}")))?;
        for wheel in &lost {
            let listed = solution
                .files
                .iter()
                .find(|listed| listed.file == wheel.file)
                .ok_or_else(|| gone(format!("the index no longer has {}", wheel.file)))?;
            if let Some(changed) = listed.disagreement(wheel) {
                return Err(changed.at(requests.position(&wheel.name)).into());
            }
            remember(fetcher, &wheel.sha256, &listed.url)?;
        }
    }
    Ok(wheels.iter().map(|wheel| wanted(fetcher, wheel)).collect())
}
