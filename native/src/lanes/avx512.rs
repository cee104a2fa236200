//! 512-bit vectors (AVX-512 F and DQ): sixteen 32-bit lanes or eight 64-bit lanes.

use std::arch::x86_64::*;
use std::array::from_fn;

use super::x86::{cpu_proof, high_product, intrinsics};
use super::{Lanes, Products};

cpu_proof!(Avx512, "avx512f", "avx512dq", "avx2", "fma");

type V = __m512i;
/// The shuffle that copies each odd 32-bit lane down.
const DOWN: i32 = 0b11_11_01_01;

/// The lane of two joined vectors that `exchange` puts in `lane` of its result number `half`.
#[inline(always)]
fn exchange_source(count: usize, run: usize, half: usize, lane: usize) -> usize {
    let vector = if lane & run == 0 { 0 } else { count };
    vector + (lane & !run) + half * run
}

impl Lanes for Narrow {
    type Word = u32;
    type Vector = V;
    const COUNT: usize = 16;

    intrinsics! {
        fn splat(word: u32) -> V { _mm512_set1_epi32(word as i32) }
        fn load(words: &[u32]) -> V { _mm512_loadu_si512(words[..16].as_ptr().cast()) }
        fn store(words: &mut [u32], x: V) -> () {
            _mm512_storeu_si512(words[..16].as_mut_ptr().cast(), x)
        }
        fn add(a: V, b: V) -> V { _mm512_add_epi32(a, b) }
        fn sub(a: V, b: V) -> V { _mm512_sub_epi32(a, b) }
        fn reduce(x: V, bound: V) -> V { _mm512_min_epu32(x, _mm512_sub_epi32(x, bound)) }
        fn mul_low(a: V, b: V) -> V { _mm512_mullo_epi32(a, b) }
        fn mul_high(a: V, b: V) -> V {
            let odd = _mm512_mul_epu32(
                _mm512_shuffle_epi32::<DOWN>(a),
                _mm512_shuffle_epi32::<DOWN>(b),
            );
            _mm512_mask_shuffle_epi32::<DOWN>(odd, 0x5555, _mm512_mul_epu32(a, b))
        }
        fn exchange<const RUN>(a: V, b: V) -> [V; 2] {
            let first: [u32; 16] = from_fn(|lane| exchange_source(16, RUN, 0, lane) as u32);
            let second: [u32; 16] = from_fn(|lane| exchange_source(16, RUN, 1, lane) as u32);
            [
                _mm512_permutex2var_epi32(a, Narrow(()).load(&first), b),
                _mm512_permutex2var_epi32(a, Narrow(()).load(&second), b),
            ]
        }
        fn spread<const RUN>(x: V) -> V {
            let sources: [u32; 16] = from_fn(|lane| (lane / RUN) as u32);
            _mm512_permutexvar_epi32(Narrow(()).load(&sources), x)
        }
    }
}

impl Products for Narrow {
    /// The sums of the even lanes, and of the odd lanes.
    type Sum = [V; 2];

    intrinsics! {
        fn montgomery(sum: [V; 2], q: V, inverse: V) -> V {
            let even = _mm512_add_epi64(sum[0], _mm512_mul_epu32(_mm512_mul_epu32(sum[0], inverse), q));
            let odd = _mm512_add_epi64(sum[1], _mm512_mul_epu32(_mm512_mul_epu32(sum[1], inverse), q));
            _mm512_mask_shuffle_epi32::<DOWN>(odd, 0x5555, even)
        }
        fn and(a: V, b: V) -> V { _mm512_and_si512(a, b) }
        fn permute(x: V, places: V) -> V { _mm512_permutexvar_epi32(places, x) }
        fn widen(x: V) -> [V; 2] { [_mm512_maskz_mov_epi32(0x5555, x), _mm512_srli_epi64::<32>(x)] }
        fn mul_add(sum: [V; 2], a: V, b: V) -> [V; 2] {
            let odd = _mm512_mul_epu32(
                _mm512_shuffle_epi32::<DOWN>(a),
                _mm512_shuffle_epi32::<DOWN>(b),
            );
            [_mm512_add_epi64(sum[0], _mm512_mul_epu32(a, b)), _mm512_add_epi64(sum[1], odd)]
        }
    }

    #[inline(always)]
    fn halves(self, sum: [V; 2]) -> [V; 2] {
        self.exchange::<1>(sum[0], sum[1])
    }
}

impl Lanes for Wide {
    type Word = u64;
    type Vector = V;
    const COUNT: usize = 8;

    intrinsics! {
        fn splat(word: u64) -> V { _mm512_set1_epi64(word as i64) }
        fn load(words: &[u64]) -> V { _mm512_loadu_si512(words[..8].as_ptr().cast()) }
        fn store(words: &mut [u64], x: V) -> () {
            _mm512_storeu_si512(words[..8].as_mut_ptr().cast(), x)
        }
        fn add(a: V, b: V) -> V { _mm512_add_epi64(a, b) }
        fn sub(a: V, b: V) -> V { _mm512_sub_epi64(a, b) }
        fn reduce(x: V, bound: V) -> V { _mm512_min_epu64(x, _mm512_sub_epi64(x, bound)) }
        fn mul_low(a: V, b: V) -> V { _mm512_mullo_epi64(a, b) }
        fn mul_high(a: V, b: V) -> V {
            high_product!(
                a, b, _mm512_mul_epu32, _mm512_add_epi64, _mm512_srli_epi64, _mm512_slli_epi64
            )
        }
        fn exchange<const RUN>(a: V, b: V) -> [V; 2] {
            let first: [u64; 8] = from_fn(|lane| exchange_source(8, RUN, 0, lane) as u64);
            let second: [u64; 8] = from_fn(|lane| exchange_source(8, RUN, 1, lane) as u64);
            [
                _mm512_permutex2var_epi64(a, Wide(()).load(&first), b),
                _mm512_permutex2var_epi64(a, Wide(()).load(&second), b),
            ]
        }
        fn spread<const RUN>(x: V) -> V {
            let sources: [u64; 8] = from_fn(|lane| (lane / RUN) as u64);
            _mm512_permutexvar_epi64(Wide(()).load(&sources), x)
        }
    }
}
