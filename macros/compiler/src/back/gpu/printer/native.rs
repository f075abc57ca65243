//! The operations of tensor cores, each of which is a helper in CUDA's library.

use proc_macro2::Span;

use super::values::Read;
use super::{Expr, Printer};
use crate::back::gpu::template::{self, When, format_name};
use crate::ir::{Format, Memory, Native, Value};

impl Printer<'_> {
    pub(super) fn native(&mut self, op: Native, operands: &[Value], results: &[Value], span: Span) {
        self.lines.span = Some(span);
        let mut arguments: Vec<Expr> = operands.iter().map(|&operand| self.root(operand)).collect();
        self.settle(|read| read == Read::Memory);
        let mut point_into = |printer: &Self, at: usize, memory: Memory| {
            arguments[at] = Expr::loose(format!("&{}[{}]", printer.memory_name(memory), arguments[at]));
        };
        let function = match op {
            Native::Copy { to, from } => {
                point_into(self, 0, to);
                point_into(self, 1, from);
                self.required("kn_copy_async")
            }
            Native::Matrix(op) => return self.matrix(op, &arguments),
            Native::IsAligned(memory) => {
                arguments.push(Expr::tight(self.memory_name(memory)));
                self.required("kn_is_aligned")
            }
            Native::Fragment(_) => unreachable!("fragments have been expanded"),
            Native::MultiplyBlocks { .. } | Native::Meet => unreachable!("only the CPU has these"),
            Native::Commit => self.required("kn_commit_copies"),
            Native::Wait(pending) => format!("{}<{pending}>", self.required("kn_await_copies")),
            Native::LoadFragments { memory, transposed } => {
                arguments.insert(0, Expr::tight(self.memory_name(memory)));
                self.required(if transposed { "kn_load_fragments_transposed" } else { "kn_load_fragments" })
            }
            Native::Multiply(format) => self.required_for_halves("kn_mma", format),
            Native::Pack(format) => self.required_for_halves("kn_pack_pair", format),
            Native::Unpack(format) => self.required_for_halves("kn_unpack_pair", format),
            Native::LoadBits(memory) => {
                point_into(self, 0, memory);
                self.required("kn_load_bits")
            }
            Native::Publish => self.required("kn_publish"),
            Native::StartProduct { format, sums, memory, transposed: [left, right] } => {
                (0..2).for_each(|at| point_into(self, at, memory));
                arguments.push(Expr::tight(self.memory_name(sums)));
                format!("{}<{left}, {right}>", self.required_for_halves("kn_start_product", format))
            }
            Native::AwaitProducts { sums, unfinished } => {
                arguments.push(Expr::tight(self.memory_name(sums)));
                format!("{}<{unfinished}>", self.required("kn_await_products"))
            }
            Native::Exp2 => self.required("kn_quick_exp2"),
        };
        let call = Expr::call(&function, arguments);
        if results.is_empty() {
            return self.line(format!("{call};"));
        }
        let vector = self.constant("fragment", "auto", &call);
        for (at, &result) in results.iter().enumerate() {
            self.name(result, Expr::tight(format!("{vector}.at[{at}]")));
        }
    }

    fn required_for_halves(&mut self, stem: &str, format: Format) -> String {
        // No other instance of such a kernel is published.
        for (when, half) in template::instances(self.body, format) {
            if half.size() == Some(2) {
                self.require(&format!("{stem}_{}", format_name(half)), when);
            }
        }
        format!("{stem}_{}", format_name(format))
    }

    pub(super) fn required(&mut self, helper: &str) -> String {
        self.require(helper, When::ALWAYS);
        helper.to_owned()
    }
}
