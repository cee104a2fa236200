//! Pointwise kernels on one row. Each has a vector form for lazy moduli and a scalar form for all.

use std::hint::black_box;

use crate::lanes::{Factor, Lanes, Path, Products, Word, with_lanes};
use crate::modulus::Modulus;

/// The right-hand factor of a term in a sum of products. It is below the modulus.
pub trait Operand<W: Word>: Copy {
    fn word(self, column: usize) -> u64;
    fn vector<L: Lanes<Word = W>>(self, lanes: L, column: usize) -> L::Vector;
}

impl<W: Word> Operand<W> for &[W] {
    #[inline(always)]
    fn word(self, column: usize) -> u64 {
        self[column].into()
    }
    #[inline(always)]
    fn vector<L: Lanes<Word = W>>(self, lanes: L, column: usize) -> L::Vector {
        lanes.load(&self[column..])
    }
}

/// The same factor in every column.
#[derive(Clone, Copy)]
pub struct Constant(pub u64);

impl<W: Word> Operand<W> for Constant {
    #[inline(always)]
    fn word(self, _: usize) -> u64 {
        self.0
    }
    #[inline(always)]
    fn vector<L: Lanes<Word = W>>(self, lanes: L, _: usize) -> L::Vector {
        lanes.splat(W::truncate(self.0))
    }
}

/// The kernels that exist for both word sizes.
pub trait Pointwise: Word {
    fn add<const NEGATE: bool>(path: Path, q: u64, a: &[Self], b: &[Self], out: &mut [Self]);
    fn scale(path: Path, q: u64, x: &[Self], factor: u64, offset: u64, out: &mut [Self]);
}

macro_rules! pointwise {
    ($word:ty, $width:ident) => {
        impl Pointwise for $word {
            fn add<const NEGATE: bool>(
                path: Path,
                q: u64,
                a: &[Self],
                b: &[Self],
                out: &mut [Self],
            ) {
                if Self::is_lazy(q) {
                    let path = path.for_length(out.len());
                    return with_lanes!(path, $width, |l| add_vectors::<_, NEGATE>(
                        l, q, a, b, out
                    ));
                }
                let m = Modulus::new(q);
                for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
                    let (a, b) = (Into::<u64>::into(a), Into::<u64>::into(b));
                    *out = Self::truncate(if NEGATE { m.sub(a, b) } else { m.add(a, b) });
                }
            }

            fn scale(path: Path, q: u64, x: &[Self], factor: u64, offset: u64, out: &mut [Self]) {
                if Self::is_lazy(q) {
                    let path = path.for_length(out.len());
                    with_lanes!(path, $width, |l| scale_vectors(l, q, x, factor, offset, out))
                } else {
                    dot_scalar(q, &[(x, Constant(factor))], offset, out)
                }
            }
        }
    };
}
pointwise!(u32, narrow);
pointwise!(u64, wide);

#[inline(always)]
fn add_vectors<L: Lanes, const NEGATE: bool>(
    l: L,
    q: u64,
    a: &[L::Word],
    b: &[L::Word],
    out: &mut [L::Word],
) {
    let q = l.splat(Word::truncate(q));
    let operands = a.chunks_exact(L::COUNT).zip(b.chunks_exact(L::COUNT));
    for (out, (a, b)) in out.chunks_exact_mut(L::COUNT).zip(operands) {
        let b = if NEGATE { l.sub(q, l.load(b)) } else { l.load(b) };
        l.store(out, l.reduce(l.add(l.load(a), b), q));
    }
}

#[inline(always)]
fn scale_vectors<L: Lanes>(
    l: L,
    q: u64,
    x: &[L::Word],
    factor: u64,
    offset: u64,
    out: &mut [L::Word],
) {
    let (factor, offset) = (l.factor(factor, q), l.splat(Word::truncate(offset)));
    let q = l.splat(Word::truncate(q));
    for (out, x) in out.chunks_exact_mut(L::COUNT).zip(x.chunks_exact(L::COUNT)) {
        let product = l.reduce(l.mul_lazy(l.load(x), factor, q), q);
        l.store(out, l.reduce(l.add(product, offset), q));
    }
}

/// A word size's best sum of products. `lazy` says that every left factor is below 2^30.
pub trait Dot: Word {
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

/// `out = offset + sum(a b) mod q`, for any words `a` and any modulus.
fn dot_scalar<W: Word, B: Operand<W>>(q: u64, terms: &[(&[W], B)], offset: u64, out: &mut [W]) {
    let m = Modulus::new(q);
    out.fill(W::truncate(offset));
    for &(a, b) in terms {
        for (column, (out, &a)) in out.iter_mut().zip(a).enumerate() {
            *out = W::truncate(m.add((*out).into(), m.mul(a.into(), b.word(column))));
        }
    }
}

/// `out = offset + sum(a b) mod q`, where `q` and every `a` are below 2^30.
pub fn dot_lazy<B: Operand<u32>>(
    path: Path,
    q: u64,
    terms: &[(&[u32], B)],
    offset: u64,
    out: &mut [u32],
) {
    dot_from(path, q, terms, Some(offset as u32), out)
}

/// As `dot_lazy`. Without a `start`, the products are added to `out`.
pub fn dot_from<B: Operand<u32>>(
    path: Path,
    q: u64,
    terms: &[(&[u32], B)],
    mut start: Option<u32>,
    out: &mut [u32],
) {
    // Up to fifteen products below 2^60 fit a sum. Fewer rows at once suit the prefetcher.
    const GROUP: usize = 8;
    let path = path.for_length(out.len());
    for group in terms.chunks(GROUP) {
        macro_rules! unrolled {
            ($($count:literal)+) => {
                match group.len() {
                    $($count => with_lanes!(path, narrow, |l| {
                        dot_vectors::<_, B, $count>(l, q, group, start, out)
                    }),)+
                    _ => unreachable!("a group has 1 to {GROUP} terms"),
                }
            };
        }
        unrolled!(1 2 3 4 5 6 7 8);
        start = None;
    }
}

/// Adds `TERMS` products to `start`, or to `out` if there is no `start`.
#[inline(always)]
fn dot_vectors<L: Products, B: Operand<u32>, const TERMS: usize>(
    l: L,
    q: u64,
    terms: &[(&[u32], B)],
    start: Option<u32>,
    out: &mut [u32],
) {
    let terms: [_; TERMS] = std::array::from_fn(|term| terms[term]);
    let reduce = reduce_sum(l, q);
    for (number, out) in out.chunks_exact_mut(L::COUNT).enumerate() {
        let column = number * L::COUNT;
        let mut sum = l.widen(match start {
            Some(offset) => l.splat(offset),
            None => l.load(out),
        });
        for (a, b) in terms {
            sum = l.mul_add(sum, l.load(&a[column..]), b.vector(l, column));
        }
        l.store(out, reduce(sum));
    }
}

/// The full reduction of any 64-bit sums modulo `q < 2^30`.
#[inline(always)]
fn reduce_sum<L: Products>(l: L, q: u64) -> impl Fn(L::Sum) -> L::Vector {
    let (one, carry) = (l.factor(1, q), l.factor((1 << 32) % q, q));
    let (twice_q, q) = (l.splat(2 * q as u32), l.splat(q as u32));
    #[inline(always)]
    move |sum| {
        let [low, high] = l.halves(sum);
        let low = l.sub(low, l.mul_low(l.mul_high(low, one.companion), q));
        let total = l.add(low, l.mul_lazy(high, carry, q));
        l.reduce(l.reduce(total, twice_q), q)
    }
}

/// Column by column, the coefficients of the product of (X - root), lowest first. Needs q < 2^30.
pub fn from_roots(path: Path, q: u64, roots: &[&[u32]], out: &mut [&mut [u32]]) {
    let path = path.for_length(out[0].len());
    with_lanes!(path, narrow, |l| from_roots_vectors(l, q, roots, out))
}

#[inline(always)]
fn from_roots_vectors<L: Lanes<Word = u32>>(
    l: L,
    q: u64,
    roots: &[&[u32]],
    out: &mut [&mut [u32]],
) {
    let (modulus, twice_q) = (l.splat(q as u32), l.splat(2 * q as u32));
    let mut companions = vec![0; L::COUNT];
    // Highest first, each in [0, 2q).
    let mut coefficients = Vec::with_capacity(out.len());
    for column in (0..out[0].len()).step_by(L::COUNT) {
        coefficients.clear();
        coefficients.push(l.splat(1));
        for root in roots {
            for (companion, &root) in companions.iter_mut().zip(&root[column..]) {
                *companion = u32::companion(root.into(), q);
            }
            let root = Factor { value: l.load(&root[column..]), companion: l.load(&companions) };
            coefficients.push(l.splat(0));
            let mut higher = l.splat(0);
            for coefficient in &mut coefficients {
                let product = l.mul_lazy(higher, root, modulus);
                higher = *coefficient;
                *coefficient = l.reduce(l.sub(l.add(higher, twice_q), product), twice_q);
            }
        }
        for (row, &coefficient) in out.iter_mut().zip(coefficients.iter().rev()) {
            l.store(&mut row[column..], l.reduce(coefficient, modulus));
        }
    }
}

/// `count` lazy products, in enough independent chains to hide their latency.
#[inline(always)]
pub fn spin_products<L: Lanes<Word = u32>>(l: L, count: usize) {
    const CHAINS: usize = 10;
    let (w, q) = black_box((12345, (1 << 30) - 35));
    let (factor, q) = black_box((l.factor(w, q), l.splat(q as u32)));
    let mut chains = black_box([q; CHAINS]);
    for _ in 0..count / (CHAINS * L::COUNT) {
        for x in &mut chains {
            *x = l.mul_lazy(*x, factor, q);
        }
    }
    black_box(chains);
}
