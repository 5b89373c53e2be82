//! Bar charts, in SVG.

use askama::Template;

use crate::spans::Span;
use crate::store::history::{Bucket, Step};
use crate::time::{DAY, HOUR, Time};
use crate::words::{counted, number, printable};

const MOST_BARS: u32 = 400;

struct Bar {
    x: u32,
    /// From 1 to 100.
    height: i64,
    title: String,
}

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    is_small: bool,
    width: u32,
    bars: Vec<Bar>,
    /// Where each upgrade is, in hundredths of the width, and what it was.
    marks: Vec<(f64, String)>,
    period: Span,
    ends: [String; 2],
    peak: String,
}

impl Chart {
    pub fn new(buckets: &[Bucket], step: Step, period: Span) -> Chart {
        let (unit, noun, form) =
            if step == Step::Hour { (HOUR, "an hour", "%b %-d, %H:00") } else { (DAY, "a day", "%b %-d") };
        let last = period.last.floor(unit);
        let first = period.first.floor(unit).clamp(last - unit * (MOST_BARS - 1), last - unit * 23);
        let shown = || buckets.iter().filter(|bucket| (first..=last).contains(&bucket.time));
        let (peak, place) = (shown().map(|bucket| bucket.count).max().unwrap_or(0), |time: Time| {
            (time.index(unit) - first.index(unit)) as u32
        });
        let name = |time: Time| time.utc().format(form).to_string();
        let bar = |bucket: &Bucket| Bar {
            x: place(bucket.time),
            height: (100 * bucket.count / peak.max(1)).max(3),
            title: format!("{}: {}", name(bucket.time), counted(bucket.count, "denial")),
        };
        Chart {
            is_small: false,
            width: place(last) + 1,
            bars: shown().map(bar).collect(),
            marks: Vec::new(),
            period: Span { first, last: last + unit },
            ends: [name(first), name(last) + " UTC"],
            peak: format!("peak {} {noun}", number(peak)),
        }
    }

    pub fn small(self) -> Chart {
        Chart { is_small: true, ..self }
    }

    pub fn mark(&mut self, time: Time, what: &str) {
        if self.period.contains(time) {
            self.marks
                .push((100.0 * time.since(self.period.first).div_duration_f64(self.period.length()), printable(what)));
        }
    }
}
