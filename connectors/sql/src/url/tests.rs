use ml_pulsar_sdk::settings::Setting;
use proptest::prelude::*;

use super::*;
use crate::client::{Database, Login};

fn url(text: &str) -> JdbcUrl {
    text.parse().unwrap()
}

fn refusal(text: &str) -> String {
    let built = text
        .parse()
        .and_then(|url| Database::new(&url, Login::default()));
    built.unwrap_err()
}

#[test]
fn finds_the_hosts_and_the_database() {
    for (text, hosts, database) in [
        ("jdbc:postgresql:shop", "localhost:5432", "shop"),
        ("JDBC:PostgreSQL://a,[::1]:6/s%20p", "a:5432 [::1]:6", "s p"),
        ("jdbc:mysql://me:p@ss@a:1", "a:1", ""),
        ("jdbc:mariadb:sequential://a, b/s?x=1", "a:3306 b:3306", "s"),
        ("jdbc:sqlite:file:///a%20b.db?busy_timeout=1", "", "/a b.db"),
    ] {
        let url = url(text);
        let found: Vec<_> = url.hosts.iter().map(Host::to_string).collect();
        assert_eq!((&*found.join(" "), &*url.database), (hosts, database));
    }
}

#[test]
fn decodes_a_password_as_its_java_driver_does() {
    for (scheme, password) in [("postgresql", "a b&"), ("mariadb", "a+b%26")] {
        let mut url = url(&format!("jdbc:{scheme}://h/d?password=a+b%26"));
        assert_eq!(url.properties.take("PASSWORD").unwrap(), password);
    }
}

#[test]
fn a_refusal_names_the_cause_and_no_value() {
    for (text, cause) in [
        ("jdbc:oracle:thin:me/hunter2@h", "must begin with"),
        ("jdbc:mysql://me:hunter2?x@h/d", "has a host"),
        ("jdbc:mysql://me:12/hunter2@h/d", "%2F"),
        ("jdbc:mysql://h/d;password=hunter2", "follow a ?"),
        ("jdbc:mysql://h/d?sslMode=hunter2", "one of DISABLED"),
        ("jdbc:postgresql://h?user=u&sslmod=hunter2", "sslmod,"),
        (
            "jdbc:postgresql://h?user=u&sslmode=verify-ca",
            "sslrootcert",
        ),
        ("jdbc:sqlite::memory:", "must name a file"),
    ] {
        let refusal = refusal(text);
        assert!(refusal.contains(cause), "{text}: {refusal}");
        assert!(!refusal.contains("hunter2"));
    }
}

#[test]
fn tells_the_host_of_every_file() {
    let files = |text: &str| JdbcUrl::files(&text.into());
    let database = JdbcUrl::data_files(&"jdbc:sqlite:a.db?x=y".into());
    assert_eq!(database, [PathBuf::from("a.db")]);
    let stores = "jdbc:mysql://h?TRUSTSTORE=file:/t&sslcert=%2Fc";
    assert_eq!(files(stores), ["/t", "/c"].map(PathBuf::from));
    let arguments = "a=b; sslkey = /k".into();
    assert_eq!(Properties::files(&arguments), [PathBuf::from("/k")]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(8),
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_password_can_be_written_and_is_never_printed(password in "hunter2\\PC{0,12}") {
        let escaped = percent_encoding::utf8_percent_encode(
            &password,
            percent_encoding::NON_ALPHANUMERIC,
        );
        for text in [
            format!("jdbc:mysql://me:{escaped}@h/d"),
            format!("jdbc:postgresql://h/d?password={escaped}&user=me"),
        ] {
            let mut url = url(&text);
            let printed = format!("{url:?} {:?}", Database::new(&url, Login::default()));
            prop_assert!(!printed.contains("hunter2"));
            prop_assert_eq!(url.properties.take("password"), Some(password.clone()));
        }
    }

    #[test]
    fn no_text_panics(text in "jdbc:(postgresql|mysql|sqlite):[/:@?&=%,\\[\\]aé1]{0,16}") {
        _ = text.parse::<JdbcUrl>();
    }
}
