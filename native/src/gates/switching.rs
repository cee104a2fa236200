//! The sum behind an LWE key switch on the torus.

use crate::lanes::{Path, with_lanes};

/// `digits` are signed, in two's complement. See the kernel `lwe_key_switch` for the two key forms.
pub fn sum_entries(path: Path, key: &[u32], multiples: usize, digits: &[u32], out: &mut [u32]) {
    let length = out.len();
    out.fill(0);
    with_lanes!(path, narrow, |_l| {
        for (entries, &digit) in key.chunks_exact(multiples * length).zip(digits) {
            let (entry, factor) = match (digit as i32, multiples) {
                (0, _) => continue,
                (_, 1) => (0, digit),
                (signed, _) => (signed.unsigned_abs() as usize - 1, signed.signum() as u32),
            };
            for (out, &word) in out.iter_mut().zip(&entries[entry * length..]) {
                *out = out.wrapping_add(word.wrapping_mul(factor));
            }
        }
    })
}
