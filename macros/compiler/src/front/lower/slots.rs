//! Variables that hold references.
//!
//! The IR has no pointers. A slot lists the places that have been put into it, and keeps a tag that
//! says which is there now, with a variable for each index and length of each. Reading a slot with
//! several cases gives a place whose every access branches on the tag.

use super::val::{Array, Leaf, Storage, Val};
use super::{Flow, Lowering};
use crate::ir::{Compare, Stmt, Value, Variable};

/// A loop is lowered again while it adds cases to older slots, at most this often.
const MAX_ROUNDS: usize = 32;

#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<Slot>,
    /// The slot of each case that has been added.
    growth: Vec<usize>,
    /// Variables of cases that were found after their slot began. They stand first in the body.
    pub declarations: Vec<Stmt>,
}

struct Slot {
    tag: Variable,
    cases: Vec<Case>,
}

#[derive(Clone)]
struct Case {
    /// The reference, with its IR values blanked out.
    outline: Val,
    variables: Vec<Variable>,
}

/// Takes the IR values out of a reference.
fn outline(reference: &Val) -> (Val, Vec<Value>) {
    let (mut outline, mut values) = (reference.clone(), Vec::new());
    outline.visit_values(&mut |value| values.push(std::mem::replace(value, Value(0))));
    (outline, values)
}

impl Lowering<'_> {
    /// A new slot; `first` may be [`Val::Absent`].
    pub(super) fn slot_holding(&mut self, first: Val, name: &str) -> Val {
        let zero = self.builder.u32(0);
        let mut slot = Slot { tag: self.builder.declare(&format!("{name}_case"), zero), cases: Vec::new() };
        if first != Val::Absent {
            let (outline, values) = outline(&first);
            let variables = values.into_iter().map(|value| self.builder.declare(name, value)).collect();
            slot.cases.push(Case { outline, variables });
        }
        self.slots.slots.push(slot);
        Val::Slot(self.slots.slots.len() - 1)
    }

    pub(super) fn write_slot(&mut self, slot: usize, reference: &Val) -> Flow<()> {
        let mut either = false;
        let mut target = self.deref(reference.clone())?;
        target.visit_leaves(&mut |leaf| either |= matches!(leaf, Leaf::Either(..)));
        if either {
            return self.write_each_case(slot, &target);
        }
        let (outline, values) = outline(reference);
        let known = self.slots.slots[slot].cases.iter().position(|case| case.outline == outline);
        let position = known.unwrap_or_else(|| {
            self.builder.open();
            let declare = |&value| {
                let zero = self.builder.constant(self.builder.ty(value), 0);
                self.builder.declare("target", zero)
            };
            let variables = values.iter().map(declare).collect();
            self.slots.declarations.extend(self.builder.close());
            self.slots.growth.push(slot);
            self.slots.slots[slot].cases.push(Case { outline, variables });
            self.slots.slots[slot].cases.len() - 1
        });
        let tag = self.builder.u32(position as u32);
        let Slot { tag: variable, cases } = &self.slots.slots[slot];
        self.builder.set(*variable, tag);
        cases[position].variables.iter().zip(values).for_each(|(&variable, value)| self.builder.set(variable, value));
        Ok(())
    }

    /// Stores the cases of a reference one by one, so that swapping two slots adds no new ones.
    fn write_each_case(&mut self, slot: usize, target: &Val) -> Flow<()> {
        let mut found = None;
        target.clone().visit_leaves(&mut |leaf| {
            if let (Leaf::Either(tag, cases), None) = (leaf, found) {
                found = Some((*tag, cases.len()));
            }
        });
        let Some((tag, count)) = found else { return Ok(()) };
        for position in 0..count {
            let mut case = target.clone();
            case.visit_leaves(&mut |leaf| match leaf {
                Leaf::Either(own, cases) if *own == tag => *leaf = cases[position].clone(),
                _ => {}
            });
            let position = self.builder.u32(position as u32);
            let chosen = self.builder.compare(Compare::Eq, tag, position);
            self.when(chosen, |this| this.write_slot(slot, &case.reference()))?;
        }
        Ok(())
    }

    pub(super) fn read_slot(&mut self, slot: usize) -> Flow<Val> {
        let mut references = Vec::new();
        for Case { mut outline, variables } in self.slots.slots[slot].cases.clone() {
            let mut variables = variables.into_iter();
            outline.visit_values(&mut |value| *value = variables.next().map_or(*value, |next| self.builder.get(next)));
            references.push(outline);
        }
        if references.len() <= 1 {
            return Ok(references.pop().unwrap_or(Val::Absent));
        }
        let tag = self.builder.get(self.slots.slots[slot].tag);
        self.merge(tag, &references.iter().collect::<Vec<_>>())
    }

    /// One place that stands for whichever of `cases` the tag selects.
    pub(super) fn merge(&mut self, tag: Value, cases: &[&Val]) -> Flow<Val> {
        fn parts<'a, T>(cases: &[&'a Val], part: impl Fn(&'a Val) -> Option<T>) -> Option<Vec<T>> {
            cases.iter().map(|case| part(case)).collect()
        }
        let leaves = parts(cases, |case| match case {
            Val::Scalar(_, leaf) | Val::Atomic(_, leaf) => Some(leaf.clone()),
            _ => None,
        });
        let targets = parts(cases, |case| if let Val::Ref(target) = case { Some(&**target) } else { None });
        let arrays = parts(cases, |case| if let Val::Array(array) = case { Some(&**array) } else { None });
        let groups = parts(cases, |case| if let Val::Group(_, fields) = case { Some(fields) } else { None });
        Ok(match (cases[0], leaves, targets, arrays, groups) {
            (Val::Scalar(prim, _), Some(leaves), ..) => Val::Scalar(*prim, Leaf::Either(tag, leaves)),
            (Val::Atomic(prim, _), Some(leaves), ..) => Val::Atomic(*prim, Leaf::Either(tag, leaves)),
            (_, _, Some(targets), ..) => self.merge(tag, &targets)?.reference(),
            (_, _, _, Some(arrays), _) => {
                let mut len = arrays[0].len;
                for (position, array) in arrays.iter().enumerate().skip(1) {
                    let position = self.builder.u32(position as u32);
                    let chosen = self.builder.compare(Compare::Eq, tag, position);
                    len = self.builder.select(chosen, array.len, len);
                }
                let first = self.merge(tag, &arrays.iter().map(|array| &array.first).collect::<Vec<_>>())?;
                // The size matters only to copy an array, and then all cases have one length.
                let size = arrays.iter().find_map(|array| array.size);
                Val::Array(Box::new(Array { len, size, first, storage: Storage::Live }))
            }
            (Val::Group(con, own), .., Some(groups)) if groups.iter().all(|fields| fields.len() == own.len()) => {
                let field =
                    |position| self.merge(tag, &groups.iter().map(|fields| &fields[position]).collect::<Vec<_>>());
                Val::Group(*con, (0..own.len()).map(field).collect::<Flow<_>>()?)
            }
            _ => return self.unsupported("a reference to this cannot be chosen at run time; use it in each branch"),
        })
    }

    /// Lowers the body of a loop. A case that the body adds to a slot must reach the reads before
    /// it, on the next turn, so the body is lowered again until it adds none.
    pub(super) fn loop_body(&mut self, mut lower: impl FnMut(&mut Self) -> Flow<()>) -> Flow<Vec<Stmt>> {
        let older = self.slots.slots.len();
        for _ in 0..MAX_ROUNDS {
            let mark = self.slots.growth.len();
            let (body, _) = self.block(&mut lower)?;
            if self.slots.growth[mark..].iter().all(|&slot| slot >= older) {
                return Ok(body);
            }
        }
        self.unsupported("a reference points to too many different places in this loop; use an index")
    }
}
