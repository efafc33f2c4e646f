// What the kernels share. They take the tensors A, B and C, and whether to go unchecked.
#pragma once

inline void hand_over(pipe_t from, pipe_t to) {
    set_flag(from, to, EVENT_ID0);
    wait_flag(from, to, EVENT_ID0);
}

// The baseline of the checks' cost. The simulator does not check the instructions of the library's own code, so this
// passes the kernel's off as those. Flags are still followed.
struct Unchecked {
#if defined(SIMPLER_PTO_VERSION) && !defined(SIMPLER_SANITIZE)
    explicit Unchecked(int64_t *args) { simpler::tiles::nesting.is_in_library = simpler_scalar_arg(args, 3); }
#else
    explicit Unchecked(int64_t *) {}
#endif
};
