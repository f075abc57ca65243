//! The helper functions of one module. Each is printed once, after those that it calls, and only in
//! the instances that use it.

use std::collections::HashMap;

use super::library::{self, Library};
use super::template::{self, When};

pub(super) struct Helpers {
    library: &'static Library,
    list: Vec<Helper>,
    /// A name has two definitions if it depends on whether the device has subgroups.
    by_name: HashMap<String, Vec<usize>>,
}

struct Helper {
    text: String,
    /// The devices that this definition is for.
    serves: When,
    calls: Vec<usize>,
    used: Vec<When>,
}

impl Helpers {
    pub fn new(library: &'static Library) -> Self {
        Helpers { library, list: Vec::new(), by_name: HashMap::new() }
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    /// Adds a helper that is not in the library. Its text has no type parameter, and what it calls is
    /// in the library or was defined before.
    pub fn define(&mut self, name: &str, text: String) {
        self.add(name, vec![(When::ALWAYS, text)]);
    }

    /// Notes that a helper is called.
    pub fn require(&mut self, name: &str, when: When) {
        let definitions = self.find(name);
        debug_assert!(!definitions.is_empty(), "there is no helper named {name}");
        definitions.into_iter().for_each(|definition| self.mark(definition, when));
    }

    /// `text`, in the instances that use a helper.
    pub fn only_with(&self, name: &str, text: &str) -> String {
        let definitions = self.by_name.get(name).into_iter().flatten();
        let used: Vec<When> = definitions.flat_map(|&position| self.list[position].used.clone()).collect();
        if used.is_empty() { String::new() } else { template::only(&used, text) }
    }

    pub fn print(&self) -> String {
        let used = self.list.iter().filter(|helper| !helper.used.is_empty());
        used.map(|helper| template::only(&helper.used, &format!("{}\n", helper.text))).collect()
    }

    /// Gives nothing for our names that are not helpers, such as `kn_launch`.
    fn find(&mut self, name: &str) -> Vec<usize> {
        if !self.is_defined(name) {
            self.add(name, self.library.find(name));
        }
        self.by_name[name].clone()
    }

    fn add(&mut self, name: &str, definitions: Vec<(When, String)>) {
        // A definition holds its own name, which must not be looked up again.
        self.by_name.insert(name.to_owned(), Vec::new());
        let mut positions = Vec::new();
        for (serves, text) in definitions {
            let calls = library::own_names(&text).flat_map(|(_, callee)| self.find(callee)).collect();
            positions.push(self.list.len());
            self.list.push(Helper { text, serves, calls, used: Vec::new() });
        }
        self.by_name.insert(name.to_owned(), positions);
    }

    fn mark(&mut self, position: usize, when: When) {
        let helper = &mut self.list[position];
        let Some(when) = when.and(helper.serves) else { return };
        if helper.used.iter().any(|&known| when.implies(known)) {
            return;
        }
        helper.used.retain(|known| !known.implies(when));
        helper.used.push(when);
        helper.calls.clone().into_iter().for_each(|callee| self.mark(callee, when));
    }
}
