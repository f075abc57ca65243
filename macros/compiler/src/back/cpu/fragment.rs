//! Loads, stores and products of fragments, which the group takes one subgroup at a time.

use super::writer::{Writer, emit};
use crate::ir::{MatrixOp, Memory, Native, Stmt};

impl Writer<'_> {
    pub fn fragment(&mut self, stmt: &Stmt) {
        let Stmt::Native { op: Native::Matrix(op), ref operands, span, .. } = *stmt else { return };
        let operands: Vec<String> =
            operands.iter().map(|&operand| self.first_lane(operand, "subgroup.vector()")).collect();
        let home = |writer: &mut Self, memory: Memory, at: usize| {
            let array = writer.memory(memory, writer.body[memory].format.expect("scratch memory has one format"));
            format!("subgroup.fragment({array}, {})", operands[at])
        };
        let call = match op {
            MatrixOp::Load { to: own, from: other, format, .. } | MatrixOp::Store { from: own, to: other, format } => {
                let method = match op {
                    MatrixOp::Load { transposed: true, .. } => "load_transposed",
                    MatrixOp::Load { .. } => "load",
                    _ => "store",
                };
                let (home, memory, site) = (home(self, own, 0), self.memory(other, format), self.site(other, span));
                format!("{method}({home}, {memory}, [{}, {}], {site})", operands[1], operands[2])
            }
            MatrixOp::Multiply(memories) => {
                format!("multiply({})", [0, 1, 2, 3].map(|at| home(self, memories[at], at)).join(", "))
            }
            MatrixOp::Copy { .. } | MatrixOp::Clear(_) => unreachable!("each thread copies its own share"),
        };
        emit!(self, "for subgroup in group.subgroups() {{ subgroup.{call}; }}");
    }
}
