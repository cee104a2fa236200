//! Sums of rows with constant weights, which every base conversion comes down to.

use pyo3::prelude::*;

use crate::failures::require;
use crate::lanes::{Path, Products, Word, with_lanes};

/// Products of words below 2^30 that Montgomery's reduction takes at once, to below 4q.
const TERMS: usize = 11;

/// offset + sum(weight row) modulo q < 2^30, which is odd or a power of two.
pub struct Weighted {
    pub q: u64,
    /// For an odd q these are in Montgomery's form, so the reduction costs nothing more.
    weights: Vec<u32>,
    offset: u32,
    /// -1/q mod 2^32.
    inverse: u32,
}

impl FromPyObject<'_, '_> for Weighted {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (q, weights, offset): (u64, Vec<u32>, u32) = object.extract()?;
        require(u32::is_lazy(q) && (q % 2 == 1 || q.is_power_of_two()), "no such modulus")?;
        require(!weights.is_empty(), "a sum needs a weight")?;
        let enter = |word: u32| ((u64::from(word) << (32 * (q % 2))) % q) as u32;
        let newton = |x: u32, _| x.wrapping_mul(2u32.wrapping_sub((q as u32).wrapping_mul(x)));
        let inverse = (0..5).fold(1, newton).wrapping_neg();
        Ok(Self {
            q,
            weights: weights.into_iter().map(enter).collect(),
            offset: enter(offset),
            inverse,
        })
    }
}

impl Weighted {
    /// Every word of `rows` is below 2^30. Weights beyond the last row are left out.
    #[inline(never)]
    pub fn apply(&self, path: Path, rows: &[&[u32]], out: &mut [u32]) {
        const WAYS: usize = 4;
        with_lanes!(path.for_length(out.len()), narrow, |l| {
            if out.len().is_multiple_of(WAYS * 16) {
                self.vectors::<_, WAYS>(l, rows, out)
            } else {
                self.vectors::<_, 1>(l, rows, out)
            }
        })
    }

    /// Takes `WAYS` vectors at once, so that each weight is broadcast once for all of them.
    #[inline(always)]
    fn vectors<L: Products, const WAYS: usize>(&self, l: L, rows: &[&[u32]], out: &mut [u32]) {
        let (q, twice_q) = (l.splat(self.q as u32), l.splat(2 * self.q as u32));
        let (inverse, mask) = (l.splat(self.inverse), self.q as u32 - 1);
        for (group, (rows, weights)) in
            rows.chunks(TERMS).zip(self.weights.chunks(TERMS)).enumerate()
        {
            let start = l.widen(l.splat(if group == 0 { self.offset } else { 0 }));
            for (number, out) in out.chunks_exact_mut(WAYS * L::COUNT).enumerate() {
                let mut sums = [start; WAYS];
                for (row, &weight) in rows.iter().zip(weights) {
                    let words = &row[number * WAYS * L::COUNT..][..WAYS * L::COUNT];
                    for (way, sum) in sums.iter_mut().enumerate() {
                        *sum = l.mul_add(*sum, l.load(&words[way * L::COUNT..]), l.splat(weight));
                    }
                }
                for (out, sum) in out.chunks_exact_mut(L::COUNT).zip(sums) {
                    let mut total = match self.q % 2 {
                        1 => l.reduce(l.reduce(l.montgomery(sum, q, inverse), twice_q), q),
                        _ => l.and(l.halves(sum)[0], l.splat(mask)),
                    };
                    if group > 0 {
                        total = l.reduce(l.add(total, l.load(out)), q);
                    }
                    l.store(out, total);
                }
            }
        }
    }
}
