//! Writes a program's kernels as Rust.
//!
//! A pointer is an array that is known here, and an offset that is known at run time. So a function that takes one is
//! inlined. How an array is declared depends on what is later done to it, so the whole file is translated again until
//! those [`Facts`] stop growing.

mod atomic;
mod builtin;
mod call;
mod declaration;
mod expression;
mod field;
mod group;
mod initializer;
mod kernel;
mod memory;
mod overload;
mod reference;
mod statement;
mod types;
mod value;
mod warp;

use std::collections::{HashMap, HashSet};
use std::mem::{replace, take};
use std::rc::Rc;

use self::memory::Place;
use self::statement::Target;
use self::types::Type;
use self::value::Value;
use crate::items::Program;
use crate::syntax::{Declaration, Enum, Name, Scalar};
use crate::{Error, Position, Result, fail};

/// The most expressions and types that one translation of a file visits, with its calls inlined.
const MAX_STEPS: usize = 400_000;
const MAX_PASSES: usize = 32;
const KEYWORDS: &str = "_ abstract as async await become box break const continue crate do dyn else enum extern false final fn for \
    gen if impl in let loop macro match mod move mut override priv pub ref return self Self static struct super trait true try type \
    typeof unsafe unsized use virtual where while yield";
/// What generated code and Kernova's expansion name. Some are only the starts of names.
const RESERVED: &str = "grid scalars slots attribute divisor barrier shared shared_slice local_slice kernel kernova graph bool \
    f16 bf16 f32 f64 i8 u8 i16 u16 i32 u32 i64 u64 usize isize Atomic Device Element Float NdSlice Tensor Option Some None Result \
    Ok Err BLOCK_X BLOCK_Y BLOCK_Z SHARED_BYTES";
const RESERVED_STARTS: [&str; 7] =
    ["staged", "global_id", "global_index", "local_id", "group_", "subgroup_", "Kernova"];

/// A line of Rust, and where it comes from.
pub(crate) struct Line(String, pub Position);

#[derive(Default)]
pub(crate) struct Output {
    pub lines: Vec<Line>,
    pub exports: Vec<String>,
    pub errors: Vec<Error>,
}

/// Tells variables and functions apart by the addresses of their declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Id(usize);

impl Id {
    const TEMPORARY: Id = Id(0);

    fn of(declaration: &Declaration) -> Id {
        Id(std::ptr::from_ref(declaration).addr())
    }

    /// The tensor behind a kernel's parameter, which is not the pointer itself.
    fn target_of(param: &Declaration) -> Id {
        Id(Id::of(param).0 + 1)
    }
}

#[derive(Default)]
struct Facts {
    written: HashSet<Id>,
    atomic: HashSet<Id>,
    /// A thread's own variables that are also seen as smaller numbers, with the unsigned type of that size.
    punned: HashSet<(Id, Scalar)>,
    /// Pointer variables that go from one struct of an array to another.
    roaming: HashSet<Id>,
    /// What each kernel keeps in dynamic shared memory that it declares as bytes.
    dynamic: HashMap<String, Type>,
}

#[derive(Clone)]
enum Symbol {
    Type(Type),
    Constant(Value),
    Variable(Place),
}

/// The Rust function that is being written.
#[derive(Default)]
struct Body {
    name: String,
    lines: Vec<Line>,
    /// What is declared first, such as shared memory.
    head: Vec<Line>,
    symbols: Vec<(Name, Symbol)>,
    /// The Rust names in scope, and those that stay so.
    live: Vec<String>,
    lasting: HashSet<String>,
    /// Where in `live` each open block starts.
    blocks: Vec<usize>,
    /// The names in the functions that wait for this one to be written. They would hide an item.
    waiting: HashSet<String>,
    labels: usize,
    /// The template's arguments of the function that is being inlined.
    instance: String,
    /// What is declared once for the whole kernel, or for each instance of a template.
    statics: HashMap<(Id, String), Place>,
    /// The variables outside the kernel that the launcher passes.
    passed: Vec<(Position, Place)>,
    dynamic: Option<Place>,
    targets: Vec<Target>,
    /// A loop's step is being translated, whose write to this counter does not count.
    stepping: Option<Id>,
    lockstep: warp::Lockstep,
}

struct Translator<'a> {
    program: &'a Program,
    facts: &'a mut Facts,
    at: Position,
    steps: usize,
    body: Body,
    output: Output,
    /// The names of the module's items.
    items: HashSet<String>,
    /// Nothing, while a global is being resolved.
    globals: HashMap<Name, Option<Symbol>>,
    records: Vec<(String, Type)>,
    /// The type and the values of each `enum` that depends on no template.
    enums: HashMap<*const Enum, Rc<(Scalar, Vec<Value>)>>,
    instances: HashMap<String, String>,
    /// The open calls, and for each whether it has deduced a type that may be `const`.
    calls: Vec<(Id, bool)>,
    has_warps: HashMap<Name, bool>,
}

pub(crate) fn module(program: &Program, name: &str) -> Output {
    let mut facts = Facts::default();
    let count = |facts: &Facts| {
        facts.written.len() + facts.atomic.len() + facts.punned.len() + facts.roaming.len() + facts.dynamic.len()
    };
    for _ in 0..MAX_PASSES {
        let known = count(&facts);
        let (at, body, output, items, globals, records, enums, instances, calls, has_warps) = Default::default();
        let facts = &mut facts;
        let mut translator = Translator {
            program,
            facts,
            at,
            steps: 0,
            body,
            output,
            items,
            globals,
            records,
            enums,
            instances,
            calls,
            has_warps,
        };
        translator.module(name);
        let (output, is_spent) = (translator.output, translator.steps > MAX_STEPS);
        if count(facts) == known || is_spent && !output.errors.is_empty() {
            return output;
        }
    }
    Output::failed(Error(Position::default(), "its variables depend on each other in too many steps".to_owned()))
}

/// A name of C as one that Rust takes.
pub(crate) fn identifier(name: &str) -> String {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    match name.starts_with(|letter: char| letter.is_ascii_digit()) {
        true => format!("_{name}"),
        false if KEYWORDS.split_whitespace().any(|keyword| keyword == name) => name + "_",
        false => name,
    }
}

fn snake_case(name: &str) -> String {
    let previous = [' '].into_iter().chain(name.chars());
    let parts =
        name.chars().zip(previous).map(|(letter, previous)| match letter.is_uppercase() && previous.is_lowercase() {
            true => format!("_{letter}"),
            false => letter.to_string(),
        });
    parts.collect::<String>().to_lowercase()
}

impl Output {
    pub fn failed(error: Error) -> Output {
        Output { errors: vec![error], ..Output::default() }
    }

    pub fn text(&self) -> String {
        let mut depth = 0usize;
        let indented = self.lines.iter().map(|Line(text, _)| {
            depth = depth.saturating_sub(text.starts_with('}').into());
            let line = format!("{}{text}\n", "    ".repeat(if text.is_empty() { 0 } else { depth.min(32) }));
            depth += usize::from(text.ends_with('{'));
            line
        });
        indented.collect()
    }
}

impl Translator<'_> {
    fn fail<T>(&self, reason: impl Into<String>) -> Result<T> {
        fail(self.at, reason)
    }

    fn step(&mut self, by: usize) -> Result<()> {
        self.steps += by;
        if self.steps > MAX_STEPS {
            self.fail("the file has too much code, once its calls are inlined")
        } else {
            Ok(())
        }
    }

    fn line(&mut self, text: impl Into<String>) {
        self.body.lines.push(Line(text.into(), self.at));
    }

    /// Keeps the lines that `write` adds out of the function.
    fn capture<T>(&mut self, write: impl FnOnce(&mut Self) -> Result<T>) -> Result<(Vec<Line>, T)> {
        let (outer, at) = (take(&mut self.body.lines), self.at);
        let result = write(self);
        self.at = at;
        Ok((replace(&mut self.body.lines, outer), result?))
    }

    /// The same for a block, whose names end with it.
    fn scoped(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<Vec<Line>> {
        let (symbols, live) = (self.body.symbols.len(), self.body.live.len());
        self.body.blocks.push(live);
        let (lines, ()) = self.capture(write)?;
        self.body.blocks.pop();
        self.body.symbols.truncate(symbols);
        self.body.live.truncate(live);
        Ok(lines)
    }

    fn braces(&mut self, opening: &str, lines: Vec<Line>) {
        self.line(format!("{opening} {{").trim_start());
        self.body.lines.extend(lines);
        self.line("}");
    }

    /// Like this name, but one that nothing in scope has.
    fn unused(&mut self, name: &str) -> String {
        let mut name = identifier(name);
        if RESERVED_STARTS.iter().any(|start| name.starts_with(start))
            || RESERVED.split_whitespace().any(|word| word == name)
        {
            name.insert_str(0, if name.starts_with(char::is_uppercase) { "Own" } else { "own_" });
        }
        self.steps += self.body.live.len() / 64;
        let taken: HashSet<&String> = self.body.live.iter().filter(|other| other.starts_with(&name)).collect();
        let is_free =
            |name: &String| !taken.contains(name) && !self.body.lasting.contains(name) && !self.items.contains(name);
        [name.clone()].into_iter().chain((2..).map(|number| format!("{name}_{number}"))).find(is_free).unwrap_or(name)
    }

    /// Kernova takes a name in capitals for a constant.
    fn local_name(&mut self, name: &str) -> String {
        let name = self.unused(&snake_case(if name.is_empty() { "unused" } else { name }));
        self.body.live.push(name.clone());
        name
    }

    fn item_name(&mut self, name: &str) -> String {
        let mut name = self.unused(name);
        while self.body.waiting.contains(&name) {
            name = self.unused(&format!("{name}_item"));
        }
        self.items.insert(name.clone());
        name
    }

    fn label(&mut self, name: &str) -> String {
        self.body.labels += 1;
        format!("'{}_{}", snake_case(name).trim_end_matches('_'), self.body.labels)
    }

    fn add_item(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.output.lines.extend([Line(String::new(), self.at)].into_iter().chain(lines));
    }
}
