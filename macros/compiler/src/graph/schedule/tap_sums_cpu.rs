//! The CPU's walk for [sums that keep the taps of a window](super::tap_sums).
//!
//! A group takes whole channels. It [spreads](super::spread) a band of each plane once, and goes over that for each tap,
//! with a sum for each lane.

use super::emitter::Emitter;
use super::loops::{Axis, Point};
use super::spread::{MAX_TAPS, Spread};
use super::tap_sums::{Sums, combine};
use super::windows::each_tap;
use super::{MOST_LANES, Variant, Walk};
use crate::ir::{Binary, GroupSize, Memory, Ty, Value};

/// Some lines and columns of one plane.
struct Band {
    plane: Point,
    origin: [Value; 2],
    count: [Value; 2],
}

impl Sums<'_> {
    pub fn on_cpu(&self, mut emitter: Emitter) -> Variant {
        let (info, window, e) = (&emitter.graph[self.total], self.runs.window, &mut emitter);
        let [outer @ .., down, across] = self.runs.axes else { unreachable!("the windows have two axes") };
        let (channels, planes, places) = (self.channels.concat(), outer.concat(), [&down[..], across].concat());
        e.bounds.push((window.to_vec(), MAX_TAPS));
        let spread = Spread::new(e, &info.operands[..1], [down, across], window);
        // Thin planes have millions of bands, whose sums a total of their own type would round away.
        let ty = if info.prim.is_float() { Ty::F64 } else { info.prim.ty() };
        let (sums, nothing) = (e.shared("sums", ty, MAX_TAPS * MOST_LANES), e.b.constant(ty, 0));
        let ([count, plane_count, height, width], zero) =
            ([&channels, &planes, down, across].map(|dims| e.count(dims)), e.b.u32(0));
        e.each_item(count, |e, channel| {
            let fixed = e.point(&self.channels, channel);
            self.each_sum(e, &fixed, |e, _, index| e.store(sums, index, nothing));
            e.each_point(outer, zero, plane_count, |e, plane, _| {
                e.each_stretch((zero, height), spread.most[0], |e, top, lines| {
                    e.each_stretch((zero, width), spread.most[1], |e, left, columns| {
                        let band = Band { plane: fixed.and(plane), origin: [top, left], count: [lines, columns] };
                        self.add_band(e, &spread, sums, [down, across], &band);
                    });
                });
            });
            self.each_sum(e, &fixed, |e, point, index| {
                let own = e.load(sums, index);
                let own = e.b.cast(own, info.prim.ty());
                combine(e, own, |e, sum| self.write(e, point, sum));
            });
        });
        emitter.finish(GroupSize::Subgroup, Walk::TapSums, [&channels, window, &planes, &places], self.runs.cost)
    }

    fn add_band(&self, e: &mut Emitter, spread: &Spread, sums: Memory, axes: [&Axis; 2], band: &Band) {
        let (info, zero) = (&e.graph[self.total], e.b.u32(0));
        spread.fill(e, &band.plane, axes, band.origin, band.count);
        self.each_sum(e, &band.plane, |e, taps, index| {
            let nothing = e.b.constant(info.prim.ty(), 0);
            let sum = e.b.declare("sum", nothing);
            e.each_lane(zero, band.count[1], |e, own| {
                let column = e.b.add(band.origin[1], own);
                let (fixed, start) = (taps.and(&e.along(axes[1], column)), spread.start(e, own, taps));
                e.hoist(&info.operands[..1], &fixed);
                e.up_to(band.count[0], 1, |e, line| {
                    let position = e.b.add(band.origin[0], line);
                    let point = fixed.and(&e.along(axes[0], position));
                    spread.recall(e, [line, start], std::slice::from_ref(&point), taps);
                    let term = e.value(info.operands[0], &point);
                    e.update(sum, Binary::Add, term);
                });
            });
            let (earlier, sum) = (e.load(sums, index), e.b.get(sum));
            let sum = e.b.cast(sum, e.b.ty(earlier));
            let total = e.b.add(earlier, sum);
            e.store(sums, index, total);
        });
        e.b.barrier();
    }

    /// Gives `body` each tap, and the index of this lane's sum for it.
    fn each_sum(&self, e: &mut Emitter, fixed: &Point, mut body: impl FnMut(&mut Emitter, &Point, Value)) {
        each_tap(e, self.runs.window, fixed, &mut |e, point| {
            let (zero, lanes, lane) = (e.b.u32(0), e.lanes(), e.lane());
            let tap = self.number(e, point, zero);
            let index = e.mul_add(tap, lanes, lane);
            body(e, point, index);
        });
    }
}
