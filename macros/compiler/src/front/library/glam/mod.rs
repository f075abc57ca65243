//! The types of glam. The files beside this one are text, with their methods in the kernel language.
//!
//! Each file is the inside of one generic impl. A name that ends in `_3` is for three dimensions only, and a name in
//! capitals is a constant. One that starts with `_` is not glam's. `native` applies the scalar method of that name to each component.

use super::Family;
use crate::front::types::{Con, Glam, Type};
use crate::scalar::Prim;

/// What the name of a vector starts with, for each type of component.
const PREFIXES: [(&str, Prim); 5] =
    [("", Prim::F32), ("D", Prim::F64), ("I", Prim::I32), ("U", Prim::U32), ("B", Prim::Bool)];

pub(in crate::front) fn of(kind: Glam, prim: Prim, len: u64) -> Type {
    Con::Glam(kind).of([prim.into(), Con::Number(len).into()])
}

/// The type that has this name, or whose constructor function has.
pub(in crate::front) fn named(name: &str) -> Option<Type> {
    let vectors = PREFIXES.into_iter().flat_map(|(_, prim)| (2..=4).map(move |len| of(Glam::Vector, prim, len)));
    let matrices = (2..=4).map(|len| of(Glam::Matrix, Prim::F32, len));
    let is_it = |ty: &Type| self::name(ty).is_some_and(|own| own == name || own.to_lowercase() == name);
    let might_be = ["vec", "mat", "quat"].iter().any(|part| name.to_lowercase().contains(part));
    might_be.then(|| vectors.chain(matrices).chain([of(Glam::Quat, Prim::F32, 4)]).find(is_it))?
}

/// Whether kernels can use the type or function of glam that has this name.
pub(crate) fn has(name: &str) -> bool {
    named(name).is_some()
}

pub(in crate::front) fn name(ty: &Type) -> Option<String> {
    let (Con::Glam(kind), [component, Type { con: Con::Number(len), .. }]) = (ty.con, &ty.args[..]) else {
        return None;
    };
    let prefix = PREFIXES.iter().find(|row| Some(row.1) == component.prim())?.0;
    Some(match kind {
        Glam::Vector => format!("{prefix}Vec{len}"),
        Glam::Matrix => format!("Mat{len}"),
        Glam::Quat => "Quat".to_owned(),
    })
}

/// The library also writes `Vector<T, N>` and `Matrix<N>`.
pub(in crate::front) fn library_type(name: &str, arguments: impl FnOnce() -> Vec<Type>) -> Option<Type> {
    match name {
        "Vector" => Some(Con::Glam(Glam::Vector).of(arguments())),
        "Matrix" => Some(Con::Glam(Glam::Matrix).of([vec![Prim::F32.into()], arguments()].concat())),
        _ => named(name),
    }
}

/// All four, where the count is generic.
pub(in crate::front) fn fields(kind: Glam, args: &[Type]) -> Vec<(String, Type)> {
    let len = if let Con::Number(len) = args[1].con { len as usize } else { 4 };
    let field = |axis: char| match kind {
        Glam::Matrix => (format!("{axis}_axis"), Con::Glam(Glam::Vector).of(args)),
        Glam::Vector | Glam::Quat => (axis.to_string(), args[0].clone()),
    };
    "xyzw".chars().take(len).map(field).collect()
}

pub(in crate::front) fn has_method(ty: &Type, name: &str) -> bool {
    let (Con::Glam(kind), Some(Con::Number(len))) = (ty.con, ty.args.get(1).map(|len| len.con)) else { return false };
    kind.family().has(name)
        || kind.family().has(&format!("{name}_{len}"))
        || kind == Glam::Vector && swizzle(name).is_some()
}

/// The components that a method such as `zyx` picks.
pub(in crate::front) fn swizzle(name: &str) -> Option<Vec<usize>> {
    name.chars().map(|axis| "xyzw".find(axis)).collect::<Option<Vec<_>>>().filter(|axes| (2..=4).contains(&axes.len()))
}

/// The alignment that SIMD gives a type on the host, if any. The runtime asserts it.
pub(in crate::front) fn alignment(ty: &Type) -> u32 {
    if name(ty).is_some_and(|name| ["Vec4", "Mat2", "Mat4", "Quat"].contains(&&name[..])) { 16 } else { 1 }
}

impl Glam {
    pub(in crate::front) fn family(self) -> Family {
        match self {
            Glam::Vector => Family::Vector,
            Glam::Matrix => Family::Matrix,
            Glam::Quat => Family::Quat,
        }
    }

    /// The arguments of its impl, among those of the type.
    pub(in crate::front) fn generics(self, args: &[Type]) -> &[Type] {
        match self {
            Glam::Vector => args,
            Glam::Matrix => &args[1..],
            Glam::Quat => &[],
        }
    }

    /// What the type's constructor function calls.
    pub(in crate::front) fn constructor(self) -> &'static str {
        match self {
            Glam::Vector => "new",
            Glam::Matrix => "from_cols",
            Glam::Quat => "from_xyzw",
        }
    }
}
