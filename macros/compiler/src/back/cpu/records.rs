//! Finds the accesses to small records, such as pixels, which the lanes can make as whole vectors. The stores that fill
//! a record are joined for that.

use proc_macro2::Span;

use super::shape::Shape;
use super::writer::{Writer, emit};
use crate::ir::{Access, Binary, Op, Stmt, Value};

/// The shuffles grow with the square of a record's length.
const LONGEST: u32 = 4;
/// How far into an index a loop's values are sought.
const DEEPEST: u32 = 4;

/// LLVM's time grows with the square of a basic block's length, so a branch that is never taken cuts a longer one.
const LONGEST_BASIC_BLOCK: usize = 200;

/// A store of one field.
#[derive(Clone, Copy)]
struct Field {
    access: Access,
    /// Its index, as a sum of a value and a constant.
    base: Value,
    offset: u32,
    value: Value,
    span: Span,
}

impl Writer<'_> {
    /// Writes statements in order, except that a field's store waits for the rest of its record.
    pub fn block<'s>(&mut self, stmts: impl IntoIterator<Item = &'s Stmt>) {
        let mut waiting: Vec<Field> = Vec::new();
        for (position, stmt) in (1usize..).zip(stmts) {
            if position.is_multiple_of(LONGEST_BASIC_BLOCK) {
                self.line("if opaque_here(0) != 0 { never() }");
            }
            let field = self.field(stmt);
            if !waiting.iter().all(|earlier| self.may_pass(earlier, stmt)) {
                self.store_apart(&mut waiting);
            }
            match field {
                Some(field) => {
                    waiting.push(field);
                    self.store_if_whole(&mut waiting, field);
                }
                None => self.stmt(stmt),
            }
        }
        self.store_apart(&mut waiting);
    }

    /// Whether a load picks its field out of whole vectors. That takes a branch, which would keep the optimiser from
    /// moving it out of a loop.
    pub fn loads_vectors(&self, access: Access) -> bool {
        self.record_len(access).is_some() && !(self.is_input(access) && self.is_same_each_turn(access.index, DEEPEST))
    }

    fn is_same_each_turn(&self, value: Value, depth: u32) -> bool {
        let Some(start) = self.turn_start else { return false };
        match self.body[value].op {
            Op::Binary(_, a, b) if value >= start => {
                depth > 0 && self.is_same_each_turn(a, depth - 1) && self.is_same_each_turn(b, depth - 1)
            }
            Op::Bound => false,
            ref op => value < start || op.is_free(),
        }
    }

    /// The length of the records of which each lane accesses a field.
    fn record_len(&self, access: Access) -> Option<u32> {
        match self.shapes.value(access.index) {
            Shape::Linear(len @ 2..=LONGEST) if !self.is_local(access) => Some(len),
            _ => None,
        }
    }

    fn field(&self, stmt: &Stmt) -> Option<Field> {
        let &Stmt::Store { access, value, span } = stmt else { return None };
        self.record_len(access)?;
        let (base, offset) = self.without_constant(access.index);
        Some(Field { access, base, offset, value, span })
    }

    pub fn without_constant(&self, mut index: Value) -> (Value, u32) {
        let mut offset = 0u32;
        while let Op::Binary(Binary::Add, a, b) = self.body[index].op
            && let Some(constant) = self.body.constant(b)
        {
            (index, offset) = (a, offset.wrapping_add(constant as u32));
        }
        (index, offset)
    }

    /// Whether a store can wait until after a statement. A failed check ends the launch, and poisons its results.
    fn may_pass(&self, field: &Field, stmt: &Stmt) -> bool {
        let is_apart = |access: Access| {
            let (base, offset) = self.without_constant(access.index);
            let distance = offset.wrapping_sub(field.offset).cast_signed().unsigned_abs();
            let is_other_field = (base, access.format) == (field.base, field.access.format)
                && self.record_len(access).is_some_and(|len| (1..len).contains(&distance));
            access.memory != field.access.memory || is_other_field
        };
        match *stmt {
            Stmt::Define(value) => match self.body[value].op {
                Op::Load(access) => is_apart(access),
                Op::Atomic(..) | Op::Collective(..) => false,
                _ => true,
            },
            Stmt::Store { access, .. } => is_apart(access),
            Stmt::Declare(..) | Stmt::Set(..) | Stmt::Check { .. } => true,
            _ => false,
        }
    }

    fn store_apart(&mut self, waiting: &mut Vec<Field>) {
        waiting.drain(..).for_each(|field| self.store(field.access, 0, field.value, field.span));
    }

    /// The fields that wait for one memory all differ and are less than a record apart, so it is enough to count them.
    fn store_if_whole(&mut self, waiting: &mut Vec<Field>, last: Field) {
        let is_own = |field: &Field| field.access.memory == last.access.memory;
        let mut fields: Vec<Field> = waiting.iter().copied().filter(is_own).collect();
        if self.record_len(last.access) != Some(fields.len() as u32) {
            return;
        }
        waiting.retain(|field| !is_own(field));
        fields.sort_by_key(|field| field.offset.wrapping_sub(last.offset).cast_signed());
        let (memory, first) = (self.memory(last.access.memory, last.access.format), self.kept(fields[0].access.index));
        let values: String = fields.iter().map(|field| self.numeric_vector(field.value) + ", ").collect();
        let sites: String = fields.iter().map(|field| self.site(field.access.memory, field.span) + ", ").collect();
        emit!(
            self,
            "{memory}.store_record::<S, _, {}>({}, {first}, [{values}], [{sites}]);",
            fields.len(),
            self.active()
        );
    }
}
