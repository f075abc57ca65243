fn len<T>(slice: &[T]) -> usize { native }
fn is_empty<T>(slice: &[T]) -> bool { slice.len() == 0 }
fn as_slice<T>(slice: &[T]) -> &[T] { slice }
fn as_mut_slice<T>(slice: &mut [T]) -> &mut [T] { slice }

// Inference makes `O` what indexing by `I` gives.
fn get<T, I, O>(slice: &[T], index: I) -> Option<&O> { native }
fn get_mut<T, I, O>(slice: &mut [T], index: I) -> Option<&mut O> { native }
fn get_unchecked<T, I, O>(slice: &[T], index: I) -> &O { native }
fn get_unchecked_mut<T, I, O>(slice: &mut [T], index: I) -> &mut O { native }

fn as_flattened<T, const N: usize>(slice: &[[T; N]]) -> &[T] { native }
fn as_flattened_mut<T, const N: usize>(slice: &mut [[T; N]]) -> &mut [T] { as_flattened(slice) }
fn first<T>(slice: &[T]) -> Option<&T> { slice.get(0) }
fn first_mut<T>(slice: &mut [T]) -> Option<&mut T> { first(slice) }
fn last<T>(slice: &[T]) -> Option<&T> { slice.get(slice.len() - 1) }
fn last_mut<T>(slice: &mut [T]) -> Option<&mut T> { last(slice) }

fn iter<T>(slice: &[T]) -> impl Iterator<Item = &T> { indexed(slice.len(), false, |k| slice.get_unchecked(k)) }
fn iter_mut<T>(slice: &mut [T]) -> impl Iterator<Item = &mut T> { iter(slice) }
fn into_iter<T>(slice: &[T]) -> impl Iterator<Item = &T> { iter(slice) }

fn try_into<T, U>(slice: &[T]) -> Result<U, ()> { native }
fn split_first<T>(slice: &[T]) -> Option<(&T, &[T])> { first(slice).map(|first| (first, part(slice, 1, slice.len() - 1))) }
fn split_last<T>(slice: &[T]) -> Option<(&T, &[T])> { last(slice).map(|last| (last, part(slice, 0, slice.len() - 1))) }
fn split_first_mut<T>(slice: &mut [T]) -> Option<(&mut T, &mut [T])> { split_first(slice) }
fn split_last_mut<T>(slice: &mut [T]) -> Option<(&mut T, &mut [T])> { split_last(slice) }

fn split_at<T>(slice: &[T], mid: usize) -> (&[T], &[T]) {
    assert!(mid <= slice.len(), "mid > len");
    (part(slice, 0, mid), part(slice, mid, slice.len() - mid))
}

fn split_at_mut<T>(slice: &mut [T], mid: usize) -> (&mut [T], &mut [T]) { split_at(slice, mid) }

fn chunks<T>(slice: &[T], size: usize) -> impl Iterator<Item = &[T]> {
    assert!(size != 0, "chunk size must be non-zero");
    indexed(slice.len().div_ceil(size), false, |k| part(slice, k * size, size.min(slice.len() - k * size)))
}

fn chunks_exact<T>(slice: &[T], size: usize) -> impl Iterator<Item = &[T]> {
    assert!(size != 0, "chunk size must be non-zero");
    indexed(slice.len() / size, false, |k| part(slice, k * size, size))
}

fn chunks_mut<T>(slice: &mut [T], size: usize) -> impl Iterator<Item = &mut [T]> { chunks(slice, size) }
fn chunks_exact_mut<T>(slice: &mut [T], size: usize) -> impl Iterator<Item = &mut [T]> { chunks_exact(slice, size) }

fn windows<T>(slice: &[T], size: usize) -> impl Iterator<Item = &[T]> {
    assert!(size != 0, "window size must be non-zero");
    indexed(slice.len().saturating_sub(size - 1), false, |k| part(slice, k, size))
}

fn contains<T>(slice: &[T], wanted: &T) -> bool { iter(slice).any(|item| item == wanted) }
fn starts_with<T>(slice: &[T], start: &[T]) -> bool { start.len() <= slice.len() && part(slice, 0, start.len()) == start }
fn swap<T>(slice: &mut [T], a: usize, b: usize) { std::swap(&mut slice[a], &mut slice[b]) }

fn fill<T>(slice: &mut [T], value: T) {
    for k in 0..slice.len() { *slice.get_unchecked(k) = if runs_clone(&value) && k + 1 < slice.len() { clone(value) } else { value } }
}

fn copy_from_slice<T>(slice: &mut [T], source: &[T]) {
    assert!(
        slice.len() == source.len(),
        "copy_from_slice: source slice length ({}) does not match destination slice length ({})",
        source.len(),
        slice.len(),
    );
    for k in 0..slice.len() { *slice.get_unchecked(k) = *source.get_unchecked(k) }
}

fn reverse<T>(slice: &mut [T]) {
    for k in 0..slice.len() / 2 { std::swap(slice.get_unchecked(k), slice.get_unchecked(slice.len() - 1 - k)) }
}

fn rotate_left<T>(slice: &mut [T], mid: usize) {
    assert!(mid <= slice.len(), "assertion failed: mid <= self.len()");
    reverse(part(slice, 0, mid));
    reverse(part(slice, mid, slice.len() - mid));
    reverse(slice);
}

fn rotate_right<T>(slice: &mut [T], k: usize) {
    assert!(k <= slice.len(), "assertion failed: k <= self.len()");
    rotate_left(slice, slice.len() - k);
}

fn sort<T>(slice: &mut [T]) { insertion_sort(slice, |a, b| a < b) }
fn sort_by<T>(slice: &mut [T], order: impl Fn(&T, &T) -> Ordering) { insertion_sort(slice, |a, b| order(a, b) < 0) }
fn sort_by_key<T, K>(slice: &mut [T], key: impl Fn(&T) -> K) { insertion_sort(slice, |a, b| key(a) < key(b)) }
fn sort_unstable<T>(slice: &mut [T]) { sort(slice) }
fn sort_unstable_by<T>(slice: &mut [T], order: impl Fn(&T, &T) -> Ordering) { sort_by(slice, order) }
fn sort_unstable_by_key<T, K>(slice: &mut [T], key: impl Fn(&T) -> K) { sort_by_key(slice, key) }

fn partition_point<T>(slice: &[T], before: impl Fn(&T) -> bool) -> usize {
    let (mut low, mut high) = (0usize, slice.len());
    while low < high {
        let middle = low + (high - low) / 2;
        if before(slice.get_unchecked(middle)) { low = middle + 1 } else { high = middle }
    }
    low
}

// Among equal elements it finds the last, as `std` does today.
fn binary_search<T>(slice: &[T], wanted: &T) -> Result<usize, usize> {
    let end = partition_point(slice, |item| !comes_after(item, wanted));
    if end > 0 && !comes_after(wanted, slice.get_unchecked(end - 1)) { Ok(end - 1) } else { Err(end) }
}
