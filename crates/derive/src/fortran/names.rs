//! flang's symbols.

pub const RUNTIME_PREFIX: &str = "_FortranA";

/// The run-time functions that give out no number which depends on one of their arguments.
const SINKS: &str = "ioBegin ioOutput ioEnd ioSet ioEnable ioGet ioInquire Stop Pause FailImage Report Abort Exit Flush \
    Size Lbound Ubound Shape IsContiguous IsAssumedSize Maxloc Minloc Findloc Count All. AllDim Any Trim Adjust Character Index \
    Scan Verify Repeat LenTrim CpuTime SystemClock DateAndTime PointerIsAssociated AllocatableCheck ClassIs SameTypeAs ExtendsTypeOf";

/// What the library calls an intrinsic, and what Fortran does.
const SPELLINGS: [(&str, &str); 15] = [
    ("ioInput", "read"),
    ("ioOutput", "write"),
    ("Assign", "assignment"),
    ("Copy", "array argument"),
    ("AllocatableAllocate", "allocate"),
    ("PointerAllocate", "allocate"),
    ("AllocatableDeallocate", "deallocate"),
    ("PointerDeallocate", "deallocate"),
    ("PointerAssociate", "=>"),
    ("Destroy", "finalization"),
    ("Initialize", "default initialization"),
    ("InitArrayConstructor", "array constructor"),
    ("PushArrayConstructor", "array constructor"),
    ("Norm2", "norm2"),
    ("MatmulTranspose", "matmul"),
];
/// What follows an intrinsic's name in those of its variants.
const VARIANTS: [&str; 7] = ["Real", "Complex", "Integer", "Logical", "Dim", "Vector", "Direct"];

pub fn is_sink(symbol: &str) -> bool {
    let name = symbol.strip_prefix(RUNTIME_PREFIX).map(|name| format!("{name}."));
    name.is_some_and(|name| SINKS.split_whitespace().any(|sink| name.starts_with(sink)))
}

fn intrinsic(name: &str) -> String {
    if let Some((_, spelling)) = SPELLINGS.iter().find(|(prefix, _)| name.starts_with(prefix)) {
        return spelling.to_string();
    }
    let end = VARIANTS.iter().filter_map(|variant| name.find(variant)).filter(|&end| end > 0).min();
    let words = name[..end.unwrap_or(name.len())].char_indices();
    words
        .flat_map(|(index, letter)| {
            (index > 0 && letter.is_uppercase())
                .then_some('_')
                .into_iter()
                .chain(letter.to_lowercase())
        })
        .collect()
}

/// As the user wrote it. In `_QMmodelFouterPinner`, each capital starts a scope or a name.
pub fn readable(symbol: &str) -> Option<String> {
    let Some(path) = symbol.strip_prefix("_Q") else {
        return symbol.strip_prefix(RUNTIME_PREFIX).map(intrinsic);
    };
    let parts: Vec<_> = path.split(char::is_uppercase).filter(|part| !part.is_empty()).collect();
    Some(parts.join("::"))
}
