//! ristretto255 and SHA-512 on batches.

use curve25519_dalek::ristretto::{CompressedRistretto, RistrettoPoint};
use curve25519_dalek::scalar::Scalar;
use sha2::{Digest, Sha512};

use crate::workers::Workers;

/// Points that share one field inversion when they are encoded.
const BATCH: usize = 64;
/// The rough cost of a byte of output, in word operations.
const POINT_COST: usize = 4096;
const HASH_COST: usize = 16;

/// A valid encoding's point. Anything else stands for the identity.
fn decode(bytes: &[u8]) -> RistrettoPoint {
    let point = CompressedRistretto::from_slice(bytes).ok().and_then(|p| p.decompress());
    point.unwrap_or_default()
}

/// Multiplies each input's point by its scalar. 64-byte inputs are mapped to the group, and
/// 32-byte inputs are decoded. Every scalar has 32 bytes.
pub fn multiply(workers: &Workers, inputs: &[&[u8]], scalars: &[&[u8]], out: &mut [u8]) {
    // The batch encoder doubles, so the scalars are halved first.
    let half = Scalar::from(2u8).invert();
    workers.chunks(out, 32 * BATCH, POINT_COST, |number, out| {
        let operands = inputs.iter().zip(scalars).skip(number * BATCH).take(BATCH);
        let halves: Vec<RistrettoPoint> = operands
            .map(|(&input, &scalar)| {
                let point = input
                    .try_into()
                    .map_or_else(|_| decode(input), RistrettoPoint::from_uniform_bytes);
                let scalar = Scalar::from_bytes_mod_order(std::array::from_fn(|i| scalar[i]));
                point * (scalar * half)
            })
            .collect();
        let encodings = RistrettoPoint::double_and_compress_batch(&halves);
        for (out, encoding) in out.chunks_exact_mut(32).zip(encodings) {
            out.copy_from_slice(encoding.as_bytes());
        }
    });
}

pub fn sha512(workers: &Workers, messages: &[&[u8]], out: &mut [u8]) {
    workers.chunks(out, 64, HASH_COST, |number, out| {
        out.copy_from_slice(&Sha512::digest(messages[number]));
    });
}
