//! The first values of variables, and lists in braces.

use std::iter::Peekable;
use std::slice::Iter;

use super::Translator;
use super::types::Type;
use super::value::Value;
use crate::Result;
use crate::syntax::Scalar::U32;
use crate::syntax::{Declaration, Expr, ExprKind, Written};

/// The most elements of an array whose values are written out.
const MAX_LISTED: i128 = 1 << 16;

type Items<'a> = Peekable<Iter<'a, Expr>>;

impl Translator<'_> {
    /// The first value of a variable, which has its type.
    pub fn initial(&mut self, declaration: &Declaration) -> Result<Value> {
        match (&declaration.ty, &declaration.value) {
            (Written::Auto, Some(value)) => self.value(value),
            (Written::Pointer(inner), Some(value)) if matches!(**inner, Written::Auto) => self.value(value),
            (Written::Array(inner, None), Some(Expr { kind: ExprKind::List(items), .. })) if !items.is_empty() => {
                let (inner, mut items, mut parts) = (self.resolve(inner)?, items.iter().peekable(), Vec::new());
                if matches!(inner, Type::Pointer(_) | Type::Void) {
                    return self.fail("an array of pointers cannot be translated; keep offsets into one array");
                }
                while items.peek().is_some() {
                    parts.push((self.part(&inner, &mut items)?, self.body.lines.len()));
                }
                let ty = Type::Array(inner.into(), Value::offset(parts.len() as i128).into());
                Ok(Value::array(&self.in_order(parts), ty))
            }
            (written, value) => match (self.resolve(written)?, value) {
                (Type::Void, _) => self.fail("a variable cannot be `void`"),
                (ty, Some(value)) => self.constructed(written, &ty, value),
                (ty, None) if matches!(written, Written::Vector(..)) => Ok(ty.zero()),
                (ty, None) => Ok(ty.unset()),
            },
        }
    }

    /// An [`initializer`](Self::initializer) for a type that is written out, which tells a `dim3` from a `uint3`.
    pub fn constructed(&mut self, written: &Written, ty: &Type, expr: &Expr) -> Result<Value> {
        let items = if let ExprKind::List(items) = &expr.kind { &items[..] } else { std::slice::from_ref(expr) };
        match (written, items) {
            (Written::Dim3 | Written::Vector(U32, 3), [] | [_] | [_, _]) => {
                let mut parts = Vec::new();
                for item in items {
                    let value = self.value(item)?;
                    if value.ty == *ty && items.len() == 1 {
                        return Ok(value);
                    }
                    parts.push((vec![self.convert(value, &Type::Scalar(U32))?], self.body.lines.len()));
                }
                let mut numbers = self.in_order(parts);
                numbers.resize(3, Value::integer(matches!(written, Written::Dim3).into(), U32));
                Ok(Value::array(&numbers, ty.clone()))
            }
            _ => self.initializer(ty, expr),
        }
    }

    pub fn initializer(&mut self, ty: &Type, expr: &Expr) -> Result<Value> {
        let ExprKind::List(items) = &expr.kind else {
            let operand = self.operand(expr)?;
            return self.read_as(operand, ty);
        };
        let is_zero =
            |part: &Expr| matches!(part.kind, ExprKind::List(_) | ExprKind::Integer(0, _) | ExprKind::Float(0.0, _));
        if !expr.any(&mut |part| !is_zero(part)) && !ty.has_triple() {
            return Ok(ty.zero());
        }
        let leaves = self.listed(ty, items)?;
        Ok(gathered(ty, leaves))
    }

    /// The elements of an array, or else the one value, that all these items make.
    fn listed(&mut self, ty: &Type, items: &[Expr]) -> Result<Vec<Value>> {
        let mut items = items.iter().peekable();
        let leaves = self.fill(ty, &mut items)?;
        items.next().map_or(Ok(leaves), |extra| crate::fail(extra.at, "this list has too many items"))
    }

    /// The same from as many items as it takes, since inner braces may be left out.
    fn fill(&mut self, ty: &Type, items: &mut Items) -> Result<Vec<Value>> {
        self.step(1)?;
        let parts = match ty {
            Type::Array(inner, len) => {
                match len.constant.filter(|_| ty.count().constant.is_some_and(|count| count <= MAX_LISTED)) {
                    Some(len) => vec![(**inner).clone(); len as usize],
                    None => {
                        return self
                            .fail(format!("an array with values must have a fixed length, of at most {MAX_LISTED}"));
                    }
                }
            }
            Type::Vector(U32, 3) if items.len() < 3 => {
                return self.fail("a `dim3` or a `uint3` needs all three numbers here, or its type before the braces");
            }
            &Type::Vector(scalar, len) => vec![Type::Scalar(scalar); len as usize],
            Type::Struct(record) => record.fields.iter().map(|field| field.1.clone()).collect(),
            _ => return Ok(vec![items.next().map_or_else(|| Ok(ty.zero()), |item| self.initializer(ty, item))?]),
        };
        let mut all = Vec::new();
        for part in &parts {
            let leaves = self.part(part, items)?;
            let leaves = if matches!(ty, Type::Array(..)) { leaves } else { vec![gathered(part, leaves)] };
            all.push((leaves, self.body.lines.len()));
        }
        let all = self.in_order(all);
        Ok(match ty {
            Type::Array(..) => all,
            Type::Struct(record) => vec![record.literal(all)],
            _ => vec![Value::array(&all, ty.clone())],
        })
    }

    /// The same for one element or field.
    fn part(&mut self, ty: &Type, items: &mut Items) -> Result<Vec<Value>> {
        match items.peek().copied() {
            Some(Expr { kind: ExprKind::List(own), .. }) => {
                items.next().map_or(Ok(Vec::new()), |_| self.listed(ty, own))
            }
            Some(item) if ty.scalar().is_none() && self.type_of(item)? == *ty => {
                items.next();
                Ok(vec![self.initializer(ty, item)?])
            }
            _ => self.fill(ty, items),
        }
    }

    /// The values of all parts, each [as it was](Self::held) when there were so many lines.
    fn in_order(&mut self, parts: Vec<(Vec<Value>, usize)>) -> Vec<Value> {
        let end = self.body.lines.len();
        let all = parts.into_iter().flat_map(|(values, lines)| values.into_iter().map(move |value| (value, lines)));
        let held = all.rev().map(|(value, lines)| if lines < end { self.held(value, lines) } else { value });
        Vec::from_iter(held).into_iter().rev().collect()
    }
}

fn gathered(ty: &Type, mut leaves: Vec<Value>) -> Value {
    leaves.pop_if(|_| !matches!(ty, Type::Array(..))).unwrap_or_else(|| Value::array(&leaves, ty.clone()))
}
