//! HTTP addresses.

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

    /// The address up to its query.
    pub fn without_query(&self) -> &str {
        self.split_once('?').map_or(self, |(before, _)| before)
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
