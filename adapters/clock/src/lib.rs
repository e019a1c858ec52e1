//! Preloaded into a node, it adds to the wall clock the seconds that dissent keeps in the file
//! `DISSENT_CLOCK`. The file is mapped, so the clock can jump while the node runs.
//!
//! Allocators read the clock while they start, so nothing here allocates. `fuzzer/clients` compiles this
//! file alone, so it has no dependencies.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicI64, AtomicPtr, Ordering::Relaxed};

const CLOCK_REALTIME: c_int = 0;
const CLOCK_REALTIME_COARSE: c_int = 5;
const SYS_CLOCK_GETTIME: c_long = if cfg!(target_arch = "x86_64") { 228 } else { 113 };
const PROT_READ: c_int = 1;
const MAP_SHARED: c_int = 1;

/// Seconds, and then nanoseconds or microseconds.
type Timespec = [c_long; 2];

static SKEW: AtomicPtr<AtomicI64> = AtomicPtr::new(null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = map_skew;

unsafe extern "C" {
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn mmap(
        at: *mut c_void,
        size: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn syscall(number: c_long, ...) -> c_long;
}

extern "C" fn map_skew() {
    // SAFETY: the name is a C string, `open` refuses a null path, and a failed mapping is not kept.
    let mapped = unsafe {
        mmap(null_mut(), 8, PROT_READ, MAP_SHARED, open(getenv(c"DISSENT_CLOCK".as_ptr()), 0), 0)
    };
    if mapped as isize != -1 {
        SKEW.store(mapped.cast(), Relaxed);
    }
}

/// # Safety
/// As for the C library's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clock_gettime(clock: c_int, time: *mut Timespec) -> c_int {
    // SAFETY: the kernel has just written to `time`, and the mapping is never removed.
    unsafe {
        let result = syscall(SYS_CLOCK_GETTIME, clock, time) as c_int;
        if let (0, CLOCK_REALTIME | CLOCK_REALTIME_COARSE, Some(skew)) =
            (result, clock, SKEW.load(Relaxed).as_ref())
        {
            (*time)[0] += skew.load(Relaxed);
        }
        result
    }
}

fn now() -> Timespec {
    let mut time = Timespec::default();
    // SAFETY: it points to a value of the right type.
    unsafe { clock_gettime(CLOCK_REALTIME, &mut time) };
    time
}

#[unsafe(no_mangle)]
pub extern "C" fn gettimeofday(time: Option<&mut Timespec>, _zone: *mut c_void) -> c_int {
    let [seconds, nanoseconds] = now();
    time.into_iter().for_each(|time| *time = [seconds, nanoseconds / 1_000]);
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn time(copy: Option<&mut c_long>) -> c_long {
    let [seconds, _] = now();
    copy.into_iter().for_each(|copy| *copy = seconds);
    seconds
}
