fn load<T>(atomic: &Atomic<T>) -> T { native }
fn store<T>(atomic: &Atomic<T>, value: T) { native }
fn swap<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_add<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_sub<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_min<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_max<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_and<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_or<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn fetch_xor<T>(atomic: &Atomic<T>, value: T) -> T { native }
fn compare_exchange<T>(atomic: &Atomic<T>, current: T, new: T) -> Result<T, T> { native }
