//! Gadget products and blind rotation.

use pyo3::prelude::*;

#[pymodule(name = "gates", submodule)]
pub mod python {}
