//! Enzyme puts a loaded value on the tape unless it sees that nothing overwrites it. The flow
//! analysis sees much further, and the reverse sweep can then just load it again.

use crate::flow::Flow;
use crate::llvm::{Module, Opcode, Value};
use crate::names::Mode;
use crate::request::Request;

/// This holds for one request, and not for as long as LLVM takes it to.
const UNCHANGING: &str = "invariant.load";

pub fn mark(flow: &Flow, requests: &[Request], delayed: &[Value]) {
    // Between the sweeps of split mode, the caller may change anything.
    if requests.iter().all(|request| request.mode == Mode::Reverse) {
        let unchanging = flow.unchanging(delayed);
        for load in flow
            .instructions()
            .into_iter()
            .filter(|load| load.is(Opcode::LLVMLoad) && load.is_plain_access())
        {
            let targets = flow.targets(load.operand(0));
            if !targets.is_empty() && targets.iter().all(|object| unchanging.contains(object)) {
                mark_load(load);
            }
        }
    }
}

pub fn mark_load(load: Value) {
    load.set_metadata(UNCHANGING, &[]);
    load.remove_metadata(super::loops::ON_TAPE);
}

pub fn is_marked(load: Value) -> bool {
    load.metadata(UNCHANGING).is_some()
}

pub fn forget(module: Module) {
    module
        .instructions()
        .into_iter()
        .for_each(|instruction| instruction.remove_metadata(UNCHANGING));
}
