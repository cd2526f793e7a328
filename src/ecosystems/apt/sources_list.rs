//! apt's source lists, in the one-line and the deb822 style (sources.list(5)).

use super::deb822;

/// One address and suite of binary packages, as written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    pub url: String,
    pub suite: String,
    pub components: Vec<String>,
    /// Empty for all.
    pub architectures: Vec<String>,
    /// Paths, fingerprints, or an armoured key.
    pub signed_by: Option<String>,
    pub trusted: bool,
    /// apt takes its Release file past the date in it.
    pub may_expire: bool,
}

/// Reads a file by the style that its name gives. apt passes over files with other names, and so does this.
pub fn parse(path: &str, text: &str) -> Vec<Entry> {
    match path.rsplit('.').next() {
        Some("list") => text.lines().filter_map(one_line).collect(),
        Some("sources") => {
            let text = crate::model::wording::join(text.lines().filter(|line| !line.starts_with('#')), "\n");
            deb822::stanzas(&text).flat_map(|stanza| from_stanza(&stanza)).collect()
        }
        _ => Vec::new(),
    }
}

pub fn one_line(line: &str) -> Option<Entry> {
    let rest = line.split('#').next()?.trim().strip_prefix("deb")?.strip_prefix([' ', '\t'])?.trim_start();
    let (options, rest) = rest.strip_prefix('[').map_or(Some(("", rest)), |inner| inner.split_once(']'))?;
    let option =
        |name: &str| options.split_whitespace().find_map(|option| option.strip_prefix(name)?.strip_prefix('='));
    let mut words = rest.split_whitespace().map(str::to_owned);
    Some(Entry {
        url: words.next()?,
        suite: words.next()?,
        components: words.collect(),
        architectures: option("arch").into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect(),
        signed_by: option("signed-by").map(str::to_owned),
        trusted: option("trusted") == Some("yes"),
        may_expire: option("check-valid-until").is_some_and(is_no),
    })
}

/// As apt reads a truth value.
pub fn is_no(value: &str) -> bool {
    ["no", "false", "0", "off", "without", "disable"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn from_stanza(stanza: &deb822::Stanza) -> Vec<Entry> {
    if !stanza.words("Types").any(|kind| kind == "deb")
        || stanza.get("Enabled").is_some_and(|enabled| enabled.eq_ignore_ascii_case("no"))
    {
        return Vec::new();
    }
    let list = |name| stanza.words(name).map(str::to_owned).collect::<Vec<_>>();
    // In an armoured key, a lone dot stands for an empty line.
    let unfolded = |value: &str| {
        crate::model::wording::join(value.lines().map(str::trim).map(|line| if line == "." { "" } else { line }), "\n")
    };
    let entry = |url: &str, suite: &str| Entry {
        url: url.to_owned(),
        suite: suite.to_owned(),
        components: list("Components"),
        architectures: list("Architectures"),
        signed_by: stanza.get("Signed-By").map(unfolded),
        trusted: stanza.is_yes("Trusted"),
        may_expire: stanza.get("Check-Valid-Until").is_some_and(is_no),
    };
    stanza
        .words("URIs")
        .flat_map(|url| stanza.words("Suites").map(move |suite| (url, suite)))
        .map(|(url, suite)| entry(url, suite))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_styles_give_the_same_entries() {
        let short = "# x\ndeb-src http://a/ s main\ndeb [ arch=amd64 signed-by=/k.gpg ] http://a/ s main extra # y\r\ndeb [arch=amd64 signed-by=/k.gpg] http://a/ t main extra\n";
        let long = "Types: deb deb-src\n# x\nURIs: http://a/\nSuites: s t\nComponents: main\n extra\nArchitectures: amd64\nSigned-By: /k.gpg\n\nTypes: deb\nURIs: http://b/\nSuites: s\nEnabled: no\n";
        assert_eq!(parse("a.list", short).len(), 2);
        assert_eq!(parse("a.list", short), parse("a.sources", long));
        assert_eq!(parse("a.list.save", short), []);
    }
}
