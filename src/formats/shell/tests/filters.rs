//! A filter's output is that of the real program, in a locale of bytes and in one of characters, or it is unknown.

use std::process::Command;

use fastrand::Rng;

use super::events;
use crate::formats::shell::quote;

const WORDS: &[&str] = &[
    "a", "ab", "abab", "b", "B", "a-b", "a.b", "12", "1.2.3", " ", " ", "\t", "#", "é", "_", ",", "\\", "t", "\n", "\n",
];
const ATOMS: &[&str] = &[
    "a",
    "a",
    "b",
    "ab",
    ".",
    ".",
    "#",
    " ",
    "-",
    "\\.",
    "[ab]",
    "[^a]",
    "[^#]",
    "[0-9]",
    "[a-z]",
    "[A-z]",
    "[]a]",
    "[\\t]",
    "[a\\]",
    "[[:space:]]",
    "[[:alpha:]]",
    "[:alpha:]",
    "\\s",
    "\\S",
    "\\w",
    "\\t",
    "\\d",
    "\\1",
    "\\b",
    "\\<",
    "\\>",
    "^",
    "$",
    "é",
];
const REPEATS: &[&str] = &["", "", "", "", "", "*", "*", "*", "+", "?", "{2}", "{1,2}", "*?"];
/// `%` is a basic pattern, and `@` an extended one.
const FILTERS: &[&str] = &[
    "grep -e %",
    "grep -v -e % -e %",
    "grep -o -e %",
    "grep -w -e %",
    "grep -ci -e %",
    "grep -E -e @",
    "grep -Eo -e @",
    "grep -Ex -e @",
    "grep -Fw -e @",
    "sed s/%/X/",
    "sed s/%/'<&>'/g",
    "sed -n s/'\\('%'\\)'%/'<\\1>'/p",
    "sed -E s/'('@')('@')'/'<\\1|\\2>'/",
    "sed -E s/@/X/gI",
    "sed -E /@/'!d;p'",
];
const PLAIN_FILTERS: &[&str] = &[
    "cut -c2-3",
    "cut -c0",
    "cut -d. -f3,1",
    "cut -d. -f3-1",
    "cut -s -d' ' -f2-",
    "cut -d. -c1",
    "cut -d '' -f1",
    "cut -f1 -f2",
    "tr -d '\\-\\\\'",
    "tr 'a\\-c' xyz",
    "tr -s 'a-b\\n' x",
    "tr a-z '[:upper:]'",
    "tr ab '[x*2]'",
    "tr -ds a",
    "tr -d '[:space:]'",
    "tr '[a-b]' '[A-B]'",
    "awk '{print $1 2}'",
    "awk '{ print $2; }'",
    "awk -F. '{print $2}'",
    "awk -F '|' '{print $1}'",
    "wc -w",
    "wc -l",
    "head -2",
    "tail -n +2",
    "tail -n1",
    "sort -ru",
    "uniq",
    "sed 's/a/\\2/'",
    "sed 's/a/b/gg'",
    "sed -n p",
    "sed 's,^[^\\,]*\\,,,'",
    "sed -E 's|a\\|b|X|'",
    "sed 's/b/\\n/;s/^a$/X/'",
    "grep -E -F a",
    "xargs",
    "xargs -n2",
    "xargs -L1",
    "xargs -E b",
    "xargs -I{} echo '<{}>'",
];

fn pick(random: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[random.usize(..choices.len())]
}

fn pattern(random: &mut Rng, is_extended: bool, depth: usize) -> String {
    let operators = |text: &str| -> String {
        let is_escaped = |c: char| !is_extended && "(){}|+?".contains(c);
        text.chars().flat_map(|c| is_escaped(c).then_some('\\').into_iter().chain([c])).collect()
    };
    let mut text = String::new();
    for _ in 0..random.usize(1..3) {
        text += &match random.u8(..8) {
            0 if depth < 2 => operators("(") + &pattern(random, is_extended, depth + 1) + &operators(")"),
            _ => pick(random, ATOMS).to_owned(),
        };
        text += &operators(pick(random, REPEATS));
    }
    if random.u8(..5) == 0 { text + &operators("|") + &pattern(random, is_extended, depth + 1) } else { text }
}

fn script(seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let input: String = (0..random.usize(..14)).map(|_| pick(&mut random, WORDS)).collect();
    let mut filter = String::new();
    for c in pick(&mut random, if seed.is_multiple_of(3) { PLAIN_FILTERS } else { FILTERS }).chars() {
        match c {
            '%' | '@' => filter += &quote(&pattern(&mut random, c == '@', 0)),
            _ => filter.push(c),
        }
    }
    format!("printf %s {} | {filter}; echo \"=$?\"", quote(&input))
}

/// What the evaluator says that `script` prints, with an ellipsis for each unknown part.
fn printed(script: &str) -> String {
    events(&format!("{{ {script}; }} >/out")).pop().unwrap().strip_prefix("/out < ").unwrap().to_owned()
}

#[test]
fn a_known_output_is_that_of_the_real_program() {
    let rounds = 1500;
    let all = (0..rounds).map(script).map(|script| (printed(&script), script));
    let known: Vec<_> = all.filter(|(output, _)| !output.contains('…')).collect();
    assert!(known.len() as u64 > rounds / 3, "only {} outputs are known", known.len());
    let mut wrong = Vec::new();
    for (locale, some) in
        ["C", "C.UTF-8"].into_iter().flat_map(|locale| known.chunks(200).map(move |some| (locale, some)))
    {
        let scripts: String = some.iter().map(|(_, script)| format!("{script}; printf '\\0'\n")).collect();
        let output = Command::new("bash").env("LC_ALL", locale).args(["-c", &scripts]).output().unwrap().stdout;
        let output = String::from_utf8_lossy(&output);
        assert_eq!(output.matches('\0').count(), some.len());
        for ((ours, script), theirs) in some.iter().zip(output.split('\0')).filter(|((ours, _), theirs)| ours != theirs)
        {
            wrong.push(format!("in {locale}: {script:?}\nours {ours:?}\nreal {theirs:?}"));
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong[..wrong.len().min(20)].join("\n\n"));
}

#[test]
fn the_usual_filters_of_a_list_are_known() {
    let list = r"printf '# café\n\nb=1 # é\n a\n'";
    for (filter, expected) in [
        (r"sed -e 's/#.*//' -e '/^\s*$/d' | xargs", "b=1 a\n"),
        (r"grep -vE '^\s*(#|$)' | cut -d' ' -f1", "b=1\n\n"),
        (r"grep -o '^[^#]*' | tr -d ' ' | sort", "a\nb=1\n"),
        (r"grep -v '^[[:space:]]*#' | awk '{print $1}' | tr '\n' ' '", " b=1 a "),
    ] {
        assert_eq!(printed(&format!("{list} | {filter}")), expected, "{filter}");
    }
    assert_eq!(printed("echo ab | grep -oE 'a|ab'"), "ab\n");
    assert_eq!(printed("grep -hv x <(printf a) <(printf b)"), "a\nb\n");
}

#[test]
fn what_depends_on_a_locale_or_a_version_is_unknown() {
    for script in [
        "export LANG=en_US.UTF-8; printf 'B\\na\\n' | sort",
        "echo é | sed 's/./x/'",
        "echo ab | sed -E 's/(a|ab)(b|)/\\1/'",
        "echo t | grep '\\t'",
        "sh -c 'echo -e a'",
        "echo a | grep \"$(ask)\"",
        "echo a | cat - \"$(ask)\"",
    ] {
        assert_eq!(printed(script), "…", "{script}");
    }
}

#[test]
fn a_pattern_that_backtracks_without_end_gives_up() {
    assert_eq!(printed(&format!("echo {} | grep -E '(a*)*(a*)*b'", "a".repeat(60))), "…");
    assert_eq!(printed(&format!("echo {} | sed -E 's/(a)*//'", "a".repeat(5000))), "…");
}
