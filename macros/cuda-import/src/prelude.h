// What the toolkit's and the C library's headers would define. Their functions are in translate/functions.txt and functions.h.
#define __CUDACC__ 1
#define __NVCC__ 1
#define __CUDACC_VER_MAJOR__ 12
#define __CUDACC_VER_MINOR__ 0
#define CUDA_VERSION 12000
#define CUDART_VERSION 12000
#define __CUDA_ARCH__ 750
#define __cplusplus 201703L
#define __restrict__
#define __restrict
#define __forceinline__
#define __noinline__
#define __inline__
#define __host__
#define __grid_constant__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)
#define and &&
#define or ||
#define not !
#define not_eq !=
#define xor ^
#define bitand &
#define bitor |
#define compl ~
#define __builtin_expect(value, likely) (value)
#define __builtin_assume(truth)
#define __ldg(pointer) (*(pointer))
#define __ldca(pointer) (*(pointer))
#define __ldlu(pointer) (*(pointer))
#define __ldcg(pointer) (*(pointer))
#define __ldcs(pointer) (*(pointer))
#define __stwb(pointer, ...) ((void)(*(pointer) = __VA_ARGS__))
#define __stcg(pointer, ...) ((void)(*(pointer) = __VA_ARGS__))
#define __stcs(pointer, ...) ((void)(*(pointer) = __VA_ARGS__))
#define __stwt(pointer, ...) ((void)(*(pointer) = __VA_ARGS__))
#define NULL nullptr
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf()
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define CUDART_INF_F INFINITY
#define CUDART_INF HUGE_VAL
#define CUDART_NAN_F NAN
#define CUDART_PI_F 3.141592654f
#define CUDART_PI M_PI
#define FLT_MAX 3.40282347e38f
#define FLT_MIN 1.17549435e-38f
#define FLT_EPSILON 1.1920929e-7f
#define DBL_MAX 1.7976931348623157e308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.220446049250313e-16
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#define CHAR_BIT 8
#define UCHAR_MAX 255
#define SHRT_MAX 32767
#define SHRT_MIN (-32768)
#define USHRT_MAX 65535
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define LLONG_MAX 9223372036854775807ll
#define LLONG_MIN (-LLONG_MAX - 1)
#define ULLONG_MAX 18446744073709551615ull
#define LONG_MAX LLONG_MAX
#define LONG_MIN LLONG_MIN
#define ULONG_MAX ULLONG_MAX
#define SIZE_MAX ULLONG_MAX
#define INT8_MAX 127
#define INT8_MIN (-128)
#define UINT8_MAX UCHAR_MAX
#define INT16_MAX SHRT_MAX
#define INT16_MIN SHRT_MIN
#define UINT16_MAX USHRT_MAX
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX LLONG_MAX
#define INT64_MIN LLONG_MIN
#define UINT64_MAX ULLONG_MAX
