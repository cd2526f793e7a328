//! A GitHub workflow and a GitLab pipeline that check the lock, build or reuse each image, and run the spec's jobs in it.

use serde_json::json;

use crate::diagnostic::{Code, Diagnostic};
use crate::ecosystems::lines;
use crate::formats::shell;
use crate::model::{Gpus, Platform, slug, wording};
use crate::project::{Project, Target};
use crate::spec::Job;

/// pinforge is in no package index, so by default the project says where its wheel is.
const INSTALL: &str = r#"[ "$(uname -m)" != aarch64 ] || PINFORGE_WHEEL=${PINFORGE_WHEEL_ARM64:-$PINFORGE_WHEEL}
pipx install "${PINFORGE_WHEEL:?set this CI variable to the address of the wheel of pinforge}""#;

/// GitHub gives a pull request from a fork no variables, but lets it read the caches of the branch that it is for.
const KEEP_WHEEL: &str = r#"      - name: Keep pinforge's wheel for pull requests from forks, which get no variables
        uses: actions/cache@v4
        with:
          path: ~/.cache/pinforge-wheel
          key: pinforge-wheel-${{ runner.arch }}-${{ env.PINFORGE_WHEEL }}-${{ env.PINFORGE_WHEEL_ARM64 }}
          restore-keys: pinforge-wheel-${{ runner.arch }}-
"#;
const INSTALL_KEPT: &str = r#"kept=~/.cache/pinforge-wheel
[ "$(uname -m)" != aarch64 ] || PINFORGE_WHEEL=${PINFORGE_WHEEL_ARM64:-$PINFORGE_WHEEL}
if [ -n "$PINFORGE_WHEEL" ]; then
  rm -rf "$kept"
  python3 -m pip download --quiet --no-deps --dest "$kept" "$PINFORGE_WHEEL"
elif [ ! -d "$kept" ]; then
  echo "::error::Set the variable PINFORGE_WHEEL to the address of the wheel of pinforge, and run this workflow once on the default branch."
  exit 1
fi
pipx install "$kept"/*.whl"#;

/// The tag of GitLab's own runners for arm64.
const GITLAB_ARM64: &str = "saas-linux-small-arm64";

pub struct Pipeline<'a> {
    pub project: &'a Project,
    /// Each with a name that no other has.
    pub targets: &'a [(Target, String)],
    /// The command that installs pinforge, if the user has one.
    pub install: Option<&'a str>,
    /// The project's folder, from the top of its checkout. Empty for the top itself.
    pub folder: &'a str,
}

fn block(indent: usize, script: &str) -> String {
    format!("|\n{}", lines(script.trim_end().lines().map(|line| format!("{:indent$}{line}", ""))))
}

impl Pipeline<'_> {
    /// Each job with the image that it runs in.
    fn jobs(&self) -> impl Iterator<Item = (&Job, &(Target, String))> {
        self.project.jobs.iter().filter_map(|job| {
            let id = self.project.target(&job.environment, None).ok()?.environment.id.clone();
            let of_job = self.targets.iter().filter(|(target, _)| target.environment.id == id);
            Some((job, of_job.min_by_key(|(target, _)| target.platform)?))
        })
    }

    /// A warning for each job that needs a GPU and would get a runner with none.
    pub fn warnings(&self) -> impl Iterator<Item = Diagnostic> {
        let needs_gpu = |job: &&Job| job.gpus.as_ref().is_some_and(|gpus| *gpus != Gpus::Auto) && job.runner.is_empty();
        self.jobs().map(|(job, _)| job).filter(needs_gpu).map(|job| {
            Diagnostic::warning(
                Code::NoGpu,
                format!("the job `{}` asks for GPUs, and the service's plain runners have none", job.name),
            )
            .help("give it `runner: [LABEL, ...]`, with the labels or tags of a runner that has some")
            .at(&job.environment.at)
        })
    }

    /// Prints the image's name, and builds it only if the registry lacks it. `$repository` must be set.
    fn build(target: &Target, key: &str) -> String {
        let (id, platform) = (shell::quote(&target.environment.id), target.platform);
        format!(
            r#"pinforge build {id} --locked --platform {platform} --tag "$repository:{key}-{{{{inputs}}}}" --reuse --cache-from "$repository/cache""#
        )
    }

    pub fn github(&self) -> String {
        let defaults = if self.folder.is_empty() {
            String::new()
        } else {
            format!("defaults:\n  run:\n    working-directory: {}\n", json!(self.folder))
        };
        let mut out = format!(
            "# Written by `pinforge export github-workflow`.\nname: pinforge\non:\n  push:\n  pull_request:\n  schedule:\n    \
             # A pin can vanish on any day.\n    - cron: \"17 3 * * *\"\npermissions:\n  contents: read\nenv:\n  \
             PINFORGE_WHEEL: ${{{{ vars.PINFORGE_WHEEL }}}}\n  PINFORGE_WHEEL_ARM64: ${{{{ vars.PINFORGE_WHEEL_ARM64 }}}}\n{defaults}jobs:\n"
        );
        let start = |name: &str, needs: &str, platform: Platform, labels: &[String], packages: Option<&str>| {
            let runner = match (labels, platform) {
                ([], Platform::Arm64) => "ubuntu-24.04-arm".to_owned(),
                ([], _) => "ubuntu-24.04".to_owned(),
                _ => json!(labels).to_string(),
            };
            let rights = packages.map_or(String::new(), |right| {
                format!("    permissions:\n      contents: read\n      packages: {right}\n")
            });
            let mut job = format!(
                "  {name}:\n{needs}    runs-on: {runner}\n{rights}    steps:\n      - uses: actions/checkout@v4\n"
            );
            job += if self.install.is_none() { KEEP_WHEEL } else { "" };
            job += &format!(
                "      - name: Install pinforge\n        run: {}",
                block(10, self.install.unwrap_or(INSTALL_KEPT))
            );
            if packages.is_some() {
                job += "      - name: Log in to the registry\n        env:\n          TOKEN: ${{ github.token }}\n        \
                        run: echo \"$TOKEN\" | docker login ghcr.io --username \"$GITHUB_ACTOR\" --password-stdin\n";
            }
            job
        };
        let repository = r#"repository="ghcr.io/${GITHUB_REPOSITORY,,}""#;
        out += &start("check", "", Platform::Amd64, &[], None);
        out += "      - run: pinforge check --locked --format github\n";
        for (target, key) in self.targets {
            out += &start(&format!("image-{key}"), "    needs: check\n", target.platform, &[], Some("write"));
            let script = format!(
                "{repository}\n{} ${{MAY_PUSH:+--push --cache-to \"$repository/cache\"}}",
                Self::build(target, key)
            );
            out += "      - name: Build the image, unless the registry has it\n        env:\n          \
                    # A pull request from a fork may not push, so its jobs build the image themselves.\n          \
                    MAY_PUSH: ${{ !github.event.pull_request.head.repo.fork && 'yes' || '' }}\n";
            out += &format!("        run: {}", block(10, &script));
        }
        for (job, (target, key)) in self.jobs() {
            let name = format!("job-{}", slug(&job.name).replace('.', "_"));
            out += &start(&name, &format!("    needs: image-{key}\n"), target.platform, &job.runner, Some("read"));
            let script = format!(
                "{repository}\nimage=$({})\npinforge job {} --image \"$image\"",
                Self::build(target, key),
                job.name
            );
            out += &format!("      - name: {}\n        run: {}", json!(job.name), block(10, &script));
        }
        out
    }

    pub fn gitlab(&self) -> String {
        let enter =
            Some(self.folder).filter(|folder| !folder.is_empty()).map(|folder| format!("cd {}", shell::quote(folder)));
        let script = |commands: Vec<String>| {
            wording::join(commands.iter().map(|command| format!("    - {}", block(6, command))), "")
        };
        let setup = [
            "pip install pipx && export PATH=\"$HOME/.local/bin:$PATH\"".to_owned(),
            self.install.unwrap_or(INSTALL).to_owned(),
        ];
        let mut out = format!(
            "# Written by `pinforge export gitlab-ci`.\n.pinforge:\n  image: python:3.13\n  before_script:\n{}",
            script(setup.into_iter().chain(enter.clone()).collect())
        );
        out += "check:\n  extends: .pinforge\n  script:\n    - pinforge check --locked\n";
        let variable = |key: &str| format!("IMAGE_{}", key.to_uppercase().replace('-', "_"));
        let tags = |own: &[String], platform: Platform| match (own, platform) {
            ([], Platform::Arm64) => format!("  tags: [{GITLAB_ARM64}]\n"),
            ([], _) => String::new(),
            _ => format!("  tags: {}\n", json!(own)),
        };
        for (target, key) in self.targets {
            let tags = tags(&[], target.platform);
            out += &format!(
                "image-{key}:\n  extends: .pinforge\n{tags}  needs: [check]\n  services: [\"docker:28-dind\"]\n  variables:\n    \
                 DOCKER_HOST: tcp://docker:2375\n    DOCKER_TLS_CERTDIR: \"\"\n  artifacts:\n    reports:\n      dotenv: image.env\n  script:\n"
            );
            let login = r#"mkdir -p ~/.docker
printf '{"auths": {"%s": {"auth": "%s"}}}' "$CI_REGISTRY" "$(printf %s "$CI_REGISTRY_USER:$CI_REGISTRY_PASSWORD" | base64 -w0)" >~/.docker/config.json"#;
            let build = format!(
                "repository=$CI_REGISTRY_IMAGE\nimage=$({} --push --cache-to \"$repository/cache\")\necho \"{}=$image\" >\"$CI_PROJECT_DIR/image.env\"",
                Self::build(target, key),
                variable(key)
            );
            out += &script(vec![login.to_owned(), build]);
        }
        for (job, (target, key)) in self.jobs() {
            out += &format!(
                "job-{}:\n  needs: [image-{key}]\n  image:\n    name: ${}\n    entrypoint: [\"\"]\n",
                job.name,
                variable(key)
            );
            out += &tags(&job.runner, target.platform);
            let files = job
                .env_files
                .iter()
                .map(|file| format!("set -a; . {}; set +a", shell::quote(&format!("./{}", file.name))));
            let own = job.env.iter().map(|(name, value)| format!("export {name}={}", shell::quote(value)));
            let commands =
                enter.iter().cloned().chain(["export PINFORGE_PROJECT=\"$PWD\"".to_owned()]).chain(files).chain(own);
            out += &format!("  script:\n{}", script(commands.chain([job.script.clone()]).collect()));
        }
        out
    }
}
