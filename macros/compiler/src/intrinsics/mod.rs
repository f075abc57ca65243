//! The table of float functions: one row holds all that the compiler knows about a function.
//!
//! To add a function, name it in [`Math`], add its row to [`table`], and its body, under the same name, to [`portable`].

mod portable;
mod table;
#[cfg(test)]
mod tests;

use std::cell::RefCell;

use table::row;

pub use crate::ir::Math;
use crate::ir::{Builder, Function, Ty, Value};
use crate::scalar::Num;

/// A language in which a function may have a spelling of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    Cuda,
    Wgsl,
    Hip,
    OpenCl,
    /// The spelling is a method of the runtime's vectors.
    Cpu,
}

/// How a back end computes a function for one type.
#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never stored")]
pub enum Implementation {
    /// The name of a function of the target language, with the same arguments.
    Native(&'static str),
    /// It may use other rows, but never its own, and never faults.
    Portable(Function),
    /// The runtime calls the `f64` method of this name on each lane. Only for `F64` on the CPU.
    EachLane,
}

/// How the CPU computes a function.
#[derive(Clone, Copy)]
enum Cpu {
    /// The vectors have a method of this name.
    Native,
    Portable,
    /// Portable for `f32`. The `f64` body is so long that calling the standard library is better.
    PortableF32,
}

/// How WGSL computes a function.
#[derive(Clone, Copy)]
enum Wgsl {
    Native(&'static str),
    Portable,
    /// Portable for `f64`, which Mesa's software driver rounds wrongly.
    NativeF32(&'static str),
}

/// A partial derivative, from the arguments and then the result.
type Partial = for<'a> fn(&[Num<'a>]) -> Num<'a>;

struct Row {
    /// For `f32`, and for `f64`.
    cuda: [&'static str; 2],
    wgsl: Wgsl,
    cpu: Cpu,
    /// Where division and square roots are correctly rounded, and on WGSL.
    ulps: [u32; 2],
    /// By each argument in turn. Those left out at the end are zero.
    partials: &'static [Partial],
}

impl Math {
    /// The CPU has one instruction for it.
    pub fn is_native_on_cpu(self) -> bool {
        matches!(row(self).cpu, Cpu::Native)
    }

    /// `ty` is `F32` or `F64`.
    pub fn implementation(self, dialect: Dialect, ty: Ty) -> Implementation {
        let row = row(self);
        match (dialect, row.wgsl, row.cpu) {
            (Dialect::Cuda, ..) => Implementation::Native(row.cuda[usize::from(ty == Ty::F64)]),
            // Their libraries promise less than our bounds, except where they promise an exact result.
            (Dialect::Hip, ..) if row.ulps[0] == 0 => self.implementation(Dialect::Cuda, ty),
            (Dialect::OpenCl, ..) if row.ulps[0] == 0 => Implementation::Native(row.cuda[1]),
            (Dialect::Hip | Dialect::OpenCl, ..) => self.implementation(Dialect::Wgsl, ty),
            (Dialect::Wgsl, Wgsl::Native(name), _) => Implementation::Native(name),
            (Dialect::Wgsl, Wgsl::NativeF32(name), _) if ty == Ty::F32 => Implementation::Native(name),
            (Dialect::Cpu, _, Cpu::Native) => Implementation::Native(self.name()),
            (Dialect::Cpu, _, Cpu::PortableF32) if ty == Ty::F64 => Implementation::EachLane,
            (Dialect::Wgsl | Dialect::Cpu, ..) => Implementation::Portable(portable::function(self, dialect, ty)),
        }
    }

    /// The most by which a result differs from the true one, in units in the last place of `f32` or
    /// `f64`. Zero means that it is correctly rounded.
    pub fn error_bound(self, dialect: Dialect) -> u32 {
        row(self).ulps[usize::from(dialect == Dialect::Wgsl)]
    }

    /// The partial derivative by argument number `by`, or `None` where it is zero everywhere.
    pub fn derivative(self, builder: &mut Builder, arguments: &[Value], result: Value, by: usize) -> Option<Value> {
        let partial = row(self).partials.get(by)?;
        let builder = RefCell::new(builder);
        let values: Vec<Num> = arguments.iter().chain([&result]).map(|&value| Num::plain(&builder, value)).collect();
        Some(partial(&values).value)
    }

    /// It is not flat along this argument.
    pub fn has_slope(self, by: usize) -> bool {
        by < row(self).partials.len()
    }
}
