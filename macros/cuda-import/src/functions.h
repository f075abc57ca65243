// The toolkit's functions that are too long for a row of translate/functions.txt. Each is translated only if it is called.
// The polynomials are Chebyshev approximations.

// Gives a template the names that C has for it. An integer argument counts as a `double`.
#define __KERNOVA_NAMES(name) \
    __device__ float name##f(float x) { return __##name##_of(x); } \
    __device__ float name(float x) { return __##name##_of(x); } \
    template <class T> __device__ double name(T x) { return __##name##_of((double)x); }

template <class T> __device__ T __sinpi_of(T x) {
    T whole = rint(x), sine = sin(T(M_PI) * (x - whole));
    return floor(whole / 2) == whole / 2 ? sine : 0 - sine;
}

template <class T> __device__ T __cospi_of(T x) {
    T whole = rint(x), cosine = sin(T(M_PI) * (T(0.5) - fabs(x - whole)));
    return floor(whole / 2) == whole / 2 ? cosine : 0 - cosine;
}

// erfc(a) * exp(a²), for `a` from 0 to 30.
__device__ float __scaled_erfc(float a) {
    float t = (a - 2) / (a + 2), p = 8.44207511e-5f * t + 1.77272751e-4f;
    p = (((p * t - 4.03634257e-4f) * t - 1.42840602e-3f) * t + 1.25348555e-3f) * t + 8.71174679e-3f;
    p = (((p * t - 8.03139626e-3f) * t - 5.42182684e-2f) * t + 1.64051197e-1f) * t - 1.66030487e-1f;
    return ((p * t - 9.27638309e-2f) * t + 1.27697838f) / (1 + 2 * a);
}

__device__ double __scaled_erfc(double a) {
    double t = (a - 4) / (a + 4), p = -1.5902204583903627e-9 * t - 1.2948811617297251e-8;
    p = ((p * t - 7.5910609637046286e-9) * t + 1.1363818318583681e-7) * t + 6.139001016255126e-8;
    p = ((p * t - 8.3357077979746089e-7) * t + 3.0324186618894763e-7) * t + 5.7172007073389782e-6;
    p = ((p * t - 1.122611190011319e-5) * t - 2.4403079119243878e-5) * t + 1.5062277973082035e-4;
    p = ((p * t - 1.9925546993862576e-4) * t - 7.5777347325344405e-4) * t + 5.0319697376756299e-3;
    p = ((p * t - 1.6197734039526562e-2) * t + 3.716751556571174e-2) * t - 6.6330365813197939e-2;
    p = ((p * t + 9.3732834996527703e-2) * t - 1.0103906603627972e-1) * t + 6.8097054254746655e-2;
    return (((p * t + 1.5379652102619512e-2) * t - 1.3962111684056299e-1) * t + 1.2329951186255525) / (1 + 2 * a);
}

// erfc(x * root), where `square` is a power of two, and root². The square of `head` is exact, which the tail needs.
template <class T> __device__ T __erfc_times(T x, T root, T square) {
    T a = fabs(x) > 40 ? T(40) : fabs(x), head = trunc(a * 64) / 64;
    T tail = __scaled_erfc(a * root) * exp(square * (head - a) * (head + a)) * exp(-square * head * head);
    return x < 0 ? 2 - tail : tail;
}

template <class T> __device__ T __erfc_of(T x) { return __erfc_times(x, T(1), T(1)); }
template <class T> __device__ T __normcdf_of(T x) { return __erfc_times(-x, T(M_SQRT1_2), T(0.5)) / 2; }

// The positive `x` whose erf is `y` and whose erfc is `rest`, by Newton's method on the smaller of the two.
template <class T> __device__ T __inverse_erf(T y, T rest) {
    const T slope = T(M_2_SQRTPI);
    if (y < T(0.5)) {
        T x = y / slope * (1 + T(M_PI / 12) * y * y);
        for (int step = 0; step <= sizeof(T) / 4; step++) x -= (erf(x) - y) * exp(x * x) / slope;
        return x;
    }
    if (rest == 0) return T(INFINITY);
    // It starts from Winitzki's approximation, and solves for the logarithm.
    T w = -log(rest * (2 - rest)), b = T(4.33075) - w / 2, x = sqrt(sqrt(b * b + w * T(6.80272)) - b), goal = log(rest);
    for (int step = 0; step <= sizeof(T) / 4; step++) {
        T scaled = __scaled_erfc(x);
        x += (log(scaled) - x * x - goal) * scaled / slope;
    }
    return x;
}

template <class T> __device__ T __erfinv_of(T y) { return copysign(__inverse_erf(fabs(y), 1 - fabs(y)), y); }
template <class T> __device__ T __erfcinv_of(T q) { return copysign(__inverse_erf(fabs(1 - q), q > 1 ? 2 - q : q), 1 - q); }
template <class T> __device__ T __normcdfinv_of(T p) { return 0 - T(M_SQRT2) * __erfcinv_of(2 * p); }

// lgamma(1 + y), for `y` from 0 to 1.
__device__ float __lgamma1p(float y) {
    float t = y - 0.5f, p = -1.48748434e-3f * t + 2.44674466e-3f;
    p = (((p * t - 3.13773641e-3f) * t + 5.32599199e-3f) * t - 9.43241148e-3f) * t + 1.68080977e-2f;
    p = (((p * t - 3.13082732e-2f) * t + 6.29110539e-2f) * t - 1.45959897e-1f) * t + 4.83128952e-1f;
    return y * (y - 1) * p;
}

__device__ double __lgamma1p(double y) {
    double t = y - 0.5, p = (1.1820969445467145e-5 * t - 1.8527803997032961e-5) * t + 1.3584275459130942e-5;
    p = ((p * t - 2.1487702520625763e-5) * t + 4.2816428627947792e-5) * t - 6.7937330273970465e-5;
    p = ((p * t + 1.0541715222185905e-4) * t - 1.6857179450351722e-4) * t + 2.7130273545114008e-4;
    p = ((p * t - 4.3803516132580536e-4) * t + 7.1152027520512986e-4) * t - 1.164411377219605e-3;
    p = ((p * t + 1.9229162321227923e-3) * t - 3.2120742206072907e-3) * t + 5.4464578422195529e-3;
    p = ((p * t - 9.425622444829649e-3) * t + 1.679709863121395e-2) * t - 3.1308487501053272e-2;
    p = ((p * t + 6.2911401074564846e-2) * t - 1.4595989591430594e-1) * t + 4.8312895054098089e-1;
    return y * (y - 1) * p;
}

// tgamma(a) / tgamma(1 + a - floor(a)), for `a` from 1 on. It is infinite by 200.
template <class T> __device__ T __falling_product(T a) {
    T product = 1;
    for (T factor = fmin(a, T(200)) - 1; factor >= 1; factor -= 1) product *= factor;
    return product;
}

template <class T> __device__ T __tgamma_of(T x) {
    T a = fabs(x), fraction = a < 200 ? a - floor(a) : T(0), base = exp(__lgamma1p(fraction));
    // The last factor is left out at first, so that nothing overflows before the result does.
    T gamma = a < 1 ? base / a : a < 2 ? base : __falling_product(a - 1) * base * (a - 1);
    if (x < 0) return x == floor(x) ? T(NAN) : T(M_PI) / (__sinpi_of(x) * (a * gamma));
    return copysign(gamma, x);
}

template <class T> __device__ T __lgamma_of(T x) {
    T a = fabs(x), y;
    if (a < 12) {
        y = __lgamma1p(a - floor(a)) + (a < 1 ? -log(a) : log(__falling_product(a)));
    } else {
        // Stirling's series.
        T z = 1 / (a * a), p = (T(1.0 / 156) * z - T(691.0 / 360360)) * z + T(1.0 / 1188);
        p = (((p * z - T(1.0 / 1680)) * z + T(1.0 / 1260)) * z - T(1.0 / 360)) * z + T(1.0 / 12);
        y = (a - T(0.5)) * (log(a) - 1) + (T(0.4189385332046727) + p / a);
    }
    if (x < 0) return x == floor(x) ? T(INFINITY) : log(T(M_PI) / fabs(__sinpi_of(x))) - log(a) - y;
    return y;
}

__KERNOVA_NAMES(sinpi)
__KERNOVA_NAMES(cospi)
__KERNOVA_NAMES(erfc)
__KERNOVA_NAMES(normcdf)
__KERNOVA_NAMES(erfinv)
__KERNOVA_NAMES(erfcinv)
__KERNOVA_NAMES(normcdfinv)
__KERNOVA_NAMES(tgamma)
__KERNOVA_NAMES(lgamma)

__device__ void sincospif(float x, float* sine, float* cosine) { *sine = sinpif(x); *cosine = cospif(x); }
__device__ void sincospi(double x, double* sine, double* cosine) { *sine = sinpi(x); *cosine = cospi(x); }

__device__ float __power_of_two(float, int n) { return __int_as_float(n + 127 << 23); }
__device__ double __power_of_two(double, int n) { return __longlong_as_double(n + 1023ll << 52); }

// The last step is the longest, so only that one can round.
template <class T> __device__ T __ldexp_of(T x, int n) {
    const int most = sizeof(T) == 4 ? 126 : 1022;
    int all = max(-3 * most, min(n, 3 * most)), last = max(-most, min(all, most)), middle = max(-most, min(all - last, most));
    return x * __power_of_two(x, all - last - middle) * __power_of_two(x, middle) * __power_of_two(x, last);
}

template <class T> __device__ T __frexp_of(T x, int* exponent) {
    // A rounded logarithm can be one off, either way.
    int n = x == 0 || !isfinite(x) ? 0 : (int)floor(log2(fabs(x))) + 1;
    T scaled = fabs(__ldexp_of(x, -n));
    n += x == 0 || !isfinite(x) ? 0 : scaled >= 1 ? 1 : scaled < T(0.5) ? -1 : 0;
    *exponent = n;
    return __ldexp_of(x, -n);
}

template <class T> __device__ T modf(T x, T* whole) {
    *whole = trunc(x);
    return copysign(isinf(x) ? T(0) : x - trunc(x), x);
}

__device__ float modff(float x, float* whole) { return modf(x, whole); }
__device__ float frexpf(float x, int* exponent) { return __frexp_of(x, exponent); }
__device__ float frexp(float x, int* exponent) { return __frexp_of(x, exponent); }
template <class T> __device__ double frexp(T x, int* exponent) { return __frexp_of((double)x, exponent); }
__device__ float ldexpf(float x, int n) { return __ldexp_of(x, n); }
template <class N> __device__ float ldexp(float x, N n) { return __ldexp_of(x, n); }
template <class N> __device__ double ldexp(double x, N n) { return __ldexp_of(x, n); }
#define scalbnf ldexpf
#define scalbn ldexp

__device__ unsigned __byte_perm(unsigned low, unsigned high, unsigned choices) {
    unsigned result = 0;
    for (int at = 0; at < 4; at++) {
        unsigned choice = choices >> 4 * at;
        result |= ((choice & 4 ? high : low) >> 8 * (choice & 3) & 255) << 8 * at;
    }
    return result;
}

__device__ unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    unsigned long long a0 = (unsigned)a, a1 = a >> 32, b0 = (unsigned)b, b1 = b >> 32;
    unsigned long long first = a1 * b0 + (a0 * b0 >> 32), second = a0 * b1 + (unsigned)first;
    return a1 * b1 + (first >> 32) + (second >> 32);
}

template <class S> __device__ int __dp4a(int a, int b, S sum) { return (int)sum + __dot4_i8(a, b); }

template <class S> __device__ unsigned __dp4a(unsigned a, unsigned b, S first) {
    unsigned sum = first;
    for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 255) * (b >> shift & 255);
    return sum;
}
