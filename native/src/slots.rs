//! Kernels that only CKKS uses.

use pyo3::prelude::*;

#[pymodule(name = "slots", submodule)]
pub mod python {}
