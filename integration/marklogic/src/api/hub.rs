//! Data Hub's `mlRunFlow`. Every step wraps its documents and copies them to its target database.

use serde_json::{Map, Value, json};

use super::Call;
use crate::cluster::{FINAL, STAGING};
use crate::content::metadata::Metadata;
use crate::content::transform::envelope;
use crate::error::{Error, Result, fail};
use crate::http::{Response, multipart};
use crate::store::Document;
use crate::{items, lock, text};

pub fn run_step(call: &Call) -> Result<Response> {
    call.allow(&["rs:"])?;
    call.database()?;
    let params = &call.request.params;
    let (flow, step) = (params.require("rs:flow-name")?, params.require("rs:step")?);
    let job = params
        .get("rs:job-id")
        .map_or_else(|| rand::random::<u64>().to_string(), str::to_owned);
    let options = options(call, flow, step).map_err(Error::in_evaluated_code)?;
    let database = |key: &str, default| {
        call.cluster
            .database(options[key].as_str().unwrap_or(default))
    };
    let (source, target) = (
        database("sourceDatabase", STAGING)?,
        database("targetDatabase", FINAL)?,
    );
    let collections = items(&options["collections"]).iter().map(text).collect();
    let metadata = call.complete(Metadata {
        collections,
        ..Metadata::default()
    })?;

    let uris: Vec<_> = items(&options["uris"]).iter().map(text).collect();
    let (mut writes, mut failed, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    let marker = format!("fail-step-{step}");
    for uri in &uris {
        let Some(content) = lock(&source)
            .latest()
            .get(uri)
            .map(|found| found.content.clone())
        else {
            continue;
        };
        let marked = content.text().contains(&marker);
        match if marked {
            fail("JS-JAVASCRIPT", "Error: the document is marked")
        } else {
            envelope(&content)
        } {
            Ok(content) => writes.push((
                uri.clone(),
                Some(Document {
                    content,
                    metadata: metadata.clone(),
                }),
            )),
            Err(error) => {
                failed.push(uri);
                errors
                    .push(json!({ "uri": uri, "name": error.code, "message": error.to_string() }));
            }
        }
    }
    let report = json!({
        "jobId": job,
        "totalCount": writes.len() + failed.len(),
        "errorCount": failed.len(),
        "completedItems": writes.iter().map(|(uri, _)| uri).collect::<Vec<_>>(),
        "failedItems": failed,
        "errors": errors,
    });
    lock(&target).commit(writes);
    let logged = json!({
        "flow": flow, "step": step, "job": job, "uris": uris, "failed": failed, "options": options,
    });
    call.count(|counters| counters.flow_calls.push(logged));

    if !call.request.accepts("multipart/mixed") {
        return Ok(Response::json(&report));
    }
    let mut parts = multipart::Writer::answering(call.request);
    parts.part(
        format_args!("Content-Type: application/json\r\n"),
        report.to_string().as_bytes(),
    );
    Ok(parts.finish())
}

/// The options of the flow, the step and the request, the last winning.
fn options(call: &Call, name: &str, number: &str) -> Result<Value> {
    let staging = call.cluster.database(STAGING)?;
    let flow = lock(&staging)
        .latest()
        .get(&format!("/flows/{name}.flow.json"))
        .map(|found| found.content.tree());
    let Some(flow) = flow else {
        return fail(
            "JS-JAVASCRIPT",
            format!("Error: The flow with the name {name} could not be found."),
        );
    };
    let Some(step) = flow["steps"].get(number) else {
        return fail(
            "JS-JAVASCRIPT",
            format!("Error: Step {number} for the flow: {name} could not be found."),
        );
    };
    let requested: Value =
        serde_json::from_str(call.request.params.get("rs:options").unwrap_or("{}"))
            .map_err(|error| Error::new("JS-JAVASCRIPT", format!("SyntaxError: {error}")))?;
    if requested.get("uris").is_none() {
        return fail(
            "JS-JAVASCRIPT",
            "Error: the stand-in runs a step only on options.uris",
        );
    }
    let layers = [&flow["options"], &step["options"], &requested];
    Ok(layers
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(Map::clone)
        .collect())
}
