//! Calls of the file's own functions and operators, which are inlined or become functions of Rust.

use std::collections::HashSet;
use std::mem::{replace, take};

use super::expression::Operand;
use super::memory::{Root, Space};
use super::overload::Instance;
use super::statement::Returning;
use super::types::Type;
use super::value::{Known, Value};
use super::{Body, Id, Line, Symbol, Translator, builtin, snake_case, warp};
use crate::Result;
use crate::namespaces::{STD, split};
use crate::syntax::{Declaration, Expr, ExprKind, Function, Name, Scalar, Stmt, StmtKind, Written};

const MAX_CALL_DEPTH: usize = 64;
const OPERATORS: [(&str, &str); 7] =
    [("+", "add"), ("-", "sub"), ("*", "mul"), ("/", "div"), ("=", "_eq"), ("<", "less"), (">", "greater")];

impl<'a> Translator<'a> {
    pub fn call(&mut self, path: &Name, template: &[Expr], arguments: &[Expr]) -> Result<Operand> {
        let (name, at) = (&Name::from(split(path).1), self.at);
        let (keys, overloads) = (self.program.namespaces.find(path, at), self.overloads(name));
        if keys.iter().all(|key| split(key).0 == STD) && self.special_form(name, arguments)? {
            return Ok(Operand::Value(Type::Void.zero()));
        }
        let mut operands = Vec::new();
        for (number, argument) in arguments.iter().enumerate() {
            let params = || overloads.iter().filter_map(|function| function.params.get(number));
            let is_reference = params().any(|param| matches!(param.ty, Written::Reference(_)));
            let operand = match is_reference {
                true => self.settled_referent(argument, params().any(Declaration::needs_variable))?,
                false => self.settled_operand(argument, false)?,
            };
            // Each argument is computed as a whole, so a later one cannot change what an earlier one has stored.
            let stores =
                number + 1 < arguments.len() && argument.any(&mut |part| matches!(part.kind, ExprKind::Assign(..)));
            operands.push(match stores && !is_reference {
                true => Operand::Value(
                    self.read(operand).map(|value| self.spill(Value { known: Known::Nothing, ..value }, "argument"))?,
                ),
                false => operand,
            });
        }
        let mut given = Vec::new();
        for argument in template {
            given.push(if let ExprKind::Type(written) = &argument.kind {
                Symbol::Type(self.resolve(written)?)
            } else {
                Symbol::Constant(self.value(argument)?)
            });
        }
        self.at = at;
        if let Some(instance) = self.select(path, &given, &operands)? {
            return self.enter(instance, operands);
        }
        let values: Vec<Value> = operands.into_iter().map(|operand| self.read(operand)).collect::<Result<_>>()?;
        let is_std = keys.iter().any(|key| split(key).0 == STD);
        let is_toolkits = builtin::is_builtin(name) || name.starts_with("atomic") || name.starts_with("make_");
        let is_foreign = !is_std && !["", "::"].contains(&split(path).0);
        match &**name {
            "is_same.value" => self.is_same(&given),
            _ if name.starts_with("numeric_limits.") => self.limit(&name["numeric_limits.".len()..], &given),
            _ if name.starts_with('.') => self.group_function(&name[1..], &given, &values),
            _ if keys.iter().any(|key| overloads.iter().any(|it| it.key == *key)) && (is_foreign || !is_toolkits) => {
                self.fail(format!("no function `{path}` takes these arguments"))
            }
            _ if is_foreign => Err(self.unknown(path)),
            "min" | "max" if is_std || !given.is_empty() => self.extreme(name, &given, values),
            _ if warp::is_warp_function(name) => self.warp_function(name, values),
            _ => self.builtin(name, values),
        }
        .map(Operand::Value)
    }

    /// Gives nothing for an operator of C itself.
    pub fn operator(&mut self, sign: &str, operands: &[Operand]) -> Result<Option<Operand>> {
        if !operands.iter().any(|operand| operand.ty().is_class()) {
            return Ok(None);
        }
        let name: Name = format!("operator{sign}").into();
        let is_pair = |each: &Operand| matches!(each.ty(), Type::Vector(half, 2) if half.is_half() && each.ty() == operands[0].ty());
        let has_numbers = operands.iter().all(|operand| matches!(operand.ty(), Type::Scalar(_) | Type::Pointer(_)));
        if has_numbers && self.overloads(&name).is_empty() {
            return Ok(None);
        }
        match self.select(&name, &[], operands)? {
            Some(_) if self.calls_warp(&name) => {
                self.fail("an operator that uses a warp's functions cannot be translated")
            }
            Some(instance) => self.enter(instance, operands.to_vec()).map(Some),
            None if has_numbers => Ok(None),
            None if sign.starts_with(['+', '-', '*', '/']) && operands.iter().all(is_pair) => {
                self.on_pairs(sign, operands.to_vec()).map(Some)
            }
            None => self.no_operator(sign, &Vec::from_iter(operands.iter().map(Operand::ty))),
        }
    }

    pub fn no_operator<T>(&self, sign: &str, types: &[&Type]) -> Result<T> {
        self.fail(format!(
            "there is no `{sign}` for {}",
            Vec::from_iter(types.iter().map(|ty| ty.describe())).join(" and ")
        ))
    }

    /// The arithmetic of `half2` and `__nv_bfloat162`, which is that of each number.
    fn on_pairs(&mut self, sign: &str, operands: Vec<Operand>) -> Result<Operand> {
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
        match &first {
            Operand::Place(place) if sign.ends_with('=') => self.store(place, result).map(|()| first.clone()),
            _ => Ok(Operand::Value(result)),
        }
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

    fn enter(&mut self, instance: Instance<'a>, mut operands: Vec<Operand>) -> Result<Operand> {
        let Function { head, params, .. } = instance.function;
        if self.calls.iter().any(|call| call.0 == Id::of(head)) {
            return self.fail(format!("`{}` calls itself, and recursion cannot be translated", head.name));
        } else if self.calls.len() > MAX_CALL_DEPTH {
            return self.fail(format!("calls are nested more than {MAX_CALL_DEPTH} deep"));
        }
        self.calls.push((Id::of(head), instance.may_be_const));
        let caller = replace(&mut self.body.instance, instance.key());
        let (outer, at) = (replace(&mut self.body.symbols, instance.bindings.clone()), self.at);
        for (param, ty) in params.iter().zip(&instance.types).skip(operands.len()) {
            operands.extend(
                param
                    .value
                    .as_ref()
                    .map(|default| self.constructed(&param.ty, ty, default))
                    .transpose()?
                    .map(Operand::Value),
            );
        }
        let result = match &head.ty {
            Written::Reference(_) => self.inline_reference(&instance, operands)?,
            written => self.resolve(written).and_then(|ty| self.result(&instance, operands, ty)).map(Operand::Value)?,
        };
        (self.body.symbols, self.body.instance, self.at) = (outer, caller, at);
        self.calls.pop();
        Ok(result)
    }

    /// Calls a function that returns a value of this type.
    fn result(&mut self, instance: &Instance<'a>, operands: Vec<Operand>, result: Type) -> Result<Value> {
        let (Function { head, params, body, .. }, at) = (instance.function, self.at);
        let is_fixed = |symbol: &Symbol| !matches!(symbol, Symbol::Constant(value) if value.constant.is_none());
        let is_plain = |ty: &Type| !matches!(ty, Type::Pointer(_) | Type::Void | Type::Array(..));
        let is_by_value = |param: &Declaration| !matches!(param.ty, Written::Reference(_)) || param.storage.is_const;
        let are_constants = operands.iter().all(Operand::is_constant);
        if let ([Stmt { kind: StmtKind::Return(Some(only)), .. }], true) =
            (&body[..], head.storage.is_const && are_constants)
        {
            for ((param, ty), operand) in params.iter().zip(&instance.types).zip(operands) {
                self.read_as(operand, ty).map(|value| self.bind(&param.name, Symbol::Constant(value)))?;
            }
            self.initializer(&result, only)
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
                (arguments.collect::<Result<Vec<_>>>()?.join(", "), self.define(instance, &result)?);
            // It may print or fault, so it is called here and once.
            self.at = at;
            Ok(self
                .spill(Value::new(format!("{name}({arguments})"), result, Known::Nothing), &format!("{name}_result")))
        } else {
            self.inline(instance, operands, result)
        }
    }

    fn bind_params(&mut self, instance: &Instance, operands: Vec<Operand>) -> Result<()> {
        for ((param, ty), operand) in instance.function.params.iter().zip(&instance.types).zip(operands) {
            let symbol = match param.ty {
                Written::Reference(_) => self.refer(param, ty, operand)?,
                _ => self.read_as(operand, ty).and_then(|value| self.variable(param, value, false))?,
            };
            self.bind(&param.name, symbol);
        }
        Ok(())
    }

    /// The result is a place, which may need the function's variables. So these get no block of their own.
    fn inline_reference(&mut self, instance: &Instance, operands: Vec<Operand>) -> Result<Operand> {
        let Function { head, body, .. } = instance.function;
        let returns = |stmt: &Stmt| stmt.any(&mut |inner| matches!(inner.kind, StmtKind::Return(_)));
        let (Some((Stmt { kind: StmtKind::Return(Some(value)), at }, rest)), Written::Reference(written)) =
            (body.split_last().filter(|parts| !parts.1.iter().any(returns)), &head.ty)
        else {
            return crate::fail(head.at, "a function that returns a reference can do so only in its last statement");
        };
        if self.calls_warp(&head.name) {
            return crate::fail(head.at, "a function that returns a reference cannot use a warp's functions");
        }
        self.line(format!("// {}", head.name));
        self.bind_params(instance, operands)?;
        self.statements(rest)?;
        self.at = *at;
        match self.referent(value)? {
            Operand::Place(place) if matches!(**written, Written::Auto) || place.ty == self.resolve(written)? => {
                Ok(Operand::Place(self.pin(place)))
            }
            other if head.needs_variable() => {
                self.fail(format!("this is no variable of the type that is returned, but {}", other.ty().describe()))
            }
            other => self.resolve(written).and_then(|ty| self.read_as(other, &ty)).map(Operand::Value),
        }
    }

    fn inline(&mut self, instance: &Instance, operands: Vec<Operand>, ty: Type) -> Result<Value> {
        let (function, name) = (instance.function, rust_name(instance.function));
        let result = (ty != Type::Void).then(|| self.temporary(&format!("{name}_result"), &ty));
        // Results are kept by their expressions, and another call of this function has the same ones.
        let results = take(&mut self.body.lockstep.results);
        let lines = self.scoped(|translator| {
            translator.bind_params(instance, operands)?;
            translator.function_body(&name, &function.body, Returning::Into(result.clone()))
        })?;
        self.body.lockstep.results = results;
        self.line(format!("// {}", function.head.name));
        self.braces("", lines);
        result.map_or(Ok(ty.zero()), |result| self.load(result))
    }

    /// Gives the name of the Rust function for an instance.
    fn define(&mut self, instance: &Instance, result: &Type) -> Result<String> {
        let Instance { function, bindings, types, .. } = instance;
        let key = format!("{:p} {}", *function, instance.key());
        if let Some(name) = self.instances.get(&key) {
            return Ok(name.clone());
        }
        let name = self.item_name(&rust_name(function));
        let waiting = self.body.live.iter().chain(&self.body.lasting).chain(&self.body.waiting).cloned().collect();
        let outer = replace(&mut self.body, Body { symbols: bindings.clone(), waiting, ..Body::default() });
        self.at = function.head.at;
        let params = Vec::from_iter(
            function.params.iter().zip(types).map(|(param, ty)| self.value_parameter(param, ty, Known::Invariant)),
        );
        self.function_body(&name, &function.body, Returning::Value(result.clone()))?;
        let (at, body) = (function.head.at, replace(&mut self.body, outer));
        let opening = Line(format!("fn {name}({}) -> {} {{", params.join(", "), result.rust()), at);
        self.add_item([opening].into_iter().chain(body.head).chain(body.lines).chain([Line("}".to_owned(), at)]));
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
