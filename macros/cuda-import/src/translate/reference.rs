//! Expressions as the variables that they stand for.

use std::rc::Rc;

use super::expression::Operand;
use super::memory::Place;
use super::types::Type;
use super::value::{Known, Value};
use super::{Symbol, Translator};
use crate::Result;
use crate::syntax::{Declaration, Expr, ExprKind};

impl Translator<'_> {
    pub fn place(&mut self, expr: &Expr) -> Result<Place> {
        match self.referent(expr)? {
            Operand::Place(place) => Ok(place),
            Operand::Value(_) => self.fail("this is a constant or a result, and not a variable"),
        }
    }

    /// Like an operand, but a `?:` of two variables is one too.
    pub fn referent(&mut self, expr: &Expr) -> Result<Operand> {
        match &expr.kind {
            ExprKind::Choice(condition, then, otherwise) => self.chosen(condition, [then, otherwise]),
            ExprKind::Member(base, name) => self.referent(base).and_then(|base| self.field(base, name)),
            ExprKind::Binary(",", first, second) => self.discard(first).and_then(|()| self.referent(second)),
            _ => self.operand(expr),
        }
    }

    fn chosen(&mut self, condition: &Expr, sides: [&Expr; 2]) -> Result<Operand> {
        let condition = self.truth(condition)?;
        let (then, otherwise) = (self.capture(|it| it.referent(sides[0]))?, self.capture(|it| it.referent(sides[1]))?);
        let is_plain = |place: &Place| place.is_native() && !matches!(place.ty, Type::Pointer(_) | Type::Array(..));
        match (&then.1, &otherwise.1, condition.constant) {
            (Operand::Place(a), Operand::Place(b), Some(truth)) if a.ty == b.ty => {
                let (effects, place) = if truth != 0 { then } else { otherwise };
                self.body.lines.extend(effects);
                Ok(place)
            }
            (Operand::Place(a), Operand::Place(b), None)
                if a.ty == b.ty
                    && is_plain(a)
                    && is_plain(b)
                    && a.unless.is_none()
                    && then.0.is_empty()
                    && otherwise.0.is_empty() =>
            {
                let condition = self.spill(Value { known: Known::Nothing, ..condition }, "is_first");
                let (first, second) = (self.pin_if(&condition, a), self.pin_if(&condition.not(), b));
                Ok(Operand::Place(Place { unless: Some(Rc::new((condition, second))), ..first }))
            }
            _ => {
                let mut read = |(mut effects, side): (Vec<_>, Operand)| -> Result<_> {
                    let (more, value) = self.capture(|it| it.read(side))?;
                    effects.extend(more);
                    Ok((effects, value))
                };
                let (then, otherwise) = (read(then)?, read(otherwise)?);
                self.choice(condition, then, otherwise).map(Operand::Value)
            }
        }
    }

    /// The index of a side that is not chosen may fault, so it is not computed.
    fn pin_if(&mut self, condition: &Value, place: &Place) -> Place {
        match place.offset.constant {
            Some(_) => place.clone(),
            None => self.pin(Place { offset: condition.choose(&place.offset, &Value::offset(0)), ..place.clone() }),
        }
    }

    /// A reference is its place. One to a mere value is a variable.
    pub fn refer(&mut self, declaration: &Declaration, ty: &Type, operand: Operand) -> Result<Symbol> {
        match operand {
            Operand::Place(place) if place.ty == *ty => Ok(Symbol::Variable(self.pin(place))),
            other if declaration.needs_variable() && !other.is_constant() => {
                self.fail(format!("`{}` must refer to one variable of its own type", declaration.name))
            }
            other => {
                let value = self.settle(|translator| translator.read_as(other, ty))?;
                self.variable(declaration, value, false)
            }
        }
    }
}
