//! Makes the kinds of mistakes that people make in the middle of an edit: a token is missing, doubled,
//! moved or wrong. Brackets stay balanced, or rustc would never call the macro.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

use crate::Random;

/// Each is put in place of a token, or beside one.
const SNIPPETS: &str = r#"
    + - * / % & && | || ^ ! < > <= == = += <<= .. ..= . , ; : :: ? @ => -> # _ () [] {} 'a 'a:
    as mut ref let if else match loop while for in break continue return move unsafe const fn self Self async dyn
    u8 i16 u32 i64 u128 usize isize f16 bf16 f32 f64 bool char str T N Pair Option Some None Atomic
    0 1 -1 4294967295 4294967296 340282366920938463463374607431768211456 0.0 1e999 1u7 255u8 256u8 true "text" 'c' b'c'
    .0 .7 .len() .iter() .rev() .sum() .step_by(0) .zip(out) .enumerate() .unwrap() .abs() .exp() .to_bits() .next()
    [0] [..] [1..] [0;0] [0;100000000] [[0;9999];9999] (1,) (|x|x) (||{}) (&out) (return) (break) (loop{}) (..)
    barrier() local_id() global_id_y() group_sum(n) subgroup_shuffle(n,1) shared() shared::<[f32;0]>() run() panic!()
    println!("{}") println!("{n:?}{0}",out) assert_eq!(n,1) vec![1] ::<u32> ::<> ::MAX r#loop out words n at
"#;

/// Changes one to three tokens, most often in the body of a function.
pub fn mutate(source: TokenStream, random: &mut Random) -> TokenStream {
    let mut own = Vec::new();
    collect(source.clone(), &mut own);
    let snippets: Vec<_> = SNIPPETS.split_whitespace().collect();
    let mut source = source;
    for _ in 0..random.pick(&[1, 1, 1, 2, 3]) {
        let snippet = random.pick(&snippets).parse().expect("a snippet is balanced");
        let mut edit = Edit { countdown: Some(random.below(own.len())), own: &own, snippet, random };
        source = edit.apply(source);
    }
    source
}

fn collect(stream: TokenStream, trees: &mut Vec<TokenTree>) {
    for tree in stream {
        trees.push(tree.clone());
        if let TokenTree::Group(group) = tree {
            collect(group.stream(), trees);
        }
    }
}

struct Edit<'a> {
    /// How many trees come before the one to change, until it has been.
    countdown: Option<usize>,
    own: &'a [TokenTree],
    snippet: TokenStream,
    random: &'a mut Random,
}

impl Edit<'_> {
    fn apply(&mut self, stream: TokenStream) -> TokenStream {
        let mut result = TokenStream::new();
        for tree in stream {
            let countdown = self.countdown;
            self.countdown = countdown.and_then(|count| count.checked_sub(1));
            match (countdown, tree) {
                (Some(0), tree) => result.extend(self.change(tree)),
                (Some(_), TokenTree::Group(group)) => {
                    result.extend([TokenTree::from(Group::new(group.delimiter(), self.apply(group.stream())))]);
                }
                (_, tree) => result.extend([tree]),
            }
        }
        result
    }

    fn change(&mut self, tree: TokenTree) -> Vec<TokenTree> {
        match (self.random.below(12), &tree) {
            (0, _) => Vec::new(),
            (1, _) => self.snippet.clone().into_iter().collect(),
            (2 | 3, _) => [tree].into_iter().chain(self.snippet.clone()).collect(),
            (4, TokenTree::Group(group)) => {
                let delimiter = self.random.pick(&[Delimiter::Parenthesis, Delimiter::Bracket, Delimiter::Brace]);
                vec![Group::new(delimiter, group.stream()).into()]
            }
            (5, TokenTree::Group(group)) => vec![Group::new(group.delimiter(), self.snippet.clone()).into()],
            // A token of the same kind usually still parses, and so reaches the later phases.
            _ => {
                let snippet: Vec<_> = self.snippet.clone().into_iter().collect();
                let pool = if self.random.one_in(3) && snippet.iter().any(|other| is_like(&tree, other)) {
                    &snippet
                } else {
                    self.own
                };
                let alike: Vec<_> = pool.iter().filter(|other| is_like(&tree, other)).collect();
                vec![self.random.pick_if_any(&alike).unwrap_or(&tree).clone()]
            }
        }
    }
}

fn is_like(a: &TokenTree, b: &TokenTree) -> bool {
    match (a, b) {
        (TokenTree::Group(a), TokenTree::Group(b)) => a.delimiter() == b.delimiter(),
        (TokenTree::Ident(_), TokenTree::Ident(_)) => is_name(a) == is_name(b),
        (TokenTree::Punct(a), TokenTree::Punct(b)) => is_operator(a.as_char()) == is_operator(b.as_char()),
        _ => std::mem::discriminant(a) == std::mem::discriminant(b),
    }
}

fn is_name(tree: &TokenTree) -> bool {
    let keywords = "as break const continue else fn for if in let loop match mut pub return struct while";
    !keywords.split(' ').any(|keyword| tree.to_string() == keyword)
}

fn is_operator(character: char) -> bool {
    "+-*/%&|^<>".contains(character)
}
