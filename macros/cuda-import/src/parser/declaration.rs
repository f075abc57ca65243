//! Types, declarations and functions.

use std::rc::Rc;

use super::Parser;
use crate::namespaces::split;
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Declaration, Enum, Expr, ExprKind, Function, Layout, Name, Storage, Struct, Written};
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
    scalar(name).map(Written::Scalar).or_else(|| (2..=4).find_map(vector)).or((name == "dim3").then_some(Written::Dim3))
}

impl Parser<'_> {
    pub(super) fn has_type(&self, ahead: usize) -> bool {
        let word = self.peek(ahead);
        WORDS.contains(&word)
            || QUALIFIERS.contains(&word)
            || self.named_type(&self.path(ahead)).is_some()
            || self.has_group_type(ahead)
    }

    /// The error for a name that stands where a type must.
    pub(super) fn unknown_type<T>(&self) -> Result<T> {
        match self.peek(self.qualifiers(0)) {
            "texture" | "surface" | "cudaTextureObject_t" | "cudaSurfaceObject_t" => {
                fail(self.here(), "textures and surfaces cannot be translated; pass a pointer")
            }
            name if self.names.failures.contains_key(name) => Err(self.names.failures[name].clone()),
            _ if self.has_name(0) => fail(self.here(), format!("the type `{}` is not known", self.path(0))),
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
                "template" => {
                    return fail(
                        self.here(),
                        "a struct, an alias or a variable that is a template cannot be translated; only functions can be templates",
                    );
                }
                "struct" | "enum" => {
                    ty = Some(self.nested(|parser| parser.tagged(defined))?);
                    continue;
                }
                word if WORDS.contains(&word) => words.push(word),
                _ if ty.is_none() && words.is_empty() && self.has_group_type(0) => {
                    ty = Some(self.group_type()?);
                    continue;
                }
                _ if ty.is_none() && words.is_empty() && self.has_type(0) => {
                    ty = self.named_type(&self.path(0));
                    self.name()?;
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
        let (at, is_enum, tokens) = (self.here(), self.peek(0) == "enum", self.tokens);
        self.skip();
        let is_scoped = self.eat("class") || self.eat("struct");
        let known = self.named_type(&self.path(0));
        let tag = if self.has_name(0) { Some(self.name()?) } else { None };
        if let Some(known) = known.filter(|_| !["{", ":", ";"].contains(&self.peek(0))) {
            return Ok(known);
        }
        let base = if is_enum && self.eat(":") { Some(self.type_name()?) } else { None };
        let key = tag.as_ref().map(|tag| self.declare(tag, true)).transpose()?;
        if !self.eat("{") {
            return key.map_or_else(|| self.unexpected("`{`"), |key| Ok(Written::Named(key)));
        }
        let ty = if is_enum {
            self.enumerators(tag.as_ref(), base.or(is_scoped.then_some(Written::Scalar(I32))), is_scoped, defined)?
        } else {
            let (mut fields, locals) = (Vec::new(), self.locals.len());
            // The names of fields are the struct's own.
            let is_in_function = std::mem::replace(&mut self.is_in_function, true);
            while !self.eat("}") {
                let own = self.declarations();
                fields.extend(own.map_err(|error| {
                    crate::Error(error.0, format!("{}; a struct can have only plain fields", error.1))
                })?);
            }
            self.is_in_function = is_in_function;
            self.locals.truncate(locals);
            // An alignment is the struct's own if it stands before the name or after the braces.
            let len = tokens.len() - self.tokens.len();
            let layouts = tokens.iter().take(len + 1).enumerate().map(|(at, token)| match token.layout {
                Layout::Aligned(_) if at != 1 && at != len => Layout::Unknown,
                layout => layout,
            });
            let own = tag.clone().or_else(|| self.has_name(0).then(|| self.peek(0).into()));
            Written::Struct(Rc::new(Struct {
                name: own.unwrap_or("Unnamed".into()),
                namespace: self.names.namespaces.around(at).into(),
                fields,
                layout: layouts.max().unwrap_or(Layout::Natural),
            }))
        };
        let storage = Storage { is_typedef: true, ..Storage::default() };
        defined.extend(tag.map(|name| Declaration { at, name, ty: ty.clone(), storage, value: None }));
        Ok(ty)
    }

    /// Declares each as `tag::name`, and also by its plain name unless the `enum` is scoped.
    fn enumerators(
        &mut self,
        tag: Option<&Name>,
        base: Option<Written>,
        is_scoped: bool,
        defined: &mut Vec<Declaration>,
    ) -> Result<Written> {
        let (at, locals) = (self.at, self.locals.len());
        let items = self.list("}", |parser| {
            let (name, value) = (parser.name()?, if parser.eat("=") { Some(parser.assignment()?) } else { None });
            parser.declare_local(&name, false).map(|()| (name, value))
        })?;
        self.locals.truncate(locals);
        let (definition, prefix) = (Rc::new(Enum { base, items }), tag.map(|tag| Name::from(format!("{tag}::"))));
        prefix.iter().try_for_each(|prefix| self.declare(prefix, false).map(drop))?;
        for prefix in prefix.into_iter().chain((!is_scoped).then(Name::default)) {
            for (number, item) in definition.items.iter().enumerate() {
                let name = Name::from(format!("{prefix}{}", item.0));
                self.declare(&name, false)?;
                let storage = Storage { is_const: true, ..Storage::default() };
                let value = Some(Expr { at, kind: ExprKind::Enumerator(definition.clone(), number) });
                defined.push(Declaration { at, name, ty: Written::Auto, storage, value });
            }
        }
        Ok(Written::Enum(definition))
    }

    /// The name may be missing, and is then empty.
    fn declarator(&mut self, mut ty: Written, mut storage: Storage) -> Result<Declaration> {
        let mut is_const = storage.is_const;
        loop {
            match self.peek(0) {
                "*" => (ty, is_const) = (Written::Pointer(ty.into()), false),
                sign @ ("&" | "&&") => {
                    (ty, storage.takes_values) = (Written::Reference(ty.into()), is_const || sign == "&&")
                }
                "const" => is_const = true,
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
        if self.has_name(0) && self.qualifiers(0) > 0 {
            // What follows a name such as `math::square` is in that namespace.
            let (path, at) = (self.path(0), self.here());
            let Some(namespace) = self.names.namespaces.find(split(&path).0, at).pop() else {
                return fail(at, format!("`{path}` is in no namespace, and a struct can have only plain fields"));
            };
            self.names.namespaces.enter(&namespace, at)?;
        }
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

    /// A declaration that needs no name.
    pub(super) fn unnamed(&mut self) -> Result<Declaration> {
        let (ty, storage) = self.specifiers(&mut Vec::new())?;
        self.nested(|parser| parser.declarator(ty, storage))
    }

    pub(super) fn type_name(&mut self) -> Result<Written> {
        Ok(self.unnamed()?.ty)
    }

    fn declare_alias(&mut self, name: &Name, ty: &Written) -> Result<Name> {
        if let Written::Named(other) = ty {
            self.bring_in(&format!("{name}::"), &format!("{other}::"))?;
        }
        self.declare(name, true)
    }

    /// Up to their semicolon.
    pub fn declarations(&mut self) -> Result<Vec<Declaration>> {
        let mut all = Vec::new();
        if self.peek(0) == "using" && self.peek(2) == "=" {
            self.skip();
            let (at, name, _, ty) = (self.here(), self.name()?, self.eat("="), self.type_name()?);
            self.declare_alias(&name, &ty).and_then(|_| self.expect(";"))?;
            let storage = Storage { is_typedef: true, ..Storage::default() };
            return Ok(vec![Declaration { at, name, ty, storage, value: None }]);
        } else if self.eat("using") || self.peek(0) == "namespace" {
            return self.using().map(|()| all);
        }
        let (ty, storage) = self.specifiers(&mut all)?;
        let declared = self.list(";", |parser| {
            let mut declaration = parser.declarator(ty.clone(), storage)?;
            if declaration.name.is_empty() {
                return parser.unexpected("a name");
            }
            if storage.is_typedef {
                // `typedef struct Name Name;` declares nothing more.
                let key = parser.declare_alias(&declaration.name, &declaration.ty)?;
                return Ok((!matches!(&declaration.ty, Written::Named(own) if *own == key)).then_some(declaration));
            }
            parser.declare(&declaration.name, false)?;
            if parser.eat("=") || parser.peek(0) == "{" {
                declaration.value = Some(parser.assignment()?);
            } else if parser.peek(1) != ")" && (!parser.has_type(1) || parser.peek(2) == "(") && parser.eat("(") {
                declaration.value = Some(parser.constructor(")")?);
            }
            Ok(Some(declaration))
        })?;
        // `typedef struct Name { … } Name;` declares the name once.
        let repeats = |each: &Declaration| storage.is_typedef && all.iter().any(|earlier| earlier.name == each.name);
        let declared = Vec::from_iter(declared.into_iter().flatten().filter(|each| !repeats(each)));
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

    /// A prototype has an empty body.
    pub fn function(&mut self) -> Result<Function> {
        self.is_in_function = true;
        let is_template = self.eat("template");
        let template =
            if is_template && self.eat("<") { self.list(">", Self::template_parameter)? } else { Vec::new() };
        let (ty, storage) = self.specifiers(&mut Vec::new())?;
        let head = self.declarator(ty, storage)?;
        if head.name.is_empty() {
            return self.unexpected("the function's name");
        } else if self.peek(0) == "<" || is_template && template.is_empty() {
            return fail(
                head.at,
                "a template's specialization cannot be translated; use `if constexpr` or an overload",
            );
        }
        let key = if storage.is_kernel { Name::default() } else { self.names.namespaces.declare(&head.name, head.at) };
        self.names.templates.extend(is_template.then(|| key.clone()));
        self.expect("(")?;
        if self.peek(1) == ")" {
            self.eat("void");
        }
        let params = self.list(")", |parser| {
            let declaration = parser.parameter()?;
            Ok(Declaration { value: if parser.eat("=") { Some(parser.assignment()?) } else { None }, ..declaration })
        })?;
        self.eat("noexcept");
        let body = if self.eat(";") { Vec::new() } else { self.body()? };
        Ok(Function { key, known_from: head.at.order, head, template, params, body })
    }
}
