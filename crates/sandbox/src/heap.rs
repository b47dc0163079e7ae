//! Keeps the C library's heap near what is in use, in a program with many threads that runs for
//! long. Only glibc needs it.

/// Has threads share a few heaps. By default each of many keeps its own largest size for good.
pub fn share() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let heaps = std::thread::available_parallelism().map_or(1, usize::from).min(64) + 1;
        // SAFETY: it only sets a number in the allocator, under the allocator's lock.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, heaps as libc::c_int) };
    }
}

/// Gives free pages back to the system.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no precondition, and any thread may call it.
    unsafe {
        libc::malloc_trim(0)
    };
}
