//! What the items of a kernel module can learn from each other and from its imports, without a carrier.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::VisitMut;
use syn::{Attribute, Generics, Ident, Path, UseTree, parse_quote};

use super::grid::words;
use super::kernel::Marked;
use crate::front;
use crate::link::{Item, Kind};
use crate::scalar::Prim;

#[derive(Default)]
pub(super) struct Scope {
    /// The names of the items that are left to the host.
    pub host: Vec<Ident>,
    /// Those of the constants whose types a kernel could have, with these types.
    constants: Vec<(Ident, syn::Type)>,
    imports: Vec<Import>,
    /// The names of its items, and whether macros may add others.
    declared: Vec<Ident>,
    has_macros: bool,
    /// The modules inside it in which nothing is marked.
    unmarked_modules: Vec<Ident>,
    /// The module's enums, each with its variants.
    enums: Vec<(Ident, Vec<Ident>)>,
}

struct Import {
    path: Vec<Ident>,
    /// The name that it gives, which a glob lacks.
    name: Option<Ident>,
}

/// Something in it is marked, or it may pass on what is marked elsewhere.
fn may_have_carriers(items: &[syn::Item]) -> bool {
    items.iter().any(|item| match item {
        syn::Item::Use(import) => import.vis != syn::Visibility::Inherited,
        other => {
            matches!(other, syn::Item::Macro(_)) || words(other.to_token_stream()).iter().any(|word| word == "kernel")
        }
    })
}

/// Removes any `#[host]`, and says whether kernels leave the item alone. They cannot know what a `#[cfg]` decides.
pub(super) fn take_host(attributes: &mut Vec<Attribute>) -> bool {
    let is_marked = attributes.extract_if(.., |attribute| attribute.path().is_ident("host")).count() > 0;
    let is_for_tests = |attribute: &Attribute| {
        attribute.path().is_ident("test")
            || attribute.meta.to_token_stream().to_string().replace(' ', "") == "cfg(test)"
    };
    is_marked || attributes.iter().any(is_for_tests)
}

impl Scope {
    /// `items` are those that are not left to the host.
    pub fn new<'a>(items: impl Iterator<Item = &'a syn::Item> + Clone, host: Vec<Ident>) -> Scope {
        let mut scope = Scope { host, ..Scope::default() };
        let mut known = Vec::new();
        for item in items.clone() {
            scope.declared.extend(super::module::name(item).cloned());
            scope.has_macros |= matches!(item, syn::Item::Macro(call) if call.ident.is_none());
            if let syn::Item::Enum(choice) = item {
                scope.enums.push((
                    choice.ident.clone(),
                    choice.variants.iter().map(|variant| variant.ident.clone()).collect(),
                ));
            }
            match item {
                syn::Item::Use(import) => scope.import(&import.tree, Vec::new()),
                syn::Item::Mod(syn::ItemMod { attrs, ident, content: Some((_, items)), .. })
                    if attrs.iter().all(|attribute| attribute.path().is_ident("doc")) && !may_have_carriers(items) =>
                {
                    scope.unmarked_modules.push(ident.clone());
                }
                syn::Item::Struct(syn::ItemStruct { ident, .. })
                | syn::Item::Enum(syn::ItemEnum { ident, .. })
                | syn::Item::Type(syn::ItemType { ident, .. }) => known.push(ident),
                _ => {}
            }
        }
        let is_known = |word: &Ident| {
            let text = word.to_string();
            let is_length = !text.contains(char::is_lowercase);
            let is_std = Prim::from_name(&text).is_some() || text == "Option" || text == "static";
            is_length || is_std || known.contains(&word) || scope.glam_name(&word.clone().into()).is_some()
        };
        let constants = items.filter_map(|item| match item {
            syn::Item::Const(syn::ItemConst { attrs, ident, ty, .. })
                if !attrs.iter().any(|attribute| attribute.path().is_ident("cfg"))
                    && words(ty.to_token_stream()).iter().all(is_known) =>
            {
                Some((ident.clone(), (**ty).clone()))
            }
            _ => None,
        });
        scope.constants = constants.collect();
        scope
    }

    fn import(&mut self, tree: &UseTree, mut path: Vec<Ident>) {
        let (last, name) = match tree {
            UseTree::Path(inner) => return self.import(&inner.tree, [path, vec![inner.ident.clone()]].concat()),
            UseTree::Group(group) => return group.items.iter().for_each(|inner| self.import(inner, path.clone())),
            UseTree::Name(leaf) => (Some(&leaf.ident), Some(&leaf.ident)),
            UseTree::Rename(leaf) => (Some(&leaf.ident), Some(&leaf.rename)),
            UseTree::Glob(_) => (None, None),
        };
        path.extend(last.filter(|last| *last != "self").cloned());
        let name = name.map(|name| if name == "self" { path.last().unwrap_or(name) } else { name }).cloned();
        self.imports.push(Import { path, name });
    }

    /// The full paths that a name may have been imported from.
    pub fn origins(&self, name: &Ident) -> Vec<Vec<Ident>> {
        match self.imports.iter().find(|import| import.name.as_ref() == Some(name)) {
            Some(import) => vec![import.path.clone()],
            None => {
                let globs = self.imports.iter().filter(|import| import.name.is_none());
                globs.map(|glob| [&glob.path[..], std::slice::from_ref(name)].concat()).collect()
            }
        }
    }

    /// The module's own enum whose variant this name is.
    pub fn enum_of(&self, name: &Ident) -> Option<&Ident> {
        let is_it = |(own, variants): &&(Ident, Vec<Ident>)| {
            variants.contains(name)
                && self.origins(name).iter().any(|origin| origin.ends_with(&[own.clone(), name.clone()]))
        };
        self.enums.iter().find(is_it).map(|each| &each.0)
    }

    /// A path that leads to the carrier of an imported name. A variant has that of its enum, and `{self}` imports none.
    pub fn carrier_of(&self, name: &Ident) -> Option<Path> {
        let is_type = |name: &Ident| name.to_string().starts_with(char::is_uppercase);
        let path = match self.imports.iter().find(|import| import.name.as_ref() == Some(name)) {
            Some(import) => &import.path[..],
            None => match &Vec::from_iter(self.foreign_globs())[..] {
                [only] if is_type(name) && only.last().is_some_and(is_type) => only,
                _ => return None,
            },
        };
        let mut path = path[..=path.iter().position(is_type)?].to_vec();
        path.last_mut()?.set_span(name.span());
        Some(parse_quote!(#(#path)::*))
    }

    fn foreign_globs(&self) -> impl Iterator<Item = &[Ident]> {
        let is_own =
            |path: &[Ident]| path[0] == "kernova" || self.enums.iter().any(|each| path.last() == Some(&each.0));
        self.imports
            .iter()
            .filter(move |import| import.name.is_none() && !is_own(&import.path))
            .map(|import| &import.path[..])
    }

    /// Whether a name that the module does not declare could come from somewhere.
    pub fn may_import(&self, name: &Ident) -> bool {
        self.has_macros
            || self.declared.contains(name)
            || self.foreign_globs().next().is_some()
            || self.imports.iter().any(|import| import.name.as_ref() == Some(name))
    }

    /// Lists the variants that `use Enum::*` imports in a body.
    pub fn list_variants(&self, source: TokenStream) -> TokenStream {
        struct Lister<'a>(&'a Scope);
        impl VisitMut for Lister<'_> {
            fn visit_use_path_mut(&mut self, path: &mut syn::UsePath) {
                match (&*path.tree, self.0.enums.iter().find(|each| each.0 == path.ident)) {
                    (UseTree::Glob(_), Some((_, variants))) => *path.tree = parse_quote!({ #(#variants),* }),
                    _ => syn::visit_mut::visit_use_path_mut(self, path),
                }
            }
        }
        let has_import = !self.enums.is_empty() && words(source.clone()).iter().any(|word| word == "use");
        let Some(mut item) = has_import.then(|| syn::parse2::<syn::Item>(source.clone()).ok()).flatten() else {
            return source;
        };
        Lister(self).visit_item_mut(&mut item);
        item.into_token_stream()
    }

    pub fn is_from_std(&self, name: &Ident) -> bool {
        self.imports.iter().any(|import| {
            import.name.as_ref() == Some(name) && ["std", "core", "alloc"].iter().any(|root| import.path[0] == root)
        })
    }

    /// The name in glam that a path leads to. The glam crate itself has no carriers, but serves as well as Kernova's.
    pub fn glam_name(&self, path: &Path) -> Option<Ident> {
        let written = || vec![path.segments.iter().map(|segment| segment.ident.clone()).collect()];
        let mut origins = path.get_ident().map_or_else(written, |name| self.origins(name)).into_iter();
        let found = origins.find(|origin: &Vec<Ident>| origin.iter().any(|part| part == "glam"))?;
        found.last().filter(|last| front::is_in_glam(&last.to_string())).cloned()
    }

    /// Why a path has no carrier, where that is plain and rustc would only say that it does not exist.
    pub fn unseen<'p>(&self, path: &'p Path) -> Option<(&'p Ident, String)> {
        let (first, last) = (&path.segments.first()?.ident, &path.segments.last()?.ident);
        if path.segments.len() > 1 && self.unmarked_modules.contains(first) {
            return Some((
                first,
                format!("a kernel cannot see inside `{first}`; mark this inner module `#[kernel]` too"),
            ));
        }
        let import = self.imports.iter().find(|import| import.name.as_ref() == Some(first));
        let start = import.map_or(std::slice::from_ref(first), |import| &import.path);
        let whole = Vec::from_iter(start.iter().chain(path.segments.iter().skip(1).map(|segment| &segment.ident)));
        let is_glam = whole[usize::from(whole[0] == "kernova")..]
            .split_last()
            .is_some_and(|(_, rest)| rest.first().is_some_and(|root| *root == "glam"));
        let has = "`Vec2` to `Vec4` and their `D`, `I`, `U` and `B` forms, `Mat2` to `Mat4`, and `Quat`";
        (is_glam && self.glam_name(path).is_none())
            .then(|| (last, format!("kernels do not have glam's `{last}`; they have {has}")))
    }

    /// What is imported but never named in `code`, and so is a trait that is there for its methods.
    pub fn imported_traits(&self, code: TokenStream) -> Vec<Path> {
        let used = words(code);
        let paths = self.imports.iter().filter_map(|Import { path, name }| {
            let is_foreign = ["std", "core", "alloc", "kernova", "glam"].iter().any(|root| path[0] == root);
            let is_type = path.last()?.to_string().starts_with(char::is_uppercase);
            (is_type && !is_foreign && !used.contains(name.as_ref()?)).then(|| parse_quote!(#(#path)::*))
        });
        paths.collect()
    }

    /// Attributes that give the types of the module's constants which these tokens name.
    pub fn constants_in(&self, tokens: TokenStream) -> Vec<Attribute> {
        fn names(tokens: TokenStream, name: &Ident) -> bool {
            tokens.into_iter().any(|token| match token {
                TokenTree::Ident(word) => word == *name,
                TokenTree::Group(group) => names(group.stream(), name),
                TokenTree::Literal(text) => text.to_string().contains(&format!("{{{name}")),
                TokenTree::Punct(_) => false,
            })
        }
        let used = self.constants.iter().filter(|constant| names(tokens.clone(), &constant.0));
        used.map(|(name, ty)| parse_quote!(#[constant(#name: #ty)])).collect()
    }

    /// An impl, a trait or one of their members, with no tokens for rustc.
    pub fn mark(&self, kind: Kind, name: Ident, generics: Generics, source: &impl ToTokens) -> Marked {
        let item = Item::new(kind, name, generics, String::new(), source.to_token_stream());
        let mut marked = Marked::new(item, None, TokenStream::new());
        marked.resolve(self);
        marked
    }
}
