//! Wide integers and secret shares.

use pyo3::prelude::*;

#[pymodule(name = "integers", submodule)]
pub mod python {}
