//! Runs a job's steps, with the files that pass between them.

use anyhow::Result;

use super::checkout::{self, Checkout};
use super::expression::{self, Unsupported};
use super::setup::{self, Setup};
use super::state::State;
use super::steps::{FILES, Kind, Ready, Step, Steps};
use crate::ci::account::IS_OWN;
use crate::ci::job::{self, Ending, Settings};
use crate::ci::session::{SCRATCH, Session};
use crate::ci::workflow::Cell;
use crate::container::engine::Exec;
use crate::diagnostic::{Code, Diagnostic};
use crate::formats::shell;
use crate::formats::yaml::Node;
use crate::host::console;
use crate::model::{limits, wording};

/// A shell's exit code for a command that it cannot find.
const NO_SUCH_PROGRAM: i64 = 127;
/// Installs the script that is its argument as `sudo`, with a copy of setpriv that may become root.
const INSTALL_SUDO: &str = r#"setpriv=$(command -v setpriv) || exit 0
own=/usr/local/lib/pinforge
# Nothing is left in a folder of the host's.
for folder in /usr/local /usr/local/lib /usr/local/bin $own; do [ ! -e $folder ] || is_own $folder || exit 0; done
mkdir -p $own /usr/local/bin && cp "$setpriv" $own/setpriv && chmod 4755 $own/setpriv
echo 'APT::Get::Assume-Yes "true";' >$own/apt.conf
rm -f /usr/local/bin/sudo && printf %s "$1" >/usr/local/bin/sudo && chmod 755 /usr/local/bin/sudo"#;

struct Runner<'a, 's> {
    job: &'a Steps,
    session: &'a mut Session<'s>,
    given: &'a Settings,
    /// All that steps have written to GITHUB_ENV and GITHUB_PATH, in order.
    exported: Vec<(String, String)>,
    added_paths: Vec<String>,
    /// How many scripts have run.
    count: usize,
}

fn refusal(what: Unsupported, node: &Node) -> Diagnostic {
    Diagnostic::error(Code::JobUnsupported, format!("cannot replay {what}")).at(&node.at)
}

impl Steps {
    pub fn run(&self, session: &mut Session, settings: &Settings, given: &Settings) -> Result<Ending> {
        let mut state = self.start.clone();
        state.env.extend(job::values(settings).map(|(name, value)| (name.clone(), value.clone())));
        if !self.in_container {
            let argv = ["/bin/sh", "-ec", &format!("{IS_OWN}\n{INSTALL_SUDO}"), "sh", include_str!("sudo.sh")]
                .map(str::to_owned)
                .into();
            let exec = Exec { argv, user: "0:0".to_owned(), ..Exec::default() };
            let installed = session.container.run(&exec, std::time::Duration::from_secs(60))?;
            anyhow::ensure!(installed.code == Some(0), "cannot give the job its `sudo`: {}", installed.stderr);
        }
        let mut runner = Runner { job: self, session, given, exported: Vec::new(), added_paths: Vec::new(), count: 0 };
        if let Some(inner) = &state.workspace.inner {
            let (link, checkout) = (state.workspace.top().join(inner), &state.workspace.checkout);
            let paths = [("LINK", link), ("CHECKOUT", checkout.clone())]
                .map(|(name, path)| (name, path.to_string_lossy().into_owned()));
            let linked = runner.own_script(
                r#"mkdir -p "${LINK%/*}" && ln -s "$CHECKOUT" "$LINK""#,
                paths,
                checkout.clone(),
                &state,
            )?;
            anyhow::ensure!(linked.code == 0, "cannot link the checkout into the job's workspace");
        }
        let mut ending = runner.list(&self.steps, &mut state)?;
        for output in self.outputs.iter().flat_map(Node::entries) {
            match expression::fill(output.node.text().unwrap_or_default(), &state) {
                Ok(value) => drop(ending.outputs.insert(output.key.to_string(), value)),
                Err(what) => console::status(
                    "Note",
                    format!("the output `{}` stays empty, since {what} is not known", output.key),
                ),
            }
        }
        Ok(ending)
    }
}

impl Runner<'_, '_> {
    /// Gives the ending of the first step that fails and may not.
    fn list(&mut self, steps: &[Step], state: &mut State) -> Result<Ending> {
        let mut first = Ending::default();
        for Step { label, node, kind } in steps {
            let refused = |what| refusal(what, node);
            if let Kind::Done { is_skipped } = kind {
                if *is_skipped {
                    console::status("Skipping", label);
                }
                state.record(node, "success", "success");
                continue;
            }
            if matches!(kind, Kind::Never)
                || !expression::condition(node.text_of("if").unwrap_or("true"), state).map_err(refused)?
            {
                state.record(node, "skipped", "skipped");
                continue;
            }
            console::status("Step", label);
            let mark = self.exported.len();
            let may_fail = expression::fill(node.text_of("continue-on-error").unwrap_or_default(), state)
                .map_err(refused)?
                == "true";
            let mut ending = match kind {
                Kind::Composite(action, steps) => {
                    let mut inner = action.enter(node, state, self.given).map_err(refused)?;
                    let ending = self.list(steps, &mut inner)?;
                    Ending { outputs: action.outputs(&inner), ..ending }
                }
                Kind::Setup(tool) => self.set_up(&Setup::read(*tool, node, state).map_err(refused)?, state)?,
                Kind::Checkout => {
                    let own = Checkout::read(node, state).map_err(refused)?;
                    self.own_script(checkout::SCRIPT, own.variables(), state.workspace.top(), state)?
                }
                _ => self.script(self.job.ready(node, state, self.given).map_err(refused)?)?,
            };
            state.env.extend(self.exported[mark..].iter().cloned());
            let outputs = std::mem::take(&mut ending.outputs);
            if let Some(id) = node.text_of("id") {
                state.steps.extend(outputs.into_iter().map(|(name, value)| (format!("{id}.outputs.{name}"), value)));
            }
            let word = |is_good: bool| if is_good { "success" } else { "failure" };
            state.record(node, word(ending.code == 0), word(ending.code == 0 || may_fail));
            if ending.code != 0 {
                console::status("Failed", format!("{label}, with exit code {}", ending.code));
            }
            if ending.code == NO_SUCH_PROGRAM && matches!(kind, Kind::Run) && !self.job.in_container {
                let help = "GitHub's runners come with many programs; give the image this one, as with `pinforge add pip:pipx`";
                console::status("Note", help);
            }
            if ending.code != 0 && !may_fail && !state.has_failed {
                (first, state.has_failed) = (ending, true);
            }
        }
        Ok(first)
    }

    /// Runs a script of pinforge's own, which reads `variables`.
    fn own_script(
        &mut self,
        script: &str,
        variables: impl IntoIterator<Item = (&'static str, String)>,
        workdir: std::path::PathBuf,
        state: &State,
    ) -> Result<Ending> {
        let mut env = state.env.clone();
        env.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        self.script(Ready { script: script.to_owned(), shell: vec!["sh".to_owned(), "{0}".to_owned()], workdir, env })
    }

    fn set_up(&mut self, setup: &Setup, state: &State) -> Result<Ending> {
        let own = setup.variables().into_iter().chain([("SHIMS", format!("{SCRATCH}/tools-{}", self.count))]);
        let ending = self.own_script(setup::SCRIPT, own, state.workspace.top(), state)?;
        if ending.code == 0 {
            setup.differences(&ending.outputs).iter().for_each(|difference| console::status("Warning", difference));
        }
        Ok(ending)
    }

    fn script(&mut self, mut ready: Ready) -> Result<Ending> {
        let index = self.count;
        self.count += 1;
        let file = |name: &str| format!("{SCRATCH}/step-{index}.{name}");
        self.session.container.upload(&[(file("sh"), ready.script.into_bytes())])?;
        ready.env.extend(FILES.map(|name| (format!("GITHUB_{name}"), file(name))));
        let own = if self.job.in_container { "" } else { "$HOME/.local/bin:" };
        let prelude = format!(
            r#": >"$GITHUB_ENV" >"$GITHUB_PATH" >"$GITHUB_OUTPUT"; PATH={}{own}$PATH; export PINFORGE_STEP_PATH="$PATH"; exec "$@""#,
            shell::quote(&wording::join(self.added_paths.iter().rev().map(|path| format!("{path}:")), ""))
        );
        let start = ["/bin/sh", "-c", &prelude, "sh"].map(str::to_owned).to_vec();
        let argv = start.iter().cloned().chain(ready.shell.iter().map(|word| word.replace("{0}", &file("sh"))));
        let exec = self.session.command(argv.collect(), &ready.workdir, &ready.env);
        let mut code = self.session.container.foreground(&exec, false)?;

        let written = |name: &str| -> Result<String> {
            let bytes = self.session.container.read(&file(name), limits::TEXT_BYTES)?;
            Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
        };
        let mut pairs = |name: &str| -> Result<Vec<(String, String)>> {
            let (pairs, fault) = assignments(&written(name)?);
            if let Some(fault) = fault {
                console::status("Refused", format!("what the step wrote to GITHUB_{name}, as GitHub would: {fault}"));
                code = if code == 0 { 1 } else { code };
            }
            Ok(pairs)
        };
        let (exported, outputs) = (pairs("ENV")?, Cell::from_iter(pairs("OUTPUT")?));
        // GitHub's runner lets no step set NODE_OPTIONS for the later ones.
        let is_taken = |name: &str| !self.given.contains_key(name) && !name.eq_ignore_ascii_case("NODE_OPTIONS");
        self.exported.extend(exported.into_iter().filter(|(name, _)| is_taken(name)));
        self.added_paths.extend(written("PATH")?.lines().filter(|line| !line.is_empty()).map(str::to_owned));
        // A shell after a failure gets the same PATH, through the same prelude.
        Ok(Ending { outputs, ..Ending::of(code, Exec { argv: start, ..exec }) })
    }
}

/// The `NAME=value` lines and `NAME<<END` blocks of a file such as GITHUB_ENV, up to the first fault, and that fault. It
/// quotes no line, since one may hold a secret.
fn assignments(text: &str) -> (Vec<(String, String)>, Option<String>) {
    let (mut lines, mut pairs) = ((1..).zip(text.split('\n')), Vec::new());
    while let Some((number, line)) = lines.next() {
        match (line.split_once("<<").filter(|(name, _)| !name.contains('=')), line.split_once('=')) {
            (Some((name, end)), _) if !name.is_empty() && !end.is_empty() => {
                let Some(length) = lines.clone().position(|(_, line)| line == end) else {
                    return (pairs, Some(format!("no line ends the block that line {number} starts")));
                };
                pairs.push((name.to_owned(), wording::join(lines.by_ref().take(length).map(|(_, line)| line), "\n")));
                lines.next();
            }
            (None, Some((name, value))) => pairs.push((name.to_owned(), value.to_owned())),
            _ if line.is_empty() => {}
            _ => return (pairs, Some(format!("line {number} is neither `NAME=value` nor `NAME<<END`"))),
        }
    }
    (pairs, None)
}
