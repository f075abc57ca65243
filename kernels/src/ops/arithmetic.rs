//! The four operators, with NumPy's broadcasting.
//!
//! A graph lines operands up by name at build time, but these shapes are known only at run time. So
//! the host merges neighbouring axes that broadcast alike, and picks a graph for what is left.

use kernova::prelude::*;
use kernova::{AsView, Result};

use super::broadcast_to;
use crate::shape::{self, blame, refuse};

const ADD: u32 = 0;
const SUB: u32 = 1;
const MUL: u32 = 2;
const DIV: u32 = 3;
const NAMES: [&str; 4] = ["add", "sub", "mul", "div"];

graph! {
    /// `a + b`, with NumPy's broadcasting. A graph, whose operands have the same axes.
    #[launcher(broadcasting::<T, ADD>)]
    pub fn add<T: Float>(a: T[..], b: T[..]) -> T[..] {
        a + b
    }

    /// `a - b`, with NumPy's broadcasting. A graph, whose operands have the same axes.
    #[launcher(broadcasting::<T, SUB>)]
    pub fn sub<T: Float>(a: T[..], b: T[..]) -> T[..] {
        a - b
    }

    /// `a * b`, with NumPy's broadcasting. A graph, whose operands have the same axes.
    #[launcher(broadcasting::<T, MUL>)]
    pub fn mul<T: Float>(a: T[..], b: T[..]) -> T[..] {
        a * b
    }

    /// `a / b`, with NumPy's broadcasting. A graph, whose operands have the same axes.
    #[launcher(broadcasting::<T, DIV>)]
    pub fn div<T: Float>(a: T[..], b: T[..]) -> T[..] {
        a / b
    }
}

/// One axis of the result, and how far a step along it moves in each operand.
#[derive(Clone, Copy)]
struct Axis {
    size: u32,
    a: u32,
    b: u32,
}

fn broadcasting<T: Float, const OP: u32>(a: &impl AsView<T>, b: &impl AsView<T>) -> Result<Tensor<T>> {
    let name = NAMES[OP as usize];
    if a.shape() == b.shape() {
        return elementwise::<T, OP>(a, b).map_err(blame(name));
    }
    let Some(shape) = shape::broadcast(a.shape(), b.shape()) else {
        return refuse(name, "the shapes do not broadcast", &[("a", a.shape()), ("b", b.shape())]);
    };
    if shape.contains(&0) {
        return Tensor::zeros(a.device(), shape);
    }
    let (flat_a, flat_b) = (a.as_view().reshape([a.len()])?, b.as_view().reshape([b.len()])?);
    let result = match merged_axes(name, &shape, a.shape(), b.shape())?[..] {
        [] | [Axis { a: 1, b: 1, .. }] => elementwise::<T, OP>(&flat_a, &flat_b),
        [Axis { size: rows, b: 0, .. }, Axis { a: 1, b: 1, .. }] => {
            rowwise::<T, OP>(&flat_a.reshape([rows as usize, b.len()])?, &flat_b)
        }
        // `a` is whole, and `b` is one number, a column, or has a number for each channel.
        [Axis { size: inner, a: 1, b: 0 }]
        | [Axis { a: 1.., b: 1, .. }, Axis { size: inner, a: 1, b: 0 }]
        | [Axis { a: 1.., b: 0, .. }, Axis { a: 1.., b: 1, .. }, Axis { size: inner, a: 1, b: 0 }] => {
            let inner = inner as usize;
            columnwise::<T, OP>(&flat_a.reshape([a.len() / b.len() / inner, b.len(), inner])?, &flat_b)
        }
        ref axes if axes.len() <= 4 => {
            let mut padded = [Axis { size: 1, a: 0, b: 0 }; 4];
            padded[4 - axes.len()..].copy_from_slice(axes);
            let [i, j, k, l] = padded;
            strided::<T, OP>(&flat_a, &flat_b, i.size, j.size, k.size, l.size, i.a, j.a, k.a, l.a, i.b, j.b, k.b, l.b)
        }
        _ => elementwise::<T, OP>(&broadcast_to(a, &shape)?, &broadcast_to(b, &shape)?),
    };
    result.map_err(blame(name))?.reshape(shape)
}

fn merged_axes(name: &'static str, shape: &[usize], a: &[usize], b: &[usize]) -> Result<Vec<Axis>> {
    shape::narrow(name, &format!("the length of {shape:?}"), shape::count(shape))?;
    let (a, b) = (shape::strides(a, shape.len()), shape::strides(b, shape.len()));
    let mut axes: Vec<Axis> = Vec::new();
    for axis in (0..shape.len()).filter(|&axis| shape[axis] != 1) {
        let inner = Axis { size: shape[axis] as u32, a: a[axis] as u32, b: b[axis] as u32 };
        match axes.last_mut() {
            Some(outer) if (outer.a, outer.b) == (inner.a * inner.size, inner.b * inner.size) => {
                *outer = Axis { size: outer.size * inner.size, ..inner };
            }
            _ => axes.push(inner),
        }
    }
    Ok(axes)
}

#[kernel]
fn operate<T: Float, const OP: u32>(a: T, b: T) -> T {
    match OP {
        ADD => a + b,
        SUB => a - b,
        MUL => a * b,
        _ => a / b,
    }
}

graph! {
    fn elementwise<T: Float, const OP: u32>(a: T[..], b: T[..]) -> T[..] {
        operate::<T, OP>(a, b)
    }

    fn rowwise<T: Float, const OP: u32>(a: T[Rows, D], b: T[D]) -> T[Rows, D] {
        operate::<T, OP>(a, b)
    }

    fn columnwise<T: Float, const OP: u32>(a: T[Outer, Rows, Inner], b: T[Rows]) -> T[Outer, Rows, Inner] {
        operate::<T, OP>(a, b)
    }

    fn strided<T: Float, const OP: u32>(
        a: T[A], b: T[B],
        size_i: u32, size_j: u32, size_k: u32, size_l: u32,
        a_i: u32, a_j: u32, a_k: u32, a_l: u32,
        b_i: u32, b_j: u32, b_k: u32, b_l: u32,
    ) -> T[I, J, K, L] {
        let I = dim(size_i);
        let J = dim(size_j);
        let K = dim(size_k);
        let L = dim(size_l);
        let left = a.gather(A, I.index() * a_i + J.index() * a_j + K.index() * a_k + L.index() * a_l);
        let right = b.gather(B, I.index() * b_i + J.index() * b_j + K.index() * b_k + L.index() * b_l);
        operate::<T, OP>(left, right)
    }
}
