//! Scripts in the idioms of conda's packages.

use crate::formats::shell::activation::{Activation, activate};
use crate::model::{Platform, Variables};

fn activated(scripts: &[&str]) -> (Vec<String>, Vec<(String, String)>) {
    let before = [("CONDA_PREFIX", "/env"), ("PATH", "/env/bin:/usr/bin"), ("CFLAGS", "-g")];
    let before: Variables = before.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let scripts: Vec<_> =
        scripts.iter().zip(1..).map(|(text, number)| (format!("/env/{number}.sh"), (*text).to_owned())).collect();
    let exists = |path: &str| ["/env/bin/arm-c++", "/env/share/maps"].contains(&path);
    let Activation { variables, unknown, .. } = activate(&before, &scripts, Platform::Arm64, &exists);
    (variables.iter().map(|(name, value)| format!("{name}={value}")).collect(), unknown)
}

#[test]
fn a_compiler_sets_its_variables_through_eval() {
    let compiler = r#"
        here() { if [ -n "${BASH_SOURCE[0]}" ]; then basename "${BASH_SOURCE[0]}"; else echo "${(%):-%x}"; fi; }
        function put() {
          local entry value
          for entry in "$@"; do
            case "$entry" in
              *,*) value=$(echo "$entry" | sed "s,^[^\,]*\,,,"); entry=${entry%%,*} ;;
              *) value=$CONDA_PREFIX/bin/arm-$entry; [ -x "$value" ] || return 1 ;;
            esac
            entry=$(echo $entry | tr 'a-z+' 'A-ZX')
            eval export "CONDA_BACKUP_$entry=\"\$$entry\"" "'$entry=$value'"
          done
        }
        put c++ "CFLAGS,-Wl,-O2 ${CFLAGS:-}" "HOST,$(uname -m)" fortran "LATE,1"
        if [ $? -ne 0 ]; then export FAILED=$(here); fi"#;
    let user = r#"[[ -z "${CXX+x}" ]] && return; FLAGS="-ccbin=$CXX"; export FLAGS; private=1"#;
    let (variables, unknown) = activated(&[compiler, user]);
    let expected =
        ["CFLAGS=-Wl,-O2 -g", "CXX=/env/bin/arm-c++", "FAILED=1.sh", "FLAGS=-ccbin=/env/bin/arm-c++", "HOST=aarch64"];
    assert_eq!((variables, unknown), (expected.map(String::from).to_vec(), Vec::new()));
}

#[test]
fn files_of_the_prefix_decide_and_only_saved_values_are_left_out() {
    let (variables, unknown) = activated(&[r#"
        export _CONDA_SET_MAPS=$MAPS kept_path=$PATH DB_BACKUP=/var/db PATH_BACKUP=/x
        if [ -d "$CONDA_PREFIX/Library/maps" ]; then export MAPS=windows
        elif [ -d "$CONDA_PREFIX/lib/../share/maps/" ]; then export "MAPS=$CONDA_PREFIX/share/maps"; fi
        [ -w "$CONDA_PREFIX/share/maps" ] && mkdir -p "$CONDA_PREFIX/cache"
        export PATH=$CONDA_PREFIX/tools:$PATH CFLAGS"#]);
    assert_eq!(
        variables,
        ["DB_BACKUP=/var/db", "MAPS=/env/share/maps", "PATH=/env/tools:/env/bin:/usr/bin", "PATH_BACKUP=/x"]
    );
    assert_eq!(unknown, []);
}

#[test]
fn what_cannot_be_followed_is_named_and_harms_no_other_script() {
    let (variables, unknown) = activated(&[
        "export PATH=$(tool --bin):$PATH KNOWN=1; [ -e /dev/gpu ] && export GPU=1",
        "\n. $CONDA_PREFIX/vars.sh",
        "if then",
        "export LOST=1; while true; do :; done",
        "export PATH=/last${GPU:-}:$PATH",
    ]);
    assert_eq!(variables, ["KNOWN=1", "PATH=/last:/env/bin:/usr/bin"]);
    let expected = [
        ("/env/1.sh", "the program tool, the file /dev/gpu, so its changes to `GPU`, `PATH` are left out"),
        ("/env/2.sh", "at line 2, the script /env/vars.sh is not known"),
        ("/env/3.sh", "cannot be read"),
        ("/env/4.sh", "runs too long"),
    ];
    assert_eq!(unknown.len(), expected.len(), "{unknown:?}");
    for ((path, sentence), (script, part)) in unknown.iter().zip(expected) {
        assert!(path == script && sentence.contains(part), "{path}: {sentence}");
    }
}
