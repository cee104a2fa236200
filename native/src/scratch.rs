//! Room for a kernel's intermediate values.

use std::cell::RefCell;
use std::marker::PhantomData;

use bytemuck::Pod;

const CACHE_LINE: usize = 64;

thread_local! {
    /// Buffers that this thread is done with. Clearing a new one would be serial work.
    static SPARE: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

/// Items of any content that start on a cache line, so that no vector straddles two.
pub struct Scratch<T> {
    bytes: Vec<u8>,
    size: usize,
    item: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub fn new(count: usize) -> Self {
        let size = count * size_of::<T>();
        let spare = SPARE.with_borrow_mut(Vec::pop).filter(|s| s.len() >= size + CACHE_LINE);
        Self { bytes: spare.unwrap_or_else(|| vec![0; size + CACHE_LINE]), size, item: PhantomData }
    }

    pub fn items(&mut self) -> &mut [T] {
        let start = self.bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        bytemuck::cast_slice_mut(&mut self.bytes[start..][..self.size])
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        SPARE.with_borrow_mut(|spare| spare.push(std::mem::take(&mut self.bytes)));
    }
}
