//! Reads, writes and takes apart places.

use super::val::{Array, Iter, Leaf, Storage, Val};
use super::{Flow, Lowering, Stop};
use crate::front::library::Family;
use crate::front::types::Con;
use crate::ir::{Access, Binary, Compare, Format, Size, Space, Value};
use crate::scalar::{self, Prim};

/// A loop over at most this many elements is written out, so that its indices are constants.
const UNROLL: u32 = 4;

/// It is a field of an enum in a buffer, and is kept as words or bytes.
fn is_in_pieces(prim: Prim, access: &Access) -> bool {
    matches!(access.format, Format::U8 | Format::U32)
        && ![prim.buffer_format(), prim.ty().format()].contains(&access.format)
}

impl Lowering<'_> {
    /// The present value of a place.
    pub(super) fn read(&mut self, place: &Val) -> Flow<Val> {
        if !self.instances.is_empty() {
            self.check_tags(place)?;
        }
        self.read_parts(place)
    }

    fn read_parts(&mut self, place: &Val) -> Flow<Val> {
        Ok(match place {
            Val::Scalar(prim, leaf) => Val::number(*prim, self.read_leaf(*prim, leaf)?),
            Val::Group(con, fields) => {
                Val::Group(*con, fields.iter().map(|field| self.read_parts(field)).collect::<Flow<_>>()?)
            }
            Val::Array(array) if array.storage == Storage::Live && !place.is_atomic() => {
                self.copy_of(place, "copy")?.stored(Storage::Fresh)
            }
            Val::Slot(slot) => self.read_slot(*slot)?,
            Val::Func(function) if place.has_state() => self.copy_of_closure(function)?,
            _ => place.clone(),
        })
    }

    /// The number in a place, behind any references.
    pub(super) fn scalar(&mut self, place: Val) -> Flow<(Prim, Value)> {
        match self.peel(place)?.0 {
            Val::Scalar(prim, leaf) => Ok((prim, self.read_leaf(prim, &leaf)?)),
            _ => self.invalid("expected a number"),
        }
    }

    fn read_leaf(&mut self, prim: Prim, leaf: &Leaf) -> Flow<Value> {
        match leaf {
            Leaf::Value(value) => Ok(*value),
            Leaf::Variable(variable) => Ok(self.builder.get(*variable)),
            Leaf::Cell(access, _) if prim == Prim::Bool && access.format != prim.format() => {
                let (byte, zero) = (self.builder.load(*access), self.builder.u32(0));
                Ok(self.builder.compare(Compare::Ne, byte, zero))
            }
            Leaf::Cell(access, _) if is_in_pieces(prim, access) => self.read_pieces(prim, *access),
            Leaf::Cell(access, _) => Ok(self.builder.load(*access)),
            Leaf::Either(tag, cases) => self.each_case(prim, *tag, cases, &mut |this, case| this.read_leaf(prim, case)),
        }
    }

    /// The places of a number's pieces, from the lowest, each with its shift; and the unsigned type of all its bits.
    fn pieces(&mut self, prim: Prim, first: Access) -> (Vec<(Access, Value)>, Prim) {
        let [whole, each] = [prim.format(), first.format].map(|format| format.size().unwrap_or(4));
        let mut piece = |position: u32| {
            let step = self.builder.u32(position);
            (Access { index: self.builder.add(first.index, step), ..first }, self.builder.u32(8 * each * position))
        };
        (
            (0..whole / each).map(&mut piece).collect(),
            [Prim::U8, Prim::U16, Prim::U32, Prim::U64][whole.ilog2() as usize],
        )
    }

    fn read_pieces(&mut self, prim: Prim, first: Access) -> Flow<Value> {
        let (pieces, unsigned) = self.pieces(prim, first);
        let bits = pieces.into_iter().fold(self.builder.constant(unsigned.ty(), 0), |bits, (access, shift)| {
            let piece = self.builder.load(access);
            let piece = self.builder.cast(piece, unsigned.ty());
            let piece = scalar::binary(&mut self.builder, Binary::Shl, unsigned, piece, shift);
            self.builder.binary(Binary::Or, bits, piece)
        });
        let number = match prim.is_float() {
            true => self.call_scalar(&prim.into(), "from_bits", vec![Val::number(unsigned, bits)])?,
            false => self.cast(bits, unsigned, prim)?,
        };
        Ok(self.scalar(number)?.1)
    }

    fn write_pieces(&mut self, prim: Prim, first: Access, number: Value) -> Flow<()> {
        let (pieces, unsigned) = self.pieces(prim, first);
        let bits = match prim.is_float() {
            true => self.call_scalar(&prim.into(), "to_bits", vec![Val::number(prim, number)])?,
            false => self.cast(number, prim, unsigned)?,
        };
        let (bits, narrow) = (self.scalar(bits)?.1, if first.format == Format::U8 { Prim::U8 } else { Prim::U32 });
        for (access, shift) in pieces {
            let piece = scalar::binary(&mut self.builder, Binary::Shr, unsigned, bits, shift);
            let piece = scalar::cast(&mut self.builder, piece, unsigned, narrow);
            self.builder.store(access, piece);
        }
        Ok(())
    }

    /// Applies `operation` to the case that `tag` selects.
    pub(super) fn each_case(
        &mut self,
        prim: Prim,
        tag: Value,
        cases: &[Leaf],
        operation: &mut dyn FnMut(&mut Self, &Leaf) -> Flow<Value>,
    ) -> Flow<Value> {
        let zero = self.builder.constant(prim.ty(), 0);
        let result = self.builder.declare("chosen", zero);
        for (position, case) in cases.iter().enumerate() {
            let position = self.builder.u32(position as u32);
            let chosen = self.builder.compare(Compare::Eq, tag, position);
            self.when(chosen, |this| operation(this, case).map(|value| this.builder.set(result, value)))?;
        }
        Ok(self.builder.get(result))
    }

    pub(super) fn assign(&mut self, place: &Val, value: &Val) -> Flow<()> {
        match (place, value) {
            (Val::Scalar(prim, to), Val::Scalar(other, from)) if prim.ty() == other.ty() => {
                let number = self.read_leaf(*prim, from)?;
                self.write_leaf(*prim, to, number).map(drop)
            }
            (Val::Group(_, parts), _) if self.is_packed_enum(place)? => self.assign_variant(parts, value),
            (Val::Group(_, to), Val::Group(_, from)) if to.len() == from.len() => {
                to.iter().zip(from).try_for_each(|(to, from)| self.assign(to, from))
            }
            (Val::Array(to), Val::Array(from)) => self.for_each_index(to.len, |this, index| {
                let (to, from) = (this.element(to, index), this.element(from, index));
                this.assign(&to, &from)
            }),
            (Val::Slot(_), Val::Absent) => Ok(()),
            (Val::Slot(slot), Val::Ref(_)) => self.write_slot(*slot, value),
            (_, Val::Func(_) | Val::Iter(_) | Val::Text(_)) => self.unsupported(
                "a closure, an iterator or a string cannot be chosen or replaced at run time; use it in each branch",
            ),
            (Val::Atomic(..), _) => self.unsupported("an `Atomic` cannot be moved; use `store` or a reference"),
            _ => self.invalid("the value does not fit its place"),
        }
    }

    fn write_leaf(&mut self, prim: Prim, leaf: &Leaf, number: Value) -> Flow<Value> {
        match leaf {
            Leaf::Variable(variable) => self.builder.set(*variable, number),
            Leaf::Cell(access, _) => match self.builder.body()[access.memory].space {
                Space::Buffer { writable: false, .. } | Space::Table { .. } => return self.invalid("it is read-only"),
                _ if is_in_pieces(prim, access) => self.write_pieces(prim, *access, number)?,
                _ => {
                    // A buffer holds a `bool` as a byte.
                    let stored = self.builder.cast(number, access.format.ty());
                    self.builder.store(*access, stored);
                }
            },
            Leaf::Either(tag, cases) => {
                self.each_case(prim, *tag, cases, &mut |this, case| this.write_leaf(prim, case, number))?;
            }
            Leaf::Value(_) => return self.invalid("it is not mutable"),
        }
        Ok(number)
    }

    pub(super) fn for_each_index(
        &mut self,
        len: Value,
        mut body: impl FnMut(&mut Self, Value) -> Flow<()>,
    ) -> Flow<()> {
        if let Some(len) = self.builder.body().constant(len).filter(|&len| len <= UNROLL.into()) {
            return (0..len as u32).try_for_each(|index| {
                let index = self.builder.u32(index);
                body(self, index)
            });
        }
        let (zero, one) = (self.builder.u32(0), self.builder.u32(1));
        self.count(zero, len, one, |this, index, _| body(this, index))
    }

    /// Storage of its own for a value, as a `let mut` has.
    pub(super) fn own(&mut self, value: Val, name: &str) -> Flow<Val> {
        Ok(match value {
            Val::Scalar(prim, leaf) => {
                let first = self.read_leaf(prim, &leaf)?;
                Val::Scalar(prim, Leaf::Variable(self.builder.declare(name, first)))
            }
            Val::Group(con, fields) => {
                Val::Group(con, fields.into_iter().map(|field| self.own(field, name)).collect::<Flow<_>>()?)
            }
            Val::Array(ref array) if array.storage == Storage::Fresh || value.is_atomic() => {
                value.stored(Storage::Live)
            }
            Val::Array(_) => self.copy_of(&value, name)?,
            Val::Ref(_) | Val::Absent => self.slot_holding(value, name),
            Val::Iter(ref iterator) if matches!(*iterator.0, Iter::Items { indexed: None, .. }) => {
                return self.unsupported(
                    "a kernel cannot pause this iterator in a `mut` variable; use it in one `for` or one call",
                );
            }
            Val::Iter(_) => self.library(Family::Support, "resumable", vec![value])?,
            _ => value,
        })
    }

    /// A value that is bound to a name for good.
    pub(super) fn freeze(&mut self, value: Val, name: &str) -> Val {
        if let Val::Scalar(_, Leaf::Value(number)) = value {
            self.builder.name(number, name);
        }
        if value.is_atomic() { value } else { value.stored(Storage::Frozen) }
    }

    fn copy_of(&mut self, array: &Val, name: &str) -> Flow<Val> {
        let copy = self.local_like(array, name, &[])?;
        self.assign(&copy, array)?;
        Ok(copy)
    }

    /// The place that a reference points to. Anything else is its own target.
    pub(super) fn deref(&mut self, reference: Val) -> Flow<Val> {
        match reference {
            Val::Ref(target) => Ok(*target),
            Val::Slot(slot) => self.read_slot(slot).and_then(|reference| self.deref(reference)),
            Val::Absent => Err(Stop::Diverged),
            other => Ok(other),
        }
    }

    /// The place behind any references, and whether there were any.
    pub(super) fn peel(&mut self, mut place: Val) -> Flow<(Val, bool)> {
        let mut peeled = false;
        while matches!(place, Val::Ref(_) | Val::Slot(_) | Val::Absent) {
            (place, peeled) = (self.deref(place)?, true);
        }
        Ok((place, peeled))
    }

    pub(super) fn array(&mut self, place: Val) -> Flow<Array> {
        match self.peel(place)?.0 {
            Val::Array(array) => Ok(*array),
            _ => self.invalid("expected an array or a slice"),
        }
    }

    pub(super) fn field(&mut self, place: Val, name: &str) -> Flow<Val> {
        let Val::Group(con, mut fields) = self.peel(place)?.0 else { return self.invalid("expected a struct") };
        let position = match con {
            Con::Tuple => name.parse().ok(),
            Con::Glam(_) => "xyzw".find(&name[..1]),
            Con::Instance(index) => {
                let unit = self.units.adt(&self.instances[index])?;
                unit.and_then(|unit| unit.adt().variants[0].fields.iter().position(|field| field.name == name))
            }
            _ => self.units.fields(&con.of([Prim::Usize.into()]))?.iter().position(|field| field.0 == name),
        };
        match position.filter(|&position| position < fields.len()) {
            Some(position) => Ok(fields.swap_remove(position)),
            None => self.invalid("no such field"),
        }
    }

    /// Unchecked.
    pub(super) fn element(&mut self, array: &Array, index: Value) -> Val {
        self.advanced(array, index, Vec::pop)
    }

    /// Unchecked.
    pub(super) fn part(&mut self, array: &Array, start: Value, len: Value) -> Val {
        let first = self.advanced(array, start, |strides| strides.last().copied());
        let size = self.builder.body().constant(len).map(|len| Size::Literal(len as u32));
        Val::Array(Box::new(Array { len, size, first, storage: array.storage }))
    }

    fn advanced(&mut self, array: &Array, by: Value, stride: fn(&mut Vec<Size>) -> Option<Size>) -> Val {
        let mut place = array.first.clone();
        place.visit_leaves(&mut |leaf| {
            leaf.visit_cells(&mut |access, strides| {
                let stride = self.builder.size(stride(strides).unwrap_or(Size::Literal(1)));
                let offset = self.builder.mul(by, stride);
                access.index = self.builder.add(access.index, offset);
            });
        });
        place
    }
}
