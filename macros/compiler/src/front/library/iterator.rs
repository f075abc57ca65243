fn into_iter<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> { native }
fn by_ref<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> { items }
fn len<T>(items: impl Iterator<Item = T>) -> usize { count_of(items) }

fn map<T, U>(items: impl Iterator<Item = T>, f: impl Fn(T) -> U) -> impl Iterator<Item = U> {
    let each = generated(|emit| for item in items { emit(f(item)) });
    if is_indexed(items) { both(each, indexed(count_of(items), has_more(items), |k| f(item_at(items, k)))) } else { each }
}

fn copied<T>(items: impl Iterator<Item = &T>) -> impl Iterator<Item = T> { map(items, |item| *item) }
fn cloned<T>(items: impl Iterator<Item = &T>) -> impl Iterator<Item = T> { map(items, |item| clone(*item)) }

fn inspect<T>(items: impl Iterator<Item = T>, f: impl Fn(&T)) -> impl Iterator<Item = T> {
    map(items, |item| {
        f(&item);
        item
    })
}

fn rev<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    if is_plain_range(items) {
        reversed_range(items)
    } else {
        let count = count_of(items);
        overflow_if(has_more(items));
        indexed(count, false, |k| item_at(items, count - 1 - k))
    }
}

fn enumerate<T>(items: impl Iterator<Item = T>) -> impl Iterator<Item = (usize, T)> {
    if is_indexed(items) {
        indexed(count_of(items), has_more(items), |k| (k, item_at(items, k)))
    } else {
        generated(|emit| {
            let mut seen = 0usize;
            for item in items {
                seen += 1;
                emit((seen - 1, item));
            }
        })
    }
}

fn zip<A, B>(a: impl Iterator<Item = A>, b: impl Iterator<Item = B>) -> impl Iterator<Item = (A, B)> {
    if is_indexed(a) && is_indexed(b) {
        let (first, second) = (count_of(a), count_of(b));
        let goes_on = has_more(a) & (has_more(b) | (first < second)) | has_more(b) & (second < first);
        indexed(first.min(second), goes_on, |k| (item_at(a, k), item_at(b, k)))
    } else if is_indexed(a) {
        // No item of `b` is taken once `a` has ended.
        generated(|emit| {
            if has_item(a, 0) {
                for (k, item) in enumerate(b) {
                    overflow_if(has_more(a) & (k >= count_of(a)));
                    emit((item_at(a, k), item));
                    if !has_more(a) & (k + 1 == count_of(a)) { break }
                }
            }
        })
    } else {
        map(take_while(enumerate(a), |(k, _)| has_item(b, *k)), |(k, item)| (item, item_at(b, k)))
    }
}

fn step_by<T>(items: impl Iterator<Item = T>, step: usize) -> impl Iterator<Item = T> {
    assert!(step != 0, "assertion failed: step != 0");
    if is_plain_range(items) {
        stepped_range(items, step)
    } else if can_skip(items) {
        indexed(count_of(items).div_ceil(step), has_more(items), |k| item_at(items, k * step))
    } else {
        map(filter(enumerate(items), |(k, _)| *k % step == 0), |(_, item)| item)
    }
}

fn skip<T>(items: impl Iterator<Item = T>, count: usize) -> impl Iterator<Item = T> {
    if can_skip(items) {
        indexed(count_of(items).max(count) - count, has_more(items), |k| item_at(items, count + k))
    } else {
        map(filter(enumerate(items), |(k, _)| *k >= count), |(_, item)| item)
    }
}

fn take<T>(items: impl Iterator<Item = T>, count: usize) -> impl Iterator<Item = T> {
    if is_indexed(items) {
        indexed(count_of(items).min(count), has_more(items) & (count_of(items) < count), |k| item_at(items, k))
    } else {
        generated(|emit| {
            if count > 0 {
                for (k, item) in enumerate(items) {
                    emit(item);
                    if k + 1 == count { break }
                }
            }
        })
    }
}

fn chain<T>(first: impl Iterator<Item = T>, second: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    generated(|emit| {
        for item in first { emit(item) }
        for item in second { emit(item) }
    })
}

fn filter<T>(items: impl Iterator<Item = T>, keep: impl Fn(&T) -> bool) -> impl Iterator<Item = T> {
    generated(|emit| for item in items { if keep(&item) { emit(item) } })
}

fn filter_map<T, U>(items: impl Iterator<Item = T>, f: impl Fn(T) -> Option<U>) -> impl Iterator<Item = U> {
    generated(|emit| for item in items { if let Some(item) = f(item) { emit(item) } })
}

fn take_while<T>(items: impl Iterator<Item = T>, keep: impl Fn(&T) -> bool) -> impl Iterator<Item = T> {
    generated(|emit| {
        for item in items {
            if !keep(&item) { break }
            emit(item);
        }
    })
}

fn skip_while<T>(items: impl Iterator<Item = T>, skip: impl Fn(&T) -> bool) -> impl Iterator<Item = T> {
    generated(|emit| {
        let mut skipping = true;
        for item in items {
            skipping = skipping && skip(&item);
            if !skipping { emit(item) }
        }
    })
}

fn flatten<T>(items: impl Iterator<Item = impl Iterator<Item = T>>) -> impl Iterator<Item = T> {
    generated(|emit| for inner in items { for item in inner { emit(item) } })
}

fn flat_map<T, U>(items: impl Iterator<Item = T>, f: impl Fn(T) -> impl Iterator<Item = U>) -> impl Iterator<Item = U> {
    flatten(map(items, f))
}

fn scan<T, S, U>(items: impl Iterator<Item = T>, first: S, f: impl Fn(&mut S, T) -> Option<U>) -> impl Iterator<Item = U> {
    generated(|emit| {
        let mut state = first;
        for item in items {
            let Some(item) = f(&mut state, item) else { break };
            emit(item);
        }
    })
}

fn for_each<T>(items: impl Iterator<Item = T>, f: impl Fn(T)) {
    for item in items { f(item) }
}

fn fold<T, A>(items: impl Iterator<Item = T>, first: A, f: impl Fn(A, T) -> A) -> A {
    let mut total = first;
    for item in items { total = f(total, item) }
    total
}

fn sum<T, S>(items: impl Iterator<Item = T>) -> S { <S as Sum<T>>::sum(items) }
fn product<T, S>(items: impl Iterator<Item = T>) -> S { <S as Product<T>>::product(items) }
fn count<T>(items: impl Iterator<Item = T>) -> usize { fold(items, 0usize, |count, _| count + 1) }
fn last<T>(items: impl Iterator<Item = T>) -> Option<T> { fold(items, None, |_, item| Some(item)) }

fn reduce<T>(items: impl Iterator<Item = T>, f: impl Fn(T, T) -> T) -> Option<T> {
    fold(items, None, |total, item| Some(if let Some(total) = total { f(total, item) } else { item }))
}

fn max<T>(items: impl Iterator<Item = T>) -> Option<T> { reduce(items, |a, b| if comes_after(&a, &b) { a } else { b }) }
fn min<T>(items: impl Iterator<Item = T>) -> Option<T> { reduce(items, |a, b| if comes_after(&a, &b) { b } else { a }) }

fn max_by<T>(items: impl Iterator<Item = T>, order: impl Fn(&T, &T) -> Ordering) -> Option<T> {
    reduce(items, |a, b| if order(&a, &b) > 0 { a } else { b })
}

fn min_by<T>(items: impl Iterator<Item = T>, order: impl Fn(&T, &T) -> Ordering) -> Option<T> {
    reduce(items, |a, b| if order(&a, &b) > 0 { b } else { a })
}

fn max_by_key<T, K>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Option<T> {
    reduce(map(items, |item| (key(&item), item)), |a, b| if comes_after(&a.0, &b.0) { a } else { b }).map(|best| best.1)
}

fn min_by_key<T, K>(items: impl Iterator<Item = T>, key: impl Fn(&T) -> K) -> Option<T> {
    reduce(map(items, |item| (key(&item), item)), |a, b| if comes_after(&a.0, &b.0) { b } else { a }).map(|best| best.1)
}

fn next<T>(items: impl Iterator<Item = T>) -> Option<T> {
    for item in items { return Some(item) }
    None
}

fn nth<T>(items: impl Iterator<Item = T>, position: usize) -> Option<T> { next(skip(items, position)) }
fn find<T>(items: impl Iterator<Item = T>, test: impl Fn(&T) -> bool) -> Option<T> { next(filter(items, test)) }
fn find_map<T, U>(items: impl Iterator<Item = T>, f: impl Fn(T) -> Option<U>) -> Option<U> { next(filter_map(items, f)) }

fn position<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> Option<usize> {
    for (k, item) in enumerate(items) { if test(item) { return Some(k) } }
    None
}

fn any<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool {
    for item in items { if test(item) { return true } }
    false
}

fn all<T>(items: impl Iterator<Item = T>, test: impl Fn(T) -> bool) -> bool { !any(items, |item| !test(item)) }
