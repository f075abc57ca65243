//! The rules of named dimensions: what a name means, how operands line up, and what a type demands.

use proc_macro2::Span;
use syn::Expr;

use super::value::{Tensor, Val};
use super::{Checker, Result, fail, fail_at, unwrapped};
use crate::graph::syntax::{AxisDecl, Declared};
use crate::graph::tensor::{Dim, Extent, Node, Requirement, includes, lined_up, plain, renamed, same_names, without};
use crate::scalar::Prim;

impl Checker<'_> {
    pub(super) fn declare_dim(&mut self, name: &str, size: Extent) -> Dim {
        let dim = self.graph.dim(name, size);
        self.frame.dims.push((name.to_owned(), vec![dim]));
        dim
    }

    /// Gives `name` this size, or demands that size of it if it has one.
    pub(super) fn define_dim(&mut self, name: &str, size: Node, source: &str, span: Span) -> Result<()> {
        if let Some(&[dim]) = self.frame.dims(name) {
            return self.require_size(dim, size, source, span);
        }
        let key = (self.frame.item, name.to_owned(), size);
        match self.derived.get(&key).filter(|&&dim| !self.has_name(dim)) {
            Some(&dim) => self.frame.dims.push((name.to_owned(), vec![dim])),
            None => {
                let dim = self.declare_dim(name, Extent::Computed(size));
                self.derived.insert(key, dim);
            }
        }
        Ok(())
    }

    pub(super) fn require_size(&mut self, dim: Dim, size: Node, source: &str, span: Span) -> Result<()> {
        if self.graph.len(dim) == size {
            return Ok(());
        }
        if let (Some(own), Some(other)) = (self.graph.fixed_size(dim), self.graph.literal(size)) {
            return fail(span, format!("dimension `{}` is {own}, but {source} makes it {other}", self.graph[dim].name));
        }
        self.graph.requirements.push(Requirement::Size { dim, size, source: source.to_owned() });
        Ok(())
    }

    /// Defines each dimension that the type gives a size, as in `Xyz = 3`.
    pub(super) fn declare_fixed_dims(&mut self, declared: &Declared) -> Result<()> {
        for axis in declared.axes.iter().flatten() {
            if let Some(size) = &axis.size {
                let size = self.size(size, axis.span)?;
                self.define_dim(&axis.name, size, "its declaration", axis.span)?;
            }
        }
        Ok(())
    }

    /// An expression that gives a dimension its size.
    pub(super) fn size(&mut self, expr: &Expr, span: Span) -> Result<Node> {
        let value = self.expr(expr)?;
        let size = self.coerce(value, Prim::U32, "a size", span)?;
        if !self.graph.is_scalar(size.node) || !size.axes.is_empty() {
            return fail_at(expr, "a size is worked out before any launch, so it can use only sizes and scalars");
        }
        Ok(size.node)
    }

    /// The current function has a name for it. A dimension that a callee made has none at first.
    fn has_name(&self, dim: Dim) -> bool {
        self.frame.dims.iter().any(|known| known.1.contains(&dim))
    }

    /// The dimensions that an argument such as `D` or `..` names.
    pub(super) fn named_dims(&self, expr: &Expr, among: &[Dim]) -> Result<Vec<Dim>> {
        let Some(name) = dim_name(expr) else { return fail_at(expr, "expected the name of a dimension") };
        if let Some(dims) = self.frame.dims(&name) {
            return Ok(dims.to_vec());
        }
        if among.iter().any(|&dim| self.graph[dim].name == name) {
            let message = format!(
                "`{name}` is a name inside the graph that made this value; name its axes here, as in `let y: f32{} = …`",
                self.graph.shape_text(among)
            );
            return fail_at(expr, message);
        }
        let known: Vec<&str> = self.frame.dims.iter().map(|known| &known.0[..]).collect();
        fail_at(expr, format!("there is no dimension `{name}`; this function has [{}]", known.join(", ")))
    }

    /// The dimensions that the arguments name, each of which the tensor must have.
    pub(super) fn own_dims<'e>(
        &mut self,
        tensor: &Tensor,
        names: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Vec<Dim>> {
        let mut all = Vec::new();
        for expr in names {
            let name = dim_name(expr).unwrap_or_default();
            self.adopt_result_name(tensor, &name);
            let dims = self.named_dims(expr, &tensor.axes)?;
            if !includes(&tensor.axes, &dims) {
                return fail_at(expr, format!("this value is {}, which has no `{name}`", self.shape(&tensor.axes)));
            }
            if dims.iter().any(|dim| all.contains(dim)) {
                return fail_at(expr, format!("`{name}` is named twice"));
            }
            all.extend(dims);
        }
        Ok(all)
    }

    /// A name that only the return type has so far may mean the axis that a callee made and spelled alike.
    fn adopt_result_name(&mut self, tensor: &Tensor, name: &str) {
        let source = self.frame.source.clone();
        let mut declared = source.results.iter().flat_map(|result| result.leaves()).flat_map(|leaf| leaf.1.axes.iter().flatten());
        let is_free = self.frame.dims(name).is_none() && declared.any(|axis| axis.name == name);
        let alike = tensor.axes.iter().find(|&&dim| is_free && self.graph[dim].name == name && !self.has_name(dim));
        self.frame.dims.extend(alike.map(|&dim| (name.to_owned(), vec![dim])));
    }

    pub(super) fn own_dim(&mut self, tensor: &Tensor, expr: &Expr) -> Result<Dim> {
        if dim_name(expr).is_some_and(|name| name == "..") {
            return fail_at(expr, "this needs one named dimension, and `..` is any number of them");
        }
        Ok(self.own_dims(tensor, [expr])?[0])
    }

    /// A list of axes under the current function's names for them.
    pub(super) fn shape(&self, axes: &[Dim]) -> String {
        let names = axes.iter().map(|&dim| {
            let known = self.frame.dims.iter().find(|known| known.1 == [dim]);
            known.map_or(&self.graph[dim].name[..], |known| &known.0)
        });
        format!("[{}]", names.collect::<Vec<_>>().join(", "))
    }

    /// The axes of an element-wise operation, unless it would be an accidental outer product.
    pub(super) fn line_up(&self, operands: &[Tensor], span: Span) -> Result<Vec<Dim>> {
        let data = || operands.iter().filter(|operand| self.graph[operand.node].data);
        let needed = lined_up(data().map(|operand| &operand.axes[..]));
        if let Some(widest) = data().min_by_key(|operand| needed.len() - operand.axes.len())
            && let Some(other) = data().find(|other| !includes(&widest.axes, &other.axes))
        {
            let missing = without(&other.axes, &widest.axes);
            let shapes: Vec<String> = data().map(|operand| self.shape(&operand.axes)).collect();
            let advice = match missing.iter().chain(&widest.axes).all(|&dim| self.has_name(dim)) {
                true => {
                    let names = self.shape(&missing);
                    format!("if every pair is meant, write `.broadcast({})` on one", &names[1..names.len() - 1])
                }
                false => "name the axes that a called graph made, as in `let y: f32[A, B] = …`".to_owned(),
            };
            let shapes = shapes.join(" and ");
            return fail(span, format!("the operands are {shapes}, and none has every name; {advice}"));
        }
        Ok(lined_up(operands.iter().map(|operand| &operand.axes[..])))
    }

    /// The value as a type declares it: with that element type, and those axes in that order.
    pub(super) fn conform(&mut self, value: Val, declared: &Declared, what: &str, span: Span) -> Result<Tensor> {
        let prim = plain(self.prim(&declared.element)?);
        let tensor = self.coerce(value, prim, what, span)?;
        self.declare_fixed_dims(declared)?;
        let axes = declared.axes.as_deref().unwrap_or_default();
        let tensor = self.adopt_names(tensor, axes, what, span)?;
        let axes = self.declared_axes(axes)?;
        self.arrange(tensor, axes, what, span)
    }

    pub(super) fn declared_axes(&self, axes: &[AxisDecl]) -> Result<Vec<Dim>> {
        let mut dims = Vec::new();
        for AxisDecl { name, span, .. } in axes {
            dims.extend(match self.frame.dims(name) {
                Some(named) => named,
                None if name == ".." => {
                    return fail(*span, "no parameter has `..`, so nothing says what it stands for");
                }
                None => {
                    let advice = format!("use it in a parameter's type, or write `let {name} = dim(…);`");
                    return fail(*span, format!("nothing gives `{name}` a size; {advice}"));
                }
            });
        }
        Ok(dims)
    }

    /// The tensor with exactly these axes. A plain number fills them.
    pub(super) fn arrange(&self, tensor: Tensor, axes: Vec<Dim>, what: &str, span: Span) -> Result<Tensor> {
        if same_names(&tensor.axes, &axes) || (tensor.axes.is_empty() && self.graph.is_scalar(tensor.node)) {
            return Ok(Tensor { axes, ..tensor });
        }
        let list = |dims: Vec<Dim>| self.shape(&dims).trim_matches(['[', ']']).to_owned();
        let advice = match (list(without(&tensor.axes, &axes)), list(without(&axes, &tensor.axes))) {
            (extra, missing) if missing.is_empty() => {
                format!("remove `{extra}` with a reduction such as `.sum({extra})`")
            }
            (extra, missing) if extra.is_empty() => format!("add `{missing}` with `.broadcast({missing})`"),
            _ => "`.rename(Old, New)` changes a name".to_owned(),
        };
        let (found, wanted) = (self.shape(&tensor.axes), self.shape(&axes));
        fail(span, format!("this value is {found}, but {what} is {wanted}; {advice}"))
    }

    /// Gives the axes that a callee made the declared names that the value lacks: first those that
    /// are spelled alike, then the rest in order.
    fn adopt_names(&mut self, tensor: Tensor, axes: &[AxisDecl], what: &str, span: Span) -> Result<Tensor> {
        let mut nameless: Vec<Dim> = tensor.axes.iter().copied().filter(|&dim| !self.has_name(dim)).collect();
        let is_missing = |name: &str| self.frame.dims(name).is_none_or(|dims| !includes(&tensor.axes, dims));
        let mut missing: Vec<&str> = axes.iter().map(|axis| &axis.name[..]).filter(|name| is_missing(name)).collect();
        if nameless.len() != missing.len() || missing.contains(&"..") {
            return Ok(tensor);
        }
        missing.sort_by_key(|name| !nameless.iter().any(|&dim| self.graph[dim].name == *name));
        let mut pairs = Vec::new();
        for name in missing {
            let dim = nameless.remove(nameless.iter().position(|&dim| self.graph[dim].name == name).unwrap_or(0));
            match self.frame.dims(name) {
                Some(&[known]) => pairs.push((dim, known)),
                _ => self.frame.dims.push((name.to_owned(), vec![dim])),
            }
        }
        self.rename(tensor, &pairs, what, span)
    }

    /// Like [`Checker::arrange`], but the axes that a callee made take the places that are left.
    pub(super) fn fit(&mut self, tensor: Tensor, axes: Vec<Dim>, what: &str, span: Span) -> Result<Tensor> {
        let (extra, missing) = (without(&tensor.axes, &axes), without(&axes, &tensor.axes));
        let adopts = extra.len() == missing.len() && !extra.iter().any(|&dim| self.has_name(dim));
        let pairs: Vec<_> = extra.into_iter().zip(missing).filter(|_| adopts).collect();
        let tensor = self.rename(tensor, &pairs, what, span)?;
        self.arrange(tensor, axes, what, span)
    }

    /// Renames dimensions, and demands that each pair has one size.
    pub(super) fn rename(&mut self, tensor: Tensor, pairs: &[(Dim, Dim)], what: &str, span: Span) -> Result<Tensor> {
        for &(old, new) in pairs {
            let size = self.graph.len(old);
            self.require_size(new, size, what, span)?;
        }
        let axes = tensor.axes.iter().map(|&dim| renamed(dim, pairs)).collect();
        Ok(Tensor { node: self.graph.rename(tensor.node, pairs), axes, ..tensor })
    }
}

pub(super) fn dim_name(expr: &Expr) -> Option<String> {
    match unwrapped(expr) {
        Expr::Path(path) => path.path.get_ident().map(ToString::to_string),
        Expr::Range(range) if range.start.is_none() && range.end.is_none() => Some("..".to_owned()),
        _ => None,
    }
}
