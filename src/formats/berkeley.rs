//! The large values of a Berkeley DB hash file, which is how rpm kept its headers up to version 4.14.

const MAGIC: u32 = 0x0006_1561;
const PAGE_HEADER: usize = 26;
const HASH_PAGES: [u8; 2] = [2, 13];
/// The kind of a value that stands on pages of its own.
const OFF_PAGE: u8 = 3;

fn short(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?).into())
}

fn long(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// `None` if the file is none of these, or is damaged. Small values are left out, and no header is one.
pub fn values(file: &[u8]) -> Option<Vec<Vec<u8>>> {
    let size = long(file, 20).filter(|size| *size >= 512 && long(file, 12) == Some(MAGIC as usize))?;
    let pages: Vec<&[u8]> = file.chunks_exact(size).collect();
    // No page belongs to two values, which bounds a file whose pages lead in a circle.
    let (mut all, mut unread) = (Vec::new(), pages.len());
    for page in pages.iter().skip(1).filter(|page| HASH_PAGES.contains(&page[25])) {
        for entry in (1..short(page, 20)?).step_by(2) {
            let item = page.get(short(page, PAGE_HEADER + 2 * entry)?..)?;
            if *item.first()? != OFF_PAGE {
                continue;
            }
            let (mut next, length, mut value) = (long(item, 4)?, long(item, 8)?, Vec::new());
            while next != 0 {
                let part = pages.get(next)?;
                value.extend(part.get(PAGE_HEADER..PAGE_HEADER + short(part, 22)?)?);
                (next, unread) = (long(part, 16)?, unread.checked_sub(1)?);
            }
            all.push((value.len() == length).then_some(value)?);
        }
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_joined_from_its_pages_and_no_damage_panics() {
        let mut file = vec![0; 4 * 512];
        let mut put = |at: usize, bytes: &[u8]| file[at..at + bytes.len()].copy_from_slice(bytes);
        put(12, &MAGIC.to_le_bytes());
        put(20, &512_u32.to_le_bytes());
        put(512 + 20, &[2, 0, 0, 0, 0, 13, 90, 0, 100, 0]);
        put(512 + 100, &[3, 0, 0, 0, 2, 0, 0, 0, 5, 0, 0, 0]);
        put(1024 + 16, &[3, 0, 0, 0, 0, 0, 2, 0, 0, 7, b'h', b'e']);
        put(1536 + 22, &[3, 0, 0, 7, b'l', b'l', b'o']);
        assert_eq!(values(&file).unwrap(), [b"hello"]);
        let mut random = fastrand::Rng::with_seed(1);
        let refused = (0..20_000).filter(|_| {
            let mut damaged = file.clone();
            (0..3).for_each(|_| damaged[random.usize(0..4) * 512 + random.usize(0..112)] = random.u8(..) % 16);
            values(&damaged).is_none()
        });
        assert!(refused.count() > 100);
    }
}
