//! Feeds any bytes to the doctor, through to its rendered report, and to the planner. Inputs are
//! told apart by content, so the folder of seeds decides which reader a run works on.
#![no_main]

use creel_doctor::Inputs;
use creel_doctor::plan::{Cluster, Plan, Submit, Xgboost};
use creel_types::{Mebibytes, Millicores, Resources};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut inputs = Inputs::default();
    if inputs.read("input", bytes).is_ok() {
        let report = inputs.diagnose();
        std::hint::black_box((report.to_string(), report.to_html()));
    }
    if let Some(arguments) = bytes.strip_prefix(b"spark-submit ") {
        plan(&String::from_utf8_lossy(arguments));
    }
});

fn plan(arguments: &str) {
    let words: Vec<String> = arguments.split_whitespace().map(Into::into).collect();
    let Ok(submit) = Submit::parse(&words) else { return };
    let node = Resources::new(Mebibytes::gib(16), Millicores::cores(8));
    let cluster = Cluster { nodes: vec![(node, 3)], queue_limit: None };
    for xgboost in [Xgboost::default(), Xgboost { workers: Some(4), threads: Some(2) }] {
        // Not `resolve`, which would open whatever files the input names.
        std::hint::black_box(Plan::of(&submit, &submit.settings, &cluster, xgboost).to_string());
    }
}
