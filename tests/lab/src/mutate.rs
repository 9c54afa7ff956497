//! Seeded damage to valid input, for the tests of the parsers.

/// `count` copies of `valid`, each with up to four bytes or ranges changed, dropped or repeated.
pub fn mutations(valid: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(valid.len() as u64);
    (0..count).map(move |_| {
        let mut bytes = valid.to_vec();
        for _ in 0..random.u8(1..=4) {
            let start = random.usize(..bytes.len());
            let end = random.usize(start..bytes.len().min(start + 40));
            match random.u8(..4) {
                0 => bytes[start] = random.u8(..),
                1 => bytes[start] = valid[random.usize(..valid.len())],
                2 => drop(bytes.drain(start..end)),
                _ => drop(bytes.splice(start..start, bytes[start..end].to_vec())),
            }
        }
        bytes
    })
}
