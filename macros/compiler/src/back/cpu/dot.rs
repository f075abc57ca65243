//! Dot products of bytes.
//!
//! A run of them that feed one another keeps its sums in the instruction set's own form, which is added up only where
//! something else reads it. x86 multiplies unsigned bytes by signed ones, and without VNNI it sums them in 16 bits. So it
//! is fastest if one operand is known to be small, as a masked one is.

use super::regions::Item;
use super::shape::Shape;
use super::writer::{Active, Writer, emit};
use crate::ir::{Access, Op, Value};

/// The most that the greatest bytes of a run's small operands may add up to. Each meets two numbers of down to -128.
const RUN_BUDGET: u32 = 128;
/// What a product without a small operand takes of that.
const GENERAL_COST: u32 = 2;

impl Writer<'_> {
    /// Binds the open sums of a dot product, and gives the expression for its value.
    pub fn dot4(&mut self, value: Value, [a, b, sum]: [Value; 3]) -> String {
        let shape = self.shapes.value(value);
        let (a, b) = if self.left_rank(b) < self.left_rank(a) { (b, a) } else { (a, b) };
        let (simd, is_small) = (if shape == Shape::Varying { "S" } else { "One" }, self.small(a).is_some());
        let earlier = match self.continues_run(value) {
            true => format!("{}_sums", self.name(Item::Value(sum))),
            false => format!("[{}, Number::splat(0i32)]", self.shaped(sum, shape)),
        };
        let (a, b) = (self.word(a, shape), self.word(b, shape));
        let mut sums = format!("{simd}::dot4::<DOTS, {is_small}>({a}, {b}, {earlier})");
        if shape == Shape::Varying {
            let name = format!("{}_sums", self.name(Item::Value(value)));
            emit!(self, "let {name} = {sums};");
            sums = name;
        }
        format!("{simd}::dot4_total::<DOTS>({sums})")
    }

    /// An operand. If its bytes lie side by side in an input, they are loaded again as one, and LLVM drops the first loads.
    fn word(&mut self, operand: Value, shape: Shape) -> String {
        let are_neighbours = |loads: &[Access; 4]| {
            let (base, first) = self.without_constant(loads[0].index);
            let follows =
                |(at, load): (u32, &Access)| self.without_constant(load.index) == (base, first.wrapping_add(at));
            (0..).zip(loads).all(follows) && loads.iter().all(|load| load.memory == loads[0].memory)
        };
        let loads = self.body.loads_of_bytes(operand).filter(are_neighbours);
        let Some([first, ..]) = loads.filter(|loads| self.is_input(loads[0]) && !self.plan.is_cut) else {
            return self.shaped(operand, shape);
        };
        let (memory, index) = (self.memory(first.memory, first.format), first.index);
        match self.shapes.value(index) {
            _ if self.active != Active::All => self.shaped(operand, shape),
            Shape::Uniform if shape == Shape::Uniform => format!("{memory}.load_words::<One>({})", self.kept(index)),
            Shape::Uniform => format!("S::U32::splat({memory}.load_words::<One>({}))", self.kept(index)),
            Shape::Linear(4) => format!("{memory}.load_words::<S>({})", self.kept(index)),
            Shape::Linear(_) | Shape::Varying => format!("{memory}.gather_words::<S>({})", self.vector(index)),
        }
    }

    /// The left operand should be the small one, or else the one that is not broadcast for this product alone.
    fn left_rank(&self, operand: Value) -> (u32, bool) {
        (self.small(operand).unwrap_or(u32::MAX), self.shapes.is_uniform(operand))
    }

    fn small(&self, operand: Value) -> Option<u32> {
        i8::try_from(self.body.greatest_byte(operand)).ok().map(|greatest| greatest as u32)
    }

    /// Whether a product adds to the open sums of the one before it. Only values cross from one region to the next.
    fn continues_run(&self, mut value: Value) -> bool {
        let mut costs = Vec::new();
        while let Op::Dot4 { a, b, sum } = self.body[value].op
            && self.shapes.value(value) == Shape::Varying
            && !self.plan.is_cut
        {
            costs.push([a, b].into_iter().filter_map(|operand| self.small(operand)).min().unwrap_or(GENERAL_COST));
            value = sum;
        }
        let (mut spent, mut len) = (0, 0);
        for &cost in costs.iter().rev() {
            (spent, len) = if spent + cost <= RUN_BUDGET { (spent + cost, len + 1) } else { (cost, 1) };
        }
        len > 1
    }
}
