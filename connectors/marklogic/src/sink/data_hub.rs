//! Runs a Data Hub flow's steps on the documents just written.

use std::collections::HashMap;

use ml_pulsar_sdk::Fault;
use ml_pulsar_sdk::settings::Problem;
use ml_pulsar_sdk::shorten;
use ml_pulsar_sdk::sink::{Item, Outcome, Verdict};
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::RwLock;
use uuid::Uuid;

use super::hub_connection;
use crate::client::{Client, JSON, Request, count_fitting, read_single};
use crate::error::Error;
use crate::settings::SinkSettings;

pub struct Flow {
    client: Client,
    name: String,
    /// Empty for all of the flow's steps.
    chosen: Vec<u32>,
    /// The steps to run, as of the last `open`.
    steps: RwLock<Vec<u32>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    total_count: usize,
    error_count: usize,
    completed_items: Option<Vec<Value>>,
    failed_items: Option<Vec<Value>>,
    errors: Option<Vec<Value>>,
}

impl Flow {
    pub fn new(settings: &SinkSettings) -> Result<Option<Self>, Vec<Problem>> {
        let Some(name) = settings.data_hub.flow.clone() else {
            return Ok(None);
        };
        let chosen = settings.data_hub.steps.0.iter().map(|step| step.parse());
        let chosen = chosen.collect::<Result<_, _>>().map_err(|_| {
            vec![Problem::new(
                "dhfFlowSteps",
                "must hold the numbers of steps, such as 2,3",
            )]
        })?;
        let connection = hub_connection::staging(settings)?;
        Ok(Some(Self {
            client: Client::new(&connection).map_err(hub_connection::blame_file)?,
            name,
            chosen,
            steps: RwLock::default(),
        }))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Fault {
        Fault::new(format!("Data Hub flow {}: {cause}", self.name))
    }

    pub async fn open(&self) -> Result<(), Fault> {
        self.client
            .check()
            .await
            .map_err(|error| self.fault(error))?;
        let request = self.client.request(Method::GET, "documents");
        let request = request.parameter("uri", format!("/flows/{}.flow.json", self.name));
        let flow = match self.client.fetch(&request).await {
            // A user may run a flow without the right to read it. An unknown one fails each call.
            Err(error) if error.is_withheld() && !self.chosen.is_empty() => {
                tracing::warn!("cannot read the Data Hub flow, so dhfFlowSteps is not checked");
                self.steps.write().await.clone_from(&self.chosen);
                return Ok(());
            }
            Err(Error::Refused(refusal)) if refusal.status == 404 => {
                return Err(self
                    .fault("the database holds no such flow (check dhfFlowName and mlDatabase)"));
            }
            result => result.and_then(|body| Ok(serde_json::from_slice(&body)?)),
        };
        let flow = flow.map_err(|error| self.fault(error))?;
        *self.steps.write().await =
            runnable_steps(&flow, &self.chosen).map_err(|it| self.fault(it))?;
        Ok(())
    }

    /// A document that fails a step is kept out of the later ones.
    pub async fn run(&self, items: &[Item]) -> Result<Outcome, Fault> {
        self.client.follow_cluster().await;
        let job = Uuid::new_v4().to_string();
        let written = items.iter().filter(|item| item.record.value.is_some());
        let mut uris: Vec<&str> = written.map(|item| item.identity.as_str()).collect();
        let mut failures = HashMap::new();
        for step in self.steps.read().await.iter() {
            let request = self.client.request(Method::POST, "resources/mlRunFlow");
            let request = request
                .parameter("rs:flow-name", &self.name)
                .parameter("rs:step", step.to_string())
                .parameter("rs:job-id", &job)
                .body(JSON, "{}".to_owned());
            let context = format!("Data Hub flow {}, step {step}", self.name);
            let mut rest = &uris[..];
            while !rest.is_empty() {
                let batch;
                (batch, rest) = rest.split_at(count_fitting(&request, rest, "%22%22%2C".len()));
                let report = self.call(request.clone(), batch).await;
                let report = report.map_err(|error| Fault::new(format!("{context}: {error}")))?;
                if report.error_count > 0
                    && !batch.iter().any(|uri| report.failure_of(uri).is_some())
                {
                    let reason = format!("{context} failed: {}", report.reason(0));
                    return Ok(Outcome::Refused(Verdict::Suspect(reason)));
                }
                failures.extend(report.failures(batch, &context));
            }
            uris.retain(|uri| !failures.contains_key(uri));
        }
        if failures.is_empty() {
            return Ok(Outcome::Written);
        }
        let verdict = |item: &Item| failures.remove(&*item.identity).unwrap_or(Verdict::Written);
        Ok(Outcome::Each(items.iter().map(verdict).collect()))
    }

    async fn call(&self, request: Request, uris: &[&str]) -> Result<Report, Error> {
        // Without the job calls of the hub's own runner, job documents would stay unfinished.
        let options = json!({"uris": uris, "disableJobOutput": true});
        let request = request.parameter("rs:options", options.to_string());
        let body = read_single(self.client.send(&request).await?).await?;
        Ok(serde_json::from_slice(&body)?)
    }
}

/// Ingestion steps are left out: the sink's own write has taken their place.
fn runnable_steps(flow: &Value, chosen: &[u32]) -> Result<Vec<u32>, String> {
    let mut steps = chosen.to_vec();
    if steps.is_empty() {
        let numbers = flow["steps"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys());
        steps.extend(numbers.filter_map(|number| number.parse::<u32>().ok()));
        steps.sort_unstable();
    }
    let step = |number: &u32| &flow["steps"][number.to_string()];
    if let Some(number) = steps.iter().find(|number| step(number).is_null()) {
        return Err(format!("it has no step {number} (check dhfFlowSteps)"));
    }
    steps.retain(|number| {
        let text = |field: &str| {
            step(number)[field]
                .as_str()
                .unwrap_or_default()
                .to_lowercase()
        };
        text("stepDefinitionType") != "ingestion" && !text("stepId").ends_with("-ingestion")
    });
    if steps.is_empty() {
        return Err("there is no step to run but ingestion (check dhfFlowSteps)".to_owned());
    }
    Ok(steps)
}

impl Report {
    fn failures<'a>(&self, uris: &[&'a str], context: &str) -> Vec<(&'a str, Verdict)> {
        if self.error_count == 0 && self.total_count >= uris.len() {
            return Vec::new();
        }
        let failure = |uri: &str| match self.failure_of(uri) {
            Some(index) => Some(Verdict::Rejected(format!(
                "{context} failed: {}",
                self.reason(index)
            ))),
            None if self.completed_items.iter().flatten().any(|it| it == uri) => None,
            None if self.error_count > 0 => Some(Verdict::Retry(format!(
                "{context} stopped at another document"
            ))),
            None => Some(Verdict::Suspect(format!(
                "{context} did not find {uri} in its source database"
            ))),
        };
        uris.iter()
            .filter_map(|&uri| Some((uri, failure(uri)?)))
            .collect()
    }

    fn failure_of(&self, uri: &str) -> Option<usize> {
        self.failed_items.iter().flatten().position(|it| it == uri)
    }

    /// Errors come in the order of the failed items, or as one for a step that takes whole batches.
    fn reason(&self, index: usize) -> String {
        let errors = self.errors.as_deref().unwrap_or_default();
        match errors.get(index).or(errors.first()) {
            Some(error) => match error["message"].as_str().or(error.as_str()) {
                Some(message) => shorten(message),
                None => shorten(&error.to_string()),
            },
            None => "no reason was given".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_the_steps_after_ingestion_in_order() {
        let flow = json!({"steps": {
            "10": {"stepId": "late-custom"},
            "1": {"stepDefinitionType": "INGESTION"},
            "3": {"stepId": "load-ingestion"},
            "2": {"stepDefinitionType": "mapping"},
        }});
        assert_eq!(runnable_steps(&flow, &[]), Ok(vec![2, 10]));
        assert_eq!(runnable_steps(&flow, &[10, 1, 2]), Ok(vec![10, 2]));
        assert!(runnable_steps(&flow, &[1]).is_err());
        assert!(
            runnable_steps(&flow, &[2, 4])
                .unwrap_err()
                .contains("step 4")
        );
    }

    #[test]
    fn only_a_document_that_failed_is_rejected() {
        let verdicts = |report| {
            let report: Report = serde_json::from_value(report).unwrap();
            report.failures(&["/a", "/b", "/c"], "step")
        };
        let stopped = verdicts(json!({
            "totalCount": 3, "errorCount": 1, "completedItems": ["/a"], "failedItems": ["/b"],
            "errors": [{"message": "no name"}],
        }));
        assert!(matches!(
            &stopped[..],
            [("/b", Verdict::Rejected(reason)), ("/c", Verdict::Retry(_))] if reason.ends_with("no name")
        ));
        let skipped = verdicts(
            json!({"totalCount": 2, "errorCount": 0, "completedItems": ["/a", "/c"], "errors": null}),
        );
        assert!(matches!(&skipped[..], [("/b", Verdict::Suspect(_))]));
    }
}
