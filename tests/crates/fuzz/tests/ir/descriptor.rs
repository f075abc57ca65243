//! Makes IR launchable on each GPU back end while a test runs, without rustc.

use std::any::TypeId;

use kernova::__private::source::{Language, Sources};
use kernova::__private::{Format, GroupSize, Kernel, Message, Parameter, Text};
use kernova::Device;
use kernova_compiler::analysis::Checked;
use kernova_compiler::back::{Context, gpu};
use kernova_compiler::ir;
use proc_macro2::{TokenStream, TokenTree};

use crate::devices;

/// All descriptors have the same identity, so each needs new queues.
pub fn gpu_devices() -> impl Iterator<Item = Device> {
    ["wgpu", "cuda", "hip", "opencl"].into_iter().filter_map(devices::device).chain(devices::baseline())
}

/// What the macro would expand to, with every check kept. The kernel runs whole groups of a literal size.
pub fn gpu_descriptor(checked: &Checked, types: &[Format]) -> &'static Kernel {
    let body = &checked.kernel().body;
    let ir::GroupSize::Fixed([ir::Size::Literal(x), ir::Size::Literal(y), ir::Size::Literal(z)]) =
        checked.kernel().group_size
    else {
        panic!("the group size is not a literal")
    };
    let context = Context { private: TokenStream::new(), generics: syn::Generics::default() };
    let words = words(gpu::emit(checked, &context, true).unwrap());
    let languages = [Language::Cuda, Language::Wgsl, Language::Hip, Language::OpenCl];
    // Each language is followed by the name of the entry point, and the text.
    let templates = languages.into_iter().filter_map(|language| {
        let at = words.iter().position(|&word| word == format!("{language:?}"))?;
        Some((language, words[at + 1], words[at + 2]))
    });
    let parameter = |buffer| Parameter { name: "buffer", writable: !body[buffer as ir::Memory].space.is_read_only() };
    let message = |_| Message { file: "", line: 0, calls: &[], to_stderr: false, text: Text::Template("") };
    Box::leak(Box::new(Kernel {
        name: "built",
        id: TypeId::of::<()>,
        whole_groups: true,
        group_size: GroupSize::Fixed([x, y, z]),
        buffers: body.buffers().map(parameter).collect::<Vec<_>>().leak(),
        types: types.to_vec().leak(),
        spec_constants: &[],
        tables: &[],
        messages: body.messages.iter().map(message).collect::<Vec<_>>().leak(),
        has_kept_checks: true,
        accumulators: &[],
        fault_values: kernova_compiler::ir::MAX_MESSAGE_VALUES,
        prints: false,
        cost: "",
        proof: Some(|_| false),
        sources: Some(Sources(templates.collect::<Vec<_>>().leak())),
        cpu: None,
        in_vectors: None,
    }))
}

/// The identifiers and the strings.
fn words(tokens: TokenStream) -> Vec<&'static str> {
    let of = |token| match token {
        TokenTree::Group(group) => words(group.stream()),
        TokenTree::Literal(_) => vec![&*syn::parse2::<syn::LitStr>(token.into()).unwrap().value().leak()],
        TokenTree::Ident(name) => vec![&*name.to_string().leak()],
        TokenTree::Punct(_) => Vec::new(),
    };
    tokens.into_iter().flat_map(of).collect()
}
