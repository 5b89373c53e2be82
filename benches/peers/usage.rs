//! What a run took, from `/proc`.

use std::fmt;
use std::time::Instant;

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub megabytes: f64,
}

impl Usage {
    /// Of `work`, in these processes and their children. The memory is the first one's peak.
    pub fn of(processes: &[u32], work: impl FnOnce()) -> Usage {
        let cpu = || processes.iter().map(|process| cpu_seconds(*process)).sum::<f64>();
        let (began, before) = (Instant::now(), cpu());
        work();
        Usage {
            seconds: began.elapsed().as_secs_f64(),
            cpu_seconds: cpu() - before,
            megabytes: peak_megabytes(processes[0]).unwrap(),
        }
    }

    pub fn median(runs: &[Usage]) -> Usage {
        let of = |measure: fn(&Usage) -> f64| crate::quantile(runs.iter().map(measure), 0.5);
        Usage {
            seconds: of(|run| run.seconds),
            cpu_seconds: of(|run| run.cpu_seconds),
            megabytes: of(|run| run.megabytes),
        }
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2} s, {:.2} CPU s, {:.0} MB", self.seconds, self.cpu_seconds, self.megabytes)
    }
}

fn read(process: u32, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{process}/{file}")).unwrap_or_default()
}

pub fn cpu_seconds(process: u32) -> f64 {
    const TICKS: f64 = 100.0;
    let own: f64 = read(process, "stat")
        .rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(4)
        .map(|ticks| ticks.parse::<f64>().unwrap())
        .sum();
    let children =
        std::fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_child = |other: &u32| {
        read(*other, "stat").rsplit(") ").next().and_then(|fields| fields.split(' ').nth(1)?.parse().ok())
            == Some(process)
    };
    own / TICKS + children.filter(is_child).map(cpu_seconds).sum::<f64>()
}

pub fn peak_megabytes(process: u32) -> Option<f64> {
    Some(read(process, "status").split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()? / 1000.0)
}
