//! A repository of signed toy rpms, made with rpm's own tools.

use std::path::PathBuf;

use super::project::files_below;
use super::{Project, Ran, image, need, tar};

pub const SOURCE: &str = "{name: toy, url: $SERVER/yum, key: rpm.asc}";

pub struct Yum {
    pub project: Project,
    folder: PathBuf,
}

impl Yum {
    /// Each line of `packages` is a name, a version, and lines of a spec file, parted by `;`.
    pub fn new(project: Project, packages: &str) -> Option<Self> {
        ["rpmbuild", "createrepo_c", "gpg"].into_iter().try_for_each(need)?;
        let yum = Self { folder: project.scratch.path().join("yum"), project };
        yum.shell("mkdir -p www && mkdir -m 700 gpg && gpg --batch --passphrase '' --quick-generate-key toy rsa2048");
        yum.project.write("rpm.asc", &yum.shell("gpg --armor --export"));
        yum.add(packages);
        Some(yum)
    }

    pub fn shell(&self, script: &str) -> String {
        std::fs::create_dir_all(&self.folder).unwrap();
        let mut shell = self.project.program("sh");
        Ran::of(shell.args(["-ec", script]).current_dir(&self.folder).env("GNUPGHOME", self.folder.join("gpg")))
            .ok()
            .stdout
    }

    /// A package has the program of its name, and a file below /usr/share. One with `Unsigned` gets no signature.
    /// `File: PATH` adds the file that lies at that path below `files`.
    pub fn add(&self, packages: &str) {
        for line in packages.lines() {
            let (start, more) = line.split_once("; ").unwrap_or((line, ""));
            let (name, version) = start.trim().split_once(' ').unwrap();
            let (files, tags): (Vec<&str>, Vec<&str>) = more.split("; ").partition(|own| own.starts_with("File: "));
            let (files, folder) = (files.concat().replace("File:", ""), self.folder.display());
            let spec = format!(
                "Name: {name}\nVersion: {version}\nRelease: 1\nSummary: a\nLicense: MIT\nBuildArch: noarch\nAutoReqProv: no\n{}\n\
                %description\n%install\ncd %{{buildroot}} && mkdir -p usr/bin usr/share && echo 'echo {name} {version}' >usr/bin/{name}\n\
                touch usr/share/{name}.txt && touch -d 2020-01-01 usr/*/*\n\
                for file in {files}; do install -D {folder}/files$file .$file; done\n%files\n%attr(755,root,root) /usr/bin/{name}\n/usr/share/{name}.txt\n{}\n",
                tags.join("\n").replace("Unsigned", ""),
                files.replace(' ', "\n")
            );
            std::fs::write(self.folder.join("toy.spec"), spec).unwrap();
            self.shell(r#"rpmbuild --quiet -bb -D "_topdir $PWD/work" -D "_rpmdir $PWD/www" -D '__os_install_post %{nil}' toy.spec"#);
            if !more.contains("Unsigned") {
                self.shell(&format!(r#"rpmsign --addsign -D '_gpg_name toy' -D "__gpg $(command -v gpg)" www/noarch/{name}-{version}-1.*"#));
            }
        }
        self.publish("");
    }

    /// Lays a file ready for a package's `File:`.
    pub fn file(&self, path: &str, text: &str) {
        let path = self.folder.join(format!("files{path}"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// Indexes the packages, runs `script`, and signs and serves the result.
    pub fn publish(&self, script: &str) {
        self.shell(&format!(
            "rm -rf www/repodata; createrepo_c -q www\n{script}\ngpg --detach-sign --armor www/repodata/repomd.xml"
        ));
        self.project.server.remove("yum/");
        for (path, bytes) in files_below(&self.folder.join("www")) {
            self.project.server.put(&format!("yum/{}", path.display()), bytes);
        }
    }

    /// Gives the project a base in a registry that has the packages `installed` and these files.
    /// One whose text is `ELF` becomes a program.
    pub fn on_base(mut self, installed: &[&str], files: &[(&str, &str)]) -> Self {
        self.shell("rpm --dbpath $PWD/db --initdb");
        for name in installed {
            self.shell(&format!("rpm --dbpath $PWD/db --install --justdb --nodeps www/noarch/{name}-1.noarch.rpm"));
        }
        let own = [
            ("etc/os-release", "ID=almalinux\nVERSION_ID=9.4\nPLATFORM_ID=platform:el9\n"),
            ("usr/bin/rpm", ""),
            ("etc/pki/rpm-gpg/toy", &self.project.read("rpm.asc")),
        ];
        let texts = own.iter().chain(files).map(|(path, text)| match *text {
            "ELF" => ((*path).to_owned(), std::fs::read("/bin/true").unwrap(), 0o755),
            _ => ((*path).to_owned(), self.project.filled(text).into_bytes(), 0o644),
        });
        let database =
            ("var/lib/rpm/rpmdb.sqlite".to_owned(), std::fs::read(self.folder.join("db/rpmdb.sqlite")).unwrap(), 0o644);
        let layer = tar(&Vec::from_iter(texts.chain([database])));
        self.project.base = image::serve(&self.project.server, "alma", &[layer], &["PATH=/usr/bin"]);
        self
    }

    pub fn wants(&self, entries: &str) -> &Project {
        self.project.write("rpms.txt", &entries.replace(", ", "\n"));
        self.project.spec(&format!("rpm: {{sources: [{SOURCE}], manifests: [rpms.txt]}}"));
        &self.project
    }

    /// What a new lock installs for these entries.
    pub fn locks(&self, entries: &str) -> String {
        std::fs::remove_file(self.project.root.join("pinforge.lock")).ok();
        self.wants(entries).run("lock").ok();
        self.locked()
    }

    pub fn locked(&self) -> String {
        self.project.listed().join(" ").replace("-1", "")
    }
}

impl Drop for Yum {
    fn drop(&mut self) {
        self.project.program("gpgconf").args(["--kill", "all"]).env("GNUPGHOME", self.folder.join("gpg")).status().ok();
    }
}
