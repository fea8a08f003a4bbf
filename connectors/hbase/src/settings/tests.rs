use ml_pulsar_sdk::conformance::settings_table;
use ml_pulsar_sdk::settings::{Settings, Value};
use serde_json::json;

use super::*;

const PAIR: &str = r#"{"fields":[{"name":"id","type":"int"},{"name":"a","type":"int"}]}"#;

fn plan(base: &Value, more: Value) -> Result<Plan, String> {
    let mut config = base.as_object().unwrap().clone();
    config.extend(more.as_object().unwrap().clone());
    let plan = SinkSettings::parse(&config).and_then(|settings| settings.plan(&config));
    plan.map_err(|problems| problems[0].to_string())
}

fn pulsar() -> Value {
    json!({"zookeeperQuorum": "a", "tableName": "t", "rowKeyName": "id", "familyName": "f",
        "qualifierNames": ["x"]})
}

#[test]
fn zookeeper_is_named_in_either_spelling() {
    let hbase = json!({"tableName": "t", "rowField": "id", "columnFamily": "f"});
    for (given, servers, parent) in [
        (json!({}), "localhost:2181", "/hbase"),
        (
            json!({"zkQuorum": " a, b:7,[::1] ", "zkClientPort": "9", "zkNodeParent": "h/"}),
            "a:9,b:7,[::1]:9",
            "/h",
        ),
        (
            json!({"zookeeperQuorum": ["a"], "zkQuorum": "a", "zookeeperZnodeParent": "/"}),
            "a:2181",
            "",
        ),
    ] {
        let Route::Rpc(quorum) = plan(&hbase, given).unwrap().route else {
            panic!("no gateway was named");
        };
        assert_eq!((&*quorum.servers, &*quorum.parent), (servers, parent));
    }
}

#[test]
fn each_mistake_names_its_key() {
    let table = json!({"zkQuorum": "a", "name": "t", "schema.row.field": "id", "schema": PAIR});
    let nested = PAIR.replace(r#""int"}]"#, r#"{"type":"array","items":"int"}}]"#);
    #[rustfmt::skip]
    let cases = [
        (pulsar(), json!({"rowKeyName": ""}), "rowKeyName is required"),
        (pulsar(), json!({"familyName": null}), "familyName is required"),
        (pulsar(), json!({"qualifierNames": []}), "qualifierNames is required"),
        (pulsar(), json!({"schema": PAIR}), "schema cannot be used with rowKeyName"),
        (pulsar(), json!({"tableName": "a,b"}), "tableName must be TABLE or"),
        (pulsar(), json!({"tableName": "../b"}), "tableName must be TABLE or"),
        (pulsar(), json!({"tableName": "hbase:meta"}), "tableName names one of HBase's own"),
        (pulsar(), json!({"familyName": "f:q"}), "familyName must be one family's name"),
        (pulsar(), json!({"batchSize": 10_001}), "batchSize must be at most"),
        (pulsar(), json!({"zookeeperQuorum": "a b"}), "zookeeperQuorum must list"),
        (pulsar(), json!({"zookeeperQuorum": "a:1/hbase"}), "zookeeperQuorum must list"),
        (pulsar(), json!({"zkQuorum": "b"}), "zkQuorum is also given"),
        (pulsar(), json!({"restUser": "u"}), "restUrl is required"),
        (pulsar(), json!({"restUrl": "http://u:p@a"}), "restUrl must hold no login"),
        (pulsar(), json!({"restUrl": "a:8080"}), "restUrl must look like"),
        (pulsar(), json!({"restUrl": "http://a", "restUser": "u"}), "restPassword is required"),
        (pulsar(), json!({"restUrl": "http://a", "restCertificate": "c"}), "restUrl must begin"),
        (table.clone(), json!({"zkQuorum": ""}), "zookeeperQuorum is required"),
        (table.clone(), json!({"schema.row.field": "ID"}), "schema.row.field names ID"),
        (table.clone(), json!({"schema": nested}), "schema gives a a type that no cell"),
        (table.clone(), json!({"schema": PAIR.replace("\"a\"", "\"id\"")}), "schema has the field"),
        (table, json!({"schema": "{"}), "schema is not JSON"),
    ];
    for (base, change, complaint) in cases {
        let said = plan(&base, change).err().unwrap_or_default();
        assert!(said.starts_with(complaint), "{said:?} for {complaint:?}");
    }
}

#[test]
fn the_manual_lists_every_key_as_it_is_declared() {
    let manual = include_str!("../../../../docs/hbase.md");
    let (all, address) = (SinkSettings::fields(), Address::fields());
    for table in [
        settings_table(address.iter()),
        settings_table(all.iter().filter(|it| !address.contains(it))),
    ] {
        assert!(manual.contains(&table), "the manual should hold:\n{table}");
    }
}
