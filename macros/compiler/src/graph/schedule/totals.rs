//! Emits the [passes](super::passes) of a stage: accumulates each total, combines it among threads and among
//! parts, and stores the outputs.

use super::Target;
use super::emitter::Emitter;
use super::loops::Point;
use super::moments::Seen;
use super::passes::{EachElement, Element, Passes, Rows, STRIP, Share};
use crate::graph::tensor::{Node, Op, Reduction};
use crate::ir::{Binary, Memory, Stmt, Unary, Value, Variable};

/// The most tensors that element-wise work loads before it computes anything.
const MAX_LOADS_FIRST: usize = 6;

/// A number for each of a thread's rows.
enum Cell {
    Variables(Vec<Variable>),
    Array(Memory),
}

/// Gives a number for each of some rows, for a position among some totals.
type EachTotal<'f> = &'f dyn Fn(&mut Emitter, &Rows, usize) -> Vec<Value>;

impl Passes {
    pub fn emit(&self, emitter: &mut Emitter, share: Share) {
        let (label, work) = (emitter.b.label(), self.work(emitter));
        let body = emitter.block(|emitter| {
            let mut run = Run::new(self, share);
            if !self.loads.is_empty() {
                run.each_block(emitter, &[], |emitter, block| {
                    run.each_element(emitter, 0, block, &[], &mut |_, _, _| {})
                });
            }
            for (number, phase) in self.phases.iter().enumerate() {
                let is_storing = run.phase(emitter, number, phase, &work[number]);
                emitter.when(is_storing, |emitter| {
                    run.store_partials(emitter, phase);
                    emitter.b.push(Stmt::Break(label));
                });
                run.finish_sums(emitter, phase);
            }
            run.store_outputs(emitter, &work);
        });
        emitter.b.push(Stmt::Block { label, body });
    }

    /// Whether this launch runs a pass, and whether it then has only partial totals.
    pub fn turn_of(&self, emitter: &mut Emitter, number: usize) -> [Value; 2] {
        if self.partials.is_empty() {
            return [emitter.b.bool(true), emitter.b.bool(false)];
        }
        let (is_whole, is_turn) =
            (emitter.is(emitter.tuning.splits, 1), emitter.is(emitter.tuning.step, number as u32));
        let is_split = emitter.b.unary(Unary::Not, is_whole);
        [emitter.b.binary(Binary::Or, is_whole, is_turn), emitter.b.binary(Binary::And, is_split, is_turn)]
    }
}

pub(super) struct Run<'a> {
    pub passes: &'a Passes,
    pub share: Share<'a>,
    totals: Vec<(Node, Cell)>,
}

impl<'a> Run<'a> {
    pub fn new(passes: &'a Passes, share: Share<'a>) -> Run<'a> {
        Run { passes, share, totals: Vec::new() }
    }

    /// Works out the totals of one pass. Says whether they are only partial.
    pub fn phase(&mut self, emitter: &mut Emitter, number: usize, phase: &[Node], sources: &[Node]) -> Value {
        let walker = self.share.walker;
        let (cells, seen) = (self.cells(emitter, phase, "total"), self.passes.moments[number].start(emitter));
        let [runs, is_partial] = self.passes.turn_of(emitter, number);
        emitter.if_else(
            runs,
            |emitter| {
                self.accumulate(emitter, number, sources, &cells, seen.as_ref());
                for (&total, cell) in phase.iter().zip(&cells) {
                    if let Cell::Array(array) = *cell {
                        walker.across_strip(emitter, how(emitter, total), total, array);
                    }
                }
            },
            |emitter| {
                let (first, step) = walker.partials(emitter);
                emitter.each(first, emitter.tuning.splits, step, |emitter, part| {
                    self.merge(emitter, phase, &cells.iter().collect::<Vec<_>>(), &|emitter, rows, at| {
                        let (memory, index) = self.partials(emitter, phase[at], part, rows);
                        emitter.load_run(memory, index, rows.points.len() as u32)
                    });
                });
            },
        );
        if let Some(rows) = walker.resident() {
            self.combine_threads(emitter, phase, &cells, rows);
            seen.iter().for_each(|seen| self.finish_moments(emitter, seen, rows, [runs, is_partial]));
        }
        self.totals.extend(phase.iter().copied().zip(cells));
        is_partial
    }

    fn combine_threads(&self, emitter: &mut Emitter, phase: &[Node], cells: &[Cell], rows: &Rows) {
        // For each total and each row, the thread's own value and that of all threads.
        let mut steps: Vec<Vec<[Value; 2]>> = Vec::new();
        for (&total, cell) in phase.iter().zip(cells) {
            let (how, leader) = (how(emitter, total), self.passes.leader_among(phase, total));
            let own = (0..rows.points.len()).map(|row| {
                let own = cell.get(emitter, rows, row);
                leader.map_or(own, |leader| emitter.rebase(how, own, steps[leader][row]))
            });
            let own: Vec<Value> = own.collect();
            let all = self.share.walker.across_rows(emitter, how, &own);
            for (&value, point) in all.iter().zip(&rows.points) {
                emitter.b.name(value, emitter.graph[total].name.as_deref().unwrap_or("total"));
                emitter.remember(emitter.key(total, point), value);
            }
            steps.push(own.into_iter().zip(all).map(Into::into).collect());
        }
    }

    fn finish_sums(&self, emitter: &mut Emitter, phase: &[Node]) {
        for point in self.share.walker.resident().iter().flat_map(|rows| &rows.points) {
            for &total in phase {
                if let (Some(&leader), Reduction::Sum) = (self.passes.leaders.get(&total), how(emitter, total)) {
                    let [sum, maximum] = [total, leader].map(|node| emitter.value(node, point));
                    let sum = emitter.finished_sum(sum, maximum);
                    emitter.remember(emitter.key(total, point), sum);
                }
            }
        }
    }

    /// Adds to each total of each row what `share` gives for it: the total of some other elements.
    fn merge(&self, emitter: &mut Emitter, totals: &[Node], cells: &[&Cell], share: EachTotal) {
        if totals.is_empty() {
            return;
        }
        self.share.walker.each_row(emitter, &mut |emitter, rows| {
            let shares: Vec<Vec<Value>> = (0..totals.len()).map(|at| share(emitter, rows, at)).collect();
            for row in 0..rows.points.len() {
                let mut steps: Vec<[Value; 3]> = Vec::new();
                for (at, (&total, shares)) in totals.iter().zip(&shares).enumerate() {
                    let (how, mut other) = (how(emitter, total), shares[row]);
                    let mut own = cells[at].get(emitter, rows, row);
                    if let Some([own_leader, other_leader, both]) =
                        self.passes.leader_among(totals, total).map(|at| steps[at])
                    {
                        own = emitter.rebase(how, own, [own_leader, both]);
                        other = emitter.rebase(how, other, [other_leader, both]);
                    }
                    let both = emitter.combine(how, own, other);
                    cells[at].set(emitter, rows, row, both);
                    steps.push([own, other, both]);
                }
            }
        });
    }

    fn accumulate(&self, emitter: &mut Emitter, number: usize, sources: &[Node], totals: &[Cell], seen: Option<&Seen>) {
        let (phase, has_blocks) = (&self.passes.phases[number], self.share.walker.block_len(emitter).is_some());
        let is_sum = |total: &Node| how(emitter, *total) == Reduction::Sum && emitter.graph[*total].prim.is_float();
        let is_follower = |total: &Node| self.passes.leaders.contains_key(total);
        // A subtotal can only follow the maximum of its own block.
        let blocks_all = phase.iter().any(|total| is_sum(total) && is_follower(total));
        let is_blocked = |entry: &(&Node, &Cell)| has_blocks && (blocks_all || is_sum(entry.0));
        let (blocked, their_cells): (Vec<Node>, Vec<&Cell>) = phase.iter().zip(totals).filter(is_blocked).unzip();
        let leading = phase.iter().zip(sources).filter(|entry| !is_follower(entry.0));
        let leading: Vec<Node> = leading.map(|entry| *entry.1).collect();
        self.each_block(emitter, &leading, |emitter, block| {
            let subtotals = self.cells(emitter, &blocked, "subtotal");
            let cell = |at: usize| {
                blocked.iter().position(|&total| total == phase[at]).map_or(&totals[at], |at| &subtotals[at])
            };
            let cells: Vec<&Cell> = (0..phase.len()).map(cell).collect();
            let moments = seen.map(|seen| (seen, seen.begin_block(emitter)));
            self.each_element(emitter, number + 1, block, &leading, &mut |emitter, rows, elements| {
                elements.chunk_by(|a, b| a.row == b.row).for_each(|run| self.add(emitter, phase, &cells, rows, run));
                moments.iter().for_each(|(seen, sums)| seen.add(emitter, sums, elements));
            });
            moments.iter().for_each(|(seen, sums)| seen.end_block(emitter, sums));
            self.merge(emitter, &blocked, &their_cells, &|emitter, rows, at| {
                (0..rows.points.len()).map(|row| subtotals[at].get(emitter, rows, row)).collect()
            });
        });
    }

    /// Adds some elements of one row.
    fn add(&self, emitter: &mut Emitter, totals: &[Node], cells: &[&Cell], rows: &Rows, elements: &[Element]) {
        let (Element { row, point, .. }, mut steps) = (&elements[0], Vec::<[Value; 2]>::new());
        for (&total, cell) in totals.iter().zip(cells) {
            let (info, how, leader) =
                (&emitter.graph[total], how(emitter, total), self.passes.leader_among(totals, total));
            if let Some(leader) = leader {
                let maximum = emitter.stand_in(how, steps[leader][1]);
                emitter.remember(emitter.key(totals[leader], point), maximum);
            }
            let runs = elements.chunk_by(|a, b| a.exists == b.exists).map(|run| {
                let values: Vec<Value> = run.iter().map(|each| emitter.value(info.operands[0], &each.point)).collect();
                let (value, nothing) = (tree(emitter, how, &values), emitter.identity(how, info.prim));
                emitter.b.select(run[0].exists, value, nothing)
            });
            let runs: Vec<Value> = runs.collect();
            let (value, old) = (tree(emitter, how, &runs), cell.get(emitter, rows, *row));
            let old = leader.map_or(old, |leader| emitter.rebase(how, old, steps[leader]));
            let new = emitter.combine(how, old, value);
            cell.set(emitter, rows, *row, new);
            steps.push([old, new]);
        }
    }

    fn each_block(&self, emitter: &mut Emitter, nodes: &[Node], body: impl FnOnce(&mut Emitter, (Value, Value))) {
        let Share { walker, range: (start, end), .. } = self.share;
        match walker.resident() {
            Some(rows) => rows.points.iter().for_each(|point| emitter.hoist(nodes, point)),
            None => emitter.hoist(nodes, &self.share.fixed),
        }
        let Some(len) = walker.block_len(emitter) else {
            let has_any = emitter.below(start, end);
            return emitter.when(has_any, |emitter| body(emitter, (start, end)));
        };
        emitter.each(start, end, len, |emitter, block| {
            let block_end = emitter.end_of(block, len, end);
            body(emitter, (block, block_end));
        });
    }

    fn each_element(
        &self,
        emitter: &mut Emitter,
        pass: usize,
        block: (Value, Value),
        nodes: &[Node],
        body: EachElement,
    ) {
        self.share.walker.each_element(emitter, block, nodes, &mut |emitter, rows, elements| {
            self.recall(emitter, rows);
            if elements.is_empty() {
                return;
            }
            self.share.cache.iter().for_each(|cache| cache.read(emitter, pass, elements));
            body(emitter, rows, elements);
            self.share.cache.iter().for_each(|cache| cache.write(emitter, pass, elements));
        });
    }

    /// A cell for each total, at its identity.
    fn cells(&self, emitter: &mut Emitter, totals: &[Node], name: &str) -> Vec<Cell> {
        let identity =
            |emitter: &mut Emitter, total: Node| emitter.identity(how(emitter, total), emitter.graph[total].prim);
        if let Some(rows) = self.share.walker.resident() {
            let cell = |&total: &Node| {
                let first = identity(emitter, total);
                Cell::Variables(rows.points.iter().map(|_| emitter.b.declare(name, first)).collect())
            };
            return totals.iter().map(cell).collect();
        }
        let arrays: Vec<Memory> =
            totals.iter().map(|&total| emitter.shared(name, emitter.graph[total].prim.ty(), STRIP)).collect();
        if !totals.is_empty() {
            self.share.walker.each_row(emitter, &mut |emitter, rows| {
                for (&total, &array) in totals.iter().zip(&arrays) {
                    let first = identity(emitter, total);
                    emitter.store(array, rows.place, first);
                }
            });
        }
        arrays.into_iter().map(Cell::Array).collect()
    }

    /// Makes the finished totals of these rows known.
    fn recall(&self, emitter: &mut Emitter, rows: &Rows) {
        for (total, cell) in self.totals.iter().filter(|total| matches!(total.1, Cell::Array(_))) {
            let value = cell.get(emitter, rows, 0);
            emitter.remember(emitter.key(*total, &rows.points[0]), value);
        }
    }

    /// Where one part of a total lies for these rows, which are neighbours.
    pub fn partials(&self, emitter: &mut Emitter, total: Node, part: Value, rows: &Rows) -> (Memory, Value) {
        let mut places =
            self.passes.partials.iter().flat_map(|p| p.2.iter().enumerate().map(move |(at, &node)| (node, p.1, at)));
        let (_, memory, at) = places.find(|place| place.0 == total).expect("each total has partials");
        let (at, count) = (emitter.b.u32(at as u32), emitter.count(&emitter.stage.dims));
        let line = emitter.mul_add(at, emitter.tuning.splits, part);
        (memory, emitter.mul_add(line, count, rows.first))
    }

    pub fn store_partials(&self, emitter: &mut Emitter, phase: &[Node]) {
        let is_writer = self.share.walker.is_writer(emitter);
        emitter.when(is_writer, |emitter| {
            self.share.walker.each_row(emitter, &mut |emitter, rows| {
                self.recall(emitter, rows);
                for &total in phase {
                    let values: Vec<Value> = rows.points.iter().map(|point| emitter.value(total, point)).collect();
                    let (memory, index) = self.partials(emitter, total, self.share.part, rows);
                    emitter.store_run(memory, index, &values);
                }
            });
        });
    }

    pub fn store_outputs(&self, emitter: &mut Emitter, work: &[Vec<Node>]) {
        let (Passes { wide, narrow, phases, riders, .. }, walker) = (self.passes, self.share.walker);
        if let Some(nodes) = work.get(phases.len()) {
            self.each_block(emitter, nodes, |emitter, block| {
                self.each_element(emitter, phases.len() + 1, block, nodes, &mut |emitter, _, elements| {
                    let points: Vec<Point> = elements.iter().map(|element| element.point.clone()).collect();
                    emitter.when(elements[0].exists, |emitter| {
                        for (&(term, sums), element) in
                            riders.iter().flat_map(|rider| elements.iter().map(move |each| (rider, each)))
                        {
                            let (earlier, term) =
                                (emitter.load(sums, element.place), emitter.value(term, &element.point));
                            let sum = emitter.b.add(earlier, term);
                            emitter.store(sums, element.place, sum);
                        }
                        emitter.write(wide, &points);
                    });
                });
            });
        }
        if narrow.is_empty() {
            return;
        }
        let nodes: Vec<Node> = narrow.iter().map(|write| write.0).collect();
        let (is_writer, is_first) = (walker.is_writer(emitter), emitter.is(self.share.part, 0));
        let writes = emitter.b.binary(Binary::And, is_writer, is_first);
        emitter.when(writes, |emitter| {
            if walker.resident().is_none() {
                emitter.hoist(&nodes, &self.share.fixed);
            }
            walker.each_row(emitter, &mut |emitter, rows| {
                self.recall(emitter, rows);
                if emitter.target == Target::Gpu && phases.is_empty() {
                    // A GPU's compiler moves no load past the branch in a division or a root.
                    let reads = emitter.eager_reads(&nodes).into_iter().take(MAX_LOADS_FIRST);
                    reads.for_each(|read| _ = emitter.value(read, &rows.points[0]));
                }
                walker.write_rows(emitter, narrow, rows);
            });
        });
    }
}

impl Cell {
    fn get(&self, emitter: &mut Emitter, rows: &Rows, row: usize) -> Value {
        match self {
            Cell::Variables(variables) => emitter.b.get(variables[row]),
            Cell::Array(memory) => emitter.load(*memory, rows.place),
        }
    }

    fn set(&self, emitter: &mut Emitter, rows: &Rows, row: usize, value: Value) {
        match self {
            Cell::Variables(variables) => emitter.b.set(variables[row], value),
            Cell::Array(memory) => emitter.store(*memory, rows.place, value),
        }
    }
}

fn how(emitter: &Emitter, total: Node) -> Reduction {
    match emitter.graph[total].op {
        Op::Reduce(how, _) => how,
        _ => unreachable!("a total is a reduction"),
    }
}

/// Combines in pairs, so that only one step waits for the running total.
pub(super) fn tree(emitter: &mut Emitter, how: Reduction, values: &[Value]) -> Value {
    if let [only] = values {
        return *only;
    }
    let (left, right) = values.split_at(values.len() / 2);
    let (left, right) = (tree(emitter, how, left), tree(emitter, how, right));
    emitter.combine(how, left, right)
}
