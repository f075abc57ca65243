// Runs the groups of a launch, one after another. Each thread has a stack of its own, and runs until
// it must wait. Each wave runs alone as far as its next barrier, so a missing barrier shows.
#pragma once

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>

#include "kernel.hpp"
#include "rules.hpp"

namespace stand_in {

inline constexpr unsigned MAX_THREADS = 1024;

class Runner {
public:
    // The caller holds the library's lock.
    static void run(const Kernel& kernel, Axes groups, Axes size, unsigned wave_size, void* const* arguments) {
        launch = {&kernel, arguments, size, size.x * size.y * size.z, wave_size};
        Axes& group = machine.group;
        for (group.z = 0; group.z < groups.z; ++group.z)
            for (group.y = 0; group.y < groups.y; ++group.y)
                for (group.x = 0; group.x < groups.x; ++group.x) run_group();
    }

private:
    enum State { UNBORN, AT_SHUFFLE, AT_BARRIER, ENDED };

    struct Thread {
        jmp_buf place;
        State state;
        unsigned long long given, taken;
        unsigned source;
    };

    struct Launch {
        const Kernel* kernel;
        void* const* arguments;
        Axes size;
        unsigned threads, wave_size;
    };

    static void run_group() {
        while (true) {
            votes = 0;
            const State state = run_wave(0);
            for (unsigned first = launch.wave_size; first < launch.threads; first += launch.wave_size)
                require(run_wave(first) == state, "a wave did not reach a barrier");
            if (state == ENDED) return;
            counted = votes;
        }
    }

    static State run_wave(unsigned first) {
        const unsigned end = std::min(first + launch.wave_size, launch.threads);
        while (true) {
            for (unsigned index = first; index < end; ++index) {
                resume(index);
                require(threads[index].state == threads[first].state, "a lane did not reach a barrier or a shuffle");
            }
            if (threads[first].state != AT_SHUFFLE) return threads[first].state;
            for (unsigned index = first; index < end; ++index) {
                require(first + threads[index].source < end, "a shuffle reads a lane that does not exist");
                threads[index].taken = threads[first + threads[index].source].given;
            }
        }
    }

    // `swapcontext` would make a system call each time, so a context only starts a stack.
    static void resume(unsigned index) {
        constexpr size_t STACK_BYTES = 1 << 20;
        current = index;
        machine.thread = {index % launch.size.x, index / launch.size.x % launch.size.y,
                          index / launch.size.x / launch.size.y};
        if (_setjmp(scheduler)) return;
        if (threads[current].state != UNBORN) _longjmp(threads[current].place, 1);
        static ucontext_t context;
        getcontext(&context);
        void* stack =
            mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        require(stack != MAP_FAILED, "no memory for a stack");
        context.uc_stack = {stack, 0, STACK_BYTES};
        makecontext(&context, serve, 0);
        setcontext(&context);
    }

    static void serve() {
        while (true) {
            launch.kernel->run_thread(&machine, launch.arguments);
            wait(ENDED);
        }
    }

    static void wait(State state) {
        threads[current].state = state;
        if (!_setjmp(threads[current].place)) _longjmp(scheduler, 1);
    }

    static unsigned barrier(bool vote) {
        votes += vote;
        wait(AT_BARRIER);
        return counted;
    }

    static unsigned long long shuffle(unsigned long long bits, int lane, int width) {
        require(unsigned(width) == launch.wave_size, "the kernel was compiled for another size of wave");
        threads[current].given = bits;
        threads[current].source = lane & (width - 1);
        wait(AT_SHUFFLE);
        return threads[current].taken;
    }

    static inline Launch launch;
    static inline Machine machine = {{}, {}, barrier, shuffle};
    static inline Thread threads[MAX_THREADS];
    static inline jmp_buf scheduler;
    static inline unsigned current, votes, counted;
};

}  // namespace stand_in
