//! Evaluates the formula that tells whether a launch can skip its hoisted checks.
//!
//! The compiler reduces those checks to arithmetic on the grid, the scalars and the constants. A
//! number may be unknown, after an overflow for instance, and an unknown result proves nothing.

use crate::descriptor::Launch;

/// Gives one number. Scalars and specialization constants are read as their low 32 bits, unsigned.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Number(i64),
    Scalar(usize),
    SpecConstant(usize),
    Threads(usize),
    Groups(usize),
    GroupSize(usize),
    /// On the results of two earlier steps.
    Apply(Operator, u32, u32),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Sub,
    Mul,
    /// Rounds towards zero.
    Div,
    Rem,
    /// Divides by a positive number, rounding down.
    Floor,
    Min,
    Max,
    And,
    Or,
    Xor,
    /// These two mask the amount to 32 bits.
    Shl,
    Shr,
    /// 1 or 0.
    Less,
    /// Wraps the first into the 32-bit type whose least number is the second.
    Wrap,
    /// The second, if the first is not negative.
    Given,
    /// The larger of those that are known.
    Either,
}

/// Whether the last step gives a number that is not negative. `results` has room for each step.
pub fn holds(launch: &Launch<'_>, spec_constants: &[u64], steps: &[Step], results: &mut [Option<i64>]) -> bool {
    let low_bits = |bits: &u64| i64::from(*bits as u32);
    let mut last = None;
    for (position, &step) in steps.iter().enumerate() {
        last = match step {
            Step::Number(number) => Some(number),
            Step::Scalar(index) => launch.scalars.get(index).map(low_bits),
            Step::SpecConstant(index) => spec_constants.get(index).map(low_bits),
            Step::Threads(axis) => Some(launch.threads[axis].into()),
            Step::Groups(axis) => Some(launch.groups[axis].into()),
            Step::GroupSize(axis) => Some(launch.group_size[axis].into()),
            Step::Apply(operator, a, b) => apply(operator, results[a as usize], results[b as usize]),
        };
        results[position] = last;
    }
    last.is_some_and(|number| number >= 0)
}

fn apply(operator: Operator, a: Option<i64>, b: Option<i64>) -> Option<i64> {
    let (Some(a), Some(b)) = (a, b) else {
        return if matches!(operator, Operator::Either) { a.or(b) } else { None };
    };
    match operator {
        Operator::Add => a.checked_add(b),
        Operator::Sub => a.checked_sub(b),
        Operator::Mul => a.checked_mul(b),
        Operator::Div => a.checked_div(b),
        Operator::Rem => a.checked_rem(b),
        Operator::Floor => (b > 0).then(|| a.div_euclid(b)),
        Operator::Min => Some(a.min(b)),
        Operator::Max | Operator::Either => Some(a.max(b)),
        Operator::And => Some(a & b),
        Operator::Or => Some(a | b),
        Operator::Xor => Some(a ^ b),
        Operator::Shl => a.checked_mul(1 << (b & 31)),
        Operator::Shr => Some(a >> (b & 31)),
        Operator::Less => Some((a < b).into()),
        Operator::Wrap => b.checked_add((a.wrapping_sub(b) as u32).into()),
        Operator::Given => (a >= 0).then_some(b),
    }
}
