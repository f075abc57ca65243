//! Bodies that use shared memory, barriers and group totals, under conditions that whole groups share.

use super::Writer;
use super::expression::convert;
use super::number::{Ty, U32};

impl Writer {
    pub(super) fn group_body(&mut self, size: usize) -> String {
        let mut uniform = vec!["n".to_owned(), "(group_id() as u32)".to_owned(), "words[group_id()]".to_owned()];
        let steps: String = (0..4).map(|_| self.group_step(size, &mut uniform, None, 2)).collect();
        format!("let mut tile = shared::<[u32; {size}]>();\n{steps}")
    }

    /// `uniform` lists `u32`s that are the same in the whole group, and `label` names a loop around this.
    fn group_step(&mut self, size: usize, uniform: &mut Vec<String>, label: Option<&str>, nesting: usize) -> String {
        let shared = self.random.pick(uniform);
        match self.random.below(if nesting == 0 { 8 } else { 12 }) {
            0 | 1 => {
                let (value, from) = (self.expression(U32, 1), self.index(size, 1));
                let result = self.keep("seen", U32);
                format!("tile[local_id()] = {value};\nbarrier();\nlet seen = tile[{from}];\nbarrier();\n{result}")
            }
            2..5 => self.total(uniform),
            5 => {
                let keyword = self.random.pick(&["break", "continue"]);
                label.map(|label| format!("if {shared} % 3 == 0 {{ {keyword} {label}; }}\n")).unwrap_or_default()
            }
            6 | 7 => self.statements(2, 1),
            8 => {
                let condition = format!("{shared} % 2 == {}", self.random.below(2));
                let [then, otherwise] = [(); 2].map(|()| self.group_block(size, uniform.clone(), label, nesting));
                format!("if {condition} {{\n{then}}} else {{\n{otherwise}}}\n")
            }
            choice => {
                let (label, turn) = (self.name("'g"), self.name("turn"));
                let inner = uniform.iter().cloned().chain([turn.clone()]).collect();
                let body = self.group_block(size, inner, Some(&label), nesting);
                if choice == 9 {
                    format!("let mut {turn} = {shared} % 8;\n{label}: while {turn} > 0 {{\n{turn} /= 2;\n{body}}}\n")
                } else {
                    format!("{label}: for {turn} in 0..{shared} % 3 + 1 {{\n{body}}}\n")
                }
            }
        }
    }

    fn group_block(&mut self, size: usize, mut uniform: Vec<String>, label: Option<&str>, nesting: usize) -> String {
        self.scoped(|writer| (0..2).map(|_| writer.group_step(size, &mut uniform, label, nesting - 1)).collect())
    }

    fn total(&mut self, uniform: &mut Vec<String>) -> String {
        let name = self.name("total");
        let ty = Some(self.ty()).filter(|ty| *ty == Ty::Bool || ty.bits() >= 32).unwrap_or(U32);
        let (function, value) = match ty {
            Ty::Bool => (self.random.pick(&["any", "all"]), self.condition(1)),
            Ty::Float(_) => (self.random.pick(&["sum", "min", "max", "prefix_sum"]), self.quarters(ty, 1)),
            _ => (self.random.pick(&["sum", "min", "max", "prefix_sum"]), self.expression(ty, 1)),
        };
        if function != "prefix_sum" {
            uniform.push(convert(&name, ty, U32));
        }
        format!("let {name} = group_{function}({value});\n{}", self.keep(&name, ty))
    }

    /// Records a number, and lets later statements use it.
    fn keep(&mut self, value: &str, ty: Ty) -> String {
        let record = self.record(ty, value);
        format!("{record}let {} = {value};\n", self.fresh(ty, false))
    }
}
