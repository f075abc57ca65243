//! Calls of the file's own functions: overloads, templates, and inlining.

use std::collections::HashSet;
use std::mem::{replace, take};

use super::expression::Operand;
use super::memory::{Root, Space};
use super::statement::Returning;
use super::types::Type;
use super::value::{Known, Value};
use super::{Body, Id, Line, Symbol, Translator, builtin, snake_case, warp};
use crate::Result;
use crate::syntax::{Declaration, Expr, ExprKind, Function, Name, Scalar, Stmt, StmtKind, Written};

const MAX_CALL_DEPTH: usize = 64;
const OPERATORS: [(&str, &str); 7] =
    [("+", "add"), ("-", "sub"), ("*", "mul"), ("/", "div"), ("=", "_eq"), ("<", "less"), (">", "greater")];

type Bindings = Vec<(Name, Symbol)>;

/// A function with its template's arguments.
struct Instance<'a> {
    function: &'a Function,
    bindings: Bindings,
    /// What a reference refers to stands for the reference.
    types: Vec<Type>,
    /// How much its arguments must be converted.
    cost: usize,
}

impl<'a> Translator<'a> {
    pub fn overloads(&self, name: &str) -> Vec<&'a Function> {
        self.program
            .functions
            .iter()
            .filter(|function| &*function.head.name == name && !function.head.storage.is_kernel)
            .collect()
    }

    pub fn call(&mut self, name: &Name, template: &[Expr], arguments: &[Expr]) -> Result<Value> {
        if self.special_form(name, arguments)? {
            return Ok(Type::Void.zero());
        }
        let overloads = self.overloads(name);
        let may_write = |param: &Declaration| matches!(param.ty, Written::Reference(_)) && !param.storage.is_const;
        let is_referred = |at: usize| overloads.iter().any(|function| function.params.get(at).is_some_and(may_write));
        let operands =
            arguments.iter().enumerate().map(|(at, argument)| self.settled_operand(argument, is_referred(at)));
        let operands: Vec<Operand> = operands.collect::<Result<_>>()?;
        let mut given = Vec::new();
        for argument in template {
            given.push(if let ExprKind::Type(written) = &argument.kind {
                Symbol::Type(self.resolve(written)?)
            } else {
                Symbol::Constant(self.value(argument)?)
            });
        }
        if let Some(limit) = name.strip_prefix("numeric_limits::") {
            return self.limit(limit, &given);
        } else if let Some(method) = name.strip_prefix('.') {
            let values: Vec<Value> = operands.into_iter().map(|operand| self.read(operand)).collect::<Result<_>>()?;
            return self.group_function(method, &given, &values);
        }
        let instance = self.select(name, &given, &operands)?;
        let has_numbers = operands.iter().all(|operand| operand.ty().scalar().is_some());
        if let Some(instance) =
            instance.filter(|instance| instance.cost <= 1 || !(builtin::is_builtin(name) && has_numbers))
        {
            return self.enter(instance, operands);
        } else if !self.overloads(name).is_empty()
            && !builtin::is_builtin(name)
            && !name.starts_with("atomic")
            && !name.starts_with("make_")
        {
            return self.fail(format!("no function `{name}` takes these arguments"));
        }
        let values = operands.into_iter().map(|operand| self.read(operand)).collect::<Result<_>>()?;
        if warp::is_warp_function(name) { self.warp_function(name, values) } else { self.builtin(name, values) }
    }

    pub fn operator(&mut self, sign: &str, operands: Vec<Operand>) -> Result<Value> {
        let name: Name = format!("operator{sign}").into();
        let is_pair = |each: &Operand| matches!(each.ty(), Type::Vector(half, 2) if half.is_half() && each.ty() == operands[0].ty());
        match self.select(&name, &[], &operands)? {
            Some(_) if self.calls_warp(&name) => {
                self.fail("an operator that uses a warp's functions cannot be translated")
            }
            Some(instance) => self.enter(instance, operands),
            None if sign.starts_with(['+', '-', '*', '/']) && operands.iter().all(is_pair) => {
                self.on_pairs(sign, operands)
            }
            None => self.fail(format!(
                "there is no `{sign}` for {}",
                Vec::from_iter(operands.iter().map(|each| each.ty().describe())).join(" and ")
            )),
        }
    }

    /// The arithmetic of `half2` and `__nv_bfloat162`, which is that of each number.
    fn on_pairs(&mut self, sign: &str, operands: Vec<Operand>) -> Result<Value> {
        let (first, mut pairs) = (operands[0].clone(), Vec::new());
        for operand in operands {
            pairs.push(self.read(operand).map(|pair| self.spill(pair, "pair"))?);
        }
        let half = first.ty().number().unwrap_or(Scalar::F16);
        let numbers = ["{}[0]", "{}[1]"].map(|part| match (pairs[0].apply(part, half), pairs.get(1)) {
            (left, Some(right)) => left.operate(&sign[..1], &right.apply(part, half)),
            (only, None) if sign == "-" => only.prefix(sign),
            (only, None) => only,
        });
        let result = Value::array(&numbers, first.ty().clone());
        if let Operand::Place(place) = &first {
            self.store(place, result.clone())?;
        }
        Ok(result)
    }

    fn select(&mut self, name: &Name, given: &[Symbol], operands: &[Operand]) -> Result<Option<Instance<'a>>> {
        let mut viable = Vec::new();
        if !builtin::is_builtin(name) || !self.overloads(name).is_empty() {
            self.program.failures.get(name).map_or(Ok(()), |failure| Err(failure.clone()))?;
        }
        for function in self.overloads(name) {
            let outer = take(&mut self.body.symbols);
            let instance = self.instantiate(function, given, operands);
            self.body.symbols = outer;
            viable.extend(instance?);
        }
        // The file's own function comes before the prelude's.
        let rank = |instance: &Instance| (instance.cost, instance.function.head.at.file == 0);
        viable.sort_by_key(rank);
        match &viable[..] {
            [a, b, ..] if rank(a) == rank(b) => {
                self.fail(format!("several functions `{name}` take these arguments equally well"))
            }
            _ => Ok(viable.into_iter().next()),
        }
    }

    fn instantiate(
        &mut self,
        function: &'a Function,
        given: &[Symbol],
        operands: &[Operand],
    ) -> Result<Option<Instance<'a>>> {
        let Function { template, params, .. } = function;
        if given.len() > template.len()
            || params.get(operands.len()..).is_none_or(|rest| rest.iter().any(|param| param.value.is_none()))
        {
            return Ok(None);
        }
        for (at, param) in template.iter().enumerate() {
            let deduced =
                params.iter().zip(operands).find_map(|(own, operand)| deduce(&own.ty, operand.ty(), &param.name));
            let symbol = match (given.get(at).cloned().or(deduced), &param.value) {
                (Some(symbol), _) => symbol,
                (None, Some(Expr { kind: ExprKind::Type(written), .. })) => Symbol::Type(self.resolve(written)?),
                (None, Some(default)) => Symbol::Constant(self.value(default)?),
                (None, None) => return Ok(None),
            };
            let symbol = match symbol {
                Symbol::Constant(value) if value.known == Known::Constant && !param.storage.is_typedef => {
                    Symbol::Constant(self.resolve(&param.ty).and_then(|ty| self.convert(value, &ty))?)
                }
                Symbol::Type(_) if param.storage.is_typedef => symbol,
                _ => return Ok(None),
            };
            self.bind(&param.name, symbol);
        }
        let types: Vec<Type> = params.iter().map(|param| self.parameter_type(param)).collect::<Result<_>>()?;
        let costs = types.iter().zip(operands).map(|(ty, operand)| match (operand.ty(), ty) {
            (from, to) if from == to => Some(0),
            (Type::Array(from, _) | Type::Pointer(from), Type::Pointer(to)) => {
                (from == to).then_some(0).or([from, to].iter().any(|ty| ***ty == Type::Void).then_some(4))
            }
            (&Type::Scalar(from), &Type::Scalar(to)) => {
                Some(if from.common(from) == to || (from, to) == (Scalar::F32, Scalar::F64) { 2 } else { 4 })
            }
            (Type::Scalar(_), Type::Pointer(_)) => {
                matches!(operand, Operand::Value(value) if value.constant == Some(0)).then_some(4)
            }
            _ => None,
        });
        let cost = costs.sum::<Option<usize>>().map(|cost| cost + usize::from(!template.is_empty()));
        Ok(cost.map(|cost| Instance { function, bindings: self.body.symbols.clone(), types, cost }))
    }

    pub fn parameter_type(&mut self, param: &Declaration) -> Result<Type> {
        Ok(match &param.ty {
            Written::Reference(inner) => self.resolve(inner)?,
            Written::Array(inner, _) => self.resolve(&Written::Pointer(inner.clone()))?,
            other => match self.resolve(other)? {
                Type::Array(inner, _) => Type::Pointer(inner),
                Type::Void => return self.fail("a parameter cannot be `void`"),
                ty => ty,
            },
        })
    }

    /// Some function that it reaches uses what only a kernel can declare.
    fn needs_kernel(&self, function: &'a Function, seen: &mut HashSet<Id>) -> bool {
        let is_global = |name: &Name| {
            self.program.globals.get(name).is_some_and(|all| all.iter().any(|each| self.belongs_to_kernel(each)))
        };
        let mut pending = vec![function];
        while let Some(function) = pending.pop() {
            let mut uses = |expr: &Expr| match &expr.kind {
                ExprKind::Name(name) => is_global(name),
                ExprKind::Call(name, ..) => {
                    pending.extend(self.overloads(name).into_iter().filter(|callee| seen.insert(Id::of(&callee.head))));
                    warp::is_warp_function(name)
                }
                _ => false,
            };
            let declares = &mut |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Declare(all) if all.iter().any(|each| each.storage.is_shared));
            if function.body.iter().any(|stmt| stmt.any(declares) || stmt.any_expr(&mut uses)) {
                return true;
            }
        }
        false
    }

    fn enter(&mut self, instance: Instance<'a>, mut operands: Vec<Operand>) -> Result<Value> {
        let Function { head, params, body, .. } = instance.function;
        if self.calls.contains(&Id::of(head)) {
            return self.fail(format!("`{}` calls itself, and recursion cannot be translated", head.name));
        } else if self.calls.len() > MAX_CALL_DEPTH {
            return self.fail(format!("calls are nested more than {MAX_CALL_DEPTH} deep"));
        }
        self.calls.push(Id::of(head));
        let (outer, at) = (replace(&mut self.body.symbols, instance.bindings.clone()), self.at);
        for (param, ty) in params.iter().zip(&instance.types).skip(operands.len()) {
            operands.extend(
                param.value.as_ref().map(|default| self.initializer(ty, default)).transpose()?.map(Operand::Value),
            );
        }
        let (result, is_fixed) = (
            self.resolve(&head.ty)?,
            |symbol: &Symbol| !matches!(symbol, Symbol::Constant(value) if value.constant.is_none()),
        );
        let is_plain = |ty: &Type| !matches!(ty, Type::Pointer(_) | Type::Void | Type::Array(..));
        let is_by_value = |param: &Declaration| !matches!(param.ty, Written::Reference(_)) || param.storage.is_const;
        let are_constants =
            operands.iter().all(|operand| matches!(operand, Operand::Value(value) if value.known == Known::Constant));
        let value = if let ([Stmt { kind: StmtKind::Return(Some(only)), .. }], true) =
            (&body[..], head.storage.is_const && are_constants)
        {
            for ((param, ty), operand) in params.iter().zip(&instance.types).zip(operands) {
                self.read_as(operand, ty).map(|value| self.bind(&param.name, Symbol::Constant(value)))?;
            }
            self.initializer(&result, only)?
        } else if instance.types.iter().chain([&result]).all(is_plain)
            && params.iter().all(|param| is_by_value(param) && self.punned(Id::of(param)).is_none())
            && instance.bindings.iter().all(|binding| is_fixed(&binding.1))
            && !self.needs_kernel(instance.function, &mut HashSet::new())
        {
            let arguments = operands
                .into_iter()
                .zip(&instance.types)
                .map(|(operand, ty)| Ok(self.read_as(operand, ty)?.bare().to_owned()));
            let (arguments, name) =
                (arguments.collect::<Result<Vec<_>>>()?.join(", "), self.define(&instance, &result)?);
            // It may print or fault, so it is called here and once.
            self.at = at;
            self.spill(Value::new(format!("{name}({arguments})"), result, Known::Nothing), &format!("{name}_result"))
        } else {
            self.inline(&instance, operands, result)?
        };
        (self.body.symbols, self.at) = (outer, at);
        self.calls.pop();
        Ok(value)
    }

    fn inline(
        &mut self,
        Instance { function, types, .. }: &Instance,
        operands: Vec<Operand>,
        ty: Type,
    ) -> Result<Value> {
        let name = rust_name(function);
        let result = (ty != Type::Void).then(|| self.temporary(&format!("{name}_result"), &ty));
        // Results are kept by their expressions, and another call of this function has the same ones.
        let results = take(&mut self.body.lockstep.results);
        let lines = self.scoped(|translator| {
            for ((param, ty), operand) in function.params.iter().zip(types).zip(operands) {
                let symbol = match param.ty {
                    Written::Reference(_) => translator.refer(param, ty, operand)?,
                    _ => translator.read_as(operand, ty).and_then(|value| translator.variable(param, value, false))?,
                };
                translator.bind(&param.name, symbol);
            }
            translator.function_body(&name, &function.body, Returning::Into(result.clone()))
        })?;
        self.body.lockstep.results = results;
        self.line(format!("// {}", function.head.name));
        self.braces("", lines);
        result.map_or(Ok(ty.zero()), |result| self.load(result))
    }

    /// Gives the name of the Rust function for an instance.
    fn define(&mut self, Instance { function, bindings, types, .. }: &Instance, result: &Type) -> Result<String> {
        let arguments = bindings.iter().map(|binding| match &binding.1 {
            Symbol::Type(ty) => ty.rust() + &ty.element().describe(),
            Symbol::Constant(value) => value.text.clone(),
            Symbol::Variable(place) => place.text(),
        });
        let key = format!("{:p} {:?}", *function, Vec::from_iter(arguments));
        if let Some(name) = self.instances.get(&key) {
            return Ok(name.clone());
        }
        let name = self.item_name(&rust_name(function));
        let outer = replace(&mut self.body, Body { symbols: bindings.clone(), ..Body::default() });
        self.at = function.head.at;
        let params = Vec::from_iter(
            function.params.iter().zip(types).map(|(param, ty)| self.value_parameter(param, ty, Known::Invariant)),
        );
        self.function_body(&name, &function.body, Returning::Value(result.clone()))?;
        let (at, body) = (function.head.at, replace(&mut self.body, outer));
        let opening = Line(format!("fn {name}({}) -> {} {{", params.join(", "), result.rust()), at);
        self.add_item([opening].into_iter().chain(body.lines).chain([Line("}".to_owned(), at)]));
        self.instances.insert(key, name.clone());
        Ok(name)
    }

    /// Binds a parameter of a Rust function, and gives its declaration.
    pub fn value_parameter(&mut self, param: &Declaration, ty: &Type, known: Known) -> String {
        let (name, is_written) = (self.local_name(&param.name), self.facts.written.contains(&Id::of(param)));
        let root = Root {
            known: if is_written { Known::Nothing } else { known },
            ..Root::new(Id::of(param), name.clone(), ty, Space::Local)
        };
        self.bind(&param.name, Symbol::Variable(root.place(ty.clone())));
        format!("{}{name}: {}", if is_written { "mut " } else { "" }, ty.rust())
    }
}

fn rust_name(function: &Function) -> String {
    let name = function.head.name.replace("operator", "operator_");
    super::identifier(&snake_case(&OPERATORS.iter().fold(name, |name, (sign, word)| name.replace(sign, word))))
}

/// What a template's parameter must be for an argument to have the type that is written.
fn deduce(written: &Written, ty: &Type, name: &Name) -> Option<Symbol> {
    match (written, ty) {
        (Written::Named(own), Type::Array(inner, _)) if own == name => Some(Symbol::Type(Type::Pointer(inner.clone()))),
        (Written::Named(own), _) if own == name => Some(Symbol::Type(ty.clone())),
        (Written::Group(Some(size)), &Type::Group(Some(own))) if matches!(&size.kind, ExprKind::Name(size) if size == name) => {
            Some(Symbol::Constant(Value::integer(own.into(), Scalar::U32)))
        }
        (Written::Reference(inner), _) => deduce(inner, ty, name),
        (Written::Array(_, Some(len)), Type::Array(_, own)) if matches!(&len.kind, ExprKind::Name(len) if len == name) => {
            Some(Symbol::Constant(
                own.constant
                    .map_or_else(|| own.cast(Type::Scalar(Scalar::U32)), |len| Value::integer(len, Scalar::U32)),
            ))
        }
        (Written::Pointer(inner) | Written::Array(inner, _), Type::Pointer(target) | Type::Array(target, _)) => {
            deduce(inner, target, name)
        }
        _ => None,
    }
}
