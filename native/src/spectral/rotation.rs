//! CMUXes on accumulators that are held as centred coefficients.

use super::Spectral;
use super::fft::{Ahead, Complex, Line};
use crate::lanes::quads::Quads;
use crate::scratch::Scratch;

/// Between polynomials, so that equal places in them fall into different cache sets.
const PADDING: usize = 3;

impl Spectral {
    /// Takes each accumulator through every key. They take turns, so a key is read once for all.
    /// `exponents` has a row for each accumulator.
    #[inline(always)]
    pub(super) fn rotate<Q: Quads, const COLUMNS: usize>(
        &self,
        q: Q,
        keys: &[Line],
        exponents: &[u32],
        accumulators: &mut [i32],
    ) {
        let (degree, rows, stride) = (self.degree, self.rows(), self.degree / 8 + PADDING);
        let key_size = rows * COLUMNS * degree / 8;
        let mut scratch = Scratch::<Line>::new((rows + COLUMNS) * stride);
        let (digits, totals) = scratch.items().split_at_mut(rows * stride);
        let modulus = if COLUMNS == 2 { self.modulus } else { 0 };
        let (steps, mut change) = (keys.len() / key_size, vec![0; degree]);
        // Each key streams in from memory during all the work before its first use.
        let (mut ahead, count) = (Ahead::of(None), accumulators.len() / (2 * degree));
        for (step, key) in keys.chunks_exact(key_size).enumerate() {
            for (number, x) in accumulators.chunks_exact_mut(2 * degree).enumerate() {
                let exponent = exponents[number * steps + step] as usize;
                let parts = digits.chunks_exact_mut(self.shifts.len() * stride);
                for (x, digits) in x.chunks_exact(degree).zip(parts) {
                    Self::change(modulus, x, exponent, &mut change);
                    for (place, digit) in digits.chunks_exact_mut(stride).enumerate() {
                        self.cut(q, &change, place, digit);
                        self.fft.forward(q, &mut digit[..degree / 8], &mut ahead);
                    }
                }
                let next = &keys[(step + 1) * key_size..];
                ahead = Ahead::of((number + 1 == count).then_some(next));
                multiply::<Q, COLUMNS>(q, digits, key, totals, stride, &mut ahead);
                for column in totals.chunks_exact_mut(stride) {
                    self.fft.inverse(q, &mut column[..degree / 8], &mut ahead);
                }
                self.accumulate::<Q, COLUMNS>(q, modulus, totals, x, &mut ahead);
            }
        }
    }

    /// Centres a number that is less than the modulus away from the centred range.
    #[inline(always)]
    fn centred(modulus: i32, x: i32) -> i32 {
        let half = modulus / 2;
        x - if x > half { modulus } else { 0 } + if x < -half { modulus } else { 0 }
    }

    /// `out = (X^exponent - 1) x`.
    #[inline(always)]
    fn change(modulus: i32, x: &[i32], exponent: usize, out: &mut [i32]) {
        let (shift, flip) = (exponent % x.len(), -((exponent / x.len() % 2) as i32));
        let (wrapped, straight) = out.split_at_mut(shift);
        let runs = [(wrapped, &x[x.len() - shift..], x, !flip), (straight, x, &x[shift..], flip)];
        for (out, moved, kept, flip) in runs {
            for ((out, &moved), &kept) in out.iter_mut().zip(moved).zip(kept) {
                *out = Self::centred(modulus, (moved ^ flip).wrapping_sub(flip).wrapping_sub(kept));
            }
        }
    }

    /// One digit of each coefficient, as the kernel `decompose` defines it.
    #[inline(always)]
    fn cut<Q: Quads>(&self, q: Q, x: &[i32], place: usize, out: &mut [Line]) {
        let (shift, offset) = (self.shifts[place], self.offset);
        let (low, high) = x.as_chunks::<4>().0.split_at(x.len() / 8);
        let lines = out.iter_mut().zip(low.iter().zip(high));
        if place + 1 < self.shifts.len() {
            // With the digit's own half taken off, it is a signed field of the word.
            let (up, down) = (32 - shift - self.digit_bits, 32 - self.digit_bits);
            let offset = offset.wrapping_sub(1 << (shift + self.digit_bits - 1));
            let digit = |x: i32| x.wrapping_add(offset) << up >> down;
            for (line, (re, im)) in lines {
                Complex(q.widen(&re.map(digit)), q.widen(&im.map(digit))).store(q, line);
            }
        } else {
            // x + offset could overflow, so the carry is worked out apart. The offset is < 2^shift.
            let mask = (1 << shift) - 1;
            let digit = |x: i32| (x >> shift) + (((x & mask) + offset) as u32 >> shift) as i32;
            for (line, (re, im)) in lines {
                Complex(q.widen(&re.map(digit)), q.widen(&im.map(digit))).store(q, line);
            }
        }
    }

    /// Adds the product, whose columns are `totals`, to the accumulator.
    #[inline(always)]
    fn accumulate<Q: Quads, const COLUMNS: usize>(
        &self,
        q: Q,
        modulus: i32,
        totals: &[Line],
        x: &mut [i32],
        ahead: &mut Ahead,
    ) {
        let (count, columns) = (self.degree / 8, self.columns);
        let totals: [_; COLUMNS] =
            std::array::from_fn(|column| &totals[column * (count + PADDING)..][..count]);
        let (body, mask) = x.as_chunks_mut::<4>().0.split_at_mut(2 * count);
        let halves = body.chunks_exact_mut(count).zip(mask.chunks_exact_mut(count));
        for (part, (body, mask)) in halves.enumerate().take(2) {
            for (line, (body, mask)) in body.iter_mut().zip(mask).enumerate() {
                ahead.fetch(q);
                let lines = std::array::from_fn(|column| &totals[column][line]);
                let products = columns.join::<Q, COLUMNS>(q, modulus.into(), lines, part);
                for (x, product) in [body, mask].into_iter().zip(products) {
                    *x = std::array::from_fn(|i| {
                        Self::centred(modulus, x[i].wrapping_add(product[i]))
                    });
                }
            }
        }
    }
}

/// Each column's sum over the rows of digit times key. The key is `[line, row, column]`.
#[inline(always)]
fn multiply<Q: Quads, const COLUMNS: usize>(
    q: Q,
    digits: &[Line],
    key: &[Line],
    totals: &mut [Line],
    stride: usize,
    ahead: &mut Ahead,
) {
    let key = key.as_chunks::<COLUMNS>().0;
    for (line, rows) in key.chunks_exact(digits.len() / stride).enumerate() {
        let mut sums = [Complex(q.splat(0.0), q.splat(0.0)); COLUMNS];
        for (row, columns) in rows.iter().enumerate() {
            ahead.fetch(q);
            let digit = Complex::load(q, &digits[row * stride + line]);
            for (sum, entry) in sums.iter_mut().zip(columns) {
                *sum = sum.plus_product(q, digit, Complex::load(q, entry));
            }
        }
        for (column, sum) in sums.into_iter().enumerate() {
            sum.store(q, &mut totals[column * stride + line]);
        }
    }
}
