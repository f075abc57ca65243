//! Operators and casts, element by element.

use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{BinOp, ExprBinary, ExprCast, ExprMethodCall, UnOp};

use super::value::{Class, Tensor, Val};
use super::{Checker, Result, fail, fail_at, unwrapped};
use crate::graph::syntax::Declared;
use crate::graph::tensor::{Node, includes, lined_up, plain, wide};
use crate::ir::{Binary, Compare};
use crate::scalar::Prim;

enum Operator {
    Arithmetic(Binary),
    Assigning(Binary),
    Comparing(Compare),
    /// `&&` or `||`.
    Lazy(Binary),
}

impl Checker<'_> {
    pub(super) fn binary(&mut self, left: Val, binary: &ExprBinary) -> Result<Val> {
        let span = binary.op.span();
        let what = format!("`{}`", binary.op.to_token_stream());
        let Some(operator) = operator(&binary.op) else { return fail(span, "a graph cannot use this operator") };
        let right = match operator {
            Operator::Lazy(_) => self.in_branch(|checker| checker.expr(&binary.right))?,
            _ => self.expr(&binary.right)?,
        };
        match operator {
            Operator::Arithmetic(op) => self.arithmetic(op, left, right, what, span),
            Operator::Assigning(op) => {
                let value = self.arithmetic(op, left, right, what, span)?;
                self.assign(&binary.left, value, span)
            }
            Operator::Comparing(op) => {
                let both = self.unify(&[left, right], &what, span)?;
                let node = self.graph.compare(op, both[0].node, both[1].node);
                Ok(Val::Tensor(Tensor { node, prim: Prim::Bool, axes: self.line_up(&both, span)? }))
            }
            Operator::Lazy(op) => {
                let both = [self.coerce(left, Prim::Bool, &what, span)?, self.coerce(right, Prim::Bool, &what, span)?];
                let (a, b) = (both[0].node, both[1].node);
                self.graph.span = span;
                let node = if op == Binary::And { self.graph.and(a, b) } else { self.graph.or(a, b) };
                Ok(Val::Tensor(Tensor { node, prim: Prim::Bool, axes: self.line_up(&both, span)? }))
            }
        }
    }

    fn arithmetic(&mut self, op: Binary, left: Val, right: Val, what: String, span: Span) -> Result<Val> {
        if matches!(op, Binary::Shl | Binary::Shr) {
            let amount = match right {
                Val::Loose(loose) => self.settle(&loose, Prim::U32)?,
                other => self.tensor(other, span)?,
            };
            self.check_operands(op, amount.prim, &what, span)?;
            return self.combine(vec![left], what.clone(), span, move |checker, left| {
                checker.elementwise(op, &[left[0].clone(), amount.clone()], &what, span)
            });
        }
        self.combine(vec![left, right], what.clone(), span, move |checker, both| {
            checker.elementwise(op, both, &what, span)
        })
    }

    fn elementwise(&mut self, op: Binary, both: &[Tensor], what: &str, span: Span) -> Result<Tensor> {
        self.check_operands(op, both[0].prim, what, span)?;
        let axes = self.line_up(both, span)?;
        Ok(Tensor { node: self.graph.binary(op, both[0].node, both[1].node), prim: both[0].prim, axes })
    }

    fn check_operands(&self, op: Binary, prim: Prim, what: &str, span: Span) -> Result<()> {
        let fits = match op {
            Binary::Add | Binary::Sub | Binary::Mul => prim != Prim::Bool,
            Binary::And | Binary::Or | Binary::Xor => !prim.is_float(),
            Binary::Shl | Binary::Shr => prim.is_integer(),
            _ => prim.is_integer() || self.is_float(prim),
        };
        if fits { Ok(()) } else { self.misfit(what, prim, span) }
    }

    pub(super) fn misfit<T>(&self, what: &str, prim: Prim, span: Span) -> Result<T> {
        let name = self.graph.type_text(prim);
        let advice = match prim {
            Prim::Param(_) if !self.is_float(prim) => format!("add the bound `{name}: Float`"),
            _ => "convert it with `as`".to_owned(),
        };
        fail(span, format!("{what} does not apply to `{name}`; {advice}"))
    }

    /// `(left * right).sum(…)`, whose factors need not line up if both have the summed names.
    pub(super) fn product(&mut self, left: Val, product: &ExprBinary, sum: &ExprMethodCall) -> Result<Val> {
        let (span, right) = (product.op.span(), self.expr(&product.right)?);
        if matches!((&left, &right), (Val::Loose(_), Val::Loose(_))) {
            let value = self.arithmetic(Binary::Mul, left, right, "`*`".to_owned(), span)?;
            return self.method(value, sum);
        }
        let both = self.unify(&[left, right], "`*`", span)?;
        self.check_operands(Binary::Mul, both[0].prim, "`*`", span)?;
        let node: Node = self.graph.mul(both[0].node, both[1].node);
        let value = Tensor { node, prim: both[0].prim, axes: lined_up(both.iter().map(|factor| &factor.axes[..])) };
        let summed = if sum.args.is_empty() { value.axes.clone() } else { self.own_dims(&value, &sum.args)? };
        if !both.iter().all(|factor| includes(&factor.axes, &summed)) && self.line_up(&both, span).is_err() {
            let (left, right) = (self.shape(&both[0].axes), self.shape(&both[1].axes));
            let summed = self.shape(&summed);
            let advice = "if every pair is meant, use `broadcast`";
            return fail(
                span,
                format!("the factors are {left} and {right}, so they do not both have {summed}; {advice}"),
            );
        }
        self.method(Val::Tensor(value), sum)
    }

    pub(super) fn unary(&mut self, op: &UnOp, value: Val) -> Result<Val> {
        let (span, negates) = (op.span(), matches!(op, UnOp::Neg(_)));
        let what = if negates { "`-`" } else { "`!`" };
        self.combine(vec![value], what.to_owned(), span, move |checker, operand| {
            let Tensor { node, prim, axes } = operand[0].clone();
            let node = match negates {
                true if prim.is_signed_integer() || checker.is_float(prim) => checker.graph.neg(node),
                false if !prim.is_float() => checker.graph.not(node),
                _ => return checker.misfit(what, prim, span),
            };
            Ok(Tensor { node, prim, axes })
        })
    }

    pub(super) fn cast(&mut self, value: Val, cast: &ExprCast) -> Result<Val> {
        let span = cast.as_token.span;
        let to = plain(self.prim(&Declared::parse(&cast.ty)?.element)?);
        if to == Prim::Bool {
            return fail_at(&cast.ty, "nothing can be cast to `bool`; compare it with zero");
        }
        let tensor = match (value, unwrapped(&cast.expr)) {
            (Val::Loose(loose), syn::Expr::Path(path)) if loose.class == Class::Unknown && !self.is_bound(path) => {
                self.converted_constant(&path.path, to)?
            }
            (Val::Loose(loose), _) if loose.class == Class::Whole || (loose.class == Class::Float && to.is_float()) => {
                self.settle(&loose, if to.is_float() { to } else { Prim::I64 })?
            }
            (value, _) => self.tensor(value, span)?,
        };
        self.convert(tensor, to, span).map(Val::Tensor)
    }

    pub(super) fn convert(&mut self, tensor: Tensor, to: Prim, span: Span) -> Result<Tensor> {
        let is_opaque = |prim: &Prim| prim.is_float() && !self.is_float(*prim);
        if let Some(opaque) = [tensor.prim, to].into_iter().find(is_opaque).filter(|_| tensor.prim != to) {
            return self.misfit("`as`", opaque, span);
        }
        self.graph.span = span;
        let node = match self.graph.literal(tensor.node) {
            // A literal must not bring a 64-bit type into a kernel that has no other use for one.
            Some(bits) if tensor.prim == Prim::I64 && matches!(wide(to), Prim::U32 | Prim::I32) => {
                self.graph.constant(to, bits & u64::from(u32::MAX))
            }
            _ => self.graph.cast(tensor.node, to),
        };
        Ok(Tensor { node, prim: to, ..tensor })
    }
}

fn operator(op: &BinOp) -> Option<Operator> {
    use Operator::{Arithmetic, Assigning, Comparing, Lazy};
    Some(match op {
        BinOp::Add(_) => Arithmetic(Binary::Add),
        BinOp::Sub(_) => Arithmetic(Binary::Sub),
        BinOp::Mul(_) => Arithmetic(Binary::Mul),
        BinOp::Div(_) => Arithmetic(Binary::Div),
        BinOp::Rem(_) => Arithmetic(Binary::Rem),
        BinOp::BitAnd(_) => Arithmetic(Binary::And),
        BinOp::BitOr(_) => Arithmetic(Binary::Or),
        BinOp::BitXor(_) => Arithmetic(Binary::Xor),
        BinOp::Shl(_) => Arithmetic(Binary::Shl),
        BinOp::Shr(_) => Arithmetic(Binary::Shr),
        BinOp::AddAssign(_) => Assigning(Binary::Add),
        BinOp::SubAssign(_) => Assigning(Binary::Sub),
        BinOp::MulAssign(_) => Assigning(Binary::Mul),
        BinOp::DivAssign(_) => Assigning(Binary::Div),
        BinOp::RemAssign(_) => Assigning(Binary::Rem),
        BinOp::BitAndAssign(_) => Assigning(Binary::And),
        BinOp::BitOrAssign(_) => Assigning(Binary::Or),
        BinOp::BitXorAssign(_) => Assigning(Binary::Xor),
        BinOp::ShlAssign(_) => Assigning(Binary::Shl),
        BinOp::ShrAssign(_) => Assigning(Binary::Shr),
        BinOp::Eq(_) => Comparing(Compare::Eq),
        BinOp::Ne(_) => Comparing(Compare::Ne),
        BinOp::Lt(_) => Comparing(Compare::Lt),
        BinOp::Le(_) => Comparing(Compare::Le),
        BinOp::Gt(_) => Comparing(Compare::Gt),
        BinOp::Ge(_) => Comparing(Compare::Ge),
        BinOp::And(_) => Lazy(Binary::And),
        BinOp::Or(_) => Lazy(Binary::Or),
        _ => return None,
    })
}
