//! What a page is made of.

use std::fmt;

use askama::Template;

use super::frame::Frame;
use super::table::Cell;

const SECTIONS: [(&str, &str, &[&str]); 8] = [
    ("", "Overview", &[]),
    ("patterns", "Patterns", &[]),
    ("operators", "Operators", &["heat-map"]),
    ("service-accounts", "Service accounts", &[]),
    ("clusters", "Clusters", &[]),
    ("rollouts", "Rollouts", &["rollout", "upgrades"]),
    ("alerts", "Alerts", &["mutes"]),
    ("inputs", "Inputs", &[]),
];
const RANGES: [(&str, &str); 5] =
    [("", "All time"), ("1h", "Last hour"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];

/// HTML that a template has written.
#[derive(Default)]
pub struct Markup(String);

impl Markup {
    pub fn of(template: &impl Template) -> Markup {
        Markup(template.to_string())
    }
}

impl fmt::Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl askama::filters::HtmlSafe for Markup {}

pub struct Link {
    pub text: String,
    pub href: String,
    pub is_current: bool,
}

#[derive(Default)]
pub struct Card {
    id: String,
    title: String,
    links: Vec<Link>,
    parts: Vec<Markup>,
    is_half: bool,
}

impl Card {
    pub fn new(title: &str, body: impl Template) -> Card {
        Card { id: title.to_lowercase().replace(' ', "-"), title: title.to_owned(), ..Card::default() }.and(body)
    }

    pub fn and(mut self, body: impl Template) -> Card {
        self.parts.push(Markup::of(&body));
        self
    }

    pub fn link(self, text: &str, href: String) -> Card {
        self.tab(text, href, false)
    }

    /// One of several ways to show this card.
    pub fn tab(mut self, text: &str, href: String, is_current: bool) -> Card {
        self.links.push(Link { text: text.to_owned(), href, is_current });
        self
    }

    /// Beside another, where there is room.
    pub fn half(self) -> Card {
        Card { is_half: true, ..self }
    }
}

#[derive(Default)]
pub struct View {
    title: String,
    lead: Option<String>,
    /// Whether the page follows the cluster selector and the time range.
    is_scoped: bool,
    facts: Vec<(&'static str, Cell)>,
    cards: Vec<Card>,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Document<'a> {
    frame: &'a Frame,
    view: &'a View,
    navigation: Vec<Link>,
    carried: Vec<(&'a str, &'a str)>,
}

impl View {
    pub fn new(title: &str) -> View {
        View { title: title.to_owned(), ..View::default() }
    }

    pub fn lead(self, lead: &str) -> View {
        View { lead: Some(lead.to_owned()), ..self }
    }

    pub fn scoped(self) -> View {
        View { is_scoped: true, ..self }
    }

    /// It is left out if there is nothing to say.
    pub fn fact(mut self, name: &'static str, value: impl Into<Cell>) -> View {
        self.facts.extend(Some((name, value.into())).filter(|(_, value)| !value.is_empty()));
        self
    }

    pub fn card(mut self, card: impl Into<Option<Card>>) -> View {
        self.cards.extend(card.into());
        self
    }

    pub fn html(&self, frame: &Frame) -> String {
        let here = frame.path.split('/').next().unwrap_or_default();
        let link = |(path, text, others): (&str, &str, &[&str])| Link {
            text: text.to_owned(),
            href: frame.link(path, &[]),
            is_current: here == path || others.contains(&here),
        };
        Document {
            frame,
            view: self,
            navigation: SECTIONS.map(link).into(),
            carried: frame.others(&["selector", "range"]).collect(),
        }
        .to_string()
    }
}

/// A paragraph, and text to copy.
#[derive(Template)]
#[template(path = "snippet.html")]
pub struct Snippet {
    pub words: String,
    pub code: String,
}

impl Snippet {
    pub fn new(words: impl Into<String>, code: impl Into<String>) -> Snippet {
        Snippet { words: words.into(), code: code.into() }
    }
}
