fn is_ok<T, E>(result: &Result<T, E>) -> bool { matches!(result, Ok(_)) }
fn is_err<T, E>(result: &Result<T, E>) -> bool { !is_ok(result) }
fn ok<T, E>(result: Result<T, E>) -> Option<T> { if let Ok(value) = result { Some(value) } else { None } }
fn err<T, E>(result: Result<T, E>) -> Option<E> { if let Err(error) = result { Some(error) } else { None } }
fn expect<T, E>(result: Result<T, E>, message: &str) -> T { ok(result).expect(message) }
fn unwrap<T, E>(result: Result<T, E>) -> T { expect(result, "called `Result::unwrap()` on an `Err` value") }
fn unwrap_or<T, E>(result: Result<T, E>, other: T) -> T { ok(result).unwrap_or(other) }

fn unwrap_or_else<T, E>(result: Result<T, E>, other: impl Fn(E) -> T) -> T {
    match result {
        Ok(value) => value,
        Err(error) => other(error),
    }
}

fn map<T, E, U>(result: Result<T, E>, f: impl Fn(T) -> U) -> Result<U, E> { and_then(result, |value| Ok(f(value))) }
fn map_or<T, E, U>(result: Result<T, E>, other: U, f: impl Fn(T) -> U) -> U { ok(result).map_or(other, f) }
fn map_err<T, E, F>(result: Result<T, E>, f: impl Fn(E) -> F) -> Result<T, F> { match result { Ok(value) => Ok(value), Err(error) => Err(f(error)) } }
fn and_then<T, E, U>(result: Result<T, E>, f: impl Fn(T) -> Result<U, E>) -> Result<U, E> { match result { Ok(value) => f(value), Err(error) => Err(error) } }
