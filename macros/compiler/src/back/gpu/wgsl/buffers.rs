//! Storage buffers. Most are arrays of their element. The rest are arrays of words, with a function
//! for each kind of access: few devices have small numbers, and a binding has only one type.

use kernova_schedules::convention::{FIRST_BUFFER_BINDING, PORTABLE_BINDINGS};

use super::accessor::{Accessor, Entry};
use super::{assign, atomics, entries};
use crate::back::gpu::library::PREFIX;
use crate::back::gpu::names::Names;
use crate::back::gpu::printer::{Expr, Printer};
use crate::back::gpu::target::Place;
use crate::back::gpu::template::{self, format_name};
use crate::ir::{Body, Format, Memory, Space, Stmt, Ty};

/// By memory; entries for other spaces are unused.
pub(super) struct Buffers(Vec<Buffer>);

#[derive(Clone, Default)]
struct Buffer {
    name: String,
    offset_field: String,
    position: usize,
    /// The launcher may copy it into the pool binding, to stay within the device's limit.
    may_be_pooled: bool,
    /// The format and count of each kind of store.
    stores: Vec<(Format, usize)>,
    /// The fewest numbers that a vector access moves.
    least_vector: Option<usize>,
}

impl Buffers {
    pub fn new(body: &Body, names: &mut Names) -> Self {
        let mut buffers = vec![Buffer::default(); body.memories.len()];
        let is_crowded = body.buffers().count() >= PORTABLE_BINDINGS;
        for (position, memory) in body.buffers().enumerate() {
            let name = names.memories[memory.index()].clone();
            let offset_field = names.field_namer.fresh(&format!("{name}_offset"));
            let may_be_pooled = is_crowded && body[memory].space.is_read_only();
            buffers[memory.index()] = Buffer { name, offset_field, position, may_be_pooled, ..Buffer::default() };
        }
        let mut visit = |stmt: &Stmt| {
            let Some((access, count)) = stmt.access(body) else { return };
            let buffer = &mut buffers[access.memory.index()];
            if count > 1 {
                buffer.least_vector = Some(buffer.least_vector.map_or(count, |least| least.min(count)));
            }
            if matches!(stmt, Stmt::Store { .. } | Stmt::StoreVector { .. })
                && !buffer.stores.contains(&(access.format, count))
            {
                buffer.stores.push((access.format, count));
            }
        };
        body.block.iter().for_each(|stmt| stmt.walk(&mut visit));
        Buffers(buffers)
    }

    pub fn offset_field(&self, memory: Memory) -> &str {
        &self.0[memory.index()].offset_field
    }

    pub fn declarations(&self, body: &Body) -> String {
        let mut text = String::new();
        let mut last_pooled = None;
        for memory in body.buffers() {
            let (info, buffer) = (&body[memory], &self.0[memory.index()]);
            let entry = match info.format {
                _ if info.atomic => atomics::cell_type(info.format),
                Some(format) if self.is_typed(body, memory) => {
                    format_name(format) + &template::needs(body, format.ty())
                }
                format => template::by_instance(body, format.unwrap_or(Format::U32), |_, format| {
                    self.by_entry(body, memory, format, |entry| match entry {
                        Entry::Word => "u32".to_owned(),
                        Entry::AtomicWord => "atomic<u32>".to_owned(),
                        Entry::Words(words) => format!("vec{words}<u32>"),
                        Entry::Short => "${needs shorts}u16".to_owned(),
                    })
                }),
            };
            let access = if matches!(info.space, Space::Buffer { writable: true, .. }) { "read_write" } else { "read" };
            let binding = FIRST_BUFFER_BINDING as usize + buffer.position;
            let line = format!(
                "@group(0) @binding({binding}) var<storage, {access}> ${{stage}}{}: array<{entry}>;\n",
                buffer.name
            );
            text += &buffer.unless_pooled("", &line);
            last_pooled = Some(buffer).filter(|buffer| buffer.may_be_pooled).or(last_pooled);
        }
        let binding = FIRST_BUFFER_BINDING as usize + body.buffers().count();
        let pool = format!("@group(0) @binding({binding}) var<storage, read> kn_pool: array<u32>;\n");
        text + &last_pooled.map(|buffer| buffer.unless_pooled(&pool, "")).unwrap_or_default()
    }

    pub fn load(&self, printer: &mut Printer<'_>, place: Place, count: usize) -> Vec<Expr> {
        if self.is_typed(printer.body, place.memory) {
            return self.typed_entries(printer, place, count).into_iter().map(Expr::tight).collect();
        }
        let call = Expr::call(&self.accessor(printer, &place, "load", count, Accessor::load), [place.index]);
        if count == 1 {
            return vec![call];
        }
        let vector = printer.constant("vector", "", &call);
        (0..count).map(|n| Expr::tight(format!("{vector}[{n}]"))).collect()
    }

    pub fn store(&self, printer: &mut Printer<'_>, place: Place, values: Vec<Expr>) {
        if self.is_typed(printer.body, place.memory) {
            let ty = place.format;
            let entries = self.typed_entries(printer, place, values.len());
            return assign(printer, entries, values, ty);
        }
        let accessor = self.accessor(printer, &place, "store", values.len(), Accessor::store);
        printer.line(format!("{};", Expr::call(&accessor, [place.index].into_iter().chain(values))));
    }

    /// The entries at a place, in a buffer whose entries have the place's size.
    pub fn typed_entries(&self, printer: &mut Printer<'_>, place: Place, count: usize) -> Vec<String> {
        let buffer = &self.0[place.memory.index()];
        let offset = format!("kn_launch.{} / {}u", buffer.offset_field, template::bytes(place.format));
        let key = format!("start {}", buffer.position);
        let start = printer.preset(&key, &format!("{}_start", buffer.name), Ty::U32, |_| Expr::loose(offset));
        entries(printer.memory_name(place.memory), &Expr::infix(start, "+", place.index), count)
    }

    fn is_typed(&self, body: &Body, memory: Memory) -> bool {
        !self.0[memory.index()].may_be_pooled
            && body[memory].format.is_some_and(|format| {
                format.size().is_some_and(|size| size >= 4) && self.entry(body, memory, format) == Entry::Word
            })
    }

    /// `format` is the instance of the buffer's format, if it has just one.
    fn entry(&self, body: &Body, memory: Memory, format: Format) -> Entry {
        let (info, buffer) = (&body[memory], &self.0[memory.index()]);
        let size = |stored: Format| if info.format.is_some() { format.size() } else { stored.size() }.unwrap_or(1);
        if buffer.stores.iter().any(|&(stored, count)| size(stored) * (count as u32) < 4) {
            return Entry::AtomicWord;
        }
        // A store to one component of a vector may write all of them.
        let may_be_vectors =
            info.format.is_some() && !buffer.may_be_pooled && buffer.stores.iter().all(|&(_, count)| count > 1);
        match buffer.least_vector.filter(|_| may_be_vectors).map(|count| count as u32 * size(format) / 4) {
            Some(words @ 2..) => Entry::Words(words.min(4)),
            Some(_) | None => Entry::Word,
        }
    }

    /// The text for whichever entry the device has. Single numbers of 16 bits need no atomics where it can store those.
    fn by_entry(&self, body: &Body, memory: Memory, format: Format, print: impl Fn(Entry) -> String) -> String {
        let entry = self.entry(body, memory, format);
        if entry == Entry::AtomicWord && body[memory].format.is_some() && format.size() == Some(2) {
            template::choice("shorts", &print(Entry::Short), &print(entry))
        } else {
            print(entry)
        }
    }

    /// Defines the function for one kind of access, in each instance, and gives its name.
    fn accessor(
        &self,
        printer: &mut Printer<'_>,
        place: &Place,
        verb: &str,
        count: usize,
        print: fn(&Accessor, &str) -> String,
    ) -> String {
        let buffer = &self.0[place.memory.index()];
        let stem = format!("{}_{verb}{}", buffer.name, if count > 1 { count.to_string() } else { String::new() });
        for (_, format) in template::instances(printer.body, place.format) {
            let name = format!("{PREFIX}{stem}_{}", format_name(format));
            if !printer.helpers.is_defined(&name) {
                let array = buffer.unless_pooled("kn_pool", printer.memory_name(place.memory));
                let (size, count) = (format.size().expect("an instance has a size"), count as u32);
                let text = self.by_entry(printer.body, place.memory, format, |entry| {
                    let (offset_field, array) = (buffer.offset_field.clone(), array.clone());
                    print(&Accessor { offset_field, array, entry, format, size, count }, &name)
                });
                printer.helpers.define(&name, text);
            }
        }
        printer.helper(&stem, place.format)
    }
}

impl Buffer {
    fn unless_pooled(&self, pooled: &str, own: &str) -> String {
        if self.may_be_pooled {
            template::choice(&format!("pooled:{}", self.position), pooled, own)
        } else {
            own.to_owned()
        }
    }
}
