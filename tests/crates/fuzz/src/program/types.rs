//! The types of a program's kernel module, with their methods, operators and traits, and the expressions that use them.

use super::expression::convert;
use super::number::{Ty, U32};
use super::{Callee, Writer};

/// A method of `Pair`, and how it takes `self`.
#[derive(Clone)]
pub(super) struct Method {
    receiver: &'static str,
    callee: Callee,
}

/// What the module has declared so far.
#[derive(Default)]
pub(super) struct Declared {
    /// The types of the fields of each variant of `Choice`. Those at odd positions have braces.
    variants: Vec<Vec<Ty>>,
    methods: Vec<Method>,
    has_operators: bool,
    has_trait: bool,
}

impl Writer {
    pub(super) fn types(&mut self) -> String {
        let (a, b) = (self.types[3], self.types[4]);
        let variants = Vec::from_iter(
            (0..2 + self.random.below(3)).map(|_| Vec::from_iter((0..self.random.below(3)).map(|_| self.ty()))),
        );
        let listed =
            variants.iter().enumerate().map(|(at, fields)| variant(at, fields.iter().map(Ty::to_string)) + ", ");
        let mut text = format!(
            "#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]\npub struct Pair {{ pub a: {a}, pub b: [{b}; 2] }}\n\
             #[derive(Clone, Copy, PartialEq, PartialOrd)]\npub enum Choice {{ {}Both(Pair) }}\n",
            listed.collect::<String>()
        );
        self.declared.variants = variants;
        (0..1 + self.random.below(2)).for_each(|_| text += &self.method());
        text + &self.operators() + &self.traits()
    }

    /// Writes the body of a function, in which the fields of each of `pairs` are places.
    fn with_pairs(&mut self, pairs: &[(&str, bool)], write: impl FnOnce(&mut Self) -> String) -> String {
        self.scoped(|writer| {
            for &(name, mutable) in pairs {
                writer.bind(&format!("{name}.a"), writer.types[3], mutable);
                writer.bind_any(&format!("{name}.b"), writer.types[4], Some(2), mutable);
            }
            write(writer)
        })
    }

    fn method(&mut self) -> String {
        let receiver = self.random.pick(&["&self", "mut self", "&mut self"]);
        let callee = Callee { name: self.name("m"), params: vec![self.ty()], changes: None, result: self.ty() };
        let own = if receiver == "mut self" { "self" } else { "(*self)" };
        let text = self.with_pairs(&[(own, receiver != "&self")], |writer| {
            let (Callee { name, params, result, .. }, param) = (&callee, writer.fresh(callee.params[0], false));
            writer.scope.returns = Some(Some(*result));
            let (body, last) = (writer.statements(1, 0), writer.loose(*result, 1));
            format!(
                "impl Pair {{\npub fn {name}({receiver}, {param}: {}) -> {result} {{\n{body}{last}\n}}\n}}\n",
                params[0]
            )
        });
        self.declared.methods.push(Method { receiver, callee });
        text
    }

    fn operators(&mut self) -> String {
        let (a, b) = (self.types[3], self.types[4]);
        let [sum, product] = [&[("self", false), ("other", false)][..], &[("self", false)]].map(|pairs| {
            self.with_pairs(pairs, |writer| {
                pairs.get(1).is_none().then(|| writer.bind("other", U32, false));
                writer.pair_literal(1)
            })
        });
        self.declared.has_operators = true;
        format!(
            "impl std::ops::Add for Pair {{ type Output = Self; fn add(self, other: Self) -> Self {{ {sum} }} }}\n\
             impl std::ops::Mul<u32> for Pair {{ type Output = Pair; fn mul(self, other: u32) -> Self::Output {{ {product} }} }}\n\
             impl std::ops::AddAssign<&Pair> for Pair {{ fn add_assign(&mut self, other: &Pair) {{ *self = *other + *self; }} }}\n\
             impl std::ops::Index<bool> for Pair {{ type Output = {b}; fn index(&self, i: bool) -> &{b} {{ &self.b[i as usize] }} }}\n\
             impl std::ops::IndexMut<bool> for Pair {{ fn index_mut(&mut self, i: bool) -> &mut {b} {{ if i {{ &mut self.b[1] }} else {{ &mut self.b[0] }} }} }}\n\
             impl From<{a}> for Pair {{ fn from(a: {a}) -> Pair {{ Pair {{ a, ..Default::default() }} }} }}\n"
        )
    }

    fn traits(&mut self) -> String {
        let (a, [first, second]) = (self.types[3], [0, 1].map(|_| U32.bare_literal(&mut self.random)));
        let weighed = self.scoped(|writer| {
            ["x", "Self::WEIGHT", "self.value()"].iter().for_each(|name| writer.bind(name, U32, false));
            writer.expression(U32, 2)
        });
        let of_pair = self.with_pairs(&[("(*self)", false)], |writer| writer.expression(U32, 1));
        let (of_choice, of_number) = (self.arms("*self", 1, U32), convert("(*self)", a, U32));
        self.declared.has_trait = true;
        format!(
            "pub trait Probe {{ const WEIGHT: u32 = {first}; fn value(&self) -> u32; fn weighed(&self, x: u32) -> u32 {{ {weighed} }} }}\n\
             impl Probe for Pair {{ const WEIGHT: u32 = {second}; fn value(&self) -> u32 {{ {of_pair} }} }}\n\
             impl Probe for Choice {{ fn value(&self) -> u32 {{ {of_choice} }} }}\n\
             impl Probe for {a} {{ fn value(&self) -> u32 {{ {of_number} }} fn weighed(&self, x: u32) -> u32 {{ x ^ self.value() }} }}\n\
             pub struct All<'a, P>(pub &'a [P]);\n\
             impl<P: Probe> Probe for All<'_, P> {{\nconst WEIGHT: u32 = P::WEIGHT / 2;\n\
             fn value(&self) -> u32 {{ self.0.iter().fold(1, |all, each| each.weighed(all)) }} }}\n\
             pub fn probe<P: Probe>(probed: &P, x: u32) -> u32 {{ probed.weighed(x) ^ P::WEIGHT }}\n"
        )
    }

    fn pair_literal(&mut self, depth: usize) -> String {
        let (a, b) = (self.types[3], self.types[4]);
        format!("Pair {{ b: [{}, {}], a: {} }}", self.loose(b, depth), self.loose(b, 0), self.loose(a, depth))
    }

    /// A variable that holds a `Pair`.
    fn pair_place(&mut self, mutable: bool) -> Option<String> {
        let place = self.place(|place| place.path.ends_with(".a") && (place.mutable || !mutable))?;
        place.path.strip_suffix(".a").map(str::to_owned)
    }

    pub(super) fn pair(&mut self, depth: usize) -> String {
        match (self.random.below(if self.declared.has_operators && depth > 0 { 7 } else { 3 }), self.pair_place(false))
        {
            (0 | 1, Some(place)) => place,
            (3 | 4, _) => format!("({} + {})", self.pair(depth - 1), self.pair(0)),
            (5, _) => format!("({} * {})", self.pair(depth - 1), self.loose(U32, 0)),
            (6, _) => format!("Pair::from({})", self.expression(self.types[3], depth - 1)),
            _ => format!("({})", self.pair_literal(0)),
        }
    }

    pub(super) fn choice(&mut self, depth: usize) -> String {
        let position = self.random.below(self.declared.variants.len() + 1);
        match (
            self.random.below(3),
            self.random.pick_if_any(&self.scope.choices),
            self.declared.variants.get(position).cloned(),
        ) {
            (0, Some((place, _)), _) => place,
            (_, _, _) if depth > 0 => {
                format!("(if {} {{ {} }} else {{ {} }})", self.condition(0), self.choice(depth - 1), self.choice(0))
            }
            (_, _, Some(fields)) => {
                format!("(Choice::{})", variant(position, fields.into_iter().map(|ty| self.loose(ty, 0))))
            }
            (_, _, None) => format!("Choice::Both({})", self.pair(0)),
        }
    }

    /// A `match` on a `Choice`.
    fn arms(&mut self, subject: &str, depth: usize, ty: Ty) -> String {
        let mut arms = String::new();
        for (position, fields) in self.declared.variants.clone().into_iter().enumerate() {
            arms += &self.scoped(|writer| {
                let field = |ty: Ty| {
                    if ty.is_integer() && writer.random.one_in(5) {
                        ty.pattern(&mut writer.random)
                    } else {
                        writer.fresh(ty, false)
                    }
                };
                let pattern = variant(position, fields.into_iter().map(field));
                let guard =
                    writer.random.one_in(5).then(|| format!(" if {}", writer.frozen(|writer| writer.condition(0))));
                format!("Choice::{pattern}{} => {},\n", guard.unwrap_or_default(), writer.expression(ty, depth))
            });
        }
        let name = self.name("pair");
        let both = self.with_pairs(&[(&name, false)], |writer| writer.expression(ty, depth));
        format!("match {subject} {{\n{arms}Choice::Both({name}) => {both},\n_ => {},\n}}", self.loose(ty, 0))
    }

    /// An expression that uses the module's types.
    pub(super) fn with_types(&mut self, ty: Ty, depth: usize) -> Option<String> {
        let (value, from) = match self.random.below(if self.uses_glam { 9 } else { 7 }) {
            0 | 1 => {
                let Method { receiver, callee } = self.random.pick_if_any(&self.declared.methods)?;
                let changed = self.pair_place(true).filter(|_| receiver == "&mut self");
                let own = changed.unwrap_or_else(|| format!("({{ {} }})", self.pair(depth)));
                (format!("{own}.{}", self.frozen(|writer| writer.call(&callee, 0))?), callee.result)
            }
            2 => {
                let subject = format!("({{ {} }})", self.choice(1));
                (format!("({})", self.arms(&subject, 0, ty)), ty)
            }
            3 => self.frozen(|writer| {
                let [left, right] = if writer.random.one_in(2) {
                    [depth, 0].map(|depth| writer.pair(depth))
                } else {
                    [1, 0].map(|depth| writer.choice(depth))
                };
                (format!("({left} {} {right})", writer.random.pick(&["==", "!=", "<", ">="])), Ty::Bool)
            }),
            4 if self.declared.has_operators => {
                self.frozen(|writer| (format!("{}[{}]", writer.pair(depth), writer.condition(0)), writer.types[4]))
            }
            5 | 6 if self.declared.has_trait => (self.frozen(Self::probed), U32),
            7 | 8 => self.frozen(Self::with_vectors),
            _ => return None,
        };
        Some(convert(&value, from, ty))
    }

    fn probed(&mut self) -> String {
        let kind = self.random.below(5);
        let probed = match kind {
            0 => self.pair(1),
            1 => self.choice(1),
            2 => self.expression(self.types[3], 0),
            3 => format!("All(&[{}, {}])", self.choice(0), self.choice(0)),
            _ => format!("All(&[{}; 3][{}..])", self.pair(0), self.index(3, 0)),
        };
        let x = self.loose(U32, 0);
        match self.random.one_in(2) {
            // A number does not lead a kernel to the trait's module.
            true if kind == 2 => format!("Probe::weighed(&{probed}, {x})"),
            true => format!("{probed}.weighed({x})"),
            false => format!("probe(&{probed}, {x})"),
        }
    }

    fn with_vectors(&mut self) -> (String, Ty) {
        if self.random.one_in(2) {
            let [a, b] = [0, 1].map(|_| format!("uvec2({}, {})", self.loose(U32, 0), self.loose(U32, 0)));
            let form = self.random.pick(&[
                "A.wrapping_mul(B.yx())",
                "(A ^ B >> 3u32)",
                "UVec2::select(A.cmplt(B), B, !UVec2::Y)",
                "A.min(B)",
            ]);
            let vector = form.replace('A', "{0}").replace('B', "{1}").replace("{0}", &a).replace("{1}", &b);
            return (format!("{vector}[{} as usize]", self.condition(0)), U32);
        }
        let float = Ty::Float(32);
        let [a, b] =
            [0, 1].map(|_| format!("Vec3::new({}, 0.5, {})", self.quarters(float, 0), self.quarters(float, 0)));
        let form = self.random.pick(&[
            "{0}.dot({1})",
            "{0}.cross({1}).y",
            "({0} * 2.0 - {1}).abs().max_element()",
            "(Mat3::from_diagonal({0}) * {1}).z",
        ]);
        (form.replace("{0}", &a).replace("{1}", &b), float)
    }

    /// A statement that declares or changes a value of one of the module's types.
    pub(super) fn statement_with_types(&mut self) -> Option<String> {
        Some(match self.random.below(6) {
            0 | 1 => {
                let (name, value) = (self.name("e"), self.choice(1));
                self.scope.choices.push((name.clone(), true));
                format!("let mut {name} = {value};\n")
            }
            2 => format!(
                "{} = {};\n",
                self.random.pick_if_any(&self.scope.choices).filter(|place| place.1)?.0,
                self.choice(1)
            ),
            3 if self.declared.has_operators => {
                format!("{} += &({{ {} }});\n", self.pair_place(true)?, self.frozen(|writer| writer.pair(1)))
            }
            4 if self.declared.has_operators => {
                let (place, index) = (self.pair_place(true)?, self.frozen(|writer| writer.condition(0)));
                format!("({{ let at_one = {index}; {place}[at_one] = {}; }});\n", self.loose(self.types[4], 1))
            }
            _ => {
                let (name, value) = (self.name("v"), self.pair(1));
                self.bind(&format!("{name}.a"), self.types[3], true);
                self.bind_any(&format!("{name}.b"), self.types[4], Some(2), true);
                format!("let mut {name} = {value};\n")
            }
        })
    }
}

/// A variant of `Choice`, as it is declared, made or matched.
fn variant(position: usize, fields: impl Iterator<Item = String>) -> String {
    let fields = Vec::from_iter(
        fields.enumerate().map(|(at, field)| if position % 2 == 1 { format!("x{at}: {field}") } else { field }),
    );
    match (fields.join(", "), position % 2) {
        (fields, _) if fields.is_empty() => format!("Case{position}"),
        (fields, 0) => format!("Case{position}({fields})"),
        (fields, _) => format!("Case{position} {{ {fields} }}"),
    }
}
