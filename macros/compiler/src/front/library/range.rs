fn contains<R, T>(range: R, value: &T) -> bool { native }
fn is_empty<T>(items: impl Iterator<Item = T>) -> bool { count_of(items) == 0 }
