//! The kernels of `fhe_accel.kernels.slots`, for moduli below 2^30.

use pyo3::prelude::*;

use crate::Engine;
use crate::arrays::{Any, detached, require_rows};
use crate::failures::require;
use crate::lanes::{Lanes, Products, Word, with_lanes};
use crate::ntt::Table;
use crate::pointwise::{Constant, Pointwise, dot_from};
use crate::scratch::Scratch;
use crate::weighted::Weighted;

/// Columns of a sum that are done at once, so that its shared operands stay in cache.
const BLOCK: usize = 2048;
/// Words between rows of digits. A power-of-two stride would put them all in one cache set.
const SKEW: usize = 80;

/// An operand row, its table, and the factor and offset that make a digit of its coefficients.
#[derive(FromPyObject)]
struct Source(usize, Py<Table>, u64, u64);

/// A result limb: the transform of a sum of the digits, plus a multiple of an operand row.
#[derive(FromPyObject)]
struct Target(Py<Table>, Option<Weighted>, Option<(usize, u64)>);

/// A base conversion between inverse and forward transforms: one digit of ModUp, or a Rescale.
#[pyclass(frozen, module = "fhe_accel.backends._native.slots")]
pub struct Lift {
    sources: Vec<Source>,
    /// A sum that joins the digits.
    guard: Option<Weighted>,
    targets: Vec<Target>,
}

#[pymethods]
impl Lift {
    #[new]
    fn new(sources: Vec<Source>, guard: Option<Weighted>, targets: Vec<Target>) -> PyResult<Self> {
        let lift = Self { sources, guard, targets };
        require(lift.tables().all(|t| u32::is_lazy(t.q())), "needs moduli below 2^30")?;
        Ok(lift)
    }

    /// One polynomial.
    fn apply(&self, engine: &Engine, x: Any<'_>, out: Any<'_>) -> PyResult<()> {
        detached::<u32, 1>([&x], &out, |rows, out, length| {
            let own = self.targets.iter().filter_map(|target| Some(target.2?.0));
            let mut used = self.sources.iter().map(|source| source.0).chain(own);
            require(used.all(|row| row < rows[0].len()), "the operand has too few limbs")?;
            require_rows(rows, rows[0].len(), length)?;
            require(out.len() == self.targets.len() * length, "one result row a target")?;
            require(self.tables().all(|t| t.degree == length), "a table has another degree")?;
            self.run(engine, &rows[0], out, length);
            Ok(())
        })
    }
}

impl Lift {
    fn tables(&self) -> impl Iterator<Item = &Table> {
        let sources = self.sources.iter().map(|source| source.1.get());
        sources.chain(self.targets.iter().map(|target| target.0.get()))
    }

    fn run(&self, engine: &Engine, x: &[&[u32]], out: &mut [u32], length: usize) {
        let (path, stride, cost) = (engine.path, length + SKEW, length.ilog2() as usize);
        let count = self.sources.len() + usize::from(self.guard.is_some());
        let mut scratch = Scratch::new(count * stride);
        let (plain, guard) = scratch.items().split_at_mut(self.sources.len() * stride);
        engine.workers.chunks(plain, stride, cost, |number, digit| {
            // The transform is linear, so the factor goes in with the copy. The offset cannot.
            let Source(row, table, factor, offset) = &self.sources[number];
            let (table, digit) = (table.get(), &mut digit[..length]);
            u32::scale(path, table.q(), x[*row], *factor, 0, digit);
            table.transform::<u32, false>(path, digit);
            let path = path.for_length(length);
            with_lanes!(path, narrow, |l| add_constant(l, table.q(), *offset, digit));
        });
        let mut digits: Vec<_> = plain.chunks(stride).map(|digit| &digit[..length]).collect();
        if let Some(sum) = &self.guard {
            engine.workers.chunks(&mut guard[..length], BLOCK, digits.len(), |number, out| {
                let columns: Vec<_> = digits.iter().map(|digit| &digit[number * BLOCK..]).collect();
                sum.apply(path, &columns, out)
            });
            digits.push(&guard[..length]);
        }
        engine.workers.chunks(out, length, cost, |limb, out| {
            let Target(table, sum, own) = &self.targets[limb];
            let (table, q) = (table.get(), table.get().q());
            if let Some(sum) = sum {
                sum.apply(path, &digits, out);
                table.transform::<u32, true>(path, out);
            }
            match (sum, *own) {
                (Some(_), Some((row, f))) => dot_from(path, q, &[(x[row], Constant(f))], None, out),
                (None, Some((row, 1))) => out.copy_from_slice(x[row]),
                (None, Some((row, f))) => u32::scale(path, q, x[row], f, 0, out),
                (None, None) => out.fill(0),
                (Some(_), None) => (),
            }
        });
    }
}

#[inline(always)]
fn add_constant<L: Lanes<Word = u32>>(l: L, q: u64, constant: u64, x: &mut [u32]) {
    let (q, constant) = (l.splat(q as u32), l.splat(constant as u32));
    for words in x.chunks_exact_mut(L::COUNT) {
        l.store(words, l.reduce(l.add(l.load(words), constant), q));
    }
}

#[inline(always)]
fn gather_vectors<L: Products>(l: L, sources: &[u32], x: &[u32], out: &mut [u32]) {
    for (out, sources) in out.chunks_exact_mut(L::COUNT).zip(sources.chunks_exact(L::COUNT)) {
        let start = sources[0] as usize & (x.len() - L::COUNT);
        l.store(out, l.permute(l.load(&x[start..]), l.load(sources)));
    }
}

/// out[i] = x[sources[i]] in every row, for an automorphism in bit-reversed order. That takes each
/// aligned run of 2^k words from one such run, so a vector needs one load.
#[pyfunction]
fn gather(engine: &Engine, sources: Any<'_>, x: Any<'_>, out: Any<'_>) -> PyResult<()> {
    detached::<u32, 2>([&sources, &x], &out, |rows, out, length| {
        require_rows(&rows[..1], 1, length)?;
        require_rows(&rows[1..], out.len() / length, length)?;
        require(length.is_power_of_two(), "the length must be a power of two")?;
        engine.workers.chunks(out, length, 2, |row, out| {
            let path = engine.path.for_length(length);
            with_lanes!(path, narrow, |l| gather_vectors(l, rows[0][0], rows[1][row], out))
        });
        Ok(())
    })
}

/// The operands are `[term, limb]`, `[term, 2, limb]` and `[part, limb]` rows, and the result is
/// `[limb, 2]` rows.
#[pyfunction]
fn inner_product(
    engine: &Engine,
    moduli: Vec<u64>,
    weights: Any<'_>,
    ciphertexts: Any<'_>,
    addend: Any<'_>,
    out: Any<'_>,
) -> PyResult<()> {
    let limbs = moduli.len();
    require(limbs > 0 && moduli.iter().all(|&q| u32::is_lazy(q)), "needs moduli below 2^30")?;
    detached::<u32, 3>([&weights, &ciphertexts, &addend], &out, |rows, out, length| {
        let terms = rows[0].len() / limbs;
        require(out.len() == 2 * limbs * length, "two result rows a limb")?;
        require_rows(&rows[..1], terms * limbs, length)?;
        require_rows(&rows[1..2], 2 * terms * limbs, length)?;
        require(rows[2].iter().all(|row| row.len() == length), "the addend has another length")?;
        engine.workers.chunks(out, 2 * length, terms + 1, |limb, out| {
            let mut pairs = Vec::with_capacity(terms);
            for start in (0..length).step_by(BLOCK) {
                let columns = start..length.min(start + BLOCK);
                let block = |operand: usize, index: usize| {
                    &rows[operand][index * limbs + limb][columns.clone()]
                };
                for (part, out) in out.chunks_mut(length).enumerate() {
                    let out = &mut out[columns.clone()];
                    let has_addend = part * limbs + limb < rows[2].len();
                    if has_addend {
                        out.copy_from_slice(block(2, part));
                    }
                    pairs.clear();
                    pairs.extend((0..terms).map(|t| (block(0, t), block(1, 2 * t + part))));
                    dot_from(engine.path, moduli[limb], &pairs, (!has_addend).then_some(0), out);
                }
            }
        });
        Ok(())
    })
}

#[pymodule(name = "slots", submodule)]
pub mod python {
    #[pymodule_export]
    use super::{Lift, gather, inner_product};
}
