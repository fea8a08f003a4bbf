use ml_pulsar_sdk::conformance::settings_table;
use ml_pulsar_sdk::settings::{Value, unknown_keys};
use serde_json::json;

use super::*;

fn config(extra: Value) -> Config {
    let mut config = Config::from_iter([("zookeeper-addr".into(), "zk:2181".into())]);
    config.extend(serde_json::from_value::<Config>(extra).unwrap());
    config
}

#[test]
fn each_spelling_of_a_key_means_the_same() {
    for [ledger, recovery, password] in [
        ["ledger-id", "no-recovery?", "password"],
        [
            "bookkeeper/ledger-id",
            "bookkeeper/no-recovery?",
            "bookkeeper/password",
        ],
        [
            ":bookkeeper/ledger-id",
            ":no-recovery",
            ":bookkeeper/password-bytes",
        ],
        ["ledgerId", "noRecovery", "passwordBytes"],
    ] {
        let config = config(json!({ledger: "7, 3", recovery: "FALSE", password: "pw"}));
        assert_eq!(unknown_keys(&config, &SourceSettings::fields()), []);
        let read = SourceSettings::read(&config).unwrap();
        assert_eq!(
            (&read.ledgers.0[..], read.no_recovery),
            (&[7, 3][..], false)
        );
        assert_eq!(read.connection.password(), b"pw");
    }
}

#[test]
fn values_are_read_as_onyx_and_java_users_write_them() {
    let read = SinkSettings::read(&config(json!({
        "zookeeper-addr": "zk+hierarchical://a:2181;b:2181/bk/ledgers/",
        "digest-type": ":MAC",
        "password-bytes": [-1, 255, "0"],
        "ensemble-size": "1",
        "checkpoint/force-reset?": false,
    })))
    .unwrap();
    assert_eq!(read.connection.servers.connect_string, "a:2181,b:2181");
    assert_eq!(read.connection.root(), "/bk/ledgers");
    assert_eq!(read.connection.password(), [255, 255, 0]);
    assert_eq!((read.digest, read.quorums().ack), (DigestType::Mac, 1));
}

#[test]
fn a_faulty_key_is_named() {
    let source = |extra| {
        let mut config = config(extra);
        config.entry("ledger-id").or_insert(1.into());
        SourceSettings::read(&config).err()
    };
    let sink = |extra| SinkSettings::read(&config(extra)).err();
    for (problems, key) in [
        (source(json!({"ledger-id": [1, 1]})), "ledger-id"),
        (source(json!({"ledger-id": -1})), "ledger-id"),
        (source(json!({"ledger-id": []})), "ledger-id"),
        (
            source(json!({"ledger-start-id": 2, "ledger-end-id": 1})),
            "ledger-end-id",
        ),
        (
            source(json!({"bookkeeper/deserializer-fn": ":a/b"})),
            "deserializer-fn",
        ),
        (source(json!({"checkpoint/key": "k"})), "checkpoint/key"),
        (source(json!({":checkpoint/key": "k"})), ":checkpoint/key"),
        (source(json!({"checkpointKey": "k"})), "checkpoint-key"),
        (
            source(json!({"checkpoint/force-reset?": true})),
            "checkpoint/force-reset?",
        ),
        (
            source(json!({"password": "a", "password-bytes": "b"})),
            "password-bytes",
        ),
        (
            source(json!({"zookeeper-addr": "etcd://a:1"})),
            "zookeeper-addr",
        ),
        (sink(json!({"serializerFn": "f"})), "serializer-fn"),
        (sink(json!({"quorum-size": 4})), "quorum-size"),
        (sink(json!({"ack-quorum-size": 3})), "ack-quorum-size"),
        (sink(json!({"password-bytes": [256]})), "password-bytes"),
        (sink(json!({"batch-size": 10_001})), "batch-size"),
        (
            sink(json!({"zookeeper-state-path": "/ledgers/mine"})),
            "zookeeper-state-path",
        ),
    ] {
        let keys = Vec::from_iter(problems.into_iter().flatten().map(|it| it.key));
        assert_eq!(keys, [key]);
    }
}

#[test]
fn the_manual_has_every_key() {
    let manual = include_str!("../../../../docs/bookkeeper.md");
    let shared = Connection::fields();
    let own = |all: Vec<_>| settings_table(all.iter().filter(|it| !shared.contains(it)));
    for table in [
        settings_table(shared.iter()),
        own(SourceSettings::fields()),
        own(SinkSettings::fields()),
    ] {
        assert!(manual.contains(&table), "the manual should hold:\n{table}");
    }
}
