//! Packages whose index gives no hashes.
//!
//! To write a pylock.toml, uv downloads every file of such a package that fits, each time that it is asked, and keeps
//! none. So it is kept from listing them, and then shown their links with a made-up hash, only to say which ones fit.

use anyhow::Result;

use super::query::PYLOCK;
use super::{Listed, Query, Solution, Uv};
use crate::cache::records;
use crate::ecosystems::python::normal_name;
use crate::host::{console, parallel};
use crate::model::{limits, without_credentials, wording};

const MADE_UP: &str = "0000000000000000000000000000000000000000000000000000000000000000";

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
        let Ok((annotated, stderr)) =
            self.run(query, "chosen.txt", &["--no-annotate", "--no-header", "--emit-index-annotation"])?
        else {
            return Ok(None);
        };
        let settings = &self.fetcher.settings;
        let pages: Vec<String> = query
            .requirements
            .iter()
            .filter_map(|line| Some(settings.mirrored(line.strip_prefix("--find-links ")?)))
            .collect();
        let look = |(name, version, index): &(&str, &str, &str)| {
            let is_page = pages.iter().any(|page| page.trim_end_matches('/') == index.trim_end_matches('/'));
            let (folder, query) = index.split_at(index.find('?').unwrap_or(index.len()));
            let page =
                if is_page { (*index).to_owned() } else { format!("{}/{name}/{query}", folder.trim_end_matches('/')) };
            let links = self
                .fetcher
                .cache
                .remember(&records::HashlessLinks { page: &page, name, version }, || self.links(&page, name, version));
            // uv has read that page, so it can still do without this.
            let links = links.inspect_err(|error| console::detail(format!("{page} is left to uv: {error:#}"))).ok()?;
            (!links.is_empty()).then(|| Hashless { name: (*name).to_owned(), version: (*version).to_owned(), links })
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

    /// The links to one version's files, if any lacks its hash. Those that have one keep it.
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
        let links: Vec<String> =
            links.filter(|link| is_its(link) == Some(true)).map(|link| without_credentials(link.as_str())).collect();
        Ok(if links.iter().all(|link| link.contains("#sha256=")) { Vec::new() } else { links })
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
