//! Exponentiation by fixed windows, with one exponent a lane. Only an exponent's lowest `bits` count.

use super::square::{LANES, Limb, Residues, Square, field};
use crate::lanes::Path;

/// The bits of a fixed base's exponent that one table entry covers.
pub const TABLE_WINDOW: usize = 8;

/// Each lane's digit number `place`, in base 2^`window`.
fn digits(exponents: &[&[u64]], bits: usize, window: usize, place: usize) -> [usize; LANES] {
    let (start, count) = (place * window, window.min(bits - place * window));
    std::array::from_fn(|lane| exponents.get(lane).map_or(0, |e| field(e, start, count) as usize))
}

/// x^0 to x^(count - 1), all in Montgomery's form as x is.
fn multiples(ring: &Square, path: Path, x: Residues, count: usize) -> Vec<Residues> {
    let mut powers = vec![ring.multiply(path, &ring.one, &ring.entry), x];
    while powers.len() < count {
        powers.push(ring.multiply(path, &powers[powers.len() - 1], &powers[1]));
    }
    powers
}

fn gather(limbs: usize, limb: impl Fn(usize, usize) -> u64) -> Residues {
    (0..limbs).map(|i| Limb(std::array::from_fn(|lane| limb(lane, i)))).collect()
}

pub fn power(ring: &Square, path: Path, x: &[Limb], exponents: &[&[u64]], bits: usize) -> Residues {
    let ones = (0..bits).filter(|&bit| digits(exponents, bits, 1, bit) != [0; LANES]).count();
    let products = |&window: &usize| (1 << window) + ones.min(bits.div_ceil(window));
    let window = (1..=6).min_by_key(products).unwrap_or(1);
    let table = multiples(ring, path, ring.multiply(path, x, &ring.entry), 1 << window);
    let mut power: Option<Residues> = None;
    for place in (0..bits.div_ceil(window)).rev() {
        power = power.map(|power| (0..window).fold(power, |x, _| ring.square(path, &x)));
        let digits = digits(exponents, bits, window, place);
        if digits != [0; LANES] {
            let factor = gather(x.len(), |lane, i| table[digits[lane]][i].0[lane]);
            power = Some(match power {
                Some(power) => ring.multiply(path, &power, &factor),
                None => factor,
            });
        }
    }
    power.map_or_else(|| ring.one.clone(), |power| ring.multiply(path, &power, &ring.one))
}

/// For each window and each digit, the limbs of that power of lane 0's base.
pub fn table(ring: &Square, path: Path, base: &[Limb], bits: usize) -> Vec<u32> {
    let next = |x: &Residues| (0..TABLE_WINDOW).fold(x.clone(), |x, _| ring.square(path, &x));
    let first = ring.multiply(path, base, &ring.entry);
    let count = bits.div_ceil(TABLE_WINDOW).next_multiple_of(LANES);
    let bases: Vec<_> = std::iter::successors(Some(first), |x| Some(next(x))).take(count).collect();
    let mut table = Vec::with_capacity((count * base.len()) << TABLE_WINDOW);
    for bases in bases.chunks(LANES) {
        let x = gather(base.len(), |lane, i| bases[lane][i].0[0]);
        let powers = multiples(ring, path, x, 1 << TABLE_WINDOW);
        for lane in 0..LANES {
            table.extend(powers.iter().flatten().map(|limb| limb.0[lane] as u32));
        }
    }
    table
}

pub fn fixed_power(
    ring: &Square,
    path: Path,
    table: &[u32],
    exponents: &[&[u64]],
    bits: usize,
) -> Residues {
    // The entries are in Montgomery's form and the running product is not, so it ends plain.
    let limbs = ring.one.len();
    (0..bits.div_ceil(TABLE_WINDOW)).fold(ring.one.clone(), |power, place| {
        let entries = digits(exponents, bits, TABLE_WINDOW, place)
            .map(|digit| &table[((place << TABLE_WINDOW) + digit) * limbs..][..limbs]);
        ring.multiply(path, &power, &gather(limbs, |lane, i| entries[lane][i].into()))
    })
}
