//! Makes a script tell which of its lines has failed, which a POSIX shell has no trap for.

use super::{Place, Text, syntax};

const MARK: &str = "pinforge: the script has failed at its line ";
/// Each line of a compound command has all of it parsed again.
const MOST_LINES: usize = 500;

/// `script` with a note before each command at its top level. Lines keep their numbers, and `$?` its value.
pub fn traced(script: &str) -> String {
    let is_whole = |text: &str| syntax::parse(&Text::from(text), &Place::whole("script", text)).is_ok();
    if !(2..=MOST_LINES).contains(&script.lines().count()) || !is_whole(script) {
        return script.to_owned();
    }
    let mut out = format!(
        r#"pinforge_at() {{ pinforge_line=$2; return "$1"; }}; trap '{{ pinforge_code=$?; set +x; }} 2>/dev/null; [ $pinforge_code = 0 ] || printf "\n{MARK}%s\n" "$pinforge_line" >&2' EXIT; "#
    );
    let mut open = String::new();
    for (index, line) in script.split_inclusive('\n').enumerate() {
        if open.is_empty() && !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            out += &format!("{{ pinforge_at $? {} && :; }} 2>/dev/null; ", index + 1);
        }
        out += line;
        open += line;
        if !line.ends_with("\\\n") && is_whole(&open) {
            open.clear();
        }
    }
    out
}

/// The number in a line that a traced script prints when it fails.
pub fn failed_line(printed: &str) -> Option<usize> {
    printed.trim().strip_prefix(MARK)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_traced_script_does_the_same_and_tells_its_line() {
        for (script, line) in [
            ("#!/bin/sh\necho a\n\nfalse\necho b", Some(4)),
            ("cat <<EOF\nfalse\n\nEOF\necho 'a\nb' \\\n  c &&\n  echo d |\n  cat\nexit 3\n", Some(10)),
            ("set +e\n(exit 4)\necho $?\nset -e\nfor x in 1 2; do\n  test $x = 1\ndone", Some(5)),
            ("f() {\n  echo \"$(\necho in\n)\"\n}\ncase a in\na) f ;;\nesac\nf\n! true\necho $#", None),
            ("set -x\ntrap 'echo own' EXIT\nfalse", None),
            ("echo a\nif", None),
        ] {
            let run = |script: &str| std::process::Command::new("sh").args(["-ec", script]).output().unwrap();
            let (plain, ours) = (run(script), run(&traced(script)));
            assert_eq!((ours.status, ours.stdout), (plain.status, plain.stdout), "{script}");
            assert_eq!(String::from_utf8(ours.stderr).unwrap().lines().find_map(failed_line), line, "{script}");
        }
    }
}
