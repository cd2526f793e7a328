//! The stage that makes a prefix, and the files that its script reads.

use serde_json::json;

use super::{Package, Requests};
use crate::ecosystems::{Install, lines};
use crate::model::{CondaPrefix, Content, wording};

const SCRIPT: &str = "setup.conda.sh";

/// Each after those that it needs, as far as they form no circle. So what depends on a package may replace its files.
fn in_order(packages: &[Package]) -> Vec<&Package> {
    fn add<'a>(package: &'a Package, all: &'a [Package], seen: &mut Vec<&'a str>, order: &mut Vec<&'a Package>) {
        if !seen.contains(&package.name()) {
            seen.push(package.name());
            let needed = package.needs().filter_map(|name| all.iter().find(|other| other.name() == name));
            needed.for_each(|other| add(other, all, seen, order));
            order.push(package);
        }
    }
    let (mut seen, mut order) = (Vec::new(), Vec::new());
    packages.iter().for_each(|package| add(package, packages, &mut seen, &mut order));
    order
}

fn stage(requests: &Requests, folder: &str) -> Install {
    let mut install = Install::new(format!("the conda prefix {}", requests.prefix), SCRIPT);
    install.script.arguments = vec![requests.prefix.clone()];
    install.pass(&format!("{folder}/lists"));
    Install { at: Some(requests.at.clone()), ..install }
}

/// The layout of `packages`. `python` is the prefix's, which may be of an environment below.
pub fn prefix(folder: &str, packages: &[Package], python: Option<&Package>, history: String) -> CondaPrefix {
    let record = |package: &&Package| {
        let mut record = json!(package.record);
        record["depends"] = json!(package.record.depends);
        record["channel"] = json!(format!("{}/{}", package.channel.url(), package.record.subdir));
        (record["fn"], record["url"]) = (json!(package.file), json!(package.url()));
        record
    };
    let (order, version) = (in_order(packages), python.and_then(Package::python_version));
    CondaPrefix {
        folder: folder.to_owned(),
        site_packages: python.and_then(Package::site_packages),
        bytecode_tag: version.map(|version| format!("cpython-{}{}", version.major(), version.minor())),
        files: order.iter().map(|package| package.record.sha256.clone()).collect(),
        records: order.iter().map(record).collect(),
        history,
    }
}

/// `all` is the whole of the prefix, and `own` what one environment adds to it.
pub fn layout_of(requests: &Requests, own: &[Package], all: &[&Package]) -> CondaPrefix {
    let stem =
        |package: &Package| format!("{}-{}-{}", package.record.name, package.record.version, package.record.build);
    let added =
        all.iter().map(|package| format!("+{}/{}::{}", package.channel.url(), package.record.subdir, stem(package)));
    let specs = wording::join(requests.packages.iter().map(|request| json!(request.text)), ", ");
    let history =
        format!("==> 1980-01-01 00:00:00 <==\n# cmd: pinforge build\n{}# update specs: [{specs}]\n", lines(added));
    let python = all.iter().copied().find(|package| package.name() == "python");
    prefix(&requests.prefix, own, python, history)
}

/// The script that compiles these packages and runs their post-link scripts, once their files are in place.
pub fn finishing_script(number: usize, requests: &Requests, own: &[Package]) -> Install {
    let folder = format!("conda/{number}");
    let (mut install, order) = (stage(requests, &folder), in_order(own));
    let line = |package: &&Package| {
        let record = &package.record;
        format!(
            "{} {} {} {}",
            record.name,
            record.version,
            record.build,
            if record.noarch.is_python() { "compile" } else { "-" }
        )
    };
    install.add_text(format!("{folder}/lists/packages.txt"), lines(order.iter().map(line)));
    install
}

/// The same with the packages' files, for a Dockerfile.
pub fn install(number: usize, requests: &Requests, own: &[Package], all: &[&Package]) -> Install {
    let (folder, mut install) = (format!("conda/{number}"), finishing_script(number, requests, own));
    let address = |package: &Package| format!("{}#sha256:{}", package.url(), package.record.sha256);
    install.add_text(
        format!("{folder}/explicit.txt"),
        format!("@EXPLICIT\n{}", lines(in_order(own).into_iter().map(address))),
    );
    install.files.insert(format!("{folder}/prefix.tar"), Content::Conda(layout_of(requests, own, all)));
    install.script.archives.push(format!("{folder}/prefix.tar"));
    install
}

/// Without a lock, micromamba solves the requests. With `has_python`, a Python of the spec is to come from there.
pub fn install_unlocked(number: usize, requests: &Requests, has_python: bool) -> Install {
    let folder = format!("conda/{number}");
    let mut install = stage(requests, &folder);
    let has_python = has_python || requests.names("python").is_some();
    let implied = ["python", "pip"].into_iter().filter(|name| has_python && requests.names(name).is_none());
    let names_it = |constraint: &&super::Request| has_python && constraint.name == "python";
    let is_for_all = |request: &&super::Request| {
        request.platform.is_none_or(|own| requests.packages.iter().all(|other| other.is_for(own)))
    };
    let packages = requests
        .packages
        .iter()
        .filter(is_for_all)
        .chain(requests.constraints.iter().filter(names_it))
        .map(|request| &*request.text);
    let list = |items: &mut dyn Iterator<Item = &str>| lines(items.map(|item| format!("  - {}", json!(item))));
    let text = format!(
        "channels:\n{}  - nodefaults\ndependencies:\n{}",
        list(&mut requests.channels.iter().map(|channel| &*channel.value)),
        list(&mut packages.chain(implied)),
    );
    install.add_text(format!("{folder}/lists/environment.yml"), text);
    install.script.programs.push(("mambaorg/micromamba:2".to_owned(), "/bin/micromamba"));
    install
}
