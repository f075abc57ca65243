//! Asks for lines before a loop over consecutive numbers needs them. These are only hints, so a wrong
//! guess costs time and nothing else.

use super::loops::Counted;
use super::outline::operations;
use super::shape::Shape;
use super::writer::{Writer, emit};
use crate::ir::{Access, Binary, Block, Format, Op, Space, Stmt, Value};

/// A turn of this many operations takes about as long as fetching its numbers from main memory.
const HIDES_A_FETCH: u32 = 24;
/// How far into an index the outer loop's counter is sought.
const DEEPEST: u32 = 10;
/// How many parts of an index are searched for an id.
const MOST_PARTS: usize = 32;

/// A `for` loop that all lanes take together.
#[derive(Clone, Copy)]
pub(super) struct Outer {
    pub index: Value,
    pub bounds: [Value; 3],
}

/// How the loop over lanes that is being written may fetch. If it does, it has bound `loop_len`.
#[derive(Clone, Copy, Default)]
pub(super) struct Ahead {
    /// Along its own addresses.
    along: bool,
    /// It takes one block of a row.
    is_in_blocks: bool,
    /// For later turns of the loop that has this counter.
    across: Option<Value>,
}

impl Writer<'_> {
    /// Starts the body of a loop over lanes.
    pub fn look_ahead(&mut self, [start, end]: [Value; 2], body: &Block) {
        let place = if self.plan.is_cut || self.shapes.is_one_vector { "at.local[0]" } else { "0" };
        let outer = self.outer.filter(|_| !self.plan.is_cut);
        // A loop over one block of a row must look past the whole row.
        let whole = outer.filter(|outer| self.body[start].op.operands().contains(&outer.index));
        let (start, end, place) = whole.map_or((start, end, place), |outer| (outer.bounds[0], outer.bounds[1], "0"));
        let lines = outer.filter(|outer| whole.is_none() && self.body.constant(outer.bounds[2]) == Some(1));
        // A stencil reads each line many times, and would ask for it as often.
        let loads = self.most_loads(body);
        let (lines, along) = (lines.filter(|_| loads <= 2), operations(self.body, body) >= HIDES_A_FETCH * loads);
        self.ahead = Ahead { along, is_in_blocks: whole.is_some(), across: lines.map(|outer| outer.index) };
        if self.ahead.along || self.ahead.across.is_some() {
            emit!(self, "let loop_len = {}.wrapping_sub({}).wrapping_add({place});", self.kept(end), self.kept(start));
        }
    }

    /// Before a loop over rows that ids have picked, finds how far off those are that later ids pick.
    pub fn look_up_ahead(&mut self, Counted { index: counter, bounds: [start, end, _], body, .. }: Counted) {
        for (access, _) in body.iter().filter_map(|stmt| stmt.access(self.body)) {
            let is_row = self.is_run_of_buffer(access, self.shapes.value(access.index));
            let mut parts = vec![access.index];
            for at in 0..MOST_PARTS {
                parts.extend(
                    parts
                        .get(at)
                        .into_iter()
                        .flat_map(|&part| self.body[part].op.operands().to_vec())
                        .collect::<Vec<_>>(),
                );
            }
            parts.retain(|&part| self.shapes.is_uniform(part) && !self.body[part].op.is_free());
            let id = parts.iter().find_map(|&part| match self.body[part].op {
                Op::Load(ids) if ids.format == Format::U32 && self.is_input(ids) => Some((part, ids)),
                _ => None,
            });
            if let Some((id, ids)) = id.filter(|_| is_row && !self.is_cold && !self.plan.is_cut)
                && parts.iter().all(|part| *part < counter || self.hoisted.contains(part))
                && let Some(Some(rate)) = self.rate(access.index, id, DEEPEST)
                && self.looked_up.insert(access.index)
            {
                let (memory, [at, start, end]) =
                    (self.memory(ids.memory, ids.format), [ids.index, start, end].map(|it| self.kept(it)));
                let distance = format!("{memory}.distance_to_later({at}, u32::wrapping_sub({end}, {start}))");
                emit!(self, "let later{} = u32::wrapping_mul({distance}, {rate});", access.index.0);
            }
        }
    }

    /// The most vectors that a turn takes from one buffer, or one. Each needs its share of the work to hide its fetch.
    fn most_loads(&self, body: &Block) -> u32 {
        let mut loads = vec![0; self.body.memories.len()];
        for stmt in body {
            if let Stmt::Define(value) = *stmt
                && let Op::Load(access) = self.body[value].op
                && self.is_run_of_buffer(access, self.shapes.value(access.index))
            {
                loads[access.memory.index()] += 1;
            }
        }
        loads.into_iter().fold(1, u32::max)
    }

    fn is_run_of_buffer(&self, access: Access, shape: Shape) -> bool {
        shape == Shape::Linear(1) && matches!(self.body[access.memory].space, Space::Buffer { .. })
    }

    /// Pieces of a matrix's rows are too short for the processor to see the pattern, so a loop over such
    /// a piece fetches a later one. Any other fetches along its way, if it has work to do meanwhile.
    pub fn prefetch(&mut self, access: Access, memory: &str, index: &str, shape: Shape) {
        if !self.is_run_of_buffer(access, shape) {
            return;
        }
        if self.looked_up.contains(&access.index) {
            return emit!(self, "{memory}.prefetch::<S>(u32::wrapping_add({index}, later{}), 0);", access.index.0);
        }
        match self.ahead.across.and_then(|counter| self.rate(access.index, counter, DEEPEST)) {
            Some(Some(rate)) => emit!(self, "{memory}.prefetch::<S>({index}, lines_ahead(loop_len, {rate}));"),
            Some(None) => {}
            None if self.ahead.along => {
                emit!(self, "{memory}.prefetch::<S>({index}, lookahead(loop_len, {}));", self.ahead.is_in_blocks);
            }
            None => {}
        }
    }

    /// How far a value moves when `counter` rises by one: `Some(None)` if not at all, `None` if unknown.
    fn rate(&self, value: Value, counter: Value, depth: u32) -> Option<Option<String>> {
        let op = &self.body[value].op;
        if value == counter {
            return Some(Some("1u32".to_owned()));
        } else if value < counter || op.is_free() || *op == Op::Bound {
            return Some(None);
        }
        let &Op::Binary(op, a, b) = op else { return None };
        let depth = depth.checked_sub(1)?;
        Some(match (op, self.rate(a, counter, depth)?, self.rate(b, counter, depth)?) {
            (_, None, None) => None,
            (Binary::Add, Some(a), Some(b)) => Some(format!("Number::add({a}, {b})")),
            (Binary::Add | Binary::Sub, Some(rate), None) | (Binary::Add, None, Some(rate)) => Some(rate),
            (Binary::Mul, Some(rate), None) if self.shapes.is_uniform(b) => {
                Some(format!("Number::mul({rate}, {})", self.kept(b)))
            }
            (Binary::Mul, None, Some(rate)) if self.shapes.is_uniform(a) => {
                Some(format!("Number::mul({rate}, {})", self.kept(a)))
            }
            _ => return None,
        })
    }
}
