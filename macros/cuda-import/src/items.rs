//! Cuts a file into its top-level items, and parses those that device code can use. Host code is only bracket-matched.

use std::collections::HashMap;
use std::rc::Rc;

use crate::lexer::{Kind, Token};
use crate::namespaces::{GLOBAL, Namespaces, Using};
use crate::parser::{Names, Parser};
use crate::syntax::{Declaration, Enum, Function, Name, Written};
use crate::{Error, Result, fail};

#[derive(Default)]
pub(crate) struct Program {
    pub functions: Vec<Function>,
    /// Types, constants and variables. Each has [a key](crate::namespaces), and may be declared again.
    pub globals: HashMap<Name, Vec<Declaration>>,
    pub namespaces: Namespaces,
    prototypes: Vec<Function>,
    /// What could not be parsed is an error only where a kernel uses it.
    pub failures: HashMap<Name, Error>,
    /// Those of the kernels themselves.
    pub errors: Vec<Error>,
}

impl Program {
    pub fn of(mut tokens: &[Token]) -> Result<Program> {
        let (mut program, mut names) = (Program::default(), Names::of(tokens));
        // The namespace within each open brace.
        let mut open = Vec::<Name>::new();
        while let [first, rest @ ..] = tokens {
            let (namespaces, mut inner) = (&mut names.namespaces, open.last().cloned().unwrap_or(GLOBAL.into()));
            namespaces.enter(&inner, first.at)?;
            let head = tokens.iter().take_while(|token| token.kind == Kind::Name || token.is("::")).count();
            let is_open = |len: usize| tokens.get(len).is_some_and(|brace| brace.is("{"));
            let keyword = usize::from(first.is("inline"));
            let len = match &*first.text {
                ";" => 1,
                "}" => (open.pop(), 1).1,
                _ if is_open(head) && tokens[keyword].is("namespace") => {
                    for name in tokens[keyword + 1..head].iter().filter(|token| token.kind == Kind::Name) {
                        let home =
                            std::mem::replace(&mut inner, namespaces.declare(&format!("{}::", name.text), first.at));
                        namespaces.enter(&inner, first.at)?;
                        if first.is("inline") {
                            let using = Using { home, target: inner.clone(), range: first.at.order..u32::MAX };
                            namespaces.add("", using, first.at)?;
                        }
                    }
                    (open.push(inner), head + 1).1
                }
                "extern" if is_open(2) && rest[0].kind == Kind::String => (open.push(inner), 3).1,
                _ => program.add(tokens, &mut names)?,
            };
            tokens = &tokens[len..];
        }
        (program.namespaces, program.failures) = (names.namespaces, names.failures);
        program.join_prototypes();
        Ok(program)
    }

    /// Gives each function what its prototypes say: where it is first known, and its default arguments.
    fn join_prototypes(&mut self) {
        let mut by_key = HashMap::<Name, Vec<(String, &mut Function)>>::new();
        for function in &mut self.functions {
            by_key.entry(function.key.clone()).or_default().push((signature(function, &self.globals), function));
        }
        for prototype in std::mem::take(&mut self.prototypes) {
            let (own, all) = (signature(&prototype, &self.globals), by_key.get_mut(&prototype.key));
            let Some((_, function)) = all.into_iter().flatten().find(|other| other.0 == own) else { continue };
            function.known_from = function.known_from.min(prototype.known_from);
            let params = function.template.iter_mut().chain(&mut function.params);
            for (param, earlier) in params.zip(prototype.template.into_iter().chain(prototype.params)) {
                param.value = param.value.take().or(earlier.value);
            }
        }
    }

    /// The `enum` that a parameter of this type takes.
    pub fn enumeration<'a>(&'a self, written: &'a Written) -> Option<&'a Rc<Enum>> {
        match unaliased(if let Written::Reference(inner) = written { inner } else { written }, &self.globals) {
            Written::Enum(definition) => Some(definition),
            _ => None,
        }
    }

    /// Adds the first item, and gives its length.
    fn add(&mut self, tokens: &[Token], names: &mut Names) -> Result<usize> {
        let (len, outside, is_function) = measure(tokens)?;
        let has = |words: &[&str]| outside.iter().any(|token| words.contains(&&*token.text));
        let mut parser = Parser::new(&tokens[..len], tokens[0].at, names);
        // A template's parameters may have defaults.
        let start = outside.iter().position(|token| token.is(">")).filter(|_| tokens[0].is("template")).unwrap_or(0);
        let open = outside[start..].iter().find(|token| ["(", "=", "["].contains(&&*token.text));
        let parsed = if is_function && has(&["__global__", "__device__", "constexpr"]) {
            parser.whole(Parser::function).map(|function| self.functions.push(function))
        } else if is_function || open.is_some_and(|open| open.is("(")) && !has(&["typedef"]) {
            // What is wrong with a prototype is so with its function.
            if has(&["__device__", "constexpr"]) {
                self.prototypes.extend(parser.whole(Parser::function));
            }
            return Ok(len);
        } else if has(&[
            "typedef",
            "using",
            "namespace",
            "struct",
            "class",
            "union",
            "enum",
            "const",
            "constexpr",
            "texture",
            "__constant__",
            "__device__",
            "__shared__",
        ]) {
            parser.whole(Parser::declarations).map(|all| {
                for declaration in all {
                    let key = names.namespaces.key(&declaration.name, declaration.at);
                    self.globals.entry(key).or_default().push(declaration);
                }
            })
        } else {
            Ok(())
        };
        match parsed {
            Err(error) if has(&["__global__"]) => self.errors.push(error),
            Err(error) => {
                let mut is_in_value = false;
                let declared = outside.iter().enumerate().skip(start).filter_map(|(at, token)| {
                    is_in_value = token.is("=") || is_in_value && !token.is(",");
                    let follows = |words: &[&str]| at > 0 && words.contains(&&*outside[at - 1].text);
                    let is_last =
                        outside.get(at + 1).is_some_and(|next| ["(", "=", "[", ";", "<"].contains(&&*next.text));
                    if follows(&["operator"]) {
                        return Some(format!("operator{}", token.text).into());
                    }
                    let is_declared = is_last && !is_in_value || follows(&["struct", "class", "union"]);
                    (token.kind == Kind::Name && is_declared).then(|| token.text.clone())
                });
                for name in declared {
                    // It still hides what an outer namespace has.
                    names.namespaces.declare(&name, tokens[0].at);
                    names.failures.insert(name, error.clone());
                }
            }
            Ok(()) => {}
        }
        Ok(len)
    }
}

/// The type behind any `typedef`s.
fn unaliased<'a>(written: &'a Written, globals: &'a HashMap<Name, Vec<Declaration>>) -> &'a Written {
    let next = |written: &&'a Written| match written {
        Written::Named(key) => Some(&globals.get(key)?.first()?.ty),
        _ => None,
    };
    std::iter::successors(Some(written), next).take(64).last().unwrap_or(written)
}

/// What tells a function from its overloads.
fn signature(function: &Function, globals: &HashMap<Name, Vec<Declaration>>) -> String {
    let mut text = String::from_iter(function.template.iter().map(|it| if it.storage.is_typedef { 'T' } else { 'N' }));
    for param in &function.params {
        let mut written = &param.ty;
        // A `typedef` may be of itself.
        for _ in 0..64 {
            let (part, inner) = match unaliased(written, globals) {
                Written::Pointer(inner) | Written::Array(inner, _) => ("*".to_owned(), Some(inner)),
                Written::Reference(inner) => ("&".to_owned(), Some(inner)),
                Written::Named(name) => match function.template.iter().position(|own| own.name == *name) {
                    Some(at) => (at.to_string(), None),
                    None => (name.to_string(), None),
                },
                Written::Struct(definition) => (format!("{:p}", *definition), None),
                Written::Enum(definition) => (format!("{:p}", *definition), None),
                Written::Group(size) => (format!("group {}", size.is_some()), None),
                other => (format!("{other:?}"), None),
            };
            text += &format!(" {part}");
            let Some(inner) = inner else { break };
            written = inner;
        }
    }
    text
}

/// The length of the first item, those of its tokens that are in no brackets, and whether it is a function with a body.
fn measure(tokens: &[Token]) -> Result<(usize, Vec<&Token>, bool)> {
    let (mut open, mut outside) = (Vec::<&Token>::new(), Vec::<&Token>::new());
    let mut has_params = false;
    for (at, token) in tokens.iter().enumerate() {
        if open.is_empty() {
            // Braces after a `=` hold a value.
            has_params = token.is("(") || has_params && !token.is("=");
            outside.push(token);
        }
        match &*token.text {
            "(" | "[" | "{" => open.push(token),
            ")" | "]" | "}" => {
                if !open
                    .pop()
                    .is_some_and(|opener| ["()", "[]", "{}"].contains(&&*format!("{}{}", opener.text, token.text)))
                {
                    return fail(token.at, format!("this `{}` closes nothing of its kind", token.text));
                } else if open.is_empty() && token.is("}") && has_params {
                    return Ok((at + 1, outside, true));
                }
            }
            ";" if open.is_empty() => return Ok((at + 1, outside, false)),
            _ => {}
        }
    }
    match open.last() {
        Some(opener) => fail(opener.at, format!("this `{}` is never closed", opener.text)),
        None => fail(tokens[0].at, "the file ends within this declaration"),
    }
}
