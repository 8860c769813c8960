//! Decides which objects the linker will load, and which of them defines each symbol.

use crate::inputs::Inputs;
use crate::line::Line;
use crate::object::Symbol;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;

type Name = &'static [u8];

#[derive(Clone, Copy)]
pub struct Definer {
    pub object: usize,
    pub symbol: Symbol<'static>,
}

pub struct Resolution {
    pub is_loaded: Vec<bool>,
    defined: FxHashMap<Name, Definer>,
    /// The first archive member that offers each symbol.
    offered: FxHashMap<Name, Definer>,
    wanted: FxHashSet<Name>,
    /// What references mean under `--wrap`.
    redirected: FxHashMap<Name, Name>,
    /// lld and mold load members of archives that they have passed. GNU ld and gold do not.
    pub looks_back: bool,
}

fn leak(text: String) -> Name {
    text.leak().as_bytes()
}

impl Resolution {
    pub fn of(line: &Line, inputs: &Inputs, linker: &Path) -> Self {
        let name = linker
            .canonicalize()
            .unwrap_or_default()
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string();
        let wrappers = line.wrapped.iter().flat_map(|symbol| {
            [
                (symbol.clone(), format!("__wrap_{symbol}")),
                (format!("__real_{symbol}"), symbol.clone()),
            ]
        });
        let targets = line.defined.iter().map(|(_, target)| target);
        let mut this = Self {
            is_loaded: vec![false; inputs.objects.len()],
            defined: FxHashMap::default(),
            offered: FxHashMap::default(),
            wanted: line.undefined.iter().chain(targets).cloned().map(leak).collect(),
            redirected: wrappers.map(|(from, to)| (leak(from), leak(to))).collect(),
            looks_back: ["lld", "mold", "wild"].iter().any(|known| name.contains(known)),
        };
        for group in
            inputs.files.chunk_by(|a, b| a.state.group.is_some() && a.state.group == b.state.group)
        {
            // What the group's archives offer, which any linker may take until the group ends.
            let mut open = FxHashMap::default();
            for file in group {
                let is_lazy = (file.is_archive && !file.state.whole_archive) || file.state.lazy;
                if !is_lazy {
                    file.objects.clone().for_each(|object| this.load(object, inputs, &open));
                    continue;
                }
                let offers = file.objects.clone().flat_map(|object| {
                    let defined =
                        inputs.objects[object].symbols().iter().filter(|symbol| symbol.is_defined);
                    defined.map(move |&symbol| Definer { object, symbol })
                });
                let offers: Vec<_> = offers.collect();
                for &offer in &offers {
                    open.entry(offer.symbol.name).or_insert(offer);
                    this.offered.entry(offer.symbol.name).or_insert(offer);
                }
                for offer in offers {
                    if this.wanted.contains(offer.symbol.name)
                        && !this.defined.contains_key(offer.symbol.name)
                    {
                        this.load(offer.object, inputs, &open);
                    }
                }
            }
        }
        this
    }

    fn load(&mut self, object: usize, inputs: &Inputs, open: &FxHashMap<Name, Definer>) {
        let strength = |definer: &Definer| match inputs.objects[definer.object].is_shared() {
            true => 0,
            false => 2 - u8::from(definer.symbol.is_weak),
        };
        // Each entry is an object, or the symbol that would make the linker load one.
        let mut pending = vec![(None, object)];
        while let Some((reason, object)) = pending.pop() {
            if self.is_loaded[object] || reason.is_some_and(|name| self.defined.contains_key(name))
            {
                continue;
            }
            self.is_loaded[object] = true;
            for &symbol in inputs.objects[object].symbols().iter().rev() {
                if symbol.is_defined {
                    let definer = Definer { object, symbol };
                    let best = self.defined.entry(symbol.name).or_insert(definer);
                    if strength(&definer) > strength(best) {
                        *best = definer;
                    }
                } else if !symbol.is_weak {
                    let name = self.meaning(symbol.name);
                    self.wanted.insert(name);
                    let offers = if self.looks_back { &self.offered } else { open };
                    pending.extend(offers.get(name).map(|offer| (Some(name), offer.object)));
                }
            }
        }
    }

    /// The symbol that an undefined reference to `name` is to.
    pub fn meaning<'a>(&self, name: &'a [u8]) -> &'a [u8] {
        self.redirected.get(name).copied().unwrap_or(name)
    }

    pub fn definer(&self, name: &[u8]) -> Option<Definer> {
        self.defined.get(name).copied()
    }

    pub fn undefined(&self) -> impl Iterator<Item = Name> {
        self.wanted.iter().copied().filter(|name| !self.defined.contains_key(name))
    }

    /// An archive member that would define the symbol if it were loaded.
    pub fn offer(&self, name: &[u8]) -> Option<Definer> {
        self.offered.get(name).copied()
    }
}
