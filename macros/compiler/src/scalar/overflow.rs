//! The `wrapping_`, `checked_`, `overflowing_` and `saturating_` families of integer methods. Each
//! operation says once how it overflows, and the four forms follow from that.

use super::integer::{euclidean_quotient, euclidean_remainder, is_unsigned, width};
use super::operator::{division_overflows, require_divisor};
use super::{Method, Num, Output, Prim};
use crate::ir::Binary;

struct Outcome<'a> {
    wrapped: Num<'a>,
    overflowed: Num<'a>,
    /// If it overflowed, the true result lies below the type's range.
    downwards: Num<'a>,
}

/// The second parameter of an operation, which also says what types have the operation.
#[derive(Clone, Copy, PartialEq)]
enum Second {
    Absent,
    Same,
    /// Like `Same`, but zero faults as it does for this operator.
    Divisor(Binary),
    U32,
    /// The signed counterpart of an unsigned type.
    Signed,
    /// The unsigned counterpart of a signed type.
    Unsigned,
}

type Operation = for<'a> fn(Num<'a>, Num<'a>) -> Outcome<'a>;

/// The name, the second parameter, whether there is a saturating form, and the operation.
const OPERATIONS: [(&str, Second, bool, Operation); 16] = [
    ("add", Second::Same, true, add),
    ("sub", Second::Same, true, subtract),
    ("mul", Second::Same, true, multiply),
    ("pow", Second::U32, true, power),
    ("neg", Second::Absent, true, |a, _| subtract(a.literal(0), a)),
    ("abs", Second::Absent, true, |a, _| upwards(a.abs(), a.abs().lt(0))),
    ("shl", Second::U32, false, |a, n| upwards(a << n, n.ge(width(a.prim)))),
    ("shr", Second::U32, false, |a, n| upwards(a >> n, n.ge(width(a.prim)))),
    ("div", Second::Divisor(Binary::Div), true, |a, b| divide(a, b, |a, b| a.raw(Binary::Div, b))),
    ("rem", Second::Divisor(Binary::Rem), false, |a, b| divide(a, b, |a, b| a.raw(Binary::Rem, b))),
    ("div_euclid", Second::Divisor(Binary::Div), false, |a, b| {
        divide(a, b, |a, b| euclidean_quotient(a.raw(Binary::Div, b), a, b))
    }),
    ("rem_euclid", Second::Divisor(Binary::Rem), false, |a, b| {
        divide(a, b, |a, b| euclidean_remainder(a.raw(Binary::Rem, b), b))
    }),
    ("add_signed", Second::Signed, true, |a, b| mixed(add, a, b, b.lt(0))),
    ("sub_signed", Second::Signed, true, |a, b| mixed(subtract, a, b, b.ge(0))),
    ("add_unsigned", Second::Unsigned, true, |a, b| mixed(add, a, b, a.bool(false))),
    ("sub_unsigned", Second::Unsigned, true, |a, b| mixed(subtract, a, b, a.bool(true))),
];

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Wrapping,
    Checked,
    Overflowing,
    Saturating,
}

const FORMS: [(&str, Form); 4] = [
    ("wrapping_", Form::Wrapping),
    ("checked_", Form::Checked),
    ("overflowing_", Form::Overflowing),
    ("saturating_", Form::Saturating),
];

/// Every name that some type may have.
pub(super) fn names() -> impl Iterator<Item = String> {
    FORMS.iter().flat_map(|form| OPERATIONS.iter().map(|operation| format!("{}{}", form.0, operation.0)))
}

pub(super) fn method(prim: Prim, name: &str) -> Option<Method> {
    let (form, rest) = FORMS.iter().find_map(|&(prefix, form)| Some((form, name.strip_prefix(prefix)?)))?;
    let &(_, second, saturates, operation) = OPERATIONS.iter().find(|row| row.0 == rest)?;
    let needs_sign = rest == "abs" || name == "saturating_neg";
    if (form == Form::Saturating && !saturates) || (needs_sign && is_unsigned(prim)) {
        return None;
    }
    let params = match second {
        Second::Absent => vec![prim],
        Second::Same | Second::Divisor(_) => vec![prim, prim],
        Second::U32 => vec![prim, Prim::U32],
        Second::Signed if is_unsigned(prim) => vec![prim, prim.signed()],
        Second::Unsigned if !is_unsigned(prim) => vec![prim, prim.unsigned()],
        Second::Signed | Second::Unsigned => return None,
    };
    let output = match form {
        Form::Wrapping | Form::Saturating => Output::One(prim),
        Form::Checked => Output::Maybe(prim),
        Form::Overflowing => Output::Pair(prim, Prim::Bool),
    };
    Some(Method::new(name, params, output, move |arguments| {
        let (a, b) = (arguments[0], arguments[arguments.len() - 1]);
        if let Second::Divisor(op) = second
            && form != Form::Checked
        {
            require_divisor(op, b);
        }
        let Outcome { wrapped, overflowed, downwards } = operation(a, b);
        match (form, second) {
            (Form::Wrapping, _) => vec![wrapped.value],
            (Form::Checked, Second::Divisor(_)) => vec![(b.ne(0) & !overflowed).value, wrapped.value],
            (Form::Checked, _) => vec![(!overflowed).value, wrapped.value],
            (Form::Overflowing, _) => vec![wrapped.value, overflowed.value],
            (Form::Saturating, _) => {
                let limit = downwards.select(a.literal(prim.lowest()), prim.highest());
                vec![overflowed.select(limit, wrapped).value]
            }
        }
    }))
}

fn upwards<'a>(wrapped: Num<'a>, overflowed: Num<'a>) -> Outcome<'a> {
    Outcome { wrapped, overflowed, downwards: wrapped.bool(false) }
}

fn add<'a>(a: Num<'a>, b: Num<'a>) -> Outcome<'a> {
    let wrapped = a + b;
    if is_unsigned(a.prim) {
        return upwards(wrapped, wrapped.lt(a));
    }
    Outcome { wrapped, overflowed: ((a ^ wrapped) & (b ^ wrapped)).lt(0), downwards: b.lt(0) }
}

fn subtract<'a>(a: Num<'a>, b: Num<'a>) -> Outcome<'a> {
    let wrapped = a - b;
    if is_unsigned(a.prim) {
        return Outcome { wrapped, overflowed: a.lt(b), downwards: a.bool(true) };
    }
    Outcome { wrapped, overflowed: ((a ^ b) & (a ^ wrapped)).lt(0), downwards: b.gt(0) }
}

/// `b` has the other signedness. Where its top bit is set, reading it as `a`'s type moves it by one
/// whole range, which turns an overflow into none and none into one.
fn mixed<'a>(operation: Operation, a: Num<'a>, b: Num<'a>, downwards: Num<'a>) -> Outcome<'a> {
    let Outcome { wrapped, overflowed, .. } = operation(a, b.to(a.prim));
    Outcome { wrapped, overflowed: overflowed ^ b.to(a.prim.signed()).lt(0), downwards }
}

fn multiply<'a>(a: Num<'a>, b: Num<'a>) -> Outcome<'a> {
    let (wrapped, prim) = (a * b, a.prim);
    let overflowed = if prim.bits() < 32 {
        (a.wide() * b.wide()).ne(wrapped.wide())
    } else if is_unsigned(prim) {
        high_product(a, b).ne(0)
    } else {
        let high = high_product(a.to(prim.unsigned()), b.to(prim.unsigned())).to(prim);
        (high - a.lt(0).select(b, 0) - b.lt(0).select(a, 0)).ne(wrapped >> (width(prim) - 1))
    };
    Outcome { wrapped, overflowed, downwards: is_negative(a ^ b) }
}

/// The upper half of the full product of two unsigned numbers.
fn high_product<'a>(a: Num<'a>, b: Num<'a>) -> Num<'a> {
    const LOW: i128 = 0xFFFF_FFFF;
    if a.prim.bits() == 32 {
        return a.raw(Binary::MulHigh, b);
    }
    let first = (a >> 32) * (b & LOW) + (((a & LOW) * (b & LOW)) >> 32);
    let second = (a & LOW) * (b >> 32) + (first & LOW);
    (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32)
}

fn power<'a>(a: Num<'a>, exponent: Num<'a>) -> Outcome<'a> {
    let [wrapped, _, _, overflowed] = Num::iterate(
        [("power", a.literal(1)), ("base", a), ("exponent", exponent), ("overflowed", a.bool(false))],
        |[_, _, exponent, _]| exponent.ne(0),
        |[power, base, exponent, overflowed]| {
            let (product, square) = (multiply(power, (exponent & 1).ne(0).select(base, 1)), multiply(base, base));
            // The last square is never used.
            let overflowed = overflowed | product.overflowed | (square.overflowed & exponent.gt(1));
            [product.wrapped, square.wrapped, exponent >> 1, overflowed]
        },
    );
    Outcome { wrapped, overflowed, downwards: is_negative(a) & (exponent & 1).ne(0) }
}

/// `MIN / 1` gives the wrapped quotient and remainder of `MIN / -1`, which the IR leaves open.
fn divide<'a>(a: Num<'a>, b: Num<'a>, operation: fn(Num<'a>, Num<'a>) -> Num<'a>) -> Outcome<'a> {
    let overflowed = division_overflows(a, b);
    let divisor = if is_unsigned(a.prim) { b } else { overflowed.select(b.literal(1), b) };
    upwards(operation(a, divisor), overflowed)
}

fn is_negative(a: Num) -> Num {
    if is_unsigned(a.prim) { a.bool(false) } else { a.lt(0) }
}
