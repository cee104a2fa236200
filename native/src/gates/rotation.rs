//! The accumulation loop. Accumulators stay as coefficients between steps, which gives the same
//! bits as the definition because the transforms are linear.

use super::product::{Multiplier, Residue};
use crate::lanes::{Path, with_lanes};
use crate::scratch::Scratch;

/// `count` steps for each accumulator.
pub struct Steps<'a, W> {
    pub keys: &'a [W],
    pub choices: &'a [u32],
    pub exponents: Option<&'a [u32]>,
    pub count: usize,
}

impl<W: Residue> Steps<'_, W> {
    /// Runs the accumulators from number `first` on. They take turns, so a key is read once for all.
    pub fn run(&self, multiplier: &Multiplier, path: Path, first: usize, accumulators: &mut [W]) {
        let (size, key_size) = (2 * multiplier.polynomial(), multiplier.key_size(2));
        let mut digits = multiplier.digits(2);
        let mut buffers = Scratch::<W>::new(2 * size);
        let (change, product) = buffers.items().split_at_mut(size);
        let (degree, moduli) = (multiplier.degree, || multiplier.limbs.iter().cycle());

        multiplier.transform::<W, false>(path, accumulators);
        for step in 0..self.count {
            for (number, x) in accumulators.chunks_exact_mut(size).enumerate() {
                let place = (first + number) * self.count + step;
                let key = &self.keys[self.choices[place] as usize * key_size..][..key_size];
                let Some(exponents) = self.exponents else {
                    multiplier.product(path, x, key, &mut digits, product);
                    multiplier.transform::<W, false>(path, product);
                    x.copy_from_slice(product);
                    continue;
                };
                let rows = x.chunks_exact(degree).zip(change.chunks_exact_mut(degree));
                for ((x, out), (q, _)) in rows.zip(moduli()) {
                    let exponent = exponents[place] as usize;
                    with_lanes!(path, narrow, |_l| rotation_change(*q, x, exponent, out));
                }
                multiplier.product(path, change, key, &mut digits, product);
                multiplier.transform::<W, false>(path, product);
                let rows = x.chunks_exact_mut(degree).zip(product.chunks_exact(degree));
                for ((x, product), (q, _)) in rows.zip(moduli()) {
                    with_lanes!(path, narrow, |_l| W::add_to(*q, product, x));
                }
            }
        }
        multiplier.transform::<W, true>(path, accumulators);
    }
}

/// `out = (X^exponent - 1) x`.
#[inline(always)]
fn rotation_change<W: Residue>(q: u64, x: &[W], exponent: usize, out: &mut [W]) {
    let (shift, negate) = (exponent % x.len(), exponent / x.len() % 2 == 1);
    let (wrapped, straight) = out.split_at_mut(shift);
    W::difference(q, !negate, &x[x.len() - shift..], x, wrapped);
    W::difference(q, negate, x, &x[shift..], straight);
}
