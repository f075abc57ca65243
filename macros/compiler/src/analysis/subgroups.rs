//! Finds whether the threads that hold a fragment agree on its operands. They are 32 neighbours along x.

use proc_macro2::Span;

use super::divergence::describe;
use super::uniformity;
use crate::diagnostics::{Error, Result, fail};
use crate::ir::{
    Axis, Binary, Body, Builtin, Collective, Compare, FRAGMENT_THREADS, GroupSize, Kernel, Native, Op, Size,
    SpecConstant, Stmt, Value,
};

/// The part of the uniformity analysis that differs for such a subgroup.
#[derive(Clone, Copy)]
pub(super) struct Subgroup {
    /// A constant that only rustc knows, and that divides a thread's position, counts as a multiple of 32.
    trusts_divisors: bool,
}

/// Gives the constants that rustc must confirm to be multiples of 32, each with the message for one that is not.
pub(super) fn check(kernel: &Kernel) -> Result<Vec<(SpecConstant, &'static str)>> {
    const GROUP: &str = "32 threads hold a `Fragment`, so `group_size` must be a multiple of 32 along x";
    const DIVISOR: &str =
        "32 threads hold a `Fragment`, so a position that picks one must be divided by a multiple of 32";
    let (body, mut operations) = (&kernel.body, Vec::<(&[Value], Span)>::new());
    for stmt in &body.block {
        stmt.walk(&mut |stmt| {
            if let Stmt::Native { op: Native::Fragment(_), operands, span, .. } = stmt {
                operations.push((operands, *span));
            }
        });
    }
    let mut multiples = match (operations.first(), kernel.group_size) {
        (None, _) => return Ok(Vec::new()),
        (_, GroupSize::Fixed([Size::SpecConstant(width), ..])) => vec![(width, GROUP)],
        (_, GroupSize::Fixed([Size::Literal(width), ..])) if width.is_multiple_of(FRAGMENT_THREADS) => Vec::new(),
        (Some(first), _) => return fail(first.1, GROUP),
    };
    let agree = |subgroup: Subgroup| {
        let flow = uniformity::within(body, subgroup);
        let varying = |&operand: &Value| Some(flow.value(operand)).filter(|&node| flow.reached(node));
        let found = operations.iter().find_map(|(operands, span)| {
            Some((uniformity::source(body, &flow, operands.iter().find_map(varying)?)?, *span))
        });
        found.map_or(Ok(()), |(source, span)| {
            let message = format!(
                "the threads of a subgroup hold a `Fragment` together, but what they give it here depends on {}; \
                 let it depend on `subgroup_id()` instead",
                describe(body, source)
            );
            Err(Error::new(span, message))
        })
    };
    if agree(Subgroup { trusts_divisors: false }).is_err() {
        agree(Subgroup { trusts_divisors: true })?;
        multiples.extend(body.values.iter().filter_map(|info| match info.op {
            Op::Binary(Binary::Div, a, b) if counts_lanes(body, a) => match body[b].op {
                Op::SpecConstant(divisor) => Some((divisor, DIVISOR)),
                _ => None,
            },
            _ => None,
        }));
    }
    Ok(multiples)
}

impl Subgroup {
    pub(super) fn is_source(op: &Op) -> bool {
        matches!(
            op,
            Op::Builtin(Builtin::GlobalId(Axis::X) | Builtin::LocalId(Axis::X))
                | Op::Atomic(..)
                | Op::Collective(Collective::GroupPrefixSum, _)
        )
    }

    /// The operands through which a result may come to vary.
    pub(super) fn varying_operands(self, body: &Body, op: &Op) -> Vec<Value> {
        let drops_lane = |binary: Binary, b: Value| match (binary, &body[b].op) {
            (Binary::Div, Op::SpecConstant(_)) => self.trusts_divisors,
            (Binary::Div | Binary::And, _) => is_multiple(body, b),
            (Binary::Shr, &Op::Const(bits)) => bits % 32 >= FRAGMENT_THREADS.ilog2().into(),
            _ => false,
        };
        match *op {
            Op::Binary(binary, a, b) if counts_lanes(body, a) && drops_lane(binary, b) => beside_lane(body, a, b),
            Op::Compare(Compare::Lt | Compare::Ge, a, b) if counts_lanes(body, a) && is_multiple(body, b) => {
                beside_lane(body, a, b)
            }
            Op::Binary(Binary::Sub, a, b) if counts_lanes(body, a) && counts_lanes(body, b) => {
                [beside_lane(body, a, a), beside_lane(body, b, b)]
                    .into_iter()
                    .flat_map(|terms| terms.into_iter().skip(1))
                    .collect()
            }
            Op::Collective(Collective::Group(_) | Collective::Subgroup(_), _) => Vec::new(),
            Op::Collective(Collective::Shuffle(lane), _) => vec![lane],
            _ => op.operands(),
        }
    }
}

/// `other`, and the operands that have gone into a thread's position beside its lane.
fn beside_lane(body: &Body, mut position: Value, other: Value) -> Vec<Value> {
    let mut terms = vec![other];
    while let Op::Binary(_, first, second) = body[position].op {
        terms.push(if counts_lanes(body, first) { second } else { first });
        position = if counts_lanes(body, first) { first } else { second };
    }
    terms
}

/// It is a thread's lane plus a multiple of 32.
fn counts_lanes(body: &Body, value: Value) -> bool {
    match body[value].op {
        Op::Builtin(Builtin::GlobalId(Axis::X) | Builtin::LocalId(Axis::X)) => true,
        Op::Binary(Binary::Rem, a, b) => body.constant(b).is_some() && is_multiple(body, b) && counts_lanes(body, a),
        Op::Binary(Binary::And, a, b) => body.constant(b).is_some_and(|mask| mask % 32 == 31) && counts_lanes(body, a),
        Op::Binary(Binary::Add, a, b) => {
            [(a, b), (b, a)].iter().any(|&(a, b)| is_multiple(body, b) && counts_lanes(body, a))
        }
        _ => false,
    }
}

fn is_multiple(body: &Body, value: Value) -> bool {
    let is_literal = |value| body.constant(value).is_some_and(|bits| bits.is_multiple_of(FRAGMENT_THREADS.into()));
    is_literal(value) || matches!(body[value].op, Op::Binary(Binary::Mul, a, b) if is_literal(a) || is_literal(b))
}
