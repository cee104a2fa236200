//! What the two x86 paths share: the proof of a CPU feature, and 64-bit products from 32-bit ones.

/// Declares `$cpu`, which exists only on a CPU with the features, and its kinds of lanes.
macro_rules! cpu_proof {
    ($cpu:ident, $($feature:tt),+) => {
        #[derive(Clone, Copy)]
        pub struct $cpu(());
        #[derive(Clone, Copy)]
        pub struct Narrow(());
        #[derive(Clone, Copy)]
        pub struct Wide(());

        impl $cpu {
            pub fn detect() -> Option<Self> {
                ($(is_x86_feature_detected!($feature))&&+).then_some(Self(()))
            }

            /// Runs `work`, compiled with this path's instructions.
            #[inline(always)]
            pub fn enter<R>(self, work: impl FnOnce() -> R) -> R {
                $(#[target_feature(enable = $feature)])+
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: `self` comes only from `detect`, which saw these features.
                unsafe { enabled(work) }
            }

            pub fn narrow(self) -> Narrow {
                Narrow(())
            }

            pub fn wide(self) -> Wide {
                Wide(())
            }

            pub fn quads(self) -> super::avx2::Fused {
                super::avx2::Fused(())
            }
        }
    };
}

/// Defines methods whose bodies are intrinsics.
macro_rules! intrinsics {
    ($(fn $name:ident $(<const $run:ident>)? ($($arg:ident: $type:ty),*) -> $result:ty $body:block)+) => {$(
        #[inline(always)]
        fn $name $(<const $run: usize>)? (self, $($arg: $type),*) -> $result {
            // SAFETY: `self` proves that the CPU has these instructions. The bodies that touch
            // memory first cut their slice to one vector, which checks its length.
            unsafe { $body }
        }
    )+};
}

/// The high 64 bits of 64-bit products, by schoolbook multiplication of halves.
macro_rules! high_product {
    ($a:ident, $b:ident, $mul:ident, $add:ident, $right:ident, $left:ident) => {{
        let (a_high, b_high) = ($right::<32>($a), $right::<32>($b));
        let first = $add($mul(a_high, $b), $right::<32>($mul($a, $b)));
        let second = $add($mul($a, b_high), $right::<32>($left::<32>(first)));
        $add($add($mul(a_high, b_high), $right::<32>(first)), $right::<32>(second))
    }};
}

pub(super) use {cpu_proof, high_product, intrinsics};
