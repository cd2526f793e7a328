//! What the dynamic loader reads of an ELF file.

use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, ReadRef, elf};
use serde::{Deserialize, Serialize};

use super::fatbin::{self, GpuCode};

/// Of one kind in one file. The largest libraries have a few hundred.
const ENTRIES: usize = 4096;
const NAME_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Elf {
    pub machine: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub soname: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needed: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rpath: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runpath: Option<String>,
    /// Each library with the symbol versions that it must define. Weak ones are left out.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs_versions: Vec<(String, Vec<String>)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub defines_versions: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_executable_stack: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gpu_code: Vec<GpuCode>,
    /// Why it cannot be read, in which case nothing else is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl Elf {
    /// `None` for one that no loader of a 64-bit Linux would take: an object file, GPU code, or a 32-bit library.
    pub fn read<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let start = data.read_bytes_at(0, 20).ok()?;
        let (kind, machine) = (u16::from_le_bytes([start[16], start[17]]), u16::from_le_bytes([start[18], start[19]]));
        let is_loadable = start.starts_with(b"\x7fELF\x02\x01") && matches!(kind, 2 | 3) && matches!(machine, 62 | 183);
        is_loadable.then(|| match Self::parse(data) {
            Ok(elf) => Self { machine, ..elf },
            Err(why) => Self { machine, damage: Some(why.to_string()), ..Self::default() },
        })
    }

    fn parse<'a, R: ReadRef<'a>>(data: R) -> anyhow::Result<Self> {
        let (header, endian, mut own) =
            (elf::FileHeader64::<Endianness>::parse(data)?, Endianness::Little, Self::default());
        let segments = header.program_headers(endian, data)?;
        let size = data.len().map_err(|()| anyhow::anyhow!("it has no size"))?;
        let loaded = || segments.iter().filter(|segment| segment.p_type(endian) == elf::PT_LOAD);
        anyhow::ensure!(
            loaded().all(|segment| segment.p_offset(endian).saturating_add(segment.p_filesz(endian)) <= size),
            "it is cut short"
        );
        let offset_of = |address: u64| {
            loaded().find_map(|segment| {
                let inside =
                    address.checked_sub(segment.p_vaddr(endian)).filter(|inside| *inside < segment.p_filesz(endian))?;
                segment.p_offset(endian).checked_add(inside)
            })
        };
        let stack = segments.iter().find(|segment| segment.p_type(endian) == elf::PT_GNU_STACK);
        // On x86, a file that does not say gets an executable one.
        own.needs_executable_stack =
            stack.map_or(header.e_machine(endian) == elf::EM_X86_64, |stack| stack.p_flags(endian).contains(elf::PF_X));
        let dynamic = segments.iter().find(|segment| segment.p_type(endian) == elf::PT_DYNAMIC);
        let dynamic =
            dynamic.filter(|segment| segment.p_filesz(endian) < 1 << 20).map(|segment| segment.dynamic(endian, data));
        let entries = dynamic.transpose()?.flatten().into_iter().flatten();
        let entries: Vec<_> = entries
            .map(|entry| (entry.d_tag(endian), entry.d_val(endian)))
            .take_while(|(tag, _)| *tag != elf::DT_NULL)
            .take(ENTRIES)
            .collect();
        let place =
            |wanted| entries.iter().find(|(tag, _)| *tag == wanted).and_then(|(_, address)| offset_of(*address));
        let reader = Tables { data, strings: place(elf::DT_STRTAB), size };
        for (tag, value) in &entries {
            match *tag {
                elf::DT_NEEDED => own.needed.push(reader.string(*value)?),
                elf::DT_SONAME => own.soname = Some(reader.string(*value)?),
                elf::DT_RPATH => own.rpath = Some(reader.string(*value)?),
                elf::DT_RUNPATH => own.runpath = Some(reader.string(*value)?),
                _ => {}
            }
        }
        let mut budget = ENTRIES;
        for need in reader.chain(place(elf::DT_VERNEED), 12, &mut budget)? {
            let mut versions = Vec::new();
            for version in reader.chain(need.checked_add(reader.word(need, 8)?), 12, &mut budget)? {
                let is_weak = reader.word(version, 4)? & 2 != 0;
                versions.extend((!is_weak).then(|| reader.string(reader.word(version, 8)?)).transpose()?);
            }
            own.needs_versions.push((reader.string(reader.word(need, 4)?)?, versions));
        }
        for definition in reader.chain(place(elf::DT_VERDEF), 16, &mut budget)?.into_iter().skip(1) {
            own.defines_versions.push(reader.string(reader.word(definition, reader.word(definition, 12)?)?)?);
        }
        // The loader needs no sections, so a file without them is not damaged.
        if let Ok(sections) = header.sections(endian, data)
            && let Some((_, section)) = sections.section_by_name(endian, b".nv_fatbin")
        {
            own.gpu_code =
                section.file_range(endian).map_or(Vec::new(), |(start, length)| fatbin::read(data, start, length));
        }
        Ok(own)
    }
}

/// The tables that the dynamic segment points at, which stay right where a tool has left the sections behind.
struct Tables<R> {
    data: R,
    strings: Option<u64>,
    size: u64,
}

impl<'a, R: ReadRef<'a>> Tables<R> {
    fn string(&self, offset: u64) -> anyhow::Result<String> {
        let start = self.strings.and_then(|table| table.checked_add(offset)).filter(|start| *start < self.size);
        let bytes = start.and_then(|start| {
            let read = |length: u64| self.data.read_bytes_at(start, length.min(self.size - start)).ok();
            [256, NAME_BYTES as u64]
                .into_iter()
                .find_map(|length| std::ffi::CStr::from_bytes_until_nul(read(length)?).ok())
        });
        Ok(anyhow::Context::context(bytes, "a name lies outside it")?.to_string_lossy().into_owned())
    }

    fn word(&self, start: u64, offset: u64) -> anyhow::Result<u64> {
        let bytes = start.checked_add(offset).and_then(|place| self.data.read_bytes_at(place, 4).ok()?.try_into().ok());
        Ok(u32::from_le_bytes(anyhow::Context::context(bytes, "a table lies outside it")?).into())
    }

    /// The places of a list whose entries have the distance to the next at `next`.
    fn chain(&self, mut place: Option<u64>, next: u64, budget: &mut usize) -> anyhow::Result<Vec<u64>> {
        let mut places = Vec::new();
        while let Some(here) = place {
            *budget = anyhow::Context::context(budget.checked_sub(1), "it has too many symbol versions")?;
            places.push(here);
            place = Some(self.word(here, next)?)
                .filter(|distance| *distance > 0)
                .and_then(|distance| here.checked_add(distance));
        }
        Ok(places)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_damage_to_a_real_program_makes_it_panic() {
        let Ok(mut bytes) = std::fs::read("/bin/true") else {
            return eprintln!("skipped, because there is no /bin/true");
        };
        let whole = Elf::read(&bytes[..]).unwrap();
        assert!(
            whole.needed.contains(&"libc.so.6".to_owned())
                && !whole.needs_versions.is_empty()
                && !whole.needs_executable_stack
        );
        assert!(Elf::read(&bytes[..3000]).unwrap().damage.is_some());
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            // The headers and the tables stand at both ends.
            let near = rng.usize(..4096);
            let place = if rng.bool() { near } else { bytes.len() - 1 - near };
            let old = std::mem::replace(&mut bytes[place], [0, 0xff, rng.u8(..)][rng.usize(..3)]);
            drop(Elf::read(&bytes[..]));
            bytes[place] = old;
        }
    }
}
