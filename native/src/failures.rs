//! How a kernel ends early: on bad operands, on a signal such as Ctrl-C, or on a panic.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::time::{Duration, Instant};

use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(fhe_accel.errors, Error);
import_exception!(fhe_accel.errors, MismatchError);

pub fn require(condition: bool, rule: &str) -> PyResult<()> {
    let refusal = || MismatchError::new_err(format!("A kernel cannot take its operands: {rule}."));
    condition.then_some(()).ok_or_else(refusal)
}

/// Calls `work` without the GIL. A panic in it, on any thread, comes out as a Python error.
pub fn released<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> PyResult<R> {
    // Whoever gets an error drops the half-written result, and nothing else is ever written.
    py.detach(|| catch_unwind(AssertUnwindSafe(work))).map_err(error_of)
}

#[cold]
fn error_of(payload: Box<dyn Any + Send>) -> PyErr {
    payload.downcast::<PyErr>().map(|error| *error).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(payload.downcast_ref().copied()).unwrap_or("a panic");
        Error::new_err(format!("A native kernel failed, which is a bug in fhe_accel: {cause}."))
    })
}

/// Lets Python handle its signals during long work inside [`released`].
pub struct Watch(Instant);

impl Watch {
    /// Taking the GIL can mean a wait of 5 ms.
    const PERIOD: Duration = Duration::from_millis(100);

    /// None on the pool's threads, which Python does not know.
    pub fn start() -> Option<Self> {
        rayon::current_thread_index().is_none().then(|| Self(Instant::now()))
    }

    /// Unwinds to [`released`] with the error that a signal's handler raises.
    pub fn look(&mut self) {
        if self.0.elapsed() >= Self::PERIOD {
            if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                resume_unwind(Box::new(error));
            }
            self.0 = Instant::now();
        }
    }
}
