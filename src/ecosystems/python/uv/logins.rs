//! The logins with which uv reads an index. pinforge's own downloads from that index need the same ones.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::program::output_of;
use super::users_index;
use crate::ecosystems::python::Requirements;
use crate::ecosystems::python::requirements::settings::IndexLogin;
use crate::fetch::Fetcher;
use crate::fetch::settings::{Credential, split_credential, variable};

/// The addresses that the keyring has been asked about, which takes a second each.
static ASKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// As in uv, a login serves its index, and then every other address of the same scheme, host and port.
pub fn learn(fetcher: &Fetcher, requirements: &Requirements) {
    let settings = &fetcher.settings;
    let uses_keyring =
        requirements.settings.uses_keyring || variable("UV_KEYRING_PROVIDER").as_deref() == Some("subprocess");
    let of_lines = requirements.options().filter_map(|line| Some(line.split_once(' ')?.1.to_owned()));
    let others =
        of_lines.chain(requirements.bound_anywhere().map(|(.., url)| url.to_string())).chain(users_index(fetcher));
    let others: Vec<IndexLogin> = others.map(|url| IndexLogin { name: None, url, user: None }).collect();
    for login in requirements.settings.logins.iter().chain(&others) {
        let Ok((address, in_address)) = split_credential(&settings.mirrored(&login.url)) else { continue };
        let (mut user, mut password) = (login.user.clone(), None);
        if let Some(Credential::Password { user: own, password: given }) = in_address {
            (user, password) = (Some(own), Some(given).filter(|given| !given.is_empty()));
        }
        if let Some(name) = &login.name {
            let start = format!("UV_INDEX_{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            (user, password) =
                (variable(&format!("{start}_USERNAME")).or(user), variable(&format!("{start}_PASSWORD")).or(password));
        }
        let (index, Ok(url)) = (address.without_query(), url::Url::parse(&address)) else { continue };
        if password.is_none() && settings.credential(index).is_some() {
            continue;
        }
        if password.is_none()
            && uses_keyring
            && ASKED.lock().unwrap_or_else(PoisonError::into_inner).insert(index.to_owned())
        {
            let (found_user, found) = from_keyring(&url, user.as_deref()).unzip();
            (user, password) = (found_user.or(user), found);
        }
        if user.is_some() || password.is_some() {
            // A token may stand alone in either place.
            let credential =
                Credential::Password { user: user.unwrap_or_default(), password: password.unwrap_or_default() };
            settings.add_credential(index, credential.clone());
            settings.add_credential(&url.origin().ascii_serialization(), credential);
        }
    }
}

/// The user and the password that the `keyring` program has for the whole address, or else for its host.
fn from_keyring(url: &url::Url, user: Option<&str>) -> Option<(String, String)> {
    let host = &url[url::Position::BeforeHost..url::Position::AfterPort];
    [url.as_str(), host, &url.origin().ascii_serialization()].into_iter().find_map(|service| {
        let (user, password) = match user {
            Some(user) => (user.to_owned(), output_of("keyring", &["get", service, user])?),
            None => output_of("keyring", &["get", service, "--mode", "creds"])?
                .split_once('\n')
                .map(|(user, password)| (user.to_owned(), password.to_owned()))?,
        };
        (!password.is_empty()).then_some((user, password))
    })
}
