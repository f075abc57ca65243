//! Writes random, well-typed kernels whose results Rust defines exactly.
//!
//! Every loop is short, no two threads race, and float arithmetic never rounds. `usize` appears only
//! where it cannot wrap, so that the same text also runs on a 64-bit host.

mod expression;
mod group;
mod iterator;
mod number;
mod statement;
mod types;

use number::{Ty, U32};

use crate::random::Random;

/// How many numbers of each input, and of the output, belong to one thread.
pub const ROW: usize = 4;

/// The items of one module. The entry point is
/// `run(words: &[u32], floats: &[f32], bytes: &[u8], n: u32, out: &mut [u32])`.
pub struct Program {
    /// Each attribute stands on a line of its own.
    pub source: String,
    /// Present if whole groups run.
    pub group_size: Option<usize>,
}

impl Program {
    pub fn new(seed: u64) -> Program {
        let mut random = Random::new(seed);
        let mut types = vec![U32, Ty::Signed(32), Ty::Bool];
        let others = [8, 16, 64].map(Ty::Unsigned).into_iter().chain([8, 16, 64].map(Ty::Signed));
        let others: Vec<_> = others.chain([32, 32, 64].map(Ty::Float)).collect();
        types.extend((0..2).map(|_| random.pick(&others)));
        let group_size = random.one_in(4).then(|| random.pick(&[1, 4, 12, 16, 33, 64]));
        let faults = random.one_in(4);
        let (uses_glam, (last_leaf, scope, items, declared)) = (random.one_in(2), Default::default());
        let mut writer = Writer { random, types, faults, uses_glam, names: 0, last_leaf, scope, items, declared };
        writer.constants();
        let (constants, types) = (std::mem::take(&mut writer.items), writer.types());
        (0..writer.random.below(3)).for_each(|_| writer.function());
        writer.entry(group_size);
        // The functions stand inside the module or beside it.
        let (inside, outside) = if uses_glam { (&writer.items[..], "") } else { ("", &writer.items[..]) };
        let glam = if uses_glam { "use kernova::glam::*;\n" } else { "" };
        let source = format!(
            "{constants}#[kernel]\nmod items {{\nuse super::*;\n{glam}{types}{inside}}}\npub use items::*;\n{outside}"
        );
        Program { source, group_size }
    }
}

/// Something that holds one number, or an array of them.
#[derive(Clone)]
struct Place {
    path: String,
    ty: Ty,
    len: Option<usize>,
    /// It may be assigned here.
    mutable: bool,
    /// It may be assigned somewhere.
    may_change: bool,
}

/// A function or a closure.
#[derive(Clone)]
struct Callee {
    name: String,
    params: Vec<Ty>,
    /// The type of a last parameter that is a `&mut`.
    changes: Option<Ty>,
    result: Ty,
}

#[derive(Clone)]
struct Target {
    label: String,
    is_loop: bool,
    /// The type that `break` carries.
    value: Option<Ty>,
}

#[derive(Clone, Default)]
struct Scope {
    places: Vec<Place>,
    /// The variables that hold a `Choice`, and whether each may be assigned here.
    choices: Vec<(String, bool)>,
    callees: Vec<Callee>,
    targets: Vec<Target>,
    /// Whether `return` may stand here, and with a value of what type.
    returns: Option<Option<Ty>>,
    /// The entry point's parameters may be read, and `out` may be written.
    has_inputs: bool,
    has_output: bool,
}

struct Writer {
    random: Random,
    /// A few for each program, so that values of one type meet.
    types: Vec<Ty>,
    /// Divisors, indices and assertions may be such that a thread faults.
    faults: bool,
    uses_glam: bool,
    declared: types::Declared,
    names: usize,
    last_leaf: String,
    scope: Scope,
    items: String,
}

impl Writer {
    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn ty(&mut self) -> Ty {
        self.random.pick(&self.types)
    }

    fn integer_ty(&mut self) -> Ty {
        Some(self.ty()).filter(|ty| ty.is_integer()).unwrap_or(U32)
    }

    fn risks_fault(&mut self) -> bool {
        self.faults && self.random.one_in(4)
    }

    fn bind(&mut self, path: &str, ty: Ty, mutable: bool) {
        self.bind_any(path, ty, None, mutable);
    }

    fn bind_any(&mut self, path: &str, ty: Ty, len: Option<usize>, mutable: bool) {
        self.scope.places.push(Place { path: path.to_owned(), ty, len, mutable, may_change: mutable });
    }

    fn fresh(&mut self, ty: Ty, mutable: bool) -> String {
        let name = self.name("v");
        self.bind(&name, ty, mutable);
        name
    }

    fn place(&mut self, fits: impl Fn(&Place) -> bool) -> Option<Place> {
        let places: Vec<_> = self.scope.places.iter().filter(|place| fits(place)).cloned().collect();
        (!places.is_empty()).then(|| self.random.pick(&places))
    }

    fn scoped<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        let scope = self.scope.clone();
        let result = write(self);
        self.scope = scope;
        result
    }

    /// For code that must not assign or jump, such as a closure's body, or the borrow checker objects.
    fn frozen<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.scoped(|writer| {
            writer.scope.places.iter_mut().for_each(|place| place.mutable = false);
            writer.scope.choices.iter_mut().for_each(|choice| choice.1 = false);
            writer.scope.targets.clear();
            (writer.scope.returns, writer.scope.has_output) = (None, false);
            write(writer)
        })
    }

    fn constants(&mut self) {
        for len in [None, Some(3)] {
            let (name, ty) = (self.name("C"), self.ty());
            let numbers: Vec<_> = (0..len.unwrap_or(1)).map(|_| ty.bare_literal(&mut self.random)).collect();
            let (full_ty, value) = match len {
                Some(len) => (format!("[{ty}; {len}]"), format!("[{}]", numbers.join(", "))),
                None => (ty.to_string(), numbers.concat()),
            };
            self.items += &format!("const {name}: {full_ty} = {value};\n");
            // A macro cannot see the type of a constant.
            self.bind_any(&format!("({{ let c: {full_ty} = {name}; c }})"), ty, len, false);
        }
    }

    fn function(&mut self) {
        let params: Vec<_> = (0..1 + self.random.below(2)).map(|_| self.ty()).collect();
        let changes = self.random.one_in(2).then(|| self.ty());
        let callee = Callee { name: self.name("f"), params, changes, result: self.ty() };
        let text = self.scoped(|writer| {
            let mut params: Vec<_> =
                callee.params.iter().map(|&ty| format!("mut {}: {ty}", writer.fresh(ty, true))).collect();
            if let Some(ty) = changes {
                writer.bind("(*changed)", ty, true);
                params.push(format!("changed: &mut {ty}"));
            }
            writer.scope.returns = Some(Some(callee.result));
            let (body, result) = (writer.statements(2, 1), writer.loose(callee.result, 2));
            let (name, params, ty) = (&callee.name, params.join(", "), callee.result);
            format!("#[kernel]\nfn {name}({params}) -> {ty} {{\n{body}{result}\n}}\n")
        });
        self.items += &text;
        self.scope.callees.push(callee);
    }

    fn entry(&mut self, group_size: Option<usize>) {
        let grid = match group_size {
            Some(size) => format!("groups = out.len() / {}, group_size = {size}", ROW * size),
            None => format!("threads = out.len() / {ROW}"),
        };
        let mut body = format!("let at = global_id() * {ROW};\n");
        (self.scope.has_inputs, self.scope.has_output) = (true, true);
        self.bind("n", U32, false);
        let first_variable = self.scope.places.len();
        for ty in self.types.clone() {
            let first = self.input(ty);
            body += &format!("let mut {} = {first};\n", self.fresh(ty, true));
        }
        body += &match group_size {
            Some(size) => self.group_body(size),
            None => {
                self.scope.returns = Some(None);
                self.statements(6, 2)
            }
        };
        for callee in self.scope.callees.clone() {
            body += &self.call(&callee, 0).map(|call| self.record(callee.result, &call)).unwrap_or_default();
        }
        for _ in 0..2 {
            body += &self.with_types(U32, 1).map(|value| self.record(U32, &value)).unwrap_or_default();
        }
        for (choice, _) in self.scope.choices.clone() {
            body += &self.record(U32, &format!("{choice}.value()"));
        }
        body += &self.record_places(first_variable);
        self.items += &format!(
            "#[kernel({grid})]\n\
             pub fn run(words: &[u32], floats: &[f32], bytes: &[u8], n: u32, out: &mut [u32]) {{\n{body}}}\n"
        );
    }

    /// Records the places from this position on, which are about to go out of scope.
    fn record_places(&mut self, first: usize) -> String {
        let places: Vec<_> = self.scope.places.iter().skip(first).filter(|_| self.scope.has_output).cloned().collect();
        let record = |place: Place| {
            let index = place.len.map(|len| format!("[global_id() % {len}]")).unwrap_or_default();
            self.record(place.ty, &format!("{}{index}", place.path))
        };
        places.into_iter().map(record).collect()
    }

    /// A statement that makes the output depend on `value`.
    fn record(&mut self, ty: Ty, value: &str) -> String {
        let (slot, odd) = (self.random.below(ROW), 2 * self.random.below(500) + 1);
        format!("out[at + {slot}] += {} * {odd};\n", ty.digest(value))
    }
}
