//! What CUDA C, HIP and OpenCL C share: C's statements, pointers to buffers, and most helpers.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::library::Library;
use super::names::Names;
use super::printer::{Expr, Printer};
use super::target::{Parameter, Place, Syntax};
use super::template::{self, When, format_name};
use crate::intrinsics::Dialect;
use crate::ir::{Body, Memory, Space, Ty};

/// The last layer of each language's library.
pub(super) const LIBRARY: &str = include_str!("library.c");

/// For a language that lacks a type of three words, or pads it.
pub(super) const TRIPLE: &str = "typedef struct { u32 x, y, z; } kn_Triple;\n";

/// Plain C, from which each language departs.
pub(super) const fn syntax(dialect: Dialect, library: &'static Library) -> Syntax {
    Syntax {
        dialect,
        library,
        suffix,
        native: min_or_max,
        constant: |name, ty| format!("const {ty} {name}"),
        variable: |name, ty| format!("{ty} {name}"),
        // Reading an entry that was never written would be undefined.
        array: |name, ty, len| format!("{ty} {name}[{len}] = {{0}}"),
        function: |name, parameters, result| function("static inline", name, parameters, result),
        select: |condition, then, otherwise| {
            Expr::loose(format!("{} ? {} : {}", condition.enclosed(), then.enclosed(), otherwise.enclosed()))
        },
        // Counting the turns, unlike clamping the index, lets the compiler unroll the loop.
        careful_loop: |printer, index, start, end, step| {
            printer.require("kn_turns", When::ALWAYS);
            let left = printer.fresh_name("turns_left");
            format!(
                "for (u32 {index} = {start}, {left} = kn_turns({index}, {end}, {step}); {left} != 0u; {index} += {step}, --{left})"
            )
        },
        unroll: Some("#pragma unroll"),
        discard: "",
        bits: "u64",
        report_parameter: None,
        scratch: None,
        integers_are_safe: false,
        checks_constants: false,
        has_goto: true,
        has_line_directives: true,
    }
}

pub(super) fn suffix(ty: Ty) -> &'static str {
    match ty {
        Ty::U32 => "u",
        Ty::I64 => "ll",
        Ty::U64 => "ull",
        Ty::F32 => "f",
        Ty::Bool | Ty::I32 | Ty::F64 | Ty::Param(_) => "",
    }
}

pub(super) fn min_or_max(stem: &str, ty: Ty) -> Option<&'static str> {
    ["min", "max"].into_iter().find(|&name| name == stem && ty.is_integer())
}

pub(super) fn function(qualifiers: &str, name: &str, parameters: &[Parameter], result: Option<&str>) -> String {
    let parameters: Vec<_> = parameters.iter().map(|(name, ty)| format!("{ty} {name}")).collect();
    format!("{qualifiers} {} {name}({})", result.unwrap_or("void"), parameters.join(", "))
}

/// The fields of the parameter block, up to the last buffer's size.
pub(super) fn launch_fields(body: &Body, names: &Names, triple: &str, status: &str) -> String {
    let header = [("threads", "fault"), ("groups", "log"), ("first_group", "log_words")]
        .map(|(axes, word)| format!("    {triple} {axes};\n    u32 {word};\n"));
    let sizes: String =
        body.buffers().map(|buffer| format!("    u64 {};\n", names.size_fields[buffer.index()])).collect();
    format!("{}    {status} status;\n{sizes}", header.concat())
}

/// Declares the tables, which stand outside the entry point.
pub(super) fn tables(body: &Body, names: &Names, syntax: &Syntax, qualifiers: &str) -> String {
    let tables =
        body.memories.iter().zip(&names.memories).filter(|(info, _)| matches!(info.space, Space::Table { .. }));
    let declarations = tables.enumerate().map(|(number, (info, name))| {
        let bits = if info.format.is_some_and(|format| format.size() == Some(8)) { Ty::U64 } else { Ty::U32 };
        let (ty, suffix) = (template::type_name(bits), (syntax.suffix)(bits));
        format!("{qualifiers} {ty} {name}[] = {{${{table {number} {suffix}}}\n}};\n\n")
    });
    declarations.collect()
}

/// Declares the shared arrays, which open the entry point.
pub(super) fn shared_arrays(body: &Body, names: &Names, qualifiers: &str) -> String {
    let declarations =
        body.memories.iter().zip(&names.memories).zip((0..).map(Memory)).filter_map(|((info, name), memory)| {
            let (&Space::Shared { len }, Some(format)) = (&info.space, info.format) else { return None };
            let len = template::shared_len(len, body.is_scratch(memory), format);
            Some(format!("    {qualifiers} {} {name}[{len}];\n", format_name(format)))
        });
    declarations.collect()
}

/// What a buffer's pointer leads to, and whether it may be `restrict`. That would let the compiler
/// move an access past a barrier.
pub(super) fn pointee(body: &Body, buffer: Memory, synchronizes: bool) -> (String, bool) {
    let info = &body[buffer];
    let element = format!("{}{}", constness(body, buffer), info.format.map_or("void".to_owned(), format_name));
    (element, info.space.is_read_only() || !(synchronizes || info.atomic))
}

/// The number at a place, as it is stored. `space` is what a pointer to it starts with.
pub(super) fn cell(printer: &Printer<'_>, place: &Place, space: &str) -> String {
    let (name, index) = (printer.memory_name(place.memory), &place.index);
    if printer.body[place.memory].format == Some(place.format) {
        return format!("{name}[{index}]");
    }
    format!("(({space}{}{}*){name})[{index}]", constness(printer.body, place.memory), format_name(place.format))
}

fn constness(body: &Body, memory: Memory) -> &'static str {
    if body[memory].space.is_read_only() { "const " } else { "" }
}

/// Converts between the format of a place and its computing type, unless they are the same.
pub(super) fn convert(printer: &mut Printer<'_>, stem: &str, place: &Place, value: Expr) -> Expr {
    if place.format == place.format.ty().format() {
        value
    } else {
        Expr::call(&printer.helper(stem, place.format), [value])
    }
}

/// A name that a header may define as a macro. Drivers have too many of those to list.
pub(super) fn looks_like_a_macro(name: &str) -> bool {
    name.starts_with(char::is_uppercase) && name.bytes().filter(u8::is_ascii_uppercase).count() > 1
}

/// Words with spaces between them.
pub(super) struct Words(&'static str, OnceLock<HashSet<&'static str>>);

impl Words {
    pub const fn new(words: &'static str) -> Self {
        Words(words, OnceLock::new())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.1.get_or_init(|| self.0.split(' ').collect()).contains(name)
    }
}
