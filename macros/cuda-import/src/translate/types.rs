//! C's types, and their spelling in Rust. An array of arrays is one flat array.

use std::rc::Rc;

use super::overload::is_operator;
use super::value::{Known, Value};
use super::{Line, Symbol, Translator, identifier};
use crate::Result;
use crate::namespaces::of_toolkit;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Enum, Layout, Name, Struct, Written};

const MAX_STRUCT_BYTES: u32 = 1 << 14;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Type {
    Void,
    Scalar(Scalar),
    Vector(Scalar, u32),
    Struct(Rc<Record>),
    Array(Box<Type>, Box<Value>),
    Pointer(Box<Type>),
    /// The block, or a tile of it with this many threads. The type says all, so Rust has a `bool` that means nothing.
    Group(Option<u32>),
    /// A `usize`: a length, or where a pointer is in its array.
    Offset,
    /// Only in the signature of a launcher that is generic.
    Param(String),
}

#[derive(Debug)]
pub(super) struct Record {
    pub name: String,
    pub namespace: Name,
    pub fields: Vec<(Name, Type)>,
    bytes: u32,
    alignment: u32,
    /// Those two are C's, since no attribute or pragma with an unknown effect applies.
    is_measured: bool,
}

impl PartialEq for Record {
    fn eq(&self, other: &Record) -> bool {
        self.name == other.name
    }
}

impl Scalar {
    pub fn rust(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn bytes(self) -> u32 {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 | BF16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    pub fn is_float(self) -> bool {
        self >= F16
    }

    pub fn is_half(self) -> bool {
        matches!(self, F16 | BF16)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// The unsigned type of its size.
    pub fn bits(self) -> Scalar {
        [U8, U16, U32, U64][self.bytes().ilog2() as usize]
    }

    /// What C's usual arithmetic conversions give.
    pub fn common(self, other: Scalar) -> Scalar {
        if self.is_half() && other.is_half() && self != other { F32 } else { self.max(other).max(I32) }
    }
}

impl Type {
    pub fn rust(&self) -> String {
        match self {
            Type::Void => "()".to_owned(),
            Type::Scalar(scalar) => scalar.rust(),
            Type::Vector(scalar, len) => format!("[{}; {len}]", scalar.rust()),
            Type::Struct(record) => record.name.clone(),
            Type::Array(..) => format!("[{}; {}]", self.element().rust(), self.count().bare()),
            Type::Pointer(_) | Type::Offset => "usize".to_owned(),
            Type::Group(_) => "bool".to_owned(),
            Type::Param(name) => name.clone(),
        }
    }

    /// For messages.
    pub fn describe(&self) -> String {
        match self {
            Type::Pointer(_) => "a pointer".to_owned(),
            Type::Group(None) => "a block".to_owned(),
            Type::Group(Some(size)) => format!("a tile of {size} threads"),
            Type::Void => "nothing".to_owned(),
            _ => format!("`{}`", self.rust()),
        }
    }

    pub fn scalar(&self) -> Option<Scalar> {
        if let Type::Scalar(scalar) = *self { Some(scalar) } else { None }
    }

    /// The numbers that it is made of, unless it holds something else.
    pub fn number(&self) -> Option<Scalar> {
        if let Type::Vector(scalar, _) = *self.element() { Some(scalar) } else { self.element().scalar() }
    }

    /// What is innermost in an array, or else the type itself.
    pub fn element(&self) -> &Type {
        if let Type::Array(inner, _) = self { inner.element() } else { self }
    }

    /// How many of those it has.
    pub fn count(&self) -> Value {
        if let Type::Array(inner, len) = self { len.times(&inner.count()) } else { Value::offset(1) }
    }

    /// Those of the [element](Type::element).
    pub fn element_bytes(&self) -> u32 {
        match self.element() {
            Type::Scalar(scalar) => scalar.bytes(),
            Type::Vector(scalar, len) => scalar.bytes() * len,
            Type::Struct(record) => record.bytes,
            Type::Pointer(_) => 8,
            _ => 1,
        }
    }

    pub fn is_measured(&self) -> bool {
        !matches!(self.element(), Type::Struct(record) if !record.is_measured)
    }

    /// It is a class in C++, so it can have operators.
    pub fn is_class(&self) -> bool {
        matches!(self, Type::Struct(_) | Type::Vector(..) | Type::Scalar(F16 | BF16))
    }

    /// It is or holds a `dim3` or a `uint3`, which are one type here.
    pub fn has_triple(&self) -> bool {
        match self.element() {
            Type::Struct(record) => record.fields.iter().any(|field| field.1.has_triple()),
            other => *other == Type::Vector(U32, 3),
        }
    }

    fn alignment(&self) -> u32 {
        match self.element() {
            Type::Vector(scalar, 3) => scalar.bytes(),
            Type::Struct(record) => record.alignment,
            other => other.element_bytes().min(16),
        }
    }

    /// What a variable starts as. A `dim3` has ones, and C leaves a `uint3` open.
    pub fn unset(&self) -> Value {
        let text = match self {
            _ if !self.has_triple() => return self.zero(),
            Type::Struct(record) => return record.literal(record.fields.iter().map(|field| field.1.unset()).collect()),
            Type::Array(..) => format!("[{}; {}]", self.element().unset().text, self.count().bare()),
            _ => "[1u32; 3]".to_owned(),
        };
        Value::new(text, self.clone(), Known::Constant)
    }

    pub fn zero(&self) -> Value {
        let text = match self {
            Type::Scalar(scalar) => return Value::integer(0, I32).convert(*scalar),
            Type::Pointer(_) | Type::Offset => return Value { ty: self.clone(), ..Value::offset(0) },
            Type::Vector(scalar, len) => format!("[{}; {len}]", Type::Scalar(*scalar).zero().text),
            Type::Array(..) => format!("[{}; {}]", self.element().zero().text, self.count().bare()),
            Type::Struct(record) => return record.literal(record.fields.iter().map(|field| field.1.zero()).collect()),
            Type::Group(_) => "false".to_owned(),
            Type::Void | Type::Param(_) => "()".to_owned(),
        };
        Value::new(text, self.clone(), Known::Constant)
    }
}

impl Record {
    pub fn literal(self: &Rc<Self>, values: Vec<Value>) -> Value {
        let fields =
            self.fields.iter().zip(&values).map(|(field, value)| format!("{}: {}", identifier(&field.0), value.bare()));
        let text = format!("{} {{ {} }}", self.name, Vec::from_iter(fields).join(", "));
        // In a condition, it would need brackets.
        Value { level: 0, ..Value::new(text, Type::Struct(self.clone()), Known::of(&values)) }
    }
}

impl Translator<'_> {
    pub fn resolve(&mut self, written: &Written) -> Result<Type> {
        self.step(1)?;
        Ok(match written {
            Written::Void => Type::Void,
            Written::Scalar(scalar) => Type::Scalar(*scalar),
            Written::Vector(scalar, len) => Type::Vector(*scalar, *len),
            Written::Dim3 => Type::Vector(U32, 3),
            Written::Named(name) => match self.lookup(name)? {
                Symbol::Type(ty) => ty,
                _ => return self.fail(format!("`{}` is no type", of_toolkit(name))),
            },
            Written::Struct(definition) => self.record(definition)?,
            Written::Enum(definition) => Type::Scalar(self.enumeration(definition)?.0),
            Written::Group(None) => Type::Group(None),
            Written::Group(Some(size)) => self.value(size).and_then(|size| self.tile(&size))?,
            Written::Pointer(target) => match self.resolve(target)? {
                target if matches!(target.element(), Type::Pointer(_)) => {
                    return self.fail("a pointer to a pointer cannot be translated");
                }
                target => Type::Pointer(target.into()),
            },
            Written::Array(inner, Some(len)) => {
                let (inner, len) = (self.resolve(inner)?, self.value(len)?);
                if matches!(inner, Type::Pointer(_) | Type::Void) {
                    return self.fail("an array of pointers cannot be translated; keep offsets into one array");
                } else if len.known < Known::Constant || len.constant.is_some_and(|len| len <= 0) {
                    return self.fail("the length of an array must be a positive constant");
                }
                let array = Type::Array(inner.into(), self.index(len)?.into());
                if array.count().constant.is_some_and(|count| count > 1 << 28) {
                    return self.fail("this array has more than 2^28 elements");
                }
                array
            }
            Written::Array(_, None) => return self.fail("this array needs a length"),
            Written::Reference(_) => return self.fail("only a variable or a parameter can be a reference"),
            Written::Auto => return self.fail("`auto` needs a value here; write the type"),
        })
    }

    /// The integer type that stands for an `enum`, and its values.
    pub fn enumeration(&mut self, definition: &Rc<Enum>) -> Result<Rc<(Scalar, Vec<Value>)>> {
        if let Some(known) = self.enums.get(&Rc::as_ptr(definition)) {
            return Ok(known.clone());
        }
        let operators = self.program.functions.iter().filter(|function| is_operator(&function.head.name));
        for operator in operators {
            let own = |ty| self.program.enumeration(ty).is_some_and(|other| Rc::ptr_eq(other, definition));
            if operator.params.iter().any(|param| own(&param.ty)) {
                return crate::fail(operator.head.at, "an operator for an `enum` cannot be translated; use a function");
            }
        }
        let (base, symbols) =
            (definition.base.as_ref().map(|base| self.resolve(base)).transpose()?, self.body.symbols.len());
        let mut values = Vec::<Value>::new();
        for (name, expr) in &definition.items {
            let value = match (expr, values.last()) {
                (Some(expr), _) => self.value(expr)?,
                (None, Some(Value { constant: Some(last), .. })) => {
                    Value::integer(last + 1, holding([last + 1].into_iter()))
                }
                (None, Some(last)) => self.binary("+", last.clone(), Value::integer(1, I32))?,
                (None, None) => Value::integer(0, I32),
            };
            let value = if let Some(base) = &base { self.convert(value, base)? } else { value };
            if value.known < Known::Constant || value.ty.scalar().is_none_or(Scalar::is_float) {
                return self.fail(format!("`{name}` must be an integer constant"));
            }
            self.bind(name, Symbol::Constant(value.clone()));
            values.push(value);
        }
        self.body.symbols.truncate(symbols);
        let open = values.iter().filter(|value| value.constant.is_none()).filter_map(|value| value.ty.scalar());
        let fitting = open.fold(holding(values.iter().filter_map(|value| value.constant)), Scalar::common);
        let ty = base.and_then(|base| base.scalar()).unwrap_or(fitting);
        let resolved = Rc::new((ty, Vec::from_iter(values.into_iter().map(|value| value.convert(ty)))));
        self.enums.extend((symbols == 0).then(|| (Rc::as_ptr(definition), resolved.clone())));
        Ok(resolved)
    }

    fn record(&mut self, definition: &Rc<Struct>) -> Result<Type> {
        let (mut fields, mut bytes) = (Vec::<(Name, Type)>::new(), 0);
        let mut alignment = if let Layout::Aligned(bytes) = definition.layout { bytes.max(1).into() } else { 1 };
        for field in definition.fields.iter().filter(|field| !field.storage.is_typedef) {
            let ty = self.resolve(&field.ty)?;
            if matches!(ty, Type::Pointer(_) | Type::Void) {
                return crate::fail(
                    field.at,
                    "a struct that holds a pointer cannot be translated; pass the pointer by itself",
                );
            } else if matches!(ty.element(), Type::Group(_)) {
                return crate::fail(
                    field.at,
                    "a struct that holds a group cannot be translated; pass the group by itself",
                );
            } else if field.value.is_some() || field.storage.is_static {
                return crate::fail(field.at, "a field that is `static` or has a default cannot be translated");
            }
            let own = ty.count().constant.map(|count| count * i128::from(ty.element_bytes()));
            let Some(own) = own.filter(|own| own + i128::from(bytes) <= MAX_STRUCT_BYTES.into()) else {
                return crate::fail(
                    field.at,
                    format!("a struct must have a fixed size, of at most {MAX_STRUCT_BYTES} bytes"),
                );
            };
            (bytes, alignment) =
                (u32::next_multiple_of(bytes, ty.alignment()) + own as u32, ty.alignment().max(alignment));
            fields.push((field.name.clone(), ty));
        }
        if fields.is_empty() {
            return self.fail("a struct without fields cannot be translated");
        }
        let declared = fields.iter().map(|(name, ty)| format!("pub {}: {},", identifier(name), ty.rust()));
        let declared = Vec::from_iter(declared);
        let key = format!("{:p} {declared:?}", Rc::as_ptr(definition));
        if let Some(known) = self.records.iter().find(|known| known.0 == key) {
            return Ok(known.1.clone());
        }
        let (name, at) = (self.item_name(&definition.name), self.at);
        let opening = ["#[derive(Clone, Copy, Debug, PartialEq)]".to_owned(), format!("pub struct {name} {{")];
        self.add_item(opening.into_iter().chain(declared).chain(["}".to_owned()]).map(|text| Line(text, at)));
        self.output.exports.push(name.clone());
        let is_measured = definition.layout != Layout::Unknown && fields.iter().all(|field| field.1.is_measured());
        let (namespace, bytes) = (definition.namespace.clone(), bytes.next_multiple_of(alignment));
        let ty = Type::Struct(Rc::new(Record { name, namespace, fields, bytes, alignment, is_measured }));
        self.records.push((key, ty.clone()));
        Ok(ty)
    }
}

/// The first of `int`, `unsigned`, `long` and `unsigned long` that holds all these numbers.
fn holding(numbers: impl Iterator<Item = i128> + Clone) -> Scalar {
    let holds = |ty: &Scalar| numbers.clone().all(|number| Value::integer(number, *ty).constant == Some(number));
    [I32, U32, I64].into_iter().find(holds).unwrap_or(U64)
}
