//! What a derivation may ask about the program being linked.

use crate::Target;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Names one translation unit, and stays the same when the unit is edited or moved.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct UnitId(pub(crate) String);

const IN_LIBRARY: &str = ".of.";

impl UnitId {
    /// `occurrence` tells apart units whose source files have one name.
    pub fn new(file_name: &str, occurrence: usize) -> Self {
        Self(format!(
            "{}_{occurrence}",
            file_name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
        ))
    }

    /// The name of a shared library's unit in the programs that use it.
    pub fn within(&self, library: &str) -> Self {
        Self(format!("{}{IN_LIBRARY}{library}", self.0))
    }

    pub fn is_in_library(&self) -> bool {
        self.0.contains(IN_LIBRARY)
    }
}

#[derive(Clone, Copy)]
pub struct Unit<'a> {
    pub id: &'a UnitId,
    pub bitcode: &'a [u8],
    pub origin: Origin<'a>,
    /// Symbols that count as local to the unit that each is paired with.
    pub hidden: &'a BTreeMap<String, UnitId>,
}

/// A symbol that a shared library has for as long as its code stays the same.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct Stamp {
    pub symbol: String,
    pub library: String,
}

#[derive(Clone, Copy, Serialize)]
pub enum Origin<'a> {
    /// With the arguments of `clang -cc1`, each ended by a zero byte. An LTO object has them inside.
    Clang(&'a [u8]),
    /// A device's code, which is compiled only once it is linked.
    Device,
    /// The object is machine code, or under LTO only the bitcode.
    Rustc { is_native: bool },
}

/// Whether the machine code has a symbol that the bitcode has.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Presence {
    /// It has, or will when its unit is compiled again.
    Certain,
    /// rustc has made it local, and may have changed its type. A function has no bytes.
    Local { bytes: u64 },
    /// rustc has found that it can do without, or a shared library does not export it.
    Absent,
}

/// The definition that the linker will give a symbol.
#[derive(Clone, Debug, Serialize)]
pub enum Definition {
    Bitcode {
        unit: UnitId,
        /// Differs from the symbol asked for under `--wrap` and `--defsym`.
        name: String,
        is_weak: bool,
        /// Whether the dynamic loader may choose another.
        is_overridable: bool,
    },
    /// Machine code alone.
    Opaque {
        file: String,
        is_shared: bool,
    },
    Missing,
}

pub trait Program {
    fn unit(&self, id: &UnitId) -> Result<Unit<'_>>;

    fn definition(&self, symbol: &str) -> Definition;

    fn presence(&self, symbol: &str) -> Presence;

    /// The shared library that a unit is part of, if any.
    fn library_of(&self, unit: &UnitId) -> Option<Stamp>;

    /// The symbol of Rust's allocator, which depends on the version of rustc.
    fn rust_allocator(&self) -> String;

    /// The symbols that `--wrap` redirects everywhere but in the unit that defines them.
    fn wrapped_elsewhere(&self) -> Vec<String>;

    /// The units that hold registrations, whether or not the linker will load them.
    fn registrars(&self) -> Vec<UnitId>;

    /// The functions that a call through a pointer may reach.
    fn address_taken(&self) -> Result<Vec<Target>>;
}
