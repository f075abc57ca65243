//! Pointers into the structs or vectors of an array.
//!
//! The root of such a pointer is the field, with the index in its text, as in `points[at].weights`. A pointer variable
//! *roams* if it is given several indices, or lives longer than its index. It then keeps them in variables of its own.

use std::rc::Rc;

use super::memory::Root;
use super::types::Type;
use super::value::{Known, Value};
use super::{Id, Line, Translator};

/// What stands outside and inside the brackets, in turn.
fn parts(root: &Root) -> impl Iterator<Item = &str> {
    root.text.split(['[', ']'])
}

fn indices(root: &Root) -> impl Iterator<Item = &str> {
    parts(root).skip(1).step_by(2)
}

fn with_indices(root: &Root, roams: bool, mut index: impl FnMut(&str) -> String) -> Rc<Root> {
    let text = parts(root)
        .enumerate()
        .map(|(at, part)| if at % 2 == 0 { part.to_owned() } else { format!("[{}]", index(part)) });
    Rc::new(Root { text: text.collect(), roams, ..root.clone() })
}

impl Translator<'_> {
    /// The target of a pointer variable that is first given this one.
    pub fn first_target(&mut self, variable: &Root, root: &Rc<Root>) -> Rc<Root> {
        let depth = |name: &str| {
            let at = self.body.live.iter().rposition(|live| live == name)?;
            Some(self.body.blocks.partition_point(|&start| start <= at))
        };
        let mut names =
            indices(root).flat_map(|index| index.split(|letter: char| !letter.is_alphanumeric() && letter != '_'));
        let outlasts = variable.fixed.is_none() && names.any(|name| depth(name) > depth(&variable.text));
        if !outlasts && !self.facts.roaming.contains(&variable.id) || !root.text.contains('[') {
            return root.clone();
        }
        with_indices(root, true, |_| {
            let name = self.lasting_name(&format!("{}_at", variable.text));
            self.body.head.push(Line(format!("let mut {name} = 0usize;"), self.at));
            name
        })
    }

    /// Moves a pointer variable to the same field of another element, and says whether that is what it is given.
    pub fn roam(&mut self, variable: &Root, target: &Root, root: &Root) -> bool {
        if target.shape != root.shape || !parts(target).step_by(2).eq(parts(root).step_by(2)) {
            return false;
        } else if !target.roams {
            // The file is then translated again.
            let is_named = variable.id != Id::TEMPORARY;
            self.facts.roaming.extend(is_named.then_some(variable.id));
            return is_named;
        }
        indices(target).zip(indices(root)).for_each(|(own, index)| self.line(format!("{own} = {index};")));
        true
    }

    /// A pointer variable's target as it is now.
    pub fn present(&mut self, target: Rc<Root>) -> Rc<Root> {
        if !target.roams {
            return target;
        }
        with_indices(&target, false, |index| self.spill(Value::new(index, Type::Offset, Known::Nothing), "at").text)
    }
}
