//! A report as one page that loads nothing and runs no script.

use creel_types::Finding;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts;
use crate::Report;

impl Report {
    pub fn to_html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "creel doctor" }
                    style { (PreEscaped(include_str!("report.css"))) (PreEscaped(creel_chart::STYLE)) }
                }
                body {
                    h1 { "creel doctor" }
                    @for line in self.overview() { p.quiet { (line) } }
                    @if let Some(verdict) = self.all_clear() { p { strong { (verdict) } } }
                    @for finding in &self.findings { (card(finding)) }
                    (charts::all(&self.case))
                    @if !self.skipped.is_empty() {
                        h2 { "Skipped" }
                        ul.quiet { @for note in &self.skipped { li { (note) } } }
                    }
                }
            }
        };
        page.into_string()
    }
}

fn card(finding: &Finding) -> Markup {
    html! {
        section class=(finding.severity) {
            h2 { (finding.severity) ": " (finding.code) }
            p { (finding.message) }
            @if !finding.evidence.is_empty() { pre.quiet { (finding.evidence.join("\n")) } }
            h3 { "Fix" }
            @for line in finding.fix.lines() {
                @if line.starts_with("--") { pre.flags { (line) } } @else { p { (line) } }
            }
        }
    }
}
