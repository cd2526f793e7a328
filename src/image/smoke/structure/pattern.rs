//! Go's regular expressions, which are the `regex` crate's but for a few signs that Go takes as plain text.

#[derive(Debug)]
pub struct Pattern(pub regex::Regex);

impl std::str::FromStr for Pattern {
    type Err = regex::Error;
    fn from_str(mut rest: &str) -> Result<Self, regex::Error> {
        let (mut ours, mut in_class) = (String::new(), false);
        let counts = |text: &str| {
            text.split_once('}').is_some_and(|(inner, _)| {
                inner.trim_end_matches(',').splitn(2, ',').all(|bound| bound.parse::<u16>().is_ok())
            })
        };
        while let Some(c) = rest.chars().next() {
            let after = &rest[c.len_utf8()..];
            let through = |end: &str| after.find(end).map_or(rest.len(), |start| 1 + start + end.len());
            // How much to take, and whether it is plain text.
            let (length, plain) = match c {
                '\\' if after.starts_with('Q') => (through(r"\E"), after[1..].split(r"\E").next()),
                '\\' if after.starts_with(['<', '>']) => (2, after.get(..1)),
                '\\' if ["p{", "P{", "x{"].iter().any(|start| after.starts_with(start)) => (through("}"), None),
                '\\' => (1 + after.chars().next().map_or(0, char::len_utf8), None),
                '[' if in_class && after.starts_with(':') && after.contains(":]") => (through(":]"), None),
                '[' | '&' | '~' if in_class => (1, rest.get(..1)),
                '{' if !counts(after) => (1, rest.get(..1)),
                _ => {
                    in_class = c == '['
                        || (in_class
                            && (c != ']' || (ours.ends_with('[') && !ours.ends_with(r"\[")) || ours.ends_with("[^")));
                    (c.len_utf8(), None)
                }
            };
            ours += &plain.map_or(rest[..length].to_owned(), regex::escape);
            rest = &rest[length..];
        }
        regex::Regex::new(&ours).map(Self)
    }
}

impl<'de> serde::Deserialize<'de> for Pattern {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn matches_as_go_does() {
        let matches = |pattern: &str, text| pattern.parse::<super::Pattern>().unwrap().0.is_match(text);
        assert!(
            matches(r#"{"a": \d{1,2}}"#, r#"{"a": 12}"#)
                && matches(r"^\Qg++\E.$", "g++!")
                && matches(r"[[]c[[:digit:]]\p{L}", "[c1é")
        );
        assert!(matches(r"\<b\>", "<b>") && !matches(r"\<b\>", "b"));
    }
}
