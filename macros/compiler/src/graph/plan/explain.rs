//! The text of `plan!`, and of the error from `#[max_stages]`.

use std::fmt::Write;

use super::{Kind, Plan, Stage, Step};
use crate::graph::tensor::Graph;

/// `schedules` has the names of each stage's, for the CPU and for GPUs. It is empty if the graph has no kernels.
pub(crate) fn explain(graph: &Graph, plan: &Plan, schedules: &[[Vec<&str>; 2]]) -> String {
    let is_temporary = |slot: &usize| plan.slots[*slot].param.is_none() && !plan.results.contains(slot);
    let temporaries = (0..plan.slots.len()).filter(is_temporary).count();
    let (stages, temporaries) =
        (count(plan.stages.len(), "stage", "stages"), count(temporaries, "temporary", "temporaries"));
    let mut text = format!("{}: {stages}, {temporaries}\n", graph.name);
    let name = |slot: usize| &plan.slots[slot].name;
    for slot in graph.params.iter().zip(&plan.slots).filter(|pair| pair.0.is_saved).map(|pair| pair.1) {
        text += &format!("saved {}: {}{}\n", slot.name, graph.type_text(slot.element), graph.shape_text(&slot.axes));
    }
    for step in &plan.steps {
        let line = match *step {
            Step::Allocate { slot, zeroed } if zeroed || is_temporary(&slot) => {
                let (element, axes) =
                    (graph.type_text(plan.slots[slot].element), graph.shape_text(&plan.slots[slot].axes));
                format!("new {}: {element}{axes}{}", name(slot), if zeroed { " = zeros()" } else { "" })
            }
            Step::Allocate { .. } => continue,
            Step::Copy { from, to } if plan.slots[to].param.is_some() => format!("copy {} to {}", name(from), name(to)),
            Step::Copy { from, to } => {
                format!("copy {} to {}, since its old value is needed after it changes", name(from), name(to))
            }
            Step::Run(index) => stage(graph, plan, index, schedules.get(index)),
            Step::Free(slot) => format!("free {}", name(slot)),
        };
        // Writing to a string cannot fail.
        let _ = writeln!(text, "{line}");
    }
    text
}

fn stage(graph: &Graph, plan: &Plan, index: usize, schedules: Option<&[Vec<&str>; 2]>) -> String {
    let stage = &plan.stages[index];
    let mut text = format!("stage {}: {}", index + 1, work(graph, stage));
    for (verb, accesses) in [("reads", &stage.reads), ("writes", &stage.writes)] {
        let names: Vec<&str> = accesses.iter().map(|access| &plan.slots[access.1].name[..]).collect();
        if !names.is_empty() {
            text += &format!("\n    {verb} {}", names.join(", "));
        }
    }
    if index > 0 {
        text += &format!("\n    separate because {}", stage.reason);
    }
    for (names, target) in schedules.into_iter().flatten().zip(["CPU", "GPU"]).filter(|pair| !pair.0.is_empty()) {
        text += &format!("\n    {target} schedules: {}", names.join(", "));
    }
    text
}

fn work(graph: &Graph, stage: &Stage) -> String {
    let (dims, over) = (graph.shape_text(&stage.dims), graph.shape_text(&stage.over));
    match (stage.kind, stage.reductions(graph).count()) {
        (Kind::Map | Kind::Reduce, 0) => format!("element-wise work for each of {dims}"),
        (Kind::Map | Kind::Reduce, reductions) => {
            format!("{} over {over} for each of {dims}", count(reductions, "reduction", "reductions"))
        }
        (Kind::Matmul(matmul), _) if graph.factors(matmul).iter().flatten().any(|&factor| graph[factor].on_chip) => {
            format!("attention over {over} for each of {dims}, with its scores on chip")
        }
        (Kind::Matmul(_), _) => format!("a matmul over {over} for each of {dims}"),
        (Kind::Scan(node) | Kind::Scatter(node), _) => format!("{} for each of {dims}", graph.describe(node)),
        (Kind::Entry(node), _) => graph.describe(node),
    }
}

/// Says why a plan has more than `limit` stages.
pub(crate) fn over_limit(graph: &Graph, plan: &Plan, limit: usize) -> String {
    let mut text =
        format!("`{}` needs {}, but its limit is {limit}", graph.name, count(plan.stages.len(), "stage", "stages"));
    for (index, stage) in plan.stages.iter().enumerate().skip(1) {
        text += &format!("\nstage {} is separate because {}", index + 1, stage.reason);
    }
    text
}

fn count(count: usize, one: &str, many: &str) -> String {
    match count {
        0 => format!("no {many}"),
        1 => format!("1 {one}"),
        count => format!("{count} {many}"),
    }
}
