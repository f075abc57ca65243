fn zeros<T>() -> Fragment<T> { native }
fn load<T>(from: &[T], stride: usize) -> Fragment<T> { native }
fn load_transposed<T>(from: &[T], stride: usize) -> Fragment<T> { native }
fn store<T>(fragment: Fragment<T>, to: &mut [T], stride: usize) { native }
fn mul_add<T>(left: Fragment<T>, right: Fragment<T>, sum: Fragment<f32>) -> Fragment<f32> { native }
fn map<T, U>(fragment: Fragment<T>, f: impl Fn(T) -> U) -> Fragment<U> { native }
fn zip_with<T, U, V>(fragment: Fragment<T>, other: Fragment<U>, f: impl Fn(T, U) -> V) -> Fragment<V> { native }
