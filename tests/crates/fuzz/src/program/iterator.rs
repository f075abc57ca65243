//! Short iterators, and the expressions that consume them.

use super::ROW;
use super::Writer;
use super::expression::convert;
use super::number::{Ty, U32};

impl Writer {
    /// An iterator of a few numbers, and their type. It borrows no variable.
    pub(super) fn iterator(&mut self, depth: usize) -> (String, Ty) {
        let (mut text, mut ty) = self.source();
        for _ in 0..self.random.below(3).saturating_sub(self.random.below(2)) {
            let to = self.ty();
            text += &match self.random.below(6) {
                0 => {
                    let from = std::mem::replace(&mut ty, to);
                    format!(".map({})", self.closure(&[from], to, depth))
                }
                1 => {
                    let from = std::mem::replace(&mut ty, U32);
                    format!(".enumerate().map(|(i, item)| i as u32 * 5 ^ {})", convert("item", from, U32))
                }
                2 => {
                    let (other, other_ty) = self.source();
                    let (a, b) = (convert("a", std::mem::replace(&mut ty, U32), U32), convert("b", other_ty, U32));
                    format!(".zip({other}).map(|(a, b)| {a} * 3 - {b})")
                }
                3 => {
                    let method = self.random.pick(&["filter", "filter", "take_while", "skip_while"]);
                    format!(".{method}(|&item| {})", convert("item", ty, Ty::Bool))
                }
                4 => {
                    let (other, other_ty) = self.source();
                    format!(".chain({other}.map(|item| {}))", convert("item", other_ty, ty))
                }
                _ => format!(".{}({})", self.random.pick(&["skip", "take"]), 1 + self.random.below(2)),
            };
        }
        (text, ty)
    }

    fn source(&mut self) -> (String, Ty) {
        let reverse = if self.random.one_in(3) { ".rev()" } else { "" };
        match self.random.below(6) {
            0 if self.scope.has_inputs => {
                let end = self.index(ROW + 1, 0);
                return (format!("words[at..at + {ROW}][..{end}].iter(){reverse}.map(|word| *word)"), U32);
            }
            1 | 2 => {
                if let Some(array) = self.place(|place| place.len.is_some()) {
                    return (format!("{}.into_iter(){reverse}", array.path), array.ty);
                }
            }
            _ => {}
        }
        let ty = self.integer_ty();
        let count = self.expression(U32, 0);
        let range = self.random.pick(&["..", "..", "..="]);
        let step =
            if self.random.one_in(3) { format!(".step_by({})", 2 + self.random.below(2)) } else { String::new() };
        // A range that saturates ends at the very top of its type.
        let ends = match self.random.below(3) {
            0 => format!("0{range}({count} % 4) as {ty}"),
            1 => format!("{ty}::MAX - ({count} % 4) as {ty}{range}{ty}::MAX"),
            _ => {
                let start = self.expression(ty, 0);
                format!("{start}{range}{start}.saturating_add(({count} % 4) as {ty})")
            }
        };
        (format!("({ends}){reverse}{step}"), ty)
    }

    /// It captures only what never changes, so it may be called at any later point.
    pub(super) fn closure(&mut self, params: &[Ty], result: Ty, depth: usize) -> String {
        self.scoped(|writer| {
            let constants = std::mem::take(&mut writer.scope.places).into_iter().filter(|place| !place.may_change);
            (writer.scope.places, writer.scope.choices) = (constants.collect(), Vec::new());
            writer.frozen(|writer| {
                let params: Vec<_> = params.iter().map(|&ty| format!("{}: {ty}", writer.fresh(ty, false))).collect();
                format!("|{}| {}", params.join(", "), writer.expression(result, depth))
            })
        })
    }

    pub(super) fn reduction(&mut self, ty: Ty, depth: usize) -> String {
        let (items, item_ty) = self.iterator(depth);
        if ty.is_integer() && self.random.one_in(2) {
            return format!("{items}.map(|item| {}).sum::<{ty}>()", convert("item", item_ty, ty));
        }
        if ty == Ty::Bool {
            return format!("{items}.{}({})", self.random.pick(&["any", "all"]), self.closure(&[item_ty], ty, depth));
        }
        let first = self.expression(ty, 0);
        if ty.is_integer() && self.random.one_in(3) {
            let method = self.random.pick(&["min", "max", "last", "next"]);
            return format!("{items}.map(|item| {}).{method}().unwrap_or({first})", convert("item", item_ty, ty));
        }
        self.frozen(|writer| {
            let (total, item) = (writer.fresh(ty, false), writer.fresh(item_ty, false));
            let step = writer.expression(ty, depth);
            let mixed = if ty.is_integer() {
                format!("{total} * 3 + {} ^ ", convert(&item, item_ty, ty))
            } else {
                String::new()
            };
            format!("{items}.fold({first}, |{total}, {item}| {mixed}{step})")
        })
    }
}
