//! Finds the units that make requests, directly or through helpers, and has them outlined.

use crate::cache::digest;
use crate::program::LinkedProgram;
use crate::session::Session;
use anyhow::Result;
use enzyme_derive::{Definition, Outlined, Problem, names};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Outlines {
    /// By the unit's index.
    pub units: BTreeMap<usize, Outlined>,
    /// These do not end the link yet, so that it can report the other units' problems too.
    pub problems: Vec<Problem>,
}

pub fn outline_requests(session: &Session, program: &LinkedProgram) -> Result<Outlines> {
    let mut outlines = Outlines::default();
    let mut helpers = BTreeSet::new();
    let mut done = BTreeSet::new();
    // A unit that calls a helper may turn out to be a helper itself.
    loop {
        let mut missed = Vec::new();
        for (unit, foreign_helpers) in units_to_outline(program, &helpers) {
            let entry = &program.units[unit];
            let key = digest(&("outline", entry.digest(), entry.origin, &foreign_helpers));
            if done.insert(*key.as_bytes()) {
                match session.cache.get(key) {
                    Some(outlined) => _ = outlines.units.insert(unit, outlined),
                    None => missed.push((unit, foreign_helpers, key)),
                }
            }
        }
        let outcomes = session.in_workers(
            &missed,
            |&(unit, ..)| {
                format!(
                    "finding the requests in {}",
                    program.inputs.label(program.units[unit].object)
                )
            },
            |(unit, foreign_helpers, key)| {
                enzyme_derive::outline(program.units[*unit].unit(), foreign_helpers)
                    .inspect(|outlined| session.cache.put(*key, outlined))
            },
        )?;
        for (&(unit, ..), outcome) in missed.iter().zip(outcomes) {
            match outcome {
                Ok(outlined) => _ = outlines.units.insert(unit, outlined),
                Err(refusal) => outlines.problems.extend(refusal.0),
            }
        }
        let known = helpers.len();
        helpers.extend(outlines.units.values().flat_map(|outlined| outlined.helpers.clone()));
        if helpers.len() == known {
            break;
        }
    }
    outlines.problems.extend(requests_without_bitcode(program, &helpers));
    let unused = helpers_left_to_other_programs(program, &outlines);
    outlines.problems.extend(unused);
    Ok(outlines)
}

/// Each unit's index, with the helpers of other units that it refers to.
fn units_to_outline(
    program: &LinkedProgram,
    helpers: &BTreeSet<String>,
) -> Vec<(usize, Vec<String>)> {
    let needs_us = |name: &str| {
        names::is_enzyme_function(name) || names::marker(name).is_some() || helpers.contains(name)
    };
    let objects = program.loaded_objects().filter(|&object| {
        // In a relocatable link's output, a helper and its callers are in one object.
        let units = program.units_of(object).len();
        (units > 1 && !helpers.is_empty())
            || program.inputs.objects[object].find_undefined(needs_us).is_some()
    });
    let units = objects.flat_map(|object| program.units_of(object)).filter_map(|unit| {
        let undefined = program.units[unit].bitcode.symbols().filter(|symbol| !symbol.is_defined);
        let mut needed: Vec<_> = undefined
            .filter_map(|symbol| str::from_utf8(symbol.name).ok())
            .filter(|name| needs_us(name))
            .collect();
        let is_needed = !needed.is_empty();
        needed.retain(|&name| helpers.contains(name));
        is_needed.then(|| (unit, needed.into_iter().map(str::to_owned).collect()))
    });
    units.collect()
}

fn requests_without_bitcode(program: &LinkedProgram, helpers: &BTreeSet<String>) -> Vec<Problem> {
    let problem = |object: usize| {
        let symbol = program.inputs.objects[object]
            .find_undefined(|name| names::is_enzyme_function(name) || helpers.contains(name))?;
        let mut symbols =
            program.units[program.units_of(object)].iter().flat_map(|unit| unit.bitcode.symbols());
        symbols.all(|in_bitcode| in_bitcode.name != symbol.as_bytes()).then(|| {
            let (file, name) = (program.inputs.label(object), names::readable(symbol));
            Problem::new(format!(
                "{file} asks for a derivative through '{name}', but has no bitcode"
            ))
            .help(names::how_to_compile(symbol))
        })
    };
    program.loaded_objects().filter_map(problem).collect()
}

/// A shared library that exports a helper and never calls it can only mean it for later callers.
fn helpers_left_to_other_programs(program: &LinkedProgram, outlines: &Outlines) -> Vec<Problem> {
    let sites = || outlines.units.values().flat_map(|outlined| &outlined.sites);
    let is_exported = |helper: &str| {
        let definer = program.resolution.definer(helper.as_bytes());
        program.line.is_shared
            && definer.is_some_and(|definer| definer.symbol.is_exported)
            && matches!(program.definition(helper), Definition::Bitcode { .. })
    };
    let helpers = outlines
        .units
        .values()
        .filter(|outlined| outlined.sites.is_empty())
        .flat_map(|outlined| &outlined.helpers);
    let unused = helpers.filter(|helper| {
        is_exported(helper) && sites().all(|site| site.helper.as_ref() != Some(helper))
    });
    unused
        .map(|helper| {
            let name = names::readable(helper);
            Problem::new(format!("'{name}' differentiates whatever its caller passes, and nothing in this shared library calls it"))
                .help("derivatives are made when linking, so put this function in a header or a static library")
        })
        .collect()
}
