fn map<T, U, const N: usize>(array: [T; N], f: impl Fn(T) -> U) -> [U; N] { std::from_fn(|k| f(*array.get_unchecked(k))) }
fn into_iter<T, const N: usize>(array: [T; N]) -> impl Iterator<Item = T> { indexed(array.len(), false, |k| *array.get_unchecked(k)) }
