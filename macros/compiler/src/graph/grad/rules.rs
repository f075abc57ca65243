//! The slope of each scalar operation, and which numbers of a body have one. Forward and reverse mode share both.

use crate::ir::flow::{Flow, Node};
use crate::ir::{AtomicOp, Binary, Body, Builder, Compare, Math, Memory, Op, Stmt, Ty, Unary, Value, Variable};

pub(super) fn is_float(ty: Ty) -> bool {
    matches!(ty, Ty::F32 | Ty::F64 | Ty::Param(_))
}

/// The operands by which a value has a slope, each after its position.
pub(super) fn sloped(body: &Body, value: Value) -> Vec<(usize, Value)> {
    let has_slope = |&(position, operand): &(usize, Value)| match body[value].op {
        Op::Cast(_) | Op::Round(..) | Op::Unary(..) | Op::Binary(..) | Op::Select(..) => is_float(body[operand].ty),
        Op::Math(function, _) => function.has_slope(position),
        Op::CustomDerivative(_) => position % 2 == 1,
        _ => false,
    };
    if is_float(body[value].ty) { body[value].op.operands().into_iter().enumerate().filter(has_slope).collect() } else { Vec::new() }
}

/// The values that [`chain`] reads.
pub(super) fn read(body: &Body, value: Value, position: usize) -> Vec<Value> {
    let operands = body[value].op.operands();
    match (&body[value].op, position) {
        (Op::Cast(_) | Op::Round(..) | Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Add | Binary::Sub, ..), _) | (Op::Math(Math::MulAdd, _), 2) => Vec::new(),
        (Op::Unary(..) | Op::Select(..), _) => vec![operands[0]],
        (Op::Binary(Binary::Mul, ..) | Op::Math(Math::MulAdd, _), _) | (Op::Binary(Binary::Div, ..), 0) => vec![operands[1 - position]],
        (Op::Binary(Binary::Div, ..), _) => vec![operands[1], value],
        (Op::CustomDerivative(_), _) => vec![operands[position + 1]],
        _ => [operands, vec![value]].concat(),
    }
}

/// `seed` times the slope of `result`, which `op` gives, by the operand at a position. Its type is that of the result or the seed.
pub(super) fn chain(builder: &mut Builder, op: &Op, result: Value, position: usize, seed: Value) -> Value {
    let (ty, operands) = (builder.ty(seed), op.operands());
    let zero = builder.constant(ty, 0);
    match (op, position) {
        (Op::Unary(Unary::Neg, _), _) | (Op::Binary(Binary::Sub, ..), 1) => builder.unary(Unary::Neg, seed),
        (&Op::Unary(_, a), _) => {
            let [above, below] = [Compare::Gt, Compare::Lt].map(|side| builder.compare(side, a, zero));
            let negated = builder.unary(Unary::Neg, seed);
            let falling = builder.select(below, negated, zero);
            builder.select(above, seed, falling)
        }
        (Op::Binary(Binary::Mul, ..) | Op::Math(Math::MulAdd, _), 0 | 1) => builder.mul(seed, operands[1 - position]),
        // All the slopes of a vector's quotient share one reciprocal. Its square would overflow sooner.
        (&Op::Binary(Binary::Div, _, b), _) => {
            let one = builder.float(ty, 1.0);
            let reciprocal = builder.binary(Binary::Div, one, b);
            let share = builder.mul(seed, reciprocal);
            if position == 0 {
                return share;
            }
            let falling = builder.unary(Unary::Neg, result);
            builder.mul(falling, share)
        }
        // A tie is shared, except with a literal, so `x.max(0.0)` is flat at zero.
        (Op::Binary(Binary::Min | Binary::Max, ..), _) => {
            let (is_clipping, half) = (operands.iter().any(|&operand| builder.body().constant(operand).is_some()), builder.float(ty, 0.5));
            let tie = if is_clipping { zero } else { builder.mul(seed, half) };
            let [not_a, not_b] = [0, 1].map(|at| builder.compare(Compare::Ne, result, operands[at]));
            let [of_a, of_b] = if position == 0 { [seed, zero] } else { [zero, seed] };
            let otherwise = builder.select(not_a, of_b, tie);
            builder.select(not_b, of_a, otherwise)
        }
        (&Op::Select(condition, ..), 1) => builder.select(condition, seed, zero),
        (&Op::Select(condition, ..), _) => builder.select(condition, zero, seed),
        (Op::Math(function, arguments), _) if *function != Math::MulAdd => {
            let slope = function.derivative(builder, arguments, result, position).unwrap_or(zero);
            builder.mul(seed, slope)
        }
        (Op::CustomDerivative(_), _) => {
            let seed = builder.cast(seed, builder.ty(operands[position + 1]));
            builder.mul(seed, operands[position + 1])
        }
        _ => seed,
    }
}

/// A product whose `seed` is zero has no effect, even where the slope is infinite.
pub(super) fn unless_still(builder: &mut Builder, seed: Value, product: Value) -> Value {
    let [still, zero] = [seed, product].map(|value| builder.constant(builder.ty(value), 0));
    let is_still = builder.compare(Compare::Eq, seed, still);
    builder.select(is_still, zero, product)
}

/// Leaves only the values of declared derivatives.
pub(super) fn drop_declarations(body: &mut Body) {
    for info in &mut body.values {
        if let Op::CustomDerivative(operands) = &info.op {
            info.op = Op::Cast(operands[0]);
        }
    }
}

/// Something that holds numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Value(Value),
    Variable(Variable),
    Memory(Memory),
}

impl Holder {
    /// What a `Get`, a load or an atomic reads.
    pub fn read_by(op: &Op) -> Option<Holder> {
        match *op {
            Op::Get(variable) => Some(Holder::Variable(variable)),
            Op::Load(access) | Op::Atomic(_, access) => Some(Holder::Memory(access.memory)),
            _ => None,
        }
    }

    /// What a statement writes, and the value that it writes or adds.
    pub fn written_by(body: &Body, stmt: &Stmt) -> Option<(Holder, Value)> {
        match *stmt {
            Stmt::Declare(variable, value) | Stmt::Set(variable, value) => Some((Holder::Variable(variable), value)),
            Stmt::Store { access, value, .. } => Some((Holder::Memory(access.memory), value)),
            Stmt::Define(value) => match body[value].op {
                Op::Atomic(AtomicOp::Store(new) | AtomicOp::Swap(new) | AtomicOp::Update(_, new) | AtomicOp::CompareExchange { new, .. }, access) => {
                    Some((Holder::Memory(access.memory), new))
                }
                _ => None,
            },
            _ => None,
        }
    }

    fn node(self, flow: &Flow) -> Node {
        match self {
            Holder::Value(value) => flow.value(value),
            Holder::Variable(variable) => flow.variable(variable),
            Holder::Memory(memory) => flow.memory(memory),
        }
    }
}

pub(super) fn walk<'a>(block: &'a [Stmt], mut visit: impl FnMut(&'a Stmt)) {
    block.iter().for_each(|stmt| stmt.walk(&mut visit));
}

/// What has a slope by some sources, and gives one to some sinks.
pub(super) struct Activity([Flow; 2]);

impl Activity {
    pub fn of(body: &Body, sources: &[Holder], sinks: &[Holder]) -> Activity {
        let [mut varies, mut matters] = [Flow::new(body), Flow::new(body)];
        let mut connect = |from: Holder, to: Holder| {
            varies.edge(from.node(&varies), to.node(&varies));
            matters.edge(to.node(&matters), from.node(&matters));
        };
        walk(&body.block, |stmt| {
            if let Some((holder, value)) = Holder::written_by(body, stmt).filter(|write| is_float(body[write.1].ty)) {
                connect(Holder::Value(value), holder);
            }
            if let &Stmt::Define(value) = stmt {
                let operands = sloped(body, value).into_iter().map(|operand| Holder::Value(operand.1));
                operands.chain(Holder::read_by(&body[value].op)).for_each(|from| connect(from, Holder::Value(value)));
            }
        });
        for (flow, starts) in [(&mut varies, sources), (&mut matters, sinks)] {
            starts.iter().for_each(|start| flow.source(start.node(flow)));
            flow.spread();
        }
        Activity([varies, matters])
    }

    pub fn has(&self, holder: Holder) -> bool {
        self.0.iter().all(|flow| flow.reached(holder.node(flow)))
    }

    pub fn has_value(&self, value: Value) -> bool {
        self.has(Holder::Value(value))
    }
}
