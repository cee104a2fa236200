//! Spreads independent tasks over threads, when there is enough work to pay for it.

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};

/// Waking the pool costs about as much as this many word operations.
const WORTHWHILE: usize = 1 << 18;

pub struct Workers {
    pool: Option<ThreadPool>,
    /// A forked child inherits the pool without its threads, so it works alone.
    owner: u32,
}

impl Workers {
    pub fn new(threads: usize) -> Result<Self, ThreadPoolBuildError> {
        let pool = (threads > 1).then(|| ThreadPoolBuilder::new().num_threads(threads).build());
        Ok(Self { pool: pool.transpose()?, owner: std::process::id() })
    }

    /// How many of `count` ciphertexts share a task, and so the keys in its cache.
    pub fn share(&self, count: usize) -> usize {
        const MOST: usize = 8;
        let threads = self.pool.as_ref().map_or(1, ThreadPool::current_num_threads);
        count.div_ceil(threads * count.div_ceil(threads * MOST).max(1)).max(1)
    }

    /// Calls `work(number, chunk)` on each chunk of `size` items, at `cost` operations an item.
    pub fn chunks<T: Send>(
        &self,
        items: &mut [T],
        size: usize,
        cost: usize,
        work: impl Fn(usize, &mut [T]) + Sync,
    ) {
        let task = |(number, chunk)| work(number, chunk);
        let large = items.len() > size && items.len().saturating_mul(cost) >= WORTHWHILE;
        match &self.pool {
            Some(pool) if large && self.owner == std::process::id() => {
                pool.install(|| items.par_chunks_mut(size).enumerate().for_each(task))
            }
            _ => items.chunks_mut(size.max(1)).enumerate().for_each(task),
        }
    }
}
