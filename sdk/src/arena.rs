//! Serves a call's first allocations from memory that the instance starts with.
//!
//! The usual allocator begins by growing the memory, which costs the host two system calls in every call.
#![allow(unsafe_code)]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::UnsafeCell,
    ops::BitAnd,
    sync::atomic::{
        AtomicUsize,
        Ordering::{AcqRel, Acquire},
    },
};

/// Pages that a call doesn't touch cost nothing.
const SIZE: usize = 256 << 10;

struct Arena {
    bytes: UnsafeCell<[u8; SIZE]>,
    used: AtomicUsize,
}

#[cfg_attr(target_arch = "wasm32", global_allocator)]
static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; SIZE]), used: AtomicUsize::new(0) };

// SAFETY: the bytes are reached only through blocks, which never overlap.
unsafe impl Sync for Arena {}

// SAFETY: blocks are aligned, lie within `bytes` and never overlap, since `used` is past every live one. The rest is `System`'s.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let base = self.bytes.get().cast::<u8>();
        let start =
            |used: usize| used + base.wrapping_add(used).addr().wrapping_neg().bitand(layout.align() - 1);
        let end = |used| start(used).checked_add(layout.size()).filter(|end| *end <= SIZE);
        match self.used.fetch_update(AcqRel, Acquire, end) {
            Ok(used) => base.wrapping_add(start(used)),
            // SAFETY: the caller's promises about `layout` are passed on.
            Err(_) => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if self.holds(block) {
            self.resize_last(block, layout.size(), 0);
        } else {
            // SAFETY: a block from outside the arena is one of `System`'s.
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above. The caller promises that `size` makes a valid layout, and a new block overlaps no other.
        unsafe {
            if !self.holds(block) {
                return System.realloc(block, layout, size);
            } else if self.resize_last(block, layout.size(), size) {
                return block;
            }
            let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, size.min(layout.size()));
            }
            new
        }
    }
}

impl Arena {
    /// Gives the block a `new` size, if no other follows it. That keeps the pages few which the host has to reset.
    fn resize_last(&self, block: *mut u8, old: usize, new: usize) -> bool {
        let start = block.addr() - self.bytes.get().addr();
        new <= SIZE - start && self.used.compare_exchange(start + old, start + new, AcqRel, Acquire).is_ok()
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.bytes.get().addr()) < SIZE
    }
}

#[test]
fn blocks_are_aligned_and_keep_their_bytes_past_the_arenas_end() {
    let blocks = (0..200).map(|number: u8| {
        let layout = Layout::from_size_align(999, 1 << (number % 8)).unwrap();
        // SAFETY: each block is used within its size, and freed once below.
        unsafe {
            let block = ARENA.alloc(layout);
            block.write_bytes(number, 999);
            // Every other block is the last when it grows, and a freed one is used again.
            let next = ARENA.alloc(layout);
            next.write_bytes(!number, 999);
            if number.is_multiple_of(2) {
                ARENA.dealloc(next, layout);
            }
            (ARENA.realloc(block, layout, 2000), layout.align(), number)
        }
    });
    let blocks: Vec<_> = blocks.collect();
    assert!(ARENA.holds(blocks[0].0) && !ARENA.holds(blocks[199].0));
    for (block, align, number) in blocks {
        // SAFETY: as above.
        unsafe {
            assert!(block.addr() % align == 0 && std::slice::from_raw_parts(block, 999) == [number; 999]);
            ARENA.dealloc(block, Layout::from_size_align(2000, align).unwrap());
        }
    }
}
