//! The setting that gives a container more memory, in the words of whoever submitted it.

use creel_types::Mebibytes;

use crate::supervisor::protocol::{Role, Terms};

pub fn more_heap(terms: &Terms, heap: Mebibytes) -> String {
    let doubled = (heap * 2).as_setting();
    match spark_prefix(terms.role) {
        Some(prefix) => format!(
            "Hold less in memory at once (more partitions, less collected), or raise the heap: \
             --conf {prefix}.memory={doubled}"
        ),
        None => {
            let memory = (terms.grant.resources.memory + heap).as_setting();
            format!("Raise the heap and its container: -Xmx{doubled} with --memory {memory}")
        }
    }
}

pub fn more_room(terms: &Terms) -> String {
    let memory = terms.grant.resources.memory;
    match (spark_prefix(terms.role), terms.heap) {
        (Some(prefix), Some(heap)) => {
            let overhead = (memory.saturating_sub(heap) * 2).as_setting();
            format!("Give it more room outside the heap: --conf {prefix}.memoryOverhead={overhead}")
        }
        (Some(_), None) => format!("Ask for a larger container, such as {}.", memory * 2),
        (None, _) => format!("Ask for more: --memory {}", (memory * 2).as_setting()),
    }
}

fn spark_prefix(role: Role) -> Option<&'static str> {
    match role {
        Role::Native => None,
        Role::Master => Some("spark.driver"),
        Role::Worker => Some("spark.executor"),
    }
}
