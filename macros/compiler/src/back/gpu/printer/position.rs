//! What a thread knows from the start: its arguments and its place in the grid.

use super::{Expr, Printer};
use crate::back::gpu::template;
use crate::ir::{Axis, Builtin, Input, Ty};

impl Printer<'_> {
    pub(super) fn input(&mut self, input: Input) -> Expr {
        let (info, key) = (&self.body[input], format!("input {}", input.0));
        let mut capacities = self.variant.guards.iter().flat_map(|guards| &guards.capacities);
        if let Some(&(_, memory, format)) = capacities.find(|capacity| capacity.0 == input) {
            let bytes = &self.target.names().size_fields[memory.index()];
            let size = template::bytes(format);
            return self.preset(&key, &info.name, Ty::U32, |_| {
                Expr::tight(format!("u32(kn_launch.{bytes} / ${{number {size}}}u)"))
            });
        }
        let name = self.inputs[input.index()].clone();
        if self.when.is_some()
            && !self.presets.contains_key(&key)
            && let Some(field) = self.target.input(input.index())
        {
            self.declare_preset(&key, &name, info.ty, &Expr::loose(field));
        }
        Expr::tight(name)
    }

    pub(super) fn builtin(&mut self, builtin: Builtin) -> Expr {
        let along = |name, axis| match axis {
            Axis::X => String::from(name),
            Axis::Y | Axis::Z => format!("{name}_{}", letter(axis)),
        };
        let name = match builtin {
            Builtin::GlobalId(axis) => along("global_id", axis),
            Builtin::LocalId(axis) => along("local_id", axis),
            Builtin::GroupId(axis) => along("group_id", axis),
            Builtin::GroupSize(axis) => along("group_size", axis),
            Builtin::GroupCount(axis) => along("group_count", axis),
            Builtin::SubgroupSize => "subgroup_size".to_owned(),
            Builtin::SubgroupId => "subgroup_id".to_owned(),
            Builtin::SubgroupCount => "subgroup_count".to_owned(),
            Builtin::SubgroupLane => "subgroup_lane".to_owned(),
        };
        self.preset(&name, &name, Ty::U32, |printer| printer.compute(builtin))
    }

    fn compute(&mut self, builtin: Builtin) -> Expr {
        let target = self.target;
        match builtin {
            Builtin::GlobalId(axis) => Expr::infix(self.group_start(axis), "+", self.builtin(Builtin::LocalId(axis))),
            Builtin::LocalId(axis) => Expr::loose(target.local_id(axis)),
            Builtin::GroupId(axis) => {
                Expr::loose(format!("kn_launch.first_group.{} + {}", letter(axis), target.dispatched_group(axis)))
            }
            Builtin::GroupSize(axis) => self.opaque(Ty::U32, Expr::tight(format!("${{number size:{}}}u", axis as u8))),
            Builtin::GroupCount(axis) => Expr::tight(format!("kn_launch.groups.{}", letter(axis))),
            Builtin::SubgroupSize => self.opaque(Ty::U32, Expr::tight(target.subgroup_size())),
            Builtin::SubgroupId => {
                Expr::infix(Expr::tight(target.local_index(self)), "/", self.builtin(Builtin::SubgroupSize))
            }
            Builtin::SubgroupLane => {
                Expr::infix(Expr::tight(target.local_index(self)), "%", self.builtin(Builtin::SubgroupSize))
            }
            Builtin::SubgroupCount => {
                let size = self.builtin(Builtin::SubgroupSize);
                Expr::loose(format!("(${{number threads}}u + {size} - 1u) / {size}"))
            }
        }
    }

    fn group_start(&mut self, axis: Axis) -> Expr {
        Expr::infix(self.builtin(Builtin::GroupId(axis)), "*", self.builtin(Builtin::GroupSize(axis)))
    }

    /// Ends the threads of a partial group that were not asked for. Their global id may have wrapped,
    /// so it cannot be the test.
    pub(super) fn leave_if_outside_grid(&mut self) {
        let start = self.group_start(Axis::X);
        let mut test = format!("{} >= kn_launch.threads.x - {start}", self.builtin(Builtin::LocalId(Axis::X)));
        for axis in [Axis::Y, Axis::Z] {
            let (number, letter, local) = (axis as u8, letter(axis), self.target.local_id(axis));
            let group = self.compute(Builtin::GroupId(axis));
            let left = format!("kn_launch.threads.{letter} - ({group}) * ${{number size:{number}}}u");
            test += &format!("${{if spans:{number}}}\n        || {local} >= {left}${{end}}");
        }
        for line in [&format!("if ({test}) {{"), "return;", "}"] {
            self.line(line.to_owned());
        }
    }
}

pub(in crate::back::gpu) fn letter(axis: Axis) -> char {
    match axis {
        Axis::X => 'x',
        Axis::Y => 'y',
        Axis::Z => 'z',
    }
}
