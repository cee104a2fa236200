//! Scalar arithmetic for any modulus up to 2^64, for the cases that lazy vectors do not cover.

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
        a.wrapping_sub(b).wrapping_add(if a < b { self.q } else { 0 })
    }

    /// `a b mod q` for any word `a` and `b < q`: Möller and Granlund's division by an invariant.
    #[inline(always)]
    pub fn mul(self, a: u64, b: u64) -> u64 {
        let divisor = self.q << self.shift;
        let product = u128::from(a) * u128::from(b << self.shift);
        let estimate = (u128::from(self.reciprocal) * (product >> 64)).wrapping_add(product);
        let quotient = ((estimate >> 64) as u64).wrapping_add(1);
        let mut rest = (product as u64).wrapping_sub(quotient.wrapping_mul(divisor));
        if rest > estimate as u64 {
            rest = rest.wrapping_add(divisor);
        }
        if rest >= divisor {
            rest -= divisor;
        }
        rest >> self.shift
    }
}
