//! Fuses each product into the sum that is its only use, which halves the cost of a series.

use std::mem::take;

use crate::ir::{Binary, Block, Body, Function, Math, Op, Stmt, Unary, Value, ValueInfo};

/// Leaves the products behind for a sweep.
pub(super) fn fuse(function: &mut Function) {
    let body = &mut function.body;
    let mut uses = vec![0_u32; body.values.len()];
    let mut count = |value: Value| uses[value.index()] += 1;
    body.values.iter().flat_map(|info| info.op.operands()).for_each(&mut count);
    body.block.iter().for_each(|stmt| stmt.walk(&mut |stmt| stmt.operands().into_iter().for_each(&mut count)));
    function.results.iter().copied().for_each(count);

    let mut block = take(&mut body.block);
    visit(body, &uses, &mut block);
    body.block = block;
}

fn visit(body: &mut Body, uses: &[u32], block: &mut Block) {
    for mut stmt in take(block) {
        stmt.blocks_mut().for_each(|inner| visit(body, uses, inner));
        if let Stmt::Define(sum) = stmt
            && let Op::Binary(op @ (Binary::Add | Binary::Sub), left, right) = body[sum].op
            && !body[sum].ty.is_integer()
        {
            let factors = |value: Value| match body[value].op {
                Op::Binary(Binary::Mul, a, b) if uses[value.index()] == 1 => Some((a, b)),
                _ => None,
            };
            let products = (factors(left), factors(right));
            let mut signed = |value| if op == Binary::Sub { negate(body, block, value) } else { value };
            let arguments = match products {
                (Some((a, b)), _) => Some([a, b, signed(right)]),
                // Bodies put a constant factor second, where its negation folds.
                (None, Some((a, b))) => Some([a, signed(b), left]),
                (None, None) => None,
            };
            if let Some(arguments) = arguments {
                body[sum].op = Op::Math(Math::MulAdd, arguments.to_vec());
            }
        }
        block.push(stmt);
    }
}

fn negate(body: &mut Body, block: &mut Block, value: Value) -> Value {
    let negated = body.add_value(ValueInfo { op: Op::Unary(Unary::Neg, value), name: None, ..body[value] });
    block.push(Stmt::Define(negated));
    negated
}
