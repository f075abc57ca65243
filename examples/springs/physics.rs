//! One step of a mesh of springs, whose first column is fixed to a wall. Its backward pass is derived.

use kernova::glam::Vec2;
use kernova::prelude::*;

const TIME_STEP: f32 = 0.1;
const STIFFNESS: f32 = 25.0;
const DAMPING: f32 = 0.99;
const GRAVITY: f32 = 0.004;

/// Each point has a spring to each of its eight neighbours. A spring's rest length grows with the `growth` of its ends.
#[kernel]
fn advance(
    positions: &NdSlice<Vec2, 2>,
    velocities: &NdSlice<Vec2, 2>,
    growth: &NdSlice<f32, 2>,
    new_positions: &mut NdSlice<Vec2, 2>,
    new_velocities: &mut NdSlice<Vec2, 2>,
) {
    let (here @ [row, col], [rows, cols]) = (global_index(), positions.shape());
    let mut force = Vec2::new(0.0, GRAVITY);
    for neighbour in 0..9 {
        let there = [(row + neighbour / 3).wrapping_sub(1), (col + neighbour % 3).wrapping_sub(1)];
        if neighbour != 4 && there[0] < rows && there[1] < cols {
            let span = positions[there] - positions[here];
            let rest = if neighbour % 2 == 0 { std::f32::consts::SQRT_2 } else { 1.0 };
            force += STIFFNESS * span * (1.0 - rest * (1.0 + 0.5 * (growth[here] + growth[there])) / span.length());
        }
    }
    let velocity = if col == 0 { Vec2::ZERO } else { DAMPING * (velocities[here] + TIME_STEP * force) };
    new_velocities[here] = velocity;
    new_positions[here] = positions[here] + TIME_STEP * velocity;
}

graph! {
    pub struct Mesh { positions: f32[Rows, Cols, Xy = 2], velocities: f32[Rows, Cols, Xy = 2] }

    #[differentiable]
    pub fn step(mesh: Mesh, growth: f32[Rows, Cols]) -> Mesh {
        let mut positions: f32[Rows, Cols, Xy] = zeros();
        let mut velocities: f32[Rows, Cols, Xy] = zeros();
        advance(mesh.positions, mesh.velocities, growth, &mut positions, &mut velocities);
        Mesh { positions, velocities }
    }

    /// At rest, with its points one apart.
    pub fn straight(growth: f32[Rows, Cols]) -> Mesh {
        let Xy = dim(2);
        Mesh { positions: (if Xy.index() == 0 { Cols.index() } else { Rows.index() }) as f32, velocities: 0.0 }
    }
}
