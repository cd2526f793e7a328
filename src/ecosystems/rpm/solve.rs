//! Chooses packages in the order of dnf's own solver: what is asked for, what is installed, what those need, and last
//! what they recommend.

use std::cmp::Ordering;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use super::relation::{Capability, Joint, Relation, compare};
use super::sat::{Failure, Literal, Solver};
use super::universe::Id;
use super::{Package, Request, Universe};

/// How many clauses one relation may come to.
const MOST_CLAUSES: usize = 4096;

pub type Judge<'a> = Rc<dyn Fn(&Package) -> bool + 'a>;

#[derive(Clone)]
pub struct Problem<'a> {
    pub universe: &'a Universe,
    /// The packages of a lock, which stay while they fit.
    pub prefer: HashSet<Id>,
    /// Those that are taken only if no other will do.
    pub avoid: Option<Judge<'a>>,
    pub takes_weak: bool,
    /// For each entry that removes, the packages that it rules out.
    pub removals: Vec<Vec<Id>>,
    /// An installed package goes if it stands in the way, as with dnf's `--allowerasing`.
    pub may_erase: bool,
}

/// Why a clause must hold.
#[derive(Clone, Copy)]
pub enum Cause<'a> {
    /// By its place among the wants.
    Wanted(usize),
    /// By its place among the removals.
    Unwanted(usize),
    Stays(Id),
    Requires(Id, &'a str),
    Conflicts(Id, &'a str),
    Replaces(Id, Id),
    SameName(Id, Id),
}

pub enum Refusal<'a> {
    Impossible(Vec<Cause<'a>>),
    TooHard,
}

/// The packages of the image afterwards.
pub type Selection = BTreeSet<Id>;

type Clauses = Vec<Vec<Literal>>;

/// How `if` reads: as a condition in what is required, and as `and` in what conflicts or is supplemented.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Required,
    Present,
}

fn either(one: &Clauses, other: &Clauses) -> Clauses {
    one.iter().flat_map(|own| other.iter().map(move |theirs| [&own[..], theirs].concat())).take(MOST_CLAUSES).collect()
}

fn any_of(ids: impl Iterator<Item = Id>) -> Vec<Literal> {
    ids.map(|id| (id, true)).collect::<BTreeSet<_>>().into_iter().collect()
}

impl Universe {
    /// The clause that an installed package stays, in some version, or is replaced.
    fn stays(&self, id: Id) -> Vec<Literal> {
        let own = self.package(id);
        let versions = self.named(&own.name).filter(|other| self.package(*other).is_multilib() == own.is_multilib());
        any_of(versions.chain(self.successors(id)))
    }

    /// The installed packages that `selection` has neither in some version nor replaced.
    pub fn erased(&self, selection: &Selection) -> Vec<Id> {
        let is_gone =
            |id: &Id| !selection.contains(id) && !self.stays(*id).iter().any(|(own, _)| selection.contains(own));
        self.installed().filter(is_gone).collect()
    }

    /// What must hold in each image on the way from the installed packages to `last`, with what the new ones recommend.
    pub(super) fn clauses_towards(&self, last: &Selection) -> Clauses {
        let mut rules = Rules::new(self);
        self.installed().for_each(|id| rules.add(self.stays(id), Cause::Stays(id)));
        last.iter().for_each(|id| rules.reach(*id));
        rules.complete();
        for &id in last.iter().filter(|id| !self.all[**id].is_installed) {
            let recommended = self.package(id).recommends.iter();
            let clauses = recommended.flat_map(|text| self.clauses(&Relation::of(text), true, Reading::Required));
            rules.clauses.extend(clauses.map(|own| [&own[..], &[(id, false)]].concat()));
        }
        rules.clauses.retain(|clause| clause.iter().any(|(id, is_in)| last.contains(id) == *is_in));
        rules.clauses
    }

    /// The packages that meet a relation all by themselves.
    fn meeting(&self, relation: &Relation) -> Vec<Id> {
        match relation {
            Relation::One(own) => self.providers(own),
            Relation::Two(one, joint, other) => {
                let (mut one, other) = (self.meeting(one), self.meeting(other));
                match joint {
                    Joint::Or => one.extend(other),
                    _ => one.retain(|id| other.contains(id) != (*joint == Joint::Without)),
                }
                one
            }
        }
    }

    /// The clauses that say that a relation holds, or that it does not.
    pub fn clauses(&self, relation: &Relation, holds: bool, reading: Reading) -> Clauses {
        let part = |own: &Relation, as_written: bool| self.clauses(own, holds == as_written, reading);
        let both = |one: Clauses, other: Clauses| if holds { [one, other].concat() } else { either(&one, &other) };
        let any = |one: Clauses, other: Clauses| if holds { either(&one, &other) } else { [one, other].concat() };
        match relation {
            Relation::Two(one, Joint::And, other) => both(part(one, true), part(other, true)),
            Relation::Two(one, Joint::Or, other) => any(part(one, true), part(other, true)),
            Relation::Two(then, joint @ (Joint::If | Joint::Unless), rest) => {
                let when = *joint == Joint::If;
                match &**rest {
                    Relation::Two(condition, Joint::Else, otherwise) => both(
                        any(part(then, true), part(condition, !when)),
                        any(part(otherwise, true), part(condition, when)),
                    ),
                    condition if when && reading == Reading::Required => any(part(then, true), part(condition, false)),
                    condition => both(part(then, true), part(condition, when)),
                }
            }
            _ if holds => vec![self.meeting(relation).into_iter().map(|id| (id, true)).collect()],
            _ => self.meeting(relation).into_iter().map(|id| vec![(id, false)]).collect(),
        }
    }

    /// Whether a relation holds in an image with the packages that `has` takes.
    pub fn holds(&self, text: &str, reading: Reading, has: &dyn Fn(Id) -> bool) -> bool {
        self.clauses(&Relation::of(text), true, reading)
            .iter()
            .all(|own| own.iter().any(|(id, is_in)| has(*id) == *is_in))
    }

    /// Two packages of one name stand side by side only as the same version for 32 and 64 bits.
    fn clash(&self, one: Id, other: Id) -> bool {
        let (one, other) = (self.package(one), self.package(other));
        one.is_multilib() == other.is_multilib()
            || one.version != other.version
            || one.arch == "noarch"
            || other.arch == "noarch"
    }
}

/// The clauses of all the packages that may be installed.
struct Rules<'a> {
    universe: &'a Universe,
    clauses: Clauses,
    causes: Vec<Cause<'a>>,
    is_reached: Vec<bool>,
    open: Vec<Id>,
    /// The clauses of each requirement so far. Packages share most of theirs.
    required: HashMap<&'a str, Rc<Clauses>, ahash::RandomState>,
}

impl<'a> Rules<'a> {
    fn new(universe: &'a Universe) -> Self {
        let is_reached = vec![false; universe.all.len()];
        Self {
            universe,
            clauses: Vec::new(),
            causes: Vec::new(),
            is_reached,
            open: Vec::new(),
            required: HashMap::default(),
        }
    }

    fn reach(&mut self, id: Id) {
        if !std::mem::replace(&mut self.is_reached[id], true) {
            self.open.push(id);
        }
    }

    fn add(&mut self, mut clause: Vec<Literal>, cause: Cause<'a>) {
        clause.sort_unstable();
        clause.dedup();
        let is_about_installed = clause.iter().all(|(id, is_in)| self.universe.all[*id].is_installed != *is_in);
        // What is wrong among the installed packages already is not for this solve to mend.
        let is_broken_already = is_about_installed && !matches!(cause, Cause::Wanted(_) | Cause::Unwanted(_));
        if !is_broken_already && !clause.windows(2).any(|two| two[0].0 == two[1].0) {
            clause.iter().filter(|(_, is_in)| *is_in).for_each(|(id, _)| self.reach(*id));
            self.clauses.push(clause);
            self.causes.push(cause);
        }
    }

    fn complete(&mut self) {
        let universe = self.universe;
        while let Some(id) = self.open.pop() {
            let (package, out) = (universe.package(id), (id, false));
            for text in package.requires.iter() {
                let clauses = || Rc::new(universe.clauses(&Relation::of(text), true, Reading::Required));
                for clause in self.required.entry(text).or_insert_with(clauses).clone().iter() {
                    self.add([&clause[..], &[out]].concat(), Cause::Requires(id, text));
                }
            }
            for text in package.conflicts.iter() {
                let clauses = universe.clauses(&Relation::of(text), false, Reading::Present);
                let is_own = |clause: &Vec<Literal>| matches!(clause[..], [(only, _)] if universe.package(only).name == package.name);
                for clause in clauses.into_iter().filter(|clause| !is_own(clause)) {
                    self.add([&clause[..], &[out]].concat(), Cause::Conflicts(id, text));
                }
            }
            for other in universe.successors(id) {
                self.add(vec![out, (other, false)], Cause::Replaces(other, id));
            }
            for other in universe.named(&package.name).filter(|other| *other < id && universe.clash(id, *other)) {
                self.add(vec![out, (other, false)], Cause::SameName(other, id));
            }
        }
    }
}

impl<'a> Problem<'a> {
    /// Of `requests` it keeps those that remove, since they hold in every solve.
    pub fn new(universe: &'a Universe, requests: &[Request], takes_weak: bool) -> Self {
        let removals =
            requests.iter().filter(|own| own.unwanted().is_some()).map(|own| universe.ruled_out_by(own)).collect();
        Self { universe, prefer: HashSet::new(), avoid: None, takes_weak, removals, may_erase: false }
    }

    /// Each of `wants` has the packages that would meet it.
    pub fn solve(&self, wants: &[Vec<Id>]) -> Result<Selection, Refusal<'a>> {
        let universe = self.universe;
        let mut rules = Rules::new(universe);
        (0..).zip(wants).for_each(|(place, ids)| rules.add(any_of(ids.iter().copied()), Cause::Wanted(place)));
        let (wanted, mut first, mut weak) = (rules.clauses.len(), rules.clauses.clone(), Clauses::new());
        for id in universe.installed().filter(|id| !self.removals.iter().any(|ids| ids.contains(id))) {
            let stays = universe.stays(id);
            first.push(stays.clone());
            match self.may_erase {
                true => stays.iter().for_each(|(id, _)| rules.reach(*id)),
                false => rules.add(stays, Cause::Stays(id)),
            }
        }
        for (place, ids) in self.removals.iter().enumerate() {
            ids.iter().for_each(|id| rules.add(vec![(*id, false)], Cause::Unwanted(place)));
        }
        loop {
            rules.complete();
            let choose = |solver: &mut Solver| {
                let of_first = first.iter().enumerate().find_map(|(place, own)| Some((place, solver.options(own)?)));
                match of_first {
                    Some((place, options)) if place < wanted => self.best(options, solver),
                    Some((_, options)) => options
                        .iter()
                        .copied()
                        .find(|id| universe.all[*id].is_installed)
                        .or_else(|| self.best(options, solver)),
                    None => self.best(
                        solver.open_options().or_else(|| weak.iter().find_map(|own| solver.options(own)))?,
                        solver,
                    ),
                }
            };
            let selection: Selection = match Solver::new(universe.all.len(), rules.clauses.clone()).solve(choose) {
                Ok(ids) => ids.into_iter().collect(),
                Err(Failure::Impossible(all)) => {
                    return Err(Refusal::Impossible(all.into_iter().map(|own| rules.causes[own]).collect()));
                }
                Err(Failure::TooHard) => return Err(Refusal::TooHard),
            };
            let mut more = if self.takes_weak { self.weak_clauses(&selection) } else { Vec::new() };
            more.retain(|clause| !weak.contains(clause));
            if more.is_empty() {
                return Ok(selection);
            }
            more.iter().flatten().filter(|(_, is_in)| *is_in).for_each(|(id, _)| rules.reach(*id));
            weak.extend(more);
        }
    }

    /// What the new packages recommend or are supplemented by, and the selection lacks. What the image could have had
    /// for the same reason, and has not, stays out.
    fn weak_clauses(&self, selection: &Selection) -> Clauses {
        let (universe, mut all) = (self.universe, Clauses::new());
        let (is_chosen, is_installed) = (|id| selection.contains(&id), |id: Id| universe.all[id].is_installed);
        for &id in selection.iter().filter(|id| !is_installed(**id)) {
            let old: Vec<Id> = universe.named(&universe.package(id).name).filter(|own| is_installed(*own)).collect();
            let is_new = |text: &&str| {
                let name = Capability::of(text).name;
                !old.iter().any(|own| {
                    universe.package(*own).recommends.iter().any(|theirs| Capability::of(theirs).name == name)
                })
            };
            for text in universe.package(id).recommends.iter().filter(is_new) {
                let clauses = universe.clauses(&Relation::of(text), true, Reading::Required).into_iter();
                let unmet = clauses.filter(|own| own.iter().all(|(id, is_in)| is_chosen(*id) != *is_in));
                all.extend(unmet.map(|own| [&own[..], &[(id, false)]].concat()));
            }
        }
        let provided: HashSet<&str, ahash::RandomState> =
            selection.iter().flat_map(|id| universe.package(*id).provided_names()).collect();
        let may_hold = |text: &str| {
            Relation::of(text).may_be_present(&|wanted| wanted.name.starts_with('/') || provided.contains(wanted.name))
        };
        let supplements = |id: &Id, has: &dyn Fn(Id) -> bool| {
            universe.package(*id).supplements.iter().any(|text| universe.holds(text, Reading::Present, has))
        };
        let mut helpers: Vec<Id> = universe
            .helpers()
            .filter(|id| universe.package(*id).supplements.iter().any(may_hold))
            .filter(|id| supplements(id, &is_chosen) && !supplements(id, &is_installed))
            .collect();
        helpers.retain(|id| {
            !universe.package(*id).is_multilib() && !universe.named(&universe.package(*id).name).any(is_chosen)
        });
        helpers.sort_by_key(|id| &universe.package(*id).name);
        let by_name = helpers.chunk_by(|a, b| universe.package(*a).name == universe.package(*b).name);
        all.extend(by_name.map(|ids| ids.iter().map(|id| (*id, true)).collect()));
        all
    }

    /// The one that dnf would try first, unless a lock or the CUDA rules prefer another.
    fn best(&self, mut options: Vec<Id>, solver: &Solver) -> Option<Id> {
        let (universe, package) = (self.universe, |id: Id| self.universe.package(id));
        let keep_least = |options: &mut Vec<Id>, key: &dyn Fn(Id) -> u32| {
            if options.len() > 1 {
                let keys: Vec<u32> = options.iter().map(|id| key(*id)).collect();
                let (least, mut keys) = (keys.iter().copied().min(), keys.into_iter());
                options.retain(|_| keys.next() == least);
            }
        };
        keep_least(&mut options, &|id| u32::from(!self.prefer.contains(&id)));
        keep_least(&mut options, &|id| u32::from(self.avoid.as_ref().is_some_and(|avoid| avoid(package(id)))));
        // An installed package is at no disadvantage beside any source.
        let top = options.iter().map(|id| universe.all[*id].rank.0).min()?;
        options.retain(|id| universe.all[*id].is_installed || universe.all[*id].rank.0 == top);
        keep_least(&mut options, &|id| u32::from(package(id).is_multilib()));
        let all = options.clone();
        let is_older = |id: Id, other: Id| {
            package(other).name == package(id).name
                && compare(&package(id).version, &package(other).version) == Ordering::Less
        };
        keep_least(&mut options, &|id| u32::from(all.iter().any(|other| is_older(id, *other))));
        let all = options.clone();
        keep_least(&mut options, &|id| u32::from(universe.successors(id).any(|other| all.contains(&other))));
        keep_least(&mut options, &|id| {
            u32::from(!universe.named(&package(id).name).any(|own| universe.all[own].is_installed))
        });
        let is_named_by = |id: Id, relations: &dyn Fn(&Package) -> &super::relation::Relations| {
            let mut texts = solver.installed().flat_map(|own| relations(package(own)).iter());
            texts.any(|text| package(id).meets(&Capability::of(text)))
        };
        let is_in = |id: Id| solver.value(id) == Some(true);
        let supplements =
            |id: Id| package(id).supplements.iter().any(|text| universe.holds(text, Reading::Present, &is_in));
        keep_least(&mut options, &|id| u32::from(!is_named_by(id, &|own| &own.recommends) && !supplements(id)));
        keep_least(&mut options, &|id| u32::from(!is_named_by(id, &|own| &own.suggests)));
        keep_least(&mut options, &|id| u32::from(universe.named(&package(id).name).any(|other| is_older(id, other))));
        let all = options.clone();
        keep_least(&mut options, &|id| u32::from(all.iter().any(|other| provides_newer(package(*other), package(id)))));
        options.into_iter().min_by_key(|id| (&package(*id).name, universe.all[*id].rank.1))
    }
}

/// Whether both provide a capability in some version, and `one` in the newer.
fn provides_newer(one: &Package, other: &Package) -> bool {
    let mut versioned = other.provides.iter().map(Capability::of).filter(|own| own.name != other.name);
    one.name != other.name
        && versioned.any(|own| {
            let newer = own
                .bound
                .filter(|(sign, _)| *sign == "=")
                .map(|(_, version)| Capability { name: own.name, bound: Some((">", version)) });
            newer.is_some_and(|newer| one.provides.meet(&newer) && !one.provides.meet(&own))
        })
}
