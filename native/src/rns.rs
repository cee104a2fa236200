//! Whole composites of `fhe_accel.kernels.rns`, for moduli below 2^30. Intermediates stay in cache.

use std::cell::RefCell;

use pyo3::prelude::*;

use crate::arrays::require;
use crate::lanes::{Path, Word};
use crate::ntt::Table;
use crate::pointwise::{Pointwise, dot_lazy};
use crate::weighted::Weighted;

/// Columns converted at once, so that their digits stay in the first-level cache.
const BLOCK: usize = 512;

/// Scales each source limb to a digit, and then forms weighted sums of the digits.
///
/// A guard is one such sum that joins the digits. A target sum with one more weight than there are
/// digits also takes that multiple of its own limb from a second operand.
#[pyclass(frozen, module = "fhe_accel.backends._native")]
pub struct Conversion {
    digits: Vec<(u64, u64, u64)>,
    guard: Option<Weighted>,
    targets: Vec<Weighted>,
}

#[pymethods]
impl Conversion {
    #[new]
    fn new(
        digits: Vec<(u64, u64, u64)>,
        guard: Option<Weighted>,
        targets: Vec<Weighted>,
    ) -> PyResult<Self> {
        let lazy = digits.iter().map(|digit| digit.0).all(u32::is_lazy);
        require(lazy && !digits.is_empty() && !targets.is_empty(), "needs moduli below 2^30")?;
        Ok(Self { digits, guard, targets })
    }
}

thread_local! {
    /// Buffers that this thread is done with. Clearing a new one would be serial work.
    static SPARE: RefCell<Vec<Vec<u32>>> = const { RefCell::new(Vec::new()) };
}

/// Words of any content that start on a cache line, so that no vector straddles two.
pub struct Scratch(Vec<u32>, usize);

impl Scratch {
    const LINE: usize = 16;

    pub fn new(words: usize) -> Self {
        let spare =
            SPARE.with_borrow_mut(Vec::pop).filter(|spare| spare.len() >= words + Self::LINE);
        Self(spare.unwrap_or_else(|| vec![0; words + Self::LINE]), words)
    }

    pub fn words(&mut self) -> &mut [u32] {
        let skip = self.0.as_ptr().align_offset(4 * Self::LINE).min(Self::LINE);
        &mut self.0[skip..skip + self.1]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.0)));
    }
}

fn weighted_sum<'a>(
    path: Path,
    sum: &Weighted,
    rows: impl Iterator<Item = &'a [u32]>,
    out: &mut [u32],
) {
    sum.apply(path, &rows.collect::<Vec<_>>(), out);
}

impl Conversion {
    pub fn sources(&self) -> usize {
        self.digits.len()
    }

    pub fn targets(&self) -> usize {
        self.targets.len()
    }

    fn write_digits<'a>(
        &self,
        path: Path,
        x: impl Iterator<Item = &'a [u32]>,
        out: &mut [u32],
        length: usize,
    ) {
        for ((&(q, factor, offset), x), out) in
            self.digits.iter().zip(x).zip(out.chunks_mut(length))
        {
            u32::scale(path, q, x, factor, offset, out);
        }
    }

    /// One polynomial. `own` has a row for each target, or none.
    pub fn apply(&self, path: Path, x: &[&[u32]], own: &[&[u32]], out: &mut [u32]) {
        let length = x[0].len();
        let rows = self.sources() + usize::from(self.guard.is_some());
        let mut scratch = Scratch::new(rows * BLOCK.min(length));
        for start in (0..length).step_by(BLOCK) {
            let size = BLOCK.min(length - start);
            let digits = &mut scratch.words()[..rows * size];
            let (plain, guard) = digits.split_at_mut(self.sources() * size);
            self.write_digits(path, x.iter().map(|row| &row[start..][..size]), plain, size);
            if let Some(sum) = &self.guard {
                weighted_sum(path, sum, plain.chunks(size), guard);
            }
            for (limb, (sum, out)) in self.targets.iter().zip(out.chunks_mut(length)).enumerate() {
                let own = own.get(limb).map(|row| &row[start..][..size]);
                weighted_sum(path, sum, digits.chunks(size).chain(own), &mut out[start..][..size]);
            }
        }
    }
}

/// Key switching before the division by the special primes.
pub struct KeySwitch<'a> {
    pub path: Path,
    /// From each digit's limbs to the extended basis.
    pub lifts: Vec<&'a Conversion>,
    pub tables: Vec<&'a Table>,
    /// `[digit, 2, limb]` rows.
    pub key: &'a [&'a [u32]],
}

impl KeySwitch<'_> {
    /// The scaled digits of one polynomial's limbs.
    pub fn digits(&self, x: &[&[u32]], out: &mut [u32]) {
        let (length, mut limb) = (x[0].len(), 0);
        for lift in &self.lifts {
            lift.write_digits(
                self.path,
                x[limb..].iter().copied(),
                &mut out[limb * length..],
                length,
            );
            limb += lift.sources();
        }
    }

    /// Both parts of the result on one limb, from `digits`. `out` is `[2, coefficient]`.
    pub fn limb(&self, digits: &[u32], limb: usize, out: &mut [u32]) {
        let (table, length) = (self.tables[limb], out.len() / 2);
        let mut scratch = Scratch::new(self.lifts.len() * length);
        let (lifted, mut rows) = (scratch.words(), digits.chunks(length));
        for (lift, row) in self.lifts.iter().zip(lifted.chunks_mut(length)) {
            weighted_sum(self.path, &lift.targets[limb], rows.by_ref().take(lift.sources()), row);
            table.transform::<u32, true>(self.path, row);
        }
        for (part, out) in out.chunks_mut(length).enumerate() {
            let key = |digit: usize| self.key[(2 * digit + part) * self.tables.len() + limb];
            let terms: Vec<_> =
                lifted.chunks(length).enumerate().map(|(d, row)| (row, key(d))).collect();
            dot_lazy(self.path, table.q(), &terms, 0, out);
            table.transform::<u32, false>(self.path, out);
        }
    }
}
