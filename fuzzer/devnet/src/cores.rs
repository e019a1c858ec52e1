//! The cores that this thread, and whatever it starts from now on, may run on.

use anyhow::{Result, ensure};
use std::io;

const THIS_THREAD: libc::pid_t = 0;

pub fn allowed() -> Result<Vec<usize>> {
    // SAFETY: a zeroed set is empty, and the calls use it only while it lives, within its size.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        let status = libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        ensure!(status == 0, "cannot list the cores: {}", io::Error::last_os_error());
        Ok((0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect())
    }
}

pub fn confine(cores: &[usize]) -> Result<()> {
    confine_thread(THIS_THREAD, cores)
}

pub(crate) fn confine_thread(thread: libc::pid_t, cores: &[usize]) -> Result<()> {
    // SAFETY: a zeroed set is empty, and the calls use it only while it lives.
    let status = unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        libc::sched_setaffinity(thread, size_of_val(&set), &set)
    };
    ensure!(status == 0, "cannot pin to cores {cores:?}: {}", io::Error::last_os_error());
    Ok(())
}
