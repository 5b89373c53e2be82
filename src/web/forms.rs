//! The forms that change something: triage and mutes.

use askama::Template;
use axum::body::Body;
use axum::response::{IntoResponse, Redirect, Response};

use super::frame::Frame;
use crate::api::params::Segment;
use crate::api::problem::{Problem, ensure};
use crate::api::triage::{checked_decision, checked_mute};
use crate::id::Id;
use crate::store::triage::{Decision, Mute};
use crate::time::Time;
use crate::upgrade::version::FixedIn;

/// For one pattern, or for those that are ticked.
#[derive(Template)]
#[template(path = "triage.html")]
pub struct TriageForm<'a> {
    pub frame: &'a Frame,
    pub pattern: Option<Id>,
}

#[derive(Template)]
#[template(path = "mute.html")]
pub struct MuteForm<'a> {
    pub frame: &'a Frame,
}

#[derive(Template)]
#[template(ext = "html", source = r#"<form method="post" action="{{ action }}"><button>End</button></form>"#)]
pub struct EndButton {
    pub action: String,
}

/// The fields that were filled in.
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub async fn read(body: Body) -> Result<Fields, Problem> {
        let bytes = crate::api::body::bytes(body, 64 << 10).await?;
        let fields =
            form_urlencoded::parse(&bytes).map(|(name, value)| (name.into_owned(), value.trim().replace('\0', "")));
        Ok(Fields(fields.filter(|(_, value)| !value.is_empty()).collect()))
    }

    pub fn get(&self, name: &str) -> Option<String> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value.clone())
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>, Problem> {
        self.get(name)
            .map(|text| text.parse().map_err(|_| Problem::bad_request(format!("{text:?} is not a valid {name}"))))
            .transpose()
    }

    fn until(&self, now: Time) -> Result<Option<Time>, Problem> {
        Ok(self.parsed::<humantime::Duration>("duration")?.map(|duration| now + *duration))
    }

    /// Back to the page that the form was on. The way there is relative, so it cannot lead off this site.
    pub fn back(&self, frame: &Frame) -> Response {
        let back = self.get("back").filter(|back| back.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\'));
        Redirect::to(&format!("{}{}", frame.root, back.unwrap_or_default().trim_start_matches('/'))).into_response()
    }
}

pub async fn triage(frame: Frame, body: Body) -> Response {
    let decide = async {
        let fields = Fields::read(body).await?;
        let patterns =
            Vec::from_iter(fields.0.iter().filter(|(name, _)| name == "pattern").filter_map(|(_, id)| id.parse().ok()));
        ensure(!patterns.is_empty(), "Tick at least one pattern first.")?;
        let fix = |text: &str| {
            text.trim().split_once(' ').map(|(component, version)| FixedIn {
                component: component.to_owned(),
                version: version.trim().to_owned(),
            })
        };
        let fixed_in = fields.get("fixed_in").iter().flat_map(|list| list.split(',')).map(fix).collect::<Option<_>>();
        let fixed_in = fixed_in.ok_or_else(|| {
            Problem::bad_request(
                "Write each fixed version after its component, as in: openshift 4.5.0, openshift 4.4.12",
            )
        })?;
        let decision = Decision {
            state: fields.parsed("state")?.unwrap_or_default(),
            note: fields.get("note"),
            link: fields.get("link"),
            until: fields.until(frame.now)?,
            fixed_in,
            ..Decision::default()
        };
        frame.store.decide(&patterns, &checked_decision(decision, &frame.caller, frame.now)?).await?;
        Ok(fields.back(&frame))
    };
    decide.await.unwrap_or_else(|problem| frame.problem(&problem))
}

pub async fn mute(frame: Frame, body: Body) -> Response {
    let add = async {
        let fields = Fields::read(body).await?;
        let [operator, subject, verb, resource, selector, note] =
            ["operator", "subject", "verb", "resource", "selector", "note"].map(|name| fields.get(name));
        let mute = Mute {
            operator,
            subject,
            verb,
            resource,
            selector,
            note,
            until: fields.until(frame.now)?,
            ..Mute::default()
        };
        frame.store.mute(&checked_mute(mute, &frame.caller)?).await?;
        Ok(fields.back(&frame))
    };
    add.await.unwrap_or_else(|problem| frame.problem(&problem))
}

pub async fn unmute(frame: Frame, id: Segment) -> Response {
    let end = async { Ok(frame.store.unmute(id.id("mute")?, &frame.caller.author(None)).await?) };
    end.await
        .map_or_else(|problem| frame.problem(&problem), |_| Redirect::to(&frame.link("mutes", &[])).into_response())
}
