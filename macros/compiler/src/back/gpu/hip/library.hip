// The helpers of HIP alone. `library.rs` explains the headings and the placeholders.

//: widen_{f16}
__device__ inline f32 kn_widen_f16(f16 stored) { return __builtin_bit_cast(_Float16, stored); }

//: narrow_{f16}
__device__ inline f16 kn_narrow_f16(f32 a) { return __builtin_bit_cast(f16, _Float16(a)); }

//: store_{global,shared}
template <typename T, int N>
__device__ inline void kn_store_%T(T* to, kn_Vector<T, N> vector) { *(kn_Vector<T, N>*)to = vector; }

//: shared_at
template <typename T>
__device__ inline const T* kn_shared_at(const T* array, u32 index) { return array + index; }

//: shuffle_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_shuffle_%T(%T a, u32 lane) { return __shfl(a, min(lane % kn_WAVE, kn_lanes() - 1u), kn_WAVE); }

//: shuffle_xor_{i32,u32,i64,u64,f32,f64}
__device__ inline %T kn_shuffle_xor_%T(%T a, u32 mask) { return kn_shuffle_%T(a, kn_local_index() ^ mask); }
