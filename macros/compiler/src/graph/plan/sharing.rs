//! The cost model: which element-wise values to store, when several stages or positions need them.
//!
//! Sizes are unknown at build time, so every dimension is taken to be [`GUESSED_SIZE`] long. Costs
//! count elements moved to or from memory.

use std::collections::HashSet;

use super::cone::{Use, cone};
use super::group::Groups;
use super::{Kind, Role};
use crate::graph::tensor::{Graph, Node, Op, same_names};
use crate::ir::Binary;
use crate::scalar::Prim;

const GUESSED_SIZE: f64 = 256.0;
/// The simple operations that take as long as moving one element.
pub(super) const OPERATIONS_PER_ELEMENT: f64 = 16.0;
pub(super) const LAUNCH: f64 = 16_384.0;
/// Repeating more nodes than this makes code grow with the square of a graph's length.
const LONG_CHAIN: usize = 32;
/// Where a search for a value's cost stops. By then it is worth storing, however large it is.
const HUGE_CHAIN: usize = 512;

/// What computes a node.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Stage(usize),
    /// A root, or a node that has several owners itself.
    Node(Node),
    /// A gather or rename, which needs its source at a position of its own.
    View(Node),
}

struct Sharing {
    /// The first few different owners of each node.
    owners: Vec<Vec<Owner>>,
    /// Some use of it is outside any branch.
    unconditional: Vec<bool>,
    /// It is a factor of a matmul or the source of a gather, so each element is used many times.
    reused: Vec<bool>,
}

/// What it takes to compute every element of a node once.
struct Cost {
    nodes: usize,
    arithmetic: f64,
    loads: f64,
}

/// Makes a root of each long chain that several reductions or views need.
pub(super) fn cut_long_chains(graph: &Graph, live: &[Node], roles: &mut [Role]) {
    let sharing = Sharing::of(graph, live, roles, Owner::Node);
    for &node in live {
        let owners = &sharing.owners[node.index()];
        let is_result = |owner: &Owner| matches!(owner, Owner::Node(user) if matches!(graph[*user].op, Op::Keep(_)));
        if owners.len() > 1 && !owners.iter().all(is_result) && sharing.can_store(graph, roles, node) {
            let cost = Cost::of(graph, roles, node);
            if cost.nodes >= HUGE_CHAIN || (cost.nodes > LONG_CHAIN && size(graph, node) <= 4.0 * cost.loads) {
                roles[node.index()] = Role::Root;
            }
        }
    }
}

/// Makes roots of the values that are cheaper to store than to repeat. Says whether there were any.
pub(super) fn store_shared_work(graph: &Graph, live: &[Node], groups: &Groups, roles: &mut [Role]) -> bool {
    let sharing = Sharing::of(graph, live, roles, |root| groups.stage_of(root).map_or(Owner::Node(root), Owner::Stage));
    let mut follows_matmul = vec![false; roles.len()];
    let mut changed = false;
    for &node in live {
        let info = &graph[node];
        let is_epilogue =
            |&operand: &Node| follows_matmul[operand.index()] && same_names(&graph[operand].dims, &info.dims);
        follows_matmul[node.index()] = match roles[node.index()] {
            Role::Root if graph.factors(node).is_some() => true,
            _ => info.op.is_elementwise() && info.operands.iter().any(is_epilogue),
        };
        let owners = &sharing.owners[node.index()];
        if !sharing.can_store(graph, roles, node) || (owners.len() < 2 && !sharing.reused[node.index()]) {
            continue;
        }
        let saving = if owners.len() < 2 { 0.0 } else { saving(graph, roles, node, owners) };
        // A matmul is stored anyway, so storing what follows it instead costs nothing.
        let is_free = follows_matmul[node.index()] && info.prim != Prim::Bool;
        if saving > 0.0 || is_free {
            roles[node.index()] = if saving > LAUNCH { Role::Root } else { Role::Optional };
            changed = true;
        }
    }
    changed
}

/// Where another stage needs a mean or a scale, stores that in place of the reduction that it comes from. Says
/// whether there were any. That stage's threads would each divide again, for only a few elements.
pub(super) fn store_finished_reductions(graph: &Graph, live: &[Node], groups: &Groups, roles: &mut [Role]) -> bool {
    // The last stage that computes each node, and whether it meets a larger value.
    let (mut stages, mut is_broadcast) = (vec![0; roles.len()], vec![false; roles.len()]);
    for &node in live.iter().rev() {
        let last = groups.stage_of(node).unwrap_or(stages[node.index()]);
        for operand in &graph[node].operands {
            stages[operand.index()] = last.max(stages[operand.index()]);
            is_broadcast[operand.index()] |= graph[node].dims.len() > graph[*operand].dims.len();
        }
    }
    // The one reduction that each node comes from, and whether the way there is costly.
    let (mut origins, mut changed) = (vec![None::<(Node, bool)>; roles.len()], false);
    for &node in live {
        let info = &graph[node];
        let mut data =
            info.operands.iter().filter(|&&operand| graph[operand].data).map(|operand| origins[operand.index()]);
        origins[node.index()] = match groups.stage_of(node) {
            Some(stage) => (groups.stages[stage].kind == Kind::Reduce && info.has_stage).then_some((node, false)),
            None if info.op.is_elementwise() && !info.faults => {
                data.next().flatten().and_then(|(reduction, was_costly)| {
                    let is_costly = was_costly || matches!(info.op, Op::Binary(Binary::Div) | Op::Call { .. });
                    let is_alone = data.all(|other| other.is_some_and(|other| other.0 == reduction));
                    (is_alone && same_names(&info.dims, &graph[reduction].dims)).then_some((reduction, is_costly))
                })
            }
            None => None,
        };
        if let Some((reduction, true)) = origins[node.index()]
            && matches!(graph[reduction].op, Op::Reduce(..))
            && (is_broadcast[node.index()] && !info.on_chip && info.exposure == 0 && !info.dims.is_empty())
            && groups.stage_of(reduction) < Some(stages[node.index()])
            && roles[node.index()] == Role::Inline
        {
            (roles[node.index()], changed) = (Role::Optional, true);
        }
    }
    changed
}

/// Where a reduction takes one term from each row of an earlier stage, as a loss's mean does, has that stage store the
/// term. Says whether there were any. The row is in the cache for its gathers, and a reduction with no checks needs no split.
pub(super) fn store_terms_of_rows(graph: &Graph, live: &[Node], groups: &Groups, roles: &mut [Role]) -> bool {
    let mut changed = false;
    for &reduction in live.iter().filter(|&&node| matches!(graph[node].op, Op::Reduce(..))) {
        let (term, Some(own)) = (graph[reduction].operands[0], groups.stage_of(reduction)) else { continue };
        let info = &graph[term];
        let is_of_rows = |used: &Use| {
            let stage = groups.stage_of(used.node).filter(|&stage| stage != own).map(|stage| &groups.stages[stage]);
            used.aligned && stage.is_some_and(|stage| stage.kind == Kind::Reduce && same_names(&stage.dims, &info.dims))
        };
        if (info.faults && !info.on_chip && info.exposure == 0 && roles[term.index()] == Role::Inline)
            && graph[reduction].has_stage
            && groups.stages[own].kind == Kind::Reduce
            && cone(graph, term, |node| roles[node.index()] != Role::Inline).uses.iter().any(is_of_rows)
        {
            (roles[term.index()], changed) = (Role::Optional, true);
        }
    }
    changed
}

fn saving(graph: &Graph, roles: &[Role], node: Node, owners: &[Owner]) -> f64 {
    let cost = Cost::of(graph, roles, node);
    // Views read neighbouring elements, which are in the cache.
    let passes = owners.iter().filter(|owner| !matches!(owner, Owner::View(_))).count().max(1) as f64;
    let uses = owners.len() as f64;
    (uses - 1.0) * cost.arithmetic + (passes - 1.0) * cost.loads - (passes + 1.0) * size(graph, node)
}

/// For one element.
pub(super) fn operations(graph: &Graph, node: Node) -> u32 {
    match graph[node].op {
        Op::Call { callee, .. } => graph.callees[callee].cost,
        Op::Binary(Binary::Div | Binary::Rem) => 6,
        _ => 1,
    }
}

pub(super) fn size(graph: &Graph, node: Node) -> f64 {
    graph[node].dims.iter().map(|&dim| graph.fixed_size(dim).map_or(GUESSED_SIZE, f64::from)).product()
}

impl Sharing {
    fn of(graph: &Graph, live: &[Node], roles: &[Role], owner_of_root: impl Fn(Node) -> Owner) -> Sharing {
        let count = roles.len();
        let mut sharing =
            Sharing { owners: vec![Vec::new(); count], unconditional: vec![false; count], reused: vec![false; count] };
        for &node in live.iter().rev() {
            let (info, is_root) = (&graph[node], roles[node.index()] != Role::Inline);
            let own = match sharing.owners[node.index()][..] {
                _ if is_root => owner_of_root(node),
                [only] => only,
                _ => Owner::Node(node),
            };
            let unconditional = is_root || sharing.unconditional[node.index()];
            graph.factors(node).into_iter().flatten().for_each(|factor| sharing.reused[factor.index()] = true);
            for (position, operand) in info.operands.iter().map(|operand| operand.index()).enumerate() {
                let is_view = position == 0 && matches!(info.op, Op::Gather(_) | Op::Rename(_));
                let owner = if is_view { Owner::View(node) } else { own };
                let owners = &mut sharing.owners[operand];
                if owners.len() < 8 && !owners.contains(&owner) {
                    owners.push(owner);
                }
                sharing.reused[operand] |= is_view;
                sharing.unconditional[operand] |= unconditional && !(info.op == Op::Select && position > 0);
            }
        }
        sharing
    }

    /// Storing computes every element, also those that a branch would have skipped.
    fn can_store(&self, graph: &Graph, roles: &[Role], node: Node) -> bool {
        let info = &graph[node];
        roles[node.index()] == Role::Inline
            && info.data
            && !info.on_chip
            && info.exposure == 0
            && (!info.faults || self.unconditional[node.index()])
    }
}

impl Cost {
    fn of(graph: &Graph, roles: &[Role], start: Node) -> Cost {
        let mut cost = Cost { nodes: 0, arithmetic: 0.0, loads: 0.0 };
        let (whole, mut loaded) = (size(graph, start), HashSet::new());
        // A node is computed once for each chain of views that leads to it.
        let (mut pending, mut seen, mut views) = (vec![(start, 0)], HashSet::new(), 0);
        while let Some((node, view)) = pending.pop().filter(|_| cost.nodes < HUGE_CHAIN) {
            let info = &graph[node];
            if roles[node.index()] != Role::Inline {
                cost.loads += if loaded.insert(node) { size(graph, node).min(whole) } else { 0.0 };
                continue;
            }
            if !info.data || !seen.insert((node, view)) {
                continue;
            }
            let elements = match &info.op {
                Op::Reduce(_, over) if !graph.is_unrolled(over) => size(graph, info.operands[0]),
                _ => size(graph, node).min(whole),
            };
            cost.nodes += 1;
            cost.arithmetic += f64::from(operations(graph, node)) * elements / OPERATIONS_PER_ELEMENT;
            for (position, &operand) in info.operands.iter().enumerate() {
                let is_view = position == 0 && matches!(info.op, Op::Gather(_));
                views += usize::from(is_view);
                pending.push((operand, if is_view { views } else { view }));
            }
        }
        cost
    }
}
