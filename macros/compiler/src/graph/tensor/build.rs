//! Builds nodes. Equal work is built once, and a few identities keep gradients small.

use super::*;
use crate::ir::Ty;

impl Graph {
    pub fn dim(&mut self, name: &str, size: Extent) -> Dim {
        self.dims.push(DimInfo { name: name.to_owned(), size });
        Dim(self.dims.len() as u32 - 1)
    }

    /// Another dimension of the same size.
    pub fn copy_dim(&mut self, dim: Dim, name: &str) -> Dim {
        let size = self.len(dim);
        self.dim(name, Extent::Computed(size))
    }

    /// Gives a node the user's name for it, unless it has one.
    pub fn name(&mut self, node: Node, name: &str) {
        self.nodes[node.index()].name.get_or_insert_with(|| name.to_owned());
    }

    /// Adds a node, or finds it added already.
    pub fn node(&mut self, op: Op, operands: &[Node], prim: Prim, dims: Vec<Dim>) -> Node {
        let inputs = || operands.iter().map(|&operand| &self[operand]);
        let can_fault = self.faults_itself(&op, operands);
        let inherited = inputs().map(|input| input.exposure).max().unwrap_or(0);
        let exposure = match op {
            Op::Select => inherited.min(self.depth).max(self[operands[0]].exposure),
            _ if can_fault => inherited.max(self.depth),
            _ => inherited,
        };
        let in_memory = matches!(op, Op::Tensor(_) | Op::Keep(_) | Op::Scatter(..) | Op::Entry(_) | Op::Output(_));
        let data = in_memory || matches!(op, Op::Reduce(..) | Op::Scan { .. }) || inputs().any(|input| input.data);
        // A reduction that no branch encloses has a stage of its own, so its faults are not its users'.
        let has_stage = match &op {
            Op::Reduce(_, over) => exposure == 0 && !self.is_unrolled(over),
            Op::Scan { .. } => exposure == 0,
            _ => in_memory,
        };
        let faults = !has_stage && (can_fault || inputs().any(|input| input.faults));
        let is_unique = matches!(op, Op::Keep(_) | Op::Entry(_) | Op::Mark(Rule::Variable));
        let node = Node(self.nodes.len() as u32);
        if !is_unique {
            let known = *self.known.entry((op.clone(), operands.to_vec(), prim, exposure)).or_insert(node);
            if known != node {
                return known;
            }
        }
        let (operands, depth, span) = (operands.to_vec(), self.depth, self.span);
        let (element, name, on_chip) = (None, None, false);
        let info = NodeInfo {
            op,
            operands,
            prim,
            dims,
            element,
            has_stage,
            on_chip,
            skips_padding: false,
            data,
            faults,
            exposure,
            depth,
            name,
            span,
        };
        self.nodes.push(info);
        node
    }

    /// The node for another result of the same call, if there is one.
    pub fn sibling(&self, call: Node, callee: usize, result: usize) -> Option<Node> {
        let (info, prim) = (&self[call], self.callees[callee].results[result]);
        self.known.get(&(Op::Call { callee, result }, info.operands.clone(), prim, info.exposure)).copied()
    }

    /// The operation may fault even if none of its operands does.
    pub fn faults_itself(&self, op: &Op, operands: &[Node]) -> bool {
        match *op {
            Op::Gather(_) => true,
            Op::Call { callee, .. } => self.callees[callee].faults,
            Op::Binary(Binary::Div | Binary::Rem) => {
                let is_safe = self.literal(operands[1]).is_some_and(|bits| (1..1 << 31).contains(&bits));
                self[operands[0]].prim.is_integer() && !is_safe
            }
            _ => false,
        }
    }

    /// Adds a node that lies in memory.
    pub fn resident(&mut self, op: Op, operands: &[Node], element: Prim, axes: Vec<Dim>) -> Node {
        let node = self.node(op, operands, wide(element), axes);
        self.nodes[node.index()].element = Some(element);
        node
    }

    /// The value in the tensor of the parameter `home` or in a new one, with exactly this layout.
    pub fn keep(&mut self, value: Node, element: Prim, axes: &[Dim], home: Option<usize>) -> Node {
        if self.lies_as(value, element, axes) && self.home(value) == home {
            return value;
        }
        // Storing rounds, so a cast to the same type before it would be repeated work.
        let rounds = self[value].op == Op::Cast(element) && self[self[value].operands[0]].prim == wide(element);
        let value = if rounds { self[value].operands[0] } else { value };
        self.resident(Op::Keep(home), &[value], element, axes.to_vec())
    }

    pub fn lies_as(&self, value: Node, element: Prim, axes: &[Dim]) -> bool {
        self[value].element == Some(element) && self[value].dims == axes
    }

    pub fn scatter(&mut self, base: Node, dim: Dim, ids: Node, values: Node, how: Scattering) -> Node {
        let element = self[base].element.expect("a scatter's base lies in memory");
        self.resident(Op::Scatter(dim, how), &[base, ids, values], element, self[base].dims.clone())
    }

    pub fn elementwise(&mut self, op: Op, operands: &[Node], prim: Prim) -> Node {
        let dims = lined_up(operands.iter().map(|&operand| &self[operand].dims[..]));
        self.node(op, operands, prim, dims)
    }

    pub fn constant(&mut self, prim: Prim, bits: u64) -> Node {
        self.node(Op::Const(bits), &[], prim, Vec::new())
    }

    pub fn u32(&mut self, number: u32) -> Node {
        self.constant(Prim::U32, number.into())
    }

    pub fn float(&mut self, prim: Prim, number: f64) -> Node {
        self.constant(prim, float_bits(prim, number))
    }

    pub fn zero(&mut self, prim: Prim) -> Node {
        self.constant(prim, 0)
    }

    pub fn is_one(&self, node: Node) -> bool {
        let prim = self[node].prim;
        self.literal(node) == Some(if prim.is_float() { float_bits(prim, 1.0) } else { 1 })
    }

    pub fn len(&mut self, dim: Dim) -> Node {
        match self.fixed_size(dim) {
            Some(size) => self.u32(size),
            None => self.node(Op::Len(self.original(dim)), &[], Prim::U32, Vec::new()),
        }
    }

    /// How many elements these dimensions span.
    pub fn count(&mut self, dims: &[Dim], prim: Prim) -> Node {
        let mut count = if prim.is_float() { self.float(prim, 1.0) } else { self.constant(prim, 1) };
        for &dim in dims {
            let len = self.len(dim);
            let len = self.cast(len, prim);
            count = self.mul(count, len);
        }
        count
    }

    pub fn position(&mut self, dim: Dim) -> Node {
        self.node(Op::Index(dim), &[], Prim::U32, vec![dim])
    }

    pub fn neg(&mut self, a: Node) -> Node {
        if self[a].op == Op::Neg { self[a].operands[0] } else { self.elementwise(Op::Neg, &[a], self[a].prim) }
    }

    pub fn not(&mut self, a: Node) -> Node {
        if self[a].op == Op::Not { self[a].operands[0] } else { self.elementwise(Op::Not, &[a], self[a].prim) }
    }

    pub fn binary(&mut self, op: Binary, a: Node, b: Node) -> Node {
        let prim = self[a].prim;
        // Adding a float zero changes the sign of a negative one.
        let is_nothing = |node| prim.is_integer() && self.literal(node) == Some(0);
        match op {
            Binary::Mul | Binary::Div if self.is_one(b) => a,
            Binary::Mul if self.is_one(a) => b,
            Binary::Add | Binary::Sub if is_nothing(b) => a,
            Binary::Add if is_nothing(a) => b,
            _ => self.elementwise(Op::Binary(op), &[a, b], prim),
        }
    }

    pub fn add(&mut self, a: Node, b: Node) -> Node {
        self.binary(Binary::Add, a, b)
    }

    pub fn sub(&mut self, a: Node, b: Node) -> Node {
        self.binary(Binary::Sub, a, b)
    }

    pub fn mul(&mut self, a: Node, b: Node) -> Node {
        self.binary(Binary::Mul, a, b)
    }

    /// `a * b`, or `b * a` if that has been built already.
    pub fn mul_either_way(&mut self, a: Node, b: Node) -> Node {
        let swapped = self.known.get(&(Op::Binary(Binary::Mul), vec![b, a], self[a].prim, 0)).copied();
        swapped.unwrap_or_else(|| self.mul(a, b))
    }

    pub fn div(&mut self, a: Node, b: Node) -> Node {
        self.binary(Binary::Div, a, b)
    }

    pub fn compare(&mut self, op: Compare, a: Node, b: Node) -> Node {
        self.elementwise(Op::Compare(op), &[a, b], Prim::Bool)
    }

    /// `a && b`, which computes `b` only where `a` holds.
    pub fn and(&mut self, a: Node, b: Node) -> Node {
        if !self[b].faults {
            return self.binary(Binary::And, a, b);
        }
        let no = self.constant(Prim::Bool, 0);
        self.select(a, b, no)
    }

    /// `a || b`, which computes `b` only where `a` does not hold.
    pub fn or(&mut self, a: Node, b: Node) -> Node {
        if !self[b].faults {
            return self.binary(Binary::Or, a, b);
        }
        let yes = self.constant(Prim::Bool, 1);
        self.select(a, yes, b)
    }

    pub fn select(&mut self, condition: Node, then: Node, otherwise: Node) -> Node {
        self.elementwise(Op::Select, &[condition, then, otherwise], self[then].prim)
    }

    pub fn cast(&mut self, a: Node, to: Prim) -> Node {
        let is_exact = self[a].prim == to || self[a].op == Op::Cast(to) || self[a].element == Some(to);
        if is_exact { a } else { self.elementwise(Op::Cast(to), &[a], wide(to)) }
    }

    pub fn call(&mut self, callee: usize, result: usize, arguments: &[Node]) -> Node {
        self.elementwise(Op::Call { callee, result }, arguments, self.callees[callee].results[result])
    }

    /// Calls a method of the first argument's type that is known to exist.
    pub fn apply(&mut self, name: &str, arguments: &[Node]) -> Node {
        let callee = self.method(self[arguments[0]].prim, name, arguments).expect("the type has this method");
        self.call(callee, 0, arguments)
    }

    pub fn mark(&mut self, rule: Rule, operands: &[Node], dims: Vec<Dim>) -> Node {
        self.node(Op::Mark(rule), operands, self[operands[0]].prim, dims)
    }

    pub fn rename(&mut self, source: Node, pairs: &[(Dim, Dim)]) -> Node {
        let info = &self[source];
        if let Op::Rename(earlier) = &info.op {
            let inner = info.operands[0];
            let both = self[inner].dims.iter().map(|&dim| (dim, renamed(renamed(dim, earlier), pairs)));
            return self.rename(inner, &both.collect::<Vec<_>>());
        }
        let dims: Vec<Dim> = info.dims.iter().map(|&dim| renamed(dim, pairs)).collect();
        let mut pairs: Vec<_> = info.dims.iter().copied().zip(dims.clone()).filter(|pair| pair.0 != pair.1).collect();
        pairs.sort();
        if pairs.is_empty() { source } else { self.node(Op::Rename(pairs), &[source], info.prim, dims) }
    }

    pub fn gather(&mut self, source: Node, dim: Dim, ids: Node) -> Node {
        let dims = gathered_dims(&self[source].dims, dim, &self[ids].dims);
        self.node(Op::Gather(dim), &[source, ids], self[source].prim, dims)
    }

    pub fn reduce(&mut self, how: Reduction, source: Node, over: &[Dim]) -> Node {
        let prim = self[source].prim;
        let (mut present, absent): (Vec<Dim>, Vec<Dim>) = over.iter().partition(|dim| self[source].dims.contains(dim));
        // The only literal of a type parameter that is not a float is zero, so it cannot count.
        let can_count = !matches!(prim, Prim::Wide(param) if !self.type_params[usize::from(param)].float);
        if how != Reduction::Sum || !can_count {
            present.extend(&absent);
        } else if !absent.is_empty() {
            let (sum, count) = (self.sum(source, &present), self.count(&absent, prim));
            return self.mul(sum, count);
        }
        if present.is_empty() {
            return source;
        }
        present.sort();
        let dims = without(&self[source].dims, &present);
        self.node(Op::Reduce(how, present), &[source], prim, dims)
    }

    pub fn sum(&mut self, source: Node, over: &[Dim]) -> Node {
        self.reduce(Reduction::Sum, source, over)
    }

    pub fn any(&mut self, truths: Node, over: &[Dim]) -> Node {
        let (bits, zero) = (self.cast(truths, Prim::U32), self.u32(0));
        let most = self.reduce(Reduction::Max, bits, over);
        self.compare(Compare::Ne, most, zero)
    }

    pub fn scan(&mut self, operands: &[Node], dim: Dim, reverse: bool) -> Node {
        let dims = operands.iter().fold(Vec::new(), |dims, &operand| union(&dims, &self[operand].dims));
        self.node(Op::Scan { dim, reverse }, operands, self[operands[0]].prim, union(&dims, &[dim]))
    }
}

fn float_bits(prim: Prim, number: f64) -> u64 {
    if prim.ty() == Ty::F32 { (number as f32).to_bits().into() } else { number.to_bits() }
}
