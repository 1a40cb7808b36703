//! Every way an input arrives: packed, split, cut off, oddly saved, or hostile.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use creel_doctor::{Inputs, ReadError, Report};
use proptest::prelude::*;
use serde_json::json;

use crate::story::{Story, codes, diagnose};

fn read(bytes: impl Read) -> Result<Report, ReadError> {
    let mut inputs = Inputs::default();
    inputs.read("input", bytes).map(|()| inputs.diagnose())
}

fn read_path(path: &Path) -> Report {
    let mut inputs = Inputs::default();
    inputs.read_paths(&[path.into()], &mut |done, total| assert!(done <= total)).unwrap();
    inputs.diagnose()
}

fn seed(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds").join(name)).unwrap()
}

/// The three in Java's framings were packed by Spark's own codecs.
fn packed_forms() -> Vec<Vec<u8>> {
    let plain = seed("events/run");
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&plain).unwrap();
    let frames = plain.chunks(500).flat_map(|chunk| zstd::encode_all(chunk, 1).unwrap()).collect();
    vec![
        gzip.finish().unwrap(),
        frames,
        seed("framings/run.lz4"),
        seed("framings/run.snappy"),
        seed("framings/run.lzf"),
    ]
}

#[test]
fn packing_and_saving_change_nothing() {
    let plain = String::from_utf8(seed("events/run")).unwrap();
    let windows = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let expected = read(plain.as_bytes()).unwrap().to_string();
    for form in packed_forms().into_iter().chain([windows.into_bytes(), utf16]) {
        assert_eq!(read(&form[..]).unwrap().to_string(), expected);
    }
}

#[test]
fn a_text_log_reads_the_same_from_a_terminal_or_a_web_page() {
    let plain = String::from_utf8(seed("text/driver")).unwrap();
    let copies = [
        plain.replace('\n', "\r"),
        plain.replace(' ', "\u{a0}"),
        plain.replace("WARN", "\x1b[1;33mWARN\x1b[0m"),
        plain.replace("24/01/02", "[Stage 0:>   (0 + 2) / 2]\r24/01/02"),
    ];
    for copy in copies {
        assert_eq!(
            read(copy.as_bytes()).unwrap().findings,
            read(plain.as_bytes()).unwrap().findings,
            "{copy}"
        );
    }
}

#[test]
fn a_log_that_is_cut_off_gives_what_it_has_and_says_so() {
    for form in packed_forms().into_iter().chain([seed("events/run")]) {
        let report = read(form[..].chain(&form[..24])).unwrap();
        assert_eq!(report.app.unwrap().name.as_deref(), Some("a"));
        assert!(report.skipped.iter().any(|note| note.contains("cut off")), "{:?}", report.skipped);
    }
}

#[test]
fn rolling_parts_are_one_application_in_numeric_order_in_a_folder_or_a_zip() {
    let text =
        Story::new("4.0.0", "").stage(1.0, 9).tasks(9, 1.0, 2.0, json!({})).succeeds(3.0).text;
    let folder = tempfile::tempdir().unwrap();
    let archive = tempfile::NamedTempFile::new().unwrap();
    let mut zip = zip::ZipWriter::new(archive.as_file());
    for (index, line) in text.lines().enumerate() {
        let name = format!("events_{}_app", index + 1);
        fs::write(folder.path().join(&name), line).unwrap();
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(line.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
    fs::write(folder.path().join("notes.txt"), "ask about Friday").unwrap();

    let (from_folder, from_zip) = (read_path(folder.path()), read_path(archive.path()));
    assert_eq!(from_folder.skipped.len(), 1);
    for report in [from_folder, from_zip] {
        assert_eq!((report.app.unwrap().tasks_ended, report.findings), (9, vec![]));
    }
}

#[test]
fn what_is_of_no_known_kind_is_refused_without_reading_it_all() {
    for endless in [b'\0', b'[', b'\n'] {
        let refusal = read(io::repeat(endless)).unwrap_err().to_string();
        assert!(refusal.contains("event logs, GC logs"), "{refusal}");
    }
}

#[test]
fn lines_too_long_or_too_deep_are_skipped_and_the_rest_is_read() {
    let start = Story::new("4.0.0", "").text;
    let deep = format!(
        "{{\"Event\":\"SparkListenerEnvironmentUpdate\",\"Spark Properties\":{{\"a\":{}}}\n",
        "[".repeat(100_000)
    );
    let long = io::repeat(b'x').take(33 << 20).chain(&b"\n"[..]);
    let end = Story::default().tasks(1, 1.0, 2.0, json!({})).text;
    let report =
        read(start.as_bytes().chain(long).chain(deep.as_bytes()).chain(end.as_bytes())).unwrap();
    assert_eq!(
        report.skipped,
        ["input: 2 lines skipped, the first at line 4: longer than the limit of 32 MB"]
    );
    assert_eq!(report.app.unwrap().tasks_ended, 1);
}

#[test]
fn a_log_s_text_stays_text_and_its_secrets_stay_unsaid() {
    let trace = "java.sql.SQLException: <script>\x1b[2J hunter2! at jdbc:x://me:letmein@db?password=opensesame\n\tat A.b(A.java:1)";
    let report =
        Story::new("4.0.0", "hadoop.fs.s3a.secret.key=hunter2!").task_throws(1.0, trace).diagnose();
    assert_eq!(codes(&report.findings)[0], "user-code-error");
    let (terminal, page, json) =
        (report.to_string(), report.to_html(), serde_json::to_string(&report).unwrap());
    assert!(!terminal.contains('\x1b') && !page.contains("<script") && page.contains("&lt;script"));
    for output in [terminal, page, json] {
        assert!(
            ["hunter2", "letmein", "opensesame"].iter().all(|secret| !output.contains(secret)),
            "{output}"
        );
    }
}

#[test]
fn the_page_charts_tasks_heap_and_pauses() {
    let texts = ["events/run", "text/gc"].map(|name| String::from_utf8(seed(name)).unwrap());
    let page = diagnose(&[("events", &texts[0]), ("gc.log", &texts[1])]).to_html();
    assert_eq!(page.matches(r#"role="img""#).count(), 4);
    assert!(!page.contains("NaN") && !page.contains("http:"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Default::default() })]

    #[test]
    fn damage_never_adds_a_task_or_causes_a_panic(form in 0..6usize, place: prop::sample::Index, byte: u8) {
        let mut bytes = packed_forms().into_iter().nth(form).unwrap_or_else(|| seed("events/run"));
        *place.get_mut(&mut bytes) = byte;
        if let Ok(report) = read(&bytes[..]) {
            prop_assert!(report.to_html().ends_with("</html>"));
            prop_assert!(report.app.is_none_or(|app| app.tasks_ended <= 2));
        }
    }
}
