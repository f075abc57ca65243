//! What the printer must be told about a language.

use super::helpers::Helpers;
use super::library::Library;
use super::names::Names;
use super::printer::{Expr, Printer};
use super::template::When;
use crate::intrinsics::Dialect;
use crate::ir::{Access, AtomicOp, Axis, Format, Kernel, Memory, Ty};

/// A name and its type.
pub(super) type Parameter = (String, String);

/// The spellings of a language. Every language names its types as Rust does, converts with
/// `TYPE(value)`, and has the parameter block in scope as `kn_launch`.
pub(super) struct Syntax {
    pub dialect: Dialect,
    pub library: &'static Library,
    pub suffix: fn(Ty) -> &'static str,
    /// A function of the language that does what the library's helper of this stem does.
    pub native: fn(stem: &str, Ty) -> Option<&'static str>,
    /// These three give a declaration up to its end or its `=`.
    pub constant: fn(name: &str, ty: &str) -> String,
    pub variable: fn(name: &str, ty: &str) -> String,
    pub array: fn(name: &str, ty: &str, len: &str) -> String,
    /// The first line of a function, up to its brace.
    pub function: fn(name: &str, parameters: &[Parameter], result: Option<&str>) -> String,
    pub select: fn(condition: Expr, then: Expr, otherwise: Expr) -> Expr,
    /// The first line of a counted loop whose index must not wrap, up to its brace.
    pub careful_loop: fn(&mut Printer<'_>, index: &str, start: &str, end: &str, step: &str) -> String,
    /// What stands before a number of turns, on a line that has the next loop unrolled.
    pub unroll: Option<&'static str>,
    /// What stands before a value that is computed only for its effect.
    pub discard: &'static str,
    /// The type in which the library's `split` helpers give a value's bits.
    pub bits: &'static str,
    /// Helpers that report take this variable as their first argument: its name and its type.
    pub report_parameter: Option<(&'static str, &'static str)>,
    /// Collectives take this shared array as their last argument.
    pub scratch: Option<&'static str>,
    /// Signed overflow and division by zero have no effect beyond their result.
    pub integers_are_safe: bool,
    /// An overflow or a bad index among constants is an error, even in code that never runs.
    pub checks_constants: bool,
    pub has_goto: bool,
    pub has_line_directives: bool,
}

/// One kernel in one language.
pub(super) trait Target {
    fn syntax(&self) -> &'static Syntax;
    fn kernel(&self) -> &Kernel;
    fn names(&self) -> &Names;
    /// How a function names a memory that is not local.
    fn memory(&self, memory: Memory) -> String {
        self.names().memories[memory.index()].clone()
    }

    /// The whole template, around the statements of the entry point.
    fn module(&self, helpers: &mut Helpers, body: &str) -> String;

    /// How a scalar argument is read, unless it is a parameter of the entry point.
    fn input(&self, input: usize) -> Option<String>;
    /// The position of the group in its dispatch.
    fn dispatched_group(&self, axis: Axis) -> String;
    fn local_id(&self, axis: Axis) -> String;
    /// The thread's position in its group, with x fastest.
    fn local_index(&self, printer: &mut Printer<'_>) -> String {
        printer.require("kn_local_index", When::ALWAYS);
        "kn_local_index()".to_owned()
    }
    fn subgroup_size(&self) -> &'static str;
    /// The statements of a barrier, which orders buffer accesses too if `buffers` is set.
    fn barrier(&self, buffers: bool) -> &'static [&'static str];

    /// The bits of one entry of a table.
    fn table_entry(&self, printer: &mut Printer<'_>, table: Memory, index: Expr) -> Expr {
        Expr::tight(format!("{}[{index}]", printer.memory_name(table)))
    }

    /// Reads `count` consecutive numbers of a buffer or of shared memory.
    fn load(&self, printer: &mut Printer<'_>, place: Place, count: usize) -> Vec<Expr>;
    fn store(&self, printer: &mut Printer<'_>, place: Place, values: Vec<Expr>);
    /// `operands` are the operation's own, in order. A store prints itself, and gives nothing.
    fn atomic(&self, printer: &mut Printer<'_>, op: AtomicOp, place: Place, operands: Vec<Expr>) -> Option<Expr>;
}

/// An [`Access`] whose index has been printed.
pub(super) struct Place {
    pub memory: Memory,
    pub format: Format,
    pub index: Expr,
}

impl Place {
    pub fn new(access: Access, index: Expr) -> Self {
        Place { memory: access.memory, format: access.format, index }
    }
}
