//! Launches an entry point, or its adjoint.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use super::Writer;
use crate::diagnostics::Result;
use crate::expand::{Targets, descriptor};
use crate::graph::plan::Stage;
use crate::graph::tensor::{Node, Op, Passing};

impl Writer<'_> {
    pub(super) fn entry(&mut self, stage: &Stage, node: Node) -> Result<TokenStream> {
        let (graph, private) = (self.graph, self.context.private.clone());
        let Op::Entry(entry) = graph[node].op else { unreachable!("the stage's node is an entry point") };
        let (entry, mut reads, mut writes) = (&graph.entries[entry], stage.reads.iter(), stage.writes.iter());
        let operands = entry.arguments.iter().enumerate().filter_map(|(position, how)| match how {
            Passing::Scalar(_) => Some(format_ident!("a{}_{position}", node.0)).map(|name| quote!(#name)),
            Passing::Read => reads.next().map(|read| self.tensor(read.1)).map(|tensor| quote!(&#tensor)),
            Passing::Write => writes.next().map(|write| self.tensor(write.1)).map(|tensor| quote!(&mut #tensor)),
        });
        let mut operands = Vec::from_iter(operands).into_iter();
        let arguments = entry.params.iter().map(|param| {
            let argument = match (&entry.adjoint, param.passing) {
                (None, _) | (_, Passing::Scalar(_)) => operands.next(),
                (Some(_), passing) => {
                    let (element, shape) = (self.rust_type(param.element), self.shape(&param.axes));
                    let mutability = (passing == Passing::Write).then(|| quote!(mut));
                    Some(quote!(&#mutability call.placeholder::<#element>(#shape)?))
                }
            };
            let (kernel, name) = (&entry.name, &param.name);
            match param.passing {
                Passing::Read if param.is_compound => quote!(&#private::graph::compounds(#kernel, #name, #argument)?),
                Passing::Write if param.is_compound => quote!(&mut #private::graph::compounds_mut(#kernel, #name, #argument)?),
                _ => quote!(#argument),
            }
        });
        let (arguments, key) = (Vec::from_iter(arguments), entry.item.key(&private, entry.generics.clone()));
        let Some(adjoint) = &entry.adjoint else {
            return Ok(quote!(let () = <#key as #private::Call<_, _, _>>::call((#(#arguments,)*))?;));
        };
        let roles = entry.arguments.iter().filter_map(|how| match how {
            Passing::Scalar(_) => None,
            Passing::Read => Some(quote!(input)),
            Passing::Write => Some(quote!(output)),
        });
        let checked = crate::compile((**adjoint).clone())?;
        self.kernels.push(descriptor(&checked, &self.context, Targets { cpu: true, gpu: true, validate: true })?);
        let kernel = self.program.own_kernel(&self.context.generics, self.kernels.len() - 1);
        Ok(quote! {
            <#key as #private::Call<_, _, ()>>::launch((#(#arguments,)*), Some((#kernel, &[#(#private::#roles(#operands)),*])))?;
        })
    }
}
