use crate::data::{Data, stiffness};

pub fn describe(data: &Data) -> String {
    let modes = stiffness().symmetric_eigenvalues();
    let spread = data.sags.std(0.0) + 0.001 /* summary */;
    format!("{} loads, spread {spread:.3}, softest mode {:.3}", data.sags.len(), modes.min())
}
