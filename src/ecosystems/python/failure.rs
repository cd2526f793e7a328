//! Why uv found no solution, or not the one that pip would. Where a wheel is missing, asking again with one thing
//! changed shows which is the cause.

use super::uv::{Query, Refusal, Solution, Uv, Warning};
use super::{AsPip, Interpreter, Requests, Wheel, normal_name};
use crate::diagnostic::{Code, Diagnostic, Position};
use crate::model::{Libc, Platform, PythonVersion};

const NEWEST_GLIBC: u32 = 40;

pub fn explain(uv: &Uv, query: &Query, requests: &Requests, refusal: &Refusal) -> Diagnostic {
    if refusal.lacks_package
        && let Err(outage) = uv.compile(&Query { as_pip: false, ..query.clone() })
    {
        return Diagnostic::from(&outage);
    }
    match (refusal.may_lack_wheel && !refusal.is_syntax).then(|| missing_wheel(uv, query, refusal)).flatten() {
        Some((headline, help)) => Diagnostic::error(Code::NoWheel, format!("{headline}\n{refusal}"))
            .help(help)
            .at(position(requests, refusal)),
        None => unsolvable(requests, refusal),
    }
}

/// The refusal in uv's own words.
pub fn unsolvable(requests: &Requests, refusal: &Refusal) -> Diagnostic {
    match refusal.is_syntax {
        true => Diagnostic::error(Code::RequirementInvalid, format!("a requirement is not valid\n{refusal}")),
        false => {
            Diagnostic::error(Code::PythonUnsolvable, format!("the Python requirements cannot all be met\n{refusal}"))
                .help("loosen or correct the requirements that it names")
        }
    }
    .at(position(requests, refusal))
}

/// The line of the first package that uv names and that is asked for.
pub fn position<'a>(requests: &'a Requests, refusal: &Refusal) -> &'a Position {
    let words = || refusal.text.split([' ', '`', '\n']).map(normal_name);
    let asked =
        words().find_map(|word| requests.requirements.by_name().find(|(name, ..)| *name == word)).map(|(.., at)| at);
    asked.or_else(|| words().find_map(|word| requests.requirements.position(&word))).unwrap_or(&requests.spec.at)
}

/// For a package that has compiled wheels for other images, and that pip would build from its sdist.
pub fn built_by_pip(sdist: &Wheel, (headline, help): (String, String), pip: AsPip) -> Diagnostic {
    let needs_compiler = sdist.compiled.is_some_and(|compiled| compiled.is_required);
    let message = format!("{headline}, so pip would build {sdist} from source");
    match (pip.may_have_compiler, needs_compiler) {
        (false, true) => Diagnostic::error(Code::NoWheel, format!("{message}, and the image has no compiler")),
        (false, false) => Diagnostic::warning(Code::NoWheel, format!("{message}, which fails if it needs a compiler")),
        (true, _) => Diagnostic::warning(Code::NoWheel, format!("{message}, which is slow and may fail")),
    }
    .help(help)
}

/// For such a package in a spec.
pub fn built_in_image(sdist: &Wheel, (headline, help): (String, String)) -> Diagnostic {
    Diagnostic::warning(
        Code::NoWheel,
        format!("{headline}, so {sdist} is built from source, which is slow and may fail"),
    )
    .help(format!("{help}; if the build is meant, add `from-source: [{}]` under `python`", sdist.name))
}

/// A headline and its help, if the query can be met with another C library, Python or platform.
fn for_another_target(uv: &Uv, query: &Query) -> Option<(String, String)> {
    let ours = &query.interpreter;
    let works_with = |interpreter: Interpreter| {
        uv.compile(&Query { interpreter, ..query.clone() }).is_ok_and(|answer| answer.is_ok())
    };
    let newest = Libc::Glibc { glibc: NEWEST_GLIBC };
    if ours.libc.glibc() < newest.glibc() && works_with(Interpreter { libc: newest, ..ours.clone() }) {
        return Some((
            format!(
                "no wheel fits the image's {}",
                ours.libc.glibc().map_or("musl".to_owned(), |minor| format!("glibc 2.{minor}"))
            ),
            "choose a newer base, or an older version of the package".to_owned(),
        ));
    }
    let minor = ours.version.minor();
    let mut near = (u32::from(!ours.version.is_free_threaded)..=4)
        .flat_map(|step| [minor.saturating_sub(step), minor.saturating_add(step)])
        .filter_map(|minor| format!("3.{minor}").parse().ok());
    if let Some(version) =
        near.find(|version: &PythonVersion| works_with(Interpreter { version: version.clone(), ..ours.clone() }))
    {
        return Some((
            format!("no wheel fits Python {}", ours.version),
            format!("these requirements resolve with Python {version}"),
        ));
    }
    let other = if ours.platform == Platform::Amd64 { Platform::Arm64 } else { Platform::Amd64 };
    works_with(Interpreter { platform: other, ..ours.clone() }).then(|| {
        let help = format!("add the marker `; platform_machine == \"{}\"`, or drop that platform", other.machine());
        (format!("no wheel fits the platform {}", ours.platform), help)
    })
}

/// A headline and its help.
fn missing_wheel(uv: &Uv, query: &Query, refusal: &Refusal) -> Option<(String, String)> {
    if let Some(cause) = for_another_target(uv, query) {
        return Some(cause);
    }
    let on_platform = format!("no wheel fits the platform {}", query.interpreter.platform);
    match &refusal.only_sdist {
        Some(name) => Some((
            format!("{name} has only an sdist, and the project forbids building it"),
            format!("to build it in the image, add `from-source: [{name}]` under `python`"),
        )),
        None => refusal.names_platform.then(|| (on_platform, "the package may not be built for Linux".to_owned())),
    }
}

/// What uv said beside a solution. It knows only those extras of a stated package that need something.
pub fn warnings(requests: &Requests, query: &Query, solution: &Solution) -> Vec<Diagnostic> {
    let diagnostic = |warning: &Warning| match warning {
        Warning::UnknownExtra { package, text } => Diagnostic::warning(Code::RequirementInvalid, text)
            .help("correct the extra, or drop it")
            .at(requests.position(package)),
        Warning::Yanked { package, text } => Diagnostic::warning(Code::ReleaseYanked, text)
            .help(format!("pin another version, or if no pin holds it, run `pinforge update {package}`"))
            .at(requests.position(package)),
    };
    let is_stated = |name: &String| query.stated.iter().any(|own| own.name == *name);
    solution
        .warnings
        .iter()
        .filter(|own| !matches!(own, Warning::UnknownExtra { package, .. } if is_stated(package)))
        .map(diagnostic)
        .collect()
}

/// The requirements that have fallen back on a release that only reserves the name.
pub fn placeholders(uv: &Uv, query: &Query, requests: &Requests, solution: &Solution) -> Vec<Diagnostic> {
    let is_placeholder = |version: &str| version.starts_with("0.0.");
    if !solution
        .files
        .iter()
        .any(|own| is_placeholder(&own.version) && requests.requirements.position(&own.name).is_some())
    {
        return Vec::new();
    }
    // These are hints, so a question that fails only leaves one out.
    let answer = |query: &Query| uv.compile(query).ok();
    let mut newest =
        answer(&Query { no_deps: true, ..query.clone() }).and_then(Result::ok).map_or(Vec::new(), |alone| alone.files);
    newest.dedup_by(|a, b| a.name == b.name);
    let hint = |newest: &super::uv::Listed| {
        let chosen = solution.files.iter().find(|own| own.name == newest.name && is_placeholder(&own.version))?;
        let mut forced = query.clone();
        forced.constraints.push(format!("{}=={}", newest.name, newest.version));
        let refusal = answer(&forced)?.err()?;
        let message = format!(
            "{} falls back on {}, which looks like a placeholder, since {} does not fit\n{refusal}",
            chosen.name, chosen.version, newest.version
        );
        let help = format!("ask for `{}>=0.1`, and loosen what stands in its way", chosen.name);
        Some(Diagnostic::warning(Code::PythonUnsolvable, message).help(help).at(requests.position(&chosen.name)))
    };
    newest.iter().filter(|own| !is_placeholder(&own.version)).filter_map(hint).collect()
}
