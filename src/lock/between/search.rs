//! Finds the smallest set of steps that makes a command fail, in few tries.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::order::{Order, Steps};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passes,
    Fails,
    Unknown,
}

pub trait Judge {
    /// The verdict on the lock with these steps, which may be one from an earlier try.
    fn verdict(&mut self, steps: &Steps) -> Result<Verdict>;
    /// The same, from a new try.
    fn verdict_anew(&mut self, steps: &Steps) -> Result<Verdict>;
}

#[derive(Debug, PartialEq)]
pub struct Culprits {
    /// All of them are needed for the failure. Each is one step, or several that no try could tell apart.
    pub suspects: Vec<Steps>,
    /// The steps of the last failing try: the suspects with what they need, unless that set could not be judged.
    pub failing: Steps,
}

/// The lock with no step passes, and that with the steps `failing` fails. `None` if one lock has failed and then not.
pub fn search(order: &Order, mut failing: Steps, judge: &mut dyn Judge) -> Result<Option<Culprits>> {
    let (mut suspects, mut passing) = (Vec::<Steps>::new(), Steps::new());
    loop {
        narrow(order, &mut passing, &mut failing, judge)?;
        suspects.push(&failing - &passing);
        let alone = order.with_needs(suspects.iter().flatten().copied());
        let verdict = judge.verdict_anew(&alone)?;
        if verdict == Verdict::Fails {
            failing = alone;
            break;
        }
        if alone == failing || judge.verdict_anew(&failing)? != Verdict::Fails {
            return Ok(None);
        }
        match verdict {
            Verdict::Unknown => break,
            _ => passing = alone,
        }
    }
    // One lucky pass would have put an innocent step among several, so each is shown to be needed.
    for suspect in suspects.iter().filter(|_| suspects.len() > 1) {
        let rest = order.without(&failing, suspect);
        if !rest.is_empty() && judge.verdict_anew(&rest)? == Verdict::Fails {
            return search(order, rest, judge);
        }
    }
    Ok(Some(Culprits { suspects, failing }))
}

/// Moves the two sets towards each other until no set between them can be judged.
fn narrow(order: &Order, passing: &mut Steps, failing: &mut Steps, judge: &mut dyn Judge) -> Result<()> {
    'narrowing: loop {
        for steps in splits(order, passing, failing) {
            match judge.verdict(&steps)? {
                Verdict::Passes => *passing = steps,
                Verdict::Fails => *failing = steps,
                Verdict::Unknown => continue,
            }
            continue 'narrowing;
        }
        return Ok(());
    }
}

/// The valid sets between the two that are worth trying. The first halves the difference.
fn splits(order: &Order, passing: &Steps, failing: &Steps) -> Vec<Steps> {
    let open: Vec<usize> = failing.difference(passing).copied().collect();
    let with = |steps: &[usize]| order.with_needs(passing.iter().chain(steps).copied());
    let parts = [2, 1, 3].into_iter().flat_map(|quarters| {
        let (first, rest) = open.split_at(open.len() * quarters / 4);
        [with(first), with(rest)]
    });
    let singles = open.iter().flat_map(|step| [with(&[*step]), order.without(failing, &[*step].into())]);
    parts.chain(singles).filter(|steps| steps != passing && steps != failing).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ecosystems::{Both, Need, Side};
    use crate::lock::between::order::Changes;

    struct Command<F>(F, usize);

    impl<F: FnMut(&Steps) -> Verdict> Judge for Command<F> {
        fn verdict(&mut self, steps: &Steps) -> Result<Verdict> {
            self.1 += 1;
            Ok(self.0(steps))
        }

        fn verdict_anew(&mut self, steps: &Steps) -> Result<Verdict> {
            self.verdict(steps)
        }
    }

    fn fails_if(fails: bool) -> Verdict {
        if fails { Verdict::Fails } else { Verdict::Passes }
    }

    fn independent(count: usize) -> Order {
        Changes::new(0..count).ordered().1
    }

    #[test]
    fn one_of_64_takes_seven_tries_beside_the_two_ends() {
        let order = independent(64);
        for culprit in 0..64 {
            let mut command = Command(|steps: &Steps| fails_if(steps.contains(&culprit)), 0);
            let found = search(&order, order.all(), &mut command).unwrap().unwrap();
            assert_eq!((found.suspects, command.1), (vec![[culprit].into()], 7));
        }
    }

    #[test]
    fn steps_that_cannot_be_tried_apart_are_named_together_and_others_are_gone_around() {
        let order = independent(20);
        for (unbuildable, expected) in [([3, 11], vec![3, 11]), ([2, 17], vec![11])] {
            let verdict = |steps: &Steps| match steps.contains(&unbuildable[0]) == steps.contains(&unbuildable[1]) {
                true => fails_if(steps.contains(&11)),
                false => Verdict::Unknown,
            };
            let found = search(&order, order.all(), &mut Command(verdict, 0)).unwrap().unwrap();
            assert_eq!(found.suspects, [Steps::from_iter(expected)]);
        }
    }

    #[test]
    fn one_wrong_verdict_never_blames_an_innocent_step() {
        let (order, mut noticed) = (independent(32), 0);
        for (culprit, wrong_try) in (0..32).flat_map(|culprit| (0..7).map(move |wrong| (culprit, wrong))) {
            let mut tries = 0..;
            let verdict = |steps: &Steps| fails_if(steps.contains(&culprit) != (tries.next() == Some(wrong_try)));
            match search(&order, order.all(), &mut Command(verdict, 0)).unwrap() {
                Some(found) => assert_eq!(found.suspects, [[culprit].into()]),
                None => noticed += 1,
            }
        }
        assert!(noticed > 0);
    }

    #[test]
    fn culprits_are_found_in_random_histories_and_every_try_is_a_valid_solution() {
        let (mut pairs, mut tied) = (0, 0);
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let count = rng.usize(2..60);
            // Some packages come or go, and a dependency may take only the version of its own side.
            let present: Vec<Both<bool>> = (0..count)
                .map(|_| {
                    [Side::Before, Side::After]
                        .get(rng.usize(..10))
                        .map_or(Both::of(|_| true), |side| Both::only(*side))
                })
                .collect();
            let mut needs = Vec::new();
            for _ in 0..count * 3 / 2 {
                let (by, side) = (rng.usize(..count), Side::BOTH[rng.usize(..2)]);
                let option = |rng: &mut fastrand::Rng| {
                    let other = rng.usize(..count);
                    (other, Both::of(|own| *present[other].get(own) && (own == side || rng.bool())))
                };
                let options: Vec<_> = (0..rng.usize(1..3)).map(|_| option(&mut rng)).collect();
                if *present[by].get(side) && options.iter().any(|(_, is_met)| *is_met.get(side)) {
                    needs.push(Need { by, side, options });
                }
            }
            let mut changes = Changes::new(0..count);
            needs.iter().for_each(|need| changes.meet(need, &usize::MAX));
            let (groups, order) = changes.ordered();
            let step_of = |package: usize| groups.iter().position(|group| group.contains(&package)).unwrap();
            let planted: Steps = (0..1 + seed % 2).map(|_| step_of(rng.usize(..count))).collect();
            let verdict = |steps: &Steps| {
                let side = |package: usize| if steps.contains(&step_of(package)) { Side::After } else { Side::Before };
                for need in needs.iter().filter(|need| side(need.by) == need.side) {
                    assert!(need.options.iter().any(|(other, is_met)| *is_met.get(side(*other))), "seed {seed}");
                }
                fails_if(planted.is_subset(steps))
            };
            let found = search(&order, order.all(), &mut Command(verdict, 0)).unwrap().unwrap();
            // Of two that fail together, one may be needed by the other, which then fails alone.
            let is_needed =
                |step: usize| order.with_needs(planted.iter().copied().filter(|other| *other != step)).contains(&step);
            let expected: Steps = planted.iter().copied().filter(|step| !is_needed(*step)).collect();
            assert_eq!(found.suspects.iter().flatten().copied().collect::<Steps>(), expected, "seed {seed}");
            assert_eq!(found.failing, order.with_needs(planted));
            pairs += usize::from(expected.len() == 2);
            tied += usize::from(groups.len() < count);
        }
        assert!(pairs > 50 && tied > 20, "{pairs} {tied}");
    }
}
