//! OpenCL C 1.2, which needs no extension but those for `f64` and 64-bit atomics.
//!
//! It has no pointers in a struct argument and no shared memory outside the entry point. So each
//! buffer comes whole, with an offset in the parameter block, and helpers are handed what they use.

mod reserved;

use super::c;
use super::helpers::Helpers;
use super::library::Library;
use super::lower::contains;
use super::names::Names;
use super::printer::{Expr, Printer, stem};
use super::target::{Place, Syntax, Target};
use super::template::{self, When, format_name, type_name};
use crate::intrinsics::Dialect;
use crate::ir::{AtomicOp, Axis, Format, Kernel, Op, Space, Stmt, Ty};

const REPORTS: &str = "const kn_Reports";

static LIBRARY: Library = Library::layered(
    [include_str!("library.cl"), c::LIBRARY, ""],
    &[("F", "static inline"), ("G", "__global "), ("L", REPORTS), ("X", "atomic_cmpxchg"), ("A", "atomic_add")],
);

static SYNTAX: Syntax = Syntax {
    // Its `long` has 64 bits, and `long long` is reserved.
    suffix: |ty| match ty {
        Ty::I64 => "l",
        Ty::U64 => "ul",
        _ => c::suffix(ty),
    },
    native: |stem, ty| match (stem, ty) {
        ("mul_high", _) => Some("mul_hi"),
        ("to_bits", Ty::F32) => Some("as_uint"),
        ("to_bits", Ty::F64) => Some("as_ulong"),
        ("from_bits", Ty::F32) => Some("as_float"),
        _ => c::min_or_max(stem, ty),
    },
    variable: |name, ty| format!("kn_OWN {ty} {name}"),
    array: |name, ty, len| format!("kn_OWN {ty} {name}[{len}] = {{0}}"),
    report_parameter: Some(("kn_reports", REPORTS)),
    scratch: Some("kn_scratch"),
    ..c::syntax(Dialect::OpenCl, &LIBRARY)
};

/// The macros give C the conversions of C++, which the printer writes.
const TYPES: &str = "\
typedef uchar b8, u8;
typedef char i8;
typedef ushort u16;
typedef short i16;
typedef ushort f16, bf16; // Only their bits: arithmetic is done in f32.
typedef int i32;
typedef uint u32;
typedef long i64;
typedef ulong u64;
typedef float f32;
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double f64;
#endif
#define bf16(a) ((bf16)(a))
#define i32(a) ((i32)(a))
#define u32(a) ((u32)(a))
#define i64(a) ((i64)(a))
#define u64(a) ((u64)(a))
#define f32(a) ((f32)(a))
#define f64(a) ((f64)(a))
typedef struct { __global u32* status; u32 fault, log, log_words; kn_Triple threads, first_group; } kn_Reports;
";

/// In an optimized kernel with barriers, PoCL can let threads share an array that each should have for itself, and lose
/// a number that a loop hands from one variable to another.
const POCL_STATE: &str = "\
#ifdef POCL_DEVICE_ADDRESS_BITS
#define kn_OWN volatile
#else
#define kn_OWN
#endif
";

/// PoCL's usual way of running a group gets some barriers wrong: it repeats a load after the barrier
/// that followed it, and lets the first thread choose a branch for all. For a kernel that has a loop
/// with barriers and two exits, it takes another way. This loop never runs, since the field is zero.
const POCL_DETOUR: &str = "\
#ifdef POCL_DEVICE_ADDRESS_BITS // Never runs, but makes PoCL pick its sounder way of compiling barriers.
    for (u32 kn_turn = 0u; kn_turn < kn_launch.status; ++kn_turn) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (kn_turn == kn_launch.fault) break;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#endif
";

const ALIGNED: &str = "__attribute__((aligned(16)))";

pub(super) struct OpenCl<'a> {
    kernel: &'a Kernel,
    names: Names,
    /// The field of the parameter block that holds each buffer's offset, in order.
    offset_fields: Vec<String>,
    input_fields: Vec<String>,
    synchronizes: bool,
}

impl<'a> OpenCl<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let mut names = Names::apart_from_headers(kernel, reserved::everywhere);
        let offset_fields = (kernel.body.buffers())
            .map(|buffer| names.field_namer.fresh(&format!("{}_offset", names.memories[buffer.index()])))
            .collect();
        let input_fields = names.inputs.iter().map(|name| names.field_namer.fresh(name)).collect();
        let synchronizes = kernel.body.block.iter().any(|stmt| stmt.synchronizes(&kernel.body));
        OpenCl { kernel, names, offset_fields, input_fields, synchronizes }
    }

    fn parameter_block(&self) -> String {
        let body = &self.kernel.body;
        let offsets = self.offset_fields.iter().map(|field| format!("    u64 {field};\n"));
        let inputs = self.input_fields.iter().zip(&body.inputs).map(|(field, info)| {
            let ty = if info.ty == Ty::Bool { Ty::U32 } else { info.ty };
            format!("    {} {field} __attribute__((aligned(8)));{}\n", type_name(ty), template::needs(body, ty))
        });
        let header = c::launch_fields(body, &self.names, "kn_Triple", "u64");
        format!("\ntypedef struct {{\n{header}{}}} kn_Launch;\n", offsets.chain(inputs).collect::<String>())
    }

    /// The parameters of the buffers, and the statements that find their first elements.
    fn buffers(&self) -> (String, String) {
        let body = &self.kernel.body;
        let texts = body.buffers().zip(&self.offset_fields).enumerate().map(|(number, (buffer, offset))| {
            let ((element, is_restricted), name) = (c::pointee(body, buffer, self.synchronizes), self.memory(buffer));
            let constness = if body[buffer].space.is_read_only() { "const " } else { "" };
            let restrict = if is_restricted { " restrict" } else { "" };
            let needs = body[buffer].format.map(|format| template::needs(body, format.ty())).unwrap_or_default();
            let first = format!("(__global {element}*)(kn_buffer{number} + kn_launch.{offset})");
            (
                format!(",\n    __global {constness}u8*{restrict} kn_buffer{number}"),
                format!("    __global {element}* const {name} = {first};{needs}\n"),
            )
        });
        texts.unzip()
    }

    /// An entry for each thread, through which collectives pass their values.
    fn scratch(&self) -> String {
        let body = &self.kernel.body;
        let has_collective = |wanted: fn(Ty) -> bool| {
            contains(
                &body.block,
                |stmt| matches!(stmt, Stmt::Define(value) if matches!(body[*value].op, Op::Collective(..)) && wanted(body[*value].ty)),
            )
        };
        // A loop with a barrier and a check votes, though the kernel itself has no collective.
        let may_vote = self.synchronizes && contains(&body.block, |stmt| matches!(stmt, Stmt::Check { .. }));
        if has_collective(|ty| matches!(ty, Ty::I64 | Ty::U64 | Ty::F64 | Ty::Param(_))) {
            "    __local u64 kn_scratch[${array threads 8}];\n".to_owned()
        } else if has_collective(|_| true) {
            "    __local u32 kn_scratch[${array threads 4}];\n".to_owned()
        } else if may_vote {
            "    __local u32 kn_scratch[${array 1 4}];\n".to_owned()
        } else {
            String::new()
        }
    }
}

impl Target for OpenCl<'_> {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn kernel(&self) -> &Kernel {
        self.kernel
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn module(&self, helpers: &mut Helpers, statements: &str) -> String {
        let (body, names, (parameters, pointers)) = (&self.kernel.body, &self.names, self.buffers());
        let own = if self.synchronizes { POCL_STATE } else { "#define kn_OWN\n" };
        format!(
            "\n{}{TYPES}{own}{}\n{}{}\
             __kernel __attribute__((reqd_work_group_size(${{number size:0}}, ${{number size:1}}, ${{number size:2}})))\n\
             void {}(\n    const kn_Launch kn_launch,\n    __global u32* kn_status{parameters}\n) {{\n{}{}    \
             {REPORTS} kn_reports = {{kn_status, kn_launch.fault, kn_launch.log, kn_launch.log_words, kn_launch.threads, kn_launch.first_group}};\n\
             {pointers}{}{statements}}}\n",
            c::TRIPLE.replace("u32", "uint"),
            self.parameter_block(),
            c::tables(body, names, &SYNTAX, "__constant"),
            helpers.print(),
            names.entry,
            c::shared_arrays(body, names, &format!("__local {ALIGNED}")),
            self.scratch(),
            if self.synchronizes { POCL_DETOUR } else { "" },
        )
    }

    fn input(&self, input: usize) -> Option<String> {
        Some(format!("kn_launch.{}", self.input_fields[input]))
    }

    fn dispatched_group(&self, axis: Axis) -> String {
        format!("u32(get_group_id({}))", axis as u8)
    }

    fn local_id(&self, axis: Axis) -> String {
        format!("u32(get_local_id({}))", axis as u8)
    }

    fn subgroup_size(&self) -> &'static str {
        "32u"
    }

    fn barrier(&self, buffers: bool) -> &'static [&'static str] {
        if buffers {
            &["barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"]
        } else {
            &["barrier(CLK_LOCAL_MEM_FENCE);"]
        }
    }

    fn load(&self, printer: &mut Printer<'_>, place: Place, count: usize) -> Vec<Expr> {
        let mut cells = vec![cell(printer, &place)];
        if count > 1 {
            let (ty, space) = (vector(printer, place.format, count), space(printer, &place));
            let vector =
                printer.constant("vector", &ty, &Expr::loose(format!("*(__{space} const {ty}*)&{}", cells[0])));
            cells = (0..count).map(|n| format!("{vector}.s{n:x}")).collect();
        }
        cells.into_iter().map(|cell| c::convert(printer, "widen", &place, Expr::tight(cell))).collect()
    }

    fn store(&self, printer: &mut Printer<'_>, place: Place, values: Vec<Expr>) {
        let (cell, count) = (cell(printer, &place), values.len());
        let values: Vec<_> = values.into_iter().map(|value| c::convert(printer, "narrow", &place, value)).collect();
        let line = if count > 1 {
            let (ty, space) = (vector(printer, place.format, count), space(printer, &place));
            format!("*(__{space} {ty}*)&{cell} = {};", Expr::call(&format!("({ty})"), values))
        } else {
            format!("{cell} = {};", values[0])
        };
        printer.line(line);
    }

    fn atomic(&self, printer: &mut Printer<'_>, op: AtomicOp, place: Place, mut operands: Vec<Expr>) -> Option<Expr> {
        let (space, is_float) = (space(printer, &place), matches!(place.format, Format::F32 | Format::F64));
        // The extensions for 64 bits have names of their own.
        let (family, bits, float) =
            if place.format.size() == Some(8) { ("atom", "ulong", "double") } else { ("atomic", "uint", "float") };
        let cast = if is_float { format!("(__{space} {bits}*)") } else { String::new() };
        let address = Expr::loose(format!("{cast}&{}", cell(printer, &place)));
        let function = match op {
            AtomicOp::Update(op, _) if is_float => {
                let helper = format!("kn_{family}_{}_{space}", stem(op));
                printer.require(&helper, When::ALWAYS);
                return Some(Expr::call(&helper, [address].into_iter().chain(operands)));
            }
            AtomicOp::Update(op, _) => stem(op),
            // Version 1.2 has no atomic load.
            AtomicOp::Load => "or",
            AtomicOp::Store(_) | AtomicOp::Swap(_) => "xchg",
            AtomicOp::CompareExchange { .. } => "cmpxchg",
        };
        if is_float {
            operands = operands.into_iter().map(|operand| Expr::call(&format!("as_{bits}"), [operand])).collect();
        }
        if operands.is_empty() {
            operands.push(Expr::tight(format!(
                "({})0",
                if is_float { bits.to_owned() } else { format_name(place.format) }
            )));
        }
        let old = Expr::call(&format!("{family}_{function}"), [address].into_iter().chain(operands));
        Some(if is_float { Expr::call(&format!("as_{float}"), [old]) } else { old })
    }
}

fn space(printer: &Printer<'_>, place: &Place) -> &'static str {
    if matches!(printer.body[place.memory].space, Space::Shared { .. }) { "local" } else { "global" }
}

fn cell(printer: &Printer<'_>, place: &Place) -> String {
    c::cell(printer, place, "__global ")
}

/// The type of `count` numbers that move together. None is aligned to more than 16 bytes.
fn vector(printer: &mut Printer<'_>, format: Format, count: usize) -> String {
    let name = |format| format!("kn_{}x{count}", format_name(format));
    for (when, instance) in template::instances(printer.body, format) {
        let (number, bytes) = match instance {
            Format::Bool | Format::B8 | Format::U8 => ("uchar", 1),
            Format::I8 => ("char", 1),
            Format::I16 => ("short", 2),
            Format::U16 | Format::F16 | Format::BF16 => ("ushort", 2),
            Format::I32 => ("int", 4),
            Format::U32 => ("uint", 4),
            Format::F32 => ("float", 4),
            Format::I64 => ("long", 8),
            Format::U64 => ("ulong", 8),
            Format::F64 => ("double", 8),
            Format::Param(_) | Format::Wide(_) => unreachable!("an instance is concrete"),
        };
        let name = name(instance);
        if !printer.helpers.is_defined(&name) {
            let alignment = if bytes * count > 16 { format!(" {ALIGNED}") } else { String::new() };
            printer.helpers.define(&name, format!("typedef {number}{count} {name}{alignment};\n"));
        }
        printer.require(&name, when);
    }
    name(format)
}
