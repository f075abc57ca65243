//! Emits the passes of a stage for a batch of rows, each pass for all of them before the next.
//!
//! The passes over one short row wait for each other's results. The same pass over the next row waits for nothing, so the
//! CPU runs it meanwhile. Unlike rows that are interleaved, a batch needs only one copy of the code.

use crate::graph::schedule::emit::{Emitter, Passes, Reducer, Share};
use crate::graph::tensor::Node;
use crate::ir::{Memory, Stmt, Value};

/// The most rows of a batch.
pub(super) const ROW_BATCH: u32 = 16;

/// Gives its last argument the share of the row with this number in the batch.
pub(super) type WithShare<'f> = &'f dyn Fn(&mut Emitter, Value, &mut dyn FnMut(&mut Emitter, Share));

impl Passes {
    /// Each share has one resident row, and no reduction follows another.
    pub fn emit_batch(&self, e: &mut Emitter, rows: Value, with_share: WithShare) {
        let work = self.work(e);
        let each_row = |e: &mut Emitter, known: &[(Node, Memory)], body: &dyn Fn(&mut Emitter, Reducer, Value)| {
            e.up_to(rows, 1, |e, row| {
                with_share(e, row, &mut |e, share| {
                    e.recall(known, &share.fixed, row);
                    body(e, Reducer::new(self, share), row);
                });
            });
            e.b.barrier();
        };
        e.labelled(|e, label| {
            let mut known = Vec::new();
            for (number, phase) in self.phases.iter().enumerate() {
                let arrays: Vec<_> = phase.iter().map(|&node| e.shared_for("totals", node, ROW_BATCH)).collect();
                let is_partial = self.launch_runs(e, number)[1];
                each_row(e, &known, &|e, mut run, row| {
                    run.phase(e, number, phase, &work[number]);
                    e.when(is_partial, |e| run.store_partials(e, phase));
                    e.stash(&arrays, &run.share.fixed, row);
                });
                e.when(is_partial, |e| e.b.push(Stmt::Break(label)));
                known.extend(arrays);
            }
            each_row(e, &known, &|e, run, _| run.store_outputs(e, &work));
        });
    }
}
