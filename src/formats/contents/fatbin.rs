//! The GPU code in an ELF file's `.nv_fatbin`. NVIDIA does not document the format; this is what CUDA 11 to 13 write.
//!
//! The section is a row of containers, one for each compiled source file. A container holds that file's code once for
//! each target, and the driver takes the entry that fits the GPU. Headers are little-endian and never compressed.

use std::collections::BTreeMap;

use object::ReadRef;
use serde::{Deserialize, Serialize};

use crate::model::Arch;

const MAGIC: u64 = 0xBA55_ED50;
/// Entries of one file. The largest libraries have some tens of thousands.
const ENTRIES: usize = 500_000;

/// Containers that have the same targets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuCode {
    pub targets: Vec<Arch>,
    pub containers: u32,
}

fn number(bytes: &[u8], range: std::ops::Range<usize>) -> u64 {
    bytes.get(range).into_iter().flatten().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// Stops at what it cannot read, and is empty then: a part of the truth could blame a file that works.
pub fn read<'a>(data: impl ReadRef<'a>, start: u64, length: u64) -> Vec<GpuCode> {
    let counts = containers(data, start, start.saturating_add(length));
    counts.into_iter().flat_map(BTreeMap::into_values).collect()
}

fn containers<'a>(data: impl ReadRef<'a>, mut place: u64, end: u64) -> Option<BTreeMap<String, GpuCode>> {
    let (mut all, mut budget) = (BTreeMap::<String, GpuCode>::new(), ENTRIES);
    while place.checked_add(16)? <= end {
        budget = budget.checked_sub(1)?;
        let header = data.read_bytes_at(place, 16).ok()?;
        match number(header, 0..4) {
            MAGIC => {}
            0 => {
                place += 8;
                continue;
            }
            _ => return None,
        }
        let mut entry = place + number(header, 6..8).max(16);
        let (last, mut targets) = (entry.checked_add(number(header, 8..16)).filter(|last| *last <= end)?, Vec::new());
        while entry < last {
            budget = budget.checked_sub(1)?;
            let header = data.read_bytes_at(entry, 48).ok()?;
            let (kind, digits, flags) = (number(header, 0..2), number(header, 28..32) as u32, number(header, 40..48));
            let suffix = [(0x10_0000, 'a'), (0x20_0000, 'f')].into_iter().find(|(flag, _)| flags & flag != 0);
            let target = Arch {
                is_ptx: kind == 1,
                major: digits / 10,
                minor: digits % 10,
                suffix: suffix.map(|(_, letter)| letter),
            };
            if !(10..1000).contains(&digits) {
                return None;
            }
            // Other kinds, such as IR for linking at run time, are nothing that a driver launches.
            if matches!(kind, 1 | 2) && !targets.contains(&target) {
                targets.push(target);
            }
            entry = entry.checked_add(number(header, 4..8).max(48))?.checked_add(number(header, 8..16))?;
        }
        targets.sort_by_key(|target| (target.is_ptx, target.major, target.minor, target.suffix));
        if !targets.is_empty() {
            all.entry(crate::model::wording::join(&targets, " "))
                .or_insert(GpuCode { targets, containers: 0 })
                .containers += 1;
        }
        place = last.checked_next_multiple_of(8)?;
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each entry as its kind, its digits and its flags.
    fn container(entries: &[(u16, u32, u64)]) -> Vec<u8> {
        let entry = |(kind, digits, flags): &(u16, u32, u64)| {
            let header = [
                &kind.to_le_bytes()[..],
                &[1, 1],
                &64_u32.to_le_bytes(),
                &8_u64.to_le_bytes(),
                &[0; 12],
                &digits.to_le_bytes(),
                &[0; 8],
                &flags.to_le_bytes(),
            ];
            [&header.concat()[..], &[0; 24]].concat()
        };
        let body: Vec<u8> = entries.iter().flat_map(entry).collect();
        [&(MAGIC as u32).to_le_bytes()[..], &[1, 0, 16, 0], &(body.len() as u64).to_le_bytes(), &body].concat()
    }

    fn section() -> Vec<u8> {
        let usual = container(&[(1, 80, 0), (2, 80, 0), (2, 100, 0x20_0000)]);
        [&usual[..], &[0; 8], &container(&[(2, 90, 0x10_0000)]), &usual].concat()
    }

    #[test]
    fn containers_are_counted_by_their_targets() {
        let code = read(&section()[..], 0, section().len() as u64);
        let shown: Vec<_> =
            code.iter().map(|code| (crate::model::wording::join(&code.targets, " "), code.containers)).collect();
        assert_eq!(shown, [("sm_80 sm_100f compute_80".to_owned(), 2), ("sm_90a".to_owned(), 1)]);
    }

    #[test]
    fn no_damage_makes_it_panic_or_run_on() {
        let mut read_some = 0;
        for seed in 0..50_000 {
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), section());
            for _ in 0..rng.u8(1..6) {
                let (start, byte) = (rng.usize(..bytes.len()), [0, 0xff, rng.u8(..)][rng.usize(..3)]);
                bytes.iter_mut().skip(start).take(rng.usize(1..9)).for_each(|own| *own = byte);
            }
            let length = [bytes.len() as u64, rng.u64(..)][usize::from(seed % 8 == 0)];
            read_some += usize::from(!read(&bytes[..], 0, length).is_empty());
        }
        assert!((5_000..49_000).contains(&read_some), "{read_some}");
    }
}
