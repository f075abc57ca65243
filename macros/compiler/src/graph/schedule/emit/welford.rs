//! Sums of `(x - x.mean()) * (y - y.mean())`, such as a variance, in the pass that finds the means: Welford's method, a
//! block at a time.
//!
//! A thread measures its elements from a shift near their mean: first that of its first access, and from its second block
//! on that of all it has seen. It adds up those deviations as well as their products, and with both a sum can be moved
//! exactly to any other shift. So the result is the sum around the rounded mean that a second pass would give, and a mean
//! that is large beside the deviations cancels nothing. Where finite elements overflow the sum, it is NaN and not infinite.

use super::{Element, Emitter, Reducer, Rows, tree};
use crate::graph::tensor::{Node, Op, Reduction};
use crate::ir::{Binary, Ty, Unary, Value, Variable};
use crate::scalar::{self, Prim};

/// `node` is `x - mean`, and `mean` is `sum` over a scalar.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Deviation {
    node: Node,
    x: Node,
    mean: Node,
    pub sum: Node,
}

/// Those of one pass.
#[derive(Default)]
pub(crate) struct Welford {
    deviations: Vec<Deviation>,
    /// Each reduction, and the positions of its factors among the deviations.
    products: Vec<(Node, [usize; 2])>,
}

/// What a thread knows of the elements that it has seen.
pub(crate) struct WelfordState<'a> {
    welford: &'a Welford,
    count: Variable,
    shifts: Vec<Variable>,
    /// Of each deviation, and then of each product.
    sums: Vec<Variable>,
}

impl Emitter<'_> {
    /// The factors of a reduction's terms, if both are deviations from means of this stage.
    pub fn deviations(&self, reduction: Node) -> Option<[Deviation; 2]> {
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
        let [a, b] = operands(graph[reduction].operands[0], Binary::Mul).filter(|_| is_sum(reduction))?;
        Some([deviation(a)?, deviation(b)?])
    }

    fn count_as(&mut self, count: Value, like: Node) -> Value {
        scalar::cast(&mut self.b, count, Prim::U32, self.graph[like].prim)
    }

    fn add_to(&mut self, variables: &[Variable], values: Vec<Value>) {
        variables.iter().zip(values).for_each(|(&variable, value)| self.update(variable, Binary::Add, value));
    }

    fn zeros(&mut self, name: &str, like: impl Iterator<Item = Node>) -> Vec<Variable> {
        like.map(|node| self.zeroed(name, self.graph[node].prim.ty())).collect()
    }
}

impl Welford {
    pub fn add(&mut self, reduction: Node, factors: [Deviation; 2]) {
        let positions = factors.map(|factor| {
            self.deviations.iter().position(|&known| known == factor).unwrap_or_else(|| {
                self.deviations.push(factor);
                self.deviations.len() - 1
            })
        });
        self.products.push((reduction, positions));
    }

    /// A node to name each number that one split of a row leaves: its shifts, and then its sums.
    pub fn partials(&self) -> impl Iterator<Item = Node> {
        self.means().chain(self.summed())
    }

    fn means(&self) -> impl Iterator<Item = Node> {
        self.deviations.iter().map(|deviation| deviation.mean)
    }

    fn summed(&self) -> impl Iterator<Item = Node> {
        self.deviations.iter().map(|deviation| deviation.node).chain(self.products.iter().map(|product| product.0))
    }

    /// Nothing, if the pass has no such sums.
    pub fn start(&self, e: &mut Emitter) -> Option<WelfordState<'_>> {
        (!self.products.is_empty()).then(|| {
            let (count, shifts) = (e.zeroed("seen", Ty::U32), e.zeros("shift", self.means()));
            WelfordState { welford: self, count, shifts, sums: e.zeros("moment", self.summed()) }
        })
    }

    /// The sums of `count` elements around other shifts.
    fn moved(&self, e: &mut Emitter, count: Value, sums: &[Value], [old, new]: [&[Value]; 2]) -> Vec<Value> {
        let deltas: Vec<Value> = old.iter().zip(new).map(|(&old, &new)| e.eval(old - new)).collect();
        let mut moved = Vec::new();
        for (at, deviation) in self.deviations.iter().enumerate() {
            let count = e.count_as(count, deviation.x);
            moved.push(e.eval(count * deltas[at] + sums[at]));
        }
        for (&(_, [x, y]), &sum) in self.products.iter().zip(&sums[deltas.len()..]) {
            let sum = e.eval(deltas[y] * sums[x] + sum);
            moved.push(e.eval(deltas[x] * moved[y] + sum));
        }
        moved
    }
}

impl WelfordState<'_> {
    /// Moves the shifts to the means so far, and gives the block's own sums.
    pub fn begin_block(&self, e: &mut Emitter) -> Vec<Variable> {
        let count = e.b.get(self.count);
        let divisor = e.eval(count.at_least(1));
        let means = self.welford.deviations.iter().enumerate().map(|(at, deviation)| {
            let (shift, sum) = (e.b.get(self.shifts[at]), e.b.get(self.sums[at]));
            let divisor = e.count_as(divisor, deviation.x);
            e.eval(shift + sum / divisor)
        });
        let means: Vec<Value> = means.collect();
        self.move_to(e, &means);
        e.zeros("subtotal", self.welford.summed())
    }

    pub fn add(&self, e: &mut Emitter, subtotals: &[Variable], elements: &[Element]) {
        for run in elements.chunk_by(|a, b| a.exists == b.exists) {
            let (count, len) = (e.b.get(self.count), run.len() as u32);
            let is_first = e.eval(count.equals(0));
            let count = e.select(run[0].exists, count + len, count);
            e.set(self.count, count);
            let mut terms: Vec<Vec<Value>> = Vec::new();
            for (deviation, &variable) in self.welford.deviations.iter().zip(&self.shifts) {
                let values: Vec<Value> = run.iter().map(|each| e.value(deviation.x, &each.point)).collect();
                let (sum, earlier) = (tree(e, Reduction::Sum, &values), e.b.get(variable));
                let share = e.b.float(e.b.ty(sum), f64::from(len).recip());
                let shift = e.select(is_first, sum * share, earlier);
                e.set(variable, shift);
                terms.push(values.into_iter().map(|value| e.eval(value - shift)).collect());
            }
            for &(_, [x, y]) in &self.welford.products {
                terms.push(terms[x].iter().zip(&terms[y]).map(|(&x, &y)| e.eval(x * y)).collect());
            }
            let sums = terms.iter().map(|terms| {
                let (sum, zero) = (tree(e, Reduction::Sum, terms), e.b.constant(e.b.ty(terms[0]), 0));
                e.select(run[0].exists, sum, zero)
            });
            let sums = sums.collect();
            e.add_to(subtotals, sums);
        }
    }

    pub fn end_block(&self, e: &mut Emitter, subtotals: &[Variable]) {
        let subtotals = e.get_all(subtotals);
        e.add_to(&self.sums, subtotals);
    }

    fn move_to(&self, e: &mut Emitter, shifts: &[Value]) {
        let (count, old, sums) = (e.b.get(self.count), e.get_all(&self.shifts), e.get_all(&self.sums));
        let sums = self.welford.moved(e, count, &sums, [&old, shifts]);
        for (&variable, &value) in self.shifts.iter().zip(shifts).chain(self.sums.iter().zip(&sums)) {
            e.set(variable, value);
        }
    }
}

impl Reducer<'_> {
    /// Combines the sums of a row's threads, once its other reductions are known. Unless the pass `runs` in this launch,
    /// they come from the splits of an earlier one.
    pub(crate) fn finish_welford(
        &self,
        e: &mut Emitter,
        state: &WelfordState,
        rows: &Rows,
        [runs, is_partial]: [Value; 2],
    ) {
        let (WelfordState { welford, sums, .. }, map, point) = (state, self.share.map, &rows.points[0]);
        let (len, own_len) = (e.count(&e.stage.over), e.eval(self.share.range.1 - self.share.range.0));
        let means = welford.deviations.iter().map(|deviation| {
            let (sum, count) = (e.value(deviation.sum, point), e.count_as(own_len, deviation.x));
            let (of_split, of_row) = (e.eval(sum / count), e.value(deviation.mean, point));
            e.select(is_partial, of_split, of_row)
        });
        let means: Vec<Value> = means.collect();
        let from_splits = |e: &mut Emitter| {
            if !self.passes.partials.is_empty() {
                self.add_splits(e, state, rows, &means);
            }
        };
        e.if_else(runs, |e| state.move_to(e, &means), from_splits);
        let across = |e: &mut Emitter, sums: &[Variable]| -> Vec<Value> {
            e.get_all(sums).into_iter().map(|sum| map.across(e, Reduction::Sum, sum)).collect()
        };
        let (deviations, products) = sums.split_at(means.len());
        let products = across(e, products);
        e.when(is_partial, |e| {
            let (deviations, is_writer) = (across(e, deviations), map.is_writer(e));
            e.when(is_writer, |e| {
                for (node, &value) in welford.partials().zip(means.iter().chain(&deviations).chain(&products)) {
                    let (memory, index) = self.partials(e, node, self.share.split, rows);
                    e.store(memory, index, value);
                }
            });
        });
        for (&(reduction, [x, y]), sum) in welford.products.iter().zip(products) {
            let sum = if x == y { finished_squares(e, sum) } else { sum };
            // A mean is finite unless an element is not, whose deviation is then NaN, or there is none.
            let [x, y] = [x, y].map(|at| e.b.unary(Unary::IsFinite, means[at]));
            let (are_finite, is_empty) = (e.eval(x & y), e.eval(len.equals(0)));
            let [zero, nan] = [0.0, f64::NAN].map(|number| e.b.float(e.b.ty(sum), number));
            let otherwise = e.select(is_empty, zero, nan);
            let sum = e.select(are_finite, sum, otherwise);
            e.remember(reduction, point, sum);
        }
    }

    fn add_splits(
        &self,
        e: &mut Emitter,
        WelfordState { welford, sums, .. }: &WelfordState,
        rows: &Rows,
        means: &[Value],
    ) {
        let (len, (first, step)) = (e.count(&e.stage.over), self.share.map.partials(e));
        e.each(first, e.tuning.splits, step, |e, split| {
            let numbers = welford.partials().map(|node| {
                let (memory, index) = self.partials(e, node, split, rows);
                e.load(memory, index)
            });
            let (numbers, (start, end)) = (numbers.collect::<Vec<_>>(), e.share(split, len));
            let (count, (shifts, theirs)) = (e.eval(end - start), numbers.split_at(means.len()));
            let moved = welford.moved(e, count, theirs, [shifts, means]);
            e.add_to(sums, moved);
        });
    }
}

/// Moving a sum of squares subtracts, which can turn an overflow into NaN and an underflow into less than zero.
fn finished_squares(e: &mut Emitter, sum: Value) -> Value {
    let [zero, infinity] = [0.0, f64::INFINITY].map(|number| e.b.float(e.b.ty(sum), number));
    let is_finite = e.b.unary(Unary::IsFinite, sum);
    e.select(is_finite, sum.at_least(zero), infinity)
}
