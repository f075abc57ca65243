fn is_some<T>(option: &Option<T>) -> bool { matches!(option, Some(_)) }
fn is_none<T>(option: &Option<T>) -> bool { !is_some(option) }
fn is_some_and<T>(option: Option<T>, test: impl Fn(T) -> bool) -> bool { map_or(option, false, test) }
fn is_none_or<T>(option: Option<T>, test: impl Fn(T) -> bool) -> bool { map_or(option, true, test) }
fn unwrap<T>(option: Option<T>) -> T { expect(option, "called `Option::unwrap()` on a `None` value") }
fn unwrap_or<T>(option: Option<T>, other: T) -> T { map_or(option, other, |value| value) }
fn unwrap_or_else<T>(option: Option<T>, other: impl Fn() -> T) -> T { map_or_else(option, other, |value| value) }
fn unwrap_or_default<T>(option: Option<T>) -> T { unwrap_or_else(option, || number::default()) }
fn map<T, U>(option: Option<T>, f: impl Fn(T) -> U) -> Option<U> { and_then(option, |value| Some(f(value))) }
fn map_or<T, U>(option: Option<T>, other: U, f: impl Fn(T) -> U) -> U { map_or_else(option, || other, f) }
fn and_then<T, U>(option: Option<T>, f: impl Fn(T) -> Option<U>) -> Option<U> { map_or(option, None, f) }
fn or<T>(option: Option<T>, other: Option<T>) -> Option<T> { or_else(option, || other) }
fn or_else<T>(option: Option<T>, other: impl Fn() -> Option<T>) -> Option<T> { if is_some(&option) { option } else { other() } }
fn copied<T>(option: Option<&T>) -> Option<T> { map(option, |value| *value) }
fn cloned<T>(option: Option<&T>) -> Option<T> { map(option, |value| clone(*value)) }
fn as_ref<T>(option: &Option<T>) -> Option<&T> { if let Some(value) = option { Some(value) } else { None } }
fn as_mut<T>(option: &mut Option<T>) -> Option<&mut T> { as_ref(option) }
fn ok_or<T, E>(option: Option<T>, error: E) -> Result<T, E> { ok_or_else(option, || error) }
fn ok_or_else<T, E>(option: Option<T>, error: impl Fn() -> E) -> Result<T, E> { map_or_else(option, || Err(error()), |value| Ok(value)) }
fn take<T>(option: &mut Option<T>) -> Option<T> { std::replace(option, None) }
fn replace<T>(option: &mut Option<T>, value: T) -> Option<T> { std::replace(option, Some(value)) }
fn and<T, U>(option: Option<T>, other: Option<U>) -> Option<U> { and_then(option, |_| other) }
fn zip<T, U>(option: Option<T>, other: Option<U>) -> Option<(T, U)> { and_then(option, |a| map(other, |b| (a, b))) }
fn flatten<T>(option: Option<Option<T>>) -> Option<T> { and_then(option, |inner| inner) }
fn get_or_insert<T>(option: &mut Option<T>, value: T) -> &mut T { get_or_insert_with(option, || value) }

fn get_or_insert_with<T>(option: &mut Option<T>, value: impl Fn() -> T) -> &mut T {
    if is_none(option) { *option = Some(value()) }
    unwrap(as_mut(option))
}

fn expect<T>(option: Option<T>, message: &str) -> T {
    let Some(value) = option else { panic!("{message}") };
    value
}

fn map_or_else<T, U>(option: Option<T>, other: impl Fn() -> U, f: impl Fn(T) -> U) -> U {
    if let Some(value) = option { f(value) } else { other() }
}

fn filter<T>(option: Option<T>, keep: impl Fn(&T) -> bool) -> Option<T> {
    and_then(option, |value| if keep(&value) { Some(value) } else { None })
}
