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
