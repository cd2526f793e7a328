//! What following a Dockerfile asks of the network, and what a conversion takes out of a script.

use crate::support::Project;

#[test]
fn only_the_keys_that_reach_apt_are_fetched() {
    let project = Project::on_stand_in("", "");
    let ways = [
        ("signature.asc", false, "wget -O t.asc URL && gpg --verify t.asc t.tar"),
        ("author.gpg", false, "curl -fsSL URL | gpg --import"),
        ("fetched.key", false, "gpg --batch --fetch-keys URL"),
        ("skipped.gpg", false, "[ $(uname -s) = Linux ] || curl URL | apt-key add -"),
        ("piped", true, "curl -fsSL URL | sudo gpg --dearmor -o /usr/share/keyrings/one.gpg"),
        ("teed", true, "wget -qO- URL | gpg --dearmor | tee /etc/apt/keyrings/two.gpg >/dev/null"),
        ("added.pub", true, "cd /tmp && wget -q URL && apt-key add added.pub"),
        ("moved", true, "curl -o /k URL\nRUN install -m 644 /k /etc/apt/trusted.gpg.d/"),
        ("exported", true, "gpg --fetch-keys URL && gpg --export >/etc/apt/trusted.gpg.d/three.gpg"),
        (
            "named",
            true,
            "curl URL >/opt/k && echo deb [signed-by=/opt/k] $SERVER/v s c >/etc/apt/sources.list.d/v.list",
        ),
    ];
    for (name, reaches_apt, script) in ways {
        let script = script.replace("URL", &format!("$SERVER/keys/{name}"));
        project.write("Dockerfile", &format!("FROM $BASE\nRUN {script}\n"));
        let ran = project.run("check Dockerfile").ok();
        assert_eq!(!project.server.requests(&format!("/keys/{name}")).is_empty(), reaches_apt, "{script}");
        assert_eq!(ran.stderr.contains("the key cannot be read"), reaches_apt, "{script}: {}", ran.stderr);
    }
}

#[test]
fn a_conversion_follows_variables_and_leaves_no_step_for_apts_own_files() {
    let project = Project::on_stand_in("", "");
    project.offer("make 4\ngit 2");
    project.write("list.txt", "git\nnot-wanted\n");
    let script = [
        "export V=4",
        "cp /tmp/toy.asc /etc/apt/keyrings/toy.asc",
        "chmod a+r /etc/apt/keyrings/toy.asc",
        "echo \"deb $SERVER/toy stable main\" >/etc/apt/sources.list.d/toy.list",
        "apt-get install -y make=$V $(grep -v not /tmp/list.txt) 2>&1",
    ];
    project.write("Dockerfile", &format!("FROM $BASE\nCOPY toy.asc list.txt /tmp/\nRUN {}\n", script.join(" && ")));
    project.run("init --from Dockerfile").ok();
    let spec = project.read("pinforge.yaml");
    assert!(spec.contains("key: keys/devel.asc") && !spec.contains("run:"), "{spec}");
    assert_eq!(project.read("packages/devel.packages.txt"), "git\nmake=4\n");
}

#[test]
fn an_expired_source_is_no_fault_where_apt_is_told_to_take_it() {
    let project = Project::on_stand_in("", "");
    let mut old = crate::support::repository::Repository::new("old", "stable");
    old.release = "Valid-Until: Sat, 01 Jan 2022 00:00:00 UTC\n".to_owned();
    old.publish(&project.server, &crate::support::repository::packages("tool 1"));
    project.write("old.asc", &old.public_key());
    let check = |source: &str, get: &str| {
        let add = format!("RUN echo 'deb {source} $SERVER/old stable main' >/etc/apt/sources.list.d/old.list");
        project.write("Dockerfile", &format!("FROM $BASE\n{add}\nRUN apt-get {get} update && apt-get install -y tool"));
        project.run("check Dockerfile --key old.asc")
    };
    check("", "").ends(3).says("release-expired");
    check("[check-valid-until=no]", "").ok();
    check("", "-o Acquire::Check-Valid-Until=false").ok();
}
