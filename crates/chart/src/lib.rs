//! Charts as SVG that takes the width that it is given and keeps its text at one size.
//!
//! The doctor's and the simulator's pages run no script and are read on phones, so they cannot be
//! drawn for one width, as plotting libraries do.

mod axis;

use maud::{Markup, html};

pub use self::axis::Axis;

/// For a page that holds charts. The labels stand in the padding.
pub const STYLE: &str = "\
svg.plot { box-sizing: content-box; display: block; width: calc(100% - 76px); padding: 8px 20px 24px 56px; }
.ranks { display: grid; grid-template-columns: 1fr auto; gap: 0 0.7rem; overflow-wrap: anywhere; }
.ranks i { grid-column: 1 / -1; height: 8px; min-width: 1px; margin-bottom: 6px; }
";
const GRID: &str = "#8884";

/// A class by which a style sheet may choose another colour, and the colour.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Ink(pub &'static str, pub &'static str);

pub type Point = (f64, f64);

pub enum Mark {
    Area(Vec<Point>),
    Line(Vec<Point>),
    Dashed(Vec<Point>),
    Cross(Point),
    /// The text shows under the pointer.
    Dot(Point, String),
    /// Between two corners.
    Block(Point, Point, Option<String>),
}

pub struct Chart<'a> {
    /// For those who cannot see it.
    pub name: &'a str,
    pub x: Axis,
    pub y: Axis,
    /// Of the plot, in pixels.
    pub height: u32,
    pub marks: Vec<(Ink, Mark)>,
}

impl Chart<'_> {
    /// For a page with [`STYLE`].
    pub fn svg(&self) -> Markup {
        html! {
            svg.plot role="img" aria-label=(self.name) height=(self.height) overflow="visible" font-size="12" {
                @for (amount, label) in &self.y.ticks {
                    @let y = percent(self.at((0.0, *amount)).1);
                    line x1="0" x2="100%" y1=(y) y2=(y) stroke=(GRID) {}
                    text x="-6" y=(y) dy="4" text-anchor="end" fill="currentColor" { (label) }
                }
                @for (amount, label) in &self.x.ticks {
                    text x=(percent(self.x.place(*amount))) y="100%" dy="18" text-anchor="middle" fill="currentColor" { (label) }
                }
                @for (Ink(class, colour), mark) in &self.marks {
                    g class=(class) color=(colour) { (self.draw(mark)) }
                }
            }
        }
    }

    /// As a file of its own, so many pixels wide.
    pub fn image(&self, width: u32) -> String {
        let whole = html! {
            svg xmlns="http://www.w3.org/2000/svg" width=(width) height=(self.height + 32) font-family="sans-serif" {
                svg x="56" y="8" width=(width.saturating_sub(76)) height=(self.height) overflow="visible" { (self.svg()) }
            }
        };
        whole.into_string()
    }

    /// In percent from the top left.
    fn at(&self, (x, y): Point) -> Point {
        (self.x.place(x), ((100.0 - self.y.place(y)) * 100.0).round() / 100.0)
    }

    fn list(&self, points: impl IntoIterator<Item = Point>) -> String {
        points.into_iter().map(|it| self.at(it)).map(|(x, y)| format!("{x},{y} ")).collect()
    }

    fn draw(&self, mark: &Mark) -> Markup {
        // Only these are stretched with the page. Their strokes are not.
        let stretched = |shapes| html! { svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible" { (shapes) } };
        let line = |points: &[Point], dashes: Option<&str>| {
            html! {
                polyline points=(self.list(points.iter().copied())) fill="none" stroke="currentColor" stroke-width="2" stroke-dasharray=[dashes] vector-effect="non-scaling-stroke" {}
            }
        };
        match mark {
            Mark::Line(points) => stretched(line(points, None)),
            Mark::Dashed(points) => stretched(line(points, Some("5 4"))),
            Mark::Area(points) => {
                let floor =
                    [points.last(), points.first()].into_iter().flatten().map(|it| (it.0, 0.0));
                let outline = self.list(points.iter().copied().chain(floor));
                stretched(
                    html! { polygon points=(outline) fill="currentColor" fill-opacity="0.25" {} (line(points, None)) },
                )
            }
            &Mark::Cross(point) => {
                let (x, y) = self.at(point);
                html! { svg x=(percent(x)) y=(percent(y)) overflow="visible" { path d="M-6-6L6 6M-6 6L6-6" stroke="currentColor" stroke-width="3" {} } }
            }
            Mark::Dot(point, title) => {
                let (x, y) = self.at(*point);
                html! { circle cx=(percent(x)) cy=(percent(y)) r="2" fill="currentColor" { title { (title) } } }
            }
            Mark::Block(one, other, title) => {
                let (one, other) = (self.at(*one), self.at(*other));
                let side = |a: f64, b: f64| format!("{:.2}%", (a - b).abs().max(0.2));
                html! {
                    rect x=(percent(one.0.min(other.0))) y=(percent(one.1.min(other.1))) width=(side(one.0, other.0)) height=(side(one.1, other.1)) fill="currentColor" {
                        @if let Some(title) = title { title { (title) } }
                    }
                }
            }
        }
    }
}

fn percent(place: f64) -> String {
    format!("{place}%")
}

/// One bar for each thing compared: its name, its amount, and that in words.
pub fn ranks(rows: &[(Ink, &str, f64, String)]) -> Markup {
    let axis = Axis::bare(rows.iter().map(|row| row.2).fold(0.0, f64::max));
    html! {
        div.ranks {
            @for (Ink(_, colour), name, amount, label) in rows {
                span { (name) }
                span { (label) }
                i style={ "background:" (colour) ";width:" (percent(axis.place(*amount))) } {}
            }
        }
    }
}
