//! Which packages share a layer. The rule looks at each one's own name and size, so a change moves few others.

use crate::model::wording;

/// A package of this size has a layer of its own, which goes below the small ones that change more often.
const LARGE: u64 = 16_000_000;
const MEDIUM: u64 = 2_000_000;
const MOST_SHARED: usize = 12;
/// The names of NVIDIA's libraries start so. Many images have the same ones, and an engine only shares the layers
/// that two images begin with, so these come first.
const NVIDIAS: [&str; 6] = ["nvidia-", "cuda-", "cudnn", "libcu", "libnpp", "nccl"];

pub struct Group {
    /// Places in the list that was grouped, in its order.
    pub members: Vec<usize>,
    pub is_large: bool,
}

pub fn is_large(size: u64) -> bool {
    size >= LARGE
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub name: &'a str,
    /// Of its download.
    pub size: u64,
    /// Whether it takes a second layer if it is large.
    pub has_bytecode_layer: bool,
}

/// Groups for these packages, from the bottom, in at most `budget` layers.
pub fn of(packages: &[Candidate], budget: usize) -> Vec<Group> {
    let mut shared: Vec<Vec<usize>> = vec![Vec::new(); (budget / 4).clamp(1, MOST_SHARED)];
    let (mut left, mut own) = (budget.saturating_sub(shared.len()), Vec::new());
    let mut by_size: Vec<usize> = (0..packages.len()).collect();
    by_size.sort_by_key(|place| (std::cmp::Reverse(packages[*place].size), packages[*place].name));
    for place in by_size {
        let Candidate { name, size, has_bytecode_layer } = packages[place];
        match left.checked_sub(1 + usize::from(is_large(size) && has_bytecode_layer)).filter(|_| size >= MEDIUM) {
            Some(rest) => {
                left = rest;
                own.push(Group { members: vec![place], is_large: is_large(size) });
            }
            None => {
                let chosen = crc32fast::hash(name.as_bytes()) as usize % shared.len();
                shared[chosen].push(place);
            }
        }
    }
    let is_nvidias = |group: &Group| NVIDIAS.iter().any(|start| packages[group.members[0]].name.starts_with(start));
    own.sort_by_key(|group| (!group.is_large, !is_nvidias(group)));
    shared.iter_mut().for_each(|members| members.sort());
    own.extend(
        shared.into_iter().filter(|members| !members.is_empty()).map(|members| Group { members, is_large: false }),
    );
    own
}

impl Group {
    /// `package` gives the name and version of a member.
    pub fn describe<'a>(&self, package: impl Fn(usize) -> (&'a str, &'a str)) -> String {
        match self.members[..] {
            [only] => format!("{} {}", package(only).0, package(only).1),
            _ => wording::some_of(self.members.iter().map(|place| package(*place).0), 4),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_package_is_in_one_group_within_the_budget_and_a_small_one_more_changes_one_group() {
        let mut rng = fastrand::Rng::with_seed(1);
        let names: Vec<String> = (0..400).map(|number| format!("package{number}")).collect();
        for budget in [1, 2, 9, 64] {
            let candidate = |name, size| Candidate { name, size, has_bytecode_layer: true };
            let mut packages: Vec<_> = names.iter().map(|name| candidate(name, 1 << rng.u32(10..30))).collect();
            let members = |packages: &[Candidate]| {
                of(packages, budget).into_iter().map(|group| group.members).collect::<Vec<_>>()
            };
            let before = members(&packages);
            assert!(of(&packages, budget).iter().map(|group| 1 + usize::from(group.is_large)).sum::<usize>() <= budget);
            let mut all = before.concat();
            all.sort();
            assert!(all.into_iter().eq(0..400));
            packages.push(candidate("idna", 70_000));
            assert_eq!(members(&packages).iter().filter(|group| !before.contains(group)).count(), 1);
        }
    }
}
