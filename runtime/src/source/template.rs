//! Fills in a template. It is all `const`, so launches and the `*_source!` macros share it.
//!
//! A template is text with directives, which the compiler's `back::gpu::template` writes:
//!
//! | Directive | Gives |
//! |---|---|
//! | `${number N}`, `${hex N}` | The number. |
//! | `${array N BYTES}` | `N`, or 1 for 0, and counts `N * BYTES` of shared memory. |
//! | `${dynamic N BYTES}` | Adds `N * BYTES` to the shared memory that the launch supplies, and gives its size so far. |
//! | `${local N BYTES}` | As `array`, but counts a thread's own memory. |
//! | `${table I SUFFIX}` | The entries of a table, each with the suffix. |
//! | `${rows I SUFFIX}` | The same entries as WGSL arrays of 1,024, the last filled up with zeros. |
//! | `${table_space I BYTES}` | The words that declare a table in WGSL, where it may count as a thread's own memory. |
//! | `${nesting N}` | Nothing, but notes how deeply a shader compiler will nest the branches. |
//! | `${format I}`, `${wide I}` | The name of a type parameter's instance, or of its computing type. |
//! | `${stage}` | A prefix that keeps the names of a module's kernels apart. |
//! | `${needs WHAT}` | Nothing, but notes the need of `f64`, `i64`, `atomic64`, or an [extension](Extensions). |
//! | `${if A&B C}`, `${else}`, `${end}` | A choice: here, whether `A` and `B` hold, or `C` does. |
//!
//! A number is digits, `spec_constant:I`, `size:AXIS`, `threads`, `shares` (a fragment's numbers for each
//! subgroup), `matrix` (the side of a cooperative matrix), or the size in bytes of a type parameter:
//! `bytes:I` or `wide:I`. A fact is an extension (`shorts`, `halves` or `matrices`), `checked`, `subgroups`, `emulated` (no subgroups), `spans:AXIS`
//! (a group has several threads along it), `pooled:BUFFER`, `long:TABLE` (too long for one
//! array of WGSL) or, say, `f16:I`.

use kernova_schedules::{FRAGMENT_SIDE, FRAGMENT_THREADS};

use super::Language;
use crate::descriptor::{Format, Kernel};

/// WGSL allows 2,047 entries in one array's constructor.
const ROW: usize = 1024;

/// All that the text depends on, besides the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Options {
    /// The kernel's own, if it has one.
    pub group_size: [u32; 3],
    /// Keep the checks that the kernel's proof would make needless.
    pub hoisted_checks: bool,
    /// WGSL may use the device's subgroup operations. The others do not ask.
    pub subgroups: bool,
    /// The most storage buffers that WGSL may bind. The others have no such limit.
    pub max_bindings: u32,
    pub extensions: Extensions,
}

/// What a text may use beyond its language's core.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Extensions {
    /// WGSL's `u16`, and its conversions of `f16`.
    pub shorts: bool,
    pub halves: bool,
    /// The side of the matrices that the device multiplies natively, or 0.
    pub matrix_side: u32,
}

impl Extensions {
    pub const NONE: Extensions = Extensions { shorts: false, halves: false, matrix_side: 0 };
    pub const TENSOR_CORES: Extensions = Extensions { matrix_side: FRAGMENT_SIDE, ..Extensions::NONE };
}

/// What a text asks of a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Needs {
    pub f64: bool,
    pub i64: bool,
    pub atomic64: bool,
    pub shorts: bool,
    pub halves: bool,
    pub matrices: bool,
    pub shared_bytes: u64,
    pub dynamic_bytes: u64,
    pub local_bytes: u64,
    pub nesting: u64,
}

/// Where text goes. Text that does not fit is only counted, so an empty one measures.
pub(super) struct Output<'a> {
    bytes: &'a mut [u8],
    pub len: usize,
    pub needs: Needs,
}

/// One kernel, with every choice made.
pub(super) struct Instance<'a> {
    pub kernel: &'a Kernel,
    pub options: Options,
    /// The read-only buffers from this position on share one binding.
    pub first_pooled: usize,
    /// Its number, in a module of several kernels.
    pub stage: Option<usize>,
}

impl<'a> Output<'a> {
    pub const fn new(bytes: &'a mut [u8]) -> Self {
        let needs = Needs {
            f64: false,
            i64: false,
            atomic64: false,
            shorts: false,
            halves: false,
            matrices: false,
            shared_bytes: 0,
            dynamic_bytes: 0,
            local_bytes: 0,
            nesting: 0,
        };
        Output { bytes, len: 0, needs }
    }

    pub const fn text(&mut self, text: &[u8]) {
        if self.len + text.len() <= self.bytes.len() {
            self.bytes.split_at_mut(self.len).1.split_at_mut(text.len()).0.copy_from_slice(text);
        }
        self.len += text.len();
    }

    pub const fn number(&mut self, number: u64, base: u64) {
        if number >= base {
            self.number(number / base, base);
        }
        self.text(&[b"0123456789abcdef"[(number % base) as usize]]);
    }

    /// What must stand before all else in a module with these needs.
    pub const fn preamble(&mut self, language: Language, needs: Needs) {
        let extensions = [
            (needs.f64, "wgpu_f64"),
            (needs.halves || needs.matrices, "f16"),
            (needs.halves || needs.shorts, "wgpu_int16"),
            (needs.matrices, "wgpu_cooperative_matrix"),
        ];
        let mut rest = if matches!(language, Language::Wgsl) { extensions.as_slice() } else { &[] };
        while let [(is_needed, name), others @ ..] = rest {
            if *is_needed {
                self.text(b"enable ");
                self.text(name.as_bytes());
                self.text(b";\n\n");
            }
            rest = others;
        }
        if needs.matrices {
            // naga takes every variable to differ between threads. The compiler has checked what matters.
            self.text(b"diagnostic(off, derivative_uniformity);\n\n");
        }
    }
}

impl Instance<'_> {
    pub const fn write(&self, template: &str, output: &mut Output<'_>) {
        let mut rest = template.as_bytes();
        // How many choices deep we are in text that is left out.
        let mut skipping = 0;
        output.needs.dynamic_bytes = 0;
        while !rest.is_empty() {
            let (text, after) = cut(rest, b'$');
            if skipping == 0 {
                output.text(text);
            }
            let [b'{', after @ ..] = after else { break };
            let (directive, after) = cut(after, b'}');
            let (name, arguments) = cut(directive, b' ');
            rest = after;
            match (name, skipping) {
                (b"if", 0) => skipping = !self.any_holds(arguments) as u32,
                (b"if", _) => skipping += 1,
                (b"else", 0 | 1) => skipping = 1 - skipping,
                (b"end", 1..) => skipping -= 1,
                (_, 0) => self.substitute(name, arguments, output),
                _ => {}
            }
        }
    }

    const fn substitute(&self, name: &[u8], arguments: &[u8], output: &mut Output<'_>) {
        let (first, second) = cut(arguments, b' ');
        match name {
            b"number" => output.number(self.number(first), 10),
            b"hex" => output.number(self.number(first), 16),
            b"array" => {
                let len = if self.number(first) == 0 { 1 } else { self.number(first) };
                // WebGPU rounds each variable up like this, and it covers CUDA's padding too.
                output.needs.shared_bytes += (len * self.number(second)).next_multiple_of(16);
                output.number(len, 10);
            }
            b"dynamic" => {
                output.needs.dynamic_bytes += (self.number(first) * self.number(second)).next_multiple_of(16);
                output.number(output.needs.dynamic_bytes, 10);
            }
            b"local" => {
                let len = if self.number(first) == 0 { 1 } else { self.number(first) };
                output.needs.local_bytes += len * self.number(second);
                output.number(len, 10);
            }
            b"table" => table(self.kernel.tables[digits(first)], 1, second, output),
            b"rows" => {
                let mut rest = self.kernel.tables[digits(first)];
                while !rest.is_empty() {
                    let (row, after) = rest.split_at(if rest.len() < ROW { rest.len() } else { ROW });
                    output.text(b"array(");
                    table(row, ROW, second, output);
                    output.text(b"\n), ");
                    rest = after;
                }
            }
            // Safari allows 8 KiB of private variables, and naga copies a constant each time that it is indexed.
            b"table_space" if cfg!(target_family = "wasm") => output.text(b"const"),
            b"table_space" => {
                output.needs.local_bytes += self.kernel.tables[digits(first)].len() as u64 * self.number(second);
                output.text(b"var<private>");
            }
            b"nesting" => output.needs.nesting = self.number(first),
            b"format" => output.text(name_of(self.kernel.types[digits(first)])),
            b"wide" => output.text(name_of(wide(self.kernel.types[digits(first)]))),
            b"stage" => {
                if let Some(stage) = self.stage {
                    output.text(b"stage");
                    output.number(stage as u64, 10);
                    output.text(b"_");
                }
            }
            b"needs" => match first {
                b"shorts" => output.needs.shorts = true,
                b"halves" => output.needs.halves = true,
                b"matrices" => output.needs.matrices = true,
                _ => {
                    // The bits of an `f64` can be reached only through a `u64`.
                    output.needs.i64 = true;
                    output.needs.f64 |= matches!(first, b"f64");
                    output.needs.atomic64 |= matches!(first, b"atomic64");
                }
            },
            _ => {}
        }
    }

    const fn number(&self, operand: &[u8]) -> u64 {
        let (name, index) = cut(operand, b':');
        let size = self.options.group_size;
        match name {
            b"spec_constant" => self.kernel.spec_constants[digits(index)],
            b"size" => size[digits(index)] as u64,
            b"threads" => (size[0] as u64 * size[1] as u64).saturating_mul(size[2] as u64) & u32::MAX as u64,
            b"shares" => self.number(b"threads") * (FRAGMENT_SIDE * FRAGMENT_SIDE / FRAGMENT_THREADS) as u64,
            b"matrix" => self.options.extensions.matrix_side as u64,
            b"bytes" => bytes_of(self.kernel.types[digits(index)]),
            b"wide" => bytes_of(wide(self.kernel.types[digits(index)])),
            _ => digits(name) as u64,
        }
    }

    const fn any_holds(&self, mut alternatives: &[u8]) -> bool {
        while !alternatives.is_empty() {
            let (mut facts, others) = cut(alternatives, b' ');
            while self.holds(cut(facts, b'&').0) {
                facts = cut(facts, b'&').1;
                if facts.is_empty() {
                    return true;
                }
            }
            alternatives = others;
        }
        false
    }

    const fn holds(&self, fact: &[u8]) -> bool {
        let (name, index) = cut(fact, b':');
        match name {
            b"checked" => self.options.hoisted_checks,
            b"subgroups" => self.options.subgroups,
            b"emulated" => !self.options.subgroups,
            b"shorts" => self.options.extensions.shorts,
            b"halves" => self.options.extensions.halves,
            b"matrices" => self.options.extensions.matrix_side > 0,
            b"spans" => self.options.group_size[digits(index)] > 1,
            b"long" => self.kernel.tables[digits(index)].len() >= 2 * ROW,
            b"pooled" => digits(index) >= self.first_pooled,
            _ => name.eq_ignore_ascii_case(name_of(self.kernel.types[digits(index)])),
        }
    }
}

/// Zeros make up `least` entries. No language has empty arrays.
const fn table(entries: &[u64], least: usize, suffix: &[u8], output: &mut Output<'_>) {
    let mut index = 0;
    while index < entries.len() || index < least {
        output.text(if index % 8 == 0 { b"\n    0x" } else { b" 0x" });
        output.number(if index < entries.len() { entries[index] } else { 0 }, 16);
        output.text(suffix);
        output.text(b",");
        index += 1;
    }
}

/// What stands before and after the first `separator`; without one, everything and nothing.
const fn cut(text: &[u8], separator: u8) -> (&[u8], &[u8]) {
    let mut rest = text;
    while let [first, after @ ..] = rest {
        if *first == separator {
            return (text.split_at(text.len() - rest.len()).0, after);
        }
        rest = after;
    }
    (text, rest)
}

const fn digits(mut text: &[u8]) -> usize {
    let mut number = 0;
    while let [digit @ b'0'..=b'9', rest @ ..] = text {
        number = number * 10 + (*digit - b'0') as usize;
        text = rest;
    }
    number
}

const fn wide(format: Format) -> Format {
    match format {
        Format::Bool | Format::U8 | Format::U16 => Format::U32,
        Format::I8 | Format::I16 => Format::I32,
        Format::F16 | Format::BF16 => Format::F32,
        Format::I32 | Format::U32 | Format::I64 | Format::U64 | Format::F32 | Format::F64 => format,
    }
}

const fn name_of(format: Format) -> &'static [u8] {
    match format {
        Format::Bool => b"b8",
        Format::U8 => b"u8",
        Format::I8 => b"i8",
        Format::U16 => b"u16",
        Format::I16 => b"i16",
        Format::I32 => b"i32",
        Format::U32 => b"u32",
        Format::I64 => b"i64",
        Format::U64 => b"u64",
        Format::F16 => b"f16",
        Format::BF16 => b"bf16",
        Format::F32 => b"f32",
        Format::F64 => b"f64",
    }
}

const fn bytes_of(format: Format) -> u64 {
    match format {
        Format::Bool | Format::U8 | Format::I8 => 1,
        Format::U16 | Format::I16 | Format::F16 | Format::BF16 => 2,
        Format::I32 | Format::U32 | Format::F32 => 4,
        Format::I64 | Format::U64 | Format::F64 => 8,
    }
}
