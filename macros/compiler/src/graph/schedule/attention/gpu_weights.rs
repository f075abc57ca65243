//! Takes work out of a GPU's innermost loop, where each pair of a row and a key gets its weight.

use std::collections::BTreeSet;

use super::tile::Tile;
use crate::graph::plan::{Attention, Side};
use crate::graph::schedule::emit::{Emitter, Point};
use crate::graph::tensor::{Node, Op, overlap};
use crate::ir::{Binary, Value};

/// The most nodes of each side that are computed ahead. Each takes registers or shared memory.
const MAX_AHEAD: usize = 4;

pub(super) struct Work {
    /// The element-wise nodes that depend on both the row and the key, each after its operands.
    pairs: Vec<Node>,
    /// Those that multiply floats on the way to a softmax. A compiler might fuse one with a sum in only some stages.
    scalings: Vec<Node>,
    /// The numbers that those read which depend on the row alone, and on the key alone.
    ahead: [Vec<Node>; 2],
}

/// A row and a key of a tile, and the inner products there.
pub(super) struct Pair {
    /// That of the nearest pair which exists, so that most weights need no branch.
    pub point: Point,
    pub row: Value,
    pub has_key: Value,
    pub products: Vec<Value>,
}

/// Computes the exponential of a softmax.
type Exp<'f> = &'f dyn Fn(&mut Emitter, Value) -> Value;

impl Work {
    pub fn of(e: &Emitter, attention: &Attention) -> Work {
        let (graph, mut pending, mut seen) = (e.graph, vec![attention.weights], BTreeSet::new());
        let has = |node: Node| [&attention.rows, &attention.depth].map(|dims| overlap(&graph[node].dims, dims));
        let is_pair =
            |node| has(node) == [true; 2] && graph[node].op.is_elementwise() && e.stage.slot_of(node).is_none();
        while let Some(node) = pending.pop() {
            if seen.insert(node) && is_pair(node) {
                pending.extend(&graph[node].operands);
            }
        }
        let safe = || seen.iter().copied().filter(|&node| !graph[node].faults);
        let is_number = |node: Node| graph[node].data && graph[node].prim == graph[attention.matmul].prim;
        let ahead = [[true, false], [false, true]]
            .map(|side| safe().filter(|&node| has(node) == side && is_number(node)).take(MAX_AHEAD).collect());
        let pairs: Vec<Node> = safe().filter(|&node| is_pair(node)).collect();
        let logits = graph.softmaxes.values().filter(|softmax| seen.contains(&softmax.logits));
        let mut scalings = graph.ancestors(logits.map(|softmax| softmax.logits));
        scalings.retain(|&node| graph[node].op == Op::Binary(Binary::Mul) && graph.is_float(graph[node].prim.ty()));
        Work { pairs, scalings, ahead }
    }

    pub fn ahead(&self, side: Side) -> &[Node] {
        &self.ahead[side as usize]
    }

    /// The reciprocal of a node's divisor, if that is one float for all scores, such as the root of a width.
    fn reciprocal(e: &mut Emitter, node: Node) -> Option<Value> {
        let info = &e.graph[node];
        let (Op::Binary(Binary::Div), &[_, divisor]) = (&info.op, &info.operands[..]) else { return None };
        (e.graph.is_float(info.prim.ty()) && e.graph.is_scalar(divisor)).then(|| {
            let (one, divisor) = (e.b.float(info.prim.ty(), 1.0), e.value(divisor, &Point::default()));
            e.eval(one / divisor)
        })
    }

    /// Computes now what is the same for the whole group.
    pub fn hoist(&self, e: &mut Emitter) {
        self.pairs.iter().for_each(|&node| _ = Work::reciprocal(e, node));
    }

    /// The weight or the logit of a pair, which counts for nothing if its key does not exist.
    pub fn weight(&self, e: &mut Emitter, tile: &Tile, pair: Pair, exp: Exp) -> Value {
        let absent = tile.no_weight(e);
        if !e.graph[tile.attention.weights].faults {
            let weight = self.compute(e, tile, &pair, exp);
            return e.select(pair.has_key, weight, absent);
        }
        // The scores of a row or a key that does not exist must cause no fault.
        let exists = e.eval(pair.row.below(tile.extent[0]) & pair.has_key);
        e.or("weight", exists, absent, |e| self.compute(e, tile, &pair, exp))
    }

    pub fn compute(&self, e: &mut Emitter, tile: &Tile, pair: &Pair, exp: Exp) -> Value {
        let (graph, point) = (e.graph, &pair.point);
        tile.remember_products(e, point, &pair.products);
        for &node in &self.pairs {
            if let Some(reciprocal) = Work::reciprocal(e, node) {
                let dividend = e.value(graph[node].operands[0], point);
                // A bare product would fuse with the subtraction of the peak, which came from a rounded one.
                let quotient = e.rounded_product(dividend, reciprocal);
                e.remember(node, point, quotient);
            } else if self.scalings.contains(&node) {
                let [a, b] = [0, 1].map(|side| e.value(graph[node].operands[side], point));
                let product = e.rounded_product(a, b);
                e.remember(node, point, product);
            } else if graph.softmaxes.values().any(|softmax| softmax.exponentials == node) {
                let shifted = e.value(graph[node].operands[0], point);
                let weight = exp(e, shifted);
                e.remember(node, point, weight);
            }
        }
        e.value(tile.attention.weights, point)
    }
}
