//! WGSL that both naga and Chrome accept.

mod accessor;
mod atomics;
mod buffers;

use naga::keywords::wgsl::{BUILTIN_IDENTIFIER_SET, RESERVED_SET};

use self::buffers::Buffers;
use kernova_schedules::convention::BLOCK_BINDING;

use super::helpers::Helpers;
use super::library::{self, Library};
use super::lower::contains;
use super::names::{Global, Names};
use super::printer::{Expr, Printer, letter};
use super::target::{Place, Syntax, Target};
use super::template::{self, When, type_name};
use crate::intrinsics::Dialect;
use crate::ir::{AtomicOp, Axis, Builtin, Format, Kernel, Memory, Op, Space, Stmt, Ty};

static LIBRARY: Library = Library::new(include_str!("library.wgsl"));

static SYNTAX: Syntax = Syntax {
    dialect: Dialect::Wgsl,
    library: &LIBRARY,
    suffix: |ty| match ty {
        Ty::I32 => "i",
        Ty::U32 => "u",
        Ty::I64 => "li",
        Ty::U64 => "lu",
        Ty::F32 => "f",
        Ty::F64 => "lf",
        Ty::Bool | Ty::Param(_) => "",
    },
    native: |stem, ty| match (stem, ty) {
        ("abs", _) => Some("abs"),
        ("min", Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64) => Some("min"),
        ("max", Ty::I32 | Ty::U32 | Ty::I64 | Ty::U64) => Some("max"),
        ("count_ones", Ty::U32) => Some("countOneBits"),
        ("leading_zeros", Ty::U32) => Some("countLeadingZeros"),
        ("trailing_zeros", Ty::U32) => Some("countTrailingZeros"),
        ("reverse_bits", Ty::U32) => Some("reverseBits"),
        ("to_bits", Ty::F32) => Some("bitcast<u32>"),
        ("to_bits", Ty::F64) => Some("bitcast<u64>"),
        ("from_bits", Ty::F32) => Some("bitcast<f32>"),
        ("from_bits", Ty::F64) => Some("bitcast<f64>"),
        _ => None,
    },
    constant: |name, _| format!("let {name}"),
    variable: |name, _| format!("var {name}"),
    array: |name, ty, len| format!("var {name}: array<{ty}, {len}>"),
    function: |name, parameters, result| {
        let parameters: Vec<_> = parameters.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
        format!("fn {name}({}){}", parameters.join(", "), result.map(|ty| format!(" -> {ty}")).unwrap_or_default())
    },
    select: |condition, then, otherwise| Expr::call("select", [otherwise, then, condition]),
    careful_loop: |_, index, start, end, step| {
        format!("for (var {index} = {start}; {index} < {end}; {index} += min({step}, {end} - {index}))")
    },
    unroll: None,
    discard: "_ = ",
    bits: "vec2<u32>",
    report_parameter: None,
    scratch: None,
    integers_are_safe: true,
    checks_constants: true,
    has_goto: false,
    has_line_directives: false,
};

const HEADER_FIELDS: &str = "    threads: vec3<u32>,
    fault: u32,
    groups: vec3<u32>,
    log: u32,
    first_group: vec3<u32>,
    @size(12) log_words: u32,
";

const GRID_HEAD: &str = "\
@compute @workgroup_size(${number size:0}, ${number size:1}, ${number size:2})
fn ${stage}ENTRY(
    @builtin(workgroup_id) kn_group: vec3<u32>,
    @builtin(local_invocation_id) kn_local: vec3<u32>,
) {
";

/// WGSL does not say which threads share a subgroup. So the group is one row, and where its subgroups
/// are all full, threads take their place from the subgroup that they are in.
const ROW_HEAD: &str = "\
@compute @workgroup_size(${number threads})
fn ${stage}ENTRY(
    @builtin(workgroup_id) kn_group: vec3<u32>,
    @builtin(local_invocation_index) kn_invocation: u32,
${if subgroups}    @builtin(subgroup_id) kn_subgroup: u32,
    @builtin(subgroup_invocation_id) kn_lane: u32,
    @builtin(subgroup_size) kn_lanes: u32,
    @builtin(num_subgroups) kn_subgroups: u32,
) {
    kn_thread = select(kn_invocation, kn_subgroup * kn_lanes + kn_lane, kn_subgroups * kn_lanes == ${number threads}u);
    kn_width = kn_lanes;
${else}) {
    kn_thread = kn_invocation;
    kn_width = 32u;
${end}";

/// The names that the accessors of a memory declare, which must not hide it.
const ACCESSOR_NAMES: [&str; 9] = ["at", "byte", "shift", "value", "old", "expected", "desired", "exchange", "part"];

/// Functions of WGSL that we never call, and whose names people like. A declaration may hide them.
const UNUSED_BUILTINS: [&str; 16] = [
    "all",
    "any",
    "clamp",
    "cross",
    "determinant",
    "distance",
    "dot",
    "length",
    "mix",
    "normalize",
    "reflect",
    "saturate",
    "sign",
    "smoothstep",
    "step",
    "transpose",
];

pub(super) struct Wgsl<'a> {
    kernel: &'a Kernel,
    names: Names,
    buffers: Buffers,
    /// The field of the parameter block for each scalar argument.
    input_fields: Vec<String>,
    has_subgroups: bool,
}

impl<'a> Wgsl<'a> {
    pub fn new(kernel: &'a Kernel) -> Self {
        let body = &kernel.body;
        let has_matrices = body.fragments.as_ref().is_some_and(|fragments| !fragments.matrices.is_empty());
        // A declaration would hide the role in a cooperative matrix's type.
        let is_reserved = if body.fragments.is_some() {
            |name: &str| is_reserved(name) || matches!(name, "A" | "B" | "C")
        } else {
            is_reserved
        };
        let mut names = Names::new(kernel, is_reserved, |name, global| {
            global == Global::Memory && ACCESSOR_NAMES.contains(&name.trim_end_matches(char::is_numeric))
        });
        let input_fields = names.inputs.iter().map(|name| names.field_namer.fresh(name)).collect();
        let buffers = Buffers::new(body, &mut names);
        let has_builtins = body.values.iter().any(|info| {
            use Builtin::{SubgroupCount, SubgroupId, SubgroupLane, SubgroupSize};
            matches!(info.op, Op::Builtin(SubgroupSize | SubgroupId | SubgroupCount | SubgroupLane))
        });
        let has_subgroups = has_builtins
            || has_matrices
            || contains(
                &body.block,
                |stmt| matches!(stmt, Stmt::Define(value) if matches!(body[*value].op, Op::Collective(..))),
            );
        Wgsl { kernel, names, buffers, input_fields, has_subgroups }
    }

    fn parameter_block(&self) -> String {
        let body = &self.kernel.body;
        let sizes = body.buffers().map(|buffer| (self.names.size_fields[buffer.index()].as_str(), Ty::U32));
        let offsets = body.buffers().map(|buffer| (self.buffers.offset_field(buffer), Ty::U32));
        let inputs = self.input_fields.iter().zip(&body.inputs).map(|(field, info)| (field.as_str(), info.ty));
        let fields = sizes.chain(offsets).chain(inputs).map(|(field, ty)| {
            let ty = if ty == Ty::Bool { Ty::U32 } else { ty };
            format!("    @size(8) {field}: {},{}\n", type_name(ty), template::needs(body, ty))
        });
        let binding = format!("@group(0) @binding({BLOCK_BINDING}) var<uniform> kn_launch: kn_Launch;");
        format!("struct kn_Launch {{\n{HEADER_FIELDS}{}}}\n\n{binding}\n", fields.collect::<String>())
    }

    fn memories(&self) -> String {
        let body = &self.kernel.body;
        let (mut text, mut tables) = (self.buffers.declarations(body), 0);
        for ((info, name), memory) in body.memories.iter().zip(&self.names.memories).zip((0..).map(Memory)) {
            let Some(ty) = info.format.map(Format::ty) else { continue };
            match info.space {
                Space::Buffer { .. } => continue,
                Space::Local { .. } => {}
                Space::Shared { len } => {
                    // NVIDIA's Vulkan driver gives wrong results with shared truths.
                    let ty = if ty == Ty::Bool { Ty::U32 } else { ty };
                    let format = if self.holds_halves(memory) { Format::F16 } else { ty.format() };
                    let len = template::shared_len(len, body.is_scratch(memory), format);
                    let cell =
                        if info.atomic { atomics::cell_type(info.format) } else { template::format_name(format) };
                    text += &format!("var<workgroup> ${{stage}}{name}: array<{cell}, {len}>;\n");
                }
                Space::Table { len, .. } => {
                    let (bits, suffix, bytes) =
                        if ty.format().size() == Some(8) { ("u64", "lu", 8) } else { ("u32", "u", 4) };
                    let (len, entries) = (template::array_len(len, "0"), format!("${{table {tables} {suffix}}}"));
                    let (rows, flat) =
                        (format!("(${{rows {tables} {suffix}}})"), format!("<{bits}, {len}>({entries}\n)"));
                    let value = template::choice(&format!("long:{tables}"), &rows, &flat);
                    text += &format!("${{table_space {tables} {bytes}}} ${{stage}}{name} = array{value};\n");
                    tables += 1;
                }
            }
            text += &template::needs(body, ty);
        }
        text
    }

    /// Other shared arrays hold their halves as `f32`.
    fn holds_halves(&self, memory: Memory) -> bool {
        self.kernel.body.fragments.as_ref().is_some_and(|fragments| fragments.halves.contains(&memory))
    }

    fn is_buffer(&self, memory: Memory) -> bool {
        matches!(self.kernel.body[memory].space, Space::Buffer { .. })
    }
}

impl Target for Wgsl<'_> {
    fn syntax(&self) -> &'static Syntax {
        &SYNTAX
    }

    fn kernel(&self) -> &Kernel {
        self.kernel
    }

    fn names(&self) -> &Names {
        &self.names
    }

    fn memory(&self, memory: Memory) -> String {
        format!("${{stage}}{}", self.names.memories[memory.index()])
    }

    fn module(&self, helpers: &mut Helpers, statements: &str) -> String {
        if self.has_subgroups {
            helpers.require("kn_thread", When::ALWAYS);
        }
        let head = if self.has_subgroups { ROW_HEAD } else { GRID_HEAD }.replace("ENTRY", &self.names.entry);
        // Only the entry point has the built-ins from which a fault works out its thread.
        let local = [Axis::X, Axis::Y, Axis::Z].map(|axis| self.local_id(axis)).join(", ");
        let place = format!("    kn_own_group = kn_group;\n    kn_own_local = vec3({local});\n");
        let place = helpers.only_with("kn_own_group", &place);
        let text = format!(
            "\n{}{}\n{}{head}{place}{statements}}}\n",
            self.parameter_block(),
            self.memories(),
            helpers.print()
        );
        // There are no namespaces to keep the helpers of several stages apart.
        let (mut staged, mut copied) = (String::with_capacity(text.len()), 0);
        for (at, _) in library::own_names(&text) {
            staged.extend([&text[copied..at], "${stage}"]);
            copied = at;
        }
        staged + &text[copied..]
    }

    fn input(&self, input: usize) -> Option<String> {
        let test = if self.kernel.body.inputs[input].ty == Ty::Bool { " != 0u" } else { "" };
        Some(format!("kn_launch.{}{test}", self.input_fields[input]))
    }

    fn dispatched_group(&self, axis: Axis) -> String {
        format!("kn_group.{}", letter(axis))
    }

    fn local_id(&self, axis: Axis) -> String {
        match (self.has_subgroups, axis) {
            (false, _) => format!("kn_local.{}", letter(axis)),
            (true, Axis::X) => "kn_thread${if spans:1 spans:2} % ${number size:0}u${end}".to_owned(),
            (true, Axis::Y) => "kn_thread / ${number size:0}u % ${number size:1}u".to_owned(),
            (true, Axis::Z) => "kn_thread / ${number size:0}u / ${number size:1}u".to_owned(),
        }
    }

    fn local_index(&self, _printer: &mut Printer<'_>) -> String {
        "kn_thread".to_owned()
    }

    fn subgroup_size(&self) -> &'static str {
        // `kn_width` is a variable, which Chrome would not take to be uniform.
        "${if subgroups}kn_lanes${else}32u${end}"
    }

    fn barrier(&self, buffers: bool) -> &'static [&'static str] {
        if buffers { &["storageBarrier();", "workgroupBarrier();"] } else { &["workgroupBarrier();"] }
    }

    fn table_entry(&self, printer: &mut Printer<'_>, table: Memory, index: Expr) -> Expr {
        let earlier = self.kernel.body.memories[..table.index()].iter();
        let number = earlier.filter(|memory| matches!(memory.space, Space::Table { .. })).count();
        let in_rows = format!("{0} / 1024u][{0} % 1024u", index.clone().enclosed());
        let index = template::choice(&format!("long:{number}"), &in_rows, &index.to_string());
        Expr::tight(format!("{}[{index}]", printer.memory_name(table)))
    }

    fn load(&self, printer: &mut Printer<'_>, place: Place, count: usize) -> Vec<Expr> {
        if self.is_buffer(place.memory) {
            return self.buffers.load(printer, place, count);
        }
        let entries = entries(printer.memory_name(place.memory), &place.index, count).into_iter().map(Expr::tight);
        if self.holds_halves(place.memory) {
            return entries.map(|entry| Expr::call("f32", [entry])).collect();
        }
        let as_truth = |entry| Expr::infix(entry, "!=", Expr::tight("0u"));
        if place.format == Format::Bool { entries.map(as_truth).collect() } else { entries.collect() }
    }

    fn store(&self, printer: &mut Printer<'_>, place: Place, values: Vec<Expr>) {
        if self.is_buffer(place.memory) {
            return self.buffers.store(printer, place, values);
        }
        let entries = entries(printer.memory_name(place.memory), &place.index, values.len());
        if self.holds_halves(place.memory) {
            // As a constant, an infinite or a large half would be an error.
            let halves =
                values.into_iter().map(|value| Expr::call("f16", [printer.call("opaque", Ty::F32, [value])])).collect();
            return assign(printer, entries, halves, Format::F16);
        } else if place.format == Format::Bool {
            let words = values.into_iter().map(|truth| Expr::call("u32", [truth]));
            return assign(printer, entries, words.collect(), Format::U32);
        }
        assign(printer, entries, values, place.format.ty().format());
    }

    fn atomic(&self, printer: &mut Printer<'_>, op: AtomicOp, place: Place, operands: Vec<Expr>) -> Option<Expr> {
        atomics::atomic(printer, self.is_buffer(place.memory).then_some(&self.buffers), op, place, operands)
    }
}

fn is_reserved(name: &str) -> bool {
    let is_builtin = BUILTIN_IDENTIFIER_SET.contains(name) && !UNUSED_BUILTINS.contains(&name);
    // naga's lists follow the standard, which has no 64-bit types.
    RESERVED_SET.contains(name) || is_builtin || matches!(name, "f64" | "i64" | "u64" | "u16" | "i16")
}

/// `count` consecutive entries of an array.
fn entries(array: &str, first: &Expr, count: usize) -> Vec<String> {
    let index = |n| if n == 0 { first.clone() } else { Expr::infix(first.clone(), "+", Expr::tight(format!("{n}u"))) };
    (0..count).map(|n| format!("{array}[{}]", index(n))).collect()
}

/// All values are computed first, since one may read an entry that another is stored to.
fn assign(printer: &mut Printer<'_>, entries: Vec<String>, mut values: Vec<Expr>, format: Format) {
    if values.len() > 1 {
        let array = Expr::call(&format!("array<{}, {}>", template::format_name(format), values.len()), values);
        let name = printer.constant("vector", "", &array);
        values = (0..entries.len()).map(|n| Expr::tight(format!("{name}[{n}]"))).collect();
    }
    entries.iter().zip(values).for_each(|(entry, value)| printer.line(format!("{entry} = {value};")));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::intrinsics::{Implementation, Math};

    #[test]
    fn no_name_of_the_users_hides_a_math_function() {
        for function in Math::ALL {
            if let Implementation::Native(name) = function.implementation(Dialect::Wgsl, Ty::F32) {
                assert!(is_reserved(name), "{name}");
            }
        }
    }
}
