//! Montgomery arithmetic modulo s^2, on two digits in base s. Nothing here is constant-time.
//!
//! Reducing the low digits' product gives x0 y0 = r R - q s. So modulo s^2,
//! x y / R = r + s ((x0 y1 + x1 y0 - q) / R mod s). That takes 5 products as wide as s, or 4 for a
//! square, where Montgomery's method on the whole numbers takes 8.
//!
//! `LANES` residues go side by side, in limbs so short that a column's sum needs no carry. The
//! compiler turns each loop over lanes into one vector instruction. R > 16 s keeps digits below
//! 2 s, so they are reduced only when they are stored.

use crate::lanes::{Path, with_lanes};

pub const LANES: usize = 4;

/// One limb of each lane.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub struct Limb(pub [u64; LANES]);

impl Limb {
    #[inline(always)]
    fn map(self, other: Self, function: impl Fn(u64, u64) -> u64) -> Self {
        Self(std::array::from_fn(|lane| function(self.0[lane], other.0[lane])))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.map(other, |a, b| u64::from(a as u32) * u64::from(b as u32))
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.map(other, |a, b| a + b)
    }
}

/// The low digit's limbs, and then the high digit's.
pub type Residues = Vec<Limb>;

/// The bits of a limb and the limbs of a digit, for an s of so many words.
pub fn layout(words: usize) -> (usize, usize) {
    let limbs = |bits: usize| (64 * words + 4).div_ceil(bits);
    // A column sums three products a limb, and its carry and bias come to less than two more.
    let bits = (1..=28).rev().find(|&bits| (3 * limbs(bits) + 2) >> (64 - 2 * bits) == 0);
    bits.map_or((1, 0), |bits| (bits, limbs(bits)))
}

/// `count` <= 32 bits of a number, from bit `start` on.
pub fn field(words: &[u64], start: usize, count: usize) -> u64 {
    let word = |i: usize| u128::from(words.get(start / 64 + i).copied().unwrap_or(0));
    ((word(0) | word(1) << 64) >> (start % 64)) as u64 & ((1 << count) - 1)
}

pub struct Square {
    pub words: usize,
    bits: usize,
    s: Vec<Limb>,
    /// -1/s mod 2^64.
    inverse: u64,
    /// (1 - R) mod s, which turns the complement R - 1 - q into -q.
    bias: Vec<Limb>,
    /// R^2 mod s^2. Multiplying by it enters Montgomery's form, and by `one` leaves it.
    pub entry: Residues,
    pub one: Residues,
}

impl Square {
    /// `constants` holds s, which is odd, then `bias` and `entry`'s digits, all of one length.
    pub fn new(constants: &[u64]) -> Self {
        let words = constants.len() / 4;
        let (bits, limbs) = layout(words);
        let digits = |numbers: &[u64]| -> Vec<Limb> {
            let limb = |digit, i| Limb([field(digit, i * bits, bits); LANES]);
            numbers.chunks(words).flat_map(|d| (0..limbs).map(move |i| limb(d, i))).collect()
        };
        let newton = |x: u64, _| x.wrapping_mul(2u64.wrapping_sub(constants[0].wrapping_mul(x)));
        let mut one = vec![Limb::default(); 2 * limbs];
        one[0] = Limb([1; LANES]);
        Self {
            words,
            bits,
            s: digits(&constants[..words]),
            inverse: (0..6).fold(1, newton).wrapping_neg(),
            bias: digits(&constants[words..2 * words]),
            entry: digits(&constants[2 * words..]),
            one,
        }
    }

    /// One row of two digits a lane. Lanes without a row hold zero.
    pub fn load(&self, rows: &[&[u64]]) -> Residues {
        let mut x = vec![Limb::default(); self.one.len()];
        for (lane, row) in rows.iter().enumerate() {
            for (limbs, digit) in x.chunks_mut(self.s.len()).zip(row.chunks(self.words)) {
                for (i, limb) in limbs.iter_mut().enumerate() {
                    limb.0[lane] = field(digit, i * self.bits, self.bits);
                }
            }
        }
        x
    }

    /// Writes as many lanes as `out` has rows, fully reduced.
    pub fn store(&self, x: &[Limb], out: &mut [u64]) {
        out.fill(0);
        for (lane, row) in out.chunks_mut(2 * self.words).enumerate() {
            let mut carry = 0;
            for (limbs, words) in x.chunks(self.s.len()).zip(row.chunks_mut(self.words)) {
                let mut digit: Vec<i64> = limbs.iter().map(|limb| limb.0[lane] as i64).collect();
                digit[0] += carry;
                carry = self.reduce(&mut digit);
                for (i, &limb) in digit.iter().enumerate() {
                    let (place, shifted) =
                        (i * self.bits / 64, (limb as u128) << (i * self.bits % 64));
                    let halves = [shifted as u64, (shifted >> 64) as u64];
                    words.iter_mut().skip(place).zip(halves).for_each(|(word, half)| *word |= half);
                }
            }
        }
    }

    /// Leaves the remainder by s, and gives the quotient, which is tiny.
    fn reduce(&self, digit: &mut [i64]) -> i64 {
        let mut add = |sign: i64| {
            digit.iter_mut().zip(&self.s).fold(0, |carry, (limb, s)| {
                let sum = *limb + sign * s.0[0] as i64 + carry;
                *limb = sum & ((1 << self.bits) - 1);
                sum >> self.bits
            })
        };
        let mut quotient = 0;
        while add(-1) >= 0 {
            quotient += 1;
        }
        add(1);
        quotient
    }

    /// x y / R column by column, where the T products of `cross` sum to x0 y1 + x1 y0.
    #[inline(always)]
    fn product<const T: usize>(
        &self,
        (x0, y0): (&[Limb], &[Limb]),
        cross: [(&[Limb], &[Limb]); T],
    ) -> Residues {
        let (n, s) = (self.s.len(), &self.s[..]);
        let (mask, inverse) = (Limb([(1 << self.bits) - 1; LANES]), Limb([self.inverse; LANES]));
        let masked = |x: Limb| x.map(mask, |x, mask| x & mask);
        // The quotients' limbs are done with just as the result's take their place.
        let mut result = vec![Limb::default(); 2 * n];
        let (q0, q1) = result.split_at_mut(n);
        let (mut low, mut high) = (Limb::default(), Limb::default());
        for k in 0..2 * n {
            let start = (k + 1).saturating_sub(n);
            let (up, count) = (start..n.min(k + 1), n.min(k + 1) - start);
            let (x0, y0, s) = (&x0[up.clone()], &y0[up.clone()], &s[up.clone()]);
            let cross = cross.map(|(a, b)| (&a[up.clone()], &b[up.clone()]));
            let (p0, p1) = (&q0[up.clone()], &q1[up]);
            let (mut plain, mut mixed) = (Limb::default(), Limb::default());
            for (i, j) in (0..count).zip((0..count).rev()) {
                plain = plain.plus(x0[i].times(y0[j]));
                mixed = cross.iter().fold(mixed, |sum, (a, b)| sum.plus(a[i].times(b[j])));
                low = low.plus(p0[i].times(s[j]));
                high = high.plus(p1[i].times(s[j]));
            }
            (low, high) = (low.plus(plain), high.plus(mixed));
            if k < n {
                q0[k] = masked(low.times(inverse));
                high = high.plus(q0[k].map(mask, |q, mask| q ^ mask)).plus(self.bias[k]);
                q1[k] = masked(high.times(inverse));
                (low, high) = (low.plus(q0[k].times(s[0])), high.plus(q1[k].times(s[0])));
            } else {
                (q0[k - n], q1[k - n]) = (masked(low), masked(high));
            }
            (low, high) =
                (low.map(low, |x, _| x >> self.bits), high.map(high, |x, _| x >> self.bits));
        }
        result
    }

    pub fn multiply(&self, path: Path, x: &[Limb], y: &[Limb]) -> Residues {
        let ((x0, x1), (y0, y1)) = (x.split_at(self.s.len()), y.split_at(self.s.len()));
        with_lanes!(path, wide, |_lanes| self.product((x0, y0), [(x0, y1), (x1, y0)]))
    }

    pub fn square(&self, path: Path, x: &[Limb]) -> Residues {
        let (x0, x1) = x.split_at(self.s.len());
        let doubled: Vec<Limb> = x1.iter().map(|limb| limb.plus(*limb)).collect();
        with_lanes!(path, wide, |_lanes| self.product((x0, x0), [(x0, &doubled)]))
    }
}
