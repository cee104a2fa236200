//! Products of 64-bit polynomials over GF(2), on the CPU's own instruction where it has one.

pub trait Carryless: Copy {
    fn product(self, a: u64, b: u64) -> u128;
}

/// Work that is compiled once for each kind of multiplier.
pub trait Work {
    fn run(self, multiplier: impl Carryless);
}

#[derive(Clone, Copy)]
struct Portable;

impl Carryless for Portable {
    #[inline(always)]
    fn product(self, a: u64, b: u64) -> u128 {
        (0..64).fold(0, |sum, bit| sum ^ (u128::from(a * (b >> bit & 1)) << bit))
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
mod x86 {
    use std::arch::x86_64::{__m128i, _mm_clmulepi64_si128, _mm_cvtsi64_si128};

    use super::{Carryless, Work};

    /// A value of this type proves that the CPU has PCLMULQDQ.
    #[derive(Clone, Copy)]
    pub struct Clmul(());

    impl Carryless for Clmul {
        #[inline(always)]
        fn product(self, a: u64, b: u64) -> u128 {
            // SAFETY: `self` proves the instruction, and both types are 128 plain bits.
            unsafe {
                let (a, b) = (_mm_cvtsi64_si128(a as i64), _mm_cvtsi64_si128(b as i64));
                std::mem::transmute::<__m128i, u128>(_mm_clmulepi64_si128::<0>(a, b))
            }
        }
    }

    impl Clmul {
        pub fn detect() -> Option<Self> {
            is_x86_feature_detected!("pclmulqdq").then_some(Self(()))
        }

        pub fn run(self, work: impl Work) {
            #[target_feature(enable = "pclmulqdq")]
            fn enabled(multiplier: Clmul, work: impl Work) {
                work.run(multiplier)
            }
            // SAFETY: `self` proves the instruction.
            unsafe { enabled(self, work) }
        }
    }
}

pub fn run(portable: bool, work: impl Work) {
    #[cfg(target_arch = "x86_64")]
    if let Some(multiplier) = x86::Clmul::detect().filter(|_| !portable) {
        return multiplier.run(work);
    }
    let _ = portable;
    work.run(Portable)
}
