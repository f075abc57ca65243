//! The scalar functions that a graph applies to each element: methods of primitive types,
//! `#[kernel]` functions, and the derivatives of both.

use super::{Graph, Node, wide};
use crate::ir::{self, Binary, Builder, Function, Stmt};
use crate::scalar::{self, Output, Prim};

#[derive(Clone)]
pub(crate) struct Callee {
    pub function: Function,
    /// The same with the derivatives that are declared inside it, if there are any.
    pub declared: Option<Function>,
    pub results: Vec<Prim>,
    /// It is the method of this name, which the host can call too.
    pub is_method: bool,
    /// About how many simple operations one call takes.
    pub cost: u32,
    pub faults: bool,
}

/// The turns that a loop is assumed to take.
const TURNS: u32 = 16;

impl Callee {
    pub fn differentiable(&self) -> &Function {
        self.declared.as_ref().unwrap_or(&self.function)
    }
}

impl Graph {
    /// Equal keys mean equal functions.
    pub fn find_callee(&self, key: &str) -> Option<usize> {
        self.callee_keys.get(key).copied()
    }

    pub fn add_callee(&mut self, key: String, function: Function, results: Vec<Prim>) -> usize {
        let mut faults = false;
        for stmt in &function.body.block {
            // A loop may end only for the arguments that its branch lets through.
            stmt.walk(&mut |stmt| {
                faults |= matches!(stmt, Stmt::Check { .. } | Stmt::Loop { .. } | Stmt::Print { .. })
            });
        }
        let cost = cost(&function.body, &function.body.block);
        let results = results.into_iter().map(wide).collect();
        self.callee_keys.insert(key, self.callees.len());
        self.callees.push(Callee { function, declared: None, results, is_method: false, cost, faults });
        self.callees.len() - 1
    }

    /// A method or associated function of a computing type, if it gives numbers. It is built for the
    /// literals among the arguments, since `powi(2)` or `clamp(0.0, 1.0)` need no loop and no check.
    pub fn method(&mut self, prim: Prim, name: &str, arguments: &[Node]) -> Option<usize> {
        let literals: Vec<_> = arguments.iter().map(|&argument| self.literal(argument)).collect();
        let key = format!("{prim:?}.{name}{literals:?}");
        if let Some(callee) = self.find_callee(&key) {
            return Some(callee);
        }
        let method = scalar::method(prim, name)?;
        let results = match method.output {
            Output::One(result) => vec![result],
            Output::Pair(first, second) => vec![first, second],
            Output::Maybe(_) | Output::Bytes(_) => return None,
        };
        let mut builder = Builder::new(self.type_params.clone(), self.span);
        let inputs = method.params.iter().zip(literals).map(|(param, literal)| {
            let input = builder.input("x", param.ty());
            literal.map_or(input, |bits| builder.constant(param.ty(), bits))
        });
        let inputs: Vec<_> = inputs.collect();
        let values = method.build(&mut builder, &inputs);
        let function = Function { name: name.to_owned(), body: builder.finish(), results: values };
        let callee = self.add_callee(key, function, results);
        self.callees[callee].is_method = true;
        Some(callee)
    }
}

fn cost(body: &ir::Body, block: &[Stmt]) -> u32 {
    let each = block.iter().map(|stmt| {
        let inside = stmt.blocks().map(|inner| cost(body, inner)).fold(0, u32::saturating_add);
        match stmt {
            Stmt::Loop { .. } | Stmt::For { .. } => inside.saturating_mul(TURNS),
            Stmt::Define(value) => match body[*value].op {
                ir::Op::Math(..) => 14,
                ir::Op::Binary(Binary::Div | Binary::Rem, ..) => 6,
                _ => 1,
            },
            _ => inside,
        }
    });
    each.fold(0, u32::saturating_add)
}
