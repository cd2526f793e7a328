//! Traces downloads and keys through curl, wget, gpg and apt-key, so that only those which reach apt are fetched.

use super::programs::Line;
use super::walk::Walk;
use crate::ecosystems::apt::preset;
use crate::formats::shell::{Call, Text};

const CURL_VALUES: [&str; 12] =
    ["-o", "--output", "--output-dir", "-H", "-A", "-u", "-x", "--proxy", "-X", "-d", "-m", "-e"];
const WGET_VALUES: [&str; 9] = ["-O", "--output-document", "-P", "--directory-prefix", "-t", "-T", "-o", "-e", "-U"];
const GPG_VALUES: [&str; 8] = [
    "-o",
    "--output",
    "--keyring",
    "--primary-keyring",
    "--keyserver",
    "--keyserver-options",
    "--homedir",
    "--export-options",
];

/// Text that is not known, but for where it came from.
fn made_from<'a>(origins: impl IntoIterator<Item = &'a str>) -> Text {
    origins.into_iter().filter(|origin| !origin.contains('\0')).fold(Text::unknown(), Text::with_origin)
}

fn is_url(word: &&str) -> bool {
    word.contains("://") && !word.starts_with('/')
}

/// Where a keyserver offers a key over HTTPS.
fn lookup(server: Option<&str>, key: &str) -> String {
    let host =
        server.unwrap_or("keyserver.ubuntu.com").rsplit("://").next().and_then(|rest| rest.split([':', '/']).next());
    format!(
        "https://{}/pks/lookup?op=get&search=0x{}",
        host.unwrap_or_default(),
        key.trim_start_matches("0x").replace(' ', "")
    )
}

impl Walk<'_> {
    /// Gives the program's output.
    pub fn download(&mut self, call: &Call) -> Text {
        let is_curl = call.program() == "curl";
        let line = Line::new(call, if is_curl { &CURL_VALUES } else { &WGET_VALUES });
        let named = line.value(if is_curl { &["-o", "--output"] } else { &["-O", "--output-document"] });
        let urls: Vec<&str> = line.words().filter(is_url).collect();
        if let Some(repository) = urls.iter().find_map(|url| preset::nvidia_repository_of_keyring(url)) {
            self.follower.seen.nvidia_repository = Some(repository);
        }
        let folder = line.value(&["-P", "--directory-prefix", "--output-dir"]).unwrap_or(".");
        match named {
            Some("-" | "/dev/stdout") => return made_from(urls),
            Some(path) => self.store(&line.path(path), made_from(urls), false),
            None if is_curl && !line.has(&["-O", "--remote-name"]) => return made_from(urls),
            None => {
                for url in urls {
                    let path = line.path(&format!("{folder}/{}", url.rsplit('/').next().unwrap_or_default()));
                    self.store(&path, made_from([url]), false);
                }
            }
        }
        Text::default()
    }

    /// gpg or apt-key. Gives the program's output.
    pub fn keys(&mut self, call: &Call) -> Text {
        let (line, is_apt_key) = (Line::new(call, &GPG_VALUES), call.program() == "apt-key");
        let mut words: Vec<&str> = line.words().collect();
        let verb = if is_apt_key && !words.is_empty() { words.remove(0) } else { "" };
        let keyring = line
            .value(&["--keyring", "--primary-keyring"])
            .map(|path| line.path(path.trim_start_matches("gnupg-ring:")));
        let given = || {
            let read = |word: &&str| match *word {
                "-" => call.input.cloned().into_iter().collect::<Vec<_>>(),
                _ => self
                    .follower
                    .files
                    .matching(&line.path(word))
                    .iter()
                    .map(|path| self.follower.files.read(path))
                    .collect(),
            };
            let texts: Vec<Text> = words.iter().chain(words.is_empty().then_some(&"-")).flat_map(read).collect();
            made_from(texts.iter().flat_map(Text::origins))
        };
        let imported = if line.has(&["--recv-keys", "--recv-key", "--recv", "--receive-keys"]) {
            let urls: Vec<String> = words.iter().map(|key| lookup(line.value(&["--keyserver"]), key)).collect();
            made_from(urls.iter().map(String::as_str))
        } else if line.has(&["--fetch-keys", "--fetch-key"]) {
            made_from(words.iter().copied().filter(is_url))
        } else if verb == "add" || line.has(&["--import"]) {
            given()
        } else {
            let converts = line.has(&["--dearmor", "--dearmour", "--enarmor"]);
            let output = match () {
                () if converts => given(),
                () if verb == "export" || line.has(&["--export"]) => self.exported(keyring.as_deref(), &words),
                () => return Text::unknown(),
            };
            let beside = words.first().filter(|path| converts && **path != "-").map(|path| format!("{path}.gpg"));
            match line.value(&["-o", "--output"]).or(beside.as_deref()).filter(|path| *path != "-") {
                Some(path) => self.store(&line.path(path), output, false),
                None => return output,
            }
            return Text::default();
        };
        match keyring {
            Some(path) => self.store(&path, imported, true),
            None if is_apt_key => self.trust(&imported),
            None => self.follower.seen.gpg_keys.extend(imported.origins().map(str::to_owned)),
        }
        Text::unknown()
    }

    /// The keys that are named, where a keyserver's address tells which is which, and else all.
    fn exported(&self, keyring: Option<&str>, names: &[&str]) -> Text {
        if let Some(path) = keyring {
            return self.follower.files.read(path).derived(None::<&str>);
        }
        let all = self.follower.seen.gpg_keys.iter().rev().map(String::as_str);
        let is_named = |url: &&str| names.iter().any(|name| url.ends_with(name.trim_start_matches("0x")));
        if all.clone().any(|url| is_named(&url)) { made_from(all.filter(is_named)) } else { made_from(all) }
    }
}
