//! Custom rules, and what else users tell Enzyme about a function or a variable.

use crate::llvm::{Linkage, Module, Type, Value, enzyme};
use crate::names;
use anyhow::{Result, ensure};
use indexmap::IndexMap;

const ANNOTATIONS: &str = "llvm.global.annotations";
/// Holds one entry of [`ANNOTATIONS`] on its way into the slice.
const ANNOTATION_HOLDER: &str = "enzyme.annotation";

/// A registration variable, or an annotation made by one of Enzyme's attributes.
pub struct Registration {
    pub kind: String,
    pub subject: Value,
    contents: Value,
}

pub fn of(module: Module) -> Vec<Registration> {
    let mut found = Vec::new();
    for variable in module.variables() {
        let (name, Some(contents)) = (variable.name(), variable.initializer()) else { continue };
        if let Some(kind) = names::registration_kind(&name) {
            found.push((kind.to_owned(), contents));
        } else if name == ANNOTATIONS {
            for entry in contents.operands() {
                let text = module.data(&entry.operand(1).name()).unwrap_or_default();
                if text.starts_with(names::MARKER_PREFIX.as_bytes()) {
                    found.push((format!("{ANNOTATION_HOLDER}.{}", blake3::hash(&text)), entry));
                }
            }
        }
    }
    let with_subject = |(kind, contents): (String, Value)| {
        Some(Registration { kind, subject: *contents.mentioned_globals().first()?, contents })
    };
    found.into_iter().filter_map(with_subject).collect()
}

impl Registration {
    /// A variable that holds this registration alone, under a name that no other has.
    pub fn as_variable(&self, module: Module) -> Value {
        let name = format!(
            "{}.{}",
            self.kind,
            &blake3::hash(self.subject.name().as_bytes()).to_hex()[..16]
        );
        module.add_private(&name, self.contents)
    }
}

/// Whether Enzyme refers to this function on its own account, so that it must stay as it is.
pub fn is_pinned(function: Value) -> bool {
    function.has_flag("prev_fixup")
}

fn with_copies(constant: Value, module: Module, copies: &IndexMap<String, String>) -> Value {
    if constant.is_aggregate() {
        let elements: Vec<_> = constant
            .operands()
            .into_iter()
            .map(|element| with_copies(element, module, copies))
            .collect();
        return Value::aggregate(constant.ty(), &elements);
    }
    let copy = || module.global(copies.get(&constant.name())?);
    constant.is_function().then(copy).flatten().unwrap_or(constant)
}

/// Enzyme aborts on a registration of the wrong form.
fn check_form(kind: &str, contents: Value) -> Result<()> {
    let functions = match kind {
        "__enzyme_register_gradient" | "__enzyme_register_splitderivative" => 3,
        "__enzyme_register_derivative" => 2,
        "__enzyme_inactive_global" => 0,
        _ => 1,
    };
    let listed = contents.mentioned_globals();
    ensure!(
        listed.iter().take_while(|global| global.is_function()).count() >= functions,
        "the {kind} of '{}' must start with {functions} function(s)",
        names::readable(&listed[0].name())
    );
    if kind == "__enzyme_register_derivative" {
        let [result, pair] = [0, 1].map(|index| listed[index].value_type().result());
        let name = names::readable(&listed[0].name());
        ensure!(
            result.is_void() || pair != result,
            "the forward rule of '{name}' must return a struct of the value and its tangent"
        );
    }
    Ok(())
}

/// Turns the registrations that were linked into `module` into Enzyme's own marks.
pub fn apply(module: Module, copies: &IndexMap<String, String>) -> Result<()> {
    let (mut subjects, mut annotations) = (Vec::new(), Vec::new());
    let is_holder = |variable: &Value| {
        let name = variable.name();
        name.starts_with(ANNOTATION_HOLDER) || names::registration_kind(&name).is_some()
    };
    for variable in module.variables().into_iter().filter(is_holder) {
        let Some(contents) = variable.initializer() else { continue };
        let contents = with_copies(contents, module, copies);
        subjects.push(contents.mentioned_globals()[0]);
        if let Some(kind) = names::registration_kind(&variable.name()) {
            check_form(kind, contents)?;
            variable.set_initializer(contents);
        } else {
            annotations.push(contents);
            variable.erase();
        }
    }
    if subjects.is_empty() {
        return Ok(());
    }
    let array_of =
        |entries: &[Value], ty: Type| Value::aggregate(ty.array(entries.len() as u64), entries);
    let array = annotations
        .first()
        .map(|entry| module.add_private(ANNOTATIONS, array_of(&annotations, entry.ty())));
    if let Some(array) = array {
        array.set_linkage(Linkage::LLVMAppendingLinkage);
    }
    enzyme::run(module, "preserve-nvvm", |_| ())?;
    for leftover in module.variables().into_iter().filter(is_holder).chain(array) {
        leftover.erase();
    }
    for subject in subjects.into_iter().filter(|subject| subject.is_function()) {
        // The optimiser may not reason from the body or the name of a function that has a rule.
        if subject.is_declaration() {
            subject.add_flag("nobuiltin");
        } else if is_pinned(subject) {
            subject.set_linkage(Linkage::LLVMWeakAnyLinkage);
        }
    }
    Ok(())
}
