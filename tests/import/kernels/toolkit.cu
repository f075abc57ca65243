// Kernels that need headers which NVRTC does not have.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <climits>
#include <limits>

namespace cg = cooperative_groups;

template <typename Group>
__device__ unsigned from_end(Group group) { return group.size() - 1 - group.thread_rank(); }

template <unsigned SIZE>
__device__ unsigned mirrored(cg::thread_block_tile<SIZE> tile, unsigned x) { return tile.shfl(x, SIZE - 1 - tile.thread_rank()); }

__global__ void ranks(unsigned* out) {
    using namespace cooperative_groups;
    __shared__ unsigned seen[64];
    thread_block block = this_thread_block();
    auto tile = tiled_partition<8>(block);
    thread_block_tile<32, thread_block> warp = tiled_partition<32>(this_thread_block());
    unsigned rank = block.thread_rank(), *own = out + 10 * rank;
    seen[rank] = rank;
    sync(block);
    own[0] = seen[from_end(block)];
    own[1] = mirrored(tile, 7 - from_end(tile));
    own[2] = from_end(warp);
    own[3] = tile.meta_group_rank();
    own[4] = tile.meta_group_size() + 100 * block.num_threads();
    own[5] = tile.shfl(rank, 3);
    own[6] = tile.shfl_up(rank, 2);
    own[7] = tile.shfl_down(rank, 2);
    own[8] = warp.shfl_xor(rank, 17);
    block.sync();
    seen[rank] = 2 * rank;
    if (warp.meta_group_rank() == 1) {
        warp.sync();
        own[9] = seen[rank ^ 1];
    }
}

// It has the name of the function that it calls.
__device__ float reduce(const cg::thread_block_tile<32>& warp, float x) { return cg::reduce(warp, x, cg::plus<float>{}); }

// A warp for each row, as in llm.c.
__global__ void row_statistics(const float* x, float* out, int rows, int width) {
    namespace groups = cooperative_groups;
    groups::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<32> warp = cg::tiled_partition<32>(block);
    int row = blockIdx.x * warp.meta_group_size() + warp.meta_group_rank();
    if (row >= rows) return;
    float sum = 0, most = -std::numeric_limits<float>::infinity(), least = std::numeric_limits<float>::max();
    for (int i = warp.thread_rank(); i < width; i += warp.size()) {
        float each = x[row * width + i];
        sum += each, most = fmaxf(most, each), least = fminf(least, each);
    }
    float by_hand = sum;
    for (int step = warp.size() / 2; step > 0; step /= 2) by_hand += warp.shfl_down(by_hand, step);
    float4 all = {reduce(warp, sum), cg::reduce(warp, most, cg::greater<float>()), cg::reduce(warp, least, cg::less<float>{}), by_hand};
    if (warp.thread_rank() == 0) reinterpret_cast<float4*>(out)[row] = all;
}

// As in NVIDIA's samples.
__global__ void block_sums(const int* x, int* sums, int n) {
    cg::thread_block cta = cg::this_thread_block();
    __shared__ int part[64];
    if (blockIdx.x * 64 >= n) return;
    part[cta.thread_rank()] = x[blockIdx.x * 64 + cta.thread_rank()];
    cg::sync(cta);
    for (unsigned step = cta.size() / 2; step >= 16; step >>= 1) {
        if (threadIdx.x < step) part[threadIdx.x] += part[threadIdx.x + step];
        cg::sync(cta);
    }
    auto tile = cg::tiled_partition<16>(cta);
    if (cta.thread_rank() < 16) {
        int sum = cg::reduce(tile, part[threadIdx.x], cg::plus<int>());
        if (tile.thread_rank() == 5) sums[blockIdx.x] = sum;
    }
}

__global__ void swap_parts(const float* x, float* y) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 raw = reinterpret_cast<const float4*>(x)[i];
    ushort2* pairs = reinterpret_cast<ushort2*>(&raw);
    for (int at = 0; at < 4; at++) pairs[at] = make_ushort2(pairs[at].y, pairs[at].x);
    reinterpret_cast<float4*>(y)[i] = raw;
}

__global__ void pair_arithmetic(half2* x, __nv_bfloat162* y) {
    x[2] = -(x[0] + x[1]) * x[0] / (+x[1] - x[0]);
    x[0] += x[1], x[0] *= x[0], x[0] -= x[1], x[0] /= x[1];
    y[0] = y[0] * y[1] + y[1];
}

template <typename T>
__device__ void limits_of(T* out) {
    out[0] = std::numeric_limits<T>::max(), out[1] = std::numeric_limits<T>::lowest(), out[2] = std::numeric_limits<T>::min();
    out[3] = std::numeric_limits<T>::epsilon(), out[4] = std::numeric_limits<T>::infinity();
}

__global__ void limits(float* floats, int* ints, unsigned char* bytes) {
    static_assert(std::numeric_limits<size_t>::max() == ULLONG_MAX);
    limits_of(floats), limits_of(ints), limits_of(bytes);
}

__global__ void wide_halves(const half* x, half* y, float* kept) {
    float4 raw = reinterpret_cast<const float4*>(x)[threadIdx.x];
    half2* pairs = reinterpret_cast<half2*>(&raw);
    for (int at = 0; at < 4; at++) pairs[at] = pairs[at] + pairs[at];
    reinterpret_cast<float4*>(y)[threadIdx.x] = raw;

    float own = kept[threadIdx.x];
    reinterpret_cast<half*>(&own)[1] = x[0];
    kept[threadIdx.x] = own;
}

#define NDEBUG
#include <assert.h>

template <class T> __device__ int is_float(T) {
    if constexpr (std::is_same_v<T, float>) return 1;
    return std::is_same<T, int>::value ? 2 : 3;
}

__device__ int count = 50;
__device__ int read_count() { return count; }
__constant__ int least, most;

template <int COUNT> __global__ void library(int* out) {
    assert(out[0] == 1);
    half2 pair(__float2half(1.0f), __float2half(3.0f));
    *out++ = most - least + read_count() * COUNT;
    *out++ = is_float(1.0f) + 10 * is_float(1) + 100 * is_float(pair.y);
    *out++ = std::min<int>(2.5f, pair.y) + 10 * isnan(std::max(NAN, 1.0f));
    *out++ = fmax(16777216 + least, 0.0f);
#define LEVEL 1
#pragma push_macro("LEVEL")
#undef LEVEL
#pragma pop_macro("LEVEL")
#if 0xFFFFFFFF > -1 && LEVEL && defined(__NVCC__) && __CUDACC_VER_MAJOR__ >= 9 && CUDART_VERSION >= 9000 \
    && __has_include(<cuda_bf16.h>)
    *out++ = UINT8_MAX + (LONG_MAX >> 62);
#endif
}
