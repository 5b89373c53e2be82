//! Tables, and the cells that they and a page's facts are made of.

use askama::Template;

use super::frame::Frame;
use super::layout::{Link, Markup};
use crate::id::Id;
use crate::time::Time;
use crate::words::{self, printable};

/// How a badge is coloured. Its word always says the same.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Bad,
    Warn,
    Good,
    Plain,
}

#[derive(Default, Template)]
#[template(path = "cell.html", whitespace = "suppress")]
pub struct Cell {
    text: String,
    href: Option<String>,
    time: Option<Time>,
    badges: Vec<(Tone, String)>,
    /// A second, quieter line.
    note: Option<String>,
    markup: Option<Markup>,
    /// A box to tick, for the triage form.
    choice: Option<Id>,
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Cell {
        Cell { text: printable(text.as_ref()), ..Cell::default() }
    }
}

impl Cell {
    pub fn maybe(text: Option<&str>) -> Cell {
        text.unwrap_or_default().into()
    }

    pub fn number(count: impl std::fmt::Display) -> Cell {
        words::number(count).into()
    }

    pub fn time(frame: &Frame, time: impl Into<Option<Time>>) -> Cell {
        time.into().map_or_else(Cell::default, |time| Cell { time: Some(time), ..frame.ago(time).into() })
    }

    pub fn link(text: impl AsRef<str>, href: String) -> Cell {
        Cell { href: Some(href), ..text.into() }
    }

    /// A link that someone gave us, if it is safe to follow.
    pub fn outside(url: Option<&str>) -> Cell {
        Cell { href: url.filter(|url| words::is_web_link(url)).map(str::to_owned), ..Cell::maybe(url) }
    }

    pub fn drawing(drawing: &impl Template) -> Cell {
        Cell { markup: Some(Markup::of(drawing)), ..Cell::default() }
    }

    pub fn choice(pattern: Id, name: &str) -> Cell {
        Cell { choice: Some(pattern), ..name.into() }
    }

    pub fn badge(mut self, tone: Tone, word: impl ToString) -> Cell {
        self.badges.push((tone, word.to_string()));
        self
    }

    pub fn note(self, note: impl AsRef<str>) -> Cell {
        Cell { note: Some(printable(note.as_ref())).filter(|note| !note.is_empty()), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.text.is_empty() && self.badges.is_empty()
    }
}

struct Column {
    name: String,
    class: String,
    sort: Option<Link>,
}

#[derive(Template)]
#[template(path = "table.html")]
pub struct Table {
    name: String,
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
    when_empty: &'static str,
    pages: Vec<(&'static str, String)>,
}

impl Table {
    /// `columns` are separated by commas. One that starts with `#` holds numbers, with `~` long text,
    /// and with `?` is left out on a phone.
    pub fn new(name: &str, columns: &str, rows: impl IntoIterator<Item = Vec<Cell>>) -> Table {
        let column = |written: &str| {
            let name = written.trim_start_matches(['#', '~', '?']);
            let classes = [('#', "number"), ('~', "long"), ('?', "optional")]
                .into_iter()
                .filter(|(mark, _)| written[..written.len() - name.len()].contains(*mark));
            Column {
                name: name.to_owned(),
                class: Vec::from_iter(classes.map(|(_, class)| class)).join(" "),
                sort: None,
            }
        };
        Table {
            name: name.to_owned(),
            columns: columns.split(", ").map(column).collect(),
            rows: rows.into_iter().collect(),
            when_empty: "None.",
            pages: Vec::new(),
        }
    }

    pub fn or(self, when_empty: &'static str) -> Table {
        Table { when_empty, ..self }
    }

    pub fn sortable(mut self, frame: &Frame) -> Table {
        for column in &mut self.columns {
            let orders = [
                ("Denials", "count"),
                ("Clusters", "cluster_count"),
                ("Last seen", "last_seen"),
                ("First seen", "first_seen"),
                ("Name", "name"),
            ];
            column.sort = orders.into_iter().find(|(name, _)| *name == column.name).map(|(name, order)| {
                let is_current = frame.param("sort") == order;
                Link {
                    text: name.to_owned(),
                    href: frame.with("sort", if is_current { "" } else { order }),
                    is_current,
                }
            });
        }
        self
    }

    pub fn paged(mut self, frame: &Frame, next_cursor: Option<&str>) -> Table {
        self.pages.extend((!frame.param("cursor").is_empty()).then(|| ("First page", frame.with("cursor", ""))));
        self.pages.extend(next_cursor.map(|cursor| ("Next page", frame.with("cursor", cursor))));
        self
    }
}
