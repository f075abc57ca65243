//! The module, and an entry point for each kernel.
//!
//! A template's integers stay generic. C's conversions depend on its types, so there is an entry point for each of a few
//! types, and a trait picks one.

use std::mem::take;

use super::memory::{Root, Space};
use super::statement::Returning;
use super::types::Type;
use super::value::{Known, Value};
use super::{Body, Id, Line, Symbol, Translator, identifier, snake_case};
use crate::syntax::Scalar::{self, *};
use crate::syntax::{Declaration, Function};
use crate::{Error, Position, Result};

const TYPES: [Scalar; 5] = [F32, F64, I32, U32, F16];
const LINTS: &str = "#[allow(arithmetic_overflow, unconditional_panic, overflowing_literals, nonstandard_style, unused, clippy::all, clippy::pedantic)]";

/// What a launcher takes.
struct Signature {
    /// The name and the declaration of each generic parameter, and whether it is a type.
    generics: Vec<(String, String, bool)>,
    /// Each name, and for a tensor whether it is written.
    params: Vec<(String, Option<bool>)>,
    /// The elements of the tensors after the kernel's own parameters.
    passed: Vec<Type>,
}

impl Translator<'_> {
    pub fn module(&mut self, name: &str) {
        let kernels = Vec::from_iter(self.program.functions.iter().filter(|function| function.head.storage.is_kernel));
        self.output.errors.clone_from(&self.program.errors);
        self.items.extend(kernels.iter().map(|kernel| identifier(&kernel.head.name)));
        let opening = [
            "#[kernova::kernel]",
            LINTS,
            &format!("pub mod {name} {{"),
            "use kernova::local_slice;",
            "use kernova::prelude::*;",
        ];
        self.output.lines.extend(opening.map(|text| Line(text.to_owned(), Position::default())));
        for kernel in &kernels {
            let name = identifier(&kernel.head.name);
            let written = match self.output.exports.contains(&name) {
                true => crate::fail(
                    kernel.head.at,
                    format!("there is a kernel `{name}` already, and launchers cannot be overloaded"),
                ),
                false => self.kernel(kernel, &name),
            };
            match written {
                Ok(()) => self.output.exports.push(name),
                Err(error) => self.output.errors.push(error),
            }
        }
        self.output.lines.push(Line("}".to_owned(), Position::default()));
        self.output.errors.dedup_by(|a, b| (a.0.file, a.0.line, &a.1) == (b.0.file, b.0.line, &b.1));
        if kernels.is_empty() && self.output.errors.is_empty() {
            self.output.errors.push(Error(Position::default(), "it has no `__global__` function".to_owned()));
        }
    }

    fn kernel(&mut self, kernel: &Function, name: &str) -> Result<()> {
        let choices: Vec<Vec<Scalar>> = match kernel.template.iter().filter(|param| param.storage.is_typedef).count() {
            0 => return self.entry(kernel, name, &[]).map(drop),
            1 => TYPES.map(|ty| vec![ty]).into(),
            2 => TYPES.iter().flat_map(|&a| TYPES.map(|b| vec![a, b])).collect(),
            _ => return crate::fail(kernel.head.at, "a kernel's template can have at most two types"),
        };
        let (mut instances, mut failure) = (Vec::new(), None);
        for types in choices {
            let own = types.iter().fold(name.to_owned(), |name, ty| format!("{name}_{}", ty.rust()));
            let own = self.item_name(&own);
            match self.entry(kernel, &own, &types) {
                Ok(signature) => instances.push((own, types, signature)),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        match failure {
            Some(error) if instances.is_empty() => Err(error),
            _ => self.dispatcher(kernel, name, &instances),
        }
    }

    /// Starts a function, with the template's parameters bound.
    fn generics(
        &mut self,
        kernel: &Function,
        name: &str,
        mut types: impl FnMut(&str) -> Type,
    ) -> Result<Vec<(String, String, bool)>> {
        (self.body, self.calls, self.at) =
            (Body { name: name.to_owned(), ..Body::default() }, Vec::new(), kernel.head.at);
        let mut generics = Vec::new();
        for param in &kernel.template {
            let name = self.unused(&snake_case(&param.name).to_uppercase());
            self.body.lasting.insert(name.clone());
            if param.storage.is_typedef {
                self.bind(&param.name, Symbol::Type(types(&name)));
                generics.push((name.clone(), format!("{name}: Element"), true));
                continue;
            }
            let ty = self.resolve(&param.ty)?;
            if ty.scalar().is_none_or(Scalar::is_float) {
                return self.fail("a template's parameter must be a type or an integer");
            }
            generics.push((name.clone(), format!("const {name}: {}", ty.rust()), false));
            self.bind(&param.name, Symbol::Constant(Value::new(name, ty, Known::Constant)));
        }
        Ok(generics)
    }

    fn tensor(&self, root: &Root) -> (String, (String, Option<bool>)) {
        let is_written = self.facts.written.contains(&root.id);
        let mutability = if is_written && !self.is_atomic(root) { "mut " } else { "" };
        (format!("{}: &{mutability}[{}]", root.text, self.element_text(root)), (root.text.clone(), Some(is_written)))
    }

    fn parameter(&mut self, param: &Declaration) -> Result<(String, (String, Option<bool>))> {
        self.at = param.at;
        match self.parameter_type(param)? {
            Type::Pointer(target) if *target == Type::Void => {
                self.fail("a kernel cannot take `void*`; give the pointer its type")
            }
            Type::Group(_) => self.fail("a kernel cannot take a group"),
            Type::Pointer(target) => {
                let root = Root::new(
                    Id::target_of(param),
                    self.lasting_name(if param.name.is_empty() { "unused" } else { &param.name }),
                    &target,
                    Space::Tensor,
                );
                let declared = self.tensor(&root);
                let pointer = self.address(root.place(*target))?;
                self.variable(param, pointer, false).map(|variable| self.bind(&param.name, variable))?;
                Ok(declared)
            }
            ty => {
                let text = self.value_parameter(param, &ty, Known::Uniform);
                Ok((text, (self.body.live.last().cloned().unwrap_or_default(), None)))
            }
        }
    }

    fn entry(&mut self, kernel: &Function, name: &str, types: &[Scalar]) -> Result<Signature> {
        let mut types = types.iter().copied().map(Type::Scalar);
        let template = self.generics(kernel, name, |_| types.next().unwrap_or(Type::Void))?;
        let mut params: Vec<_> = kernel.params.iter().map(|param| self.parameter(param)).collect::<Result<_>>()?;
        self.function_body("kernel", &kernel.body, Returning::Nothing)?;
        let mut body = take(&mut self.body);
        body.passed.sort_by_key(|passed| passed.0.order);
        params.extend(body.passed.iter().map(|passed| self.tensor(&passed.1.root)));
        let sizes =
            ["BLOCK_X", "BLOCK_Y", "BLOCK_Z", "SHARED_BYTES"].into_iter().take(3 + usize::from(body.dynamic.is_some()));
        let generics =
            Vec::from_iter(sizes.map(|size| (size.to_owned(), format!("const {size}: usize"), false)).chain(template));
        let (declared, params): (Vec<_>, _) = params.into_iter().unzip();
        let opening = [
            "#[kernel(groups = [grid[0], grid[1], grid[2]], group_size = [BLOCK_X, BLOCK_Y, BLOCK_Z])]".to_owned(),
            format!(
                "pub fn {name}<{}>(grid: [usize; 3], {}) {{",
                joined(generics.iter().filter(|it| !it.2).map(|it| &it.1)),
                declared.join(", ")
            ),
        ];
        let line = |text| Line(text, kernel.head.at);
        self.add_item(opening.map(line).into_iter().chain(body.head).chain(body.lines).chain([line("}".to_owned())]));
        Ok(Signature {
            generics,
            params,
            passed: body.passed.iter().map(|passed| passed.1.root.element.clone()).collect(),
        })
    }

    /// The parameters of a launcher, for these types.
    fn launcher(
        &mut self,
        kernel: &Function,
        signature: &Signature,
        types: impl FnMut(&str) -> Type,
    ) -> Result<String> {
        self.generics(kernel, "", types)?;
        let own: Vec<Type> = kernel.params.iter().map(|param| self.parameter_type(param)).collect::<Result<_>>()?;
        let params =
            signature.params.iter().zip(own.iter().chain(&signature.passed)).map(|((name, is_written), ty)| {
                let element = if let Type::Pointer(target) = ty { target.element().rust() } else { ty.rust() };
                match is_written {
                    None => format!("{name}: {element}"),
                    Some(false) => format!("{name}: &(impl kernova::AsView<{element}> + ?Sized)"),
                    Some(true) => format!("{name}: &mut (impl kernova::AsViewMut<{element}> + ?Sized)"),
                }
            });
        Ok(format!("(grid: [usize; 3], {}) -> kernova::Result<()>", Vec::from_iter(params).join(", ")))
    }

    fn dispatcher(
        &mut self,
        kernel: &Function,
        name: &str,
        instances: &[(String, Vec<Scalar>, Signature)],
    ) -> Result<()> {
        let (signature, choice) = (&instances[0].2, self.item_name(&format!("Types_of_{name}")));
        let Signature { generics, params, .. } = signature;
        let names = |is_type: bool| joined(generics.iter().filter(|it| it.2 == is_type).map(|it| &it.0));
        let declared = |is_type: bool| joined(generics.iter().filter(|it| it.2 == is_type).map(|it| &it.1));
        let call = format!("::<{}>(grid, {})", names(false), joined(params.iter().map(|param| &param.0)));
        let generic = self.launcher(kernel, signature, |name| Type::Param(name.to_owned()))?;
        let bound = format!("{choice}<{}>", names(true));
        let mut lines = vec![
            "#[host]".to_owned(),
            format!("#[diagnostic::on_unimplemented(message = \"`{name}` has no instance for these types\")]"),
            format!("pub trait {choice}<{}> {{", declared(true)),
            format!("fn launch<{}>{generic};", declared(false)),
            "}".to_owned(),
            "#[host]".to_owned(),
            format!("pub fn {name}<{}>{generic} where (): {bound} {{", joined(generics.iter().map(|it| &it.1))),
            format!("<() as {bound}>::launch{call}"),
            "}".to_owned(),
        ];
        for (own, types, _) in
            instances.iter().filter(|other| (&other.2.generics, other.2.params.len()) == (generics, params.len()))
        {
            let mut each = types.iter().copied().map(Type::Scalar);
            let concrete = self.launcher(kernel, signature, |_| each.next().unwrap_or(Type::Void))?;
            let types = Vec::from_iter(types.iter().map(|ty| ty.rust())).join(", ");
            lines.extend([
                "#[host]".to_owned(),
                format!("impl {choice}<{types}> for () {{"),
                format!("fn launch<{}>{concrete} {{", declared(false)),
            ]);
            lines.extend([format!("{own}{call}"), "}".to_owned(), "}".to_owned()]);
        }
        self.add_item(lines.into_iter().map(|text| Line(text, kernel.head.at)));
        Ok(())
    }
}

fn joined<'a>(texts: impl Iterator<Item = &'a String>) -> String {
    Vec::from_iter(texts.map(String::as_str)).join(", ")
}
