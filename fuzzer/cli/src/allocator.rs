//! The program's allocator, and what happens when it cannot give what a client asks for.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// Returning memory to the system between cases costs a quarter of the rate in page faults.
const PURGE_DELAY_MS: std::ffi::c_long = 30_000;
const SHORT_PURGE_DELAY_MS: std::ffi::c_long = 100;

pub(crate) fn configure() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    #[cfg(allocation_hook)]
    std::alloc::set_alloc_error_hook(refuse);
}

/// For a process that waits on nodes. Its threads come and go, and what they free would pile up.
pub(crate) fn return_memory_soon() {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, SHORT_PURGE_DELAY_MS);
}

/// A client that sizes a buffer by its input can fail on one case in a thousand. As a panic that
/// costs nothing, where a new worker costs seconds. Memory that has really run out needs one.
#[cfg(allocation_hook)]
fn refuse(layout: std::alloc::Layout) {
    const ABSURD: usize = 1 << 30;
    assert!(layout.size() < ABSURD, "memory allocation of {} bytes failed", layout.size());
    eprintln!("memory allocation of {} bytes failed", layout.size());
}
