// An `Ordering` is an `i8` here, as it is in `std`.

fn default<T>() -> T { native }
fn from<T, U>(value: U) -> T { native }
fn into<T, U>(value: T) -> U { from(value) }
fn try_into<T, U, E>(value: T) -> Result<U, E> { native }
fn try_from<T, U, E>(value: U) -> Result<T, E> { native }

fn from_le_bytes<T, const N: usize>(bytes: [u8; N]) -> T { bytes.iter().rev().fold(default(), |all, &byte| all << 8 | byte as T) }
fn from_be_bytes<T, const N: usize>(bytes: [u8; N]) -> T { bytes.iter().fold(default(), |all, &byte| all << 8 | byte as T) }

fn then<T>(condition: bool, f: impl Fn() -> T) -> Option<T> { if condition { Some(f()) } else { None } }
fn then_some<T>(condition: bool, value: T) -> Option<T> { then(condition, || value) }

fn cmp<T>(a: &T, b: &T) -> Ordering { (a > b) as i8 - (a < b) as i8 }
fn partial_cmp<T>(a: &T, b: &T) -> Option<Ordering> { then_some(a <= b || a > b, cmp(a, b)) }

// NaNs of one sign count as equal: devices do not keep their payloads.
fn total_cmp<T>(a: &T, b: &T) -> Ordering {
    let (a_negative, b_negative) = (a.is_sign_negative(), b.is_sign_negative());
    let by_size = if a.is_nan() || b.is_nan() { cmp(&a.is_nan(), &b.is_nan()) } else { cmp(&a.abs(), &b.abs()) };
    if a_negative != b_negative { cmp(&b_negative, &a_negative) } else if a_negative { -by_size } else { by_size }
}

fn is_eq(order: Ordering) -> bool { order == 0 }
fn is_ne(order: Ordering) -> bool { order != 0 }
fn is_lt(order: Ordering) -> bool { order < 0 }
fn is_le(order: Ordering) -> bool { order <= 0 }
fn is_gt(order: Ordering) -> bool { order > 0 }
fn is_ge(order: Ordering) -> bool { order >= 0 }
fn _then_of_ordering(order: Ordering, next: Ordering) -> Ordering { then_with(order, || next) }
fn then_with(order: Ordering, next: impl Fn() -> Ordering) -> Ordering { if order == 0 { next() } else { order } }
fn reverse(order: Ordering) -> Ordering { -order }
