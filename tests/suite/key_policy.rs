//! Good signatures that an image's own apt refuses all the same.

use pgp::crypto::hash::HashAlgorithm::{Sha1, Sha224};

use crate::signatures::Vendor;
use crate::support::image::{BOOKWORM, TRIXIE};
use crate::support::openpgp::Key;
use crate::support::openpgp::Part::{self, Primary, Subkey};
use crate::support::{Project, Ran, given, need};

const REFUSED: &str = "warning[key-refused]: the image's apt will refuse `vendor`";

impl Vendor {
    /// `apt` is the base's record of that package, if it is not the usual one.
    fn on(mut self, os_release: &str, apt: &str) -> Self {
        self.project.serve_base(apt, os_release);
        self
    }
}

/// Each with the flaw that trixie's apt finds in it, if any.
fn cases() -> Vec<(Vendor, Option<&'static str>)> {
    let (key, sha1) = (Key::rsa(), Some("the key's self-signature uses SHA-1"));
    let weak = |part: Part| key.clone().certified_with(part, Sha1);
    let short_hash = Vendor::trusting(&[&key]);
    short_hash.serve_inline(&[key.sign_with(Primary, Sha224, &short_hash.release)]);
    let (old, new) = (weak(Primary), Key::ed25519());
    let both = Vendor::trusting(&[&old, &new]);
    both.serve_inline(&[&old, &new].map(|key| key.sign(Primary, &both.release)));
    let renewed = Vendor::trusting(&[&weak(Primary).certified(Primary, -10, None)]);
    renewed.serve_inline(&[key.sign_on(-5, None, &renewed.release)]);
    vec![
        (Vendor::signed_by(&new, Subkey), None),
        (Vendor::signed_by(&weak(Primary), Primary), sha1),
        (Vendor::signed_by(&weak(Primary), Subkey), sha1),
        (Vendor::signed_by(&weak(Subkey), Subkey), sha1),
        (Vendor::signed_by(&weak(Subkey), Primary), None),
        (short_hash, Some("the Release file's signature uses SHA-224")),
        (both, None),
        (renewed, None),
        (
            Vendor::signed_by(&key.clone().bare(Primary).certified(Primary, -10, None), Primary),
            Some("the key's self-signature is newer than the Release file's signature"),
        ),
    ]
}

/// The tests' RSA key has 2,048 bits, which sqv takes only until 2030.
const SHORT_RSA: &str = "an RSA key of only 2048 bits";

#[test]
fn what_trixies_apt_refuses_is_warned_of_there_and_not_on_bookworm() {
    for (vendor, flaw) in cases() {
        let vendor = vendor.on(BOOKWORM, "");
        vendor.passes();
        let ran = vendor.on(TRIXIE, "").project.run("check").ok();
        match flaw {
            Some(flaw) => drop(ran.says(REFUSED).says(flaw)),
            None => assert!(!ran.stderr.contains("warning") || ran.stderr.contains(SHORT_RSA), "{}", ran.stderr),
        }
    }
}

#[test]
#[ignore = "heavy: needs sqv 1.3 or later"]
fn sqv_and_gpgv_agree_on_every_case() {
    given!(need("sqv").and(need("gpgv")).and(need("gpg")));
    let policy = "[asymmetric_algorithms]\nrsa2048 = 'always'\n\
                  [hash_algorithms]\nsha1.second_preimage_resistance = 2026-02-01\nsha224 = 2026-02-01\n";
    for (number, (vendor, flaw)) in cases().into_iter().enumerate() {
        let project = &vendor.project;
        project.write_bytes("InRelease", &project.server.state().files["/vendor/dists/stable/InRelease"]);
        project.write("policy.toml", policy);
        let run = |script: &str| Ran::of(project.program("sh").args(["-c", script]).env("GNUPGHOME", &project.root));
        let sqv =
            run("SEQUOIA_CRYPTO_POLICY=$PWD/policy.toml sqv --keyring vendor.asc --cleartext --output out InRelease");
        assert_eq!(sqv.code == Some(0), flaw.is_none(), "case {number}: {}", sqv.stderr);
        run("gpg --dearmor <vendor.asc >vendor.gpg && gpgv --keyring ./vendor.gpg InRelease").ok();
    }
}

#[test]
fn the_verifier_is_the_one_that_the_bases_apt_depends_on() {
    let vendor = Vendor::signed_by(&Key::rsa().certified_with(Primary, Sha1), Primary);
    let vendor = vendor.on("ID=ubuntu\nVERSION_ID=26.04\n", "gpgv 2.4\napt 3.1.6; Depends: gpgv");
    vendor.passes();
    vendor.on("ID=debian\n", "sqv 1.3\napt 3.1.6; Depends: sqv (>= 1.3)").project.run("check").ok().says(REFUSED);
}

#[test]
fn in_a_dockerfile_it_is_an_error_unless_the_policy_is_changed() {
    let mut project = Vendor::signed_by(&Key::rsa().certified_with(Primary, Sha1), Primary).on(TRIXIE, "").project;
    let check = |project: &Project, options: &str, more: &str| {
        let add = format!("RUN echo 'deb {options} $SERVER/vendor stable main' >/etc/apt/sources.list.d/vendor.list");
        let install = "RUN apt-get update && apt-get install -y tool";
        project.write(
            "Dockerfile",
            &format!("FROM $BASE\nCOPY vendor.asc /etc/apt/trusted.gpg.d/\n{add}\n{more}\n{install}\n"),
        );
        project.run("check Dockerfile")
    };
    check(&project, "", "").ends(1).says("error[key-refused]").says("SHA-1");
    check(&project, "", "RUN sed -i s/2026/2036/ /usr/share/apt/default-sequoia.config").ok().never_says("key-refused");
    check(&project, "[trusted=yes]", "").ok().never_says("key-refused");
    project.serve_base("SEQUOIA_CRYPTO_POLICY=/etc/lenient.toml", TRIXIE);
    check(&project, "", "").ok().says("warning[key-refused]");
}

#[test]
fn in_a_dockerfile_a_key_counts_only_for_the_sources_that_apt_reads_it_for() {
    let project = Vendor::signed_by(&Key::rsa(), Primary).on(TRIXIE, "").project;
    let check = |options: &str, copies: &str| {
        let add = format!("RUN echo 'deb {options} $SERVER/vendor stable main' >/etc/apt/sources.list.d/vendor.list");
        let install = "RUN apt-get update && apt-get install -y tool";
        project.write("Dockerfile", &format!("FROM $BASE\n{copies}\n{add}\n{install}\n"));
        project.run("check Dockerfile")
    };
    let copies = "COPY vendor.asc toy.asc /etc/apt/keyrings/";
    check("[signed-by=/etc/apt/keyrings/vendor.asc]", copies).ok().never_says("warning");
    check("[signed-by=/etc/apt/keyrings/toy.asc]", copies).says("error[key-unknown]");
    check("", copies).ok().says("no key for this source was seen");
}
