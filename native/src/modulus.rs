//! Scalar arithmetic for any modulus up to 2^64, for the cases that lazy vectors do not cover.

use std::hint::select_unpredictable as select;

const GOLDILOCKS: u64 = 0xffff_ffff_0000_0001;

#[derive(Clone, Copy)]
pub struct Modulus {
    /// The modulus; zero stands for 2^64.
    pub q: u64,
    shift: u32,
    reciprocal: u64,
}

impl Modulus {
    pub fn new(q: u64) -> Self {
        let shift = q.leading_zeros() % 64;
        let reciprocal = u128::MAX.checked_div((q << shift).into()).unwrap_or(0) as u64;
        Self { q, shift, reciprocal }
    }

    #[inline(always)]
    pub fn add(self, a: u64, b: u64) -> u64 {
        self.sub(a, self.q.wrapping_sub(b))
    }

    #[inline(always)]
    pub fn sub(self, a: u64, b: u64) -> u64 {
        a.wrapping_sub(b).wrapping_add(select(a < b, self.q, 0))
    }

    /// `a b mod q` for any word `a` and `b < q`: Möller and Granlund's division by an invariant.
    #[inline(always)]
    pub fn mul(self, a: u64, b: u64) -> u64 {
        if self.q == GOLDILOCKS {
            return self.goldilocks(u128::from(a) * u128::from(b));
        }
        if self.q & self.q.wrapping_sub(1) == 0 {
            return a.wrapping_mul(b) & self.q.wrapping_sub(1);
        }
        let divisor = self.q << self.shift;
        let product = u128::from(a) * u128::from(b << self.shift);
        let estimate = (u128::from(self.reciprocal) * (product >> 64)).wrapping_add(product);
        let quotient = ((estimate >> 64) as u64).wrapping_add(1);
        let mut rest = (product as u64).wrapping_sub(quotient.wrapping_mul(divisor));
        rest = rest.wrapping_add(select(rest > estimate as u64, divisor, 0));
        if rest >= divisor {
            rest -= divisor;
        }
        rest >> self.shift
    }

    /// 2^64 is 2^32 - 1 there, and 2^96 is -1.
    #[inline(always)]
    fn goldilocks(self, z: u128) -> u64 {
        const CARRY: u64 = u32::MAX as u64;
        let (low, high) = (z as u64, (z >> 64) as u64);
        let (less, borrowed) = low.overflowing_sub(high >> 32);
        let less = less.wrapping_sub(select(borrowed, CARRY, 0));
        let (sum, carried) = less.overflowing_add((high & CARRY) * CARRY);
        sum.wrapping_add(select(carried | (sum >= GOLDILOCKS), CARRY, 0))
    }
}
