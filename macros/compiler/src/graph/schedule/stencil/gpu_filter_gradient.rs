//! The [gradient of a filter](super::filter_gradient) on a GPU.
//!
//! A thread adds its [runs](super::gpu_runs) to an accumulator for each tap, so all taps share one reading of the inputs. Each
//! group leaves one split of each sum of its channel, and a second launch adds up the splits.

use kernova_schedules::stencil::{HaloFilterGradient, MAX_GPU_TAPS};

use super::each_tap;
use super::filter_gradient::{FilterGradient, sum_over_group};
use super::gpu_runs::Runs;
use crate::graph::schedule::emit::{Emitter, Lowering, Passes, Point, Variant, partials_buffer};
use crate::ir::{Binary, Memory, Size, Space, Value};

pub(crate) fn lower(stage: &mut Lowering) {
    let Some(sums) = FilterGradient::of(stage) else { return };
    let runs = Runs { stencil: &sums.stencil, axes: &sums.axes, window: &sums.window };
    runs.lower(stage, &[], |e, width| sums.on_gpu(e, &runs, width));
}

impl FilterGradient {
    fn on_gpu(&self, e: &mut Emitter, runs: &Runs, width: u32) -> Variant {
        let passes = Passes::on_chip(e);
        let (windows, ty) = (runs.specialize(e, width), e.graph[self.reduction].prim.ty());
        let (partials, is_first, (channel, split)) =
            (partials_buffer(e, ty), e.eval(e.tuning.step.equals(0)), e.div_rem(e.group, e.tuning.active_splits));
        let fixed = e.point(&self.channels, channel);
        // Where the splits of a tap's sum start.
        let splits = |e: &mut Emitter, point: &Point| {
            let tap = self.number(e, point, channel);
            e.eval(tap * e.tuning.splits)
        };
        let add_windows = |e: &mut Emitter| {
            let (sums, zero) = (self.add_windows(e, runs, width, split, &fixed), e.b.u32(0));
            each_tap(e, &self.window, &fixed, &mut |e, point| {
                let tap = self.number(e, point, zero);
                let own = e.load(sums, tap);
                sum_over_group(e, own, |e, sum| {
                    let store_split = |e: &mut Emitter| {
                        let first = splits(e, point);
                        e.store(partials, first + split, sum);
                    };
                    e.if_else(e.tuning.splits.equals(1), |e| e.write_result(self.reduction, point, sum), store_split);
                });
            });
        };
        let add_splits = |e: &mut Emitter| {
            let (axes, taps) = (Vec::from_iter(self.window.iter().map(|&dim| vec![dim])), e.count(&self.window));
            e.up_to(taps, 1, |e, tap| {
                let point = fixed.and(&e.point(&axes, tap));
                let (first, own) = (splits(e, &point), e.zeroed("total", ty));
                e.each_of(e.tuning.splits, |e, split| e.update(own, Binary::Add, partials.at(first + split)));
                let own = e.b.get(own);
                sum_over_group(e, own, |e, sum| e.write_result(self.reduction, &point, sum));
            });
        };
        e.if_else(is_first, add_windows, add_splits);
        let kept = [&self.channels.concat()[..], &self.window].concat();
        Variant { partials: vec![(ty, 1)], ..runs.finish(e, &passes, HaloFilterGradient(windows), &kept) }
    }

    /// Gives an array with the thread's sum for each tap.
    fn add_windows(&self, e: &mut Emitter, runs: &Runs, width: u32, split: Value, fixed: &Point) -> Memory {
        let (info, space) = (&e.graph[self.reduction], Space::Local { len: Size::Literal(MAX_GPU_TAPS) });
        let (sums, taps, zero) = (e.array("sums", info.prim.ty(), space), e.count(&self.window), e.b.u32(0));
        let nothing = e.b.constant(info.prim.ty(), 0);
        e.unrolled_by(MAX_GPU_TAPS, taps, |e, tap| e.store(sums, tap, nothing));
        runs.each(e, width, split, fixed, |e, run| {
            run.each_window(e, |e, point, step| {
                each_tap(e, &self.window, &point, &mut |e, point| {
                    run.recall(e, point, step);
                    let (tap, term) = (self.number(e, point, zero), e.value(info.operands[0], point));
                    e.store(sums, tap, sums.at(tap) + term);
                });
            });
        });
        sums
    }
}
