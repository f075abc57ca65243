fn ZERO() -> Self { generate(|_| Vector::<f32, N>::ZERO) }
fn NAN() -> Self { generate(|_| Vector::<f32, N>::NAN) }
fn IDENTITY() -> Self { Self::from_diagonal(Vector::<f32, N>::ONE) }

fn _from_entries(entry: impl Fn(usize, usize) -> f32) -> Self { generate(|column| generate::<Vector<f32, N>, f32>(|row| entry(column, row))) }
fn from_cols_2(x: Vec2, y: Vec2) -> Self { convert((x, y)) }
fn from_cols_3(x: Vec3, y: Vec3, z: Vec3) -> Self { convert((x, y, z)) }
fn from_cols_4(x: Vec4, y: Vec4, z: Vec4, w: Vec4) -> Self { convert((x, y, z, w)) }
fn from_rows_2(x: Vec2, y: Vec2) -> Self { Self::from_cols_2(x, y).transpose() }
fn from_rows_3(x: Vec3, y: Vec3, z: Vec3) -> Self { Self::from_cols_3(x, y, z).transpose() }
fn from_rows_4(x: Vec4, y: Vec4, z: Vec4, w: Vec4) -> Self { Self::from_cols_4(x, y, z, w).transpose() }
fn from_cols_slice(numbers: &[f32]) -> Self { Self::_from_entries(|column, row| numbers[column * N + row]) }
fn from_cols_array(numbers: &[f32]) -> Self { Self::from_cols_slice(numbers) }
fn from_cols_array_2d(numbers: &[[f32; N]; N]) -> Self { Self::_from_entries(|column, row| numbers[column][row]) }
fn to_cols_array_2(&self) -> [f32; 4] { convert(*self) }
fn to_cols_array_3(&self) -> [f32; 9] { convert(*self) }
fn to_cols_array_4(&self) -> [f32; 16] { convert(*self) }
fn to_cols_array_2d(&self) -> [[f32; N]; N] { convert(*self) }
fn from_diagonal(diagonal: Vector<f32, N>) -> Self { Self::_from_entries(|column, row| if column == row { diagonal[row] } else { 0.0 }) }

// The corner that two sizes share, with the identity around it.
fn _resized<const M: usize>(other: Matrix<M>) -> Self { Self::_from_entries(|column, row| if column < M && row < M { other[column][row] } else { (column == row) as u32 as f32 }) }
fn from_mat2(other: Mat2) -> Self { Self::_resized(other) }
fn from_mat3(other: Mat3) -> Self { Self::_resized(other) }
fn from_mat4(other: Mat4) -> Self { Self::_resized(other) }
fn _with_translation<const M: usize>(self, by: Vector<f32, M>) -> Self { Self::_from_entries(|column, row| if column == M && row < M { by[row] } else { self[column][row] }) }

fn from_angle(angle: f32) -> Self { Self::_resized(Mat2::from_cols(Vec2::from_angle(angle), Vec2::from_angle(angle).perp())) }
fn from_scale_angle_2(scale: Vec2, angle: f32) -> Mat2 { Mat2::from_angle(angle).mul_diagonal_scale(scale) }
fn from_scale_angle_translation_3(scale: Vec2, angle: f32, by: Vec2) -> Mat3 { Mat3::from_mat2(Mat2::from_scale_angle(scale, angle))._with_translation(by) }
fn from_translation_3(by: Vec2) -> Self { Self::IDENTITY._with_translation(by) }
fn from_translation_4(by: Vec3) -> Self { Self::IDENTITY._with_translation(by) }
fn from_scale_3(scale: Vec2) -> Mat3 { Mat3::from_diagonal(scale.extend(1.0)) }
fn from_scale_4(scale: Vec3) -> Mat4 { Mat4::from_diagonal(scale.extend(1.0)) }
fn _from_turned_axes(turn: impl Fn(Vec3) -> Vec3) -> Self { Self::_resized(Mat3::from_cols(turn(Vec3::X), turn(Vec3::Y), turn(Vec3::Z))) }
fn from_axis_angle(axis: Vec3, angle: f32) -> Self { Self::_from_turned_axes(|unit| unit.rotate_axis(axis, angle)) }
fn from_rotation_x(angle: f32) -> Self { Self::_from_plane_rotation(1, 2, angle) }
fn from_rotation_y(angle: f32) -> Self { Self::_from_plane_rotation(2, 0, angle) }
fn from_rotation_z(angle: f32) -> Self { Self::_from_plane_rotation(0, 1, angle) }

fn _from_plane_rotation(from: usize, to: usize, angle: f32) -> Self {
    let (sine, cosine) = (angle.sin(), angle.cos());
    Self::_from_entries(|column, row| match (column == from || column == to, row == from || row == to) {
        (true, true) => if column == row { cosine } else if column == from { sine } else { -sine },
        _ => (column == row) as u32 as f32,
    })
}

fn from_quat(rotation: Quat) -> Self {
    let (axis, twice) = (rotation.xyz(), rotation.xyz() * 2.0);
    Self::_resized(Mat3::_from_entries(|column, row| {
        let (next, last) = ((row + 1) % 3, (row + 2) % 3);
        if column == row {
            1.0 - (axis[next] * twice[next] + axis[last] * twice[last])
        } else if column == last {
            axis[row] * twice[column] + rotation.w * twice[next]
        } else {
            axis[row] * twice[column] - rotation.w * twice[last]
        }
    }))
}

fn from_mat3_translation_4(linear: Mat3, by: Vec3) -> Self { Self::_resized(linear)._with_translation(by) }
fn from_rotation_translation_4(rotation: Quat, by: Vec3) -> Self { Self::from_quat(rotation)._with_translation(by) }
fn from_scale_rotation_translation_4(scale: Vec3, rotation: Quat, by: Vec3) -> Mat4 { Mat4::from_mat3_translation(Mat3::from_quat(rotation).mul_diagonal_scale(scale), by) }

fn col(&self, index: usize) -> Vector<f32, N> { self[index] }
fn col_mut(&mut self, index: usize) -> &mut Vector<f32, N> { &mut self[index] }
fn row(&self, index: usize) -> Vector<f32, N> { generate(|column| self[column][index]) }
fn diagonal(&self) -> Vector<f32, N> { generate(|k| self[k][k]) }
fn transpose(&self) -> Self { Self::_from_entries(|column, row| self[row][column]) }
fn abs(&self) -> Self { generate(|column| self[column].abs()) }
fn is_nan(&self) -> bool { generate::<Vector<bool, N>, bool>(|column| self[column].is_nan()).any() }
fn is_finite(&self) -> bool { generate::<Vector<bool, N>, bool>(|column| self[column].is_finite()).all() }
fn abs_diff_eq(&self, rhs: Self, most: f32) -> bool { generate::<Vector<bool, N>, bool>(|k| self[k].abs_diff_eq(rhs[k], most)).all() }

fn _times_vector(&self, rhs: Vector<f32, N>) -> Vector<f32, N> { combine(self.mul_diagonal_scale(rhs), |a: Vector<f32, N>, b| a + b) }
fn _times_matrix(&self, rhs: &Self) -> Self { generate(|column| self._times_vector(rhs[column])) }
fn mul_diagonal_scale(&self, scale: Vector<f32, N>) -> Self { generate(|column| self[column] * scale[column]) }
fn mul_scalar(&self, rhs: f32) -> Self { *self * rhs }
fn div_scalar(&self, rhs: f32) -> Self { *self / rhs }
fn mul_vec2(&self, rhs: Vector<f32, N>) -> Vector<f32, N> { self._times_vector(rhs) }
fn mul_vec3(&self, rhs: Vector<f32, N>) -> Vector<f32, N> { self._times_vector(rhs) }
fn mul_vec4(&self, rhs: Vector<f32, N>) -> Vector<f32, N> { self._times_vector(rhs) }
fn mul_mat2(&self, rhs: &Self) -> Self { self._times_matrix(rhs) }
fn mul_mat3(&self, rhs: &Self) -> Self { self._times_matrix(rhs) }
fn mul_mat4(&self, rhs: &Self) -> Self { self._times_matrix(rhs) }
fn transform_vector2_3(&self, rhs: Vec2) -> Vec2 { self[0].xy() * rhs.x + self[1].xy() * rhs.y }
fn transform_point2_3(&self, rhs: Vec2) -> Vec2 { self.transform_vector2(rhs) + self[2].xy() }
fn transform_vector3_4(&self, rhs: Vec3) -> Vec3 { self[0].xyz() * rhs.x + self[1].xyz() * rhs.y + self[2].xyz() * rhs.z }
fn transform_point3_4(&self, rhs: Vec3) -> Vec3 { self.transform_vector3(rhs) + self[3].xyz() }
fn project_point3_4(&self, rhs: Vec3) -> Vec3 { self._times_vector(rhs.extend(1.0)).project() }

// The signed determinant of what is left without one column and one row.
fn _cofactor(&self, column: usize, row: usize) -> f32 {
    let entry = |c: usize, r: usize| self[c + (c >= column) as usize][r + (r >= row) as usize];
    let pair = |a: usize, b: usize, top: usize| entry(a, top) * entry(b, top + 1) - entry(b, top) * entry(a, top + 1);
    let minor = if N == 2 {
        entry(0, 0)
    } else if N == 3 {
        pair(0, 1, 0)
    } else {
        entry(0, 0) * pair(1, 2, 1) - entry(1, 0) * pair(0, 2, 1) + entry(2, 0) * pair(0, 1, 1)
    };
    if (column + row) % 2 == 0 { minor } else { -minor }
}

fn determinant(&self) -> f32 { self[0].dot(generate(|row| self._cofactor(0, row))) }
fn inverse(&self) -> Self { Self::_from_entries(|column, row| self._cofactor(row, column)) * self.determinant().recip() }
fn try_inverse(&self) -> Option<Self> { (self.determinant() != 0.0).then_some(self.inverse()) }
fn inverse_or_zero(&self) -> Self { self.try_inverse().unwrap_or(Self::ZERO) }
