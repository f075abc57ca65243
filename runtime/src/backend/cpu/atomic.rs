//! Relaxed atomics on numbers of 32 and 64 bits, one active lane after another.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernova_macros::inline_in_release;

use super::memory::{Memory, SHARED, Watch};
use super::sanitizer::Use;
use super::simd::convert::Stored;
use super::simd::{Kind, Mask, Scalar, Simd, array, lane, reinterpret};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AtomicOp {
    Load,
    Store,
    Swap,
    Add,
    Sub,
    Min,
    Max,
    And,
    Or,
    Xor,
    CompareExchange,
}

#[inline_in_release]
impl<W: Scalar + Stored<Wide = W>, const SPACE: u8> Memory<W, SPACE> {
    /// Gives the numbers that were there before. Only `CompareExchange` reads `expected`.
    ///
    /// # Safety
    /// The index of each active lane is in bounds.
    pub unsafe fn atomic<S: Simd>(
        self,
        op: AtomicOp,
        mask: S::Mask,
        index: S::U32,
        [operand, expected]: [W::In<S>; 2],
        watch: Watch,
    ) -> W::In<S> {
        self.debug_check_each::<S>(mask, 0, index);
        self.watch::<S>(lane(index, 0), if op == AtomicOp::Store { Use::AtomicStore } else { Use::Atomic }, watch);
        let active = Mask::bits(mask);
        // Where this is inlined, `op` is a constant.
        reinterpret(array::<S, W>(|at| {
            let operand = lane(operand, at);
            if active >> at & 1 == 0 {
                return operand;
            }
            let (private, expected) = (SPACE == SHARED, lane(expected, at));
            // SAFETY: in bounds, aligned to the size of `W`, and every access to this memory is atomic.
            unsafe {
                let place = self.start.add(lane(index, at) as usize);
                if const { size_of::<W>() == 8 } {
                    reinterpret(apply_64::<W>(op, private, &*place.cast(), reinterpret(operand), reinterpret(expected)))
                } else {
                    reinterpret(apply_32::<W>(op, private, &*place.cast(), reinterpret(operand), reinterpret(expected)))
                }
            }
        }))
    }
}

macro_rules! apply {
    ($name:ident, $atomic:ty, $bits:ty) => {
        /// A `private` place belongs to one worker, and so needs no locked instruction.
        #[inline_in_release]
        fn $name<W: Scalar>(op: AtomicOp, private: bool, place: &$atomic, operand: $bits, expected: $bits) -> $bits {
            let combine =
                |function: fn(W, W) -> W, old: $bits| reinterpret(function(reinterpret(old), reinterpret(operand)));
            let next = |old: $bits| match op {
                AtomicOp::Load => old,
                AtomicOp::Store | AtomicOp::Swap => operand,
                AtomicOp::Add => combine(W::add, old),
                AtomicOp::Sub => combine(W::sub, old),
                AtomicOp::Min => combine(W::min, old),
                AtomicOp::Max => combine(W::max, old),
                AtomicOp::And => old & operand,
                AtomicOp::Or => old | operand,
                AtomicOp::Xor => old ^ operand,
                AtomicOp::CompareExchange if old == expected => operand,
                AtomicOp::CompareExchange => old,
            };
            match op {
                AtomicOp::Store => {
                    place.store(operand, Relaxed);
                    operand
                }
                _ if private => {
                    let old = place.load(Relaxed);
                    place.store(next(old), Relaxed);
                    old
                }
                AtomicOp::Add if !matches!(W::KIND, Kind::F32 | Kind::F64) => place.fetch_add(operand, Relaxed),
                AtomicOp::Sub if !matches!(W::KIND, Kind::F32 | Kind::F64) => place.fetch_sub(operand, Relaxed),
                // Writing only what changes keeps the cache line shared, which `Min` and `Max` mostly can.
                _ => {
                    let mut old = place.load(Relaxed);
                    while next(old) != old
                        && let Err(found) = place.compare_exchange_weak(old, next(old), Relaxed, Relaxed)
                    {
                        old = found;
                    }
                    old
                }
            }
        }
    };
}

apply!(apply_32, AtomicU32, u32);
apply!(apply_64, AtomicU64, u64);
