//! The kernels of `fhe_accel`'s native backend. `fhe_accel.kernels` defines what each computes.
//!
//! Operands are NumPy arrays whose last axis is contiguous; other axes may be broadcast. Results
//! go into a contiguous array that the caller made. Every kernel runs with the GIL released.

mod butterflies;
mod group;
mod lanes;
mod modulus;
mod ntt;
mod pointwise;
mod workers;

use numpy::{Element, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use lanes::{Path, Word};
use ntt::Table;
use pointwise::{Constant, Operand, Pointwise, dot_lazy, dot_scalar};
use workers::Workers;

type Any<'py> = Bound<'py, PyAny>;

fn require(condition: bool, rule: &str) -> PyResult<()> {
    condition.then_some(()).ok_or_else(|| PyValueError::new_err(rule.to_owned()))
}

/// The array's rows along its last axis, in C order.
fn rows_of<'a, W: Element>(array: &'a PyReadonlyArrayDyn<'_, W>) -> PyResult<Vec<&'a [W]>> {
    fn collect<'a, W>(
        view: numpy::ndarray::ArrayViewD<'a, W>,
        rows: &mut Vec<&'a [W]>,
    ) -> Option<()> {
        if view.ndim() <= 1 {
            rows.push(view.to_slice()?);
            return Some(());
        }
        view.into_outer_iter().try_for_each(|inner| collect(inner, rows))
    }
    let mut rows = Vec::new();
    require(collect(array.as_array(), &mut rows).is_some(), "rows must be contiguous")?;
    Ok(rows)
}

/// Borrows the operands as rows and `out` as a slice, then calls `work` without the GIL.
/// `work` also gets the length of `out`'s rows.
fn detached<W: Element + Sync, const N: usize>(
    operands: [&Any<'_>; N],
    out: &Any<'_>,
    work: impl FnOnce(&[Vec<&[W]>], &mut [W], usize) -> PyResult<()> + Send,
) -> PyResult<()> {
    let borrow = |operand: &&_| Ok(Any::cast::<PyArrayDyn<W>>(operand)?.try_readonly()?);
    let arrays = operands.iter().map(borrow).collect::<PyResult<Vec<_>>>()?;
    let rows = arrays.iter().map(rows_of).collect::<PyResult<Vec<_>>>()?;
    let mut result = out.cast::<PyArrayDyn<W>>()?.try_readwrite()?;
    let length = result.shape().last().copied().unwrap_or(1);
    let words = result.as_slice_mut()?;
    if words.is_empty() {
        return Ok(());
    }
    out.py().detach(|| work(&rows, words, length))
}

/// Checks that each operand has `count` rows of `length` words.
fn require_rows<W>(operands: &[Vec<&[W]>], count: usize, length: usize) -> PyResult<()> {
    let fits = |rows: &Vec<&[W]>| count > 0 && rows.len() == count && rows[0].len() == length;
    require(operands.iter().all(fits), "the operands do not match the result's shape")
}

/// Evaluates `$body` with `$word` as the word type of the array `$out`.
macro_rules! with_word {
    ($out:expr, $word:ident, $body:expr) => {
        if $out.cast::<PyArrayDyn<u32>>().is_ok() {
            type $word = u32;
            $body
        } else {
            type $word = u64;
            $body
        }
    };
}

/// A word size's best sum of products. `lazy` says that every left factor is below 2^30.
trait Dot: Word {
    fn dot<B: Operand<Self>>(
        path: Path,
        lazy: bool,
        q: u64,
        terms: &[(&[Self], B)],
        offset: u64,
        out: &mut [Self],
    );
}

impl Dot for u32 {
    fn dot<B: Operand<u32>>(
        path: Path,
        lazy: bool,
        q: u64,
        terms: &[(&[u32], B)],
        offset: u64,
        out: &mut [u32],
    ) {
        if lazy && u32::is_lazy(q) {
            dot_lazy(path, q, terms, offset, out)
        } else {
            dot_scalar(q, terms, offset, out)
        }
    }
}

impl Dot for u64 {
    fn dot<B: Operand<u64>>(
        _: Path,
        _: bool,
        q: u64,
        terms: &[(&[u64], B)],
        offset: u64,
        out: &mut [u64],
    ) {
        dot_scalar(q, terms, offset, out)
    }
}

/// One CPU path and a number of threads. In lists of moduli, zero stands for 2^64.
#[pyclass(frozen, module = "fhe_accel._native")]
struct Engine {
    path: Path,
    workers: Workers,
}

#[pymethods]
impl Engine {
    #[new]
    fn new(path: &str, threads: usize) -> PyResult<Self> {
        let found = Path::available().into_iter().find(|(name, _)| *name == path);
        let (_, path) =
            found.ok_or_else(|| PyValueError::new_err(format!("no {path} path here")))?;
        let workers = Workers::new(threads).map_err(|e| PyRuntimeError::new_err(e.to_string()))?;
        Ok(Self { path, workers })
    }

    fn transform(
        &self,
        tables: Vec<Py<Table>>,
        forward: bool,
        x: Any<'_>,
        out: Any<'_>,
    ) -> PyResult<()> {
        require(!tables.is_empty(), "no tables")?;
        with_word!(
            out,
            W,
            detached::<W, 1>([&x], &out, |rows, out, length| {
                require_rows(rows, out.len() / length, length)?;
                require(
                    tables.iter().all(|t| t.get().degree == length),
                    "a table has another degree",
                )?;
                self.workers.chunks(out, length, length.ilog2() as usize, |row, out| {
                    out.copy_from_slice(rows[0][row]);
                    let table = tables[row % tables.len()].get();
                    if forward {
                        table.transform::<W, true>(self.path, out)
                    } else {
                        table.transform::<W, false>(self.path, out)
                    }
                });
                Ok(())
            })
        )
    }

    fn add(
        &self,
        moduli: Vec<u64>,
        negate: bool,
        a: Any<'_>,
        b: Any<'_>,
        out: Any<'_>,
    ) -> PyResult<()> {
        require(!moduli.is_empty(), "no moduli")?;
        with_word!(
            out,
            W,
            detached::<W, 2>([&a, &b], &out, |rows, out, length| {
                require_rows(rows, out.len() / length, length)?;
                let add = if negate {
                    <W as Pointwise>::add::<true>
                } else {
                    <W as Pointwise>::add::<false>
                };
                self.workers.chunks(out, length, 1, |row, out| {
                    add(self.path, moduli[row % moduli.len()], rows[0][row], rows[1][row], out)
                });
                Ok(())
            })
        )
    }

    /// `limbs` lists each limb's modulus, factor and offset.
    fn scale(&self, limbs: Vec<(u64, u64, u64)>, x: Any<'_>, out: Any<'_>) -> PyResult<()> {
        require(!limbs.is_empty(), "no moduli")?;
        with_word!(
            out,
            W,
            detached::<W, 1>([&x], &out, |rows, out, length| {
                require_rows(rows, out.len() / length, length)?;
                self.workers.chunks(out, length, 1, |row, out| {
                    let (q, factor, offset) = limbs[row % limbs.len()];
                    W::scale(self.path, q, rows[0][row], factor, offset, out)
                });
                Ok(())
            })
        )
    }

    /// The operands are `[..., limb, term, coefficient]`.
    fn dot(
        &self,
        moduli: Vec<u64>,
        terms: usize,
        a: Any<'_>,
        b: Any<'_>,
        out: Any<'_>,
    ) -> PyResult<()> {
        require(!moduli.is_empty(), "no moduli")?;
        with_word!(
            out,
            W,
            detached::<W, 2>([&a, &b], &out, |rows, out, length| {
                require_rows(rows, out.len() / length * terms, length)?;
                self.workers.chunks(out, length, terms + 1, |row, out| {
                    let pairs: Vec<_> = (row * terms..(row + 1) * terms)
                        .map(|i| (rows[0][i], rows[1][i]))
                        .collect();
                    W::dot(self.path, true, moduli[row % moduli.len()], &pairs, 0, out)
                });
                Ok(())
            })
        )
    }

    /// `limbs` lists each result limb's modulus, matrix row and offset. No word of `x` is above `largest`.
    fn combine(
        &self,
        limbs: Vec<(u64, Vec<u64>, u64)>,
        largest: u64,
        x: Any<'_>,
        out: Any<'_>,
    ) -> PyResult<()> {
        let terms = limbs.first().map_or(0, |limb| limb.1.len());
        require(terms > 0, "no moduli")?;
        with_word!(
            out,
            W,
            detached::<W, 1>([&x], &out, |rows, out, length| {
                require_rows(rows, (out.len() / length).div_ceil(limbs.len()) * terms, length)?;
                self.workers.chunks(out, length, terms + 1, |row, out| {
                    let (q, factors, offset) = &limbs[row % limbs.len()];
                    let sources = &rows[0][row / limbs.len() * terms..][..terms];
                    let pairs: Vec<_> =
                        sources.iter().zip(factors).map(|(&x, &f)| (x, Constant(f))).collect();
                    W::dot(self.path, largest >> 30 == 0, *q, &pairs, *offset, out)
                });
                Ok(())
            })
        )
    }

    /// One limb below 2^30. The operand is `[..., root, coefficient]`, with `count` roots.
    fn expand_roots(&self, q: u64, count: usize, roots: Any<'_>, out: Any<'_>) -> PyResult<()> {
        require(u32::is_lazy(q), "the modulus must be below 2^30")?;
        detached::<u32, 1>([&roots], &out, |rows, out, length| {
            let size = (count + 1) * length;
            require(
                out.len().is_multiple_of(size),
                "the result needs one row more than the roots",
            )?;
            require_rows(rows, out.len() / size * count, length)?;
            self.workers.chunks(out, size, count, |number, out| {
                let mut out: Vec<_> = out.chunks_exact_mut(length).collect();
                pointwise::from_roots(self.path, q, &rows[0][number * count..][..count], &mut out)
            });
            Ok(())
        })
    }

    /// Rows of 64 bytes are mapped to the group, and rows of 32 bytes are decoded.
    fn ristretto_multiply(&self, inputs: Any<'_>, scalars: Any<'_>, out: Any<'_>) -> PyResult<()> {
        detached::<u8, 2>([&inputs, &scalars], &out, |rows, out, length| {
            require(
                length == 32 && rows[0].len() * 32 == out.len(),
                "one 32-byte result an input",
            )?;
            require_rows(&rows[1..], rows[0].len(), 32)?;
            group::multiply(&self.workers, &rows[0], &rows[1], out);
            Ok(())
        })
    }

    fn sha512(&self, messages: Vec<Bound<'_, PyBytes>>, out: Any<'_>) -> PyResult<()> {
        let messages: Vec<&[u8]> = messages.iter().map(|message| message.as_bytes()).collect();
        detached::<u8, 0>([], &out, |_, out, _| {
            require(out.len() == 64 * messages.len(), "one 64-byte result a message")?;
            group::sha512(&self.workers, &messages, out);
            Ok(())
        })
    }
}

/// The CPU paths that this machine has, fastest first.
#[pyfunction]
fn paths() -> Vec<&'static str> {
    Path::available().into_iter().map(|(name, _)| name).collect()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Engine, Table, paths};
}
