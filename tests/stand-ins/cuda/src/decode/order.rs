//! Orders basic blocks so that every join comes after the branches that lead to it, and every loop before its exits.
//!
//! A warp runs its earliest path first, so this order makes lanes reconverge where they do on hardware. NVRTC's own
//! order does not: it moves unlikely blocks to the end.

use crate::machine::{Op, Step};

struct Block {
    steps: Vec<Step>,
    /// The block that follows when the last step does not branch.
    next: Option<usize>,
    successors: Vec<usize>,
}

pub(super) fn for_reconvergence(steps: Vec<Step>) -> Vec<Step> {
    let mut blocks = split(steps);
    let depths = loop_depths(&blocks);
    // What a depth-first search visits first comes last in its reverse postorder.
    for block in &mut blocks {
        block.successors.sort_by_key(|&successor| (depths[successor], std::cmp::Reverse(successor)));
    }
    let order = reverse_postorder(&blocks);
    let (mut steps, mut starts) = (Vec::<Step>::new(), vec![0; blocks.len()]);
    for (position, &index) in order.iter().enumerate() {
        starts[index] = steps.len();
        steps.append(&mut blocks[index].steps);
        if let Some(next) = blocks[index].next.filter(|next| order.get(position + 1) != Some(next)) {
            steps.push(Step { op: Op::Branch(next), guard: None, line: steps.last().map_or(0, |step| step.line) });
        }
    }
    for step in &mut steps {
        step.op.targets().iter_mut().for_each(|target| *target = starts[*target]);
    }
    steps
}

/// Cuts the steps into blocks, and makes branches name blocks.
fn split(mut steps: Vec<Step>) -> Vec<Block> {
    let mut starts = vec![0];
    for (index, step) in steps.iter_mut().enumerate() {
        starts.extend_from_slice(step.op.targets());
        starts.extend(leaves(&step.op).then_some(index + 1));
    }
    starts.sort_unstable();
    starts.dedup();
    let mut steps = steps.into_iter();
    let blocks = starts.windows(2).enumerate().map(|(index, bounds)| {
        let mut steps: Vec<_> = steps.by_ref().take(bounds[1] - bounds[0]).collect();
        let last = &mut steps[bounds[1] - bounds[0] - 1];
        let next = (last.guard.is_some() || !leaves(&last.op)).then_some(index + 1);
        let targets = last.op.targets();
        targets.iter_mut().for_each(|target| *target = starts.partition_point(|start| start < target));
        let successors = targets.iter().copied().chain(next).collect();
        Block { steps, next, successors }
    });
    blocks.collect()
}

fn leaves(op: &Op) -> bool {
    matches!(op, Op::Branch(_) | Op::BranchIndexed(..) | Op::Exit)
}

/// How many loops each block lies in.
fn loop_depths(blocks: &[Block]) -> Vec<u32> {
    let order = reverse_postorder(blocks);
    let (mut positions, mut predecessors) = (vec![0; blocks.len()], vec![Vec::new(); blocks.len()]);
    for (position, &index) in order.iter().enumerate() {
        positions[index] = position;
        blocks[index].successors.iter().for_each(|&successor| predecessors[successor].push(index));
    }
    let (mut depths, mut seen_for) = (vec![0; blocks.len()], vec![None; blocks.len()]);
    for &header in &order {
        // Walking back from the branches that return to the header finds the loop's body.
        let mut pending = predecessors[header].clone();
        while let Some(index) = pending.pop() {
            if positions[index] >= positions[header] && seen_for[index].replace(header) != Some(header) {
                depths[index] += 1;
                pending.extend(&predecessors[index]);
            }
        }
    }
    depths
}

fn reverse_postorder(blocks: &[Block]) -> Vec<usize> {
    let (mut order, mut seen) = (Vec::new(), vec![false; blocks.len()]);
    let mut stack = vec![(0, blocks[0].successors.iter())];
    seen[0] = true;
    while let Some((index, successors)) = stack.last_mut() {
        if let Some(&successor) = successors.find(|&&successor| !seen[successor]) {
            seen[successor] = true;
            stack.push((successor, blocks[successor].successors.iter()));
        } else {
            order.push(*index);
            stack.pop();
        }
    }
    order.reverse();
    order
}
