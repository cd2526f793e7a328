//! Passwords and tokens, from the settings, netrc files and addresses.

use std::path::PathBuf;

use base64::Engine;
use serde::Deserialize;

use super::variable;
use crate::diagnostic::{Code, Diagnostic};
use crate::host::disk;
use crate::model::Address;

/// It has neither `Debug` nor `Display`, so that it cannot be printed by accident.
#[derive(Clone)]
pub enum Credential {
    Password {
        user: String,
        password: String,
    },
    Token(String),
    /// An identity token of `docker login`, which a token server trades for others.
    Refresh(String),
}

impl Credential {
    /// The value of an `Authorization` header.
    pub fn header(&self) -> String {
        match self {
            Self::Password { user, password } => {
                format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(format!("{user}:{password}")))
            }
            Self::Token(token) | Self::Refresh(token) => format!("Bearer {token}"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Declared {
    url: Address,
    username: Option<String>,
    password: Option<String>,
    password_env: Option<String>,
    token_env: Option<String>,
}

impl Declared {
    /// `None` while the variable that it names is unset.
    pub fn resolve(&self) -> Result<Option<(String, Credential)>, Diagnostic> {
        let password = |user: &String, password| Credential::Password { user: user.clone(), password };
        let credential = match (&self.username, &self.password, &self.password_env, &self.token_env) {
            (Some(user), Some(text), None, None) => Some(password(user, text.clone())),
            (Some(user), None, Some(name), None) => variable(name).map(|text| password(user, text)),
            (None, None, None, Some(name)) => variable(name).map(Credential::Token),
            _ => {
                return Err(Diagnostic::error(
                    Code::SpecInvalid,
                    "a credential needs `username` with `password` or `password-env`, or else `token-env`",
                ));
            }
        };
        Ok(credential.map(|credential| (self.url.to_string(), credential)))
    }
}

/// Takes the user and password out of an address.
pub fn split(address: &str) -> Result<(Address, Option<Credential>), String> {
    let mut url = url::Url::parse(address.trim()).map_err(|error| format!("this is not an address: {error}"))?;
    let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let credential =
        Credential::Password { user: decode(url.username()), password: decode(url.password().unwrap_or_default()) };
    let given = !url.username().is_empty() || url.password().is_some();
    url.set_username("").and_then(|()| url.set_password(None)).map_err(|()| "this address has no host")?;
    Ok((url.as_str().parse()?, given.then_some(credential)))
}

/// The entries of `~/.netrc` (or `$NETRC`) and of apt's auth.conf files.
pub fn from_netrc_files() -> Vec<(String, Credential)> {
    let own = variable("NETRC").map(PathBuf::from).or_else(|| Some(super::home()?.join(".netrc")));
    let apt = disk::readable_entries("/etc/apt/auth.conf.d").into_iter().chain([PathBuf::from("/etc/apt/auth.conf")]);
    own.into_iter()
        .chain(apt)
        .filter_map(|path| std::fs::read_to_string(path).ok())
        .flat_map(|text| netrc(&text))
        .collect()
}

/// As in apt, an entry without a scheme is for https alone, so that it never travels in the clear. Loopback is safe too.
fn netrc(text: &str) -> Vec<(String, Credential)> {
    let words: Vec<&str> =
        text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace).collect();
    let mut entries = Vec::new();
    for entry in words.split(|word| matches!(*word, "machine" | "default")).skip(1) {
        let value =
            |key: &str| entry.get(1..)?.chunks_exact(2).find(|pair| pair[0] == key).map(|pair| pair[1].to_owned());
        let (Some(machine), Some(user), Some(password)) = (entry.first(), value("login"), value("password")) else {
            continue;
        };
        let credential = Credential::Password { user, password };
        if crate::model::is_loopback(machine.split('/').next().unwrap_or_default()) {
            entries.push((format!("http://{machine}"), credential.clone()));
        }
        entries.push((
            if machine.contains("://") { machine.to_string() } else { format!("https://{machine}") },
            credential,
        ));
    }
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn netrc_entries_are_for_https_unless_they_say_otherwise() {
        let entries = netrc(
            "# x\nmachine a.example/debian login u password p\nmachine http://b.example\n login v\n password q\n",
        );
        assert_eq!(
            entries.iter().map(|(prefix, _)| prefix.as_str()).collect::<Vec<_>>(),
            ["https://a.example/debian", "http://b.example"]
        );
        assert_eq!(entries[0].1.header(), "Basic dTpw");
    }
}
