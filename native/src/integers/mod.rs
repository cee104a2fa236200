//! Paillier's arithmetic modulo a square. A row holds both digits of one residue, lowest first.

mod powers;
mod square;

use std::sync::Arc;

use pyo3::prelude::*;

use crate::Engine;
use crate::arrays::{Any, detached, require, require_rows};
use square::{LANES, Residues};

/// log2 of Montgomery's R, for a modulus of so many words.
#[pyfunction]
fn radix_bits(words: usize) -> usize {
    let (bits, limbs) = square::layout(words);
    bits * limbs
}

/// Residues modulo s^2.
#[pyclass(frozen, module = "fhe_accel.backends._native.integers")]
#[derive(Clone)]
struct Square(Arc<square::Square>);

impl Square {
    /// Calls `work` on the operands of `LANES` results at a time, each of so many `products`.
    /// The first `residues` operands are residues, and any other is an exponent.
    fn each<const K: usize>(
        &self,
        engine: &Engine,
        (residues, operands): (usize, [&Any<'_>; K]),
        out: &Any<'_>,
        products: usize,
        work: impl Fn([&[&[u64]]; K]) -> Residues + Send + Sync,
    ) -> PyResult<()> {
        detached::<u64, K>(operands, out, |rows, out, length| {
            let count = out.len() / length;
            require(length == 2 * self.0.words, "a result has two digits")?;
            require(rows.iter().all(|rows| rows.len() == count), "one operand a result")?;
            require_rows(&rows[..residues], count, length)?;
            engine.workers.chunks(out, LANES * length, products * length, |number, out| {
                let lanes = |operand: usize| &rows[operand][number * LANES..][..out.len() / length];
                self.0.store(&work(std::array::from_fn(lanes)), out);
            });
            Ok(())
        })
    }
}

#[pymethods]
impl Square {
    #[new]
    fn new(constants: Vec<u64>) -> PyResult<Self> {
        let is_odd = constants.first().is_some_and(|word| word % 2 == 1);
        require(is_odd && constants.len().is_multiple_of(4), "an odd modulus and its constants")?;
        Ok(Self(Arc::new(square::Square::new(&constants))))
    }

    fn multiply(&self, engine: &Engine, x: Any<'_>, y: Any<'_>, out: Any<'_>) -> PyResult<()> {
        let (ring, path) = (&self.0, engine.path);
        self.each(engine, (2, [&x, &y]), &out, 2, |[x, y]| {
            ring.multiply(path, &ring.multiply(path, &ring.load(x), &ring.entry), &ring.load(y))
        })
    }

    fn power(
        &self,
        engine: &Engine,
        x: Any<'_>,
        exponents: Any<'_>,
        bits: usize,
        out: Any<'_>,
    ) -> PyResult<()> {
        self.each(engine, (1, [&x, &exponents]), &out, bits, |[x, exponents]| {
            powers::power(&self.0, engine.path, &self.0.load(x), exponents, bits)
        })
    }

    fn table(&self, python: Python<'_>, engine: &Engine, base: Vec<u64>, bits: usize) -> Table {
        let base = self.0.load(&[&base]);
        let entries = python.detach(|| powers::table(&self.0, engine.path, &base, bits));
        Table { square: self.clone(), entries, bits }
    }
}

/// A fixed base's powers, for exponents of `bits` bits.
#[pyclass(frozen, module = "fhe_accel.backends._native.integers")]
struct Table {
    square: Square,
    entries: Vec<u32>,
    bits: usize,
}

#[pymethods]
impl Table {
    fn power(&self, engine: &Engine, exponents: Any<'_>, out: Any<'_>) -> PyResult<()> {
        let products = self.bits.div_ceil(powers::TABLE_WINDOW);
        self.square.each(engine, (0, [&exponents]), &out, products, |[exponents]| {
            powers::fixed_power(&self.square.0, engine.path, &self.entries, exponents, self.bits)
        })
    }
}

#[pymodule(name = "integers", submodule)]
pub mod python {
    #[pymodule_export]
    use super::{Square, Table, radix_bits};
}
