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

    fn place(&mut self, expr: &Expr) -> Result<Place> {
        match self.operand(expr)? {
            Operand::Place(place) => Ok(place),
            Operand::Value(_) => self.fail("this is a constant or a result, and not a variable"),
        }
    }

    pub fn convert(&mut self, value: Value, ty: &Type) -> Result<Value> {
        match (&value.ty, ty) {
            (from, to) if from == to => Ok(value),
            (Type::Scalar(_), &Type::Scalar(to)) => Ok(value.convert(to)),
            (Type::Pointer(_), Type::Pointer(to)) => self.retype(value, (**to).clone()),
            (Type::Scalar(_), Type::Pointer(_)) if value.constant == Some(0) => Ok(ty.zero()),
            (Type::Pointer(_), Type::Scalar(Bool)) => match &value.root {
                _ if value.known < Known::Invariant => self.fail("a pointer that changes cannot be tested for null"),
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
            ExprKind::Member(base, name) => return self.field(base, name),
            ExprKind::Index(base, index) => {
                let (base, index) = (self.value(base)?, self.value(index)?);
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
            ExprKind::Unary(sign, operand) => self.value(operand).and_then(|value| self.unary(sign, value))?,
            ExprKind::Postfix(sign, target) => {
                let place = self.place(target).map(|place| self.pin(place))?;
                let old =
                    self.load(place.clone()).map(|old| self.spill(Value { known: Known::Nothing, ..old }, "old"))?;
                self.update(&place, sign, Value::integer(1, I32))?;
                old
            }
            ExprKind::Assign(sign, target, source) => return self.assign(sign, target, source).map(Operand::Place),
            ExprKind::Binary(",", first, second) => return self.discard(first).and_then(|()| self.operand(second)),
            ExprKind::Binary(sign @ ("&&" | "||"), left, right) => self.logical(sign, left, right)?,
            ExprKind::Binary(sign, left, right) => {
                let (left, right) = (self.value(left)?, self.value(right)?);
                self.binary(sign, left, right)?
            }
            ExprKind::Choice(condition, then, otherwise) => self.choice(condition, [then, otherwise])?,
            ExprKind::Cast(Written::Reference(written), operand) => {
                let (ty, place) = (self.resolve(written)?, self.place(operand)?);
                let pointer = self.address(place).and_then(|pointer| self.retype(pointer, ty))?;
                return self.dereference(pointer).map(Operand::Place);
            }
            ExprKind::Cast(Written::Void, operand) => self.discard(operand).map(|()| Type::Void.zero())?,
            ExprKind::Cast(written, operand) => self.resolve(written).and_then(|ty| self.initializer(&ty, operand))?,
            ExprKind::Call(name, template, arguments) => self.call(name, template, arguments)?,
        }))
    }

    /// Only for its effects.
    pub fn discard(&mut self, expr: &Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Postfix(sign, target) => {
                self.place(target).and_then(|place| self.update(&place, sign, Value::integer(1, I32)))
            }
            ExprKind::Binary(",", first, second) => self.discard(first).and_then(|()| self.discard(second)),
            _ => self.operand(expr).map(drop),
        }
    }

    fn field(&mut self, base: &Expr, name: &str) -> Result<Operand> {
        match self.operand(base)? {
            Operand::Place(place) => self.member(place, name).map(Operand::Place),
            Operand::Value(value) => {
                if let Some(position) = super::builtin::component(&value, name) {
                    return Ok(Operand::Value(position));
                }
                let value = self.spill(Value { known: Known::Nothing, ..value }, "whole");
                self.member(Root::new(Id::TEMPORARY, value.text, &value.ty, Space::Local).place(value.ty), name)
                    .map(Operand::Place)
            }
        }
    }

    fn assign(&mut self, sign: &str, target: &Expr, source: &Expr) -> Result<Place> {
        if let ExprKind::List(_) = source.kind {
            let place = self.place(target)?;
            return self.initializer(&place.ty, source).and_then(|value| self.store(&place, value)).map(|()| place);
        }
        // The right side comes first, so its value must outlast the left side's effects.
        let (mut value, (effects, place)) = (self.value(source)?, self.capture(|translator| translator.place(target))?);
        if !effects.is_empty() && !value.is_simple() {
            value = self.spill(value, "right");
        }
        self.body.lines.extend(effects);
        if sign.is_empty() {
            self.convert(value, &place.ty).and_then(|value| self.store(&place, value))?;
        } else {
            self.update(&place, sign, value)?;
        }
        Ok(place)
    }

    fn update(&mut self, place: &Place, sign: &str, value: Value) -> Result<()> {
        if matches!(place.ty, Type::Vector(..) | Type::Struct(_)) {
            return self
                .operator(&format!("{sign}="), vec![Operand::Place(place.clone()), Operand::Value(value)])
                .map(drop);
        }
        // A pointer that is taken to be fixed is translated again.
        self.touch(&place.root)?;
        let new = self.load(place.clone()).and_then(|old| self.binary(sign, old, value))?;
        self.convert(new, &place.ty).and_then(|new| self.store(place, new))?;
        // Where nothing was converted, Rust has the same compound assignment.
        let (text, last) = (place.text(), self.body.lines.last_mut());
        if let Some((rest, last)) =
            last.and_then(|last| Some((last.0.strip_prefix(&format!("{text} = {text} {sign} "))?.to_owned(), last)))
        {
            last.0 = format!("{text} {sign}= {rest}");
        }
        Ok(())
    }

    fn unary(&mut self, sign: &str, value: Value) -> Result<Value> {
        let Some(ty) = value.ty.scalar().map(|ty| ty.common(ty)) else {
            return self.operator(sign, vec![Operand::Value(value)]);
        };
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
            _ => self.operator(sign, vec![Operand::Value(left), Operand::Value(right)]),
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

    fn choice(&mut self, condition: &Expr, sides: [&Expr; 2]) -> Result<Value> {
        let condition = self.truth(condition)?;
        let (then, otherwise) = (self.capture(|it| it.value(sides[0]))?, self.capture(|it| it.value(sides[1]))?);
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
                return self.fail("a pointer that is null only sometimes cannot be translated");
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
