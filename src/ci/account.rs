//! Makes the user of a session at home in the container: a name, the caller's groups, and a Python to install into.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;

use crate::container::engine::{Engine, Image};
use crate::fetch::settings;
use crate::formats::shell;
use crate::model::{RunAs, made_of};

pub const HOME: &str = "/home/pinforge";
/// A shell function that tells the container's own folders from the host's, whose modes must stay as they are.
pub const IS_OWN: &str = r#"is_own() { [ "$(stat -Lc %d "$1")" = "$(stat -c %d /)" ]; }"#;
const ROOT: &str = "0:0";
const CALLER_IS_ROOT: &str = "caller-is-root";
/// Starts the line that tells the user's name.
const NAMED: &str = "user-is-named ";

/// Opens the folders of each Python's packages to every user. pip replaces files and never writes into one, so the
/// folders are enough. Those of another device are the host's, and stay as they are.
const OPEN_PYTHONS: &str = r#"device=$(stat -c %d /)
for top in $(printf '%s\n' /opt/venv*/bin "$PATH" | tr : '\n' | sed -n 's,^\(/..*\)/bin/*$,\1,p' | grep -vx /usr | sort -u); do
    for site in "$top"/lib/python3*/site-packages; do
        [ -d "$site" ] && [ ! -L "${site%/*}" ] || continue
        { find "$top" -xdev -maxdepth 2 -type d -exec stat -c '%d %n' {} +; find "$site" -xdev -type d -exec stat -c '%d %n' {} +; } |
            sed -n "s/^$device //p" | tr '\n' '\0' | xargs -0 -r chmod a+rwx
    done
done"#;

pub struct Account {
    user: String,
    pub groups: Vec<u32>,
    /// A script for root to run first, after [`IS_OWN`].
    pub prepare: String,
}

/// A command that gives a group a name, if it has none.
fn name_group(gid: &u32) -> String {
    format!("grep -q '^[^:]*:[^:]*:{gid}:' /etc/group || echo 'host-{gid}:x:{gid}:' >>/etc/group\n")
}

impl Account {
    /// `chosen` is `None` for the caller.
    pub fn new(engine: &Engine, image: &Image, checkout: &Path, chosen: Option<&RunAs>) -> Result<Self> {
        let (uid, gid) = (rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
        let is_owner = fs_err::metadata(checkout)?.uid() == uid;
        let named = |user: &str| {
            let (name, group) = user.split_once(':').map_or((user, "0"), |pair| pair);
            let ids = name.parse::<u32>().ok().map(|uid| (uid, group.parse::<u32>().unwrap_or(0)));
            // Python's `getpass`, and torch with it, fails for a uid that has no name.
            let entry = ids.map(|(uid, gid)| {
                let add = format!("echo 'pinforge:*:{uid}:{gid}::{HOME}:/bin/bash' >>/etc/passwd; is_own {HOME} && chown {uid}:{gid} {HOME} && chmod 755 {HOME}");
                format!("grep -q '^[^:]*:[^:]*:{uid}:' /etc/passwd || {{ {add}; }}\n{}", name_group(&gid))
            });
            let name = shell::quote(if name.is_empty() { "0" } else { name });
            let tell = format!(
                r#"while IFS=: read -r name _ id _; do case {name} in "$name" | "$id") echo "{NAMED}$name"; break ;; esac; done </etc/passwd"#
            );
            let open = (!matches!(&*name, "0" | "root")).then_some(OPEN_PYTHONS.to_owned());
            // git refuses a repository that belongs to another user.
            let trust = r"printf '\n[safe]\ndirectory = *\n' >>/etc/gitconfig".to_owned();
            Self {
                user: user.to_owned(),
                groups: Vec::new(),
                prepare: crate::model::wording::join(entry.into_iter().chain([tell, trust]).chain(open), "\n"),
            }
        };
        match chosen {
            Some(RunAs::Image) => return Ok(named(&image.config.user)),
            Some(RunAs::Named(user)) => return Ok(named(user)),
            None => {}
        }
        let mut groups: Vec<u32> =
            rustix::process::getgroups()?.iter().map(|group| group.as_raw()).filter(|own| *own != gid).collect();
        // A rootless engine has other numbers for the caller's ids, and none for the further groups.
        let is_rootless = (!is_owner || !groups.is_empty()) && engine.is_rootless()?;
        groups.retain(|_| !is_rootless);
        let mut prepare: String = groups.iter().map(name_group).collect();
        if uid == 0 || (is_rootless && !is_owner) {
            return Ok(Self { user: ROOT.to_owned(), groups, prepare });
        }
        let is_usable = |name: &String| name != "root" && made_of(name, "._-@", "").is_ok();
        let name = settings::variable("USER").filter(is_usable).unwrap_or("pinforge".to_owned());
        // Not every rootless engine says that it is one, but under each the caller's files look like root's.
        let is_root =
            if is_owner { format!("[ -O {} ]", shell::quote(&checkout.to_string_lossy())) } else { "false".to_owned() };
        prepare += &format!(
            r"if {is_root}; then echo {CALLER_IS_ROOT}; else
                sed -i -e '/^{name}:/d' -e '/^[^:]*:[^:]*:{uid}:/d' /etc/passwd
                echo '{name}:*:{uid}:{gid}::{HOME}:/bin/bash' >>/etc/passwd
                {}is_own {HOME} && chown {uid}:{gid} {HOME} && chmod 755 {HOME}
                {OPEN_PYTHONS}
            fi
            echo '{NAMED}{name}'",
            name_group(&gid)
        );
        Ok(Self { user: format!("{uid}:{gid}"), groups, prepare })
    }

    /// The user as the engine takes it, and their name, from what `prepare` has printed.
    pub fn settled<'a>(&'a self, printed: &'a str) -> (&'a str, &'a str) {
        let name = printed.lines().find_map(|line| line.strip_prefix(NAMED)).unwrap_or("root");
        (if printed.contains(CALLER_IS_ROOT) { ROOT } else { &self.user }, name)
    }
}
