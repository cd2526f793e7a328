//! The parts of an address that may be secret, and the forms of a text that leave those parts out.
//!
//! Nothing tells `?token=abc` from `?download=true`, so every query counts.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Sha256;

/// What a lock writes in place of a secret starts with this, and ends with a short hash of the secret.
const HASH_PREFIX: &str = "pinforge-hash-";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// A user and password, or a token in the user's place.
    Credentials,
    /// The segment after `/t/`, where conda's servers take a token.
    PathToken,
    Query,
}

struct Secret<'a> {
    kind: Kind,
    range: Range<usize>,
    text: &'a str,
    /// The host and path of the address that holds the secret.
    place: &'a str,
}

impl Secret<'_> {
    fn is_hashed(&self) -> bool {
        self.text.starts_with(HASH_PREFIX)
    }

    fn hashed(&self) -> String {
        if self.is_hashed() { self.text.to_owned() } else { format!("{HASH_PREFIX}{}", Sha256::of(self.text).short()) }
    }
}

fn ends_address(c: char) -> bool {
    c.is_whitespace() || "\"'`<>;#".contains(c)
}

/// The secrets of every address in `text`, in order. The user of an SSH address is no secret.
fn secrets(text: &str) -> Vec<Secret<'_>> {
    let (mut all, mut done) = (Vec::new(), 0);
    while let Some(found) = text[done..].find("://") {
        let start = done + found + "://".len();
        let end_of =
            |from: usize, ends: &dyn Fn(char) -> bool| text[from..].find(ends).map_or(text.len(), |at| from + at);
        let authority = &text[start..end_of(start, &|c| c == '/' || c.is_whitespace())];
        let host = start + authority.rfind('@').map_or(0, |at| at + 1);
        let path_end = end_of(host, &|c| c == '?' || c == ',' || ends_address(c));
        let address_end = end_of(host, &ends_address);
        // A list of addresses may be parted by commas alone.
        let has_next = text[path_end..address_end].split('?').next().is_some_and(|rest| rest.contains("://"));
        let query = text[host..address_end].find('?').map(|at| host + at).filter(|_| !has_next);
        let place = &text[host..query.unwrap_or(path_end)];
        let mut add = |kind, range: Range<usize>| {
            all.extend((!range.is_empty()).then(|| Secret { kind, text: &text[range.clone()], range, place }));
        };
        let is_ssh_user = text[..start].ends_with("ssh://") && !text[start..host].contains(':');
        if host > start && !is_ssh_user {
            add(Kind::Credentials, start..host - 1);
        }
        if let Some((before, rest)) = place.split_once("/t/") {
            let token = host + before.len() + "/t/".len();
            add(Kind::PathToken, token..token + rest.find('/').unwrap_or(rest.len()));
        }
        query.into_iter().for_each(|mark| add(Kind::Query, mark + 1..address_end));
        done = if query.is_some() { address_end } else { path_end };
    }
    all
}

/// `text` with each secret replaced by what `replacement` gives for it. Empty credentials take their `@` along.
fn replace_secrets(text: &str, replacement: impl Fn(&Secret) -> Option<String>) -> String {
    let mut result = text.to_owned();
    for secret in secrets(text).iter().rev() {
        let Some(new) = replacement(secret) else { continue };
        let drops_sign = secret.kind == Kind::Credentials && new.is_empty();
        result.replace_range(secret.range.start..secret.range.end + usize::from(drops_sign), &new);
    }
    result
}

/// Whether `text` holds an address with a query or a conda token (`/t/TOKEN/`), either of which may be a secret.
pub fn has_query(text: &str) -> bool {
    secrets(text).iter().any(|secret| secret.kind != Kind::Credentials && !secret.is_hashed())
}

/// Whether `text` holds an address with a password, or with a token in the user's place.
pub fn has_credentials(text: &str) -> bool {
    secrets(text).iter().any(|secret| secret.kind == Kind::Credentials)
}

/// `text` without the user and password of any address. The result can still be fetched, or be a cache key.
pub fn without_credentials(text: &str) -> String {
    replace_secrets(text, |secret| (secret.kind == Kind::Credentials).then(String::new))
}

/// `text` as a log or a message may show it. The result cannot be fetched, and may stand for several addresses.
pub fn redact(text: &str) -> String {
    replace_secrets(text, |secret| match secret.kind {
        Kind::Credentials => Some(String::new()),
        _ => (!secret.is_hashed()).then(|| "***".to_owned()),
    })
}

/// A line of a user's file with a star for each byte of a secret, so that offsets into the line still hold.
pub fn mask(line: &str) -> String {
    replace_secrets(line, |secret| Some("*".repeat(secret.text.len())))
}

/// The secrets that a project's own files hold. A lock has their hashes, and gets the secrets back from here.
#[derive(Default)]
pub struct KnownSecrets {
    by_hash: BTreeMap<String, String>,
    /// The query of each address, by its host and path.
    queries: BTreeMap<String, String>,
}

impl KnownSecrets {
    pub fn learn(&mut self, text: &str) {
        for secret in secrets(text).iter().filter(|secret| !secret.is_hashed()) {
            self.by_hash.insert(secret.hashed(), secret.text.to_owned());
            if secret.kind == Kind::Query {
                self.queries.entry(secret.place.to_owned()).or_insert_with(|| secret.text.to_owned());
            }
        }
    }

    /// Whether `text` has a hash in place of a secret.
    pub fn is_concealed(text: &str) -> bool {
        text.contains(HASH_PREFIX)
    }

    /// `text` with a hash for each known secret and each password. A query that only a downloaded package states
    /// stays, since the project could not give it back.
    pub fn conceal(&self, text: &str) -> String {
        replace_secrets(text, |secret| {
            let hashed = secret.hashed();
            let is_known = self.by_hash.contains_key(&hashed) || self.queries.contains_key(secret.place);
            (is_known || secret.kind == Kind::Credentials).then_some(hashed)
        })
    }

    /// Undoes `conceal`. An unknown password is dropped, so that the user's settings can supply one.
    pub fn reveal(&self, text: &str) -> String {
        replace_secrets(text, |secret| {
            let is_lost = secret.kind == Kind::Credentials && secret.is_hashed();
            self.by_hash.get(secret.text).cloned().or(is_lost.then(String::new))
        })
    }

    /// The same for an address to download from, whose token may since have been replaced by another.
    pub fn reveal_download(&self, address: &str) -> String {
        replace_secrets(&self.reveal(address), |secret| {
            self.queries.get(secret.place).filter(|_| secret.kind == Kind::Query && secret.is_hashed()).cloned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_loses_every_secret() {
        for (text, shown) in [
            ("at https://u:p@ss@h/x@y and http://t@k z@w", "at https://h/x@y and http://k z@w"),
            ("`a @ https://h/a.whl?k=1&r=http://b/c#sha256=0` ; x", "`a @ https://h/a.whl?***#sha256=0` ; x"),
            ("https://h/t/abc/main/noarch, why?", "https://h/t/***/main/noarch, why?"),
            ("http://a/x,https://u:p@b/y,z?k", "http://a/x,https://b/y,z?***"),
            ("git+ssh://git@h/r and ssh://u:p@h", "git+ssh://git@h/r and ssh://h"),
            ("://?", "://?"),
        ] {
            assert_eq!(redact(text), shown);
        }
        assert_eq!(without_credentials("https://u:p@h/x?k=1"), "https://h/x?k=1");
        assert_eq!(mask("https://u:é@h/x?k=1 # y"), "https://****@h/x?*** # y");
    }

    #[test]
    fn a_lock_gets_back_only_the_secret_that_it_was_made_with() {
        let known = |text: &str| {
            let mut known = KnownSecrets::default();
            known.learn(text);
            known
        };
        let (line, other) = ("a@https://h/a.whl?k=1;os_name=='posix'", "b@https://h/b.whl?download=true");
        let locked = known(line).conceal(line);
        assert!(!locked.contains("k=1") && !has_query(&locked) && locked.ends_with(";os_name=='posix'"));
        assert_eq!(known(line).conceal(&locked), locked);
        assert_eq!(known(line).conceal(other), other);
        assert_eq!(known(line).reveal(&locked), line);
        let replaced = known("https://h/a.whl?k=2");
        assert_eq!(replaced.reveal(&locked), locked);
        assert_eq!(replaced.reveal_download(&locked), line.replace("k=1", "k=2"));
    }
}
