//! Names, and the variables, tables and shared memory behind them.

use std::mem::take;

use super::memory::{Place, Root, Space};
use super::types::Type;
use super::value::{Known, Value};
use super::{Id, Line, Symbol, Translator, snake_case};
use crate::Result;
use crate::namespaces::of_toolkit;
use crate::syntax::{Declaration, Name, Scalar, Written};

impl Translator<'_> {
    pub fn bind(&mut self, name: &Name, symbol: Symbol) {
        self.body.symbols.push((name.clone(), symbol));
    }

    pub fn lookup(&mut self, name: &Name) -> Result<Symbol> {
        if let Some(local) = self.body.symbols.iter().rfind(|local| local.0 == *name) {
            return Ok(local.1.clone());
        }
        let declaration = match (self.program.globals.get(name).map(Vec::as_slice), self.globals.get(name)) {
            (_, Some(Some(symbol))) => return Ok(symbol.clone()),
            (_, Some(None)) => return self.fail(format!("`{}` is defined in terms of itself", of_toolkit(name))),
            (Some([only]), _) => only,
            (Some([first, rest @ ..]), _)
                if rest.iter().all(|other| {
                    format!("{:?}", (&other.ty, &other.value)) == format!("{:?}", (&first.ty, &first.value))
                }) =>
            {
                first
            }
            (Some(_), _) => {
                return self.fail(format!("`{}` has several definitions", of_toolkit(name)));
            }
            (None, _) => return self.builtin_variable(name),
        };
        let (locals, at) = (take(&mut self.body.symbols), std::mem::replace(&mut self.at, declaration.at));
        self.globals.insert(name.clone(), None);
        let symbol = if self.globals.values().filter(|symbol| symbol.is_none()).count() > 1024 {
            self.fail("this depends on too long a chain of constants")
        } else {
            self.global(declaration)
        };
        (self.body.symbols, self.at) = (locals, at);
        match &symbol {
            Ok(symbol) if !self.belongs_to_kernel(declaration) => {
                self.globals.insert(name.clone(), Some(symbol.clone()))
            }
            _ => self.globals.remove(name),
        };
        symbol
    }

    /// It is shared memory, or a variable that the launcher must pass.
    pub fn belongs_to_kernel(&self, declaration: &Declaration) -> bool {
        let is_variable = declaration.value.is_none() || self.facts.written.contains(&Id::of(declaration));
        declaration.storage.is_shared || declaration.storage.is_device && is_variable
    }

    fn global(&mut self, declaration: &Declaration) -> Result<Symbol> {
        if declaration.storage.is_typedef {
            return Ok(Symbol::Type(self.resolve(&declaration.ty)?));
        } else if self.belongs_to_kernel(declaration) {
            return self.kernel_static(declaration, String::new()).map(Symbol::Variable);
        }
        let (lines, value) = self.capture(|translator| translator.initial(declaration))?;
        if !lines.is_empty()
            || value.known < Known::Constant
            || declaration.value.is_none()
            || matches!(value.ty, Type::Pointer(_))
        {
            return self.fail(format!("`{}` must be a constant, with no call in its value", declaration.name));
        } else if value.ty.scalar().is_some() && declaration.storage.is_const {
            return Ok(Symbol::Constant(value));
        }
        let name = self.item_name(&snake_case(&declaration.name).to_uppercase());
        self.add_item([Line(format!("const {name}: {} = {};", value.ty.rust(), value.bare()), self.at)]);
        Ok(Symbol::Variable(Root::new(Id::of(declaration), name, &value.ty, Space::Table).place(value.ty)))
    }

    /// The name of something that is declared at the start of the kernel.
    pub fn lasting_name(&mut self, name: &str) -> String {
        let name = self.unused(&snake_case(name));
        self.body.lasting.insert(name.clone());
        name
    }

    pub fn element_text(&self, root: &Root) -> String {
        match &root.element {
            element if !self.is_atomic(root) => element.rust(),
            Type::Vector(scalar, len) => format!("[Atomic<{}>; {len}]", scalar.rust()),
            element => format!("Atomic<{}>", element.rust()),
        }
    }

    fn kernel_static(&mut self, declaration: &Declaration, instance: String) -> Result<Place> {
        let key = (Id::of(declaration), instance);
        if let Some(place) = self.body.statics.get(&key) {
            return Ok(place.clone());
        }
        let place = match &declaration.ty {
            Written::Array(inner, None) if declaration.storage.is_shared => {
                let inner = self.resolve(inner)?;
                let ty = Type::Array(inner.clone().into(), Value::offset(0).into());
                let memory = match self.body.dynamic.clone() {
                    Some(memory) => memory,
                    None => {
                        let element = self.facts.dynamic.get(&self.body.name).unwrap_or(inner.element()).clone();
                        let root = Root::new(
                            Id::of(declaration),
                            self.lasting_name(&declaration.name),
                            &element,
                            Space::DynamicShared,
                        );
                        let (name, bytes) = (&root.text, element.element_bytes());
                        let text = format!(
                            "let {name} = shared_slice::<{}>(SHARED_BYTES / {bytes});",
                            self.element_text(&root)
                        );
                        self.body.head.push(Line(text, declaration.at));
                        self.body.dynamic.insert(root.place(element)).clone()
                    }
                };
                let pointer = self.address(memory)?;
                let pointer = self.retype(pointer, ty)?;
                self.dereference(pointer)?
            }
            written => {
                let ty = self.resolve(written)?;
                if matches!(ty, Type::Pointer(_) | Type::Void) {
                    return self.fail("a pointer can be only a parameter or a thread's own variable");
                }
                let space = if declaration.storage.is_shared { Space::Shared } else { Space::Tensor };
                let place = Root::new(Id::of(declaration), self.lasting_name(&declaration.name), &ty, space).place(ty);
                let (name, element, len) = (&place.root.text, self.element_text(&place.root), place.ty.count());
                match (space, len.constant) {
                    (Space::Tensor, _) => self.body.passed.push((declaration.at, place.clone())),
                    (_, Some(len)) => self
                        .body
                        .head
                        .push(Line(format!("let mut {name} = shared::<[{element}; {len}]>();"), declaration.at)),
                    (_, None) => self
                        .body
                        .head
                        .push(Line(format!("let {name} = shared_slice::<{element}>({});", len.text), declaration.at)),
                }
                place
            }
        };
        self.body.statics.insert(key, place.clone());
        Ok(place)
    }

    /// `is_counter` if a loop's step changes it, which is not noted as a write.
    pub fn declare(&mut self, declaration: &Declaration, is_counter: bool) -> Result<()> {
        self.at = declaration.at;
        let symbol = match (&declaration.ty, &declaration.value) {
            (written, _) if declaration.storage.is_typedef => Symbol::Type(self.resolve(written)?),
            _ if declaration.storage.is_shared => {
                Symbol::Variable(self.kernel_static(declaration, self.body.instance.clone())?)
            }
            _ if declaration.storage.is_static && !declaration.storage.is_const => {
                return self.fail("a `static` variable cannot be translated; pass a pointer");
            }
            (Written::Reference(inner), Some(value)) => {
                let operand = self.settled_referent(value, true)?;
                let ty = if matches!(**inner, Written::Auto) { operand.ty().clone() } else { self.resolve(inner)? };
                self.refer(declaration, &ty, operand)?
            }
            _ => {
                declaration.value.iter().try_for_each(|value| self.run_warp_calls(value))?;
                let value = self.settle(|translator| translator.initial(declaration))?;
                self.variable(declaration, value, is_counter)?
            }
        };
        self.bind(&declaration.name, symbol);
        Ok(())
    }

    pub fn variable(&mut self, declaration: &Declaration, value: Value, is_counter: bool) -> Result<Symbol> {
        let (ty, is_written) = (value.ty.clone(), self.facts.written.contains(&Id::of(declaration)));
        if declaration.storage.is_const && value.known == Known::Constant && ty.scalar().is_some() {
            return Ok(Symbol::Constant(value));
        }
        if let Some(unit) =
            self.punned(Id::of(declaration)).filter(|unit| ty.number().is_some_and(|own| unit.bytes() < own.bytes()))
        {
            return self.variable_of_bits(declaration, value, unit);
        }
        let is_fixed = !is_written && !is_counter && matches!(ty, Type::Pointer(_)) && value.constant.is_some();
        let name = if is_fixed { String::new() } else { self.local_name(&declaration.name) };
        if ty.count().constant.is_none() {
            self.line(format!("let {name} = local_slice::<{}>({});", ty.element().rust(), ty.count().text));
        } else if !is_fixed {
            self.line(format!(
                "let {}{name}: {} = {};",
                if is_written || is_counter { "mut " } else { "" },
                ty.rust(),
                value.bare()
            ));
        }
        let known = if is_written { Known::Nothing } else { value.known.clamp(Known::Invariant, Known::Uniform) };
        let root = Root {
            known,
            fixed: is_fixed.then(|| value.clone()),
            ..Root::new(Id::of(declaration), name, &ty, Space::Local)
        };
        self.aim(&root, &value)?;
        Ok(Symbol::Variable(root.place(ty)))
    }

    /// The smallest numbers that a variable is seen as, if they are smaller than its own.
    pub fn punned(&self, variable: Id) -> Option<Scalar> {
        [Scalar::U8, Scalar::U16, Scalar::U32].into_iter().find(|&unit| self.facts.punned.contains(&(variable, unit)))
    }

    /// Keeps a variable as an array of such integers, which any wider type can see.
    fn variable_of_bits(&mut self, declaration: &Declaration, value: Value, unit: Scalar) -> Result<Symbol> {
        let (ty, parts) = (value.ty.clone(), Value::offset((value.ty.element_bytes() / unit.bytes()).into()));
        let bits = Type::Array(Type::Scalar(unit).into(), ty.count().times(&parts).into());
        let Symbol::Variable(place) = self.variable(declaration, bits.zero(), false)? else {
            unreachable!("an array is no constant")
        };
        if !matches!(ty, Type::Array(..)) {
            self.store(&Place { ty: ty.clone(), ..place.clone() }, value)?;
        } else if value != ty.zero() {
            let (whole, element) = (self.spill(Value { known: Known::Nothing, ..value }, "whole").text, ty.element());
            for at in 0..ty.count().constant.unwrap_or(0) {
                self.step(1)?;
                let part = Place { offset: Value::offset(at).times(&parts), ty: element.clone(), ..place.clone() };
                self.store(&part, Value::new(format!("{whole}[{at}]"), element.clone(), Known::Invariant))?;
            }
        }
        Ok(Symbol::Variable(Place { ty, ..place }))
    }
}
