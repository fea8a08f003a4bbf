"""The MongoDB source against a real replica set."""

import json

import pytest
from bson import Int64, MaxKey, MinKey, ObjectId

from harness import wait_until
from harness.certificates import Certificates
from harness.conformance import conform, example, outage_of
from harness.mongodb import Mongo

NINE_MB = 9 << 20


def summaries(source, collection, count):
    return [event.summary for event in source.events(collection, count)]


def test_debezium_mongodb_source_conforms(mongo, db, start_proxy):
    """With one document a page, it resumes at every id, across types and kinds of collection."""
    ids = [MinKey(), None, 1, 1.5, Int64(2), "B", "a", {"a": 1}, b"x", ObjectId(), True, MaxKey()]
    collections = [
        db.create_collection("plain"),
        db.create_collection("clustered", clusteredIndex={"key": {"_id": 1}, "unique": True}),
        db.create_collection("collated", collation={"locale": "en", "strength": 2}),
        db.create_collection("capped", capped=True, size=1 << 16),
    ]
    for collection in collections:
        collection.insert_many({"_id": id} for id in reversed(ids))
    db.create_collection("empty")
    db.create_collection("view", viewOn="plain")
    proxy = start_proxy(mongo.port)
    config = mongo.settings(
        db,
        mongodb_connection_string=f"mongodb://127.0.0.1:{proxy.port}/?directConnection=true",
        mongodb_server_selection_timeout_ms=500,
        snapshot_mode="initial_only",
        snapshot_fetch_size=5,
        max_batch_size=1,
    )
    checks = conform(
        "source",
        "debezium-mongodb",
        example=example("mongodb-source.json"),
        config=config,
        contents=lambda: [it for collection in collections for it in collection.find()],
        set_down=outage_of(proxy),
    )
    assert checks == ["settings", "resume", "outage"]


def test_filters_agree_between_snapshot_and_stream(mongo, db, capture, pulsar, namespace):
    names = ["Orders", "orders_old", "people", "logs"]
    for name in names:
        db[name].insert_many([{"_id": 1}, {"_id": 2}])
    overrides = "snapshot.collection.filter.overrides"
    settings = mongo.settings(
        db,
        collection_include_list=r".*\.orders, .*\.peo.{1,3}",
        skipped_operations="u",
        cursor_pipeline='[{"$match": {"documentKey._id": {"$ne": 4}}}]',
    ) | {overrides: f"{db.name}.people", f"{overrides}.{db.name}.people": '{"_id": 2}'}
    source = capture(settings)
    source.events(db.people, 1)
    for collection in [mongo.database().orders, *(db[name] for name in reversed(names))]:
        collection.insert_many([{"_id": 3}, {"_id": 4}])
        collection.update_one({"_id": 3}, {"$set": {"a": 1}})
        collection.delete_one({"_id": 3})

    assert summaries(source, db.Orders, 4) == ["r1", "r2", "c3", "d3"]
    assert summaries(source, db.people, 3) == ["r2", "c3", "d3"]
    topics = pulsar.admin("GET", f"namespaces/{namespace}/topics")
    assert len([it for it in topics if "/shop." in it]) == 2

    # The event at the saved position no longer passes the filter.
    source("update", "--source-config", {"collection.include.list": r".*\.logs"})
    wait_until(lambda: db.logs.insert_one({}) and pulsar.stats(source.topic(db.logs)), "logs")


@pytest.mark.parametrize("scope", ["database", "collection"])
def test_a_narrow_stream_outlives_a_drop(scope, mongo, db, capture):
    items = db.items
    items.insert_one({"_id": 1})
    target = db.name if scope == "database" else items.full_name
    settings = mongo.settings(db, capture_scope=scope, capture_target=target)
    source = capture(settings | {"snapshot.mode": "no_data"}, guarantee="ATLEAST_ONCE")
    items.insert_one({"_id": 2})
    mongo.client.drop_database(db)
    items.insert_one({"_id": 3})
    assert summaries(source, items, 2) == ["c2", "c3"]


def test_an_oversized_event_is_split_skipped_or_named(mongo, db, capture, pulsar, namespace):
    items = db.items
    items.insert_one({"_id": 1})
    settings = mongo.settings(db, snapshot_mode="never")
    mode = "cursor.oversize.handling.mode"
    splitting = capture(settings)
    failing = capture(settings | {mode: "fail", "topic.prefix": "failing"})
    threshold = {"cursor.oversize.skip.threshold": 1000}
    capture(settings | {mode: "skip", "topic.prefix": "skipping"} | threshold)
    items.update_one({"_id": 1}, {"$set": {"text": "x" * NINE_MB}})
    items.insert_one({"_id": 2})

    large, small = splitting.events(items, 2)
    assert len(json.loads(large.envelope["after"])["text"]) == NINE_MB
    assert len(json.loads(large.envelope["updateDescription"]["updatedFields"])["text"]) == NINE_MB
    assert small.summary == "c2"
    [kept] = pulsar.read(namespace.topic(f"skipping.{items.full_name}"), 1, quiet=0.2)
    assert json.loads(kept.data())["op"] == "c"
    assert mode in json.dumps(failing.wait_for("stalled"))


def test_it_resumes_after_a_split_event_whose_document_is_gone(mongo, db, capture):
    items = db.items
    items.insert_one({"_id": 1})
    source = capture(mongo.settings(db, snapshot_mode="never"))
    items.update_one({"_id": 1}, {"$set": {"text": "x" * NINE_MB}})
    source.events(items, 1)
    source("stop")
    source.wait_for("stopped")
    items.delete_one({"_id": 1})
    source("start")
    assert summaries(source, items, 2) == ["u1", "d1"]


def test_tls_an_idle_position_and_lost_history(capture, start_host, own, tmp_path):
    keys = Certificates(tmp_path / "keys")
    both = tmp_path / "server.pem"
    both.write_text(keys.server.read_text() + keys.server_key.read_text())
    options = (
        f"--syncdelay 1 --tlsMode allowTLS --tlsCAFile {keys.ca} --tlsCertificateKeyFile {both}"
    )
    mongo = own(Mongo(tmp_path / "mongo", oplog_mb=1, options=options))
    db = mongo.database()
    db.items.insert_one({"_id": 1})
    trust, _ = keys.java_stores("JKS")
    settings = mongo.settings(
        db,
        heartbeat_interval_ms=100,
        mongodb_ssl_enabled=True,
        mongodb_ssl_truststore=str(trust),
        mongodb_ssl_truststore_password=keys.password,
        mongodb_ssl_keystore=str(keys.client_p12),
        mongodb_ssl_keystore_password=keys.password,
    )
    # As in a container with a read-only file system, it can make no temporary file.
    env = {"TMPDIR": str(tmp_path / "absent")}
    host = start_host(flags=["--allowed-dirs", keys.folder], env=env)
    source = capture(settings, host=host)
    source.events(db.items, 1)

    def fill_the_oplog(until):
        """Writes what the source does not capture, until the oplog's start has passed `until`."""
        oplog = mongo.client.local["oplog.rs"]

        def has_passed():
            mongo.client.other.filler.insert_one({"text": "x" * 100_000})
            return oplog.find_one()["ts"] > until

        wait_until(has_passed, "the oplog to be cut")

    def now():
        return mongo.client.admin.command("ping")["operationTime"]

    idle_since, first = now(), source.position()
    wait_until(lambda: source.position() != first, "the idle position to move")
    fill_the_oplog(idle_since)
    source("restart")
    db.items.insert_one({"_id": 2})
    assert summaries(source, db.items, 2) == ["r1", "c2"]

    source("stop")
    source.wait_for("stopped")
    db.items.insert_one({"_id": 3})
    fill_the_oplog(now())
    source("start")
    assert "when_needed" in json.dumps(source.wait_for("stalled"))
    source("update", "--source-config", {"snapshot.mode": "when_needed"})
    assert summaries(source, db.items, 5) == ["r1", "c2", "r1", "r2", "r3"]


def test_a_refused_login_is_named_without_the_password(mongo, db, shared_host, namespace):
    settings = mongo.settings(db, mongodb_password="wrong-secret")
    said = shared_host.cli.refusal(
        *("sources", "validate", "--source-type", "debezium-mongodb", "--name", "mongo"),
        *("--destination-topic-name", namespace.topic("unused"), "--source-config", settings),
    )
    assert "Authentication failed" in said
    assert "wrong-secret" not in said
