//! The edge counters that `scripts/rustc-with-coverage` compiles into the embedded clients.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::Relaxed};

static START: AtomicPtr<u8> = AtomicPtr::new(std::ptr::dangling_mut());
static LEN: AtomicUsize = AtomicUsize::new(0);

/// LLVM calls this before `main`, with the bounds of the one section that holds every counter.
#[unsafe(no_mangle)]
extern "C" fn __sanitizer_cov_8bit_counters_init(start: *mut u8, end: *mut u8) {
    START.store(start, Relaxed);
    LEN.store(end.addr() - start.addr(), Relaxed);
}

/// The number of counters, which is zero in a build without instrumentation.
pub fn len() -> usize {
    LEN.load(Relaxed)
}

fn with_counters(use_counters: impl FnOnce(&mut [u8])) {
    // SAFETY: the section lives as long as the program. Clients write to it only during a call,
    // and the thread that makes the calls is the one that reads it.
    use_counters(unsafe { std::slice::from_raw_parts_mut(START.load(Relaxed), len()) });
}

pub fn reset() {
    with_counters(|counters| counters.fill(0));
}

/// Moves the counters into a zeroed map, as 1 for an edge taken a few times and 2 for one taken
/// often. A case has many transactions, so finer counts would mostly tell cases apart by size.
pub fn drain_into(map: &mut [u8]) {
    const BLOCK: usize = 32;
    const OFTEN: u8 = 8;

    with_counters(|counters| {
        for (counters, map) in counters.chunks_mut(BLOCK).zip(map.chunks_mut(BLOCK)) {
            // Most of the map is untouched, and a fold with no early exit is vectorised.
            if counters.iter().fold(0, |any, count| any | count) == 0 {
                continue;
            }

            for (count, slot) in counters.iter_mut().zip(map) {
                *slot = u8::from(*count > 0) + u8::from(*count >= OFTEN);
                *count = 0;
            }
        }
    });
}
