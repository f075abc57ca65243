//! Reads the traits that bound an item's type parameters.

/// The last segment of each trait that bounds a type parameter.
pub fn bounds<'a>(generics: &'a syn::Generics, param: &syn::Ident) -> Vec<&'a syn::PathSegment> {
    bound_paths(generics, param).into_iter().filter_map(|path| path.segments.last()).collect()
}

pub fn bound_paths<'a>(generics: &'a syn::Generics, param: &syn::Ident) -> Vec<&'a syn::Path> {
    let inline = generics.type_params().filter(|own| own.ident == *param).flat_map(|own| &own.bounds);
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let later = predicates.filter_map(|predicate| match predicate {
        syn::WherePredicate::Type(predicate) => match &predicate.bounded_ty {
            syn::Type::Path(ty) if ty.path.is_ident(param) => Some(&predicate.bounds),
            _ => None,
        },
        _ => None,
    });
    trait_paths(inline.chain(later.flatten()))
}

pub fn trait_paths<'a>(bounds: impl IntoIterator<Item = &'a syn::TypeParamBound>) -> Vec<&'a syn::Path> {
    let traits = bounds.into_iter().filter_map(|bound| match bound {
        syn::TypeParamBound::Trait(bound) => Some(&bound.path),
        _ => None,
    });
    traits.collect()
}
