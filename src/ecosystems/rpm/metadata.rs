//! The XML files of a repository, and a metalink.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

use anyhow::{Context, Result, bail};
use quick_xml::events::{BytesStart, Event};
use serde::{Deserialize, Serialize};

use super::package::{self, Archive, Package};
use crate::model::{Address, Sha256};

enum Part<'a> {
    Start(&'a BytesStart<'a>),
    /// An element's name, and the text that it ends with.
    End(&'a str, &'a str),
}

/// Elements go by their names without a namespace.
fn walk(input: impl BufRead, mut each: impl FnMut(&str, Part) -> Result<()>) -> Result<()> {
    let (mut reader, mut buffer, mut text, mut depth) =
        (quick_xml::Reader::from_reader(input), Vec::new(), String::new(), 0_usize);
    loop {
        match reader.read_event_into(&mut buffer)? {
            Event::Start(own) => {
                depth += 1;
                text.clear();
                each(own.local_name().into_inner(), Part::Start(&own))?;
            }
            Event::Empty(own) => each(own.local_name().into_inner(), Part::Start(&own))?,
            Event::End(own) => {
                depth = depth.saturating_sub(1);
                each("", Part::End(own.local_name().into_inner(), text.trim()))?;
            }
            Event::Text(own) => text += &own,
            Event::GeneralRef(own) => text += &quick_xml::escape::unescape(&format!("&{};", &*own))?,
            Event::Eof if depth > 0 => bail!("it breaks off"),
            Event::Eof => return Ok(()),
            _ => {}
        }
        buffer.clear();
    }
}

/// The values of these attributes, with an empty one for each that is absent.
fn attributes<const N: usize>(element: &BytesStart, names: [&str; N]) -> Result<[String; N]> {
    let mut values = names.map(|_| String::new());
    for attribute in element.attributes().with_checks(false) {
        let attribute = attribute?;
        if let Some(place) = names.iter().position(|name| *name == attribute.key.0) {
            values[place] = quick_xml::escape::unescape(&attribute.value)?.into_owned();
        }
    }
    Ok(values)
}

/// A file that repomd.xml lists.
#[derive(Clone, Default)]
pub struct Listed {
    pub path: String,
    /// `None` if it is listed with another hash.
    pub sha256: Option<Sha256>,
    pub size: Option<u64>,
}

/// By their type, such as `primary`.
pub fn repomd(text: &[u8]) -> Result<BTreeMap<String, Listed>> {
    let (mut all, mut kind, mut own, mut is_sha256) = (BTreeMap::new(), String::new(), Listed::default(), false);
    walk(text, |name, part| {
        match (name, part) {
            ("data", Part::Start(start)) => [kind] = attributes(start, ["type"])?,
            ("location", Part::Start(start)) => [own.path] = attributes(start, ["href"])?,
            ("checksum", Part::Start(start)) => is_sha256 = attributes(start, ["type"])? == ["sha256"],
            (_, Part::End("checksum", text)) => own.sha256 = text.parse().ok().filter(|_| is_sha256),
            (_, Part::End("size", text)) => own.size = text.parse().ok(),
            (_, Part::End("data", _)) => drop(all.insert(std::mem::take(&mut kind), std::mem::take(&mut own))),
            _ => {}
        }
        Ok(())
    })?;
    Ok(all)
}

/// The mirrors that a metalink names, and the hashes that their repomd.xml may have.
pub fn metalink(text: &[u8]) -> Result<(Vec<Address>, Vec<Sha256>)> {
    let (mut mirrors, mut hashes) = (Vec::new(), Vec::new());
    walk(text, |_, part| {
        match part {
            Part::End("url", text) => {
                mirrors.extend(text.strip_suffix("/repodata/repomd.xml").and_then(|own| own.parse::<Address>().ok()))
            }
            Part::End("hash", text) => hashes.extend(text.parse::<Sha256>().ok()),
            _ => {}
        }
        Ok(())
    })?;
    Ok((mirrors, hashes))
}

/// The packages of a primary.xml, apart from source packages. `url` is the address of their source.
pub fn primary(input: impl BufRead, url: &Address) -> Result<Vec<Package>> {
    let (mut all, mut own, mut section) = (Vec::new(), Package::default(), String::new());
    let (mut path, mut size, mut sha256) = (String::new(), String::new(), None);
    walk(input, |name, part| {
        match (name, part) {
            (_, Part::End("name", text)) => own.name = text.to_owned(),
            (_, Part::End("arch", text)) => own.arch = text.to_owned(),
            (_, Part::End("sourcerpm", text)) => own.built_from = text.to_owned(),
            (_, Part::End("checksum", text)) => sha256 = text.parse::<Sha256>().ok(),
            (_, Part::End("file", text)) => own.files.push(text),
            ("version", Part::Start(start)) => {
                let [epoch, version, release] = attributes(start, ["epoch", "ver", "rel"])?;
                own.version = package::version(&epoch, &version, &release);
            }
            ("size", Part::Start(start)) => [size] = attributes(start, ["package"])?,
            ("location", Part::Start(start)) => [path] = attributes(start, ["href"])?,
            ("entry", Part::Start(start)) => {
                let [name, flags, epoch, version, release] =
                    attributes(start, ["name", "flags", "epoch", "ver", "rel"])?;
                let operator = [("EQ", "="), ("LT", "<"), ("LE", "<="), ("GT", ">"), ("GE", ">=")]
                    .into_iter()
                    .find(|(own, _)| *own == flags);
                let bounded =
                    operator.map(|(_, sign)| format!("{name} {sign} {}", package::version(&epoch, &version, &release)));
                match &*section {
                    "provides" => &mut own.provides,
                    "requires" => &mut own.requires,
                    "conflicts" => &mut own.conflicts,
                    "obsoletes" => &mut own.obsoletes,
                    "recommends" => &mut own.recommends,
                    "suggests" => &mut own.suggests,
                    "supplements" => &mut own.supplements,
                    _ => return Ok(()),
                }
                .push(&bounded.unwrap_or(name));
            }
            (_, Part::End("package", _)) => {
                let mut package = std::mem::take(&mut own);
                let sha256 = sha256
                    .take()
                    .with_context(|| format!("it gives no SHA-256 for {}", package.name.escape_debug()))?;
                let path = path.trim_start_matches("./").to_owned();
                package.archive =
                    Some(Archive { from: "-".to_owned(), url: url.clone(), path, size: size.parse()?, sha256 });
                // One with a name or a path that no script could take is not on offer.
                let is_usable = package.is_valid() && !package.built_from.contains(char::is_control);
                all.extend((is_usable && !package.arch.ends_with("src")).then_some(package));
            }
            (_, Part::Start(_)) => name.clone_into(&mut section),
            _ => {}
        }
        Ok(())
    })?;
    Ok(all)
}

/// Each path of a filelists.xml that `is_wanted` takes, with the hash of its package.
pub fn files(input: impl BufRead, is_wanted: impl Fn(&str) -> bool) -> Result<BTreeSet<(String, Sha256)>> {
    let (mut all, mut sha256) = (BTreeSet::new(), None::<Sha256>);
    walk(input, |name, part| {
        match (name, part) {
            ("package", Part::Start(start)) => sha256 = attributes(start, ["pkgid"])?[0].parse().ok(),
            (_, Part::End("file", path)) if is_wanted(path) => {
                all.extend(sha256.clone().map(|own| (path.to_owned(), own)))
            }
            _ => {}
        }
        Ok(())
    })?;
    Ok(all)
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Group {
    /// Its id, and its names in all languages.
    pub names: Vec<String>,
    /// Those that come with it unasked.
    pub packages: Vec<String>,
}

pub fn groups(input: impl BufRead) -> Result<Vec<Group>> {
    let (mut all, mut own, mut kind) = (Vec::new(), Group::default(), String::new());
    walk(input, |name, part| {
        match (name, part) {
            ("group", Part::Start(_)) => own = Group::default(),
            ("packagereq", Part::Start(start)) => [kind] = attributes(start, ["type"])?,
            (_, Part::End("id" | "name", text)) => own.names.push(text.to_owned()),
            (_, Part::End("packagereq", text)) if ["", "mandatory", "default"].contains(&&*kind) => {
                own.packages.push(text.to_owned())
            }
            (_, Part::End("group", _)) => all.push(std::mem::take(&mut own)),
            _ => {}
        }
        Ok(())
    })?;
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_read_and_no_damage_panics() {
        let text = format!(
            r#"<metadata><package><name>a</name><arch>noarch</arch><version epoch="0" ver="1" rel="2"/><checksum>{}</checksum>
            <size package="5"/><location href="p/a.rpm"/><format><rpm:requires><rpm:entry name="(b &gt;= 1 if c)"/>
            <rpm:entry name="d" flags="GE" epoch="1" ver="2"/></rpm:requires><file>/etc/a&amp;b</file></format></package></metadata>"#,
            Sha256::of("a")
        );
        let url = "https://example.com/el9".parse().unwrap();
        let [own] = &primary(text.as_bytes(), &url).unwrap()[..] else { panic!() };
        assert_eq!(
            [&own.to_string(), &own.requires.0, &own.files.0],
            ["a-1-2.noarch", "(b >= 1 if c), d >= 1:2", "/etc/a&b"]
        );
        assert!(primary(text.replace("p/a", "../a").as_bytes(), &url).unwrap().is_empty());
        let mut random = fastrand::Rng::with_seed(1);
        let refused = (0..5_000).filter(|_| {
            let mut damaged = text.clone().into_bytes();
            damaged[random.usize(..text.len())] = random.u8(..);
            let _ = (repomd(&damaged), metalink(&damaged), groups(&damaged[..]), files(&damaged[..], |_| true));
            primary(&damaged[..], &url).is_err()
        });
        assert!(refused.count() > 500);
    }
}
