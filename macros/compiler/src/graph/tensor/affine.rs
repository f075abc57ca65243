//! Reads the ids of a gather as address arithmetic.

use super::{Dim, Extent, Graph, Node, Op, renamed};
use crate::ir::Binary;
use crate::scalar::Prim;

/// `offset + Σ factor * dim.index()`, in wrapping `u32` arithmetic with scalar factors and offset.
pub(crate) struct Affine {
    pub terms: Vec<(Dim, Node)>,
    pub offset: Node,
}

/// Index expressions are short; the limit keeps a long shared one from taking exponential time.
const MAX_DEPTH: u32 = 12;

impl Graph {
    pub fn affine(&mut self, node: Node) -> Option<Affine> {
        self.affine_within(node, MAX_DEPTH)
    }

    fn affine_within(&mut self, node: Node, depth: u32) -> Option<Affine> {
        let info = self[node].clone();
        if info.data || !info.prim.is_integer() || matches!(info.prim, Prim::U8 | Prim::I8 | Prim::U16 | Prim::I16) {
            return None;
        }
        if info.dims.is_empty() {
            return Some(Affine { terms: Vec::new(), offset: self.cast(node, Prim::U32) });
        }
        let depth = depth.checked_sub(1)?;
        match (info.op, &info.operands[..]) {
            (Op::Index(dim), _) => Some(Affine { terms: vec![(dim, self.u32(1))], offset: self.u32(0) }),
            (Op::Cast(_), &[inner]) => self.affine_within(inner, depth),
            (Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b]) => {
                let (mut sum, right) = (self.affine_within(a, depth)?, self.affine_within(b, depth)?);
                sum.offset = self.binary(op, sum.offset, right.offset);
                for (dim, factor) in right.terms {
                    let earlier = sum.terms.iter().position(|term| term.0 == dim).unwrap_or_else(|| {
                        sum.terms.push((dim, self.u32(0)));
                        sum.terms.len() - 1
                    });
                    sum.terms[earlier].1 = self.binary(op, sum.terms[earlier].1, factor);
                }
                Some(sum)
            }
            (Op::Binary(Binary::Mul), &[a, b]) => {
                let (a, b) = (self.affine_within(a, depth)?, self.affine_within(b, depth)?);
                let (mut product, scale) = if a.terms.is_empty() { (b, a) } else { (a, b) };
                product.offset = match self.literal(product.offset) {
                    Some(0) => product.offset,
                    _ => self.mul(product.offset, scale.offset),
                };
                product.terms.iter_mut().for_each(|term| term.1 = self.mul(term.1, scale.offset));
                scale.terms.is_empty().then_some(product)
            }
            _ => None,
        }
    }

    /// As [`Graph::rename`], for ids that come from positions. It renames the positions themselves, so that the
    /// arithmetic on them stays in sight.
    pub fn rename_ids(&mut self, ids: Node, pairs: &[(Dim, Dim)]) -> Node {
        self.rename_ids_within(ids, pairs, MAX_DEPTH)
    }

    fn rename_ids_within(&mut self, node: Node, pairs: &[(Dim, Dim)], depth: u32) -> Node {
        let info = self[node].clone();
        match &info.op {
            Op::Index(dim) => self.position(renamed(*dim, pairs)),
            Op::Rename(earlier) => {
                let source = info.operands[0];
                let both = self[source].dims.iter().map(|&dim| (dim, renamed(renamed(dim, earlier), pairs)));
                self.rename_ids_within(source, &both.collect::<Vec<_>>(), depth)
            }
            op if op.is_elementwise() && depth > 0 && !info.dims.is_empty() => {
                let operands = info.operands.iter().map(|&operand| self.rename_ids_within(operand, pairs, depth - 1));
                let operands: Vec<Node> = operands.collect();
                self.elementwise(op.clone(), &operands, info.prim)
            }
            _ => self.rename(node, pairs),
        }
    }

    /// The dimensions along which neighbouring ids are probably close together, the longest first.
    pub fn close_dims(&self, ids: Node) -> Vec<Dim> {
        let mut dims = Vec::new();
        self.collect_close_dims(ids, MAX_DEPTH, &mut dims);
        dims.sort_by_key(|&dim| self.shortness(dim));
        dims
    }

    fn collect_close_dims(&self, node: Node, depth: u32, dims: &mut Vec<Dim>) {
        let info = &self[node];
        if depth == 0 || info.dims.is_empty() {
            return;
        }
        let is_size = |operand: &Node| matches!(self[*operand].op, Op::Len(_));
        match info.op {
            Op::Index(dim) if !dims.contains(&dim) => dims.push(dim),
            Op::Binary(Binary::Mul) if info.operands.iter().any(is_size) => {}
            _ if info.op.is_elementwise() => {
                let skipped = usize::from(info.op == Op::Select);
                info.operands[skipped..].iter().for_each(|&operand| self.collect_close_dims(operand, depth - 1, dims));
            }
            _ => {}
        }
    }

    /// Ranks the dimensions of a window. The count of windows is worked out from other sizes, and is
    /// long; their width is an argument's size, a scalar or a literal, and is short.
    pub fn shortness(&self, dim: Dim) -> u8 {
        match self[self.original(dim)].size {
            Extent::Computed(size) if self.reads_a_size(size, MAX_DEPTH) => 0,
            Extent::Axis | Extent::Leading => 1,
            Extent::Computed(_) => 2,
        }
    }

    fn reads_a_size(&self, node: Node, depth: u32) -> bool {
        let inside = |&operand| self.reads_a_size(operand, depth - 1);
        matches!(self[node].op, Op::Len(_)) || (depth > 0 && self[node].operands.iter().any(inside))
    }
}
