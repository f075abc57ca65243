//! Sums of `(x - x.mean()) * (y - y.mean())`, such as a variance, worked out in the pass that finds the means.
//!
//! A thread measures its elements from a *pivot* near their mean: first that of its first access, and from its
//! second block on that of all it has seen. It adds up those deviations as well as their products, and with both
//! a sum can be moved exactly to any other pivot. So the result is the sum around the rounded mean that a second
//! pass would give, and a mean that is large beside the spread cancels nothing. Where finite elements overflow the
//! sum, it is NaN and not infinite.

use super::emitter::Emitter;
use super::passes::{Element, Rows};
use super::totals::{Run, tree};
use crate::graph::tensor::{Node, Op, Reduction};
use crate::ir::{Binary, Unary, Value, Variable};
use crate::scalar::{self, Prim};

/// `node` is `x - mean`, and `mean` is `sum` over a scalar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Deviation {
    node: Node,
    x: Node,
    mean: Node,
    pub sum: Node,
}

/// Those of one pass.
#[derive(Default)]
pub(super) struct Moments {
    deviations: Vec<Deviation>,
    /// Each total, and the positions of its factors among the deviations.
    products: Vec<(Node, [usize; 2])>,
}

/// What a thread knows of the elements that it has seen.
pub(super) struct Seen<'a> {
    moments: &'a Moments,
    count: Variable,
    pivots: Vec<Variable>,
    /// Of each deviation, and then of each product.
    sums: Vec<Variable>,
}

impl Emitter<'_> {
    /// The factors of a total's terms, if both are deviations from means of this stage.
    pub fn deviations(&self, total: Node) -> Option<[Deviation; 2]> {
        let graph = self.graph;
        let operands = |node: Node, op: Binary| match graph[node].operands[..] {
            [a, b] if graph[node].op == Op::Binary(op) && self.stage.slot_of(node).is_none() => Some([a, b]),
            _ => None,
        };
        let is_sum = |node: Node| {
            let is_own = self.stage.reductions(graph).any(|own| own == node);
            is_own && matches!(graph[node].op, Op::Reduce(Reduction::Sum, _)) && graph[node].prim.is_float()
        };
        let deviation = |node: Node| {
            let [x, mean] = operands(node, Binary::Sub)?;
            let [sum, count] = operands(mean, Binary::Div)?;
            let is_mean = is_sum(sum) && graph[sum].operands == [x] && graph.is_scalar(count);
            is_mean.then_some(Deviation { node, x, mean, sum })
        };
        let [a, b] = operands(graph[total].operands[0], Binary::Mul).filter(|_| is_sum(total))?;
        Some([deviation(a)?, deviation(b)?])
    }

    fn count_as(&mut self, count: Value, like: Node) -> Value {
        scalar::cast(&mut self.b, count, Prim::U32, self.graph[like].prim)
    }

    fn get_all(&mut self, variables: &[Variable]) -> Vec<Value> {
        variables.iter().map(|&variable| self.b.get(variable)).collect()
    }

    fn add_to(&mut self, variables: &[Variable], values: Vec<Value>) {
        for (&variable, value) in variables.iter().zip(values) {
            let earlier = self.b.get(variable);
            let sum = self.b.add(earlier, value);
            self.b.set(variable, sum);
        }
    }

    fn zeros(&mut self, name: &str, like: impl Iterator<Item = Node>) -> Vec<Variable> {
        let variable = |node: Node| {
            let zero = self.b.constant(self.graph[node].prim.ty(), 0);
            self.b.declare(name, zero)
        };
        like.map(variable).collect()
    }
}

impl Moments {
    pub fn add(&mut self, total: Node, factors: [Deviation; 2]) {
        let positions = factors.map(|factor| {
            self.deviations.iter().position(|&known| known == factor).unwrap_or_else(|| {
                self.deviations.push(factor);
                self.deviations.len() - 1
            })
        });
        self.products.push((total, positions));
    }

    /// A node to name each number that a part of a split row leaves: its pivots, and then its sums.
    pub fn partials(&self) -> impl Iterator<Item = Node> {
        self.means().chain(self.summed())
    }

    fn means(&self) -> impl Iterator<Item = Node> {
        self.deviations.iter().map(|deviation| deviation.mean)
    }

    fn summed(&self) -> impl Iterator<Item = Node> {
        self.deviations.iter().map(|deviation| deviation.node).chain(self.products.iter().map(|product| product.0))
    }

    /// Nothing, if the pass has no moments.
    pub fn start(&self, e: &mut Emitter) -> Option<Seen<'_>> {
        (!self.products.is_empty()).then(|| {
            let zero = e.b.u32(0);
            let (count, pivots) = (e.b.declare("seen", zero), e.zeros("pivot", self.means()));
            Seen { moments: self, count, pivots, sums: e.zeros("moment", self.summed()) }
        })
    }

    /// The sums of `count` elements around other pivots.
    fn moved(&self, e: &mut Emitter, count: Value, sums: &[Value], [old, new]: [&[Value]; 2]) -> Vec<Value> {
        let shifts: Vec<Value> = old.iter().zip(new).map(|(&old, &new)| e.b.sub(old, new)).collect();
        let mut moved = Vec::new();
        for (at, deviation) in self.deviations.iter().enumerate() {
            let count = e.count_as(count, deviation.x);
            moved.push(e.mul_add(count, shifts[at], sums[at]));
        }
        for (&(_, [x, y]), &sum) in self.products.iter().zip(&sums[shifts.len()..]) {
            let sum = e.mul_add(shifts[y], sums[x], sum);
            moved.push(e.mul_add(shifts[x], moved[y], sum));
        }
        moved
    }
}

impl Seen<'_> {
    /// Moves the pivots to the means so far, and gives the block's own sums.
    pub fn begin_block(&self, e: &mut Emitter) -> Vec<Variable> {
        let count = e.b.get(self.count);
        let divisor = e.with(Binary::Max, count, 1);
        let means = self.moments.deviations.iter().enumerate().map(|(at, deviation)| {
            let (pivot, sum) = (e.b.get(self.pivots[at]), e.b.get(self.sums[at]));
            let divisor = e.count_as(divisor, deviation.x);
            let excess = e.b.binary(Binary::Div, sum, divisor);
            e.b.add(pivot, excess)
        });
        let means: Vec<Value> = means.collect();
        self.move_to(e, &means);
        e.zeros("subtotal", self.moments.summed())
    }

    pub fn add(&self, e: &mut Emitter, subtotals: &[Variable], elements: &[Element]) {
        for run in elements.chunk_by(|a, b| a.exists == b.exists) {
            let (count, len) = (e.b.get(self.count), run.len() as u32);
            let (is_first, more) = (e.is(count, 0), e.with(Binary::Add, count, len));
            let count = e.b.select(run[0].exists, more, count);
            e.b.set(self.count, count);
            let mut terms: Vec<Vec<Value>> = Vec::new();
            for (deviation, &variable) in self.moments.deviations.iter().zip(&self.pivots) {
                let values: Vec<Value> = run.iter().map(|each| e.value(deviation.x, &each.point)).collect();
                let (sum, earlier) = (tree(e, Reduction::Sum, &values), e.b.get(variable));
                let share = e.b.float(e.b.ty(sum), f64::from(len).recip());
                let mean = e.b.mul(sum, share);
                let pivot = e.b.select(is_first, mean, earlier);
                e.b.set(variable, pivot);
                terms.push(values.into_iter().map(|value| e.b.sub(value, pivot)).collect());
            }
            for &(_, [x, y]) in &self.moments.products {
                terms.push(terms[x].iter().zip(&terms[y]).map(|(&x, &y)| e.b.mul(x, y)).collect());
            }
            let sums = terms.iter().map(|terms| {
                let (sum, zero) = (tree(e, Reduction::Sum, terms), e.b.constant(e.b.ty(terms[0]), 0));
                e.b.select(run[0].exists, sum, zero)
            });
            let sums = sums.collect();
            e.add_to(subtotals, sums);
        }
    }

    pub fn end_block(&self, e: &mut Emitter, subtotals: &[Variable]) {
        let subtotals = e.get_all(subtotals);
        e.add_to(&self.sums, subtotals);
    }

    fn move_to(&self, e: &mut Emitter, pivots: &[Value]) {
        let (count, old, sums) = (e.b.get(self.count), e.get_all(&self.pivots), e.get_all(&self.sums));
        let sums = self.moments.moved(e, count, &sums, [&old, pivots]);
        for (&variable, &value) in self.pivots.iter().zip(pivots).chain(self.sums.iter().zip(&sums)) {
            e.b.set(variable, value);
        }
    }
}

impl Run<'_> {
    /// Combines the moments of a team, once its other totals are known. Unless the pass `runs` in this launch,
    /// they come from the parts of an earlier one.
    pub(super) fn finish_moments(&self, e: &mut Emitter, seen: &Seen, rows: &Rows, [runs, is_partial]: [Value; 2]) {
        let (Seen { moments, sums, .. }, walker, point) = (seen, self.share.walker, &rows.points[0]);
        let (len, own_len) = (e.count(&e.stage.over), e.b.sub(self.share.range.1, self.share.range.0));
        let means = moments.deviations.iter().map(|deviation| {
            let (sum, count) = (e.value(deviation.sum, point), e.count_as(own_len, deviation.x));
            let (of_part, of_row) = (e.b.binary(Binary::Div, sum, count), e.value(deviation.mean, point));
            e.b.select(is_partial, of_part, of_row)
        });
        let means: Vec<Value> = means.collect();
        let from_parts = |e: &mut Emitter| {
            if !self.passes.partials.is_empty() {
                self.add_parts(e, seen, rows, &means);
            }
        };
        e.if_else(runs, |e| seen.move_to(e, &means), from_parts);
        let across = |e: &mut Emitter, sums: &[Variable]| -> Vec<Value> {
            e.get_all(sums).into_iter().map(|sum| walker.across(e, Reduction::Sum, sum)).collect()
        };
        let (deviations, products) = sums.split_at(means.len());
        let products = across(e, products);
        e.when(is_partial, |e| {
            let (deviations, is_writer) = (across(e, deviations), walker.is_writer(e));
            e.when(is_writer, |e| {
                for (node, &value) in moments.partials().zip(means.iter().chain(&deviations).chain(&products)) {
                    let (memory, index) = self.partials(e, node, self.share.part, rows);
                    e.store(memory, index, value);
                }
            });
        });
        for (&(total, [x, y]), sum) in moments.products.iter().zip(products) {
            let sum = if x == y { finished_squares(e, sum) } else { sum };
            // A mean is finite unless an element is not, whose deviation is then NaN, or there is none.
            let [x, y] = [x, y].map(|at| e.b.unary(Unary::IsFinite, means[at]));
            let (are_finite, is_empty) = (e.b.binary(Binary::And, x, y), e.is(len, 0));
            let [zero, nan] = [0.0, f64::NAN].map(|number| e.b.float(e.b.ty(sum), number));
            let otherwise = e.b.select(is_empty, zero, nan);
            let sum = e.b.select(are_finite, sum, otherwise);
            e.remember(e.key(total, point), sum);
        }
    }

    fn add_parts(&self, e: &mut Emitter, Seen { moments, sums, .. }: &Seen, rows: &Rows, means: &[Value]) {
        let (len, (first, step)) = (e.count(&e.stage.over), self.share.walker.partials(e));
        e.each(first, e.tuning.splits, step, |e, part| {
            let numbers = moments.partials().map(|node| {
                let (memory, index) = self.partials(e, node, part, rows);
                e.load(memory, index)
            });
            let (numbers, (start, end)) = (numbers.collect::<Vec<_>>(), e.share(part, len));
            let (count, (pivots, theirs)) = (e.b.sub(end, start), numbers.split_at(means.len()));
            let moved = moments.moved(e, count, theirs, [pivots, means]);
            e.add_to(sums, moved);
        });
    }
}

/// Moving a sum of squares subtracts, which can turn an overflow into NaN and an underflow into less than zero.
fn finished_squares(e: &mut Emitter, sum: Value) -> Value {
    let [zero, infinity] = [0.0, f64::INFINITY].map(|number| e.b.float(e.b.ty(sum), number));
    let (is_finite, raised) = (e.b.unary(Unary::IsFinite, sum), e.b.binary(Binary::Max, sum, zero));
    e.b.select(is_finite, raised, infinity)
}
