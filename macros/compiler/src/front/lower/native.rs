//! The functions of the library that have no body.

use std::rc::Rc;

use super::ranges::Steps;
use super::val::{Indexed, Iter, Leaf, Opaque, Val};
use super::{Flow, Lowering};
use crate::front::library::Family;
use crate::front::types::{Con, Trait, Type};
use crate::front::units::Name;
use crate::ir::{AtomicOp, Axis, Binary, Builtin, Collective, Compare, Op, Ty, Value};
use crate::scalar::{self, Prim};

impl Lowering<'_> {
    pub(super) fn native(&mut self, family: Family, name: &str, generics: &[Type], arguments: Vec<Val>) -> Flow<Val> {
        match (family, name, &arguments[..]) {
            (Family::Builtin, "global_index", []) => self.global_index(&generics[0]),
            (Family::Builtin, "dot4_i8", [a, b]) => {
                let (a, b, sum) = (self.word(a)?, self.word(b)?, self.builder.constant(Ty::I32, 0));
                Ok(Val::number(Prim::I32, self.builder.value(Ty::I32, Op::Dot4 { a, b, sum })))
            }
            (Family::Fragment, ..) => self.fragment_method(name, generics, &arguments),
            (Family::NdSlice, ..) => self.nd_method(name, &arguments),
            (Family::Vector, ..) => {
                self.each_part(&arguments, &|this, parts| this.call_scalar(&generics[0], name, parts))
            }
            (Family::Number, "default", []) => self.default(&generics[0]),
            (Family::Number, "from", [value]) => self.converted(value.clone(), &generics[1], &generics[0]),
            (Family::Number, "try_from" | "try_into", [_]) => {
                let types = if name == "try_from" { [0, 1] } else { [1, 0] }.map(|at| generics[at].clone());
                if types.iter().all(|ty| ty.prim().is_some()) {
                    self.call_function(&Name::Library(Family::Support, "checked_cast".to_owned()), &types, arguments)
                } else {
                    self.call_trait("try_from", &types, arguments)
                }
            }
            (Family::Iterator, "into_iter", [items]) => match self.peel(items.clone())?.0 {
                Val::Iter(_) | Val::Group(Con::Range(_), _) => Ok(items.clone()),
                _ => self.iterator(items.clone()).map(|iterator| Val::Iter(Opaque(iterator))),
            },
            (Family::Slice, "try_into", [_]) => match generics[1].peeled() {
                Type { con: Con::Array, args } => {
                    let name = if generics[1].con == Con::Ref { "as_array" } else { "to_array" };
                    self.call_function(&Name::Library(Family::Support, name.to_owned()), args, arguments)
                }
                _ => self.unsupported("a kernel can turn a slice only into an array, or a reference to one"),
            },
            (Family::Support, "zero" | "one", []) => self.neutral(&generics[0], name == "one"),
            (Family::Support, "generate", [part]) => self.generate(&generics[0], part),
            (Family::Support, "combine", [Val::Group(_, parts), both]) => parts[1..]
                .iter()
                .try_fold(parts[0].clone(), |all, part| self.call(both.clone(), vec![all, part.clone()])),
            (Family::Support, "convert", [value]) => self.regrouped(value.clone(), &generics[0]),
            (Family::Support, "derived_order", [left, right]) => {
                self.derived_order(Trait::Std("PartialOrd"), left, right)
            }
            (Family::Support, "derived_total_order", [left, right]) => {
                self.derived_order(Trait::Std("Ord"), left, right)
            }
            (Family::Support, "comes_after", [left, right]) => Ok(Val::number(
                Prim::Bool,
                self.compare_by(Trait::Std("Ord"), Compare::Gt, left.clone(), right.clone())?,
            )),
            (Family::Support, "runs_clone", [Val::Ref(value)]) => {
                self.runs_clone(value).map(|runs| Val::number(Prim::Bool, self.builder.bool(runs)))
            }
            (Family::Builtin, ..) => self.builtin(name, arguments),
            (Family::Atomic, _, [atomic, operands @ ..]) => self.atomic(name, atomic.clone(), operands),
            (Family::Slice, "len", [slice]) => Ok(Val::number(Prim::Usize, self.array(slice.clone())?.len)),
            (Family::Slice, "as_flattened", [slice]) => {
                let (rows, first) = (self.array(slice.clone())?, self.builder.u32(0));
                let row = self.element(&rows, first);
                let row = self.array(row)?;
                let len = self.builder.mul(rows.len, row.len);
                Ok(self.part(&row, first, len).reference())
            }
            (Family::Slice, _, [slice, index]) => self.get(slice.clone(), index.clone(), name.contains("unchecked")),
            (Family::Range, "contains", [Val::Group(Con::Range(kind), bounds), value]) => {
                let end = if kind.inclusive { Compare::Le } else { Compare::Lt };
                let tests = [(kind.start, Compare::Ge), (kind.end, end)].into_iter().filter(|test| test.0).zip(bounds);
                let mut inside = self.builder.bool(true);
                for ((_, op), bound) in tests {
                    let within = self.compare(op, value.clone(), bound.clone())?;
                    inside = self.builder.binary(Binary::And, inside, within);
                }
                Ok(Val::number(Prim::Bool, inside))
            }
            (Family::Support, "peeled", [value]) => self.peel(value.clone()).and_then(|place| self.read(&place.0)),
            (Family::Support, "clone", [value]) => self.cloned(value.clone()),
            (Family::Support, "part", [slice, start, len]) => {
                let (array, start, len) =
                    (self.array(slice.clone())?, self.position(start.clone())?, self.position(len.clone())?);
                Ok(self.part(&array, start, len).reference())
            }
            (Family::Support, "overflow_if", [condition]) => {
                self.scalar(condition.clone()).map(|(_, condition)| self.overflow_if(condition)).map(|()| Val::UNIT)
            }
            (Family::Support, "indexed", [count, has_more, item]) => {
                let (count, has_more) = (self.position(count.clone())?, self.scalar(has_more.clone())?.1);
                let indexed = Indexed { count, has_more, item: item.clone() };
                Ok(Val::iter(Iter::Items { each: None, indexed: Some(indexed) }))
            }
            (Family::Support, "generated", [each]) => {
                Ok(Val::iter(Iter::Items { each: Some(each.clone()), indexed: None }))
            }
            (Family::Support, _, [items, rest @ ..]) => self.about_iterator(name, items.clone(), rest.first().cloned()),
            _ => self.unsupported(format!("`{name}` is not available for this value in a kernel")),
        }
    }

    /// Four bytes as a `U32`, with the first in its low bits.
    fn word(&mut self, bytes: &Val) -> Flow<Value> {
        let (mut parts, mut word) = (Vec::new(), self.builder.u32(0));
        self.flatten(bytes.clone(), &mut parts)?;
        for (shift, part) in (0..).step_by(8).zip(parts) {
            let (byte, builder) = (self.scalar(part)?.1, &mut self.builder);
            let (byte, mask, shift) = (builder.cast(byte, Ty::U32), builder.u32(0xff), builder.u32(shift));
            let byte = builder.binary(Binary::And, byte, mask);
            let placed = builder.binary(Binary::Shl, byte, shift);
            word = builder.binary(Binary::Or, word, placed);
        }
        Ok(word)
    }

    /// The iterator that a `for` would run over a value.
    pub(super) fn iterator(&mut self, iterable: Val) -> Flow<Rc<Iter>> {
        let iterator = match self.peel(iterable)? {
            (Val::Iter(iterator), _) => return Ok(iterator.0),
            (Val::Group(Con::Range(kind), bounds), true) => self.draining(kind, bounds)?,
            (Val::Group(Con::Range(kind), bounds), false) => {
                return Ok(Rc::new(Iter::Steps(self.steps(kind, bounds)?)));
            }
            (Val::Group(Con::Option, parts), is_borrowed) => {
                let item = if is_borrowed { parts[1].clone().reference() } else { parts[1].clone() };
                self.library(Family::Support, "items_of_option", vec![parts[0].clone(), item])?
            }
            (array @ Val::Array(_), true) => self.library(Family::Slice, "iter", vec![array.reference()])?,
            (array @ Val::Array(_), false) => self.library(Family::Array, "into_iter", vec![array])?,
            _ => return self.invalid("expected an iterator"),
        };
        self.iterator(iterator)
    }

    fn about_iterator(&mut self, name: &str, items: Val, argument: Option<Val>) -> Flow<Val> {
        let iterator = self.iterator(items)?;
        let is_indexed = !matches!(*iterator, Iter::Items { indexed: None, .. });
        let mut truth = |truth| Ok(Val::number(Prim::Bool, self.builder.bool(truth)));
        match (name, &*iterator, argument) {
            ("is_indexed", ..) => truth(is_indexed),
            ("can_skip", ..) => truth(!Val::Iter(Opaque(iterator.clone())).runs_user_code()),
            ("is_plain_range", iterator, _) => truth(matches!(iterator, Iter::Steps(Steps { step: None, .. }))),
            ("reversed_range", &Iter::Steps(mut steps), _) => {
                steps.descending = !steps.descending;
                Ok(Val::iter(Iter::Steps(steps)))
            }
            ("stepped_range", &Iter::Steps(mut steps), Some(step)) => {
                steps.step = Some(self.position(step)?);
                Ok(Val::iter(Iter::Steps(steps)))
            }
            ("count_of", Iter::Steps(steps), _) => Ok(Val::number(Prim::Usize, self.count_steps(steps))),
            ("count_of", Iter::Items { indexed: Some(indexed), .. }, _) => Ok(Val::number(Prim::Usize, indexed.count)),
            ("has_more", Iter::Steps(steps), _) => Ok(Val::number(Prim::Bool, self.has_more_steps(steps))),
            ("has_more", Iter::Items { indexed: Some(indexed), .. }, _) => Ok(Val::number(Prim::Bool, indexed.has_more)),
            ("item_at", Iter::Steps(steps), Some(position)) => self.position(position).map(|position| self.step_at(steps, position)),
            ("item_at", Iter::Items { indexed: Some(indexed), .. }, Some(position)) => self.call(indexed.item.clone(), vec![position]),
            ("both", Iter::Items { each, .. }, Some(other)) => match &*self.iterator(other)? {
                Iter::Items { indexed, .. } => Ok(Val::iter(Iter::Items { each: each.clone(), indexed: indexed.clone() })),
                Iter::Steps(_) => self.invalid("expected an indexed iterator"),
            },
            _ => self.unsupported(
                "this needs the number of items in advance, which `filter`, `chain` and their kind hide; apply it before them",
            ),
        }
    }

    fn get(&mut self, slice: Val, index: Val, unchecked: bool) -> Flow<Val> {
        let array = self.array(slice)?;
        let place = self.index(&array, index.clone(), false)?.reference();
        if unchecked {
            return Ok(place);
        }
        let inside = if let Val::Group(Con::Range(kind), bounds) = index {
            let (start, end) = self.bounds(kind, bounds, array.len)?;
            let ends_inside =
                self.builder.compare(if kind.inclusive { Compare::Lt } else { Compare::Le }, end, array.len);
            let one_more = self.builder.u32(kind.inclusive.into());
            let end = self.builder.add(end, one_more);
            let in_order = self.builder.compare(Compare::Le, start, end);
            self.builder.binary(Binary::And, ends_inside, in_order)
        } else {
            let index = self.position(index)?;
            self.builder.compare(Compare::Lt, index, array.len)
        };
        Ok(Val::Group(Con::Option, vec![Val::number(Prim::Bool, inside), place]))
    }

    /// Notes that a built-in is used, which only a grid, or only whole groups, can give meaning.
    pub(super) fn use_builtin(&mut self, name: &str, needs_groups: bool) {
        let here = || (self.builder.span, name.to_owned());
        self.needs_grid.get_or_insert_with(here);
        if needs_groups {
            self.needs_groups.get_or_insert_with(here);
        }
    }

    fn builtin(&mut self, name: &str, arguments: Vec<Val>) -> Flow<Val> {
        if let Some(builtin) = position(name) {
            self.use_builtin(name, false);
            return Ok(Val::number(Prim::Usize, self.builder.builtin(builtin)));
        }
        self.use_builtin(name, true);
        let collective = match (name, arguments.get(1).cloned()) {
            ("group_sum", _) => Collective::Group(Binary::Add),
            ("group_min", _) => Collective::Group(Binary::Min),
            ("group_max", _) => Collective::Group(Binary::Max),
            ("group_any", _) => Collective::Group(Binary::Or),
            ("group_all", _) => Collective::Group(Binary::And),
            ("group_prefix_sum", _) => Collective::GroupPrefixSum,
            ("subgroup_sum", _) => Collective::Subgroup(Binary::Add),
            ("subgroup_min", _) => Collective::Subgroup(Binary::Min),
            ("subgroup_max", _) => Collective::Subgroup(Binary::Max),
            ("subgroup_shuffle", Some(lane)) => Collective::Shuffle(self.position(lane)?),
            ("subgroup_shuffle_xor", Some(mask)) => Collective::ShuffleXor(self.position(mask)?),
            _ => {
                self.builder.barrier();
                return Ok(Val::UNIT);
            }
        };
        self.collective(collective, arguments.into_iter().next().unwrap_or(Val::UNIT))
    }

    fn collective(&mut self, collective: Collective, value: Val) -> Flow<Val> {
        let is_shuffle = matches!(collective, Collective::Shuffle(_) | Collective::ShuffleXor(_));
        match value {
            Val::Group(Con::Fragment, _) => {
                self.unsupported("a whole subgroup holds a `Fragment`, so no thread can pass one on")
            }
            Val::Group(con, fields) if is_shuffle => Ok(Val::Group(
                con,
                fields.into_iter().map(|field| self.collective(collective, field)).collect::<Flow<_>>()?,
            )),
            Val::Scalar(prim, Leaf::Value(value)) if is_shuffle => {
                Ok(Val::number(prim, self.builder.collective(collective, value)))
            }
            Val::Scalar(prim, Leaf::Value(value))
                if (prim == Prim::Bool) == matches!(collective, Collective::Group(Binary::And | Binary::Or)) =>
            {
                // Narrow numbers are combined in their wide type, and rounded or wrapped once.
                let total = self.builder.collective(collective, value);
                Ok(Val::number(prim, scalar::cast(&mut self.builder, total, Prim::of(prim.ty()), prim)))
            }
            _ if is_shuffle => self.unsupported("a shuffle moves numbers, and tuples and structs of them"),
            _ => self.invalid("expected a number"),
        }
    }

    fn atomic(&mut self, name: &str, atomic: Val, operands: &[Val]) -> Flow<Val> {
        let Val::Atomic(prim, leaf) = self.peel(atomic)?.0 else { return self.invalid("expected an `Atomic`") };
        let operands = operands.iter().map(|operand| Ok(self.scalar(operand.clone())?.1)).collect::<Flow<Vec<_>>>()?;
        let op = match (name, &operands[..]) {
            ("load", []) => AtomicOp::Load,
            ("store", &[value]) => AtomicOp::Store(value),
            ("swap", &[value]) => AtomicOp::Swap(value),
            ("fetch_add", &[value]) => AtomicOp::Update(Binary::Add, value),
            ("fetch_sub", &[value]) => AtomicOp::Update(Binary::Sub, value),
            ("fetch_min", &[value]) => AtomicOp::Update(Binary::Min, value),
            ("fetch_max", &[value]) => AtomicOp::Update(Binary::Max, value),
            ("fetch_and", &[value]) if prim.is_integer() => AtomicOp::Update(Binary::And, value),
            ("fetch_or", &[value]) if prim.is_integer() => AtomicOp::Update(Binary::Or, value),
            ("fetch_xor", &[value]) if prim.is_integer() => AtomicOp::Update(Binary::Xor, value),
            ("compare_exchange", &[expected, new]) => AtomicOp::CompareExchange { expected, new },
            _ => return self.invalid("no such atomic operation"),
        };
        let previous = self.update(prim, &leaf, op)?;
        Ok(match op {
            AtomicOp::Store(_) => Val::UNIT,
            AtomicOp::CompareExchange { expected, .. } => {
                let bits = if prim.format().size() == Some(8) { Ty::U64 } else { Ty::U32 };
                let [found, expected] = [previous, expected].map(|value| self.builder.bitcast(value, bits));
                let replaced = Val::number(Prim::Bool, self.builder.compare(Compare::Eq, found, expected));
                Val::Group(Con::Result, vec![replaced, Val::number(prim, previous), Val::number(prim, previous)])
            }
            AtomicOp::Load | AtomicOp::Swap(_) | AtomicOp::Update(..) => Val::number(prim, previous),
        })
    }

    fn update(&mut self, prim: Prim, leaf: &Leaf, op: AtomicOp) -> Flow<Value> {
        match leaf {
            Leaf::Cell(access, _) => Ok(self.builder.atomic(op, *access)),
            Leaf::Either(tag, cases) => {
                self.each_case(prim, *tag, cases, &mut |this, case| this.update(prim, case, op))
            }
            Leaf::Value(_) | Leaf::Variable(_) => self.invalid("an `Atomic` lives in memory"),
        }
    }
}

fn position(name: &str) -> Option<Builtin> {
    let axes = [("_y", Axis::Y), ("_z", Axis::Z), ("", Axis::X)];
    let (stem, axis) = axes.into_iter().find_map(|(suffix, axis)| Some((name.strip_suffix(suffix)?, axis)))?;
    Some(match stem {
        "global_id" => Builtin::GlobalId(axis),
        "local_id" => Builtin::LocalId(axis),
        "group_id" => Builtin::GroupId(axis),
        "group_size" => Builtin::GroupSize(axis),
        "group_count" => Builtin::GroupCount(axis),
        "subgroup_size" => Builtin::SubgroupSize,
        "subgroup_id" => Builtin::SubgroupId,
        "subgroup_count" => Builtin::SubgroupCount,
        "subgroup_lane" => Builtin::SubgroupLane,
        _ => return None,
    })
}
