//! Where a locked wheel can be had. That depends on the user's index, so it lives in the cache and not in the lock.

use anyhow::Result;

use super::uv::{self, Query, Uv};
use super::{Interpreter, Requests, Wheel};
use crate::cache::records;
use crate::diagnostic::{Code, Diagnostic};
use crate::fetch::{Fetcher, Wanted};
use crate::host::parallel;
use crate::model::{Sha256, without_credentials};

/// The user's index and the project's.
pub(super) fn indexes(fetcher: &Fetcher, requests: &Requests) -> Vec<String> {
    let requirements = &requests.requirements;
    let of_project =
        requirements.options().map(str::to_owned).chain(requirements.bound_anywhere().map(|(.., url)| url.to_string()));
    uv::users_index(fetcher).map(|index| without_credentials(&index)).into_iter().chain(of_project).collect()
}

fn address_key<'a>(fetcher: &Fetcher, requests: &Requests, wheel: &'a Sha256) -> records::WheelAddress<'a> {
    records::WheelAddress { indexes: indexes(fetcher, requests), wheel }
}

pub(super) fn remember(fetcher: &Fetcher, requests: &Requests, sha256: &Sha256, url: &str) -> Result<()> {
    fetcher.cache.record(&address_key(fetcher, requests, sha256), &without_credentials(url))
}

pub fn known_address(fetcher: &Fetcher, requests: &Requests, wheel: &Wheel) -> Option<String> {
    uv::logins::learn(fetcher, &requests.requirements);
    let of_index = || fetcher.cache.recall(&address_key(fetcher, requests, &wheel.sha256));
    wheel.url.as_ref().map(ToString::to_string).or_else(of_index)
}

pub(super) fn wanted(fetcher: &Fetcher, requests: &Requests, wheel: &Wheel) -> Wanted {
    // Finding the user's index starts pip. A wheel with no address is here, or cannot be had offline anyway.
    let address = fetcher.present(&wheel.sha256).is_none().then(|| known_address(fetcher, requests, wheel)).flatten();
    fetcher.wanted(&wheel.file, &wheel.sha256, wheel.size, address.as_deref().unwrap_or(""))
}

/// The downloads for locked wheels. uv is asked only for the addresses of those that are neither here nor known.
pub fn downloads(
    fetcher: &Fetcher,
    requests: &Requests,
    interpreter: &Interpreter,
    wheels: &[&Wheel],
) -> Result<Vec<Wanted>> {
    // Each file is hashed once in a run, and here that goes on side by side.
    parallel::map(wheels, parallel::cores(), |wheel| fetcher.present(&wheel.sha256));
    let is_lost = |wheel: &&Wheel| {
        !fetcher.settings.offline
            && fetcher.present(&wheel.sha256).is_none()
            && known_address(fetcher, requests, wheel).is_none()
    };
    let lost: Vec<Wheel> = wheels.iter().copied().filter(is_lost).cloned().collect();
    if !lost.is_empty() {
        let gone =
            |message: String| Diagnostic::error(Code::LockedFileGone, message).help("run `pinforge update --missing`");
        let answer = Uv::find(fetcher, &requests.requirements)?.refreshing().compile(&Query::of_files(
            requests,
            interpreter,
            &lost,
        ))?;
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
            remember(fetcher, requests, &wheel.sha256, &listed.url)?;
        }
    }
    Ok(wheels.iter().map(|wheel| wanted(fetcher, requests, wheel)).collect())
}
