//! What a container can be given of the host, as users write it.

use super::{User, as_string, checked_string, made_of};

checked_string!(
    /// A device of the Container Device Interface, as `vendor/class=name`.
    CdiDevice,
    |text| {
        let parts = text.split_once('=').and_then(|(kind, name)| Some((kind.split_once('/')?, name)));
        let ((vendor, class), name) = parts.ok_or_else(|| format!("`{text}` is not a device such as nvidia.com/gpu=0"))?;
        made_of(vendor, "._-", "a vendor").and(made_of(class, "._-", "a class")).and(made_of(name, "._-:", "a device's name"))
    }
);

/// Which GPUs a container gets.
#[derive(Clone, Debug, PartialEq)]
pub enum Gpus {
    All,
    /// All if there are any.
    Auto,
    Count(u32),
    Devices(String),
    Cdi(Vec<CdiDevice>),
}

impl std::str::FromStr for Gpus {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let bare = text.trim_matches('"');
        match (text, bare.strip_prefix("device=")) {
            ("all" | "true", _) => Ok(Self::All),
            ("auto", _) => Ok(Self::Auto),
            (_, devices) if bare.contains('/') => cdi_devices(devices.unwrap_or(bare)).map(Self::Cdi),
            (_, Some(devices)) => Ok(Self::Devices(devices.to_owned())),
            _ => text
                .parse()
                .map(Self::Count)
                .map_err(|_| format!("`{text}` is not `all`, `auto`, a count, `device=0,1` or `nvidia.com/gpu=0`")),
        }
    }
}

/// A name alone is of the kind before it, as in `nvidia.com/gpu=0,1`.
fn cdi_devices(list: &str) -> Result<Vec<CdiDevice>, String> {
    let mut devices: Vec<CdiDevice> = Vec::new();
    for word in list.split(',') {
        let before = devices.last().and_then(|last| last.split_once('=')).filter(|_| !word.contains('/'));
        devices.push(before.map_or_else(|| word.parse(), |(kind, _)| format!("{kind}={word}").parse())?);
    }
    Ok(devices)
}

impl std::fmt::Display for Gpus {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::All => write!(f, "all"),
            Self::Auto => write!(f, "auto"),
            Self::Count(count) => write!(f, "{count}"),
            Self::Devices(devices) => write!(f, "device={devices}"),
            Self::Cdi(devices) => f.write_str(&crate::model::wording::join(devices, ",")),
        }
    }
}

as_string!(Gpus);

/// A folder of the host, as `HOST[:CONTAINER][:ro]`.
#[derive(Clone, Debug)]
pub struct Mount {
    pub host: String,
    /// `None` for the host's own path.
    pub container: Option<String>,
    pub read_only: bool,
}

impl std::str::FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (paths, read_only) =
            text.strip_suffix(":ro").map_or((text.trim_end_matches(":rw"), false), |paths| (paths, true));
        let (host, container) =
            paths.split_once(':').map_or((paths, None), |(host, container)| (host, Some(container)));
        if container.is_some_and(|path| !path.starts_with(['/', '~'])) {
            return Err(format!(
                "cannot mount `{text}`: the path in the container must be absolute; write HOST[:CONTAINER][:ro]"
            ));
        }
        Ok(Self { host: host.to_owned(), container: container.map(str::to_owned), read_only })
    }
}

/// A folder that lasts between runs, as `[NAME:]PATH`.
#[derive(Clone, Debug)]
pub struct CacheFolder {
    pub name: Option<String>,
    pub path: String,
}

impl From<&str> for CacheFolder {
    fn from(text: &str) -> Self {
        let (name, path) = text.split_once(':').map_or((None, text), |(name, path)| (Some(name.to_owned()), path));
        Self { name, path: path.to_owned() }
    }
}

/// A container's port on the host, as `[ADDRESS:][HOST:]PORT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Port {
    pub host: std::net::SocketAddr,
    pub container: u16,
}

impl std::str::FromStr for Port {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let read = || {
            let text = text.trim().trim_end_matches("/tcp");
            let (before, container) = text.rsplit_once(':').unwrap_or(("", text));
            let container = container.parse().ok().filter(|port| *port != 0)?;
            let before = before.replace("localhost", "127.0.0.1");
            let forms = [
                before.clone(),
                format!("{before}:{container}"),
                format!("127.0.0.1:{before}"),
                format!("127.0.0.1:{before}{container}"),
            ];
            let host = forms[..if before.is_empty() { 4 } else { 3 }].iter().find_map(|form| form.parse().ok())?;
            Some(Self { host, container })
        };
        read().ok_or_else(|| format!("`{text}` is not a TCP port such as 8888, 9000:8888 or 0.0.0.0:9000:8888"))
    }
}

impl std::fmt::Display for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.container)
    }
}

/// Whom a command runs as, if not the caller.
#[derive(Clone, Debug)]
pub enum RunAs {
    /// The image's own user.
    Image,
    Named(User),
}

impl From<User> for RunAs {
    fn from(user: User) -> Self {
        if &*user == "image" { Self::Image } else { Self::Named(user) }
    }
}

/// A number of bytes, written as `512m` or `2g`.
#[derive(Clone, Copy, Debug)]
pub struct Size(pub i64);

impl Size {
    /// The default limit of /dev/shm, through which data loaders pass their batches. Only what is written there takes memory.
    pub const SHARED_MEMORY: Self = Self(16 << 30);
}

impl std::str::FromStr for Size {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_lowercase();
        let number = lower.trim_end_matches(['k', 'm', 'g', 'b']);
        let unit = ["", "k", "m", "g"].iter().position(|unit| *unit == lower[number.len()..].trim_end_matches('b'));
        let bytes = number.parse::<u32>().ok().zip(unit).map(|(number, unit)| i64::from(number) << (10 * unit));
        bytes.map(Self).ok_or_else(|| format!("`{text}` is not a size such as 512m or 2g"))
    }
}

impl std::fmt::Display for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.0 > 0 && self.0 % (1 << 30) == 0 { write!(f, "{}g", self.0 >> 30) } else { self.0.fmt(f) }
    }
}

as_string!(Size);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_are_on_loopback_unless_an_address_is_given() {
        for (text, whole) in [
            ("8888", "127.0.0.1:8888:8888"),
            ("9000:80/tcp", "127.0.0.1:9000:80"),
            ("0.0.0.0:80", "0.0.0.0:80:80"),
            ("localhost:0:80", "127.0.0.1:0:80"),
            ("[::1]:9000:80", "[::1]:9000:80"),
        ] {
            assert_eq!(text.parse::<Port>().unwrap().to_string(), whole);
        }
        for text in ["", "0", "70000", "53/udp", "web:80", "1-2", "1:2:3"] {
            assert!(text.parse::<Port>().is_err(), "{text}");
        }
    }

    #[test]
    fn cdi_devices_are_read_in_each_form() {
        let read = |text: &str| text.parse::<Gpus>().map(|gpus| gpus.to_string());
        for text in
            ["nvidia.com/gpu=0,1:2", "device=nvidia.com/gpu=0,nvidia.com/gpu=1:2", "\"device=nvidia.com/gpu=0,1:2\""]
        {
            assert_eq!(read(text).unwrap(), "nvidia.com/gpu=0,nvidia.com/gpu=1:2");
        }
        for text in ["nvidia.com/gpu", "nvidia.com/gpu=", "/gpu=0", "/dev/nvidia0", "0,nvidia.com/gpu=1", "a/b=0,"] {
            assert!(read(text).is_err(), "{text}");
        }
    }
}
