//! A `Fragment` is a group of its [handle](crate::ir::FragmentOp), and of a number that only shows its type.

use super::val::{Leaf, Val};
use super::{Flow, Lowering};
use crate::front::types::{Con, Type};
use crate::ir::{Compare, Condition, FRAGMENT_SHARE, FRAGMENT_SIDE, FragmentOp, Size, Space, Text, Ty, Value};
use crate::scalar::Prim;

/// With a longer stride, the index of a fragment's last number would wrap.
const LONGEST_STRIDE: u32 = (u32::MAX - FRAGMENT_SIDE) / (FRAGMENT_SIDE - 1);

impl Lowering<'_> {
    pub(super) fn fragment_method(&mut self, name: &str, generics: &[Type], arguments: &[Val]) -> Flow<Val> {
        self.use_builtin("Fragment", true);
        let numbers =
            generics.iter().map(|ty| ty.prim().filter(|prim| prim.is_float() || matches!(prim, Prim::Param(_))));
        let Some(prims) = numbers.collect::<Option<Vec<Prim>>>() else {
            return self.invalid("a `Fragment` holds floats");
        };
        let (prim, format) = (prims[0], prims[0].format());
        let (prim, handle) = match (name, arguments) {
            ("zeros", []) => (prim, self.builder.constant(Ty::F32, 0)),
            ("load" | "load_transposed", [from, stride]) => (prim, self.move_fragment(name, prim, from, stride, None)?),
            ("store", [fragment, to, stride]) => {
                let handle = self.handle(fragment)?;
                return self.move_fragment(name, prim, to, stride, Some(handle)).map(|_| Val::UNIT);
            }
            ("mul_add", [left, right, sum]) => {
                let handles = [self.handle(left)?, self.handle(right)?, self.handle(sum)?];
                (Prim::F32, self.builder.fragment(FragmentOp::Multiply(format), &handles)[0])
            }
            (_, [fragments @ .., function]) => {
                (prims[fragments.len()], self.map_fragments(fragments, &prims, function)?)
            }
            _ => return self.invalid("no such function of `Fragment`"),
        };
        Ok(Val::Group(Con::Fragment, vec![Val::number(Prim::F32, handle), self.filler(&prim.into())?]))
    }

    fn handle(&mut self, fragment: &Val) -> Flow<Value> {
        match self.peel(fragment.clone())?.0 {
            Val::Group(Con::Fragment, parts) => Ok(self.scalar(parts[0].clone())?.1),
            _ => self.invalid("expected a `Fragment`"),
        }
    }

    /// Stores a handle's fragment in a slice, or else loads one from it.
    fn move_fragment(
        &mut self,
        name: &str,
        prim: Prim,
        slice: &Val,
        stride: &Val,
        stored: Option<Value>,
    ) -> Flow<Value> {
        let (array, stride) = (self.array(slice.clone())?, self.position(stride.clone())?);
        let Val::Scalar(_, first) = &array.first else { return self.invalid("expected a slice of floats") };
        let b = &mut self.builder;
        let [longest, side, last] = [LONGEST_STRIDE, FRAGMENT_SIDE, FRAGMENT_SIDE - 1].map(|number| b.u32(number));
        let is_short = b.compare(Compare::Le, stride, longest);
        b.require(is_short, "the rows of this `Fragment` lie too far apart for any slice");
        if stored.is_some() {
            let is_apart = b.compare(Compare::Ge, stride, side);
            b.require(is_apart, "the rows of this `Fragment` would overlap; store it with a stride of at least 16");
        }
        let last_row = b.mul(stride, last);
        let end = b.add(last_row, last);
        let text = "index out of bounds: the len is {} but the index is {}, which is the last of a `Fragment`";
        b.check(Condition::Below { index: end, len: array.len }, Text::Template(text.to_owned()), vec![array.len, end]);
        self.move_at(name, prim, first, stride, stored)
    }

    fn move_at(&mut self, name: &str, prim: Prim, first: &Leaf, stride: Value, stored: Option<Value>) -> Flow<Value> {
        let access = match first {
            Leaf::Either(tag, cases) => {
                return self.each_case(Prim::F32, *tag, cases, &mut |this, case| {
                    this.move_at(name, prim, case, stride, stored)
                });
            }
            Leaf::Cell(access, strides)
                if access.format == prim.format() && strides.last() == Some(&Size::Literal(1)) =>
            {
                *access
            }
            _ => return self.unsupported("a `Fragment` needs a slice whose numbers lie side by side"),
        };
        let (memory, format) = (access.memory, access.format);
        match (&self.builder.body()[memory].space, stored) {
            (Space::Local { .. } | Space::Table { .. }, _) => self.unsupported(
                "a subgroup moves a `Fragment` together, so this slice must be of a tensor or of shared memory",
            ),
            (Space::Buffer { writable: false, .. }, Some(_)) => self.invalid("it is read-only"),
            (_, Some(handle)) => {
                self.builder.fragment(FragmentOp::Store { memory, format }, &[access.index, stride, handle]);
                Ok(handle)
            }
            (_, None) => {
                let load = FragmentOp::Load { memory, format, transposed: name == "load_transposed" };
                Ok(self.builder.fragment(load, &[access.index, stride])[0])
            }
        }
    }

    /// `prims` are the types of the fragments, and then that of the result.
    fn map_fragments(&mut self, fragments: &[Val], prims: &[Prim], function: &Val) -> Flow<Value> {
        let span = self.builder.span;
        let mut operands = fragments.iter().map(|fragment| self.handle(fragment)).collect::<Flow<Vec<_>>>()?;
        let split =
            |(&handle, prim): (&Value, &Prim)| self.builder.fragment(FragmentOp::Split(prim.format()), &[handle]);
        let shares: Vec<Vec<Value>> = operands.iter().zip(prims).map(split).collect();
        for at in 0..FRAGMENT_SHARE as usize {
            let numbers = shares.iter().zip(prims).map(|(share, &prim)| Val::number(prim, share[at]));
            let result = self.call(function.clone(), numbers.collect())?;
            operands.push(self.scalar(result)?.1);
        }
        self.builder.span = span;
        Ok(self.builder.fragment(FragmentOp::Join(prims[fragments.len()].format()), &operands)[0])
    }
}
