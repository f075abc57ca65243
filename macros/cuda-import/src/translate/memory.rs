//! Places and pointers, and the loads and stores of those that see an array as another type.

use std::cell::RefCell;
use std::rc::Rc;

use super::types::Type;
use super::value::{Known, POSTFIX, Value};
use super::{Id, Translator, identifier};
use crate::Result;
use crate::syntax::Scalar::{self, *};

/// A variable or an array of Rust.
#[derive(Clone, Debug)]
pub(super) struct Root {
    pub id: Id,
    pub text: String,
    pub element: Type,
    pub shape: Shape,
    pub space: Space,
    /// Of what is loaded from it.
    pub known: Known,
    /// The value of a pointer variable that needs no Rust variable.
    pub fixed: Option<Value>,
    /// What a pointer variable points into.
    pub target: RefCell<Option<Rc<Root>>>,
    /// It is such a target, and the indices in its text are [variables of the pointer](super::field).
    pub roams: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Single,
    Array,
    /// An array of vectors of this length, seen as their numbers.
    Split(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(super) enum Space {
    Local,
    Table,
    Tensor,
    Shared,
    DynamicShared,
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub root: Rc<Root>,
    /// In the root's elements.
    pub offset: Value,
    /// The fields that lead from that element to the place.
    pub path: String,
    pub ty: Type,
    /// If this condition does not hold, it is that other place.
    pub unless: Option<Rc<(Value, Place)>>,
}

impl Root {
    pub fn new(id: Id, text: String, ty: &Type, space: Space) -> Root {
        let shape = if space >= Space::Tensor || matches!(ty, Type::Array(..)) { Shape::Array } else { Shape::Single };
        Root {
            id,
            text,
            element: ty.element().clone(),
            shape,
            space,
            known: Known::Nothing,
            fixed: None,
            target: RefCell::default(),
            roams: false,
        }
    }

    pub fn place(self, ty: Type) -> Place {
        Place { root: Rc::new(self), offset: Value::offset(0), path: String::new(), ty, unless: None }
    }

    pub fn is(&self, other: &Root) -> bool {
        (&self.text, self.shape) == (&other.text, other.shape)
    }

    pub fn at(&self, offset: &Value) -> String {
        let part = |sign, len: u32| offset.times(&Value::offset(1)).operate(sign, &Value::offset(len.into()));
        match self.shape {
            Shape::Single if offset.constant == Some(0) => self.text.clone(),
            // Any other offset is out of bounds.
            Shape::Single => format!(
                "(*{{ assert!({} == 0, \"a pointer has left its variable\"); &mut {} }})",
                offset.within(POSTFIX),
                self.text
            ),
            Shape::Array => format!("{}[{}]", self.text, offset.bare()),
            Shape::Split(len) => format!("{}[{}][{}]", self.text, part("/", len).bare(), part("%", len).bare()),
        }
    }
}

impl Place {
    pub fn text(&self) -> String {
        self.root.at(&self.offset) + &self.path
    }

    /// Rust has a place of this very type.
    pub fn is_native(&self) -> bool {
        !self.path.is_empty() || self.ty == self.root.element
    }

    /// The number of this type that lies so many of the root's elements further on.
    fn part(&self, step: u32, ty: Scalar) -> Place {
        Place { offset: self.offset.plus(&Value::offset(step.into())), ty: Type::Scalar(ty), ..self.clone() }
    }
}

impl Translator<'_> {
    /// Gives a value a name, so that it stays as it is now.
    pub fn spill(&mut self, value: Value, name: &str) -> Value {
        if value.known >= Known::Invariant && value.is_simple() || value.ty == Type::Void {
            return value;
        }
        let name = self.local_name(name);
        self.line(format!("let {name} = {};", value.text));
        Value { root: value.root, ..Value::new(name, value.ty, value.known.clamp(Known::Invariant, Known::Uniform)) }
    }

    /// A value as it was when there were so many lines, whatever the later ones do.
    pub fn held(&mut self, value: Value, lines: usize) -> Value {
        // A loop's counter is invariant only outside its step.
        let least = if self.body.stepping.is_some() { Known::Constant } else { Known::Invariant };
        if lines == self.body.lines.len() || value.known >= least {
            return value;
        }
        let later = self.body.lines.split_off(lines);
        let value = self.spill(Value { known: Known::Nothing, ..value }, "earlier");
        self.body.lines.extend(later);
        value
    }

    pub fn pin(&mut self, place: Place) -> Place {
        Place { offset: self.spill(place.offset.clone(), "at"), ..place }
    }

    /// An integer as an offset. One that does not fit is a fault.
    pub fn index(&mut self, value: Value) -> Result<Value> {
        Ok(match (value.ty.scalar().filter(|scalar| !scalar.is_float()), value.constant) {
            (None, _) => return self.fail(format!("an index must be an integer, and this is {}", value.ty.describe())),
            (_, Some(number)) => Value::offset(number.clamp(-(1 << 31), u32::MAX.into())),
            (Some(ty @ (I64 | U64)), _) if value.known < Known::Constant => {
                let value = if value.is_simple() { value } else { self.spill(value, "index") };
                let (index, least) = (
                    &value.text,
                    if ty == I64 { format!("{} >= -0x8000_0000 && ", value.text) } else { String::new() },
                );
                self.line(format!(
                    "assert!({least}{index} <= 0xffff_ffff, \"index out of bounds: the index is {{}}\", {index});"
                ));
                value.cast(Type::Offset)
            }
            _ => match value.text.strip_suffix("() as u32").filter(|name| !name.contains([' ', '('])) {
                Some(builtin) => Value::new(format!("{builtin}()"), Type::Offset, value.known),
                None => value.cast(Type::Offset),
            },
        })
    }

    pub fn target(&self, pointer: &Value) -> Result<(Rc<Root>, Type)> {
        match (&pointer.ty, &pointer.root) {
            (Type::Pointer(ty), Some(root)) => Ok((root.clone(), (**ty).clone())),
            (Type::Pointer(_), None) => self.fail("this pointer is null, or has no value yet"),
            (other, _) => self.fail(format!("expected a pointer or an array, found {}", other.describe())),
        }
    }

    /// `pointer + count`, or `pointer - count`.
    pub fn advance(&mut self, pointer: Value, sign: &str, count: Value) -> Result<Value> {
        let ((root, ty), count) = (self.target(&pointer)?, self.index(count)?);
        let (bytes, unit) = (i128::from(ty.element_bytes()), i128::from(root.element.element_bytes()));
        let mut distance = count.times(&ty.count());
        if bytes % unit == 0 {
            distance = distance.times(&Value::offset(bytes / unit));
        } else {
            let (all, unit) = (self.spill(distance.times(&Value::offset(bytes)), "bytes"), Value::offset(unit));
            let rest = all.operate("%", &unit).text;
            self.line(format!("assert!({rest} == 0, \"a pointer lies within a number of its array\");"));
            distance = all.cast(Type::Scalar(I32)).operate("/", &unit.cast(Type::Scalar(I32))).cast(Type::Offset);
        }
        let offset = if sign == "+" {
            pointer.plus(&distance)
        } else {
            pointer.times(&Value::offset(1)).operate("-", &distance)
        };
        Ok(Value { ty: pointer.ty, root: Some(root), ..offset })
    }

    pub fn dereference(&self, pointer: Value) -> Result<Place> {
        let (root, ty) = self.target(&pointer)?;
        Ok(Place { root, offset: pointer.times(&Value::offset(1)), path: String::new(), ty, unless: None })
    }

    pub fn address(&mut self, mut place: Place) -> Result<Value> {
        if matches!(place.ty, Type::Pointer(_)) {
            return self.fail("a pointer to a pointer cannot be translated");
        } else if place.unless.is_some() {
            return self.fail("a pointer must stay within one array, and this one meets both sides of a `?:`");
        } else if let Some((vector, at)) = place.path.strip_suffix(']').and_then(|path| path.rsplit_once('[')) {
            // From one number of a vector, a pointer can go on to the others.
            let (at, path) = (Value::offset(at.parse().unwrap_or(0)), vector.to_owned());
            let first = if path.is_empty() {
                let whole = self.address(Place { path, ty: place.root.element.clone(), ..place.clone() })?;
                self.retype(whole, place.ty.clone())?
            } else {
                let ty = Type::Array(place.ty.clone().into(), Value::offset(0).into());
                self.load(Place { path, ty, ..place })?
            };
            return Ok(Value { ty: first.ty.clone(), root: first.root.clone(), ..first.plus(&at) });
        } else if !place.path.is_empty() {
            place = self.pin(place);
            let shape = if matches!(place.ty, Type::Array(..)) { Shape::Array } else { Shape::Single };
            let root = Root { text: place.text(), element: place.ty.element().clone(), shape, ..(*place.root).clone() };
            place = root.place(place.ty);
        }
        Ok(Value { ty: Type::Pointer(place.ty.into()), root: Some(place.root), ..place.offset })
    }

    /// A pointer as one to another type.
    pub fn retype(&mut self, pointer: Value, ty: Type) -> Result<Value> {
        let mut result = Value { ty: Type::Pointer(ty.clone().into()), ..pointer.clone() };
        let Some(root) = pointer.root.as_ref().filter(|root| root.element != *ty.element() && ty != Type::Void) else {
            return Ok(result);
        };
        if root.space == Space::DynamicShared && root.element.element_bytes() == 1 {
            let element =
                if let Type::Vector(scalar, _) = *ty.element() { Type::Scalar(scalar) } else { ty.element().clone() };
            self.facts.dynamic.entry(self.body.name.clone()).or_insert(element);
        }
        if let (Space::Local, Some(own), Some(seen)) = (root.space, root.element.number(), ty.number()) {
            self.facts.punned.extend((seen.bytes() < own.bytes()).then_some((root.id, seen.bits())));
        }
        if let Type::Vector(scalar, len) = root.element {
            let shape = if root.shape == Shape::Single { Shape::Array } else { Shape::Split(len) };
            let numbers = Root { element: Type::Scalar(scalar), shape, ..(**root).clone() };
            result = Value { ty: result.ty, root: Some(Rc::new(numbers)), ..pointer.times(&Value::offset(len.into())) };
        }
        Ok(result)
    }

    pub fn member(&self, place: Place, name: &str) -> Result<Place> {
        let component = |len: u32| ["x", "y", "z", "w"].iter().take(len as usize).position(|own| *own == name);
        let found = match &place.ty {
            &Type::Vector(scalar, len) if place.is_native() => {
                component(len).map(|at| (format!("[{at}]"), Type::Scalar(scalar)))
            }
            &Type::Vector(scalar, len) => match component(len) {
                Some(at) => return Ok(place.part(at as u32 * self.parts(&place, scalar)?, scalar)),
                None => None,
            },
            Type::Struct(_) if !place.is_native() => return self.mismatch(&place),
            Type::Struct(record) => record
                .fields
                .iter()
                .find(|field| &*field.0 == name)
                .map(|field| (format!(".{}", identifier(name)), field.1.clone())),
            _ => None,
        };
        let Some((path, ty)) = found else {
            return self.fail(format!("{} has no field `{name}`", place.ty.describe()));
        };
        let unless = match place.unless.as_deref() {
            Some((condition, other)) => Some(Rc::new((condition.clone(), self.member(other.clone(), name)?))),
            None => None,
        };
        Ok(Place { path: place.path + &path, ty, unless, ..place })
    }

    fn mismatch<T>(&self, place: &Place) -> Result<T> {
        self.fail(format!(
            "an array of {} cannot be accessed as {}",
            place.root.element.describe(),
            place.ty.describe()
        ))
    }

    /// How many of the root's numbers one of this type spans.
    fn parts(&self, place: &Place, scalar: Scalar) -> Result<u32> {
        match place.root.element.scalar() {
            Some(unit) if unit.bytes() <= scalar.bytes() && unit != Bool && scalar != Bool => {
                Ok(scalar.bytes() / unit.bytes())
            }
            _ => self.mismatch(place),
        }
    }

    pub fn is_atomic(&self, root: &Root) -> bool {
        self.facts.atomic.contains(&root.id)
    }

    pub fn load(&mut self, place: Place) -> Result<Value> {
        if let Some((condition, other)) = place.unless.as_deref().filter(|_| !matches!(place.ty, Type::Array(..))) {
            return Ok(
                condition.choose(&self.load(Place { unless: None, ..place.clone() })?, &self.load(other.clone())?)
            );
        }
        let known = if place.offset.constant.is_some() { place.root.known } else { Known::Nothing };
        Ok(match (place.ty.clone(), place.root.element.scalar()) {
            (Type::Array(inner, _), _) => Value { ty: Type::Pointer(inner), ..self.address(place)? },
            (ty @ Type::Pointer(_), _) if place.is_native() => {
                let offset = place.root.fixed.clone().unwrap_or_else(|| Value::new(place.text(), Type::Offset, known));
                let target = place.root.target.borrow().clone();
                Value { ty, root: target.map(|target| self.present(target)), ..offset }
            }
            (ty @ Type::Vector(scalar, len), _) if place.is_native() && self.is_atomic(&place.root) => {
                let whole = self.pin(place).text();
                let number = |at| Value::new(format!("{whole}[{at}].load()"), Type::Scalar(scalar), Known::Nothing);
                Value::array(&Vec::from_iter((0..len).map(number)), ty)
            }
            (ty, _) if place.is_native() => {
                let text = place.text().replace("&mut ", "&");
                Value::new(text + if self.is_atomic(&place.root) { ".load()" } else { "" }, ty, known)
            }
            (ty @ Type::Vector(scalar, len), _) => {
                let (parts, place) = (self.parts(&place, scalar)?, self.pin(place));
                let numbers: Result<Vec<Value>> =
                    (0..len).map(|at| self.load(place.part(at * parts, scalar))).collect();
                Value::array(&numbers?, ty)
            }
            (Type::Scalar(scalar), Some(unit)) => {
                let (parts, place) = (self.parts(&place, scalar)?, self.pin(place));
                let mut bits = self.load(place.part(0, unit))?.reinterpret(unit.bits()).convert(scalar.bits());
                for at in 1..parts {
                    let part = self.load(place.part(at, unit))?.reinterpret(unit.bits()).convert(scalar.bits());
                    bits = bits.operate("|", &part.operate("<<", &Value::integer((8 * unit.bytes() * at).into(), U32)));
                }
                bits.reinterpret(scalar)
            }
            _ => return self.mismatch(&place),
        })
    }

    /// Notes a write.
    pub fn touch(&mut self, root: &Root) -> Result<()> {
        if self.body.stepping != Some(root.id) {
            self.facts.written.insert(root.id);
        }
        if root.space == Space::Table { self.fail(format!("`{}` is a constant", root.text)) } else { Ok(()) }
    }

    /// The value has the place's type.
    pub fn store(&mut self, place: &Place, value: Value) -> Result<()> {
        if let Some((condition, other)) = place.unless.as_deref() {
            let (value, own) = (self.spill(value, "stored"), Place { unless: None, ..place.clone() });
            let (then, otherwise) =
                (self.ending_in(Vec::new(), &own, value.clone())?, self.ending_in(Vec::new(), other, value)?);
            self.if_else(condition, then, otherwise);
            return Ok(());
        }
        self.touch(&place.root)?;
        match (&place.ty, place.root.element.scalar()) {
            (&Type::Vector(_, len), _) if place.is_native() && self.is_atomic(&place.root) => {
                let (whole, value) = (self.pin(place.clone()).text(), self.spill(value, "vector").within(POSTFIX));
                (0..len).for_each(|at| self.line(format!("{whole}[{at}].store({value}[{at}]);")));
            }
            _ if place.is_native() && self.is_atomic(&place.root) => {
                self.line(format!("{}.store({});", place.text(), value.bare()))
            }
            _ if place.is_native() => {
                self.aim(&place.root, &value)?;
                self.line(format!("{} = {};", place.text(), value.bare()));
            }
            (&Type::Vector(scalar, len), _) => {
                let (parts, place, value) =
                    (self.parts(place, scalar)?, self.pin(place.clone()), self.spill(value, "vector"));
                (0..len).try_for_each(|at| {
                    self.store(&place.part(at * parts, scalar), value.apply(&format!("{{}}[{at}]"), scalar))
                })?;
            }
            (&Type::Scalar(scalar), Some(unit)) => {
                let (parts, place) = (self.parts(place, scalar)?, self.pin(place.clone()));
                let bits = self.spill(value.reinterpret(scalar.bits()), "bits");
                for at in 0..parts {
                    let part = if at == 0 {
                        bits.clone()
                    } else {
                        bits.operate(">>", &Value::integer((8 * unit.bytes() * at).into(), U32))
                    };
                    self.store(&place.part(at, unit), part.convert(unit.bits()).reinterpret(unit))?;
                }
            }
            _ => return self.mismatch(place),
        }
        Ok(())
    }

    /// Notes the array into which a pointer variable points.
    pub fn aim(&mut self, variable: &Root, value: &Value) -> Result<()> {
        let Some(root) = &value.root else { return Ok(()) };
        let earlier = variable.target.take().unwrap_or_else(|| self.first_target(variable, root));
        variable.target.replace(Some(earlier.clone()));
        if earlier.is(root) || self.roam(variable, &earlier, root) { Ok(()) } else { self.two_arrays(&earlier, root) }
    }

    pub fn two_arrays<T>(&self, a: &Root, b: &Root) -> Result<T> {
        self.fail(format!("a pointer must stay within one array, and this one meets both `{}` and `{}`; use one array and two offsets", a.text, b.text))
    }
}
