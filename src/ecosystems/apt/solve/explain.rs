//! Tells resolvo's conflict graph as a chain of Debian's relations.

use std::collections::HashSet;
use std::rc::Rc;

use petgraph::visit::EdgeRef;
use resolvo::conflict::{ConflictCause, ConflictEdge, ConflictGraph, ConflictNode};

use super::complete::{Provider, Reason};
use crate::ecosystems::apt::{Package, Relation, Universe};
use crate::model::wording::{join, some_of};

const MOST_LINES: usize = 12;

pub struct Conflict {
    /// The indexes of the wants that take part.
    pub wants: Vec<usize>,
    /// The names that its relations are about.
    pub names: HashSet<String>,
    pub chain: Vec<String>,
}

/// One statement about some versions of one package.
struct Link {
    name: String,
    versions: Vec<Rc<Package>>,
    says: String,
}

pub(super) fn explain(conflict: &ConflictGraph, provider: &Provider) -> Conflict {
    let (graph, universe) = (&conflict.graph, provider.candidates.problem.universe);
    let package = |node| if let ConflictNode::Solvable(id) = graph[node] { provider.package(id) } else { None };
    let mut names = HashSet::new();
    let (mut wants, mut links, mut endings) = (Vec::new(), Vec::<Link>::new(), Vec::new());
    let (mut pending, mut seen) = (vec![conflict.root_node], HashSet::new());
    while let Some(node) = pending.pop() {
        if !seen.insert(node) {
            continue;
        }
        let mut edges: Vec<_> = graph.edges(node).collect();
        // The stack then takes the requests first, in their order, and the base's packages last.
        edges.sort_by_key(|edge| match edge.weight() {
            ConflictEdge::Requires(requirement) => {
                std::cmp::Reverse(if let Reason::Wanted(index) = provider.reason(*requirement) {
                    index
                } else {
                    usize::MAX
                })
            }
            ConflictEdge::Conflict(_) => std::cmp::Reverse(usize::MAX),
        });
        for edge in edges {
            let unmet = Some(edge.target()) == conflict.unresolved_node;
            let reason = match edge.weight() {
                ConflictEdge::Requires(requirement) => {
                    pending.push(edge.target());
                    provider.reason(*requirement)
                }
                ConflictEdge::Conflict(ConflictCause::Constrains(set)) => provider.reason((*set).into()),
                ConflictEdge::Conflict(_) => {
                    endings.extend(
                        package(node).map(|package| format!("only one version of {} can be installed", package.name())),
                    );
                    continue;
                }
            };
            names.extend(package(node).map(|package| package.name().to_owned()));
            match &reason {
                Reason::Depends(group) => {
                    names.extend(group.iter().flat_map(|relation| provider.candidates.names_for(relation)))
                }
                Reason::Conflicts(relation) => names.extend(provider.candidates.names_for(relation)),
                Reason::Kept(old) => _ = names.insert(old.name().to_owned()),
                Reason::Wanted(_) => {}
            }
            let says = match reason {
                Reason::Wanted(index) => {
                    wants.push(index);
                    continue;
                }
                Reason::Kept(old) => {
                    let why = if old.held {
                        "holds"
                    } else if old.is_essential() {
                        "cannot do without the Essential"
                    } else {
                        "has"
                    };
                    endings.push(format!("the base {why} {old}"));
                    continue;
                }
                Reason::Depends(group) if unmet => {
                    format!("depends on {}, {}", join(&group, " | "), unmet_because(&group, provider, &mut wants))
                }
                Reason::Depends(group) => format!("depends on {}", join(&group, " | ")),
                Reason::Conflicts(relation) => conflict_words(package(node), &relation, package(edge.target())),
            };
            let Some(subject) = package(node) else { continue };
            match links.iter_mut().find(|link| link.name == subject.name() && link.says == says) {
                Some(link) if link.versions.iter().any(|known| Rc::ptr_eq(known, &subject)) => {}
                Some(link) => link.versions.push(subject),
                None => links.push(Link { name: subject.name().to_owned(), versions: vec![subject], says }),
            }
        }
    }
    wants.sort_unstable();
    wants.dedup();
    Conflict { wants, names, chain: lines(links, endings, universe) }
}

fn lines(mut links: Vec<Link>, mut endings: Vec<String>, universe: &Universe) -> Vec<String> {
    // Older versions of a package mostly fail as the newest does, so they are told only while there is room.
    if links.len() > MOST_LINES {
        let is_usual = |package: &Rc<Package>| {
            package.installed
                || universe.versions(package.name()).candidate.as_ref().is_some_and(|best| Rc::ptr_eq(best, package))
        };
        let told: HashSet<String> =
            links.iter().filter(|link| link.versions.iter().any(is_usual)).map(|link| link.name.clone()).collect();
        links.retain(|link| link.versions.iter().any(is_usual) || !told.contains(&link.name));
    }
    let line = |link: &Link| {
        format!("{} {} {}", link.name, some_of(link.versions.iter().map(|package| package.version()), 2), link.says)
    };
    let mut lines: Vec<String> = links.iter().map(line).collect();
    if lines.len() > MOST_LINES {
        let cut = MOST_LINES / 2..lines.len() - MOST_LINES / 2;
        lines.splice(cut.clone(), [format!("... {} more relations ...", cut.len())]);
    }
    endings.sort();
    endings.dedup();
    lines.extend(endings.into_iter().take(4));
    lines
}

fn conflict_words(owner: Option<Rc<Package>>, relation: &Relation, other: Option<Rc<Package>>) -> String {
    let breaks = owner.is_some_and(|owner| {
        Relation::parse_field(owner.control.field("breaks"))
            .is_ok_and(|field| field.iter().flatten().any(|one| one == relation))
    });
    let provided =
        other.filter(|other| *other.name() != *relation.name).map(|other| format!(", which {} provides", other.name()));
    format!("{} {relation}{}", if breaks { "breaks" } else { "conflicts with" }, provided.unwrap_or_default())
}

/// Why nothing meets `group`. A want that stands in the way is added to `wants`.
fn unmet_because(group: &[Relation], provider: &Provider, wants: &mut Vec<usize>) -> String {
    let problem = provider.candidates.problem;
    for relation in group {
        let versions = problem.universe.versions(&relation.name);
        let exists = versions.all.iter().any(|package| package.satisfies(relation));
        let blocks = |want: &crate::ecosystems::apt::solve::Want| {
            *want.name == *relation.name
                && !versions.all.iter().any(|one| one.satisfies(relation) && want.constraint.allows(one))
        };
        if exists && let Some(index) = problem.wants.iter().position(blocks) {
            wants.push(index);
            return format!("but the request is {}{}", relation.name, problem.wants[index].constraint);
        }
        match (versions.installed(), &versions.candidate) {
            (Some(old), _) if exists && old.held => return format!("but the base holds {old}"),
            (Some(old), _)
                if exists
                    && versions.all.iter().all(|one| !one.satisfies(relation) || one.version() < old.version()) =>
            {
                return format!("but the base has the newer {old}");
            }
            (_, Some(candidate)) if exists => return format!("but apt would take {candidate}"),
            (_, None) if exists => return "which the base's apt preferences forbid".to_owned(),
            _ if !versions.all.is_empty() => {
                return format!(
                    "but only {} {} can be had",
                    relation.name,
                    some_of(versions.all.iter().map(|one| one.version()), 3)
                );
            }
            _ => {}
        }
    }
    "which no source has".to_owned()
}
