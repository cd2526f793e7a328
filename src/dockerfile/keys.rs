//! Traces downloads and keys through curl, wget, gpg and apt-key, so that only those which reach apt are fetched.

use super::action::KeyPlace;
use super::line::Line;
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
    origins.into_iter().fold(Text::unknown(), Text::with_origin)
}

fn is_url(word: &&Text) -> bool {
    word.contains("://") && !word.start().starts_with('/')
}

/// Where a keyserver offers a key over HTTPS.
fn lookup(server: &str, key: &str) -> String {
    let host = server.rsplit("://").next().and_then(|rest| rest.split([':', '/']).next());
    format!(
        "https://{}/pks/lookup?op=get&search=0x{}",
        host.unwrap_or_default(),
        key.trim_start_matches("0x").replace(' ', "")
    )
}

impl Walk<'_> {
    /// Gives the program's output.
    pub fn download(&mut self, call: &Call) -> Text {
        let is_curl = call.program() == Some("curl");
        let line = Line::new(call, if is_curl { &CURL_VALUES } else { &WGET_VALUES });
        let named = line.value(if is_curl { &["-o", "--output"] } else { &["-O", "--output-document"] });
        let urls: Vec<&Text> = line.words().filter(is_url).collect();
        let known = || urls.iter().copied().filter_map(Text::known);
        if let Some(repository) = known().find_map(preset::nvidia_repository_of_keyring) {
            self.follower.seen.nvidia_repository = Some(repository);
        }
        let folder = line.value(&["-P", "--directory-prefix", "--output-dir"]).cloned().unwrap_or(".".into());
        match named {
            Some(path) if path.is("-") || path.is("/dev/stdout") => return made_from(known()),
            Some(path) => self.store(&line.path(path), made_from(known()), false),
            None if is_curl && !line.has(&["-O", "--remote-name"]) => return made_from(known()),
            None => {
                for url in &urls {
                    self.store(
                        &line.path(&Text::joined([&folder, &url.file_name()], "/")),
                        made_from(url.known()),
                        false,
                    );
                }
            }
        }
        Text::default()
    }

    /// gpg or apt-key. Gives the program's output.
    pub fn keys(&mut self, call: &Call) -> Text {
        let (line, is_apt_key) = (Line::new(call, &GPG_VALUES), call.program() == Some("apt-key"));
        let mut words: Vec<&Text> = line.words().collect();
        let verb = if is_apt_key && !words.is_empty() { words.remove(0).known() } else { None };
        let names: Vec<&str> = words.iter().copied().filter_map(Text::known).collect();
        let keyring = line
            .value(&["--keyring", "--primary-keyring"])
            .map(|path| line.path(&path.with_start(path.start().trim_start_matches("gnupg-ring:"))));
        let given = || {
            let read = |word: &Text| match word.known() {
                Some("-") => call.input.cloned().into_iter().collect::<Vec<_>>(),
                _ => self
                    .follower
                    .files
                    .matching(&line.path(word))
                    .iter()
                    .map(|path| self.follower.files.read(path))
                    .collect(),
            };
            let texts: Vec<Text> =
                words.iter().copied().chain(words.is_empty().then_some(&"-".into())).flat_map(read).collect();
            made_from(texts.iter().flat_map(Text::origins))
        };
        let imported = if line.has(&["--recv-keys", "--recv-key", "--recv", "--receive-keys"]) {
            let server = line.value(&["--keyserver"]).map_or(Some("keyserver.ubuntu.com"), Text::known);
            let urls: Vec<String> = names.iter().filter_map(|key| Some(lookup(server?, key))).collect();
            made_from(urls.iter().map(String::as_str))
        } else if line.has(&["--fetch-keys", "--fetch-key"]) {
            made_from(words.iter().copied().filter(is_url).filter_map(Text::known))
        } else if verb == Some("add") || line.has(&["--import"]) {
            given()
        } else {
            let converts = line.has(&["--dearmor", "--dearmour", "--enarmor"]);
            let output = match () {
                () if converts => given(),
                () if verb == Some("export") || line.has(&["--export"]) => self.exported(keyring.as_ref(), &names),
                () => return Text::unknown(),
            };
            let beside =
                words.first().filter(|path| converts && !path.is("-")).map(|path| (*path).clone().then(".gpg"));
            match line.value(&["-o", "--output"]).or(beside.as_ref()).filter(|path| !path.is("-")) {
                Some(path) => self.store(&line.path(path), output, false),
                None => return output,
            }
            return Text::default();
        };
        match keyring {
            Some(path) => self.store(&path, imported, true),
            None if is_apt_key => self.trust(&imported, KeyPlace::Shared),
            None => self.follower.seen.gpg_keys.extend(imported.origins().map(str::to_owned)),
        }
        Text::unknown()
    }

    /// The keys that are named, where a keyserver's address tells which is which, and else all.
    fn exported(&self, keyring: Option<&Text>, names: &[&str]) -> Text {
        if let Some(path) = keyring {
            return self.follower.files.read(path).obscured();
        }
        let all = self.follower.seen.gpg_keys.iter().rev().map(String::as_str);
        let is_named = |url: &&str| names.iter().any(|name| url.ends_with(name.trim_start_matches("0x")));
        if all.clone().any(|url| is_named(&url)) { made_from(all.filter(is_named)) } else { made_from(all) }
    }
}
