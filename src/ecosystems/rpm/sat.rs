//! A solver for clauses over packages, which learns from each dead end. Its caller makes the free choices.

use super::universe::Id;

/// A package, and whether it is to be installed.
pub type Literal = (Id, bool);

pub struct Solver {
    /// Those that were given, and then those that were learned.
    clauses: Vec<Vec<Literal>>,
    given: usize,
    /// For each learned clause, those that it follows from.
    origins: Vec<Vec<usize>>,
    /// For each package, the clauses that want it out, and those that want it in.
    uses: Vec<[Vec<usize>; 2]>,
    settled: Vec<Option<Setting>>,
    /// The settled packages, in order.
    trail: Vec<Id>,
    /// How many of them have had their consequences drawn, and how many have no open clause.
    drawn: usize,
    closed: usize,
    level: usize,
}

#[derive(Clone, Copy)]
struct Setting {
    is_in: bool,
    /// How many choices had been made.
    level: usize,
    /// The clause that has forced it.
    cause: Option<usize>,
}

pub enum Failure {
    /// These given clauses cannot all hold.
    Impossible(Vec<usize>),
    TooHard,
}

impl Solver {
    pub fn new(packages: usize, clauses: Vec<Vec<Literal>>) -> Self {
        let mut uses = vec![<[Vec<usize>; 2]>::default(); packages];
        for (place, clause) in clauses.iter().enumerate() {
            clause.iter().for_each(|(id, is_in)| uses[*id][usize::from(*is_in)].push(place));
        }
        let (given, settled) = (clauses.len(), vec![None; packages]);
        Self { clauses, given, origins: Vec::new(), uses, settled, trail: Vec::new(), drawn: 0, closed: 0, level: 0 }
    }

    pub fn value(&self, id: Id) -> Option<bool> {
        self.settled[id].map(|own| own.is_in)
    }

    pub fn installed(&self) -> impl Iterator<Item = Id> {
        self.trail.iter().copied().filter(|id| self.value(*id) == Some(true))
    }

    /// The packages that can still meet a clause, if it would fail with all that is unsettled left out.
    pub fn options(&self, clause: &[Literal]) -> Option<Vec<Id>> {
        let holds = clause.iter().any(|(id, is_in)| self.value(*id).unwrap_or(false) == *is_in);
        let open = || clause.iter().filter(|(id, _)| self.value(*id).is_none()).map(|(id, _)| *id).collect();
        (!holds).then(open).filter(|all: &Vec<Id>| !all.is_empty())
    }

    /// Those of the first such clause that an installed package brings with it.
    pub fn open_options(&mut self) -> Option<Vec<Id>> {
        while let Some(&id) = self.trail.get(self.closed) {
            let mut own = self.uses[id][0].iter().filter(|place| **place < self.given && self.value(id) == Some(true));
            if let Some(options) = own.find_map(|place| self.options(&self.clauses[*place])) {
                return Some(options);
            }
            self.closed += 1;
        }
        None
    }

    fn settle(&mut self, (id, is_in): Literal, cause: Option<usize>) {
        self.settled[id] = Some(Setting { is_in, level: self.level, cause });
        self.trail.push(id);
    }

    /// Settles the last open literal of a clause. `false` if the clause cannot hold.
    fn force(&mut self, place: usize) -> bool {
        let mut possible = self.clauses[place].iter().filter(|(id, is_in)| self.value(*id) != Some(!is_in));
        match (possible.next().copied(), possible.next()) {
            (None, _) => return false,
            (Some(only), None) if self.value(only.0).is_none() => self.settle(only, Some(place)),
            _ => {}
        }
        true
    }

    /// Gives a clause that cannot hold, if it comes to one.
    fn draw(&mut self) -> Option<usize> {
        while let Some(&id) = self.trail.get(self.drawn) {
            let broken = usize::from(self.value(id) == Some(false));
            for index in 0..self.uses[id][broken].len() {
                let place = self.uses[id][broken][index];
                if !self.force(place) {
                    return Some(place);
                }
            }
            self.drawn += 1;
        }
        None
    }

    /// The given clauses that a failure with no choice goes back to.
    fn blamed(&self, broken: usize) -> Vec<usize> {
        let (mut seen, mut open) = (vec![false; self.clauses.len()], vec![broken]);
        while let Some(place) = open.pop() {
            if !std::mem::replace(&mut seen[place], true) {
                let forced = self.clauses[place]
                    .iter()
                    .filter_map(|(id, is_in)| self.settled[*id].filter(|own| own.is_in != *is_in)?.cause);
                open.extend(
                    forced.chain(place.checked_sub(self.given).into_iter().flat_map(|own| self.origins[own].clone())),
                );
            }
        }
        (0..self.given).filter(|place| seen[*place]).collect()
    }

    /// Learns a clause with one literal of the last choice, and goes back to where that is forced.
    fn learn(&mut self, broken: usize) {
        let level = |id: Id| self.settled[id].map_or(0, |own| own.level);
        let (mut clause, mut origins) = (self.clauses[broken].clone(), vec![broken]);
        for &id in self.trail.iter().rev() {
            if clause.iter().filter(|(own, _)| level(*own) == self.level).count() <= 1 {
                break;
            }
            if let Some(cause) =
                self.settled[id].and_then(|own| own.cause).filter(|_| clause.iter().any(|(own, _)| *own == id))
            {
                clause.extend(&self.clauses[cause]);
                clause.retain(|(own, _)| *own != id);
                clause.sort_unstable();
                clause.dedup();
                origins.push(cause);
            }
        }
        let back_to = clause.iter().map(|(id, _)| level(*id)).filter(|own| *own < self.level).max().unwrap_or(0);
        let kept = self.trail.iter().take_while(|id| level(**id) <= back_to).count();
        self.trail.drain(kept..).for_each(|id| self.settled[id] = None);
        (self.level, self.drawn, self.closed) = (back_to, kept, 0);
        let place = self.clauses.len();
        clause.iter().for_each(|(id, is_in)| self.uses[*id][usize::from(*is_in)].push(place));
        self.clauses.push(clause);
        self.origins.push(origins);
        self.force(place);
    }

    /// `choose` names the next package to install, until no clause is open. All that is unsettled then stays out.
    pub fn solve(mut self, mut choose: impl FnMut(&mut Self) -> Option<Id>) -> Result<Vec<Id>, Failure> {
        if let Some(broken) = (0..self.given).find(|place| !self.force(*place)) {
            return Err(Failure::Impossible(self.blamed(broken)));
        }
        for _ in 0..crate::model::limits::SOLVER_STEPS {
            match self.draw() {
                Some(broken) if self.level == 0 => return Err(Failure::Impossible(self.blamed(broken))),
                Some(broken) => self.learn(broken),
                None => {
                    let Some(id) = choose(&mut self) else { return Ok(self.installed().collect()) };
                    self.level += 1;
                    self.settle((id, true), None);
                }
            }
        }
        Err(Failure::TooHard)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_trying_every_set() {
        let (mut random, mut impossible) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..3000 {
            let mut clause = |_| {
                let ids = std::collections::BTreeSet::from_iter((0..3).map(|_| random.usize(..8)));
                ids.into_iter().map(|id| (id, random.bool())).collect::<Vec<_>>()
            };
            let clauses: Vec<Vec<Literal>> = (0..28).map(&mut clause).collect();
            let holds =
                |set: usize, clause: &Vec<Literal>| clause.iter().any(|(id, is_in)| (set >> id & 1 == 1) == *is_in);
            let choose = |solver: &mut Solver| clauses.iter().find_map(|own| solver.options(own))?.pop();
            match Solver::new(8, clauses.clone()).solve(choose) {
                Ok(ids) => assert!(clauses.iter().all(|own| holds(ids.iter().map(|id| 1 << id).sum(), own))),
                Err(Failure::Impossible(blamed)) => {
                    assert!((0..256).all(|set| blamed.iter().any(|place| !holds(set, &clauses[*place]))));
                    impossible += 1;
                }
                Err(Failure::TooHard) => panic!(),
            }
        }
        assert!((300..2700).contains(&impossible), "{impossible}");
    }
}
