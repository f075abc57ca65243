//! A few results, one below the other, which one thread or lane reduces together.

use kernova_schedules::stencil::STACK;

use super::each_tap;
use crate::graph::schedule::emit::{Axis, EachElement, Emitter, Passes, Point, Rows, Share, ThreadMap};
use crate::graph::tensor::{Dim, Node};
use crate::ir::{Compare, Memory, Value};

/// Prepares for the elements of some results at one place in their windows.
pub(super) type BeforeTap<'a> = &'a dyn Fn(&mut Emitter, &Rows, &Point);

pub(super) struct Stack<'a> {
    rows: Rows,
    over: &'a [Dim],
    /// The last stack of an axis moves up to fit, and the results that it then repeats are not its own.
    is_own: Vec<Value>,
    before_tap: BeforeTap<'a>,
    /// Arrays that take the reductions, where the outputs wait for those of other windows.
    results: Option<&'a [(Node, Memory)]>,
}

impl<'a> Stack<'a> {
    /// The stack with this number along `down`, and the position of its first result.
    pub fn at(e: &mut Emitter, fixed: &Point, down: &Axis, number: Value, over: &'a [Dim]) -> (Value, Stack<'a>) {
        let height = e.count(down);
        let own = e.eval(number * STACK);
        let top = e.eval(own.at_most(height - STACK));
        let results = (0..STACK).map(|step| {
            let position = e.eval(top + step);
            (fixed.and(&e.along(down, position)), e.b.compare(Compare::Ge, position, own))
        });
        let (points, is_own) = results.unzip();
        (
            top,
            Stack {
                rows: Rows { points, first: top, place: top },
                over,
                is_own,
                before_tap: &|_, _, _| {},
                results: None,
            },
        )
    }

    /// A single window, whose reductions go to a place in these arrays.
    pub fn single(point: Point, over: &'a [Dim], place: Value, results: &'a [(Node, Memory)]) -> Stack<'a> {
        let rows = Rows { points: vec![point], first: place, place };
        Stack { rows, over, is_own: Vec::new(), before_tap: &|_, _, _| {}, results: Some(results) }
    }

    pub fn reduce(self, e: &mut Emitter, passes: &Passes, before_tap: BeforeTap<'a>) {
        let (map, zero) = (&Stack { before_tap, ..self }, e.b.u32(0));
        let range = (zero, e.count(map.over));
        passes.emit(e, Share { map, fixed: Point::default(), split: zero, range, cache: None });
    }
}

impl ThreadMap for Stack<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, e: &mut Emitter, _: (Value, Value), _: &[Node], body: EachElement) {
        each_tap(e, self.over, &Point::default(), &mut |e, taps| {
            (self.before_tap)(e, &self.rows, taps);
            let exists = e.b.bool(true);
            body(e, &self.rows, &self.rows.elements(taps, self.rows.place, exists));
        });
    }

    fn write_rows(&self, e: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        self.results.iter().for_each(|results| e.stash(results, &rows.points[0], rows.place));
        for (point, &is_own) in rows.points.iter().zip(&self.is_own) {
            e.when(is_own, |e| e.write(outputs, std::slice::from_ref(point)));
        }
    }
}
