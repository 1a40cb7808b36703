//! What Creel knows about Spark and the JVM. Admission, the watchdog, `doctor` and `plan` all ask
//! here, so that they cannot disagree.

mod barrier;
mod checks;
mod demand;
mod frames;
mod memory;
mod settings;
mod threads;
mod traces;

pub use barrier::SlotShortage;
pub use checks::{INVALID_SETTING, SMALLEST_HEAP, check_settings};
pub use demand::{Demand, DynamicAllocation, JvmSize};
pub use frames::{short_stack, user_frame};
pub use memory::{Exhausted, OutOfMemory, out_of_memory};
pub use settings::{BadSetting, NotProperties, Settings};
pub use threads::{TaskName, Thread, ThreadScanner, threads};
pub use traces::{Standing, Trace, TraceScanner, first_error, traces};
