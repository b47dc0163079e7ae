//! Leases in one process.
#![allow(clippy::unwrap_used)]

use std::{
    collections::HashSet,
    fs, thread,
    time::{Duration, Instant},
};

use keyfold_pool::{Answer, Lease, Pool, PoolError, Pools, Roster, login};
use keyfold_store::{FileStore, Home, PROVIDERS, Policy, Profiles, ProviderId};
use tempfile::TempDir;

struct Fixture {
    home: TempDir,
    profiles: Profiles,
    pools: Pools,
    openai: ProviderId,
}

impl Fixture {
    /// A pool with `fake-key-L` for each label L.
    fn new(strategy: &str, labels: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let home = Home::at(folder.path());
        let profiles = Profiles::new(home.clone(), FileStore::new(home), Policy::default());
        profiles.store().create(&"acme".parse().unwrap()).unwrap();
        let pools = Pools::new(profiles.clone(), "acme".parse().unwrap());
        let fixture = Self { home: folder, profiles, pools, openai: "openai".parse().unwrap() };
        fixture.write("profile.toml", &format!("[pools.openai]\nstrategy = '{strategy}'"));
        for label in labels.chars().map(String::from) {
            fixture
                .pools
                .add_key(&fixture.openai, Some(&label), &format!("fake-key-{label}").into())
                .unwrap();
        }
        fixture
    }

    fn write(&self, name: &str, content: &str) {
        fs::write(self.home.path().join("profiles/acme").join(name), content).unwrap();
    }

    fn open(&self) -> Pool {
        Pool::open(self.pools.clone(), &self.openai).unwrap()
    }
}

fn labels(pool: &Pool, count: usize) -> String {
    (0..count).map(|_| pool.lease().unwrap().label().to_owned()).collect()
}

fn value(lease: &Lease) -> &str {
    lease.value().expose_str().unwrap()
}

#[test]
fn threads_share_the_turns_evenly() {
    for strategy in ["round_robin", "least_used"] {
        let fixture = Fixture::new(strategy, "abc");
        let pool = fixture.open();
        let all: String = thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| labels(&pool, 300)))
                .map(|one| one.join().unwrap())
                .concat()
        });
        assert_eq!(["a", "b", "c"].map(|label| all.matches(label).count()), [400; 3]);
    }
}

#[test]
fn a_report_blames_the_key_that_was_sent() {
    let fixture = Fixture::new("round_robin", "abc");
    let pool = fixture.open();
    let (first, _second) = (pool.lease().unwrap(), pool.lease().unwrap());
    pool.report(&first, &Answer::from_http(429, Some("600"), b"")).unwrap();
    assert_eq!((labels(&pool, 4), labels(&fixture.open(), 4)), ("cbcb".into(), "bcbc".into()));
}

#[test]
fn a_late_report_does_not_touch_the_value_that_took_its_place() {
    let fixture = Fixture::new("fill_first", "");
    fixture.write(".env", "OPENAI_API_KEY=fake-key-old");
    let pool = fixture.open();
    let old = pool.lease().unwrap();
    fixture.write(".env", "OPENAI_API_KEY=fake-key-newer");
    pool.report(&old, &Answer::from_http(401, None, br#"{"error": {"code": "invalid_api_key"}}"#))
        .unwrap();
    assert_eq!(value(&pool.lease().unwrap()), "fake-key-newer");
}

#[test]
fn retries_try_each_usable_key_once() {
    for (strategy, status) in [("fill_first", 500), ("random", 500), ("round_robin", 429)] {
        let fixture = Fixture::new(strategy, "abcdefg");
        let (pool, answer) = (fixture.open(), Answer::from_http(status, Some("600"), b""));
        let (mut next, mut tried) = (pool.lease(), HashSet::new());
        while let Ok(lease) = next {
            assert!(tried.insert(lease.id().to_owned()));
            next = pool.retry(lease, &answer);
        }
        let Err(PoolError::Exhausted { ready_in, .. }) = next else { panic!("{next:?}") };
        assert_eq!((tried.len(), ready_in.is_some()), (7, status == 429));
    }
}

#[test]
fn an_open_pool_follows_removal_and_suspension() {
    let fixture = Fixture::new("fill_first", "ab");
    let pool = fixture.open();
    fixture.pools.remove(&fixture.openai, "a", false).unwrap();
    assert_eq!(labels(&pool, 1), "b");

    // As another process would.
    fixture.write("suspended", "");
    let start = Instant::now();
    while pool.lease().is_ok() {
        assert!(start.elapsed() < Duration::from_secs(20));
    }
    assert!(matches!(pool.lease(), Err(PoolError::Suspended(_))));
    fixture.profiles.set_suspended(&"acme".parse().unwrap(), false).unwrap();
    assert_eq!(labels(&pool, 1), "b");
}

#[test]
fn a_pool_serves_its_own_hosts_alone() {
    let fixture = Fixture::new("fill_first", "a");
    let pool = fixture.open();
    assert!(pool.serves("https://API.openai.com:443/v1/models"));
    for url in [
        "http://api.openai.com/",
        "https://api.openai.com.example/",
        "https://api.openai.com@x.example/",
        "api.openai.com",
    ] {
        assert!(!pool.serves(url), "{url}");
    }
    assert!(!format!("{pool:?} {:?}", pool.lease()).contains("fake"));
}

#[test]
fn each_provider_takes_its_own_variables_and_no_others() {
    let fixture = Fixture::new("fill_first", "");
    let names = PROVIDERS.iter().flat_map(|row| row.variables.iter().chain(row.general));
    fixture.write(
        ".env",
        &names.map(|name| format!("{name}=fake-{name}\nX_{name}=fake\n")).collect::<String>(),
    );
    let rosters = Roster::all(&fixture.pools.load(None).unwrap());
    assert_eq!(rosters.len(), PROVIDERS.len());
    for (roster, row) in rosters.iter().zip(PROVIDERS) {
        let labels: Vec<_> = roster.members.iter().map(|member| &*member.identity.label).collect();
        assert_eq!((roster.provider.as_str(), &*labels), (row.id, row.variables));
        assert_eq!(
            (roster.variable.as_deref(), roster.base_urls().len()),
            (Some(row.variables[0]), row.base_urls.len())
        );
        assert!(
            row.login.is_none_or(|login| login.token_url.parse::<keyfold_net::Endpoint>().is_ok())
        );
    }
}

#[test]
fn a_logins_end_is_read_in_each_form() {
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
    let jwt = format!("fake.{}.fake", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":4070908800}"#));
    let ends = [
        "4070908800.5",
        "4070908800000",
        "\"2099-01-01T01:00:00+01:00\"",
        "\"2099-01-01T00:00:00.25\"",
    ];
    let stated = ends.map(|end| format!(r#"{{"access_token":"fake","expires_at":{end}}}"#));
    for json in stated.into_iter().chain([format!(r#"{{"access_token":"{jwt}"}}"#)]) {
        assert_eq!(
            login::parse(&json.as_str().into()).unwrap().expires_at,
            Some(4_070_908_800),
            "{json}"
        );
    }
}
