//! Turns each request of a unit into a call of a generated function, its site.
//!
//! A site depends only on the request's constant parts, so the unit and the derivative are
//! cached apart. The call keeps its arguments, so the linker loads what it would have loaded.

use super::arguments::takes_constant;
use super::helpers::Search;
use super::{Request, is_code, marker, marker_argument};
use crate::chain::frames;
use crate::llvm::{Builder, Linkage, Module, Place, Value};
use crate::names::{self, SITE_PREFIX};
use crate::problem::{Frame, Problem, Refusal};
use crate::replay::Replay;
use crate::{Origin, Unit, runtime, rust};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What a site takes over from the function that made the request.
const INHERITED: [&str; 8] = [
    "target-cpu",
    "target-features",
    "tune-cpu",
    "min-legal-vector-width",
    "frame-pointer",
    "uwtable",
    "sanitize_address",
    "sanitize_thread",
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub symbol: String,
    /// The function to differentiate. Sites that share one are derived together.
    pub function: Option<String>,
    /// What messages call that function.
    pub title: String,
    /// The function that makes the request.
    pub home: String,
    /// Forward mode has no tape to share, and other limits than reverse mode, so it stands apart.
    pub is_forward: bool,
    /// The helper of another unit that makes the request, if one does.
    pub helper: Option<String>,
    #[serde(with = "serde_bytes")]
    pub bitcode: Vec<u8>,
    pub requested_in: Vec<Frame>,
    pub(crate) instrumentation: Option<Replay>,
}

#[derive(Serialize, Deserialize)]
pub struct Outlined {
    /// The unit, calling its sites.
    #[serde(with = "serde_bytes")]
    pub bitcode: Vec<u8>,
    pub sites: Vec<Site>,
    /// Functions that other units can call, whose requests only their callers complete.
    pub helpers: Vec<String>,
}

/// `foreign_helpers` are the helpers of other units that this one refers to.
pub fn outline(unit: Unit, foreign_helpers: &[String]) -> Result<Outlined, Refusal> {
    if let Origin::Rustc { is_native } = unit.origin {
        return outline_rust(unit, is_native);
    }
    let module = unit.open()?;
    crate::fortran::expose_requests(module);
    let search = Search { module, foreign_helpers };
    let mut helpers = search.inline_helpers()?;
    // Nothing says who calls a helper whose address is taken, so it chooses at run time.
    helpers.retain(|helper| helper.users().len() == helper.callers().len());
    for call in search.sites().into_iter().filter(|call| helpers.contains(&call.function())) {
        let name = names::readable(&call.function().name());
        let message = format!(
            "'{name}' was called by code that was not linked with it, so its derivative was never made"
        );
        runtime::stop_at(call, &message);
        call.remove_call();
    }
    let instrumentation = unit.replay()?.and_then(Replay::sanitizers_only);
    let sites = search
        .sites()
        .into_iter()
        .map(|call| make_site(unit, call, instrumentation.clone()))
        .collect();
    Refusal::unless_empty(unsupported_uses(module, foreign_helpers))?;
    super::hints::remove_all(module)?;
    clear_registrations(module);
    define_markers(module);
    module.verify("requests were outlined")?;
    let exported = helpers.into_iter().filter(|helper| !helper.is_local());
    Ok(Outlined { bitcode: module.write(), sites, helpers: exported.map(Value::name).collect() })
}

/// Each request is alone in a function of `enzyme-autodiff`, so no other needs reading.
fn outline_rust(unit: Unit, is_native: bool) -> Result<Outlined, Refusal> {
    let module = if is_native { unit.open_lazily() } else { unit.open() }?;
    let mut homes = module.defined_functions();
    homes.retain(|function| rust::names::makes_request(&function.name()));
    homes.into_iter().try_for_each(Value::materialize)?;
    let mut sites = Vec::new();
    for call in rust::take_requests(module) {
        let boundary = rust::Boundary::note(call)?;
        sites.push(Site {
            is_forward: !boundary.is_reverse,
            title: boundary.name,
            requested_in: Vec::new(),
            ..make_site(unit, call, None)
        });
    }
    Ok(Outlined {
        bitcode: if is_native { Vec::new() } else { module.write() },
        sites,
        helpers: Vec::new(),
    })
}

fn make_site(unit: Unit, call: Value, instrumentation: Option<Replay>) -> Site {
    let (home, callee, request) = (call.function(), call.called_value(), Request::at(call));
    let arguments = call.arguments();
    let ty =
        call.ty().function(&arguments.iter().map(|argument| argument.ty()).collect::<Vec<_>>());
    let module = home.module().sibling();
    let site = module.add(SITE_PREFIX, ty);
    site.copy_signature_attributes(call);
    for attribute in INHERITED.into_iter().filter_map(|name| home.attribute(Place::Function, name))
    {
        site.add_attribute(Place::Function, attribute);
    }

    let declare = |function: Value| module.declare(&unit.symbol(function), function.value_type());
    let builder = Builder::at_end(site.add_block());
    let mut functions = Vec::new();
    let mut passed = site.parameters();
    for (index, &argument) in arguments.iter().enumerate() {
        let is_setting = index > 0 && marker(arguments[index - 1]).is_some_and(takes_constant);
        if let Some(marker) = marker(argument) {
            passed[index] = marker_argument(&builder, module, marker, argument.ty());
        } else if is_code(argument) {
            functions.push(unit.symbol(argument));
            passed[index] = declare(argument);
        } else if argument.as_integer().is_some()
            && (is_setting || request.is_none_or(|request| request.mode == names::Mode::Rust))
        {
            passed[index] = argument;
        }
    }
    let inner = builder.call_as(call.called_type(), declare(callee), &passed);
    inner.copy_signature_attributes(call);
    rust::Boundary::pass_on(call, inner);
    builder.ret(inner);

    let identity =
        [module.write(), instrumentation.as_ref().map(Replay::fingerprint).unwrap_or_default()];
    let symbol = format!("{SITE_PREFIX}{}", &blake3::hash(&identity.concat()).to_hex()[..24]);
    site.set_name(&symbol);
    let requested_in = frames(call);
    let target = home.module().declare(&symbol, ty);
    target.hide();
    let kept = arguments.iter().enumerate().map(|(index, &argument)| {
        let is_marker_value = marker(argument).is_some() && !argument.ty().is_pointer();
        (if is_marker_value { Value::zero(argument.ty()) } else { argument }, Some(index))
    });
    call.redirect(target, &kept.collect::<Vec<_>>());
    Site {
        symbol,
        title: functions
            .first()
            .map_or("a function chosen at run time".into(), |symbol| names::readable(symbol)),
        home: home.name(),
        function: functions.into_iter().next(),
        is_forward: request.is_some_and(|request| request.mode == names::Mode::Forward),
        helper: request.is_none().then(|| callee.name()),
        bitcode: module.write(),
        requested_in,
        instrumentation,
    }
}

fn unsupported_uses(module: Module, foreign_helpers: &[String]) -> Vec<Problem> {
    let must_be_called = |function: &Value| {
        let name = function.name();
        function.is_declaration()
            && (names::request_mode(&name).is_some() || foreign_helpers.contains(&name))
    };
    let functions = module.functions().into_iter().filter(must_be_called);
    let uses = functions
        .flat_map(|function| function.users().into_iter().map(move |user| (function, user)));
    uses.map(|(function, user)| {
        let name = names::readable(&function.name());
        Problem::new(format!(
            "the address of '{name}' is taken, so what it is asked to differentiate is unknown"
        ))
        .within(if user.is_instruction() { frames(user) } else { Vec::new() })
        .help("call it directly, from a function that names what to differentiate")
    })
    .collect()
}

/// Only derivatives read registrations, and one may name what the program never defines.
fn clear_registrations(module: Module) {
    for variable in module
        .variables()
        .into_iter()
        .filter(|variable| variable.name().contains("_autoreg_") && !variable.is_declaration())
    {
        variable.set_initializer(Value::zero(variable.value_type()));
    }
}

/// Programs declare markers without defining them, and unoptimised code still reads them.
fn define_markers(module: Module) {
    for variable in module.variables() {
        if variable.is_declaration() && names::marker(&variable.name()).is_some() {
            variable.set_initializer(Value::zero(variable.value_type()));
            variable.set_linkage(Linkage::LLVMWeakAnyLinkage);
        }
    }
}

/// Sites that differentiate one function in one direction.
pub fn group_sites<'a>(sites: impl IntoIterator<Item = &'a Site>) -> Vec<Vec<&'a Site>> {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for site in sites {
        groups
            .entry((site.function.as_ref(), site.is_forward))
            .or_default()
            .entry(&site.symbol)
            .or_insert(site);
    }
    groups.into_values().map(|sites| sites.into_values().collect()).collect()
}
