//! The operations on WGSL's cooperative matrices. Each is a loop over the tiles of a fragment, row by row.
//!
//! Where the device's subgroups have fewer than 32 threads, those that make up one of ours all hold the same matrices.

use super::{Expr, Printer};
use crate::ir::{MatrixOp, Memory, Role};

pub(super) fn matrix_type(role: Role) -> String {
    let parameters = ["f16, A", "f16, B", "f32, C"][role as usize];
    format!("coop_mat${{number matrix}}x${{number matrix}}<{parameters}>")
}

impl Printer<'_> {
    pub(super) fn matrix(&mut self, op: MatrixOp, operands: &[Expr]) {
        self.required("kn_TILES");
        let operands: Vec<String> = operands.iter().map(|operand| operand.clone().enclosed()).collect();
        let (row, column) = ("kn_tile / kn_ACROSS", "kn_tile % kn_ACROSS");
        let tile_of = |memory: Memory, at: usize, tile: &str| {
            format!("{}[{} * kn_TILES + {tile}]", self.memory_name(memory), operands[at])
        };
        let own = |memory: Memory, at: usize| tile_of(memory, at, "kn_tile");
        let ty = |memory: Memory| matrix_type(self.body.role(memory).expect("it is an array of matrices"));
        let index =
            |[down, across]: [&str; 2]| format!("{} + ({down} * {} + {across}) * kn_SIDE", operands[1], operands[2]);
        let lines = match op {
            MatrixOp::Load { to, from, transposed, .. } => {
                let (load, corner) =
                    if transposed { ("coopLoad", [column, row]) } else { ("coopLoadT", [row, column]) };
                let (array, stride) = (self.memory_name(from), &operands[2]);
                vec![format!("{} = {load}<{}>(&{array}[{}], {stride});", own(to, 0), ty(to), index(corner))]
            }
            // naga panics unless the arguments have been computed by earlier statements.
            MatrixOp::Store { from, to, .. } => vec![
                format!("let kn_matrix = {};", own(from, 0)),
                format!("let kn_place = &{}[{}];", self.memory_name(to), index([row, column])),
                format!("let kn_stride = {};", operands[2]),
                "coopStoreT(kn_matrix, kn_place, kn_stride);".to_owned(),
            ],
            MatrixOp::Multiply([result, left, right, sum]) => {
                let left = tile_of(left, 1, &format!("{row} * kn_ACROSS + kn_step"));
                let right = tile_of(right, 2, &format!("kn_step * kn_ACROSS + {column}"));
                vec![
                    format!("var kn_sum = {};", own(sum, 3)),
                    "for (var kn_step = 0u; kn_step < kn_ACROSS; kn_step += 1u) {".to_owned(),
                    format!("kn_sum = coopMultiplyAdd({left}, {right}, kn_sum);"),
                    "}".to_owned(),
                    format!("{} = kn_sum;", own(result, 0)),
                ]
            }
            MatrixOp::Copy { to, from } => vec![format!("{} = {};", own(to, 0), own(from, 1))],
            MatrixOp::Clear(memory) => vec![format!("{} = {}();", own(memory, 0), ty(memory))],
        };
        self.line("for (var kn_tile = 0u; kn_tile < kn_TILES; kn_tile += 1u) {".to_owned());
        lines.into_iter().chain(["}".to_owned()]).for_each(|line| self.line(line));
    }
}
