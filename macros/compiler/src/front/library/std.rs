fn swap<T>(a: &mut T, b: &mut T) { *b = replace(a, *b) }
fn min<T>(a: T, b: T) -> T { if b < a { b } else { a } }
fn max<T>(a: T, b: T) -> T { if b < a { a } else { b } }
fn zip<A, B>(a: impl Iterator<Item = A>, b: impl Iterator<Item = B>) -> impl Iterator<Item = (A, B)> { iterator::zip(a, b) }
fn once<T>(item: T) -> impl Iterator<Item = T> { indexed(1, false, |_| item) }
fn repeat_n<T>(item: T, count: usize) -> impl Iterator<Item = T> { indexed(count, false, |k| if runs_clone(&item) && k + 1 < count { clone(item) } else { item }) }
fn take<T>(place: &mut T) -> T { replace(place, number::default()) }

fn replace<T>(place: &mut T, new: T) -> T {
    let old = *place;
    *place = new;
    old
}

fn from_fn<T, const N: usize, F>(element: impl Fn(usize) -> T) -> [T; N] {
    let mut array: [T; N];
    for k in 0..N { *array.get_unchecked(k) = element(k) }
    array
}
