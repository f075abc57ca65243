//! Lists of dimensions, treated as ordered sets.

use super::Dim;

/// The left's dimensions, then the rest of the right's.
pub(crate) fn union(left: &[Dim], right: &[Dim]) -> Vec<Dim> {
    left.iter().chain(right.iter().filter(|dim| !left.contains(dim))).copied().collect()
}

pub(crate) fn without(dims: &[Dim], removed: &[Dim]) -> Vec<Dim> {
    dims.iter().filter(|dim| !removed.contains(dim)).copied().collect()
}

pub(crate) fn includes(dims: &[Dim], part: &[Dim]) -> bool {
    part.iter().all(|dim| dims.contains(dim))
}

pub(crate) fn overlap(left: &[Dim], right: &[Dim]) -> bool {
    left.iter().any(|dim| right.contains(dim))
}

pub(crate) fn same_names(left: &[Dim], right: &[Dim]) -> bool {
    left.len() == right.len() && includes(left, right)
}

/// The order of the first operand that has every name, or else the names from left to right.
pub(crate) fn lined_up<'a>(operands: impl Iterator<Item = &'a [Dim]> + Clone) -> Vec<Dim> {
    let all = operands.clone().fold(Vec::new(), |all, dims| union(&all, dims));
    operands.into_iter().find(|dims| dims.len() == all.len()).map_or(all, <[Dim]>::to_vec)
}

/// The dimensions of a gather: those that only the ids have take the place of the one removed.
pub(crate) fn gathered_dims(source: &[Dim], dim: Dim, ids: &[Dim]) -> Vec<Dim> {
    let mut dims = without(source, &[dim]);
    let added = without(ids, &dims);
    if !added.is_empty() && includes(ids, &dims) {
        return ids.to_vec();
    }
    let place = source.iter().position(|&other| other == dim).unwrap_or(0);
    dims.splice(place..place, added);
    dims
}

pub(crate) fn renamed(dim: Dim, pairs: &[(Dim, Dim)]) -> Dim {
    pairs.iter().find(|pair| pair.0 == dim).map_or(dim, |pair| pair.1)
}
