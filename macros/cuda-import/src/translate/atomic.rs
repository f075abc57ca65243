//! Atomic functions. An array that one of them touches is atomic throughout.

use super::Translator;
use super::memory::{Shape, Space};
use super::types::Type;
use super::value::{Known, Value};
use crate::Result;
use crate::syntax::Scalar::*;

impl Translator<'_> {
    /// `operation` is what follows `atomic` in the name.
    pub fn atomic(&mut self, operation: &str, arguments: Vec<Value>) -> Result<Value> {
        let Some((pointer, operands)) =
            arguments.split_first().filter(|_| arguments.len() == 2 + usize::from(operation == "CAS"))
        else {
            return self.fail(format!("`atomic{operation}` has the wrong number of arguments"));
        };
        let place = self.dereference(pointer.clone())?;
        let (root, has_atomics) = (place.root.clone(), |scalar: &_| [I32, U32, I64, U64, F32, F64].contains(scalar));
        let types = place.ty.scalar().filter(has_atomics).zip(root.element.scalar().filter(has_atomics));
        let is_whole = root.space >= Space::Tensor && root.shape != Shape::Single && !root.text.contains('[');
        let Some((ty, stored)) = types.filter(|(ty, stored)| ty.bytes() == stored.bytes() && is_whole) else {
            return self.fail(
                "an atomic needs a parameter or shared memory that holds numbers of 32 or 64 bits, or vectors of them",
            );
        };
        if ty.is_float() && !["Add", "Sub", "Exch"].contains(&operation) {
            return self.fail(format!("there is no `atomic{operation}` for floats"));
        }
        self.facts.atomic.insert(root.id);
        self.touch(&root)?;
        let operands: Result<Vec<Value>> =
            operands.iter().map(|operand| self.convert(operand.clone(), &Type::Scalar(ty))).collect();
        let (operands, atomic) = (operands?, self.pin(place).text());
        let old = Value::new(self.local_name("old"), Type::Scalar(stored), Known::Invariant);
        let call = match operation {
            "CAS" => {
                let [expected, new] = [0, 1].map(|at| operands[at].clone().reinterpret(stored).text);
                Some(format!("match {atomic}.compare_exchange({expected}, {new}) {{ Ok(old) | Err(old) => old }}"))
            }
            "Exch" => Some(format!("{atomic}.swap({})", operands[0].clone().reinterpret(stored).text)),
            "Inc" | "Dec" => None,
            _ => (ty == stored).then(|| format!("{atomic}.fetch_{}({})", operation.to_lowercase(), operands[0].bare())),
        };
        if let Some(call) = call {
            self.line(format!("let {} = {call};", old.text));
            return Ok(old.reinterpret(ty));
        }
        let (operand, seen) = (self.spill(operands[0].clone(), "operand"), old.clone().reinterpret(ty));
        let (zero, one) = (Type::Scalar(ty).zero(), Value::integer(1, I32).convert(ty));
        let new = match operation {
            "Inc" => seen.operate(">=", &operand).choose(&zero, &seen.operate("+", &one)),
            "Dec" => seen
                .operate("==", &zero)
                .operate("||", &seen.operate(">", &operand))
                .choose(&operand, &seen.operate("-", &one)),
            "Min" => seen.operate("<", &operand).choose(&seen, &operand),
            "Max" => seen.operate(">", &operand).choose(&seen, &operand),
            "Add" => seen.operate("+", &operand),
            "Sub" => seen.operate("-", &operand),
            "And" => seen.operate("&", &operand),
            "Or" => seen.operate("|", &operand),
            _ => seen.operate("^", &operand),
        };
        let (name, other) = (&old.text, self.local_name("other"));
        self.line(format!("let mut {name} = {atomic}.load();"));
        self.line(format!(
            "while let Err({other}) = {atomic}.compare_exchange({name}, {}) {{",
            new.reinterpret(stored).text
        ));
        self.line(format!("{name} = {other};"));
        self.line("}");
        Ok(seen)
    }
}
