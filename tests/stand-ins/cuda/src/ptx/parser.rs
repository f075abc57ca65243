//! A recursive-descent parser for PTX. It refuses what it does not know, rather than skipping it.

use super::lexer::{Token, tokenize};
use super::{Function, Instruction, Module, Operand, Space, Statement, Type, Variable};

type Result<T> = std::result::Result<T, String>;

pub(crate) fn parse(source: &str) -> Result<Module<'_>> {
    let mut parser = Parser { tokens: tokenize(source), position: 0 };
    parser.module().map_err(|problem| format!("PTX line {}: {problem}", parser.line()))
}

struct Parser<'a> {
    tokens: Vec<Token<'a>>,
    position: usize,
}

impl<'a> Parser<'a> {
    fn module(&mut self) -> Result<Module<'a>> {
        self.expect(".version")?;
        self.next()?;
        self.expect(".target")?;
        let target = self.next()?;
        let exact_target = target.ends_with('a');
        let number = target.trim_start_matches("sm_").trim_end_matches(['a', 'f']);
        let target = number.parse().map_err(|_| format!("unknown target `{target}`"))?;
        while self.eat(",") {
            self.next()?;
        }
        self.expect(".address_size")?;
        self.expect("64")?;
        let mut module = Module { target, exact_target, variables: Vec::new(), functions: Vec::new() };
        while self.position < self.tokens.len() {
            match self.peek() {
                ".visible" | ".extern" | ".weak" | ".common" => self.position += 1,
                ".pragma" => self.skip_through(";")?,
                ".section" => self.skip_through("}")?,
                ".entry" | ".func" => module.functions.extend(self.function()?),
                _ => {
                    module.variables.push(self.variable()?);
                    self.expect(";")?;
                }
            }
        }
        Ok(module)
    }

    /// Gives nothing for a declaration without a body.
    fn function(&mut self) -> Result<Option<Function<'a>>> {
        let is_kernel = self.next()? == ".entry";
        let (results, name, parameters) = (self.parameters()?, self.next()?, self.parameters()?);
        let mut function = Function { name, is_kernel, results, parameters, ..Function::default() };
        loop {
            match self.next()? {
                ";" => return Ok(None),
                "{" => return Ok(Some(Function { body: self.block()?, ..function })),
                ".maxntid" => function.max_threads = Some(self.extents()?.into_iter().fold(1, u32::saturating_mul)),
                ".reqntid" => function.required_threads = Some(self.extents()?),
                ".minnctapersm" | ".maxnctapersm" | ".maxnreg" => self.position += 1,
                ".noreturn" => {}
                ".pragma" => self.skip_through(";")?,
                other => return Err(format!("unknown directive `{other}`")),
            }
        }
    }

    fn parameters(&mut self) -> Result<Vec<Variable<'a>>> {
        if self.eat("(") { self.list(")", Self::variable) } else { Ok(Vec::new()) }
    }

    fn extents(&mut self) -> Result<[u32; 3]> {
        let mut extents = [1; 3];
        for extent in &mut extents {
            *extent = self.count()?;
            if !self.eat(",") {
                break;
            }
        }
        Ok(extents)
    }

    fn variable(&mut self) -> Result<Variable<'a>> {
        let word = self.next()?;
        let space = word.strip_prefix('.').and_then(Space::named).ok_or_else(|| format!("unexpected `{word}`"))?;
        let (mut element, mut alignment, mut count) = (None, None, 1usize);
        while let Some(directive) = self.peek().strip_prefix('.') {
            self.position += 1;
            match directive {
                "align" => alignment = Some(self.count()?.max(1) as usize),
                "v2" => count = 2,
                "v4" => count = 4,
                // What follows describes the target of the pointer, not the variable.
                "ptr" => {
                    self.position += usize::from(self.peek().strip_prefix('.').and_then(Space::named).is_some());
                    self.position += usize::from(self.eat(".align"));
                }
                _ => element = Some(Type::named(directive).ok_or_else(|| format!("unknown type `.{directive}`"))?),
            }
        }
        let element = element.ok_or("a variable needs a type")?;
        let alignment = alignment.unwrap_or(count * element.bytes());
        let name = self.next()?;
        while self.eat("[") {
            count = count.saturating_mul(if self.peek() == "]" { 0 } else { self.count()? as usize });
            self.expect("]")?;
        }
        let mut values = Vec::new();
        if self.eat("=") {
            flatten(self.operand()?, &mut values);
        }
        let size = count.max(values.len()).saturating_mul(element.bytes());
        Ok(Variable { space, name, element, alignment, size, values })
    }

    fn block(&mut self) -> Result<Vec<Statement<'a>>> {
        let mut body = Vec::new();
        while !self.eat("}") {
            if self.eat("{") {
                body.push(Statement::Block(self.block()?));
            } else if self.eat(".pragma") {
                self.skip_through(";")?;
            } else if self.eat(".reg") {
                body.extend(self.registers()?);
            } else if self.peek().starts_with('.') {
                body.push(Statement::Variable(self.variable()?));
                self.expect(";")?;
            } else if self.tokens.get(self.position + 1).is_some_and(|token| token.text == ":") {
                body.push(self.label()?);
            } else if !self.eat(";") {
                let line = self.line();
                let guard = if self.eat("@") { Some(self.term()?) } else { None };
                let (opcode, operands) = (self.next()?, self.list(";", Self::operand)?);
                body.push(Statement::Instruction(Instruction { guard, opcode, operands, line }));
            }
        }
        Ok(body)
    }

    fn label(&mut self) -> Result<Statement<'a>> {
        let name = self.next()?;
        self.expect(":")?;
        if self.eat(".branchtargets") {
            return Ok(Statement::BranchTargets(name, self.list(";", Self::term)?));
        }
        if matches!(self.peek(), ".callprototype" | ".calltargets") {
            return Err("indirect calls are not emulated".into());
        }
        Ok(Statement::Label(name))
    }

    fn registers(&mut self) -> Result<Vec<Statement<'a>>> {
        let word = self.next()?;
        let bits = word.strip_prefix('.').and_then(Type::named).ok_or_else(|| format!("unknown type `{word}`"))?.bits;
        self.list(";", |parser| {
            let (name, mut count) = (parser.next()?, None);
            if parser.eat("<") {
                count = Some(parser.count()?);
                parser.expect(">")?;
            }
            Ok(Statement::Registers { name, count, bits })
        })
    }

    fn operand(&mut self) -> Result<Operand<'a>> {
        if self.eat("{") {
            return Ok(Operand::List(self.list("}", Self::operand)?));
        }
        if self.eat("(") {
            return Ok(Operand::List(self.list(")", Self::operand)?));
        }
        if self.eat("[") {
            let base = self.term()?;
            self.expect("]")?;
            return Ok(Operand::Address(Box::new(base)));
        }
        let first = self.term()?;
        Ok(if self.eat("|") { Operand::Pair(Box::new([first, self.term()?])) } else { first })
    }

    fn term(&mut self) -> Result<Operand<'a>> {
        let mut word = self.next()?;
        match word {
            "!" => return Ok(Operand::Not(self.next()?)),
            "-" => {
                return match self.term()? {
                    Operand::Integer(value) => Ok(Operand::Integer(value.wrapping_neg())),
                    Operand::F32(bits) => Ok(Operand::F32(bits ^ 1 << 31)),
                    Operand::F64(bits) => Ok(Operand::F64(bits ^ 1 << 63)),
                    _ => Err("only a number can be negated".into()),
                };
            }
            // The generic address of a global variable is its own.
            "generic" if self.eat("(") => {
                word = self.next()?;
                self.expect(")")?;
            }
            "WARP_SZ" => return Ok(Operand::Integer(32)),
            _ => {}
        }
        if word.starts_with(|first: char| first.is_ascii_digit()) {
            return number(word).ok_or_else(|| format!("`{word}` is no number"));
        }
        if !word.starts_with(|first: char| first.is_ascii_alphabetic() || "%$_".contains(first)) {
            return Err(format!("expected an operand, found `{word}`"));
        }
        let mut offset = 0i64;
        while self.eat("+") || self.peek() == "-" {
            let Operand::Integer(step) = self.term()? else { return Err("an offset must be an integer".into()) };
            offset = offset.wrapping_add(step);
        }
        Ok(Operand::Name(word, offset))
    }

    fn list<T>(&mut self, end: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(end) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn count(&mut self) -> Result<u32> {
        let word = self.next()?;
        word.parse().map_err(|_| format!("expected a count, found `{word}`"))
    }

    fn line(&self) -> u32 {
        self.tokens.get(self.position).or(self.tokens.last()).map_or(1, |token| token.line)
    }

    fn peek(&self) -> &'a str {
        self.tokens.get(self.position).map_or("", |token| token.text)
    }

    fn next(&mut self) -> Result<&'a str> {
        let token = self.tokens.get(self.position).ok_or("the text ends too early")?;
        self.position += 1;
        Ok(token.text)
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(format!("expected `{text}`, found `{}`", self.peek())) }
    }

    fn skip_through(&mut self, text: &str) -> Result<()> {
        while self.next()? != text {}
        Ok(())
    }
}

fn flatten<'a>(operand: Operand<'a>, values: &mut Vec<Operand<'a>>) {
    match operand {
        Operand::List(items) => items.into_iter().for_each(|item| flatten(item, values)),
        value => values.push(value),
    }
}

fn number<'a>(word: &str) -> Option<Operand<'a>> {
    let integer = |digits: &str, radix| {
        u64::from_str_radix(digits.trim_end_matches('U'), radix).ok().map(|value| Operand::Integer(value as i64))
    };
    match word.split_at_checked(2).unwrap_or(("", word)) {
        ("0f" | "0F", digits) => u32::from_str_radix(digits, 16).ok().map(Operand::F32),
        ("0d" | "0D", digits) => u64::from_str_radix(digits, 16).ok().map(Operand::F64),
        ("0x" | "0X", digits) => integer(digits, 16),
        ("0b" | "0B", digits) => integer(digits, 2),
        _ if word.contains(['.', 'e', 'E']) => word.parse().ok().map(|value: f64| Operand::F64(value.to_bits())),
        _ => integer(word, if word.starts_with('0') { 8 } else { 10 }),
    }
}
