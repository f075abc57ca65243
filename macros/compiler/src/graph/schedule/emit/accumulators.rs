//! Emits the [passes](super::passes) of a stage: keeps an accumulator for each reduction, combines it among threads and
//! among splits, and stores the outputs.

use kernova_schedules::elementwise::LONGEST_STRIP;

use super::{EachElement, Element, Emitter, Passes, Point, Rows, Share, Target, WelfordState};
use crate::graph::tensor::{Node, Op, Reduction};
use crate::ir::{Memory, Stmt, Value, Variable};

/// The most tensors that element-wise work loads before it computes anything.
const MAX_LOADS_FIRST: usize = 6;

/// A number for each of a thread's rows.
enum Accumulator {
    Variables(Vec<Variable>),
    Array(Memory),
}

/// Gives a number for each of some rows, for a position among some reductions.
type EachResult<'f> = &'f dyn Fn(&mut Emitter, &Rows, usize) -> Vec<Value>;

impl Passes {
    pub fn emit(&self, e: &mut Emitter, share: Share) {
        let work = self.work(e);
        e.labelled(|e, label| {
            let mut run = Reducer::new(self, share);
            if !self.loads.is_empty() {
                run.each_block(e, &[], |e, block| run.each_element(e, 0, block, &[], &mut |_, _, _| {}));
            }
            for (number, phase) in self.phases.iter().enumerate() {
                let is_storing = run.phase(e, number, phase, &work[number]);
                e.when(is_storing, |e| {
                    e.cold(|e| run.store_partials(e, phase));
                    e.b.push(Stmt::Break(label));
                });
                run.finish_sums(e, phase);
            }
            run.store_outputs(e, &work);
        });
    }

    /// Whether this launch runs a pass, and whether it then has only partial results.
    pub fn launch_runs(&self, e: &mut Emitter, number: usize) -> [Value; 2] {
        if self.partials.is_empty() {
            return [e.b.bool(true), e.b.bool(false)];
        }
        let (is_whole, is_current) = (e.eval(e.tuning.splits.equals(1)), e.eval(e.tuning.step.equals(number as u32)));
        let is_split = e.eval(!is_whole);
        [e.eval(is_whole | is_current), e.eval(is_split & is_current)]
    }
}

pub(crate) struct Reducer<'a> {
    pub passes: &'a Passes,
    pub share: Share<'a>,
    reductions: Vec<(Node, Accumulator)>,
}

impl<'a> Reducer<'a> {
    pub fn new(passes: &'a Passes, share: Share<'a>) -> Reducer<'a> {
        Reducer { passes, share, reductions: Vec::new() }
    }

    /// Works out the reductions of one pass. Says whether they are only partial.
    pub fn phase(&mut self, e: &mut Emitter, number: usize, phase: &[Node], sources: &[Node]) -> Value {
        let map = self.share.map;
        let (accumulators, state) = (self.accumulators(e, phase, "total"), self.passes.welford[number].start(e));
        let [runs, is_partial] = self.passes.launch_runs(e, number);
        e.if_else(
            runs,
            |e| {
                self.accumulate(e, number, sources, &accumulators, state.as_ref());
                for (&reduction, accumulator) in phase.iter().zip(&accumulators) {
                    if let Accumulator::Array(array) = *accumulator {
                        e.cold(|e| map.across_strip(e, how(e, reduction), reduction, array));
                    }
                }
            },
            |e| {
                let (first, step) = map.partials(e);
                let add_split = |e: &mut Emitter, split| {
                    self.merge(e, phase, &accumulators.iter().collect::<Vec<_>>(), &|e, rows, at| {
                        let (memory, index) = self.partials(e, phase[at], split, rows);
                        e.load_run(memory, index, rows.points.len() as u32)
                    });
                };
                e.cold(|e| e.each(first, e.tuning.splits, step, add_split));
            },
        );
        if let Some(rows) = map.resident() {
            self.combine_threads(e, phase, &accumulators, rows);
            state.iter().for_each(|state| self.finish_welford(e, state, rows, [runs, is_partial]));
        }
        self.reductions.extend(phase.iter().copied().zip(accumulators));
        is_partial
    }

    fn combine_threads(&self, e: &mut Emitter, phase: &[Node], accumulators: &[Accumulator], rows: &Rows) {
        // For each reduction and each row, the thread's own value and that of all threads.
        let mut steps: Vec<Vec<[Value; 2]>> = Vec::new();
        for (&reduction, accumulator) in phase.iter().zip(accumulators) {
            let (how, leader) = (how(e, reduction), self.passes.leader_among(phase, reduction));
            let own = (0..rows.points.len()).map(|row| {
                let own = accumulator.get(e, rows, row);
                leader.map_or(own, |leader| e.rebase(how, own, steps[leader][row]))
            });
            let own: Vec<Value> = own.collect();
            let all = self.share.map.across_rows(e, how, &own);
            for (&value, point) in all.iter().zip(&rows.points) {
                e.b.name(value, e.graph[reduction].name.as_deref().unwrap_or("total"));
                e.remember(reduction, point, value);
            }
            steps.push(own.into_iter().zip(all).map(Into::into).collect());
        }
    }

    fn finish_sums(&self, e: &mut Emitter, phase: &[Node]) {
        for point in self.share.map.resident().iter().flat_map(|rows| &rows.points) {
            for &reduction in phase {
                if let (Some(&leader), Reduction::Sum) = (self.passes.leaders.get(&reduction), how(e, reduction)) {
                    let [sum, maximum] = [reduction, leader].map(|node| e.value(node, point));
                    let sum = e.finished_sum(sum, maximum);
                    e.remember(reduction, point, sum);
                }
            }
        }
    }

    /// Adds to each accumulator of each row what `share` gives for it: the result for some other elements.
    fn merge(&self, e: &mut Emitter, reductions: &[Node], accumulators: &[&Accumulator], share: EachResult) {
        if reductions.is_empty() {
            return;
        }
        self.share.map.each_row(e, &mut |e, rows| {
            let shares: Vec<Vec<Value>> = (0..reductions.len()).map(|at| share(e, rows, at)).collect();
            for row in 0..rows.points.len() {
                let mut steps: Vec<[Value; 3]> = Vec::new();
                for (at, (&reduction, shares)) in reductions.iter().zip(&shares).enumerate() {
                    let (how, mut other) = (how(e, reduction), shares[row]);
                    let mut own = accumulators[at].get(e, rows, row);
                    if let Some([own_leader, other_leader, both]) =
                        self.passes.leader_among(reductions, reduction).map(|at| steps[at])
                    {
                        own = e.rebase(how, own, [own_leader, both]);
                        other = e.rebase(how, other, [other_leader, both]);
                    }
                    let both = e.combine(how, own, other);
                    accumulators[at].set(e, rows, row, both);
                    steps.push([own, other, both]);
                }
            }
        });
    }

    fn accumulate(
        &self,
        e: &mut Emitter,
        number: usize,
        sources: &[Node],
        outer: &[Accumulator],
        state: Option<&WelfordState>,
    ) {
        let (phase, has_blocks) = (&self.passes.phases[number], self.share.map.block_len(e).is_some());
        let is_sum = |reduction: &Node| how(e, *reduction) == Reduction::Sum && e.graph[*reduction].prim.is_float();
        let is_follower = |reduction: &Node| self.passes.leaders.contains_key(reduction);
        // A subtotal can only follow the maximum of its own block.
        let blocks_all = phase.iter().any(|reduction| is_sum(reduction) && is_follower(reduction));
        let is_blocked = |entry: &(&Node, &Accumulator)| has_blocks && (blocks_all || is_sum(entry.0));
        let (blocked, theirs): (Vec<Node>, Vec<&Accumulator>) = phase.iter().zip(outer).filter(is_blocked).unzip();
        let leading = phase.iter().zip(sources).filter(|entry| !is_follower(entry.0));
        let leading: Vec<Node> = leading.map(|entry| *entry.1).collect();
        self.each_block(e, &leading, |e, block| {
            let subtotals = self.accumulators(e, &blocked, "subtotal");
            let accumulator = |at: usize| {
                blocked.iter().position(|&reduction| reduction == phase[at]).map_or(&outer[at], |at| &subtotals[at])
            };
            let accumulators: Vec<&Accumulator> = (0..phase.len()).map(accumulator).collect();
            let welford = state.map(|state| (state, state.begin_block(e)));
            self.each_element(e, number + 1, block, &leading, &mut |e, rows, elements| {
                elements.chunk_by(|a, b| a.row == b.row).for_each(|run| self.add(e, phase, &accumulators, rows, run));
                welford.iter().for_each(|(state, sums)| state.add(e, sums, elements));
            });
            welford.iter().for_each(|(state, sums)| state.end_block(e, sums));
            self.merge(e, &blocked, &theirs, &|e, rows, at| {
                (0..rows.points.len()).map(|row| subtotals[at].get(e, rows, row)).collect()
            });
        });
    }

    /// Adds some elements of one row.
    fn add(
        &self,
        e: &mut Emitter,
        reductions: &[Node],
        accumulators: &[&Accumulator],
        rows: &Rows,
        elements: &[Element],
    ) {
        let (Element { row, point, .. }, mut steps) = (&elements[0], Vec::<[Value; 2]>::new());
        for (&reduction, accumulator) in reductions.iter().zip(accumulators) {
            let (info, how, leader) =
                (&e.graph[reduction], how(e, reduction), self.passes.leader_among(reductions, reduction));
            if let Some(leader) = leader {
                let maximum = e.stand_in(how, steps[leader][1]);
                e.remember(reductions[leader], point, maximum);
            }
            let runs = elements.chunk_by(|a, b| a.exists == b.exists).map(|run| {
                let values: Vec<Value> = run.iter().map(|each| e.value(info.operands[0], &each.point)).collect();
                let (value, nothing) = (tree(e, how, &values), e.identity(how, info.prim));
                e.select(run[0].exists, value, nothing)
            });
            let runs: Vec<Value> = runs.collect();
            let (value, old) = (tree(e, how, &runs), accumulator.get(e, rows, *row));
            let old = leader.map_or(old, |leader| e.rebase(how, old, steps[leader]));
            let new = e.combine(how, old, value);
            accumulator.set(e, rows, *row, new);
            steps.push([old, new]);
        }
    }

    fn each_block(&self, e: &mut Emitter, nodes: &[Node], body: impl FnOnce(&mut Emitter, (Value, Value))) {
        let Share { map, range: (start, end), .. } = self.share;
        match map.resident() {
            Some(rows) => rows.points.iter().for_each(|point| e.hoist(nodes, point)),
            None => e.hoist(nodes, &self.share.fixed),
        }
        let Some(len) = map.block_len(e) else {
            return e.when(start.below(end), |e| body(e, (start, end)));
        };
        e.each(start, end, len, |e, block| {
            let block_end = e.end_of(block, len, end);
            body(e, (block, block_end));
        });
    }

    fn each_element(&self, e: &mut Emitter, pass: usize, block: (Value, Value), nodes: &[Node], body: EachElement) {
        self.share.map.each_element(e, block, nodes, &mut |e, rows, elements| {
            self.recall(e, rows);
            if elements.is_empty() {
                return;
            }
            self.share.cache.iter().for_each(|cache| cache.read(e, pass, elements));
            body(e, rows, elements);
            self.share.cache.iter().for_each(|cache| cache.write(e, pass, elements));
        });
    }

    /// An accumulator for each reduction, at its identity.
    fn accumulators(&self, e: &mut Emitter, reductions: &[Node], name: &str) -> Vec<Accumulator> {
        let identity = |e: &mut Emitter, reduction: Node| e.identity(how(e, reduction), e.graph[reduction].prim);
        if let Some(rows) = self.share.map.resident() {
            let accumulator = |&reduction: &Node| {
                let first = identity(e, reduction);
                Accumulator::Variables(rows.points.iter().map(|_| e.b.declare(name, first)).collect())
            };
            return reductions.iter().map(accumulator).collect();
        }
        let arrays: Vec<Memory> =
            reductions.iter().map(|&reduction| e.shared(name, e.graph[reduction].prim.ty(), LONGEST_STRIP)).collect();
        if !reductions.is_empty() {
            self.share.map.each_row(e, &mut |e, rows| {
                for (&reduction, &array) in reductions.iter().zip(&arrays) {
                    let first = identity(e, reduction);
                    e.store(array, rows.place, first);
                }
            });
        }
        arrays.into_iter().map(Accumulator::Array).collect()
    }

    /// Makes the finished reductions of these rows known.
    fn recall(&self, e: &mut Emitter, rows: &Rows) {
        for (reduction, accumulator) in &self.reductions {
            if let Accumulator::Array(array) = *accumulator {
                e.remember(*reduction, &rows.points[0], array.at(rows.place));
            }
        }
    }

    /// Where one split of a reduction lies for these rows, which are neighbours.
    pub fn partials(&self, e: &mut Emitter, reduction: Node, split: Value, rows: &Rows) -> (Memory, Value) {
        let mut places =
            self.passes.partials.iter().flat_map(|p| p.2.iter().enumerate().map(move |(at, &node)| (node, p.1, at)));
        let (_, memory, at) = places.find(|place| place.0 == reduction).expect("each reduction has partials");
        let (at, count) = (e.b.u32(at as u32), e.count(&e.stage.dims));
        (memory, e.eval((at * e.tuning.splits + split) * count + rows.first))
    }

    pub fn store_partials(&self, e: &mut Emitter, phase: &[Node]) {
        let is_writer = self.share.map.is_writer(e);
        e.when(is_writer, |e| {
            self.share.map.each_row(e, &mut |e, rows| {
                self.recall(e, rows);
                for &reduction in phase {
                    let values: Vec<Value> = rows.points.iter().map(|point| e.value(reduction, point)).collect();
                    let (memory, index) = self.partials(e, reduction, self.share.split, rows);
                    e.store_run(memory, index, &values);
                }
            });
        });
    }

    pub fn store_outputs(&self, e: &mut Emitter, work: &[Vec<Node>]) {
        let (Passes { wide, narrow, phases, column_sums, .. }, map) = (self.passes, self.share.map);
        if let Some(nodes) = work.get(phases.len()) {
            self.each_block(e, nodes, |e, block| {
                self.each_element(e, phases.len() + 1, block, nodes, &mut |e, _, elements| {
                    let points: Vec<Point> = elements.iter().map(|element| element.point.clone()).collect();
                    e.when(elements[0].exists, |e| {
                        for &(term, sums) in column_sums {
                            for Element { point, place, .. } in elements {
                                let (earlier, term) = (e.load(sums, *place), e.value(term, point));
                                e.store(sums, *place, earlier + term);
                            }
                        }
                        e.write(wide, &points);
                    });
                });
            });
        }
        if narrow.is_empty() {
            return;
        }
        let nodes: Vec<Node> = narrow.iter().map(|write| write.0).collect();
        let is_writer = map.is_writer(e);
        e.when(is_writer & self.share.split.equals(0), |e| {
            if map.resident().is_none() {
                e.hoist(&nodes, &self.share.fixed);
            }
            map.each_row(e, &mut |e, rows| {
                self.recall(e, rows);
                if e.target == Target::Gpu && phases.is_empty() {
                    // A GPU's compiler moves no load past the branch in a division or a root.
                    let reads = e.eager_reads(&nodes).into_iter().take(MAX_LOADS_FIRST);
                    reads.for_each(|read| _ = e.value(read, &rows.points[0]));
                }
                map.write_rows(e, narrow, rows);
            });
        });
    }
}

impl Accumulator {
    fn get(&self, e: &mut Emitter, rows: &Rows, row: usize) -> Value {
        match self {
            Accumulator::Variables(variables) => e.b.get(variables[row]),
            Accumulator::Array(memory) => e.load(*memory, rows.place),
        }
    }

    fn set(&self, e: &mut Emitter, rows: &Rows, row: usize, value: Value) {
        match self {
            Accumulator::Variables(variables) => e.set(variables[row], value),
            Accumulator::Array(memory) => e.store(*memory, rows.place, value),
        }
    }
}

fn how(e: &Emitter, reduction: Node) -> Reduction {
    match e.graph[reduction].op {
        Op::Reduce(how, _) => how,
        _ => unreachable!("only a reduction has an accumulator"),
    }
}

/// Combines in pairs, so that only one step waits for the accumulator.
pub(crate) fn tree(e: &mut Emitter, how: Reduction, values: &[Value]) -> Value {
    if let [only] = values {
        return *only;
    }
    let (left, right) = values.split_at(values.len() / 2);
    let (left, right) = (tree(e, how, left), tree(e, how, right));
    e.combine(how, left, right)
}
