// What a kernel that was compiled for the host and the stand-in library know of each other.
#pragma once

namespace stand_in {

struct Axes {
    unsigned x, y, z;
};

// The running thread, and the ways in which it meets the others.
struct Machine {
    Axes group, thread;
    // Waits for the group, and counts the threads that passed `true`.
    unsigned (*barrier)(bool vote);
    // Waits for the wave, and gives the bits that a lane passed.
    unsigned long long (*shuffle)(unsigned long long bits, int lane, int width);
};

struct Parameter {
    unsigned size;
    bool is_pointer;
};

// A module exports one of these, under its kernel's name with `_stand_in` after it.
struct Kernel {
    unsigned max_threads;
    unsigned parameter_count;
    const Parameter* parameters;
    void (*run_thread)(const Machine*, void* const* arguments);
};

}  // namespace stand_in
