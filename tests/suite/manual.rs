//! The commands that the manual shows.

use regex::Regex;

use crate::support::project::{BINARY, files_below};
use crate::support::{Project, Ran, given, top};

fn pages() -> Vec<(String, String)> {
    let docs = files_below(&top().join("docs"))
        .into_iter()
        .map(|(path, bytes)| (format!("docs/{}", path.display()), String::from_utf8(bytes).unwrap()));
    docs.filter(|(name, _)| name.ends_with(".md"))
        .chain([("README.md".to_owned(), std::fs::read_to_string(top().join("README.md")).unwrap())])
        .collect()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    Regex::new(&format!("(?s)```{language}\n(.*?)```"))
        .unwrap()
        .captures_iter(page)
        .map(|block| block[1].to_owned())
        .collect()
}

#[test]
fn every_command_that_a_page_shows_has_its_flags() {
    let project = Project::new("");
    for (name, page) in pages() {
        for line in blocks(&page, "sh").concat().lines().filter_map(|line| line.trim().strip_prefix("pinforge ")) {
            let own = line.split(" -- ").next().unwrap().split(" #").next().unwrap();
            assert_eq!(project.run(&format!("{own} --help")).code, Some(0), "{name}: {line}");
        }
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for (name, page) in pages() {
        for found in link.captures_iter(&page) {
            let path = if found[1].is_empty() {
                top().join(&name)
            } else {
                top().join(&name).with_file_name("").join(&found[1])
            };
            let anchor = |line: &str| {
                line.trim_start_matches('#')
                    .trim()
                    .to_lowercase()
                    .replace(' ', "-")
                    .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
            };
            let has = |wanted: &str| {
                std::fs::read_to_string(&path)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(path.exists() && found.get(2).is_none_or(|wanted| has(wanted.as_str())), "{name}: {}", &found[0]);
        }
    }
}

#[test]
fn explain_prints_a_codes_row() {
    let project = Project::new("");
    let fields = project.run("explain 'error[lock-stale]:' --format json").ok().json();
    let row = format!(
        "| `lock-stale` | 1 | {} | {} |",
        fields["meaning"].as_str().unwrap(),
        fields["remedy"].as_str().unwrap()
    );
    assert!(std::fs::read_to_string(top().join("docs/codes.md")).unwrap().contains(&row));
    project.run("explain limit-exceeded").ok().says("limits (docs/limits.md)");
    project.run("explain lock-stail").ends(2).says("did you mean `lock-stale`");
}

fn follow(script: &str) -> Option<Ran> {
    let project = crate::debian::this_project()?;
    let settings = project.scratch.path().join("settings.yaml");
    std::fs::write(settings, project.filled("snapshots: false\nregistry-mirrors: {docker.io: $SERVER}")).unwrap();
    // Images are named after their folder, and this project removes those that start with its name.
    let folder = format!("{}-own", project.root.file_name().unwrap().to_str().unwrap());
    let script = format!(
        "pinforge() {{ \"$0\" \"$@\"; }}\nmkdir ../{folder}; cd ../{folder}\n{}",
        script.replace("mkdir saxpy && cd saxpy\n", "")
    );
    Some(Ran::of(project.program("bash").args(["-ec", &script, BINARY])).ok())
}

#[test]
#[ignore = "heavy: builds an image with nvcc"]
fn the_tutorial_runs_as_it_is_written() {
    let page = std::fs::read_to_string(top().join("docs/tutorial.md")).unwrap();
    let ran = given!(follow(&blocks(&page, "sh").concat()));
    eprintln!("{}\n{}", ran.stderr, ran.stdout);
    ran.says("error[arch-unsupported]").says("Passed a kernel compiles for sm_90").says("compiled for sm_90");
}

#[test]
#[ignore = "heavy: builds an image with nvcc"]
fn the_readmes_spec_builds() {
    let page = std::fs::read_to_string(top().join("README.md")).unwrap();
    let ran = given!(follow(&format!(
        "cat >pinforge.yaml <<'END'\n{}END\n{}",
        blocks(&page, "yaml")[0],
        blocks(&page, "sh")[0]
    )));
    eprintln!("{}\n{}", ran.stderr, ran.stdout);
    ran.says("Built dev").says("release 12.9");
}
