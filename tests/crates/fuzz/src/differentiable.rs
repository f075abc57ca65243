//! Entry points on floats that reverse mode should accept: branches, early exits, loads at indices from data, loops that
//! accumulate, loops that carry values, arrays, updates in place, and atomic additions.
//!
//! Each is generic over nothing but the text `f32`, so that the same source serves in `f64` on the host.

use crate::random::Random;

pub const SIGNATURE: &str =
    "(a: &[f32], b: &[[f32; 2]], ids: &[u32], n: usize, s: f32, out: &mut [f32], sums: &[Atomic<f32>])";

struct Writer {
    random: Random,
    /// The floats that can be read here, and those that can be assigned.
    floats: Vec<String>,
    mutable: Vec<String>,
    indices: Vec<String>,
    /// For each loop around, whether its bound is known only at run time.
    loops: Vec<bool>,
    /// The loops around have checkpoints, so they carry anything but the output.
    has_checkpoints: bool,
    names: usize,
}

/// The body of a kernel with two outputs for each thread.
pub fn body(seed: u64) -> String {
    let names = |names: &[&str]| Vec::from_iter(names.iter().map(|name| (*name).to_owned()));
    let mut writer = Writer {
        random: Random::new(seed),
        floats: names(&["s", "u", "v"]),
        mutable: names(&["u", "v"]),
        indices: names(&["i"]),
        loops: Vec::new(),
        has_checkpoints: false,
        names: 0,
    };
    let (count, first) = (3 + writer.random.below(4), "let i = global_id(); sums[0].fetch_add(a[i] * s + b[i][1]);");
    let (body, last) = (writer.block(count, 3), writer.float(2));
    format!(
        "{{ {first} let (mut u, mut v, mut t) = (a[i], b[i][0], [s, 0.5, a[0]]);\n{body}out[2 * i] += {last} + u * v + t[1]; }}"
    )
}

impl Writer {
    /// Such a loop has no tape, so it may only add to what it does not read.
    fn only_accumulates(&self) -> bool {
        self.loops.contains(&true) && !self.has_checkpoints
    }

    fn index(&mut self) -> String {
        let (first, second) = (self.random.pick(&self.indices), self.random.pick(&self.indices));
        match self.random.below(4) {
            0 => format!("ids[{first} % ids.len()] as usize"),
            1 => format!("({first} + 3 * {second} + 1)"),
            _ => first,
        }
    }

    fn float(&mut self, depth: u32) -> String {
        if depth == 0 || self.random.one_in(5) {
            return match self.random.below(if self.only_accumulates() {
                6
            } else {
                8 - usize::from(self.has_checkpoints)
            }) {
                0 => format!("a[{} % a.len()]", self.index()),
                1 => format!("b[{} % b.len()][{}]", self.index(), self.random.below(2)),
                6 => format!("t[{} % 3]", self.index()),
                7 => format!("out[2 * i + {} % 2]", self.index()),
                _ => self.random.pick(&self.floats),
            };
        }
        let (x, y) = (self.float(depth - 1), self.float(depth - 1));
        match self.random.below(13) {
            0 => format!("({x} + {y})"),
            1 => format!("({x} - 0.5 * {y})"),
            2 | 3 => format!("({x} * {y}).sin()"),
            4 => format!("({x} / (1.5 + {y}.cos()))"),
            5 => format!("(0.25 + {x}.powi(2)).{}()", self.random.pick(&["sqrt", "ln"])),
            6 => format!("{x}.{}({y} + 0.125)", self.random.pick(&["min", "max"])),
            7 => format!("(-{x}.abs()).exp()"),
            8 => format!("{x}.tanh().mul_add({y}, s)"),
            9 => format!("{x}.atan2(2.0 + {y}.sin())"),
            10 => format!("{x}.clamp(-0.51, 0.53)"),
            _ => format!("(if {} {{ {x} }} else {{ -{y} }})", self.condition()),
        }
    }

    fn condition(&mut self) -> String {
        match self.random.below(3) {
            0 => format!("{} % {} == 1", self.index(), 2 + self.random.below(2)),
            1 => format!("{} > 0.1013 && {} % 5 != 0", self.float(0), self.index()),
            _ => format!("{} < 0.0517", self.float(1)),
        }
    }

    fn block(&mut self, count: usize, depth: u32) -> String {
        let outer = (self.floats.clone(), self.mutable.clone());
        let text = (0..count).map(|_| self.statement(depth) + "\n").collect();
        (self.floats, self.mutable) = outer;
        text
    }

    fn statement(&mut self, depth: u32) -> String {
        self.names += 1;
        let (name, value, count) = (format!("x{}", self.names), self.float(2), 1 + self.random.below(3));
        let sign = if self.only_accumulates() {
            self.random.pick(&["+=", "-="])
        } else {
            self.random.pick(&["=", "=", "+=", "*="])
        };
        match self.random.below(if depth == 0 { 8 } else { 14 }) {
            0 => {
                self.floats.push(name.clone());
                self.mutable.extend((!self.only_accumulates()).then(|| name.clone()));
                format!("let mut {name} = {value};")
            }
            1..=3 => format!("{} {sign} {value}.sin();", self.random.pick(&self.mutable)),
            4 => format!("t[{} % 3] {sign} {value}.cos();", self.index()),
            5 => format!(
                "out[2 * i + {} % 2] {} {value}.sin();",
                self.index(),
                if self.has_checkpoints && sign == "*=" { "=" } else { sign }
            ),
            6 => format!(
                "sums[{} % sums.len()].{}({value});",
                self.index(),
                self.random.pick(&["fetch_add", "fetch_sub"])
            ),
            7 => {
                let jumps = ["return".to_owned()]
                    .into_iter()
                    .chain((0..self.loops.len()).flat_map(|at| [format!("break 'l{at}"), format!("continue 'l{at}")]));
                format!("if {} {{ {}; }}", self.condition(), self.random.pick(&Vec::from_iter(jumps)))
            }
            8 | 9 => format!(
                "if {} {{\n{}}} else {{\n{}}}",
                self.condition(),
                self.block(count, depth - 1),
                self.block(count - 1, depth - 1)
            ),
            kind => {
                let had_checkpoints = self.has_checkpoints;
                self.has_checkpoints |= self.loops.is_empty() && self.random.one_in(2);
                // A tape around such a loop would have to reach into it.
                let is_open = kind >= 12 && (self.has_checkpoints || self.loops.iter().all(|&is_open| is_open));
                let (outer, label) = (self.floats.clone(), self.loops.len());
                if is_open && !self.has_checkpoints {
                    self.floats.retain(|name| !self.mutable.contains(name));
                }
                self.loops.push(is_open);
                self.indices.push(name.clone());
                let body = self.block(count, depth - 1);
                (self.floats, self.has_checkpoints, _, _) =
                    (outer, had_checkpoints, self.loops.pop(), self.indices.pop());
                let range = self.random.pick(if is_open {
                    &["0..n", "i % 3..n", "(0..=n).rev()"]
                } else {
                    &["0..3usize", "(1..8usize).step_by(3)", "0..n.min(2)"]
                });
                match is_open && kind == 13 {
                    true => format!("let mut {name} = i % 2; 'l{label}: while {name} < n {{ {name} += 1;\n{body}}}"),
                    false => format!("'l{label}: for {name} in {range} {{\n{body}}}"),
                }
            }
        }
    }
}
