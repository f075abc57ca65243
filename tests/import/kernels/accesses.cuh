// Saved as on Windows, with a byte-order mark.
#define READ(p, i) \
    (p)[i]
__device__ float element(const float* x, long long at) { return READ(x, at); }
