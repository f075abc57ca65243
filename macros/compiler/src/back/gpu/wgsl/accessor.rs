//! The functions that move numbers in and out of a buffer that is declared as words.

use crate::back::gpu::template::{format_name, type_name};
use crate::ir::Format;

/// The entries of an array of words.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entry {
    Word,
    /// Threads that write different parts of one word must not undo each other's writes.
    AtomicWord,
    /// A `vec2` or `vec4`, so that one instruction moves it.
    Words(u32),
    /// A `u16`, on a device that has them.
    Short,
}

/// One kind of access to an array of words.
pub(super) struct Accessor {
    pub offset_field: String,
    pub array: String,
    pub entry: Entry,
    pub format: Format,
    pub size: u32,
    pub count: u32,
}

impl Accessor {
    pub fn load(&self, name: &str) -> String {
        let (array, ty, bytes) = (&self.array, type_name(self.format.ty()), self.size * self.count);
        let mut lines = String::new();
        let mut words: Vec<String> = Vec::new();
        for n in 0..bytes.div_ceil(4) {
            let word = match self.entry {
                Entry::Short => {
                    let half = |k: u32| format!("u32({array}[{}])", step(2, 2 * n + k));
                    let word = if bytes < 4 { half(0) } else { format!("{} | ({} << 16u)", half(0), half(1)) };
                    words.push(format!("({word})"));
                    continue;
                }
                Entry::Word => format!("{array}[{}]", step(4, n)),
                Entry::AtomicWord => format!("atomicLoad(&{array}[{}])", step(4, n)),
                Entry::Words(width) if bytes < 4 * width => {
                    format!("{array}[{}][({}) % {width}u]", step(4 * width, 0), step(4, n))
                }
                Entry::Words(width) => {
                    if n % width == 0 {
                        lines += &format!("    let part{} = {array}[{}];\n", n / width, step(4 * width, n / width));
                    }
                    words.push(format!("part{}[{}]", n / width, n % width));
                    continue;
                }
            };
            let shift = if bytes < 4 { " >> (byte % 4u * 8u)" } else { "" };
            lines += &format!("    let part{n} = {word}{shift};\n");
            words.push(format!("part{n}"));
        }
        let number = |n: u32| {
            let (at, shift) = ((n * self.size / 4) as usize, n * self.size % 4 * 8);
            match self.size {
                8 => format!("bitcast<{ty}>(kn_whole(vec2({}, {})))", words[at], words[at + 1]),
                4 => format!("bitcast<{ty}>({})", words[at]),
                _ if shift == 0 => format!("kn_widen_{}({})", format_name(self.format), words[at]),
                _ => format!("kn_widen_{}({} >> {shift}u)", format_name(self.format), words[at]),
            }
        };
        let (result, value) = match self.count {
            1 => (ty.clone(), number(0)),
            count => {
                let numbers: String = (0..count).map(|n| format!("        {},\n", number(n))).collect();
                (format!("array<{ty}, {count}>"), format!("array(\n{numbers}    )"))
            }
        };
        format!("fn {name}(at: u32) -> {result} {{\n{}{lines}    return {value};\n}}\n", self.address())
    }

    pub fn store(&self, name: &str) -> String {
        let (array, ty, bytes) = (&self.array, type_name(self.format.ty()), self.size * self.count);
        let word = |n: u32| match self.size {
            8 => format!("kn_split_{ty}(value{})[{}]", n / 2, n % 2),
            4 => format!("bitcast<u32>(value{n})"),
            size => {
                let part = |k: u32| {
                    let bits = format!("kn_narrow_{}(value{})", format_name(self.format), n * 4 / size + k);
                    if k == 0 { bits } else { format!("({bits} << {}u)", k * size * 8) }
                };
                (0..self.count.min(4 / size)).map(part).collect::<Vec<_>>().join(" | ")
            }
        };
        let lines: String = match self.entry {
            Entry::Short => {
                let short = |n| {
                    format!("    {array}[{}] = u16(kn_narrow_{}(value{n}));\n", step(2, n), format_name(self.format))
                };
                (0..self.count).map(short).collect()
            }
            _ if bytes < 4 => format!(
                "    let shift = byte % 4u * 8u;\n    atomicAnd(&{array}[byte / 4u], ~({:#x}u << shift));\n    \
                 atomicOr(&{array}[byte / 4u], ({}) << shift);\n",
                (1u32 << (8 * bytes)) - 1,
                word(0),
            ),
            Entry::Word => (0..bytes / 4).map(|n| format!("    {array}[{}] = {};\n", step(4, n), word(n))).collect(),
            Entry::AtomicWord => {
                (0..bytes / 4).map(|n| format!("    atomicStore(&{array}[{}], {});\n", step(4, n), word(n))).collect()
            }
            Entry::Words(width) => {
                let vector = |n: u32| {
                    let words: String = (0..width).map(|k| format!("        {},\n", word(n * width + k))).collect();
                    format!("    {array}[{}] = vec{width}(\n{words}    );\n", step(4 * width, n))
                };
                (0..bytes / 4 / width).map(vector).collect()
            }
        };
        let values: String = (0..self.count).map(|n| format!(", value{n}: {ty}")).collect();
        format!("fn {name}(at: u32{values}) {{\n{}{lines}}}\n", self.address())
    }

    fn address(&self) -> String {
        format!("    let byte = kn_launch.{} + at * {}u;\n", self.offset_field, self.size)
    }
}

/// The index of the entry that is `n` after the one at `byte`, among entries of `size` bytes.
fn step(size: u32, n: u32) -> String {
    if n == 0 { format!("byte / {size}u") } else { format!("byte / {size}u + {n}u") }
}
