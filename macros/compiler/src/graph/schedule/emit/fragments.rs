//! What the schedules for cooperative matrices share. They use the operations of a user's `Fragment`.

use super::{Emitter, only_half_precision};
use crate::ir::{Format, FragmentOp, Memory, MemoryInfo, Size, Space, Ty, Value, Variable};
use crate::scalar::Prim;

/// Fragments whose factors have this format. Each index and stride in shared memory is a multiple of eight.
#[derive(Clone, Copy)]
pub(crate) struct Fragments(Format);

/// What [`Variant::narrow`](super::Variant::narrow) must be for such a kernel. The launcher also leaves `bf16` out.
pub(crate) fn only_f16(half: Prim) -> Option<Vec<(u8, u32)>> {
    only_half_precision(half).filter(|_| half != Prim::BF16)
}

impl Fragments {
    pub fn new(e: &mut Emitter, half: Prim) -> Fragments {
        e.b.require_matrices();
        Fragments(half.format())
    }

    pub fn shared(self, e: &mut Emitter, len: u32) -> Memory {
        let space = Space::Shared { len: Size::Literal(len) };
        e.b.memory(MemoryInfo { name: "halves".to_owned(), space, format: Some(self.0), atomic: false })
    }

    pub fn sums(self, e: &mut Emitter, count: u32) -> Vec<Variable> {
        let zeros = e.b.constant(Ty::F32, 0);
        (0..count).map(|_| e.b.declare("sum", zeros)).collect()
    }

    pub fn load(self, e: &mut Emitter, memory: Memory, index: Value, stride: u32, transposed: bool) -> Value {
        let stride = e.b.u32(stride);
        e.b.fragment(FragmentOp::Load { memory, format: self.0, transposed }, &[index, stride])[0]
    }

    pub fn add_product(self, e: &mut Emitter, [left, right]: [Value; 2], sum: Variable) {
        let earlier = e.b.get(sum);
        let next = e.b.fragment(FragmentOp::Multiply(self.0), &[left, right, earlier])[0];
        e.b.set(sum, next);
    }

    pub fn store_sum(self, e: &mut Emitter, memory: Memory, index: Value, stride: u32, sum: Variable) {
        let operands = [index, e.b.u32(stride), e.b.get(sum)];
        e.b.fragment(FragmentOp::Store { memory, format: Format::F32 }, &operands);
    }
}
