//! A Dockerfile's calls of pip, uv and conda: what `check` says of them, and what `init --from` makes of them.

use crate::support::channel::builds;
use crate::support::engine::{self, docker, inside};
use crate::support::wheels::zip;
use crate::support::{Project, Ran, given};

const VENV: &str = "RUN python3 -m venv /v\nENV PATH=/v/bin:$PATH\n";

fn with_wheels() -> Project {
    let installed = "PATH=/usr/local/bin:/usr/bin\nlibc6 2.36";
    let project = Project::on_stand_in(
        installed,
        "python3.11 3.11.2\npython3 3.11.2; Depends: python3.11\npython3.11-venv 3.11.2\npython3-venv 3.11.2; Depends: python3, python3.11-venv\npython3-pip 23; Depends: python3",
    )
    .with_python_index();
    ["lib 1", "lib 2", "old 1; Requires-Dist: lib<2", "native 1 cp310-cp310-manylinux2014_x86_64"]
        .iter()
        .for_each(|line| project.wheel(line, ""));
    project
}

fn check(project: &Project, packages: &str, rest: &str) -> Ran {
    project.write(
        "Dockerfile",
        &format!("FROM $BASE\nRUN apt-get update && apt-get install -y --no-install-recommends {packages}\n{rest}\n"),
    );
    project.run("check Dockerfile")
}

#[test]
fn each_call_is_judged_as_pip_would() {
    let project = with_wheels();
    let calls = |rest: &str| check(&project, "python3-venv", &format!("{VENV}{rest}"));
    project.write("r.txt", "# both\r\nold\r\nlib==2\r\n");
    calls("RUN pip install old lib==1 && python -m pip install lib").ok().never_says("warning");
    calls("RUN pip install old lib==2").ends(1).says("error[python-unsolvable]").says("Dockerfile:5");
    calls("COPY r.txt /app/\nWORKDIR /app\nRUN uv pip install --python /v -r r.txt").ends(1).says("--> r.txt:");
    calls("RUN pip install old\nRUN pip install lib==2").ok().says("warning[package-replaced]").says("Dockerfile:6");
    calls("RUN pip install old\nRUN pip uninstall -y old && pip install lib==2").ok().never_says("warning");
    calls("RUN python -mvenv w && w/bin/python -mpip install old lib==2").ends(1);
    calls("ENV PATH=/opt/venv/bin:$PATH\nRUN python3 -m venv /opt/venv && pip install old lib==2").ends(1);
    calls("RUN pip install -e absent").ok().says("note[not-followed]");
    calls("RUN pip install --no-deps old lib==2").ok();
    calls("RUN pip install native").ends(1).says("error[no-wheel]");
    calls("RUN pip install absent || true").ok().says("warning[");
    calls("RUN [ $(uname -m) = s390x ] && pip install absent; true").ok().never_says("absent");
    calls("RUN pip install $(cat /unknown)").ok().says("note[not-followed]");
}

#[test]
fn the_distributions_python_is_managed_and_needs_a_package_for_venvs() {
    let project = with_wheels();
    check(&project, "python3-pip", "RUN pip3 install lib")
        .ends(1)
        .says("error[python-call]")
        .says("externally managed");
    check(&project, "python3", "RUN python3 -m venv /v").ends(1).says("install `python3.11-venv` first");
    for way in [
        "RUN pip install --break-system-packages lib",
        "ENV PIP_BREAK_SYSTEM_PACKAGES=1\nRUN pip install lib",
        "RUN rm /usr/lib/python3.11/EXTERNALLY-MANAGED && pip install lib",
    ] {
        check(&project, "python3-pip", way).ok().never_says("warning");
    }
}

#[test]
fn a_folder_on_the_path_is_judged_by_what_may_have_filled_it_and_not_by_its_name() {
    let project = with_wheels();
    for (folder, finding) in [("/root/.pyenv/shims", "note[not-followed]"), ("/opt/tools/bin", "warning[python-call]")]
    {
        let after = |rest: &str| {
            check(&project, "python3-pip", &format!("ENV PATH={folder}:$PATH\n{rest}\nRUN pip install lib"))
        };
        after("RUN mkdir /data && useradd ci").ends(1).says("error[python-call]");
        after("RUN installer").ok().says(finding);
        after(&format!("COPY --from=example.org/tools /out {folder}/..")).ok().says(finding);
    }
}

#[test]
fn an_sdist_is_an_error_only_if_its_backend_cannot_do_without_a_compiler() {
    let project = with_wheels();
    for (name, backend) in [("strict", "mesonpy"), ("lenient", "setuptools.build_meta")] {
        project.wheel(&format!("{name} 1 cp310-cp310-manylinux2014_x86_64"), "");
        let files = [
            ("PKG-INFO", format!("Metadata-Version: 2.2\nName: {name}\nVersion: 1\n")),
            ("pyproject.toml", format!("[build-system]\nrequires = []\nbuild-backend = '{backend}'\n")),
            ("fast.c", String::new()),
        ];
        let sdist = zip(&files.map(|(path, text)| (format!("{name}-1/{path}"), text)));
        project.python_file(name, &format!("{name}-1.zip"), sdist);
    }
    let install = |name: &str| check(&project, "python3-venv", &format!("{VENV}RUN pip install {name}"));
    install("strict").ends(1).says("the image has no compiler");
    install("lenient").ok().says("fails if it needs a compiler");
}

#[test]
fn what_may_well_build_is_no_error() {
    let project = with_wheels();
    project.write("pip.conf", "[global]\nindex-url = $SERVER/private\n");
    project.write("backend/r.txt", "-e ./inner\n");
    project.write("found.txt", "-f ./wheels\nprivate\n");
    project.write(
        "pyproject.toml",
        "[project]\nname = 'own'\nversion = '1'\nrequires-python = '>=3.12'\ndependencies = ['lib']\n",
    );
    for rest in [
        "COPY pip.conf /etc/pip.conf\nRUN pip install private",
        "RUN pip install --extra-index-url https://user:word@127.0.0.1:9/simple private",
        "COPY found.txt /\nRUN pip install -r /found.txt",
        "RUN pip install /wheels/private.whl\nRUN pip install private",
        "COPY backend /app\nWORKDIR /app\nRUN pip install -r r.txt",
        "RUN pip install --resume-retries 3 lib && uv pip install --exclude-newer 2024-06-01 lib",
        "RUN pip install --use-deprecated=legacy-resolver old lib==2",
        "ENV PATH=/usr/local/bin:/usr/bin\nRUN ln -s /v/bin/pip /usr/local/bin/pip && pip install lib",
        "WORKDIR /app\nCOPY pyproject.toml .\nENV PATH=/usr/bin\nRUN uv sync",
    ] {
        assert_eq!(check(&project, "python3-venv", &format!("{VENV}{rest}")).code, Some(0), "{rest}");
    }
    check(&project, "python3", "RUN python3 -m venv /v || true").ok().says("warning[python-call]");
}

#[test]
fn a_conversion_keeps_every_requirement_and_activation_and_no_credential() {
    let project = with_wheels();
    let calls = [
        "ARG TOKEN\nRUN pip install git+https://example.com/a git+https://u:$TOKEN@example.com/b ray==1",
        r#"RUN pip install 'ray[serve]' 'lib<2; os_name == "a"' 'lib>=2; os_name != "a"' -i https://u:$TOKEN@example.com/simple"#,
        "RUN mamba create -y -n a python && mamba create -y -n b python\nRUN conda activate b && pip install old",
    ];
    project
        .write("Dockerfile", &format!("FROM $BASE\nRUN apt-get install -y python3-venv\n{VENV}{}\n", calls.join("\n")));
    project
        .run("init --from Dockerfile --build-arg TOKEN=hunter2")
        .ok()
        .says("the credentials of")
        .never_says("hunter2");
    let all = project.read("pinforge.yaml") + &project.read("packages/devel.requirements.txt");
    let kept =
        ["example.com/a", "git+https://example.com/b", "ray==1", "ray[serve]", "lib<2", "lib>=2", "conda activate b"];
    assert!(kept.iter().all(|part| all.contains(part)) && !all.contains("hunter2"), "{all}");
}

#[test]
fn uv_sync_takes_the_project_with_its_default_group() {
    let project = with_wheels();
    project.write(
        "pyproject.toml",
        "[project]\nname = 'own'\nversion = '1'\ndependencies = ['old']\n[dependency-groups]\ndev = ['lib==2']\n",
    );
    check(&project, "python3", "WORKDIR /app\nCOPY . .\nRUN uv sync").ends(1).says("--> pyproject.toml:");
    check(&project, "python3", "WORKDIR /app\nCOPY . .\nRUN uv sync --no-dev").ok().never_says("warning");
}

#[test]
fn a_project_is_followed_through_uv_poetry_their_exports_and_single_copies() {
    let project = with_wheels();
    let calls =
        |rest: &str| check(&project, "python3-venv", &format!("{VENV}WORKDIR /app\nCOPY pyproject.toml .\n{rest}"));
    let is_clean = |rest: &str| calls(rest).ok().never_says("not-followed");
    let is_refused = |rest: &str| calls(rest).ends(1).says("error[python-unsolvable]");
    let own = "[project]\nname = 'own'\nversion = '1'\ndependencies = ['old']\n";
    project.write("pyproject.toml", &format!("{own}[dependency-groups]\ndev = ['lib==2']\n"));
    is_clean("ENV UV_NO_DEV=1\nRUN uv sync");
    is_clean("RUN uv export --no-dev >r.txt && pip install -r r.txt");
    is_refused("RUN uv export -o r.txt && pip install -r r.txt");
    is_refused("RUN pip install . lib==2");
    project.write("pyproject.toml", &format!("{own}requires-python = '>=3.12'\n"));
    is_clean("RUN uv sync");

    let table = "[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\npython = '^3.11'\nold = '*'\n";
    project.write("pyproject.toml", &format!("{table}[tool.poetry.group.lint.dependencies]\nlib = '2'\n"));
    is_refused("RUN poetry install");
    is_refused("RUN poetry export --with lint -o r.txt && pip install -r r.txt");
    is_clean("RUN poetry export -f requirements.txt -o r.txt && pip install -r r.txt");
    is_clean("RUN poetry install --only main");
    is_clean("RUN poetry config virtualenvs.create false && poetry install --without lint");
}

#[test]
fn a_version_that_the_cache_lacks_is_no_wrong_pin() {
    let project = with_wheels();
    check(&project, "python3-venv", "").ok();
    project.write("Dockerfile", &format!("{}{VENV}RUN pip install 'lib[more]>=2'", project.read("Dockerfile")));
    project.run("check Dockerfile --offline").never_says("python-unsolvable").says("unavailable");
}

#[test]
fn pixi_installs_the_environment_that_it_is_asked_for() {
    let project = with_wheels();
    project.channel("conda-forge", &builds("python 3.10.4\npython 3.12.1\nsolver 1; python >=3.12"));
    let top = "[workspace]\nchannels = ['conda-forge']\nplatforms = ['linux-64']\n[dependencies]\nsolver = '*'\n";
    project.write(
        "pixi.toml",
        &format!("{top}[feature.old.dependencies]\npython = '3.10.*'\n[environments]\nold = ['old']\n"),
    );
    let calls =
        |rest: &str| check(&project, "python3", &format!("WORKDIR /app\nCOPY pixi.toml .\nRUN pixi install {rest}"));
    calls("").ok().never_says("not-followed");
    calls("-e old").ends(1).says("error[conflict]");
}

#[test]
fn condas_calls_are_solved_and_pip_follows_into_the_prefix() {
    let project = with_wheels();
    project.channel(
        "conda-forge",
        &builds("python 3.10.4\npython 3.12.1\npip 24 noarch; python\nsolver 1; python >=3.12"),
    );
    let calls = |rest: &str| check(&project, "python3", rest);
    calls("RUN micromamba create -y -n e -c conda-forge python=3.10 solver")
        .ends(1)
        .says("error[conflict]")
        .says("Dockerfile:3");
    calls("RUN mamba create -y -p /e python=3.10\nRUN /e/bin/pip install native").ok().never_says("warning");
    project.write("environment.yml", "name: e\ndependencies: [python=3.12]\n");
    let in_prefix = "COPY environment.yml .\nRUN mamba env create\nSHELL [\"mamba\", \"run\", \"-n\", \"e\", \"bash\", \"-c\"]\nRUN pip install native";
    calls(in_prefix).ends(1).says("error[no-wheel]");
}

#[test]
fn the_cuda_rules_see_a_dockerfiles_wheels() {
    let project = with_wheels();
    ["nvidia-nccl-cu12 2.27.3", "nvidia-nccl-cu13 2.27.7"].iter().for_each(|line| project.wheel(line, ""));
    let calls = format!("{VENV}RUN pip install nvidia-nccl-cu12\nRUN pip install nvidia-nccl-cu13");
    check(&project, "python3-venv", &calls)
        .ok()
        .says("warning[wheel-cuda-mismatch]")
        .says("--> Dockerfile:")
        .never_says("`allow`");
}

#[test]
fn a_conversion_names_what_it_cannot_lock() {
    let project = with_wheels();
    let calls = "RUN pip install lib==1\nRUN pip install --target /t old\nRUN micromamba create -y -p /opt/e zlib=1";
    check(&project, "python3-venv", &format!("{VENV}{calls}"));
    project
        .run("init --from Dockerfile")
        .ok()
        .says("this stays a step, whose packages are not locked")
        .says("Dockerfile:6");
    let spec = project.read("pinforge.yaml");
    assert!(spec.contains("prefix: /opt/e") && spec.contains("zlib=1") && spec.contains("--target /t old"), "{spec}");
}

#[test]
fn a_conversion_installs_a_project_itself_only_if_its_tool_does() {
    let project = with_wheels();
    project.write("pyproject.toml", "[project]\nname = 'own'\nversion = '1'\n[build-system]\nrequires = []\n");
    for (calls, is_excluded) in [
        ("COPY pyproject.toml .\nRUN poetry install", true),
        ("COPY . .\nRUN uv sync --no-install-project", true),
        ("COPY . .\nRUN poetry install", false),
    ] {
        project.write("Dockerfile", &format!("FROM $BASE\nWORKDIR /app\n{calls}"));
        project.run("init --from Dockerfile").ok();
        assert_eq!(project.read("pinforge.yaml").contains("exclude:\n      - own"), is_excluded, "{calls}");
        std::fs::remove_file(project.root.join("pinforge.yaml")).unwrap();
    }
    let last = "WORKDIR /app\nCOPY . .\nCOPY --from=0 /made own/public\nRUN pip install .";
    project.write("Dockerfile", &format!("FROM $BASE\nFROM $BASE\n{last}"));
    project.run("init --from Dockerfile").ok().says("the Dockerfile changes the package's folder first");
}

#[test]
fn a_conversion_excludes_what_no_deps_and_uninstall_leave_out() {
    let project = given!(engine::with_tools("")).with_python_index();
    let wheels = [
        "alone 1; Requires-Dist: absent",
        "app 1; Requires-Dist: full; Requires-Dist: lib",
        "full 1",
        "lib 1",
        "slim 1",
    ];
    wheels.iter().for_each(|line| project.wheel(line, ""));
    let calls = "pip install app && pip uninstall -y full && pip install slim && pip install --no-deps alone";
    project.write("Dockerfile", &format!("FROM $BASE\nRUN python3 -m venv /v\nENV PATH=/v/bin:$PATH\nRUN {calls}\n"));
    project.run("init --from Dockerfile").ok().never_says("stays a step");
    project.run("build").ok();
    assert_eq!(inside(&project.tag("devel"), "pip freeze"), "alone==1\napp==1\nlib==1\nslim==1");
}

#[test]
fn a_dockerfile_and_its_conversion_give_the_same_image() {
    let project = given!(engine::with_tools("extra 1; Depends: lib\nlib 1")).with_python_index();
    ["one 1", "one 2", "two 1; Requires-Dist: three", "three 1", "four 1"]
        .iter()
        .for_each(|line| project.wheel(line, ""));
    project.write("requirements.txt", "one==1\ntwo\n");
    project.write(
        "Dockerfile",
        r#"FROM $BASE
ARG FOUR=1
COPY toy.asc /etc/apt/trusted.gpg.d/toy.asc
RUN echo "deb $SERVER/toy stable main" >/etc/apt/sources.list.d/toy.list
RUN apt-get update && apt-get install -y extra && rm -rf /var/lib/apt/lists/*
RUN python3 -m venv /v
ENV VIRTUAL_ENV=/v PATH=/v/bin:$PATH MODE="two words"
WORKDIR /srv/app
COPY requirements.txt .
RUN pip install -i $SERVER/simple -r requirements.txt
RUN pip install -i $SERVER/simple one==2 four==$FOUR && echo made >note
USER taken
ENTRYPOINT ["python", "-m"]
CMD ["two"]
"#,
    );
    let (plain, converted) = (project.tag("plain"), project.tag("devel"));
    Ran::of(engine::buildkit().args(["build", "--network", "host", "--tag", &plain]).arg(&project.root)).ok();
    project.run("init --from Dockerfile").ok();
    assert!(!project.read("pinforge.yaml").contains("pip install"), "{}", project.read("pinforge.yaml"));
    project.run("build").ok();
    let facts = |image: &str| {
        let settings = docker(&format!(
            "inspect --format '{{{{with .Config}}}}{{{{.User}}}} {{{{.WorkingDir}}}} {{{{.Entrypoint}}}} {{{{.Cmd}}}}{{{{end}}}}' {image}"
        ));
        (settings, inside(image, "dpkg-query --show; pip freeze --all; cat note; env | grep -v HOSTNAME | sort"))
    };
    assert_eq!(facts(&converted), facts(&plain));
    assert!(facts(&plain).1.contains("one==2"));
}
