//! The C++ that CUDA and HIP share, without includes and without undefined behaviour.

use super::c::{self, Words};
use super::helpers::Helpers;
use super::library::{Library, Placeholders};
use super::names::Names;
use super::printer::{Expr, Printer, letter, stem};
use super::target::{Place, Syntax, Target};
use super::template::{self, When, format_name, type_name};
use crate::intrinsics::Dialect;
use crate::ir::{AtomicOp, Axis, Cores, Kernel, Size, Space, Ty};

/// What CUDA and HIP do not agree on, besides their helpers.
pub(super) struct Flavour {
    pub syntax: Syntax,
    pub warp_size: &'static str,
    /// The name of a type of three words, and any text that must come before it is used.
    pub triple: (&'static str, &'static str),
    /// The second of the launch bounds counts the groups that should fit a multiprocessor.
    pub bounds_groups: bool,
}

const FUNCTION: &str = "__device__ inline";
const LAUNCH: &str = "const kn_Launch&";

/// A library of these helpers, after a language's own.
pub(super) const fn library(own: &'static str, placeholders: Placeholders) -> Library {
    Library::layered([own, include_str!("library.cpp"), c::LIBRARY], placeholders)
}

pub(super) const fn placeholders(warp_size: &'static str) -> [(&'static str, &'static str); 6] {
    [("F", FUNCTION), ("G", ""), ("L", LAUNCH), ("X", "atomicCAS"), ("A", "atomicAdd"), ("W", warp_size)]
}

pub(super) const fn syntax(dialect: Dialect, library: &'static Library) -> Syntax {
    Syntax {
        native: |stem, ty| match (stem, ty) {
            ("mul_high", _) => Some("__umulhi"),
            ("to_bits", Ty::F32) => Some("__float_as_uint"),
            ("from_bits", Ty::F32) => Some("__uint_as_float"),
            ("group_and", _) => Some("__syncthreads_and"),
            ("group_or", _) => Some("__syncthreads_or"),
            _ => c::min_or_max(stem, ty),
        },
        array: |name, ty, len| format!("{ty} {name}[{len}] = {{}}"),
        function: |name, parameters, result| c::function(FUNCTION, name, parameters, result),
        report_parameter: Some(("kn_launch", LAUNCH)),
        ..c::syntax(dialect, library)
    }
}

/// Keywords, macros, and what the printer itself names inside a function.
static WORDS: Words = Words::new(
    "\
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t char8_t class \
    co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype \
    default defined delete do double dynamic_cast else enum explicit export extern false float for friend goto if \
    inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast struct \
    switch template this thread_local throw true try typedef typeid typename typeof union unsigned using virtual \
    void volatile wchar_t while xor xor_eq \
    NOMINMAX NULL STD THROWBADALLOC alloca assert linux offsetof unix va_arg va_copy va_end va_start warpSize \
    blockDim blockIdx gridDim threadIdx max min uint3 b8 u8 i8 u16 i16 f16 bf16 i32 u32 i64 u64 f32 f64",
);

pub(super) fn is_reserved(name: &str) -> bool {
    WORDS.contains(name)
}

const TYPES: &str = "\
typedef unsigned char b8, u8;
typedef signed char i8;
typedef unsigned short u16;
typedef short i16;
typedef unsigned short f16, bf16; // Only their bits: arithmetic is done in f32.
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
";

/// What stands before and after a kernel, so that none exists for a GPU that cannot run it. A module for halves has
/// kernels of each kind, and only one GPU has `wgmma`, so that kernel is left out where the others are an error.
fn guard(cores: Cores) -> (&'static str, &'static str) {
    const WARPS: &str = "\
#ifndef KERNOVA_NO_TENSOR_CORES
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#error Tensor cores need compute capability 8.0. Define KERNOVA_NO_TENSOR_CORES to leave their kernels out.
#endif
";
    const WARPGROUPS: &str = "#ifdef __CUDA_ARCH_FEAT_SM90_ALL // Only for sm_90a.\n";
    match cores {
        Cores::None | Cores::Cooperative => ("", ""),
        Cores::Warps => (WARPS, "#endif\n"),
        Cores::Warpgroups => (WARPGROUPS, "#endif\n"),
    }
}

pub(super) struct Cpp<'a> {
    pub flavour: &'static Flavour,
    pub kernel: &'a Kernel,
    pub names: Names,
}

impl Cpp<'_> {
    /// Tensor cores need more shared memory than a kernel may declare, so their launch supplies it.
    fn shared_arrays(&self) -> String {
        let body = &self.kernel.body;
        if body.cores() == Cores::None {
            return c::shared_arrays(body, &self.names, "__shared__ __align__(16)");
        }
        let (mut text, mut start) = (String::new(), "kn_dynamic".to_owned());
        for (info, name) in body.memories.iter().zip(&self.names.memories) {
            let (&Space::Shared { len }, Some(format)) = (&info.space, info.format) else { continue };
            let Size::Literal(len) = len else { unreachable!("a schedule for tensor cores has fixed arrays") };
            let ty = format_name(format);
            text += &format!("    {ty}* const {name} = ({ty}*)({start});\n");
            start = format!("kn_dynamic + {}", template::dynamic_end(len, format));
        }
        format!(
            "    extern __shared__ __align__(1024) u8 kn_dynamic[];\n{text}    // Dynamic shared memory ends at {start}.\n"
        )
    }

    fn parameters(&self) -> String {
        let body = &self.kernel.body;
        let synchronizes = body.block.iter().any(|stmt| stmt.synchronizes(body));
        let buffers = body.buffers().map(|buffer| {
            let (element, is_restricted) = c::pointee(body, buffer, synchronizes);
            format!("{element}*{} {}", if is_restricted { " __restrict__" } else { "" }, self.memory(buffer))
        });
        let inputs =
            body.inputs.iter().zip(&self.names.inputs).map(|(info, name)| format!("{} {name}", type_name(info.ty)));
        buffers.chain(inputs).map(|parameter| format!(",\n    {parameter}")).collect()
    }
}

/// The type of `count` numbers that move together.
fn vector(printer: &mut Printer<'_>, place: &Place, count: usize) -> String {
    printer.require("kn_Vector", When::ALWAYS);
    format!("kn_Vector<{}, {count}>", format_name(place.format))
}

impl Target for Cpp<'_> {
    fn syntax(&self) -> &'static Syntax {
        &self.flavour.syntax
    }

    fn kernel(&self) -> &Kernel {
        self.kernel
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn module(&self, helpers: &mut Helpers, statements: &str) -> String {
        let (body, names, (triple, definitions)) = (&self.kernel.body, &self.names, self.flavour.triple);
        let residents = body.resident_groups.filter(|_| self.flavour.bounds_groups);
        let (guard, end) = guard(body.cores());
        format!(
            "{guard}\n{TYPES}{definitions}\nstruct kn_Launch {{\n{}}};\n\n{}{}\
             extern \"C\" __global__ void __launch_bounds__(${{number threads}}{}) ${{stage}}{}(\n    \
             const kn_Launch kn_launch{}\n) {{\n{}{statements}}}\n{end}",
            c::launch_fields(body, names, triple, "u32*"),
            c::tables(body, names, self.syntax(), "__device__ const"),
            helpers.print(),
            residents.map(|groups| format!(", {groups}")).unwrap_or_default(),
            names.entry,
            self.parameters(),
            self.shared_arrays(),
        )
    }

    fn input(&self, _input: usize) -> Option<String> {
        None
    }

    fn dispatched_group(&self, axis: Axis) -> String {
        format!("blockIdx.{}", letter(axis))
    }

    fn local_id(&self, axis: Axis) -> String {
        format!("threadIdx.{}", letter(axis))
    }

    fn subgroup_size(&self) -> &'static str {
        self.flavour.warp_size
    }

    fn barrier(&self, _buffers: bool) -> &'static [&'static str] {
        &["__syncthreads();"]
    }

    fn load(&self, printer: &mut Printer<'_>, place: Place, count: usize) -> Vec<Expr> {
        let mut cells = vec![c::cell(printer, &place, "")];
        if count > 1 {
            let ty = vector(printer, &place, count);
            let address = if matches!(printer.body[place.memory].space, Space::Shared { .. }) {
                printer.require("kn_shared_at", When::ALWAYS);
                let (format, array) = (format_name(place.format), printer.memory_name(place.memory));
                format!("kn_shared_at((const {format}*){array}, {})", place.index)
            } else {
                format!("&{}", cells[0])
            };
            let vector = printer.constant("vector", &ty, &Expr::loose(format!("*(const {ty}*){address}")));
            cells = (0..count).map(|n| format!("{vector}.at[{n}]")).collect();
        }
        cells.into_iter().map(|cell| c::convert(printer, "widen", &place, Expr::tight(cell))).collect()
    }

    fn store(&self, printer: &mut Printer<'_>, place: Place, values: Vec<Expr>) {
        let cell = c::cell(printer, &place, "");
        let values: Vec<_> =
            values.into_iter().map(|value| c::convert(printer, "narrow", &place, value).to_string()).collect();
        let line = match &values[..] {
            [value] => format!("{cell} = {value};"),
            _ => {
                let is_shared = matches!(printer.body[place.memory].space, Space::Shared { .. });
                let store = if is_shared { "kn_store_shared" } else { "kn_store_global" };
                printer.require(store, When::ALWAYS);
                format!("{store}(&{cell}, {}{{{{{}}}}});", vector(printer, &place, values.len()), values.join(", "))
            }
        };
        printer.line(line);
    }

    fn atomic(&self, printer: &mut Printer<'_>, op: AtomicOp, place: Place, operands: Vec<Expr>) -> Option<Expr> {
        let stem = match op {
            AtomicOp::Load => "load",
            AtomicOp::Store(_) | AtomicOp::Swap(_) => "swap",
            AtomicOp::Update(op, _) => stem(op),
            AtomicOp::CompareExchange { .. } => "compare_exchange",
        };
        let address = Expr::loose(format!("&{}", c::cell(printer, &place, "")));
        Some(printer.call(&format!("atomic_{stem}"), place.format.ty(), [address].into_iter().chain(operands)))
    }
}
