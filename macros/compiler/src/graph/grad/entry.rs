//! The gradient of a call of an entry point: a call of its [adjoint](super::adjoint), on the same grid.

use std::rc::Rc;

use super::adjoint::{self, Binding, Role};
use super::{Call, Share};
use crate::diagnostics::Failure;
use crate::graph::tensor::{Entry, Graph, Op, Passing, wide};
use crate::link::Program;
use crate::scalar::Prim;

/// The gradient of each operand that has one.
pub(crate) fn through_entry(program: &Program, graph: &mut Graph, call: &Call) -> Result<Vec<Option<Share>>, Failure> {
    let (Op::Entry(index), operands) = (graph[call.node].op.clone(), graph[call.node].operands.clone()) else { return Ok(Vec::new()) };
    let entry = graph.entries[index].clone();
    if entry.adjoint.is_some() {
        return Err(Failure::ours(graph.span, format!("the gradient of the entry point `{}` has no gradient itself", entry.name)));
    }
    let (kernel, is_flat) = crate::expand::lower_instance(program, entry.item, (&entry.instance, entry.generics.clone()), &graph.type_params)?;
    let roles = entry.params.iter().enumerate().map(|(position, param)| Role {
        name: &param.name,
        is_buffer: !matches!(param.passing, Passing::Scalar(_)),
        is_active: call.is_active[position],
        has_upstream: call.upstream.contains_key(&position),
    });
    let (kernel, bindings) = adjoint::adjoint(kernel, &Vec::from_iter(roles), is_flat, &program.private())?;
    let mut shares = vec![None; operands.len()];
    if !bindings.iter().any(|binding| binding.is_gradient && binding.is_written) {
        // The entry point may have left a tensor as it was.
        call.upstream.iter().for_each(|(&position, &value)| shares[position] = Some(Share { value, dims: entry.params[position].axes.clone() }));
        return Ok(shares);
    }
    let scalars = operands.iter().copied().zip(entry.arguments.iter().copied()).filter(|operand| matches!(operand.1, Passing::Scalar(_)));
    let (mut passed, mut arguments): (Vec<_>, Vec<_>) = scalars.unzip();
    let first = passed.len();
    for &Binding { param, is_gradient, is_written } in &bindings {
        let (info, axes) = (&entry.params[param], &entry.params[param].axes);
        let element = if is_gradient { wide(info.element) } else { info.element };
        let value = if is_gradient { call.upstream.get(&param).copied().unwrap_or_else(|| graph.zero(element)) } else { operands[param] };
        passed.push(if !is_written && graph.lies_as(value, element, axes) { value } else { graph.keep(value, element, axes, None) });
        arguments.push(if is_written { Passing::Write } else { Passing::Read });
    }
    graph.entries.push(Entry { arguments, adjoint: Some(Rc::new(kernel)), ..entry.clone() });
    let node = graph.node(Op::Entry(graph.entries.len() - 1), &passed, Prim::U32, Vec::new());
    for (position, param) in entry.params.iter().enumerate().filter(|param| call.is_active[param.0]) {
        let bound = bindings.iter().position(|binding| binding.param == position && binding.is_gradient && binding.is_written);
        let output = bound.map(|at| graph.resident(Op::Output(first + at), &[node], wide(param.element), param.axes.clone()));
        shares[position] = output.or(call.upstream.get(&position).copied()).map(|value| Share { value, dims: param.axes.clone() });
    }
    Ok(shares)
}
