//! tr, with sets of ASCII characters.

use crate::formats::shell::glob;

/// The characters that one of tr's sets names, in order.
fn characters(set: &str) -> Option<Vec<char>> {
    // `[a*3]` repeats a character, and `[=a=]` needs a locale.
    let repeats = set.split_once('[').is_some_and(|(_, rest)| rest.contains('*'));
    (set.is_ascii() && set.len() <= 256 && !repeats && !set.contains("[=")).then_some(())?;
    let (mut members, mut rest) = (Vec::new(), set);
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix("[:") {
            let (name, after) = after.split_once(":]")?;
            members.extend(glob::class(name)?.iter().flat_map(|(low, high)| *low..=*high));
            rest = after;
            continue;
        }
        let (low, after) = character(rest)?;
        let (high, after) = match after.strip_prefix('-').filter(|after| !after.is_empty()) {
            Some(after) => character(after)?,
            None => (low, after),
        };
        members.extend((low <= high).then_some(low..=high)?);
        rest = after;
    }
    Some(members)
}

/// The first character of a set, and the rest.
fn character(set: &str) -> Option<(char, &str)> {
    let mut chars = set.chars();
    let c = match chars.next()? {
        '\\' => match chars.next()? {
            'n' => '\n',
            't' => '\t',
            'r' => '\r',
            escaped => Some(escaped).filter(|c| !c.is_ascii_alphanumeric())?,
        },
        c => c,
    };
    Some((c, chars.as_str()))
}

pub fn run(operands: &[&str], letters: &str, input: &str) -> Option<String> {
    let sets: Vec<Vec<char>> = operands.iter().map(|text| characters(text)).collect::<Option<_>>()?;
    let (deletes, squeezes) = (letters.contains('d'), letters.contains('s'));
    let mut result: Vec<char> = match (&sets[..], operands) {
        ([dropped], _) if deletes && !squeezes => input.chars().filter(|c| !dropped.contains(c)).collect(),
        ([_], _) if squeezes && !deletes => input.chars().collect(),
        ([from, to], [first, second]) if !deletes => {
            let is_case = |set: &str| ["[:lower:]", "[:upper:]"].contains(&set);
            (!second.contains("[:") || (is_case(first) && is_case(second))).then_some(())?;
            let last = to.last()?;
            let new = |c| from.iter().rposition(|old| *old == c).map_or(c, |at| *to.get(at).unwrap_or(last));
            input.chars().map(new).collect()
        }
        _ => return None,
    };
    let squeezed = sets.last().filter(|_| squeezes);
    result.dedup_by(|one, other| one == other && squeezed.is_some_and(|set| set.contains(one)));
    Some(result.into_iter().collect())
}
