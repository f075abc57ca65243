//! The macros in which an instruction set lists its instructions.

/// Defines functions from intrinsics, one a row. Arguments and result have the type `Self` unless
/// the row says otherwise, and the body gives the result's bits in any type.
macro_rules! native {
    ($($name:ident($($argument:ident $(: $ty:ty)?),*) $(-> $output:ty)? = $body:expr;)*) => {
        super::one::rows! {$(
            $name($($argument $(: $ty)?),*) $(-> $output)? = {
                // The closure runs in an `unsafe` block. The instruction set has been detected, and no row reads or writes memory.
                super::optimized!(Isa, super::reinterpret($body))
            };
        )*}
    };
}

/// Defines functions of a vector that spans two registers. The body computes one of them.
macro_rules! halves {
    ($($name:ident($($argument:ident),*) = $body:expr;)*) => {
        super::table::native! {$(
            $name($($argument),*) = [{ $(let $argument = $argument.0[0];)* $body }, { $(let $argument = $argument.0[1];)* $body }];
        )*}
    };
}

/// Defines functions of a trait by applying the scalar's to each lane.
macro_rules! each_lane {
    ($owner:ident: $($name:ident($($argument:ident $(: $ty:ty)?),*) $(-> $output:ty)?;)*) => {
        super::one::rows! {$(
            $name($($argument $(: $ty)?),*) $(-> $output)? =
                super::from_fn(move |at| super::$owner::$name($(super::lane($argument, at)),*));
        )*}
    };
}

/// The operations on integers that go lane by lane, for an instruction set that does none of them better.
macro_rules! rare_integer_operations {
    () => {
        super::table::each_lane! {
            Integer: rem(a, b); reverse_bits(a); count_ones(a) -> U32; leading_zeros(a) -> U32; trailing_zeros(a) -> U32;
        }
    };
}

/// Declares the six vector types of an instruction set. Those of 64-bit integers get no
/// instructions: the optimiser vectorises their simple operations, and the others are as quick
/// lane by lane.
macro_rules! vectors {
    ($simd:ident, $lanes:literal, $($name:ident($register:ty)),*) => {
        type Isa = $simd;

        $(
            #[derive(Clone, Copy)]
            #[repr(transparent)]
            pub struct $name($register);
        )*
        super::table::vectors!(@plain $simd, U64([u64; $lanes]), u64);
        super::table::vectors!(@plain $simd, I64([i64; $lanes]), i64);
    };
    (@plain $simd:ident, $name:ident($array:ty), $scalar:ty) => {
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub struct $name($array);

        impl super::Number for $name {
            type Simd = $simd;
            type Scalar = $scalar;
        }

        impl super::Integer for $name {
            super::table::rare_integer_operations!();
            super::table::each_lane! { Integer: and(a, b); or(a, b); xor(a, b); shl(a, by: U32); shr(a, by: U32); }
        }
    };
}

/// The associated items of [`Simd`](super::Simd), for the types that [`vectors`] declared.
macro_rules! associated {
    ($lanes:literal, $mask:ty, $features:literal) => {
        const LANES: usize = $lanes;
        type Mask = $mask;
        type U32 = U32;
        type I32 = I32;
        type U64 = U64;
        type I64 = I64;
        type F32 = F32;
        type F64 = F64;
        type Array<T: Copy> = [T; $lanes];

        #[inline]
        #[target_feature(enable = $features)]
        unsafe fn call<R>(code: impl FnOnce() -> R) -> R {
            code()
        }

        // rustc drops `inline(never)` from a function that has target features.
        #[inline(never)]
        unsafe fn call_outlined<R>(code: impl FnOnce() -> R) -> R {
            // SAFETY: the caller's promise.
            unsafe { Self::call(code) }
        }
    };
}

/// The dot products of x86, which multiplies unsigned bytes by signed ones. VNNI's instruction adds four products to a
/// sum. The older two add pairs of products in 16 bits, which saturate, and then pairs of those.
#[cfg(target_arch = "x86_64")]
macro_rules! x86_dots {
    (
        $vnni:ident, $byte_pairs:ident, $half_pairs:ident, $add_halves:ident, $sub_halves:ident, $abs:ident,
        |$bytes:ident| $are_negative:expr
    ) => {
        #[cfg_attr(not(debug_assertions), inline(always))]
        fn dot4<const DOTS: bool, const SMALL: bool>(a: U32, b: U32, [sum, other]: [I32; 2]) -> [I32; 2] {
            let signs = U32::splat(0x8080_8080);
            // SAFETY: the instruction set has been detected, and VNNI too if `DOTS`.
            unsafe {
                if const { DOTS && SMALL } {
                    [I32($vnni(sum.0, a.0, b.0)), other]
                } else if const { DOTS } {
                    // 128 is added to `b`. What that adds to the sum depends only on `a`, so products with one `a` share it.
                    [I32($vnni(sum.0, Integer::xor(b, signs).0, a.0)), I32($vnni(other.0, signs.0, a.0))]
                } else if const { SMALL } {
                    [sum, I32($add_halves(other.0, $byte_pairs(a.0, b.0)))]
                } else {
                    // The sign of `a` moves to `b`. Since -128 has no negative, that takes `-b = !b + 1`. What the ones
                    // add depends only on `a`, so products with one `a` share it.
                    let $bytes = a.0;
                    let (size, flips) = ($abs(a.0), $are_negative);
                    let pairs = $byte_pairs(size, Integer::xor(b, U32(flips)).0);
                    let sum = Number::add(sum, I32($half_pairs(pairs, I32::splat(0x0001_0001).0)));
                    [sum, I32($sub_halves(other.0, $byte_pairs(size, flips)))]
                }
            }
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        fn dot4_total<const DOTS: bool>([sum, other]: [I32; 2]) -> I32 {
            if const { DOTS } {
                Number::sub(sum, other)
            } else {
                // SAFETY: the instruction set has been detected.
                Number::add(sum, I32(unsafe { $half_pairs(other.0, I32::splat(0x0001_0001).0) }))
            }
        }
    };
}
#[cfg(target_arch = "x86_64")]
pub(super) use x86_dots;

/// Defines a load and a store of one register. They are assembly, where a race has the
/// processor's meaning and is not undefined as it is in Rust.
macro_rules! racy_moves {
    ($feature:literal, $load:ident, $store:ident, $ty:ty, $class:ident, $load_text:literal, $store_text:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        pub(super) unsafe fn $load<T>(from: *const T) -> $ty {
            let value;
            // SAFETY: the caller vouches for the bytes of one register.
            unsafe {
                std::arch::asm!(
                    $load_text,
                    value = out($class) value,
                    address = in(reg) from,
                    options(pure, readonly, nostack, preserves_flags),
                );
            }
            value
        }

        super::table::racy_moves!($feature, $store, $ty, $class, $store_text);
    };
    ($feature:literal, $store:ident, $ty:ty, $class:ident, $store_text:literal) => {
        #[inline]
        #[target_feature(enable = $feature)]
        pub(super) unsafe fn $store<T>(to: *mut T, value: $ty) {
            // SAFETY: the caller vouches for the bytes of one register.
            unsafe {
                std::arch::asm!(
                    $store_text,
                    value = in($class) value,
                    address = in(reg) to,
                    options(nostack, preserves_flags),
                );
            }
        }
    };
}

/// Defines the racy moves of [`Simd`](super::Simd) from those for 1-, 2- and 4-byte numbers.
macro_rules! racy_by_size {
    ($load1:path, $load2:path, $load4:path; $store1:path, $store2:path, $store4:path) => {
        #[cfg_attr(not(debug_assertions), inline(always))]
        unsafe fn load_racy<T: Copy>(from: *const T) -> Self::Array<T> {
            // SAFETY: each arm reads exactly the lanes that the caller vouches for.
            unsafe {
                match size_of::<T>() {
                    1 => super::reinterpret($load1(from)),
                    2 => super::reinterpret($load2(from)),
                    4 => super::reinterpret($load4(from)),
                    _ => super::reinterpret([$load4(from), $load4(from.add(Self::LANES / 2))]),
                }
            }
        }

        #[cfg_attr(not(debug_assertions), inline(always))]
        unsafe fn store_racy<T: Copy>(to: *mut T, values: Self::Array<T>) {
            // SAFETY: each arm writes exactly the lanes that the caller vouches for.
            unsafe {
                match size_of::<T>() {
                    1 => $store1(to, super::reinterpret(values)),
                    2 => $store2(to, super::reinterpret(values)),
                    4 => $store4(to, super::reinterpret(values)),
                    _ => {
                        let halves: [_; 2] = super::reinterpret(values);
                        $store4(to, halves[0]);
                        $store4(to.add(Self::LANES / 2), halves[1]);
                    }
                }
            }
        }
    };
}

/// Defines `store_streaming` from the aligned stores for 2- and 4-byte numbers, and a store for all else.
#[cfg(target_arch = "x86_64")]
macro_rules! streaming_by_size {
    ($store2:path, $store4:path, $unaligned:path) => {
        #[cfg_attr(not(debug_assertions), inline(always))]
        unsafe fn store_streaming<T: Copy>(to: *mut T, values: Self::Array<T>) {
            let is_aligned = to.addr().is_multiple_of(size_of::<Self::Array<T>>());
            // SAFETY: each arm writes exactly the lanes that the caller vouches for.
            unsafe {
                match size_of::<T>() {
                    2 if is_aligned => $store2(to, super::reinterpret(values)),
                    4 if is_aligned => $store4(to, super::reinterpret(values)),
                    8 if is_aligned => {
                        let halves: [_; 2] = super::reinterpret(values);
                        $store4(to, halves[0]);
                        $store4(to.add(Self::LANES / 2), halves[1]);
                    }
                    _ => $unaligned(to, values),
                }
            }
        }
    };
}

#[cfg(target_arch = "x86_64")]
pub(super) use streaming_by_size;
pub(super) use {associated, each_lane, halves, native, racy_by_size, racy_moves, rare_integer_operations, vectors};
