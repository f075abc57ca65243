//! Expands `include_cuda!`.
//!
//! Faults must name the lines of the CUDA file, and rustc has no spans for those. So the translation is compiled here and
//! now, with proc-macro2's own tokens, whose spans have the lines of the text that they were parsed from.

use std::path::PathBuf;

use kernova_cuda_import::Translation;
use proc_macro2::{Ident, Span, TokenStream, TokenTree, fallback};
use quote::{format_ident, quote};

use super::kernel::link_at_once;
use crate::diagnostics::{Error, set_origins};

const STACK_BYTES: usize = 64 << 20;

/// Its first token is the runtime crate's path in braces.
pub fn include_cuda(tokens: TokenStream) -> TokenStream {
    let mut tokens = tokens.into_iter();
    let Some(TokenTree::Group(krate)) = tokens.next() else { return TokenStream::new() };
    let path: syn::LitStr = match syn::parse2(tokens.collect()) {
        Ok(path) => path,
        Err(error) => return error.into_compile_error(),
    };
    let root = PathBuf::from(std::env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let translation = kernova_cuda_import::translate(&root, path.value().as_ref());
    // Cargo rebuilds when a file that was included changes.
    let files = translation.files.iter().filter_map(|file| file.to_str());
    let mut output = quote!(#(const _: &[::core::primitive::u8] = ::core::include_bytes!(#files);)*);
    output.extend(translation.errors.iter().map(|error| Error::new(path.span(), error).into_compile_error()));
    if translation.exports.is_empty() {
        return output;
    }
    let (module, errors) = compile(&translation);
    output.extend(errors.iter().map(|error| Error::new(path.span(), error).into_compile_error()));
    let (krate, name) = (krate.stream(), format_ident!("{}", translation.module));
    let module: TokenStream = module.parse().unwrap_or_default();
    let exports = translation.exports.iter().map(|export| Ident::new(export, path.span()));
    let outer = format_ident!("__{name}");
    quote! {
        #output
        #[doc(hidden)]
        #[allow(missing_docs, missing_debug_implementations, unreachable_pub, nonstandard_style)]
        mod #outer {
            use #krate as kernova;
            #module
        }
        #[allow(unused_imports, unreachable_pub)]
        pub use #outer::#name::{#(#exports),*};
    }
}

/// The text of the expanded module, and its errors. A thread of its own keeps the two kinds of tokens out of each other's caches.
fn compile(translation: &Translation) -> (String, Vec<String>) {
    let expand = || {
        let rust = translation.rust.replacen("#[kernova::kernel]", "", 1).replacen(
            "use kernova::",
            "use super::kernova; use kernova::",
            1,
        );
        let tokens: TokenStream = match rust.parse() {
            Ok(tokens) => tokens,
            Err(error) => return (String::new(), vec![format!("the translation is not Rust: {error}")]),
        };
        let span = tokens.clone().into_iter().next().map_or_else(Span::call_site, |token| token.span());
        set_origins(span, translation.lines.clone());
        let mut errors = Vec::new();
        let module = without_errors(link_at_once(quote!(crate = kernova), tokens), &mut errors);
        errors.dedup();
        (module.to_string(), errors)
    };
    fallback::force();
    let compiled = std::thread::scope(|scope| {
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, expand).map(|thread| thread.join())
    });
    fallback::unforce();
    match compiled {
        Ok(compiled) => compiled.unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(error) => (String::new(), vec![error.to_string()]),
    }
}

/// Takes out each `::core::compile_error! { "…" }`, and gives its text the file and the line.
fn without_errors(tokens: TokenStream, errors: &mut Vec<String>) -> TokenStream {
    let (mut kept, mut tokens) = (Vec::new(), tokens.into_iter());
    while let Some(token) = tokens.next() {
        match token {
            TokenTree::Ident(name) if name == "compile_error" => {
                let ((file, line), text) = (crate::diagnostics::origin(name.span()), tokens.nth(1));
                let text = text.and_then(|text| {
                    if let TokenTree::Group(group) = text {
                        syn::parse2::<syn::LitStr>(group.stream()).ok()
                    } else {
                        None
                    }
                });
                errors.push(format!("{file}:{line}: {}", text.map(|text| text.value()).unwrap_or_default()));
                kept.truncate(kept.len().saturating_sub(quote!(::core::).into_iter().count()));
            }
            TokenTree::Group(group) => {
                kept.push(proc_macro2::Group::new(group.delimiter(), without_errors(group.stream(), errors)).into())
            }
            other => kept.push(other),
        }
    }
    kept.into_iter().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn errors_of_the_translator_and_of_the_front_end_name_their_lines() {
        let output =
            super::include_cuda(quote::quote!({ kernova } "../../tests/import/kernels/refused.cu")).to_string();
        let errors = Vec::from_iter(output.split("compile_error").skip(1).filter_map(|rest| rest.split('"').nth(1)));
        for (place, reason) in [("refused.cu:8: ", "PTX"), ("refused.cu:3: ", "barrier")] {
            assert!(errors.iter().any(|error| error.contains(place) && error.contains(reason)), "{errors:?}");
        }
    }
}
