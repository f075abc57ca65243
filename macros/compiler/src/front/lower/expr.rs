//! Evaluates expressions, in Rust's order.

use super::val::{Func, Storage, Val};
use super::{Flow, Lowering};
use crate::front::hir::{Expr, ExprKind, GenericKind, Operator, Variant};
use crate::front::infer::Callee;
use crate::front::library::Family;
use crate::front::types::{Con, RangeKind, Type};
use crate::ir::{Binary, Builder, Size, Value};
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
        for _ in 0..self.instance().typed.derefs.get(&expr.id).copied().unwrap_or(0) {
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
            ExprKind::Negate(operand) => {
                self.unary(expr, operand, |prim| prim.is_float() || prim.is_signed_integer(), scalar::negate)
            }
            ExprKind::Not(operand) => self.unary(expr, operand, |prim| !prim.is_float(), scalar::not),
            ExprKind::Cast(operand, _) => {
                let (from, value) = self.number(operand)?;
                self.at(expr.span);
                let Some(to) = self.type_of(expr).prim() else {
                    return self.unsupported("only numbers can be converted");
                };
                self.cast(value, from, to)
            }
            ExprKind::Assign(place, value) => {
                let value = self.value(value)?;
                self.assign_to(place, value).map(|()| Val::UNIT)
            }
            ExprKind::Update(op, place, value) => {
                let (right, place) = (self.number(value)?, self.place(place)?);
                let left = self.scalar(place.clone())?;
                self.at(expr.span);
                let result = self.arithmetic(*op, left, right)?;
                self.assign(&place, &result).map(|()| Val::UNIT)
            }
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
            ExprKind::Index(base, index) => {
                let base = self.place(base).and_then(|base| self.array(base))?;
                let index = self.value(index)?;
                self.at(expr.span);
                self.index(&base, index, true)
            }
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
                let place = self.allocate(&Con::Array.of([ty.args[0].clone(), len]), "array")?;
                let array = self.array(place.clone())?;
                self.for_each_index(array.len, |this, index| {
                    let place = this.element(&array, index);
                    this.assign(&place, &element)
                })?;
                place.stored(Storage::Fresh)
            }
            ExprKind::Struct { fields, rest, .. } => {
                let given =
                    fields.iter().map(|field| Ok((&field.0, self.value(&field.1)?))).collect::<Flow<Vec<_>>>()?;
                let (rest, ty) = (rest.as_ref().map(|rest| self.place(rest)).transpose()?, self.type_of(expr));
                let mut values = Vec::new();
                for (name, _) in self.units.fields(&ty)? {
                    values.push(match (given.iter().find(|field| *field.0 == name), &rest) {
                        (Some(field), _) => field.1.clone(),
                        (None, Some(rest)) => self.field(rest.clone(), &name).and_then(|place| self.read(&place))?,
                        (None, None) => return self.invalid("a field is missing"),
                    });
                }
                Val::Group(ty.con, values)
            }
            ExprKind::Closure(closure) => self.closure(closure)?,
            _ => self.leaf(expr)?,
        })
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
            (ExprKind::Associated(..) | ExprKind::Linked(..) | ExprKind::Library(..), _) => match self.callee(expr)? {
                Callee::Scalar(owner, name) if ty.con != Con::Func => {
                    let Some((prim, bits)) = owner.prim().and_then(|prim| scalar::constant(prim, &name)) else {
                        return self.invalid("no such constant");
                    };
                    Val::number(prim, self.builder.constant(prim.ty(), bits))
                }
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

    /// A type parameter that may not be a float, and so has few operations.
    pub(super) fn is_any_element(&self, prim: Prim) -> bool {
        matches!(prim, Prim::Param(param) if !self.builder.body().type_params[usize::from(param)].float)
    }

    pub(super) fn needs_float<T>(&self) -> Flow<T> {
        self.unsupported("an entry point can do this with a type parameter only if it is bounded by `Float`")
    }

    fn cast(&mut self, value: Value, from: Prim, to: Prim) -> Flow<Val> {
        if from != to && (self.is_any_element(from) || self.is_any_element(to)) {
            // The library's `default` and `sum` start from a zero.
            let is_zero = self.builder.body().constant(value).is_some_and(|bits| bits as u32 & i32::MAX as u32 == 0);
            let from_library = self.instance().site.is_some() && matches!(from, Prim::U32 | Prim::F32);
            return if is_zero && from_library { self.filler(&to.into()) } else { self.needs_float() };
        }
        Ok(Val::number(to, scalar::cast(&mut self.builder, value, from, to)))
    }

    fn unary(
        &mut self,
        expr: &Expr,
        operand: &Expr,
        applies: fn(Prim) -> bool,
        build: fn(&mut Builder, Prim, Value) -> Value,
    ) -> Flow<Val> {
        let (prim, value) = self.number(operand)?;
        self.at(expr.span);
        match (self.is_any_element(prim), applies(prim)) {
            (true, _) => self.needs_float(),
            (false, true) => Ok(Val::number(prim, build(&mut self.builder, prim, value))),
            // rustc says so too, unless the type was assumed.
            (false, false) => Err(crate::diagnostics::Failure::rustc(
                expr.span,
                "nothing fixes the type of a constant here; give it a name with one first, as in `let value: i32 = CONSTANT;`",
            )
            .into()),
        }
    }

    fn binary(&mut self, expr: &Expr, operator: Operator, left: &Expr, right: &Expr) -> Flow<Val> {
        let truth = match operator {
            Operator::Arithmetic(op) => {
                let (left, right) = (self.number(left)?, self.number(right)?);
                self.at(expr.span);
                return self.arithmetic(op, left, right);
            }
            Operator::Compare(op) => {
                let (left, right) = (self.compared(left)?, self.compared(right)?);
                self.at(expr.span);
                self.compare(op, left, right)?
            }
            Operator::And | Operator::Or => {
                let first = self.number(left)?.1;
                self.short_circuit(first, operator == Operator::And, |this| Ok(this.number(right)?.1))?
            }
        };
        Ok(Val::number(Prim::Bool, truth))
    }

    /// A comparison borrows its operands, so only numbers are read at once.
    fn compared(&mut self, operand: &Expr) -> Flow<Val> {
        let place = self.place(operand)?;
        if matches!(place, Val::Scalar(..)) { self.read(&place) } else { Ok(place) }
    }

    fn arithmetic(&mut self, op: Binary, (prim, left): (Prim, Value), (other, right): (Prim, Value)) -> Flow<Val> {
        let applies = match op {
            Binary::Shl | Binary::Shr => prim.is_integer() && other.is_integer(),
            Binary::And | Binary::Or | Binary::Xor => prim == other && !prim.is_float(),
            _ => prim == other && prim != Prim::Bool,
        };
        if self.is_any_element(prim) && !matches!(op, Binary::Add | Binary::Sub | Binary::Mul) {
            return self.needs_float();
        }
        if !applies {
            return self.invalid("the operator does not apply to these types");
        }
        Ok(Val::number(prim, scalar::binary(&mut self.builder, op, prim, left, right)))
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

    /// An element or a sub-slice.
    pub(super) fn index(&mut self, array: &super::val::Array, index: Val, checked: bool) -> Flow<Val> {
        let Val::Group(Con::Range(kind), bounds) = index else {
            let index = self.position(index)?;
            if checked {
                self.builder.check_bounds(index, array.len);
            }
            return Ok(self.element(array, index));
        };
        let (start, mut end) = self.bounds(kind, bounds, array.len)?;
        let [start_val, len] = [start, array.len].map(|value| Val::number(Prim::Usize, value));
        if kind.inclusive {
            if checked {
                self.library(Family::Support, "check_last", vec![Val::number(Prim::Usize, end), len.clone()])?;
            }
            let one = self.builder.u32(1);
            end = self.builder.add(end, one);
        }
        if checked && (kind.start || kind.end) {
            self.library(Family::Support, "check_range", vec![start_val, Val::number(Prim::Usize, end), len])?;
        }
        let len = self.builder.sub(end, start);
        Ok(self.part(array, start, len))
    }

    /// The written bounds of a range of positions, with 0 and `len` for those left out.
    pub(super) fn bounds(&mut self, kind: RangeKind, mut bounds: Vec<Val>, len: Value) -> Flow<(Value, Value)> {
        let end = bounds.pop_if(|_| kind.end).map_or(Ok(len), |end| self.position(end))?;
        let zero = self.builder.u32(0);
        Ok((bounds.pop().map_or(Ok(zero), |start| self.position(start))?, end))
    }

    /// A `usize`.
    pub(super) fn position(&mut self, value: Val) -> Flow<Value> {
        match self.scalar(value)? {
            (Prim::Usize, value) => Ok(value),
            _ => self.invalid("expected a `usize`"),
        }
    }
}
