//! A Dockerfile's image beside that of its conversion.

use crate::support::engine::{self, docker, inside};
use crate::support::{Project, Ran, given};

/// Builds the Dockerfile, its conversion and that one's rendering, and gives what `script` prints in all three.
fn alike(project: &Project, script: &str) -> String {
    let plain = project.tag("plain");
    Ran::of(engine::buildkit().args(["build", "--network", "host", "--tag", &plain]).arg(&project.root)).ok();
    project.run("init --from Dockerfile").ok();
    project.run("build --network host").ok();
    let facts =
        |image: &str| (docker(&format!("inspect --format {{{{.Config.WorkingDir}}}} {image}")), inside(image, script));
    assert_eq!(facts(&project.tag("devel")), facts(&plain));
    assert_eq!(facts(&project.build_plainly("devel", &[])), facts(&plain));
    facts(&plain).1
}

#[test]
fn folders_are_made_in_their_turn_and_by_their_user() {
    let project = given!(engine::project(""));
    project.write("conf/file", "text");
    let instructions = [
        "FROM $BASE",
        "ARG TOP=/app",
        "RUN mkdir /app && useradd --create-home --uid 1234 one",
        "COPY --chown=\"1234:100\" conf \"${TOP}/conf\"",
        "WORKDIR \"$TOP\"",
        "WORKDIR conf",
        "COPY conf/file second",
        "ENV LIST=a,\\\nb",
        "USER one",
        "RUN echo \"$HOME c\\\nd\" >~/note",
        "WORKDIR /home/one/work",
        "RUN touch made",
    ];
    project.write("Dockerfile", &instructions.join("\n"));
    let facts = alike(
        &project,
        "stat -c '%u:%g %n' /app/conf /app/conf/second /home/one ../note made; cat ../note; echo $LIST",
    );
    assert!(
        facts.starts_with("1234:100 /app/conf\n0:0 ") && facts.ends_with("1234:1234 made\n/home/one cd\na,b"),
        "{facts}"
    );
}

#[test]
fn another_image_is_copied_from_and_a_mounted_file_goes_again() {
    let project = given!(engine::project(""));
    project.write("list", "listed");
    let rest =
        "WORKDIR /w\nRUN --mount=type=bind,source=list,target=list cp list kept && rm -rf /var/lib/dpkg/info/nothing*";
    project.write("Dockerfile", &format!("FROM $BASE\nCOPY --from=$BASE /etc/debian_version /w/version\n{rest}"));
    assert_eq!(alike(&project, "ls; cat kept"), "kept\nversion\nlisted");
}

#[test]
fn the_bases_own_python_wins_over_that_of_apt() {
    let project = given!(engine::with_tools("")).with_python_index();
    let own = project.tag("own");
    let copy = "cp /usr/bin/python3.11 /usr/local/bin/ && ln -s python3.11 /usr/local/bin/python3 && cp -r /usr/lib/python3.11 /usr/local/lib/";
    engine::derive(&own, &project.filled(&format!("FROM $BASE\nRUN {copy}")));
    let provider = |base: &str| {
        let calls = "RUN apt-get update && apt-get install -y python3-venv\nRUN python3 -m venv /v && /v/bin/pip install -U lib";
        project.write("Dockerfile", &format!("FROM {base}\n{calls}\nCOPY . /app"));
        project.write(".git/HEAD", "");
        project.run("init --from Dockerfile").ok().says("`--upgrade` was not carried over").says("the folder .git");
        let spec: serde_json::Value = serde_yaml::from_str(&project.read("pinforge.yaml")).unwrap();
        std::fs::remove_file(project.root.join("pinforge.yaml")).unwrap();
        std::fs::remove_dir_all(project.root.join("packages")).unwrap();
        spec["environments"]["devel"]["python"]["from"].clone()
    };
    assert_eq!([provider(&own), provider("$BASE")], ["base", "apt"]);
}

#[test]
fn a_package_can_be_installed_used_and_purged() {
    let project = given!(engine::project("extra 1; Depends: lib\nlib 1"));
    let instructions = [
        "FROM $BASE",
        "COPY toy.asc /etc/apt/trusted.gpg.d/toy.asc",
        "RUN echo 'deb $SERVER/toy stable main' >/etc/apt/sources.list.d/toy.list",
        "RUN apt-get update && apt-get install -y extra && cp /usr/share/toy/lib /seen && apt-get -y purge extra && apt-get autoremove -y",
    ];
    project.write("Dockerfile", &instructions.join("\n"));
    assert_eq!(alike(&project, "cat /seen; ls /usr/share/toy 2>/dev/null || :"), "1");
}

#[test]
fn a_copy_among_the_bases_files_answers_only_for_its_own() {
    let project = given!(engine::with_tools(""));
    let (base, broken) = (
        project.tag("broken"),
        "echo 'int a;' >a.c && cc -shared a.c -o libgone.so && cc -shared a.c -Wl,--no-as-needed -L. -lgone",
    );
    engine::derive(&base, &project.filled(&format!("FROM $BASE\nRUN {broken} -o /opt/old.so && rm libgone.so")));
    let build = |script: &str| {
        let builder = format!("builder: {{base: $BASE, internal: true, steps: [{{run: \"mkdir /out; {script}\"}}]}}");
        let last =
            format!("dev: {{base: '{base}', steps: [{{copy: {{environment: builder, src: /out, dest: /opt}}}}]}}");
        project.write("pinforge.yaml", &format!("version: 1\nenvironments: {{{builder}, {last}}}"));
        project.run("build dev")
    };
    build("cp /bin/true /out").ok();
    build(&format!("{broken} -o /out/new.so")).ends(1).says("/opt/new.so needs libgone.so").never_says("old.so");
}
