//! Replaces the built-ins that a fixed group size settles.

use crate::ir::{Builtin, GroupSize, Kernel, Op, Size};

pub(super) fn fix_group_size(kernel: &mut Kernel) {
    let GroupSize::Fixed(sizes) = kernel.group_size else { return };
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
