//! Reading an index's own pages: for packages whose index gives no hashes, and for the wheels that do not fit.
//!
//! To write a pylock.toml, uv downloads every file of such a package that fits, each time that it is asked, and keeps
//! none. So it is kept from listing them, and then shown their links with a made-up hash, only to say which ones fit.

use anyhow::Result;

use super::query::PYLOCK;
use super::{Listed, Query, Solution, Uv};
use crate::cache::records;
use crate::ecosystems::python::other_wheels::OtherWheels;
use crate::ecosystems::python::{Wheel, normal_name};
use crate::host::{console, parallel};
use crate::model::{limits, without_credentials, wording};

const MADE_UP: &str = "0000000000000000000000000000000000000000000000000000000000000000";
const WITH_INDEXES: [&str; 3] = ["--no-annotate", "--no-header", "--emit-index-annotation"];

struct Hashless {
    name: String,
    version: String,
    /// Of that version's files.
    links: Vec<String>,
}

/// Each package, version and index, from lines such as `idna==3.10` and `# from ADDRESS`.
fn chosen(annotated: &str) -> Vec<(&str, &str, &str)> {
    let lines: Vec<&str> = annotated.lines().map(str::trim).collect();
    let pairs = lines.iter().zip(lines.iter().skip(1));
    pairs
        .filter_map(|(pin, next)| Some((pin.split_once("==")?, next.strip_prefix("# from ")?)))
        .map(|((name, version), index)| (name, version, index))
        .collect()
}

impl Uv<'_> {
    /// `None` if the solution has no such package, or there is none. uv's own default index gives hashes, so a query
    /// for it alone is not looked into.
    pub(super) fn solve_around_hashless(&self, query: &Query) -> Result<Option<Solution>> {
        let has_address = |line: &String| line.starts_with("--") && line.contains("://");
        if self.index.is_none() && query.bound.is_empty() && !query.requirements.iter().any(has_address) {
            return Ok(None);
        }
        let Ok((annotated, stderr)) = self.run(query, "chosen.txt", &WITH_INDEXES)? else {
            return Ok(None);
        };
        let look = |(name, version, index): &(&str, &str, &str)| {
            let links = self.release_links(query, name, version, index)?;
            let lacks_hash = links.iter().any(|link| !link.contains("#sha256="));
            lacks_hash.then(|| Hashless { name: (*name).to_owned(), version: (*version).to_owned(), links })
        };
        let mut all = chosen(&annotated);
        all.retain(|(name, _, index)| index.starts_with("http") && !query.stand_ins.contains_key(*name));
        let hashless: Vec<Hashless> = parallel::map(&all, 8, look).into_iter().flatten().collect();
        if hashless.is_empty() {
            return Ok(None);
        }
        let is_other =
            |name: &str| !hashless.iter().any(|package| package.name == name) && !query.stand_ins.contains_key(name);
        let pins = annotated
            .lines()
            .filter(|line| line.starts_with(|c: char| c.is_ascii_alphanumeric()) && is_other(&normal_name(line)));
        let options = query.requirements.iter().map(String::as_str).filter(|line| line.starts_with("--"));
        let mut others = Query {
            requirements: options.chain(pins).map(str::to_owned).collect(),
            overrides: Vec::new(),
            no_deps: true,
            ..query.clone()
        };
        others.bound.retain(|name| is_other(name));
        let (pylock, _) = self
            .run(&others, PYLOCK, &[])?
            .map_err(|refusal| anyhow::anyhow!("uv cannot list the files that it has chosen\n{refusal}"))?;
        let mut solution = Solution::read(&pylock, &stderr, query)?;
        solution.files.extend(self.list(&hashless, query)?);
        solution.files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Some(solution))
    }

    /// The wheels of each sdist's release. They only word findings and guide `init`, so an index that cannot be read has none.
    pub fn other_wheels(&self, query: &Query, sdists: &[&Wheel]) -> Vec<OtherWheels> {
        let options = query.requirements.iter().filter(|line| line.starts_with("--")).cloned();
        let requirements = options.chain(sdists.iter().map(|sdist| sdist.pinned())).collect();
        let mut alone = Query { requirements, overrides: Vec::new(), no_deps: true, ..query.clone() };
        alone.bound.retain(|name| sdists.iter().any(|sdist| *sdist.name == **name));
        let answer = (!sdists.is_empty()).then(|| self.run(&alone, "chosen.txt", &WITH_INDEXES).ok()?.ok()).flatten();
        let all = answer.as_ref().map_or(Vec::new(), |(annotated, _)| chosen(annotated));
        parallel::map(sdists, 8, |sdist| {
            let own = all.iter().find(|(name, ..)| **name == *sdist.name);
            let links = own.and_then(|(name, version, index)| self.release_links(query, name, version, index));
            OtherWheels::of(links.iter().flatten().filter_map(|link| link.split(['#', '?']).next()?.rsplit('/').next()))
        })
    }

    /// `None` if the page cannot be read. uv has read it, and can still do without this.
    fn release_links(&self, query: &Query, name: &str, version: &str, index: &str) -> Option<Vec<String>> {
        let mut pages = query.requirements.iter().filter_map(|line| line.strip_prefix("--find-links "));
        let is_page =
            pages.any(|page| self.fetcher.settings.mirrored(page).trim_end_matches('/') == index.trim_end_matches('/'));
        let (folder, rest) = index.split_at(index.find('?').unwrap_or(index.len()));
        let page = if is_page { index.to_owned() } else { format!("{}/{name}/{rest}", folder.trim_end_matches('/')) };
        let links = self
            .fetcher
            .cache
            .remember(&records::ReleaseLinks { page: &page, name, version }, || self.links(&page, name, version));
        links.inspect_err(|error| console::detail(format!("{page} is left to uv: {error:#}"))).ok()
    }

    /// The links to one version's files. Those that have a hash keep it.
    fn links(&self, page: &str, name: &str, version: &str) -> Result<Vec<String>> {
        let bytes = self.fetcher.get(page, limits::METADATA_BYTES).map_err(|failure| failure.outage(page))?;
        let (text, base, wanted) =
            (String::from_utf8_lossy(&bytes), url::Url::parse(page)?, version.parse::<pep440_rs::Version>()?);
        let is_its = |link: &url::Url| {
            let file = percent_encoding::percent_decode_str(link.path_segments()?.next_back()?).decode_utf8_lossy();
            let stem = [".tar.gz", ".zip"].iter().find_map(|ending| file.strip_suffix(ending));
            let (own, rest) =
                stem.map_or_else(|| file.strip_suffix(".whl")?.split_once('-'), |stem| stem.rsplit_once('-'))?;
            Some(normal_name(own) == name && rest.split('-').next()?.parse().ok() == Some(wanted.clone()))
        };
        let anchors = regex::Regex::new(r#"(?i)<a\s[^>]*?href\s*=\s*["']([^"']+)"#)?;
        let links = anchors
            .captures_iter(&text)
            .filter_map(|link| base.join(&link[1].replace("&amp;", "&").replace("&#43;", "+")).ok());
        Ok(links.filter(|link| is_its(link) == Some(true)).map(|link| without_credentials(link.as_str())).collect())
    }

    /// Their files that fit.
    fn list(&self, packages: &[Hashless], query: &Query) -> Result<Vec<Listed>> {
        let anchor = |link: &String| match link.contains("#sha256=") {
            true => format!("<a href=\"{link}\">file</a>"),
            false => format!("<a href=\"{}#sha256={MADE_UP}\">file</a>", link.split('#').next().unwrap_or(link)),
        };
        let own = Query {
            requirements: packages.iter().map(|package| format!("{}=={}", package.name, package.version)).collect(),
            page: Some(wording::join(packages.iter().flat_map(|package| &package.links).map(anchor), "\n")),
            sdists: query.sdists.clone(),
            only_wheels: query.only_wheels.clone(),
            no_deps: true,
            ..Query::new(&Default::default(), &query.interpreter, &[])
        };
        let (pylock, _) = self
            .run(&own, PYLOCK, &[])?
            .map_err(|refusal| anyhow::anyhow!("uv cannot list the files of an index without hashes\n{refusal}"))?;
        let mut files = Solution::read(&pylock, "", &own)?.files;
        files.iter_mut().for_each(|listed| _ = listed.sha256.take_if(|sha256| **sha256 == *MADE_UP));
        Ok(files)
    }
}
