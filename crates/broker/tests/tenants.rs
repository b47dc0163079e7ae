//! Many tenants behind one broker.
#![allow(clippy::unwrap_used)]

use std::{fs, os::unix::fs::symlink, time::Duration};

use keyfold_broker::{
    Attach, Broker, BrokerError, Command, Exit, Home, Request, StoreError, get_secret, spawn,
};
use tempfile::TempDir;

/// A multiplexed broker whose profile `pN` has `KEY=fake-key-N` and `ID=N`.
fn broker(profiles: usize) -> (TempDir, Broker) {
    let home = TempDir::new().unwrap();
    let broker = Broker::open(Home::at(home.path())).unwrap().multiplexed();
    for n in 0..profiles {
        let env = broker.create_profile(&format!("p{n}").parse().unwrap()).unwrap();
        fs::write(env, format!("KEY=fake-key-{n}\nID={n}")).unwrap();
    }
    (home, broker)
}

fn script(profile: &str, text: &str) -> Request {
    Request::new(profile.parse().unwrap(), Command::Script(text.into()))
}

#[tokio::test(flavor = "multi_thread")]
async fn concurrent_commands_and_scopes_get_their_own_values() {
    let (_home, broker) = broker(100);
    let tasks: Vec<_> = (0..100)
        .map(|n| {
            let broker = broker.clone();
            spawn(async move {
                let mut request =
                    script(&format!("p{n}"), "echo $ID $KEY ${KEY##*-} $(cat) ${CARGO-unset}");
                request.attach = Attach::Piped(b"input".into());
                let scope = broker.scope(&request.profile).unwrap();
                let mut out = Vec::new();
                let outcome = broker.run(request, &mut out, Vec::new()).await.unwrap();
                assert_eq!(
                    String::from_utf8(out).unwrap(),
                    format!("{n} [REDACTED:KEY] {n} input unset\n")
                );
                assert_eq!((outcome.exit, outcome.stdout.masks["KEY"]), (Exit::Code(0), 1));
                let id = scope.run(async { get_secret("ID") }).await.unwrap().unwrap();
                assert_eq!(id.expose(), n.to_string().as_bytes());
            })
        })
        .collect();
    for task in tasks {
        task.await.unwrap();
    }
    assert!(get_secret("KEY").is_err());
}

#[test]
fn an_env_that_leads_to_another_tenants_is_refused() {
    let (home, broker) = broker(3);
    let env = |n: u8| home.path().join(format!("profiles/p{n}/.env"));
    fs::remove_file(env(1)).and_then(|()| symlink(env(0), env(1))).unwrap();
    fs::remove_file(env(2)).and_then(|()| fs::hard_link(env(0), env(2))).unwrap();
    for name in ["p1", "p2"] {
        let error = broker.scope(&name.parse().unwrap()).unwrap_err();
        assert!(matches!(error, BrokerError::Store(StoreError::NotRegular(_))), "{error}");
    }
}

#[tokio::test]
async fn dropping_the_future_ends_the_command() {
    let (home, broker) = broker(1);
    let mut request = script("p0", "(sleep 0.5; touch survived) & touch started; wait");
    request.folder = Some(home.path().into());
    let started = async {
        while !home.path().join("started").exists() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::select! {
        outcome = broker.run(request, Vec::new(), Vec::new()) => panic!("{outcome:?}"),
        () = started => {}
    }
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!home.path().join("survived").exists());
}

#[test]
fn debug_output_holds_no_value() {
    let (_home, broker) = broker(1);
    let profile = broker.profile(&"p0".parse().unwrap()).unwrap();
    let shown =
        format!("{profile:?} {:?} {:?}", profile.redactor(), script("p0", "echo fake-key-0"));
    assert!(shown.contains("KEY") && !shown.contains("fake"), "{shown}");
}
