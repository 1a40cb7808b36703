//! `creel top`: the loop that fetches the overview and reads the keys.

mod screen;

use std::io::{self, IsTerminal};
use std::pin::pin;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use creel_api::{Client, Overview};
use creel_types::Span;
use futures_util::{StreamExt, stream};
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::{DefaultTerminal, Terminal};
use screen::Screen;
use tokio::sync::mpsc;

use crate::daemon::StopSignals;
use crate::locate::Target;
use crate::output::Format;

const SHORTEST_INTERVAL: Span = Span(100);
/// Of the one picture that is printed where there is no terminal.
const PICTURE_SIZE: (u16, u16) = (120, 100);

#[derive(clap::Args)]
pub struct Args {
    /// The time between refreshes
    #[arg(long, default_value = "1s", value_name = "TIME")]
    interval: Span,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    format: Format,
}

pub fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.interval >= SHORTEST_INTERVAL, "--interval is at least {SHORTEST_INTERVAL}");
    args.target.with_client(async |client| {
        let overview = client.overview().await?;
        if args.format.json || !io::stdout().is_terminal() {
            return args.format.print(&overview, |overview| picture(client, overview));
        }
        let mut terminal = ratatui::try_init()?;
        let screen = Screen::new(client.url(), overview);
        let outcome = watch(&mut terminal, screen, client, args.interval).await;
        ratatui::restore();
        outcome.map(|()| ExitCode::SUCCESS)
    })
}

fn picture(client: &Client, overview: &Overview) -> String {
    let Ok(mut terminal) = Terminal::new(TestBackend::new(PICTURE_SIZE.0, PICTURE_SIZE.1));
    let mut screen = Screen::new(client.url(), overview.clone());
    let Ok(frame) = terminal.draw(|frame| screen.draw_still(frame));
    let rows = frame.buffer.content.chunks(PICTURE_SIZE.0.into());
    let rows = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
    rows.map(|row| format!("{}\n", row.trim_end())).collect()
}

async fn watch(
    terminal: &mut DefaultTerminal,
    mut screen: Screen,
    client: &Client,
    interval: Span,
) -> Result<()> {
    let mut signals = StopSignals::catch()?;
    let (sender, mut events) = mpsc::unbounded_channel();
    std::thread::spawn(move || while event::read().is_ok_and(|it| sender.send(it).is_ok()) {});
    let mut overviews = pin!(stream::repeat(()).then(async |()| {
        tokio::time::sleep(interval.into()).await;
        client.overview().await
    }));
    loop {
        terminal.draw(|frame| screen.draw(frame))?;
        tokio::select! {
            _ = signals.next() => return Ok(()),
            Some(overview) = overviews.next() => screen.update(overview),
            event = events.recv() => match event {
                None => return Ok(()),
                Some(Event::Key(key)) => match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(()),
                    KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => return Ok(()),
                    KeyCode::Down | KeyCode::Char('j') => screen.step(1),
                    KeyCode::Up | KeyCode::Char('k') => screen.step(-1),
                    _ => {}
                },
                Some(_) => {}
            },
        }
    }
}
