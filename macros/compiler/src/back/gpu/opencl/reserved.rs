//! The names that an OpenCL compiler has taken before it reads our text.

use crate::back::gpu::c::{self, Words};

/// Keywords and types, with those of later versions, and what the printer itself names in a function.
static WORDS: Words = Words::new(
    "\
    asm auto bool break case complex const continue default defined do else enum extern false for goto if imaginary \
    inline register restrict return signed sizeof static struct switch true typedef typeof union unsigned void \
    volatile while \
    constant generic global kernel kernel_exec local pipe private read_only read_write uniform vec_step write_only \
    linux printf unix barrier max min mul_hi b8 u8 i8 u16 i16 f16 bf16 i32 u32 i64 u64 f32 f64",
);

/// Each is also taken with the size of a vector or a matrix after it.
static NUMBERS: Words = Words::new("bool char uchar short ushort int uint long ulong ulonglong half float double quad");

/// The families of functions and macros that the printer uses, or that drivers define.
const PREFIXES: [&str; 7] = ["as_", "atomic_", "cl_", "cles_", "convert_", "get_", "memory_"];

pub(super) fn everywhere(name: &str) -> bool {
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == 'x');
    WORDS.contains(name)
        || NUMBERS.contains(stem)
        || name.ends_with("_t")
        || c::looks_like_a_macro(name)
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
