//! What `creel top` draws: the cluster's memory, its nodes, its jobs, and why the chosen one waits.

use creel_api::{Explained, Job, MemorySplit, NodeGroup, Overview, Why};
use creel_types::{JobState, Mebibytes, counted, printable};
use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, Borders, Paragraph, Row, Table, TableState, Wrap};

/// For each of [`MemorySplit::parts`]. The symbols tell them apart without colour.
const PARTS: [(&str, Color); 5] = [
    ("█", Color::Cyan),
    ("▒", Color::Cyan),
    ("▚", Color::Yellow),
    ("·", Color::Reset),
    ("×", Color::Red),
];
const NODE_WIDTH: u16 = 56;
const MOST_NODE_ROWS: u16 = 12;
const REASON_HEIGHT: u16 = 6;

pub struct Screen {
    url: String,
    overview: Overview,
    /// Why the overview is out of date.
    outage: Option<String>,
    /// By id, so that it stays the same job when rows move.
    chosen: Option<String>,
    scroll: TableState,
}

impl Screen {
    pub fn new(url: &str, overview: Overview) -> Self {
        Self { url: url.into(), overview, outage: None, chosen: None, scroll: TableState::new() }
    }

    pub fn update(&mut self, answer: Result<Overview, creel_api::Error>) {
        match answer {
            Ok(overview) => (self.overview, self.outage) = (overview, None),
            Err(error) => self.outage = Some(printable(&error.to_string())),
        }
    }

    pub fn step(&mut self, by: isize) {
        let next = self.position().saturating_add_signed(by);
        let id = jobs(&self.overview).get(next).map(|(job, _)| job.id.clone());
        self.chosen = id.or(self.chosen.take());
    }

    fn position(&self) -> usize {
        let is_chosen = |(job, _): &(&Job, _)| Some(&job.id) == self.chosen.as_ref();
        jobs(&self.overview).iter().position(is_chosen).unwrap_or(0)
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let [above, reason, keys] =
            Layout::vertical([Fill(1), Length(REASON_HEIGHT), Length(1)]).areas(frame.area());
        self.scroll.select(Some(self.position()));
        self.draw_in(frame, above);
        if let Some(&(job, why)) = jobs(&self.overview).get(self.position()) {
            frame.render_widget(explanation(job, why), reason);
        }
        let hint = || format!("↑ ↓ choose a job   q quit   {}", self.url).dim();
        frame.render_widget(self.outage.clone().map_or_else(hint, Stylize::red), keys);
    }

    /// Without what only makes sense with a keyboard.
    pub fn draw_still(&mut self, frame: &mut Frame) {
        self.draw_in(frame, frame.area());
    }

    fn draw_in(&mut self, frame: &mut Frame, area: Rect) {
        let overview = &self.overview;
        let columns = (area.width / NODE_WIDTH).max(1);
        let node_rows = (overview.map.len() as u16).div_ceil(columns);
        let node_rows = node_rows.min(MOST_NODE_ROWS).min(area.height / 4);
        let [top, map, list] =
            Layout::vertical([Length(4), Length(node_rows + 1), Fill(1)]).areas(area);
        frame.render_widget(summary(overview, area.width), top);
        draw_nodes(frame, map, &overview.map, columns, node_rows);
        frame.render_stateful_widget(table(overview, area.width), list, &mut self.scroll);
    }
}

/// Those that wait, then those in trouble, then the rest, each once.
fn jobs(overview: &Overview) -> Vec<(&Job, Option<&Why>)> {
    let explained = overview.waiting.first.iter().chain(&overview.trouble.first);
    let explained = explained.map(|Explained { job, why }| (job, Some(why)));
    let mut seen = std::collections::BTreeSet::new();
    let all = explained.chain(overview.running.iter().map(|job| (job, None)));
    all.filter(|(job, _)| seen.insert(&job.id)).collect()
}

fn bar(split: &MemorySplit, width: u16) -> Vec<Span<'static>> {
    let total = split.total().0.max(1);
    let (mut sum, mut drawn) = (0, 0);
    let piece = |((_, amount), (symbol, colour)): ((&str, Mebibytes), (&str, Color))| {
        sum += amount.0;
        let end = ((sum * u64::from(width) + total / 2) / total) as usize;
        symbol.repeat(end - std::mem::replace(&mut drawn, end)).fg(colour)
    };
    split.parts().into_iter().zip(PARTS).map(piece).collect()
}

fn summary(overview: &Overview, width: u16) -> Paragraph<'static> {
    let count = |state| overview.jobs.get(&state).copied().unwrap_or(0);
    let facts = format!(
        "  {} on {}, {} of {} granted; {} running, {} waiting",
        overview.memory.total(),
        counted(overview.nodes.values().sum::<u32>(), "node"),
        overview.granted_millicores.as_cores(),
        overview.millicores,
        count(JobState::Running),
        count(JobState::Waiting),
    );
    let parts = overview.memory.parts().into_iter().zip(PARTS);
    let key = parts.filter(|((_, amount), _)| amount.0 > 0).flat_map(|((name, amount), part)| {
        [part.0.fg(part.1), format!(" {name} {amount}  ").into()]
    });
    Paragraph::new(vec![
        Line::from(vec!["Creel".bold(), facts.into()]),
        Line::from(bar(&overview.memory, width)),
        key.collect(),
    ])
}

fn unready(group: &NodeGroup) -> Option<&String> {
    group.nodes.keys().find(|state| *state != "ready")
}

/// Where not all fit, those that are held or take no work come first.
fn draw_nodes(frame: &mut Frame, area: Rect, map: &[NodeGroup], columns: u16, rows: u16) {
    let (mut groups, room) = (Vec::from_iter(map), usize::from(columns * rows));
    if groups.len() > room {
        groups.sort_by_key(|group| group.held_for.is_none() && unready(group).is_none());
        let hidden = groups.split_off(room).into_iter().flat_map(|group| group.nodes.values());
        let note = format!("and {} more", hidden.sum::<u32>());
        frame.render_widget(note.dim(), area.rows().next_back().unwrap_or_default());
    }
    let line = |group: &&NodeGroup| {
        let others = group.nodes.values().sum::<u32>().saturating_sub(1);
        let others = if others > 0 { format!(" +{others}") } else { String::new() };
        let note = match (unready(group), &group.held_for) {
            (Some(state), _) => printable(state).red(),
            (None, Some(job)) => format!("held for {}", printable(&job.name)).yellow(),
            (None, None) => format!("{} free", group.memory.free_mb).dim(),
        };
        let name = format!("{:<14.14} ", printable(&group.first) + &others);
        Line::from([vec![name.into()], bar(&group.memory, 16), vec![" ".into(), note]].concat())
    };
    let areas = Layout::horizontal(vec![Fill(1); columns.into()]).spacing(2).split(area);
    for (groups, &area) in groups.chunks(rows.max(1).into()).zip(areas.iter()) {
        frame.render_widget(Paragraph::new(Vec::from_iter(groups.iter().map(line))), area);
    }
}

fn table(overview: &Overview, width: u16) -> Table<'static> {
    // A narrow terminal does without the columns that matter least.
    let spare = |length| Length(if width < 110 { 0 } else { length });
    let (header, widths): (Vec<_>, Vec<_>) = [
        ("ID", Length(6)),
        ("NAME", Fill(2)),
        ("USER", spare(8)),
        ("QUEUE", spare(16)),
        ("STATE", Length(7)),
        ("USED", Length(9)),
        ("GRANTED", Length(9)),
        ("HELD", spare(9)),
        ("WHY", Fill(3)),
    ]
    .into_iter()
    .unzip();
    let row = |(job, why): (&Job, Option<&Why>)| {
        let [used, granted, held] = [job.used_mb, job.running.memory, job.held.memory]
            .map(|amount| if amount.0 == 0 { "-".into() } else { amount.to_string() });
        let note = why.map(|why| {
            let reason = job.trouble.as_ref().unwrap_or(&why.reason);
            match why.expected_start_ms {
                Some(at) => format!("{reason}; due in {}", at - overview.at_ms),
                None => reason.clone(),
            }
        });
        // An application id ends in the job's number, which every command takes too.
        let number = job.id.rsplit('_').next().unwrap_or_default().trim_start_matches('0');
        let (state, note) = (job.state.as_str(), note.unwrap_or_default());
        let cells =
            [number, &job.name, &job.user, &job.queue, state, &used, &granted, &held, &note];
        let colour = match (why, job.state) {
            (None, _) => Color::Reset,
            (_, JobState::Waiting) => Color::Yellow,
            _ => Color::Red,
        };
        Row::new(cells.map(printable)).fg(colour)
    };
    Table::new(jobs(overview).into_iter().map(row), widths)
        .header(Row::new(header).bold())
        .row_highlight_style(Style::new().reversed())
}

fn explanation(job: &Job, why: Option<&Why>) -> Paragraph<'static> {
    let text = match why {
        Some(why) => format!("{}\n{}", why.message, why.remedy),
        None => format!(
            "{} runs it in {}, in {}, which use {} of their {}.",
            job.user,
            job.queue,
            counted(job.containers, "container"),
            job.used_mb,
            job.running.memory
        ),
    };
    let title = printable(&format!("{} {} ", job.id, job.name)).bold();
    Paragraph::new(Vec::from_iter(text.lines().map(printable).map(Line::from)))
        .wrap(Wrap { trim: true })
        .block(Block::new().borders(Borders::TOP).title(title))
}
