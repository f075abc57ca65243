//! Words the error for a barrier or a collective that some threads of a group might miss.

use proc_macro2::Span;

use crate::diagnostics::{Error, Result};
use crate::ir::{Axis, Body, Builtin, Collective, Op, Space, Value};

/// A statement that all threads of a group must reach together.
#[derive(Clone, Copy)]
pub(super) struct Meeting {
    pub(super) name: &'static str,
    pub(super) span: Span,
}

/// The name of the meeting at which shared memory is zeroed.
pub(super) const DECLARATION: &str = "declaration of shared memory";

/// How threads part from the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parting {
    Branch,
    /// To the end of a block, or of an inlined function.
    Skip,
    Break,
    Continue,
    Return,
}

pub(super) struct Cause {
    pub(super) meeting: Meeting,
    pub(super) parting: Parting,
    pub(super) condition: Span,
    pub(super) is_range: bool,
    /// What makes the condition vary.
    pub(super) source: Value,
}

/// Reports the first cause alone, since one varying condition often strands several barriers.
pub(super) fn report(body: &Body, mut causes: impl Iterator<Item = Cause>) -> Result<()> {
    let Some(Cause { meeting: Meeting { name, span }, parting, condition, is_range, source }) = causes.next() else {
        return Ok(());
    };
    let subject = if is_range { "this range" } else { "this condition" };
    let advice = match parting {
        _ if name == DECLARATION => {
            "; the whole group zeroes the memory in each iteration, so declare it before the loop".to_owned()
        }
        Parting::Branch if name.contains("Fragment") => {
            format!("; move the {name} out of the `if`, and pad the matrices so that every subgroup has a tile")
        }
        Parting::Branch => format!("; move the {name} out of the `if`"),
        Parting::Break => format!(
            ", so threads may leave the loop in different iterations; \
             loop equally often in every thread, and put an `if` around the work but not the {name}"
        ),
        Parting::Skip | Parting::Continue => {
            format!(", so some threads jump past the {name}; put an `if` around the work instead")
        }
        Parting::Return => format!(", so some threads return before the {name}; put an `if` around the work instead"),
    };
    let mut error = Error::new(span, format!("this {name} may not be reached by every thread of the group"));
    error.combine(Error::new(condition, format!("{subject} depends on {}{advice}", describe(body, source))));
    Err(error)
}

pub(super) fn describe(body: &Body, source: Value) -> String {
    let suffix = |axis: Axis| ["", "_y", "_z"][axis as usize];
    match body[source].op {
        Op::Binary(..) => format!("`{}()`", body[source].name.as_deref().unwrap_or_default()),
        Op::Builtin(Builtin::GlobalId(axis)) => format!("`global_id{}()`", suffix(axis)),
        Op::Builtin(Builtin::LocalId(axis)) => format!("`local_id{}()`", suffix(axis)),
        Op::Builtin(Builtin::SubgroupId) => "`subgroup_id()`".to_owned(),
        Op::Builtin(Builtin::SubgroupLane) => "`subgroup_lane()`".to_owned(),
        Op::Collective(Collective::GroupPrefixSum, _) => "`group_prefix_sum`".to_owned(),
        Op::Collective(..) => "a subgroup operation, whose result differs between subgroups".to_owned(),
        Op::Atomic(_, access) => format!("an atomic operation on `{}`", body[access.memory].name),
        Op::Load(access) => {
            let memory = &body[access.memory];
            let kind = if matches!(memory.space, Space::Shared { .. }) { "shared memory" } else { "writable slice" };
            format!("a load from the {kind} `{}`", memory.name)
        }
        _ => "a load from memory that other threads can write".to_owned(),
    }
}
