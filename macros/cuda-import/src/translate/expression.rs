//! Expressions. Their effects become statements, which go before the one that uses the value.

use super::memory::{Place, Root, Space};
use super::types::Type;
use super::value::{Known, Value, is_comparison};
use super::{Id, Line, Symbol, Translator};
use crate::Result;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Expr, ExprKind, Written};

#[derive(Clone)]
pub(super) enum Operand {
    Value(Value),
    Place(Place),
}

impl Operand {
    pub fn ty(&self) -> &Type {
        match self {
            Operand::Value(value) => &value.ty,
            Operand::Place(place) => &place.ty,
        }
    }

    pub fn is_constant(&self) -> bool {
        matches!(self, Operand::Value(value) if value.known == Known::Constant)
    }
}

impl Translator<'_> {
    pub fn value(&mut self, expr: &Expr) -> Result<Value> {
        let operand = self.operand(expr)?;
        self.read(operand)
    }

    pub fn read(&mut self, operand: Operand) -> Result<Value> {
        match operand {
            Operand::Value(value) => Ok(value),
            Operand::Place(place) => self.load(place),
        }
    }

    pub fn read_as(&mut self, operand: Operand, ty: &Type) -> Result<Value> {
        let value = self.read(operand)?;
        self.convert(value, ty)
    }

    pub fn truth(&mut self, expr: &Expr) -> Result<Value> {
        let operand = self.operand(expr)?;
        self.read_as(operand, &Type::Scalar(Bool))
    }

    pub fn type_of(&mut self, expr: &Expr) -> Result<Type> {
        match &expr.kind {
            ExprKind::Type(written) => self.resolve(written),
            _ => Ok(self.capture(|translator| translator.operand(expr))?.1.ty().clone()),
        }
    }

    pub fn convert(&mut self, value: Value, ty: &Type) -> Result<Value> {
        match (&value.ty, ty) {
            (from, to) if from == to => Ok(value),
            (Type::Scalar(_), &Type::Scalar(to)) => Ok(value.convert(to)),
            (Type::Pointer(_), Type::Pointer(to)) => self.retype(value, (**to).clone()),
            (Type::Scalar(_), Type::Pointer(_)) if value.constant == Some(0) => Ok(ty.zero()),
            (Type::Pointer(_), Type::Scalar(Bool)) => match &value.root {
                _ if value.known < Known::Invariant => self.fail("a pointer that changes, or whose offset does, cannot be tested for null; test the kernel's parameter, and advance a copy"),
                Some(root) if root.space == Space::Tensor && !root.text.contains('[') => {
                    Ok(Value::new(format!("{}.is_empty()", root.text), ty.clone(), Known::Uniform).not())
                }
                root => Ok(Value::integer(root.is_some().into(), Bool)),
            },
            (from, to) => self.fail(format!("{} cannot be converted to {}", from.describe(), to.describe())),
        }
    }

    pub fn operand(&mut self, expr: &Expr) -> Result<Operand> {
        if let Some(done) = self.body.lockstep.results.get(&std::ptr::from_ref(expr)) {
            return Ok(done.clone());
        }
        let outer = std::mem::replace(&mut self.at, expr.at);
        let operand = self.evaluate(expr)?;
        let len = if let Operand::Value(value) = &operand { value.text.len() } else { 0 };
        self.step(1 + len / 256)?;
        self.at = outer;
        Ok(operand)
    }

    fn evaluate(&mut self, expr: &Expr) -> Result<Operand> {
        Ok(Operand::Value(match &expr.kind {
            &ExprKind::Integer(number, ty) => Value::integer(number, ty),
            &ExprKind::Float(number, ty) => Value::float(number, ty),
            ExprKind::Null => Type::Pointer(Type::Void.into()).zero(),
            ExprKind::String(_) => return self.fail("a string can be only an argument of `printf`"),
            ExprKind::Type(_) | ExprKind::List(_) => return self.fail("expected a value"),
            ExprKind::Name(name) => match self.lookup(name)? {
                Symbol::Constant(value) => value,
                Symbol::Variable(place) => return Ok(Operand::Place(place)),
                Symbol::Type(_) => return self.fail(format!("`{name}` is a type")),
            },
            ExprKind::Enumerator(definition, at) => self.enumeration(definition)?.1[*at].clone(),
            ExprKind::Member(base, name) => return self.operand(base).and_then(|base| self.field(base, name)),
            ExprKind::Index(base, index) => {
                let (base, lines, index) = (self.value(base)?, self.body.lines.len(), self.value(index)?);
                let base = self.held(base, lines);
                let pointer = self.advance(base, "+", index)?;
                return self.dereference(pointer).map(Operand::Place);
            }
            ExprKind::Unary("*", pointer) => {
                return self.value(pointer).and_then(|it| self.dereference(it)).map(Operand::Place);
            }
            ExprKind::Unary("&", place) => self.place(place).and_then(|place| self.address(place))?,
            ExprKind::Unary("sizeof", measured) => {
                let ty = self.type_of(measured)?;
                if matches!(ty.element(), Type::Group(_)) {
                    return self.fail("the size of a group cannot be translated");
                } else if !ty.is_measured() {
                    return self.fail("the size of a struct cannot be translated if it is packed, has an aligned field, or has an alignment that is no plain number");
                }
                let bytes = ty.count().times(&Value::offset(ty.element_bytes().into()));
                bytes.constant.map_or_else(|| bytes.cast(Type::Scalar(U64)), |bytes| Value::integer(bytes, U64))
            }
            ExprKind::Unary("length", array) => match self.type_of(array)? {
                Type::Array(_, len) if len.constant != Some(0) => {
                    len.constant.map_or_else(|| len.cast(Type::Scalar(I32)), |len| Value::integer(len, I32))
                }
                _ => return self.fail("a range-based `for` needs an array whose length is known"),
            },
            ExprKind::Unary("!", operand) => self.truth(operand)?.not(),
            ExprKind::Unary(sign, operand) => {
                let operands = [self.operand(operand)?];
                return self.operate(sign, operands.into());
            }
            ExprKind::Postfix(sign, target) => {
                let place = self.place(target).map(|place| self.pin(place))?;
                let old =
                    self.load(place.clone()).map(|old| self.spill(Value { known: Known::Nothing, ..old }, "old"))?;
                self.update(&place, sign, Operand::Value(Value::integer(1, I32)))?;
                old
            }
            ExprKind::Assign(sign, target, source) => return self.assign(sign, target, source, true),
            ExprKind::Binary(",", first, second) => return self.discard(first).and_then(|()| self.operand(second)),
            ExprKind::Binary(sign @ ("&&" | "||"), left, right) => self.logical(sign, left, right)?,
            ExprKind::Binary(sign, left, right) => {
                let mut left = self.operand(left)?;
                if !left.ty().is_class() {
                    left = Operand::Value(self.read(left)?);
                }
                let (lines, right) = (self.body.lines.len(), self.operand(right)?);
                // Only a shift has an order.
                let left = if *sign == "<<" || *sign == ">>" { self.held_operand(left, lines) } else { left };
                return self.operate(sign, vec![left, right]);
            }
            ExprKind::Choice(condition, then, otherwise) => {
                let condition = self.truth(condition)?;
                let (then, otherwise) = (self.capture(|it| it.value(then))?, self.capture(|it| it.value(otherwise))?);
                self.choice(condition, then, otherwise)?
            }
            ExprKind::Cast(Written::Reference(written), operand) => {
                let (ty, place) = (self.resolve(written)?, self.place(operand)?);
                return self.reinterpreted(place, ty);
            }
            ExprKind::Refer(written, operand) => match (self.resolve(written)?, self.operand(operand)?) {
                (ty, same) if ty == *same.ty() => return Ok(same),
                (ty, Operand::Place(place)) if ty.scalar().and(place.ty.scalar()).is_none() => {
                    return self.reinterpreted(place, ty);
                }
                (ty, other) => self.read_as(other, &ty)?,
            },
            ExprKind::Cast(Written::Void, operand) => self.discard(operand).map(|()| Type::Void.zero())?,
            ExprKind::Cast(written, operand) => {
                self.resolve(written).and_then(|ty| self.constructed(written, &ty, operand))?
            }
            ExprKind::Call(name, template, arguments) => return self.call(name, template, arguments),
        }))
    }

    fn reinterpreted(&mut self, place: Place, ty: Type) -> Result<Operand> {
        let pointer = self.address(place).and_then(|pointer| self.retype(pointer, ty))?;
        self.dereference(pointer).map(Operand::Place)
    }

    /// A place is [held](Self::held) by its offset.
    fn held_operand(&mut self, operand: Operand, lines: usize) -> Operand {
        match operand {
            Operand::Value(value) => Operand::Value(self.held(value, lines)),
            Operand::Place(place) => Operand::Place(Place { offset: self.held(place.offset.clone(), lines), ..place }),
        }
    }

    /// Only for its effects.
    pub fn discard(&mut self, expr: &Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Postfix(sign, target) => self
                .place(target)
                .and_then(|place| self.update(&place, sign, Operand::Value(Value::integer(1, I32))))
                .map(drop),
            ExprKind::Assign(sign, target, source) => {
                let outer = std::mem::replace(&mut self.at, expr.at);
                self.assign(sign, target, source, false).map(|_| self.at = outer)
            }
            ExprKind::Binary(",", first, second) => self.discard(first).and_then(|()| self.discard(second)),
            _ => self.operand(expr).map(drop),
        }
    }

    pub fn field(&mut self, base: Operand, name: &str) -> Result<Operand> {
        match base {
            Operand::Place(place) => self.member(place, name).map(Operand::Place),
            Operand::Value(value) => {
                if let Some(position) = super::builtin::component(&value, name) {
                    return Ok(Operand::Value(position));
                }
                let value = self.spill(Value { known: Known::Nothing, ..value }, "whole");
                match self
                    .member(Root::new(Id::TEMPORARY, value.text, &value.ty, Space::Local).place(value.ty), name)?
                {
                    array @ Place { ty: Type::Array(..), .. } => Ok(Operand::Place(array)),
                    other => self.load(other).map(Operand::Value),
                }
            }
        }
    }

    /// If the result `is_used`, it is the place as it was before the store.
    fn assign(&mut self, sign: &str, target: &Expr, source: &Expr, is_used: bool) -> Result<Operand> {
        // The right side comes first, so its value must outlast the left side's effects.
        let source_of = |translator: &mut Self| match &source.kind {
            ExprKind::List(_) => {
                translator.type_of(target).and_then(|ty| translator.initializer(&ty, source)).map(Operand::Value)
            }
            _ => translator.operand(source),
        };
        let (mut right, (effects, place)) = (source_of(self)?, self.capture(|translator| translator.place(target))?);
        if sign.is_empty() || !place.ty.is_class() {
            right = Operand::Value(self.read(right)?);
        }
        let lines = self.body.lines.len();
        self.body.lines.extend(effects);
        let right = self.held_operand(right, lines);
        let place = if is_used { self.pin(place) } else { place };
        if !sign.is_empty() {
            return self.update(&place, sign, right);
        }
        self.read_as(right, &place.ty).and_then(|value| self.store(&place, value)).map(|()| Operand::Place(place))
    }

    fn update(&mut self, place: &Place, sign: &str, right: Operand) -> Result<Operand> {
        let is_step = matches!(right, Operand::Value(Value { constant: Some(1), .. })) && place.ty.is_class();
        if is_step && ["+", "-"].contains(&sign) && !self.overloads(&format!("operator{sign}{sign}")).is_empty() {
            return self.fail(format!(
                "the file's own `{sign}{sign}` cannot be translated, or told from `{sign}= 1`; use a function"
            ));
        }
        let operands = vec![Operand::Place(place.clone()), right.clone()];
        if let Some(result) = self.operator(&format!("{sign}="), &operands)? {
            return Ok(result);
        }
        // A pointer that is taken to be fixed is translated again.
        self.touch(&place.root)?;
        let (old, right) = (self.load(place.clone())?, self.read(right)?);
        let new = self.binary(sign, old, right)?;
        self.convert(new, &place.ty).and_then(|new| self.store(place, new))?;
        // Where nothing was converted, Rust has the same compound assignment.
        let (text, last) = (place.text(), self.body.lines.last_mut());
        if let Some((rest, last)) =
            last.and_then(|last| Some((last.0.strip_prefix(&format!("{text} = {text} {sign} "))?.to_owned(), last)))
        {
            last.0 = format!("{text} {sign}= {rest}");
        }
        Ok(Operand::Place(place.clone()))
    }

    /// The file's own operator, or else C's.
    fn operate(&mut self, sign: &str, operands: Vec<Operand>) -> Result<Operand> {
        if let Some(result) = self.operator(sign, &operands)? {
            return Ok(result);
        }
        let mut values: Vec<Value> = operands.into_iter().map(|operand| self.read(operand)).collect::<Result<_>>()?;
        let first = values.remove(0);
        match values.pop() {
            Some(second) => self.binary(sign, first, second),
            None => self.unary(sign, first),
        }
        .map(Operand::Value)
    }

    fn unary(&mut self, sign: &str, value: Value) -> Result<Value> {
        let Some(ty) = value.ty.scalar().map(|ty| ty.common(ty)) else { return self.no_operator(sign, &[&value.ty]) };
        let value = value.convert(ty);
        Ok(match (sign, value.constant, value.float) {
            ("+", ..) => value,
            ("~", ..) if ty.is_float() => return self.fail("`~` needs an integer"),
            ("~", Some(number), _) => Value::integer(!number, ty),
            ("~", ..) => value.prefix("!"),
            (_, _, Some(number)) => Value::float(-number, ty),
            (_, None, _) if ty.is_signed() || ty.is_float() => value.prefix("-"),
            _ => Type::Scalar(ty).zero().operate("-", &value),
        })
    }

    pub fn binary(&mut self, sign: &str, left: Value, right: Value) -> Result<Value> {
        match (&left.ty, &right.ty) {
            (&Type::Scalar(a), &Type::Scalar(b)) => self.arithmetic(sign, [left, right], [a, b]),
            (Type::Pointer(_), Type::Scalar(_)) if sign == "+" || sign == "-" => self.advance(left, sign, right),
            (Type::Scalar(_), Type::Pointer(_)) if sign == "+" => self.advance(right, sign, left),
            (Type::Pointer(_), _) | (_, Type::Pointer(_)) => self.compare_pointers(sign, left, right),
            (a, b) => self.no_operator(sign, &[a, b]),
        }
    }

    fn arithmetic(&self, sign: &str, [left, right]: [Value; 2], [a, b]: [Scalar; 2]) -> Result<Value> {
        let is_shift = sign == "<<" || sign == ">>";
        if a.common(b).is_float() && (is_shift || "%&|^".contains(sign)) {
            return self.fail(format!("`{sign}` needs integers"));
        } else if is_shift {
            return Ok(left.convert(a.common(a)).operate(sign, &right.convert(U32)));
        }
        let result = left.convert(a.common(b)).operate(sign, &right.convert(a.common(b)));
        Ok(super::builtin::global_id(&result).unwrap_or(result))
    }

    fn compare_pointers(&mut self, sign: &str, left: Value, right: Value) -> Result<Value> {
        let is_null = |value: &Value| value.root.is_none() && value.constant == Some(0);
        if (sign == "==" || sign == "!=") && (is_null(&left) || is_null(&right)) {
            let is_some = self.convert(if is_null(&left) { right } else { left }, &Type::Scalar(Bool))?;
            return Ok(if sign == "==" { is_some.not() } else { is_some });
        }
        let [(root, ty), (other, _)] = [self.target(&left)?, self.target(&right)?];
        if !root.is(&other) {
            return self.two_arrays(&root, &other);
        }
        let distance =
            left.times(&Value::offset(1)).operate("-", &right.times(&Value::offset(1))).cast(Type::Scalar(I32));
        let [unit, bytes] = [&root.element, &ty]
            .map(|ty| ty.count().times(&Value::offset(ty.element_bytes().into())).cast(Type::Scalar(I64)));
        match sign {
            "-" if unit == bytes => Ok(distance.convert(I64)),
            "-" => Ok(distance.convert(I64).operate("*", &unit).operate("/", &bytes)),
            _ if is_comparison(sign) => Ok(distance.operate(sign, &Value::integer(0, I32))),
            _ => self.fail(format!("`{sign}` cannot take pointers")),
        }
    }

    /// A variable that later statements give its value.
    pub fn temporary(&mut self, name: &str, ty: &Type) -> Place {
        let name = self.local_name(name);
        self.line(format!("let mut {name}: {} = {};", ty.rust(), ty.zero().bare()));
        Root::new(Id::TEMPORARY, name, ty, Space::Local).place(ty.clone())
    }

    /// These statements, and then the store of their value.
    pub fn ending_in(&mut self, mut lines: Vec<Line>, result: &Place, value: Value) -> Result<Vec<Line>> {
        lines.extend(
            self.capture(|translator| if value.ty == Type::Void { Ok(()) } else { translator.store(result, value) })?.0,
        );
        Ok(lines)
    }

    fn logical(&mut self, sign: &str, left: &Expr, right: &Expr) -> Result<Value> {
        let left = self.truth(left)?;
        if let Some(truth) = left.constant {
            return if (truth != 0) == (sign == "&&") { self.truth(right) } else { Ok(left) };
        }
        let (effects, right) = self.capture(|translator| translator.truth(right))?;
        if effects.is_empty() {
            return Ok(left.operate(sign, &right));
        }
        let result = self.temporary("holds", &left.ty);
        self.store(&result, left)?;
        let lines = self.ending_in(effects, &result, right)?;
        self.braces(&format!("if {}{}", if sign == "&&" { "" } else { "!" }, result.text()), lines);
        self.load(result)
    }

    /// Each side has its effects and its value.
    pub fn choice(
        &mut self,
        condition: Value,
        then: (Vec<Line>, Value),
        otherwise: (Vec<Line>, Value),
    ) -> Result<Value> {
        let ty = match (&then.1.ty, &otherwise.1.ty) {
            (&Type::Scalar(a), &Type::Scalar(b)) if a != b => Type::Scalar(a.common(b)),
            _ if otherwise.1.root.is_some() && then.1.root.is_none() => otherwise.1.ty.clone(),
            (ty, _) => ty.clone(),
        };
        let (then, otherwise) = ((then.0, self.convert(then.1, &ty)?), (otherwise.0, self.convert(otherwise.1, &ty)?));
        if let Some(truth) = condition.constant {
            let (effects, value) = if truth != 0 { then } else { otherwise };
            self.body.lines.extend(effects);
            return Ok(value);
        }
        match (&then.1.root, &otherwise.1.root) {
            (Some(a), Some(b)) if !a.is(b) => return self.two_arrays(a, b),
            (Some(_), None) | (None, Some(_)) => {
                return self.fail("a pointer that is null only sometimes cannot be translated; test the kernel's parameter where the pointer is used");
            }
            _ if then.0.is_empty() && otherwise.0.is_empty() => return Ok(condition.choose(&then.1, &otherwise.1)),
            _ => {}
        }
        let result = self.temporary("chosen", &ty);
        let (then, otherwise) =
            (self.ending_in(then.0, &result, then.1)?, self.ending_in(otherwise.0, &result, otherwise.1)?);
        self.if_else(&condition, then, otherwise);
        self.load(result)
    }
}
