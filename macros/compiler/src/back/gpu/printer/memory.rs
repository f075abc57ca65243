//! Memory accesses. Local arrays and tables are alike in every language; the rest is the target's.

use proc_macro2::Span;

use super::literal::unsigned;
use super::values::Read;
use super::{Expr, Printer};
use crate::back::gpu::lower::contains;
use crate::back::gpu::target::Place;
use crate::back::gpu::template::{self, When, type_name};
use crate::ir::{Access, AtomicOp, Body, Memory, Size, Space, Stmt, Ty, Value};

impl Printer<'_> {
    pub fn memory_name(&self, memory: Memory) -> &str {
        &self.memories[memory.index()]
    }

    pub(super) fn declare_array(&mut self, memory: Memory) {
        let info = &self.body[memory];
        let (Space::Local { len }, Some(format)) = (&info.space, info.format) else {
            unreachable!("only local arrays are declared, and they have one format")
        };
        let name = self.namer.fresh(&info.name);
        let (ty, len) = match self.body.role(memory) {
            Some(role) => {
                (super::matrix::matrix_type(role), format!("${{number {}}}u * kn_TILES", template::number(*len)))
            }
            None => (type_name(format.ty()), template::local_len(*len, format.ty())),
        };
        self.line((self.syntax.array)(&name, &ty, &len) + ";");
        self.memories[memory.index()] = name;
    }

    pub(super) fn load(&mut self, access: Access) -> Expr {
        match self.body[access.memory].space {
            Space::Local { .. } => {
                let index = self.place(access, 1).index;
                Expr::tight(format!("{}[{index}]", self.memory_name(access.memory)))
            }
            Space::Table { .. } => {
                // An infinite entry must not become a constant expression.
                let mut index = self.operand(access.index);
                if self.body.constant(access.index).is_some() {
                    index = self.opaque(Ty::U32, index);
                }
                let entry = self.target.table_entry(self, access.memory, index);
                match access.format.ty() {
                    Ty::Bool => Expr::infix(entry, "!=", Expr::tight("0u")),
                    ty => self.bitcast(entry, unsigned(ty), ty),
                }
            }
            Space::Buffer { .. } | Space::Shared { .. } => {
                let place = self.place(access, 1);
                self.target.load(self, place, 1).remove(0)
            }
        }
    }

    pub(super) fn load_vector(&mut self, access: Access, values: &[Value], span: Span) {
        self.lines.span = Some(span);
        let place = self.place(access, values.len());
        for (&value, text) in values.iter().zip(self.target.load(self, place, values.len())) {
            if self.values.is_used(value) {
                self.bind(value, &text);
            }
        }
    }

    pub(super) fn store(&mut self, access: Access, values: &[Value], span: Span) {
        self.lines.span = Some(span);
        let place = self.place(access, values.len());
        let texts: Vec<_> = values.iter().map(|&value| self.root(value)).collect();
        self.settle(|read| read == Read::Memory);
        match self.body[access.memory].space {
            Space::Local { .. } | Space::Table { .. } => {
                self.line(format!("{}[{}] = {};", self.memory_name(access.memory), place.index, texts[0]));
            }
            Space::Buffer { .. } | Space::Shared { .. } => self.target.store(self, place, texts),
        }
    }

    pub(super) fn atomic(&mut self, value: Value, op: AtomicOp, access: Access) -> Option<Expr> {
        let place = self.place(access, 1);
        let operands =
            self.body[value].op.operands().into_iter().skip(1).map(|operand| self.operand(operand)).collect();
        self.settle(|read| read == Read::Memory);
        if access.format.size() == Some(8) {
            self.require("kn_atomic64", When::ALWAYS);
        }
        let result = self.target.atomic(self, op, place, operands);
        // The result of a store is unspecified, but it may be named.
        result.or_else(|| self.values.is_used(value).then(|| self.literal(access.format.ty(), 0)))
    }

    /// The index of a vector can be repeated.
    fn place(&mut self, access: Access, count: usize) -> Place {
        let mut index = if count > 1 { self.stable(access.index) } else { self.operand(access.index) };
        if let Some(first) = self.body.constant(access.index) {
            let is_surely_inside = match self.body[access.memory].space {
                Space::Buffer { .. } => true,
                Space::Shared { len } | Space::Local { len } | Space::Table { len, .. } => {
                    matches!(len, Size::Literal(len) if first + count as u64 <= len.into())
                }
            };
            if !is_surely_inside {
                index = self.opaque(Ty::U32, index);
            }
        }
        Place::new(access, index)
    }
}

pub(super) fn touches_writable_buffer(body: &Body, stmt: &Stmt) -> bool {
    contains(std::slice::from_ref(stmt), |inner| {
        inner
            .access(body)
            .is_some_and(|(access, _)| matches!(body[access.memory].space, Space::Buffer { writable: true, .. }))
    })
}
