//! Puts nodes, dimensions and types into the user's own words, for errors and plans.

use super::{Dim, Graph, Node, Op, Reduction, Scattering};
use crate::scalar::Prim;

impl Graph {
    /// Such as `[B, Out]`.
    pub fn shape_text(&self, dims: &[Dim]) -> String {
        format!("[{}]", dims.iter().map(|&dim| &self[dim].name[..]).collect::<Vec<_>>().join(", "))
    }

    /// Such as "`B` and `Out`".
    pub fn names_text(&self, dims: &[Dim]) -> String {
        let mut names: Vec<String> = dims.iter().map(|&dim| format!("`{}`", self[dim].name)).collect();
        let last = names.pop().unwrap_or_default();
        if names.is_empty() { last } else { format!("{} and {last}", names.join(", ")) }
    }

    /// Such as `[B, Out]` or `[B] reducing [D]`.
    pub fn domain_text(&self, dims: &[Dim], over: &[Dim]) -> String {
        let dims = self.shape_text(dims);
        if over.is_empty() { dims } else { format!("{dims} reducing {}", self.shape_text(over)) }
    }

    pub fn type_text(&self, prim: Prim) -> String {
        match prim {
            Prim::Param(param) | Prim::Wide(param) => self.type_params[usize::from(param)].name.to_string(),
            other => other.name().unwrap_or_default().to_owned(),
        }
    }

    /// Such as "`centered`" or "the sum over `D`".
    pub fn describe(&self, node: Node) -> String {
        let info = &self[node];
        let what = match &info.op {
            Op::Tensor(param) => return format!("`{}`", self.params[*param].name),
            Op::Keep(Some(param)) => return format!("the new `{}`", self.params[*param].name),
            Op::Keep(None) if let_name(self, info.operands[0]).is_some() => return self.describe(info.operands[0]),
            Op::Entry(entry) if self.entries[*entry].adjoint.is_some() => {
                return format!("the gradient of the entry point `{}`", self.entries[*entry].name);
            }
            Op::Entry(entry) => return format!("the entry point `{}`", self.entries[*entry].name),
            Op::Output(_) => format!("the output of {}", self.describe(info.operands[0])),
            Op::Reduce(how, over) => {
                let noun = match how {
                    Reduction::Sum if self.factors(node).is_some() => "product",
                    Reduction::Product => "product",
                    Reduction::Sum => "sum",
                    Reduction::Max | Reduction::Peak => "maximum",
                    Reduction::Min | Reduction::First => "minimum",
                };
                format!("the {noun} over {}", self.names_text(over))
            }
            Op::Scan { dim, .. } => {
                let noun = if info.operands.len() == 1 { "sum" } else { "product" };
                format!("the cumulative {noun} along `{}`", self[*dim].name)
            }
            Op::Scatter(dim, Scattering::Replace) => format!("the scatter along `{}`", self[*dim].name),
            Op::Scatter(dim, _) => format!("the scattered sum along `{}`", self[*dim].name),
            _ if self.results.contains(&node) => match self.results.iter().position(|&result| result == node) {
                Some(position) if self.results.len() > 1 => format!("result {}", position + 1),
                _ => "the result".to_owned(),
            },
            _ => format!("a value of shape {}", self.shape_text(&info.dims)),
        };
        match let_name(self, node) {
            Some(name) if matches!(info.op, Op::Reduce(..) | Op::Scan { .. }) => format!("`{name}` ({what})"),
            Some(name) => format!("`{name}`"),
            None => what,
        }
    }
}

fn let_name(graph: &Graph, node: Node) -> Option<&str> {
    graph[node].name.as_deref()
}
