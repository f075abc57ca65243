// An iterator is indexed (a count, and a function that gives any item), generated (a function that
// hands each item to `emit`), or both. A range of integers is indexed, and has a loop of its own.
// A range may have more items than a count can hold, or no end. Reaching one that is not counted is a fault.

fn indexed<T>(count: usize, has_more: bool, item: impl Fn(usize) -> T) -> impl Iterator<Item = T> { native }
fn generated<T>(each: impl Fn(impl Fn(T))) -> impl Iterator<Item = T> { native }
fn both<T>(generated: impl Iterator<Item = T>, indexed: impl Iterator<Item = T>) -> impl Iterator<Item = T> { native }

// These are constants, and only the branch that they select is lowered.
fn is_indexed<T>(items: impl Iterator<Item = T>) -> bool { native }
// Indexed, and no code of the user's would run for an item that is passed over.
fn can_skip<T>(items: impl Iterator<Item = T>) -> bool { native }
fn is_plain_range<T>(items: impl Iterator<Item = T>) -> bool { native }

// These need an indexed iterator.
fn count_of<T>(items: impl Iterator<Item = T>) -> usize { native }
fn has_more<T>(items: impl Iterator<Item = T>) -> bool { native }
fn item_at<T>(items: impl Iterator<Item = T>, position: usize) -> T { native }

fn overflow_if(condition: bool) { native }

// Whether an indexed iterator has an item at the position that follows those already taken.
fn has_item<T>(items: impl Iterator<Item = T>, position: usize) -> bool {
    overflow_if(has_more(items) & (position >= count_of(items)));
    position < count_of(items)
}

// These need a plain range.
fn reversed_range<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> { native }
fn stepped_range<T>(items: impl Iterator<Item = T>, step: usize) -> impl Iterator<Item = T> { native }

// The value behind any number of references.
fn peeled<T, U>(value: T) -> U { native }

// What a sum and a product start from. For floats the first is negative zero, as in `std`.
fn zero<T>() -> T { native }
fn one<T>() -> T { native }

// A vector, a matrix or a quaternion, from each of its parts; and the parts of one, combined from the first on.
fn generate<V, P>(part: impl Fn(usize) -> P) -> V { native }
fn combine<V, P>(parts: V, both: impl Fn(P, P) -> P) -> P { native }

// The `%` of glam's `Vec4`, whose SIMD code rounds the quotient down.
fn floored_remainder(a: f32, b: f32) -> f32 { a - (a / b).floor() * b }

// The same numbers in the same order, in another of glam's types, a tuple or an array.
fn convert<T, U>(value: U) -> T { native }

// What `derive(PartialOrd)` would give, whatever impl the type itself has.
fn derived_order<A, B>(a: &A, b: &B) -> Option<Ordering> { native }

fn derived_total_order<T>(a: &T, b: &T) -> Option<Ordering> { native }

// By `Ord`, which need not agree with the operators.
fn comes_after<T>(a: &T, b: &T) -> bool { native }

// A constant that says whether `clone` would run code of the user's.
fn runs_clone<T>(value: &T) -> bool { native }

// A copy, in which each `Clone` of the user's has run.
fn clone<T>(value: T) -> T { native }
fn part<T>(slice: &[T], start: usize, len: usize) -> &[T] { native }

// What an iterator becomes when a variable holds it, so that each use goes on where the last stopped.
fn resumable<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let mut next = 0usize;
    generated(|emit| {
        while has_item(items, next) {
            next += 1;
            emit(item_at(items, next - 1));
        }
    })
}

fn draining<T>(start: &mut T, end: &mut T) -> impl Iterator<Item = T> {
    generated(|emit| while *start < *end { emit(std::replace(start, *start + one::<T>())) })
}

// Where the start cannot pass the end, the end steps back.
fn draining_inclusive<T>(start: &mut T, end: &mut T) -> impl Iterator<Item = T> {
    generated(|emit| while *start <= *end {
        let (item, next) = (*start, *start + one::<T>());
        if item < next { *start = next } else { *end -= one::<T>() }
        emit(item);
    })
}

fn draining_endless<T>(start: &mut T) -> impl Iterator<Item = T> {
    generated(|emit| loop {
        let item = std::replace(start, *start + one::<T>());
        overflow_if(*start < item);
        emit(item);
    })
}

fn items_of_option<T>(is_some: bool, item: T) -> impl Iterator<Item = T> { indexed(is_some as usize, false, |_| item) }

fn checked_cast<T, U>(value: U) -> Result<T, ()> {
    let converted = value as T;
    let is_same = converted as U == value && (converted < number::default()) == (value < number::default());
    if is_same | (value != value) { Ok(converted) } else { Err(()) }
}

fn as_array<T, const N: usize>(slice: &[T]) -> Result<&[T; N], ()> { if slice.len() == N { Ok(part(slice, 0, N)) } else { Err(()) } }
fn to_array<T, const N: usize>(slice: &[T]) -> Result<[T; N], ()> { if slice.len() == N { Ok(std::from_fn(|k| *slice.get_unchecked(k))) } else { Err(()) } }

fn check_range(start: usize, end: usize, len: usize) {
    assert!(start <= len, "range start index {start} out of range for slice of length {len}");
    assert!(end <= len, "range end index {end} out of range for slice of length {len}");
    assert!(start <= end, "slice index starts at {start} but ends at {end}");
}

fn check_last(last: usize, len: usize) {
    assert!(last < len, "range end index {last} out of range for slice of length {len}");
}

fn equal_slices<T>(a: &[T], b: &[T]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}

// Inserts each element after those that it is not less than, so it is stable.
fn insertion_sort<T>(slice: &mut [T], less: impl Fn(&T, &T) -> bool) {
    for end in 1..slice.len() {
        let moving = *slice.get_unchecked(end);
        let mut at = end;
        while at > 0 && less(&moving, slice.get_unchecked(at - 1)) {
            *slice.get_unchecked(at) = *slice.get_unchecked(at - 1);
            at -= 1;
        }
        *slice.get_unchecked(at) = moving;
    }
}

// Two pairs that are in the same order as the slices: their first elements that differ, and then their lengths.
fn slice_order<T>(a: &[T], b: &[T], is_total: bool) -> (f32, usize, f32, usize) {
    let mut sign = 0.0f32;
    for (a, b) in a.iter().zip(b) {
        sign = if is_total { (comes_after(a, b) as i32 - comes_after(b, a) as i32) as f32 } else if a < b { -1.0 } else if a > b { 1.0 } else if a <= b { 0.0 } else { f32::NAN };
        if sign != 0.0 { break }
    }
    (sign, a.len(), 0.0, b.len())
}
