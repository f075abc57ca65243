// What both stand-in libraries use.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace stand_in {

// Starts the code of the stand-in hiprtc. The target, a size and a library of that size follow.
inline constexpr char CODE_MAGIC[] = "host code for ";

// A broken rule ends the process, since a caller may ignore a status.
inline void require(bool holds, const char* rule) {
    if (holds) return;
    std::fprintf(stderr, "hip-stand-in: %s\n", rule);
    std::abort();
}

}  // namespace stand_in
