// Corners of C++ that are easy to give another meaning. Each kernel runs as one thread, and `in[i]` is `i`.

namespace config {
constexpr int width = 16;
__shared__ int slot;
namespace inner { constexpr int width = 3; __device__ int both() { return width + config::width; } }
__device__ int pick(double) { return 1; }
__device__ float floor(float) { return 77; }
struct Pair { int a, b; };
__device__ int total(Pair pair) { return pair.a + pair.b; }
__device__ int outside();
}
namespace other {
__shared__ int slot;
__device__ int pick(float) { return 2; }
template <class T> __device__ T max(T a, T b) { return a > b ? a : b; }
inline namespace v1 { constexpr int depth = 5; }
}
namespace deep = config::inner;
const int width = 7;
__device__ int config::outside() { return width; }
template <int width> __device__ int ratio() { return config::width / width; }

enum class Unit { None, Relu = 4, Gelu };
enum class Norm : unsigned char { Rms, None = Rms + 9 };
enum { HIGH = 0xFFFF0000, SMALL = 1 };
enum { WIDE = 1ull << 40, WIDER };
typedef struct Node Node;
struct Node { int left, right; };
struct __align__(16) Padded { float x, y, z; };
struct Holder { char tag; Padded padded; };

extern "C" __global__ void names(const int* in, int* out) {
    int width = in[2], None = 50;
    *out++ = width * config::width + 100 * ::width;
    *out++ = deep::both() + 100 * config::outside();
    *out++ = ratio<4>() + other::depth;
    *out++ = config::pick(1.0f) + 10 * other::pick(1.0);
    *out++ = floor(2.5f) + config::floor(2.5);
    *out++ = other::max<int>(1.5f, 2.5f) * 10;
    *out++ = total(config::Pair{3, 4});
    config::slot = 1, other::slot = 2;
    *out++ = config::slot;
    { using namespace other; *out++ = pick(1.0); }
    { using config::pick; *out++ = pick(1.0f); }
    *out++ = (int)Unit::None + (int)Norm::None + (int)Unit::Gelu + None;
    *out++ = HIGH >> 16;
    *out++ = (WIDER >> 38) + (WIDER & 1) + 10 * (in[1] < HIGH) + 100 * (-1 < SMALL);
    enum class Step { first = 2, second };
    *out++ = (int)Step::second;
    *out++ = sizeof(Padded) + 100 * sizeof(Holder) + 10000 * sizeof(Node);
#if -1 > 0u && ~0u >> 63 == 1 and not __has_include("absent.h")
    *out++ = 1;
#endif
    *out++ = '\x7f' + '\101' + 0x1.8p4f + 0x1p-24 * (1 << 30);
}

template <class T> __device__ T added(T a, T b) { return a + b; }
__device__ double added(double a, double b) { return a + b; }
__device__ int bound(int&) { return 1; }
__device__ int bound(double) { return 2; }
__device__ int early(double) { return 1; }
__device__ int calls_early(float x) { return early(x); }
__device__ int early(float) { return 2; }
__device__ float scaled(float x, float by = 2.0f);
template <int N> __device__ int late(int x);
template <class T> __device__ T through_shared(T x) { __shared__ T slots[2]; slots[1] = x; return slots[1]; }
template <int ID> __device__ int kept(int x, bool puts) { __shared__ int slot; if (puts) slot = x; return slot; }
__device__ int operator>>(Node& node, int by) { return node.left += by; }
__device__ int2& operator*=(int2& pair, const int& by) { pair.x *= by; pair.y *= by; return pair; }
__device__ const int& larger(const int& a, const int& b) { return a > b ? a : b; }
__device__ int& left_of(Node* nodes, int at) { return nodes[at].left; }
__device__ int* right_of(Node* nodes, int at) { return &nodes[at].right; }
__device__ int next(int& x, [[maybe_unused]] int unused = 0) { return ++x; }

extern "C" __global__ void calls(const int* in, int* out) {
    *out++ = added(in[1], 0.5f) * 10;
    *out++ = bound(in[0] + 1) + 10 * calls_early(1.0f);
    *out++ = scaled(in[3]) + late<10>(in[2]);
    *out++ = through_shared(in[3]);
    *out++ = through_shared(in[1] * 0.75f) * 100;
    kept<0>(1, true), kept<1>(2, true);
    *out++ = kept<0>(0, false);
    Node node = {1, 2}, nodes[3] = {{1, 2}, {3, 4}, {5, 6}};
    node >> 3;
    *out++ = node.left;
    int2 pair = {2, 3}, another = {0, 0};
    (pair *= pair.x) *= 10;
    *out++ = pair.y;
    left_of(nodes, in[1]) = larger(in[5], 2);
    *out++ = nodes[1].left + 10 * *right_of(nodes, in[2]);
    int a = 0, b = 0, &either = in[1] ? a : b;
    either = 5;
    next(in[0] ? a : b);
    (in[0] ? pair : another).x = 9;
    (in[0] ? nodes[7 / in[0]].left : b) += 2;
    *out++ = a + 10 * b + 100 * another.x;
    int *best = &nodes[0].right, *first;
    for (int i = 0; i < 3; i++) {
        if (i == in[1]) best = &nodes[i].right;
        if (i == 0) first = &nodes[i].left;
        *out++ = *first + 10 * *best;
    }
    int& held = *best;
    best = &nodes[in[2]].right;
    *out++ = held + 10 * *best;
    const float4 four = {1, 2, 3, 4};
    *out++ = (&four.y)[in[2]];
    *out++ = static_cast<const float&>(in[3]);
    unsigned bits = 0x12345678u + in[0];
    *out++ = __funnelshift_l(bits, bits, 8) & 255;
    *out++ = __funnelshift_r(bits, bits, 8) + 1;
    *out++ = fdimf(-1.0f / in[0], 0.0f) == 0;
    dim3 unset, square(4, 2), line = {4}, sizes[2];
    uint3 corner = {4};
    *out++ = unset.x + 10 * square.z * square.y + 100 * line.y * dim3(3).z * sizes[1].y + 1000 * corner.y;
    int rows[][2] = {1, 2, 3, 4};
    *out++ = sizeof(rows) / sizeof(rows[0]);
}

__device__ float scaled(float x, float by) { return x * by; }
template <int N> __device__ int late(int x) { return N * x; }
__device__ int thread_count() { return blockDim.x * gridDim.x; }

extern "C" __global__ void order(const int* in, int* out) {
    int sum = 0, i = in[0];
    for (int turn = 0; turn < 4; turn++) {
        if (0) sum = 0;
        for (int j = 0; j < 3; j++) sum += in[j];
    }
    *out++ = sum;
    if (in[0]) [[unlikely]] { sum = 0; }
    for (int turn = 0; turn < 3; turn += thread_count()) [[likely]] sum++;
    for (unsigned down = 3; down < 4; down += -in[1]) sum += 100;
    *out++ = sum;
    while (i += 2, true) if (i > 5) break;
    *out++ = i;
    int list[3] = {++i, ++i, i++};
    Node node = {i, next(i)};
    *out++ = list[0] + 100 * list[1] + 10000 * node.left;
    int n = in[0], slots[4] = {0, 1, 7, 3};
    *out++ = slots[slots[0]] = 0 + in[2];
    slots[n++] = n;
    slots[next(n)] = n;
    *out++ = slots[0] + 10 * slots[2];
    *out++ = n << n++;
    const int* moving = in;
    *out++ = moving[(moving++, 1)];
    if (int x = in[0]) *out++ = 1; else *out++ = x + 2;
    if (int x = in[3]; x > 1 and not (x > 4)) *out++ = x;
}

extern "C" __global__ void add_to_vectors(float3* forces) {
    __shared__ int2 counts;
    if (threadIdx.x == 0) counts = make_int2(0, 1);
    __syncthreads();
    atomicAdd(&forces[threadIdx.x % 2].y, 1.0f);
    atomicAdd(&counts.y, 2);
    __syncthreads();
    int2 seen = counts;
    if (threadIdx.x == 0) forces[2] = make_float3(seen.x, seen.y, forces[1].y);
}
