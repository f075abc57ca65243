//! Each of glam's methods and constants that kernels have, against the crate itself.

use kernova::glam::*;
use kernova::prelude::*;

/// Takes numbers, and keeps them in a row.
#[kernel]
mod rows {
    use kernova::glam::*;

    pub struct Row<'a>(pub &'a mut [f32], pub usize);

    pub trait Numbers: Copy {
        fn put(self, row: &mut Row);
    }

    impl Numbers for f32 {
        fn put(self, row: &mut Row) {
            row.0[row.1] = self;
            row.1 += 1;
        }
    }

    impl Numbers for bool {
        fn put(self, row: &mut Row) {
            f32::from(self).put(row);
        }
    }

    impl Numbers for i32 {
        fn put(self, row: &mut Row) {
            (self as f32).put(row);
        }
    }

    impl Numbers for u32 {
        fn put(self, row: &mut Row) {
            (self as i32).put(row);
        }
    }

    impl<A: Numbers, B: Numbers> Numbers for (A, B) {
        fn put(self, row: &mut Row) {
            self.0.put(row);
            self.1.put(row);
        }
    }

    impl<T: Numbers, const N: usize> Numbers for [T; N] {
        fn put(self, row: &mut Row) {
            self.iter().for_each(|each| each.put(row));
        }
    }

    impl Numbers for Vec2 {
        fn put(self, row: &mut Row) {
            (self.x, self.y).put(row);
        }
    }

    impl Numbers for Vec3 {
        fn put(self, row: &mut Row) {
            (self.truncate(), self.z).put(row);
        }
    }

    impl Numbers for Vec4 {
        fn put(self, row: &mut Row) {
            (self.truncate(), self.w).put(row);
        }
    }

    impl Numbers for IVec3 {
        fn put(self, row: &mut Row) {
            self.as_vec3().put(row);
        }
    }

    impl Numbers for UVec2 {
        fn put(self, row: &mut Row) {
            (self.x, self.y).put(row);
        }
    }

    impl Numbers for BVec3 {
        fn put(self, row: &mut Row) {
            self.bitmask().put(row);
        }
    }

    impl Numbers for Quat {
        fn put(self, row: &mut Row) {
            Vec4::from(self).put(row);
        }
    }

    impl Numbers for Mat2 {
        fn put(self, row: &mut Row) {
            (self.x_axis, self.y_axis).put(row);
        }
    }

    impl Numbers for Mat3 {
        fn put(self, row: &mut Row) {
            (self.x_axis, (self.y_axis, self.z_axis)).put(row);
        }
    }

    impl Numbers for Mat4 {
        fn put(self, row: &mut Row) {
            ((self.x_axis, self.y_axis), (self.z_axis, self.w_axis)).put(row);
        }
    }
}

use rows::{Numbers, Row};

const INPUTS: [[Vec4; 2]; 6] = [
    [vec4(1.0, -2.25, 3.25, 0.5), vec4(0.25, 4.0, -1.25, 2.0)],
    [vec4(-0.75, 0.4, -3.1, 1.25), vec4(2.0, 0.4, 0.6, -0.3)],
    [vec4(5.75, 0.1, 0.2, -4.0), vec4(-6.0, -0.2, 1.1, 0.7)],
    [vec4(0.3, 0.2, -0.1, 0.9), vec4(0.35, -0.7, -0.15, 3.0)],
    [vec4(-2.0, 7.3, 1.4, 2.2), vec4(-1.2, -3.0, 2.6, -1.1)],
    [vec4(0.6, -0.8, 2.7, -0.2), vec4(3.3, 1.9, 0.8, 0.45)],
];

/// Makes a test of each list of expressions, which may use the names that follow the first two.
macro_rules! agree_on {
    ($($name:ident($a:ident, $b:ident $(, $local:ident = $value:expr)*) { $($expr:expr;)* })*) => {$(
        #[test]
        fn $name() {
            #[kernel(helper)]
            #[allow(unused_variables, clippy::op_ref)]
            fn case($a: Vec4, $b: Vec4, out: &mut [f32; 512], starts: &mut [u32; 128]) {
                $(let $local = $value;)*
                let (mut row, mut count) = (Row(out, 0), 0);
                $(Numbers::put($expr, &mut row);
                count += 1;
                starts[count] = row.1 as u32;)*
            }

            #[kernel]
            fn launch(inputs: &[[Vec4; 2]], out: &mut [[f32; 512]], starts: &mut [[u32; 128]]) {
                let i = global_id();
                case(inputs[i][0], inputs[i][1], &mut out[i], &mut starts[i]);
            }

            for device in crate::devices() {
                let (mut out, mut starts) = (Tensor::zeros(&device, [6]).unwrap(), Tensor::zeros(&device, [6]).unwrap());
                launch(&Tensor::from_slice(&device, &INPUTS, [6]).unwrap(), &mut out, &mut starts).unwrap();
                for ([a, b], found) in INPUTS.into_iter().zip(out.to_vec().unwrap()) {
                    let (mut expected, mut starts) = ([0.0; 512], [0; 128]);
                    case(a, b, &mut expected, &mut starts);
                    compare(&[$(stringify!($expr)),*], &starts, &found, &expected);
                }
            }
        }
    )*};
}

/// glam approximates its arccosine, and may add in another order.
fn compare(names: &[&str], starts: &[u32], found: &[f32], expected: &[f32]) {
    let mut wrong = Vec::new();
    for (name, ends) in names.iter().zip(starts.windows(2)) {
        let [found, expected] = [found, expected].map(|numbers| &numbers[ends[0] as usize..ends[1] as usize]);
        let scale =
            expected.iter().filter(|number| number.is_finite()).fold(1.0f32, |scale, number| scale.max(number.abs()));
        let is_close = |(a, b): (&f32, &f32)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() <= 2e-5 * scale;
        if !found.iter().zip(expected).all(is_close) {
            wrong.push(format!("{name} is {found:?}, not {expected:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const GRAVITY: Vec3 = Vec3::new(0.0, -9.8, 0.5);
const STEP: f32 = 0.25;
const DRAG: f32 = 0.9;
const TURN: Mat3 = Mat3::from_cols_array(&[0.0, 1.0, 0.0, -1.0, 0.0, 0.0, 0.0, 0.0, 2.0]);

agree_on! {
    constants(a, b, p = a.xyz()) {
        (Vec3::ZERO, Vec3::ONE); (Vec2::NEG_ONE, Vec4::W); (Vec3::X, Vec3::Y); (Vec3::Z, Vec4::NEG_W); (Vec3::NEG_X, Vec3::NEG_Y);
        Vec3::NEG_Z; (Vec2::MIN, Vec2::MAX); (Vec2::NAN, Vec2::INFINITY); Vec2::NEG_INFINITY; Vec3::AXES; (BVec3::TRUE, BVec3::FALSE);
        (IVec3::MAX, UVec2::ONE); (Mat2::ZERO, Mat2::NAN); Mat4::IDENTITY; (Quat::IDENTITY, Quat::NAN);
        (Vec3::default(), Mat3::default()); Quat::default();
        GRAVITY.cross(p); a.x.lerp(b.x, 0.25); a.x.remap(0.0, 2.0, b.x, b.y); f32::inverse_lerp(a.x, b.x, 0.5);
        p + GRAVITY * STEP; p * DRAG; { let [x, _, _] = p.into(); let x: f32 = x; x }; { let turn: Mat3 = TURN; turn * p }; (b.x * STEP).floor();
    }

    conversions(a, b, p = a.truncate(), u = b.xy()) {
        (Vec2::new(a.x, b.y), vec3(1.0, a.y, 2.0)); Vec4::splat(a.z); Vec3::from_array(p.to_array()); Vec3::from_slice(&a.to_array()[1..]);
        { let mut numbers = [0.0; 4]; p.write_to_slice(&mut numbers); numbers }; Vec3 { z: 1.0, ..p }; { let Vec2 { x, y } = u; y - x };
        (u.extend(3.0), p.extend(b.w)); (p.to_homogeneous(), Vec3::from_homogeneous(a)); a.project();
        (p.with_x(9.0), p.with_y(9.0)); (p.with_z(9.0), a.with_w(9.0)); (a.wzyx(), p.zzy()); u.yxyx();
        (p.as_ivec3(), u.abs().as_uvec2().as_vec2()); a.as_ivec4().as_vec4(); (u.as_ivec2().y, p.as_uvec3().z); a.as_uvec4().w;
        Vec3::from([1.0, a.x, 3.0]); Vec3::from((u, 2.0)); <[f32; 3]>::from(p); { let (x, _, z) = p.into(); let sum: f32 = x; sum + f32::abs(z) };
        { let v: Vec4 = (1.0, p).into(); v }; Vec3::from(p.cmplt(Vec3::ZERO)); p.map(|x| x * x);
        { let mut v = p; v[(a.x > 0.0) as usize] += b[(b.x > 0.0) as usize + 2]; v.z -= 1.0; v };
    }

    operators(a, b, p = a.xyz(), q = b.xyz(), i = (p * 3.0).as_ivec3(), j = ivec3(2, -3, 5), u = uvec2(a.x.abs() as u32, 7)) {
        (a + b, a - b); (a * b, a / b); p % q; (a % b, a % 0.75); -a; (p + 1.0, 2.0 - p); (3.0 * p, p / 2.0); (1.0 / q, &p * &q);
        { let mut v = p; v += q; v *= 2.0; v -= 1.0; v /= q; v }; (p == q, p != q); [p, q, p].iter().sum::<Vec3>(); [p, q].into_iter().product::<Vec3>();
        (i + j, i * 2); (i / j, i % j); (i << 2, i >> 1); (i & j, !i ^ 5); (u | 8, u * u);
        (i.abs(), i.signum()); (i.div_euclid(j), i.rem_euclid(j)); (i.min(j), i.clamp(IVec3::NEG_ONE, IVec3::ONE)); (i.dot(j), i.cross(j));
        (u.wrapping_sub(uvec2(3, 3)), u.saturating_sub(uvec2(3, 3))); (u.wrapping_add(UVec2::MAX), u.saturating_add(UVec2::MAX));
        (u.wrapping_mul(UVec2::MAX), u.saturating_mul(UVec2::MAX)); (i.wrapping_div(j), i.saturating_div(j));
        (i.manhattan_distance(j), i.chebyshev_distance(j)); (i.length_squared(), i.distance_squared(j));
    }

    comparisons(a, b, p = a.xyz(), q = b.xyz(), less = p.cmplt(q)) {
        (p.cmpeq(q), p.cmpne(q)); (less, p.cmple(q)); (p.cmpgt(q), p.cmpge(q)); (less.any(), less.all()); (!less, less & bvec3(true, false, true));
        less.test(1); { let mut mask = less; mask.set(2, true); mask }; Vec3::select(less, p, q);
        (p.sqrt().is_nan_mask(), p.ln().is_finite_mask()); (p.sqrt().is_nan(), p.ln().is_finite()); p.abs_diff_eq(q, 1.0);
        (a.min(b), a.max(b)); p.clamp(Vec3::NEG_ONE, q.abs()); p.saturate(); (a.min_element(), p.max_element());
        (p.min_position() as u32, a.max_position() as u32); (a.element_sum(), p.element_product()); p.step(q);
    }

    components(a, b, p = a.xyz(), q = b.xyz()) {
        (a.abs(), a.signum()); (p.round(), a.floor()); (a.ceil(), a.trunc()); (a.fract(), a.fract_gl()); p.exp(); p.exp2(); (p.abs().ln(), p.abs().log2());
        (p.abs().sqrt(), p.recip()); (p.sin(), p.cos()); p.sin_cos(); a.copysign(b); (p.div_euclid(q), p.rem_euclid(q)); p.abs().powf(b.w);
        p.mul_add(q, p); (a.lerp(b, 0.3), a.midpoint(b)); p.smoothstep(Vec3::NEG_ONE, Vec3::splat(4.0));
    }

    geometry(a, b, p = a.xyz(), q = b.xyz(), n = q.normalize(), u = a.xy(), v = b.xy()) {
        (a.dot(b), p.dot_into_vec(q)); p.cross(q); (p.length(), a.length_squared()); p.length_recip(); (p.distance(q), u.distance_squared(v));
        (n, a.normalize()); (p.normalize_or(q), Vec3::ZERO.normalize_or(q)); (p * 0.0).normalize_or_zero(); p.normalize_and_length();
        (n.is_normalized(), p.is_normalized()); p.try_normalize().unwrap();
        (p.clamp_length(1.0, 3.0), p.clamp_length_max(2.0)); p.clamp_length_min(4.0); p.move_towards(q, 1.5);
        (p.project_onto(q), p.project_onto_normalized(n)); (p.reject_from(q), p.reject_from_normalized(n)); p.reflect(n); p.normalize().refract(n, 1.3);
        (p.angle_between(q), u.angle_to(v)); (Vec2::from_angle(a.x), u.to_angle()); (u.perp(), u.perp_dot(v)); (u.rotate(v), u.rotate_angle(b.w));
        (p.rotate_x(b.w), p.rotate_y(b.w)); (p.rotate_z(b.w), p.rotate_axis(n, a.w));
        (p.any_orthogonal_vector(), n.any_orthonormal_vector()); n.any_orthonormal_pair();
    }

    small_matrices(a, b, p = a.xyz(), q = b.xyz(), u = b.xy(), s = mat2(a.xy(), b.zw()), m = Mat3::from_cols(p, q, a.wxy() * b.zwx())) {
        (s * u, s * s); (s.determinant(), s.inverse()); (s.mul_vec2(u), s.mul_mat2(&s.transpose())); Mat2::from_rows(u, a.zw()); s.to_cols_array();
        (Mat2::from_angle(a.x), Mat2::from_scale_angle(u, a.y)); (Mat2::from_mat3(m), Mat3::from_mat2(s)); Mat2::from_cols_array(&a.to_array());
        m * p; m * m.transpose(); (m + m, m - Mat3::IDENTITY); (-m, 2.0 * m / 4.0); m.determinant(); m.inverse(); m.try_inverse().is_some();
        Mat3::ZERO.inverse_or_zero(); (m.col(1), m.row((a.x > 0.0) as usize)); { let mut n = m; *n.col_mut(2) = p; n.x_axis.y = 1.0; n *= m; n };
        (m.diagonal(), Mat3::from_diagonal(p)); m.abs(); (m.is_nan(), m.is_finite()); (m.abs_diff_eq(m * 1.01, 0.03), m == m);
        (m.mul_scalar(2.0), m.div_scalar(2.0)); (m.mul_vec3(q), m.mul_mat3(&m)); m.mul_diagonal_scale(q); Mat3::from_rows(p, q, p);
        Mat3::from_cols_array_2d(&m.to_cols_array_2d()); Mat3::from_cols_slice(&m.to_cols_array()); (Mat3::from_angle(a.x), Mat3::from_scale(u));
        Mat3::from_translation(u); Mat3::from_scale_angle_translation(u, a.x, a.zw()); (m.transform_point2(u), m.transform_vector2(u));
    }

    large_matrices(a, b, p = a.xyz(), q = b.xyz(), r = Quat::from_vec4(a.normalize()), m = mat4(a, b, a.wxyz() * b, b.yzwx() - a.zwxy())) {
        (m * a, m.mul_vec4(b)); m * m; m.mul_mat4(&m.transpose()); m.determinant(); m.inverse(); Mat4::from_cols_array(&m.to_cols_array());
        Mat4::from_rows(a, b, b, a); (Mat3::from_mat4(m), Mat4::from_mat3(Mat3::from_quat(r))); Mat4::from_translation(p); Mat4::from_scale(q);
        Mat3::from_rotation_x(a.x); Mat3::from_rotation_y(a.y); Mat4::from_rotation_z(a.z); Mat4::from_axis_angle(q.normalize(), a.w);
        Mat4::from_rotation_translation(r, p); Mat4::from_scale_rotation_translation(q, r, p); Mat4::from_mat3_translation(Mat3::from_mat4(m), q);
        (m.transform_point3(p), m.transform_vector3(p)); m.project_point3(q);
    }

    quaternions(a, b, p = a.xyz(), n = b.xyz().normalize(), r = Quat::from_vec4(a.normalize()), s = Quat::from_array(b.to_array()).normalize()) {
        (quat(a.x, 1.0, 2.0, b.y), Quat::from_xyzw(0.0, a.z, 0.0, 1.0)); Quat::from_slice(&r.to_array()); (r.xyz(), r.w);
        (r * s, r * p); (r.mul_quat(s), r.mul_vec3(n)); (r + s, r - s); (-r, r * 2.0); (r.conjugate(), r.inverse());
        (r.dot(s), (r + s).length()); ((r + s).length_squared(), (r + s).length_recip()); (r.is_finite(), r.is_nan());
        (r.is_normalized(), r.is_near_identity()); r.abs_diff_eq(s, 0.8); r.angle_between(s); (r.lerp(s, 0.3), r.slerp(s, 0.3));
        (Quat::from_axis_angle(n, a.w), Quat::from_scaled_axis(p)); (Quat::from_rotation_x(a.x), Quat::from_rotation_y(a.y)); Quat::from_rotation_z(a.z);
        Quat::from_mat3(&Mat3::from_quat(r)); Quat::from_mat4(&Mat4::from_quat(s)); Quat::from_rotation_arc(p.normalize(), n);
        (r.to_axis_angle(), s.to_scaled_axis());
    }
}

#[test]
fn tensors_and_arguments_hold_them() {
    #[kernel]
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Body {
        id: u8,
        spin: Quat,
        at: DVec3,
        hit: BVec2,
    }

    #[kernel]
    fn step(transform: Mat4, by: DVec2, bodies: &mut [Body], points: &mut [Vec4]) {
        let (body, point) = (&mut bodies[global_id()], &mut points[global_id()]);
        *point = transform * *point;
        (body.spin, body.hit) = (-body.spin, !body.hit);
        body.at += by.extend(0.0) + point.xyz().as_dvec3() + point.as_dvec4().w + point.xy().as_dvec2().x;
    }

    let (body, transform) = (
        Body { id: 7, spin: Quat::IDENTITY, at: DVec3::ONE, hit: bvec2(true, false) },
        Mat4::from_translation(Vec3::X),
    );
    for device in crate::devices().filter(|device| device.info().features.f64) {
        let mut bodies = Tensor::from_slice(&device, &[body; 2], [2]).unwrap();
        let mut points = Tensor::from_slice(&device, &[Vec4::ZERO, Vec4::ONE], [2]).unwrap();
        step(transform, dvec2(0.5, 0.25), &mut bodies, &mut points).unwrap();
        assert_eq!(points.to_vec().unwrap(), [Vec4::ZERO, vec4(2.0, 1.0, 1.0, 1.0)]);
        assert_eq!(
            bodies.to_vec().unwrap()[1],
            Body { spin: -body.spin, at: dvec3(6.5, 5.25, 5.0), hit: !body.hit, ..body }
        );
    }
}
