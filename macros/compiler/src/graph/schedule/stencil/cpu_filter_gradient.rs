//! The [gradient of a filter](super::filter_gradient) on the CPU.
//!
//! A group takes whole channels. It [pads](super::cpu_padding) a block of each plane once, and goes over that for each tap,
//! with an accumulator for each lane.

use kernova_schedules::MOST_LANES;
use kernova_schedules::stencil::{MAX_CPU_TAPS, PaddedFilterGradient};

use super::cpu_padding::Padded;
use super::each_tap;
use super::filter_gradient::{FilterGradient, sum_over_group};
use crate::graph::schedule::emit::{Emitter, Lowering, Point, Variant};
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

pub(crate) fn lower(stage: &mut Lowering) {
    if let Some(sums) = FilterGradient::of(stage) {
        stage.add(|e| sums.on_cpu(e));
    }
}

impl FilterGradient {
    fn on_cpu(&self, e: &mut Emitter) -> Variant {
        let (info, window) = (&e.graph[self.reduction], &self.window);
        let [outer @ .., down, across] = &self.axes[..] else { unreachable!("the windows have two axes") };
        let (channels, planes, places) = (self.channels.concat(), outer.concat(), [&down[..], across].concat());
        e.bounds.push((window.to_vec(), MAX_CPU_TAPS));
        let padded = Padded::new(e, &info.operands[..1], [down, across], window);
        // Thin planes have millions of blocks, whose sums an accumulator of their own type would round away.
        let ty = if info.prim.is_float() { Ty::F64 } else { info.prim.ty() };
        let (sums, nothing) = (e.shared("sums", ty, MAX_CPU_TAPS * MOST_LANES), e.b.constant(ty, 0));
        let ([count, plane_count, height, width], zero) =
            ([&channels, &planes, down, across].map(|dims| e.count(dims)), e.b.u32(0));
        e.each_item(count, |e, channel| {
            let fixed = e.point(&self.channels, channel);
            self.each_sum(e, &fixed, |e, _, index| e.store(sums, index, nothing));
            e.each_point(outer, zero, plane_count, |e, plane, _| {
                e.each_chunk((zero, height), padded.most[0], |e, top, lines| {
                    e.each_chunk((zero, width), padded.most[1], |e, left, columns| {
                        let plane = fixed.and(plane);
                        padded.fill(e, &plane, [down, across], [top, left], [lines, columns]);
                        self.add_block(e, &padded, sums, &plane, [[top, left], [lines, columns]]);
                    });
                });
            });
            self.each_sum(e, &fixed, |e, point, index| {
                let own = e.cast(sums.at(index), info.prim.ty());
                sum_over_group(e, own, |e, sum| e.write_result(self.reduction, point, sum));
            });
        });
        e.finish(GroupSize::Subgroup, PaddedFilterGradient, [&channels, window, &planes, &places])
    }

    /// Adds the terms of a padded block of one plane. `block` is its origin and its count of lines and columns.
    fn add_block(&self, e: &mut Emitter, padded: &Padded, sums: Memory, plane: &Point, block: [[Value; 2]; 2]) {
        let (info, axes, [origin, count]) = (&e.graph[self.reduction], &self.axes[self.axes.len() - 2..], block);
        self.each_sum(e, plane, |e, taps, index| {
            let sum = e.zeroed("sum", info.prim.ty());
            e.each_of(count[1], |e, own| {
                let column = e.eval(origin[1] + own);
                let (fixed, start) = (taps.and(&e.along(&axes[1], column)), padded.start(e, own, taps));
                e.hoist(&info.operands[..1], &fixed);
                e.up_to(count[0], 1, |e, line| {
                    let point = fixed.and(&e.along(&axes[0], origin[0] + line));
                    padded.recall(e, [line, start], std::slice::from_ref(&point), taps);
                    let term = e.value(info.operands[0], &point);
                    e.update(sum, Binary::Add, term);
                });
            });
            let earlier = e.load(sums, index);
            let sum = e.cast(sum, e.b.ty(earlier));
            e.store(sums, index, earlier + sum);
        });
        e.b.barrier();
    }

    /// Gives `body` each tap, and the index of this lane's sum for it.
    fn each_sum(&self, e: &mut Emitter, fixed: &Point, mut body: impl FnMut(&mut Emitter, &Point, Value)) {
        each_tap(e, &self.window, fixed, &mut |e, point| {
            let zero = e.b.u32(0);
            let tap = self.number(e, point, zero);
            let index = e.eval(tap * e.lanes + e.lane);
            body(e, point, index);
        });
    }
}
