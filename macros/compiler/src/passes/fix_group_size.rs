//! Replaces the built-ins that a fixed group size settles.

use std::mem::take;

use crate::ir::{Axis, Binary, Builder, Builtin, FRAGMENT_THREADS, GroupSize, Kernel, Op, Size, Stmt, Value};

pub(super) fn fix_group_size(kernel: &mut Kernel) {
    let GroupSize::Fixed(sizes) = kernel.group_size else { return };
    if !kernel.body.fragment_ops().is_empty() {
        fix_subgroup_size(kernel);
    }
    for info in &mut kernel.body.values {
        let Op::Builtin(builtin) = info.op else { continue };
        info.op = match builtin {
            Builtin::GroupSize(axis) => match sizes[axis as usize] {
                Size::Literal(size) => Op::Const(size.into()),
                Size::SpecConstant(spec_constant) => Op::SpecConstant(spec_constant),
            },
            Builtin::LocalId(axis) if sizes[axis as usize] == Size::Literal(1) => Op::Const(0),
            Builtin::GlobalId(axis) if sizes[axis as usize] == Size::Literal(1) => Op::Builtin(Builtin::GroupId(axis)),
            _ => continue,
        };
    }
}

/// In a kernel with fragments, a subgroup is 32 neighbours along x on every device.
fn fix_subgroup_size(kernel: &mut Kernel) {
    let (block, count) = (take(&mut kernel.body.block), kernel.body.values.len());
    let mut b = Builder::with_tables(take(&mut kernel.body), kernel.span);
    let [x, y, z] = [Axis::X, Axis::Y, Axis::Z].map(|axis| b.builtin(Builtin::LocalId(axis)));
    let [width, height, depth] = [Axis::X, Axis::Y, Axis::Z].map(|axis| b.builtin(Builtin::GroupSize(axis)));
    let size = b.u32(FRAGMENT_THREADS);
    let (within, across, planes) =
        (b.binary(Binary::Div, x, size), b.binary(Binary::Div, width, size), b.mul(z, height));
    let (row, rows) = (b.add(planes, y), b.mul(height, depth));
    let before = b.mul(row, across);
    kernel.body = b.finish();
    for value in (0..count as u32).map(Value) {
        let name = match kernel.body[value].op {
            Op::Builtin(Builtin::SubgroupId) => Some("subgroup_id".to_owned()),
            Op::Builtin(Builtin::SubgroupLane) => Some("subgroup_lane".to_owned()),
            _ => None,
        };
        kernel.body[value].op = match kernel.body[value].op {
            Op::Builtin(Builtin::SubgroupSize) => Op::Const(FRAGMENT_THREADS.into()),
            Op::Builtin(Builtin::SubgroupId) => Op::Binary(Binary::Add, before, within),
            Op::Builtin(Builtin::SubgroupLane) => Op::Binary(Binary::Rem, x, size),
            Op::Builtin(Builtin::SubgroupCount) => Op::Binary(Binary::Mul, across, rows),
            _ => continue,
        };
        kernel.body[value].name = name;
        if !kernel.body[value].op.is_free() {
            kernel.body.block.push(Stmt::Define(value));
        }
    }
    kernel.body.block.extend(block);
}
