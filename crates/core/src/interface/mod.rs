//! The plain data that goes into the scheduler and comes out of it.

mod decision;
mod event;
mod explanation;
mod policy;
mod rejected;
mod status;

pub use decision::*;
pub use event::*;
pub use explanation::*;
pub use policy::*;
pub use rejected::*;
pub use status::*;
