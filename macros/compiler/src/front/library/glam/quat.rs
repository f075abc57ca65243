fn IDENTITY() -> Self { Self::from_vec4(Vec4::W) }
fn NAN() -> Self { Self::from_vec4(Vec4::NAN) }

fn from_xyzw(x: f32, y: f32, z: f32, w: f32) -> Self { convert((x, y, z, w)) }
fn from_array(array: [f32; 4]) -> Self { convert(array) }
fn from_vec4(vector: Vec4) -> Self { convert(vector) }
fn from_slice(slice: &[f32]) -> Self { generate(|k| slice[k]) }
fn to_array(&self) -> [f32; 4] { convert(*self) }
fn _to_vector(self) -> Vec4 { convert(self) }
fn xyz(self) -> Vec3 { generate(|k| self[k]) }

fn from_axis_angle(axis: Vec3, angle: f32) -> Self { convert((axis * (angle * 0.5).sin(), (angle * 0.5).cos())) }
fn from_scaled_axis(axis: Vec3) -> Self { if axis.length() == 0.0 { Self::IDENTITY } else { Self::from_axis_angle(axis / axis.length(), axis.length()) } }
fn from_rotation_x(angle: f32) -> Self { Self::from_xyzw((angle * 0.5).sin(), 0.0, 0.0, (angle * 0.5).cos()) }
fn from_rotation_y(angle: f32) -> Self { Self::from_xyzw(0.0, (angle * 0.5).sin(), 0.0, (angle * 0.5).cos()) }
fn from_rotation_z(angle: f32) -> Self { Self::from_xyzw(0.0, 0.0, (angle * 0.5).sin(), (angle * 0.5).cos()) }
fn from_mat4(matrix: &Mat4) -> Self { Self::from_mat3(&Mat3::from_mat4(*matrix)) }

// Each case divides by a component that is far from zero.
fn from_mat3(matrix: &Mat3) -> Self {
    let (x, y, z) = (matrix.x_axis, matrix.y_axis, matrix.z_axis);
    let (scaled, square) = match (z.z <= 0.0, y.y <= x.x, y.y <= -x.x) {
        (true, true, _) => (Vec4::new(1.0 - z.z - (y.y - x.x), x.y + y.x, x.z + z.x, y.z - z.y), 0),
        (true, false, _) => (Vec4::new(x.y + y.x, 1.0 - z.z + (y.y - x.x), y.z + z.y, z.x - x.z), 1),
        (false, _, true) => (Vec4::new(x.z + z.x, y.z + z.y, 1.0 + z.z - (y.y + x.x), x.y - y.x), 2),
        (false, _, false) => (Vec4::new(y.z - z.y, z.x - x.z, x.y - y.x, 1.0 + z.z + (y.y + x.x)), 3),
    };
    Self::from_vec4(scaled * (0.5 / scaled[square].sqrt()))
}

fn from_rotation_arc(from: Vec3, to: Vec3) -> Self {
    let (cosine, nearly_one) = (from.dot(to), 1.0 - 2.0 * f32::EPSILON);
    if cosine > nearly_one {
        Self::IDENTITY
    } else if cosine < -nearly_one {
        Self::from_axis_angle(from.any_orthonormal_vector(), 3.1415927)
    } else {
        Self::from_vec4(from.cross(to).extend(1.0 + cosine).normalize())
    }
}

fn to_axis_angle(self) -> (Vec3, f32) {
    let sine = self.xyz().length();
    if sine >= 1e-8 { (self.xyz() / sine, 2.0 * sine.atan2(self.w)) } else { (Vec3::X, 0.0) }
}

fn to_scaled_axis(self) -> Vec3 { self.to_axis_angle().0 * self.to_axis_angle().1 }
fn conjugate(self) -> Self { convert((-self.xyz(), self.w)) }
fn inverse(self) -> Self { self.conjugate() }
fn dot(self, rhs: Self) -> f32 { self._to_vector().dot(rhs._to_vector()) }
fn length(self) -> f32 { self._to_vector().length() }
fn length_squared(self) -> f32 { self.dot(self) }
fn length_recip(self) -> f32 { self.length().recip() }
fn normalize(self) -> Self { Self::from_vec4(self._to_vector().normalize()) }
fn is_finite(self) -> bool { self._to_vector().is_finite() }
fn is_nan(self) -> bool { self._to_vector().is_nan() }
fn is_normalized(self) -> bool { self._to_vector().is_normalized() }
fn is_near_identity(self) -> bool { self.w.abs() > 1.0 - 1e-6 }
fn abs_diff_eq(self, rhs: Self, most: f32) -> bool { self._to_vector().abs_diff_eq(rhs._to_vector(), most) }
fn angle_between(self, rhs: Self) -> f32 { 2.0 * self.dot(rhs).abs().min(1.0).acos() }

// Of the two quaternions for a rotation, the one that is _nearer.
fn _nearer(self, end: Self) -> Vec4 { if self.dot(end) < 0.0 { -end._to_vector() } else { end._to_vector() } }
fn lerp(self, end: Self, s: f32) -> Self { Self::from_vec4(self._to_vector().lerp(self._nearer(end), s).normalize()) }

fn slerp(self, end: Self, s: f32) -> Self {
    let cosine = self.dot(end).abs();
    if cosine > 1.0 - f32::EPSILON {
        return self.lerp(end, s);
    }
    let angle = cosine.acos();
    Self::from_vec4((self._to_vector() * (angle * (1.0 - s)).sin() + self._nearer(end) * (angle * s).sin()) / angle.sin())
}

fn mul_vec3(self, rhs: Vec3) -> Vec3 {
    let axis = self.xyz();
    rhs * (self.w * self.w - axis.length_squared()) + axis * (rhs.dot(axis) * 2.0) + axis.cross(rhs) * (self.w * 2.0)
}

fn mul_quat(self, rhs: Self) -> Self {
    let (a, b) = (self.xyz(), rhs.xyz());
    convert((b * self.w + a * rhs.w + a.cross(b), self.w * rhs.w - a.dot(b)))
}
