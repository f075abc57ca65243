//! The path tracer itself. All of it is ordinary Rust too, so the host can call it.

use kernova::prelude::*;

#[kernel]
pub mod tracer {
    use kernova::glam::{Vec2, Vec3, vec2, vec3};
    use kernova::prelude::*;

    const MAX_BOUNCES: u32 = 12;
    /// A ray ignores hits this near to its origin, which is on a surface.
    const NEAREST: f32 = 1e-3;

    /// The PCG generator with 32 bits of state.
    pub struct Random(u32);

    impl Random {
        pub fn new(seed: u32) -> Self {
            Self(Self(seed).bits())
        }

        fn bits(&mut self) -> u32 {
            self.0 = self.0.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            let word = (self.0 >> ((self.0 >> 28) + 4) ^ self.0).wrapping_mul(277_803_737);
            word >> 22 ^ word
        }

        /// From 0 up to 1.
        pub fn share(&mut self) -> f32 {
            (self.bits() >> 8) as f32 / (1 << 24) as f32
        }

        fn direction(&mut self) -> Vec3 {
            let height = 1.0 - 2.0 * self.share();
            (Vec2::from_angle(std::f32::consts::TAU * self.share()) * (1.0 - height * height).sqrt()).extend(height)
        }
    }

    #[derive(Clone, Copy)]
    pub struct Ray {
        origin: Vec3,
        direction: Vec3,
    }

    impl Ray {
        fn at(&self, distance: f32) -> Vec3 {
            self.origin + self.direction * distance
        }
    }

    #[derive(Clone, Copy)]
    pub enum Material {
        Matte(Vec3),
        Metal { tint: Vec3, blur: f32 },
        Glass { index: f32 },
        Light(Vec3),
    }

    /// What becomes of a ray at a surface.
    enum Bounce {
        Scattered { direction: Vec3, filter: Vec3 },
        Ended(Vec3),
    }

    impl Material {
        fn bounce(self, incoming: Vec3, normal: Vec3, random: &mut Random) -> Bounce {
            let (anywhere, chance) = (random.direction(), random.share());
            let (direction, filter) = match self {
                Self::Matte(colour) => (normal + anywhere, colour),
                Self::Metal { tint, blur } => (incoming.reflect(normal) + blur * anywhere, tint),
                Self::Glass { index } => {
                    let (normal, ratio) =
                        if incoming.dot(normal) < 0.0 { (normal, index.recip()) } else { (-normal, index) };
                    // Schlick's approximation of the share that is reflected.
                    let head_on = ((1.0 - index) / (1.0 + index)).powi(2);
                    let reflects = chance < head_on + (1.0 - head_on) * (1.0 + incoming.dot(normal)).powi(5);
                    let refracted = incoming.refract(normal, ratio);
                    (if reflects || refracted == Vec3::ZERO { incoming.reflect(normal) } else { refracted }, Vec3::ONE)
                }
                Self::Light(glow) => return Bounce::Ended(glow),
            };
            Bounce::Scattered { direction: direction.normalize_or(normal), filter }
        }
    }

    pub trait Shape {
        /// How far along the ray it is met first.
        fn distance(&self, ray: &Ray) -> Option<f32>;

        /// The outward normal and the material at a point on it.
        fn surface(&self, point: Vec3) -> (Vec3, Material);
    }

    #[derive(Clone, Copy)]
    pub struct Sphere {
        pub centre: Vec3,
        pub radius: f32,
        pub material: Material,
    }

    impl Shape for Sphere {
        fn distance(&self, ray: &Ray) -> Option<f32> {
            let way = self.centre - ray.origin;
            let middle = way.dot(ray.direction);
            let half_squared = self.radius * self.radius - (way.length_squared() - middle * middle);
            if half_squared < 0.0 {
                return None;
            }
            let (near, far) = (middle - half_squared.sqrt(), middle + half_squared.sqrt());
            Some(if near > NEAREST { near } else { far }).filter(|&distance| distance > NEAREST)
        }

        fn surface(&self, point: Vec3) -> (Vec3, Material) {
            ((point - self.centre).normalize(), self.material)
        }
    }

    /// A chequered plane at height zero.
    struct Floor;

    impl Shape for Floor {
        fn distance(&self, ray: &Ray) -> Option<f32> {
            (ray.direction.y < -1e-6 && ray.origin.y > 0.0).then(|| -ray.origin.y / ray.direction.y)
        }

        fn surface(&self, point: Vec3) -> (Vec3, Material) {
            let square = point.floor().as_ivec3();
            (Vec3::Y, Material::Matte(Vec3::splat(if (square.x ^ square.z) & 1 == 0 { 0.75 } else { 0.3 })))
        }
    }

    /// The position of the shape that a ray meets first, and its distance.
    fn nearest(shapes: &[impl Shape], ray: &Ray) -> Option<(usize, f32)> {
        let hits = shapes.iter().enumerate().filter_map(|(position, shape)| Some((position, shape.distance(ray)?)));
        hits.reduce(|best, hit| if hit.1 < best.1 { hit } else { best })
    }

    /// The light that comes back along a ray.
    fn radiance(spheres: &[Sphere], mut ray: Ray, random: &mut Random) -> Vec3 {
        let mut kept = Vec3::ONE;
        for _ in 0..MAX_BOUNCES {
            let (distance, (normal, material)) = match (nearest(spheres, &ray), Floor.distance(&ray)) {
                (Some((position, distance)), floor) if floor.is_none_or(|floor| distance < floor) => {
                    (distance, spheres[position].surface(ray.at(distance)))
                }
                (_, Some(distance)) => (distance, Floor.surface(ray.at(distance))),
                (_, None) => return kept * vec3(0.7, 0.6, 0.5).lerp(vec3(0.1, 0.2, 0.5), ray.direction.y.abs().sqrt()),
            };
            match material.bounce(ray.direction, normal, random) {
                Bounce::Scattered { direction, filter } => {
                    ray = Ray { origin: ray.at(distance), direction };
                    kept *= filter;
                }
                Bounce::Ended(glow) => return kept * glow,
            }
        }
        Vec3::ZERO
    }

    #[derive(Clone, Copy)]
    pub struct Camera {
        pub eye: Vec3,
        pub target: Vec3,
        /// The picture's height at a distance of one.
        pub view: f32,
    }

    impl Camera {
        /// One sample of the pixel in a row and a column. Each `pass` gives another.
        pub fn sample(
            &self,
            spheres: &[Sphere],
            [row, col]: [usize; 2],
            [height, width]: [usize; 2],
            pass: u32,
        ) -> Vec3 {
            let mut random = Random::new(Random::new(pass).0 ^ (row * width + col) as u32);
            let pixel = vec2(col as f32 + random.share(), row as f32 + random.share());
            let offset = (pixel - vec2(width as f32, height as f32) / 2.0) * (self.view / height as f32);
            let ahead = (self.target - self.eye).normalize();
            let right = ahead.cross(Vec3::Y).normalize();
            let direction = (ahead + offset.x * right + offset.y * ahead.cross(right)).normalize();
            radiance(spheres, Ray { origin: self.eye, direction }, &mut random)
        }
    }

    /// Adds one sample to each pixel.
    #[kernel]
    pub fn add_samples(camera: Camera, spheres: &[Sphere], pass: u32, sums: &mut NdSlice<Vec3, 2>) {
        let sample = camera.sample(spheres, global_index(), sums.shape(), pass);
        sums[global_index()] += sample;
    }

    /// Turns the sums of some passes into 8-bit colours, with a gamma of two.
    #[kernel]
    pub fn develop(sums: &[Vec3], passes: u32, pixels: &mut [[u8; 3]]) {
        let colour = (sums[global_id()] / passes as f32).saturate().sqrt() * 255.0;
        pixels[global_id()] = colour.round().to_array().map(|part| part as u8);
    }
}
