fn ZERO() -> Self { Self::splat(0u32 as T) }
fn ONE() -> Self { Self::splat(1u32 as T) }
fn NEG_ONE() -> Self { Self::splat(-1i32 as T) }
fn FALSE() -> Self { Self::ZERO }
fn TRUE() -> Self { Self::ONE }
fn MIN() -> Self { Self::splat(T::MIN) }
fn MAX() -> Self { Self::splat(T::MAX) }
fn NAN() -> Self { Self::splat(T::NAN) }
fn INFINITY() -> Self { Self::splat(T::INFINITY) }
fn NEG_INFINITY() -> Self { Self::splat(T::NEG_INFINITY) }
fn X() -> Self { generate(|k| (k == 0) as u32 as T) }
fn Y() -> Self { generate(|k| (k == 1) as u32 as T) }
fn Z() -> Self { generate(|k| (k == 2) as u32 as T) }
fn W() -> Self { generate(|k| (k == 3) as u32 as T) }
fn NEG_X() -> Self { generate(|k| -((k == 0) as i32) as T) }
fn NEG_Y() -> Self { generate(|k| -((k == 1) as i32) as T) }
fn NEG_Z() -> Self { generate(|k| -((k == 2) as i32) as T) }
fn NEG_W() -> Self { generate(|k| -((k == 3) as i32) as T) }
fn AXES() -> [Self; N] { std::from_fn(|axis| generate(|k| (k == axis) as u32 as T)) }

fn new_2(x: T, y: T) -> Self { convert((x, y)) }
fn new_3(x: T, y: T, z: T) -> Self { convert((x, y, z)) }
fn new_4(x: T, y: T, z: T, w: T) -> Self { convert((x, y, z, w)) }
fn splat(value: T) -> Self { generate(|_| value) }
fn from_array(array: [T; N]) -> Self { generate(|k| array[k]) }
fn to_array(&self) -> [T; N] { convert(*self) }
fn from_slice(slice: &[T]) -> Self { generate(|k| slice[k]) }
fn write_to_slice(self, slice: &mut [T]) { let _: Self = generate(|k| { slice[k] = self[k]; self[k] }); }
fn map(self, f: impl Fn(T) -> T) -> Self { generate(|k| f(self[k])) }
fn select(mask: Vector<bool, N>, a: Self, b: Self) -> Self { generate(|k| if mask[k] { a[k] } else { b[k] }) }
fn extend_2(self, z: T) -> Vector<T, 3> { convert((self, z)) }
fn extend_3(self, w: T) -> Vector<T, 4> { convert((self, w)) }
fn truncate_3(self) -> Vector<T, 2> { generate(|k| self[k]) }
fn truncate_4(self) -> Vector<T, 3> { generate(|k| self[k]) }
fn to_homogeneous_3(self) -> Vector<T, 4> { convert((self, 1u32 as T)) }
fn from_homogeneous_3(v: Vector<T, 4>) -> Self { generate(|k| v[k] / v.w) }
fn project_4(self) -> Vector<T, 3> { generate(|k| self[k] / self.w) }
fn with_x(self, value: T) -> Self { generate(|k| if k == 0 { value } else { self[k] }) }
fn with_y(self, value: T) -> Self { generate(|k| if k == 1 { value } else { self[k] }) }
fn with_z(self, value: T) -> Self { generate(|k| if k == 2 { value } else { self[k] }) }
fn with_w(self, value: T) -> Self { generate(|k| if k == 3 { value } else { self[k] }) }
fn as_vec2(self) -> Vector<f32, 2> { generate(|k| self[k] as f32) }
fn as_vec3(self) -> Vector<f32, 3> { generate(|k| self[k] as f32) }
fn as_vec4(self) -> Vector<f32, 4> { generate(|k| self[k] as f32) }
fn as_dvec2(self) -> Vector<f64, 2> { generate(|k| self[k] as f64) }
fn as_dvec3(self) -> Vector<f64, 3> { generate(|k| self[k] as f64) }
fn as_dvec4(self) -> Vector<f64, 4> { generate(|k| self[k] as f64) }
fn as_ivec2(self) -> Vector<i32, 2> { generate(|k| self[k] as i32) }
fn as_ivec3(self) -> Vector<i32, 3> { generate(|k| self[k] as i32) }
fn as_ivec4(self) -> Vector<i32, 4> { generate(|k| self[k] as i32) }
fn as_uvec2(self) -> Vector<u32, 2> { generate(|k| self[k] as u32) }
fn as_uvec3(self) -> Vector<u32, 3> { generate(|k| self[k] as u32) }
fn as_uvec4(self) -> Vector<u32, 4> { generate(|k| self[k] as u32) }

fn cmpeq(self, rhs: Self) -> Vector<bool, N> { generate(|k| self[k] == rhs[k]) }
fn cmpne(self, rhs: Self) -> Vector<bool, N> { generate(|k| self[k] != rhs[k]) }
fn cmplt(self, rhs: Self) -> Vector<bool, N> { generate(|k| self[k] < rhs[k]) }
fn cmple(self, rhs: Self) -> Vector<bool, N> { generate(|k| self[k] <= rhs[k]) }
fn cmpgt(self, rhs: Self) -> Vector<bool, N> { generate(|k| self[k] > rhs[k]) }
fn cmpge(self, rhs: Self) -> Vector<bool, N> { generate(|k| self[k] >= rhs[k]) }
fn is_nan_mask(self) -> Vector<bool, N> { generate(|k| self[k].is_nan()) }
fn is_finite_mask(self) -> Vector<bool, N> { generate(|k| self[k].is_finite()) }
fn is_nan(self) -> bool { self.is_nan_mask().any() }
fn is_finite(self) -> bool { self.is_finite_mask().all() }
fn any(self) -> bool { combine(self, |a: bool, b| a | b) }
fn all(self) -> bool { combine(self, |a: bool, b| a & b) }
fn test(self, index: usize) -> T { self[index] }
fn set(&mut self, index: usize, value: T) { self[index] = value }
fn bitmask(self) -> u32 { combine(generate::<Vector<u32, N>, u32>(|k| (self[k] as u32) << k), |a: u32, b| a | b) }

// A NaN on the left gives the right side, as the host's instructions do.
fn min(self, rhs: Self) -> Self { generate(|k| if self[k] < rhs[k] { self[k] } else { rhs[k] }) }
fn max(self, rhs: Self) -> Self { generate(|k| if self[k] > rhs[k] { self[k] } else { rhs[k] }) }
fn clamp(self, min: Self, max: Self) -> Self { self.max(min).min(max) }
fn saturate(self) -> Self { self.clamp(Self::ZERO, Self::ONE) }
fn min_element(self) -> T { combine(self, |a: T, b| if a < b { a } else { b }) }
fn max_element(self) -> T { combine(self, |a: T, b| if a > b { a } else { b }) }
fn min_position(self) -> usize { combine(generate::<Vector<usize, N>, usize>(|k| k), |a: usize, b| if self[b] < self[a] { b } else { a }) }
fn max_position(self) -> usize { combine(generate::<Vector<usize, N>, usize>(|k| k), |a: usize, b| if self[b] > self[a] { b } else { a }) }
fn element_sum(self) -> T { combine(self, |a: T, b| a + b) }
fn element_product(self) -> T { combine(self, |a: T, b| a * b) }

fn abs(self) -> Self { native }
fn signum(self) -> Self { native }
fn round(self) -> Self { native }
fn floor(self) -> Self { native }
fn ceil(self) -> Self { native }
fn trunc(self) -> Self { native }
fn fract(self) -> Self { native }
fn exp(self) -> Self { native }
fn exp2(self) -> Self { native }
fn ln(self) -> Self { native }
fn log2(self) -> Self { native }
fn sqrt(self) -> Self { native }
fn sin(self) -> Self { native }
fn cos(self) -> Self { native }
fn recip(self) -> Self { native }
fn copysign(self, rhs: Self) -> Self { native }
fn div_euclid(self, rhs: Self) -> Self { native }
fn rem_euclid(self, rhs: Self) -> Self { native }
fn wrapping_add(self, rhs: Self) -> Self { native }
fn wrapping_sub(self, rhs: Self) -> Self { native }
fn wrapping_mul(self, rhs: Self) -> Self { native }
fn wrapping_div(self, rhs: Self) -> Self { native }
fn saturating_add(self, rhs: Self) -> Self { native }
fn saturating_sub(self, rhs: Self) -> Self { native }
fn saturating_mul(self, rhs: Self) -> Self { native }
fn saturating_div(self, rhs: Self) -> Self { native }
fn powf(self, exponent: T) -> Self { native }
fn mul_add(self, a: Self, b: Self) -> Self { native }
fn sin_cos(self) -> (Self, Self) { (self.sin(), self.cos()) }
fn fract_gl(self) -> Self { self - self.floor() }
fn step(self, rhs: Self) -> Self { generate(|k| !(rhs[k] < self[k]) as u32 as T) }
fn lerp(self, rhs: Self, s: T) -> Self { self * (1u32 as T - s) + rhs * s }
fn midpoint(self, rhs: Self) -> Self { (self + rhs) * 0.5f32 as T }
fn abs_diff_eq(self, rhs: Self, most: T) -> bool { (self - rhs).abs().cmple(Self::splat(most)).all() }

fn smoothstep(self, from: Self, to: Self) -> Self {
    let share = ((self - from) / (to - from)).saturate();
    share * share * (3u32 as T - 2u32 as T * share)
}

fn dot(self, rhs: Self) -> T { (self * rhs).element_sum() }
fn dot_into_vec(self, rhs: Self) -> Self { Self::splat(self.dot(rhs)) }
fn cross_3(self, rhs: Self) -> Self { generate(|k| self[(k + 1) % 3] * rhs[(k + 2) % 3] - rhs[(k + 1) % 3] * self[(k + 2) % 3]) }
fn length_squared(self) -> T { self.dot(self) }
fn length(self) -> T { self.dot(self).sqrt() }
fn length_recip(self) -> T { self.length().recip() }
fn distance(self, rhs: Self) -> T { (self - rhs).length() }
fn distance_squared(self, rhs: Self) -> T { (self - rhs).length_squared() }
fn _absolute_differences(self, rhs: Self) -> Vector<u32, N> { generate(|k| (self.max(rhs)[k] - self.min(rhs)[k]) as u32) }
fn manhattan_distance(self, rhs: Self) -> u32 { self._absolute_differences(rhs).element_sum() }
fn chebyshev_distance(self, rhs: Self) -> u32 { self._absolute_differences(rhs).max_element() }

fn normalize(self) -> Self { self * self.length_recip() }
fn normalize_or(self, other: Self) -> Self { self.try_normalize().unwrap_or(other) }
fn normalize_or_zero(self) -> Self { self.normalize_or(Self::ZERO) }
fn normalize_and_length(self) -> (Self, T) { self.try_normalize().map_or((Self::X, 0u32 as T), |unit| (unit, self.length())) }
fn is_normalized(self) -> bool { (self.length_squared() - 1u32 as T).abs() <= 2e-4f32 as T }

fn try_normalize(self) -> Option<Self> {
    let scale = self.length_recip();
    (scale.is_finite() && scale > 0u32 as T).then_some(self * scale)
}

fn _with_length(self, length: T) -> Self { length * (self / self.length()) }
fn clamp_length_max(self, max: T) -> Self { if self.length_squared() > max * max { self._with_length(max) } else { self } }
fn clamp_length_min(self, min: T) -> Self { if self.length_squared() < min * min { self._with_length(min) } else { self } }
fn clamp_length(self, min: T, max: T) -> Self { if self.length_squared() < min * min { self._with_length(min) } else { self.clamp_length_max(max) } }

fn move_towards(self, target: Self, step: T) -> Self {
    let (way, far) = (target - self, self.distance(target));
    if far <= step || far <= 1e-4f32 as T { target } else { self + way / far * step }
}

fn project_onto(self, rhs: Self) -> Self { rhs * (self.dot(rhs) / rhs.length_squared()) }
fn project_onto_normalized(self, rhs: Self) -> Self { rhs * self.dot(rhs) }
fn reject_from(self, rhs: Self) -> Self { self - self.project_onto(rhs) }
fn reject_from_normalized(self, rhs: Self) -> Self { self - self.project_onto_normalized(rhs) }
fn reflect(self, normal: Self) -> Self { self - 2u32 as T * self.dot(normal) * normal }

fn refract(self, normal: Self, eta: T) -> Self {
    let (one, incidence) = (1u32 as T, normal.dot(self));
    let cosine_squared = one - eta * eta * (one - incidence * incidence);
    if cosine_squared >= 0u32 as T { eta * self - (eta * incidence + cosine_squared.sqrt()) * normal } else { Self::ZERO }
}

fn angle_between(self, rhs: Self) -> T { (self.dot(rhs) / (self.length() * rhs.length())).clamp(-1i32 as T, 1u32 as T).acos() }
fn angle_to_2(self, rhs: Self) -> T { self.angle_between(rhs) * self.perp_dot(rhs).signum() }
fn from_angle_2(angle: T) -> Self { convert((angle.cos(), angle.sin())) }
fn to_angle_2(self) -> T { self.y.atan2(self.x) }
fn perp_2(self) -> Self { convert((-self.y, self.x)) }
fn perp_dot_2(self, rhs: Self) -> T { self.x * rhs.y - self.y * rhs.x }
fn rotate_2(self, rhs: Self) -> Self { self * rhs.x + self.perp() * rhs.y }
fn rotate_angle_2(self, angle: T) -> Self { self.rotate(Self::from_angle(angle)) }
fn rotate_x_3(self, angle: T) -> Self { convert((self.x, self.yz().rotate_angle(angle))) }
fn rotate_y_3(self, angle: T) -> Self { self.yzx().rotate_x(angle).zxy() }
fn rotate_z_3(self, angle: T) -> Self { convert((self.xy().rotate_angle(angle), self.z)) }
fn rotate_axis_3(self, axis: Self, angle: T) -> Self { self * angle.cos() + axis.cross(self) * angle.sin() + axis * (axis.dot(self) * (1u32 as T - angle.cos())) }

fn any_orthogonal_vector_3(self) -> Self { if self.x.abs() > self.y.abs() { convert((-self.z, 0u32 as T, self.x)) } else { convert((0u32 as T, self.z, -self.y)) } }
fn any_orthonormal_vector_3(self) -> Self { self.any_orthonormal_pair().1 }

// The basis of Duff and others, "Building an Orthonormal Basis, Revisited".
fn any_orthonormal_pair_3(self) -> (Self, Self) {
    let (x, y, one, side) = (self.x, self.y, 1u32 as T, self.z.signum());
    let scale = -one / (side + self.z);
    let mixed = x * y * scale;
    (convert((one + side * x * x * scale, side * mixed, -side * x)), convert((mixed, side + y * y * scale, -y)))
}
