//! Opening a unit's bitcode, so that its symbols have the same names wherever it is opened.

use crate::llvm::{Module, Value};
use crate::replay::Replay;
use crate::{Origin, Unit, names};
use anyhow::{Context, Result};

const EMBEDDED_MODULE: &str = "llvm.embedded.module";
const EMBEDDED_COMMAND: &str = "llvm.cmdline";

impl Unit<'_> {
    /// The IR from before optimisation, with function bodies read on demand.
    pub(crate) fn open_lazily(self) -> Result<Module> {
        self.open_with(Module::read_lazily)
    }

    pub(crate) fn open(self) -> Result<Module> {
        self.open_with(Module::read)
    }

    fn open_with(self, read: fn(&[u8]) -> Result<Module>) -> Result<Module> {
        let open = || {
            let mut module = read(self.bitcode)?;
            // An LTO object wraps the module that we want, and so does each step of -save-temps.
            while let Some(inner) = module.data(EMBEDDED_MODULE) {
                module.dispose();
                module = read(&inner)?;
            }
            anyhow::Ok(module)
        };
        let module = open().with_context(|| format!("cannot read the bitcode of {}", self.id.0))?;
        for (index, global) in
            module.globals().into_iter().filter(|global| global.name().is_empty()).enumerate()
        {
            global.set_name(&format!("unnamed.{index}"));
        }
        Ok(module)
    }

    /// How to compile IR as this unit was compiled, if clang did that.
    pub(crate) fn replay(self) -> Result<Option<Replay>> {
        Ok(match self.origin {
            Origin::Rustc { .. } | Origin::Device => None,
            Origin::Clang([]) => {
                let command = Module::read_lazily(self.bitcode)?.data(EMBEDDED_COMMAND);
                Some(Replay::new(&command.with_context(|| {
                    format!("{} does not record how it was compiled", self.id.0)
                })?))
            }
            Origin::Clang(command) => Some(Replay::new(command)),
        })
    }

    /// The program-wide name of one of this unit's globals.
    pub(crate) fn symbol(self, global: Value) -> String {
        let name = global.name();
        let home = if global.is_local() { Some(self.id) } else { self.hidden.get(&name) };
        home.map(|home| names::qualified(&name, home)).unwrap_or(name)
    }
}
