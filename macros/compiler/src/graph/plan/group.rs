//! Groups roots into stages. Each root joins a stage that runs over its dimensions, if that stage can
//! run after all that the root needs; otherwise it starts one, and the obstacle is recorded.

use std::collections::HashMap;

use super::cone::{Cone, Use, cone};
use super::{Kind, Role, Stage, is_zeros};
use crate::graph::tensor::{Dim, Graph, Node, Op, same_names, union};

/// The most nodes that the passes of one stage compute in all. Each pass repeats the element-wise
/// work that leads to it, so a longer chain of reductions is faster, and far smaller, when it is cut.
const MAX_PASS_WORK: usize = 600;
/// How many of the latest stages over the same dimensions a root tries.
const CANDIDATES: usize = 8;

pub(super) struct Groups {
    /// In the order in which they run.
    pub stages: Vec<Stage>,
    stage_of: HashMap<Node, usize>,
}

impl Groups {
    pub fn stage_of(&self, root: Node) -> Option<usize> {
        self.stage_of.get(&root).copied()
    }
}

struct Open {
    stage: Stage,
    /// Its place in the order.
    turn: usize,
    /// Some other stage must run after it, so its turn cannot be put off.
    pinned: bool,
    pass_work: usize,
}

struct Grouper<'a> {
    graph: &'a Graph,
    roles: &'a mut [Role],
    stages: Vec<Open>,
    stage_of: HashMap<Node, usize>,
    /// The stages that run over each sorted set of dimensions.
    by_dims: HashMap<Vec<Dim>, Vec<usize>>,
    /// How many nodes a pass computes to repeat an element-wise root in its own stage.
    repeat_work: HashMap<Node, usize>,
    /// How many passes of its stage come before a root is known, and the most that a stage may have.
    passes: HashMap<Node, usize>,
    max_passes: usize,
    /// The stages that read what lies in each parameter.
    readers: HashMap<usize, Vec<usize>>,
    turns: usize,
    /// The turn of the last stage that changes a tensor in place.
    last_effect: usize,
}

pub(super) fn group(graph: &Graph, live: &[Node], roles: &mut [Role], max_passes: usize) -> Groups {
    let mut roots: Vec<Node> = live.iter().copied().filter(|node| roles[node.index()] != Role::Inline).collect();
    let is_update = |node: Node| matches!(graph[node].op, Op::Keep(_)) && graph.updates.iter().any(|u| u.1 == node);
    let updates: Vec<Node> = roots.extract_if(.., |root| is_update(*root)).collect();
    // The matmul that owns a softmax brings its maximum and sum along.
    let owner = |node: Node| {
        let mut owned = graph.softmaxes.iter().filter(|(owner, softmax)| **owner != softmax.peak);
        owned.find(|(_, softmax)| node == softmax.peak || node == softmax.total).map(|(&owner, _)| owner)
    };
    roots.retain(|&root| owner(root).is_none());
    // A result is stored as soon as its value is there, before a later statement changes what it reads.
    roots.sort_by_key(|&root| match graph[root].op {
        Op::Keep(None) if graph.results.contains(&root) => (owner(graph[root].operands[0]).unwrap_or(graph[root].operands[0]), root),
        _ => (root, root),
    });
    let mut grouper = Grouper {
        graph,
        roles,
        stages: Vec::new(),
        stage_of: HashMap::new(),
        by_dims: HashMap::new(),
        repeat_work: HashMap::new(),
        passes: HashMap::new(),
        max_passes,
        readers: HashMap::new(),
        turns: 0,
        last_effect: 0,
    };
    roots.into_iter().for_each(|root| grouper.place(root));
    grouper.place_updates(updates);
    grouper.finish()
}

impl Grouper<'_> {
    fn cone(&self, root: Node) -> Cone {
        cone(self.graph, root, |node| self.roles[node.index()] != Role::Inline)
    }

    /// An update goes after those that read the value that it overwrites, unless they form a cycle.
    fn place_updates(&mut self, updates: Vec<Node>) {
        let graph = self.graph;
        let homes_read = |update| self.cone(update).uses.iter().filter_map(|used| graph.home(used.node)).collect();
        let mut waiting: Vec<(Node, Vec<usize>)> =
            updates.into_iter().map(|update| (update, homes_read(update))).collect();
        while !waiting.is_empty() {
            let is_read = |update: Node| {
                let home = graph.home(update);
                waiting.iter().any(|other| other.0 != update && other.1.iter().any(|&read| Some(read) == home))
            };
            let next = waiting.iter().position(|update| !is_read(update.0)).unwrap_or(0);
            self.place(waiting.remove(next).0);
        }
    }

    fn place(&mut self, root: Node) {
        let graph = self.graph;
        match graph[root].op {
            Op::Tensor(_) => return,
            Op::Keep(_) if is_zeros(graph, root) => return,
            Op::Output(_) => {
                self.stage_of.insert(root, self.stage_of[&graph[root].operands[0]]);
                return;
            }
            Op::Scatter(..) => self.store_what_reads_the_base(root),
            Op::Reduce(..) if graph[root].has_stage && graph.factors(root).is_none() => self.end_long_stage(root),
            _ => {}
        }
        let cone = self.cone(root);
        let mut before: Vec<usize> =
            cone.uses.iter().filter_map(|used| self.stage_of.get(&used.node).copied()).collect();
        let needed = before.len();
        if let Op::Keep(Some(param)) = graph[root].op {
            before.extend(self.readers.get(&param).into_iter().flatten());
        }
        let (kind, dims, over) = shape_of(graph, root);
        let is_optional = self.roles[root.index()] == Role::Optional;
        let candidates = [sorted(&dims), sorted(&union(&dims, &over))].map(|key| self.by_dims.get(&key));
        let candidates = candidates.into_iter().flatten().flat_map(|stages| stages.iter().rev().take(CANDIDATES));
        let is_needed = |stage: usize| before[..needed].contains(&stage);
        let joinable = candidates.copied().filter(|&stage| {
            let wants_use = is_optional || matches!(self.stages[stage].stage.kind, Kind::Matmul(_) | Kind::Scan(_));
            (is_needed(stage) || !wants_use)
                && self.obstacle(stage, root, &cone).is_none()
                && (self.is_last(stage, &before) || self.can_put_off(stage))
        });
        let best =
            joinable.max_by_key(|&stage| (is_needed(stage), self.is_last(stage, &before), self.stages[stage].turn));
        let stage = match best {
            Some(stage) => stage,
            None if is_optional => {
                self.roles[root.index()] = Role::Inline;
                return;
            }
            None => {
                let reason = self.reason(root, &cone, &before[needed..]);
                let (members, reads, writes) = (Vec::new(), Vec::new(), Vec::new());
                let stage = Stage { kind, dims: dims.clone(), over: over.clone(), members, reads, writes, reason };
                self.stages.push(Open { stage, turn: 0, pinned: false, pass_work: 0 });
                self.stages.len() - 1
            }
        };
        if best.is_none() || !self.is_last(stage, &before) {
            self.turns += 1;
            self.stages[stage].turn = self.turns;
        }
        before.iter().filter(|&&other| other != stage).for_each(|&other| self.stages[other].pinned = true);
        self.join(stage, root, &cone, (kind, dims, over));
    }

    /// Reading and scattering to one tensor in one stage would race, and copying the tensor would
    /// touch all of it, so the ids and values go through memory.
    fn store_what_reads_the_base(&mut self, scatter: Node) {
        let operands = &self.graph[scatter].operands;
        for &operand in &operands[1..] {
            let is_inline = self.roles[operand.index()] == Role::Inline && self.graph[operand].exposure == 0;
            if is_inline && self.cone(operand).uses.iter().any(|used| used.node == operands[0]) {
                self.roles[operand.index()] = Role::Root;
                self.place(operand);
            }
        }
    }

    /// A stage that can take no more passes stores just what the next would reduce, so none of its work is repeated.
    fn end_long_stage(&mut self, reduction: Node) {
        let operand = self.graph[reduction].operands[0];
        let is_inline = self.roles[operand.index()] == Role::Inline && self.graph[operand].exposure == 0;
        let is_last_pass = |used: &Use| used.aligned && self.passes.get(&used.node) >= Some(&self.max_passes);
        if is_inline && self.cone(operand).uses.iter().any(is_last_pass) {
            self.roles[operand.index()] = Role::Optional;
            self.place(operand);
        }
    }

    fn is_last(&self, stage: usize, before: &[usize]) -> bool {
        before.iter().all(|&other| self.stages[other].turn <= self.stages[stage].turn)
    }

    fn can_put_off(&self, stage: usize) -> bool {
        !self.stages[stage].pinned && self.stages[stage].turn > self.last_effect
    }

    fn work(&self, stage: usize, cone: &Cone) -> usize {
        let own = cone.uses.iter().filter(|used| self.stage_of.get(&used.node) == Some(&stage));
        own.filter_map(|used| self.repeat_work.get(&used.node))
            .fold(cone.inner.len() + 1, |sum, &w| sum.saturating_add(w))
    }

    fn passes_before(&self, stage: usize, cone: &Cone) -> usize {
        let own = cone.uses.iter().filter(|used| self.stage_of.get(&used.node) == Some(&stage));
        own.filter_map(|used| self.passes.get(&used.node).copied()).max().unwrap_or(0)
    }

    fn join(&mut self, index: usize, root: Node, cone: &Cone, (kind, dims, over): (Kind, Vec<Dim>, Vec<Dim>)) {
        let work = self.work(index, cone);
        self.passes.insert(root, self.passes_before(index, cone) + usize::from(kind == Kind::Reduce));
        let open = &mut self.stages[index];
        match kind {
            Kind::Map => _ = self.repeat_work.insert(root, work),
            Kind::Reduce => {
                (open.stage.kind, open.stage.dims, open.stage.over) = (kind, dims, over);
                open.pass_work += work;
            }
            Kind::Scatter(_) | Kind::Entry(_) => self.last_effect = open.turn,
            Kind::Matmul(_) | Kind::Scan(_) => {}
        }
        open.pinned |=
            matches!(self.graph[root].op, Op::Keep(Some(_))) && !self.graph.updates.iter().any(|u| u.1 == root);
        let totals = self.graph.softmaxes.get(&root).into_iter().flat_map(|softmax| [softmax.peak, softmax.total]);
        for member in totals.chain([root]) {
            open.stage.members.push(member);
            self.stage_of.insert(member, index);
        }
        for key in [sorted(&open.stage.dims), sorted(&union(&open.stage.dims, &open.stage.over))] {
            let stages = self.by_dims.entry(key).or_default();
            if !stages.iter().rev().take(CANDIDATES).any(|&known| known == index) {
                stages.push(index);
            }
        }
        for param in cone.uses.iter().filter_map(|used| self.graph.home(used.node)) {
            self.readers.entry(param).or_default().push(index);
        }
    }

    /// What keeps a root out of a stage, apart from the order of stages.
    fn obstacle(&self, index: usize, root: Node, cone: &Cone) -> Option<Obstacle> {
        let Open { stage, pass_work, .. } = &self.stages[index];
        let (kind, dims, over) = shape_of(self.graph, root);
        let is_inside = |node: Node| self.stage_of.get(&node) == Some(&index);
        let fits = match (kind, stage.kind) {
            (Kind::Scatter(_) | Kind::Entry(_) | Kind::Scan(_), _) | (_, Kind::Scatter(_) | Kind::Entry(_)) => {
                return Some(Obstacle::Alone);
            }
            (Kind::Matmul(_), _) => return Some(Obstacle::Factor),
            (Kind::Reduce, Kind::Matmul(_) | Kind::Scan(_)) => return Some(Obstacle::AfterMatmul),
            (Kind::Reduce, Kind::Reduce) => same_names(&dims, &stage.dims) && same_names(&over, &stage.over),
            (Kind::Reduce, Kind::Map) => {
                same_names(&dims, &stage.dims) || same_names(&union(&dims, &over), &stage.dims)
            }
            (Kind::Map, Kind::Reduce) => {
                same_names(&dims, &stage.dims) || same_names(&dims, &union(&stage.dims, &stage.over))
            }
            (Kind::Map, _) => same_names(&dims, &stage.dims),
        };
        if let Some(used) = cone.uses.iter().find(|used| !used.aligned && is_inside(used.node)) {
            return Some(Obstacle::Elsewhere(used.node));
        }
        let is_long = kind == Kind::Reduce
            && *pass_work > 0
            && (pass_work + self.work(index, cone) > MAX_PASS_WORK
                || self.passes_before(index, cone) >= self.max_passes);
        if fits { is_long.then_some(Obstacle::Long) } else { Some(Obstacle::Dims) }
    }

    fn reason(&self, root: Node, cone: &Cone, readers: &[usize]) -> String {
        let graph = self.graph;
        let what = graph.describe(root);
        let turn_of = |node: &Node| self.stage_of.get(node).map(|&stage| self.stages[stage].turn);
        let latest = cone.uses.iter().map(|used| used.node).filter(|node| turn_of(node).is_some()).max_by_key(turn_of);
        let last_reader = readers.iter().map(|&stage| self.stages[stage].turn).max();
        let (kind, dims, over) = shape_of(graph, root);
        if matches!(kind, Kind::Entry(_) | Kind::Scatter(_) | Kind::Scan(_)) {
            return format!("{what} always starts a stage");
        } else if last_reader > latest.as_ref().and_then(turn_of) {
            return format!("{what} must wait for the stages that read the old value");
        }
        let Some(needed) = latest else {
            return match kind {
                Kind::Matmul(_) => format!("{what} always starts a stage"),
                _ => format!("{what} runs over {}, and no earlier stage can", graph.domain_text(&dims, &over)),
            };
        };
        let (stage, name) = (&self.stages[self.stage_of[&needed]].stage, graph.describe(needed));
        match self.obstacle(self.stage_of[&needed], root, cone) {
            Some(Obstacle::Factor) => {
                format!("{what} uses each element of {name} many times, so that must be complete")
            }
            Some(Obstacle::AfterMatmul) => {
                format!("{what} reduces {name}, and only element-wise work can follow that")
            }
            Some(Obstacle::Elsewhere(node)) => format!("{what} reads {} at other positions", graph.describe(node)),
            Some(Obstacle::Long) => format!("{what} would repeat too much of the work before {name}"),
            Some(Obstacle::Dims) => {
                let (own, other) = (graph.domain_text(&dims, &over), graph.domain_text(&stage.dims, &stage.over));
                format!("{what} runs over {own}, but needs {name} from a stage over {other}")
            }
            Some(Obstacle::Alone) | None => format!("{what} needs {name}, whose stage does nothing else"),
        }
    }

    fn finish(self) -> Groups {
        let mut stages: Vec<(usize, Open)> = self.stages.into_iter().enumerate().collect();
        stages.sort_by_key(|(_, open)| open.turn);
        let mut places = vec![0; stages.len()];
        stages.iter().enumerate().for_each(|(place, (index, _))| places[*index] = place);
        Groups {
            stages: stages.into_iter().map(|(_, open)| open.stage).collect(),
            stage_of: self.stage_of.into_iter().map(|(root, index)| (root, places[index])).collect(),
        }
    }
}

enum Obstacle {
    Alone,
    Factor,
    AfterMatmul,
    Elsewhere(Node),
    Dims,
    Long,
}

/// The kind of stage that a root would start, with the dimensions that it keeps and reduces.
fn shape_of(graph: &Graph, root: Node) -> (Kind, Vec<Dim>, Vec<Dim>) {
    let info = &graph[root];
    let dims = info.dims.clone();
    match &info.op {
        Op::Reduce(_, over) if graph.factors(root).is_some() => (Kind::Matmul(root), dims, over.clone()),
        Op::Reduce(_, over) if info.has_stage => (Kind::Reduce, dims, over.clone()),
        Op::Scan { .. } => (Kind::Scan(root), dims, Vec::new()),
        Op::Scatter(..) => (Kind::Scatter(root), graph.scattered_dims(root), Vec::new()),
        Op::Entry(_) => (Kind::Entry(root), dims, Vec::new()),
        _ => (Kind::Map, dims, Vec::new()),
    }
}

fn sorted(dims: &[Dim]) -> Vec<Dim> {
    let mut dims = dims.to_vec();
    dims.sort();
    dims
}
