//! Each fault ends in the right result or a clear error, and the next run needs no clean-up.

use std::time::{Duration, Instant};

use crate::support::project::{BINARY, files_below};
use crate::support::{Fault, Package, Project, Ran, Server, engine, given, noise, wait_until};

fn with_large_package() -> Project {
    let project = Project::on_stand_in("", "");
    project.repository.publish(&project.server, &[Package::new("large 1").file("large", noise(1, 3 << 20))]);
    project.spec("apt: {packages: [large]}");
    project.settings("timeout: 1");
    project
}

#[test]
fn a_bad_connection_is_retried_and_then_blames_no_pin() {
    let faults = [Fault::Cut(10), Fault::Stall, Fault::Trickle, Fault::Status(503), Fault::Status(429)];
    std::thread::scope(|scope| {
        for (fault, part) in
            faults.iter().flat_map(|fault| ["InRelease", "Packages", "blobs/", "large_1"].map(|part| (fault, part)))
        {
            scope.spawn(move || {
                let project = with_large_package();
                project.server.fail(part, fault.clone(), usize::MAX);
                project.run("vendor --to bundle").ends(3).says("error[unavailable]: cannot fetch");
                project.server.mend();
                project.server.fail(part, fault.clone(), 1);
                project.settings("timeout: 5");
                project.run("vendor --to bundle").ok();
            });
        }
    });
}

#[test]
fn wrong_bytes_never_count() {
    for part in ["Packages", "blobs/", "large_1", "manifests/sha256"] {
        let project = with_large_package();
        project.server.fail(part, Fault::WrongBytes, usize::MAX);
        project
            .run("vendor --to bundle")
            .ends(3)
            .says("error[mirror-out-of-step]: cannot fetch")
            .says("set another mirror");
        project.server.mend();
        project.run("vendor --to bundle").ok();
    }
}

#[test]
fn a_large_download_resumes() {
    let project = with_large_package();
    project.server.fail("large_1", Fault::Cut(1 << 20), usize::MAX);
    project.run("vendor --to bundle").ok();
    let ranges: Vec<_> =
        project.server.requests("large_1").iter().filter_map(|request| request.headers.get("range").cloned()).collect();
    assert_eq!(ranges, ["bytes=1048576-", "bytes=2097152-", "bytes=3145728-"]);
}

#[test]
fn a_corrupt_cache_is_only_a_miss() {
    let project = with_large_package();
    project.run("vendor --to before").ok();
    let lock = project.read("pinforge.lock");
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 1),
        Vec::clear,
    ];
    for (round, damage) in damages.iter().enumerate() {
        for (path, mut bytes) in files_below(&project.cache) {
            damage(&mut bytes);
            std::fs::write(project.cache.join(path), bytes).unwrap();
        }
        std::fs::remove_file(project.root.join("pinforge.lock")).unwrap();
        project.run(&format!("vendor --to after{round}")).ok();
        assert!(
            project.read("pinforge.lock") == lock
                && files_below(&project.root.join("before"))
                    == files_below(&project.root.join(format!("after{round}")))
        );
    }
}

#[test]
fn a_full_disk_is_named_and_loses_nothing() {
    let project = with_large_package();
    project.run("lock").ok();
    let lock = project.read("pinforge.lock");
    // A limit on file size makes writes fail part-way, as a full disk does, and needs no privileges.
    let limited = |blocks: u32, arguments: &str| {
        Ran::of(project.program("sh").args([
            "-c",
            &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {arguments}"),
            BINARY,
        ]))
    };
    limited(1024, "vendor --to bundle").ends(3).says("error[system]").says("free some space");
    project.spec("apt: {packages: [large=1]}");
    limited(1, "lock --offline").ends(3).says("cannot write");
    assert_eq!((project.read("pinforge.lock"), files_below(&project.root).len()), (lock, 3));
    project.run("vendor --to bundle").ok();
}

#[test]
fn an_engine_that_goes_away_is_named_and_the_next_build_resumes() {
    let mut project = given!(engine::project("extra 1"));
    project.spec("apt: {sources: [$TOY], packages: [extra]}\nsteps: [{run: echo late}]");
    project.engine = Some(crate::engines::relay(|sent| sent.windows(9).any(|part| part == b"echo late")));
    project.run("build").ends(3).says("error[no-engine]");
    project.engine = None;
    project.run("build").ok().says("echo late").never_says("dev: 1 package");

    project.settings("build-from-dockerfile: true");
    project.engine = Some(crate::engines::relay(|sent| sent.windows(13).any(|part| part == b"target=step-1")));
    project.run("build").ends(3).says("error[no-engine]").says("resumes from the last finished layer");
    project.engine = None;
    project.run("build").ok().says("echo late").never_says("dev: 1 package");
}

fn all_at_once(project: &Project, arguments: &str) -> Vec<Ran> {
    let children: Vec<_> = (0..8).map(|_| project.spawn(arguments)).collect();
    children.into_iter().map(|child| Ran::from(child.wait_with_output().unwrap()).ok()).collect()
}

#[test]
fn eight_processes_share_a_cache_and_a_project() {
    let project = given!(engine::project("extra 1\nlib 2"));
    project.write("list.txt", "extra\nlib=1\n");
    project.spec("apt: {sources: [$TOY], manifests: [list.txt]}");
    all_at_once(&project, "check --fix");
    assert_eq!(project.read("list.txt"), "extra\nlib=2\n");
    let builds = all_at_once(&project, "build");
    assert_eq!(
        (
            builds.iter().filter(|ran| ran.stderr.contains("dev: 2 packages")).count(),
            project.server.requests("extra_1").len()
        ),
        (1, 1)
    );
    project.run("lock --check").ok();
}

/// Kills `arguments` at seeded moments of a whole run's length. `reset` brings back the state before it.
fn kill_at_random(project: &Project, arguments: &str, points: u64, reset: &dyn Fn(u64), is_whole: &dyn Fn()) {
    reset(points);
    let started = Instant::now();
    project.run(arguments).ok();
    let length = started.elapsed();
    for seed in 0..points {
        reset(seed);
        let mut child = project.spawn(arguments);
        std::thread::sleep(Duration::from_secs_f64(length.as_secs_f64() * fastrand::Rng::with_seed(seed).f64()));
        child.kill().unwrap();
        child.wait().unwrap();
        is_whole();
        project.run(arguments).ok();
        assert!(
            !files_below(&project.root).iter().any(|(path, _)| path.to_string_lossy().contains("unfinished")),
            "seed {seed}"
        );
    }
}

fn afresh(project: &Project) {
    drop(std::fs::remove_file(project.root.join("pinforge.lock")));
    drop(std::fs::remove_dir_all(&project.cache));
}

fn kill_lock_and_fix(points: u64) {
    let index: String = (0..300).map(|number| format!("p{number} 2; Depends: p{}\n", (number + 1) % 300)).collect();
    let project = Project::on_stand_in("", &index);
    let (broken, mended) = ("# list\np1=1\np2=1\n", "# list\np1=2\np2=2\n");
    project.write("lists/list.txt", mended);
    project.spec("apt: {manifests: [lists/list.txt]}");
    project.run("lock").ok();
    let (lock, path) = (project.read("pinforge.lock"), project.root.join("pinforge.lock"));
    kill_at_random(&project, "lock", points, &|_| afresh(&project), &|| {
        assert!(!path.exists() || project.read("pinforge.lock") == lock)
    });
    let unfix = |_| {
        afresh(&project);
        project.write("lists/list.txt", broken);
    };
    kill_at_random(&project, "check --fix", points, &unfix, &|| {
        assert!([broken, mended].contains(&&*project.read("lists/list.txt")))
    });
}

fn kill_build(points: u64) {
    let project = given!(engine::project(""));
    let change = |seed| {
        afresh(&project);
        project.offer(&format!("extra {seed}"));
    };
    project.spec("apt: {sources: [$TOY], packages: [extra]}");
    let running = || engine::docker(&format!("ps --quiet --filter label={}", project.label.as_ref().unwrap()));
    kill_at_random(&project, "build", points, &change, &|| wait_until("no container runs", || running().is_empty()));
    // One that was created and not yet started stays until a later `cache prune`.
    project.containers().lines().for_each(|id| drop(engine::docker(&format!("rm --force {id}"))));
}

#[test]
fn a_kill_leaves_nothing_half_written() {
    kill_lock_and_fix(8);
    kill_build(2);
}

#[test]
#[ignore = "heavy: 160 kills"]
fn many_kills_of_lock_and_fix_leave_nothing_half_written() {
    kill_lock_and_fix(80);
}

#[test]
#[ignore = "heavy: 40 kills"]
fn many_kills_of_build_leave_nothing_half_written() {
    kill_build(40);
}

#[test]
fn a_mirror_that_fails_or_sends_too_little_is_named_and_no_pin_is_blamed() {
    for (part, kept) in
        [("InRelease", 0), ("InRelease", 90), ("Packages", 0), ("Packages", 30), ("large_1", 0), ("large_1", 99)]
    {
        let (project, mirror) = (with_large_package(), Server::start());
        for (path, bytes) in &project.server.state().files {
            mirror.put(&path[1..], if path.contains(part) { &bytes[..kept.min(bytes.len())] } else { bytes });
        }
        project.settings(&format!("mirrors: {{'$SERVER/toy': '{}'}}", mirror.url("toy")));
        project.run("vendor --to bundle").ends(3).says(&mirror.address);
    }
}
