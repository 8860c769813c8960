//! Derivatives in OpenCL and CUDA kernels. They are sliced and prepared as a host's are, and then
//! made to do without the run-time support.

mod lowering;
mod maths;
mod memory;

use crate::llvm::{Linkage, Machine, Module, Opcode, Value};
use crate::request::Request;
use crate::{
    Definition, Origin, Presence, Problem, Refusal, Settings, Site, Slice, Stamp, Target, Unit,
    UnitId, names,
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::{BTreeMap, BTreeSet};

/// For this target, Enzyme adds to shadows atomically, and LLVM assumes no C library.
const STAND_IN: &str = "nvptx64-nvidia-cuda";
const ORDINARY_CALL: u32 = 0;
const SPIR_CALL: u32 = 75;
const KERNEL_CALLS: [u32; 2] = [71, 76];
static NO_SYMBOLS: BTreeMap<String, UnitId> = BTreeMap::new();

pub(crate) fn is_device(module: Module) -> bool {
    ["nvptx", "spir"].iter().any(|name| module.triple().starts_with(name))
}

pub(crate) fn is_kernel(function: Value) -> bool {
    KERNEL_CALLS.contains(&function.convention())
}

#[derive(Serialize, Deserialize)]
struct Part {
    id: UnitId,
    bitcode: ByteBuf,
    defined: BTreeSet<String>,
}

impl Part {
    fn new(name: &str, module: Module) -> Self {
        let defined = module.globals().into_iter().filter(|global| !global.is_declaration());
        Self {
            id: UnitId::new(name, 0),
            defined: defined.map(Value::name).collect(),
            bitcode: module.write().into(),
        }
    }

    fn unit(&self) -> Unit<'_> {
        Unit { id: &self.id, bitcode: &self.bitcode, origin: Origin::Device, hidden: &NO_SYMBOLS }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    is_cuda: bool,
    triple: String,
    /// The user's code, and the built-in functions.
    parts: [Part; 2],
    /// What was local until derivatives had to refer to it.
    locals: Vec<String>,
    /// The user's code, calling the sites.
    outlined: ByteBuf,
    pub sites: Vec<Site>,
}

#[derive(Serialize, Deserialize)]
pub struct Linked {
    pub bitcode: ByteBuf,
    /// ptxas cannot optimise such code.
    pub is_for_debugger: bool,
}

fn set_conventions(module: Module, from: u32, to: u32) {
    let is_ordinary = |value: &Value| {
        !(if value.is_call() { value.called_value() } else { *value }).is_intrinsic()
    };
    let calls = module.instructions().into_iter().filter(|step| step.is_call());
    for value in module
        .functions()
        .into_iter()
        .chain(calls)
        .filter(is_ordinary)
        .filter(|value| value.convention() == from)
    {
        value.set_convention(to);
    }
}

fn as_stand_in(module: Module) -> Module {
    module.set_triple(STAND_IN);
    set_conventions(module, SPIR_CALL, ORDINARY_CALL);
    module
}

impl Program {
    pub fn gather(is_cuda: bool, inputs: &[Vec<u8>], built_ins: &[u8]) -> Result<Self, Refusal> {
        let id = UnitId::new("device", 0);
        let read = |bitcode: &[u8]| {
            Unit { id: &id, bitcode, origin: Origin::Device, hidden: &NO_SYMBOLS }
                .open()
                .inspect(|&module| maths::forget_library(module))
        };
        let module = read(&inputs[0])?;
        inputs[1..].iter().try_for_each(|input| module.absorb(read(input)?))?;
        let triple = module.triple();
        for request in Request::all(as_stand_in(module)) {
            let is_cast = |argument: &Value| {
                matches!(argument.opcode(), Some(Opcode::LLVMAddrSpaceCast | Opcode::LLVMPtrToInt))
                    && argument.operand(0).is_function()
            };
            let plain = request.numbered_arguments().into_iter().map(|(argument, index)| {
                (if is_cast(&argument) { argument.operand(0) } else { argument }, index)
            });
            request.with_arguments(&plain.collect::<Vec<_>>());
        }
        let mut locals = module.globals();
        locals.retain(|global| {
            global.is_local() && !global.name().is_empty() && !crate::slice::is_literal(*global)
        });
        locals.iter().for_each(|global| global.set_linkage(Linkage::LLVMExternalLinkage));

        let built_ins = as_stand_in(Module::read(built_ins)?);
        built_ins.defined_functions().into_iter().for_each(crate::prepare::suit_any_processor);
        let parts = [Part::new("device", module), Part::new("built-in", built_ins)];
        let outlined = crate::outline(parts[0].unit(), &[])?;
        let locals = locals.into_iter().map(Value::name).collect();
        Ok(Self {
            is_cuda,
            triple,
            parts,
            locals,
            outlined: outlined.bitcode.into(),
            sites: outlined.sites,
        })
    }

    /// Gives bitcode that defines the sites, and warnings.
    pub fn differentiate(
        &self,
        sites: &[&Site],
        settings: &Settings,
    ) -> Result<(ByteBuf, Vec<Problem>), Refusal> {
        let mut slice = Slice::gather(sites, self, &settings.toolchain)?;
        lowering::refuse_cooperation(slice.module)?;
        crate::engine::differentiate(&mut slice, settings)?;
        lowering::finish(&slice, self.is_cuda, settings)?;
        maths::use_built_ins(
            slice.module,
            Module::read_lazily(&self.parts[1].bitcode)?,
            self.is_cuda,
        );
        Ok((slice.module.write().into(), slice.warnings))
    }

    pub fn complete(&self, derivatives: &[ByteBuf], library: Option<&[u8]>) -> Result<Linked> {
        let module = Module::read(&self.outlined)?;
        let machine = Machine::of(module)?;
        derivatives.iter().try_for_each(|derivative| module.absorb(Module::read(derivative)?))?;
        let locals = self.locals.iter().filter_map(|name| module.global(name));
        let is_marker = |variable: &Value| {
            names::marker(&variable.name()).is_some()
                && variable.linkage() == Linkage::LLVMWeakAnyLinkage
        };
        for global in locals
            .chain(crate::slice::sites(module))
            .chain(module.variables().into_iter().filter(is_marker))
        {
            global.set_linkage(Linkage::LLVMInternalLinkage);
        }
        lowering::trap_in_place_of_stops(module, self.is_cuda);
        machine.simplify(module, "always-inline,globaldce")?;
        memory::lower_atomics(module);
        take_needed(module, Module::read(&self.parts[1].bitcode)?, |name| {
            name.starts_with(memory::ADD_PREFIX)
        })?;
        library.map(|library| take_needed(module, Module::read(library)?, |_| true)).transpose()?;
        module.set_triple(&self.triple);
        if !self.is_cuda {
            set_conventions(module, ORDINARY_CALL, SPIR_CALL);
        }
        module.verify("adding the derivatives")?;
        let is_for_debugger = self.is_cuda && module.has_full_debug_information();
        Ok(Linked { bitcode: module.write().into(), is_for_debugger })
    }
}

/// Copies in those of a library's functions that are `offered` and that the module calls.
fn take_needed(module: Module, library: Module, offered: impl Fn(&str) -> bool) -> Result<()> {
    library.set_triple(STAND_IN);
    let mut taken = Vec::new();
    for function in library.defined_functions().into_iter().filter(|function| !function.is_local())
    {
        let name = function.name();
        function.set_linkage(if offered(&name) {
            Linkage::LLVMLinkOnceODRLinkage
        } else {
            Linkage::LLVMInternalLinkage
        });
        taken.extend(
            (offered(&name) && module.global(&name).is_none_or(Value::is_declaration))
                .then_some(name),
        );
    }
    module.absorb(library)?;
    taken
        .iter()
        .filter_map(|name| module.global(name))
        .for_each(|function| function.set_linkage(Linkage::LLVMInternalLinkage));
    Ok(())
}

impl crate::Program for Program {
    fn unit(&self, id: &UnitId) -> Result<Unit<'_>> {
        Ok(self.parts[usize::from(*id != self.parts[0].id)].unit())
    }

    fn definition(&self, symbol: &str) -> Definition {
        match self.parts.iter().find(|part| part.defined.contains(symbol)) {
            Some(part) => Definition::Bitcode {
                unit: part.id.clone(),
                name: symbol.into(),
                is_weak: false,
                is_overridable: false,
            },
            None => Definition::Missing,
        }
    }

    fn presence(&self, _: &str) -> Presence {
        Presence::Certain
    }

    fn library_of(&self, _: &UnitId) -> Option<Stamp> {
        None
    }

    fn rust_allocator(&self) -> String {
        String::new()
    }

    fn wrapped_elsewhere(&self) -> Vec<String> {
        Vec::new()
    }

    fn registrars(&self) -> Vec<UnitId> {
        let registers =
            self.parts[0].defined.iter().any(|symbol| names::registration_kind(symbol).is_some());
        registers.then(|| self.parts[0].id.clone()).into_iter().collect()
    }

    fn address_taken(&self) -> Result<Vec<Target>> {
        crate::address_taken(self.parts[0].unit())
    }
}
