//! HTTP addresses, and keeping credentials out of them.

use super::{checked_string, made_of};

checked_string!(
    /// An HTTP address without credentials, spaces or quotes.
    Address,
    |text| {
        let url = url::Url::parse(text).map_err(|error| format!("this is not an address: {error}"))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("an address cannot hold credentials, since it is written into rendered files; put them in your settings or ~/.netrc".to_owned());
        }
        if !matches!(url.scheme(), "http" | "https") {
            return Err(format!("`{text}` must start with http:// or https://"));
        }
        made_of(text, ":/._-~+%?&=@,[]", "a usable address")
    }
);

impl Address {
    /// The address of `path` below this one.
    pub fn join(&self, path: &str) -> String {
        let parts = path.split('/').filter(|part| !matches!(*part, "" | "."));
        format!("{}/{}", self.trim_end_matches('/'), crate::model::wording::join(parts, "/"))
    }

    /// The same for http and https, and with or without a last slash.
    pub fn place(&self) -> &str {
        self.split_once("://").map_or(&**self, |(_, rest)| rest).trim_end_matches('/')
    }
}

/// Whether `authority`, a host with or without a port, is this machine.
pub fn is_loopback(authority: &str) -> bool {
    match url::Url::parse(&format!("http://{authority}")).as_ref().map(url::Url::host) {
        Ok(Some(url::Host::Ipv4(address))) => address.is_loopback(),
        Ok(Some(url::Host::Ipv6(address))) => address.is_loopback(),
        Ok(Some(url::Host::Domain(name))) => name == "localhost",
        _ => false,
    }
}

/// Whether `text` holds an address with a query or a conda token (`/t/TOKEN/`), either of which may be a secret.
pub fn has_query(text: &str) -> bool {
    let mut addresses = text.split("://").skip(1).filter_map(|rest| rest.split(char::is_whitespace).next());
    addresses.any(|address| address.contains('?') || address.contains("/t/"))
}

/// `text` without the user and password of any address in it.
pub fn redact(text: &str) -> String {
    let without_user = |part: &str| {
        let authority = &part[..part.find(|c: char| c == '/' || c.is_whitespace()).unwrap_or(part.len())];
        part[authority.rfind('@').map_or(0, |at| at + 1)..].to_owned()
    };
    let mut parts = text.split("://");
    crate::model::wording::join(parts.next().map(str::to_owned).into_iter().chain(parts.map(without_user)), "://")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redacts_every_address() {
        assert_eq!(redact("at https://u:p@ss@h/x@y and http://t@k z@w"), "at https://h/x@y and http://k z@w");
    }
}
