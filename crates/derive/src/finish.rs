//! Optimises the derivatives and makes an object file of them.

use crate::engine::Settings;
use crate::llvm::{Block, Linkage, Machine, Module, Opcode, Value, enzyme};
use crate::names::{self, SITE_PREFIX};
use crate::slice::Slice;
use crate::{pool, widen};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

/// In instructions. Derivatives beyond this are of code that was unrolled and vectorised by hand.
const MOST_FULLY_OPTIMISED: usize = 100_000;
/// Generating a block's code takes time that is quadratic in its length.
const LONGEST_BLOCK: usize = 2000;
const LIGHT_PIPELINE: &str = "elim-avail-extern,always-inline,\
    function(sroa,early-cse<memssa>,simplifycfg,instcombine<no-verify-fixpoint>,adce,simplifycfg),mergefunc,globaldce";

/// Loops that count down, as those of a reverse sweep do, are misjudged without these. A check for
/// overlap that is moved out of one always fails.
const OPTIONS: [&str; 2] = ["-hoist-runtime-checks=false", "-force-vector-interleave=2"];

#[derive(Serialize, Deserialize)]
pub struct Derivative {
    /// Defines the sites.
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
    /// The symbols that the object needs from the rest of the program.
    pub imports: Vec<String>,
    /// What was done to make it, for `--enzyme-explain`.
    pub notes: Vec<String>,
}

pub fn finish(slice: &Slice, settings: &Settings, mut notes: Vec<String>) -> Result<Derivative> {
    let (module, machine) = (slice.module, slice.machine);
    slice.natives.map(|natives| module.absorb(natives)).transpose()?;
    keep_only_sites(module);
    machine.simplify(module, "globaldce")?;
    save(module, "derived", settings)?;
    enzyme::set_options(&OPTIONS.map(String::from));
    let unoptimised = module.write();
    optimise(module, machine)?;
    if slice.instrumentation.is_none() && widen::is_worthwhile(module) {
        let wide = Module::read(&unoptimised)?;
        widen::allow_avx2(wide);
        optimise(wide, machine)?;
        widen::add(module, wide)?;
        notes.push("has a second version for processors with AVX2".into());
    }
    conclude(slice, settings)?;
    let imports: Vec<_> =
        module.globals().into_iter().filter(|&global| is_import(global)).map(Value::name).collect();
    if let Some(request) = imports.iter().find(|symbol| names::is_enzyme_function(symbol)) {
        bail!("Enzyme left a call of '{}' unresolved", names::readable(request));
    }
    let object = match &slice.instrumentation {
        Some(replay) => {
            replay.compile(&settings.toolchain.llvm, &module.write(), &settings.scratch)
        }
        None => {
            split_long_blocks(module);
            machine.object(module)
        }
    };
    Ok(Derivative {
        object: object.context("cannot generate code for the derivatives")?,
        imports,
        notes,
    })
}

fn split_long_blocks(module: Module) {
    let blocks = module.defined_functions().into_iter().flat_map(Value::blocks);
    let long = blocks.map(Block::instructions).filter(|steps| steps.len() > LONGEST_BLOCK);
    let mut starts: Vec<_> =
        long.flat_map(|steps| steps.into_iter().step_by(LONGEST_BLOCK / 4).skip(1)).collect();
    starts.retain(|start| !start.is(Opcode::LLVMPHI) && !start.is(Opcode::LLVMAlloca));
    if !starts.is_empty() {
        // That pass would join them again.
        enzyme::set_options(&["-disable-cgp".into()]);
    }
    starts.into_iter().rev().for_each(|start| _ = start.split_block());
}

fn save(module: Module, stage: &str, settings: &Settings) -> std::io::Result<()> {
    let name = format!("{}.{stage}.ll", crate::slice::label(module));
    settings
        .save_temps
        .iter()
        .try_for_each(|directory| fs_err::write(directory.join(&name), module.to_string()))
}

/// Does what the user's options ask of optimised derivatives.
pub fn conclude(slice: &Slice, settings: &Settings) -> Result<()> {
    slice.module.verify("optimising the derivatives")?;
    if let Some(pipeline) = &settings.post_passes {
        run_post_passes(slice, pipeline, settings.verify_post_passes)?;
    }
    Ok(save(slice.module, "final", settings)?)
}

fn optimise(module: Module, machine: Machine) -> Result<()> {
    if module.instructions().len() > MOST_FULLY_OPTIMISED {
        machine.optimise_lightly(module, LIGHT_PIPELINE)?;
    } else {
        machine.optimise(module)?;
    }
    if pool::define(module) {
        machine.simplify(
            module,
            "always-inline,function(early-cse,instcombine<no-verify-fixpoint>,simplifycfg)",
        )?;
    }
    Ok(())
}

/// The outermost passes of a pipeline.
fn passes(pipeline: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    pipeline.split(move |c| {
        depth += i32::from("(<".contains(c)) - i32::from(")>".contains(c));
        c == ',' && depth == 0
    })
}

fn run_post_passes(slice: &Slice, pipeline: &str, verify: bool) -> Result<()> {
    for pass in passes(pipeline) {
        slice
            .machine
            .run_as_given(slice.module, pass)
            .with_context(|| format!("--enzyme-post-passes={pipeline} is not a valid pipeline"))?;
        if verify {
            slice.module.verify(&format!("the post-pass '{pass}'"))?;
        }
    }
    Ok(())
}

pub fn keep_only_sites(module: Module) {
    for function in module.defined_functions() {
        if function.name().starts_with(SITE_PREFIX) {
            function.hide();
        } else {
            function.set_linkage(Linkage::LLVMInternalLinkage);
        }
        // A tape holds values that the program never set and the derivative never uses.
        function.remove_flag("sanitize_memory");
        if crate::slice::is_pinned(function) {
            function.remove_flag("noinline");
        }
    }
    for global in module.globals().into_iter().filter(|global| {
        global.is_declaration() || global.linkage() == Linkage::LLVMAvailableExternallyLinkage
    }) {
        if names::split_qualified(&global.name()).is_some_and(|(_, unit)| unit.is_in_library()) {
            global.reveal();
        }
    }
    for variable in module.variables() {
        if names::marker(&variable.name()).is_some() {
            variable.set_initializer(Value::zero(variable.value_type()));
        }
        if !variable.is_declaration()
            && variable.linkage() != Linkage::LLVMAvailableExternallyLinkage
        {
            variable.set_linkage(Linkage::LLVMInternalLinkage);
        }
    }
}

fn is_import(global: Value) -> bool {
    global.is_declaration() && !global.is_intrinsic() && !global.users().is_empty()
}
