//! Statements. `nesting` is how many more levels of blocks one may hold.

use super::number::{Ty, U32};
use super::{Callee, Target, Writer};

impl Writer {
    pub(super) fn statements(&mut self, count: usize, nesting: usize) -> String {
        (0..count).map(|_| self.statement(nesting)).collect()
    }

    fn block(&mut self, nesting: usize) -> String {
        let (count, first) = (1 + self.random.below(2), self.scope.places.len());
        self.scoped(|writer| format!("{{\n{}{}}}", writer.statements(count, nesting), writer.record_places(first)))
    }

    fn statement(&mut self, nesting: usize) -> String {
        let depth = nesting.max(1 + usize::from(self.random.one_in(3)));
        let text = match self.random.below(if nesting == 0 { 10 } else { 20 }) {
            0 | 1 => Some(self.declaration(depth)),
            2 if self.scope.has_output => {
                let ty = self.ty();
                let value = self.expression(ty, depth);
                Some(self.record(ty, &value))
            }
            3 | 4 => self.jump(),
            5 if self.risks_fault() => Some(self.assertion()),
            6 | 11 => self.statement_with_types(),
            10 => Some(self.declaration(depth)),
            12 => Some(format!("if {} {}\n", self.condition(1), self.block(nesting - 1))),
            13 | 14 => {
                Some(format!("if {} {} else {}\n", self.condition(1), self.block(nesting - 1), self.block(nesting - 1)))
            }
            15 => Some(self.matching(1, |writer| writer.block(nesting - 1)) + "\n"),
            16.. => Some(self.scoped(|writer| writer.repetition(nesting - 1))),
            _ => None,
        };
        text.or_else(|| self.assignment(depth)).unwrap_or_default()
    }

    fn declaration(&mut self, depth: usize) -> String {
        let (name, ty, other, mutable) = (self.name("v"), self.ty(), self.ty(), !self.random.one_in(3));
        let binding = if mutable { format!("mut {name}") } else { name.clone() };
        let value = self.expression(ty, depth);
        let array = self.place(|place| place.len.is_some());
        let shadowed = self.place(|place| place.len.is_none() && is_local_name(&place.path));
        match (self.random.below(12), array, shadowed) {
            (0, ..) => {
                let second = self.loose(other, 1);
                self.bind(&format!("{name}.0"), ty, mutable);
                self.bind(&format!("{name}.1"), other, mutable);
                format!("let {binding}: ({ty}, {other}) = ({value}, {second});\n")
            }
            (1, ..) => {
                let len = 1 + self.random.below(4);
                let rest: String = (1..len).map(|_| format!(", {}", self.loose(ty, 0))).collect();
                self.bind_any(&name, ty, Some(len), mutable);
                format!("let {binding} = [{value}{rest}];\n")
            }
            (2, ..) => {
                (0..2).for_each(|row| self.bind_any(&format!("{name}[{row}]"), ty, Some(3), mutable));
                format!("let {binding} = [[{value}; 3]; 2];\n")
            }
            (4, ..) => {
                let (condition, otherwise) = (self.condition(0), self.loose(ty, 0));
                self.bind(&name, ty, mutable);
                format!(
                    "let {binding}: {ty};\nif {condition} {{ {name} = {value}; }} else {{ {name} = {otherwise}; }}\n"
                )
            }
            (5, ..) => {
                let closure = self.closure(&[other], ty, depth);
                self.scope.callees.push(Callee { name: name.clone(), params: vec![other], changes: None, result: ty });
                format!("let {name} = {closure};\n")
            }
            (6, ..) => {
                let second = self.expression(other, 0);
                self.bind(&name, ty, mutable);
                format!("let ({binding}, [_, {}]) = ({value}, [{second}; 2]);\n", self.fresh(other, false))
            }
            (7, Some(array), _) => {
                self.bind_any(&name, array.ty, array.len, mutable);
                format!("let {binding} = {};\n", array.path)
            }
            (8, _, Some(old)) => {
                self.scope.places.retain(|place| place.path != old.path);
                self.bind(&old.path, ty, true);
                format!("let mut {} = {value};\n", old.path)
            }
            _ => {
                self.bind(&name, ty, mutable);
                format!("let {binding} = {value};\n")
            }
        }
    }

    fn assignment(&mut self, depth: usize) -> Option<String> {
        let place = self.place(|place| place.mutable)?;
        let ty = place.ty;
        self.last_leaf.clone_from(&place.path);
        let target = place.len.map_or(place.path.clone(), |len| format!("{}[{}]", place.path, self.index(len, 1)));
        Some(match (self.random.below(10), ty) {
            (0, _) => {
                let other = self.place(|other| other.mutable && (other.ty, other.len) == (ty, place.len))?;
                format!("({0}, {1}) = ({1}, {0});\n", place.path, other.path)
            }
            (0..4, _) | (_, Ty::Float(_)) => format!("{target} = {};\n", self.loose(ty, depth)),
            (_, Ty::Bool) => format!("{target} {}= {};\n", self.random.pick(&["&", "|", "^"]), self.loose(ty, depth)),
            (4, _) => format!("{target} {}= {};\n", self.random.pick(&["/", "%"]), self.divisor(ty, depth)),
            (5, _) => format!("{target} {}= {};\n", self.random.pick(&["<<", ">>"]), self.expression(U32, 0)),
            _ => format!("{target} {}= {};\n", self.random.pick(&["+", "+", "-", "*", "^"]), self.loose(ty, depth)),
        })
    }

    fn jump(&mut self) -> Option<String> {
        let (keyword, value) = match self.random.pick_if_any(&self.scope.targets) {
            Some(Target { label, is_loop: true, .. }) if self.random.one_in(2) => (format!("continue {label}"), None),
            Some(Target { label, value, .. }) if !self.random.one_in(6) => (format!("break {label}"), value),
            _ => ("return".to_owned(), self.scope.returns?),
        };
        let value = value.map(|ty| format!(" {}", self.expression(ty, 1))).unwrap_or_default();
        let before = if self.random.one_in(2) { self.assignment(0) } else { None }.unwrap_or_default();
        Some(format!("if {} {{ {before}{keyword}{value}; }}\n", self.condition(1)))
    }

    fn assertion(&mut self) -> String {
        let number = self.expression(U32, 1);
        match self.random.below(3) {
            0 => format!("assert!({number} % 13 != 5, \"unlucky\");\n"),
            1 => format!("if {number} % 13 == 5 {{ panic!(\"n is {{}}\", 13); }}\n"),
            _ => format!("match {number} % 13 {{ 5 => unreachable!(), _ => {{}} }}\n"),
        }
    }

    fn repetition(&mut self, nesting: usize) -> String {
        let (label, counter) = (self.name("'l"), self.name("turn"));
        let (mut before, mut first) = (String::new(), String::new());
        let outer = self.scope.places.len();
        let head = match (self.random.below(8), self.place(|place| place.mutable && place.len.is_some())) {
            (0 | 1, _) => {
                before = format!("let mut {counter} = 0;\n");
                first = format!("{counter} += 1;\n");
                format!("while {counter} < 4 && {}", self.frozen(|writer| writer.condition(1)))
            }
            (2, _) => {
                before = format!("let mut {counter} = {} % 8;\n", self.expression(U32, 0));
                first = format!("if {counter} == 0 {{ break; }}\n{counter} /= 2;\n");
                "loop".to_owned()
            }
            (3, Some(array)) => {
                // The loop borrows the array, and with it the rows beside it.
                let root = array.path.split(['[', '.']).next().unwrap_or_default().to_owned();
                self.scope.places.retain(|place| !place.path.starts_with(&root));
                self.bind(&format!("(*{counter})"), array.ty, true);
                format!("for {counter} in {}.iter_mut()", array.path)
            }
            _ => {
                let (items, ty) = self.iterator(1);
                format!("for {} in {items}", self.fresh(ty, false))
            }
        };
        self.scope.targets.push(Target { label: label.clone(), is_loop: true, value: None });
        let count = 2 + self.random.below(2);
        let (body, records) = (self.statements(count, nesting), self.record_places(outer));
        format!("{before}{label}: {head} {{\n{first}{body}{records}}}\n")
    }
}

fn is_local_name(path: &str) -> bool {
    path.starts_with('v') && path.chars().all(char::is_alphanumeric)
}
