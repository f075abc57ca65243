//! What the runtime must know to run a kernel's code: how to walk its grid, and how costly it is.

use super::access::Site;
use super::loops::loop_depth;
use super::regions::Plan;
use super::shape::{Shape, Shapes};
use crate::ir::{Block, Body, Builtin, Collective, GroupSize, Kernel, Op, Space, Stmt, Ty, Value, ValueInfo};

/// The guess for a loop whose length is unknown. Too high a guess costs a few microseconds in waking
/// threads, and too low a one leaves cores idle.
const UNKNOWN_TURNS: u32 = 1024;
const MATH_OPERATIONS: u32 = 20;
/// In a loop whose lanes end at different turns, a gather costs what vectors save on this many operations.
const GATHER_OPERATIONS: i64 = 10;
/// The guess for the length of a thread's own list.
const LIST_TURNS: i64 = 16;
/// More float variables than this are a tile of accumulators that fills the registers as it is.
const MOST_DOUBLED_VARIABLES: usize = 11;
/// More dot products of bytes than this share operands that fill the registers as it is.
const MOST_DOUBLED_DOTS: usize = 16;
/// The values of straight code that is worth compiling for two vectors.
const LONGEST_DOUBLED: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Walk {
    /// Along whole rows of the grid.
    Rows,
    /// Group by group.
    Groups,
}

impl Walk {
    /// Rows give longer runs of full vectors, and serve unless the kernel can tell where its groups are.
    pub fn of(kernel: &Kernel, plan: &Plan<'_>) -> Walk {
        let body = &kernel.body;
        let sees_groups = kernel.group_size == GroupSize::Subgroup
            || uses_subgroups(body)
            || body.values.iter().any(|info| matches!(info.op, Op::Builtin(Builtin::LocalId(_) | Builtin::GroupId(_))))
            || body.memories.iter().any(|info| matches!(info.space, Space::Shared { .. }))
            || plan.is_cut;
        if sees_groups { Walk::Groups } else { Walk::Rows }
    }
}

/// The text of an expression of type `cpu::Outline`.
pub(super) fn outline(kernel: &Kernel, shapes: &Shapes, walk: Walk, sites: &[Site]) -> String {
    let body = &kernel.body;
    // The launcher of a kernel with one vector a group makes only groups that are worth a thread.
    let operations = if kernel.group_size == GroupSize::Subgroup { u32::MAX } else { operations(body, &body.block) };
    let sites: String = sites
        .iter()
        .map(|site| format!("Site({:?}, {:?}, {}), ", body[site.memory].name, site.file, site.line))
        .collect();
    let uses_subgroups = uses_subgroups(body);
    let is_even = walk == Walk::Rows && loop_depth(&body.block) > 0 && has_even_loops(body, shapes);
    format!(
        "Outline {{ walk: Walk::{walk:?}, operations: {operations}, is_even: {is_even}, \
         uses_subgroups: {uses_subgroups}, sites: &[{sites}] }}"
    )
}

/// No data decides how long a thread stays in a loop, or whether it comes there.
fn has_even_loops(body: &Body, shapes: &Shapes) -> bool {
    let mut from_data = Vec::with_capacity(body.values.len());
    for info in &body.values {
        let inherits = info.op.operands().iter().any(|operand| from_data.get(operand.index()) != Some(&false));
        from_data.push(inherits || !info.op.is_pure());
    }
    let is_known = |value: Value| shapes.is_uniform(value) && !from_data[value.index()];
    let mut is_even = true;
    let mut visit = |stmt: &Stmt| {
        is_even &= match *stmt {
            Stmt::For { start, end, step, .. } => [start, end, step].into_iter().all(is_known),
            Stmt::If { .. } => stmt.blocks().all(|inner| loop_depth(inner) == 0),
            _ => !matches!(stmt, Stmt::Loop { .. }) && !stmt.is_jump(),
        }
    };
    body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
    is_even
}

/// How many vectors to run side by side, or 0 for one lane.
pub(super) fn vectors(kernel: &Kernel, shapes: &Shapes, walk: Walk) -> u32 {
    let body = &kernel.body;
    if walk == Walk::Rows && gain_from_lanes(body, shapes, &body.block) < 0 {
        return 0;
    }
    1 + u32::from(is_worth_doubling(kernel, walk))
}

/// By how many scalar operations a thread is faster in a lane than alone, but for a constant factor. Lanes gain little in
/// a loop in which each walks a list of its own, since they gather its items one by one.
fn gain_from_lanes(body: &Body, shapes: &Shapes, block: &Block) -> i64 {
    let gain = |stmt: &Stmt| match *stmt {
        Stmt::For { start, end, body: ref turn, .. } if !shapes.is_uniform(start) || !shapes.is_uniform(end) => {
            let mut gathers = 0;
            stmt.walk(&mut |inner| {
                let access =
                    inner.access(body).filter(|(access, _)| !matches!(body[access.memory].space, Space::Local { .. }));
                gathers += i64::from(access.is_some_and(|(access, _)| {
                    !matches!(shapes.value(access.index), Shape::Uniform | Shape::Linear(1))
                }));
            });
            (i64::from(operations(body, turn)) - GATHER_OPERATIONS * gathers) * LIST_TURNS
        }
        _ if stmt.blocks().any(has_lists(shapes)) => {
            stmt.blocks().map(|inner| gain_from_lanes(body, shapes, inner)).sum()
        }
        _ => operations(body, std::slice::from_ref(stmt)).into(),
    };
    block.iter().map(gain).sum()
}

fn has_lists(shapes: &Shapes) -> impl Fn(&Block) -> bool {
    |block| {
        let mut found = false;
        let mut visit = |stmt: &Stmt| {
            found |=
                matches!(*stmt, Stmt::For { start, end, .. } if !shapes.is_uniform(start) || !shapes.is_uniform(end))
        };
        block.iter().for_each(|stmt| stmt.walk(&mut visit));
        found
    }
}

/// A second vector hides the latency of math functions, loops and indices from floats, but it halves the registers, and a program that asks
/// about subgroups may expect one size on one device.
fn is_worth_doubling(kernel: &Kernel, walk: Walk) -> bool {
    let body = &kernel.body;
    let is_index = |info: &ValueInfo| matches!(info.op, Op::Cast(a) if info.ty.is_integer() && body[a].ty == Ty::F32);
    let has_chains = walk == Walk::Rows
        && (loop_depth(&body.block) > 0 || body.values.len() <= LONGEST_DOUBLED && body.values.iter().any(is_index))
        || body.values.iter().any(|info| matches!(info.op, Op::Math(function, _) if !function.is_native_on_cpu()));
    let floats = body.variables.iter().filter(|info| !info.ty.is_integer() && info.ty != Ty::Bool).count();
    let mut multiplies = false;
    body.block.iter().for_each(|stmt| stmt.walk(&mut |stmt| multiplies |= matches!(stmt, Stmt::Native { .. })));
    has_chains
        && !multiplies
        && floats <= MOST_DOUBLED_VARIABLES
        && body.values.iter().filter(|info| matches!(info.op, Op::Dot4 { .. })).count() <= MOST_DOUBLED_DOTS
        && (kernel.group_size == GroupSize::Subgroup || !uses_subgroups(body))
}

fn uses_subgroups(body: &Body) -> bool {
    body.values.iter().any(|info| {
        matches!(
            info.op,
            Op::Builtin(Builtin::SubgroupSize | Builtin::SubgroupId | Builtin::SubgroupCount | Builtin::SubgroupLane)
                | Op::Collective(Collective::Subgroup(_) | Collective::Shuffle(_) | Collective::ShuffleXor(_), _)
        )
    })
}

/// A guess at the operations of one thread.
pub(super) fn operations(body: &Body, block: &[Stmt]) -> u32 {
    block.iter().fold(0, |total, stmt| {
        let inside = stmt.blocks().fold(1, |inside: u32, block| inside.saturating_add(operations(body, block)));
        let times = match *stmt {
            Stmt::Define(value) => match body[value].op {
                Op::Math(function, _) if !function.is_native_on_cpu() => MATH_OPERATIONS,
                Op::Atomic(..) => MATH_OPERATIONS,
                _ => 1,
            },
            Stmt::Loop { .. } => UNKNOWN_TURNS,
            Stmt::For { end, step, .. } => match (body.constant(end), body.constant(step)) {
                (Some(end), step) => end.div_ceil(step.unwrap_or(1).max(1)) as u32,
                (None, _) => UNKNOWN_TURNS,
            },
            _ => 1,
        };
        total.saturating_add(inside.saturating_mul(times))
    })
}
