//! The table of float functions: one row holds all that the compiler knows about a function.

use crate::ir::{Builder, Function, Ty, Value};

/// A float function whose arguments and result have one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Math {
    Floor,
    Ceil,
    Trunc,
    Round,
    RoundTiesEven,
    Sqrt,
    MulAdd,
    Copysign,
    Rem,
    Exp,
    Ln,
    Tanh,
}

/// A language in which a function may have a spelling of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Cuda,
    Wgsl,
    /// The spelling is a method of the runtime's vectors.
    Cpu,
}

/// How a back end computes a function for one type.
pub enum Implementation {
    /// The name of a function of the target language, with the same arguments.
    Native(&'static str),
    /// It may use other rows, but never its own, and never faults.
    Portable(Function),
    /// The runtime calls the `f64` method of this name on each lane. Only for `F64` on the CPU.
    EachLane,
}

impl Math {
    pub const ALL: &[Math] = &[Math::Floor];

    /// Its name as a Rust method.
    pub fn name(self) -> &'static str {
        "floor"
    }

    pub fn arity(self) -> usize {
        1
    }

    /// `ty` is `F32` or `F64`.
    pub fn implementation(self, _dialect: Dialect, _ty: Ty) -> Implementation {
        Implementation::Native(self.name())
    }

    /// The partial derivative by argument number `by`, or `None` where it is zero everywhere.
    pub fn derivative(self, _builder: &mut Builder, _arguments: &[Value], _result: Value, _by: usize) -> Option<Value> {
        None
    }
}
