//! What is not known stays so, and no input does harm.

use super::events;

#[track_caller]
fn check(script: &str, expected: &[&str]) {
    assert_eq!(events(script), expected, "{script}");
}

#[test]
fn what_never_runs_is_not_reported() {
    check("if false; then a; elif [ x = x ]; then b; else c; fi; f() { d; }; true || e; exit; g", &["b"]);
    check("case $(uname -s) in Darwin) a;; Lin*) b;; *) c;; esac", &["b"]);
    check("set -e; false; a", &[]);
}

#[test]
fn an_unknown_condition_makes_commands_optional() {
    check("if ask; then a; else b; fi; c", &["maybe a", "maybe b", "c"]);
    check("[ -f /x ] && a && b; c", &["maybe a", "maybe b", "c"]);
    check("f() { ask && return; a; }; f; b", &["maybe a", "b"]);
    check("ask || exit 0; a", &["maybe a"]);
    check("for x in 1 2; do ask && break; a $x; done; b", &["maybe a 1", "maybe a 2", "b"]);
    check("for x in /lib/*.so; do a $x; done", &["maybe a /lib/…"]);
}

#[test]
fn a_way_that_fails_makes_nothing_optional() {
    check("a && b && c", &["a", "b", "c"]);
    check("ask || exit 1; a", &["a"]);
    check("die() { exit 1; }; (a || die) && b", &["a", "b"]);
    check("a || true; b || c", &["try a", "try b", "maybe c"]);
}

#[test]
fn a_value_is_known_only_if_every_way_agrees() {
    check("x=1 y=1; if ask; then x=2 y=1; fi; a $x $y", &["a … 1"]);
    check("x='p q '; ask && x=\"$x r\"; a $x", &["a p q …"]);
    check("i=0; while ask; do i=$((i+1)); done; a $i", &["a …"]);
    check("x=1 y=1; while ask; do y=$x; x=2; done; a $y", &["a …"]);
    check("x=v$(ask); [ -n \"$x\" ] && a; case $x in w*) b;; v*) c;; esac; d ${x#v}", &["a", "c", "d …"]);
    check("ask && x=1; a \"${x+set}\" \"${y+set}\"", &["a … "]);
    check("f() { a \"$2\" $#; }; f $(ask) x; f \"$(ask)\" x", &["a … …", "a x 2"]);
    check(". /etc/thing; a $x", &["gap: the script /etc/thing is not known", "a …"]);
}

#[test]
fn the_known_parts_of_a_word_outlive_cutting_and_eval() {
    check("x=\"p q$(ask)r s\"; a $x", &["a p q…r s"]);
    check("x=$(ask); eval \"a '1 $x'\" 2; env y=-$x- sh -c 'b \"$y\"'", &["a 1 … 2", "b -…-"]);
    check("cd $(ask)/p/q; echo 1 >../f; cd $(ask); echo 2 >../../g", &["…/p/f < 1\n", "…/../../g < 2\n"]);
    check("printf '1\\n%s\\n' \"$(ask)\" | { read x; read y; a \"$x\" \"$y\"; }", &["a 1 …"]);
    // An ellipsis in a script is a character like any other.
    check("[ … = x ] && a; [ \"$(ask)\" = x ] && b; true", &["maybe b"]);
}

#[test]
fn wrappers_and_inner_shells_are_seen_through() {
    check("export x=1; y=2; sudo -E env z=3 timeout 5 sh -c 'a $x $y $z $1' - 4", &["a 1 3 4"]);
    check("echo p q | xargs -n1 a; echo r | tee /f | xargs -I{} b {}.x", &["a p", "a q", "/f < r\n", "b r.x"]);
}

#[test]
fn endless_scripts_meet_a_limit() {
    let nested = |open: &str, close: &str| format!("{}x{}", open.repeat(3000), close.repeat(3000));
    let scripts = [
        "while :; do :; done".to_owned(),
        "f() { f; }; f".to_owned(),
        "f() { x=$(f | f); }; f".to_owned(),
        "x='eval $x'; eval $x".to_owned(),
        "x=x; : $((x))".to_owned(),
        "x=a; while :; do x=$x$x; set -- $x \"$@\" \"$@\"; done".to_owned(),
        "x 99999999999>/f".to_owned(),
        nested("(", ""),
        nested("{ ", "; }"),
        nested("if x; then ", "; fi"),
        nested("case x in x) ", "\nesac"),
        format!("[[ {} ]]", nested("x && ", "")),
    ];
    for script in scripts {
        let told = events(&script);
        assert!(told.last().is_some_and(|last| last.contains("limits.md")), "{script:.40}: {told:?}");
    }
    for word in [nested("$(", ")"), nested("\"${x:-", "}\""), "~99999999999999999999999".to_owned(), "{1,2}".repeat(99)]
    {
        assert_eq!(events(&format!("a {word}")), ["a …"], "{word:.40}");
    }
}

#[test]
fn no_jumble_of_syntax_panics_or_hangs() {
    let pieces: Vec<&str> =
        "$( ) ${ } $(( )) ` \" ' \\ << <<- <<< E \n ; ;; & && | < > ( [[ ]] [ ] = # é x 1 - : % / * { , .. \
        if then fi for in do done case esac eval echo printf read sed tr cut xargs shift $@ $x"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        let mut script = String::new();
        for _ in 0..random.usize(1..14) {
            script.extend([pieces[random.usize(..pieces.len())], if random.bool() { " " } else { "" }]);
        }
        // A parser that panics or hangs shows as a limit.
        let told = events(&script);
        assert!(!told.iter().any(|event| event.contains("limits.md")), "{script:?}");
    }
}
