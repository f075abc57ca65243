//! Finds what carries handles, and what the fragments that flow into each other have in common.

use std::collections::{BTreeSet, HashMap};

use crate::ir::{Body, Format, FragmentOp, Memory, Native, Op, Role, Space, Stmt, Value, Variable};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Carrier {
    Value(Value),
    Variable(Variable),
    Array(Memory),
}

#[derive(Clone, Debug)]
pub(super) struct Class {
    pub format: Format,
    /// Those that its own fragments play.
    pub roles: BTreeSet<Role>,
    /// It, and all that `map` links it with, is in products only on the right.
    pub is_only_right: bool,
}

/// The literal zero is in no class.
pub(super) struct Classes(HashMap<Carrier, Class>);

/// Disjoint sets.
#[derive(Clone, Default)]
struct Sets(HashMap<Carrier, Carrier>);

impl Sets {
    fn root(&mut self, carrier: Carrier) -> Carrier {
        let path: Vec<Carrier> = std::iter::successors(Some(carrier), |child| self.0.get(child).copied()).collect();
        let (&root, children) = path.split_last().expect("a path has its start");
        self.0.extend(children.iter().map(|&child| (child, root)));
        root
    }

    fn join(&mut self, a: Carrier, b: Carrier) {
        let (a, b) = (self.root(a), self.root(b));
        if a != b {
            self.0.insert(a, b);
        }
    }
}

/// The carrier that a statement moves a number into, and those that it comes from.
pub(super) fn moved(body: &Body, stmt: &Stmt) -> Option<(Carrier, Vec<Carrier>)> {
    let array = |memory: Memory| matches!(body[memory].space, Space::Local { .. }).then_some(Carrier::Array(memory));
    Some(match *stmt {
        Stmt::Declare(variable, value) | Stmt::Set(variable, value) => {
            (Carrier::Variable(variable), vec![Carrier::Value(value)])
        }
        Stmt::Store { access, value, .. } => (array(access.memory)?, vec![Carrier::Value(value)]),
        Stmt::DeclareArray(memory) => (array(memory)?, Vec::new()),
        Stmt::Define(value) => match body[value].op {
            Op::Get(variable) => (Carrier::Value(value), vec![Carrier::Variable(variable)]),
            Op::Load(access) => (Carrier::Value(value), vec![array(access.memory)?]),
            Op::Select(_, a, b) => (Carrier::Value(value), vec![Carrier::Value(a), Carrier::Value(b)]),
            _ => return None,
        },
        _ => return None,
    })
}

impl Classes {
    pub fn of(body: &Body) -> Classes {
        let is_literal =
            |carrier: &Carrier| matches!(*carrier, Carrier::Value(value) if body.constant(value).is_some());
        let (mut sets, mut carriers) = (Sets::default(), Vec::new());
        let (mut formats, mut roles, mut mapped) = (Vec::new(), Vec::new(), Vec::new());
        let mut visit = |stmt: &Stmt| {
            if let Some((to, from)) = moved(body, stmt) {
                from.into_iter().filter(|from| !is_literal(from)).for_each(|from| sets.join(from, to));
                carriers.push(to);
            } else if let Stmt::Native { op: Native::Fragment(op), ref operands, ref results, .. } = *stmt {
                for (handle, format) in
                    op.handles(operands).into_iter().chain(op.result().map(|format| (results[0], Some(format))))
                {
                    formats.extend(format.map(|format| (Carrier::Value(handle), format)));
                    mapped.extend(format.is_none().then(|| [handle, results[0]].map(Carrier::Value)));
                }
                if matches!(op, FragmentOp::Multiply(_)) {
                    let handles = operands.iter().chain(results).map(|&handle| Carrier::Value(handle));
                    roles.extend(handles.zip([Role::Left, Role::Right, Role::Sum, Role::Sum]));
                }
            }
        };
        body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
        formats.retain(|entry| !is_literal(&entry.0));
        carriers.extend(formats.iter().map(|entry| entry.0));

        let mut linked = sets.clone();
        mapped.into_iter().filter(|pair| !is_literal(&pair[0])).for_each(|[from, to]| linked.join(from, to));
        let [own_roles, linked_roles] = [&mut sets, &mut linked].map(|sets| {
            let mut by_root = HashMap::<Carrier, BTreeSet<Role>>::new();
            roles.iter().for_each(|&(carrier, role)| _ = by_root.entry(sets.root(carrier)).or_default().insert(role));
            by_root
        });
        let formats: HashMap<Carrier, Format> =
            formats.into_iter().map(|(carrier, format)| (sets.root(carrier), format)).collect();
        let classes = carriers.into_iter().filter_map(|carrier| {
            let root = sets.root(carrier);
            let (format, roles) = (*formats.get(&root)?, own_roles.get(&root).cloned().unwrap_or_default());
            let is_only_right =
                linked_roles.get(&linked.root(carrier)).is_some_and(|roles| roles.iter().eq(&[Role::Right]));
            Some((carrier, Class { format, roles, is_only_right }))
        });
        Classes(classes.collect())
    }

    pub fn get(&self, carrier: Carrier) -> Option<&Class> {
        self.0.get(&carrier)
    }

    /// The class of the handles that a statement moves.
    pub fn moved_by(&self, body: &Body, stmt: &Stmt) -> Option<&Class> {
        self.get(moved(body, stmt)?.0)
    }
}
