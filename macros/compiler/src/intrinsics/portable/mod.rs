//! The bodies of the functions that a target has no good spelling for.
//!
//! They live in `bodies/`, as plain Rust that the front end lowers and that the tests also compile
//! natively. One text serves both widths: `single.rs` and `double.rs` say what `Real` is, and give
//! the constants and series for it. A body keeps its bound whether or not products are fused, and
//! branches only around rare cases, since it runs on SIMD lanes.

mod fuse;
mod source;

use std::cell::RefCell;
use std::collections::HashMap;

use proc_macro2::Span;

use super::{Dialect, Math};
use crate::ir::{Block, Function, Space, Stmt, Ty};
use crate::{front, passes};

thread_local! {
    static LOWERED: RefCell<HashMap<(Math, Dialect, Ty), Function>> = RefCell::default();
}

pub(super) fn function(math: Math, dialect: Dialect, ty: Ty) -> Function {
    let key = (math, dialect, ty);
    let mut function = LOWERED.with_borrow(|lowered| lowered.get(&key).cloned()).unwrap_or_else(|| {
        let function = lower(math, dialect, ty);
        // Tokens die with the expansion that made them, so a function that holds some cannot be kept.
        if !function.body.memories.iter().any(|memory| matches!(memory.space, Space::Table { .. })) {
            LOWERED.with_borrow_mut(|lowered| lowered.insert(key, function.clone()));
        }
        function
    });
    // So do spans, but those can be replaced.
    let span = Span::call_site();
    function.body.values.iter_mut().for_each(|value| value.span = span);
    function.body.messages.clear();
    replace_spans(&mut function.body.block, span);
    function
}

fn lower(math: Math, dialect: Dialect, ty: Ty) -> Function {
    let source = source::gather(math.name(), dialect, ty);
    let mut function = front::lower_source(&source, math.name())
        .unwrap_or_else(|error| panic!("the body of `{}` is not in the kernel language: {error}", math.name()));
    passes::simplify_function(&mut function);
    if dialect == Dialect::Cpu {
        fuse::fuse(&mut function);
        passes::simplify_function(&mut function);
    }
    function
}

fn replace_spans(block: &mut Block, new: Span) {
    for stmt in block {
        if let Stmt::If { span, .. } | Stmt::For { span, .. } | Stmt::Store { span, .. } = stmt {
            *span = new;
        }
        stmt.blocks_mut().for_each(|inner| replace_spans(inner, new));
    }
}
