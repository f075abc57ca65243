//! Evaluates expressions, in Rust's order.

use super::val::{Func, Storage, Val};
use super::{Flow, Lowering};
use crate::front::hir::{Constructor, Expr, ExprKind, GenericKind, Variant};
use crate::front::infer::Callee;
use crate::front::types::{Con, Trait, Type};
use crate::ir::{Size, Value};
use crate::scalar::{self, Prim};

impl Lowering<'_> {
    /// The value of an expression.
    pub(super) fn value(&mut self, expr: &Expr) -> Flow<Val> {
        let place = self.place(expr)?;
        if expr.is_place() { self.read(&place) } else { Ok(place) }
    }

    /// The number that an expression gives, behind any references.
    pub(super) fn number(&mut self, expr: &Expr) -> Flow<(Prim, Value)> {
        let place = self.place(expr)?;
        self.scalar(place)
    }

    /// The place that an expression names, or its value if it names none.
    pub(super) fn place(&mut self, expr: &Expr) -> Flow<Val> {
        let mut place = self.nested(expr.span, |this| this.evaluate(expr))?;
        let typed = &self.instance().typed;
        if !typed.mutated.is_empty() || !typed.derefs.is_empty() || !typed.overloaded_derefs.is_empty() {
            place = self.adjusted(expr, place)?;
        }
        Ok(place)
    }

    /// Does to the place of an expression what Rust does without a word.
    fn adjusted(&mut self, expr: &Expr, mut place: Val) -> Flow<Val> {
        let typed = self.instance().typed.clone();
        let is_mutated = typed.mutated.contains(&expr.id);
        if is_mutated && !expr.is_place() && !matches!(place, Val::Ref(_)) {
            place = self.own(place, "temporary")?;
        }
        for (references, ty) in typed.overloaded_derefs.get(&expr.id).into_iter().flatten() {
            place = (0..*references).try_fold(place, |place, _| self.deref(place))?;
            let (of, ty) = (Trait::Std(if is_mutated { "DerefMut" } else { "Deref" }), self.concrete(ty));
            place = if ty.con == Con::Ref {
                self.read(&place)?
            } else {
                self.call_impl(of, &[ty], vec![place.reference()])?
            };
        }
        for _ in 0..typed.derefs.get(&expr.id).copied().unwrap_or(0) {
            place = self.deref(place).and_then(|target| self.read(&target))?;
        }
        Ok(place)
    }

    /// Only dispatches, to keep the stack frame of deep expressions small.
    fn evaluate(&mut self, expr: &Expr) -> Flow<Val> {
        match &expr.kind {
            ExprKind::Local(local) => match self.frame().locals.get(local).cloned() {
                Some(place) => Ok(place),
                None => self.invalid("the variable has no value here"),
            },
            ExprKind::Binary(operator, left, right) => self.binary(expr, *operator, left, right),
            ExprKind::Call(callee, arguments) => self.call_expr(expr, callee, arguments),
            ExprKind::Method(call) => self.method(expr, call),
            ExprKind::Block(stmts, tail) => self.statements(stmts, tail.as_deref()),
            ExprKind::Labeled(target, body) => self.labeled(expr, *target, body),
            ExprKind::If(condition, then, otherwise) => self.branch(expr, condition, then, otherwise.as_deref()),
            ExprKind::Match(value, arms) => self.choose(expr, value, arms),
            ExprKind::Loop { target, condition, body } => self.repeat(expr, *target, condition.as_deref(), body),
            ExprKind::For(items, body) => self.for_each(expr, items, body),
            ExprKind::Break(target, value) => self.leave(*target, value.as_deref()),
            ExprKind::Continue(target) => self.next_turn(*target),
            ExprKind::Panic(message) => self.panic(expr, message),
            ExprKind::Print(message) => self.print(expr, message),
            _ => self.operation(expr),
        }
    }

    fn operation(&mut self, expr: &Expr) -> Flow<Val> {
        match &expr.kind {
            ExprKind::Negate(operand) | ExprKind::Not(operand) => self.unary_expr(expr, operand),
            ExprKind::Cast(operand, _) => self.cast_expr(expr, operand),
            ExprKind::Assign(place, value) => {
                let value = self.value(value)?;
                self.assign_to(place, value).map(|()| Val::UNIT)
            }
            ExprKind::Update(op, place, value) => self.compound(expr, *op, place, value),
            ExprKind::Borrow { mutable, place } => {
                let target = self.place(place)?;
                Ok(match (place.is_place(), mutable) {
                    (true, _) => target,
                    (false, true) => self.own(target, "temporary")?,
                    (false, false) => self.freeze(target, "temporary"),
                }
                .reference())
            }
            ExprKind::Deref(reference) => self.place(reference).and_then(|reference| self.deref(reference)),
            ExprKind::Field(base, name) => self.place(base).and_then(|base| self.field(base, name)),
            ExprKind::Index(base, index) => self.index_expr(expr, base, index),
            _ => self.aggregate(expr),
        }
    }

    fn aggregate(&mut self, expr: &Expr) -> Flow<Val> {
        Ok(match &expr.kind {
            ExprKind::Tuple(fields) => Val::Group(Con::Tuple, self.values(fields)?),
            ExprKind::Range(kind, bounds) => Val::Group(Con::Range(*kind), self.values(bounds)?),
            ExprKind::Array(elements) => {
                let elements = self.values(elements)?;
                self.at(expr.span);
                self.array_from(&self.type_of(expr).args[0], &elements)?
            }
            ExprKind::Repeat(element, len) => {
                let element = self.value(element)?;
                self.at(expr.span);
                // Inference does not tell lengths apart, so a written one is the one to trust.
                let ty = self.type_of(expr);
                let len = if len.con == Con::Infer { ty.args[1].clone() } else { self.written(len)? };
                self.filled(&Con::Array.of([ty.args[0].clone(), len]), |_| Ok(element.clone()))?
            }
            ExprKind::Struct { path, fields, rest } => {
                self.literal(&self.type_of(expr), path, fields, rest.as_deref())?
            }
            ExprKind::Closure(closure) => self.closure(closure)?,
            _ => self.leaf(expr)?,
        })
    }

    /// A new array, with a value from `element` for each of its elements.
    pub(super) fn filled(&mut self, ty: &Type, mut element: impl FnMut(&mut Self) -> Flow<Val>) -> Flow<Val> {
        let place = self.allocate(ty, "array")?;
        let array = self.array(place.clone())?;
        self.for_each_index(array.len, |this, index| {
            let (place, value) = (this.element(&array, index), element(this)?);
            this.assign(&place, &value)
        })?;
        Ok(place.stored(Storage::Fresh))
    }

    fn literal(&mut self, ty: &Type, path: &Constructor, fields: &[(String, Expr)], rest: Option<&Expr>) -> Flow<Val> {
        let given = fields.iter().map(|field| Ok((&field.0, self.value(&field.1)?))).collect::<Flow<Vec<_>>>()?;
        let rest = rest.map(|rest| self.place(rest)).transpose()?;
        let position = self.units.adt(ty)?.and_then(|unit| unit.adt().variant(&path.name));
        let mut values = Vec::new();
        for (name, _) in
            position.map_or_else(|| self.units.fields(ty), |position| self.units.variant_fields(ty, position))?
        {
            values.push(match (given.iter().find(|field| *field.0 == name), &rest) {
                (Some(field), _) => field.1.clone(),
                (None, Some(rest)) => self.field(rest.clone(), &name).and_then(|place| self.read(&place))?,
                (None, None) => return self.invalid("a field is missing"),
            });
        }
        self.construct(ty, position.unwrap_or(0), values)
    }

    fn leaf(&mut self, expr: &Expr) -> Flow<Val> {
        let ty = self.type_of(expr);
        let result = || ty.args.last().cloned().unwrap_or(Type::UNIT);
        Ok(match (&expr.kind, ty.prim()) {
            (ExprKind::Integer(number, _), Some(prim)) => Val::number(prim, self.integer(*number, prim)?),
            (ExprKind::Float(digits, _), Some(prim)) => {
                // Rounding the `f64` would round twice.
                let number = if prim == Prim::F32 { digits.parse::<f32>().map(f64::from) } else { digits.parse() };
                match (number, prim) {
                    (Ok(number), Prim::F32 | Prim::F64) => Val::number(prim, self.builder.float(prim.ty(), number)),
                    _ => return self.invalid("expected an `f32` or an `f64`"),
                }
            }
            (ExprKind::Bool(truth), _) => Val::number(Prim::Bool, self.builder.bool(*truth)),
            (ExprKind::Text(text), _) => Val::Text(text.as_str().into()),
            (ExprKind::SpecConstant(spec_constant), _) => self.spec_constant(*spec_constant)?,
            (ExprKind::ConstParam(index), _) => match self.instance().unit.declaration.generics[*index].kind {
                GenericKind::Const(prim) => {
                    Val::number(prim, self.const_value(&self.concrete(&Con::Generic(*index).into()), prim)?)
                }
                GenericKind::Type { .. } => return self.invalid("expected a constant"),
            },
            (ExprKind::Variant(Variant::None), _) => self.variant(Variant::None, &ty, Val::UNIT)?,
            (ExprKind::Variant(variant), _) => Val::func(Func::Variant(*variant, result())),
            (ExprKind::Either { path, .. }, _) if self.instance().typed.callees.contains_key(&path.id) => {
                self.leaf(path)?
            }
            (ExprKind::Either { spec_constant, .. }, _) => self.spec_constant(*spec_constant)?,
            (
                ExprKind::Associated(..)
                | ExprKind::Qualified(..)
                | ExprKind::Constructor(_)
                | ExprKind::Linked(..)
                | ExprKind::Library(..),
                _,
            ) => match self.callee(expr)? {
                Callee::Scalar(owner, name) if ty.con != Con::Func => {
                    let Some((prim, bits)) = owner.prim().and_then(|prim| scalar::constant(prim, &name)) else {
                        return self.invalid("no such constant");
                    };
                    Val::number(prim, self.builder.constant(prim.ty(), bits))
                }
                callee if ty.con != Con::Func => self.call_named(&callee, &ty, Vec::new())?,
                callee => Val::func(Func::Named(callee, result())),
            },
            _ => return self.invalid("this gives no value"),
        })
    }

    /// A type as the current function writes it, for this instance.
    pub(super) fn written(&self, ty: &Type) -> Flow<Type> {
        Ok(self.concrete(&self.units.declared(&self.instance().unit, ty)?))
    }

    pub(super) fn values(&mut self, exprs: &[Expr]) -> Flow<Vec<Val>> {
        exprs.iter().map(|expr| self.value(expr)).collect()
    }

    pub(super) fn array_from(&mut self, element: &Type, values: &[Val]) -> Flow<Val> {
        let first =
            self.allocate_in(super::layout::Home::Thread, element, "array", &[Size::Literal(values.len() as u32)])?;
        let place = self.array_of(first, Size::Literal(values.len() as u32), Storage::Live);
        let array = self.array(place.clone())?;
        for (position, value) in values.iter().enumerate() {
            let position = self.builder.u32(position as u32);
            let place = self.element(&array, position);
            self.assign(&place, value)?;
        }
        Ok(place.stored(Storage::Fresh))
    }

    pub(super) fn variant(&mut self, variant: Variant, ty: &Type, payload: Val) -> Flow<Val> {
        let present = matches!(variant, Variant::Some | Variant::Ok);
        let mut parts = vec![Val::number(Prim::Bool, self.builder.bool(present))];
        for (position, ty) in ty.args.iter().enumerate() {
            let is_payload = variant != Variant::None && (position == 0) == present;
            parts.push(if is_payload { payload.clone() } else { self.filler(ty)? });
        }
        Ok(Val::Group(ty.con, parts))
    }

    pub(super) fn integer(&mut self, number: i128, prim: Prim) -> Flow<Value> {
        let fits = match prim {
            Prim::Usize => u32::try_from(number).is_ok() || number < 0,
            Prim::Isize => i32::try_from(number).is_ok(),
            _ => true,
        };
        if !fits {
            return self
                .unsupported("`usize` and `isize` have 32 bits in a kernel, and this does not fit; use 64 bits");
        }
        let wide = self.builder.integer(Prim::I64.ty(), number);
        Ok(scalar::cast(&mut self.builder, wide, Prim::I64, prim))
    }

    fn assign_to(&mut self, target: &Expr, value: Val) -> Flow<()> {
        match (&target.kind, value) {
            (ExprKind::Discard, _) => Ok(()),
            (ExprKind::Tuple(targets), Val::Group(_, values)) if targets.len() == values.len() => {
                targets.iter().zip(values).try_for_each(|(target, value)| self.assign_to(target, value))
            }
            (ExprKind::Array(targets), Val::Array(array)) => {
                targets.iter().enumerate().try_for_each(|(position, target)| {
                    let position = self.builder.u32(position as u32);
                    let element = self.element(&array, position);
                    self.read(&element).and_then(|element| self.assign_to(target, element))
                })
            }
            (_, value) if target.is_place() => {
                let place = self.place(target)?;
                self.at(target.span);
                self.assign(&place, &value)
            }
            _ => self.unsupported("a kernel can assign to a place, or to a tuple or an array of places"),
        }
    }
}
