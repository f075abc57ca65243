//! Types, declarations and functions.

use std::rc::Rc;

use super::Parser;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Declaration, Expr, ExprKind, Function, Name, Storage, Struct, Written};
use crate::{Result, fail};

const WORDS: [&str; 9] = ["void", "auto", "char", "short", "int", "long", "signed", "unsigned", "double"];
const QUALIFIERS: [&str; 17] = [
    "const",
    "constexpr",
    "static",
    "extern",
    "inline",
    "register",
    "typedef",
    "typename",
    "volatile",
    "struct",
    "class",
    "union",
    "enum",
    "__shared__",
    "__device__",
    "__constant__",
    "__global__",
];
/// The most variables of one function that are in scope at once.
const MAX_LOCALS: usize = 4096;

/// The types that the language and the usual headers have.
pub(crate) fn builtin_type(name: &str) -> Option<Written> {
    let scalar = |name: &str| -> Option<Scalar> {
        Some(match name {
            "bool" => Bool,
            "char" | "int8_t" => I8,
            "uchar" | "uint8_t" => U8,
            "short" | "int16_t" => I16,
            "ushort" | "uint16_t" => U16,
            "int" | "int32_t" => I32,
            "uint" | "uint32_t" => U32,
            "long" | "longlong" | "int64_t" | "ptrdiff_t" | "ssize_t" => I64,
            "ulong" | "ulonglong" | "uint64_t" | "size_t" => U64,
            "half" | "__half" => F16,
            "nv_bfloat16" | "__nv_bfloat16" => BF16,
            "float" => F32,
            "double" => F64,
            _ => return None,
        })
    };
    let vector = |len: u32| Some(Written::Vector(scalar(name.strip_suffix(char::from_digit(len, 10)?)?)?, len));
    scalar(name)
        .map(Written::Scalar)
        .or_else(|| (2..=4).find_map(vector))
        .or((name == "dim3").then_some(Written::Vector(U32, 3)))
}

impl Parser<'_> {
    fn names_type(&self, name: &str) -> bool {
        let local = self.locals.iter().rfind(|local| &*local.0 == name);
        local.map_or_else(|| self.names.types.contains(name) || builtin_type(name).is_some(), |local| local.1)
    }

    pub(super) fn has_type(&self, ahead: usize) -> bool {
        let word = self.peek(self.qualifiers(ahead));
        WORDS.contains(&word) || QUALIFIERS.contains(&word) || self.names_type(word) || self.has_group_type(ahead)
    }

    fn declare(&mut self, name: &Name, is_type: bool) -> Result<()> {
        if self.is_in_function {
            self.locals.push((name.clone(), is_type));
        } else if is_type {
            self.names.types.insert(name.clone());
        }
        if self.locals.len() > MAX_LOCALS {
            fail(self.at, format!("a function has over {MAX_LOCALS} variables"))
        } else {
            Ok(())
        }
    }

    /// The error for a name that stands where a type must.
    pub(super) fn unknown_type<T>(&self) -> Result<T> {
        match self.peek(self.qualifiers(0)) {
            "texture" | "surface" | "cudaTextureObject_t" | "cudaSurfaceObject_t" => {
                fail(self.here(), "textures and surfaces cannot be translated; pass a pointer")
            }
            name if self.names.failures.contains_key(name) => Err(self.names.failures[name].clone()),
            name if self.has_name(0) => fail(self.here(), format!("the type `{name}` is not known")),
            _ => self.unexpected("a type"),
        }
    }

    /// What comes before the declarators. The structs and enumerators that it defines go into `defined`.
    fn specifiers(&mut self, defined: &mut Vec<Declaration>) -> Result<(Written, Storage)> {
        let (mut ty, mut words, mut storage) = (None, Vec::new(), Storage::default());
        loop {
            match self.peek(0) {
                "const" | "constexpr" => storage.is_const = true,
                "static" => storage.is_static = true,
                "extern" if self.peek(1).starts_with('"') => self.skip(),
                "extern" => storage.is_extern = true,
                "typedef" => storage.is_typedef = true,
                "__shared__" => storage.is_shared = true,
                "__device__" | "__constant__" => storage.is_device = true,
                "__global__" => storage.is_kernel = true,
                "inline" | "register" | "typename" => {}
                "volatile" => {
                    return fail(
                        self.here(),
                        "`volatile` relies on threads that run in step; use `__syncwarp()` or `__syncthreads()` in its place",
                    );
                }
                "union" | "class" => return fail(self.here(), format!("a `{}` cannot be translated", self.peek(0))),
                "template" => return fail(self.here(), "only functions can be templates"),
                "struct" | "enum" => {
                    ty = Some(self.nested(|parser| parser.tagged(defined))?);
                    continue;
                }
                word if WORDS.contains(&word) => words.push(word),
                _ if ty.is_none() && words.is_empty() && self.has_group_type(0) => {
                    ty = Some(self.group_type()?);
                    continue;
                }
                _ if ty.is_none()
                    && words.is_empty()
                    && self.has_type(0)
                    && self.names_type(self.peek(self.qualifiers(0))) =>
                {
                    let name = self.name()?;
                    let is_own = self.names.types.contains(&name) || self.locals.iter().any(|local| local.0 == name);
                    ty = Some(builtin_type(&name).filter(|_| !is_own).unwrap_or(Written::Named(name)));
                    continue;
                }
                _ => break,
            }
            self.skip();
        }
        let has = |word| words.contains(&word);
        let integer = |pair: [Scalar; 2]| Written::Scalar(pair[usize::from(has("unsigned"))]);
        let ty = match ty {
            Some(ty) if words.is_empty() => ty,
            Some(_) => return fail(self.at, "this declaration has two types"),
            None if words.is_empty() => return self.unknown_type(),
            None if has("void") => Written::Void,
            None if has("auto") => Written::Auto,
            None if has("double") => Written::Scalar(F64),
            None if has("char") => integer([I8, U8]),
            None if has("short") => integer([I16, U16]),
            None if has("long") => integer([I64, U64]),
            None => integer([I32, U32]),
        };
        Ok((ty, storage))
    }

    /// A `struct` or an `enum`.
    fn tagged(&mut self, defined: &mut Vec<Declaration>) -> Result<Written> {
        let (at, is_enum) = (self.here(), self.peek(0) == "enum");
        self.skip();
        self.eat("class");
        let tag = if self.has_name(0) { Some(self.name()?) } else { None };
        let mut ty = if is_enum && self.eat(":") { self.type_name()? } else { Written::Scalar(I32) };
        tag.iter().try_for_each(|tag| self.declare(tag, true))?;
        if !self.eat("{") {
            return tag.map_or_else(|| self.unexpected("`{`"), |tag| Ok(Written::Named(tag)));
        }
        if is_enum {
            let mut previous: Option<Name> = None;
            defined.extend(self.list("}", |parser| {
                let (name, expr) = (parser.name()?, |kind| Expr { at, kind });
                let value = match previous.replace(name.clone()) {
                    _ if parser.eat("=") => parser.assignment()?,
                    Some(earlier) => expr(ExprKind::Binary(
                        "+",
                        expr(ExprKind::Name(earlier)).into(),
                        expr(ExprKind::Integer(1, I32)).into(),
                    )),
                    None => expr(ExprKind::Integer(0, I32)),
                };
                Ok(Declaration {
                    at,
                    name,
                    ty: ty.clone(),
                    storage: Storage { is_const: true, ..Storage::default() },
                    value: Some(value),
                })
            })?);
        } else {
            let (mut fields, locals) = (Vec::new(), self.locals.len());
            while !self.eat("}") {
                let own = self.declarations();
                fields.extend(own.map_err(|error| {
                    crate::Error(error.0, format!("{}; a struct can have only plain fields", error.1))
                })?);
            }
            self.locals.truncate(locals);
            let own = tag.clone().or_else(|| self.has_name(0).then(|| self.peek(0).into()));
            ty = Written::Struct(Rc::new(Struct { name: own.unwrap_or("Unnamed".into()), fields }));
        }
        let storage = Storage { is_typedef: true, ..Storage::default() };
        defined.extend(tag.map(|name| Declaration { at, name, ty: ty.clone(), storage, value: None }));
        Ok(ty)
    }

    /// The name may be missing, and is then empty.
    fn declarator(&mut self, mut ty: Written, storage: Storage) -> Result<Declaration> {
        loop {
            match self.peek(0) {
                "*" => ty = Written::Pointer(ty.into()),
                "&" | "&&" => ty = Written::Reference(ty.into()),
                "const" => {}
                _ => break,
            }
            self.deepen(1)?;
            self.skip();
        }
        // As in `float (*rows)[16]`.
        let inner =
            (self.peek(0) == "(" && ["*", "&"].contains(&self.peek(1)) && [self.peek(3), self.peek(4)].contains(&"["))
                .then(|| self.peek(1));
        (0..2 * usize::from(inner.is_some())).for_each(|_| self.skip());
        let (at, mut name) = (self.here(), if self.has_name(0) { self.name()? } else { "".into() });
        if &*name == "operator" {
            name = format!("operator{}", self.peek(0)).into();
            self.skip();
        }
        inner.map_or(Ok(()), |_| self.expect(")"))?;
        let mut lengths = Vec::new();
        while self.eat("[") {
            self.deepen(1)?;
            lengths.push(if self.peek(0) == "]" { None } else { Some(Rc::new(self.nested(Self::expression)?)) });
            self.expect("]")?;
        }
        ty = lengths.into_iter().rev().fold(ty, |ty, len| Written::Array(ty.into(), len));
        let ty = match inner {
            Some("*") => Written::Pointer(ty.into()),
            Some(_) => Written::Reference(ty.into()),
            None => ty,
        };
        Ok(Declaration { at, name, ty, storage, value: None })
    }

    /// Only the type that starts a functional cast.
    pub(super) fn simple_type(&mut self) -> Result<Written> {
        Ok(self.specifiers(&mut Vec::new())?.0)
    }

    pub(super) fn type_name(&mut self) -> Result<Written> {
        let (ty, storage) = self.specifiers(&mut Vec::new())?;
        Ok(self.nested(|parser| parser.declarator(ty, storage))?.ty)
    }

    /// Up to their semicolon.
    pub fn declarations(&mut self) -> Result<Vec<Declaration>> {
        let mut all = Vec::new();
        if self.eat("using") {
            if self.peek(1) == "=" {
                let (at, name, _) = (self.here(), self.name()?, self.eat("="));
                let storage = Storage { is_typedef: true, ..Storage::default() };
                all.push(Declaration { at, ty: self.type_name()?, name, storage, value: None });
                self.declare(&all[0].name, true)?;
            } else {
                self.eat("namespace");
                self.name()?;
            }
            return self.expect(";").map(|()| all);
        }
        let (ty, storage) = self.specifiers(&mut all)?;
        let declared = self.list(";", |parser| {
            let mut declaration = parser.declarator(ty.clone(), storage)?;
            if declaration.name.is_empty() {
                return parser.unexpected("a name");
            }
            parser.declare(&declaration.name, storage.is_typedef)?;
            if parser.eat("=")
                || parser.peek(0) == "{"
                || parser.peek(0) == "(" && parser.peek(1) != ")" && !parser.has_type(1)
            {
                declaration.value = Some(parser.assignment()?);
            }
            Ok(declaration)
        })?;
        // `typedef struct Name { … } Name;` declares the name once.
        let repeats = |each: &Declaration| storage.is_typedef && all.iter().any(|earlier| earlier.name == each.name);
        let declared = Vec::from_iter(declared.into_iter().filter(|each| !repeats(each)));
        Ok(all.into_iter().chain(declared).collect())
    }

    pub(super) fn parameter(&mut self) -> Result<Declaration> {
        let (ty, storage) = self.specifiers(&mut Vec::new())?;
        let declaration = self.declarator(ty, storage)?;
        self.declare(&declaration.name, false)?;
        Ok(declaration)
    }

    fn template_parameter(&mut self) -> Result<Declaration> {
        let mut declaration = if self.eat("typename") || self.eat("class") {
            let (at, name) = (self.here(), self.name()?);
            self.declare(&name, true)?;
            Declaration {
                at,
                name,
                ty: Written::Auto,
                storage: Storage { is_typedef: true, ..Storage::default() },
                value: None,
            }
        } else {
            self.parameter()?
        };
        declaration.value = if self.eat("=") { Some(self.template_argument()?) } else { None };
        Ok(declaration)
    }

    pub fn function(&mut self) -> Result<Function> {
        self.is_in_function = true;
        let template =
            if self.eat("template") && self.eat("<") { self.list(">", Self::template_parameter)? } else { Vec::new() };
        let (ty, storage) = self.specifiers(&mut Vec::new())?;
        let head = self.declarator(ty, storage)?;
        if head.name.is_empty() {
            return self.unexpected("the function's name");
        } else if self.peek(0) == "<" {
            return fail(
                head.at,
                "a template's specialization cannot be translated; use `if constexpr` or an overload",
            );
        }
        self.names.templates.extend((!template.is_empty()).then(|| head.name.clone()));
        self.names.functions.extend((!storage.is_kernel).then(|| head.name.clone()));
        self.expect("(")?;
        if self.peek(1) == ")" {
            self.eat("void");
        }
        let params = self.list(")", |parser| {
            let declaration = parser.parameter()?;
            Ok(Declaration { value: if parser.eat("=") { Some(parser.assignment()?) } else { None }, ..declaration })
        })?;
        self.eat("noexcept");
        Ok(Function { head, template, params, body: self.body()? })
    }
}
