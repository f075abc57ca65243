//! Chooses the function that a call means, and its template's arguments.

use std::mem::take;
use std::rc::Rc;

use super::expression::Operand;
use super::types::Type;
use super::value::{Known, Value};
use super::{Symbol, Translator, builtin};
use crate::Result;
use crate::namespaces::{GLOBAL, STD, split};
use crate::syntax::{Declaration, Expr, ExprKind, Function, Name, Scalar, Written};

/// A function with its template's arguments.
pub(super) struct Instance<'a> {
    pub function: &'a Function,
    pub bindings: Vec<(Name, Symbol)>,
    /// What a reference refers to stands for the reference.
    pub types: Vec<Type>,
    /// One of the template's types is deduced from a pointer or a reference.
    pub may_be_const: bool,
    /// How much its arguments must be converted.
    cost: usize,
}

impl Instance<'_> {
    /// What tells it from the template's other instances.
    pub fn key(&self) -> String {
        let arguments = self.bindings.iter().map(|binding| match &binding.1 {
            Symbol::Type(Type::Pointer(target)) => format!("*{}", target.rust()),
            Symbol::Type(ty) => ty.rust() + &ty.element().describe(),
            Symbol::Constant(value) => value.text.clone(),
            Symbol::Variable(place) => place.text(),
        });
        Vec::from_iter(arguments).join(", ")
    }
}

pub(super) fn is_operator(name: &str) -> bool {
    name.strip_prefix("operator")
        .is_some_and(|sign| sign.starts_with(|letter: char| !letter.is_alphanumeric() && letter != '_'))
}

impl<'a> Translator<'a> {
    /// Those of every namespace.
    pub fn overloads(&self, path: &str) -> Vec<&'a Function> {
        let (all, name) = (self.program.functions.iter(), split(path).1);
        all.filter(|function| &*function.head.name == name && !function.head.storage.is_kernel).collect()
    }

    /// The overloads that a call here can mean.
    fn candidates(&self, path: &str, keys: &[Name], operands: &[Operand]) -> Vec<&'a Function> {
        let Self { program, at, .. } = self;
        let caller = program.functions[..program.functions.partition_point(|it| it.head.at.order <= at.order)].last();
        let is_in_template = caller.is_some_and(|caller| !caller.template.is_empty());
        let is_seen = |function: &&Function| {
            let namespace = split(&function.key).0;
            // `std` has the functions of the prelude too.
            let is_named = |key: &Name| *key == function.key || function.head.at.file == 0 && split(key).0 == STD;
            // A plain name is also looked for where the types of its arguments are. A template does that last of all.
            let is_beside =
                |(operand, param): (&Operand, &Declaration)| match if let Type::Pointer(target) = operand.ty() {
                    target
                } else {
                    operand.ty()
                }
                .element()
                {
                    Type::Struct(record) => *record.namespace == *namespace,
                    other if other.is_class() => namespace == GLOBAL,
                    _ => namespace != GLOBAL && program.enumeration(&param.ty).is_some(),
                };
            let is_earlier = function.known_from <= at.order;
            is_earlier && keys.iter().any(is_named)
                || (is_earlier || is_in_template)
                    && split(path).0.is_empty()
                    && operands.iter().zip(&function.params).any(is_beside)
        };
        self.overloads(path).into_iter().filter(is_seen).collect()
    }

    /// Gives nothing if no function of the file fits, or if the toolkit's fits better.
    pub fn select(&mut self, path: &str, given: &[Symbol], operands: &[Operand]) -> Result<Option<Instance<'a>>> {
        let (name, keys, mut viable) = (split(path).1, self.program.namespaces.find(path, self.at), Vec::new());
        let candidates = self.candidates(path, &keys, operands);
        let is_declared = keys.iter().any(|key| self.program.namespaces.is_declared(key));
        let has_rival = builtin::is_builtin(name)
            && given.is_empty()
            && operands.iter().all(|operand| operand.ty().scalar().is_some())
            && (keys.is_empty() || keys.iter().any(|key| [GLOBAL, STD].contains(&split(key).0)));
        let is_exact = |each: &Operand| {
            each.ty() == operands[0].ty() && each.ty().scalar().is_some_and(|ty| builtin::takes_exactly(name, ty))
        };
        let is_exact = has_rival && operands.iter().all(is_exact);
        if (is_declared || !candidates.is_empty() || is_operator(name)) && !is_exact {
            self.program.failures.get(name).map_or(Ok(()), |failure| Err(failure.clone()))?;
        }
        for function in candidates {
            let outer = take(&mut self.body.symbols);
            let instance = self.instantiate(function, given, operands);
            self.body.symbols = outer;
            viable.extend(instance?);
        }
        // The file's own function comes before the prelude's.
        let rank = |instance: &Instance| (instance.cost, instance.function.head.at.file == 0);
        viable.sort_by_key(rank);
        let Some((best, others)) = viable.split_first() else { return Ok(None) };
        if has_rival && (best.cost > 1 || best.cost == 1 && is_exact) {
            return Ok(None);
        } else if others.first().is_some_and(|second| rank(second) == rank(best)) {
            return self.fail(format!("several functions `{name}` take these arguments equally well"));
        }
        // An argument does not say whether it is `const`, or of an `enum`.
        let enumeration = |param: &'a Declaration| self.program.enumeration(&param.ty).map(Rc::as_ptr);
        let is_pickier = |(own, other): (&'a Declaration, &'a Declaration)| {
            let is_pointer = matches!(own.ty, Written::Pointer(_) | Written::Array(..));
            own.needs_variable() && !other.needs_variable() && !is_generic(best.function, own)
                || is_pointer && !own.storage.is_const && other.storage.is_const
                || enumeration(own).is_some() && enumeration(own) != enumeration(other)
        };
        let params = || best.function.params.iter().take(operands.len());
        if others.iter().any(|other| params().zip(&other.function.params).any(is_pickier))
            || has_rival && params().any(|param| enumeration(param).is_some())
        {
            return self.fail(format!(
                "which `{name}` is meant depends on whether an argument is `const` or of an `enum`; give them different names"
            ));
        }
        Ok(viable.into_iter().next())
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
        let mut may_be_const = false;
        for (at, param) in template.iter().enumerate() {
            let mut deduced = None;
            for (own, operand) in params.iter().zip(operands).filter(|_| at >= given.len()) {
                match (deduce(&own.ty, operand.ty(), &param.name), &deduced) {
                    (None, _) => continue,
                    (Some(Symbol::Type(ty)), Some(Symbol::Type(earlier))) if ty != *earlier => return Ok(None),
                    (Some(Symbol::Constant(len)), Some(Symbol::Constant(earlier))) if len != *earlier => {
                        return Ok(None);
                    }
                    (found, _) => deduced = found,
                }
                may_be_const |=
                    param.storage.is_typedef && !own.storage.is_const && !matches!(own.ty, Written::Named(_));
            }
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
        let costs = types.iter().zip(operands).zip(params).map(|((ty, operand), param)| match (operand.ty(), ty) {
            (from, to)
                if param.needs_variable()
                    && !(matches!(operand, Operand::Place(_)) && from == to)
                    && !(is_generic(function, param) && (operand.is_constant() || matches!(from, Type::Array(..)))) =>
            {
                None
            }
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
        Ok(cost.map(|cost| Instance { function, bindings: self.body.symbols.clone(), types, may_be_const, cost }))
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
}

/// It is a reference to one of the template's types, which may be a `const` one.
fn is_generic(function: &Function, param: &Declaration) -> bool {
    let Written::Reference(inner) = &param.ty else { return false };
    matches!(&**inner, Written::Named(name) if function.template.iter().any(|own| own.name == *name))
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
