//! This host's instances in Prometheus's text format, under the names of Pulsar IO.

use crate::control::LocalReport;
use crate::definition::Kind;
use crate::runtime::{Report, State};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// A name's suffix, its help and its value. `{kind}` stands for `sink` or `source`.
type Family = (&'static str, &'static str, fn(&Report) -> u64);

const FAMILIES: [Family; 10] = [
    ("received_total", "Records read", |of| of.received),
    ("written_total", "Records confirmed as written", |of| {
        of.written
    }),
    ("system_exceptions_total", "Errors with Pulsar", |of| {
        of.system_errors.count
    }),
    ("{kind}_exceptions_total", "Errors with the target", |of| {
        of.connector_errors.count
    }),
    ("retries_total", "Retries", |of| of.retries),
    (
        "dead_letters_total",
        "Records that the target rejected",
        |of| of.dead_letters,
    ),
    ("restarts_total", "Starts after the first", |of| of.restarts),
    (
        "last_invocation",
        "When the last record was read, in ms since 1970",
        |of| {
            of.last_received
                .map_or(0, |time| time.as_millisecond().unsigned_abs())
        },
    ),
    (
        "stalled",
        "1 while held up by something that is being retried",
        |of| matches!(of.state, State::Stalled { .. }).into(),
    ),
    (
        "failed",
        "1 after a failure that only an operator can mend",
        |of| matches!(of.state, State::Failed { .. }).into(),
    ),
];

pub fn render(is_ready: bool, cluster: &str, reports: &[LocalReport]) -> String {
    let mut text = heading(
        "ml_pulsar_ready",
        "1 while the host is in touch with Pulsar",
    );
    text += &format!("ml_pulsar_ready {}\n", u8::from(is_ready));
    for kind in [Kind::Sink, Kind::Source] {
        let instances = reports.iter().filter(|local| local.kind == kind);
        let instances: Vec<_> = instances
            .map(|one| (labels(cluster, one), &one.report))
            .collect();
        for (suffix, help, value) in FAMILIES {
            let name = format!(
                "pulsar_{kind}_{}",
                suffix.replace("{kind}", &kind.to_string())
            );
            text += &heading(&name, help);
            for (labels, report) in &instances {
                text += &format!("{name}{{{labels}}} {}\n", value(report));
            }
        }
    }
    text
}

fn heading(name: &str, help: &str) -> String {
    let shape = if name.ends_with("_total") {
        "counter"
    } else {
        "gauge"
    };
    format!("# HELP {name} {help}\n# TYPE {name} {shape}\n")
}

fn labels(cluster: &str, local: &LocalReport) -> String {
    let name = &local.name;
    [
        ("tenant", name.tenant.as_str()),
        ("namespace", &format!("{}/{}", name.tenant, name.namespace)),
        ("name", &name.name),
        ("instance_id", &local.index.to_string()),
        ("cluster", cluster),
        ("fqfn", &name.to_string()),
    ]
    .map(|(label, value)| {
        let value = value
            .replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n");
        format!("{label}=\"{value}\"")
    })
    .join(",")
}
