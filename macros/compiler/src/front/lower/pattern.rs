//! Tests places against patterns, and binds the names in them.

use super::adt::Case;
use super::val::{Array, Storage, Val};
use super::{Flow, Lowering};
use crate::front::hir::{Constructor, Local, Pattern, PatternKind, Sequence, Variant};
use crate::front::types::{Con, Trait};
use crate::ir::{Binary, Compare, Unary, Value};

/// The most ways to choose among the alternatives of a pattern that has a guard.
const MAX_CHOICES: usize = 256;

impl Lowering<'_> {
    /// Each way to choose among the outermost alternatives and those that bind names, in the order in which Rust tries them.
    pub(super) fn choices(&self, pattern: &Pattern) -> Flow<Vec<Vec<*const Pattern>>> {
        let mut all = Vec::new();
        if let PatternKind::Or(cases) = &pattern.kind {
            for case in cases {
                all.extend(self.choices(case)?.into_iter().map(|inner| [inner, vec![case]].concat()));
            }
            return Ok(all);
        }
        all.push(Vec::new());
        for part in pattern.parts().into_iter().filter(|part| !part.locals().is_empty()) {
            let later = self.choices(part)?;
            if all.len() * later.len() > MAX_CHOICES {
                return self.unsupported("this guard has too many alternatives before it; split the arm");
            }
            all = all.iter().flat_map(|first| later.iter().map(|then| [&first[..], then].concat())).collect();
        }
        Ok(all)
    }

    fn chosen_case<'p>(&self, pattern: &'p Pattern) -> Option<&'p Pattern> {
        let PatternKind::Or(cases) = &pattern.kind else { return None };
        cases.iter().find(|&case| self.chosen.contains(&std::ptr::from_ref(case)))
    }

    /// Whether the place matches.
    pub(super) fn test(&mut self, pattern: &Pattern, place: Val) -> Flow<Value> {
        let mut matches = self.builder.bool(true);
        if pattern.always_matches() {
            return Ok(matches);
        } else if let Some(case) = self.chosen_case(pattern) {
            return self.test(case, place);
        }
        match &pattern.kind {
            PatternKind::Value(value) => {
                let value = self.value(value)?;
                return self.compare_parts(Trait::Std("PartialEq"), Compare::Eq, place, value);
            }
            PatternKind::Range { low, high, inclusive } => {
                for (op, bound) in [(Compare::Ge, low), (if *inclusive { Compare::Le } else { Compare::Lt }, high)] {
                    let Some(bound) = bound else { continue };
                    let within = self.value(bound).and_then(|bound| self.compare(op, place.clone(), bound))?;
                    matches = self.builder.binary(Binary::And, matches, within);
                }
                return Ok(matches);
            }
            PatternKind::Or(cases) => {
                return cases.iter().try_fold(self.builder.bool(false), |any, case| {
                    let matches = self.test(case, place.clone())?;
                    Ok(self.builder.binary(Binary::Or, any, matches))
                });
            }
            PatternKind::Variant(variant, _) => {
                let present = self.member(place.clone(), 0).and_then(|tag| self.scalar(tag))?.1;
                let wanted = matches!(variant, Variant::Some | Variant::Ok);
                matches = if wanted { present } else { self.builder.unary(Unary::Not, present) };
            }
            PatternKind::Tuple(Some(path), _) | PatternKind::Struct(path, _) => {
                let place = self.peel(place.clone())?.0;
                self.check_tag(&place)?;
                matches = self.named_case(&place, path)?.is_held;
            }
            PatternKind::Slice(list) => {
                let (len, named) = (self.array(place.clone())?.len, list.before.len() + list.after.len());
                let named = self.builder.u32(named as u32);
                matches = self.builder.compare(if list.rest.is_some() { Compare::Ge } else { Compare::Eq }, len, named);
            }
            _ => {}
        }
        if pattern.parts().into_iter().all(Pattern::always_matches) {
            return Ok(matches);
        }
        // The parts of another variant, or of a shorter slice, must not be read.
        self.short_circuit(matches, true, |this| {
            let parts = this.take_apart(pattern, place)?.0;
            parts.into_iter().try_fold(this.builder.bool(true), |all, (inner, part)| {
                let matches = this.test(inner, part)?;
                Ok(this.builder.binary(Binary::And, all, matches))
            })
        })
    }

    /// Binds a parameter or an item, which has no place yet.
    pub(super) fn bind_value(&mut self, pattern: &Pattern, value: Val) -> Flow<()> {
        let place = if pattern.borrows_mutably() { self.own(value, "temporary")? } else { value };
        self.bind(pattern, place, false)
    }

    /// Binds the names of a pattern that matches. `by_ref` is Rust's default binding mode.
    pub(super) fn bind(&mut self, pattern: &Pattern, mut place: Val, by_ref: bool) -> Flow<()> {
        if let Some(case) = self.chosen_case(pattern) {
            return self.bind(case, place, by_ref);
        }
        match &pattern.kind {
            PatternKind::Wild | PatternKind::Value(_) | PatternKind::Range { .. } => return Ok(()),
            PatternKind::Or(cases) => return self.bind_alternatives(pattern, cases, &place, by_ref),
            PatternKind::Bind { local, by_ref: explicit, inner, .. } => {
                self.at(pattern.span);
                // Two names cannot both take over one temporary.
                if inner.as_ref().is_some_and(|inner| !inner.locals().is_empty()) {
                    place = place.stored(Storage::Live);
                }
                let value = if by_ref || *explicit { place.clone().reference() } else { self.read(&place)? };
                let place = self.keep(*local, value)?;
                self.frame().locals.insert(*local, place);
            }
            _ => {}
        }
        let (parts, peeled) = self.take_apart(pattern, place)?;
        let by_ref = (by_ref || peeled) && !matches!(pattern.kind, PatternKind::Deref(_));
        parts.into_iter().try_for_each(|(inner, part)| self.bind(inner, part, by_ref))
    }

    /// What a local holds, given its first value.
    pub(super) fn keep(&mut self, local: Local, value: Val) -> Flow<Val> {
        let name = self.local_name(local);
        let is_mutable = self.instance().unit.function().is_some_and(|function| function.locals[local].mutable);
        if is_mutable { self.own(value, &name) } else { Ok(self.freeze(value, &name)) }
    }

    pub(super) fn local_name(&self, local: Local) -> String {
        self.instance().unit.function().map_or_else(String::new, |function| function.locals[local].name.clone())
    }

    /// Gives each name of a pattern a place, to be assigned later.
    pub(super) fn allocate_locals(&mut self, pattern: &Pattern) -> Flow<()> {
        for local in pattern.locals() {
            let place = self.allocate(&self.concrete(&self.instance().typed.locals[local]), &self.local_name(local))?;
            self.frame().locals.insert(local, place);
        }
        Ok(())
    }

    /// Binds from the last alternative to the first, so that the first that matches wins.
    fn bind_alternatives(&mut self, pattern: &Pattern, cases: &[Pattern], place: &Val, by_ref: bool) -> Flow<()> {
        self.allocate_locals(pattern)?;
        let places: Vec<_> =
            pattern.locals().into_iter().map(|local| (local, self.frame().locals[&local].clone())).collect();
        for case in cases.iter().rev().filter(|_| !places.is_empty()) {
            let matches = self.test(case, place.clone())?;
            self.when(matches, |this| {
                this.bind(case, place.clone(), by_ref)?;
                places.iter().try_for_each(|(local, place)| {
                    let bound = this.frame().locals[local].clone();
                    this.read(&bound).and_then(|value| this.assign(place, &value))
                })
            })?;
        }
        self.frame().locals.extend(places);
        Ok(())
    }

    /// Each inner pattern with its place, and whether a reference was looked through to get there.
    fn take_apart<'p>(&mut self, pattern: &'p Pattern, place: Val) -> Flow<(Vec<(&'p Pattern, Val)>, bool)> {
        let (place, peeled) = match &pattern.kind {
            PatternKind::Deref(_) => (self.deref(place)?, false),
            PatternKind::Tuple(..) | PatternKind::Struct(..) | PatternKind::Variant(..) | PatternKind::Slice(_) => {
                self.peel(place)?
            }
            _ => (place, false),
        };
        let parts = match (&pattern.kind, &place) {
            (PatternKind::Tuple(path, list), Val::Group(_, fields)) => {
                let case = path.as_ref().map(|path| self.named_case(&place, path)).transpose()?;
                let fields =
                    case.map_or_else(|| fields.clone(), |case| case.fields.into_iter().map(|field| field.1).collect());
                let Some(positions) = list.positions(fields.len()) else {
                    return self.invalid("the pattern does not fit its value");
                };
                positions.into_iter().map(|(position, inner)| (inner, fields[position].clone())).collect()
            }
            (PatternKind::Struct(path, named), _) => {
                let fields = self.named_case(&place, path)?.fields;
                let mut field = |name: &String| match fields.iter().find(|field| field.0 == *name) {
                    Some(field) => Ok(field.1.clone()),
                    None => self.field(place.clone(), name),
                };
                named.iter().map(|(name, inner)| Ok((inner, field(name)?))).collect::<Flow<_>>()?
            }
            (PatternKind::Variant(variant, Some(inner)), _) => {
                vec![(&**inner, self.member(place, if *variant == Variant::Err { 2 } else { 1 })?)]
            }
            (PatternKind::Slice(list), Val::Array(array)) => self.elements(list, array),
            (PatternKind::Tuple(..) | PatternKind::Slice(_), _) => {
                return self.invalid("the pattern does not fit its value");
            }
            _ => pattern.parts().into_iter().map(|inner| (inner, place.clone())).collect(),
        };
        Ok((parts, peeled))
    }

    fn named_case(&mut self, place: &Val, path: &Constructor) -> Flow<Case> {
        match self.adt(place)?.and_then(|(_, unit)| Some((unit.adt().variant(&path.name)?, unit))) {
            Some((position, unit)) => self.case(place, &unit, position),
            None => self.cases(place)?.pop().map_or_else(|| self.invalid("expected a struct"), Ok),
        }
    }

    fn member(&mut self, place: Val, position: usize) -> Flow<Val> {
        match self.peel(place)?.0 {
            Val::Group(Con::Option | Con::Result, mut parts) if position < parts.len() => {
                Ok(parts.swap_remove(position))
            }
            _ => self.invalid("expected an `Option` or a `Result`"),
        }
    }

    fn elements<'p>(&mut self, list: &'p Sequence, array: &Array) -> Vec<(&'p Pattern, Val)> {
        let [before, after] = [&list.before, &list.after].map(|side| self.builder.u32(side.len() as u32));
        let (zero, tail) = (self.builder.u32(0), self.builder.sub(array.len, after));
        let mut parts = Vec::new();
        for (start, side) in [(zero, &list.before), (tail, &list.after)] {
            for (position, inner) in side.iter().enumerate() {
                let position = self.builder.u32(position as u32);
                let index = self.builder.add(start, position);
                parts.push((inner, self.element(array, index)));
            }
        }
        let len = self.builder.sub(tail, before);
        parts.extend(list.rest.as_deref().map(|rest| (rest, self.part(array, before, len))));
        parts
    }
}
