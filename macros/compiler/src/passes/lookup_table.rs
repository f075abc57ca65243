//! Turns a long `match` or `if` chain whose arms only assign constants into a lookup in constant tables.
//!
//! The time that LLVM and shader compilers take grows with the square of such a chain's length. Keys that lie close
//! together index the tables directly, and others are found by a binary search.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::mem::{replace, take};

use proc_macro2::{Span, TokenStream};
use quote::quote;

use crate::ir::{Binary, Block, Body, Builder, Compare, MemoryInfo, Op, Size, Space, Stmt, Ty, Value, Variable};

/// A shorter chain is faster than a load.
const MIN_ARMS: usize = 16;
/// WebGPU may refuse a kernel whose own arrays and tables take more 32-bit words than this.
const MAX_WORDS: usize = 2048;

pub(super) fn lookup_table(body: &mut Body) {
    let mut block = take(&mut body.block);
    let mut builder = Builder::with_tables(take(body), Span::call_site());
    visit(&mut builder, &mut block);
    *body = Body { block, ..builder.finish() };
}

fn visit(builder: &mut Builder, block: &mut Block) {
    let (mut rest, mut skipped) = (VecDeque::from(take(block)), 0);
    while !rest.is_empty() {
        if skipped == 0 {
            let (chain, scanned) = Chain::scan(builder.body(), rest.make_contiguous());
            match chain.and_then(|chain| Some((Tables::new(builder.body(), &chain)?, chain))) {
                Some((tables, chain)) => rewrite(builder, &chain, &tables, &mut rest, block),
                None => skipped = scanned,
            }
        } else if let Some(mut stmt) = rest.pop_front() {
            stmt.blocks_mut().for_each(|inner| visit(builder, inner));
            block.push(stmt);
            skipped -= 1;
        }
    }
}

/// Moves the chain at the start of `rest` to `out`, as one lookup and one `if`.
fn rewrite(builder: &mut Builder, chain: &Chain, tables: &Tables, rest: &mut VecDeque<Stmt>, out: &mut Block) {
    let (mut tests, mut after) = (chain.arms.len() - usize::from(chain.has_default), None);
    while tests > 0 {
        match rest.pop_front() {
            Some(Stmt::If { otherwise, .. }) => {
                tests -= 1;
                if chain.exit.is_none() {
                    after.get_or_insert(replace(rest, otherwise.into()));
                }
            }
            // Later statements may use what the tests computed.
            other => out.extend(other),
        }
    }
    let mut otherwise = after.map_or_else(Block::new, |after| replace(rest, after).into());
    visit(builder, &mut otherwise);
    builder.span = chain.span;
    out.extend(builder.block(|builder| {
        let slot = tables.slot(builder, chain.key);
        let mut values = tables.columns.iter().map(|column| column.load(builder, slot)).collect::<Vec<_>>().into_iter();
        let sets = chain.variables.iter().zip(&mut values).map(|(&variable, value)| Stmt::Set(variable, value));
        let then = sets.chain(chain.exit.clone()).collect();
        let condition = values.next().unwrap_or_else(|| builder.bool(true));
        builder.push(Stmt::If { condition, then, otherwise, span: chain.span });
    }));
}

/// Tests of one 32-bit integer. Each arm assigns the same variables, and then either all take the same jump, or each
/// has the next test in its `else`.
struct Chain {
    key: Value,
    variables: Vec<Variable>,
    exit: Option<Stmt>,
    arms: Vec<Arm>,
    /// The last arm has no test.
    has_default: bool,
    span: Span,
}

struct Arm {
    keys: Vec<Interval>,
    constants: Vec<Value>,
}

/// It includes its start, and not its end.
type Interval = (i64, i64);

const ALL_KEYS: Interval = (i64::MIN, i64::MAX);

impl Chain {
    /// The chain at the start of some statements, and how many of them need no second look if it is not rewritten.
    fn scan(body: &Body, mut stmts: &[Stmt]) -> (Option<Chain>, usize) {
        let (mut tests, mut chain) = (Tests { body, key: None, reads: HashMap::new() }, None::<Chain>);
        let (mut scanned, mut tail) = (1, stmts);
        let total = stmts.len();
        while let [stmt, rest @ ..] = stmts {
            stmts = rest;
            if tests.pass_over(stmt) {
                scanned = if chain.is_none() { total - rest.len() } else { scanned };
                continue;
            }
            let Stmt::If { condition, then, otherwise, span } = stmt else { break };
            let Some((keys, key)) = tests.keys(*condition, 0).zip(tests.key) else { break };
            let Some((variables, _, exit)) = assignments(body, then) else { break };
            let chain =
                chain.get_or_insert(Chain { key, variables, exit, arms: Vec::new(), has_default: false, span: *span });
            let is_link =
                if chain.exit.is_some() { otherwise.is_empty() } else { chain.arms.is_empty() || rest.is_empty() };
            let Some(constants) = chain.constants(body, then).filter(|_| is_link) else { break };
            if chain.exit.is_some() || chain.arms.is_empty() {
                scanned = total - rest.len();
            }
            chain.arms.push(Arm { keys, constants });
            stmts = if chain.exit.is_some() { rest } else { otherwise };
            tail = stmts;
        }
        let chain = chain.filter(|chain| chain.arms.len() >= MIN_ARMS).map(|mut chain| {
            let default = chain.constants(body, tail).map(|constants| Arm { keys: vec![ALL_KEYS], constants });
            chain.has_default = default.is_some();
            chain.arms.extend(default);
            chain
        });
        (chain, scanned)
    }

    /// What a block assigns, if it has the shape of an arm.
    fn constants(&self, body: &Body, block: &[Stmt]) -> Option<Vec<Value>> {
        let (variables, constants, exit) = assignments(body, block)?;
        let leaves_alike = match (&exit, &self.exit) {
            (Some(Stmt::Break(a)), Some(Stmt::Break(b))) => a == b,
            (a, b) => a.is_none() && b.is_none(),
        };
        (leaves_alike && variables == self.variables).then_some(constants)
    }
}

/// The variables, their constants and the final `Break` of a block that holds nothing else.
fn assignments(body: &Body, block: &[Stmt]) -> Option<(Vec<Variable>, Vec<Value>, Option<Stmt>)> {
    let exit = block.last().filter(|last| matches!(last, Stmt::Break(_))).cloned();
    let sets = block[..block.len() - usize::from(exit.is_some())].iter().map(|stmt| match *stmt {
        Stmt::Set(variable, value) if bits(body, value).is_some() => Some((variable, value)),
        _ => None,
    });
    let (variables, constants) = sets.collect::<Option<_>>()?;
    Some((variables, constants, exit))
}

/// A constant as the entry of a table.
fn bits(body: &Body, value: Value) -> Option<TokenStream> {
    match body[value].op {
        _ if matches!(body[value].ty, Ty::Param(_)) => None,
        Op::Const(bits) => Some(quote!(#bits)),
        Op::SpecConstant(spec_constant) if !body[spec_constant].generic && body[spec_constant].input.is_none() => {
            Some(body[spec_constant].bits.clone())
        }
        _ => None,
    }
}

/// Reads the conditions of a chain.
struct Tests<'a> {
    body: &'a Body,
    key: Option<Value>,
    /// Each read of a variable within the chain, where none changes.
    reads: HashMap<Value, Variable>,
}

impl Tests<'_> {
    /// Whether a statement only computes, so that it may run whichever arm is taken.
    fn pass_over(&mut self, stmt: &Stmt) -> bool {
        let &Stmt::Define(value) = stmt else { return false };
        if let Op::Get(variable) = self.body[value].op {
            self.reads.insert(value, variable);
        }
        self.reads.contains_key(&value) || self.body[value].op.is_pure()
    }

    /// The keys for which a condition holds.
    fn keys(&mut self, condition: Value, depth: usize) -> Option<Vec<Interval>> {
        match self.body[condition].op {
            // Conditions may share parts, so the work could double with each level.
            _ if depth > 8 => None,
            Op::Binary(Binary::Or, a, b) => Some([self.keys(a, depth + 1)?, self.keys(b, depth + 1)?].concat()),
            Op::Binary(Binary::And, a, b) => match (&self.keys(a, depth + 1)?[..], &self.keys(b, depth + 1)?[..]) {
                ([a], [b]) => Some(vec![(a.0.max(b.0), a.1.min(b.1))]),
                _ => None,
            },
            Op::Compare(op, tested, limit) => {
                let limit = match (self.body[limit].ty, self.body.constant(limit)?) {
                    (Ty::I32, bits) => i64::from(bits as i32),
                    (Ty::U32, bits) => i64::from(bits as u32),
                    _ => return None,
                };
                let (key, (least, end)) = (*self.key.get_or_insert(tested), ALL_KEYS);
                let is_reread = self.reads.get(&key).is_some_and(|variable| self.reads.get(&tested) == Some(variable));
                (tested == key || is_reread).then(|| match op {
                    Compare::Eq => vec![(limit, limit + 1)],
                    Compare::Ne => vec![(least, limit), (limit + 1, end)],
                    Compare::Lt => vec![(least, limit)],
                    Compare::Le => vec![(least, limit + 1)],
                    Compare::Gt => vec![(limit + 1, end)],
                    Compare::Ge => vec![(limit, end)],
                })
            }
            _ => None,
        }
    }
}

struct Tables {
    index: Index,
    /// One for each variable, and then one that says whether any arm is taken, unless one always is.
    columns: Vec<Column>,
}

enum Index {
    /// A slot for each key from the first to the last. Those two also stand for the keys beyond them.
    Direct { first: i64, last: i64 },
    /// The least key of each slot, in ascending order.
    Search(Column),
}

struct Column {
    ty: Ty,
    entries: Vec<TokenStream>,
}

impl Tables {
    /// Gives nothing if they would be too large.
    fn new(body: &Body, chain: &Chain) -> Option<Tables> {
        let ty = body[chain.key].ty;
        let runs = runs(chain, if ty == Ty::I32 { i32::MIN.into() } else { 0 });
        let (first, last) = (*runs.keys().nth(1)? - 1, *runs.keys().last()?);
        let (index, arms): (_, Vec<Option<&Arm>>) = if last - first < 2 * runs.len() as i64 {
            let arm_of = |key| runs.range(..=key).next_back().and_then(|run| *run.1);
            (Index::Direct { first, last }, (first..=last).map(arm_of).collect())
        } else {
            let starts = runs.keys().map(|&start| u64::from(start as u32));
            let entries = starts.map(|start| quote!(#start)).collect();
            (Index::Search(Column { ty, entries }), runs.into_values().collect())
        };
        let column = |ty, entry: &dyn Fn(&Arm) -> Option<TokenStream>| Column {
            ty,
            entries: arms.iter().map(|arm| arm.and_then(entry).unwrap_or_else(|| quote!(0u64))).collect(),
        };
        let assigned = chain.variables.iter().enumerate();
        let assigned = assigned.map(|(at, &variable)| column(body[variable].ty, &|arm| bits(body, arm.constants[at])));
        let is_taken = arms.iter().any(Option::is_none).then(|| column(Ty::Bool, &|_| Some(quote!(1u64))));
        let columns: Vec<Column> = assigned.chain(is_taken).collect();

        let words = |ty: Ty, len: usize| len * if ty.format().size() == Some(8) { 2 } else { 1 };
        let old = body.memories.iter().map(|memory| match (&memory.space, memory.format) {
            (Space::Local { len: Size::Literal(len) } | Space::Table { len: Size::Literal(len), .. }, Some(format)) => {
                words(format.ty(), *len as usize)
            }
            _ => 0,
        });
        let starts = if matches!(index, Index::Search(_)) { arms.len() } else { 0 };
        let new = columns.iter().map(|column| words(column.ty, arms.len()));
        (old.chain(new).sum::<usize>() + starts <= MAX_WORDS).then_some(Tables { index, columns })
    }

    fn slot(&self, builder: &mut Builder, key: Value) -> Value {
        match &self.index {
            &Index::Direct { first, last } => {
                let [first, last] = [first, last].map(|end| builder.integer(builder.ty(key), end.into()));
                let raised = builder.binary(Binary::Max, key, first);
                let clamped = builder.binary(Binary::Min, raised, last);
                let offset = builder.sub(clamped, first);
                builder.cast(offset, Ty::U32)
            }
            Index::Search(starts) => {
                let (mut slot, mut len) = (builder.u32(0), starts.entries.len() as u32);
                while len > 1 {
                    let half = builder.u32(len / 2);
                    let middle = builder.add(slot, half);
                    let start = starts.load(builder, middle);
                    let is_later = builder.compare(Compare::Le, start, key);
                    (slot, len) = (builder.select(is_later, middle, slot), len - len / 2);
                }
                slot
            }
        }
    }
}

/// Cuts the keys of a type into runs that no test tells apart. Gives the start of each, and the first arm that takes it.
fn runs(chain: &Chain, least: i64) -> BTreeMap<i64, Option<&Arm>> {
    let ends = chain.arms.iter().flat_map(|arm| &arm.keys).flat_map(|keys| [keys.0, keys.1]);
    let mut open: BTreeSet<i64> = ends.chain([least]).filter(|key| (least..least + (1 << 32)).contains(key)).collect();
    let mut runs: BTreeMap<_, _> = open.iter().map(|&start| (start, None)).collect();
    for arm in &chain.arms {
        for &(start, end) in &arm.keys {
            while let Some(&run) = open.range(start..).next().filter(|&&run| run < end) {
                open.remove(&run);
                runs.insert(run, Some(arm));
            }
        }
    }
    runs
}

impl Column {
    fn load(&self, builder: &mut Builder, slot: Value) -> Value {
        let entries = &self.entries;
        let space = Space::Table { len: Size::Literal(entries.len() as u32), bits: quote!(&[#(#entries),*]) };
        let table = builder.memory(MemoryInfo {
            name: "arms".to_owned(),
            space,
            format: Some(self.ty.format()),
            atomic: false,
        });
        builder.load(builder.at(table, slot))
    }
}
