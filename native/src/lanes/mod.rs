//! Vectors of words, and the one place that picks a CPU path.
//!
//! Each algorithm is written once against [`Lanes`]. A value of a vector path's type proves that
//! the CPU has that path, so the algorithms hold no `unsafe` code.

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
pub mod avx512;
pub mod portable;
pub mod quads;
#[cfg(target_arch = "x86_64")]
mod x86;

/// An unsigned machine word that holds one residue.
pub trait Word: bytemuck::Pod + Default + Send + Sync + Into<u64> {
    const BITS: u32;

    fn truncate(value: u64) -> Self;

    /// Whether 4q fits the word, which every lazy reduction relies on.
    fn is_lazy(q: u64) -> bool {
        q != 0 && q >> (Self::BITS - 2) == 0
    }

    /// Shoup's companion of `w < q`: floor(w 2^BITS / q).
    fn companion(w: u64, q: u64) -> Self;
}

impl Word for u32 {
    const BITS: u32 = 32;

    fn truncate(value: u64) -> Self {
        value as u32
    }

    fn companion(w: u64, q: u64) -> Self {
        ((w << 32) / q) as u32
    }
}

impl Word for u64 {
    const BITS: u32 = 64;

    fn truncate(value: u64) -> Self {
        value
    }

    fn companion(w: u64, q: u64) -> Self {
        ((u128::from(w) << 64) / u128::from(q)) as u64
    }
}

/// Wrapping arithmetic on `COUNT` words at once.
pub trait Lanes: Copy {
    type Word: Word;
    type Vector: Copy;
    const COUNT: usize;

    fn splat(self, word: Self::Word) -> Self::Vector;
    /// Reads the first `COUNT` words. Panics on a shorter slice.
    fn load(self, words: &[Self::Word]) -> Self::Vector;
    /// Writes the first `COUNT` words. Panics on a shorter slice.
    fn store(self, words: &mut [Self::Word], x: Self::Vector);
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Brings `x` from [0, 2 bound) to [0, bound), for a bound below 2^(BITS-1).
    fn reduce(self, x: Self::Vector, bound: Self::Vector) -> Self::Vector;
    fn mul_low(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul_high(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Swaps the odd runs of `RUN` lanes in `a` with the even runs in `b`. Its own inverse.
    fn exchange<const RUN: usize>(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// Lane i of the result is lane i / `RUN` of `x`.
    fn spread<const RUN: usize>(self, x: Self::Vector) -> Self::Vector;

    /// Any `x` times a constant, modulo q, in [0, 2q).
    #[inline(always)]
    fn mul_lazy(self, x: Self::Vector, by: Factor<Self::Vector>, q: Self::Vector) -> Self::Vector {
        let quotient = self.mul_high(x, by.companion);
        self.sub(self.mul_low(x, by.value), self.mul_low(quotient, q))
    }

    #[inline(always)]
    fn factor(self, w: u64, q: u64) -> Factor<Self::Vector> {
        Factor {
            value: self.splat(Word::truncate(w)),
            companion: self.splat(Word::companion(w, q)),
        }
    }
}

/// Sums of full 64-bit products of 32-bit lanes.
pub trait Products: Lanes<Word = u32> {
    type Sum: Copy;

    fn widen(self, x: Self::Vector) -> Self::Sum;
    fn mul_add(self, sum: Self::Sum, a: Self::Vector, b: Self::Vector) -> Self::Sum;
    /// Lane i of the result is lane `places[i] mod COUNT` of `x`.
    fn permute(self, x: Self::Vector, places: Self::Vector) -> Self::Vector;
    /// (sum + m q) / 2^32, for the m below 2^32 that makes it exact. `inverse` is -1/q mod 2^32.
    fn montgomery(self, sum: Self::Sum, q: Self::Vector, inverse: Self::Vector) -> Self::Vector;
    fn and(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The low and the high halves of each sum.
    fn halves(self, sum: Self::Sum) -> [Self::Vector; 2];
}

/// A multiplier with its Shoup companion.
#[derive(Clone, Copy)]
pub struct Factor<V> {
    pub value: V,
    pub companion: V,
}

#[derive(Clone, Copy)]
pub enum Path {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    Portable,
}

impl Path {
    /// The paths that this CPU has, fastest first.
    pub fn available() -> Vec<(&'static str, Path)> {
        let paths = [
            #[cfg(target_arch = "x86_64")]
            ("avx512", avx512::Avx512::detect().map(Path::Avx512)),
            #[cfg(target_arch = "x86_64")]
            ("avx2", avx2::Avx2::detect().map(Path::Avx2)),
            ("portable", Some(Path::Portable)),
        ];
        let present = |(name, path): (_, Option<Path>)| Some((name, path?));
        paths.into_iter().filter_map(present).collect()
    }

    /// This path, if rows of `length` words fill pairs of its vectors; else the portable one.
    pub fn for_length(self, length: usize) -> Path {
        const WIDEST_PAIR: usize = 32;
        if length.is_multiple_of(WIDEST_PAIR) { self } else { Path::Portable }
    }
}

/// Evaluates `$body` with `$lanes` bound to the path's `narrow` (u32), `wide` (u64) or `quads` lanes.
/// Whatever `$body` calls must be `#[inline(always)]` to be compiled for that path.
macro_rules! with_lanes {
    ($path:expr, $width:ident, |$lanes:ident| $body:expr) => {
        match $path {
            #[cfg(target_arch = "x86_64")]
            $crate::lanes::Path::Avx512(cpu) => cpu.enter(
                #[inline(always)]
                || {
                    let $lanes = cpu.$width();
                    $body
                },
            ),
            #[cfg(target_arch = "x86_64")]
            $crate::lanes::Path::Avx2(cpu) => cpu.enter(
                #[inline(always)]
                || {
                    let $lanes = cpu.$width();
                    $body
                },
            ),
            $crate::lanes::Path::Portable => {
                let $lanes = $crate::lanes::portable::$width();
                $body
            }
        }
    };
}
pub(crate) use with_lanes;
