//! A few results, one below the other, which one thread or lane reduces together.

use kernova_schedules::stencil::STACK;

use super::each_tap;
use crate::graph::schedule::emit::{Axis, EachElement, Emitter, Point, Rows, ThreadMap};
use crate::graph::tensor::{Dim, Node};
use crate::ir::{Binary, Compare, Value};

/// Prepares for the elements of some results at one place in their windows.
pub(super) type BeforeTap<'a> = &'a dyn Fn(&mut Emitter, &Rows, &Point);

pub(super) struct Stack<'a> {
    rows: Rows,
    over: &'a [Dim],
    /// The last stack of an axis moves up to fit, and the results that it then repeats are not its own.
    is_own: Vec<Value>,
    pub before_tap: Option<BeforeTap<'a>>,
}

impl<'a> Stack<'a> {
    /// The stack with this number along `down`, and the position of its first result.
    pub fn at(e: &mut Emitter, fixed: &Point, down: &Axis, number: Value, over: &'a [Dim]) -> (Value, Stack<'a>) {
        let (height, len) = (e.count(down), e.b.u32(STACK));
        let (own, lowest) = (e.b.mul(number, len), e.b.sub(height, len));
        let top = e.b.binary(Binary::Min, own, lowest);
        let results = (0..STACK).map(|step| {
            let position = e.with(Binary::Add, top, step);
            (fixed.and(&e.along(down, position)), e.b.compare(Compare::Ge, position, own))
        });
        let (points, is_own) = results.unzip();
        (top, Stack { rows: Rows { points, first: top, place: top }, over, is_own, before_tap: None })
    }
}

impl ThreadMap for Stack<'_> {
    fn resident(&self) -> Option<&Rows> {
        Some(&self.rows)
    }

    fn each_element(&self, e: &mut Emitter, _: (Value, Value), _: &[Node], body: EachElement) {
        each_tap(e, self.over, &Point::default(), &mut |e, taps| {
            self.before_tap.iter().for_each(|prepare| prepare(e, &self.rows, taps));
            let exists = e.b.bool(true);
            body(e, &self.rows, &self.rows.elements(taps, self.rows.place, exists));
        });
    }

    fn write_rows(&self, e: &mut Emitter, outputs: &[(Node, usize)], rows: &Rows) {
        for (point, &is_own) in rows.points.iter().zip(&self.is_own) {
            e.when(is_own, |e| e.write(outputs, std::slice::from_ref(point)));
        }
    }
}
