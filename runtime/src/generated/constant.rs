//! Turns the constants that a kernel names into bits, and checks the types that were inferred for them.

use half::{bf16, f16};

#[derive(Clone, Copy)]
pub enum Kind {
    Unsigned,
    Signed,
    Usize,
    Isize,
    F16,
    BF16,
}

/// A primitive whose bytes [`bits`] may read.
///
/// # Safety
///
/// The type has 1, 2, 4 or 8 bytes and no padding.
pub unsafe trait Scalar: Copy {
    const KIND: Kind;
}

macro_rules! scalars {
    ($($kind:ident: $($ty:ty)*;)*) => {$($(
        // SAFETY: each of these is a primitive number or wraps one.
        unsafe impl Scalar for $ty {
            const KIND: Kind = Kind::$kind;
        }
    )*)*};
}

scalars! {
    Unsigned: bool u8 u16 u32 u64 f32 f64;
    Signed: i8 i16 i32 i64;
    Usize: usize;
    Isize: isize;
    F16: f16;
    BF16: bf16;
}

/// The value as a kernel computes with it: see the `descriptor` module.
pub const fn bits<T: Scalar>(value: T) -> u64 {
    let number = read(value);
    match T::KIND {
        Kind::Usize if number > u32::MAX as i128 => panic!("a `usize` has 32 bits in a kernel; use `u64`"),
        Kind::Isize if number != number as i32 as i128 => panic!("an `isize` has 32 bits in a kernel; use `i64`"),
        Kind::Unsigned | Kind::Usize => number as u64,
        Kind::Signed if size_of::<T>() == 8 => number as u64,
        Kind::Signed | Kind::Isize => number as u32 as u64,
        Kind::F16 => f16::from_bits(number as u16).to_f32_const().to_bits() as u64,
        Kind::BF16 => bf16::from_bits(number as u16).to_f32_const().to_bits() as u64,
    }
}

/// The value of an integer, or the bits of a float.
pub const fn read<T: Scalar>(value: T) -> i128 {
    let pointer = &raw const value;
    // SAFETY: each arm reads exactly the bytes of `value`, which `Scalar` promises to be initialised.
    let unsigned = unsafe {
        match size_of::<T>() {
            1 => pointer.cast::<u8>().read_unaligned() as i128,
            2 => pointer.cast::<u16>().read_unaligned() as i128,
            4 => pointer.cast::<u32>().read_unaligned() as i128,
            _ => pointer.cast::<u64>().read_unaligned() as i128,
        }
    };
    let unused = 128 - 8 * size_of::<T>();
    if matches!(T::KIND, Kind::Signed | Kind::Isize) { unsigned << unused >> unused } else { unsigned }
}

/// Nothing in the kernel fixed a constant's type, and the kernel was lowered in a way that is right
/// for each type of a class.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot see the type of this constant, and nothing around it fixes that type",
    label = "give it a name with a type first, as in `let value: {Self} = CONSTANT;`"
)]
pub trait Assumed<Class>: Scalar {}

/// Any integer from 0 to `u32::MAX` that is only counted to, compared and converted.
pub struct Count;

macro_rules! assumed {
    ($($class:ty: $($ty:ty)*;)*) => { $($(#[diagnostic::do_not_recommend] impl Assumed<$class> for $ty {})*)* };
}

assumed! {
    f32: f32;
    u32: u32 usize;
    i32: i32 isize;
    Count: u8 i8 u16 i16 u32 i32 u64 i64 usize isize;
}

pub const fn assumed<Class, T: Assumed<Class>>(value: T) -> u64 {
    bits(value)
}

pub const fn count<T: Assumed<Count>>(value: T) -> u64 {
    let number = read(value);
    assert!(
        number == number as u32 as i128,
        "nothing in the kernel fixes this constant's type; give it a name with one first, as in `let value: i32 = CONSTANT;`"
    );
    number as u64
}

/// A constant that can stand for one of glam's types: that type, or for a vector one number.
///
/// # Safety
///
/// Each component of a `Whole` is a `Number` at its position times `STRIDE`.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot see the type of this constant, and took it for a `{Whole}`",
    label = "give it a name with a type first, as in `let value: {Self} = CONSTANT;`"
)]
pub unsafe trait Components<Whole> {
    type Number: Scalar;
    const STRIDE: usize;
}

pub const fn component<Whole, T: Components<Whole>>(value: &T, position: usize) -> T::Number {
    assert!(position * T::STRIDE < size_of::<T>() / size_of::<T::Number>());
    // SAFETY: it is inside the value, and the trait says that a number is there.
    unsafe { std::ptr::from_ref(value).cast::<T::Number>().add(position * T::STRIDE).read() }
}

/// The struct or enum that has this id.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot see the type of this constant, and took it for another",
    label = "give it a name with a type first, as in `let value: {Self} = CONSTANT;`"
)]
pub trait Item<const ID: u64> {}

pub const fn of_item<const ID: u64, T: Item<ID>>(value: &T) -> &T {
    value
}

/// A length that rustc has computed.
pub const fn length(numbers: u64) -> u64 {
    assert!(numbers <= u32::MAX as u64, "this array has more than `u32::MAX` numbers");
    numbers
}

/// The numbers to set aside for an array. No language has empty ones.
pub const fn allocated(numbers: u64, limit: u64) -> u64 {
    assert!(numbers <= limit, "this array is too large for each thread to have one; use a tensor or shared memory");
    if numbers == 0 { 1 } else { numbers }
}

macro_rules! const_arguments {
    ($($ty:ident)*) => {
        /// Types that stand for const arguments in a key, named after the argument's type.
        #[allow(non_camel_case_types)]
        pub mod argument {
            $(pub struct $ty<const VALUE: ::core::primitive::$ty>;)*
        }
    };
}

const_arguments!(bool u8 i8 u16 i16 u32 i32 u64 i64 usize isize);
