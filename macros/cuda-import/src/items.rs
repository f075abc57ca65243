//! Cuts a file into its top-level items, and parses those that device code can use. Host code is only bracket-matched.

use std::collections::HashMap;

use crate::lexer::{Kind, Token};
use crate::parser::{Names, Parser};
use crate::syntax::{Declaration, Function, Name};
use crate::{Error, Result, fail};

#[derive(Default)]
pub(crate) struct Program {
    pub functions: Vec<Function>,
    /// Types, constants and variables. Namespaces are left out, so a name may have several.
    pub globals: HashMap<Name, Vec<Declaration>>,
    /// What could not be parsed is an error only where a kernel uses it.
    pub failures: HashMap<Name, Error>,
    /// Those of the kernels themselves.
    pub errors: Vec<Error>,
}

impl Program {
    pub fn of(mut tokens: &[Token]) -> Result<Program> {
        let (mut program, mut names) = (Program::default(), Names::of(tokens));
        while let [first, rest @ ..] = tokens {
            let opens = |len: usize| tokens.get(len).is_some_and(|brace| brace.is("{")).then_some(len + 1);
            let skipped = match &*first.text {
                ";" | "}" => Some(1),
                "namespace" => {
                    opens(1 + rest.iter().take_while(|token| token.kind == Kind::Name || token.is("::")).count())
                }
                "extern" if rest.first().is_some_and(|language| language.kind == Kind::String) => opens(2),
                _ => None,
            };
            let len = match skipped {
                Some(len) => len,
                None => program.add(tokens, &mut names)?,
            };
            tokens = &tokens[len..];
        }
        program.failures = names.failures;
        Ok(program)
    }

    /// Adds the first item, and gives its length.
    fn add(&mut self, tokens: &[Token], names: &mut Names) -> Result<usize> {
        let (len, outside, is_function) = measure(tokens)?;
        let has = |words: &[&str]| outside.iter().any(|token| words.contains(&&*token.text));
        let mut parser = Parser::new(&tokens[..len], tokens[0].at, names);
        let head = outside.iter().take_while(|token| !["(", "=", "["].contains(&&*token.text)).count();
        let parsed = if is_function && has(&["__global__", "__device__", "constexpr"]) {
            parser.whole(Parser::function).map(|function| self.functions.push(function))
        } else if is_function || outside.get(head).is_some_and(|open| open.is("(")) && !has(&["typedef"]) {
            return Ok(len);
        } else if has(&[
            "typedef",
            "using",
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
            let add =
                |declaration: Declaration| self.globals.entry(declaration.name.clone()).or_default().push(declaration);
            parser.whole(Parser::declarations).map(|all| all.into_iter().for_each(add))
        } else {
            Ok(())
        };
        match parsed {
            Err(error) if has(&["__global__"]) => self.errors.push(error),
            Err(error) => {
                let declared = outside.iter().enumerate().filter_map(|(at, token)| {
                    let follows = |words: &[&str]| at > 0 && words.contains(&&*outside[at - 1].text);
                    let is_last =
                        outside.get(at + 1).is_some_and(|next| ["(", "=", "[", ";", "<"].contains(&&*next.text));
                    if follows(&["operator"]) {
                        return Some(format!("operator{}", token.text).into());
                    }
                    (token.kind == Kind::Name && (is_last || follows(&["struct", "class", "union"])))
                        .then(|| token.text.clone())
                });
                names.failures.extend(declared.map(|name| (name, error.clone())));
            }
            Ok(()) => {}
        }
        Ok(len)
    }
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
