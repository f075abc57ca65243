//! Turns each local array whose every index is a constant into variables, which the other passes see through.

use std::collections::HashMap;
use std::mem::take;

use crate::ir::{Block, Body, Format, Memory, Op, Size, Space, Stmt, ValueInfo, Variable, VariableInfo};

/// A longer array is a table, and its variables would only crowd the code.
const MAX_LEN: u32 = 16;

pub(crate) fn scalarize(body: &mut Body) {
    let lengths = body.memories.iter().enumerate().filter_map(|(index, info)| match (&info.space, info.format) {
        // A narrower float would round what is stored. The bytes that are stored always fit.
        (&Space::Local { len: Size::Literal(len @ ..=MAX_LEN) }, Some(format))
            if format.ty().format() == format || matches!(format, Format::I8 | Format::U8) =>
        {
            Some((Memory(index as u32), len))
        }
        _ => None,
    });
    let mut lengths: HashMap<Memory, u32> = lengths.collect();
    if lengths.is_empty() {
        return;
    }
    for stmt in &body.block {
        stmt.walk(&mut |stmt| {
            if let Stmt::Native { mut op, .. } = *stmt {
                op.visit_memories(|memory| _ = lengths.remove(memory));
            }
            let Some((access, count)) = stmt.access(body) else { return };
            let index = body.constant(access.index).filter(|_| count == 1);
            if index.zip(lengths.get(&access.memory)).is_none_or(|(index, &len)| index >= len.into()) {
                lengths.remove(&access.memory);
            }
        });
    }
    let mut block = take(&mut body.block);
    Scalarizer { body, lengths, firsts: HashMap::new() }.block(&mut block);
    body.block = block;
}

struct Scalarizer<'a> {
    body: &'a mut Body,
    lengths: HashMap<Memory, u32>,
    /// The variable of each array's first number. The others follow it.
    firsts: HashMap<Memory, u32>,
}

impl Scalarizer<'_> {
    fn block(&mut self, block: &mut Block) {
        for mut stmt in take(block) {
            stmt.blocks_mut().for_each(|inner| self.block(inner));
            let variable = stmt.access(self.body).and_then(|(access, _)| {
                Some(Variable(self.firsts.get(&access.memory)? + self.body.constant(access.index)? as u32))
            });
            match (&stmt, variable) {
                (&Stmt::DeclareArray(memory), _) if self.lengths.contains_key(&memory) => self.declare(memory, block),
                (&Stmt::Store { value, .. }, Some(variable)) => block.push(Stmt::Set(variable, value)),
                (&Stmt::Define(value), Some(variable)) => {
                    self.body[value].op = Op::Get(variable);
                    block.push(stmt);
                }
                _ => block.push(stmt),
            }
        }
    }

    fn declare(&mut self, memory: Memory, block: &mut Block) {
        let (name, Some(format)) = (self.body[memory].name.clone(), self.body[memory].format) else { return };
        let zero = ValueInfo { ty: format.ty(), op: Op::Const(0), name: None, span: proc_macro2::Span::call_site() };
        let zero = self.body.add_value(zero);
        self.firsts.insert(memory, self.body.variables.len() as u32);
        for index in 0..self.lengths[&memory] {
            block.push(Stmt::Declare(Variable(self.body.variables.len() as u32), zero));
            self.body.variables.push(VariableInfo { name: format!("{name}_{index}"), ty: format.ty() });
        }
    }
}
