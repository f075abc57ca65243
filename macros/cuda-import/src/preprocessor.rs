//! C's preprocessor: includes, conditionals and macros.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::lexer::{self, Kind, Token};
use crate::parser::{Names, Parser};
use crate::syntax::{Expr, ExprKind, Scalar, fold};
use crate::{Position, Result, fail};

/// The most text that is read, and the most that macros make of it.
const MAX_BYTES: usize = 4 << 20;
const MAX_EXPANDED_BYTES: usize = 8 << 20;
const MAX_DEPTH: usize = 64;
/// Headers that begin so are passed over even in quotes, unless they lie beside the file.
const SYSTEM_HEADERS: [&str; 12] = [
    "cuda", "cublas", "curand", "device_", "helper_", "vector_", "sm_", "math", "std", "assert.h", "float.h", "time.h",
];

struct Macro {
    /// A variadic macro's last one is `__VA_ARGS__`.
    params: Option<Vec<Rc<str>>>,
    body: Vec<Token>,
}

/// An open `#if`.
struct Conditional {
    at: Position,
    is_active: bool,
    /// No later branch can be taken.
    is_settled: bool,
}

enum Pending {
    Token(Token),
    /// The end of a macro's expansion.
    End(Rc<str>),
}

pub(crate) struct Preprocessor<'a> {
    root: &'a Path,
    /// Of each file. The first is the prelude.
    pub names: Vec<PathBuf>,
    macros: HashMap<Rc<str>, Rc<Macro>>,
    /// What `#pragma push_macro` has saved.
    pushed: HashMap<Rc<str>, Vec<Option<Rc<Macro>>>>,
    expanding: HashSet<Rc<str>>,
    once: HashSet<PathBuf>,
    bytes_read: usize,
    bytes_expanded: usize,
    output: Vec<Token>,
}

impl<'a> Preprocessor<'a> {
    pub fn new(root: &'a Path) -> Self {
        let (macros, pushed, expanding, once, output) = Default::default();
        Preprocessor {
            root,
            names: vec!["<prelude>".into()],
            macros,
            pushed,
            expanding,
            once,
            bytes_read: 0,
            bytes_expanded: 0,
            output,
        }
    }

    pub fn run(&mut self, path: &Path) -> Result<Vec<Token>> {
        self.lines(&lexer::tokens(concat!(include_str!("prelude.h"), include_str!("functions.h")), 0)?, 0)?;
        self.read(path, Position::default(), 0)?;
        Ok(std::mem::take(&mut self.output))
    }

    fn identity(&self, name: &Path) -> PathBuf {
        self.root.join(name).canonicalize().unwrap_or_default()
    }

    fn read(&mut self, name: &Path, at: Position, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return fail(at, format!("includes are nested more than {MAX_DEPTH} deep"));
        } else if self.once.contains(&self.identity(name)) {
            return Ok(());
        }
        let mut bytes = Vec::new();
        let read = std::fs::File::open(self.root.join(name))
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
        // An empty file counts too, since it takes time.
        self.bytes_read +=
            read.or_else(|error| fail(at, format!("cannot read `{}`: {error}", self.root.join(name).display())))? + 256;
        if self.bytes_read > MAX_BYTES {
            return fail(at, format!("the file and its includes have more than {} MiB", MAX_BYTES >> 20));
        } else if bytes.contains(&0) {
            return fail(at, format!("`{}` has zero bytes, as UTF-16 does; save it as UTF-8", name.display()));
        }
        self.names.push(name.to_owned());
        self.lines(&lexer::tokens(&String::from_utf8_lossy(&bytes), self.names.len() - 1)?, depth)
    }

    fn lines(&mut self, tokens: &[Token], depth: usize) -> Result<()> {
        let (mut open, mut text) = (Vec::<Conditional>::new(), Vec::new());
        for line in tokens.chunk_by(|_, next| !next.starts_line) {
            let is_active = open.last().is_none_or(|innermost| innermost.is_active);
            if !line[0].is("#") {
                text.extend(line.iter().filter(|_| is_active).cloned());
                continue;
            }
            let expanded = self.expand(std::mem::take(&mut text), 0)?;
            self.output.extend(expanded);
            let [_, directive, rest @ ..] = line else { continue };
            let at = directive.at;
            match &*directive.text {
                "if" | "ifdef" | "ifndef" => {
                    let holds = is_active && self.condition(directive, rest)?;
                    open.push(Conditional { at, is_active: holds, is_settled: holds || !is_active });
                }
                "elif" | "else" | "endif" => {
                    let Some(Conditional { at, is_settled, .. }) = open.pop() else {
                        return fail(at, format!("this `#{}` has no `#if`", directive.text));
                    };
                    let holds = !is_settled && (!directive.is("elif") || self.condition(directive, rest)?);
                    let next = Conditional { at, is_active: holds, is_settled: is_settled || holds };
                    open.extend((!directive.is("endif")).then_some(next));
                }
                _ if !is_active => {}
                "define" => self.define(rest, at)?,
                "undef" => rest.iter().take(1).for_each(|name| _ = self.macros.remove(&name.text)),
                "include" => self.include(rest, at, depth)?,
                "pragma" => self.pragma(rest, at),
                "line" | "warning" => {}
                "error" => return fail(at, format!("#error {}", spelling(rest))),
                other => return fail(at, format!("there is no directive `#{other}`")),
            }
        }
        let expanded = self.expand(text, 0)?;
        self.output.extend(expanded);
        open.last().map_or(Ok(()), |innermost| fail(innermost.at, "this `#if` has no `#endif`"))
    }

    fn pragma(&mut self, rest: &[Token], at: Position) {
        let name: Rc<str> = rest.get(2).map_or("", |name| name.text.trim_matches('"')).into();
        match rest.first().map(|first| &*first.text) {
            Some("once") => _ = self.once.insert(self.identity(&self.names[at.file])),
            Some("push_macro") => self.pushed.entry(name.clone()).or_default().push(self.macros.get(&name).cloned()),
            Some("pop_macro") => match self.pushed.get_mut(&name).and_then(Vec::pop) {
                Some(Some(saved)) => _ = self.macros.insert(name, saved),
                Some(None) => _ = self.macros.remove(&name),
                None => {}
            },
            // It is read with the attributes.
            Some("pack") => {
                let texts = ["_Pragma", "(", &spelling(rest), ")"];
                self.output.extend(texts.map(|text| Token { text: text.into(), ..rest[0].clone() }));
            }
            _ => {}
        }
    }

    /// The name of a header, and its path if it is in quotes.
    fn header(&self, tokens: &[Token], at: Position) -> Result<(String, Option<PathBuf>)> {
        match tokens {
            [name] if name.kind == Kind::String => {
                let name = name.text.trim_matches('"').replace('\\', "/");
                let path = self.names[at.file].with_file_name("").join(&name);
                let is_system =
                    !self.root.join(&path).exists() && SYSTEM_HEADERS.iter().any(|start| name.starts_with(start));
                Ok((name, (!is_system).then_some(path)))
            }
            [open, name @ .., _] if open.is("<") => Ok((spelling(name), None)),
            _ => fail(at, "a header needs a name in quotes or angle brackets"),
        }
    }

    fn include(&mut self, rest: &[Token], at: Position, depth: usize) -> Result<()> {
        match self.expand(rest.to_vec(), 0).and_then(|tokens| self.header(&tokens, at))? {
            (_, Some(path)) => self.read(&path, at, depth + 1),
            (name, None) if name == "assert.h" || name == "cassert" => {
                self.macros.remove("assert");
                let is_off = self.macros.contains_key("NDEBUG");
                if is_off { self.define(&lexer::tokens("assert(...) ((void)0)", 0)?, at) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    fn has_include(&self, tokens: &[Token], at: Position) -> Result<bool> {
        match self.header(tokens, at)? {
            (_, Some(path)) => Ok(self.root.join(path).exists()),
            (name, None) if SYSTEM_HEADERS.iter().any(|start| name.starts_with(start)) => Ok(true),
            (name, None) => fail(at, format!("whether there is a `<{name}>` depends on the compiler's search path")),
        }
    }

    fn define(&mut self, rest: &[Token], at: Position) -> Result<()> {
        let [name @ Token { kind: Kind::Name, .. }, body @ ..] = rest else {
            return fail(at, "`#define` needs a name");
        };
        let (mut params, mut body) = (None, body);
        if body.first().is_some_and(|open| open.is("(") && !open.follows_space) {
            let Some(close) = body.iter().position(|token| token.is(")")) else {
                return fail(at, "this macro's parameters have no `)`");
            };
            let names = body[1..close].iter().filter(|token| !token.is(","));
            params =
                Some(names.map(|name| if name.is("...") { "__VA_ARGS__".into() } else { name.text.clone() }).collect());
            body = &body[close + 1..];
        }
        self.macros.insert(name.text.clone(), Rc::new(Macro { params, body: body.to_vec() }));
        Ok(())
    }

    fn condition(&mut self, directive: &Token, mut rest: &[Token]) -> Result<bool> {
        let truth =
            |holds: bool| Token { kind: Kind::Number, text: u8::from(holds).to_string().into(), ..directive.clone() };
        if directive.text.ends_with("def") {
            let Some(name) = rest.first() else { return fail(directive.at, "a macro's name is missing") };
            return Ok(self.macros.contains_key(&name.text) == directive.is("ifdef"));
        }
        let mut tokens = Vec::new();
        while let [first, later @ ..] = rest {
            let (token, later) = match later {
                [open, name, _, later @ ..] if first.is("defined") && open.is("(") => {
                    (truth(self.macros.contains_key(&name.text)), later)
                }
                [name, later @ ..] if first.is("defined") => (truth(self.macros.contains_key(&name.text)), later),
                [_, later @ ..] if first.is("__has_include") => {
                    let (name, later) = later.split_at(later.iter().take_while(|token| !token.is(")")).count());
                    (truth(self.has_include(name, directive.at)?), later.get(1..).unwrap_or_default())
                }
                _ => (first.clone(), later),
            };
            tokens.push(token);
            rest = later;
        }
        let expanded = self.expand(tokens, 0)?.into_iter();
        let tokens = Vec::from_iter(expanded.map(|token| match token.kind {
            Kind::Name => truth(token.is("true")),
            // Here every integer has 64 bits.
            Kind::Number => Token { text: format!("{}l", token.text).into(), ..token },
            _ => token,
        }));
        let condition = Parser::new(&tokens, directive.at, &mut Names::default()).whole(Parser::expression)?;
        evaluate(&condition)
            .map_or_else(|| fail(directive.at, "this condition is no integer constant"), |value| Ok(value != 0))
    }

    fn expand(&mut self, tokens: Vec<Token>, depth: usize) -> Result<Vec<Token>> {
        let (mut pending, mut output) = (Vec::from_iter(tokens.into_iter().rev().map(Pending::Token)), Vec::new());
        while let Some(mut token) = self.take(&mut pending) {
            let definition =
                self.macros.get(&token.text).filter(|_| token.kind == Kind::Name && !token.is_final).cloned();
            let Some(definition) = definition else {
                if token.is("__LINE__") {
                    (token.kind, token.text) = (Kind::Number, token.at.line.to_string().into());
                }
                output.push(token);
                continue;
            };
            let mut arguments = Vec::new();
            if let Some(params) = &definition.params {
                let next = self.take(&mut pending);
                if !next.as_ref().is_some_and(|open| open.is("(")) {
                    pending.extend(next.map(Pending::Token));
                    output.push(token);
                    continue;
                }
                arguments = self.arguments(&token, params, &mut pending)?;
            }
            if depth > MAX_DEPTH {
                return fail(token.at, format!("macros are nested more than {MAX_DEPTH} deep"));
            }
            let replacement = self.substitute(&token, &definition, &arguments, depth)?;
            self.expanding.insert(token.text.clone());
            pending.push(Pending::End(token.text));
            pending.extend(replacement.into_iter().rev().map(Pending::Token));
        }
        Ok(output)
    }

    fn take(&mut self, pending: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match pending.pop()? {
                Pending::End(name) => _ = self.expanding.remove(&name),
                Pending::Token(token) => {
                    return Some(Token { is_final: token.is_final || self.expanding.contains(&token.text), ..token });
                }
            }
        }
    }

    fn arguments(&mut self, name: &Token, params: &[Rc<str>], pending: &mut Vec<Pending>) -> Result<Vec<Vec<Token>>> {
        let is_variadic = params.last().is_some_and(|last| &**last == "__VA_ARGS__");
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0);
        loop {
            let Some(token) = self.take(pending) else {
                return fail(name.at, format!("the arguments of `{}` have no `)`", name.text));
            };
            self.count(&token)?;
            match &*token.text {
                ")" if depth == 0 => break,
                "," if depth == 0 && !(is_variadic && arguments.len() + 1 == params.len()) => {
                    arguments.push(std::mem::take(&mut current))
                }
                text => {
                    depth += i32::from(text == "(") - i32::from(text == ")");
                    current.push(token);
                }
            }
        }
        arguments.extend((!params.is_empty() || !current.is_empty()).then_some(current));
        arguments.extend((is_variadic && arguments.len() + 1 == params.len()).then(Vec::new));
        if arguments.len() != params.len() {
            return fail(
                name.at,
                format!("`{}` takes {} arguments, and has {}", name.text, params.len(), arguments.len()),
            );
        }
        Ok(arguments)
    }

    fn count(&mut self, token: &Token) -> Result<()> {
        self.bytes_expanded += token.text.len() + 4;
        if self.bytes_expanded > MAX_EXPANDED_BYTES {
            return fail(token.at, format!("macros expand to more than {} MiB", MAX_EXPANDED_BYTES >> 20));
        }
        Ok(())
    }

    fn substitute(
        &mut self,
        name: &Token,
        definition: &Macro,
        arguments: &[Vec<Token>],
        depth: usize,
    ) -> Result<Vec<Token>> {
        let params = definition.params.as_deref().unwrap_or_default();
        let argument = |token: &Token| params.iter().position(|param| *param == token.text).map(|at| &arguments[at]);
        let (mut output, mut body) = (Vec::<Token>::new(), definition.body.iter().peekable());
        // An operand of `##` is waiting, and whether it has no tokens.
        let (mut pastes, mut is_empty) = (false, true);
        while let Some(token) = body.next() {
            self.count(name)?;
            if token.is("##") {
                pastes = true;
                continue;
            }
            let here = Token { at: name.at, ..token.clone() };
            let quoted = body.next_if(|next| token.is("#") && argument(next).is_some()).and_then(argument);
            let mut tokens = match (quoted, argument(token)) {
                (Some(tokens), _) => {
                    vec![Token { kind: Kind::String, text: format!("{:?}", spelling(tokens)).into(), ..here }]
                }
                (_, Some(tokens)) if pastes || body.peek().is_some_and(|next| next.is("##")) => tokens.clone(),
                (_, Some(tokens)) => self.expand(tokens.clone(), depth + 1)?,
                (None, None) => vec![here],
            };
            if pastes && token.is("__VA_ARGS__") && output.last().is_some_and(|last| last.is(",")) {
                output.truncate(output.len() - usize::from(tokens.is_empty()));
            } else if let Some(left) = output.pop_if(|_| pastes && !is_empty && !tokens.is_empty()) {
                let joined = lexer::tokens(&format!("{}{}", left.text, tokens[0].text), 0).unwrap_or_default();
                let [joined] = &joined[..] else { return fail(name.at, "`##` makes no token here") };
                tokens[0] = Token { at: name.at, ..joined.clone() };
            }
            tokens.iter().try_for_each(|token| self.count(token))?;
            (is_empty, pastes) = (tokens.is_empty() && (is_empty || !pastes), false);
            output.extend(tokens);
        }
        Ok(output)
    }
}

fn spelling(tokens: &[Token]) -> String {
    let text: String =
        tokens.iter().flat_map(|token| [if token.follows_space { " " } else { "" }, &token.text]).collect();
    text.trim_start().to_owned()
}

fn is_unsigned(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Integer(_, ty) => *ty == Scalar::U64,
        ExprKind::Unary("+" | "-" | "~", a) | ExprKind::Binary("<<" | ">>", a, _) => is_unsigned(a),
        ExprKind::Binary("+" | "-" | "*" | "/" | "%" | "&" | "|" | "^", a, b) | ExprKind::Choice(_, a, b) => {
            is_unsigned(a) || is_unsigned(b)
        }
        _ => false,
    }
}

fn evaluate(expr: &Expr) -> Option<i128> {
    let wrap = |value: i128, is_unsigned| if is_unsigned { i128::from(value as u64) } else { i128::from(value as i64) };
    let value = match &expr.kind {
        ExprKind::Integer(value, _) => *value,
        ExprKind::Unary("!", a) => (evaluate(a)? == 0).into(),
        ExprKind::Unary("~", a) => !evaluate(a)?,
        ExprKind::Unary(sign @ ("+" | "-"), a) => fold(sign, 0, evaluate(a)?)?,
        ExprKind::Binary("&&", a, b) => (evaluate(a)? != 0 && evaluate(b)? != 0).into(),
        ExprKind::Binary("||", a, b) => (evaluate(a)? != 0 || evaluate(b)? != 0).into(),
        ExprKind::Binary(sign @ ("<<" | ">>"), a, b) => fold(sign, evaluate(a)?, evaluate(b)?)?,
        ExprKind::Binary(sign, a, b) => {
            let is_unsigned = is_unsigned(a) || is_unsigned(b);
            fold(sign, wrap(evaluate(a)?, is_unsigned), wrap(evaluate(b)?, is_unsigned))?
        }
        ExprKind::Choice(condition, a, b) => evaluate(if evaluate(condition)? != 0 { a } else { b })?,
        _ => return None,
    };
    Some(wrap(value, is_unsigned(expr)))
}
