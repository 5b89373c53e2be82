//! `denywatch check`

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::{Context, Result, bail};

use super::output::print;
use crate::config::Config;
use crate::ingest::kafka::sample::{Sample, samples};
use crate::time::Time;
use crate::words::{self, counted, printable};
use crate::{operator, upgrade};

const MOST_CLUSTERS: usize = 30;

pub fn run(args: super::serve::Args, config: &Config) -> Result<()> {
    let settings =
        args.kafka.settings(config)?.context("there is nothing to check: give --kafka-brokers and --kafka-topic")?;
    let samples = samples(&settings, &config.rules())?;
    let reports =
        samples.iter().map(|sample| describe(sample, settings.denials_only)).collect::<Result<Vec<_>, _>>()?;
    print(reports.join("\n"))?;
    let is_broken =
        |sample: &&Sample| sample.error.is_some() || (sample.records > 0 && sample.batch.read.understood() == 0);
    match Vec::from_iter(samples.iter().filter(is_broken).map(|sample| sample.topic.as_str())) {
        broken if broken.is_empty() => Ok(()),
        broken => bail!("nothing could be read from {}", broken.join(", ")),
    }
}

fn describe(sample: &Sample, denials_only: bool) -> Result<String, std::fmt::Error> {
    let (read, mut text) = (&sample.batch.read, format!("{}\n", sample.topic));
    if let Some(error) = &sample.error {
        return Ok(format!("{text}  Problem:   {error}\n"));
    }
    if sample.records == 0 {
        return Ok(format!("{text}  Problem:   it is empty: nothing has been sent to it\n"));
    }
    writeln!(
        text,
        "  Sample:    the last {} of {}",
        counted(sample.records, "record"),
        counted(sample.partitions, "partition")
    )?;
    let format = match Vec::from_iter(read.formats.iter().copied()) {
        _ if read.understood() == 0 => "unreadable: no audit events".to_owned(),
        formats if formats.is_empty() => if read.events > 0 { "raw audit events" } else { "log lines" }.to_owned(),
        formats => formats.join(", "),
    };
    writeln!(text, "  Format:    {format}")?;
    let denials =
        BTreeSet::from_iter(sample.batch.clusters.values().flat_map(|cluster| &cluster.denials).map(|entry| entry.key));
    writeln!(text, "  Found:     {}, with {}", read.phrases().join(", "), counted(denials.len(), "denial"))?;
    for record in sample.batch.rejected.iter().take(3) {
        writeln!(text, "  Rejected:  {}: {}", record.position, printable(&record.reason))?;
    }
    let clusters = BTreeMap::from_iter(&sample.batch.clusters);
    for (name, cluster) in clusters.iter().take(MOST_CLUSTERS) {
        let heard = words::duration(Time::now().since(cluster.heard.last().unwrap_or_default()));
        writeln!(
            text,
            "  Cluster:   {}, named by {}, last heard {heard} ago",
            printable(name),
            cluster.name_source.phrase()
        )?;
        let sightings = Vec::from_iter(
            cluster
                .versions
                .iter()
                .map(|(sighting, _)| sighting)
                .filter(|sighting| !operator::is_platform(&sighting.owner)),
        );
        let versions = Vec::from_iter(BTreeSet::from_iter(
            sightings.iter().map(|sighting| printable(&format!("{} {}", sighting.component, sighting.version))),
        ));
        if !versions.is_empty() {
            writeln!(text, "    Runs:    {}", versions.join(", "))?;
        }
        for missing in cluster
            .shown
            .missing(sightings.iter().any(|sighting| upgrade::is_platform(&sighting.component)), denials_only)
        {
            writeln!(text, "    Missing: {missing}")?;
        }
    }
    if clusters.len() > MOST_CLUSTERS {
        writeln!(text, "  And {} more.", counted(clusters.len() - MOST_CLUSTERS, "cluster"))?;
    }
    if read.events > 0 && read.denials >= read.events && !denials_only {
        writeln!(text, "  Advice:    every event is a denial. If the topic is filtered, give --denials-only")?;
    }
    Ok(text)
}
