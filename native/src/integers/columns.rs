//! Schoolbook products and Montgomery's reduction on columns of sums that are not yet carried.
//!
//! `L` numbers go side by side. The compiler turns each loop over lanes into one instruction.

/// Rows of a product that stay in registers while the other factor passes by once.
const ROWS: usize = 6;

/// One limb of each lane.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub struct Limb<const L: usize>(pub [u64; L]);

impl<const L: usize> Limb<L> {
    pub const ZERO: Self = Self([0; L]);

    #[inline(always)]
    pub fn map(mut self, other: Self, function: impl Fn(u64, u64) -> u64) -> Self {
        for lane in 0..L {
            self.0[lane] = function(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.map(other, |a, b| u64::from(a as u32) * u64::from(b as u32))
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        self.map(other, |a, b| a + b)
    }

    /// The low `bits`, and the rest.
    #[inline(always)]
    pub fn split(self, bits: usize) -> (Self, Self) {
        (self.map(self, |x, _| x & ((1 << bits) - 1)), self.map(self, |x, _| x >> bits))
    }
}

#[inline(always)]
fn add_rows<const L: usize, const W: usize>(a: &[Limb<L>; W], b: &[Limb<L>], out: &mut [Limb<L>]) {
    let (whole, rest) = out.split_at_mut(b.len());
    // Entry k is what is owed to the column k places after the current one.
    let mut owed = [Limb::ZERO; W];
    for (column, &b) in whole.iter_mut().zip(b) {
        *column = column.plus(owed[0]).plus(a[0].times(b));
        for k in 1..W {
            owed[k - 1] = owed[k].plus(a[k].times(b));
        }
    }
    for (column, owed) in rest[..W - 1].iter_mut().zip(owed) {
        *column = column.plus(owed);
    }
}

/// `out += a b`.
#[inline(always)]
pub fn add_product<const L: usize>(a: &[Limb<L>], b: &[Limb<L>], out: &mut [Limb<L>]) {
    let (blocks, rest) = a.as_chunks::<ROWS>();
    for (number, block) in blocks.iter().enumerate() {
        add_rows(block, b, &mut out[number * ROWS..]);
    }
    for (number, &row) in rest.iter().enumerate() {
        add_rows(&[row], b, &mut out[blocks.len() * ROWS + number..]);
    }
}

/// `out += a^2`, with each product off the diagonal taken once.
#[inline(always)]
pub fn add_square<const L: usize>(a: &[Limb<L>], doubled: &[Limb<L>], out: &mut [Limb<L>]) {
    for (number, block) in a.chunks(ROWS).enumerate() {
        let (start, end) = (number * ROWS, number * ROWS + block.len());
        match <&[_; ROWS]>::try_from(block) {
            Ok(block) => add_rows(block, block, &mut out[2 * start..]),
            Err(_) => add_product(block, block, &mut out[2 * start..]),
        }
        add_product(block, &doubled[end..], &mut out[start + end..]);
    }
}

/// An odd modulus in every lane, in limbs of `bits` bits.
pub struct Modulus<const L: usize> {
    pub bits: usize,
    pub limbs: Vec<Limb<L>>,
    /// -1/s mod 2^64.
    pub inverse: Limb<L>,
}

impl<const L: usize> Modulus<L> {
    /// Adds to `low` the multiple q s that clears its lower half. Then it adds R - 1 - q and `bias`
    /// to `high`, and clears that likewise. The lower halves are left undefined.
    #[inline(always)]
    pub fn reduce_both(&self, low: &mut [Limb<L>], high: &mut [Limb<L>], bias: &[Limb<L>]) {
        let n = self.limbs.len();
        for start in (0..n / ROWS).map(|block| block * ROWS) {
            self.clear::<ROWS>([&mut low[start..], &mut high[start..]], &bias[start..]);
        }
        for start in n - n % ROWS..n {
            self.clear::<1>([&mut low[start..], &mut high[start..]], &bias[start..]);
        }
    }

    /// `W` columns of both. Each quotient limb waits for the one before, so the two take turns.
    #[inline(always)]
    fn clear<const W: usize>(&self, x: [&mut [Limb<L>]; 2], bias: &[Limb<L>]) {
        let (s, bias, mask) = (&self.limbs[..W], &bias[..W], (1 << self.bits) - 1);
        let (mut q, mut carries) = ([[Limb::ZERO; W]; 2], [Limb::ZERO; 2]);
        let columns = [&x[0][..W], &x[1][..W]];
        for k in 0..W {
            for side in 0..2 {
                let mut sum = columns[side][k];
                if side == 1 {
                    sum = sum.plus(q[0][k].map(bias[k], |q, bias| (q ^ mask) + bias));
                }
                for j in 0..W {
                    if j < k {
                        sum = sum.plus(q[side][j].times(s[k - j]));
                    }
                }
                sum = sum.plus(carries[side]);
                q[side][k] = sum.times(self.inverse).split(self.bits).0;
                carries[side] = sum.plus(q[side][k].times(s[0])).split(self.bits).1;
            }
        }
        for ((x, q), carry) in x.into_iter().zip(&q).zip(carries) {
            add_rows(q, &self.limbs, x);
            x[W] = x[W].plus(carry);
        }
    }
}
