//! A second version of the derivatives for processors with AVX2, which most programs are not built to
//! need. It does the same arithmetic, on twice as many numbers at once.

use crate::llvm::{Attribute, Builder, Linkage, Module, Place, Predicate, Type, Value};
use crate::runtime;
use crate::slice::sites;
use anyhow::Result;

/// In instructions. The second version takes as long to compile as the first.
const LARGEST: usize = 12_000;
const FEATURES: &str = "target-features";

fn features(function: Value) -> String {
    function.attribute(Place::Function, FEATURES).map(Attribute::text).unwrap_or_default()
}

/// Takes the first version, optimised.
pub fn is_worthwhile(module: Module) -> bool {
    let instructions = module.instructions();
    let passes_vectors = |call: &Value| {
        call.is_call()
            && !call.called_value().is_intrinsic()
            && call
                .arguments()
                .iter()
                .chain([call])
                .any(|value| value.ty().contains(Type::is_vector))
    };
    // Whoever names AVX has chosen, for or against.
    module.triple().starts_with("x86_64")
        && instructions.len() <= LARGEST
        && module.defined_functions().into_iter().all(|function| {
            !features(function).contains("avx") && !features(function).contains("-sse")
        })
        && instructions
            .iter()
            .any(|step| step.is(crate::llvm::Opcode::LLVMBr) && step.is_vectorised_loop())
        && !instructions.iter().any(passes_vectors)
}

pub fn allow_avx2(module: Module) {
    for function in module.defined_functions() {
        let features = format!("{},+avx2", features(function));
        function.add_attribute(
            Place::Function,
            Attribute::with_text(FEATURES, features.trim_start_matches(',')),
        );
    }
}

/// Has each site hand over to its twin in `wide` where the processor allows.
pub fn add(module: Module, wide: Module) -> Result<()> {
    let twin_of = |site: Value| format!("enzyme.avx2.{}", site.name());
    sites(wide).into_iter().for_each(|site| site.set_name(&twin_of(site)));
    module.absorb(wide)?;
    for site in sites(module) {
        let (twin, start) = (module.declare(&twin_of(site), site.value_type()), site.first_step());
        twin.set_linkage(Linkage::LLVMInternalLinkage);
        let builder = Builder::before(start);
        let answer = runtime::call(&builder, "has_avx2", Type::integer(32), &[]);
        let builder = Builder::instead_of(
            start,
            builder.compare(Predicate::LLVMIntNE, answer, Value::integer(32, 0)),
        );
        let result = builder.call(twin, &site.parameters());
        result.copy_signature_attributes(twin);
        builder.ret(result);
    }
    Ok(())
}
