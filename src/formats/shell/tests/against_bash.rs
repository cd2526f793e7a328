//! Seeded scripts that need nothing outside the shell must print what bash prints.

use std::io::Write;
use std::process::{Command, Stdio};

use fastrand::Rng;

use super::events;

const VALUES: &[&str] = &[
    "''",
    "a",
    "'a b'",
    "' a  b '",
    "x86_64-linux-gnu",
    "/opt/conda/lib/",
    "12.4.1",
    "CC,/bin/cc",
    "a:b::c",
    "g++",
    "7",
    "\"it's\"",
    "a\\ b",
    "$'p\\tq'",
];
/// `V` is a variable, `W` a word.
const WORDS: &[&str] = &[
    "$V",
    "\"$V\"",
    "${V}x",
    "\"${V:-W}\"",
    "${V-W}",
    "${V:+W}",
    "\"${V+x}\"",
    "${V:=d}",
    "${#V}",
    "\"${V#*[,:.]}\"",
    "${V##*/}",
    "${V%.*}",
    "\"${V%%[!a-z]*}\"",
    "\"${V#\"$V\"}\"",
    "${V/a/-}",
    "\"${V//[. ]/_}\"",
    "${V/#a/z}",
    "${V/%b/z}",
    "\"${V:1:3}\"",
    "\"${V: -2}\"",
    "${V^^}",
    "${V,}",
    "\"${!name}\"",
    "\"$@\"",
    "$*",
    "\"$*\"",
    "$#",
    "\"${@:2}\"",
    "\"$1\"",
    "\"${list[@]}\"",
    "${#list[@]}",
    "\"${list[1]}\"",
    "$((n * 2 + ${#V} % 3))",
    "$((n > 1 ? n++ : -n))",
    "\"$(echo W)\"",
    "`echo $V`",
    "$(printf '%s-%3s,' W W)",
    "W\"\"W",
    "p{q,r}",
    "\"$(echo \"$V\" | F)\"",
    "$(printf '%s\\n' W W | F | F)",
    "\"$(basename \"/$V\")\"",
    "\"$(dirname \"$V\")\"",
    "$(uname -m)",
];
const FILTERS: &[&str] = &[
    "tr 'a-z+-' 'A-ZX_'",
    "tr -d .",
    "tr '[:lower:]' '[:upper:]'",
    "tr -s ' '",
    "cut -d. -f1,2",
    "cut -d: -f2-",
    "cut -c2-4",
    r#"sed "s,^[^\,]*\,\(.*\),\1,""#,
    r"sed -E 's/([0-9]+)\.([0-9]+)/\2-&/g'",
    "sed -e '/^a/d' -e 's/ *$//'",
    r"sed -n 's|/\+|_|gp'",
    "grep -v '^a'",
    "grep -oE '[0-9]+'",
    "head -n1",
    "tail -1",
    "sort -u",
    "cat",
    "wc -l",
    "awk '{print $2}'",
];
const CONDITIONS: &[&str] = &[
    "[ -z \"$V\" ]",
    "[ -n $V ]",
    "test \"$V\" = \"$V\"",
    "[ \"$V\" != a -a ! -z \"$V\" ]",
    "[ $n -lt 2 ]",
    "[ \"${V+x}\" ]",
    "[[ $V == *a* ]]",
    "[[ $V != \"a*\" && -n $V ]]",
    "[[ ! -v V || $n -ge 2 ]]",
    "[[ $V =~ ^[0-9]+\\. ]]",
    "(( n % 2 ))",
    "echo \"$V\" | grep -q b",
    "! C",
    "{ C && C; }",
    "{ C || C; }",
    "false",
];
/// `S` is a statement, `C` a condition, `L` a literal.
const STATEMENTS: &[&str] = &[
    "V=L",
    "V=W",
    "V+=W",
    "export V=W",
    "unset V",
    "show W W",
    "show W",
    "n=$((n + 1))",
    "set -- W W",
    "shift; show $?",
    "list=(W W)",
    "list+=(W)",
    "if C; then S; else S; fi",
    "if C; then S; elif C; then S; fi; show $?",
    "C && { S; } || { S; }",
    "C; show $?",
    "for V in W W; do S; C && continue; S; C && break; done",
    "case \"$V\" in ''|a) S;; *,*|*.*) S;& [/x]*) S;; *) S;; esac",
    "(S; exit 3); show $?",
    "f() { local V=W; S; C && return 2; show \"$@\"; }; (f W); f W W; show $?",
    "eval \"V=\\$V\"",
    "eval export \"'V=q r'\"",
    "IFS=:; show $V; unset IFS",
    "IFS=. read -r V V <<< \"$V\"",
    "printf '%s\\n' W | while read -r V; do show \"$V\"; done",
    "for ((i = 0; i < 2; i++)); do show $i; done",
    "until [ $n -ge 3 ]; do n=$((n + 1)); done",
    "(set -e; C; show alive)",
];

fn fill(template: &str, random: &mut Rng, depth: usize) -> String {
    let (mut result, mut before) = (String::new(), ' ');
    for (at, c) in template.char_indices() {
        let is_alone =
            !before.is_ascii_uppercase() && !template[at + 1..].starts_with(|c: char| c.is_ascii_uppercase());
        let choices: &[&str] = match c {
            _ if !is_alone => &[],
            'V' => &["a", "b", "c"],
            'L' => VALUES,
            'W' if depth > 2 => &["w", "$a", "\"$b\""],
            'W' => WORDS,
            'F' => FILTERS,
            'C' => &CONDITIONS[..if depth > 2 { 10 } else { CONDITIONS.len() }],
            'S' => &STATEMENTS[..if depth > 1 { 12 } else { STATEMENTS.len() }],
            _ => &[],
        };
        match random.choice(choices) {
            Some(choice) if "VLF".contains(c) => result.push_str(choice),
            Some(choice) => result.push_str(&fill(choice, random, depth + 1)),
            None => result.push(c),
        }
        before = c;
    }
    result
}

fn bash(script: &str) -> String {
    let mut command = Command::new("bash");
    command.env_clear().envs(std::env::var("PATH").map(|path| ("PATH", path)));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn prints_what_bash_prints() {
    let mut wrong = Vec::new();
    for seed in 0..300 {
        let body = fill(
            "a=L b=L n=1 name=b\nS\nS\nS\nS\nS\nshow \"$a\" \"${b-unset}\" \"$c\" $n",
            &mut Rng::with_seed(seed),
            0,
        );
        let script = format!("show() {{ printf '<%s>' \"$@\"; echo; }}\n{{\n{body}\n}}");
        let (ours, theirs) = (events(&format!("{script} >/out")), [format!("/out < {}", bash(&script))]);
        if ours != theirs {
            wrong.push(format!("seed {seed}:\n{body}\nours {ours:?}\nbash {theirs:?}"));
        }
    }
    assert!(wrong.is_empty(), "{} differ:\n{}", wrong.len(), wrong[..wrong.len().min(8)].join("\n\n"));
}
