//! Emits the [passes](super::passes) of a stage for a *bunch* of rows, each pass for all of them before the next.
//!
//! The passes over one short row wait for each other's totals. The same pass over the next row waits for nothing, so the
//! CPU runs it meanwhile. Unlike rows that are taken together, a bunch needs only one copy of the code.

use super::emitter::Emitter;
use super::passes::{Passes, Share};
use super::totals::Run;
use crate::graph::tensor::Node;
use crate::ir::{Memory, Stmt, Value};

/// The most rows of a bunch.
pub(super) const BUNCH: u32 = 16;

/// Gives its last argument the share of the row with this number in the bunch.
pub(super) type WithShare<'f> = &'f dyn Fn(&mut Emitter, Value, &mut dyn FnMut(&mut Emitter, Share));

impl Passes {
    /// Each share has one resident row, and no total follows another.
    pub fn emit_bunch(&self, e: &mut Emitter, rows: Value, with_share: WithShare) {
        let (label, work) = (e.b.label(), self.work(e));
        let each_row = |e: &mut Emitter, known: &[(Node, Memory)], body: &dyn Fn(&mut Emitter, Run, Value)| {
            e.up_to(rows, 1, |e, row| {
                with_share(e, row, &mut |e, share| {
                    for &(total, array) in known {
                        let value = e.load(array, row);
                        e.remember(e.key(total, &share.fixed), value);
                    }
                    body(e, Run::new(self, share), row);
                });
            });
            e.b.barrier();
        };
        let body = e.block(|e| {
            let mut known = Vec::new();
            for (number, phase) in self.phases.iter().enumerate() {
                let array = |&total: &Node| (total, e.shared("totals", e.graph[total].prim.ty(), BUNCH));
                let arrays: Vec<(Node, Memory)> = phase.iter().map(array).collect();
                let is_partial = self.turn_of(e, number)[1];
                each_row(e, &known, &|e, mut run, row| {
                    run.phase(e, number, phase, &work[number]);
                    e.when(is_partial, |e| run.store_partials(e, phase));
                    for &(total, array) in &arrays {
                        let value = e.value(total, &run.share.fixed);
                        e.store(array, row, value);
                    }
                });
                e.when(is_partial, |e| e.b.push(Stmt::Break(label)));
                known.extend(arrays);
            }
            each_row(e, &known, &|e, run, _| run.store_outputs(e, &work));
        });
        e.b.push(Stmt::Block { label, body });
    }
}
